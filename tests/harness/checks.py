"""Each check compares the library with PyMC on one example, and raises where they differ."""

import json

import numpy as np
import pandas as pd
from scipy import special, stats

import workbench as wb
from harness.example import NEW_ROWS, POINTS
from harness.likelihoods import JOINT
from harness.parameters import ROW_LATENTS
from harness.reference import exact_loo, row_likelihoods
from workbench.backends.standalone.hand_written import CodelessFit
from workbench.core.findings import serious_findings
from workbench.core.state import Archive

# Thousands of comparisons are random, and a sound one must almost never fail.
SIGMAS, LEAST_P = 5, 1e-6


class Mismatch(Exception):
    """The library's number is not PyMC's. ``findings`` are the warnings that came with it."""

    def __init__(self, message, findings):
        super().__init__(message)
        self.findings = serious_findings(findings)


class NoReference(Exception):
    """PyMC gives nothing to compare with."""


def compare(what, ours, theirs, tolerance, findings=()):
    ours, theirs = np.broadcast_arrays(np.asarray(ours, float), theirs)
    wrong = ~((ours == theirs) | (np.abs(ours - theirs) <= tolerance))
    if wrong.any():
        raise Mismatch(f"{what} is {ours[wrong][:3]}, not {theirs[wrong][:3]}", findings)


def compare_logs(what, ours, theirs, findings=(), digits=8):
    theirs = np.where(np.isnan(theirs), -np.inf, theirs)
    scale = 1 + np.abs(np.nan_to_num(theirs, neginf=0))
    compare(what, ours, theirs, scale / 10**digits, findings)


def as_points(density, theta):
    names = [value.name for value in density.graph.values]
    return dict(zip(names, density.graph.split(theta), strict=True))


def density(example):
    ours, theta = example.unsampled.density, example.unsampled.sample.theta
    theirs = example.reference.log_density(example.points)
    compare_logs("the log density", ours.log_density(theta), theirs)


def gradient(example):
    """Against central differences of PyMC's log density."""
    ours, theta = example.unsampled.density, example.unsampled.sample.theta[:1]
    if not ours.is_smooth or not np.isfinite(ours.log_density(theta)):
        raise NoReference
    steps = 1e-6 * np.eye(ours.dim)
    up, down = (example.reference.log_density(as_points(ours, theta + h)) for h in (steps, -steps))
    theirs = (up - down) / 2e-6
    compare("the gradient", np.add(*ours.gradients(theta))[0], theirs, 1e-4 * (1 + np.abs(theirs)))


def pointwise(example):
    ours, theta = example.unsampled.density, example.unsampled.sample.theta
    if example.choices.likelihood in JOINT:  # PyMC has only the joint density.
        total = ours.pointwise(theta, np.arange(ours.rows)).sum(axis=1)
        return compare_logs("the rows' sum", total, example.reference.terms(example.points)["y"])
    rows = example.rng.permutation(ours.rows)[:7]
    theirs = example.reference.pointwise(example.points)[:, rows]
    return compare_logs("a row's log-likelihood", ours.pointwise(theta, rows), theirs)


def simulation(example):
    """Two-sample tests of all outcomes, of their residuals, of one row's and of their sums."""
    ours, theta = example.unsampled.density, example.unsampled.sample.theta
    simulated = np.array([ours.simulate(theta[0], example.rng) for _ in range(100)], float)
    theirs = example.reference.draw(as_points(ours, theta[:1]), 100, example.rng)
    samples = [x.reshape(100, -1) for x in (simulated, theirs)]
    centre = np.median(np.vstack(samples), axis=0)
    statistics = {
        "outcomes": np.ravel,
        "residuals": lambda y: np.ravel(y - centre),
        "first outcomes": lambda y: y[:, 0],
        "sums": lambda y: y.sum(axis=1),
    }
    independent = example.choices.likelihood not in JOINT
    for name in list(statistics)[0 if independent else 2 :]:
        p = stats.ks_2samp(*(statistics[name](y).round(9) for y in samples), method="asymp").pvalue
        if not p > LEAST_P:
            raise Mismatch(f"the simulated {name} differ, with p = {p:.1g}", ())


def prediction(example):
    """New rows' density against PyMC's, and their cdf, quantiles and mean against its draws."""
    if not example.choices.is_univariate:
        raise NoReference
    new, row_latent = example.new, ROW_LATENTS.get(example.choices.term)
    fit, points = example.unsampled, example.points
    if row_latent:  # Each draw gets one fresh latent, so averaging over it takes many draws.
        fit = example.repeated(500)
    predictive = fit.predict(new.drop(columns="y"))
    found = predictive.findings
    theirs = row_likelihoods(example.reference_on(new, new.y.to_numpy()), points, row_latent)[1]
    theirs = special.logsumexp(theirs, 0, 1 / POINTS)
    digits = 1 if row_latent else 6
    compare_logs("the log density", predictive.log_density(new.y), theirs, found, digits)

    copies = 1500
    many = example.reference_on(pd.concat([new] * copies))
    draws = many.draw(points, 1, example.rng).reshape(-1, NEW_ROWS)
    size = 1 / (1 / len(draws) + (1 / len(fit.sample.theta) if row_latent else 0))
    error = SIGMAS * 0.5 / np.sqrt(size)
    compare("the cdf", predictive.cdf(new.y), (draws <= new.y.to_numpy()).mean(0), error, found)
    for level in (0.1, 0.5, 0.9):
        at = predictive.quantile(level).to_numpy()
        slack = 1e-9 * (1 + np.abs(at))
        reached = np.clip(level, (draws < at - slack).mean(0), (draws <= at + slack).mean(0))
        compare(f"the level of the {level} quantile", reached, level, error, found)
    if "Cauchy" not in example.choices.likelihood:
        error = SIGMAS * draws.std(axis=0) / np.sqrt(size)
        compare("the mean", predictive.mean(), draws.mean(axis=0), error, found)


def saved_program(example):
    """The program in a policy's file, run with none of the model's code, against the fit itself."""
    fit, archive = example.repeated(3), Archive()
    if not example.choices.is_univariate:
        raise NoReference
    state = json.loads(json.dumps(fit.policy_state(archive), default=np.generic.item))
    if "program" not in state:
        raise wb.WorkbenchError(state.get("no_program", "it only forecasts"))
    new = example.new
    ours, theirs = (x.predict(new) for x in (CodelessFit.from_state(state, archive), fit))
    densities = ours.log_density(new.y), theirs.log_density(new.y)
    compare_logs("the saved log density", *densities, digits=6)  # Inputs may be single precision.
    if ours.findings != theirs.findings:
        raise Mismatch(f"the saved findings are {ours.findings}, not {theirs.findings}", ())


def loo(example):
    """A real fit's elpd, against a refit without each row that uses only PyMC's density."""
    if example.choices.likelihood in JOINT:
        raise NoReference
    fit = example.fit()
    ours, row_latent = wb.loo(fit), ROW_LATENTS.get(example.choices.term)
    draws = as_points(fit.fitted.density, fit.fitted.sample.theta)
    exact, error, ess = exact_loo(example.reference, draws, row_latent, 4000, example.rng)
    if not ess > 100:
        raise NoReference
    compare("the elpd", ours.elpd, exact, SIGMAS * np.hypot(ours.mcse, error), ours.findings)


UNSAMPLED_CHECKS = [density, gradient, pointwise, simulation, prediction]
CHECKS = [*UNSAMPLED_CHECKS, saved_program, loo]

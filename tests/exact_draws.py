"""Fits made from exact posterior draws, which need no compiling."""

import arviz as az
import numpy as np
import pymc as pm
from scipy import special, stats

import workbench as wb

SIZE = (4, 1000)
Y = np.random.default_rng(0).normal(0.4, 1, 12)


def given(model, draws, name="m", **options):
    candidate = wb.Candidate(model, posterior=az.from_dict({"posterior": draws}), **options)
    return wb.fit({name: candidate}, seed=1, progress=False)[name]


def from_grid(log_density, low, high):
    """Draws of a density of one variable, and the log of its integral."""
    step = (high - low) / 20_000
    grid = low + step * (np.arange(20_000) + 0.5)
    logs, rng = log_density(grid), np.random.default_rng(1)
    draws = rng.choice(grid, SIZE, p=special.softmax(logs)) + rng.uniform(-0.5, 0.5, SIZE) * step
    return draws, special.logsumexp(logs) + np.log(step)


def location(make, log_prior, low=-3, high=4, name="m", **options):
    """Y ~ N(mu, 1), with ``make`` giving mu. Returns the fit, and the evidence by quadrature."""
    with pm.Model() as model:
        pm.Normal("y", make(), 1, observed=Y)
    draws, truth = from_grid(
        lambda m: log_prior(m) + stats.norm.logpdf(Y[:, None], m).sum(0), low, high
    )
    return given(model, {"mu": draws}, name, **options), truth


def normal_location(mean, sd, name="m"):
    return location(lambda: pm.Normal("mu", mean, sd), stats.norm(mean, sd).logpdf, name=name)


def codes(result):
    return {finding.code for finding in result.findings}


def assert_right(evidence, truth, largest_error=0.03):
    assert evidence.reliable, evidence.findings
    assert abs(evidence.value - truth) < 3.5 * evidence.mcse + 1e-6
    assert evidence.mcse < largest_error

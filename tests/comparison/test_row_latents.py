"""A model with a latent for each row scores as its marginalised twin. Truths are closed forms."""

import pickle
import warnings

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from exact_draws import SIZE, codes, given
from model_kinds import COUNT, REAL, ROWS, X, with_any_draws
from pytest import approx
from scipy import optimize, special, stats

import workbench as wb
from workbench.comparison.cv.integrated_fit import integrate_latents
from workbench.comparison.information_criteria import information_criteria

NORMAL, EVERY_ROW = stats.norm.logpdf, np.arange(ROWS)
Y = np.where(EVERY_ROW == 3, 9, REAL)
GAPS = np.where([[i < 4, 2 <= i < 7] for i in EVERY_ROW], np.nan, X)
GRID = np.linspace(-30, 30, 12_001)[:, None]


def on_grid(logs):
    return special.logsumexp(logs, axis=0) + np.log(0.005)


def overdispersed(b, s):
    pm.Poisson("y", pt.exp(b + 3 * s * pm.Normal("e", shape=ROWS)), observed=COUNT)
    return lambda b, s: on_grid(NORMAL(GRID, b, 3 * s) + stats.poisson.logpmf(COUNT, np.exp(GRID)))


def scale_mixture(b, s):
    pm.Normal("y", b, s / pt.sqrt(pm.Gamma("w", 1, 1, shape=ROWS)), observed=Y)
    return lambda b, s: stats.t.logpdf(Y, 2, b, s)


def two_peaks(b, s):
    pm.StudentT("y", 3, mu=pm.Normal("e", b, 2 * s, shape=ROWS), sigma=0.1, observed=Y)
    return lambda b, s: on_grid(NORMAL(GRID, b, 2 * s) + stats.t.logpdf(Y, 3, GRID, 0.1))


def measured(b, s):
    true = pm.Normal("true", 0, s, shape=ROWS)
    pm.Normal("x", true, 1, observed=X[:, 0])
    pm.Normal("y", b * true, 0.5, observed=Y)
    return lambda b, s: NORMAL(Y, b * X[:, 0] / (1 + s**-2), np.sqrt(0.25 + b * b / (1 + s**-2)))


def imputed(b, s):
    with warnings.catch_warnings(action="ignore"):
        pm.Normal("y", b * pm.Normal("x", 1, s, observed=GAPS).sum(axis=1), observed=Y)
    filled, gaps = np.nan_to_num(GAPS, nan=1).sum(axis=1), np.isnan(GAPS).sum(axis=1)
    return lambda b, s: NORMAL(Y, b * filled, np.sqrt(1 + (b * s) ** 2 * gaps))


def labels(b, s):
    label = pm.Categorical("z", [0.2, 0.3, 0.5], shape=ROWS)
    pm.Normal("y", pt.stack([b, -b, b + 4])[label], s, observed=Y)
    return lambda b, s: special.logsumexp(NORMAL(Y[:, None], [b, -b, b + 4], s), 1, [0.2, 0.3, 0.5])


def label_of_an_effect(b, s):
    effect = pm.Normal("e", b + 3 * pm.Bernoulli("z", 0.3, shape=ROWS), s)
    pm.Normal("y", np.eye(ROWS)[::-1] @ effect, observed=Y)
    return lambda b, s: special.logsumexp(
        NORMAL(Y[:, None], [b, b + 3], np.hypot(1, s)), 1, [0.7, 0.3]
    )


def abundance(b, s):
    pm.Binomial("y", pm.Poisson("n", 9 * s, shape=ROWS), pt.sigmoid(b), observed=COUNT)
    return lambda b, s: stats.poisson.logpmf(COUNT, 9 * s * special.expit(b))


def integrated(make):
    with pm.Model() as model:
        truth = make(pm.Normal("b"), pm.HalfNormal("s"))
    fit = with_any_draws(model, 20, target="y")
    for name in fit.density.structure.discrete:
        place = fit.density.parameters[name]
        fit.sample.chains[..., place] = fit.density.graph.start[place]
    return integrate_latents(fit, one_row_out=True), truth


@pytest.mark.parametrize(
    "make",
    [
        *(scale_mixture, measured, imputed, labels),
        *(
            pytest.param(make, marks=pytest.mark.slow)
            for make in (overdispersed, two_peaks, label_of_an_effect, abundance)
        ),
    ],
)
def test_a_rows_likelihood_is_its_marginal_one(make):
    found, truth = integrated(make)
    theta, density = found.fit.sample.theta, pickle.loads(cloudpickle.dumps(found.fit.density))
    exact = np.array([truth(b, np.exp(s)) for b, s in theta])
    assert density.pointwise(theta, EVERY_ROW) == approx(exact, abs=2e-3)
    without = density.log_density(theta) - density.log_density(theta, 1.0 * (EVERY_ROW != 3))
    assert without == approx(exact[:, 3], abs=2e-3)
    assert codes(found) == {"latents-integrated"}


def markov_labels(b, s):
    def logp(z):
        return pt.log([[0.9, 0.1], [0.1, 0.9]])[z[:-1], z[1:]].sum()

    start = EVERY_ROW % 2
    label = pm.CustomDist("z", logp=logp, shape=ROWS, dtype="int64", initval=start)
    pm.Normal("y", b * label, s, observed=Y)


def bounded_walk(b, s):
    level = pm.GaussianRandomWalk("z", b, s, init_dist=pm.Normal.dist(), shape=ROWS, initval=Y)
    pm.Uniform("y", level - 1.2, level + 1.2, observed=Y)


@pytest.mark.parametrize(
    "make", [markov_labels, pytest.param(bounded_walk, marks=pytest.mark.slow)]
)
def test_dependent_latents_that_a_row_can_rule_out_get_a_warning(make):
    found, _ = integrated(make)
    assert found.fit is None and [f.code for f in found.reweighting_findings] == ["row-latents"]


def change_points(b, s):
    early, late = pm.DiscreteUniform("at", 0, 149, shape=2, initval=[30, 100])
    time = np.arange(150)
    pm.Normal("y", b * (time > early) + 2 * (time > late), s, observed=np.resize(Y, 150))


def chosen_inputs(b, s):
    slopes = pm.Bernoulli("in", 0.5, shape=2) * pm.Normal("slopes", shape=2)
    pm.Normal("y", b + X @ slopes, s, observed=Y)


@pytest.mark.parametrize("make", [change_points, chosen_inputs])
def test_discrete_parameters_of_all_rows_are_left_alone(make):
    found, _ = integrated(make)
    assert (found.fit, found.left, found.reweighting_findings) == (None, (), ())


@pytest.mark.parametrize("layout", ["a row for each site", "a row for each visit"])
def test_occupancy_equals_its_sum_over_a_grid(layout):
    rng, detections = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [7, 4, 4, 3])
    site, trials, y = np.arange(18), 3, detections
    if layout == "a row for each visit":
        site, trials, y = np.repeat(site, 3), 1, 1 * (np.arange(3) < detections[:, None]).ravel()
    with pm.Model() as model:
        psi, p = pm.Uniform("psi"), pm.Uniform("p")
        present = pm.Bernoulli("z", psi, shape=18, initval=np.full(18, 1))
        pm.Binomial("y", n=trials, p=present[site] * p, observed=y)
    p, psi = np.reshape(np.meshgrid(*[(np.arange(60) + 0.5) / 60] * 2), (2, -1, 1))

    def posterior(kept):
        """Unnormalised on the grid, and each site's chance of being occupied."""
        members = np.eye(18)[site] * kept[:, None]
        present = psi * np.exp(stats.binom.logpmf(y, trials, p) @ members)
        total = present + (1 - psi) * (y @ members == 0)
        return total.prod(axis=1), present / total

    whole, occupied = posterior(np.ones(len(y)))
    at = rng.choice(len(p), SIZE, p=whole / whole.sum())
    z = 1 * (rng.random((*SIZE, 18)) < occupied[at])
    within_cell = rng.uniform(-0.5, 0.5, (2, *SIZE)) / 60  # A sampler's draws have no ties.
    fit = given(model, {"p": p[at, 0] + within_cell[0], "psi": psi[at, 0] + within_cell[1], "z": z})
    without = [posterior(np.arange(len(y)) != i) for i in range(len(y))]
    loo = wb.loo(fit)
    assert loo.elpd == approx(
        sum(np.log(whole.sum() / w.sum()) for w, _ in without), abs=4 * loo.mcse
    )
    assert loo.mcse < 0.06 and codes(loo) == {"latents-integrated"}
    means = [
        np.average(p[:, 0] * x[:, g], weights=w) for (w, x), g in zip(without, site, strict=True)
    ]
    assert list(loo.held_out().mean() / trials) == approx(means, abs=0.02)
    assert wb.waic(fit).elpd == approx(loo.elpd, abs=0.15)
    assert ("row-latents" in codes(wb.loo(fit.idata))) == (len(y) == 18)


def random_effects(group, sigma):
    """y = mu + u[group] + noise with exact draws, its covariance, and the outcome."""
    rng, design = (
        np.random.default_rng(0),
        np.c_[np.ones(len(group)), np.eye(group.max() + 1)[group]],
    )
    y = design @ rng.normal(size=design.shape[1]) + sigma * rng.normal(size=len(group))
    with pm.Model() as model:
        effects = pm.Normal("u", pm.Normal("mu"), shape=len(set(group)))
        pm.Normal("y", effects[group], sigma, observed=y)
    cov = np.linalg.inv(np.eye(design.shape[1]) + design.T @ design / sigma**2)
    draws = rng.multivariate_normal(cov @ design.T @ y / sigma**2, cov, SIZE)
    posterior = {"mu": draws[..., 0], "u": draws[..., :1] + draws[..., 1:]}
    fit = given(model, posterior, sampling={"sampler": "laplace"})
    return fit, design @ design.T + sigma**2 * np.eye(len(y)), y


def conditional(cov, y, rows):
    """The mean and covariance of some rows of a normal vector, given the others."""
    precision = np.linalg.inv(cov)
    own = np.linalg.inv(precision[np.ix_(rows, rows)])
    return y[rows] - own @ (precision @ y)[rows], own


@pytest.mark.parametrize(
    "group", [np.arange(15), np.r_[np.arange(40) % 4, 4, 5]], ids=["every row", "lone rows"]
)
def test_a_group_of_one_is_predicted_from_the_population(group):
    fit, cov, y = random_effects(group, 0.1)
    variance = 1 / np.linalg.inv(cov).diagonal()
    mean = y - variance * np.linalg.solve(cov, y)
    loo = wb.loo(fit, repair=False)
    assert list(loo.pointwise) == approx(NORMAL(y, mean, np.sqrt(variance)), abs=0.06)
    assert loo.table["reliable"].all()
    assert list(loo.held_out().mean()) == approx(mean, abs=0.06)
    assert list(loo.held_out().uncertainty()["total"]) == approx(variance, rel=0.1)


@pytest.mark.slow
def test_refits_integrate_the_latents_of_the_rows_that_they_hold_out():
    fit, cov, y = random_effects(np.arange(12), 0.05)
    site = np.arange(12) // 6
    score = wb.compare({"m": fit}, criteria="loo", validation=wb.cv.groups(site)).score("m")
    parts = [np.flatnonzero(site == g) for g in range(2)]
    exact = [stats.multivariate_normal.logpdf(y[x], *conditional(cov, y, x)) for x in parts]
    assert list(score.pointwise) == approx(exact, abs=0.05)
    means = np.concatenate([conditional(cov, y, x)[0] for x in parts])
    assert list(score.held_out().mean()) == approx(means, abs=0.07)


@pytest.mark.slow
def test_a_latent_walk_is_repaired_in_every_row():
    rng, walk = np.random.default_rng(0), np.minimum.outer(*[np.arange(1.0, 31)] * 2)
    y = rng.normal(size=30).cumsum() + rng.normal(size=30)
    with pm.Model() as model:
        level = pm.GaussianRandomWalk("level", init_dist=pm.Normal.dist(), shape=30)
        pm.Normal("y", level, observed=y)
    precision = np.linalg.inv(walk + np.eye(30))
    draws = rng.multivariate_normal(walk @ precision @ y, np.eye(30) - precision, SIZE)
    fit, scale = given(model, {"level": draws}), precision.diagonal() ** -0.5
    loo = wb.loo(fit)
    assert loo.elpd == approx(NORMAL(precision @ y * scale**2, 0, scale).sum(), abs=4 * loo.mcse)
    assert loo.mcse < 0.05 and "row-latents" in codes(wb.loo(fit, repair=False))


@pytest.mark.parametrize("target", ["y", None])
def test_aic_and_bic_integrate_imputed_values_out(target):
    x = GAPS[:, 0]
    with warnings.catch_warnings(action="ignore"), pm.Model() as model:
        filled = pm.Normal("x", pm.Normal("mean"), observed=x)
        pm.Normal("y", pm.Normal("b") * filled, observed=REAL)

    def deviance(at):
        complete = NORMAL(x[4:], at[0]).sum() + NORMAL(REAL[4:], at[1] * x[4:]).sum()
        return -2 * (complete + NORMAL(REAL[:4], at[0] * at[1], np.hypot(1, at[1])).sum())

    fit = with_any_draws(model, 40, target=target)
    found = information_criteria(fit.density, fit.sample.chains, len(fit.outcome.index))
    least = optimize.minimize(deviance, [0, 0]).fun
    assert (found.aic, found.bic) == approx((least + 4, least + 2 * np.log(2 * ROWS - 4)), abs=1e-4)

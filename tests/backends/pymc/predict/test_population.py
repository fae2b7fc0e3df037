"""New groups under a reshaped prior, against that prior's moments in closed form."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from model_kinds import GROUP, REAL, ROWS, with_any_draws
from pymc.distributions import transforms
from pytest import approx

from workbench import WorkbenchError


def fit_effects(shape_prior, potentials=None, draws=4000, **options):
    with pm.Model() as model:
        a = pm.Normal("a", 0, 2, shape=4, **options)
        effects = shape_prior(a)
        pm.Normal("y", (a if effects is None else effects)[pm.Data("g", GROUP)], observed=REAL)
    return with_any_draws(model, draws, target="y", potentials=potentials)


def potential(term):
    return lambda a: (pm.Potential("p", term(a)), None)[1]


def observation(mean, observed):
    return lambda a: (pm.Normal("z", mean(a), 0.1, observed=observed), None)[1]


def new_group(fit):
    predictive = fit.predict({"g": [0, 9]}, ["g"])
    return predictive.block(np.arange(2)).dists[0].mu[:, 1], predictive.findings


HALF_NORMAL = 2 * np.sqrt(2 / np.pi), 2 * np.sqrt(1 - 2 / np.pi)


@pytest.mark.parametrize(
    ("prior", "options", "moments"),
    [
        (potential(lambda a: -0.5 * ((a - 1) ** 2).sum()), {}, (0.8, 0.8**0.5)),
        (potential(lambda a: -a.dot(a)), {}, (0, 2.25**-0.5)),
        (
            potential(lambda a: pt.switch(a > 0, 0, -np.inf)),
            {"initval": np.full(4, 2.0)},
            HALF_NORMAL,
        ),
        (lambda a: a, {"default_transform": transforms.log, "initval": np.ones(4)}, HALF_NORMAL),
        (potential(lambda a: -1e4 * a[0] ** 2), {}, (0, 2)),
        (observation(lambda a: a[GROUP], REAL), {}, (0, 2)),
    ],
    ids=["shift", "ridge", "constraint", "transform", "reference group", "second outcome"],
)
def test_a_new_group_obeys_what_shapes_each_group_alike(prior, options, moments):
    effects, findings = new_group(fit_effects(prior, **options))
    assert (effects.mean(), effects.std()) == approx(moments, abs=4 * moments[1] / 4000**0.5)
    assert not findings


@pytest.mark.slow
def test_a_potential_may_read_a_hyperparameter():
    with pm.Model() as model:
        a, centre = pm.Normal("a", 0, 2, shape=4), pm.Normal("centre")
        pm.Potential("p", pm.logp(pm.Normal.dist(5 * centre, 1), a))
        pm.Normal("y", a[pm.Data("g", GROUP)], observed=REAL)
    fit = with_any_draws(model, 4000)
    rest = new_group(fit)[0] - 0.8 * 5 * fit.density.constrain(fit.sample.theta)["centre"]
    assert (rest.mean(), rest.std()) == approx((0, 0.8**0.5), abs=0.06)


@pytest.mark.slow
def test_values_that_are_ordered_within_a_group_are_so_in_a_new_one():
    start = np.tile([-1.0, 1], (4, 1))
    with pm.Model() as model:
        a = pm.Normal("a", shape=(4, 2), transform=transforms.ordered, initval=start)
        pm.Normal("y", a[pm.Data("g", GROUP), 1], observed=REAL)
    larger_of_two_normals = np.pi**-0.5
    assert new_group(with_any_draws(model, 2000))[0].mean() == approx(
        larger_of_two_normals, abs=0.07
    )


def test_a_new_rows_latent_obeys_a_potential():
    with pm.Model() as model:
        e = pm.Normal("e", 0, 2, shape=ROWS)
        pm.Potential("p", -0.5 * (e - 1) ** 2)
        pm.Normal("y", e + pm.Data("x", REAL), observed=REAL)
    assert with_any_draws(model, 2000).predict({"x": [0.0]}).mean()[0] == approx(0.8, abs=0.08)


@pytest.mark.parametrize(
    ("prior", "options", "cause"),
    [
        (potential(lambda a: -1e3 * a.sum() ** 2), {}, "ties the groups"),
        (potential(lambda a: -(pt.diff(a) ** 2).sum()), {}, "ties the groups"),
        (
            potential(lambda a: -(np.arange(1, 5) * a**2).sum()),
            {"potentials": {"p": "prior"}},
            "own",
        ),
        pytest.param(
            potential(lambda a: -1e12 * a.dot(a)), {}, "so little", marks=pytest.mark.slow
        ),
        (observation(lambda a: a.sum(), 0.0), {}, "'z' ties the groups"),
        (lambda a: a, {"transform": transforms.ordered, "initval": np.arange(4.0)}, "independent"),
    ],
    ids=["sum to zero", "smooth", "unlike", "too narrow", "observed sum", "ordered"],
)
def test_a_new_group_with_no_population_is_refused(prior, options, cause):
    fit = fit_effects(prior, draws=40, **options)
    with pytest.raises(WorkbenchError, match=cause):
        new_group(fit)
    assert np.isfinite(fit.predict({"g": [1]}).mean()[0])


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        (lambda a: a - a.mean(), "summary of 'a'"),
        (observation(lambda a: a, np.zeros(4)), "without the observation 'z'"),
        (potential(lambda a: -((a[GROUP] - REAL) ** 2)), "if it is likelihood"),
    ],
)
def test_what_only_the_training_groups_have_is_flagged_for_a_new_one(prior, cause):
    fit = fit_effects(prior, draws=40)
    [finding] = new_group(fit)[1]
    assert finding.code == "new-group-prior" and cause in finding.message
    assert not fit.predict({"g": [1]}, ["g"]).findings


def test_an_improper_prior_is_refused_by_name():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a", shape=4)[pm.Data("g", GROUP)], observed=REAL)
    with pytest.raises(WorkbenchError, match="'a' can't be drawn"):
        new_group(with_any_draws(model))

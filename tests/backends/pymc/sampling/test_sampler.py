"""The samplers, against conjugate closed forms."""

import time

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from model_kinds import REAL, ROWS, exact_location, location_model
from pytensor import wrap_py
from pytensor.graph import Op
from pytest import approx
from scipy import special, stats

import workbench as wb

QUIET = {"seed": 1, "progress": False}


def fit(model, **options):
    return wb.fit({"m": model}, **QUIET, **options)["m"]


def codes(result):
    return {finding.code: finding.severity for finding in result.findings}


@pytest.mark.parametrize("sampler", ["nuts", "laplace"])
def test_fits_and_refits_give_the_conjugate_posterior(sampler):
    fitted = fit(location_model(), sampler=sampler)
    refitted = fitted.fitted.refit((np.arange(ROWS) < 4).astype(float), seed=2).theta
    for draws, truth in [
        (fitted.idata["posterior"]["mu"].values, exact_location(REAL)),
        (refitted, exact_location(REAL[:4])),
    ]:
        assert (draws.mean(), draws.std()) == approx(
            (truth.mean(), truth.std()), abs=0.1 * truth.std()
        )
    assert not fitted.findings


@pytest.mark.slow
def test_many_variables_and_a_design_of_one_column_compile():
    with pm.Model(coords={"term": ["one"]}) as model:
        others = sum(pm.Normal(f"b{i}", 0, 0.01 + i / 1e4) for i in range(12))
        mean = pm.Data("x", np.ones((ROWS, 1))) @ pm.Normal("mu", 0, 3, dims="term")
        pm.Normal("y", mean + others, 1, observed=REAL)
    assert fit(model).table.loc["mu[one]", "mean"] == approx(exact_location(REAL).mean(), abs=0.02)


def test_arviz_takes_the_tree_as_it_is():
    fitted = fit(location_model())
    assert az.summary(fitted.idata, round_to="none").loc["mu", "mean"] == approx(
        fitted.table.loc["mu", "mean"]
    )
    assert az.loo(fitted.idata).elpd == approx(wb.loo(fitted).elpd, abs=0.01)


def test_importance_weights_remove_the_laplace_bias():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[30, 20, 28])
    fitted = fit(model, sampler="laplace", draws=50_000)
    logs = np.log(fitted.idata["posterior"]["rate"].values)
    assert "laplace-fallback" not in codes(fitted)
    assert logs.mean() == approx(
        special.digamma(80) - np.log(4), abs=0.001
    )  # The mode is 0.006 off.


def test_the_laplace_sampler_gives_way_to_nuts_in_a_funnel_whose_divergences_are_reported():
    with pm.Model() as model:
        spread = pm.Normal("log_spread", 0, 3)
        pm.Normal("y", pm.Normal("u", 0, pt.exp(spread), shape=ROWS), 3, observed=REAL)
    fitted = fit(model, sampler="laplace")
    assert "laplace-fallback" in codes(fitted)
    assert {"divergences", "rhat", "low-ess"} & {
        f.code for f in fitted.findings if f.severity != "note"
    }


@pytest.mark.slow
def test_discrete_latents_are_sampled_and_refitted():
    with pm.Model() as model:
        pm.Normal("y", 0.3 * pm.Bernoulli("on", 0.5) + pm.Normal("mu", 0, 0.1), observed=REAL)

    def chance(y):
        cov = np.eye(len(y)) + 0.01
        return special.expit(
            np.diff([stats.multivariate_normal.logpdf(y - m, cov=cov) for m in (0, 0.3)])
        )[0]

    fitted = fit(model, draws=2000)
    assert fitted.idata["posterior"]["on"].mean() == approx(chance(REAL), abs=0.03)
    refitted = fitted.fitted.refit((np.arange(ROWS) < 5).astype(float), seed=2)
    assert refitted.theta[:, 0].mean() == approx(chance(REAL[:5]), abs=0.03)


@pytest.mark.slow
def test_a_change_point_visits_both_of_its_distant_modes():
    y, days = np.repeat([0.0, 3, 0, 3], 6), np.arange(24)
    with pm.Model() as model:
        pm.Normal("y", 3 * (days >= pm.DiscreteUniform("day", 0, 24)), 1, observed=y)
    fitted = fit(model, draws=5000)
    # By symmetry, days 6 and 18 are equally probable.
    assert (fitted.idata["posterior"]["day"] > 12).mean() == approx(0.5, abs=0.15)
    assert "discrete-latents" in codes(fitted)


@pytest.mark.slow
def test_a_black_box_with_no_gradient_is_sampled():
    with pm.Model() as model:
        box = wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])(lambda mu: np.array(mu))
        pm.Normal("y", box(pm.Normal("mu", 0, 3)), 1, observed=REAL)
    table = fit(model, target_accept=0.9).table  # A setting that its sampler lacks.
    assert table.loc["mu", "mean"] == approx(exact_location(REAL).mean(), abs=0.02)


class SharedScratch(Op):
    """The identity, through storage that two threads would overwrite for each other."""

    itypes = otypes = (pt.dscalar,)
    scratch = np.zeros(())

    def perform(self, node, inputs, outputs):
        self.scratch[...] = inputs[0]
        time.sleep(1e-6)
        outputs[0][0] = self.scratch.copy()

    def pullback(self, inputs, outputs, cotangents):
        return cotangents


def test_an_operation_that_runs_in_python_is_sampled_one_chain_at_a_time():
    with pm.Model() as model:
        pm.Normal("y", SharedScratch()(pm.Normal("mu", 0, 3)), 1, observed=REAL)
    table = fit(model).table
    assert table.loc["mu", "mean"] == approx(exact_location(REAL).mean(), abs=0.02)
    assert table.loc["mu", "sd"] == approx(exact_location(REAL).std(), rel=0.1)

"""The check against PyMC, with a wrong rule planted. Expected values are SciPy's."""

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from model_kinds import with_any_draws
from pytensor import scalar
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.backends.pymc.graph import elementwise, templates
from workbench.backends.pymc.graph.pytensor_steps import defers_to_pytensor

X = np.linspace(-2, 2, 21)
Y = 2 * np.arctan(X) + np.random.default_rng(0).normal(size=21)


def arctan_model():
    with pm.Model() as model:
        mean = pt.arctan(pm.Normal("b", 1, 0.2) * pm.Data("x", X))
        pm.Normal("y", 2 * mean, 1, observed=Y)
    return model


def exact_terms(b):
    return stats.norm.logpdf(Y, 2 * np.arctan(b * X))


@pytest.fixture
def plant(monkeypatch):
    templates._intern.cache_clear()
    yield lambda rule: monkeypatch.setitem(elementwise._IMPLEMENTATIONS, scalar.ArcTan, rule)
    templates._intern.cache_clear()


def test_all_later_work_uses_pymcs_evaluation(plant, tmp_path):
    plant(np.tanh)
    model = arctan_model()
    study = wb.fit({"m": model}, sampler="laplace", draws=50, chains=1, seed=1, progress=False)
    study.save(tmp_path / "study.nc")
    for fit in (study["m"], wb.load(tmp_path / "study.nc", models={"m": model})["m"]):
        assert "evaluation-fallback" in [f.code for f in fit.findings]
        b = fit.fitted.sample.theta
        assert fit.predict(pd.DataFrame({"x": [9.0]})).mean()[0] == approx(
            2 * np.arctan(9 * b).mean()
        )
    fitted = study["m"].fitted
    in_worker = cloudpickle.loads(cloudpickle.dumps(fitted.density))
    for density in (fitted.density, in_worker, fitted.scale_priors(["b"], 2).density):
        assert density.pointwise(b[:3], np.arange(21)) == approx(exact_terms(b[:3]))
    assert fitted.density.simulate(b[0], np.random.default_rng(0)).std() > 0
    assert not defers_to_pytensor(model.value_vars)


def test_a_rule_that_is_slightly_wrong_is_found(plant):
    plant(lambda x: np.arctan(x) + 1e-4)
    density, b = with_any_draws(arctan_model()).density, np.array([[0.7], [1.2]])
    assert density.log_likelihood(b) == approx(exact_terms(b).sum(axis=1), rel=1e-12)


def test_rows_that_are_swapped_are_found_though_their_sum_is_right(plant):
    plant(lambda x: np.arctan(x)[..., ::-1])
    with pm.Model() as model:
        pm.Normal("y", pt.arctan(pm.Normal("b", 1) * np.arange(5.0)), observed=np.ones(5))
    assert with_any_draws(model).density.graph.defers_to_pytensor


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda b: pm.Bernoulli("y", logit_p=b + 60 * X, observed=Y < 0),
        lambda b: pm.Normal("y", b * np.exp(pt.constant(X.astype("float32"))), observed=Y),
        lambda b: pm.Normal("y", 0, b, observed=Y),
    ],
    ids=["needs a stable form", "single precision", "invalid at the start"],
)
def test_a_sound_model_keeps_the_fast_evaluation(likelihood):
    with pm.Model() as model:
        likelihood(pm.Normal("b"))
    assert not with_any_draws(model).density.graph.defers_to_pytensor

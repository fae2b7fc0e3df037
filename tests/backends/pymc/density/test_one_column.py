"""An n × 1 or 1 × n outcome is the same model as its flat twin."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from exact_draws import codes
from model_kinds import CLASS, COUNT, POSITIVE, REAL, ROWS, X, with_any_draws
from pytest import approx

import workbench as wb
from workbench.parallel.settings import RunSettings

FAMILIES = {
    "normal": lambda mean, at: pm.Normal("y", mean, 2, observed=at(REAL)),
    "logit": lambda mean, at: pm.Bernoulli("y", logit_p=mean, observed=at(CLASS % 2)),
    "weibull": lambda mean, at: pm.Weibull("y", 2, pt.exp(mean), observed=at(POSITIVE)),
    "inflated": lambda mean, at: pm.ZeroInflatedPoisson("y", 0.7, pt.exp(mean), observed=at(COUNT)),
}


def fit(family, shape):
    def at(values):
        return values.reshape(shape)

    with pm.Model() as model:
        FAMILIES[family](pm.Flat("b") * pm.Data("x", at(X[:, 0])), at)
    return with_any_draws(model, 30)


@pytest.mark.parametrize(
    ("family", "shape"),
    [("normal", (-1, 1)), ("logit", (1, -1)), ("weibull", (1, -1)), ("inflated", (-1, 1))],
)
def test_it_scores_and_predicts_as_its_flat_twin(family, shape):
    flat, column, new = fit(family, -1), fit(family, shape), pd.DataFrame({"x": [0.5, -1, 0]})
    assert column.outcome.classes == flat.outcome.classes
    assert column.outcome.values.tolist() == flat.outcome.values.tolist()
    results = []
    for model in (flat, column):
        loo = wb.loo(wb.Fit(fitted=model, settings=RunSettings(1)), repair=False)
        both = (model.predict(new), loo.held_out())
        means = [x.mean() if family != "logit" else x.probabilities.iloc[:, 1] for x in both]
        results.append(np.concatenate([loo.pointwise, *means]))
    assert results[1] == approx(results[0])


@pytest.mark.parametrize("data", [np.asarray, lambda x: pm.Data("x", x)])
def test_a_vector_of_means_is_not_broadcast_against_it(data):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("b") * data(X[:, 0]), observed=REAL[:, None])
    with pytest.raises(wb.WorkbenchError, match=r"shape \(23, 1\).*Flatten"):
        with_any_draws(model)


@pytest.mark.parametrize("y", [REAL, np.eye(ROWS)], ids=["a mistake", "a network"])
def test_a_potential_that_broadcasts_a_column_is_flagged(y):
    with pm.Model() as model:
        pm.Potential("ll", pm.logp(pm.Normal.dist(pm.Normal("b") * X[:, :1]), y))
    found = codes(with_any_draws(model, potentials={"ll": "likelihood"}))
    assert found == ({"broadcast-outcome"} if y is REAL else set())

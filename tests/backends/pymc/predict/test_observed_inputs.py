"""Predictors that a model observes, against the predictive mean and variance worked by hand."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from model_kinds import REAL, ROWS, X, with_any_draws
from pytest import approx

from workbench import WorkbenchError

pytestmark = pytest.mark.filterwarnings("ignore:Data in .* contains missing values")
GAPS = np.arange(ROWS) % 5 == 0


def fit_mean(mean, **options):
    with pm.Model() as model:
        pm.Normal("y", mean(), observed=REAL)
    return with_any_draws(model, 4000, target="y", **options)


def means(fit, new):
    predictive = fit.predict(new)
    return predictive.block(np.arange(len(predictive))).dists[0].mu


@pytest.mark.parametrize("gaps", [GAPS, GAPS & False], ids=["imputed", "complete"])
@pytest.mark.parametrize(
    "family",
    [
        pm.Normal,
        lambda name, mu, sd, **given: pm.Censored(name, pm.Normal.dist(mu, sd), -99, 99, **given),
    ],
    ids=["plain", "compound"],
)
def test_a_given_value_is_read_and_a_missing_one_is_drawn(family, gaps):
    def mean():
        x = family("x", 3 * pm.Data("z", X[:, 1]), 0.5, observed=np.where(gaps, np.nan, X[:, 0]))
        return 2 * x + 0 * pm.Normal("b")

    fit = fit_mean(mean)
    assert means(fit, pd.DataFrame({"x": [1.5]})) == approx(3)
    given, drawn = means(fit, pd.DataFrame({"x": [1.5, np.nan], "z": [0, 1]})).T
    assert given == approx(3) and (drawn.mean(), drawn.std()) == approx((6, 1), abs=0.06)
    with pytest.raises(WorkbenchError, match="lack the input 'z'"):
        fit.predict({"x": [np.nan]})


def test_an_imputed_matrix_finds_its_standardised_columns():
    frame = pd.DataFrame({"u": np.where(GAPS, np.nan, X[:, 0]), "v": X[:, 1], "y": REAL})

    def mean():
        x = pm.Normal("x", [5, 7], 0.1, observed=(frame[["u", "v"]].to_numpy() - 1) / 2)
        return x @ np.array([1.0, 10])

    found = means(fit_mean(mean, frame=frame), pd.DataFrame({"u": [3, None], "v": [5, 5]}))
    assert found.mean(axis=0) == approx([21, 25], abs=0.01)


def test_an_imputed_index_is_checked_and_drawn():
    def mean():
        kind = np.ma.masked_array(np.arange(ROWS) % 2, GAPS)
        return (np.array([0.0, 8]) + 0 * pm.Normal("b"))[pm.Bernoulli("kind", 0.25, observed=kind)]

    with pm.Model() as model:
        pm.Normal("y", mean(), observed=REAL)
    fit = with_any_draws(model, 4000, target="y")
    assert means(fit, {"kind": [1, np.nan]}).mean(axis=0) == approx([8, 2], abs=0.25)
    for value, cause in [(-1, "index -1"), (0.5, "whole number")]:
        with pytest.raises(WorkbenchError, match=cause):
            fit.predict({"kind": [value]})


def test_a_predictor_is_not_drawn_without_what_another_tells_of_it():
    def mean():
        x = pm.Normal("x", pm.Normal("b"), observed=X[:, 0])
        return x + pm.Normal("w", x, observed=X[:, 1])

    fit = fit_mean(mean)
    assert means(fit, {"x": [2.0], "w": [np.nan]}).mean() == approx(4, abs=0.06)
    with pytest.raises(WorkbenchError, match="what 'w' tells"):
        fit.predict({"x": [np.nan], "w": [1.0]})

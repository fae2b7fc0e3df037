"""AIC where the likelihood has no regular maximum. Least squares gives the expected values."""

import numpy as np
import pandas as pd
import pytest
from numpy_densities import Logistic, Toy, normal
from pytest import approx

import workbench as wb
import workbench_models as wm
from workbench.comparison.information_criteria import information_criteria

X = np.random.default_rng(0).normal(size=(60, 2))
Y = X @ [1, 2] + np.random.default_rng(1).normal(size=60)


def least_squares_aic(x, y):
    slopes, _, rank, _ = np.linalg.lstsq(x, y)
    return 2 * (rank + 1) - 2 * normal(y, x @ slopes, (y - x @ slopes).std()).sum()


@pytest.mark.parametrize("unit", [1e-3, 1, 1e5])
def test_collinear_inputs_count_by_their_rank_in_any_units(unit):
    x, y = np.c_[np.ones(60), X, X @ [1, 3] + 50], unit * (Y + 1000)

    def likelihood(theta):
        return normal(y, theta[:, :4] @ x.T, np.exp(theta[:, 4:])).sum(1)

    density = Toy(lambda t: normal(t).sum(1), likelihood, {"b": 4, "sd": 1}, positive=["sd"])
    centre = np.r_[np.linalg.lstsq(x, y)[0], np.log(unit)]
    draws = np.random.default_rng(0).normal(centre, [0.01 * unit] * 4 + [0.1], (4, 100, 5))
    found = information_criteria(density, draws, 60)
    assert found.aic == approx(least_squares_aic(x, y), abs=1e-4)
    assert [finding.code for finding in found.findings] == ["redundant-parameters"]


def test_separation_under_a_vague_prior_is_not_taken_for_redundancy():
    flag = X[:, 0] > 0
    density = Logistic(np.c_[np.ones(60), ~flag], flag | (Y > 0))
    far = np.random.default_rng(0).uniform(40, 900, (4, 100, 1)) * [1, -1]
    draws = far + np.random.default_rng(1).normal(0, 0.3, (4, 100, 2))
    assert np.isnan(information_criteria(density, draws, 60, discrete=True).aic)


@pytest.mark.parametrize("discrete", [True, False])
def test_only_classes_and_counts_are_said_to_be_separated(discrete):
    draws = np.random.default_rng(0).normal(0, 0.1, (4, 100, 2))
    [finding] = information_criteria(Logistic(X, X[:, 0] > 0), draws, 60, discrete).findings
    assert ("separation" in finding.message) == discrete


def test_the_collinear_inputs_of_a_formula_are_named():
    data = pd.DataFrame({"low": X[:, 0], "high": X[:, 1], "mid": X.mean(1), "z": Y**2, "y": Y})
    models = {"m": wm.linear("y ~ low + z + high + mid")}
    study = wb.fit(models, data, seed=1, sampler="laplace", progress=False)
    comparison = wb.compare(study, criteria="aic")
    assert comparison.table.aic.item() == approx(least_squares_aic(np.c_[X, Y**2, Y**0], Y))
    [message] = [f.message for f in comparison.findings if f.code == "redundant-parameters"]
    assert "'coefficient[low]', 'coefficient[high]', 'coefficient[mid]', as" in message

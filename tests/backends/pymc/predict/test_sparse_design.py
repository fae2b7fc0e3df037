"""A sparse design gives what the same dense design gives."""

import numpy as np
import pymc as pm
import pytensor.sparse as ps
import pytest
from model_kinds import with_any_draws
from pytest import approx
from scipy import sparse, stats

import workbench as wb

X = sparse.random(30, 4, 0.5, "csr", random_state=0)
Y = X @ np.arange(4.0) + np.random.default_rng(0).normal(size=30)


def regression(product):
    with pm.Model() as model:
        pm.Normal("y", product(pm.Normal("b", 0, 3, shape=4)), 1, observed=Y)
    return model


@pytest.mark.parametrize(
    "product",
    [
        lambda b: ps.dot(pm.Data("X", X), b),
        lambda b: ps.dot(b, pm.Data("X", X.tocsc()).T),
        lambda b: ps.structured_dot(pm.Data("X", X), b[:, None])[:, 0],
    ],
)
def test_it_scores_rows_and_predicts(product):
    fit, rows = with_any_draws(regression(product)), np.array([7, 2])
    means = fit.sample.theta @ X[rows].toarray().T
    assert fit.density.pointwise(fit.sample.theta, rows) == approx(
        stats.norm.logpdf(Y[rows], means)
    )
    for new in (X[rows], X[rows].toarray()):
        assert fit.predict({"X": new}).mean().to_numpy() == approx(means.mean(axis=0))


def test_a_built_in_design_is_refused_for_new_rows():
    fit = with_any_draws(regression(lambda b: ps.dot(ps.as_sparse_variable(X), b)))
    with pytest.raises(wb.WorkbenchError, match="built into it"):
        fit.predict({"X": X})

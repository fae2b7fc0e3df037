"""Draws and probabilities in other libraries' containers, and the Monte Carlo error of them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from pytest import approx
from scipy import signal

import workbench as wb

RHO = 0.8
TIME = (1 + RHO) / (1 - RHO)  # The autocorrelation time of an AR(1) series.
NOISE = np.random.default_rng(0).normal(size=(4, 1100, 40))
CHAINS = signal.lfilter([np.sqrt(1 - RHO**2)], [1, -RHO], NOISE, axis=1)[:, 100:]
DIMS = ["chain", "draw", "row"]


def mean_error(draws, weights=None):
    predictive = wb.Predictive.from_draws(draws, weights)
    return wb.decide(predictive, wb.losses.squared()).table.action_mcse.mean()


def test_mcse_of_chains_is_that_of_an_autoregression():
    draws = xr.DataArray(CHAINS, dims=DIMS)
    assert mean_error(draws) == approx(np.sqrt(TIME / 4000), rel=0.06)
    assert mean_error(draws.transpose("row", "draw", "chain")) == mean_error(draws)
    assert mean_error(draws.stack(sample=["chain", "draw"])) == approx(mean_error(draws))
    assert mean_error(xr.DataArray(NOISE, dims=DIMS)) == approx(4400**-0.5, rel=0.02)


def test_chains_that_disagree_count_as_a_few_draws():
    offsets = np.array([-1.5, 0.5, -0.5, 1.5])[:, None, None]
    assert mean_error(xr.DataArray(offsets + NOISE, dims=DIMS)) > 0.2


def test_labelled_weights_give_the_effective_size():
    draws = xr.DataArray(NOISE, dims=DIMS, coords={"chain": range(4)})
    weights = xr.DataArray([0, 0, 0, 1], dims="chain", coords={"chain": [3, 2, 1, 0]})
    assert wb.Predictive.from_draws(draws, weights).mean().to_numpy() == approx(NOISE[0].mean(0))
    # Kish: weights of 1 and 3 in turn leave 4² / (2 × 10) of the draws.
    uneven = xr.DataArray(np.tile([1, 3], 550), dims="draw")
    assert mean_error(draws, uneven) == approx((0.8 * 4400) ** -0.5, rel=0.03)


def test_value_of_information_allows_for_autocorrelation():
    # The regret of one row is its squared error, whose autocorrelation is ρ² and variance 2.
    one = (wb.Predictive.from_draws(x) for x in xr.DataArray(CHAINS, dims=DIMS).T[:20])
    errors = [wb.value_of_information(p, wb.losses.squared(), "outcome").mcse for p in one]
    assert np.mean(errors) == approx(np.sqrt(2 * (1 + RHO**2) / (1 - RHO**2) / 4000), rel=0.1)


def test_arviz_probabilities_are_read_by_dimension_and_label():
    p = xr.DataArray(0.3 + 0.05 * CHAINS, dims=DIMS, coords={"row": range(100, 140)})
    both = xr.concat([p, 1 - p], pd.Index(["yes", "no"], name="class"))
    predictive = wb.Predictive.from_probabilities(both, ["no", "yes"])
    assert predictive.probabilities["yes"].to_dict() == approx(
        p.mean(DIMS[:2]).to_series().to_dict()
    )
    mcse = wb.decide(predictive, wb.losses.zero_one()).table.mcse.mean()
    assert mcse == approx(0.1 * np.sqrt(TIME / 4000), rel=0.06)
    with pytest.raises(wb.WorkbenchError, match="one of classes"):
        wb.Predictive.from_probabilities(p)


def test_polars_columns_are_matched_by_name():
    p, inputs = pl.DataFrame({"yes": [0.9, 0.2], "no": [0.1, 0.8]}), pl.DataFrame({"cost": [1, 2]})
    predictive = wb.Predictive.from_probabilities(p, ["no", "yes"], ["b", "a"], inputs=inputs)
    assert predictive.probabilities["yes"].to_dict() == {"b": 0.9, "a": 0.2}
    assert predictive.inputs.cost.to_dict() == {"b": 1, "a": 2}
    assert wb.metrics.roc(["yes", "no"], p, positive="yes").auc == 1
    draws = pl.DataFrame({"a": [1, 3], "b": [10, 30]})
    assert wb.Predictive.from_draws(draws, index=["b", "a"]).mean().to_dict() == {"b": 20, "a": 2}

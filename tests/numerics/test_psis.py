import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from workbench.numerics import psis


def test_weights_and_k_equal_those_of_r():
    """From psis() in R's loo 2.9 on the same ratios."""
    mu = np.random.RandomState(3).normal(size=(1000, 1))
    smoothed = psis.pareto_smooth(0.5 * (np.array([0.5, 4, 8]) - mu * [0.1, 0.5, 1]) ** 2)
    assert smoothed.k == approx([-0.07681479257, 0.78217960922, 3.78099017971], abs=1e-9)
    largest = [-6.7196827615341, -2.2214896223026, -0.4955249440034]
    assert smoothed.log_weights.max(axis=0) == approx(largest, abs=1e-9)


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.9])
def test_the_fit_recovers_a_generalised_pareto(shape):
    excess = stats.genpareto(shape, scale=2).ppf((np.arange(5001) + 0.5) / 5001)
    k, scale = psis.fit_pareto(excess[None])
    assert (k[0], scale[0]) == approx((shape, 2), abs=0.01)


def test_the_threshold_depends_on_the_draws():
    assert [psis.k_threshold(n) for n in (100, 1000, 4000)] == approx([0.5, 2 / 3, 0.7])


def test_tied_tails_keep_their_plain_weights():
    ratios = np.where(np.arange(1000) % 2, 3.0, 1.0)
    smoothed = psis.pareto_smooth(np.log(ratios))
    assert smoothed.weights == approx(ratios / ratios.sum())
    assert smoothed.k == 0


def test_one_overwhelming_ratio_is_never_trusted():
    assert psis.pareto_smooth(np.r_[50.0, np.zeros(999)]).k == np.inf


def test_impossible_draws_get_no_weight_and_broken_ones_no_trust():
    logs = np.random.default_rng(0).normal(0, 0.3, (1000, 2))
    logs[5] = -np.inf, np.nan
    smoothed = psis.pareto_smooth(logs)
    assert smoothed.weights[5, 0] == 0
    assert smoothed.k[0] < 0.5
    assert smoothed.k[1] == np.inf


@given(st.integers(2, 500), st.floats(0.01, 300), st.floats(-1000, 1000))
def test_weights_sum_to_one_keep_their_order_and_ignore_a_constant(draws, spread, constant):
    logs = np.random.default_rng(draws).normal(0, spread, draws)
    weights = psis.pareto_smooth(logs).weights
    assert weights.sum() == approx(1)
    assert (np.diff(weights[logs.argsort()]) >= -1e-15).all()
    assert psis.pareto_smooth(logs + constant).weights == approx(weights, abs=1e-8)


def test_ties_give_the_same_k_with_rounding_error_as_without():
    rng = np.random.default_rng(0)
    tied = np.log(rng.choice([1, 1.5, 2], (4000, 3), p=[0.5, 0.48, 0.02]))
    rounded = tied + 1e-15 * rng.integers(-3, 4, tied.shape)
    assert psis.pareto_smooth(rounded).k == approx(psis.pareto_smooth(tied).k)
    assert (psis.pareto_smooth(rounded).k < 0.7).all()

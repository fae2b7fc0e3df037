from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from predictives import binary, from_dist
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.distributions.closed_form import Normal
from workbench.numerics.sampling_error import mean_interval

SCREEN = wb.losses.table({"flag": {0: 1, 1: 0}, "clear": {0: 0, 1: 100}})
RNG = np.random.default_rng(0)
P = RNG.random(600)
Y = (RNG.random(600) < P).astype(int)


def codes(result):
    return {finding.code for finding in result.findings}


def test_loss_error_and_promise_are_means_over_rows_matched_by_label():
    predictive = binary(P, index=range(len(P)))
    result = wb.decide(predictive, wb.losses.zero_one(), abstain=0.3).assess(pd.Series(Y)[::-1])
    losses = np.where(np.minimum(P, 1 - P) > 0.3, 0.3, (P > 0.5) != Y)
    assert (result.loss, result.se) == approx((losses.mean(), stats.sem(losses)))
    assert result.promised == approx(np.minimum(np.minimum(P, 1 - P), 0.3).mean())
    assert codes(result) == set()


def test_clustered_errors_match_statsmodels():
    groups = np.arange(600) // 40  # Equal, so that the jackknife is statsmodels' sandwich.
    predictive = replace(binary(P), clusters=groups, observed=pd.Series(Y))
    decisions = wb.decide(predictive, wb.losses.zero_one())
    result = decisions.assess()
    fit = sm.OLS(result.pointwise, np.ones(600)).fit(
        cov_type="cluster", cov_kwds={"groups": groups}
    )
    assert result.se == approx(fit.bse.item())
    assert decisions.risk_coverage().table.se.iloc[-1] == approx(result.se)


@pytest.mark.parametrize("errors", [0, 2, 9, 60])
def test_interval_is_clopper_pearson_for_two_values(errors):
    exact = stats.binomtest(errors, 200).proportion_ci()
    low, high = mean_interval(1.0 * (np.arange(200) < errors), None, (0, 1))
    assert high == approx(exact.high, rel=0.02)
    assert low <= exact.low * 1.02


def test_unseen_costly_events_raise_a_finding_and_are_still_covered():
    p, covered = np.tile([0.003, 0.6], 150), 0
    decisions = wb.decide(binary(p), SCREEN)
    for y in np.random.default_rng(1).random((200, 300)) < p:
        result = decisions.assess(y)
        covered += result.interval[0] <= result.promised <= result.interval[1]
        assert "few-costly-events" in codes(result)
    assert covered >= 190


def test_an_overconfident_model_is_caught():
    decisions = wb.decide(from_dist(Normal(np.zeros((1, 300)), 1)), wb.losses.absolute())
    y = np.random.default_rng(2).normal(size=300)
    assert codes(decisions.assess(y)) == set()
    assert codes(decisions.assess(2 * y)) == {"promise-not-kept"}


def test_training_rows_are_flagged():
    decisions = wb.decide(replace(binary(P), origin="training"), wb.losses.zero_one())
    assert codes(decisions.assess(Y)) == {"assessed-on-training-rows"}


def test_risk_coverage_takes_the_surest_rows_first_and_keeps_ties_together():
    decisions = wb.decide(binary([0.4, 0.1, 0.8, 0.1]), wb.losses.zero_one(), abstain=0.3)
    table = decisions.risk_coverage([1, 0, 1, 1]).table
    assert list(table.coverage) == [0.5, 0.75, 1]
    assert list(table.promised) == approx([0.1, 0.4 / 3, 0.2])
    assert list(table.loss) == approx([0.5, 1 / 3, 0.5])
    assert table.se[1] == approx(stats.sem([0, 1, 0]))


@pytest.mark.parametrize("under", [15, 150])
def test_the_interval_allows_for_a_stock_out_that_was_not_seen(under):
    demand = stats.gamma(2, scale=6)
    draws = demand.rvs((5000, 25), random_state=0)
    orders = wb.decide(wb.Predictive.from_draws(draws), wb.losses.newsvendor(under=under, over=1))
    # The best order's expected loss is the mean demand beyond it, less the mean demand.
    best = demand.isf(1 / (1 + under))
    truth = demand.expect(lb=best, conditional=True) - demand.mean()
    y = demand.ppf(np.linspace(0.05, 0.88, 25))
    found = orders.assess(y)
    assert found.loss + 4 * found.se < truth < found.interval[1] < 3 * truth
    assert [f.severity for f in found.findings if f.code == "few-costly-events"] == ["note"]
    scores = wb.metrics.regression(y, orders.predictive, quantiles=under / (1 + under))
    assert scores.table.high.filter(like="pinball").item() * (1 + under) == approx(
        found.interval[1]
    )


def test_a_custom_loss_allows_for_a_cost_beyond_every_quantile():
    ruin = wb.losses.custom(lambda a, y: 1e5 * (y > 4), actions=["go"])
    found = wb.decide(from_dist(Normal(np.zeros((1, 30)), 1)), ruin).assess(np.zeros(30))
    assert found.interval[0] == 0 < 1e5 * stats.norm.sf(4) < found.interval[1]


def test_a_vague_predictive_does_not_widen_the_interval():
    y = np.random.default_rng(0).normal(size=200)
    right, vague = (
        wb.decide(from_dist(Normal(np.zeros((1, 200)), sd)), wb.losses.squared()).assess(y).interval
        for sd in (1, 30)
    )
    assert vague == approx(right, rel=0.06)


def test_the_interval_stays_within_the_range_of_the_loss():
    forecasts = wb.decide(wb.Predictive.from_draws(np.full((3, 18), 7.0)), wb.losses.absolute())
    one_miss = np.where(np.arange(18) == 4, -33, 7)
    assert forecasts.assess(one_miss).interval[0] == 0

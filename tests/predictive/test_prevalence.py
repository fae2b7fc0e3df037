"""Rows weighted to a prevalence, against scikit-learn's ``sample_weight`` and closed forms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from predictives import binary
from pytest import approx
from scipy import special, stats
from sklearn import metrics

import workbench as wb
from workbench.decision.policy.certificate import certify
from workbench.decision.policy.rules import PolicyRules

SCREEN = wb.losses.table({"treat": {0: 1, 1: 0}, "wait": {0: 0, 1: 10}})
NEW = 0.04


def cases_and_controls(cases, controls, seed=0):
    """Predictions that are right at 20% of cases, adjusted to 4%."""
    y = np.repeat([1, 0], [cases, controls])
    score = np.random.default_rng(seed).normal(2 * y)
    trained = binary(special.expit(special.logit(0.2) + 2 * score - 2))
    return trained.with_prevalence({1: NEW}, trained={1: 0.2}), y


def codes(result):
    return {finding.code for finding in result.findings} - {"few-costly-events", "roc-flatters"}


ADJUSTED, Y = cases_and_controls(100, 400)
WEIGHTS = np.where(Y, NEW / 0.2, (1 - NEW) / 0.8)


def test_assess_is_the_stratified_mean_with_its_error():
    decisions = wb.decide(ADJUSTED, SCREEN)
    found = decisions.assess(Y)
    strata = [(NEW, found.pointwise[Y == 1]), (1 - NEW, found.pointwise[Y == 0])]
    assert found.loss == approx(sum(share * x.mean() for share, x in strata))
    assert found.se == approx(np.hypot(*(share * stats.sem(x) for share, x in strata)))
    assert found.promised == approx(np.average(decisions.table.expected_loss, weights=WEIGHTS))
    assert codes(found) == {"weighted-to-prevalence"}
    end = decisions.risk_coverage(Y).table.iloc[-1]
    assert (end.coverage, end.loss, end.se) == approx((1, found.loss, found.se))
    line = wb.evaluate(ADJUSTED, Y, loss=SCREEN).table.loc["loss"]
    assert tuple(line) == approx((found.loss, found.se, *found.interval))


def test_metrics_match_scikit_learn():
    p, found = ADJUSTED.probabilities[1], wb.evaluate(ADJUSTED, Y)
    for name, function, given in [
        ("brier", metrics.brier_score_loss, p),
        ("log_score", metrics.log_loss, p),
        ("auc", metrics.roc_auc_score, p),
        ("average_precision", metrics.average_precision_score, p),
        ("accuracy", metrics.accuracy_score, p >= 0.5),
        ("precision", metrics.precision_score, p >= 0.5),
        ("recall", metrics.recall_score, p >= 0.5),
        ("f1", metrics.f1_score, p >= 0.5),
    ]:
        assert found.table.value[name] == approx(function(Y, given, sample_weight=WEIGHTS)), name
    assert found.confusion.precision == approx(found.table.value["precision"])
    assert found.confusion.tp == np.sum(Y[p >= 0.5])
    assert codes(found) == {"weighted-to-prevalence"}
    plain = wb.metrics.roc(Y, p.to_numpy()).table.se["auc"]
    assert found.table.se["auc"] == approx(plain, rel=0.01)
    curve = found.calibration.curve
    assert ((curve.low <= curve.observed) & (curve.observed <= curve.high)).mean() > 0.8


def test_three_classes_match_scikit_learn():
    rng, new = np.random.default_rng(0), np.array([0.7, 0.2, 0.1])
    y = np.arange(300) % 3
    even = wb.Predictive.from_probabilities(special.softmax(rng.normal(np.eye(3)[y]), axis=1))
    adjusted = even.with_prevalence(dict(enumerate(new)), trained=dict.fromkeys(range(3), 1 / 3))
    p, found = adjusted.probabilities.to_numpy(), wb.evaluate(adjusted, y).table.value
    weighted = {"sample_weight": new[y]}
    assert found["log_score"] == approx(metrics.log_loss(y, p, **weighted))
    assert found["mean_auc"] == approx(metrics.roc_auc_score(y, p, multi_class="ovr", **weighted))
    assert found["mean_f1"] == approx(metrics.f1_score(y, p.argmax(1), average="macro", **weighted))


def test_rows_of_the_new_population_are_left_alone():
    adjusted, y = cases_and_controls(23, 477)
    found = wb.decide(adjusted, SCREEN).assess(y)
    assert (found.loss, codes(found)) == (approx(found.pointwise.mean()), set())


def test_a_subgroup_of_held_out_rows_keeps_its_own_shares():
    held_out = replace(ADJUSTED, origin="held-out", observed=pd.Series(Y))
    found = wb.decide(held_out.select(range(200)), SCREEN).assess()
    assert found.loss == approx(np.average(found.pointwise, weights=WEIGHTS[:200]))


@pytest.mark.parametrize(("cases", "capacity"), [(0, None), (100, {"treat": 0.1})])
def test_what_weights_cannot_mend_is_a_warning(cases, capacity):
    adjusted, y = cases_and_controls(cases, 400)
    found = wb.decide(adjusted, SCREEN, capacity=capacity).assess(y)
    assert "prevalence-not-applied" in codes(found)


def test_a_certificate_is_for_the_new_shares():
    adjusted, y = cases_and_controls(1000, 4000)
    rows, every = replace(adjusted, observed=pd.Series(y)), np.array([1e300])
    claim = (0.06, 0.95, None)
    found = certify(PolicyRules(), wb.losses.zero_one(), rows, lambda: every, claim, lambda *_: 1)
    cut = 1 - special.logit(NEW) / 2
    rate = NEW * stats.norm.cdf(cut - 2) + (1 - NEW) * stats.norm.sf(cut)
    assert found.error_rate == approx(rate, abs=0.008)

from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special

import workbench as wb
from workbench.comparison.cv.difference import total_interval
from workbench.comparison.verdict import ValidationSummary, verdict


def verdict_for(gaps, dse=2.0, rows=500, doubtful=(), unreliable=(), **columns):
    names = list("abcdefgh")[: len(gaps)]
    table = pd.DataFrame(
        {"elpd": np.subtract(gaps, 100), "se": 9.0, "mcse": 0.1, "elpd_diff": gaps, "dse": dse}
        | columns,
        names,
    )
    leads = {name: (-gap - 2 * dse, -gap + 2 * dse) for name, gap in table["elpd_diff"].items()}
    validation = ValidationSummary("leave-one-out cross-validation", "row", rows, leads, "")
    return verdict(table, validation, set(doubtful), set(unreliable))


def with_evidence(gaps, log_evidence, prior=1.0):
    logs = np.log(prior) + np.array(log_evidence)
    probability = special.softmax(np.nan_to_num(logs, nan=-np.inf)) + 0 * logs
    return verdict_for(gaps, log_evidence=log_evidence, probability=probability)[0]


def compare_gaps(gaps):
    scores = {"a": np.tile(gaps - 200, (100, 1)), "b": np.full((100, len(gaps)), -200.0)}
    return wb.compare(scores, criteria="loo")


@pytest.mark.parametrize(
    ("gap", "dse", "rows", "why"),
    [
        (10, 2, 500, "'a' predicts best"),
        (10, 2, 30, "'a' predicts best"),
        (3.5, 0.5, 500, "too small"),
        (10, 6, 500, "may be chance"),
        (1, 20, 500, "may be chance"),
    ],
)
def test_a_lead_counts_only_if_it_is_large_and_beyond_its_error(gap, dse, rows, why):
    text, _ = verdict_for([0.0, -gap], dse, rows)
    assert why in text and ("can't be told apart" in text) != ("predicts best" in text)
    assert ("With only" in text) == (rows < 100)


def test_a_few_large_wins_do_not_hide_a_lead():
    comparison = compare_gaps(np.r_[np.full(18, -1.0), np.linspace(0, 8, 39), 30, 50, 160])
    difference = comparison.difference("a", "b")
    assert difference.elpd < 2.5 * difference.se and difference.interval[0] > 0
    assert "'a' predicts best" in comparison.verdict


def test_winning_most_rows_slightly_and_losing_a_few_badly_is_no_lead():
    comparison = compare_gaps(np.r_[np.full(198, 0.4), -15, -20])
    assert comparison.difference("a", "b").elpd > 1.7 * comparison.difference("a", "b").se
    assert "can't be told apart" in comparison.verdict


@pytest.mark.parametrize("side", [1, -1])
def test_the_interval_rarely_misses_a_skewed_mean(side):
    """A chi-square of one degree has mean 1. The nominal rate is 2.5% on each side."""
    samples = side * (np.random.default_rng(0).chisquare(1, (1000, 60)) - 1)
    assert np.mean([total_interval(gaps, None)[0] > 0 for gaps in samples]) < 0.03


def test_the_interval_is_the_normal_one_on_many_rows_and_holds_monte_carlo_error():
    gaps = np.random.default_rng(0).normal(size=100_000)
    low, high = total_interval(gaps, None, mcse=400)
    assert (high - low) / 2 == approx(1.96 * np.hypot(400, np.sqrt(len(gaps))), rel=0.02)


def test_the_evidence_agrees_or_disagrees_only_with_a_clear_ranking_that_it_covers():
    scores, evidences = (-1.0, -20.0, np.nan), (-9.0, 0.5, 9.0, np.nan)
    for gap, evidence, own in product(scores, evidences, (0.0, np.nan)):
        text = with_evidence([0.0, gap, -40], [own, evidence, -30])
        both = own == 0 and not np.isnan(evidence)
        assert ("evidence agrees" in text) <= ("predicts best" in text and own == 0)
        assert ("disagrees" in text) >= (both and gap == -20 and evidence == 9)
        assert ("disagrees" in text) <= (own == 0 and gap == -20)
        assert ("another question" in text) == (both and gap == -1 and abs(evidence) == 9)


def test_the_prior_over_models_is_not_passed_off_as_evidence():
    assert "only through the prior" in with_evidence([0.0, -20, -20], [0, -9, 3], [1, 1, 1e-9])
    assert "through the prior over models" in with_evidence([0.0, -20], [0, 0], [99, 1])


def test_the_best_of_many_close_models_may_be_chance():
    assert [f.code for f in verdict_for([0.0, -1, -2, -2, -3, -5])[1]] == ["chance-winner"]
    assert verdict_for([0.0, -30, -31, -32, -33, -34])[1] == ()


def test_disagreement_with_the_evidence_is_explained():
    evidence = {"log_evidence": [-50.0, -45], "probability": [0.007, 0.993], "bic": [9.0, 1]}
    text, _ = verdict_for([0.0, -10], **evidence)
    assert "disagrees: it favours 'b', with a probability of 0.993" in text and "priors" in text
    assert "BIC prefers 'b'" in text
    assert "settle nothing" in verdict_for([0.0, -10], unreliable=["b"], **evidence)[0]


def test_unreliable_and_missing_scores_are_named():
    text, _ = verdict_for([0.0, -10, np.nan], doubtful=["a"])
    assert "scores of 'a' are in doubt" in text and "no predictive score for 'c'" in text

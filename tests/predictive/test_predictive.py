import numpy as np
import pandas as pd
import pytest
from predictives import binary, from_dist
from pytest import approx
from scipy import special, stats

import workbench as wb
from workbench.distributions.closed_form import Normal
from workbench.distributions.conditional import BinaryDistribution
from workbench.predictive.blocks import ModelComponent, ModelDraws

RNG = np.random.default_rng(0)
MU = RNG.normal(0, 0.3, (200, 1)) + np.arange(3)


def test_a_frame_brings_its_labels_and_is_matched_by_them():
    frame = pd.DataFrame({"yes": [0.2, 0.9], "no": [0.8, 0.1]}, index=["a", "b"])
    predictive = wb.Predictive.from_probabilities(frame, classes=["no", "yes"])
    assert predictive.probabilities.equals(frame[["no", "yes"]])
    y = pd.Series({"b": "no", "a": "yes"})
    assert list(predictive.log_density(y)) == approx(np.log([0.2, 0.1]))
    assert list(predictive.select(["b"]).probabilities.yes) == [0.9]
    assert list(predictive.select(frame.yes < 0.5).index) == ["a"]


def test_later_changes_to_the_users_array_change_nothing():
    p = np.array([[0.2, 0.8]])
    predictive = wb.Predictive.from_probabilities(p)
    p[:] = 0.5
    assert predictive.probabilities[1].item() == 0.8


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ([[0.5, 0.5], [0.5, 0.6]], "rows 'b' don't sum to 1"),
        ([[0.5, 0.5], [np.nan, 0.5]], "rows 'b' are negative or NaN"),
        ([[-0.5, 1.5], [0.5, 0.5]], "rows 'a' are negative"),
        ([0.5, 0.5], "shape"),
        (np.empty((0, 2)), "no rows"),
        ([[0.5, 0.5]], "2 rows"),
        ([["x", "y"], ["x", "y"]], "must be numbers"),
    ],
)
def test_bad_probabilities_are_named(p, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.Predictive.from_probabilities(p, index=["a", "b"])


def test_bad_draws_are_named():
    with pytest.raises(wb.WorkbenchError, match="rows 1 are NaN"):
        wb.Predictive.from_draws([[1, np.nan]])
    with pytest.raises(wb.WorkbenchError, match="not negative"):
        wb.Predictive.from_draws([[1], [2]], weights=[1, -1])
    with pytest.raises(wb.WorkbenchError, match="no density"):
        wb.Predictive.from_draws([[1], [2]]).log_density([1])


def test_weighted_draws_match_numpy():
    draws, weights = RNG.gamma(2, size=(500, 3)), RNG.random(500)
    predictive = wb.Predictive.from_draws(draws, weights)
    assert list(predictive.mean()) == approx(np.average(draws, 0, weights))
    expected = np.quantile(draws, 0.3, axis=0, weights=weights, method="inverted_cdf")
    assert list(predictive.quantile(0.3)) == list(expected)
    assert list(predictive.cdf(2)) == approx(np.average(draws <= 2, 0, weights))


def test_entropy_splits_into_noise_and_mutual_information():
    split = binary([[0.1], [0.9]]).uncertainty().iloc[0]
    noise = stats.entropy([0.1, 0.9])
    assert list(split) == approx([noise, np.log(2) - noise, 0, np.log(2)])


def test_prevalence_multiplies_the_odds():
    moved = binary([0.5, 0.8]).with_prevalence({1: 0.1}, trained={0: 0.5, 1: 0.5})
    assert list(moved.probabilities[1]) == approx([0.1, 4 / 13])
    assert list(moved.with_prevalence({1: 0.5}).probabilities[1]) == approx([0.5, 0.8])
    with pytest.raises(wb.WorkbenchError, match="trained="):
        binary([0.5]).with_prevalence({1: 0.1})


def test_classes_that_are_numbers_have_a_mean_and_quantiles():
    predictive = wb.Predictive.from_probabilities([[0.2, 0.5, 0.3]], classes=[5, 1, 3])
    assert predictive.mean().item() == approx(2.4)
    assert list(predictive.quantile([0.5, 0.6, 0.9]).iloc[0]) == [1, 3, 5]


def test_rows_are_evaluated_in_small_blocks_that_keep_to_their_fold():
    x, folds, seen = np.linspace(-2, 2, 900), np.arange(900) % 3, []

    def evaluate(rows):
        seen.append(rows)
        return ModelDraws(BinaryDistribution(special.expit(np.ones((4000, 1)) * x[rows])))

    predictive = wb.Predictive(
        (ModelComponent("m", 4000, evaluate, partition=folds),), pd.RangeIndex(900), (0, 1)
    )
    assert "900 new rows" in repr(predictive)
    assert sum(map(len, seen)) == 10
    assert list(predictive.probabilities[1]) == approx(special.expit(x))
    assert all(len(rows) * 4000 <= 2**20 and len(set(folds[rows])) == 1 for rows in seen)


def test_labels_stay_text_in_html_and_plots():
    predictive = wb.Predictive.from_probabilities([[0.4, 0.6]], ["<b>", r"$\oops$"], ["<i>"])
    assert "<b>" not in predictive._repr_html_() and "<i>" not in predictive._repr_html_()
    axes = predictive.plot()
    axes.figure.canvas.draw()
    assert [bar.get_width() for bar in axes.patches] == approx([0.4, 0.6])
    assert len(from_dist(Normal(MU, 1)).plot().get_yticks()) == 3

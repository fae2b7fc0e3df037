from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from workbench.core.alignment import align_rows
from workbench.core.censoring import Censoring
from workbench.core.errors import WorkbenchError
from workbench.core.outcome import SOME_DENSITY, Outcome, unknown_outcome

Y = np.array([1.3, 0.2, 2.9, 4.4])


def outcome(values, labels=None, measure="density", classes=None):
    index = pd.RangeIndex(len(values)) if labels is None else pd.Index(list(labels))
    return Outcome("y", np.asarray(values), index, labels is not None, (measure,), classes)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (outcome(Y[::-1]), "another order"),
        (outcome(Y + np.array([0, 0, 0.1, 0])), r"1 row \('c'\)"),
        (outcome(Y[:3], "abc"), "only one has 'd'"),
        (outcome(np.log(Y)), "'second' observes its logarithm"),
        (outcome(Y, measure="mass"), "mass function"),
        (outcome(Y, "abcx"), "'d', 'x'"),
        (outcome(Y, "dcba"), "another order"),
        (outcome(np.c_[Y, Y]), "2 values in each row"),
    ],
)
def test_other_data_is_refused_with_its_cause(other, cause):
    with pytest.raises(WorkbenchError, match=cause):
        align_rows({"first": outcome(Y, "abcd"), "second": other})


def test_point_masses_count_only_where_both_measures_are_known():
    censored = outcome(Y, measure="density with point masses")
    assert align_rows({"a": censored, "tree": outcome(Y, measure=SOME_DENSITY)}).reference == "a"
    with pytest.raises(WorkbenchError, match="point masses"):
        align_rows({"a": censored, "b": outcome(Y)})


def test_labelled_rows_are_aligned():
    aligned = align_rows({"a": outcome(Y, "abcd"), "b": outcome(Y[[2, 0, 3, 1]], "cadb")})
    assert list(aligned.index) == list("abcd")
    assert list(aligned.orders["b"]) == [1, 3, 0, 2]


def test_a_shuffled_frame_is_aligned_with_its_original():
    aligned = align_rows({"a": outcome(Y), "b": outcome(Y[[2, 0, 3, 1]], [2, 0, 3, 1])})
    assert list(aligned.orders["a"]) == [2, 0, 3, 1]


def test_rounding_is_not_a_difference_but_a_small_shift_of_large_values_is():
    for same in (np.exp(np.log(Y)), Y.astype(np.float32)):
        assert list(align_rows({"a": outcome(Y), "b": outcome(same)}).orders["b"]) == [0, 1, 2, 3]
    with pytest.raises(WorkbenchError, match="different outcomes"):
        align_rows({"a": outcome(Y + 1e9), "b": outcome(Y + 1e9 + 0.1)})


def test_classes_match_by_label_and_not_by_code():
    first = outcome([0, 1, 1], classes=("no", "yes"))
    assert align_rows({"a": first, "b": outcome([1, 0, 0], classes=("yes", "no"))}).reference == "a"
    with pytest.raises(WorkbenchError, match="different outcomes"):
        align_rows({"a": first, "b": outcome([0, 1, 1], classes=("yes", "no"))})


def test_a_bare_log_likelihood_hides_no_mismatch_between_the_others():
    bare = unknown_outcome(pd.Index(list("abcd")), labelled=True)
    with pytest.raises(WorkbenchError, match="'a' and 'b'"):
        align_rows({"bare": bare, "a": outcome(Y), "b": outcome(Y + 1)})


def test_models_must_censor_the_same_rows():
    def censored(rows, order):
        found = Censoring.of_training_rows(Y[order], np.isin(order, rows).astype(int), None)
        return replace(outcome(Y[order], np.array(list("abcd"))[order]), censoring=found)

    first = censored([1], [0, 1, 2, 3])
    assert align_rows({"a": first, "b": censored([1], [3, 2, 1, 0])}).reference == "a"
    with pytest.raises(WorkbenchError, match=r"1 row \('c'\).*same event column"):
        align_rows({"a": first, "b": censored([1, 2], [3, 2, 1, 0])})

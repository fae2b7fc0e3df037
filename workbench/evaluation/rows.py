"""The rows that are scored: their outcomes and clusters, matched by label to a prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arguments import check_share
from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, Findings, gather
from workbench.core.labels import as_floats, match_to_rows, regular_shape
from workbench.numerics.row_weights import EQUAL_WEIGHTS, RowWeights
from workbench.predictive.predictive import Predictive


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The rows that a metric is computed on, in the prediction's order.

    Attributes:
        truth: The true outcomes.
        clusters: Each row's cluster, coded 0, 1, …, or None if the rows are independent.
        level: The confidence of every interval.
        findings: Warnings and notes that every result on these rows carries.
        weights: How much each row counts.
    """

    truth: pd.Series
    clusters: Ints | None
    level: float
    findings: Findings = ()
    weights: RowWeights = EQUAL_WEIGHTS

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def caption(self) -> str:
        """Words for a result's title, such as '332 rows, 95% intervals'."""
        over = "" if self.clusters is None else f" in {self.clusters.max() + 1:,} clusters"
        return f"{plural(len(self), 'row')}{over}, {100 * self.level:g}% intervals"

    def read_column(self, values: Any, name: str) -> pd.Series:
        """Match a user's values to these rows: one for each, and none missing."""
        return _read_column(values, self.truth.index, name)

    def read_floats(self, values: Any, name: str) -> Floats:
        """Convert values that are already in row order to floats, which must be finite."""
        array = as_floats(values, name)
        bad = ~np.isfinite(array).reshape(len(array), -1).all(axis=1)
        if bad.any():
            raise WorkbenchError(
                f"{name} is NaN or infinite in rows {listing(self.truth.index[bad])}. Drop or "
                "repair those rows."
            )
        return array

    def require_two_classes(self) -> None:
        """Refuse outcomes that are all of one class."""
        if self.truth.nunique() < 2:
            raise WorkbenchError(
                f"y has one class only, {listing(self.truth.iloc[:1].tolist())}, so there is "
                "nothing to tell apart. Score rows of both classes."
            )

    def impossible_outcome_findings(self, ruled_out: Bools) -> Findings:
        """A warning that names any rows whose true outcome was given probability 0."""
        if not ruled_out.any():
            return ()
        message = (
            f"In {plural(int(ruled_out.sum()), 'row')} ({listing(self.truth.index[ruled_out])}) "
            "the true outcome was given probability 0, so the log score is infinite. Check those "
            "rows, and whether the probabilities were rounded."
        )
        return (Finding("impossible-outcome", "warning", message),)


def read_rows(y: Any, prediction: Any, clusters: Any, level: float) -> ScoredRows:
    """Match outcomes and clusters to a prediction's rows: by label where both have labels."""
    check_share("level", level)
    findings: Findings = ()
    if isinstance(prediction, Predictive):
        clusters = prediction.clusters if clusters is None else clusters
        findings = gather(
            prediction.findings, _in_sample_findings(prediction), prediction.row_order_findings(y)
        )
        y = prediction.true_outcomes(y)
    elif not regular_shape(prediction, "The prediction"):
        raise WorkbenchError(f"Give a prediction for each row, not a {type(prediction).__name__}.")
    if y is None:
        raise WorkbenchError("The true outcomes of these rows aren't known. Pass them as y.")
    if len(prediction) == 0:
        raise WorkbenchError("There are no rows to score.")
    labelled = [x for x in (prediction, y) if isinstance(x, Predictive | pd.Series | pd.DataFrame)]
    index = labelled[0].index if labelled else pd.RangeIndex(len(prediction))
    _check_length("y", len(index), len(prediction))
    truth = _read_column(y, index, "y")
    if clusters is not None:
        clusters, names = pd.factorize(_read_column(clusters, index, "clusters"), sort=True)
        if len(names) < 2:
            raise WorkbenchError("All rows are in one cluster, and an error needs at least two.")
    return ScoredRows(truth, clusters, level, findings)


def _read_column(values: Any, index: pd.Index, name: str) -> pd.Series:
    if regular_shape(values, name):
        _check_length(name, len(values), len(index))
    return match_to_rows(values, index, name)


def _check_length(name: str, length: int, wanted: int) -> None:
    if length != wanted:
        raise WorkbenchError(
            f"The lengths differ: {name} has {plural(length, 'row')}, and the predictions have "
            f"{wanted:,}. Give one value for each row."
        )


def _in_sample_findings(predictive: Predictive) -> Findings:
    if predictive.origin != "training":
        return ()
    message = (
        f"These are the {plural(len(predictive), 'row')} that the model was fitted to, so the "
        "scores flatter it. Score a held-out predictive, or new rows."
    )
    return (Finding("training-rows", "warning", message),)

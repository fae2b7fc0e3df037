"""True classes and their predicted scores, read from arrays, frames or a predictive."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, Findings, gather
from workbench.core.labels import as_pandas, class_codes
from workbench.core.spelling import alike_label_findings
from workbench.evaluation.classification.ranking import ThresholdCounts
from workbench.evaluation.estimates import Estimate
from workbench.evaluation.held_out_ranking import allow_for_held_out
from workbench.evaluation.metric_result import MetricEstimates
from workbench.evaluation.rows import ScoredRows, read_rows
from workbench.predictive.predictive import Predictive
from workbench.predictive.prevalence import prevalence_weights

_FEW_EVENTS = 10  # The usual rule of thumb for a normal approximation to a count.


@dataclass(frozen=True, eq=False)
class BinaryScores:
    """One class against the rest: whether each row is ``positive`` (y), and its score (p).

    ``labels`` has every class, in the prediction's order. ``held_out`` is the predictive, if the
    scores are cross-validated.
    """

    rows: ScoredRows
    y: Bools
    p: Floats
    positive: Hashable
    labels: tuple[Hashable, ...]
    held_out: Predictive | None = None

    @property
    def negatives(self) -> tuple[Hashable, ...]:
        """The other classes."""
        return tuple(label for label in self.labels if label != self.positive)

    @cached_property
    def counts(self) -> ThresholdCounts:
        """The true and false positives at every threshold. All curves share this one sort."""
        negated, step = np.unique(-self.p, return_inverse=True)
        weights = self.rows.weights
        tp, fp = (np.bincount(step, weights.apply(side)).cumsum() for side in (self.y, ~self.y))
        return ThresholdCounts(self.y, step, -negated, tp, fp, weights)

    @cached_property
    def auc(self) -> tuple[Estimate, Findings]:
        """The AUC, and any doubt that cross-validation casts on the ranking."""
        if self.held_out is None:
            return self.counts.auc(), ()
        code, pairs = self.labels.index(self.positive), (1.0 * self.y, ~self.y)
        return allow_for_held_out(
            "auc", self.counts.auc(), self.rows, self.held_out,
            lambda dist: dist.probabilities[..., code], *pairs,
        )  # fmt: skip

    @property
    def prevalence(self) -> float:
        """The positive class's share of the population that the rows stand for."""
        return self.rows.weights.mean(self.y)

    def collect(self, estimates: Mapping[Any, Estimate]) -> MetricEstimates:
        """Label some estimates as being of this class, on these rows."""
        caption = f"class {listing([self.positive])} in {self.y.sum():,} of {self.rows.caption}"
        return MetricEstimates(estimates, self.rows, self.positive, caption)

    def require_probabilities(self) -> None:
        """Refuse scores outside [0, 1]."""
        if (outside := (self.p < 0) | (self.p > 1)).any():
            raise WorkbenchError(
                f"p lies outside [0, 1] in rows {listing(self.rows.truth.index[outside])}. This "
                "metric needs probabilities, not scores or percentages."
            )

    def few_event_findings(self) -> Findings:
        """A warning if the positives or the negatives are a handful of rows, or of clusters."""
        clusters = self.rows.clusters
        counts = [
            int(side.sum()) if clusters is None else len(np.unique(clusters[side]))
            for side in (self.y, ~self.y)
        ]
        if min(counts) >= _FEW_EVENTS:
            return ()
        side = "of" if counts[0] <= counts[1] else "outside"
        message = (
            f"Outcomes {side} the class {listing([self.positive])} occur in only "
            f"{plural(min(counts), 'row' if clusters is None else 'cluster')}. Below "
            f"{_FEW_EVENTS}, intervals are rough and se is no guide. Score more such rows."
        )
        return (Finding("few-events", "warning", message),)


@dataclass(frozen=True, eq=False)
class ClassScores:
    """Each row's true class as a code into ``labels``, and its scores, rows × classes."""

    rows: ScoredRows
    codes: Ints
    p: Floats
    labels: tuple[Hashable, ...]
    held_out: Predictive | None = None

    def against_rest(self, code: int) -> BinaryScores:
        """The binary problem of telling one class from all the others."""
        y, labels = self.codes == code, self.labels
        return BinaryScores(self.rows, y, self.p[:, code], labels[code], labels, self.held_out)

    def each_against_rest(self) -> list[BinaryScores]:
        """The binary problem of each class that occurs in the rows."""
        return [self.against_rest(code) for code in np.unique(self.codes)]


def read_binary(y: Any, p: Any, positive: Hashable, clusters: Any, level: float) -> BinaryScores:
    """Read the positive class's scores: a flat array, or its column of a frame or a predictive."""
    rows = read_rows(y, p, clusters, level)
    if not has_class_columns(p):
        rows.require_two_classes()
        labels = distinct_labels(rows.truth)
        alike = alike_label_findings(rows.truth.rename("y"), labels)
        rows = replace(rows, findings=gather(rows.findings, alike))
        code = positive_code(labels, positive)
        truth = class_codes(rows.truth, labels) == code
        return BinaryScores(rows, truth, rows.read_floats(p, "p"), labels[code], labels)
    classes = read_classes(rows, p)
    data = classes.against_rest(positive_code(classes.labels, positive))
    rows.require_two_classes()
    if not data.y.any():
        raise WorkbenchError(f"y has no row of the class {listing([data.positive])} to score.")
    return data


def has_class_columns(p: Any) -> bool:
    """Whether a row has a score for each class, and not one value."""
    return isinstance(p, Predictive) or np.ndim(p) != 1


def read_classes(rows: ScoredRows, p: Any) -> ClassScores:
    """Read a score for each class. An array's columns are the classes 0, 1, …"""
    held_out = p if isinstance(p, Predictive) and p.origin == "held-out" else None
    if isinstance(p, Predictive):
        if p.classes is None:
            raise WorkbenchError("This predictive is of a number, not a class. Use wb.evaluate.")
        rows, p = weigh_to_prevalence(rows, p), p.probabilities
    p = as_pandas(p)
    if np.ndim(p) != 2 or np.shape(p)[1] < 2:
        raise WorkbenchError(
            f"p has the shape {np.shape(p)}. Give a frame with a column for each class, or, to "
            "score one class, a flat array."
        )
    frame = pd.DataFrame(p)
    labels = tuple(frame.columns.tolist())
    if not frame.columns.is_unique:
        raise WorkbenchError(f"p names a class twice: {listing(labels)}. Give each one column.")
    scores = rows.read_floats(frame, "p")
    return ClassScores(rows, class_codes(rows.truth, labels), scores, labels, held_out)


def weigh_to_prevalence(rows: ScoredRows, predictive: Predictive) -> ScoredRows:
    """The rows, weighted to any class shares that ``with_prevalence`` gave their predictive."""
    weights, findings = prevalence_weights(predictive, rows.truth)
    if not weights.values.all():
        raise WorkbenchError(
            "Some rows are of a class whose new prevalence is 0, so no metric of that class "
            "exists there. Score the other rows, with predictive.select(mask)."
        )
    return replace(rows, weights=weights, findings=gather(rows.findings, findings))


def distinct_labels(values: pd.Series) -> tuple[Hashable, ...]:
    """The labels that occur, sorted, or in a categorical's own order."""
    return tuple(pd.factorize(values, sort=True)[1].tolist())


def has_default_positive(labels: Sequence[Hashable]) -> bool:
    """Whether 1 is plainly the positive class: the labels are 0 and 1, or −1 and 1."""
    return set(labels) in ({0, 1}, {-1, 1})


def positive_code(labels: Sequence[Hashable], positive: Hashable) -> int:
    """The position of the positive class among the labels."""
    if positive is None and not has_default_positive(labels):
        raise WorkbenchError(
            f"The classes are {listing(labels)}. Name the one that is scored with positive=."
        )
    positive = 1 if positive is None else positive
    if not isinstance(positive, Hashable) or positive not in labels:
        raise WorkbenchError(
            f"positive={positive!r} is an unknown label; the classes are {listing(labels)}."
        )
    return list(labels).index(positive)

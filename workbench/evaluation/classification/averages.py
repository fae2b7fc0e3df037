"""The AUC and average precision, averaged over classes, each against the rest, or over queries."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arguments import check_choice
from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, Findings
from workbench.display.plots import GREY, Axes, escape_label, get_axes
from workbench.display.result import View, record
from workbench.evaluation.classification.class_scores import (
    BinaryScores,
    ClassScores,
    read_binary,
    read_classes,
)
from workbench.evaluation.classification.ranking import ThresholdCounts, plot_positions
from workbench.evaluation.classification.roc import imbalance_findings
from workbench.evaluation.estimates import macro_average, mean
from workbench.evaluation.metric_result import MetricEstimates, MetricResult, summary_table
from workbench.evaluation.rows import read_rows
from workbench.numerics.row_weights import EQUAL_WEIGHTS


@record
class OneVsRest(MetricResult):
    """Each class's AUC and average precision against the rest, and their unweighted means."""

    _counts: Mapping[Hashable, ThresholdCounts]

    @property
    def mean_auc(self) -> float:
        """The unweighted mean over classes of the AUC."""
        return self.estimates.value("mean_auc")

    @property
    def mean_average_precision(self) -> float:
        """The unweighted mean over classes of the average precision."""
        return self.estimates.value("mean_average_precision")

    def view(self) -> View:
        """The means, then each class's metrics."""
        title = f"Each class against the rest: {self.estimates.rows.caption}"
        return View(title, [summary_table(self.table)])

    def plot(self, kind: str = "roc", *, ax: Axes | None = None) -> Axes:
        """Draw a curve for each class.

        Args:
            kind: ``"roc"`` or ``"precision-recall"``.
            ax: Matplotlib axes to draw on. The default is a new figure.

        Returns:
            The axes.

        Example:
            >>> p = pd.DataFrame({"a": [7, 2, 1, 5], "b": [2, 6, 3, 3], "c": [1, 2, 6, 2]}) / 10
            >>> result = wb.metrics.one_vs_rest(["a", "b", "c", "c"], p)
            >>> result.plot("precision-recall").get_xlabel()
            'recall'
        """
        check_choice("kind", kind, ("roc", "precision-recall"))
        ax = get_axes(ax, 5.2, 4.6)
        for label, counts in self._counts.items():
            some, name = plot_positions(len(counts.tp)), escape_label(label)
            recall = np.r_[0, counts.tpr[some]]
            if kind == "roc":
                ax.plot(np.r_[0, counts.fpr[some]], recall, label=name)
            else:
                ax.step(recall, counts.precision[np.r_[0, some]], where="pre", label=name)
        if kind == "roc":
            ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":")
            ax.set(xlabel="false positive rate", ylabel="true positive rate")
        else:
            ax.set(xlabel="recall", ylabel="precision", ylim=(0, 1.03))
        ax.legend(loc="best", frameon=False)
        return ax


def one_vs_rest(y: Any, p: Any, *, clusters: Any = None, level: float = 0.95) -> OneVsRest:
    """The AUC and average precision of each class against the rest, and their means.

    Args:
        y: Each row's true class. None takes a held-out predictive's own outcomes.
        p: A rows × classes frame of scores, or a ``Predictive``.
        clusters: A group for each row, where rows of a group aren't independent.
        level: The intervals' confidence.

    Returns:
        A ``OneVsRest``, with ``mean_auc``, ``mean_average_precision`` and a ``table`` by class.

    Example:
        >>> p = pd.DataFrame({"a": [7, 2, 1, 5], "b": [2, 6, 3, 3], "c": [1, 2, 6, 2]}) / 10
        >>> round(wb.metrics.one_vs_rest(["a", "b", "c", "c"], p).mean_auc, 3)
        0.958
    """
    return one_vs_rest_result(read_classes(read_rows(y, p, clusters, level), p))


def one_vs_rest_result(classes: ClassScores) -> OneVsRest:
    """``one_vs_rest``, for scores that have been read already."""
    classes.rows.require_two_classes()
    problems = classes.each_against_rest()
    counts = {data.positive: data.counts for data in problems}
    areas = {data.positive: data.auc[0] for data in problems}
    precisions = {label: each.average_precision() for label, each in counts.items()}
    estimates = {
        "mean_auc": macro_average(list(areas.values())),
        "mean_average_precision": macro_average(list(precisions.values())),
        **{f"auc[{label}]": area for label, area in areas.items()},
        **{f"average_precision[{label}]": value for label, value in precisions.items()},
    }
    findings = [
        data.few_event_findings()
        + data.auc[1]
        + imbalance_findings(data, areas[data.positive].value)
        for data in problems
    ]
    absent = [label for label in classes.labels if label not in counts]
    findings.append(_no_positive_findings(absent, "class", "classes"))
    fields = MetricEstimates(estimates, classes.rows).result_fields(*findings)
    return OneVsRest(**fields, _counts=counts)


@record
class MeanAveragePrecision(MetricResult):
    """The unweighted mean of the average precision of each query or class.

    Attributes:
        pointwise: The average precision of each.
    """

    pointwise: pd.Series

    @property
    def value(self) -> float:
        """The mean average precision."""
        return self.estimates.value("mean_average_precision")

    def view(self) -> View:
        """The mean and its interval."""
        kind = self.pointwise.index.name
        over = plural(len(self.pointwise), kind, "queries" if kind == "query" else "classes")
        title = f"Mean average precision: {over}, {100 * self.estimates.rows.level:g}% interval"
        return View(title, [summary_table(self.table)])


def mean_average_precision(
    y: Any,
    p: Any,
    *,
    queries: Any = None,
    positive: Hashable = None,
    clusters: Any = None,
    level: float = 0.95,
) -> MeanAveragePrecision:
    """The mean over queries, or without them over classes, of the average precision.

    Args:
        y: Each row's true class, or with ``queries`` whether the row is relevant. None takes a
            held-out predictive's own outcomes.
        p: A rows × classes frame or a ``Predictive``. With ``queries``, it may also be one score
            for each row, which ranks the rows of its query.
        queries: The query that each row belongs to. The error is then over queries.
        positive: With ``queries``, the label of relevant rows. Needed unless the labels are 0 and
            1, or −1 and 1.
        clusters: A group for each row, where rows of a group aren't independent. A query must lie
            in one group.
        level: The interval's confidence.

    Returns:
        A ``MeanAveragePrecision``, with the mean as its ``value`` and the terms in ``pointwise``.

    Example:
        >>> queries = ["a", "a", "b", "b"]
        >>> wb.metrics.mean_average_precision([1, 0, 1, 0], [2, 1, 1, 2], queries=queries).value
        0.75
    """
    if queries is not None:
        data = read_binary(y, p, positive, clusters, level)
        return _average_over_queries(data, data.rows.read_column(queries, "queries"))
    if positive is not None:
        raise WorkbenchError("positive= goes with queries=. For one class, use precision_recall.")
    classes = read_classes(read_rows(y, p, clusters, level), p)
    by_class, name = one_vs_rest_result(classes), "mean_average_precision"
    labels = [data.positive for data in classes.each_against_rest()]
    values = {label: by_class.estimates.value(f"average_precision[{label}]") for label in labels}
    estimates = MetricEstimates({name: by_class.estimates.by_name[name]}, classes.rows)
    findings = tuple(finding for finding in by_class.findings if finding.code != "roc-flatters")
    pointwise = pd.Series(values, name="average_precision").rename_axis("class")
    return MeanAveragePrecision(**estimates.result_fields(findings), pointwise=pointwise)


def _average_over_queries(data: BinaryScores, queries: pd.Series) -> MeanAveragePrecision:
    """The mean over the queries that have a relevant row. Each query then counts as one row."""
    codes, names = pd.factorize(queries, sort=True)
    relevant = np.bincount(codes, data.y).astype(int)
    kept = relevant > 0
    index = pd.Index(names[kept], name="query")
    values = (
        _precision_sums(data, codes)[kept]
        / np.bincount(codes, data.rows.weights.apply(data.y))[kept]
    )
    clusters = None
    if data.rows.clusters is not None:
        groups = pd.Series(data.rows.clusters).groupby(codes)
        if (groups.nunique() > 1).any() or groups.first()[kept].nunique() < 2:
            raise WorkbenchError("Each query must lie in one cluster, and two clusters need one.")
        clusters = pd.factorize(groups.first()[kept])[0]
    truth = pd.Series(relevant[kept], index)
    rows = replace(data.rows, truth=truth, clusters=clusters, weights=EQUAL_WEIGHTS)
    estimates = MetricEstimates({"mean_average_precision": mean(values)}, rows, data.positive)
    findings = _no_positive_findings(names[~kept].tolist(), "query", "queries")
    pointwise = pd.Series(values, index, name="average_precision")
    return MeanAveragePrecision(**estimates.result_fields(findings), pointwise=pointwise)


def _precision_sums(data: BinaryScores, codes: Ints) -> Floats:
    """For each query, Σ precision at its relevant rows, in one sort for all queries."""
    hits, sizes = map(data.rows.weights.apply, (data.y, np.ones_like(data.y)))
    frame = pd.DataFrame({"query": codes, "rank": -data.p, "sum": hits, "size": sizes})
    steps = frame.groupby(["query", "rank"]).sum()
    above = steps.groupby("query").cumsum()
    return np.asarray((steps["sum"] * above["sum"] / above["size"]).groupby("query").sum())


def _no_positive_findings(names: list[Hashable], noun: str, nouns: str) -> Findings:
    if not names:
        return ()
    message = (
        f"The mean leaves out {plural(len(names), noun, nouns)} with no positive row: "
        f"{listing(names)}. Score rows that have some, to include them."
    )
    return (Finding("no-positive-rows", "note", message),)

"""The ROC curve, its area and the equal error rate."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.errors import listing
from workbench.core.findings import Finding, Findings
from workbench.display.numbers import format_number
from workbench.display.plots import GREY, Axes, colour, escape_label, get_axes
from workbench.display.result import View, record
from workbench.display.tables import Table
from workbench.evaluation.classification.class_scores import BinaryScores, read_binary
from workbench.evaluation.classification.costs import BinaryCosts, read_costs
from workbench.evaluation.classification.ranking import plot_positions
from workbench.evaluation.metric_result import MetricResult, summary_table
from workbench.evaluation.protocols import LossLike


@record
class Roc(MetricResult):
    """A ROC curve, with the ``auc`` and the ``eer`` in its ``table``.

    Attributes:
        curve: The ``fpr`` and ``tpr`` of calling rows positive at or above each ``threshold``.
        operating_point: The row of ``curve`` with the least loss, and that ``loss`` per row.
            None if no loss was given.
    """

    curve: pd.DataFrame
    operating_point: pd.Series | None

    @property
    def auc(self) -> float:
        """The chance that a positive row outscores a negative one. Ties count half."""
        return self.estimates.value("auc")

    @property
    def eer(self) -> float:
        """The equal error rate: where the false positive and false negative rates are the same."""
        return self.estimates.value("eer")

    def view(self) -> View:
        """The metrics, and the operating point if there is one."""
        parts: list[str | Table] = [summary_table(self.table)]
        if self.operating_point is not None:
            point = self.operating_point.map(format_number)
            parts.append(
                f"On these rows the loss is least, {point.loss} a row, at the threshold "
                f"{point.threshold}: TPR {point.tpr}, FPR {point.fpr}."
            )
        return View(f"ROC: {self.estimates.class_caption}", parts)

    def plot(self, *, label: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw the curve, its equal error rate and its operating point.

        Args:
            label: The model's name in the legend.
            ax: Matplotlib axes to draw on, such as another model's. The default is a new figure.

        Returns:
            The axes.

        Example:
            >>> result = wb.metrics.roc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
            >>> result.plot(label="mine").get_ylabel()
            'true positive rate'
        """
        ax = get_axes(ax, 4.8, 4.6)
        curve, point = self.curve.iloc[plot_positions(len(self.curve))], self.operating_point
        ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":")
        (line,) = ax.plot(curve.fpr, curve.tpr, label=legend_entry(label, f"AUC {self.auc:.3f}"))
        ax.plot(
            self.eer, 1 - self.eer, "o", color=line.get_color(), mfc="white",
            label=f"equal error rate {self.eer:.3f}",
        )  # fmt: skip
        if point is not None:
            ax.plot(
                point.fpr, point.tpr, "*", color=line.get_color(), mec=colour(-1), markersize=13,
                label=f"least loss, at {format_number(point.threshold)}",
            )  # fmt: skip
        ax.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
        ax.legend(loc="lower right", frameon=False)
        return ax


def roc(
    y: Any,
    p: Any,
    *,
    positive: Hashable = None,
    loss: LossLike | None = None,
    clusters: Any = None,
    level: float = 0.95,
) -> Roc:
    """The ROC curve of the scores ``p`` for the true classes ``y``.

    Use it to judge how well the scores rank the rows, whatever the threshold. The AUC's error is
    that of DeLong, DeLong and Clarke-Pearson (1988).

    Args:
        y: Each row's true class. None takes a held-out predictive's own outcomes.
        p: A score for each row, a rows × classes frame, or a ``Predictive``.
        positive: The class to score against the rest. Needed unless the labels are 0 and 1, or
            −1 and 1.
        loss: A loss with two actions, whose best point on the curve is marked.
        clusters: A group for each row, where rows of a group aren't independent.
        level: The intervals' confidence.

    Returns:
        A ``Roc``, with the ``curve``, the ``auc`` and the equal error rate ``eer``.

    Example:
        >>> wb.metrics.roc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).auc
        0.75
    """
    data = read_binary(y, p, positive, clusters, level)
    return roc_result(data, None if loss is None else read_costs(loss, data))


def roc_result(data: BinaryScores, costs: BinaryCosts | None) -> Roc:
    """``roc``, for arguments that have been read already."""
    counts, (auc, doubts) = data.counts, data.auc
    estimates = data.collect({"auc": auc, "eer": counts.equal_error_rate()})
    tp, fp, thresholds = np.r_[0, counts.tp], np.r_[0, counts.fp], np.r_[np.inf, counts.thresholds]
    curve = pd.DataFrame({"threshold": thresholds, "fpr": fp / fp[-1], "tpr": tp / tp[-1]})
    point = None
    if costs is not None:
        losses = costs.loss_by_threshold(tp, fp)
        point = curve.assign(loss=losses).iloc[losses.argmin()].rename(None)
    findings = data.few_event_findings() + doubts + imbalance_findings(data, auc.value)
    return Roc(**estimates.result_fields(findings), curve=curve, operating_point=point)


def imbalance_findings(data: BinaryScores, auc: float) -> Findings:
    """A note where positives are so rare that a good AUC still means mostly false alarms.

    The limits are judgements: a class of under a tenth of the rows, an AUC that would pass as
    acceptable, and more false alarms than true at a useful recall. See Saito and Rehmsmeier (2015).
    """
    prevalence = data.prevalence
    precision = data.counts.precision[np.searchsorted(data.counts.tpr, 0.8)]
    if prevalence >= 0.1 or auc < 0.7 or precision >= 0.5:
        return ()
    message = (
        f"The AUC is {auc:.3f}, but only {100 * prevalence:.2g}% of rows are of the class "
        f"{listing([data.positive])}: to find 80% of them, {1 - precision:.1%} of alarms are "
        "false. ROC hides that. Read the precision–recall curve."
    )
    return (Finding("roc-flatters", "note", message),)


def legend_entry(label: str | None, text: str) -> str:
    """A legend's entry, with the user's name for the model."""
    return text if label is None else f"{escape_label(label)}: {text}"

"""The precision–recall curve, average precision, and precision at k."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arguments import as_list, check_whole
from workbench.display.plots import GREY, Axes, get_axes
from workbench.display.result import View, record
from workbench.evaluation.classification.class_scores import BinaryScores, read_binary
from workbench.evaluation.classification.ranking import ThresholdCounts, plot_positions
from workbench.evaluation.classification.roc import legend_entry
from workbench.evaluation.metric_result import MetricResult, summary_table


@record
class PrecisionRecall(MetricResult):
    """A precision–recall curve, with its average precisions in its ``table``.

    Attributes:
        curve: The ``recall``, ``precision`` and ``interpolated`` precision (the best at that
            recall or more) of calling rows positive at or above each ``threshold``.
    """

    curve: pd.DataFrame
    _counts: ThresholdCounts

    @property
    def average_precision(self) -> float:
        """The area under the curve: Σ (Rₖ − Rₖ₋₁) Pₖ over the distinct scores."""
        return self.estimates.value("average_precision")

    @property
    def interpolated_average_precision(self) -> float:
        """The area under the curve of interpolated precision."""
        return self.estimates.value("interpolated_average_precision")

    def precision_at(self, k: int) -> float:
        """The precision among the k rows with the highest scores.

        Args:
            k: How many rows to take. Rows tied at the cut share the places left.

        Returns:
            The share of those rows that are positive.

        Example:
            >>> wb.metrics.precision_recall([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).precision_at(2)
            0.5
        """
        return self._counts.precision_at(check_whole("k", k, most=len(self._counts.y))).value

    def view(self) -> View:
        """The table of metrics."""
        title = f"Precision–recall: {self.estimates.class_caption}"
        return View(title, [summary_table(self.table)])

    def plot(self, *, label: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw the plain and interpolated curves, above the precision of guessing.

        Args:
            label: The model's name in the legend.
            ax: Matplotlib axes to draw on, such as another model's. The default is a new figure.

        Returns:
            The axes.

        Example:
            >>> result = wb.metrics.precision_recall([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
            >>> result.plot(label="mine").get_ylabel()
            'precision'
        """
        ax = get_axes(ax, 5.4, 4.4)
        curve = self.curve.iloc[np.r_[0, plot_positions(len(self.curve))]]
        recall = np.r_[0, curve.recall.iloc[1:]]
        plain = legend_entry(label, f"average precision {self.average_precision:.3f}")
        (line,) = ax.step(recall, curve.precision, where="pre", label=plain)
        ax.step(
            recall, curve.interpolated, where="pre", color=line.get_color(), linestyle="--",
            linewidth=1, label=f"interpolated {self.interpolated_average_precision:.3f}",
        )  # fmt: skip
        ax.axhline(self._counts.precision[-1], color=GREY, linewidth=1, linestyle=":")
        ax.set(xlabel="recall", ylabel="precision", ylim=(0, 1.03))
        ax.legend(loc="best", frameon=False)
        return ax


def precision_recall(
    y: Any,
    p: Any,
    *,
    positive: Hashable = None,
    k: int | Sequence[int] = (),
    clusters: Any = None,
    level: float = 0.95,
) -> PrecisionRecall:
    """The precision–recall curve, plain and interpolated, with the average precision of each.

    It says more than the ROC curve when positives are rare. The interpolated precision is the best
    at that recall or more (Manning, Raghavan and Schütze, 2008).

    Args:
        y: Each row's true class. None takes a held-out predictive's own outcomes.
        p: A score for each row, a rows × classes frame, or a ``Predictive``.
        positive: The class to score against the rest. Needed unless the labels are 0 and 1, or
            −1 and 1.
        k: One or more numbers of rows. The precision among the top k is added to the table.
        clusters: A group for each row, where rows of a group aren't independent.
        level: The intervals' confidence.

    Returns:
        A ``PrecisionRecall``, with the ``curve``, ``average_precision`` and ``precision_at(k)``.

    Example:
        >>> result = wb.metrics.precision_recall([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> round(result.average_precision, 3)
        0.833
    """
    data = read_binary(y, p, positive, clusters, level)
    tops = [check_whole("k", top, most=len(data.y)) for top in as_list(k)]
    return precision_recall_result(data, tops)


def precision_recall_result(data: BinaryScores, tops: Sequence[int] = ()) -> PrecisionRecall:
    """``precision_recall``, for arguments that have been read already."""
    counts = data.counts
    estimates = {
        "average_precision": counts.average_precision(),
        "interpolated_average_precision": counts.average_precision(interpolated=True),
        **{f"precision_at_{k}": counts.precision_at(k) for k in tops},
    }
    # Steps with the same recall share the interpolated precision of the first of them.
    best = counts.interpolation_steps()[np.searchsorted(counts.tp, counts.tp)]
    curve = pd.DataFrame({"threshold": counts.thresholds, "recall": counts.tpr})
    curve = curve.assign(precision=counts.precision, interpolated=counts.precision[best])
    fields = data.collect(estimates).result_fields(data.few_event_findings() + data.auc[1])
    return PrecisionRecall(**fields, curve=curve, _counts=counts)

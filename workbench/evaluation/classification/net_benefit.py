"""Decision curves: what acting on a model gains, over a range of trade-offs."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arguments import as_list, check_count, check_share
from workbench.core.errors import WorkbenchError
from workbench.display.plots import GREY, Axes, escape_label, get_axes
from workbench.display.result import View, record
from workbench.evaluation.classification.class_scores import BinaryScores, read_binary
from workbench.evaluation.estimates import Estimate, mean
from workbench.evaluation.metric_result import MetricResult, summary_table


@record
class NetBenefit(MetricResult):
    """A decision curve. ``table`` has a row for each threshold.

    Attributes:
        treat_all: The net benefit of acting on every row. Acting on none has 0.
    """

    treat_all: pd.Series

    def view(self) -> View:
        """The net benefit at each threshold, or at every fifth if there are many."""
        table = self.table.assign(treat_all=self.treat_all)
        some = table.iloc[4::5] if len(table) > 25 else table
        title = f"Net benefit, in true positives a row: {self.estimates.class_caption}"
        return View(title, [summary_table(some)])

    def plot(self, *, label: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw the curve and its intervals, against acting on all rows and on none.

        Args:
            label: The model's name in the legend.
            ax: Matplotlib axes to draw on, such as another model's. The default is a new figure.

        Returns:
            The axes.

        Example:
            >>> result = wb.metrics.net_benefit([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
            >>> result.plot(label="mine").get_ylabel()
            'net benefit'
        """
        ax, table = get_axes(ax), self.table
        if not ax.lines:
            ax.plot(self.treat_all, color=GREY, linestyle="--", linewidth=1, label="treat all")
            ax.axhline(0, color="k", linewidth=1, label="treat none")
        (line,) = ax.plot(table.value, label="model" if label is None else escape_label(label))
        ax.fill_between(
            table.index, table.low, table.high, color=line.get_color(), alpha=0.15, lw=0
        )
        top = 1.05 * max(table.high.max(), self.treat_all.max(), 1 / len(self.estimates.rows))
        ax.set(xlabel="threshold probability", ylabel="net benefit", ylim=(-top / 4, top))
        ax.legend(loc="upper right", frameon=False)
        return ax


def net_benefit(
    y: Any,
    p: Any,
    *,
    thresholds: Any = None,
    positive: Hashable = None,
    clusters: Any = None,
    level: float = 0.95,
) -> NetBenefit:
    """The decision curve: what acting on the probabilities gains, at each of many thresholds.

    Acting where the probability is at least t has the net benefit (TP − FP × t / (1 − t)) / n
    (Vickers and Elkin, 2006). A model is useful where that beats acting on all rows and on none.

    Args:
        y: Each row's true class. None takes a held-out predictive's own outcomes.
        p: The positive class's probability in each row, a rows × classes frame, or a
            ``Predictive``.
        thresholds: The values of t. The default is 49 even steps, finer where the class is rare.
        positive: The class to score against the rest. Needed unless the labels are 0 and 1, or
            −1 and 1.
        clusters: A group for each row, where rows of a group aren't independent.
        level: The intervals' confidence.

    Returns:
        A ``NetBenefit``, whose ``table`` has a row for each threshold.

    Example:
        >>> result = wb.metrics.net_benefit([0, 0, 1, 1], [0.1, 0.6, 0.7, 0.8], thresholds=0.5)
        >>> result.table.value.item(), result.treat_all.item()
        (0.25, 0.0)
    """
    return net_benefit_result(read_binary(y, p, positive, clusters, level), thresholds)


def net_benefit_result(data: BinaryScores, thresholds: Any = None) -> NetBenefit:
    """``net_benefit``, for scores that have been read already."""
    data.require_probabilities()
    prevalence = data.prevalence
    if thresholds is None:
        # The coarsest round step that is at most half the prevalence.
        per_unit = next((n for n in (50, 100, 500, 1000, 5000) if n * prevalence >= 2), 10_000)
        thresholds = np.arange(1, 50) / per_unit
    check_count("thresholds", thresholds, 100_000)  # A judgement: finer than any curve can show.
    cuts = np.unique([check_share("A threshold", t) for t in as_list(thresholds)])
    if not len(cuts):
        raise WorkbenchError("thresholds is empty. Give some, or leave it out.")
    treat_all = prevalence - (1 - prevalence) * cuts / (1 - cuts)
    estimates = data.collect(_LazyBenefits(data, tuple(cuts.tolist())))
    return NetBenefit(
        **estimates.result_fields(index_name="threshold"),
        treat_all=pd.Series(treat_all, pd.Index(cuts, name="threshold"), name="treat_all"),
    )


@dataclass(frozen=True, eq=False)
class _LazyBenefits(Mapping[float, Estimate]):
    """Each threshold's estimate, made on demand so that rows × thresholds is never stored."""

    data: BinaryScores
    thresholds: tuple[float, ...]

    def __getitem__(self, threshold: float) -> Estimate:
        acted, odds = self.data.p >= threshold, threshold / (1 - threshold)
        y, weights = self.data.y, self.data.rows.weights
        gains = acted * np.where(y, 1, -odds)
        estimate = mean(gains, bounds=(-odds, 1.0), weights=weights)
        down, up = (weights.apply(side).max() / len(gains) for side in (odds * ~y, y))
        if not weights.equal:  # The classes' shares are fixed, so a row can only change its action.
            down = up = max(down, up)
        return replace(estimate, shift=(down, up))

    def __contains__(self, threshold: object) -> bool:
        return threshold in self.thresholds

    def __iter__(self) -> Iterator[float]:
        return iter(self.thresholds)

    def __len__(self) -> int:
        return len(self.thresholds)

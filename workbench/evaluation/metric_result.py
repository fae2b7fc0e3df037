"""What every metric's result shares: a table with intervals, and paired comparison of models."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from workbench.core.arrays import Ints
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, Findings, gather
from workbench.core.labels import match_to_rows
from workbench.display.numbers import decimal_places, format_number
from workbench.display.plots import GREY, Axes, colour, escape_label, get_axes
from workbench.display.result import Result, View, record
from workbench.display.tables import Table
from workbench.evaluation.estimates import Estimate
from workbench.evaluation.rows import ScoredRows
from workbench.numerics.sampling_error import effective_units, unit_influence

_FEW_UNITS = 15  # A judgement: with fewer, the variance and skewness are too poorly estimated.
_FALSE_ALARM_RATE = 5e-4  # Of the heavy-tail test. Small, as one table runs it on many metrics.
# The interval allows for a tail that the predictive expects. Even in one with no variance (Pareto,
# with index 2), only 1% of samples have a loss over this many times the expected extreme.
_FORESEEN = 5


@dataclass(frozen=True, eq=False)
class MetricEstimates:
    """The estimates behind a result's table, which are kept so that two results can be paired.

    Attributes:
        by_name: Each metric's estimate.
        rows: The rows that were scored.
        subject: What two results must share to be compared, such as their positive class.
        class_caption: Words for the title of a result about one class against the rest.
        log_score_of: For a numeric outcome, ``"mass"`` or ``"density"``. The two don't compare.
    """

    by_name: Mapping[Any, Estimate]
    rows: ScoredRows
    subject: Hashable = None
    class_caption: str = ""
    log_score_of: str | None = None

    def value(self, name: str) -> float:
        """The value of one metric."""
        return self.by_name[name].value

    def result_fields(self, *findings: Findings, index_name: str | None = None) -> dict[str, Any]:
        """The fields that every ``MetricResult`` has, as keywords for its constructor."""
        table, interval_findings = _tabulate(self.by_name.items(), self.rows)
        every = gather(self.rows.findings, *findings, interval_findings)
        return {"table": table.rename_axis(index_name), "findings": every, "estimates": self}


@record
class MetricDifference(Result):
    """One model's metrics less another's, on the same rows.

    Attributes:
        table: By metric: the ``first`` and ``second`` values, their ``difference``, its paired
            ``se``, and the interval from ``low`` to ``high``.
    """

    table: pd.DataFrame
    _caption: str

    def view(self) -> View:
        """The differences, and which of them are clearly not 0."""
        clear = self.table.index[(self.table.low > 0) | (self.table.high < 0)]
        verdict = "Every interval includes 0."
        if len(clear):
            verdict = f"The interval excludes 0 for {listing(clear, 12)}."
        return View(f"First less second: {self._caption}", [summary_table(self.table), verdict])

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each difference with its interval, in units of half that interval's width.

        Args:
            ax: Matplotlib axes to draw on. The default is a new figure.

        Returns:
            The axes.

        Example:
            >>> y = [0, 0, 1, 1]
            >>> first, second = wb.metrics.roc(y, [1, 2, 3, 4]), wb.metrics.roc(y, [1, 3, 2, 4])
            >>> first.compare(second).plot().get_xlabel()
            'first less second, in half-widths of its interval'
        """
        table = self.table.dropna()
        half_width = ((table.high - table.low) / 2).replace(0, 1).to_numpy()
        difference, low, high = table[["difference", "low", "high"]].to_numpy().T / half_width
        ax, places = get_axes(ax, height=min(12, 1.2 + 0.28 * len(table))), np.arange(len(table))
        ax.hlines(places, low, high, color=colour(0))
        ax.plot(difference, places, "o", color=colour(0))
        ax.set_yticks(places, [escape_label(name) for name in table.index])
        ax.axvline(0, color=GREY, linewidth=1)
        xlabel = "first less second, in half-widths of its interval"
        ax.set(xlabel=xlabel, ylim=(len(table) - 0.5, -0.5))
        return ax


@record
class MetricResult(Result):
    """Some metrics of one model's predictions.

    Attributes:
        table: By metric: its ``value``, ``se``, and the interval from ``low`` to ``high``.
        estimates: Internal: the row-by-row detail behind the table, which ``compare`` uses.
    """

    table: pd.DataFrame
    estimates: MetricEstimates

    def compare(self, other: Self) -> MetricDifference:
        """Subtract another model's metrics on the same rows, with a paired interval for each.

        Args:
            other: The result of the same call, for the other model.

        Returns:
            The differences, this model's less the other's, in a ``table``.

        Example:
            >>> y = [0, 0, 1, 1]
            >>> first, second = wb.metrics.roc(y, [1, 2, 3, 4]), wb.metrics.roc(y, [1, 3, 2, 4])
            >>> first.compare(second).table.difference["auc"].item()
            0.25
        """
        if type(other) is not type(self):
            raise WorkbenchError(
                f"A {type(self).__name__} compares with another, not with a "
                f"{type(other).__name__}. Make the same call for both models."
            )
        first, second = self.estimates, other.estimates
        order, clusters = _pair_rows(first.rows, second.rows)
        names = [name for name in first.by_name if name in second.by_name]
        if not names or first.subject != second.subject:
            raise WorkbenchError(
                "The two results summarise different things. Make both with the same options, "
                "and the same positive class or horizon."
            )
        if not np.allclose(first.rows.weights.values, second.rows.weights.take(order).values):
            raise WorkbenchError(
                "The two results are for different class shares. Give both predictives the same "
                "with_prevalence."
            )
        notes = []
        if "log_score" in names and first.log_score_of not in (None, second.log_score_of):
            names.remove("log_score")
            message = (
                "'log_score' is left out: one model gives masses and the other densities, which "
                "are on different scales. Compare them by the CRPS."
            )
            notes.append(Finding("mass-against-density", "note", message))
        rows = replace(first.rows, clusters=clusters)
        differences = ((n, first.by_name[n].minus(second.by_name[n], order)) for n in names)
        table, interval_findings = _tabulate(differences, rows)
        table = table.rename(columns={"value": "difference"}).rename_axis(self.table.index.name)
        table.insert(0, "first", self.table.value)
        table.insert(1, "second", other.table.value)
        findings = gather(self.findings, other.findings, interval_findings, notes)
        return MetricDifference(table=table, findings=findings, _caption=rows.caption)


def summary_table(table: pd.DataFrame) -> Table:
    """A table of metrics for printing, each rounded to the digits that its own error supports."""

    def format_row(row: pd.Series) -> pd.Series:
        places = decimal_places(row["se"] or (row["high"] - row["low"]) / 4)
        return row.map(lambda value: format_number(value, places))

    return Table(table.apply(format_row, axis=1), most=40)


def _tabulate(
    estimates: Iterable[tuple[Any, Estimate]], rows: ScoredRows
) -> tuple[pd.DataFrame, Findings]:
    """A row for each estimate, and warnings about the intervals. One estimate is held at a time."""
    summaries, heavy, approximate = {}, [], rows.clusters is not None
    for name, estimate in estimates:
        summaries[name] = estimate.summary(rows)
        approximate |= estimate.trials is None
        if _is_heavy_tailed(estimate, rows.clusters):
            heavy.append(name)
    findings, units = [], effective_units(len(rows), rows.clusters)
    if approximate and units < _FEW_UNITS:
        kind = "rows" if rows.clusters is None else "clusters of equal size"
        message = (
            f"The errors rest on the equivalent of {units:.0f} {kind}. Below {_FEW_UNITS} an "
            "interval can miss more often than it says. Score more of them."
        )
        findings.append(Finding("few-rows", "warning", message))
    if heavy:
        message = (
            f"One outlying row or cluster makes over a quarter of the variance of "
            f"{listing(heavy)}. The tail is so heavy that the interval may be too narrow. Look at "
            "the worst rows, or use a summary that outliers sway less."
        )
        findings.append(Finding("heavy-tailed-loss", "warning", message))
    columns = ["value", "se", "low", "high"]
    return pd.DataFrame(list(summaries.values()), list(summaries), columns), tuple(findings)


def _is_heavy_tailed(estimate: Estimate, clusters: Ints | None) -> bool:
    """Whether one unit of an unbounded score is far beyond where an exponential tail would end.

    In such a tail, one excess is over x times the mean of k others with probability (1 + x/k)^−k.
    The largest is tested against that, with Bonferroni's correction.
    """
    if estimate.counterfactual is not None or math.isfinite(estimate.bounds[1]):
        return False
    seen, expected = estimate.losses, estimate.extremes
    if seen is not None and expected is not None and seen.max() <= _FORESEEN * expected[1]:
        return False
    sizes = np.abs(unit_influence(estimate.influence, clusters))
    if len(sizes) < _FEW_UNITS or sizes.max() <= np.linalg.norm(sizes) / 2:
        return False
    k = 2 * math.isqrt(len(sizes))
    base, *tail, largest = np.sort(sizes)[-k - 2 :]
    # Counts tie, which would make the mean excess too small a scale.
    scale = max(np.mean(tail) - base, 0.7 * np.mean(tail))
    return bool(largest - base > scale * k * ((k / _FALSE_ALARM_RATE) ** (1 / k) - 1))


def _pair_rows(first: ScoredRows, second: ScoredRows) -> tuple[Ints, Ints | None]:
    """The positions that put the second's rows in the first's order, and their common clusters."""
    if len(first) != len(second):
        raise WorkbenchError(
            f"The results score {len(first):,} and {len(second):,} rows. Score both models on "
            "the same rows."
        )
    places = pd.Series(np.arange(len(second)), second.truth.index)
    order = match_to_rows(places, first.truth.index, "The second result").to_numpy()
    differ = first.truth.to_numpy() != second.truth.to_numpy()[order]
    if differ.any():
        raise WorkbenchError(
            f"The true outcomes differ in rows {listing(first.truth.index[differ])}. Score both "
            "models on the same outcomes."
        )
    if second.clusters is None:
        return order, first.clusters
    clusters = second.clusters[order]
    if first.clusters is not None and not np.array_equal(
        pd.factorize(first.clusters)[0], pd.factorize(clusters)[0]
    ):
        raise WorkbenchError("The results have different clusters. Give both the same ones.")
    return order, clusters

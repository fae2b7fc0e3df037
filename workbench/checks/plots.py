"""The plots of a predictive check. They keep only a summary of each replication."""

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np
import pandas as pd

from workbench.checks.censored import Replication
from workbench.core.arrays import Floats
from workbench.core.outcome import Outcome
from workbench.display.plots import COLOURS, Axes, escape_label, get_axes

_MOST_BARS = 14  # As many as can be labelled legibly.
_CURVES = 40  # Enough to show the replications' spread without hiding the data's curve.
_CURVE_POINTS = 400  # About one for each pixel of the plot's height.


class CurveOverlay(ABC):
    """The data's curve, and those of some of the replications."""

    def __init__(self, data: Replication) -> None:
        self._observed = self._curve(data)
        self._curves: list[Floats] = []
        self._added = 0

    def add(self, replication: Replication) -> None:
        """Take in one replication."""
        # Spaced out, so that every chain has some.
        if self._added % 25 == 0 and len(self._curves) < _CURVES:
            self._curves.append(self._curve(replication))
        self._added += 1

    @abstractmethod
    def _curve(self, replication: Replication) -> Floats: ...


class KaplanMeierOverlay(CurveOverlay):
    """The Kaplan–Meier curve of a censored outcome among those of its replications."""

    def __init__(self, data: Replication) -> None:
        low, high = data.values.min(), data.values.max()
        start = 0 if 0 < low < high / 2 else low - (high - low) / 50
        self._times = np.linspace(start, high, 2 * _CURVE_POINTS)
        super().__init__(data)

    def plot(self, outcome: str, label: str, ax: Axes | None) -> Axes:
        """Draw the data's curve over the replications', which the legend calls ``label``."""
        ax = get_axes(ax)
        _draw_steps(
            ax, (self._times, np.transpose(self._curves)), (self._times, self._observed), label
        )
        ax.set_ylim(-0.02, 1.02)
        return _label_axes(ax, outcome, "survival (Kaplan–Meier)")

    def _curve(self, replication: Replication) -> Floats:
        return replication.survival(self._times)


class EcdfOverlay(CurveOverlay):
    """The empirical CDF of a continuous outcome among its replications'. It needs no bins."""

    def __init__(self, data: Replication) -> None:
        self._levels = np.linspace(0, 1, min(data.values.size, _CURVE_POINTS) + 1)
        super().__init__(data)

    def plot(self, outcome: str, label: str, ax: Axes | None) -> Axes:
        """Draw the data's curve over the replications', which the legend calls ``label``."""
        ax = get_axes(ax)
        low, high = self._observed[[0, -1]]
        typical = np.median(self._curves, axis=0)
        left, right = min(low, typical[0]), max(high, typical[-1])
        margin = (right - left) / 10 or 1
        # Far values are clipped to lie just out of sight, where they can't overflow the axis.
        curves = np.clip(self._curves, left - 2 * margin, right + 2 * margin).T
        _draw_steps(ax, (curves, self._levels), (self._observed, self._levels), label)
        ax.set_xlim(left - margin, right + margin)
        return _label_axes(ax, outcome, "share of rows at or below")

    def _curve(self, replication: Replication) -> Floats:
        return np.asarray(np.quantile(replication.values, self._levels, method="inverted_cdf"))


class FrequencyBars:
    """The share of rows in each class or range of counts, for the data and their replications."""

    def __init__(self, y: Floats, edges: Floats, labels: list[str]) -> None:
        self._edges, self._labels = edges, labels
        self._observed = self._shares(y)
        self._replicated: list[Floats] = []

    def add(self, replication: Replication) -> None:
        """Take in one replication."""
        self._replicated.append(self._shares(replication.values.ravel()))

    def plot(self, outcome: str, label: str, ax: Axes | None) -> Axes:
        """Draw the data as bars, with the replications' medians and 90% intervals."""
        ax, place = get_axes(ax), np.arange(len(self._labels))
        low, middle, high = np.quantile(self._replicated, [0.05, 0.5, 0.95], axis=0)
        ax.bar(place, self._observed, color="#cfcfcf", label="data")
        spread = [middle - low, high - middle]
        ax.errorbar(place, middle, spread, fmt="o", color=COLOURS[0], ms=4, label=f"{label}, 90%")
        crowded = len(place) * max(map(len, self._labels)) > 45
        ax.set_xticks(place, self._labels, rotation=45 * crowded, rotation_mode="xtick")
        return _label_axes(ax, outcome, "share of rows")

    def _shares(self, y: Floats) -> Floats:
        bins = np.searchsorted(self._edges, y, side="right")
        return np.bincount(bins, minlength=len(self._labels)) / len(y)


type OutcomePlot = FrequencyBars | EcdfOverlay | KaplanMeierOverlay


def outcome_plot(outcome: Outcome, data: Replication) -> OutcomePlot:
    """The plot that suits an outcome, as yet with no replications: bars for classes and counts."""
    y = outcome.values.ravel()
    if data.times is not None:
        return KaplanMeierOverlay(data)
    if outcome.classes is not None:
        labels = [escape_label(name) for name in outcome.classes]
        return FrequencyBars(y, np.arange(1, len(labels)), labels)
    if set(outcome.measure) != {"mass"} or not 0 <= y.min() <= _MOST_BARS:
        return EcdfOverlay(data)
    # Ranges widen towards the tail, and the last holds what lies past the data.
    stop = int(y.max()) + 1
    wide = np.unique(np.geomspace(1, stop, _MOST_BARS).round().astype(int))
    edges = wide if stop > _MOST_BARS else np.arange(1, stop + 1)
    labels = [f"{a}" if b == a + 1 else f"{a}–{b - 1}" for a, b in pairwise([0, *edges])]
    return FrequencyBars(y, edges, [*labels, f"{stop}+"])


def plot_statistic(replicated: pd.Series, observed: float, label: str, ax: Axes | None) -> Axes:
    """Draw a histogram of a statistic's central 98% of replications, with the data's value."""
    ax, values = get_axes(ax), replicated[np.isfinite(replicated)]
    values = values[values.between(*values.quantile([0.01, 0.99], interpolation="nearest"))]
    ax.hist(values, min(30, max(1, values.nunique())), color=COLOURS[0], alpha=0.5, label=label)
    ax.axvline(observed, color="k", lw=1.8, label="data")
    return _label_axes(ax, replicated.name, "replications")


def _draw_steps(
    ax: Axes, replications: tuple[Floats, Floats], data: tuple[Floats, Floats], label: str
) -> None:
    lines = ax.step(*replications, where="post", color=COLOURS[0], lw=0.7, alpha=0.3)
    lines[0].set_label(label)
    ax.step(*data, "k", where="post", lw=1.8, label="data")


def _label_axes(ax: Axes, x: str, y: str) -> Axes:
    ax.set(xlabel=escape_label(x), ylabel=y)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    return ax

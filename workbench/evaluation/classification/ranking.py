"""Metrics of how well scores rank the rows: the AUC, equal error rate and average precision."""

import math
from dataclasses import dataclass, replace

import numpy as np

from workbench.core.arrays import Bools, Floats, Ints
from workbench.evaluation.estimates import Estimate, proportion, total_weight
from workbench.numerics.row_weights import EQUAL_WEIGHTS, RowWeights

PLOT_POINTS = 2000  # More points than a figure has pixels across add nothing.


@dataclass(frozen=True, eq=False)
class ThresholdCounts:
    """The steps of a ROC or precision–recall curve. Tied scores make one step.

    Attributes:
        y: Whether each row is positive.
        step: Each row's position among the thresholds.
        thresholds: The distinct scores, highest first.
        tp, fp: How many positive rows, and how many negative, score at least each threshold.
        weights: How much each row counts in those.
    """

    y: Bools
    step: Ints
    thresholds: Floats
    tp: Floats
    fp: Floats
    weights: RowWeights = EQUAL_WEIGHTS

    @property
    def tpr(self) -> Floats:
        """The true positive rate, or recall, at each threshold."""
        return np.asarray(self.tp / self.tp[-1])

    @property
    def fpr(self) -> Floats:
        """The false positive rate at each threshold."""
        return np.asarray(self.fp / self.fp[-1])

    @property
    def precision(self) -> Floats:
        """The precision at each threshold."""
        return np.asarray(self.tp / np.where(self.tp > 0, self.tp + self.fp, 1))

    def auc(self) -> Estimate:
        """The area under the ROC curve, with the error of DeLong and others (1988)."""
        # The share of negatives below each step, and of positives above it. Ties count half.
        below, above = 1 - _midpoints(self.fpr), _midpoints(self.tpr)
        value = float(np.clip(np.diff(self.tpr, prepend=0) @ below, 0, 1))
        if_positive = (below - value) * self._per_positive
        return self._estimate(value, if_positive, (above - value) * self._per_negative)

    def equal_error_rate(self) -> Estimate:
        """The rate where the ROC curve, joined by straight lines, has FPR = 1 − TPR."""
        tpr, fpr = np.r_[0, self.tpr], np.r_[0, self.fpr]
        along = tpr + fpr
        value = float(np.interp(1, along, fpr))
        # Each class counts by the other's density at the crossing, read from a chord of the curve.
        # The chord shrinks as n^(−1/5), like a kernel's bandwidth. The clip keeps both classes in.
        minority = min(self.y.sum(), (~self.y).sum())
        half = min(1, max(2 * min(value, 1 - value) * minority**-0.2, 2 / minority))
        slope = np.diff(np.interp([1 - half, 1 + half], along, tpr))[0] / (2 * half)
        weight = float(np.clip(slope, 0.1, 0.9))
        predicted = np.clip((1 - along[:-1]) / np.diff(along), 0, 1)
        if_positive = (1 - weight) * (1 - predicted - value) * self._per_positive
        if_negative = weight * (predicted - value) * self._per_negative
        return replace(self._estimate(value, if_positive, if_negative), shift=(0.5 / minority,) * 2)

    def average_precision(self, interpolated: bool = False) -> Estimate:
        """Σ gain in recall × precision, or × the best precision at that threshold or a lower."""
        precision, gain = self.precision, np.diff(self.tpr, prepend=0)
        source = self.interpolation_steps() if interpolated else np.arange(len(gain))
        value = float(np.clip(gain @ precision[source], 0, 1))
        direct = (precision[source] - value) * self._per_positive
        # A row also moves the precision at every step below it.
        above = self.tp + self.fp
        rows = np.bincount(self.step).cumsum()
        others = np.where(above > 0, above * np.maximum(rows - 1, 1) / rows, np.inf)
        pull = np.bincount(source, gain, len(gain)) / others
        if_positive = direct + _tail_sums(pull * (1 - precision))
        estimate = self._estimate(value, if_positive, -_tail_sums(pull * precision))
        # A running maximum picks out noise, so the truth can lie as low as for the plain curve.
        return replace(estimate, widening=(max(0.0, value - float(gain @ precision)), 0.0))

    def interpolation_steps(self) -> Ints:
        """For each step, the step at or below it with the best precision."""
        precision = self.precision
        peaks = np.flatnonzero(precision == np.maximum.accumulate(precision[::-1])[::-1])
        return np.asarray(peaks[np.searchsorted(peaks, np.arange(len(precision)))])

    def precision_at(self, k: int) -> Estimate:
        """The share of positives in the top k. Rows tied at the cut share the places left."""
        above = np.r_[0, self.tp + self.fp]
        share_in_top = np.clip((k - above[:-1]) / np.diff(above), 0, 1)[self.step]
        estimate = proportion(self.y, share_in_top, self.weights)
        return replace(estimate, trials=float(k)) if self.weights.equal else estimate

    def _estimate(self, value: float, if_positive: Floats, if_negative: Floats) -> Estimate:
        """Build an estimate from the influence of a positive and of a negative row at each step."""
        first, second = if_positive[self.step], if_negative[self.step]
        influence = self.weights.influence(np.where(self.y, first, second))
        otherwise = self.weights.in_other_stratum() * np.where(self.y, second, first)
        return Estimate(value, influence, otherwise)

    @property
    def _per_positive(self) -> float:
        return total_weight(self.tp[-1], self.y.sum())

    @property
    def _per_negative(self) -> float:
        return total_weight(self.fp[-1], (~self.y).sum())


def plot_positions(length: int) -> Ints:
    """Which points of a long curve to draw: evenly spread, and denser at the start."""
    if length <= PLOT_POINTS:
        return np.arange(length)
    even = np.linspace(0, length - 1, PLOT_POINTS)
    return np.unique(np.r_[even, np.geomspace(1, length - 1, math.isqrt(PLOT_POINTS))].astype(int))


def _midpoints(rate: Floats) -> Floats:
    return np.asarray(rate - np.diff(rate, prepend=0) / 2)


def _tail_sums(values: Floats) -> Floats:
    return np.asarray(values[::-1].cumsum()[::-1])

"""A metric's value with each row's influence on it, which gives intervals and paired errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from workbench.core.arrays import Bools, Floats, Ints
from workbench.evaluation.rows import ScoredRows
from workbench.numerics import sampling_error
from workbench.numerics.row_weights import EQUAL_WEIGHTS, RowWeights

NON_NEGATIVE = (0.0, math.inf)


@dataclass(frozen=True, eq=False)
class Estimate:
    """The value of one metric on some rows, and what its interval is made from.

    Attributes:
        value: The metric on these rows.
        influence: Each row's term in the error. For independent rows, its norm is the ``se``.
        counterfactual: The influence that each row would have had with another outcome. It
            stands in for rare outcomes that the sample may lack.
        bounds: The least and the most that the metric can be.
        trials: The denominator, where the metric is a proportion of rows.
        losses: Each row's loss, where the metric is the mean of a loss that ``assess`` takes too.
        extremes: The least and the largest of those to allow for, as ``mean_interval`` takes them.
        shift: How far down and up the metric could move if one row were classified differently.
        widening: How much further down and up the interval goes, to allow for a known bias.
        depends_on_model: False for a function of the outcomes alone, on which models can't differ.
    """

    value: float
    influence: Floats
    counterfactual: Floats | None = None
    bounds: tuple[float, float] = (0.0, 1.0)
    trials: float | None = None
    losses: Floats | None = None
    extremes: tuple[Any, Any] | None = None
    shift: tuple[float, float] = (0.0, 0.0)
    widening: tuple[float, float] = (0.0, 0.0)
    depends_on_model: bool = True

    def summary(self, rows: ScoredRows) -> tuple[float, float, float, float]:
        """The value, its standard error, and the lower and upper confidence limits."""
        value, clusters, level = self.value, rows.clusters, rows.level
        if not math.isfinite(value) or len(rows) < 2:
            return value, math.nan, math.nan, math.nan
        if self.losses is not None:
            low, high = sampling_error.mean_interval(
                self.losses,
                clusters,
                self.bounds,
                level,
                weights=rows.weights,
                extremes=self.extremes,
            )
        elif self.trials is not None:
            low, high = _clopper_pearson(value, self.trials / self._trial_divisor(rows), level)
        else:
            extra_row = self._extra_row()
            down, up = sampling_error.interval_margins(self.influence, clusters, level, extra_row)
            low, high = value - down, value + up
        low, high = np.clip([low - self.widening[0], high + self.widening[1]], *self.bounds)
        se = sampling_error.influence_error(self.influence, clusters)
        return value, se, min(float(low), value), max(float(high), value)

    def minus(self, other: "Estimate", order: Ints) -> "Estimate":
        """The paired difference from another model's estimate, whose rows align in ``order``."""
        if not self.depends_on_model:
            return Estimate(0.0, np.zeros(len(order)))
        counterfactual = None
        if self.counterfactual is not None and other.counterfactual is not None:
            counterfactual = self.counterfactual - other.counterfactual[order]
        return Estimate(
            self.value - other.value,
            self.influence - other.influence[order],
            counterfactual,
            (self.bounds[0] - other.bounds[1], self.bounds[1] - other.bounds[0]),
            shift=(max(self.shift[0], other.shift[1]), max(self.shift[1], other.shift[0])),
            widening=(self.widening[0] + other.widening[1], self.widening[1] + other.widening[0]),
        )

    def _extra_row(self) -> tuple[float, float] | None:
        """How far down and up a row that the sample lacks could move the metric, if it is known."""
        if self.counterfactual is None:
            return None if np.isinf(self.bounds).any() else self.shift
        # Deciles, because the most extreme counterfactual outcomes are also the least probable.
        down, up = np.quantile(self.counterfactual, [0.1, 0.9])
        return max(-down, self.shift[0]), max(up, self.shift[1])

    def _trial_divisor(self, rows: ScoredRows) -> float:
        """The design effect: clustered trials per independent trial (Korn and Graubard, 1998)."""
        if rows.clusters is None:
            return 1.0
        # With no spread to measure, the rows of a cluster might all rise and fall together.
        effect = len(rows) / sampling_error.effective_units(len(rows), rows.clusters)
        if self.influence.any():
            effect = design_effect(self.influence, rows.clusters)
        return effect * sampling_error.student_factor(len(rows), rows.clusters, rows.level) ** 2


def mean(
    values: Floats,
    counterfactual: Floats | None = None,
    bounds: tuple[float, float] = (0.0, 1.0),
    weights: RowWeights = EQUAL_WEIGHTS,
) -> Estimate:
    """The mean of the rows' scores. ``counterfactual`` has their scores under other outcomes."""
    rows, value = len(values), weights.mean(values)
    if not math.isfinite(value):
        return Estimate(value, np.zeros(rows), bounds=bounds)
    if counterfactual is not None:
        counterfactual = weights.in_other_stratum() * (counterfactual - value) / rows
    return Estimate(value, sampling_error.mean_influence(values, weights), counterfactual, bounds)


def proportion(hits: Bools, among: Bools, weights: RowWeights = EQUAL_WEIGHTS) -> Estimate:
    """The share of hits among the selected rows, or NaN if none is selected."""
    trials, total = float(among.sum()), float(weights.apply(among).sum())
    if total == 0:
        return Estimate(math.nan, np.zeros(len(hits)))
    value = float(weights.apply(hits * among).sum() / total)
    influence = weights.influence(among * (hits - value)) * total_weight(total, trials)
    if weights.equal:
        return Estimate(value, influence, trials=trials, shift=(1 / trials, 1 / trials))
    heaviest = float(weights.values.max())
    shift = heaviest / (total + heaviest)
    return Estimate(value, influence, shift=(value * shift, (1 - value) * shift))


def total_weight(total: float, rows: float) -> float:
    """The factor from a deviation to its influence, among rows whose weights sum to ``total``."""
    return sampling_error.row_weight(rows) * (rows / total) if total else 0.0


def macro_average(parts: Sequence[Estimate]) -> Estimate:
    """The unweighted mean of one metric over classes, each scored on the same rows."""
    counterfactuals = [part.counterfactual for part in parts if part.counterfactual is not None]
    return Estimate(
        float(np.mean([part.value for part in parts])),
        np.mean([part.influence for part in parts], axis=0),
        np.stack(counterfactuals, axis=-1) / len(parts) if counterfactuals else None,
        shift=tuple(np.max([part.shift for part in parts], axis=0) / len(parts)),
        widening=tuple(np.mean([part.widening for part in parts], axis=0)),
    )


def design_effect(values: Floats, clusters: Ints | None) -> float:
    """How many times larger clustering makes the variance of a mean; at least 1 (Kish, 1965)."""
    deviations = values - values.mean()
    independent = np.linalg.norm(deviations)
    clustered = np.linalg.norm(sampling_error.unit_influence(deviations, clusters))
    return float(max(clustered / independent, 1) ** 2) if independent > 0 else 1.0


def _clopper_pearson(share: float, trials: float, level: float) -> tuple[float, float]:
    """The exact binomial interval (Clopper and Pearson, 1934). Counts may be fractional."""
    hits, misses, tail = share * trials, (1 - share) * trials, (1 - level) / 2
    low = special.betaincinv(hits, misses + 1, tail) if hits > 0 else 0.0
    high = special.betaincinv(hits + 1, misses, 1 - tail) if misses > 0 else 1.0
    return low, high

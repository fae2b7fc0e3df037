"""A summary with each row's influence on it, from which its interval and its pairings follow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.core.arrays import Bools, Floats, Ints

# Each limit allows for this much of one more row, of an extreme kind. A whole row would
# give the exact Poisson limits for rare events, and half a row Jeffreys's.
_UNSEEN_WEIGHT = 0.6
_NEXT_RECORD = 1.5
UNIT = (0.0, 1.0)
POSITIVE = (0.0, math.inf)
REAL = (-math.inf, math.inf)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A summary of some rows.

    Attributes:
        influence: Each row's part in the error. The squares sum to the squared ``se``.
        unseen: The influence that rows would have had with other outcomes, where a sample
            may lack the outcomes that matter most.
        trials: The denominator, where the summary is a proportion of rows.
        step: How far down and up one row could move it, by getting another call.
        slack: How much further down and up the interval goes, to allow for selection.
        of_model: False where it depends on the outcomes alone, so that models can't differ on it.
    """

    value: float
    influence: Floats
    unseen: Floats | None = None
    bounds: tuple[float, float] = UNIT
    trials: float | None = None
    step: tuple[float, float] = (0.0, 0.0)
    slack: tuple[float, float] = (0.0, 0.0)
    of_model: bool = True


def mean(
    values: Floats, otherwise: Floats | None = None, bounds: tuple[float, float] = UNIT
) -> Estimate:
    """The mean of a score, which would be ``otherwise`` with the other outcomes."""
    rows, value = len(values), float(np.mean(values))
    if not math.isfinite(value):
        return Estimate(value, np.zeros(rows), bounds=bounds)
    unseen = None if otherwise is None else (otherwise - value) / rows
    return Estimate(value, (values - value) * row_weight(rows), unseen, bounds)


def proportion(hits: Bools, among: Bools) -> Estimate:
    """The share of hits among some rows."""
    trials = float(among.sum())
    if trials == 0:
        return Estimate(math.nan, np.zeros(len(hits)))
    value = float((hits * among).sum() / trials)
    influence = among * (hits - value) * row_weight(trials)
    return Estimate(value, influence, trials=trials, step=(1 / trials, 1 / trials))


def row_weight(rows: float) -> float:
    """1 / n, with the correction that makes a variance unbiased."""
    return 1 / math.sqrt(rows * max(rows - 1, 1))


def macro(parts: Sequence[Estimate]) -> Estimate:
    """The unweighted mean of summaries of the same rows."""
    unseen = [part.unseen for part in parts if part.unseen is not None]
    return Estimate(
        float(np.mean([part.value for part in parts])),
        np.mean([part.influence for part in parts], axis=0),
        np.stack(unseen, axis=-1) / len(parts) if unseen else None,
        step=tuple(np.max([part.step for part in parts], axis=0) / len(parts)),
    )


def difference(first: Estimate, second: Estimate, order: Ints) -> Estimate:
    """``first`` less ``second``, whose rows are taken in ``order``."""
    if not first.of_model:
        return Estimate(0.0, np.zeros(len(order)))
    unseen = None
    if first.unseen is not None and second.unseen is not None:
        unseen = first.unseen - second.unseen[order]
    return Estimate(
        first.value - second.value,
        first.influence - second.influence[order],
        unseen,
        (first.bounds[0] - second.bounds[1], first.bounds[1] - second.bounds[0]),
        step=(max(first.step[0], second.step[1]), max(first.step[1], second.step[0])),
        slack=(first.slack[0] + second.slack[1], first.slack[1] + second.slack[0]),
    )


def by_unit(influence: Floats, clusters: Ints | None) -> Floats:
    """The influence of each independent unit: a row, or a cluster as the jackknife weighs it."""
    if clusters is None:
        return influence
    sizes, rows = np.bincount(clusters), len(clusters)
    correction = math.sqrt((1 - 1 / len(sizes)) * (1 - 1 / rows))
    return np.asarray(np.bincount(clusters, influence) * correction / (1 - sizes / rows))


def design_effect(values: Floats, clusters: Ints | None) -> float:
    """How many times larger clustering makes the variance of a mean; at least 1."""
    centred = values - values.mean()
    alone, together = (np.linalg.norm(by_unit(centred, groups)) for groups in (None, clusters))
    return float(max(together / alone, 1) ** 2) if alone > 0 else 1.0


def units(rows: int, clusters: Ints | None) -> float:
    """How many independent units there are. Unequal clusters count as fewer."""
    return rows if clusters is None else float(rows**2 / np.sum(np.bincount(clusters) ** 2.0))


def interval(estimate: Estimate, clusters: Ints | None, level: float) -> tuple[float, ...]:
    """The value, its ``se``, and the two limits."""
    value, rows = estimate.value, len(estimate.influence)
    if not math.isfinite(value) or rows < 2:
        return value, math.nan, math.nan, math.nan
    terms = by_unit(estimate.influence, clusters)
    se, tail = float(np.linalg.norm(terms)), (1 - level) / 2
    normal = -special.ndtri(tail)
    student = -special.stdtrit(max(units(rows, clusters) - 1, 1), tail)
    if estimate.trials is None:
        unseen = np.zeros(1) if estimate.unseen is None else estimate.unseen
        down, up = np.maximum(np.quantile(unseen, [0.1, 0.9]) * [-1, 1], estimate.step)
        if estimate.unseen is None:
            # Where a score has no bound, the next record lies beyond the last.
            records = _NEXT_RECORD * np.array([-terms.min(), terms.max()])
            down, up = np.where(np.isinf(estimate.bounds), records, (down, up))
        low = value - _reach(-terms, down, normal) * student / normal
        high = value + _reach(terms, up, normal) * student / normal
    elif clusters is None:
        low, high = _clopper_pearson(value, estimate.trials, tail)
    else:
        # With no spread to measure, the rows of a cluster might all rise and fall together.
        unclustered = np.linalg.norm(estimate.influence)
        spread = (se / unclustered) ** 2 if unclustered > 0 else rows / units(rows, clusters)
        trials = estimate.trials / max(spread, 1) * (normal / student) ** 2
        low, high = _clopper_pearson(value, trials, tail)
    limits = np.clip([low - estimate.slack[0], high + estimate.slack[1]], *estimate.bounds)
    return value, se, min(float(limits[0]), value), max(float(limits[1]), value)


def _clopper_pearson(share: float, trials: float, tail: float) -> tuple[float, float]:
    hits, misses = share * trials, (1 - share) * trials
    low = special.betaincinv(hits, misses + 1, tail) if hits > 0 else 0.0
    high = special.betaincinv(hits + 1, misses, 1 - tail) if misses > 0 else 1.0
    return low, high


def _reach(terms: Floats, unseen: float, z: float) -> float:
    """The upper quantile of Σ Gamma weights × terms, from a gamma law with its three moments."""
    extreme = max(terms.max(), unseen, 0.0)
    scale = max(extreme, -terms.min())
    if scale == 0:
        return 0.0
    terms, extreme = terms / scale, extreme / scale
    squares = terms * terms
    sd = math.sqrt(squares.sum() + _UNSEEN_WEIGHT * extreme**2)
    skew = 2 * (squares @ terms + _UNSEEN_WEIGHT * extreme**3) / sd**3
    if abs(skew) > 1e-4:
        shape, side = 4 / skew**2, math.copysign(1, skew)
        z = side * (special.gammaincinv(shape, special.ndtr(side * z)) - shape) / math.sqrt(shape)
    return float(scale * (_UNSEEN_WEIGHT * extreme + sd * z))

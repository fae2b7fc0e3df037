"""Standard errors and confidence intervals over rows, which may come in clusters.

A statistic is described by each row's *influence*: its term in the statistic's first-order error,
scaled so that the squares sum to the variance for independent rows. A *unit* is what is sampled
independently: a cluster, or else a row. Functions of an influence take clusters coded 0, 1, …
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from workbench.core.arrays import Floats, Ints
from workbench.numerics.row_weights import EQUAL_WEIGHTS, RowWeights

# The weight of the extra row where its size is a guess. For rare events, 1 gives the exact
# Poisson limits and 0.5 Jeffreys's. A judgement between the two, as exact limits are wide.
_PARTIAL_ROW = 0.6
# A judgement: with no bound, the next record is taken to lie half as far again as the last.
_NEXT_RECORD = 1.5


def standard_error(
    values: Floats, clusters: Ints | None, weights: RowWeights = EQUAL_WEIGHTS
) -> float:
    """The standard error of the mean of ``values``. NaN for one unit, or a non-finite value."""
    if len(values) < 2 or not np.isfinite(values).all():
        return math.nan
    codes = None if clusters is None else pd.factorize(clusters)[0]
    return influence_error(mean_influence(values, weights), codes)


def running_standard_error(
    values: Floats, clusters: Ints | None, weights: RowWeights = EQUAL_WEIGHTS
) -> Floats:
    """The standard error of the mean of the first n values, for every n.

    Over clusters or with weights each costs a pass through the rows, so it is interpolated between
    lengths that are under 2% apart.
    """
    counts = np.arange(1, len(values) + 1)
    if clusters is None and weights.equal:
        errors = pd.Series(values).expanding().std().to_numpy() / np.sqrt(counts)
        return np.where(np.isfinite(values).cumprod() > 0, errors, np.nan)

    def error(n: int) -> float:
        first = None if clusters is None else clusters[:n]
        if weights.equal:
            return standard_error(values[:n], first)
        # A ratio of two means over all the rows, since the strata's shares are those of all.
        among = counts <= n
        if n < 2 or not (share := weights.mean(among)):
            return math.nan
        mean = weights.mean(np.where(among, values, 0)) / share
        return standard_error(np.where(among, values - mean, 0) / share, clusters, weights)

    exact = np.unique(np.geomspace(1, len(values), 1000).round().astype(int))
    return np.interp(counts, exact, [error(n) for n in exact])


def mean_interval(
    values: Floats,
    clusters: Ints | None,
    span: tuple[float, float] | None,
    level: float = 0.95,
    *,
    weights: RowWeights = EQUAL_WEIGHTS,
    extremes: tuple[Any, Any] | None = None,
) -> tuple[float, float]:
    """A confidence interval for the population mean, which allows for rare extreme values.

    Args:
        values: One for each row.
        clusters: Each row's cluster, or None for independent rows.
        span: The least and the most that a row could have, if they are known. With both ends
            finite, each limit allows for one whole further row at that end. For values of two
            kinds, that is close to the Clopper–Pearson interval.
        level: The confidence.
        weights: How much each row counts.
        extremes: How low and how high that further row would be, if more is known of it than the
            span. Each is a number, or has one for a row like each of these.
    """
    if not np.isfinite(values).all():
        return math.nan, math.nan
    rows, mean = len(values), weights.mean(values)
    floor, ceiling = span or (-math.inf, math.inf)
    codes = None if clusters is None else pd.factorize(clusters)[0]
    if effective_units(rows, codes) == 1:
        return floor, ceiling
    bounded, centre = math.isfinite(ceiling - floor), weights.centre(values)
    low, high = extremes or ((floor, ceiling) if bounded else (centre, centre))
    extra_row = weights.apply(centre - low).max() / rows, weights.apply(high - centre).max() / rows
    influence = mean_influence(values, weights)
    if not bounded:
        extra_row = tuple(np.maximum(extra_row, _next_record(unit_influence(influence, codes))))
    down, up = interval_margins(influence, codes, level, extra_row, 1 if bounded else _PARTIAL_ROW)
    return float(np.clip(mean - down, floor, ceiling)), float(np.clip(mean + up, floor, ceiling))


def mean_influence(values: Floats, weights: RowWeights = EQUAL_WEIGHTS) -> Floats:
    """Each row's influence on the mean of ``values``."""
    return weights.influence((values - weights.mean(values)) * row_weight(len(values)))


def row_weight(rows: float) -> float:
    """The factor from a row's deviation to its influence on a mean: 1 / √(n (n − 1))."""
    return 1 / math.sqrt(rows * max(rows - 1, 1))


def influence_error(influence: Floats, clusters: Ints | None) -> float:
    """The standard error of a statistic, from each row's influence on it.

    Over clusters it is the jackknife estimate. The sandwich estimate agrees where the clusters are
    equal, and is too small where a few are large.
    """
    if clusters is not None and not clusters.any():
        return math.nan
    return float(np.linalg.norm(unit_influence(influence, clusters)))


def unit_influence(influence: Floats, clusters: Ints | None) -> Floats:
    """Each unit's influence, from how far the statistic moves when that unit is left out.

    A large cluster pulls the statistic towards itself, and so hides part of its own deviation.
    These jackknife weights restore that part.
    """
    if clusters is None:
        return influence
    sizes, rows = np.bincount(clusters), len(clusters)
    correction = math.sqrt((1 - 1 / len(sizes)) * (1 - 1 / rows))
    return np.asarray(np.bincount(clusters, influence) * correction / (1 - sizes / rows))


def effective_units(rows: int, clusters: Ints | None) -> float:
    """The effective number of equal units: (Σ size)² / Σ size² (Kish, 1965)."""
    return rows if clusters is None else float(rows**2 / np.sum(np.bincount(clusters) ** 2.0))


def student_factor(rows: int, clusters: Ints | None, level: float) -> float:
    """How many times wider Student's interval is than the normal one, on this many units."""
    freedom, tail = max(effective_units(rows, clusters) - 1, 1), (1 - level) / 2
    return float(special.stdtrit(freedom, tail) / special.ndtri(tail))


def interval_margins(
    influence: Floats,
    clusters: Ints | None,
    level: float,
    extra_row: tuple[float, float] | None = None,
    weight: float = _PARTIAL_ROW,
) -> tuple[float, float]:
    """How far a statistic's confidence interval reaches below and above its value.

    Each limit is a quantile of the Bayesian bootstrap (Rubin, 1981), widened by Student's factor.
    A sample may lack the rare rows that matter most, so each limit adds one extreme unit, as the
    gamma intervals of Fay and Feuer (1997) do for weighted sums of counts.

    Args:
        influence: Each row's influence on the statistic.
        clusters: Each row's cluster, or None for independent rows.
        level: The confidence.
        extra_row: How far down and up one more row could move the statistic; None if there is no
            bound. The added unit is never less extreme than one that was seen.
        weight: How much of that unit is added.
    """
    terms, z = unit_influence(influence, clusters), -special.ndtri((1 - level) / 2)
    down, up = extra_row or _next_record(terms)
    below, above = _upper_margin(-terms, down, weight, z), _upper_margin(terms, up, weight, z)
    factor = student_factor(len(influence), clusters, level)
    return factor * below, factor * above


def _next_record(terms: Floats) -> tuple[float, float]:
    return -_NEXT_RECORD * terms.min(), _NEXT_RECORD * terms.max()


def _upper_margin(terms: Floats, extra: float, weight: float, z: float) -> float:
    """The quantile Φ(z) of Σ Gamma(1) × term + Gamma(weight) × the extreme term.

    It is read from the shifted gamma distribution with the same first three moments.
    """
    extreme = max(terms.max(), extra, 0.0)
    scale = max(extreme, -terms.min())
    if scale == 0:
        return 0.0
    terms, extreme = terms / scale, extreme / scale
    squares = terms * terms
    sd = math.sqrt(squares.sum() + weight * extreme**2)
    skew = 2 * (squares @ terms + weight * extreme**3) / sd**3
    if abs(skew) > 1e-4:  # Below this the gamma is normal, and its shape would lose precision.
        shape, side = 4 / skew**2, math.copysign(1, skew)
        z = side * (special.gammaincinv(shape, special.ndtr(side * z)) - shape) / math.sqrt(shape)
    return float(scale * (weight * extreme + sd * z))


def effective_terms(terms: Floats) -> Floats:
    """How many equal terms carry a sum along the last axis (Kish, 1965), or NaN if all are 0."""
    return np.asarray(terms.sum(axis=-1) ** 2 / np.vecdot(terms, terms))

"""Outcomes in time: split an observed AR or random walk into rows, and find lagged inputs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from workbench.core.arrays import Floats

_LONGEST_LAG = 400  # A year of daily rows, and some more.
_ROWS_COMPARED = 500  # A budget of time: each column is compared at each likely lag.
_LEAST_ENTROPY = 14  # In nats, so that a match by luck has a chance of about one in a million.
_SCALES = (np.asarray, np.log, np.log1p, np.sqrt)  # On which people commonly enter a lag.
_LOCATION_POSITION = {"normal": 0, "t": 1, "cauchy": 0, "laplace": 0}


class SeriesRows(NamedTuple):
    """log p(yₜ | y₁ … yₜ₋₁) for each t, and that distribution, which is NaN until it starts."""

    terms: Any
    distribution: Any | None
    lags: tuple[int, ...]


def factorise_series(rv: Any, y: Any) -> SeriesRows | None:
    """An observed series as one-step-ahead densities, or None for any other variable."""
    if rv.ndim == 1 and isinstance(rv.owner.op, pm.AR.rv_type):
        return _autoregression(rv, y)
    if rv.ndim == 1 and isinstance(rv.owner.op, pm.RandomWalk.rv_type):
        return _random_walk(rv, y)
    return None


def _autoregression(rv: Any, y: Any) -> SeriesRows:
    rho, sigma, initial, *_ = rv.owner.inputs
    order, constant = rv.owner.op.ar_order, int(rv.owner.op.constant_term)
    lags = tuple(range(1, order + 1))
    mean = pt.add(*(rho[constant + lag - 1] * y[order - lag : -lag] for lag in lags))
    mean = mean + rho[0] if constant else mean
    first = pm.logp(initial, y[:order])
    if first.ndim == 0:
        first = pt.zeros(order)[0].set(first)
    terms = pt.concatenate([first, pm.logp(pm.Normal.dist(mean, sigma), y[order:])])
    return SeriesRows(terms, pm.Normal.dist(_pad_with_nan(order, mean), sigma), lags)


def _random_walk(rv: Any, y: Any) -> SeriesRows:
    initial, step, *_ = rv.owner.inputs
    terms = pt.concatenate([pm.logp(initial, y[:1]), pm.logp(step, y[1:] - y[:-1])])
    op = step.owner.op
    if op.name not in _LOCATION_POSITION:
        return SeriesRows(terms, None, (1,))
    parameters = [
        _pad_with_nan(1, x + y[:-1] if i == _LOCATION_POSITION[op.name] else pt.second(y[:-1], x))
        for i, x in enumerate(op.dist_params(step.owner))
    ]
    rng = step.owner.inputs[0]
    return SeriesRows(terms, op.make_node(rng, None, *parameters).default_output(), (1,))


def _pad_with_nan(rows: int, values: Any) -> Any:
    return pt.concatenate([np.full(rows, np.nan), values])


def find_lags(columns: Iterable[Floats], y: Floats) -> tuple[int, ...]:
    """The lags at which some input column repeats the outcome, perhaps on another scale."""
    found: set[int] = set()
    candidates = np.arange(1, min(_LONGEST_LAG, len(y) // 2) + 1)
    for column in columns:
        if _repeats(column, y):
            continue  # Both only rise, say, so every lag would match.
        likely = candidates[_moves_together(column, y, candidates)].tolist()
        found.update([lag for lag in likely if _repeats(column[lag:], y[:-lag])][:1])
    return tuple(sorted(found))


@np.errstate(invalid="ignore")  # A bound may be infinite.
def _moves_together(column: Floats, y: Floats, lags: Floats) -> Floats:
    """A quick sieve: at which lags the column mostly rises and falls with the outcome.

    It looks at 40 rows and asks for 60% agreement, a judgement: chance gives about half.
    """
    width = min(40, len(y) // 2)
    moves = np.sign(np.diff(column[lags[:, None] + np.arange(width)]))
    return np.asarray((moves == np.sign(np.diff(y[:width]))).sum(axis=1) > 0.6 * (width - 1))


def _repeats(column: Floats, earlier: Floats) -> bool:
    """Whether a column is a rising function of the earlier outcomes, in all or most rows."""
    column, earlier = column[:_ROWS_COMPARED], earlier[:_ROWS_COMPARED]
    _, ranks, counts = np.unique(earlier, return_inverse=True, return_counts=True)
    # The log of the number of distinct orders of these outcomes, roughly: is a match luck?
    if -(counts * np.log(counts / len(earlier))).sum() < _LEAST_ENTROPY:
        return False
    if np.array_equal(np.unique(column, return_inverse=True)[1], ranks):
        return True
    # In a panel, each unit's first rows look back to values that aren't among the outcomes.
    if counts.max() >= 0.3 * len(earlier):
        return False
    with np.errstate(all="ignore"):
        return any(_mostly_linear(column, scale(earlier)) for scale in _SCALES)


def _mostly_linear(column: Floats, earlier: Floats) -> bool:
    """Whether most rows (70%, to spare each unit's first rows) lie on one rising line."""
    slopes = np.diff(column) / np.diff(earlier)
    if not (slopes := slopes[np.isfinite(slopes)]).size or not (slope := np.median(slopes)) > 0:
        return False
    residuals = column - slope * earlier
    return bool((abs(residuals - np.nanmedian(residuals)) < 1e-5 * np.nanstd(column)).mean() > 0.7)

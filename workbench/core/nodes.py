"""Each row's predictive distribution as a table of outcomes and weights.

The density, averaged over every draw, is evaluated at a few knots, and its log is interpolated
between them. The knots double until the interpolation stops changing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.core.blocks import Block, Draws
from workbench.core.derived_laws import Exponentiated, PointMass
from workbench.core.law import NumberLaw
from workbench.core.quadrature import REACH, Axis, density_along
from workbench.core.roots import ROUNDING

CELLS = 2048
_KNOTS = (17, 33, 65, 129, 257, 513, 1025)
# The change in mass from one set of knots to the next. The later set's error is far smaller.
_SETTLED = 2e-4
_NEGLIGIBLE = 1e-17
_FLOOR = 1e-40
_EXACT_COUNTS = 100
_MOST_COUNTS = 4 * CELLS

type Density = Callable[[Floats, Any], Floats]


@dataclass(frozen=True, eq=False)
class Nodes:
    """Outcomes in rising order and their weights, both rows × nodes.

    ``simulated`` says that a density defeated the table, and outcomes were drawn from it.
    """

    values: Floats
    weights: Floats
    simulated: bool = False

    @cached_property
    def below(self) -> Floats:
        """The cumulative weights."""
        return np.cumsum(self.weights, axis=1)

    def rank(self, level: Any) -> Ints:
        """For each row, the position of the first node at which the weights reach a level."""
        short = self.below < np.reshape(level, (-1, 1)) * (1 - ROUNDING) * self.below[:, -1:]
        return np.asarray(short.sum(axis=1))

    def quantile(self, level: Any) -> Floats:
        return np.asarray(self.values[np.arange(len(self.values)), self.rank(level)])


def tabulated(block: Block) -> Nodes:
    """The mixture over a block's models and draws."""
    tables = []
    for part, law, share in zip(block.parts, block.laws, block.shares, strict=True):
        base = 1 / law.shape[0] if part.weights is None else part.weights
        for weight, leaf in law.leaves():
            weights = np.broadcast_to(base * weight * share, law.shape)
            if weights.any():
                tables.append(_leaf_table(leaf, weights))
    values = np.concatenate([table.values for table in tables], axis=1)
    weights = np.concatenate([table.weights for table in tables], axis=1)
    order = np.argsort(values, axis=1)
    values, weights = (np.take_along_axis(x, order, axis=1) for x in (values, weights))
    return Nodes(values, weights, any(table.simulated for table in tables))


def _leaf_table(law: NumberLaw, weights: Floats) -> Nodes:
    """One smooth, whole-numbered or point law, under weights that are draws × rows."""
    if isinstance(law, Exponentiated):
        logs = _leaf_table(law.law, weights)
        return replace(logs, values=np.exp(np.minimum(logs.values, 230)))
    mass = weights.sum(axis=0)
    if isinstance(law, PointMass):
        values = np.broadcast_to(law.value, weights.shape)
        constant = len(law.value) == 1 or (values == values[0]).all()
        return Nodes(values[:1].T, mass[:, None]) if constant else Nodes(values.T, weights.T)
    shape = weights.shape
    if law.shape != shape:
        law = law.mapped(lambda p: np.broadcast_to(p, shape + p.shape[2:]))
    part = Draws(law, (weights + 1e-300) / (mass + 1e-300 * len(weights)))
    table = (_count_table if law.support == "integer" else _smooth_table)(*_layout(part))
    if table is None:
        return Nodes(law.sample(np.random.default_rng(0)).T, weights.T, simulated=True)
    return Nodes(table.values, table.weights * (mass / table.weights.sum(axis=1))[:, None])


def _density_of(part: Draws) -> Density:
    """A function from outcomes (points × rows) to the mean density over the draws."""
    law: Any = part.law

    def at(y: Floats) -> Floats:
        values = np.einsum("dr,dr->r", np.exp(law.log_density(y)), part.weights)
        return np.asarray(
            values if np.isfinite(values).all() else part.average(density_along(law, y))
        )

    def density(points: Floats, slopes: Any) -> Floats:
        values = np.stack([at(y) for y in points]) * np.exp(slopes)
        return np.where(np.isfinite(values), values, 0)

    return density


def _layout(part: Draws) -> tuple[Density, Axis, Floats, Floats]:
    """The density, an axis for each row, and the stretch of it that holds the mass."""
    law: Any = part.law
    few = part.thinned(16)
    sketch: Any = few.law
    lower, upper = (np.broadcast_to(end, law.shape) for end in law.bounds())
    lower, upper = lower.min(axis=0), upper.max(axis=0)
    low, middle, high = (np.broadcast_to(mark, sketch.shape) for mark in sketch.landmarks())
    marks = (np.quantile(low, 0.2, axis=0), np.median(middle, 0), np.quantile(high, 0.8, axis=0))
    whole = law.support == "integer"
    if whole:
        lower, upper = lower - 1, upper + 1
        marks = (marks[0] - 0.5, marks[1], marks[2] + 0.5)
    axis = Axis.through(lower, upper, marks)
    probes = np.linspace(-REACH, REACH, 121)
    y, slopes = axis.at(probes[:, None])
    sketched = _density_of(few)(np.round(y) if whole else y, slopes)
    # A thin sample of the draws can miss the widest, so the last live probe gets a margin.
    live = sketched > _NEGLIGIBLE
    first, last = live.argmax(axis=0), len(probes) - 1 - live[::-1].argmax(axis=0)
    step = probes[1] - probes[0]
    return _density_of(part), axis, probes[first] - step, probes[last] + step


def _refinements(evaluate: Callable[[Floats], Floats]) -> Iterator[tuple[Floats, Floats]]:
    """Ever more knots on [0, 1], with a function's values there (knots × rows)."""
    values = evaluate(np.linspace(0, 1, _KNOTS[0])[:, None])
    yield np.linspace(0, 1, _KNOTS[0]), values
    for count in _KNOTS[1:]:
        knots, known = np.linspace(0, 1, count), values
        values = np.empty((count, known.shape[1]))
        values[::2], values[1::2] = known, evaluate(knots[1::2, None])
        yield knots, values


def _settled(tables: Iterator[Floats]) -> Floats | None:
    """For each row, the first of some tables of weights (nodes × rows) to match the one before."""
    previous = result = next(tables)
    done = np.zeros(previous.shape[1], bool)
    for weights in tables:
        result = np.where(done, result, weights)
        steady = np.abs(weights - previous).sum(axis=0) < _SETTLED
        done |= steady & (np.abs(weights.sum(axis=0) - 1) < _SETTLED)
        if done.all():
            return result
        previous = weights
    return None


def _smooth_table(density: Density, axis: Axis, start: Floats, stop: Floats) -> Nodes | None:
    span = stop - start
    weights = _settled(
        np.exp(np.minimum(_interpolation(len(knots)) @ np.log(values + _FLOOR), 50)) * span / CELLS
        for knots, values in _refinements(lambda u: density(*axis.at(start + u * span)))
    )
    if weights is None:
        return None
    values, _ = axis.at(start + _middles()[:, None] * span)
    return Nodes(np.clip(values, -1e150, 1e150).T, weights.T)


def _middles() -> Floats:
    return (np.arange(CELLS) + 0.5) / CELLS


@cache
def _interpolation(knots: int) -> Floats:
    """The matrix that takes values at even knots to a quintic spline at the cells' middles."""
    from scipy.interpolate import make_interp_spline

    return np.asarray(make_interp_spline(np.linspace(0, 1, knots), np.eye(knots), k=5)(_middles()))


def _count_table(density: Density, axis: Axis, start: Floats, stop: Floats) -> Nodes | None:
    def counts(u: Floats) -> Floats:
        y, _ = axis.at(start + u * (stop - start))
        return np.asarray(np.clip(np.round(y), axis.lower + 1, np.minimum(axis.upper - 1, 1e18)))

    first, last = counts(np.array([[0.0], [1.0]]))
    length = int((last - first).max()) + 1
    if length <= _MOST_COUNTS:
        values = first + np.arange(length)[:, None]
        widths = 1.0 * (values <= last)
    else:
        values = counts(np.linspace(0, 1, _MOST_COUNTS)[:, None])
        widths = np.gradient(np.vstack([first - 1, values, last + 1]), axis=0)[1:-1]
    if length <= _EXACT_COUNTS:
        exact = density(values, 0.0)
        weights = exact if (np.abs(exact.sum(axis=0) - 1) < 1e-6).all() else None
    else:
        values = np.minimum(values, last)
        weights = _settled(
            widths * _between_counts(counts(knots[:, None]), masses, values, axis)
            for knots, masses in _refinements(lambda u: density(counts(u), 0.0))
        )
    return None if weights is None else Nodes(values.T, weights.T)


def _between_counts(knots: Floats, masses: Floats, counts: Floats, axis: Axis) -> Floats:
    """The mass of each count, by a spline through the log masses at some of them."""
    from scipy.interpolate import make_interp_spline

    known, wanted, result = axis.position(knots), axis.position(counts), np.empty(counts.shape)
    for row in range(counts.shape[1]):
        x, kept = np.unique(known[:, row], return_index=True)
        spline = make_interp_spline(x, np.log(masses[kept, row] + _FLOOR), k=min(5, len(x) - 1))
        result[:, row] = np.exp(np.minimum(spline(wanted[:, row]), 0))
    return np.where(result > 10 * _FLOOR, result, 0)

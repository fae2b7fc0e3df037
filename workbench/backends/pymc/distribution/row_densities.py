"""A few training rows' likelihood as a function of their outcome, to find out what it is.

A hand-written ``logp`` declares neither its support, nor its point masses, nor whether it is of
counts, and need not be a density at all.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.scalar.math import GammaLn

from workbench.backends.pymc.distribution.nested import (
    all_distributions,
    scalar_parameters,
)
from workbench.backends.pymc.graph.batched_function import BatchedFunction
from workbench.backends.pymc.graph.model_graph import ModelGraph, rng_inputs
from workbench.backends.pymc.graph.numpy_program import evaluate
from workbench.backends.pymc.graph.row_selection import TrainingRows, as_measurable
from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.censoring import ABOVE, BELOW, EXACT
from workbench.numerics.integration.adaptive_quadrature import integrate
from workbench.numerics.integration.quadrature import AXIS_LIMIT, QuadratureAxis, is_jump
from workbench.parallel.graph_lock import GRAPH_LOCK

SPREAD_ROWS = 24  # A judgement: enough to size an effect that differs by row, in milliseconds.
_SUMMED_COUNTS = (
    1000  # Each side of the row's own. Further out, masses are smooth enough to integrate.
)
_MAGNITUDES = np.geomspace(1e-30, 1e30, 241)


def generic_point(graph: ModelGraph) -> Floats:
    """A point near PyMC's initial one, where no parameter is exactly 0 or 1."""
    steps = np.random.default_rng(0).uniform(0.1, 0.3, graph.dim)
    return np.asarray(graph.start + steps * graph.mask_without(graph.discrete))


def by_row(graph: ModelGraph, point: Floats, variables: list[Any], y: Floats) -> list[Floats]:
    """Each row's value of some parameters. Where a row has several outcomes, the first one's."""
    arrays = (np.broadcast_to(x, y.shape) for x in graph.at(point, *variables))
    return [np.asarray(x.reshape(len(y), -1)[:, 0], float) for x in arrays]


class RowDensities:
    """The density of ``rv`` at one ``point``, on some rows. Arrays are anything × those rows.

    The first ``SPREAD_ROWS`` are a random sample. The rest have an extreme outcome or parameter,
    or are the given ``rows``.

    Attributes:
        y: Their outcomes.
        least, most: The ends of a range that the support is sure to hold: the data's, less what
            lies beyond a parameter that bounds every row's outcome.
    """

    def __init__(
        self, graph: ModelGraph, rv: Any, observed: Floats, point: Floats, rows: Any = ()
    ) -> None:
        self._graph, self._rv, self._point, self._observed = graph, rv, point, observed
        y = np.asarray(observed.reshape(len(observed), -1)[:, 0], float)
        variables = [x for part in all_distributions(rv) for x in scalar_parameters(part)]
        parameters = by_row(graph, point, variables, observed)
        spread = np.random.default_rng(0).permutation(len(y))[:SPREAD_ROWS]
        extremes = [pick(x) for x in (y, *parameters) for pick in (np.argmin, np.argmax)]
        self.rows: Ints = np.array([*dict.fromkeys([*spread, *extremes, *rows])], "int64")
        self.y = y[self.rows]
        ones = np.ones(len(self.rows))
        below = [x[self.rows] for x in parameters if (x <= y).all()]
        above = [x[self.rows] for x in parameters if (x >= y).all()]
        self.least = np.max([y.min() * ones, *below], axis=0)
        self.most = np.min([y.max() * ones, *above], axis=0)
        values, counts = np.unique(y, return_counts=True)
        common = values[np.argsort(-counts)[:3]]
        self._landmarks = np.stack([self.y, *np.outer([0, 1, *common], ones), *below, *above])
        self._whole = bool((y == np.round(y)).all())
        self._selects, self._logp = False, self._build(pm.logp, select=False)
        whole = self.log_density(self.y)
        # Where a logp closes over a column, the rows can't be evaluated without all the others.
        with suppress(ValueError, IndexError, TypeError, AssertionError):
            selected = self._build(pm.logp, select=True)
            if np.allclose(self._evaluate(selected, self.y), whole):
                self._selects, self._logp = True, selected

    def log_density(self, y: Floats) -> Floats:
        """What ``logp`` gives, with −inf for NaN."""
        values = self._evaluate(self._logp, y)
        return np.where(np.isnan(values), -np.inf, values)

    def cdf(self, y: Floats) -> Floats | None:
        """What ``logcdf`` says, or None without one."""
        try:
            return np.exp(self._evaluate(self._build(pm.logcdf, self._selects), y))
        except Exception:  # There is none, or the user's fails.
            return None

    def sample(self, count: int, rows: Ints) -> Floats | None:
        """Simulated outcomes of the rows at some positions, or None if there is no way to any."""
        graph, repeated = self._graph, np.tile(self.rows[rows], count)
        with GRAPH_LOCK:
            rv = TrainingRows(graph, pt.constant(repeated)).take(self._rv)
        values = zip(graph.values, graph.split(self._point[None]), strict=True)
        known = graph.data_values | {variable: x[0] for variable, x in values}
        known |= dict.fromkeys(rng_inputs([rv]), np.random.default_rng(0))
        try:
            drawn = np.asarray(evaluate([rv], known)[0], float)
            return drawn.reshape(count, len(rows), -1)[..., 0]
        except Exception:  # The user's code can raise anything. A prediction will show it.
            return None

    @cached_property
    def is_count(self) -> bool:
        """Whether the outcome is a whole number, whatever its dtype."""
        if not self._rv.dtype.startswith("float"):
            return True
        if not self._whole:
            return False
        if (drawn := self.sample(10, np.arange(len(self.rows)))) is not None:
            return bool((drawn == np.round(drawn)).all())
        if self._has_factorial:
            return True

        def has_mass_one(starts: list[float], whole: bool) -> bool:
            parts = self._mass(np.outer([*starts, np.inf], np.ones(len(self.rows))), whole)[0]
            return bool((np.abs(parts[::-1].cumsum(axis=0) - 1) < 1e-3).all(axis=1).any())

        return has_mass_one([-np.inf, -1, 0], True) and not has_mass_one([-np.inf, 0], False)

    def is_point_mass(self, y: Floats) -> Bools:
        """Whether the density jumps to a probability at y, coming from inside the data's range."""
        at, before, after = (self.log_density(np.nextafter(y, x)) for x in (y, -np.inf, np.inf))
        from_below = is_jump(at, before) | ((y <= self.least) & (y < self.most))
        from_above = is_jump(at, after) | ((y >= self.most) & (y > self.least))
        return np.asarray(np.isfinite(at) & (at <= 0) & from_below & from_above)

    def censored_sides(self) -> Ints:
        """``ABOVE`` where the supposed density is a survival function, and ``BELOW`` for a cdf."""
        sides = np.full(len(self.rows), EXACT)
        for grid in (_MAGNITUDES, np.concatenate([-_MAGNITUDES[::-1], _MAGNITUDES])):
            values = np.exp(np.minimum(self.log_density(grid[:, None] + 0 * self.y), 1))
            # A formula that overflows far out says nothing there.
            for side, ordered in ((ABOVE, values), (BELOW, values[::-1])):
                ordered = np.where(np.maximum.accumulate(ordered) > 0, ordered, 1)
                falls = (np.diff(ordered, axis=0) < 1e-9).all(axis=0) & (ordered[-1] < 0.99)
                plateau = (np.abs(values - 1) < 1e-3).sum(axis=0) > 20
                sides = np.where(falls & plateau & (sides == EXACT), side, sides)
        return sides

    def mass_between(self, cuts: Floats) -> tuple[Floats, Floats]:
        """The mass above each cut and up to the next, and how far off that may be."""
        return self._mass(cuts, self.is_count)

    def _mass(self, cuts: Floats, whole: bool) -> tuple[Floats, Floats]:
        if whole:
            cuts = np.floor(cuts) + 0.5
            points = self.y + np.arange(-_SUMMED_COUNTS, _SUMMED_COUNTS + 1)[:, None]
            marks, is_mass = points[[0, -1]] + [[-0.5], [0.5]], np.ones(points.shape, bool)
        else:
            marks = points = np.sort(self._landmarks, axis=0)
            is_mass = self.is_point_mass(points) & (np.diff(points, axis=0, prepend=np.nan) != 0)
        edges = np.sort(np.vstack([cuts, marks]), axis=0)
        values, errors = self._integrate(edges, whole)
        if whole:
            values, errors = np.where(
                np.abs(edges[1:] - 0.25 - self.y) < _SUMMED_COUNTS + 0.5, 0, [values, errors]
            )
        masses = np.where(is_mass, np.exp(np.minimum(self.log_density(points), 50)), 0)

        def within(amounts: Floats, ends: Floats) -> Floats:
            inside = (ends > cuts[:-1, None]) & (ends <= cuts[1:, None])
            return np.asarray((inside * amounts).sum(axis=1))

        return within(values, edges[1:]) + within(masses, points), within(errors, edges[1:])

    def _integrate(self, edges: Floats, whole: bool) -> tuple[Floats, Floats]:
        """The integral between neighbouring edges, by a rule that crowds at both, and its error."""
        axis = QuadratureAxis(edges[:-1], edges[1:])

        def density(y: Floats, log_width: Floats) -> Floats:
            logs = self.log_density(np.round(y) if whole else y) + log_width
            return np.asarray(np.nan_to_num(np.exp(np.minimum(logs, 50))))

        steps = np.linspace(-AXIS_LIMIT, AXIS_LIMIT, 17)[:, None, None] + np.zeros(axis.lower.shape)
        panels = integrate(lambda v: density(*axis.outcome(v)), steps, 1e-4)
        # Where a density is infinite at an edge, mass lies nearer to it than any other number does.
        ends = np.stack(
            [np.nextafter(axis.lower, axis.upper), np.nextafter(axis.upper, axis.lower)]
        )
        gaps = np.where(np.isfinite([axis.lower, axis.upper]), np.spacing(np.abs(ends)), 0)
        hidden = 100 * density(ends, np.log(gaps)).sum(axis=0)
        return panels.value.sum(axis=0), panels.error.sum(axis=0) + hidden

    def _build(self, function: Any, select: bool) -> BatchedFunction:
        graph, rv, rows = self._graph, self._rv, pt.lvector("rows")
        with GRAPH_LOCK:
            y = pt.tensor(shape=(None, *[1] * (rv.ndim - 1)))
            if select:
                rv, at = TrainingRows(graph, rows).take(rv), y
            else:
                at = pt.constant(self._observed.astype(float))[rows].set(y)
            terms = function(as_measurable(rv), at.astype(rv.dtype))
            if function is pm.logp:
                factorials = (x for x in ancestors([terms]) if _is_log_gamma(x))
                self._has_factorial = any(y in ancestors([x]) for x in factorials)
            terms = terms if select else terms[rows]
        return BatchedFunction([y], [rows, *graph.values], [terms], graph.data_values)

    def _evaluate(self, function: BatchedFunction, y: Floats) -> Floats:
        flat = y.reshape(-1, len(self.rows), *[1] * (self._rv.ndim - 1))
        values = (x[0] for x in self._graph.split(self._point[None]))
        [terms] = function(flat, self.rows, *values)
        terms = np.broadcast_to(terms, (len(flat), len(self.rows), *terms.shape[2:]))
        return np.asarray(terms.reshape(len(flat), len(self.rows), -1)[..., 0].reshape(y.shape))


def row_densities(
    graph: ModelGraph, rv: Any, observed: Floats, point: Floats, rows: Any = ()
) -> RowDensities | None:
    """None where the rows have no densities of their own, as when a ``logp`` ties them together."""
    try:
        found = RowDensities(graph, rv, observed, point, rows)
        found.log_density(np.array([-np.inf, -1e30, -1, 0, 1e30, np.inf])[:, None] + found.y * 0)
        alone = np.eye(len(found.y), dtype=bool)
        moved = found.log_density(np.where(alone, np.roll(found.y, 1), found.y))
        return found if (np.isclose(moved, found.log_density(found.y)) | alone).all() else None
    except Exception:  # The user's code can raise anything, and this check must not stop a fit.
        return None


def _is_log_gamma(variable: Any) -> bool:
    return isinstance(getattr(variable.owner and variable.owner.op, "scalar_op", None), GammaLn)

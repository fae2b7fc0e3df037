"""Tell censoring that was written from the outcomes from limits that were known beforehand.

A bound of ``where(censored, y, inf)``, or an event indicator, gives a row's outcome away. So
predictions leave it out, and are of the uncensored outcome. Any other limit is part of the outcome.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from workbench.backends.pymc.distribution.nested import (
    all_distributions,
    has_written_logp,
    is_custom,
    replace_parameters,
    scalar_parameters,
)
from workbench.backends.pymc.distribution.row_densities import by_row, generic_point, row_densities
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.backends.pymc.graph.op_types import CensoredRV
from workbench.core.arrays import Floats, Ints
from workbench.core.censoring import ABOVE, BELOW, EXACT, MOST_STATUS_CODES, Censoring

_ROWS_FOR_A_STATUS = 12  # So many are alike by chance about once in a few thousand.
_RISING_BY_CHANCE = 7  # More limits than this follow the outcomes' order under once in 40,000.


@dataclass(frozen=True, eq=False)
class CensoredLikelihood:
    """How a likelihood censors its rows.

    Attributes:
        predicted: The distribution to predict from, which reads nothing that the outcomes set.
        sides: The side of each row's recorded value on which its outcome lies.
        from_outcomes: Whether the outcomes set a bound or a status.
        has_limits: Whether the predictions stop at a limit.
        limits_vary: Whether that limit differs by row.
    """

    predicted: Any
    sides: Ints
    from_outcomes: bool = False
    has_limits: bool = False
    limits_vary: bool = False

    def of_outcome(self, values: Floats, rows: pd.DataFrame | None) -> Censoring | None:
        """What those who score predictions must know. ``values`` are on the original scale."""
        if not (self.from_outcomes or self.limits_vary) or not self.sides.any():
            return None
        return Censoring.of_training_rows(values.ravel(), self.sides, rows, not self.from_outcomes)


@np.errstate(all="ignore")
def read_censoring(graph: ModelGraph, rv: Any, observed: Floats) -> CensoredLikelihood:
    """Find the censoring in the distribution ``rv`` of some observed values, if there is any."""
    y = np.asarray(observed, float).ravel()
    sides, known = np.full(len(y), EXACT), np.full(len(y), EXACT)
    if rv.owner.op.ndim_supp or not rv.ndim or len(y) != len(observed):
        return CensoredLikelihood(rv, sides)
    new, has_limits, vary = {}, False, False
    for variable, limit, side in _limits(graph, rv, observed):
        at_limit = limit == y
        if _is_set_from_outcomes(side * limit, side * y):
            new[variable], sides[at_limit] = _constant(side * np.inf, variable), side
        else:
            has_limits |= bool(np.isfinite(limit).any())
            if (limit != limit[0]).any():
                vary, known[at_limit] = True, side
    if not new and has_written_logp(rv) and (status := _find_status(graph, rv, observed)):
        variable, seen, sides = status
        new[variable] = _constant(seen, variable).astype(variable.dtype)
    if not new:
        return CensoredLikelihood(rv, known, False, has_limits, vary)
    return CensoredLikelihood(
        _without_open_limits(replace_parameters(rv, new)), sides, True, has_limits, vary
    )


def _limits(graph: ModelGraph, rv: Any, observed: Floats) -> list[tuple[Any, Floats, int]]:
    """Each censoring limit that is data: its graph, its value in each row, and its side."""
    y, found = observed.ravel(), []
    for part in all_distributions(rv):
        if isinstance(part.owner.op, CensoredRV):
            for variable, side in zip(part.owner.inputs[1:], (BELOW, ABOVE), strict=True):
                if graph.is_data(variable) and variable.ndim <= observed.ndim:
                    [values] = by_row(graph, graph.start, [variable], observed)
                    found.append((variable, values, side))
    for variable, values in _custom_inputs(graph, rv, observed).items():
        for side in (BELOW, ABOVE):
            bounds = (values == y).any() and (side * (values - y) >= 0).all()
            if bounds and _only_censors(graph, rv, observed, variable, side, values != y):
                found.append((variable, values, side))
    return found


def _custom_inputs(graph: ModelGraph, rv: Any, observed: Floats) -> dict[Any, Floats]:
    """The parameters of a custom distribution that are data, with their value in each row."""
    parts = filter(is_custom, all_distributions(rv))
    found = [x for part in parts for x in scalar_parameters(part) if graph.is_data(x)]
    found = [x for x in found if x.ndim <= observed.ndim]
    return dict(zip(found, by_row(graph, graph.start, found, observed), strict=True))


def _only_censors(
    graph: ModelGraph, rv: Any, observed: Floats, variable: Any, side: int, inside: Any
) -> bool:
    """Whether a bound leaves the density ``inside`` it alone, as a number of trials does not."""
    opened = replace_parameters(rv, {variable: _constant(side * np.inf, variable)})
    rows, point = np.flatnonzero(inside)[:_ROWS_FOR_A_STATUS], generic_point(graph)
    before, after = (row_densities(graph, x, observed, point, rows) for x in (rv, opened))
    if before is None or after is None or not len(rows):
        return False
    logs = [x.log_density(x.y)[pd.Index(x.rows).get_indexer(rows)] for x in (before, after)]
    return bool(np.allclose(*logs))


def _is_set_from_outcomes(upper: Floats, y: Floats) -> bool:
    """Whether an upper limit was written to fit the outcomes.

    One that was known beforehand also hangs over some rows that end below it. One that wasn't is
    out of reach in all of those: beyond the data, or a step above the row's own outcome.
    """
    censored = upper == y
    if not censored.any() or (upper == upper[0]).all():
        return False
    free = upper[~censored][np.lexsort((upper[~censored], y[~censored]))]
    distinct = len(np.unique(free))
    rising = distinct > _RISING_BY_CHANCE and (free[1:] >= free[:-1]).all()
    return bool(distinct < 2 or rising or free.min() >= y.max())


def _find_status(graph: ModelGraph, rv: Any, observed: Floats) -> tuple[Any, float, Ints] | None:
    """An input on which a ``logp`` switches to the survival function or the cdf.

    The result has its graph, its value where the outcome was seen, and each row's side.
    """
    for variable, values in _custom_inputs(graph, rv, observed).items():
        levels, codes = np.unique(values, return_inverse=True)
        if not 1 < len(levels) <= MOST_STATUS_CODES:
            continue
        order = np.random.default_rng(0).permutation(len(codes))
        rows = [
            i for k in range(len(levels)) for i in order[codes[order] == k][:_ROWS_FOR_A_STATUS]
        ]
        if (densities := row_densities(graph, rv, observed, generic_point(graph), rows)) is None:
            return None
        found, meanings = densities.censored_sides(), np.full(len(levels), EXACT)
        meanings[codes[densities.rows]] = found
        if (
            meanings.any()
            and EXACT in meanings
            and (meanings[codes[densities.rows]] == found).all()
        ):
            return variable, levels[meanings == EXACT][0], meanings[codes]
    return None


def _constant(value: float, like: Any) -> Any:
    return pt.constant(np.full([1] * like.ndim, value, float))


def _without_open_limits(rv: Any) -> Any:
    """What a distribution censors, if both of its limits are open."""
    if not isinstance(rv.owner.op, CensoredRV):
        return rv
    base, *limits = rv.owner.inputs
    return base if all(np.isinf(getattr(x, "data", 0)).all() for x in limits) else rv

"""Each posterior draw's expectation of values that are constant in a few cells of the outcome."""

from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench.distributions.density_table import DensityTable
from workbench.distributions.derived import Exponentiated

# A judgement: far below the sampling error of the few hundred draws that these serve.
_LOST_MASS = 1e-3


def cell_expectations(dist: Any, cuts: Floats, outer: int, values: Floats) -> Floats:
    """Rows × quantities × draws, from their ``values`` in each cell: rows × quantities × cells.

    Each cell ends at a cut (cuts × rows), and one lies beyond. The first and last ``outer`` cuts
    make no cells. They only divide the two tails, for a Gauss rule that costs far less than a cdf.
    The cdf takes over in a row where the rule loses mass.
    """
    if len(parts := dist.mixture_parts()) > 1:
        each = (np.atleast_2d(w).T[:, None] * _of_part(x, cuts, outer, values) for w, x in parts)
        return np.asarray(sum(each))
    return _of_part(dist, cuts, outer, values)


def _of_part(dist: Any, cuts: Floats, outer: int, values: Floats) -> Floats:
    with_mass = np.concatenate([np.ones_like(values[:, :1]), values], axis=1)
    if (found := _by_gauss_rule(dist, cuts, outer, with_mass)) is None:
        return _by_cdf(dist, cuts[outer:-outer], values)
    if len(rows := np.flatnonzero(~(np.abs(found[:, 0] - 1).max(axis=1) < _LOST_MASS))):
        own = dist.map_parameters(lambda x: x[:, rows] if x.shape[1] > 1 else x)
        found[rows, 1:] = _by_cdf(own, cuts[outer:-outer, rows], values[rows])
    return found[:, 1:]


def _by_cdf(dist: Any, cuts: Floats, values: Floats) -> Floats:
    cdf = np.stack([dist.cdf(cut).T for cut in cuts], axis=1)
    return np.asarray(values @ np.diff(cdf, axis=1, prepend=0, append=1).clip(0))


def _by_gauss_rule(dist: Any, cuts: Floats, outer: int, values: Floats) -> Floats | None:
    """By the two-point rule, which for counts is that for a sum over a run of whole numbers."""
    if isinstance(dist, Exponentiated):
        return _by_gauss_rule(dist.dist, np.log(np.maximum(cuts, 1e-300)), outer, values)
    if dist.shape[1] != cuts.shape[1] or (table := DensityTable.of(dist)) is None:
        return None
    whole = dist.support == "integer"
    ends = np.maximum(np.floor(cuts.T) if whole else cuts.T, dist.bounds()[0] - whole)
    if whole:
        ends[:, 0] = np.maximum(ends[:, 0] - 1, -1)
    width = np.diff(ends)
    middle, reach = ends[:, 1:] - (width - whole) / 2, np.sqrt((width**2 - whole).clip(0) / 12)
    # An empty cell may lie where there is no density.
    middle = np.where(width > 0, middle, ends[:, -1:])
    weights = np.pad(values, ((0, 0), (0, 0), (outer - 1,) * 2), mode="edge") * width[:, None] / 2
    return table.integrate(np.hstack([middle - reach, middle + reach]), np.tile(weights, 2))

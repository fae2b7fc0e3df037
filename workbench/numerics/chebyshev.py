"""Evaluate a costly cdf on thousands of draws, by Chebyshev interpolation from a small grid.

A row's draws fill a small box of parameter values, over which a polynomial of low degree matches
the cdf to about ten digits.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from workbench.core.arrays import Bools, Floats

# For each axis, and then for the rows that need more. Too few only leaves more to the exact way.
_POINTS = (14, 24)
_TOLERANCE = 1e-9  # Relative to the smaller tail: far below any Monte Carlo error.
_CACHED = 2**14  # As measured: the arrays for so many values stay in a core's cache.


def interpolate_over_draws(
    probability: Callable[..., Floats], shape: Floats, x: Floats, *by_row: Floats
) -> Floats:
    """Evaluate ``probability(shape, x, *by_row)``, for ``shape`` > 0 and ``x`` of draws × rows.

    It is interpolated if ``shape`` is the same for all rows and ``by_row`` for all draws. It is
    computed exactly otherwise, and in any row whose Chebyshev series has not converged.
    """
    fixed = [np.atleast_2d(values) for values in by_row]
    suitable = x.ndim == 2 and len(x) >= 2 * _POINTS[0] ** 2 and (shape == shape[:, :1]).all()
    if not suitable or any(values.shape not in ((1, 1), (1, x.shape[1])) for values in fixed):
        return np.asarray(probability(shape, x, *by_row))
    shape, fixed = shape[:, :1], [np.broadcast_to(values, (1, x.shape[1])) for values in fixed]
    result, left = _interpolate(probability, _POINTS[0], shape, x, fixed)
    if left.any() and len(x) >= 2 * _POINTS[1] ** 2:
        own = [values[:, left] for values in fixed]
        result[:, left], left[left] = _interpolate(probability, _POINTS[1], shape, x[:, left], own)
    if left.any():
        result[:, left] = probability(shape, x[:, left], *(values[:, left] for values in fixed))
    return np.asarray(result.clip(0, 1, out=result))


@np.errstate(all="ignore")
def _interpolate(
    probability: Callable[..., Floats], points: int, shape: Floats, x: Floats, fixed: list[Floats]
) -> tuple[Floats, Bools]:
    """The series of so many terms on each axis, and the rows in which it has not converged."""
    nodes, fit = chebyshev_fit(points)
    u, shapes = _to_unit_interval(np.log(shape), nodes)
    v, xs = _to_unit_interval(x, nodes)
    grid = probability(np.exp(shapes)[:, None], xs[None], *fixed)
    terms = np.einsum("ia,jb,abr->jir", fit, fit, grid, optimize=True).copy()
    basis = np.broadcast_to(chebyshev.chebvander(u[:, 0], points - 1), (len(x), points))
    pieces = (np.array_split(y, min(len(x), 1 + x.size // _CACHED)) for y in (basis, v))
    result = np.concatenate(
        [_clenshaw_sum(terms, b.copy(), w) for b, w in zip(*pieces, strict=True)]
    )
    error = np.abs(terms[-1]).sum(axis=0) + np.abs(terms[:, -1]).sum(axis=0)
    return result, ~(error <= _TOLERANCE * np.minimum(result, 1 - result).mean(axis=0))


@cache
def chebyshev_fit(points: int) -> tuple[Floats, Floats]:
    """So many Chebyshev points, and the matrix that takes values there to a series' terms."""
    nodes = chebyshev.chebpts1(points)
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, points - 1))


def _to_unit_interval(values: Floats, nodes: Floats) -> tuple[Floats, Floats]:
    """Each column mapped onto [−1, 1], and the nodes mapped back."""
    low, high = values.min(axis=0), values.max(axis=0)
    centre, half = (low + high) / 2, (high - low) / 2
    return (values - centre) / np.where(half > 0, half, 1), centre + half * nodes[:, None]


def _clenshaw_sum(terms: Floats, basis: Floats, v: Floats) -> Floats:
    """Sum a Chebyshev series in v, whose coefficients are series in the shape (Clenshaw, 1955)."""
    last, before, twice = np.zeros(v.shape), np.zeros(v.shape), 2 * v
    for term in terms[:0:-1]:
        np.subtract(basis @ term, before, out=before)
        before += twice * last
        last, before = before, last
    return np.asarray(basis @ terms[0] + v * last - before)

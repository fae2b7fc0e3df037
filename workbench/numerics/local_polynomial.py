"""Interpolate many curves at once, each on its own uneven knots."""

import numpy as np

from workbench.core.arrays import Floats

_POINTS = 8  # A judgement: about as close as a quintic spline where the knots are dense.


def interpolate_locally(knots: Floats, values: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """The polynomial through the eight knots around each wanted point, and its rough error.

    Arrays are points × curves, and knots rise but may repeat. The polynomial is in Newton's form,
    whose last two terms measure the error. A curve with fewer than eight distinct knots gets NaN.
    """
    distinct = np.diff(knots, axis=0, prepend=-np.inf) > 0
    order, curves = np.argsort(~distinct, axis=0, kind="stable"), np.arange(knots.shape[1])
    knots, values = np.where(distinct, knots, np.inf)[order, curves], values[order, curves]
    above = np.array([x.searchsorted(y) for x, y in zip(knots.T, wanted.T, strict=True)]).T
    count = distinct.sum(axis=0)
    first = np.minimum(above - _POINTS // 2, count - _POINTS).clip(0) * len(curves) + curves
    result, product = values.take(first), np.ones(wanted.shape)
    term = result
    for degree in range(1, _POINTS):
        values = (values[1:] - values[:-1]) / (knots[degree:] - knots[:-degree])
        product *= wanted - knots[degree - 1 :].take(first)
        before, term = term, product * values.take(first)
        result += term
    return np.where(count >= _POINTS, result, np.nan), np.abs(term) + np.abs(before) / 8

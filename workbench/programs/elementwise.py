"""The elementwise functions that NumPy and SciPy lack, or do too slowly."""

from collections.abc import Collection
from functools import partial, reduce

import numpy as np
from scipy import special

from workbench.core.arrays import Floats
from workbench.numerics.exponential import FASTEST_EXP
from workbench.programs.points import Step


def fold(*values: Floats, function: Step, **out: Floats | None) -> Floats:
    """A function of two values, such as a sum, applied to more."""
    return reduce(partial(function, **out), values)


def promote(
    *values: Floats, function: Step, positions: Collection[int], dtype: str, **out: Floats | None
) -> Floats:
    """A function, with the values at some positions first cast to its own dtype."""
    cast = (np.asarray(x, dtype) if i in positions else x for i, x in enumerate(values))
    result: Floats = function(*cast, **out)
    return result


def cast(x: Floats, *, dtype: str) -> Floats:
    """The value as another dtype."""
    return np.asarray(x, dtype)


def squared(x: Floats, two: Floats) -> Floats:
    """x², far faster than by ``np.power``."""
    return np.square(x)


def second(shape: Floats, value: Floats) -> Floats:
    """The second value, broadcast against the first."""
    return _broadcast(value, shape)


def trigamma(x: Floats) -> Floats:
    """The second derivative of log Γ."""
    return np.asarray(special.zeta(2, x))


def switch(condition: Floats, yes: Floats, no: Floats) -> Floats:
    # Most switches guard against invalid parameters, and pass everything.
    if np.all(condition):
        return _broadcast(yes, condition, no)
    return np.where(condition, yes, no) if np.any(condition) else _broadcast(no, condition, yes)


def _broadcast(value: Floats, *others: Floats) -> Floats:
    """The value, in the shape that it would have in arithmetic with the others."""
    shape = np.broadcast(value, *others).shape
    return value if np.shape(value) == shape else np.broadcast_to(value, shape)


# This and sigmoid are several times faster than logaddexp and expit, which don't use SIMD.
def softplus(x: Floats) -> Floats:
    work = np.asarray(np.exp(x))
    work += 1.0
    np.log(work, out=work)
    # log is three times as fast as log1p, and good to 13 digits but at these extremes.
    extreme = (x < -7) | (x > 700)
    if np.any(extreme):
        far = np.asarray(x)[extreme]
        work[extreme] = np.maximum(far, 0) + np.log1p(np.exp(-np.abs(far)))
    return work


def sigmoid(x: Floats, out: Floats | None = None) -> Floats:
    scale, exp = FASTEST_EXP
    work = np.asarray(np.multiply(x, -scale, out=out))
    exp(work, out=work)
    work += 1.0
    return np.divide(1.0, work, out=work)  # As measured, twice as fast as reciprocal.


def clip(x: Floats, low: Floats, high: Floats) -> Floats:
    """Unlike NumPy's, the lower bound wins where they cross: PyMC censors by clip(x, low, x)."""
    return np.where(x < low, low, np.where(x > high, high, x))


def log1mexp(x: Floats) -> Floats:
    """log(1 − eˣ), with the switch at −log 2 of Mächler (2012)."""
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))

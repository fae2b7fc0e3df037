"""Bases for polynomials and splines. None holds the constant, which the intercept supplies."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import BSpline, CubicSpline

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError


def recurrence(x: Floats, degree: int) -> Floats:
    """The (a, b) of each step b·pₖ₊₁ = (x − a)·pₖ − b′·pₖ₋₁, orthonormal over ``x``."""
    steps = np.ones((degree, 2))
    for k in range(degree):
        latest = polynomials(steps[:k], x)[:, -1] if k else 1.0
        steps[k, 0] = np.mean(x * latest**2)
        steps[k, 1] = polynomials(steps[: k + 1], x)[:, -1].std()
    return steps


def polynomials(steps: Floats, x: Floats) -> Floats:
    columns, before = [np.zeros_like(x), np.ones_like(x)], 0.0
    for a, b in steps:
        columns.append(((x - a) * columns[-1] - before * columns[-2]) / b)
        before = b
    return np.column_stack(columns[2:])


def quantile_knots(x: Floats, distinct: Floats, inner: int) -> Floats:
    """The ends and evenly spaced quantiles; those of the distinct values if ties join knots."""
    shares = np.linspace(0, 1, inner + 2)
    knots = np.quantile(x, shares)
    return np.asarray(knots if (np.diff(knots) > 0).all() else np.quantile(distinct, shares))


def spline(knots: Floats, degree: int | None) -> Callable[[Floats], Floats]:
    """B-splines of a degree, or natural cubic splines. Both go on straight past the ends."""
    low, width = knots[0], knots[-1] - knots[0]
    unit = (knots - low) / width
    if degree is None:
        curve = CubicSpline(unit, np.eye(len(unit))[:, 1:], bc_type="natural")
    else:
        heights = np.eye(len(unit) + degree - 1)[:, 1:]
        curve = BSpline(np.pad(unit, degree, mode="edge"), heights, degree)

    def basis(x: Floats) -> Floats:
        place = (x - low) / width
        inside = np.clip(place, 0, 1)
        columns, beyond = curve(inside), place != inside
        columns[beyond] += (place - inside)[beyond, None] * curve(inside[beyond], 1)
        return np.asarray(columns)

    return basis


def whitening(columns: Floats, name: str) -> Floats:
    """The matrix that makes the columns uncorrelated, each of variance 1."""
    covariance = np.atleast_2d(np.cov(columns, rowvar=False, bias=True))
    if np.linalg.cond(covariance) > 1e12:
        raise WorkbenchError(f"{name} has too few values between its knots: use fewer knots.")
    return np.linalg.inv(np.linalg.cholesky(covariance)).T

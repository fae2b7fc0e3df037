"""Basis functions for polynomials and splines. All leave the constant to the intercept."""

from collections.abc import Callable

import numpy as np
import scipy

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError


def fit_recurrence(x: Floats, degree: int) -> Floats:
    """The coefficients that define polynomials orthonormal over ``x`` (Forsythe, 1957).

    Each row holds the (a, b) of one step b·pₖ₊₁ = (x − a)·pₖ − b′·pₖ₋₁, where b′ is the b before.
    """
    steps = np.ones((degree, 2))
    for k in range(degree):
        latest = polynomial_basis(steps[:k], x)[:, -1] if k else 1.0
        steps[k, 0] = np.mean(x * latest**2)
        steps[k, 1] = polynomial_basis(steps[: k + 1], x)[:, -1].std()
    return steps


def polynomial_basis(steps: Floats, x: Floats) -> Floats:
    """The polynomials of degree 1 and up at ``x``, from the steps of ``fit_recurrence``."""
    columns, before = [np.zeros_like(x), np.ones_like(x)], 0.0
    for a, b in steps:
        columns.append(((x - a) * columns[-1] - before * columns[-2]) / b)
        before = b
    return np.column_stack(columns[2:])


def quantile_knots(x: Floats, distinct: Floats, inner: int) -> Floats:
    """Knots at the ends of ``x`` and at ``inner`` evenly spaced quantiles.

    If ties would make two knots equal, the quantiles are of the ``distinct`` values instead.
    """
    shares = np.linspace(0, 1, inner + 2)
    knots = np.quantile(x, shares)
    return np.asarray(knots if (np.diff(knots) > 0).all() else np.quantile(distinct, shares))


def spline_basis(knots: Floats, degree: int | None) -> Callable[[Floats], Floats]:
    """The function from x to B-splines of ``degree``, or with None, to natural cubic splines.

    Both continue in a straight line past the outer knots.
    """
    low, width = knots[0], knots[-1] - knots[0]
    unit = (knots - low) / width
    if degree is None:
        curve = scipy.interpolate.CubicSpline(unit, np.eye(len(unit))[:, 1:], bc_type="natural")
    else:
        heights = np.eye(len(unit) + degree - 1)[:, 1:]
        curve = scipy.interpolate.BSpline(np.pad(unit, degree, mode="edge"), heights, degree)

    def basis(x: Floats) -> Floats:
        place = (x - low) / width
        inside = np.clip(place, 0, 1)
        columns, beyond = curve(inside), place != inside
        columns[beyond] += (place - inside)[beyond, None] * curve(inside[beyond], 1)
        return np.asarray(columns)

    return basis


def smooth_knots(distinct: Floats, most: int) -> Floats:
    """Up to ``most`` knots, at evenly spaced quantiles of the ``distinct`` values."""
    low, width = distinct[0], np.ptp(distinct)
    places = np.unique(np.round((distinct - low) / width, 7))  # Nearer values differ by rounding.
    shares = np.linspace(0, 1, min(most, len(places)))
    return np.asarray(low + width * np.quantile(places, shares))


def smooth_basis(knots: Floats, weights: Floats) -> Callable[[Floats], Floats]:
    """The function from x to sums, with these ``weights``, of a constant and natural splines."""
    splines = spline_basis(knots, None)
    return lambda x: weights[0] + splines(x) @ weights[1:]


def fit_smooth(x: Floats, knots: Floats) -> tuple[Floats, Floats]:
    """The weights of ``smooth_basis`` that make the penalty ∫ f″² diagonal, and each column's sd.

    The first column is x less its mean. The others are ever wigglier, have variance 1, and are
    uncorrelated with all before them (the Demmler–Reinsch basis). The penalty is then a prior of
    independent normals, whose sds are scaled here so that their squares sum to 1.
    """
    gaps = np.diff(knots) / np.ptp(knots)
    # With γ the second derivatives at the inner knots, the penalty is γ′Rγ, and the slope of the
    # chords changes by Rγ. Summing that twice inverts nothing, and so stands very uneven knots.
    penalty = np.diag(gaps[:-1] + gaps[1:]) / 3 + np.diag(gaps[1:-1], -1) / 6
    slopes = np.cumsum(np.pad(np.linalg.cholesky(penalty), ((1, 0), (0, 0))), axis=0)
    heights = np.column_stack([knots[1:] - knots[0], np.cumsum(gaps[:, None] * slopes, axis=0)])
    splines = spline_basis(knots, None)(x)
    means = splines.mean(axis=0)
    root = np.linalg.qr((splines - means) @ heights, mode="r") / np.sqrt(len(x))
    curved = heights[:, 1:] - np.outer(heights[:, 0], root[0, 1:] / root[0, 0])
    _, sds, rotation = np.linalg.svd(root[1:, 1:])
    kept = sds > 1e-10 * sds[0]  # The rest is rounding error.
    weights = np.column_stack([heights[:, 0], curved @ rotation[kept].T / sds[kept]])
    return np.vstack([-means @ weights, weights]), sds[kept] / np.linalg.norm(sds)


def whitening_matrix(columns: Floats, name: str) -> Floats:
    """The matrix that makes the columns uncorrelated, each of variance 1."""
    covariance = np.atleast_2d(np.cov(columns, rowvar=False, bias=True))
    if np.linalg.cond(covariance) > 1e12:
        raise WorkbenchError(f"{name} has too few values between its knots: use fewer knots.")
    return np.linalg.inv(np.linalg.cholesky(covariance)).T

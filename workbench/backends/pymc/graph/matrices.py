"""Matrix factorisations and solves at many points at once, for multivariate densities."""

from typing import Any

import numpy as np
from pytensor.tensor.linalg import Cholesky, MatrixInverse, SolveTriangular

from workbench.core.arrays import Floats
from workbench.programs.points import Step

# A judgement: above this order, LAPACK's work on one matrix outweighs the Python around it.
_MOST_ORDER = 16


def batch_matrix_op(op: Any, looped: Step) -> Step:
    """The operation on stacks of matrices. ``looped`` does it one matrix at a time.

    Small matrices are done together, a column at a time.
    """
    if isinstance(op, Cholesky) and op.lower:
        return lambda a: _cholesky(a) if a.shape[-1] <= _MOST_ORDER else looped(a)
    if isinstance(op, SolveTriangular) and not op.unit_diagonal:
        return lambda a, b: _solve(a, b, op) if a.shape[-1] <= _MOST_ORDER else looped(a, b)
    if isinstance(op, MatrixInverse):
        return _inverse
    return looped


def _inverse(a: Floats) -> Floats:
    """A singular matrix gives NaN for its own point, and doesn't raise for all of them."""
    singular = ~np.isfinite(np.linalg.slogdet(a)[1])[..., None, None]
    return np.where(singular, np.nan, np.linalg.inv(np.where(singular, np.eye(a.shape[-1]), a)))


def _cholesky(a: Floats) -> Floats:
    """As PyTensor's, a matrix that is not positive definite gives NaN; NumPy's would raise."""
    factor = np.zeros(a.shape)
    for j in range(a.shape[-1]):
        column = a[..., j:, j] - np.matvec(factor[..., j:, :j], factor[..., j, :j])
        factor[..., j:, j] = column / np.sqrt(column[..., :1])
    factor[np.isnan(factor).any(axis=(-2, -1))] = np.nan
    return factor


def _solve(a: Floats, b: Floats, op: Any) -> Floats:
    """Solve triangular systems by substitution."""
    if op.b_ndim == 1:
        b = b[..., None]
    if not op.lower:
        a, b = a[..., ::-1, ::-1], b[..., ::-1, :]
    rows: list[Floats] = []
    for i in range(a.shape[-1]):
        done = sum(a[..., i, j, None] * row for j, row in enumerate(rows))
        rows.append((b[..., i, :] - done) / a[..., i, i, None])
    x = np.stack(rows if op.lower else rows[::-1], axis=-2)
    return x[..., 0] if op.b_ndim == 1 else x

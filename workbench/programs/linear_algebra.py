"""The steps that solve linear systems, at many points at once."""

import numpy as np

from workbench.core.arrays import Floats
from workbench.programs.points import Step

# A judgement: above this order, LAPACK's work on one matrix outweighs the Python around it.
MOST_ORDER = 16


def solve_triangular(
    a: Floats, b: Floats, *, lower: bool, b_ndim: int, quicker: Step | None = None
) -> Floats:
    """Solve triangular systems by substitution, or large ones by any ``quicker`` way."""
    if quicker and a.shape[-1] > MOST_ORDER:
        return np.asarray(quicker(a, b))
    if b_ndim == 1:
        b = b[..., None]
    if not lower:
        a, b = a[..., ::-1, ::-1], b[..., ::-1, :]
    rows: list[Floats] = []
    for i in range(a.shape[-1]):
        done = sum(a[..., i, j, None] * row for j, row in enumerate(rows))
        rows.append((b[..., i, :] - done) / a[..., i, i, None])
    x = np.stack(rows if lower else rows[::-1], axis=-2)
    return x[..., 0] if b_ndim == 1 else x

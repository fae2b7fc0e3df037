"""Correct a quadrature grid for the steps in a user's loss.

A grid puts each cell's mass on its middle, so a step that cuts a cell has all of that mass on one
side. For a rare costly event that is several percent of its probability.
"""

from collections.abc import Callable

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.predictive.grid import QuadratureGrid

# The loss for each of some actions, rows and outcomes, all flat and of one length.
type LossAt = Callable[[Ints, Ints, Floats], Floats]

_HALVINGS = 14  # Locates a step to 2⁻¹⁵ of a cell, which holds little mass to begin with.


def weights_across_steps(grid: QuadratureGrid, losses: Floats, loss_at: LossAt) -> Floats:
    """The grid's weights, with each cut cell's mass shared between the two sides of its step.

    Each step is located by bisection. ``losses`` is actions × rows × points, as is the result if
    any of them has a step.
    """
    weights = grid.weights
    for places in grid.continuous_nodes:
        whole = places.shape == grid.values.shape
        on_density = losses if whole else np.take_along_axis(losses, places[None], 2)
        action, row, cell = _find_steps(on_density)
        if not len(cell):
            continue
        if weights is grid.weights:
            weights = np.broadcast_to(weights, losses.shape).copy()
        left, right = places[row, cell], places[row, cell + 1]
        start, stop = grid.values[row, left], grid.values[row, right]
        before, after = losses[action, row, left], losses[action, row, right]
        # From the edge between the two cells to the step, in widths of a cell.
        offset = np.zeros(len(cell))
        for stride in 0.25 / 2 ** np.arange(_HALVINGS):
            loss = loss_at(action, row, start + (0.5 + offset) * (stop - start))
            offset += np.where(np.abs(loss - before) < np.abs(loss - after), stride, -stride)
        moved = offset * grid.weights[row, np.where(offset > 0, right, left)]
        weights[action, row, left] += moved
        weights[action, row, right] -= moved
    return weights


def _find_steps(losses: Floats) -> tuple[Ints, Ints, Ints]:
    """The (action, row, cell) where the loss changes far more than in the cells on either side."""
    rises = np.diff(losses)
    np.abs(rises, out=rises)
    beside = rises[..., :-2] + rises[..., 2:]
    beside *= 2
    found = np.flatnonzero(rises[..., 1:-1] > beside)
    action, row, cell = np.unravel_index(found, rises[..., 1:-1].shape)
    real = rises[action, row, cell + 1] > 1e-9 * np.abs(losses[action, row, cell + 1])
    return action[real], row[real], cell[real] + 1

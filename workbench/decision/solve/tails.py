"""Detect an infinite expected loss, which a sum over a finite quadrature grid would hide."""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench.core.arrays import Bools, Floats
from workbench.distributions.closed_form import StudentT
from workbench.distributions.derived import Exponentiated, PointMass, Truncated
from workbench.distributions.weibull import Weibull
from workbench.predictive import summaries
from workbench.predictive.blocks import RowBlock
from workbench.predictive.grid import QuadratureGrid

# A judgement: without its far tails, a finite loss moves by less than this share of its spread.
_TAIL_SHARE = 0.01


def has_tails(block: RowBlock) -> bool:
    """Whether any outcome has a distribution, as opposed to a finite list of values."""
    return any(
        not isinstance(leaf, PointMass) for dist in block.dists for _, leaf in dist.mixture_parts()
    )


def clip_to_possible(grid: QuadratureGrid) -> QuadratureGrid:
    """Move the grid's end points of weight 0 inwards, so that no loss is evaluated there."""
    possible, rows = grid.weights > 0, np.arange(len(grid.values))
    if possible[:, [0, -1]].all():
        return grid
    first = grid.values[rows, possible.argmax(axis=1), None]
    last = grid.values[rows, -1 - possible[:, ::-1].argmax(axis=1), None]
    return replace(grid, values=np.clip(grid.values, first, last))


def core_weights(grid: QuadratureGrid, block: RowBlock) -> Floats:
    """The weights without the far tails: the outer two fifths, on the log scale of probability.

    Nothing with a tail probability of 10⁻⁹ or more is dropped. A grid that reaches an end of the
    support has no tail on that side.
    """
    core = grid.weights.copy()
    for sign, end in zip((1, -1), support_ends(block), strict=True):
        # Running sums are slow, so they stop where every row has left its tail.
        weights = grid.weights[:, ::sign]
        reach = (weights >= 1e-9).argmax(axis=1).max() + 1
        tail = np.cumsum(weights[:, :reach], axis=1)
        outermost = tail[np.arange(len(tail)), (tail > 0).argmax(axis=1)]
        least = np.minimum(outermost**0.6, 1e-9) * (grid.values[:, ::sign][:, 0] != end)
        core[:, ::sign][:, :reach] *= tail >= least[:, None]
    return core


def support_ends(block: RowBlock) -> tuple[Floats, Floats]:
    """Each row's least and greatest possible outcome."""
    lower = -_max_over_draws(block, lambda leaf: -leaf.bounds()[0])
    return lower, _max_over_draws(block, lambda leaf: leaf.bounds()[1])


def add_support_ends(grid: QuadratureGrid, block: RowBlock) -> tuple[QuadratureGrid, Floats]:
    """Add the ends of the support to the grid, for the worst case. Also return the core weights.

    An open end stands as two outcomes, one far and one much farther, and the core leaves out the
    farther. A worst case that differs between them has no limit.
    """
    middle, width = grid.quantile(0.5), np.maximum(summaries.robust_sd(block), 1)
    added, far = [], []
    for sign, end in zip((-1, 1), support_ends(block), strict=True):
        for distance in (1e20, 1e10)[::-sign]:
            added.append(np.where(np.isinf(end), np.round(middle + sign * distance * width), end))
            far.append(np.isinf(end) & (distance == 1e20))
    values = np.column_stack([*added[:2], grid.values, *added[2:]])
    weights = np.pad(grid.weights, ((0, 0), (2, 2)), constant_values=1e-300)
    core = weights.copy()
    core[:, [0, 1, -2, -1]] *= ~np.column_stack(far)
    smooth = tuple(places + 2 for places in grid.continuous_nodes)
    return replace(grid, values=values, weights=weights, continuous_nodes=smooth), core


def diverges(change: Floats, losses: Floats, core: Floats) -> Bools:
    """Whether what the far tails add is large beside the spread of the loss without them."""
    if not np.isfinite(mean := np.vecdot(losses, core)).all():
        losses = np.where(core > 0, losses, 0)
        mean = np.vecdot(losses, core)
    gaps = losses - mean[..., None]
    spread = np.vecdot(np.abs(gaps, out=gaps), core)
    rounding = 1e-12 * np.abs(mean)
    return np.asarray(~(np.abs(change) <= _TAIL_SHARE * spread + rounding + 1e-40))


def lacks_mean(block: RowBlock) -> Bools:
    """The rows that are known to have no mean, however thin the tail that causes it."""

    def has_no_mean(leaf: Any) -> Any:
        logged = isinstance(leaf, Exponentiated) and isinstance(leaf.dist, StudentT)
        return ~np.isfinite(leaf.mean()) if leaf.has_closed_form or logged else False

    return np.asarray(_max_over_draws(block, has_no_mean) > 0)


def is_heavy_tailed(block: RowBlock) -> Bools:
    """The rows that are known to have a tail heavier than any exponential's."""

    def lacks_mgf(leaf: Any) -> Any:
        lower, upper = leaf.bounds()
        inner = leaf.dist if isinstance(leaf, Truncated) else leaf
        if isinstance(inner, Weibull):
            return (inner.alpha < 1) & np.isinf(upper)
        log = inner.log_mgf(np.asarray(1e-100))
        return log is not None and np.isinf(log) & np.isinf(upper - lower)

    return np.asarray(_max_over_draws(block, lacks_mgf) > 0)


def _max_over_draws(block: RowBlock, measure: Any) -> Floats:
    """For each row, the largest ``measure`` of any mixture component in any draw with weight."""
    largest = np.full(len(block.rows), -np.inf)
    for part, dist, share in zip(block.parts, block.dists, block.shares, strict=True):
        for weight, leaf in dist.mixture_parts():
            values, own = np.atleast_2d(measure(leaf)), 1 if part.weights is None else part.weights
            if np.size(weight) == values.size == 1:  # Some draw always has weight.
                own = 1
            possible = np.atleast_2d(weight * share * own > 0)
            largest = np.maximum(largest, np.where(possible, values, -np.inf).max(axis=0))
    return largest

"""The cheapest options under a budget and caps, for rows whose costs are on disk.

The budget's price is searched for as in memory, with passes over the rows at each price. The rows
that tie at it are shared out, and those nearest to the margin are then solved as a knapsack.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError
from workbench.decision.blocks import caps as under_caps
from workbench.decision.blocks.caps import BlockAllocation, BlockOptions, with_options
from workbench.decision.blocks.spill import Spill
from workbench.decision.limits.capacity import allocate
from workbench.decision.limits.knapsack import solve_knapsack
from workbench.decision.limits.multiplier import (
    PricedPlan,
    Relaxation,
    pick,
    priced_costs,
    relax,
    search_price,
    usable_total,
)
from workbench.numerics.roots import ROUNDING

# The shares of the tied rows to hold back, in turn, until the core can meet the limits.
_HELD_BACK = (0, 1e-3, 1e-2, 1e-1, 1)


@dataclass(frozen=True, eq=False)
class BlockPlan(PricedPlan):
    """A plan whose ``costs`` and ``uses`` are sums by block. Its options are the allocation's."""

    allocation: BlockAllocation


def relax_blocks(
    options: Callable[[float], Spill[BlockOptions]], caps: Ints, total: float, asked: float
) -> tuple[Relaxation, BlockPlan, BlockPlan]:
    """As ``relax``, and its plans under and over the budget. The caps alone must be feasible."""

    def plan_at(price: float) -> BlockPlan:
        blocks = options(price)
        priced = Spill(_at_price(block, price) for block in blocks)
        allocation = under_caps.allocate_blocks(priced, caps)
        assert allocation is not None
        costs, uses = _totals(with_options(blocks, allocation.options))
        return BlockPlan(price, np.zeros(0, int), costs, uses, allocation)

    best, under, over = search_price(plan_at, total, asked)
    bound = float(best.costs.sum() + best.price * (best.uses.sum() - total))
    return Relaxation(best.price, best.allocation.prices(), under, over, bound), under, over


def settle_margin(
    blocks: Spill[BlockOptions],
    under: Spill[Ints],
    over: Spill[Ints],
    caps: Ints,
    total: float,
    relaxed: Relaxation,
) -> tuple[Spill[Ints], float, float]:
    """Each row's option, their total cost, and a bound below the least that these options allow.

    ``under`` and ``over`` are the options of the relaxation's two plans.
    """
    least, most = relaxed.under.uses.sum(), relaxed.over.uses.sum()
    share = max(total - least, 0) / (most - least)
    for held_back in _HELD_BACK:
        centre = Spill(_share_out(under, over, len(caps), share * (1 - held_back)))
        size = under_caps.CORE_ROWS
        places, core = under_caps.find_core(with_options(blocks, centre), size, relaxed.price)
        costs, uses = _totals(with_options(blocks, centre))
        counts = sum(np.bincount(option, minlength=len(caps)) for option in centre)
        left = total - uses.sum() + pick(core.uses, core.option).sum() + ROUNDING * abs(total) / 2
        if found := _solve_core(core, caps - counts + core.counts(), left):
            break
    else:
        return under, float(relaxed.under.costs.sum()), relaxed.bound
    chosen, bound = found
    fixed = costs.sum() - pick(core.costs, core.option).sum()
    outside = under_caps.reassign(centre, places, np.full(len(places), -1))
    left_out = min(_least_reduced(x, relaxed) for x in with_options(blocks, outside))
    bound = max(relaxed.bound, min(fixed + bound, relaxed.bound + left_out))
    options = Spill(under_caps.reassign(centre, places, chosen))
    return options, float(fixed + pick(core.costs, chosen).sum()), float(bound)


def _at_price(block: BlockOptions, price: float) -> BlockOptions:
    priced = priced_costs(block.costs, block.uses, price)
    first = priced.argmin(axis=0) if price else block.option
    return BlockOptions(priced, np.zeros((1, len(first)), bool), first)


def _totals(blocks: Iterable[BlockOptions]) -> Floats:
    """What each block's options cost, and what they use."""
    return np.array([[pick(x, block.option).sum() for x in block[:2]] for block in blocks]).T


def _share_out(under: Spill[Ints], over: Spill[Ints], count: int, share: float) -> Iterator[Ints]:
    """Give an even share of the rows with each pair of options the one that is ``over``."""
    seen = np.zeros(count * count, int)
    for option, other in zip(under, over, strict=True):
        pairs = np.where(option == other, 0, option * count + other)
        for pair in np.unique(pairs[pairs > 0]):
            tied = np.flatnonzero(pairs == pair)
            moved = tied[np.diff(np.floor(share * (seen[pair] + np.arange(len(tied) + 1)))) > 0]
            option[moved] = other[moved]
            seen[pair] += len(tied)
        yield option


def _solve_core(core: BlockOptions, caps: Ints, total: float) -> tuple[Ints, float] | None:
    """The core's options and their bound, or None if it can't meet what is left of the limits."""
    costs, uses, total = core.costs, core.uses, usable_total(core.uses, total)
    if (caps < 0).any() or (first := allocate(costs, caps, costs.argmin(axis=0))) is None:
        return None
    try:
        relaxed = relax(lambda _: (costs, uses), caps, total, first)
    except WorkbenchError:
        return None
    return solve_knapsack(costs, uses, caps, total, relaxed)


def _least_reduced(block: BlockOptions, relaxed: Relaxation) -> float:
    """The least that moving a row adds to the bound. Rows with the option −1 are left out."""
    costs, uses, option = block.take(block.option >= 0)
    reduced = costs + relaxed.price * uses + relaxed.cap_prices[:, None]
    reduced -= reduced.min(axis=0)
    reduced[option, np.arange(len(option))] = np.inf
    return float(reduced.min(initial=np.inf))

"""The cheapest assignment under caps, for rows whose costs are on disk.

A sample's prices give a start that is nearly right. The rows with the cheapest moves between each
pair of options, the core, are then allocated in memory, until that changes nothing. A negative
cycle among all the rows would be one among the core too, so that is the whole batch's optimum.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Bools, Floats, Ints
from workbench.decision.blocks.spill import Spill
from workbench.decision.limits.capacity import allocate, cap_prices, least_overfull
from workbench.decision.limits.multiplier import pick
from workbench.predictive.blocks import spaced_draws

# A judgement: a sample of so many rows misplaces under 1 in 400, which a core or two put right.
CORE_ROWS = 50_000
# A judgement, as a share of a cost: far above rounding, and below any difference that matters.
_TIE_BREAK = 1e-9


class BlockOptions(NamedTuple):
    """Some rows' ``costs`` and ``uses`` (options × rows), and an ``option`` for each row."""

    costs: Floats
    uses: Floats
    option: Ints

    def take(self, rows: Ints | Bools) -> "BlockOptions":
        """The same for some of the rows."""
        return BlockOptions(*(x[..., rows] for x in self))

    def counts(self) -> Ints:
        """How many rows have each option."""
        return np.bincount(self.option, minlength=len(self.costs))


@dataclass(frozen=True, eq=False)
class BlockAllocation:
    """An optimal assignment.

    Attributes:
        options: Each row's option, by block.
        room: The places that each option has left.
        margin: A few rows, among which is the batch's cheapest move between each pair of options.
    """

    options: Spill[Ints]
    room: Ints
    margin: BlockOptions

    def prices(self) -> Floats:
        """For each option, what one more place would take off the total."""
        return cap_prices(self.margin.costs, self.margin.counts() + self.room, self.margin.option)


def allocate_blocks(blocks: Spill[BlockOptions], caps: Ints) -> BlockAllocation | None:
    """As ``allocate``, from each row's first choice. Where rows tie, the earlier ones keep it."""
    counts = np.sum([block.counts() for block in blocks], axis=0)
    if (counts <= caps).all():
        no_rows = blocks[0].take(np.zeros(0, int))
        return BlockAllocation(Spill(block.option for block in blocks), caps - counts, no_rows)
    options = Spill(_at_sample_prices(blocks, caps, int(counts.sum())))
    while True:
        places, core = find_core(with_options(blocks, options), CORE_ROWS)
        room = caps - sum(np.bincount(option, minlength=len(caps)) for option in options)
        left = (room + core.counts()).clip(0)
        if not len(places) or (least_overfull(core.costs, left, core.option) == core.option).all():
            margin = find_core([core], 1)[1]
            return BlockAllocation(options, room, margin) if (room >= 0).all() else None
        first = np.concatenate([x.option[rows] for x, rows, _ in _by_block(blocks, places)])
        options = Spill(reassign(options, places, least_overfull(core.costs, left, first)))


def with_options(blocks: Iterable[BlockOptions], options: Iterable[Ints]) -> Iterator[BlockOptions]:
    """The same blocks, with other options."""
    return (BlockOptions(x.costs, x.uses, own) for x, own in zip(blocks, options, strict=True))


def find_core(
    blocks: Iterable[BlockOptions], size: int, price: float = 0.0
) -> tuple[Ints, BlockOptions]:
    """About ``size`` rows that are the cheapest to move at a budget's price, and their places."""
    start, places, core = 0, np.zeros(0, int), None
    for block in blocks:
        places = np.append(places, start + np.arange(len(block.option)))
        start += len(block.option)
        core = block if core is None else _join([core, block])
        kept = _cheapest_to_move(core.costs + price * core.uses, core.option, size)
        places, core = places[kept], core.take(kept)
    assert core is not None
    return places, core


def reassign(options: Iterable[Ints], places: Ints, chosen: Ints) -> Iterator[Ints]:
    """Each block's options, with those at some places in the batch replaced."""
    for option, rows, among in _by_block(options, places):
        option[rows] = chosen[among]
        yield option


def _by_block[B: (Ints, BlockOptions)](
    blocks: Iterable[B], places: Ints
) -> Iterator[tuple[B, Ints, slice]]:
    """Each block, its rows that are at some sorted places, and which of the places those are."""
    start = 0
    for block in blocks:
        end = start + len(block.option if isinstance(block, BlockOptions) else block)
        among = slice(*np.searchsorted(places, [start, end]))
        yield block, places[among] - start, among
        start = end


def _join(blocks: Iterable[BlockOptions]) -> BlockOptions:
    return BlockOptions(*(np.concatenate(x, axis=-1) for x in zip(*blocks, strict=True)))


def _cheapest_to_move(costs: Floats, option: Ints, size: int) -> Bools:
    """For each ordered pair of options, the rows whose move from one to the other costs least."""
    count, kept = len(costs), np.zeros(len(option), bool)
    most = max(size // max(count * (count - 1), 1), 1)
    for source in range(count):
        members = np.flatnonzero((option == source) & np.isfinite(costs[source]))
        own = costs[source, members]
        for target in (x for x in range(count) if x != source and len(members)):
            extra = costs[target, members] - own
            rank = min(most, len(extra)) - 1
            edge = np.partition(extra, rank)[rank]
            kept[members[extra < edge]] = True
            if np.isfinite(edge):  # Of rows that tie, the earliest move up and the latest down.
                tied = members[extra == edge]
                kept[tied[:most] if edge < 0 else tied[-most:]] = True
    return kept


def _at_sample_prices(blocks: Spill[BlockOptions], caps: Ints, rows: int) -> Iterator[Ints]:
    """Each row's option at the prices that meet the caps in a sample.

    A price gives identical rows one option. So a move is made to cost an earlier row a hair more.
    """
    places = spaced_draws(rows, min(rows, CORE_ROWS))
    sample = _join(block.take(own) for block, own, _ in _by_block(blocks, places))
    finite = np.abs(sample.costs[np.isfinite(sample.costs)])
    # Options that cost the same are told apart too, by far less.
    apart = 1e-3 * (finite.max(initial=0) or 1) * (1 + np.arange(len(caps))[:, None])

    def regrets(block: BlockOptions, places: Ints) -> Floats:
        own = pick(block.costs, block.option)
        regret = block.costs - np.where(np.isfinite(own), own, 0)
        regret += _TIE_BREAK * (1 - places / rows) * (regret + apart)
        regret[block.option, np.arange(len(own))] = 0
        return regret

    costs, prices = regrets(sample, places), np.zeros(len(caps))
    for slack in (0, 2 * len(places) ** 0.5):  # By chance, a sample may not fit its share.
        share = np.ceil(caps * (len(places) / rows) + slack).astype(int)
        if (found := allocate(costs, share, sample.option)) is not None:
            prices = cap_prices(costs, share, found)
            break
    start = 0
    for block in blocks:
        places = np.arange(start, start := start + len(block.option))
        yield (regrets(block, places) + prices[:, None]).argmin(axis=0)

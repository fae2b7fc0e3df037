"""How a predictive is evaluated: a block of rows at a time, on a thread for each core."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats, Ints
from workbench.parallel.threads import thread_map
from workbench.parallel.wide_blocks import FEWEST_WIDE_DRAWS, wide_block
from workbench.predictive.blocks import ModelComponent, RowBlock, cut_into_blocks


class EvaluatedInBlocks:
    """The part of ``Predictive`` that evaluates its models. It has the attributes."""

    components: tuple[ModelComponent, ...]
    index: pd.Index
    classes: tuple[Hashable, ...] | None
    model_weights: Floats
    by_action: Mapping[Hashable, "EvaluatedInBlocks"]

    def map_rows(
        self, work: Callable[[RowBlock], Floats], width: int = 1, *, wide: bool = False
    ) -> Floats:
        """Internal: run ``work`` on every block, and join its results in the rows' order."""
        result = None
        for rows, values in self.map_blocks(work, width, wide=wide):
            if result is None:
                result = np.empty((len(self.index), *values.shape[1:]), values.dtype)
            result[rows] = values
        assert result is not None
        return result

    def map_blocks[R](
        self, work: Callable[[RowBlock], R], width: int = 1, *, wide: bool = False
    ) -> Iterator[tuple[Ints, R]]:
        """Internal: run ``work`` on the blocks in threads, and give each one's rows and result.

        ``width`` is the number of array cells that ``work`` needs for a row. ``wide`` says that it
        passes over the draws only a few times, and so suits wide blocks.
        """
        components = [c for own in (self, *self.by_action.values()) for c in own.components]
        wide = wide and max(component.draws for component in components) >= FEWEST_WIDE_DRAWS
        blocks = cut_into_blocks(components, len(self.index), len(self.classes or ()), width, wide)
        return map_in_threads(lambda rows: (rows, work(self.block(rows))), blocks, wide=wide)

    def block(self, rows: Ints) -> RowBlock:
        """Internal: evaluate every model on the rows at some positions, all of one fold."""
        if each := tuple(own.block(rows) for own in self.by_action.values()):
            longest = max(each, key=lambda own: sum(dist.shape[0] for dist in own.dists))
            return replace(longest, by_action=each)
        return RowBlock(rows, tuple(c.draws_for(rows) for c in self.components), self.shares(rows))

    def shares(self, rows: Ints) -> Floats:
        """Internal: the models' weights in the rows at some positions, models × rows."""
        weights = self.model_weights
        return weights[:, rows] if weights.shape[1] > 1 else weights.repeat(len(rows), axis=1)


def map_in_threads[T, R](work: Callable[[T], R], items: Iterable[T], *, wide: bool) -> Iterator[R]:
    """``thread_map``, for work that evaluates blocks, which may be ``wide``."""

    def run(item: T) -> R:
        # Infinite moments and empty tails are answers here, which the callers look for.
        with np.errstate(all="ignore"), wide_block() if wide else nullcontext():
            return work(item)

    return thread_map(run, items)

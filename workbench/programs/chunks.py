"""Run a program on many points, in chunks that fit the processor's cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from workbench.parallel.threads import BLOCK_CELLS, block_slices, thread_map
from workbench.parallel.wide_blocks import WIDE_BLOCK_CELLS, in_wide_block
from workbench.programs.points import UnequalShapes
from workbench.programs.program import Program

_CHUNKS_WORTH_A_COPY = 100  # A judgement: one copy of the data costs little beside so many passes.
_MOST_KEPT_CELLS = 2**24  # A ceiling on memory: 128 MB for what is worked out in advance.


@dataclass(frozen=True, eq=False)
class BoundProgram:
    """A program whose first inputs are ``known``. It is called with the others."""

    program: Program
    known: Sequence[Any] = ()
    _widths: dict[object, int] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, *others: Any) -> list[Any]:
        """The outputs. Those that are batched have every point, or one if all are alike."""
        program, wide = self.program, in_wide_block()
        inputs = [*(self._known_by_columns if wide else self.known), *others]
        flags = program.batched_inputs
        points = max(map(len, compress(inputs, flags)), default=1)

        def run(span: slice, sizes: list[int] | None = None) -> list[Any]:
            pairs = zip(inputs, flags, strict=True)
            chunk = (x[span] if flag and len(x) > 1 else x for x, flag in pairs)
            return program(*chunk, sizes=sizes)

        key = tuple(np.shape(x)[flag:] for x, flag in zip(inputs, flags, strict=True))
        if key not in self._widths and points > 1:
            sizes = [1]
            run(slice(1), sizes)
            self._widths[key] = max(sizes)
        chunks = block_slices(
            points, self._widths.get(key, 1), 2 * WIDE_BLOCK_CELLS if wide else BLOCK_CELLS
        )
        if len(chunks) < 2:
            return program(*inputs)
        if len(chunks) > max(_CHUNKS_WORTH_A_COPY, points / 3):
            # A point or two at a time, a tall matrix multiplies far faster by columns.
            inputs = [x if flag else _by_columns(x) for x, flag in zip(inputs, flags, strict=True)]
        outputs: list[Any] = []
        for span, results in zip(chunks, thread_map(run, chunks), strict=True):
            outputs = outputs or [
                np.empty((points, *x.shape[1:]), x.dtype) if batched else x
                for x, batched in zip(results, program.batched, strict=True)
            ]
            for whole, part in compress(zip(outputs, results, strict=True), program.batched):
                whole[span] = part
        return outputs

    def at_each_point(self, *others: Any) -> list[Any]:
        """The outputs, each with a leading axis for the points, of length 1 if it has no other."""
        pairs = zip(self(*others), self.program.batched, strict=True)
        return [x if batched else np.asarray(x)[None] for x, batched in pairs]

    @cached_property
    def _known_by_columns(self) -> list[Any]:
        """The same values with their points adjacent, as a wide block keeps them."""
        pairs = zip(self.known, self.program.batched_inputs, strict=False)
        return [np.asfortranarray(x) if flag else x for x, flag in pairs]


def bind(program: Program, values: Mapping[int, Any]) -> BoundProgram:
    """Fix the inputs at some positions, and do at once the steps that need no others.

    A prediction so transforms the draws once, and not for each block of rows.
    """
    known = {program.inputs[position]: x for position, x in values.items()}
    first, rest = program.split(list(known))
    if _is_worth_keeping(first, list(known.values())):
        computed = [slot for slot in first.outputs if slot not in known]
        found = BoundProgram(replace(first, outputs=computed))(*known.values()) if computed else []
        known |= zip(computed, found, strict=True)
        return BoundProgram(rest, [known[slot] for slot in first.outputs])
    others = [slot for slot in program.inputs if slot not in known]
    return BoundProgram(replace(program, inputs=[*known, *others]), list(known.values()))


def _is_worth_keeping(program: Program, inputs: Sequence[Any]) -> bool:
    """Whether the outputs have one shape at all points, and take little memory."""
    flags = program.batched_inputs
    points = max(map(len, compress(inputs, flags)), default=1)
    try:
        found = program(*(x[:2] if flag else x for x, flag in zip(inputs, flags, strict=True)))
    except UnequalShapes:
        return False
    cells = points * sum(np.size(x[0]) for x in compress(found, program.batched))
    return cells <= max(_MOST_KEPT_CELLS, 2 * sum(map(np.size, compress(inputs, flags))))


def _by_columns(value: Any) -> Any:
    return np.asfortranarray(value) if isinstance(value, np.ndarray) and value.ndim == 2 else value

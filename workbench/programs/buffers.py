"""Where an elementwise step writes in a wide block: over a value that is no longer needed."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench.programs import elementwise, operations
from workbench.programs.points import Step

type Slots = Sequence[int]
type Instruction = tuple[Step, Slots, Slots]  # A step, the slots that it reads, and that it writes.

# Like the elementwise steps, these give an array that shares no memory with what they read.
_ALLOCATING = (operations.matmul, operations.join, operations.shape)
_MOST_BROADCAST = 64  # NumPy's limit on the arrays that it broadcasts at once.


def spare_slots(instructions: Sequence[Instruction], outputs: Slots) -> list[Slots | None]:
    """For each instruction, the slots that it may overwrite, or None if it takes no ``out``.

    The program itself must have made their memory, and no value that may share it is read again.
    """
    memory: dict[int, set[int]] = {}  # For each slot, the allocations that it may be a view of.
    owned: set[int] = set()
    for step, reads, writes in instructions:
        function = getattr(step, "func", step)
        allocates = _takes_out(step) or function in _ALLOCATING
        shared = set[int]().union(*(memory.get(slot, ()) for slot in reads))
        memory |= {slot: {slot} if allocates else shared for slot in writes}
        if allocates or (function is operations.shuffle_axes and reads[0] in owned):
            owned.update(writes)
    needed = set[int]().union(*(memory.get(slot, ()) for slot in outputs))
    found: list[Slots | None] = []
    for step, reads, _ in reversed(instructions):
        # A sum of many terms has begun to write before it reads the third.
        needed.update(*(memory.get(slot, ()) for slot in reads[2:]))
        spare = [slot for slot in reads[:2] if slot in owned and needed.isdisjoint(memory[slot])]
        found.append(spare if _takes_out(step) and len(reads) <= _MOST_BROADCAST else None)
        needed.update(*(memory.get(slot, ()) for slot in reads[:2]))
    return found[::-1]


def output_buffer(values: Sequence[Any], spare: Sequence[Any]) -> Floats | None:
    """An array with its points adjacent, for an elementwise function of floats. Else None."""
    if (dtype := np.result_type(*values)) not in (np.float64, np.float32):
        return None
    shape = np.broadcast(*values).shape
    for x in spare:
        if np.shape(x) == shape and x.dtype == dtype and x.flags.f_contiguous:
            return np.asarray(x)
    return np.empty(shape, dtype, order="F")


def _takes_out(step: Step) -> bool:
    """Whether a step is elementwise, gives doubles from doubles, and can be told where to write."""
    while isinstance(step, partial) and step.func in (elementwise.fold, elementwise.promote):
        step = step.keywords["function"]
    if isinstance(step, np.ufunc):
        return step.signature is None and "d" * step.nin + "->d" in step.types
    return step is elementwise.sigmoid

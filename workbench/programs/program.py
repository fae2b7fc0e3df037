"""A program: NumPy steps that run in order, on many points at once."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from workbench.parallel.wide_blocks import in_wide_block
from workbench.programs.buffers import Instruction as Instruction
from workbench.programs.buffers import Slots as Slots
from workbench.programs.buffers import output_buffer, spare_slots
from workbench.programs.points import UnequalShapes, point_by_point, stack_points


@dataclass(frozen=True, eq=False)
class Program:
    """Gives the values of ``outputs`` from those of ``inputs``. Each value has a numbered slot.

    Attributes:
        constants: The values that are there from the start.
        batched_slots: The slots whose values have a leading axis for the points.
    """

    inputs: Slots
    constants: Mapping[int, Any]
    instructions: Sequence[Instruction]
    outputs: Slots
    batched_slots: Collection[int]

    @cached_property
    def batched(self) -> list[bool]:
        """Which outputs are batched."""
        return [slot in self.batched_slots for slot in self.outputs]

    @cached_property
    def batched_inputs(self) -> list[bool]:
        """Which inputs are batched."""
        return [slot in self.batched_slots for slot in self.inputs]

    def __call__(self, *inputs: Any, sizes: list[int] | None = None) -> list[Any]:
        """The outputs. ``sizes`` collects the size of each batched value on the way."""
        try:
            return self._run(inputs, sizes)
        except UnequalShapes:
            pass

        def single(*point: Any) -> Any:
            pairs = zip(point, self.batched_inputs, strict=True)
            values = self._run([stack_points([x]) if flag else x for x, flag in pairs], None)
            values = [x[0] if flag else x for x, flag in zip(values, self.batched, strict=True)]
            return values if values[1:] else values[0]

        stacked = point_by_point(single, len(self.batched), self.batched_inputs)(*inputs)
        pairs = zip(stacked if self.batched[1:] else [stacked], self.batched, strict=True)
        return [x if flag else x[0] for x, flag in pairs]

    def split(self, known: Slots) -> tuple["Program", "Program"]:
        """The part that needs only the ``known`` inputs, and the rest.

        The rest takes the first part's outputs, and then the other inputs.
        """
        others = [slot for slot in self.inputs if slot not in known]
        waiting, first, rest = set(others), [], []
        for instruction in self.instructions:
            if waiting.isdisjoint(instruction[1]):
                first.append(instruction)
            else:
                waiting.update(instruction[2])
                rest.append(instruction)
        read = dict.fromkeys([*(slot for _, reads, _ in rest for slot in reads), *self.outputs])
        passed = [slot for slot in read if slot not in waiting and slot not in self.constants]
        constants = {slot: x for slot, x in self.constants.items() if slot in read}
        return (
            replace(self, inputs=known, instructions=first, outputs=passed),
            replace(self, inputs=[*passed, *others], instructions=rest, constants=constants),
        )

    def _run(self, inputs: Sequence[Any], sizes: list[int] | None) -> list[Any]:
        memory = {**self.constants, **dict(zip(self.inputs, inputs, strict=True))}
        spares = self._spare if in_wide_block() else repeat(None)
        plan = zip(self.instructions, self._freed, spares, strict=False)
        with np.errstate(all="ignore"):
            for (step, reads, writes), freed, spare in plan:
                values = [memory[slot] for slot in reads]
                if spare is None or writes[0] not in self.batched_slots:
                    result = step(*values)
                else:
                    result = step(*values, out=output_buffer(values, [memory[x] for x in spare]))
                for slot, value in zip(writes, result if writes[1:] else (result,), strict=True):
                    memory[slot] = value
                    if sizes is not None and slot in self.batched_slots:
                        sizes.append(np.size(value))
                for slot in freed:
                    memory[slot] = None
        return [memory[slot] for slot in self.outputs]

    @cached_property
    def _spare(self) -> list[Slots | None]:
        return spare_slots(self.instructions, self.outputs)

    @cached_property
    def _freed(self) -> list[list[int]]:
        """For each instruction, the slots that nothing reads after it."""
        last = {slot: i for i, (_, reads, _) in enumerate(self.instructions) for slot in reads}
        return [
            [slot for slot in reads if last[slot] == i and slot not in self.outputs]
            for i, (_, reads, _) in enumerate(self.instructions)
        ]


def call_program(*inputs: Any, program: Program) -> Any:
    """A program as a step of another. If any input is batched, so is every output."""
    pairs, lead = zip(program(*inputs), program.batched, strict=True), any(program.batched_inputs)
    values = [stack_points([x]) if lead and not flag else x for x, flag in pairs]
    return values if values[1:] else values[0]

"""Run a program in single precision, which is twice as quick, and measure what that costs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench.programs.chunks import BoundProgram

_CHECKED_POINTS = 16  # A judgement: the worst of so many roundings is within a few times of any.


@dataclass(frozen=True, eq=False)
class SinglePrecision:
    """A program of one output, which is batched at so many ``points``."""

    exact: BoundProgram
    points: int

    def __call__(self, *others: Any) -> tuple[Floats, Floats]:
        """The output, and its largest error at a few points that are also run in double."""
        flags = self.exact.program.batched_inputs[len(self.exact.known) :]
        some = (self._at_few(x, flag) for x, flag in zip(others, flags, strict=True))
        [wanted], [found] = self._few(*some), self._single(*map(_to_single, others))
        return found, np.abs(self._at_few(found, True) - wanted).max(axis=0)

    @cached_property
    def _single(self) -> BoundProgram:
        program = self.exact.program
        constants = {slot: _to_single(x) for slot, x in program.constants.items()}
        known = list(map(_to_single, self.exact.known))
        return BoundProgram(replace(program, constants=constants), known)

    @cached_property
    def _few(self) -> BoundProgram:
        program, known = self.exact.program, self.exact.known
        return BoundProgram(program, list(map(self._at_few, known, program.batched_inputs)))

    def _at_few(self, value: Any, batched: bool) -> Any:
        return value[:: max(1, self.points // _CHECKED_POINTS)] if batched else value


def _to_single(value: Any) -> Any:
    is_double = isinstance(value, np.ndarray) and value.dtype == float
    with np.errstate(over="ignore"):
        return value.astype("float32") if is_double else value

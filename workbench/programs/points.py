"""Values at many points at once.

A point is one value of the parameters. A *batched* value has one more axis, in front, for the
points. That axis may have length 1, if the value is the same at all of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from workbench.core.arrays import Floats, Rng

type Flags = Sequence[bool]  # Which of a step's inputs are batched.
type Step = Callable[..., Any]  # It returns a sequence only if it has several outputs.


class UnequalShapes(ValueError):
    """A value's shape depends on the point, as that of ``x[x > 0]`` does."""


@dataclass(frozen=True)
class BatchedRng:
    """A batched generator: each point gets draws of its own."""

    rng: Rng
    points: int

    def __len__(self) -> int:
        return self.points

    def __getitem__(self, point: int) -> Rng:
        return self.rng


def broadcast_points(values: Sequence[Any], batched: Flags) -> list[Floats]:
    """The values, each broadcast to the same leading axis of points."""
    points = max(len(value) for value, flag in zip(values, batched, strict=True) if flag)
    return [
        np.broadcast_to(value, (points, *np.shape(value)[flag:]))
        for value, flag in zip(values, batched, strict=True)
    ]


def pad_axes(value: Floats, ndim: int) -> Floats:
    """A batched value, with axes of length 1 after the points so that it has ``ndim`` more."""
    return value[(slice(None), *[None] * (ndim + 1 - value.ndim))]


def point_by_point(single: Step, outputs: int, batched: Flags) -> Step:
    """A step for many points, from one for a single point."""

    def run(*inputs: Any) -> Any:
        pairs = list(zip(inputs, batched, strict=True))
        points = max(len(x) for x, flag in pairs if flag)
        columns = [x if flag and len(x) > 1 else repeat(x[0] if flag else x) for x, flag in pairs]
        results = [single(*point) for _, *point in zip(range(points), *columns, strict=False)]
        if outputs == 1:
            return stack_points(results)
        return [stack_points(output) for output in zip(*results, strict=True)]

    return run


def stack_points(values: Any) -> Any:
    """A batched value, from its value at each point."""
    if isinstance(values[0], np.random.Generator):
        return BatchedRng(values[0], len(values))
    if len({np.shape(x) for x in values}) > 1:
        raise UnequalShapes("the shape of a value in the model depends on the parameters")
    return np.stack(values)

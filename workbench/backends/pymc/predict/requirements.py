"""What a prediction needs of new rows: inputs, group indexes and latents to draw."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from workbench.backends.columns.reader import InputForm
from workbench.backends.pymc.predict.observed_inputs import ObservedInput
from workbench.backends.standalone.new_groups import IndexForm, LatentForm
from workbench.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class RowInput:
    """A ``pm.Data``, a built-in array or an observed predictor that has rows on ``axis``.

    Attributes:
        values: Its training values, rows first.
        labels: For each of its columns, the names that a frame's column for it might have.
        new: The variable that stands for its new rows.
        observed: The observed variable that it fills. Missing values can be drawn from that.
        is_array: Whether it is built into the graph, and so has no name that the user knows.
    """

    values: Floats
    labels: list[list[Hashable]]
    axis: int
    new: Any
    observed: ObservedInput | None = None
    is_array: bool = False

    @property
    def is_constant(self) -> bool:
        """Whether it is a built-in array that is the same in every training row."""
        return self.is_array and bool((self.values == self.values[:1]).all())

    @cached_property
    def form(self) -> InputForm:
        """All that it takes to read the input from new rows."""
        old, seen = self.values, self.observed
        return InputForm(
            labels=self.labels,
            shape=old.shape[1:],
            kind=old.dtype.kind,
            ones=(old.reshape(len(old), -1) == 1).all(axis=0).tolist(),
            may_be_infinite=bool(np.isinf(old).any()),
            may_be_missing=seen is not None,
            is_discrete=seen is not None and "float" not in seen.distribution.dtype,
            is_array=self.is_array,
        )


@dataclass(frozen=True, eq=False)
class GroupIndex(IndexForm):
    """``index`` is the graph of each row's group."""

    index: Any


@dataclass(frozen=True, eq=False)
class NewLatent(LatentForm):
    """``distribution`` is its prior on the new rows, and ``value`` stands for its draws."""

    lookup: GroupIndex | None
    distribution: Any
    value: Any


@dataclass(frozen=True, eq=False)
class Requirements:
    """What the rewritten graph reads.

    Attributes:
        inputs: The inputs that new rows must give, by name.
        lookups: The group indexes that must be checked.
        new_latents: The latents to draw, each after those that it depends on.
        constants: The values of built-in arrays that are the same in every row.
        known_effects: The graphs that look up the effects of training groups.
        supplied: The variables whose values by draw and row come from ``component``'s ``supply``.
    """

    inputs: dict[str, RowInput] = field(default_factory=dict)
    lookups: list[GroupIndex] = field(default_factory=list)
    new_latents: list[NewLatent] = field(default_factory=list)
    constants: list[float] = field(default_factory=list)
    known_effects: list[Any] = field(default_factory=list)
    supplied: list[Any] = field(default_factory=list)

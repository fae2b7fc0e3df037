"""What a catalogue model offers: it builds a PyMC model from a data frame, and reads new rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from workbench.core.arrays import Bools, Floats
from workbench.core.errors import listed
from workbench.core.findings import Finding, Findings


@dataclass(frozen=True, eq=False)
class Encoded:
    """New rows as a model's inputs.

    Attributes:
        inputs: A value for each ``pm.Data`` that the outcome uses, rows first.
        new_groups: The index inputs in which codes past the last group mean new groups.
        outside: For each numeric column, which rows lie outside its training range.
    """

    inputs: Mapping[str, Floats]
    new_groups: tuple[str, ...]
    outside: Mapping[str, Bools]


def extrapolated(outside: Mapping[str, Bools], index: pd.Index) -> tuple[Bools, Findings]:
    """The rows outside the training range of any input, and a finding if there are some."""
    rows = np.any([np.zeros(len(index), bool), *outside.values()], axis=0)
    if not rows.any():
        return rows, ()
    inputs = [name for name, beyond in outside.items() if beyond.any()]
    message = (
        f"{rows.sum():,} of {len(index):,} rows ({listed(index[rows])}) lie outside the training "
        f"range of {listed(inputs)}, where predictions rest on the model's form alone. Check "
        "their units; the predictive's `outside` marks them."
    )
    return rows, (Finding("extrapolation", "warning", message),)


class Built(Protocol):
    """A recipe, with what it learnt from the training rows: scaling, knots and levels."""

    @property
    def model(self) -> Any:
        """A plain ``pm.Model``, with one likelihood row for each training row, in order."""

    @property
    def target(self) -> str:
        """The observed variable that is the outcome."""

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        """The labels of the outcome's codes 0, 1, …"""

    @property
    def effects(self) -> tuple[str, ...]:
        """The variables that hold group effects."""

    @property
    def evidence_findings(self) -> Findings:
        """Notes that belong to the evidence, such as a prior scaled by the outcome."""

    def priors(self) -> Mapping[str, str]:
        """Each parameter's prior, in words."""

    def encode(self, new: pd.DataFrame) -> Encoded: ...

    def observed(self, frame: pd.DataFrame) -> pd.Series:
        """The outcome of each row of a frame, as labels or numbers."""

    def state(self) -> dict[str, Any]:
        """The recipe and what it learnt, as JSON, without training rows."""


@runtime_checkable
class Recipe(Protocol):
    def columns(self, data: pd.DataFrame) -> tuple[str, ...]:
        """The columns that it reads, the outcome's among them."""

    def build(self, data: pd.DataFrame) -> Built: ...

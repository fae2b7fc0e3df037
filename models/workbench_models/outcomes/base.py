"""What every type of outcome provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Bools, Floats
from workbench.core.censoring import Censoring
from workbench.core.errors import WorkbenchError, listing
from workbench_models.formulas.columns import describe_rows
from workbench_models.formulas.expansion import Formula
from workbench_models.formulas.stored import Label, StoredValue


class OutcomeType(ABC):
    """The values that a family's outcome may take. ``name`` is always the outcome's column."""

    @property
    def is_continuous(self) -> bool:
        """Whether it has a density, unlike counts and classes."""
        return False

    @property
    def inputs(self) -> Mapping[str, str]:
        """The counts that its distribution needs, such as the trials, each with its column."""
        return {}

    @property
    def columns(self) -> tuple[str, ...]:
        """The further columns that describe each row's outcome."""
        return tuple(self.inputs.values())

    @abstractmethod
    def learn(self, frame: pd.DataFrame, name: str) -> dict[str, Any]:
        """The summaries that centre and scale the default priors, and any classes, as JSON."""

    @abstractmethod
    def encode(self, frame: pd.DataFrame, name: str, classes: Sequence[Label] | None) -> Floats:
        """Each row's number or class code, refusing any that is impossible."""

    @abstractmethod
    def rough_eta(self, y: Floats, frame: pd.DataFrame, offset: Floats) -> Floats:
        """A rough estimate of each row's η less its offset, from that row's outcome alone."""

    def pseudo_sd(self, y: Floats, frame: pd.DataFrame) -> float:
        """The least noise on η: the sd of normal noise that hides as much as the family's own."""
        return 0.0

    def restore_classes(self, learnt: StoredValue) -> tuple[Label, ...] | None:
        """The classes that ``learn`` found, or None for a number."""
        return None

    def encode_inputs(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """The value of each of ``inputs`` in these rows."""
        return {}

    def censoring(
        self, y: Floats, frame: pd.DataFrame | None, name: str, learnt: StoredValue
    ) -> Censoring | None:
        """Which rows are censored, if any can be. Placeholder rows have no frame."""
        return None

    def placeholders(self, rows: int) -> Floats:
        """Some possible outcomes, for a model that is loaded without its training rows."""
        return np.arange(rows) % 2

    def sentences(self) -> list[str]:
        """What a printed model says of ``columns``."""
        return []

    def check_columns(self, name: str, formulas: Sequence[Formula]) -> None:
        """Refuse formulas that use one of ``columns`` in a way that gives the outcome away."""
        if name in self.columns:
            raise WorkbenchError(
                f"{name!r} is the outcome, so it can't also be the trials or the event. Name "
                "another column."
            )


def check_column_name(keyword: str, value: object, cure: str) -> str:
    """The value of an option that names a column. ``cure`` says what the column holds."""
    if not isinstance(value, str):
        raise WorkbenchError(f"{keyword} is the name of a column, not {value!r:.100}. {cure}")
    return value


def describe_values(column: pd.Series, rows: Bools) -> str:
    """Some rows' values for a message, as in "0, -1 in 2 rows (3, 17)"."""
    return f"{listing(column[rows].unique().tolist(), 3)} in {describe_rows(column.index[rows])}"

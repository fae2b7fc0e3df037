"""What a model explains: the outcome of its training rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats
from workbench.core.censoring import Censoring
from workbench.core.errors import WorkbenchError

# The measure of another library's continuous outcome, which may or may not have point masses.
SOME_DENSITY: Any = "some density"


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a model explains, a row for each unit of comparison.

    Attributes:
        values: Rows × anything, on the original scale. Classes are codes into ``classes``.
        index: The rows' labels. Rows with a missing outcome are left out.
        labelled: Whether ``index`` came from the user, and is more than positions.
        measure: One entry for each observed variable that is joined into a row.
        side: A digest of any other data that the evidence covers, or "" for none.
        reordered: Whether the model put the user's rows in another order.
        censoring: Which values are only bounds on the outcome, where some are.
    """

    name: str
    values: Floats
    index: pd.Index
    labelled: bool
    measure: tuple[Literal["mass", "density", "density with point masses"], ...]
    classes: tuple[Hashable, ...] | None = None
    side: str = ""
    reordered: bool = False
    censoring: Censoring | None = None

    @property
    def is_scalar(self) -> bool:
        """Whether each row has one number or class."""
        return self.values.size == len(self.index)

    def series(self) -> pd.Series:
        """Each row's outcome, as a class label or a number on the original scale."""
        if not self.is_scalar:
            raise WorkbenchError(
                f"A loss needs one outcome for each row, and {self.name!r} has more."
            )
        values: Any = self.values.ravel()
        if self.classes is not None:
            values = pd.Index(self.classes, tupleize_cols=False)[values.astype(int)]
        return pd.Series(values, self.index, name=self.name)

    def class_shares(self) -> Floats | None:
        """Each class's share of the rows, or None for a number."""
        if self.classes is None:
            return None
        return np.bincount(self.values.ravel(), minlength=len(self.classes)) / self.values.size


def same_outcomes(a: pd.Series, b: pd.Series) -> bool:
    """Whether two columns hold the same labels, or the same numbers to single precision."""
    if pd.api.types.is_numeric_dtype(a) and pd.api.types.is_numeric_dtype(b):
        return bool(np.allclose(a.to_numpy(float, na_value=np.nan), b.to_numpy(float), 1e-6, 0))
    return not a.hasnans and a.tolist() == b.tolist()


def unknown_outcome(index: pd.Index, labelled: bool, name: str = "") -> Outcome:
    """The rows of a bare log-likelihood, whose values and measure can't be checked."""
    return Outcome(name, np.empty((len(index), 0)), index, labelled, measure=())

"""Warn of values in new rows that a hand-written model's prediction can't take into account."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from workbench.backends.columns.sources import found_in
from workbench.core.arrays import Floats
from workbench.core.errors import listing
from workbench.core.findings import Finding, Findings
from workbench.core.state import State, decode_value, encode_value


@dataclass(frozen=True, eq=False)
class HeldFixed:
    """What a prediction ignores.

    Attributes:
        values: By column that the model holds fixed, the values that are no departure from it.
        warnings: Of what it ignores in any rows.
    """

    values: Mapping[Hashable, Floats]
    warnings: Sequence[str]

    def check(self, new: pd.DataFrame) -> Findings:
        """The findings of some new rows."""
        held = ((x, new[x]) for x in self.values if x in new)
        changed = [
            label
            for label, column in held
            if pd.api.types.is_numeric_dtype(column)
            and not (column.isna().to_numpy() | found_in(self.values[label], column)).all()
        ]
        message = (
            f"The new rows have other values of {listing(changed)} than the model holds fixed, and "
            "the prediction ignores them. To let one vary, make it a pm.Data with a value for "
            "each row."
        )
        messages = [*[message] * bool(changed), *self.warnings]
        return tuple(Finding("input-ignored", "warning", message) for message in messages)

    def state(self, rows: int) -> State:
        """As JSON. Values that differ in most of the training ``rows`` are those rows, and go."""
        distinct = ((label, np.unique(x)) for label, x in self.values.items())
        values = ((label, *(x if 2 * len(x) <= rows else ())) for label, x in distinct)
        return {"values": list(map(encode_value, values)), "warnings": list(self.warnings)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The reverse of ``state``."""
        values = {label: np.array(x, float) for label, *x in map(decode_value, state["values"])}
        return cls(values, list(map(str, state["warnings"])))

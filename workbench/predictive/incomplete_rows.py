"""The rows of a batch that lack an input, and so have no prediction."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from workbench.core.arrays import Bools, Ints
from workbench.core.errors import listing, plural
from workbench.core.findings import Finding
from workbench.core.labels import as_pandas, match_to_rows, reorder_rows

NO_COMPLETE_ROWS = (
    "Every row lacks an input and abstains, so nothing was predicted. This needs a complete row."
)
_COLUMNS_COUNTED = 10  # A judgement: what a message can hold.


@dataclass(frozen=True, eq=False)
class IncompleteRows:
    """Which rows of a batch lack a value that is needed.

    Attributes:
        inputs: All of the batch's rows, as they were given.
        gaps: For each needed column with missing values, the rows that lack it.
        clusters: The codes of all the rows' groups, as for a ``Predictive``.
    """

    inputs: pd.DataFrame
    gaps: Mapping[Hashable, Bools]
    clusters: Ints | None = None

    @cached_property
    def mask(self) -> Bools:
        """Whether each of the batch's rows is incomplete."""
        return np.asarray(np.any(list(self.gaps.values()), axis=0))

    @property
    def count(self) -> int:
        """How many are."""
        return int(self.mask.sum())

    def finding(self) -> Finding:
        """The note that counts them by column."""
        most = sorted(self.gaps.items(), key=lambda pair: -pair[1].sum())
        counts = [f"{name!r} in {rows.sum():,}" for name, rows in most[:_COLUMNS_COUNTED]]
        if more := len(most[_COLUMNS_COUNTED:]):
            counts.append(f"and {plural(more, 'more column')}")
        message = (
            f"{self.count:,} of {plural(len(self.mask), 'row')} "
            f"({listing(self.inputs.index[self.mask])}) abstained for a missing input: "
            f"{', '.join(counts)}."
        )
        return Finding("missing-inputs", "note", message)

    def take(self, positions: Ints) -> Self:
        """Those of a smaller batch, at some positions."""
        gaps = {name: rows[positions] for name, rows in self.gaps.items()}
        return replace(self, inputs=self.inputs.iloc[positions], gaps=gaps, clusters=None)

    def merge(self, complete: Any, incomplete: Any) -> Any:
        """Values for the two kinds of row, along a last axis, joined in the batch's order."""
        whole = np.empty((*complete.shape[:-1], len(self.mask)), complete.dtype)
        whole[..., ~self.mask], whole[..., self.mask] = complete, incomplete
        return whole

    def leave_out(self, values: Any, what: str) -> Any:
        """A value for each of the batch's rows, less these. One for all rows stays as it is."""
        index = self.inputs.index
        if isinstance(values, Mapping):
            return {key: self.leave_out(own, what) for key, own in values.items()}
        if not pd.api.types.is_list_like(values := as_pandas(values, index)):
            return values
        if isinstance(values, pd.Series):
            return reorder_rows(values, index, what)[~self.mask]
        # Only the shape is checked, as an incomplete row needs no value.
        match_to_rows(np.zeros(np.shape(values)), index, what)
        return pd.DataFrame(values).iloc[~self.mask, 0].to_numpy()


class PartOfBatch:
    """The part of ``Predictive`` that knows of its batch's other rows. It has the attributes."""

    index: pd.Index
    clusters: Ints | None
    incomplete: IncompleteRows | None

    @property
    def batch_index(self) -> pd.Index:
        """Internal: the labels of all of the batch's rows, with any that are incomplete."""
        return self.index if self.incomplete is None else self.incomplete.inputs.index

    @property
    def is_complete(self) -> Bools:
        """Internal: whether each of those is among this predictive's rows."""
        return np.ones(len(self.index), bool) if self.incomplete is None else ~self.incomplete.mask

    @property
    def batch_clusters(self) -> Ints | None:
        """Internal: the ``clusters`` of all of the batch's rows."""
        return self.clusters if self.incomplete is None else self.incomplete.clusters

    def of_complete_rows(self, values: Any, what: str) -> Any:
        """Internal: cut down what a user gave for each of the batch's rows to these rows."""
        return values if self.incomplete is None else self.incomplete.leave_out(values, what)

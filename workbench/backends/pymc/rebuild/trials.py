"""What calls of the user's function on altered training rows show of how it makes its arrays."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.backends.columns.inference import ModelColumn, frame_columns
from workbench.backends.pymc.rebuild.function import CallFailed, Encoding, ModelFunction
from workbench.backends.pymc.rebuild.restore import (
    agree,
    restore_codes,
    restore_filled,
    restore_quantities,
    tolerance,
)
from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.errors import WorkbenchError
from workbench.core.seeds import rng_for

_MOST_COPIES = 1000  # A ceiling on time. So many move any summary of the training rows.


class RowsNotFound(WorkbenchError):
    """The function samples, sorts or combines rows, and their values don't show where they went."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "The model's function samples, sorts or combines rows, and new rows can't be found "
            "among them."
        )


@dataclass(eq=False)
class Trials:
    """Calls of a function, whose arrays come back on the fitted model's scales.

    Attributes:
        groups: For each input that is an index, the number of effects that it picks from.
    """

    function: ModelFunction
    groups: Mapping[str, int]
    _changed: dict[frozenset[Hashable], set[str]] = field(default_factory=dict)

    @cached_property
    def training(self) -> Encoding:
        """The fitted model's inputs, in the order of the training frame."""
        function = self.function
        if function.positions is None:
            raise RowsNotFound
        return Encoding.of(function.fitted_arrays, function.positions, len(function.frame))

    @cached_property
    def copied(self) -> Ints:
        """Some training rows, drawn unevenly, so that copies of them move every summary."""
        donors, rng = self.function.table.donors, rng_for(0, "copies")
        size = min(len(donors), _MOST_COPIES)
        return rng.choice(rng.permutation(donors)[: 1 + size // 3], size)

    def encode(
        self, table: pd.DataFrame, names: Collection[str], given: Collection[Hashable]
    ) -> Encoding:
        """Some inputs in the rows that follow the training rows of a table.

        An input is left out if its training rows can't be restored. ``given`` are the columns that
        hold no placeholders.
        """
        found = []
        for rebuilt in self.function.encodings(table, in_order=self._keeps_order):
            found.append(self._restore_all(rebuilt, table, names, given))
            if len(found[-1].arrays) == len(names):
                break
        if not found:
            raise RowsNotFound
        return max(found, key=lambda x: len(x.arrays))

    @cached_property
    def row_by_row(self) -> set[str]:
        """The inputs in which a copy of a training row has that row's value, as no lag has."""
        table, match = self._with_copies, self.function.match
        if not self._copies_arrays.keys() >= self.training.arrays.keys():
            raise RowsNotFound("The model's function builds another form of model for other rows.")
        copies = self.encode(table, self.training.arrays, list(table))
        if match and match.may_be_shifted and not copies.kept.all():
            return set()  # Each row's inputs go with another row's outcome.
        return self._copied_alike(copies)

    @cached_property
    def ignoring_rows(self) -> set[str]:
        """The inputs that vary by row, and stay as they are whatever rows the function is given."""
        function, table = self.function, self.function.table
        same = {name for name, x in function.inputs.items() if not x.is_constant}
        shuffled = table.shuffled(list(table.rows), rng_for(0, "shuffle"))
        # A sort undoes the first of these, and a summary by group the second too.
        for rows in (shuffled, table.with_copies(shuffled, self.copied), shuffled[:2]):
            with suppress(CallFailed):
                arrays, old = function.call(rows)[1] if same else {}, function.fitted_arrays
                same = {x for x in same if x in arrays and np.array_equal(arrays[x], old[x])}
        return same

    def is_repeatable(self, name: str) -> bool:
        """Whether the function still makes an input of the training rows as it did for the fit."""
        return name not in self._changed_by(frozenset())

    def reads_any(self, name: str, among: Collection[Hashable]) -> bool:
        """Whether an input is made from any of some columns."""
        return bool(among) and name in self._changed_by(frozenset(among))

    def columns_read(self, name: str, among: Sequence[Hashable] | None = None) -> list[Hashable]:
        """Those of some columns that an input is made from. They are found by halving."""
        among = list(self.function.table.rows) if among is None else among
        if not self.reads_any(name, among):
            return []
        if len(among) == 1:
            return list(among)
        halves = among[: len(among) // 2], among[len(among) // 2 :]
        return [column for half in halves for column in self.columns_read(name, half)]

    def numbers_its_values(self, name: str, column: int) -> bool:
        """Whether a column numbers its distinct values, as ``pd.factorize`` and dense ranks do.

        If so, the numbers close up when the rows of one value are left out.
        """
        values = self.training.arrays[name][:, column]
        own = ModelColumn(values)
        if own.counts_up and len(own.levels) > 1:
            with suppress(WorkbenchError, KeyError, IndexError):
                arrays = self.function.call(self.function.table.rows[values != own.levels[-2]])[1]
                return np.array_equal(np.unique(arrays[name][:, column]), own.levels[:-1])
        return False

    @cached_property
    def _keeps_order(self) -> bool:
        """Whether the function leaves rows in their order. A sort would mix copies in."""
        function, table = self.function, self._with_copies
        if function.positions is None or (np.diff(function.positions) <= 0).any():
            return False
        varied = [name for name in self.training.arrays if not function.inputs[name].is_constant]
        rebuilt = function.in_order(self._copies_arrays, len(table))
        return bool(self._copied_alike(self._restore_all(rebuilt, table, varied, None)))

    @property
    def _with_copies(self) -> pd.DataFrame:
        return self.function.table.with_copies(self.function.table.rows, self.copied)

    @cached_property
    def _copies_arrays(self) -> dict[str, Floats]:
        return self.function.call(self._with_copies)[1]

    def _copied_alike(self, copies: Encoding) -> set[str]:
        old = self.training.arrays
        return {
            name
            for name, x in copies.arrays.items()
            if agree(x, old[name][self.copied], tolerance(old[name]))[copies.kept].all()
        }

    def _restore_all(
        self,
        rebuilt: Encoding,
        table: pd.DataFrame,
        names: Collection[str],
        given: Collection[Hashable] | None,
    ) -> Encoding:
        size = len(self.training.kept)
        restored = {name: self._restore(name, rebuilt, table, given) for name in names}
        arrays = {name: x[size:] for name, x in restored.items() if x is not None}
        return Encoding(arrays, rebuilt.kept[size:])

    def _changed_by(self, columns: frozenset[Hashable]) -> set[str]:
        """The inputs that change when some columns are shuffled."""
        if columns not in self._changed:
            table = self.function.table.shuffled(columns, rng_for(0, "shuffle"))
            rest, names = [x for x in table if x not in columns], set(self.training.arrays)
            changed = []
            for found in self.function.encodings(table, in_order=self._keeps_order):
                # If the same rows were kept, so were their summaries.
                same_rows = np.array_equal(found.kept, self.training.kept)
                given = None if same_rows else rest
                changed.append(names - set(self._restore_all(found, table, names, given).arrays))
                if same_rows:
                    break
            if not changed:
                raise RowsNotFound
            self._changed[columns] = min(changed, key=len)
        return self._changed[columns]

    def _restore(
        self, name: str, found: Encoding, table: pd.DataFrame, given: Collection[Hashable] | None
    ) -> Floats | None:
        """An input in every row of a table. With ``given=None``, it may only have been rescaled."""
        old, rebuilt = self.training.arrays.get(name), found.arrays.get(name)
        shared = found.kept & np.pad(self.training.kept, (0, len(table) - len(self.training.kept)))
        if old is None or rebuilt is None or old.shape[1] != rebuilt.shape[1] or not shared.any():
            return None
        if name in self.groups:
            return restore_codes(old[shared[: len(old)]], rebuilt, shared, self.groups[name])

        def others() -> list[Floats]:
            if given is None:
                return []
            arrays = [x for key, x in found.arrays.items() if key not in self.groups]
            raw = (x.numbers for x in frame_columns(table[list(given)]))
            whole = [x[:, None] for x in raw if x is not None and np.isfinite(x[found.kept]).all()]
            return [np.hstack(arrays), np.hstack(arrays + whole)]

        def restore(rows: Bools) -> list[Floats | None]:
            return restore_quantities(old[rows[: len(old)]], rebuilt, rows, others)

        columns = restore(shared)
        if given is not None and any(x is None for x in columns):
            filled = table[self._filled_columns(name)].isna().any(axis=1).to_numpy()
            retried = restore(shared & ~filled) if filled.any() and (shared & ~filled).any() else []
            for i, x in enumerate(retried):
                if columns[i] is None and x is not None:
                    own = old[shared[: len(old)], i]
                    columns[i] = x = x.copy()
                    x[filled] = restore_filled(own, rebuilt[:, i], shared, filled)
        known = [x for x in columns if x is not None]
        return np.column_stack(known) if len(known) == len(columns) else None

    def _filled_columns(self, name: str) -> list[Hashable]:
        """The columns of an input that had missing values in the model's rows."""
        missing = self.function.table.rows[self.training.kept].isna().any()
        return self.columns_read(name, list(missing.index[missing]))

"""Encode new rows as the user's function would, and refuse an input that isn't each row's own.

Unmoved training rows prove too little. The new rows must also come out the same in other company,
in another order, and with other placeholders for their outcomes.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.backends.columns.reader import new_group_codes, unseen_label_error
from workbench.backends.pymc.rebuild.function import CallFailed, Encoding
from workbench.backends.pymc.rebuild.restore import agree, tolerance
from workbench.backends.pymc.rebuild.table import NewRows
from workbench.backends.pymc.rebuild.trials import RowsNotFound, Trials
from workbench.core.arrays import Bools, Ints, Rng
from workbench.core.errors import WorkbenchError, listing
from workbench.core.seeds import rng_for

_MOST_ALONE = 4  # A ceiling on time: the extreme rows that are also encoded one by one.
_CURE = "Work it out before wb.fit, as a column of the frame, and give new rows that column too."


@dataclass(frozen=True, eq=False)
class RowEncoder:
    """Encodes one batch of new rows.

    Attributes:
        names: The inputs to encode.
        outcomes: The outcome's columns, which ``new`` is without.
        new_groups: The indexes in which a group that training never saw is a new group.
    """

    trials: Trials
    new: NewRows
    names: Sequence[str]
    outcomes: Collection[Hashable]
    new_groups: Collection[str]

    def encode(self) -> Encoding:
        """The inputs, in the rows that the function keeps."""
        try:
            self._check_training_rows()
        except CallFailed as error:
            raise RowsNotFound(str(error)) from error.__cause__
        rng = rng_for(0, "placeholders")
        found = self._encode_batch(rng)
        for some in self._other_batches(found, rng):
            self._check_again(found, some, rng)
        for name in self.names:
            if name in self.trials.groups:
                self._code_new_groups(name, found)
            else:
                self._check_numbered_values(name, found)
        return found

    def _check_training_rows(self) -> None:
        """Refuse an input that reads other rows, or a value that these rows can't give."""
        trials, new = self.trials, self.new
        absent = [x for x in trials.function.table.rows if x not in new.columns]
        own = trials.row_by_row
        for name in self.names:
            if not trials.is_repeatable(name):
                raise WorkbenchError(
                    f"The model's function now gives {name!r} other values in the training rows "
                    "than it did for the fit. Seed any random numbers in it, and leave as they "
                    "were the variables that it reads."
                )
            if read := trials.columns_read(name, [x for x in absent if x in self.outcomes]):
                raise WorkbenchError(
                    f"{self._subject(name)} depends on the outcome, {listing(read)}, which new "
                    f"rows don't have. {_CURE} For lagged outcomes, use forecast."
                )
            if name not in own:
                raise self._dependence_error(name)
            if read := trials.columns_read(name, [*absent, *new.gaps]):
                raise self._lack_error(read)
            if name not in trials.groups:
                declared = {x for index in self.new_groups for x in trials.columns_read(index)}
                for column in trials.columns_read(name, [*new.unseen.keys() - declared]):
                    raise self._label_error([column], new.unseen[column], "Leave those rows out")

    def _encode(self, rows: Ints, rng: Rng, company: int = 0) -> Encoding:
        """Some new rows, after the training rows and before so many copies of those."""
        table, new = self.trials.function.table, self.new
        whole = table.with_copies(table.with_new(new, rows, rng), self.trials.copied[:company])
        found = self.trials.encode(whole, self.names, [x for x in new.columns if x not in new.gaps])
        for name in (x for x in self.names if x not in found.arrays):
            raise WorkbenchError(
                f"{self._subject(name)} changes in the training rows when new rows are added, and "
                "not just in scale. A label that training never had can do that, as can a value "
                f"with no logarithm, or knots or bins that follow the data. {_CURE}"
            )
        own = slice(len(rows))
        return Encoding({name: x[own] for name, x in found.arrays.items()}, found.kept[own])

    def _encode_batch(self, rng: Rng) -> Encoding:
        """All rows, less those of new groups if the function looks labels up in a fixed table."""
        rows, unseen = np.arange(len(self.new.index)), self.new.unseen
        try:
            return self._encode_or_explain(rows, rng)
        except CallFailed as error:
            read = (self.trials.columns_read(x, list(unseen)) for x in self.trials.groups)
            if not (masks := [unseen[column] for columns in read for column in columns]):
                raise
            if not len(rows := rows[~np.any(masks, axis=0)]):
                raise RowsNotFound(str(error)) from error.__cause__
        found = self._encode_or_explain(rows, rng)
        arrays = {name: x[found.kept] for name, x in found.arrays.items()}
        return Encoding.of(arrays, rows[found.kept], len(self.new.index))

    def _encode_or_explain(self, rows: Ints, rng: Rng) -> Encoding:
        """On a refusal, halve the rows to find one that is refused by itself."""
        try:
            return self._encode(rows, rng)
        except RowsNotFound:
            raise
        except WorkbenchError as error:
            if len(rows) == 1:
                row = listing(self.new.index[rows])
                raise type(error)(f"Row {row} can't be encoded. {error}") from error.__cause__
            refusal = error
        for half in np.array_split(rows, 2):
            self._encode_or_explain(half, rng)
        raise refusal

    def _other_batches(self, found: Encoding, rng: Rng) -> Iterator[Ints]:
        """Two shuffled halves that split each group, then alone the rows that lie furthest out."""
        rows = np.flatnonzero(found.kept)
        groups = [found.arrays[x][rows, 0] for x in self.names if x in self.trials.groups]
        rows = rows[np.lexsort([rows, *groups])]
        yield from (rng.permutation(x) for x in (rows[::2], rows[1::2]) if len(x))
        distances = {}
        for name in self.names if len(rows) > 2 else ():
            old = self.trials.function.fitted_arrays[name]
            with np.errstate(all="ignore"):
                scores = (found.arrays[name][rows] - old.mean(axis=0)) / old.std(axis=0)
            for side in (*np.nan_to_num(scores).T, *np.nan_to_num(-scores).T):
                distances[side.max()] = rows[side.argmax()]
        furthest = pd.unique(np.array([distances[x] for x in sorted(distances, reverse=True)]))
        yield from furthest[:_MOST_ALONE, None]

    def _check_again(self, found: Encoding, rows: Ints, rng: Rng) -> None:
        again = self._encode(rows, rng, company=len(self.trials.copied) * (len(rows) < 3))
        rows, old = rows[again.kept], self.trials.function.fitted_arrays
        for name in self.names:
            first, second = found.arrays[name][rows], again.arrays[name][again.kept]
            if name in self.trials.groups:  # New groups are numbered afresh in each call.
                same = (np.maximum(first, -1) == np.maximum(second, -1)).all(axis=1)
                same |= np.isnan(first + second).any(axis=1)
            else:
                same = agree(first, second, tolerance(old[name]))
            if not same.all():
                raise self._dependence_error(
                    name, f"in row {listing(self.new.index[rows[~same]])} "
                )

    def _code_new_groups(self, name: str, found: Encoding) -> None:
        """Give each new group a code past the end of the table, or refuse it."""
        codes, new = found.arrays[name], self.new
        is_new = (codes < 0).any(axis=1)
        known = np.isin(codes, self.trials.function.fitted_arrays[name]).all(axis=1)
        for column in self.trials.columns_read(name, list(new.unseen)):
            if (rows := new.unseen[column] & known).any():
                raise self._label_error([column], rows, "Leave those rows out")
        if not is_new.any():
            return
        columns = [x for x in self.trials.columns_read(name) if x in new.columns]
        if name not in self.new_groups and columns:
            cure = f"If these are new groups, say so with new_groups={columns}"
            raise self._label_error(columns, is_new, cure)
        # Where the labels and the groups pair off, a label keeps its code in any batch.
        old = self.trials.function.table.rows.loc[self.trials.training.kept, columns]
        groups = len(np.unique(self.trials.function.fitted_arrays[name]))
        by_label = columns and codes.shape[1] == 1 and len(old.drop_duplicates()) == groups
        labels = self._labels(columns, is_new) if by_label else pd.Series(codes[codes < 0])
        codes[codes < 0] = new_group_codes(labels)

    def _check_numbered_values(self, name: str, found: Encoding) -> None:
        """The code of a value that training never had is no quantity."""
        old, values = self.trials.function.fitted_arrays[name], found.arrays[name]
        for i in np.flatnonzero((old == np.round(old)).all(axis=0)).tolist():
            odd = np.isfinite(values[:, i]) & ~np.isin(values[:, i], old[:, i])
            if odd.any() and self.trials.numbers_its_values(name, i):
                cure = "The model's function numbers the values that it meets. Leave those rows out"
                raise self._label_error(self.trials.columns_read(name), odd, cure)

    def _subject(self, name: str) -> str:
        """An input, as the user would know it."""
        read = self.trials.columns_read(name)
        if read and self.trials.function.inputs[name].is_array:
            return f"The array made from {listing(read)}"
        return f"The input {name!r}" + f", made from {listing(read)}," * (read not in ([], [name]))

    def _labels(self, columns: Sequence[Hashable], rows: Bools) -> pd.Series:
        first, *more = (self.new.columns[x][rows] for x in columns)
        labels = pd.Series(list(zip(first, *more, strict=True))) if more else first
        return labels.set_axis(self.new.index[rows])

    def _label_error(self, columns: Sequence[Hashable], rows: Bools, cure: str) -> WorkbenchError:
        name = tuple(columns) if len(columns) > 1 else columns[0]
        return unseen_label_error(self._labels(columns, rows).rename(name), cure)

    def _dependence_error(self, name: str, where: str = "") -> WorkbenchError:
        return WorkbenchError(
            f"{self._subject(name)} depends {where}on the other rows or on their order, as a rank, "
            f"a lag, a group's mean or a quantile does. {_CURE}"
        )

    def _lack_error(self, columns: Sequence[Hashable]) -> WorkbenchError:
        new, name = self.new, columns[0]
        if name in new.gaps:
            read = (self.trials.columns_read(x, list(new.gaps)) for x in self.names)
            return WorkbenchError(
                f"The input {name!r} is missing or infinite in row "
                f"{listing(new.index[new.gaps[name]])}. Fill it in, or leave those rows out.",
                missing=[column for own in read for column in own],
            )
        if name in new.mistyped:
            return WorkbenchError(
                f"The column {name!r} held {self.trials.function.table.rows[name].dtype} in "
                f"training, and here holds {new.mistyped[name]}. Convert it first."
            )
        lacking = [x for x in columns if x not in new.columns and x not in new.mistyped]
        return WorkbenchError(
            f"The new rows lack the column {listing(lacking)}, which the model's function reads. "
            "Add it."
        )

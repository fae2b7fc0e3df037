"""The training frame with other rows appended, in the form that the user's function was given."""

from collections.abc import Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.backends.columns.inference import FrameColumn
from workbench.core.arrays import Bools, Ints, Rng
from workbench.predictive.recodings import time_kind

# A judgement: text with more labels than this is names, dates or notes, and new ones are expected.
_MOST_LABELS = 50


@dataclass(frozen=True, eq=False)
class NewRows:
    """New rows, set against the training frame.

    Attributes:
        columns: Those of its columns that they have, with the same kind of values.
        gaps: For each column that has some, the rows with a missing or infinite value.
        unseen: Likewise, the rows with a label that no training row had.
        mistyped: The dtype of each column that has another kind of values.
    """

    index: pd.Index
    columns: dict[Hashable, pd.Series]
    gaps: dict[Hashable, Bools]
    unseen: dict[Hashable, Bools]
    mistyped: dict[Hashable, str]


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """The training frame, with the levels of its index as columns where they may be inputs.

    Attributes:
        kept: Which of its rows the model has.
        donors: The positions of those that have an outcome. Placeholders are their values.
    """

    frame: pd.DataFrame
    kept: Bools
    donors: Ints

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The training rows, numbered from 0. Every other table has these columns."""
        return self._as_table(self.frame)

    def as_given(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table as the function expects it. Rows numbered past the training rows are new."""
        old = self.frame.index
        if self._levels:
            levels = pd.MultiIndex.from_arrays([table[x] for x in self._levels], names=old.names)
            index = levels if old.nlevels > 1 else levels.get_level_values(0)
        else:
            added = np.arange(np.count_nonzero(table.index >= len(old)))
            fresh = old.max() + 1 + added if old.dtype.kind in "iu" else [f"new {i}" for i in added]
            index = old.append(pd.Index(fresh, name=old.name)) if len(added) else old
            index = index[table.index]
        return table.iloc[:, : self.frame.shape[1]].set_axis(index)

    def read(self, frame: pd.DataFrame, hidden: Collection[Hashable]) -> NewRows:
        """The new rows of ``frame``, less the ``hidden`` columns."""
        new, table = NewRows(frame.index, {}, {}, {}, {}), self._as_table(frame)
        for name in (x for x in self.rows if x in table and x not in hidden):
            old, column = self.rows[name], table[name]
            if isinstance(column.dtype, pd.CategoricalDtype):
                column = pd.Series(np.asarray(column))
            if column.notna().any() and _kind(old) not in ("other", _kind(column.dropna())):
                new.mistyped[name] = str(column.dtype)
                continue
            new.columns[name] = column
            # A function that met missing values in training knows what to do with them.
            if (gaps := are_gaps(column)).any() and not are_gaps(old)[self.kept].any():
                new.gaps[name] = gaps
            if name in self._labels:
                unseen = (column.notna() & ~column.isin(self._labels[name])).to_numpy()
                new.unseen.update({name: unseen} if unseen.any() else {})
        return new

    def with_new(self, new: NewRows, rows: Ints, rng: Rng) -> pd.DataFrame:
        """The training rows, then some new ones, with random placeholders for what those lack."""
        size, donors = len(self.rows), rng.choice(self.donors, len(rows))
        table = self.with_copies(self.rows, donors)
        for name, old in self.rows.items():
            if name in new.columns:
                known = ~new.gaps[name][rows] if name in new.gaps else np.ones(len(rows), bool)
                own = np.where(known, size + np.cumsum(known) - 1, donors)
                pool = _append(old, new.columns[name].iloc[rows[known]])
                table[name] = pool.iloc[np.r_[:size, own]].set_axis(table.index)
            elif name in self._continuous:  # Distinct placeholders tell sorted rows apart.
                values = table[name].to_numpy(copy=True)
                values[size:] += rng.uniform(0, 0.1, len(rows)) * (old.median() - values[size:])
                table[name] = values
        return table

    def with_copies(self, table: pd.DataFrame, rows: Ints) -> pd.DataFrame:
        """A table, then copies of some training rows."""
        return table.iloc[np.r_[: len(table), rows]].reset_index(drop=True)

    def shuffled(self, names: Collection[Hashable], rng: Rng) -> pd.DataFrame:
        """The training rows, each with another's values in some columns."""
        table, order, cycle = (
            self.rows.copy(),
            np.arange(len(self.rows)),
            rng.permutation(self.donors),
        )
        order[cycle] = np.roll(cycle, 1)
        order[cycle[0]] = order[cycle[-1]]  # Or labels that all differ would only be renamed.
        for name in names:
            table[name] = table[name].iloc[order].set_axis(table.index)
        return table

    @cached_property
    def _levels(self) -> list[Hashable]:
        """The columns that stand for the index. There are none where it only names the rows."""
        index = self.frame.index
        numbers = index.dtype.kind in "iu" and index.name is None
        if numbers or (index.is_unique and index.inferred_type == "string"):
            return []
        return _level_names(index)

    @cached_property
    def _labels(self) -> dict[Hashable, pd.Index]:
        """The labels of each column of categories, in the rows that the model has."""
        found = {}
        for name, column in self.rows[self.kept].items():
            with suppress(TypeError):  # Lists and the like are no labels.
                few = _kind(column) == "other" and column.nunique() <= _MOST_LABELS
                if few and not _spells_dates(column):
                    found[name] = pd.Index(np.asarray(column.unique()))
        return found

    @cached_property
    def _continuous(self) -> set[Hashable]:
        floats = self.rows.select_dtypes("float64").items()
        return {
            name
            for name, x in floats
            if isinstance(x.dtype, np.dtype) and 2 * x.nunique() > len(x) and (x % 1 > 0).any()
        }

    def _as_table(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = frame.reset_index(drop=True)
        for level, name in enumerate(_level_names(frame.index)):
            wanted = name in self._levels or name in self.frame
            if wanted and name not in table:
                table[name] = frame.index.get_level_values(level)
        return table


def _level_names(index: pd.Index) -> list[Hashable]:
    return [f"index level {i}" if name is None else name for i, name in enumerate(index.names)]


def _kind(column: pd.Series) -> str:
    """Numbers, one of the kinds of time, or "other"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "other"
    numeric = pd.api.types.is_numeric_dtype(column.infer_objects())
    return time_kind(column) or ("numbers" if numeric else "other")


def _spells_dates(column: pd.Series) -> bool:
    """Whether it holds dates as text or as objects, of which new rows are bound to have others."""
    text = pd.Series(column.dropna().unique()).astype(str)
    return bool(text.str.match(r"\d{1,4}[-/Q]\d").all())


def are_gaps(column: pd.Series) -> Bools:
    """Which values are missing or infinite."""
    numbers = FrameColumn(column).numbers if _kind(column) == "numbers" else None
    return column.isna().to_numpy() if numbers is None else ~np.isfinite(numbers)


def _append(old: pd.Series, new: pd.Series) -> pd.Series:
    """Two columns end to end, with the first one's dtype unless that would change a value."""
    if isinstance(old.dtype, pd.CategoricalDtype):
        unseen = pd.Index(new.dropna().unique()).difference(old.cat.categories, sort=False)
        old = old.cat.add_categories(unseen) if len(unseen) else old
    with suppress(TypeError, ValueError, OverflowError):
        cast = new.astype(old.dtype)
        if old.dtype.kind == "f" or ((cast.astype(object) == new) | new.isna()).all():
            new = cast
    return pd.concat([old, new], ignore_index=True) if len(new) else old

"""Infer how a model's values were made from a column, where the two are in the same rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError
from workbench.core.labels import python_scalar
from workbench.predictive.recodings import (
    SCALES,
    LabelRecoding,
    NumericRecoding,
    Recoding,
    read_numbers,
    time_kind,
)

_FORMS = [*((scale, 1) for scale in SCALES), ("linear", 2), ("linear", 3)]  # Scale and degree.
_SCREENED_ROWS = 60  # A ceiling on time: a few rows rule out nearly every column.
# A judgement. With more labels, a table of values is the rows themselves, unless it codes groups.
_MOST_LABELS = 50
# Judgements: the chance of a coincidence that is accepted of a likely column, and of any other.
_LIKELY_CHANCE, _UNLIKELY_CHANCE = 1e-2, 1e-6


@dataclass(frozen=True, eq=False)
class FrameColumn:
    """A column of the training frame, read as numbers and as labels when that is first needed."""

    series: pd.Series

    @property
    def name(self) -> Any:
        return self.series.name

    @cached_property
    def numbers(self) -> Floats | None:
        """Its numbers, with dates and durations in days. None for any other column."""
        try:
            return read_numbers(self.series, time_kind(self.series))
        except WorkbenchError:
            return None

    @cached_property
    def factorised(self) -> tuple[Ints, list[Hashable]]:
        """Each row's position among the sorted labels, and the labels, of which None is last."""
        try:
            codes, labels = self.series.factorize(sort=True)
        except TypeError:  # Lists and the like are no labels.
            return np.zeros(len(self.series), int), [None]
        missing = [None] if (codes < 0).any() else []
        return np.where(codes < 0, len(labels), codes), [*labels, *missing]

    @cached_property
    def sorted_numbers(self) -> Floats:
        """Its numbers, with the missing ones last. Empty if it has none."""
        return np.empty(0) if self.numbers is None else np.sort(self.numbers)

    @cached_property
    def screen(self) -> Ints:
        """A few rows that have a number, in its order."""
        x = np.empty(0) if self.numbers is None else self.numbers
        rows = np.flatnonzero(np.isfinite(x))
        rows = rows[spread_rows(len(rows))]
        return np.asarray(rows[np.argsort(x[rows])])

    def take(self, rows: Any) -> "FrameColumn":
        return FrameColumn(self.series.iloc[rows])


@dataclass(frozen=True, eq=False)
class ModelColumn:
    """A column of a model's data. NaN is a value that the model doesn't have.

    Attributes:
        label: The name that it has in the model, which a column of the frame may share.
        is_code: Whether it is known to code groups or classes, and so is no quantity.
    """

    values: Floats
    label: Hashable = None
    is_code: bool = False

    @cached_property
    def levels(self) -> Floats:
        """Its distinct values, sorted."""
        return np.unique(self.values[~np.isnan(self.values)])

    @cached_property
    def sorted_values(self) -> Floats:
        return np.sort(self.values)

    @cached_property
    def counts_up(self) -> bool:
        """Whether it runs 0, 1, 2, … or 1, 2, 3, …, as any recoding into codes would."""
        levels = self.levels
        return bool(len(levels) and levels[0] in (0, 1) and (np.diff(levels) == 1).all())

    @cached_property
    def tolerance(self) -> Floats:
        """How far rounding to single precision may have moved each value."""
        size = np.abs(np.nan_to_num(self.values, posinf=0, neginf=0))
        finite = self.levels[np.isfinite(self.levels)]
        spread = np.ptp(finite) if len(finite) > 1 else size
        return np.asarray(np.minimum(1e-6 * (size + spread), 1e-4 * spread))

    def take(self, rows: Any) -> "ModelColumn":
        return ModelColumn(self.values[rows], self.label, self.is_code)


def frame_columns(frame: pd.DataFrame) -> list[FrameColumn]:
    """Every column of a frame."""
    return [FrameColumn(column) for _, column in frame.items()]


@lru_cache
def spread_rows(rows: int, most: int = _SCREENED_ROWS) -> Ints:
    """At most so many positions, in order, that follow no pattern that the rows might have."""
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


def infer_recodings(
    own: ModelColumn, columns: Sequence[FrameColumn], *, rows_known: bool = False
) -> tuple[Recoding, ...]:
    """The simplest recodings of one column that give the model's value in every row.

    The column of the same name comes first. Unless ``rows_known``, the rows may be wrongly paired,
    so even a table of groups needs repeated labels to bear it out.
    """
    named = [column for column in columns if column.name == own.label]
    # A row number is a trend's 0, 1, 2, … by accident, so it has no better claim than the year.
    is_trend = own.counts_up and len(own.levels) == len(own.values)
    for candidates in (named, columns):
        for infer in (_as_number,) if is_trend else (as_it_stands, fit_numbers):
            if found := tuple(filter(None, (infer(own, column) for column in candidates))):
                return found
        tables = [x for column in candidates if (x := _fit_labels(own, column, rows_known))]
        if tables:
            fewest = min(len(table.codes) for table in tables)
            return tuple(table for table in tables if len(table.codes) == fewest)
    return ()


def as_it_stands(own: ModelColumn, column: FrameColumn) -> NumericRecoding | None:
    """The recoding that changes nothing, if the column has these very numbers."""
    if column.numbers is None or time_kind(column.series) or not len(own.levels):
        return None
    for rows in (slice(_SCREENED_ROWS), slice(None)):
        x, values = column.numbers[rows], own.values[rows]
        with np.errstate(invalid="ignore"):
            near = np.abs(x - values) <= np.minimum(own.tolerance[rows], 1e-6 * np.abs(values))
        if not (near | (x == values) | np.isnan(values)).all():
            return None
    return NumericRecoding(column.name)


def fit_numbers(own: ModelColumn, column: FrameColumn) -> NumericRecoding | None:
    """The form that fits best, if it fits to rounding with values to spare.

    A row that the column lacks may have been filled in with anything.
    """
    if own.is_code or column.numbers is None or len(own.levels) < 3:
        return None
    some = own.values[column.screen]
    steps = np.diff(some[np.isfinite(some)])
    if np.count_nonzero(np.diff(np.sign(steps[steps != 0]))) > 2:
        return None  # A cubic turns at most twice.
    rows = np.isfinite(column.numbers) & ~np.isnan(own.values)
    x, values, tolerance = column.numbers[rows], own.values[rows], own.tolerance[rows]
    distinct, fits = len(np.unique(x)), []
    if not np.isfinite(values).all() or len(np.unique(values)) < 3:
        return None
    for scale, degree in _FORMS:
        with np.errstate(all="ignore"):
            scaled = SCALES[scale](x)
        if distinct <= 2 * degree or not np.isfinite(scaled).all():
            continue
        centre, reach = scaled.mean(), np.ptp(scaled)
        powers = np.vander((scaled - centre) / reach, degree + 1, increasing=True)
        weights = np.linalg.lstsq(powers, values)[0]
        if (misfit := np.max(np.abs(powers @ weights - values) / tolerance)) <= 1:
            terms = tuple((weights / reach ** np.arange(degree + 1)).tolist())
            found = NumericRecoding(
                column.name, scale, centre.item(), terms, time_kind(column.series)
            )
            # A higher degree always fits the rounding a little better.
            fits.append((max(misfit, 1e-6) * 10**degree, found))
    return min(fits, key=lambda fit: fit[0])[1] if fits else None


def _as_number(own: ModelColumn, column: FrameColumn) -> NumericRecoding | None:
    return as_it_stands(own, column) or fit_numbers(own, column)


def _fit_labels(own: ModelColumn, column: FrameColumn, rows_known: bool) -> LabelRecoding | None:
    groups = own.is_code or own.counts_up
    if len(own.levels) < 2 or (len(own.levels) > _MOST_LABELS and not groups):
        return None
    rows = ~np.isnan(own.values)
    codes, values, labels = column.factorised[0][rows], own.values[rows], column.factorised[1]
    table = np.full(len(labels), np.nan)
    table[codes] = values
    seen = np.flatnonzero(~np.isnan(table))
    one_to_one = len(seen) == len(own.levels)
    if not np.array_equal(table[codes], values) or (len(seen) > _MOST_LABELS and not one_to_one):
        return None
    # The chance that each repeat of a label would get that label's value, were they unrelated.
    counts = np.bincount(np.searchsorted(own.levels, values))
    log_shares = np.log(counts[np.searchsorted(own.levels, table[seen])] / len(values))
    log_chance = (np.bincount(codes)[seen] - 1) @ log_shares
    likely = column.name == own.label or (one_to_one and column.numbers is None)
    evident = log_chance < np.log(_LIKELY_CHANCE if likely else _UNLIKELY_CHANCE)
    if not (evident or (likely and one_to_one and own.is_code and rows_known)):
        return None
    return LabelRecoding(column.name, {python_scalar(labels[i]): table[i].item() for i in seen})

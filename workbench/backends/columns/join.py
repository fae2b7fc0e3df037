"""Pair a model's rows with a frame's by their values, whatever their order.

Rows start in one class. Each column of the model that is traced to a column of the frame splits
the classes, on both sides, until every row stands alone or no column is left.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.backends.columns.inference import (
    FrameColumn,
    ModelColumn,
    fit_numbers,
    spread_rows,
)
from workbench.core.arrays import Floats, Ints
from workbench.predictive.recodings import SCALES

_MOST_PAIRS = 10**6  # A ceiling on memory, for the pairs of a code and a label within a class.
# A judgement: fewer distinct values than this may turn up in an unrelated column by chance.
_TELLING_VALUES = 10
_FITTED_ROWS = 500  # A ceiling on time. What is fitted to them is then checked on all rows.
_MOST_DROPPED_EXTREMES = 100  # A ceiling on time, for the values that a model lacks at either end.


@dataclass(frozen=True, eq=False)
class RowClasses:
    """The class of each of the model's rows, and of the frame's. A class's rows look alike.

    A row of the frame that is in no class of the model's has −1.
    """

    model: Ints
    frame: Ints

    @cached_property
    def count(self) -> int:
        return int(self.model.max()) + 1

    @cached_property
    def sizes(self) -> Ints:
        """The number of the frame's rows in each class."""
        return np.bincount(self.frame[self.frame >= 0], minlength=self.count)

    @property
    def is_complete(self) -> bool:
        """Whether the model has every row of the frame that is in one of its classes."""
        return int(self.sizes.sum()) == len(self.model)

    @cached_property
    def alone(self) -> Ints:
        """Some of the model's rows that only one row of the frame is like."""
        rows = np.flatnonzero(self.sizes[self.model] == 1)
        return rows[spread_rows(len(rows), _FITTED_ROWS)]

    @cached_property
    def positions(self) -> Ints:
        """A row of the frame for each of the model's. Within a class they pair up in order."""
        rows = np.argsort(self.frame, kind="stable")[np.count_nonzero(self.frame < 0) :]
        rank = pd.Series(self.model).groupby(self.model).cumcount().to_numpy()
        return np.asarray(rows[(np.cumsum(self.sizes) - self.sizes)[self.model] + rank])

    def split(self, own: ModelColumn, values: Floats) -> "RowClasses | None":
        """Split by a column and the frame's ``values`` of it. None if a row is left unpaired."""
        width = len(own.levels) + 2
        mine, keys = pd.factorize(self.model * width + _level_codes(own, own.values))
        theirs = pd.Index(keys).get_indexer(self.frame * width + _level_codes(own, values))
        finer = RowClasses(mine, theirs)
        return finer if (finer.sizes >= np.bincount(mine)).all() else None


def join_rows(own: Sequence[ModelColumn], columns: Sequence[FrameColumn]) -> RowClasses | None:
    """The finest classes that the values bear out, or None if no column can be traced."""
    rows, total = len(own[0].values), len(columns[0].series)
    classes = RowClasses(np.zeros(rows, int), np.zeros(total, int))
    pending, waiting = sorted(own, key=lambda x: -len(x.levels)), 0
    while waiting != (waiting := len(pending)):
        for column in list(pending):
            if classes.sizes.max() > 1 and (finer := _trace(column, columns, classes)):
                classes = finer
                pending.remove(column)
    return classes if classes.count > 1 else None


def _trace(
    own: ModelColumn, columns: Sequence[FrameColumn], classes: RowClasses
) -> RowClasses | None:
    """The split by a column, if only one is possible. The column of its name comes first."""
    for candidates in ([column for column in columns if column.name == own.label], columns):
        found = None
        for values in (x for column in candidates for x in _readings(own, column, classes)):
            if values is None:
                return None
            finer = classes.split(own, values)
            if finer and found and not np.array_equal(finer.frame, found.frame):
                return None
            found = found or finer
        if found:
            return found
    return None


def _readings(
    own: ModelColumn, column: FrameColumn, classes: RowClasses
) -> Iterator[Floats | None]:
    """What the model's column might be in each row of the frame. None if it is ambiguous."""
    all_rows, named = len(classes.model) == len(classes.frame), column.name == own.label
    telling = len(own.levels) >= _TELLING_VALUES
    if column.numbers is not None and not own.counts_up and (named or telling):
        middle = own.levels[len(own.levels) // 2]
        with np.errstate(all="ignore"):
            scaled = [scale(column.numbers) for scale in SCALES.values()]
        for values in (x for x in scaled if (np.abs(x - middle) <= 1e-6 * abs(middle)).any()):
            if classes.split(own, values):
                yield values
                return
    if column.numbers is not None and len(own.levels) > 2:
        yield from _fitted_readings(own, column, classes)
    few = 2 * len(own.levels) <= len(own.values) and (own.counts_up or not telling)
    if few and (named or all_rows or classes.count >= _TELLING_VALUES):
        yield from _label_readings(own, column, classes)


def _fitted_readings(
    own: ModelColumn, column: FrameColumn, classes: RowClasses
) -> Iterator[Floats | None]:
    """Recodings that fit the rows that stand alone, or else the sorted values."""
    assert column.numbers is not None
    alone, pairs = classes.alone, []
    if len(alone) >= _TELLING_VALUES:
        pairs = [(own.take(alone), column.take(classes.positions[alone]))]
    elif not own.counts_up and len(classes.model) == len(classes.frame):
        ranks, x = spread_rows(len(own.values), _FITTED_ROWS), column.sorted_numbers
        mine = replace(own, values=own.sorted_values[ranks])
        fits = (fit_numbers(mine, FrameColumn(pd.Series(side[ranks]))) for side in (x, x[::-1]))
        yield from (recoding(pd.Series(column.numbers)) for recoding in fits if recoding)
    elif not own.counts_up and len(own.levels) >= _TELLING_VALUES:
        dropped = len(classes.frame) - len(classes.model)
        for scale in (SCALES["linear"], SCALES["log"]):
            with np.errstate(all="ignore"):
                yield from _rescalings(own, scale(column.numbers), dropped)
    yield from (found(column.series) for pair in pairs if (found := fit_numbers(*pair)))


def _rescalings(own: ModelColumn, x: Floats, dropped: int) -> Iterator[Floats | None]:
    """``x`` rescaled so that two of its extremes are the model's, and some others are between."""
    levels, ends = np.unique(x[np.isfinite(x)]), min(dropped + 1, _MOST_DROPPED_EXTREMES)
    if len(levels) < len(own.levels):
        return
    low, high = (end.ravel() for end in np.meshgrid(levels[:ends], levels[-ends:]))
    low, high, span = low[low < high], high[low < high], np.ptp(own.levels)
    for level in own.levels[spread_rows(len(own.levels), _TELLING_VALUES)]:
        wanted = low + (high - low) * (level - own.levels[0]) / span
        misfit = np.abs(levels[_nearest(levels, wanted)] - wanted) / (high - low)
        low, high = (end[misfit * span <= own.tolerance.max()] for end in (low, high))
    if len(low) > _MOST_DROPPED_EXTREMES:
        yield None
    yield from (own.levels[0] + span * (x - a) / (b - a) for a, b in zip(low, high, strict=True))


def _label_readings(
    own: ModelColumn, column: FrameColumn, classes: RowClasses
) -> Iterator[Floats | None]:
    """A code can stand for a label only if, in every class, the label has as many rows or more."""
    (labels, names), codes = column.factorised, _level_codes(own, own.values)
    inside = classes.frame >= 0
    present = len(np.unique(labels[inside]))
    if present < len(own.levels) or (classes.is_complete and present > len(own.levels) + 1):
        return
    mine = pd.DataFrame({"class": classes.model, "code": codes}).value_counts().rename("mine")
    theirs = pd.DataFrame({"class": classes.frame, "label": labels})[inside].value_counts()
    widths = [np.bincount(x.index.get_level_values(0)) for x in (mine, theirs)]
    if widths[0] @ widths[1] > _MOST_PAIRS:
        return
    pairs = mine.reset_index().merge(theirs.reset_index(), on="class")
    fits = (np.equal if classes.is_complete else np.less_equal)(pairs["mine"], pairs["count"])
    support = pairs[fits].groupby(["code", "label"]).size().reset_index(name="classes")
    needed = np.bincount(mine.index.get_level_values("code"))
    possible = support[support["classes"] == needed[support["code"]]]
    if possible["code"].nunique() == np.count_nonzero(needed):
        table = np.full(len(names), np.nan)
        table[possible["label"]] = np.append(own.levels, np.nan)[possible["code"]]
        yield table[labels] if possible["code"].is_unique else None


def _nearest(levels: Floats, values: Floats) -> Ints:
    return np.searchsorted((levels[1:] + levels[:-1]) / 2, values)


def _level_codes(own: ModelColumn, values: Floats) -> Ints:
    """Each value's position among the column's levels. Next come NaN, and then any other value."""
    levels = own.levels
    with np.errstate(all="ignore"):
        nearest = _nearest(levels, values)
        rounding = 1.0 if (levels == levels.astype("float32")).all() else 1e-4
        near = np.abs(values - levels[nearest]) <= rounding * own.tolerance.max()
    others = np.where(np.isnan(values), len(levels), len(levels) + 1)
    return np.where(near | (values == levels[nearest]), nearest, others)

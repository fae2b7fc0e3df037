"""Match the groups or times that a user gives to the scored rows."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Ints
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.outcome import Outcome

# The name of a column or of an index level, or else a value for each row.
type RowValues = str | pd.Series | pd.Index


def check_row_values(name: str, values: Any) -> RowValues:
    """The argument ``name``, copied so that the user's later edits don't reach it."""
    if isinstance(values, str):
        return values
    if isinstance(values, pd.Series):
        return values.copy()
    if not pd.api.types.is_list_like(values, allow_sets=False) or isinstance(values, dict):
        raise WorkbenchError(f"`{name}` must be a column's name, or one value for each row.")
    if getattr(values, "ndim", 1) != 1:
        raise WorkbenchError(f"`{name}` must have one value for each row, not {values.shape}.")
    return pd.Index(values, copy=True, tupleize_cols=False)


def describe_row_values(values: RowValues) -> str:
    """The argument, as a scheme prints it."""
    return repr(values) if isinstance(values, str) else f"<{len(values)} rows>"


def read_row_values(
    noun: str, given: RowValues, outcome: Outcome, frames: Sequence[pd.DataFrame]
) -> pd.Series:
    """Each scored row's group or time, as ``noun`` says. ``frames`` are the training rows."""
    if isinstance(given, str):
        values = _find_column(noun, given, outcome, frames)
    else:
        values = _align(noun, given, outcome, frames)
    if len(rows := outcome.index[pd.isna(values.array)]):
        raise WorkbenchError(
            f"The {noun} is missing in {plural(len(rows), 'row')} ({listing(rows)}). "
            f"Give every row a {noun}."
        )
    return pd.Series(values.array, name=values.name)


def columns_and_levels(outcome: Outcome, frames: Sequence[pd.DataFrame]) -> list[pd.Series]:
    """Every column of the training frames, and every level of the rows' index."""
    index = outcome.index
    levels = [pd.Series(index.get_level_values(level)) for level in range(index.nlevels)]
    return [*(column for frame in frames for _, column in frame.items()), *levels]


def _find_column(
    noun: str, name: str, outcome: Outcome, frames: Sequence[pd.DataFrame]
) -> pd.Series:
    """The named column, which must divide the rows alike in every frame that has it."""
    columns = columns_and_levels(outcome, frames)
    found = [column for column in columns if column.name == name]
    if not found:
        known = list(dict.fromkeys(c.name for c in columns if c.name is not None))
        offer = f" They have {listing(known, 10)}." if known else ""
        raise WorkbenchError(
            f"No model's data has a column or an index level {name!r}.{offer} You can also pass "
            f"each row's {noun}."
        )
    if any(not np.array_equal(other.factorize()[0], found[0].factorize()[0]) for other in found):
        raise WorkbenchError(
            f"The models' data have several columns {name!r}, which differ. Pass each row's {noun}."
        )
    return found[0]


def _align(
    noun: str, given: pd.Series | pd.Index, outcome: Outcome, frames: Sequence[pd.DataFrame]
) -> pd.Series | pd.Index:
    """The values in the scored rows' order: by index where both have one, or else by position."""
    index = outcome.index
    by_label = isinstance(given, pd.Series) and outcome.labelled and given.index.is_unique
    if outcome.reordered and not (by_label and index.isin(given.index).all()):
        raise WorkbenchError(
            f"The model has the data's rows in another order, so the {noun}s can't be matched to "
            f"them by position. Name a column or a pm.Data of the {noun}s, or sort the data before "
            "wb.fit."
        )
    if isinstance(given, pd.Series) and outcome.labelled and not given.index.equals(index):
        if given.index.is_unique and index.isin(given.index).all():
            return given.loc[index]
        if (kept := _without_dropped_rows(given, index, frames)) is not None:
            return kept
        if not given.index.equals(pd.RangeIndex(len(index))):
            raise WorkbenchError(
                f"The index of the {noun}s doesn't match the rows' labels one to one. Put them in "
                "a column of the training frame, and give its name."
            )
    if len(given) == len(index):
        return given
    # Rows with a missing outcome leave gaps in the positions.
    gaps = not outcome.labelled and index[-1] >= len(index)
    if gaps and len(given) > index[-1]:
        return given.take(index)
    raise WorkbenchError(
        f"There are {plural(len(given), f'{noun} label')} for {plural(len(index), 'scored row')}. "
        "Give one for each row, or the name of a column of the training frame."
    )


def _without_dropped_rows(
    given: pd.Series, index: pd.Index, frames: Sequence[pd.DataFrame]
) -> pd.Series | None:
    """The values of the rows that were kept, where labels repeat. None if that is ambiguous.

    Dropping rows keeps the order of the others, so they are a subsequence of those given.
    """
    for column in (frame[given.name] for frame in frames if given.name in frame):
        if _subsequence(zip(index, column, strict=True), given.items()) is not None:
            return column
    earliest = _subsequence(index, given.index)
    from_end = _subsequence(index[::-1], given.index[::-1])
    if earliest is None or from_end is None:
        return None
    # Each row lies between its earliest and its latest match, so one value must span them.
    runs = np.diff(given.factorize()[0], prepend=0).astype(bool).cumsum()
    return given.iloc[earliest] if (runs[earliest] == runs[-1 - from_end[::-1]]).all() else None


def _subsequence(part: Iterable[Hashable], whole: Iterable[Hashable]) -> Ints | None:
    """The earliest positions at which ``whole`` has the items of ``part`` in order, if it does."""
    rest = enumerate(whole)
    found = np.array([next((at for at, x in rest if x == item), -1) for item in part])
    return found if (found >= 0).all() else None

"""New rows, as a data frame or as a mapping from input names to values."""

from collections.abc import Callable, Collection, Hashable, Mapping
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
import scipy

from workbench.core.arrays import Bools, Ints
from workbench.core.errors import WorkbenchError, listing
from workbench.core.labels import as_pandas

type NewData = pd.DataFrame | Mapping[str, Any]
# Gives a changed copy of some rows, such as the same rows under a treatment.
type RowChange = Callable[[Any], Any]

# Fewer rows than this may match training rows' labels and inputs by chance.
_FEWEST_RECOGNISED_ROWS = 20
# pandas builds an index's hash table on first use, and another thread may read it half built.
_LOOK_UP_LOCK = Lock()


def as_frame(new: Any) -> pd.DataFrame:
    """New rows as a data frame. Of a mapping, it keeps the inputs that are plain columns."""
    if isinstance(new, Mapping):
        new = _mapping_as_frame(new)
    new = as_pandas(new)
    if not isinstance(new, pd.DataFrame):
        raise WorkbenchError(
            f"New rows are a data frame, or a mapping from input names to values, not a "
            f"{type(new).__name__}."
        )
    if len(new) == 0:
        raise WorkbenchError("There are no rows to predict.")
    if new.columns.has_duplicates:
        raise WorkbenchError(
            f"The new rows repeat the column {listing(new.columns[new.columns.duplicated()])}."
        )
    return new.copy(deep=False)


def with_index_levels(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame, with each named level of its index as a column too."""
    names = [x for x in frame.index.names if isinstance(x, str) and x not in frame]
    return frame.assign(**{x: frame.index.get_level_values(x) for x in names}) if names else frame


def missing_by_column(new: NewData, columns: Collection[Hashable]) -> dict[Hashable, Bools]:
    """The rows that lack each of some columns, or a mapping's matrices, if any rows do."""
    frame, found = with_index_levels(as_frame(new)), {}
    for name in dict.fromkeys(columns):
        if name in frame:
            found[name] = frame[name].isna().to_numpy()
        elif isinstance(new, Mapping) and name in new:
            values = new[str(name)]
            cells = pd.isna(
                values.toarray() if scipy.sparse.issparse(values) else as_pandas(values)
            )
            found[name] = np.asarray(cells).reshape(len(frame), -1).any(axis=1)
    return {name: rows for name, rows in found.items() if rows.any()}


def with_nan_for_missing(frame: pd.DataFrame) -> pd.DataFrame:
    """Numbers among which None or pd.NA stands are objects. A model that imputes needs floats."""
    found = frame.copy(deep=False)
    for name in frame.columns[frame.dtypes == "object"]:
        known = frame[name].dropna().infer_objects()
        # Longer whole numbers, such as identifiers, would be rounded.
        if len(known) < len(frame) and known.dtype.kind in "iuf" and known.abs().max() < 2**53:
            found[name] = frame[name].to_numpy(float, na_value=np.nan)
    return found


def take_new_rows(new: NewData, positions: Ints) -> NewData:
    """Some of the rows, in the same form and with their labels.

    A column that only its missing values made one of objects gets its own type back.
    """
    frame = as_frame(new)
    some = frame.iloc[positions]
    for name in frame.columns[(frame.dtypes == "object") & frame.isna().any()]:
        some[name] = some[name].infer_objects()
    if not isinstance(new, Mapping):
        return some

    def take(values: Any) -> Any:
        if scipy.sparse.issparse(values):
            return values.tocsr()[positions]
        if isinstance(values := as_pandas(values), pd.DataFrame):
            return values.iloc[positions].set_axis(some.index)
        rows = np.asanyarray(values)[positions]
        return pd.DataFrame(rows, some.index) if rows.ndim == 2 else rows

    return {name: some[name] if name in some else take(x) for name, x in new.items()}


def training_positions(training: pd.Index, new: pd.Index) -> Any:
    """Where new rows' labels lie among the training rows', or None unless they all do."""
    with _LOOK_UP_LOCK:
        if new.equals(training) or not training.is_unique:
            return slice(None)
        if len(new) < _FEWEST_RECOGNISED_ROWS:
            return None
        positions = training.get_indexer(new)
    return positions if (positions >= 0).all() else None


def _mapping_as_frame(new: Mapping[str, Any]) -> pd.DataFrame:
    lengths = {name: np.shape(values)[0] for name, values in new.items() if np.ndim(values)}
    if len(set(lengths.values())) > 1:
        raise WorkbenchError(
            f"The new inputs differ in length: {lengths}. Give one value for each row."
        )
    indexes = [x.index for x in new.values() if isinstance(x, pd.Series | pd.DataFrame)]
    if any(not index.equals(indexes[0]) for index in indexes):
        raise WorkbenchError("The new inputs have different row labels. Join them in one frame.")
    rows = max(lengths.values(), default=min(1, len(new)))
    index = indexes[0] if indexes else pd.RangeIndex(rows)
    return pd.DataFrame({k: v for k, v in new.items() if np.ndim(v) < 2}, index=index)

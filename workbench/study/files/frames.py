"""A data frame as arrays and JSON, with its dtypes, index, categories and column names."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.errors import WorkbenchError
from workbench.study.files.archive import Archive, State
from workbench.study.files.values import restored_value, value_state


def storable(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Hashable]]:
    """The columns that come back from a file exactly as they are, and the names of the others."""
    kept = np.array([_survives(column) for _, column in frame.items()], bool)
    return frame.loc[:, kept], list(frame.columns[~kept])


def frame_state(frame: pd.DataFrame, archive: Archive) -> State:
    return {
        "index": _index_state(frame.index, archive),
        "names": _index_state(frame.columns, archive),
        "columns": [_column_state(column, archive) for _, column in frame.items()],
    }


def restored_frame(state: State, archive: Archive) -> pd.DataFrame:
    index = _restored_index(state["index"], archive)
    columns = {i: _restored_column(own, archive) for i, own in enumerate(state["columns"])}
    if any(len(column) != len(index) for column in columns.values()):
        raise ValueError("a column and the index differ in length")
    frame = pd.DataFrame(columns, pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(_restored_index(state["names"], archive), axis=1)


def _survives(column: pd.Series) -> bool:
    trial = Archive()
    try:
        back = _restored_column(_column_state(column, trial), trial)
    except (WorkbenchError, TypeError, ValueError, NotImplementedError):
        return False
    return bool(back.dtype == column.dtype and back.equals(column.reset_index(drop=True)))


def _index_state(index: pd.Index, archive: Archive) -> State:
    names = [value_state(name) for name in index.names]
    if isinstance(index, pd.RangeIndex):
        return {"names": names, "range": [index.start, index.stop, index.step]}
    levels = [pd.Series(index.get_level_values(i)) for i in range(index.nlevels)]
    return {
        "names": names,
        "levels": [_column_state(level, archive) for level in levels],
        "nested": isinstance(index, pd.MultiIndex),
        "regular": isinstance(index, pd.DatetimeIndex) and index.freq is not None,
    }


def _restored_index(state: State, archive: Archive) -> pd.Index:
    names = [restored_value(name) for name in state["names"]]
    if "range" in state:
        return pd.RangeIndex(*state["range"], name=names[0])
    levels = [_restored_column(level, archive) for level in state["levels"]]
    indexes = [pd.Index(level, level.dtype, tupleize_cols=False) for level in levels]
    if state["nested"]:
        return pd.MultiIndex.from_arrays(indexes, names=names)
    index = pd.DatetimeIndex(indexes[0], freq="infer") if state["regular"] else indexes[0]
    return index.set_names(names)


def _column_state(column: pd.Series, archive: Archive) -> State:
    def kept(values: Any) -> str:
        return archive.add("tables", f"column_{len(archive.arrays)}", values)

    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _index_state(dtype.categories, archive)
        return {"categories": categories, "ordered": dtype.ordered, "codes": kept(column.cat.codes)}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"zone": str(dtype.tz), "values": kept(column.dt.tz_convert(None))}
    if isinstance(dtype, np.dtype) and dtype.kind in "biufMm":
        return {"values": kept(column)}
    # By type too, as 1, 1.0 and True are equal.
    distinct: dict[tuple[type, Any], int] = {}
    codes = [distinct.setdefault((type(x), x), len(distinct)) for x in column.tolist()]
    return {
        "dtype": str(dtype),
        "labels": [value_state(x) for _, x in distinct],
        "codes": kept(np.array(codes, np.min_scalar_type(len(distinct)))),
    }


def _restored_column(state: State, archive: Archive) -> pd.Series:
    if "values" in state:
        column = pd.Series(archive.arrays[state["values"]])
        zone = state.get("zone")
        return column if zone is None else column.dt.tz_localize("UTC").dt.tz_convert(zone)
    codes = archive.arrays[state["codes"]]
    if "categories" in state:
        categories = _restored_index(state["categories"], archive)
        return pd.Series(pd.Categorical.from_codes(codes, categories, bool(state["ordered"])))
    dtype = pd.api.types.pandas_dtype(state["dtype"])
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        raise TypeError(f"labels can't have the dtype {dtype}")
    labels = pd.Series([restored_value(x) for x in state["labels"]], dtype=dtype)
    return labels.take(codes).reset_index(drop=True)

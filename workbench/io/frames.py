"""Save a data frame as arrays and JSON, with its dtypes, index, categories and column names."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from workbench.core.errors import WorkbenchError
from workbench.core.state import Archive, State, decode_value, encode_value, zone_name

# Text dtypes, under names of our own, since pandas's names don't tell them apart.
_TEXT_DTYPES = {
    "str[python]": pd.StringDtype("python", np.nan),
    "string[python]": pd.StringDtype("python"),
    "utf8[pyarrow]": pd.ArrowDtype(pa.string()),
}


def split_storable(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Hashable]]:
    """Split a frame into the columns that a file gives back exactly, and the names of the rest."""
    for labels in (frame.index, frame.columns):
        if not (isinstance(labels, pd.RangeIndex) or _restores(pd.Series(labels.to_flat_index()))):
            raise WorkbenchError(
                f"The training data's labels, such as {labels[0]!r:.80}, can't be saved. Label "
                "rows and columns by text, numbers or dates."
            )
    kept = np.array([_restores(column) for _, column in frame.items()], bool)
    return frame.loc[:, kept], list(frame.columns[~kept])


def frame_state(frame: pd.DataFrame, archive: Archive) -> State:
    """Add a frame's arrays to the archive, and give the JSON that describes it."""
    return {
        "index": _index_state(frame.index, archive),
        "names": _index_state(frame.columns, archive),
        "columns": [_column_state(column, archive) for _, column in frame.items()],
    }


def restore_frame(state: State, archive: Archive) -> pd.DataFrame:
    """Rebuild the frame that ``frame_state`` described."""
    index = _restore_index(state["index"], archive)
    columns = {i: _restore_column(column, archive) for i, column in enumerate(state["columns"])}
    if any(len(column) != len(index) for column in columns.values()):
        raise ValueError("a column and the index differ in length")
    frame = pd.DataFrame(columns, pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(_restore_index(state["names"], archive), axis=1)


def _restores(column: pd.Series) -> bool:
    """Whether a column comes back equal from being saved."""
    trial = Archive()
    try:
        back = _restore_column(_column_state(column, trial), trial)
    except (WorkbenchError, TypeError, ValueError, KeyError, NotImplementedError):
        return False
    return bool(back.astype(column.dtype).equals(column.reset_index(drop=True)))


def _index_state(index: pd.Index, archive: Archive) -> State:
    if isinstance(index, pd.MultiIndex):
        return {
            "levels": [_index_state(level, archive) for level in index.levels],
            "codes": [_add_array(codes, archive) for codes in index.codes],
        }
    name = encode_value(index.name)
    if isinstance(index, pd.RangeIndex):
        return {"name": name, "range": [index.start, index.stop, index.step]}
    freq = index.freqstr if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None
    return {"name": name, "labels": _column_state(pd.Series(index), archive), "freq": freq}


def _restore_index(state: State, archive: Archive) -> pd.Index:
    if "levels" in state:
        levels = [_restore_index(level, archive) for level in state["levels"]]
        codes = [archive.arrays[path] for path in state["codes"]]
        return pd.MultiIndex(levels, codes, names=[level.name for level in levels])
    name = decode_value(state["name"])
    if "range" in state:
        return pd.RangeIndex(*state["range"], name=name)
    labels = _restore_column(state["labels"], archive).rename(name)
    index = pd.Index(labels, labels.dtype, tupleize_cols=False)
    if state["freq"]:
        with suppress(ValueError):  # The name of a frequency doesn't list its holidays.
            index.freq = state["freq"]
    return index


def _add_array(values: Any, archive: Archive) -> str:
    return archive.add("tables", f"column_{len(archive.arrays)}", values)


def _column_state(column: pd.Series, archive: Archive) -> State:
    """Describe a column. Numbers and times are an array, and anything else is coded by value."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        state = {"categories": _index_state(dtype.categories, archive), "ordered": dtype.ordered}
        return state | {"codes": _add_array(column.cat.codes, archive)}
    if isinstance(dtype, pd.DatetimeTZDtype):
        values = _add_array(column.dt.tz_convert(None), archive)
        return {"zone": zone_name(dtype.tz), "values": values}
    if isinstance(dtype, np.dtype) and dtype.kind in "biufMm":
        return {"values": _add_array(column, archive)}
    # Keyed by type too, as 1, 1.0 and True are equal.
    distinct: dict[tuple[type, Any], int] = {}
    codes = [distinct.setdefault((type(x), x), len(distinct)) for x in column.tolist()]
    return {
        "dtype": _dtype_name(dtype),
        "labels": [encode_value(x) for _, x in distinct],
        "codes": _add_array(np.array(codes, np.min_scalar_type(len(distinct))), archive),
    }


def _dtype_name(dtype: Any) -> str:
    """The name from which pandas can rebuild a dtype, or "object" if there is none."""
    name = next((name for name, text in _TEXT_DTYPES.items() if dtype == text), str(dtype))
    with suppress(TypeError, NotImplementedError):
        if name in _TEXT_DTYPES or pd.api.types.pandas_dtype(name) == dtype:
            return name
    return "object"


def _restore_column(state: State, archive: Archive) -> pd.Series:
    if "values" in state:
        column = pd.Series(archive.arrays[state["values"]])
        zone = state.get("zone")
        return column if zone is None else column.dt.tz_localize("UTC").dt.tz_convert(zone)
    codes = archive.arrays[state["codes"]]
    if "categories" in state:
        categories = _restore_index(state["categories"], archive)
        return pd.Series(pd.Categorical.from_codes(codes, categories, bool(state["ordered"])))
    dtype = pd.api.types.pandas_dtype(_TEXT_DTYPES.get(state["dtype"], state["dtype"]))
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        raise TypeError(f"labels can't have the dtype {dtype}")
    labels = pd.Series([decode_value(x) for x in state["labels"]], dtype=dtype)
    return labels.take(codes).reset_index(drop=True)

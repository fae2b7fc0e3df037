"""Read a data frame's columns, refusing anything that would silently give a wrong number."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.labels import check_real
from workbench_models.formulas.arithmetic import evaluate_expression
from workbench_models.formulas.syntax import Node

_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal")
_TIMES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")
_NUMBER_AS_TEXT = r"[-+−<>(]?\s*[$€£]?\s*[-+]?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?\s*[%$€£)]?"
_DATE_OR_TIME = r"\d{1,4}[-/]\w{1,9}[-/]\d{1,4}|(?:\d+ days?,? )?\d{1,2}:\d\d"
_MISSING_MARK = r"(?i)|n/?a|n\.a\.|#n/a|nan|null|none|missing|unknown|[-–—.?*]+"


def column_names(data: object) -> list[str]:
    """The names of a data frame's columns, as text. Anything but a data frame is refused."""
    if not isinstance(data, pd.DataFrame):
        raise WorkbenchError(
            f"A formula reads its columns from a DataFrame, not {type(data).__name__}."
        )
    return [str(name) for name in data.columns.tolist()]


def require_columns(data: pd.DataFrame, names: Sequence[str]) -> list[int]:
    """The positions of the named columns, each of which must be there exactly once."""
    present = column_names(data)
    if absent := [name for name in names if name not in present]:
        raise WorkbenchError(
            f"The data have no column {listing(absent)}. "
            + (f"Their columns are {listing(present, 30)}." if present else "They have none.")
        )
    if repeated := [name for name in names if present.count(name) > 1]:
        raise WorkbenchError(f"The data have several columns named {listing(repeated)}: keep one.")
    return [present.index(name) for name in names]


def complete_columns(data: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The named columns, which must have at least one row and no missing value."""
    frame = data.take(require_columns(data, names), axis="columns")
    return _require_complete(frame.set_axis(list(names), axis="columns"), names)


def with_complete_columns(data: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The same, but other columns may stay: pandas is slow to leave them out."""
    require_columns(data, names)
    if all(name in data.columns for name in names) and data.columns.nlevels == 1:
        return _require_complete(data, names)
    return complete_columns(data, names)


def _require_complete(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    if len(frame) == 0:
        raise WorkbenchError("The data have no rows.")
    gaps = {name: rows for name in names if (rows := pd.isna(frame[name].values)).any()}
    if gaps:
        places = [f"{name!r} in {describe_rows(frame.index[rows])}" for name, rows in gaps.items()]
        raise WorkbenchError(
            f"Values are missing from column {'; '.join(places[:10])}. Fill them in or leave those "
            'rows out. In fitting, missing="drop" leaves them out of every model alike.',
            missing=list(gaps),
        )
    return frame


def describe_rows(rows: pd.Index) -> str:
    """Count and name some rows for a message, as in '2 rows (3, 17)'."""
    return f"{plural(len(rows), 'row')} ({listing(rows)})"


def finite_numbers(column: pd.Series, if_labels: str = "Convert them to numbers.") -> Floats:
    """A column as floats, refusing dates, text and anything that is not finite.

    ``if_labels`` is the advice for a column that holds nothing but words.
    """
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        values = column.to_numpy(float)
    else:
        check_real(column, f"Column {column.name!r}")
        values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(values)).any():
        texts = column[bad].astype(str)
        is_labels = np.isnan(values).all() and not texts.str.fullmatch(_NUMBER_AS_TEXT).any()
        raise WorkbenchError(
            f"Column {column.name!r} must hold finite numbers, but has {listing(texts.unique())} "
            f"in {describe_rows(texts.index)}. "
            f"{if_labels if is_labels else 'Correct them, with a point for decimals.'}"
        )
    return np.asarray(values)


def has_safe_scale(values: Floats) -> bool:
    """Whether the values vary, on a scale whose squares can be summed in double precision."""
    return bool(np.abs(values).max() <= 1e100 and np.ptp(values) >= 1e-100)


def evaluate_rows(node: Node, frame: pd.DataFrame) -> Floats:
    """An expression's value on each row, which must be finite."""
    value = evaluate_expression(node, lambda name: finite_numbers(frame[name]))
    values = np.asarray(value) if np.ndim(value) else np.full(len(frame), value)
    if (bad := ~np.isfinite(values)).any():
        raise WorkbenchError(
            f"{node} is undefined or infinite in {describe_rows(frame.index[bad])}. Correct the "
            "data, or use a function that suits them, such as log1p where there are zeros."
        )
    return values


def is_factor(column: pd.Series) -> bool:
    """Whether a predictor is a factor. Numbers read as text, and identifiers, are refused."""
    kind = infer_dtype(column)
    if kind in (*_NUMERIC, *_TIMES, "complex"):
        return False
    counts = column.astype(str).value_counts()
    cure = f"If it really is a factor, write C({Node('name', str(column.name))})."
    if kind != "categorical":
        _refuse_numbers_as_text(column, counts, cure)
    if len(counts) == len(column) > 2 or len(counts) > max(20, len(column) / 2):
        if counts.index.str.match(_DATE_OR_TIME).all():
            raise WorkbenchError(
                f"Column {column.name!r} holds dates or times, such as {counts.index[0]!r}. "
                f"Convert them to numbers, such as days since a start. {cure}"
            )
        raise WorkbenchError(
            f"Column {column.name!r} has {len(counts):,} different labels in {len(column):,} "
            f"rows, like an identifier. Leave it out, or let effects vary by it. {cure}"
        )
    return True


def _refuse_numbers_as_text(column: pd.Series, counts: pd.Series, cure: str) -> None:
    """Refuse text that is mostly numbers, by rows or by distinct values (``counts``)."""
    texts = counts.index.str.strip()
    numeric = np.asarray(texts.str.fullmatch(_NUMBER_AS_TEXT))
    words = ~numeric & ~np.asarray(texts.str.fullmatch(_MISSING_MARK))
    if numeric.any() and (counts[numeric].sum() >= counts[words].sum() or numeric.mean() > 0.5):
        unparsable = texts[pd.to_numeric(texts, errors="coerce").isna()]
        raise WorkbenchError(
            f"Column {column.name!r} is text that looks like numbers, with values such as "
            f"{listing(unparsable if len(unparsable) else texts, 3)}. Convert it to numbers: "
            f"look for decimal commas and for words that mark missing values. {cure}"
        )

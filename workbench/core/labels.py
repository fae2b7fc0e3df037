"""Match users' values to rows and classes by label. ``what`` names the values in error messages."""

import datetime
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.spelling import match_spellings

_NOT_REAL = (
    (
        (np.datetime64, datetime.date, datetime.time, pd.Period),
        "dates or times",
        "Convert them to days since a start, say: (dates - start) / pd.Timedelta(days=1).",
    ),
    (
        (np.timedelta64, datetime.timedelta),
        "durations",
        "Choose their unit first, as in durations / pd.Timedelta(days=1).",
    ),
    ((np.complexfloating, complex), "complex ones", "Take the real part, or the modulus."),
)


def as_pandas(values: Any, index: pd.Index | None = None) -> Any:
    """Convert a frame or series of polars, Arrow or the like to pandas. Leave all else as it is.

    Their rows have no labels, so they take those of ``index`` by position, if it is as long.
    """
    library = type(values).__module__.partition(".")[0]
    if library in ("pandas", "numpy", "builtins"):
        return values
    import narwhals.stable.v2 as nw  # It is slow to load.

    other = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(other, nw.LazyFrame):
        other = other.collect()
    is_arrow = library == "pyarrow" and hasattr(values, "to_pandas")  # Also one array, or a batch.
    if not (isinstance(other, nw.DataFrame | nw.Series) or is_arrow):
        return values
    converted = other.to_pandas()
    if library == "polars" and converted.ndim == 2:
        # polars sorts an unordered categorical by its text, but lists the labels as they came.
        for name, column in converted.select_dtypes("category").items():
            if not column.cat.ordered:
                converted[name] = column.cat.reorder_categories(sorted(column.cat.categories))
    fits = index is not None and len(index) == len(converted)
    return converted.set_axis(index) if fits else converted


def as_floats(values: Any, what: str) -> Floats:
    """Copy a user's values into an array of floats, with NaN for anything missing."""
    values = as_pandas(values)
    try:
        check_real(values, what)
        if isinstance(values, pd.Series | pd.DataFrame):
            return np.asarray(values.to_numpy(float, copy=True, na_value=np.nan))
        if isinstance(values, np.ma.MaskedArray):
            return np.where(np.ma.getmaskarray(values), np.nan, values.astype(float))
        return np.array(values, float)
    except (TypeError, ValueError) as error:
        raise WorkbenchError(f"{what} must be numbers, in a regular array: {error}.") from error


def check_real(values: Any, what: str) -> None:
    """Refuse what NumPy would turn into floats by dropping a unit of time, or an imaginary part."""
    if isinstance(values, pd.DataFrame):
        columns = [x for _, x in values.select_dtypes(exclude=["floating", "bool"]).items()]
    else:
        columns = [values]
    for array in map(np.asarray, columns):
        types = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
        for kinds, noun, cure in _NOT_REAL:
            if any(issubclass(kind, kinds) for kind in types):
                raise WorkbenchError(f"{what} must be real numbers, not {noun}. {cure}")


def regular_shape(values: Any, what: str) -> tuple[int, ...]:
    """The shape of an array or of nested lists, which must not be ragged."""
    try:
        return tuple(np.shape(values))
    except ValueError:
        raise WorkbenchError(f"{what} is ragged. Give all of its entries one shape.") from None


def match_to_rows(values: Any, index: pd.Index, what: str) -> pd.Series:
    """Read one value for each row of ``index``, and refuse any that is missing.

    A series is matched by label, and anything else by position.
    """
    values = as_pandas(values, index)
    shape = regular_shape(values, what)
    if shape[1:] == (1,):
        values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else np.ravel(values)
    if isinstance(values, pd.Series):
        series = reorder_rows(values, index, what)
    elif shape not in ((len(index),), (len(index), 1)):
        raise WorkbenchError(
            f"{what} has the shape {shape}, for {plural(len(index), 'row')}. "
            "Give one value for each row."
        )
    else:
        series = pd.Series(values, index=index)
    if (missing := series.isna().to_numpy()).any():
        raise WorkbenchError(
            f"{what} is missing for the rows {listing(index[missing])}. "
            "Fill these in, or leave the rows out."
        )
    if series.dtype == object and not (hashable := series.map(pd.api.types.is_hashable)).all():
        raise WorkbenchError(
            f"{what} holds a collection in the rows {listing(index[~hashable])}. "
            "Give one number or label for each row."
        )
    return series


def reorder_rows(table: Any, index: pd.Index, what: str) -> Any:
    """Reorder a series or frame to the labels of ``index``, all of which it must have."""
    if table.index.equals(index):
        return table
    if not table.index.is_unique:
        raise WorkbenchError(
            f"{what} repeats the row labels {listing(table.index[table.index.duplicated()])}, so "
            "it can't be matched to the rows. Give unique labels, or the same order."
        )
    positions = table.index.get_indexer(index)
    if (positions < 0).any():
        raise WorkbenchError(
            f"{what} has no row labelled {listing(index[positions < 0])}. Rows are matched by "
            "label: give the same index, or a plain array to match by position."
        )
    return table.iloc[positions].set_axis(index)


def class_codes(labels: pd.Series, classes: Sequence[Hashable]) -> Ints:
    """The position of each label among the classes. True and 1 are one label, as in a dict.

    Text that differs from just one class only in case or spacing is that class.
    """
    codes, distinct = pd.factorize(labels)
    position = {label: code for code, label in enumerate(classes)}
    texts = [label for label in distinct if isinstance(label, str) and label not in position]
    spelt = match_spellings(texts, [label for label in classes if isinstance(label, str)])
    position |= {text: position[label] for text, label in spelt.items() if label in position}
    if unknown := [label for label in distinct if label not in position]:
        raise WorkbenchError(
            f"The outcomes {listing(unknown)} are not among the classes {listing(classes, 10)}; "
            f"the first is in row {listing(labels.index[labels.isin(unknown)][:1])}."
        )
    return np.asarray(np.array([position[label] for label in distinct])[codes])


def class_shares(shares: Any, classes: Sequence[Hashable], what: str) -> Floats:
    """Read a mapping from class to share as an array in the order of ``classes``.

    One class may be left out, and then takes the remaining share.
    """
    if not isinstance(shares, Mapping | pd.Series):
        raise WorkbenchError(f"{what} must map each class to its share: {{{classes[-1]!r}: 0.1}}.")
    given = dict(shares.items())
    missing = [label for label in classes if label not in given]
    if len(missing) > 1 or any(label not in classes for label in given):
        raise WorkbenchError(
            f"{what} names {listing(given, 10)}, but the classes are {listing(classes, 10)}."
        )
    rest = 1 - as_floats(list(given.values()), what).sum()
    values = as_floats([given.get(label, rest) for label in classes], what)
    if not ((values >= 0).all() and abs(values.sum() - 1) < 1e-6):
        raise WorkbenchError(f"{what} must be shares that sum to 1, not {listing(values, 10)}.")
    return values


def python_scalar(label: Any) -> Any:
    """Convert a NumPy scalar to the Python value that it equals. Leave anything else as it is."""
    return label.item() if isinstance(label, np.generic) else label

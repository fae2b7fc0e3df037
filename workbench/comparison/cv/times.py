"""The order of the rows in time, for leave-future-out cross-validation."""

from collections.abc import Iterable

import pandas as pd

from workbench.core.arrays import Ints
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, Findings

_DATE_KINDS = ("datetime64", "datetime", "date", "period")
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "timedelta64", "timedelta")
_ISO_MONTH = r"\d{4}-\d{2}"  # Digits alone could be a code as well as a date.
# Judgements: with fewer dates, or more rows to each, a sorted column may only date a panel's units.
_FEWEST_DATES, _ROWS_PER_DATE = 10, 4


def time_codes(times: pd.Series) -> Ints:
    """Each row's place among the distinct times: 0 for the earliest."""
    if not (isinstance(times.dtype, pd.CategoricalDtype) and times.dtype.ordered):
        values = _plain(times)
        if pd.api.types.infer_dtype(values) in _NUMBER_KINDS:
            times = values
        elif (times := _as_dates(values)).hasnans:
            # Other text would sort by its letters, and 01/02/2024 has two readings.
            raise WorkbenchError(
                f"`time` has values with no sure order: {listing(values[times.isna()].unique(), 3)}"
                ". Give numbers, dates, text such as '2024-03-31', or an ordered categorical. "
                "pd.to_datetime(..., format=...) converts other text."
            )
    codes: Ints = times.factorize(sort=True)[0]
    return codes


def order_findings(columns: Iterable[pd.Series]) -> Findings:
    """What the dates among some columns say against taking the rows' order for that of time."""
    found = {column.name: _as_dates(_plain(column)).dropna() for column in columns}
    dates = {name: column for name, column in found.items() if column.nunique() > 1}
    rising = {name: column for name, column in dates.items() if column.is_monotonic_increasing}
    unsorted = [name for name in dates if name not in rising]
    clock = max(rising, key=lambda name: rising[name].nunique(), default=None)
    doubts = [n for n in unsorted if not (rising and _is_incidental(dates[n], rising[clock]))]
    if doubts:
        message = (
            f"The dates in {_names(doubts)} are out of order, and wb.cv.future takes the rows' "
            "order for that of time, so later rows may have trained the forecasts of earlier ones. "
            f"Say which column is the time: wb.cv.future(..., time={_argument(doubts[0])})."
        )
        return (Finding("time-order", "warning", message),)
    remarks = []
    if unsorted:
        remarks.append(f"The rows are in the order of {_names([clock])}, not {_names(unsorted)}.")
    if rising and not rising[clock].is_unique:
        remarks.append(
            f"Some rows share a date in {_names([clock])}, and each trains the forecast of the "
            f"next. To hold them out together, use wb.cv.future(..., time={_argument(clock)})."
        )
    return (Finding("time-order", "note", " ".join(remarks)),) if remarks else ()


def _is_incidental(dates: pd.Series, clock: pd.Series) -> bool:
    """Whether unsorted dates, as of birth or delivery, leave the sorted ``clock`` the rows' time.

    They do if each was already past at its row's time, or if the clock changes from row to row
    and so doesn't merely date the units of a panel.
    """
    past = ((clock - dates).dropna() >= pd.Timedelta(0)).all() and dates.min() < clock.min()
    return bool(
        dates.max() < clock.min()
        or (past and clock.nunique() >= _FEWEST_DATES)
        or clock.nunique() * _ROWS_PER_DATE > len(clock)
    )


def _plain(column: pd.Series) -> pd.Series:
    """The values by position, with a categorical's in their own type."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return pd.Series(column.to_numpy() if is_categorical else column.array)


def _as_dates(values: pd.Series) -> pd.Series:
    """Datetimes, periods, date objects or ISO text, in UTC. Anything else is missing."""
    kind = pd.api.types.infer_dtype(values)
    if kind == "period":
        values = pd.Series(pd.PeriodIndex(values).to_timestamp())
    elif kind == "string":
        values = values.where(values.str.match(_ISO_MONTH, na=False))
    elif kind not in _DATE_KINDS:
        return pd.Series(pd.NaT, values.index, "datetime64[s, UTC]")
    return pd.to_datetime(values, errors="coerce", utc=True, format="ISO8601")


def _names(names: Iterable[object]) -> str:
    return " and ".join("the index" if name is None else repr(name) for name in names)


def _argument(name: object) -> str:
    return repr(name) if isinstance(name, str) else "..."

"""The order of the rows in time, for leave-future-out cross-validation."""

from collections.abc import Iterable

import pandas as pd

from workbench.core.arrays import Ints
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, Findings

_DATE_KINDS = ("datetime64", "datetime", "date", "period")
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "timedelta64", "timedelta")
_ISO_MONTH = r"\d{4}-\d{2}"  # Digits alone could be a code as well as a date.
# Judgements: dates in no order rise in half their steps, and a delivery closely follows its order.
_RISING_SHARE, _CLOSE_CORRELATION = (0.25, 0.75), 0.9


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

    They do if the clock moves at most rows, or they follow it closely, or they lie in its past in
    no order. Otherwise it may only date the units of a panel, whose own times run within each.
    """
    both = pd.DataFrame({"dates": dates, "clock": clock}).dropna()
    steps = dates.rank().diff().dropna()
    in_no_order = _RISING_SHARE[0] < (steps[steps != 0] > 0).mean() < _RISING_SHARE[1]
    return bool(
        2 * clock.nunique() > len(clock)
        or both.rank().corr().iloc[0, 1] > _CLOSE_CORRELATION
        or (in_no_order and (both["dates"] <= both["clock"]).all())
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

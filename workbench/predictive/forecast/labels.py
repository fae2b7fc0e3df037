"""The labels of a forecast's steps, and whether new rows follow on from the training rows."""

import warnings

import numpy as np
import pandas as pd

from workbench.core.errors import listing
from workbench.core.findings import Finding, Findings
from workbench.parallel.graph_lock import GRAPH_LOCK


def step_labels(training: pd.Index, steps: int) -> pd.Index:
    """The next labels of a regular index of dates or whole numbers, or else 1, 2, …"""
    labels = _continue_index(training, steps)
    return pd.RangeIndex(1, steps + 1, name="step") if labels is None else labels


def date_findings(training: pd.DataFrame, new: pd.DataFrame) -> Findings:
    """Warnings for a model that takes each row to be the step after the row before."""
    past, future, messages = _dates(training), _dates(new), []
    rising = [name for name, dates in past.items() if dates.is_monotonic_increasing]
    if past and not rising:
        messages.append(
            f"The training rows are not in the order of the dates in {next(iter(past))}, and the "
            "forecast goes on from the last row. Sort the rows before wb.fit."
        )
    for name in (name for name in rising if name in future):
        expected = _continue_index(past[name], len(new))
        if expected is not None and (odd := np.flatnonzero(expected != future[name])).size:
            messages.append(
                f"Step {odd[0] + 1} is the forecast for {listing([expected[odd[0]]])}, but its "
                f"date in {name} is {listing([future[name][odd[0]]])}. Give new a row for every "
                "step, starting right after the training rows."
            )
    return tuple(Finding("forecast-dates", "warning", message) for message in messages[:1])


def _dates(frame: pd.DataFrame) -> dict[str, pd.Index]:
    """The columns of dates, and such an index, by what a message calls them."""
    found = {"the index": frame.index} | {repr(name): pd.Index(x) for name, x in frame.items()}
    return {n: x for n, x in found.items() if isinstance(x, pd.DatetimeIndex | pd.PeriodIndex)}


def _continue_index(index: pd.Index, steps: int) -> pd.Index | None:
    if len(index) < 3 or not (index.is_unique and index.is_monotonic_increasing):
        return None
    if isinstance(index, pd.DatetimeIndex):
        # It warns of its future type, and either will do. The filters are shared by all threads.
        with GRAPH_LOCK, warnings.catch_warnings(action="ignore"):
            frequency = index.freq or index.inferred_freq
        if frequency is None:
            return None
        return pd.date_range(index[-1], periods=steps + 1, freq=frequency, name=index.name)[1:]
    if isinstance(index, pd.PeriodIndex):
        strides = np.diff(index.asi8) // index.freq.n
    elif pd.api.types.is_integer_dtype(index.dtype):
        strides = np.diff(index.to_numpy("int64"))
    else:
        return None
    if np.ptp(strides):
        return None
    return index[-1:].repeat(steps) + strides[0] * np.arange(1, steps + 1)

"""Reading users' values: times are not numbers, and other libraries' frames are pandas's."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import workbench as wb
from workbench.core.labels import as_floats, as_pandas, match_to_rows

pl = pytest.importorskip("polars")
DAYS = pd.date_range("2020", periods=3)
TIMES = {
    "dates": DAYS,
    "in a zone": pd.Series(DAYS.tz_localize("UTC")),
    "a list": list(DAYS.to_numpy()),
    "among numbers": np.array([1.0, np.datetime64("2020-01-01")], object),
    "categories": pd.Series(DAYS).astype("category"),
    "in a frame": pd.DataFrame({"x": [1.0, 2, 3], "t": DAYS}),
    "periods": DAYS.to_period("D"),
    "polars": pl.Series([dt.date(2020, 1, 1)]),
    "pyarrow": pa.array([dt.date(2020, 1, 1)]),
    "durations": [np.timedelta64(3, "D")],
    "polars durations": pl.DataFrame({"t": [dt.timedelta(days=3)]}),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_not_read_as_numbers(kind):
    with pytest.raises(wb.WorkbenchError, match="durations" if "durations" in kind else "dates"):
        as_floats(TIMES[kind], "x")


def test_a_duration_is_not_a_cost():
    with pytest.raises(wb.WorkbenchError, match="finite number"):
        wb.losses.zero_one(np.timedelta64(3, "ns"))


@pytest.mark.parametrize("make", [pl.Series, pa.array, lambda x: pl.DataFrame({"y": x})])
def test_a_column_with_no_row_labels_is_matched_by_position(make):
    matched = match_to_rows(make(["a", "b", "c"]), pd.Index([2, 0, 1]), "y")
    assert matched.to_dict() == {2: "a", 0: "b", 1: "c"}


def test_polars_categories_are_in_the_order_that_polars_sorts_them():
    labels = ["Yes", "No"]
    schema = {"plain": pl.Categorical, "ordered": pl.Enum(labels)}
    frame = pl.DataFrame(dict.fromkeys(schema, labels), schema)
    for name, column in as_pandas(frame).items():
        assert list(column.cat.categories) == frame[name].sort().to_list()

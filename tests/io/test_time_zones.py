"""Times come back from a file as the same instants, on the same clock."""

import datetime as dt

import pandas as pd
import pytest
from dateutil import tz

from workbench.core.state import Archive
from workbench.io.frames import frame_state, restore_frame, split_storable

ZONES = ["Europe/Paris", "Etc/GMT+2", "dateutil/Europe/London", tz.UTC, tz.tzoffset("X", -12600)]


@pytest.mark.parametrize("zone", [*ZONES, dt.timezone(dt.timedelta(hours=2), "CET")], ids=str)
def test_any_named_zone_or_offset_is_kept(zone):
    times = pd.date_range("2020", periods=3, freq="90D", tz=zone)
    frame = pd.DataFrame({"t": times, "o": times.astype(object), "c": pd.Categorical(times)}, times)
    kept, left_out = split_storable(frame)
    back = restore_frame(frame_state(kept, archive := Archive()), archive)
    assert not left_out
    for column in (back.index, back.t, back.o, back.c):
        assert list(map(str, column)) == list(map(str, times))


def test_the_local_zone_does_not_stop_a_save():
    times = pd.date_range("2020", periods=3).to_pydatetime()
    column = [pd.Timestamp(time.replace(tzinfo=tz.tzlocal())) for time in times]
    assert "x" in split_storable(pd.DataFrame({"x": [1, 2, 3], "t": column}))[0]

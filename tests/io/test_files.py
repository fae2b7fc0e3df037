import datetime as dt
import os
import shutil
from decimal import Decimal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from manifests import rewrite

import workbench as wb
from workbench.core.state import Archive, escape_name
from workbench.io import archive, frames

FIXTURES = Path(__file__).parent / "format_1"


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(FIXTURES / "study.nc", tmp_path / "mine.nc"))


def refused(path, message):
    with pytest.raises(wb.WorkbenchError, match=rf"{path.name}.*{message}"):
        wb.load(path)


@pytest.mark.parametrize("length", [0, 5, 40, 600, 5000, -1])
def test_a_cut_file(path, length):
    path.write_bytes(path.read_bytes()[:length])
    refused(path, "cut short")


def test_foreign_files(path):
    xr.Dataset({"a": ("x", [1.0])}, attrs={"format": "other"}).to_netcdf(path, engine="h5netcdf")
    refused(path, "not a study or policy")
    pd.DataFrame({"a": [1]}).to_pickle(path)
    refused(path, "not a study or policy")
    refused(path.parent, "can't be read")
    refused(path.with_name("absent.nc"), "No such file")


def test_a_newer_file(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 3
        del file["manifest"]
    refused(path, "format 3, from a newer")


def test_a_changed_byte_is_noticed_or_harmless(path):
    whole, (manifest, original) = path.read_bytes(), archive.read(path)
    for place in np.random.default_rng(0).integers(len(whole), size=60):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        try:
            found, changed = archive.read(path)
        except wb.WorkbenchError as error:
            assert path.name in str(error)
        else:
            np.testing.assert_equal((found, changed.arrays), (manifest, original.arrays))


def test_a_stored_formula_runs_no_code(path):
    formula = f"y ~ I(open({str(path.with_name('ran'))!r}, 'w'))"
    rewrite(path, lambda m: m["content"]["fits"][0]["state"].update(formula=formula))
    refused(path, "can't be loaded")
    assert not path.with_name("ran").exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content.clear(),
        lambda content: content.update(seed="one"),
        lambda content: content.update(fits=[]),
        lambda content: content.update(fits=[3]),
        lambda content: content.update(findings=[{"code": 1, "severity": "note", "message": []}]),
        lambda content: content["rows"]["columns"].pop(),
        lambda content: content["rows"].update(index={"names": [None], "range": [0, 10**15, 1]}),
        lambda content: content["fits"][0].update(draws={}),
        lambda content: content["fits"][0].update(efficiency=-1),
        lambda content: content["fits"][0].update(behaviour={}),
        lambda content: content["fits"][0]["state"].update(family="__class__"),
        lambda content: content["fits"][0]["state"].update(priors={"x": "Normal(5, 1)"}),
    ],
)
def test_a_manifest_that_makes_no_sense(path, change):
    rewrite(path, lambda manifest: change(manifest["content"]))
    refused(path, "")


@pytest.mark.parametrize("trick", ["link", "outside", "huge"])
def test_nothing_is_read_from_beyond_the_file(path, trick):
    other = shutil.copy(path, path.with_name("other.nc"))
    with h5py.File(path, "r+") as file:
        text = file["manifest"][...]
        del file["manifest"]
        if trick == "link":
            file["manifest"] = h5py.ExternalLink(other, "manifest")
        elif trick == "outside":
            text.tofile(other)
            file.create_dataset("manifest", text.shape, "u1", external=other)
        else:
            file.create_dataset("manifest", (10**13,), "u1", compression="gzip")
    refused(path, "damaged")


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(path, monkeypatch, failure):
    def fail(_):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((wb.WorkbenchError, KeyboardInterrupt)):
        archive.write(path, "study", {}, Archive())
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_saving_where_no_file_can_be(path):
    for place in (path.parent, path.parent / "absent" / "study.nc", path / "study.nc"):
        with pytest.raises(wb.WorkbenchError, match=f"{place.name}.*can't be written"):
            archive.write(place, "study", {}, Archive())


def test_saving_over_a_private_file_keeps_it_private(path):
    path.chmod(0o600)
    archive.write(path, "study", {}, Archive())
    assert path.stat().st_mode & 0o777 == 0o600


@given(st.lists(st.text(min_size=1) | st.just("é" * 300), min_size=1, max_size=3, unique=True))
def test_any_names_can_be_kept(tmp_path_factory, names):
    file, kept = tmp_path_factory.getbasetemp() / "names.nc", Archive()
    for i, name in enumerate(names):
        kept.add(escape_name(names[0]) + "/group", name, np.ones((i, 2)), [names[0], name])
    archive.write(file, "study", {}, kept)
    np.testing.assert_equal(archive.read(file)[1].arrays, kept.arrays)


DAYS = pd.date_range("2024-10-27", periods=3, freq="h", tz="Europe/Oslo", name="when")
COLUMNS = {
    "a/b": np.array([1.5, np.nan, -np.inf], "float32"),
    "": np.array([1, 2, 2**64 - 1], "uint64"),
    0: [True, False, True],
    ("tuple", 1): pd.array([1, None, 2**62 + 1], "Int64"),
    None: pd.array([True, None, False], "boolean"),
    "näme\n\0": ["", None, "日本\0語"],
    "string": pd.array(["a", None, "NA"], "string"),
    "arrow": pd.array([1.5, None, 2], "double[pyarrow]"),
    "arrow text": pd.array(["a", None, "b"], pd.ArrowDtype(pa.string())),
    "python text": pd.array(["a", None, "b"], "string[python]"),
    "half": np.array([1, 2, 3], "float16"),
    "ordered": pd.Categorical(["hi", None, "lo"], ["lo", "unused", "hi"], ordered=True),
    "bins": pd.cut([1.0, 5.0, 9.0], 2),
    "mixed": pd.Series([1, 1.0, True], dtype=object),
    "objects": pd.Series([dt.date(2024, 2, 29), Decimal("1.10"), None], dtype=object),
    "times": np.array(["2024-01-01", "NaT", "1500-01-01"], "datetime64[s]"),
    "zoned": DAYS,
    "spans": pd.to_timedelta([1, None, 3], "ns"),
    "months": pd.period_range("2024-01", periods=3, freq="M"),
}


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(9, 0, -3, name=7),
        pd.Index(["b", "a", "b"]),
        pd.Index([(1, 2), "a", 3.5], tupleize_cols=False),
        pd.CategoricalIndex(["x", "y", "x"], ["y", "x"]),
        pd.MultiIndex.from_arrays([["a", "a", "b"], DAYS], names=["site", None]),
        DAYS,
        pd.date_range("2024-01-01", periods=3, freq="B"),
    ],
)
def test_a_frame_comes_back_as_it_was(path, index):
    frame = pd.DataFrame(COLUMNS).set_axis(index)
    frame.insert(0, "twice", 1)
    frame.insert(0, "twice", "a", allow_duplicates=True)
    assert frames.split_storable(frame)[1] == []
    archive.write(path, "study", frames.frame_state(frame, kept := Archive()), kept)
    manifest, arrays = archive.read(path)
    back = frames.restore_frame(manifest["content"], arrays)
    pd.testing.assert_frame_equal(back, frame, check_exact=True, check_index_type=True)
    assert list(map(type, back["mixed"])) == [int, float, bool]

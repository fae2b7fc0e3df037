"""The saved file: one NetCDF file that holds numeric arrays and a JSON manifest.

It is written atomically. Reading trusts nothing in it: all that is read is checked against a
digest, and nothing is unpickled.
"""

import hashlib
import io
import json
import os
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import h5netcdf
import h5py
import numpy as np

from workbench.core.errors import WorkbenchError
from workbench.core.state import Archive, State, escape_name, versions
from workbench.io.atomic import write_atomically

FORMAT_VERSION = 2  # The newest that is read. A file gets the oldest that can hold it.
_FORMAT = "bayes-workbench"
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# What reading a well-formed file that holds the wrong things can raise.
_MALFORMED = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)

type FileName = str | os.PathLike[str]


def check_path(path: Any, what: str = "path") -> Path:
    """Check that the user's argument called ``what`` is a path, and expand any ~ in it."""
    if not isinstance(path, str | os.PathLike) or not str(path) or "\0" in str(path):
        raise WorkbenchError(f"{what} must be a path, as text or a Path, not {path!r:.80}.")
    return Path(path).expanduser()


def write(path: Path, kind: str, content: State, archive: Archive, version: int = 1) -> None:
    """Save the arrays, with a manifest of the ``content``, its ``kind``, and their digests."""
    table = {
        name: {"dtype": str(x.dtype), "sha256": _sha256(_to_netcdf(x)), "dims": archive.dims[name]}
        for name, x in archive.arrays.items()
    }
    manifest = {"kind": kind, "versions": versions(), "arrays": table, "content": content}
    text = json.dumps(manifest, default=np.generic.item).encode()
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.attrs["format"] = np.bytes_(_FORMAT)
        file.attrs["format_version"] = version
        file.attrs["manifest_sha256"] = np.bytes_(_sha256(text))
        file.dimensions["manifest_bytes"] = len(text)
        file.create_variable("manifest", ["manifest_bytes"], data=np.frombuffer(text, np.uint8))
        for name in archive.arrays:
            _write_array(file, name, archive)
    write_atomically(path, buffer.getvalue())


def read(path: Path) -> tuple[State, Archive]:
    """Load a file's manifest and the arrays that it lists, each checked against its digest."""
    try:
        source = path.open("rb")
    except OSError as error:
        raise WorkbenchError(f"{str(path)!r} can't be read: {error.strerror}.") from None
    with source, name_file_in_errors(path), _open_hdf5(source, path) as file:
        _check_format(file, path)
        text = _read_array(file, "manifest", _read_attribute(file, "manifest_sha256"))
        manifest, archive = json.loads(text.tobytes()), Archive()
        room = os.fstat(source.fileno()).st_size
        for name, facts in manifest["arrays"].items():
            values = _read_array(file, name, facts["sha256"])
            if (room := room - values.nbytes) < 0:
                raise ValueError("its arrays are larger than the file")
            archive.arrays[name] = _from_netcdf(values, facts["dtype"])
            archive.dims[name] = facts.get("dims", ())
    return manifest, archive


@contextmanager
def name_file_in_errors(path: Path) -> Iterator[None]:
    """A context that names the file in errors, and reports malformed contents as damage."""
    try:
        yield
    except WorkbenchError as error:
        if repr(str(path)) in str(error):
            raise
        raise WorkbenchError(f"{str(path)!r} can't be loaded. {error}") from error.__cause__
    except _MALFORMED as error:
        raise WorkbenchError(
            f"{str(path)!r} is damaged ({type(error).__name__}: {error!s:.200}). Restore it from "
            "a copy, or save it again."
        ) from error


def _write_array(file: Any, path: str, archive: Archive) -> None:
    """Write one array. A dimension whose name is taken gets underscores until it is free."""
    (folder, name), values = path.rsplit("/", 1), archive.arrays[path]
    group = file[folder] if folder in file else file.create_group(folder)
    dims: list[str] = []
    for wanted, size in zip(archive.dims[path], values.shape, strict=True):
        dim = escape_name(wanted)
        while (
            dim in dims
            or f"{folder}/{dim}" in archive.arrays
            or (dim in group.dimensions and group.dimensions[dim].size != size)
        ):
            dim += "_"
        if dim not in group.dimensions:
            group.dimensions[dim] = size
            if len(labels := archive.coords.get(folder, {}).get(wanted, ())) == size > 0:
                _write_labels(group, dim, labels)
        dims.append(dim)
    variable = group.create_variable(name, dims, data=_to_netcdf(values))
    if values.dtype == bool:
        variable.attrs["dtype"] = "bool"  # By xarray's convention.


def _write_labels(group: Any, dim: str, labels: Sequence[Hashable]) -> None:
    """Write a dimension's coordinates: as numbers if they all are, or else as text."""
    if all(isinstance(label, int | float | np.number) for label in labels):
        group.create_variable(dim, [dim], data=_to_netcdf(np.array(labels)))
    else:
        texts = [str(label).replace("\0", "").encode(errors="replace") for label in labels]
        group.create_variable(dim, [dim], h5py.string_dtype(), np.array(texts, object))


def _to_netcdf(values: Any) -> Any:
    """The array in little-endian C order, with booleans and times as integers, for NetCDF."""
    stored_as = {"b": "i1", "M": "<i8", "m": "<i8"}.get(values.dtype.kind)
    numeric = values.view(stored_as) if stored_as else values
    return np.asarray(numeric, numeric.dtype.newbyteorder("<"), order="C")


def _from_netcdf(values: Any, dtype: str) -> Any:
    """Give back to an array the boolean or time ``dtype`` that it had."""
    if dtype == "bool":
        return values != 0
    return values.view(dtype) if re.fullmatch(r"(datetime|timedelta)64\[\w+]", dtype) else values


def _sha256(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()


def _open_hdf5(source: BinaryIO, path: Path) -> Any:
    """Open the file, with errors of their own for one that isn't HDF5 or is truncated."""
    if not _HDF5_SIGNATURE.startswith(head := source.read(len(_HDF5_SIGNATURE))):
        raise _foreign_file_error(path)
    try:
        return h5py.File(source, "r")
    except OSError as error:
        if "truncated" not in str(error) and len(head + source.read(512)) > 512:
            raise
        raise WorkbenchError(
            f"{str(path)!r} is cut short, at {path.stat().st_size:,} bytes. Copy it again, or "
            "save it again."
        ) from None


def _check_format(file: Any, path: Path) -> None:
    if _read_attribute(file, "format") != _FORMAT:
        raise _foreign_file_error(path)
    if (found := _read_attribute(file, "format_version")) > FORMAT_VERSION:
        raise WorkbenchError(
            f"{str(path)!r} is in format {found}, from a newer bayes-workbench; this one reads "
            f"format {FORMAT_VERSION}. Upgrade to load it."
        )


def _foreign_file_error(path: Path) -> WorkbenchError:
    return WorkbenchError(
        f"{str(path)!r} is not a study or policy saved by bayes-workbench. For draws from "
        "elsewhere, open them with ArviZ and use wb.Candidate(model, posterior=draws)."
    )


def _read_attribute(file: Any, name: str) -> Any:
    """An attribute's value, or None unless it is of fixed size.

    HDF5 keeps other values in a heap that it doesn't check for damage.
    """
    if name not in file.attrs or file.attrs.get_id(name).dtype.kind not in "iuS":
        return None
    value = np.asarray(file.attrs[name]).item()
    return value.decode() if isinstance(value, bytes) else value


def _read_array(file: Any, path: str, digest: str) -> Any:
    """Read an array, and check it against its digest.

    Links, filters and external storage are refused, as HDF5 would reach beyond the file for them.
    """
    node = file
    for name in path.split("/"):
        if not isinstance(node.get(name, getlink=True), h5py.HardLink):
            raise ValueError(f"it lacks {path!r}")
        node = node[name]
    in_file = node.dtype.kind in "iuf" and not (node.is_virtual or node.external)
    if not in_file or (node.size and node.chunks) or node.nbytes > file.id.get_filesize():
        raise ValueError(f"{path!r} is not a plain array")
    values = np.asarray(node[...])
    if _sha256(values) != digest:
        raise ValueError(f"{path!r} doesn't match its checksum")
    return values

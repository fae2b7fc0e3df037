"""What goes into a file: JSON for labels and findings, and an archive for numeric arrays."""

import datetime as dt
import hashlib
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from functools import cache
from importlib.metadata import version
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from workbench.core.errors import WorkbenchError
from workbench.core.findings import Finding, Findings, gather

type State = dict[str, Any]

_LIBRARIES = ("bayes-workbench", "pymc", "pytensor", "nutpie", "numba", "numpy", "scipy", "pandas")
# For each tag: a class, its parts, and the way back from them. Subclasses come first.
_TAGGED: dict[str, tuple[type, Callable[[Any], Iterable[Any]], Callable[..., Any]]] = {
    "tuple": (tuple, list, lambda *parts: parts),
    "NA": (type(pd.NA), lambda x: [], lambda: pd.NA),
    "NaT": (type(pd.NaT), lambda x: [], lambda: pd.NaT),
    "timestamp": (
        pd.Timestamp,
        lambda x: [x.asm8.view("int64"), x.unit, x.tz and zone_name(x.tz)],
        lambda ticks, unit, zone: pd.Timestamp(ticks, unit=unit, tz=zone),
    ),
    "datetime": (dt.datetime, lambda x: [x.isoformat()], dt.datetime.fromisoformat),
    "date": (dt.date, lambda x: [x.isoformat()], dt.date.fromisoformat),
    "time": (dt.time, lambda x: [x.isoformat()], dt.time.fromisoformat),
    "duration": (dt.timedelta, lambda x: [pd.Timedelta(x).isoformat()], pd.Timedelta),
    "period": (
        pd.Period,
        lambda x: [x.ordinal, x.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": (pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "decimal": (Decimal, lambda x: [str(x)], Decimal),
    "bytes": (bytes, lambda x: [x.hex()], bytes.fromhex),
    "float": (float, lambda x: [str(x)], float),
}


@dataclass
class Archive:
    """A file's numeric arrays, by path. ``dims`` and ``coords`` serve other readers, like ArviZ."""

    arrays: dict[str, Any] = field(default_factory=dict)
    dims: dict[str, Sequence[str]] = field(default_factory=dict)
    coords: dict[str, Mapping[str, Sequence[Hashable]]] = field(default_factory=dict)

    def add(self, group: str, name: str, values: Any, dims: Sequence[str] = ()) -> str:
        """Keep an array, and give the path by which a manifest refers to it."""
        path = f"{group}/{escape_name(name)}"
        self.arrays[path] = np.asarray(values)
        self.dims[path] = [*dims, *(f"length_{n}" for n in np.shape(values)[len(dims) :])]
        return path

    def update(self, other: "Archive") -> None:
        """Take in the arrays of another."""
        self.arrays |= other.arrays
        self.dims |= other.dims


def escape_name(name: str) -> str:
    """Turn any text into a NetCDF name, with all but letters, digits and _ written as %XX.

    A long name is cut short and ends in its digest, since NetCDF allows only 256 bytes.
    """
    safe = re.sub(
        r"\W", lambda m: "".join(f"%{b:02X}" for b in m[0].encode(errors="surrogatepass")), name
    )
    return (
        safe
        if len(safe.encode()) <= 200
        else f"{safe[:40]}%%{hashlib.sha256(safe.encode()).hexdigest()}"
    )


@cache
def versions() -> dict[str, str]:
    """The installed version of each library that can affect a saved number."""
    return {library: version(library) for library in _LIBRARIES}


def encode_value(value: Any) -> Any:
    """Text, finite numbers and None as they are, and anything else as ``[tag, *parts]``."""
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    elif isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and np.isfinite(value):
        return value
    for tag, (kind, parts, _) in _TAGGED.items():
        if isinstance(value, kind):
            return [tag, *map(encode_value, parts(value))]
    raise WorkbenchError(
        f"The label {value!r:.80}, a {type(value).__name__}, can't be saved. Use text or numbers."
    )


def zone_name(zone: dt.tzinfo) -> str:
    """The name from which pandas rebuilds a time zone, if there is one."""
    if not isinstance(zone, ZoneInfo) and (offset := zone.utcoffset(None)) is not None:
        return str(dt.timezone(offset))  # Its own name, such as CET, may be another zone's.
    file = re.fullmatch(r"tzfile\('(?:.*/zoneinfo/)?(.*)'\)", str(zone))
    return f"dateutil/{file[1]}" if file else str(zone)


def decode_value(state: Any) -> Any:
    """The reverse of ``encode_value``."""
    if not isinstance(state, list):
        return state
    return _TAGGED[state[0]][2](*map(decode_value, state[1:]))


def encode_label(label: Any) -> Any:
    """The label of an action, class or column in a policy, where a tuple is an untagged list."""
    if isinstance(label, tuple):
        return list(map(encode_label, label))
    if isinstance(state := encode_value(label), list) and state[0] != "float":
        raise WorkbenchError(
            f"The label {label!r} can't be saved. Name actions, classes and columns by text or "
            "numbers."
        )
    return float(label) if isinstance(state, list) else state


def decode_label(state: Any) -> Any:
    """The reverse of ``encode_label``."""
    return tuple(map(decode_label, state)) if isinstance(state, list) else state


def encode_findings(findings: Iterable[Finding]) -> list[State]:
    """Findings as JSON."""
    return [asdict(finding) for finding in findings]


def decode_findings(state: Iterable[State]) -> Findings:
    """The reverse of ``encode_findings``. Raises TypeError or ValueError on a damaged file."""
    findings = tuple(Finding(**fields) for fields in state)
    for finding in gather(findings):  # It knows the severities.
        for text in (finding.code, finding.message, finding.model or ""):
            check_type(str, text)
    return findings


def check_type[T](kind: type[T], value: Any) -> T:
    """A value from a file, which must be of this type."""
    if not isinstance(value, kind):
        raise TypeError(f"{value!r:.40} stands where a {kind.__name__} belongs")
    return value

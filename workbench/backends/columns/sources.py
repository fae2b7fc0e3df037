"""The columns that a model's inputs and outcome were made from, and will be made from again."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from workbench.backends.columns.inference import (
    FrameColumn,
    ModelColumn,
    as_it_stands,
    frame_columns,
    infer_recodings,
)
from workbench.backends.columns.row_matching import MatchedRows
from workbench.core.arrays import Bools, Floats
from workbench.core.outcome import Outcome
from workbench.core.state import State, decode_value, encode_value
from workbench.predictive.new_rows import with_index_levels
from workbench.predictive.recodings import (
    SCALES,
    LabelRecoding,
    NumericRecoding,
    RecodedOutcome,
    Recoding,
)

# An input's name, and a position among its columns.
type Place = tuple[str, int]


@dataclass(frozen=True)
class ColumnSources:
    """What the training frame shows of how to read new ones. It holds none of the rows.

    Attributes:
        columns: The training frame's. An input that is named after one, and has no recoding, was
            transformed in some way that can't be repeated.
        inputs: Each recoding that gives an input's column in every training row.
        unverified: The columns that are read as they stand, though they may have been recoded.
    """

    columns: tuple[Hashable, ...] = ()
    inputs: Mapping[Place, tuple[Recoding, ...]] = field(default_factory=dict)
    unverified: tuple[Hashable, ...] = ()

    @classmethod
    def infer(
        cls, inputs: Mapping[Place, ModelColumn], frame: pd.DataFrame, match: MatchedRows | None
    ) -> Self:
        """Trace each input to the frame, whose rows ``match`` has paired with the model's."""
        frame, found, unverified = with_index_levels(frame), {}, []
        columns = [] if match is None else frame_columns(match.table)
        for place, own in inputs.items():
            paired = match is not None and len(match.table) == len(own.values)
            known = paired and match is not None and match.is_certain
            # A lag is the column itself in other rows, so only its name tells it from the column.
            by_name = match is not None and match.may_be_shifted and not own.is_code
            likely = [x for x in columns if x.name == own.label or not by_name]
            found[place] = infer_recodings(own, likely, rows_known=known) if paired else ()
            if not (found[place] or known) and _is_among(own, frame):
                found[place] = (NumericRecoding(own.label),)
                unverified += [own.label] * (own.counts_up and len(own.levels) > 1)
        return cls(tuple(frame.columns), found, tuple(unverified))

    @property
    def used(self) -> set[Hashable]:
        """The columns that some input is read from."""
        return {recoding.column for found in self.inputs.values() for recoding in found}

    def columns_of(self, name: str, position: int | None = None) -> list[Hashable]:
        """The columns that an input is read from, or else just one of the input's own columns."""
        own = (x for (key, i), x in self.inputs.items() if key == name and position in (None, i))
        return list(dict.fromkeys(x.column for found in own for x in found))

    def state(self) -> State:
        """As JSON."""
        used = self.used
        return {
            "columns": [encode_value(x) for x in self.columns if isinstance(x, str) or x in used],
            "inputs": [[*place, list(map(_encode, found))] for place, found in self.inputs.items()],
            "unverified": list(map(encode_value, self.unverified)),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The reverse of ``state``."""
        return cls(
            tuple(map(decode_value, state["columns"])),
            {(name, i): tuple(map(_decode, found)) for name, i, found in state["inputs"]},
            tuple(map(decode_value, state["unverified"])),
        )


def outcome_sources(
    outcome: Outcome,
    own: ModelColumn,
    frame: pd.DataFrame,
    match: MatchedRows | None,
    *,
    reads_column: bool = False,
) -> tuple[list[Hashable], RecodedOutcome | None]:
    """The columns that hold the outcome as it stands, and any one that it was recoded from.

    ``own`` is the outcome on the rows of ``match``, with classes as their positions.
    ``reads_column`` says that it is known to be made from the column of its label.
    """
    frame, classes = with_index_levels(frame), outcome.classes
    columns = [] if match is None else frame_columns(match.table)
    known = match is not None and match.is_certain
    plain = [x.name for x in columns if _holds(x, own, classes)]
    if own.label in frame and not (plain or known or classes) and _is_among(own, frame):
        plain = [own.label]
    if own.label in plain:
        return sorted(plain, key=lambda name: name != own.label), None
    candidates = [x for x in columns if x.name == own.label or not plain]
    found = infer_recodings(own, candidates, rows_known=known)
    if classes and len(found) > 1:  # Any will do, but numbers could be mistaken for the codes.
        found = (max(found, key=lambda x: RecodedOutcome(x, classes).changes_numbers),)
    if len(found) != 1:
        if own.label not in frame or plain or classes:
            return plain, None
        return plain, _unknown_recoding(own, FrameColumn(frame[own.label]), reads_column)
    if isinstance(found[0], LabelRecoding):
        return plain, RecodedOutcome(found[0], classes)
    raw = next(x.numbers for x in columns if x.name == found[0].column and x.numbers is not None)
    ranges = [np.nanmin(raw), np.nanmax(raw), own.levels[0], own.levels[-1]]
    return plain, RecodedOutcome(found[0], classes, tuple(map(float, ranges)))


def _unknown_recoding(own: ModelColumn, column: FrameColumn, sure: bool) -> RecodedOutcome | None:
    """Only the two ranges, if the column is ``sure`` to be on another scale, or plainly is."""
    raw = column.sorted_numbers[np.isfinite(column.sorted_numbers)]
    if not len(raw) or raw[0] == raw[-1]:
        return None
    if not sure and own.levels[0] <= np.median(raw) <= own.levels[-1]:
        return None
    start, end, low, high = map(float, (raw[0], raw[-1], own.levels[0], own.levels[-1]))
    line = NumericRecoding(column.name, "linear", start, (low, (high - low) / (end - start)))
    return RecodedOutcome(line, None, (start, end, low, high), is_exact=False)


def encode_outcome(recoded: RecodedOutcome | None) -> State | None:
    """As JSON, but for the classes, which the model knows."""
    if recoded is None:
        return None
    recoding, ranges = _encode(recoded.recoding), list(recoded.ranges)
    return {"recoding": recoding, "ranges": ranges, "is_exact": recoded.is_exact}


def decode_outcome(state: State | None, outcome: Outcome) -> RecodedOutcome | None:
    """The reverse of ``encode_outcome``."""
    if state is None:
        return None
    ranges = tuple(map(float, state["ranges"]))
    return RecodedOutcome(_decode(state["recoding"]), outcome.classes, ranges, state["is_exact"])


def found_in(pool: Floats | pd.Series | Sequence[float], values: Floats | pd.Series) -> Bools:
    """Which values are in the pool, to single precision. Text and dates are in no pool."""
    return np.isin(single_precision(values), single_precision(pool))


def single_precision(values: Floats | pd.Series | Sequence[float]) -> Floats:
    """Values as one flat array of numbers. Text and dates are NaN."""
    series = values if isinstance(values, pd.Series) else pd.Series(np.ravel(values))
    numbers = None if series.dtype.kind in "mM" else FrameColumn(series).numbers
    return np.full(len(series), np.nan) if numbers is None else numbers.astype("float32")


def _is_among(own: ModelColumn, frame: pd.DataFrame) -> bool:
    """Whether the column of the same name has all of its values, in whichever rows."""
    return own.label in frame and bool(found_in(frame[own.label], own.levels).all())


def _holds(column: FrameColumn, own: ModelColumn, classes: Sequence[Hashable] | None) -> bool:
    """Whether a column is the outcome as it stands: its numbers, or its classes' labels."""
    if classes is None:
        return as_it_stands(own, column) is not None
    codes = LabelRecoding(column.name, {label: i for i, label in enumerate(classes)})
    seen = np.flatnonzero(~np.isnan(own.values))
    return all(
        np.array_equal(codes(column.series.iloc[rows]), own.values[rows])
        for rows in (seen[:9], seen)
    )


def _encode(recoding: Recoding) -> State:
    column = {"column": encode_value(recoding.column)}
    if isinstance(recoding, LabelRecoding):
        return column | {"codes": list(map(encode_value, recoding.codes.items()))}
    return asdict(recoding) | column


def _decode(state: State) -> Recoding:
    column = decode_value(state["column"])
    if "codes" in state:
        return LabelRecoding(
            column, {key: float(x) for key, x in map(decode_value, state["codes"])}
        )
    terms = tuple(map(float, state["coefficients"]))
    if not terms or state["scale"] not in SCALES:
        raise ValueError("a column's recoding is of no known form")
    found = NumericRecoding(**state)
    return replace(found, column=column, coefficients=terms, centre=float(found.centre))

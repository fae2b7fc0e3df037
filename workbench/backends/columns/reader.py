"""Read new rows, as a data frame or a mapping, into a hand-written model's inputs."""

import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.columns.sources import ColumnSources
from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, Findings
from workbench.core.labels import as_floats, as_pandas
from workbench.predictive.extrapolation import TrainingRange
from workbench.predictive.new_rows import NewData, missing_by_column, with_index_levels
from workbench.predictive.recodings import LabelRecoding, NumericRecoding, RecodedOutcome, Recoding

# Past the end of any table of groups, and within a 32-bit index.
_FIRST_NEW_CODE, _NEW_CODES = 2**24, 2**30
_ARRAY_NAME = re.compile(r"'(array \d+)(?:\[(\d+)\])?'")


@dataclass(frozen=True, eq=False)
class InputForm:
    """What one of a model's inputs is like, with none of its training values.

    Attributes:
        labels: For each of its columns, the names that a frame's column for it might have.
        shape: The shape of one row.
        kind: NumPy's letter for its dtype.
        ones: Which of its columns were 1 in every training row, as a design's intercept is.
        may_be_infinite: Whether it was so in training, as an open bound of an outcome is.
        may_be_missing: Whether it is an observed variable, from which missing values can be drawn.
        is_discrete: Whether that variable takes only whole numbers.
        is_array: Whether it is built into the graph, and so has no name that a mapping could use.
    """

    labels: Sequence[Sequence[Hashable]]
    shape: tuple[int, ...]
    kind: str
    ones: Sequence[bool]
    may_be_infinite: bool
    may_be_missing: bool = False
    is_discrete: bool = False
    is_array: bool = False


@dataclass(frozen=True, eq=False)
class InputReader:
    """Fills a model's inputs from ``new``, of which ``frame`` has the plain columns.

    Attributes:
        indexes: The names of the inputs that index groups.
        new_groups: Those of them in which a label that training never saw is a new group.
    """

    new: NewData
    frame: pd.DataFrame
    sources: ColumnSources
    indexes: Collection[str]
    new_groups: Collection[str]

    def read(self, name: str, needed: InputForm) -> Floats:
        """An input, rows first, checked and with its dtype."""
        new, shape = self.new, needed.shape
        if isinstance(new, Mapping) and name in new and np.ndim(new[name]) > 1:
            given = new[name].toarray() if hasattr(new[name], "toarray") else as_pandas(new[name])
            return self.check(name, needed, _read_matrix(name, given, needed))
        frame = with_index_levels(self.frame)
        columns = [self._read_column(name, needed, i, frame) for i in range(len(needed.labels))]
        return self.check(name, needed, np.stack(columns, axis=1).reshape(-1, *shape))

    def columns(self, name: str, needed: InputForm) -> list[Hashable]:
        """The columns, or the keys of a mapping, from which an input may be read."""
        known = (
            x for i in range(len(needed.labels)) for x in self.sources.inputs.get((name, i), ())
        )
        labels = [name, *(x for own in needed.labels for x in own)]
        return [*(x.column for x in known), *(x for x in labels if x not in self.sources.columns)]

    def missing_within(self, columns: Collection[Hashable], refused: Bools) -> list[Hashable]:
        """Those of the columns that have missing values, and only in the ``refused`` rows."""
        gaps = missing_by_column(self.new, columns)
        return [name for name, rows in gaps.items() if refused[rows].all()]

    def _read_column(self, name: str, needed: InputForm, i: int, frame: pd.DataFrame) -> Floats:
        known, labels = self.sources.inputs.get((name, i), ()), needed.labels[i]
        # A name that the training frame didn't have can only mean the model's own values.
        own = [NumericRecoding(x) for x in labels if x in frame and x not in self.sources.columns]
        if usable := [x for x in own[:1] or known if x.column in frame]:
            first, *others = (self._recode(name, needed, x, frame[x.column]) for x in usable)
            if not all(np.allclose(x, first, equal_nan=True) for x in others):
                raise WorkbenchError(
                    f"The input {name!r} could be any of the columns "
                    f"{listing(x.column for x in usable)}, which agree in training and not here. "
                    f"Keep only the right one{_or_mapping(name, needed)}."
                )
            return first
        if odd := [x for x in labels if x in frame]:
            raise _wrong_scale_error(name, odd[0])
        if (width := len(needed.ones)) > 1 and needed.ones[i]:
            return np.ones(len(frame))
        wanted = [x.column for x in known] or labels[-1:]
        if needed.is_array and known:
            raise WorkbenchError(f"The new rows lack the column {wanted[0]!r}. Add it.")
        which = f" (the column {wanted[0]!r})" if wanted and wanted[0] != name else ""
        shape = "" if width == 1 else f", which is rows × {width}"
        raise WorkbenchError(
            f"The new rows lack the input {name!r}{which}{shape}; they have "
            f"{listing(frame.columns, 12) or 'no columns'}. Add it, or pass {{{name!r}: values}}."
        )

    def _recode(
        self, name: str, needed: InputForm, recoding: Recoding, column: pd.Series
    ) -> Floats:
        values = recoding(column)
        if (
            recoding.is_raw
            or not (unknown := ~np.isfinite(values) & column.notna().to_numpy()).any()
        ):
            return values
        if isinstance(recoding, LabelRecoding) and name in self.new_groups:
            values[unknown] = new_group_codes(column[unknown])
            return values
        cause, cure = "no training row had", "Leave those rows out"
        if isinstance(recoding, NumericRecoding):
            cause = f"is off the {recoding.scale} scale of the model's input {name!r}"
        elif name in self.indexes:
            cure = f"If these are new groups, say so with new_groups={[name]}"
        else:
            cause += f", so its value of the input {name!r} is unknown"
            cure += _or_mapping(name, needed)
        raise unseen_label_error(column[unknown], cure, cause)

    def check(self, name: str, needed: InputForm, values: Floats) -> Floats:
        """Refuse missing values and fractional indexes, and give the input its dtype."""
        flat, index = values.reshape(len(values), -1), self.frame.index
        invalid = np.isinf(flat) & (not needed.may_be_infinite)
        invalid |= np.isnan(flat) & (not needed.may_be_missing)
        if invalid.any():
            missing = self.missing_within(self.columns(name, needed), invalid.any(axis=1))
            raise WorkbenchError(
                f"The input {listing((needed.is_array and missing) or [name])} is missing or "
                f"infinite in row {listing(index[invalid.any(axis=1)])}. Fill it in, or leave "
                "those rows out.",
                missing=missing,
            )
        must_be_whole = name in self.indexes or needed.is_discrete
        if needed.kind == "f" and not must_be_whole:
            return values
        broken = (np.abs(flat - np.round(flat)) > 0).any(axis=1)
        if broken.any() and must_be_whole:
            raise WorkbenchError(
                f"The {'index' if name in self.indexes else 'discrete input'} {name!r} is not a "
                f"whole number in row {listing(index[broken])}."
            )
        # A predictor that happened to be whole in training need not stay so.
        if broken.any() or np.isnan(flat).any():
            return values
        return values.astype(
            bool if needed.kind == "b" and np.isin(flat, (0, 1)).all() else "int64"
        )


def with_ranges(
    inputs: Mapping[str, Floats], ranges: Mapping[tuple[str, int, str], TrainingRange]
) -> dict[str, tuple[Floats, TrainingRange]]:
    """Each column that is a quantity, and its range. ``ranges`` go by input, position and label."""
    return {
        label: (inputs[name].reshape(len(inputs[name]), -1)[:, i], known)
        for (name, i, label), known in ranges.items()
        if name in inputs
    }


def new_group_codes(labels: pd.Series) -> Ints:
    """A code for each new group, from its label, so that its draws are the same in any batch."""
    positions, distinct = labels.factorize(use_na_sentinel=False)
    text = np.array([str(x).removesuffix(".0") for x in distinct], object)
    codes = (pd.util.hash_array(text) % _NEW_CODES).astype("int64")
    while (taken := pd.Index(codes).duplicated()).any():
        codes[taken] += 1
    return np.asarray(_FIRST_NEW_CODE + codes[positions])


def unseen_label_error(
    labels: pd.Series, cure: str, cause: str = "no training row had"
) -> WorkbenchError:
    """The refusal of some rows for their values in one column."""
    return WorkbenchError(
        f"{labels.name!r} is {listing(labels.unique())} in row {listing(labels.index)}, which "
        f"{cause}. {cure}."
    )


def recoding_findings(unverified: Collection[Hashable], recoded: RecodedOutcome | None) -> Findings:
    """A warning of codes that couldn't be checked, and a note of an outcome in other numbers."""
    findings = []
    if unverified:
        message = (
            "The model's rows couldn't be matched to the training frame's, so "
            f"{listing(unverified)} is read as it stands, which is wrong if the model was "
            "given other codes for it. Select and sort the rows before wb.fit, or pass a mapping."
        )
        findings.append(Finding("input-unverified", "warning", message))
    if recoded is not None and recoded.changes_numbers:
        message = f"The model observes {recoded.describe()}, and its predictions are of that."
        findings.append(Finding("outcome-recoded", "note", message))
    return tuple(findings)


def rename_arrays(message: str, describe: Callable[[str, int | None], str]) -> str:
    """A message, with each built-in array, or a column of one, as ``describe`` calls it."""
    found = _ARRAY_NAME.sub(lambda x: describe(x[1], int(x[2]) if x[2] else None), message)
    # Several arrays may be made from one column, which a list should name once.
    return message if found == message else re.sub(r"('[^']+'(?:, '[^']+')*)(, \1)+", r"\1", found)


def array_label(columns: Sequence[Hashable]) -> str:
    """What a message calls an array that is made from some columns."""
    return repr(f"array of {', '.join(map(str, columns))}" if columns[1:] else columns[0])


def _or_mapping(name: str, needed: InputForm) -> str:
    return "" if needed.is_array else f", or pass {{{name!r}: values}}"


def _wrong_scale_error(name: str, column: Hashable) -> WorkbenchError:
    return WorkbenchError(
        f"The model's input {name!r} is not the training column {column!r}, nor a recoding of it "
        "that the training rows reveal, so new rows would be read on the wrong scale. Transform "
        f"them in the same way and pass a mapping, {{{name!r}: values}}, or put the transformed "
        "values in a column of the frame before wb.fit."
    )


def _read_matrix(name: str, given: Any, needed: InputForm) -> Floats:
    columns, shape = [x[-1] for x in needed.labels if x], needed.shape
    if isinstance(given, pd.DataFrame) and columns and set(columns) == set(given.columns):
        given = given[columns]
    if np.shape(given)[1:] != shape:
        raise WorkbenchError(
            f"Each row of {name!r} must have the shape {shape}, not {np.shape(given)[1:]}."
        )
    return as_floats(given, f"The input {name!r}")

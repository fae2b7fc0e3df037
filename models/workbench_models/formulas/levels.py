"""Match the labels of factors, groups and classes, whatever type they arrive in.

A file may give back 308 as 308.0 or as "308". All three are one label.
"""

import datetime
import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from workbench.core.arrays import Ints
from workbench.core.errors import WorkbenchError, listing
from workbench.core.spelling import describe_alike, match_spellings
from workbench_models.formulas.stored import Label


def as_label(value: object) -> Label:
    """A label as a plain value that JSON can hold. 308.0 becomes 308."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating) and math.isfinite(value):
        # By way of text, so that single precision's 0.1 is double precision's too.
        return int(value) if float(value).is_integer() else float(str(value))
    if isinstance(value, datetime.datetime | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    return str(value)


def observed_levels(column: pd.Series) -> list[Label]:
    """The labels that occur: in a categorical's own order, or else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        used = column.cat.remove_unused_categories().cat.categories
        return list(dict.fromkeys(map(as_label, used.to_numpy())))
    labels = set(_factorize(column)[1])
    numbers = {label for label in labels if not isinstance(label, str)}
    texts = [
        x for x in labels if isinstance(x, str) and not (numbers and _parse_text(x) in numbers)
    ]
    return [*sorted(numbers), *sorted(texts)]


def declared_levels(column: pd.Series) -> list[Label]:
    """Every level of an ordered categorical, with rows or without. Any other column has none."""
    if not (isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered):
        return []
    return list(dict.fromkeys(map(as_label, column.cat.categories.to_numpy())))


def level_codes(levels: Sequence[Label], column: pd.Series) -> Ints:
    """Each row's position in ``levels``. Each distinct unseen label gets a code past the end."""
    rows, labels = _factorize(column)
    if not isinstance(column.dtype, pd.CategoricalDtype):  # Its labels were declared.
        respelt = respellings(levels, labels)
        labels = [respelt.get(label, label) for label in labels]
    codes = {level: code for code, level in enumerate(levels)}
    spellings_by_value: dict[Label | None, list[Label]] = {}
    for level in levels if any(label not in codes for label in labels) else ():
        if isinstance(level, str):
            spellings_by_value.setdefault(_parse_text(level), []).append(level)

    def code(label: Label) -> int:
        if label in codes:
            return codes[label]
        if isinstance(label, str):
            value = _parse_text(label)
            if value is not None and value in codes:
                return codes[value]
            return codes.setdefault(label.removesuffix(".0") if value else label, len(codes))
        if len(spellings := spellings_by_value.get(label, [label])) > 1:
            raise WorkbenchError(
                f"In column {column.name!r}, {label} could be any of {listing(spellings)}. "
                "Read the column as text."
            )
        return codes.setdefault(spellings[0], len(codes))

    # Numbers go first, so that a new 999 and a new "999" are one label.
    found = {label: code(label) for label in sorted(labels, key=lambda x: isinstance(x, str))}
    return np.array([found[label] for label in labels], dtype=np.int64)[rows]


def respellings(levels: Sequence[Label], labels: Iterable[Label]) -> dict[Label, Label]:
    """The labels that differ from one of the levels only in case or spacing, with that level.

    There are none if such differences tell the levels themselves apart.
    """
    known = {level for level in levels if isinstance(level, str)}
    unseen = [label for label in labels if isinstance(label, str) and label not in known]
    if not unseen or describe_alike(known):
        return {}
    return {text: level for text, level in match_spellings(unseen, known).items() if level in known}


def known_level_codes(levels: Sequence[Label], column: pd.Series) -> Ints:
    """Each row's position in ``levels``, refusing any other label."""
    codes = level_codes(levels, column)
    if (unseen := codes >= len(levels)).any():
        raise WorkbenchError(
            f"Column {column.name!r} has {listing(column[unseen].unique())} (first in row "
            f"{listing(column.index[unseen][:1])}), but the model knows only "
            f"{listing(levels, 10)}. Correct or leave out those rows."
        )
    return codes


def level_position(label: object, levels: Sequence[Label], role: str) -> int:
    """The position of one label that the user named. ``role`` is its name in an error."""
    position = int(level_codes(levels, pd.Series([as_label(label)], name=role))[0])
    if position >= len(levels):
        raise WorkbenchError(f"{role} is {label!r}, but must be one of {listing(levels, 10)}.")
    return position


def _factorize(column: pd.Series) -> tuple[Ints, list[Label]]:
    """Each row's position among the column's distinct labels, and those labels."""
    try:
        rows, values = pd.factorize(column.array)
    except TypeError as error:
        raise WorkbenchError(f"Column {column.name!r} must hold one label a row.") from error
    return rows, [as_label(value) for value in values.to_numpy()]


def _parse_text(text: str) -> Label | None:
    """The number or truth value that a file's reader would make of some text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return int(text) if text.isdecimal() else float(text.replace("_", "?"))
    except ValueError:
        return None

"""Labels that may be one label typed in several ways, such as 'Yes', 'yes' and 'Yes '."""

import re
import unicodedata
from collections.abc import Hashable, Iterable

import pandas as pd

from workbench.core.errors import listing
from workbench.core.findings import Finding, Findings


def tidy_text(text: object) -> str:
    """The text without invisible differences: outer or no-break spaces, or an accent's coding."""
    return re.sub("[\u00a0\u202f]", " ", unicodedata.normalize("NFC", str(text))).strip()


def spelling_key(text: object) -> str:
    """A key that is equal for spellings that differ only in case, spacing or a final dot."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split()).rstrip(".")


def match_spellings[T: Hashable](texts: Iterable[str], known: Iterable[T]) -> dict[str, T | str]:
    """For each text, the known name that it spells, or itself if there is not exactly one."""
    exact, alike = {tidy_text(name): name for name in known}, dict[str, list[T]]()
    for name in exact.values():
        alike.setdefault(spelling_key(name), []).append(name)

    def match(text: str) -> T | str:
        near = alike.get(spelling_key(text), [])
        return exact.get(tidy_text(text), near[0] if len(near) == 1 else text)

    return {text: match(text) for text in texts}


def describe_alike(labels: Iterable[Hashable]) -> str:
    """The distinct labels that are spelt alike, as "'No' and 'no'", or "" if there are none."""
    spellings: dict[str, list[str]] = {}
    for label in labels:
        if isinstance(label, str):
            spellings.setdefault(spelling_key(label), []).append(label)
    sets = [f"{listing(x[:-1])} and {listing(x[-1:])}" for x in spellings.values() if x[1:]]
    return "; ".join(sets[:3] + ["and more"] * (len(sets) > 3))


def alike_label_findings(column: pd.Series, labels: Iterable[Hashable]) -> Findings:
    """A warning if a column's distinct ``labels`` may be misspellings of one another.

    It is only a note for a categorical, whose labels were declared: genotypes AA and Aa do differ.
    """
    if not (alike := describe_alike(labels)):
        return ()
    message = (
        f"Column {column.name!r} has labels that differ only in case or spacing, and they are "
        f"kept apart: {alike}. If they mean the same, spell them alike."
    )
    if isinstance(column.dtype, pd.CategoricalDtype):
        return (Finding("labels-alike", "note", message),)
    message += " If not, make the column a pandas Categorical."
    return (Finding("labels-alike", "warning", message),)

"""What a command gives back: files, remarks and an exit code."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from workbench.cli.table_files import Dialect
from workbench.core.errors import WorkbenchError, listing, strip_controls
from workbench.core.findings import Finding
from workbench.core.spelling import spelling_key
from workbench.io.atomic import require_writable, write_atomically

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
_FORMULA = r"[\s\pZ]*[-+=@＝＋－＠]|[\t\r]"
_NUMBER = r"\s*[-+]?[0-9.,]*[0-9][.,]?(?:[eE][-+]?[0-9]+)?%?\s*"


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path]) -> None:
    """Before any work, refuse an output that can't be written or would replace another file."""
    taken = dict.fromkeys(inputs, "an input")
    for option, path in outputs.items():
        if path is None:
            continue
        require_writable(path)
        for other, role in taken.items():
            if _is_same_file(path, other):
                raise WorkbenchError(
                    f"{option} {str(path)!r} would overwrite {role}. Choose another name."
                )
        if option == "--out" and path.suffix.lower() not in _TABLE_SUFFIXES:
            raise WorkbenchError(f"The name after --out must end in {listing(_TABLE_SUFFIXES)}.")
        taken[path] = f"the file of {option}"


def write_decisions(
    path: Path, typed: pd.DataFrame, decisions: pd.DataFrame, dialect: Dialect
) -> None:
    """Write the input's rows as they were ``typed``, followed by the decisions' columns."""
    added = decisions
    while not set(map(spelling_key, typed.columns)).isdisjoint(added.columns):
        added = added.add_prefix("decided_")
    if added is not decisions:
        print_remark(
            f"The rows have a column named like a decision's, so the action is {added.columns[0]}."
        )
    table = pd.concat([typed, added], axis=1)
    try:
        is_parquet = path.suffix.lower() == ".parquet"
        content = table.to_parquet(index=False) if is_parquet else _csv_bytes(table, path, dialect)
    except ValueError as error:
        raise WorkbenchError(f"{str(path)!r} can't be written: {error!s:.200}.") from None
    write_atomically(path, content)


def print_remark(text: str) -> None:
    """Print to standard error, which leaves standard output to the results."""
    print(strip_controls(text), file=sys.stderr)


def exit_code(findings: Iterable[Finding]) -> int:
    """The code of a command that finished: 3 if a finding is an error, and otherwise 0."""
    return 3 if any(finding.severity == "error" for finding in findings) else 0


def _is_same_file(a: Path, b: Path) -> bool:
    both = os.path.exists(a) and os.path.exists(b)
    return a.samefile(b) if both else os.path.realpath(a) == os.path.realpath(b)


def _csv_bytes(table: pd.DataFrame, path: Path, dialect: Dialect) -> bytes:
    def text(column: pd.Series) -> pd.Series:
        cells = column.astype(str).fillna("")
        return cells.str.replace(".", dialect.decimal) if column.dtype.kind == "f" else cells

    cells = pd.concat([_escape_formulas(text(column)) for _, column in table.items()], axis=1)
    separator = ";" if dialect.decimal == "," else ","
    written: str = cells.to_csv(
        sep="\t" if path.suffix.lower() == ".tsv" else separator,
        header=list(_escape_formulas(pd.Series(table.columns, dtype=str))),
        index=False,
    )
    return written.encode(dialect.encoding or "utf-8")


def _escape_formulas(cells: pd.Series) -> pd.Series:
    """Put an apostrophe before each cell that a spreadsheet would run. A number needs none."""
    return cells.mask(cells.str.match(_FORMULA) & ~cells.str.fullmatch(_NUMBER), "'" + cells)

"""What a command gives back: files, remarks and an exit code."""

import codecs
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from workbench.cli.table_files import Dialect
from workbench.core.errors import WorkbenchError, listing, strip_controls
from workbench.core.findings import Finding
from workbench.core.spelling import spelling_key
from workbench.io.atomic import open_aside, require_writable
from workbench.parallel.progress import ProgressDisplay

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
_TIME_UNITS = ("D", "s", "ms", "us")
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
    path: Path,
    typed: Sequence[pd.DataFrame],
    decisions: Sequence[pd.DataFrame],
    dialect: Dialect,
    display: ProgressDisplay,
) -> None:
    """Write each block of the input's rows as it was ``typed``, with its decisions' columns."""
    prefix = ""
    while not set(map(spelling_key, typed[0].columns)).isdisjoint(prefix + decisions[0].columns):
        prefix += "decided_"
    if prefix:
        print_remark(
            f"The rows have a column named like a decision's, so the action is {prefix}action."
        )

    def tables(blocks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for rows, table in zip(blocks, decisions, strict=True):
            yield pd.concat([rows, table.add_prefix(prefix)], axis=1)

    written = tables(display.track("Writing", typed))
    try:
        with open_aside(path) as out:
            if path.suffix.lower() == ".parquet":
                _write_parquet(out, written, _common_schema(tables(typed)))
            else:
                _write_text(out, written, _finest_times(typed), path, dialect)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise WorkbenchError(f"{str(path)!r} can't be written: {error!s:.200}.") from None


def print_remark(text: str) -> None:
    """Print to standard error, which leaves standard output to the results."""
    print(strip_controls(text), file=sys.stderr)


def exit_code(findings: Iterable[Finding]) -> int:
    """The code of a command that finished: 3 if a finding is an error, and otherwise 0."""
    return 3 if any(finding.severity == "error" for finding in findings) else 0


def _is_same_file(a: Path, b: Path) -> bool:
    both = os.path.exists(a) and os.path.exists(b)
    return a.samefile(b) if both else os.path.realpath(a) == os.path.realpath(b)


def _common_schema(tables: Iterable[pd.DataFrame]) -> pa.Schema:
    """Types that hold every block, though one may have only gaps, or more labels or digits."""
    schemas = {pa.Schema.from_pandas(table, preserve_index=False): None for table in tables}
    return pa.unify_schemas(list(schemas), promote_options="permissive")


def _write_parquet(out: BinaryIO, tables: Iterable[pd.DataFrame], schema: pa.Schema) -> None:
    with parquet.ParquetWriter(out, schema) as writer:
        for table in tables:
            writer.write_table(pa.Table.from_pandas(table, schema, preserve_index=False))


def _finest_times(typed: Iterable[pd.DataFrame]) -> dict[int, pd.Series]:
    """By column's position, times that need the most digits. pandas writes all others like them."""
    found: dict[int, pd.Series] = {}
    for table in typed:
        for place, (_, x) in enumerate(table.items()):
            if x.dtype.kind in "mM":
                x = pd.concat([found.get(place), x]).dropna()
                found[place] = pd.concat(x[x != x.dt.floor(unit)].head(1) for unit in _TIME_UNITS)
    return found


def _write_text(
    out: BinaryIO,
    tables: Iterable[pd.DataFrame],
    times: Mapping[int, pd.Series],
    path: Path,
    dialect: Dialect,
) -> None:
    def text(place: int, column: pd.Series) -> pd.Series:
        cells = pd.concat([column, times.get(place)]).astype(str).fillna("").iloc[: len(column)]
        return cells.str.replace(".", dialect.decimal) if column.dtype.kind == "f" else cells

    separator = "\t" if path.suffix.lower() == ".tsv" else ";" if dialect.decimal == "," else ","
    encoder = codecs.getincrementalencoder(dialect.encoding or "utf-8")()  # One byte-order mark.
    for position, table in enumerate(tables):
        columns = (text(place, x) for place, (_, x) in enumerate(table.items()))
        cells = pd.concat(map(_escape_formulas, columns), axis=1)
        header = not position and list(_escape_formulas(pd.Series(table.columns, dtype=str)))
        out.write(encoder.encode(cells.to_csv(sep=separator, header=header, index=False)))


def _escape_formulas(cells: pd.Series) -> pd.Series:
    """Put an apostrophe before each cell that a spreadsheet would run. A number needs none."""
    risky = cells.str.match(_FORMULA).to_numpy(bool, copy=True)
    risky[risky] = ~cells[risky].str.fullmatch(_NUMBER).to_numpy(bool)
    return cells.mask(risky, "'" + cells) if risky.any() else cells

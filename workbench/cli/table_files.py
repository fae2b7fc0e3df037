"""Read a CSV, TSV, xlsx or Parquet file as a table of cells, exactly as they were typed."""

import csv
import os
import re
import zipfile
from argparse import Namespace
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import chain, islice, product, zip_longest
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from workbench.core.errors import WorkbenchError, listing
from workbench.core.spelling import match_spellings, spelling_key
from workbench.decision.blocks.spill import Spill

# Ceilings on memory. As strings, text takes several times its size, and the cells 2 GB as floats.
MOST_TEXT_BYTES = 500_000_000
MOST_CELLS = 250_000_000
MOST_COLUMNS = 20_000  # A little past the 16,384 that a spreadsheet can hold.
# Judgements: such a block takes about 100 MB as Python's strings, and its overhead is slight.
BLOCK_ROWS, _BLOCK_CELLS = 100_000, 1_000_000
_HEADER_WITHIN = 50  # A judgement: no title is longer than this many rows.
_SNIFFED_CHARACTERS = 10_000  # A ceiling on time, which the sniffer takes by the square.
# Where two fit, the earlier wins: a comma is the likelier to be part of a name or a number.
_SEPARATORS = "\t;|, "
_USUAL_SEPARATOR = {".csv": ",", ".tsv": "\t", ".txt": " "}
_TOTALS = ("total", "totals", "grand total", "sum")
_READ_ERRORS = (ValueError, csv.Error, zipfile.BadZipFile, pa.ArrowException, CalamineError)
# As pandas reads Parquet with dtype_backend="numpy_nullable", so that a gap changes no type.
_NULLABLE = {
    **dict.fromkeys((pa.string(), pa.large_string()), pd.StringDtype()),
    pa.bool_(): pd.BooleanDtype(),
    pa.float32(): pd.Float32Dtype(),
    pa.float64(): pd.Float64Dtype(),
    **{
        pa.type_for_alias(f"{kind.lower()}{bits}"): pd.api.types.pandas_dtype(f"{kind}{bits}")
        for kind, bits in product(("Int", "UInt"), (8, 16, 32, 64))
    },
}

# A reader gives blocks of cells. It reports the share of the file that lies behind each.
type Grids = Iterator[tuple[pd.DataFrame, float]]


class TableLayoutError(WorkbenchError):
    """The header or the columns were not found.

    The cure is an option such as ``--skip-rows``. Those don't apply to a loss file, whose reader
    therefore reports the ``cause`` alone.
    """

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"{cause} {cure}".strip())
        self.cause = cause


@dataclass(frozen=True)
class Dialect:
    """How to read a file: its separator, decimal mark, encoding and so on."""

    separator: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str | None = None
    skip_rows: int = 0
    sheet: str | None = None
    na_values: Collection[str] = ()
    exact_labels: bool = False

    def __post_init__(self) -> None:
        if self.thousands == self.decimal:
            raise WorkbenchError(
                f"{self.decimal!r} can't mark both thousands and decimals. Give the other mark as "
                "--decimal."
            )

    @classmethod
    def from_options(cls, options: Namespace) -> "Dialect":
        """The dialect that the command's options of the same names describe."""
        return cls(**{field.name: getattr(options, field.name) for field in fields(cls)})


def read_table(path: Path, dialect: Dialect, wanted: Collection[str]) -> pd.DataFrame:
    """The rows under the header that has the ``wanted`` names, labelled by their row in the file.

    Cells are text, but for those of a Parquet file, which keep their types. The table's ``attrs``
    give a text file's ``separator``, and the ``sheet`` that was chosen from several.
    """
    [table] = _tables(path, [grid for grid, _ in _read_grids(path, dialect, whole=True)], wanted)
    return table


def read_blocks(
    path: Path, dialect: Dialect, wanted: Collection[str], show: Callable[[float], None]
) -> Spill[pd.DataFrame]:
    """The same table in blocks, on disk. Past the first, ``show`` gets the share that is read."""
    grids = Spill[pd.DataFrame]()
    for grid, share in _read_grids(path, dialect, whole=False):
        grids.append(grid)
        if len(grids) > 1:
            show(share)
    return Spill(_tables(path, grids, wanted))


def _tables(
    path: Path, grids: Sequence[pd.DataFrame], wanted: Collection[str]
) -> Iterator[pd.DataFrame]:
    """Each block's rows under the header, once they are checked."""
    is_parquet, last = path.suffix.lower() == ".parquet", None
    tables = (lambda: grids) if is_parquet else _rows_under_header(grids, wanted)
    header = list(next(iter(tables())).columns)
    present = set(map(spelling_key, header))
    if absent := [name for name in wanted if spelling_key(name) not in present]:
        raise _absent_column_error(path, absent, header)
    if not is_parquet:
        _refuse_ragged_rows(tables(), grids)
    for table in tables():
        if not table.empty:
            yield (last := table)
    if last is None:
        raise WorkbenchError("It has a header, but no rows.")
    _refuse_totals(last, tables)


def _read_grids(path: Path, dialect: Dialect, *, whole: bool) -> Grids:
    """A file's cells, with any failure to read it turned into a message with a cure.

    A workbook is one block, as is any file that is read ``whole``. Only those have a largest size.
    """
    readers = dict.fromkeys(_USUAL_SEPARATOR, _read_text)
    readers |= {".parquet": _read_parquet, ".xlsx": _read_workbook}
    try:
        size = path.stat().st_size
        if path.suffix.lower() not in readers or not path.is_file():
            raise WorkbenchError(f"It must be a file whose name ends in {listing(readers)}.")
        if not size:
            raise WorkbenchError("It is empty.")
        yield from readers[path.suffix.lower()](path, dialect, whole)
    except UnicodeError:
        raise WorkbenchError(
            f"It is not {dialect.encoding or 'UTF-8'} text. Save it as UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except OSError as error:
        raise WorkbenchError(f"It can't be read: {error.strerror or error}.") from None
    except _READ_ERRORS as error:
        cure = (
            "Look for an unclosed quote, or give --separator."
            if readers[path.suffix.lower()] is _read_text
            else f"Is it a whole {path.suffix} file, with no password?"
        )
        raise TableLayoutError(f"It can't be read as a table ({error!s:.200}).", cure) from None


def _read_text(path: Path, dialect: Dialect, whole: bool) -> Grids:
    size = path.stat().st_size
    if whole:
        _check_text_size(size)
    encoding = "utf-8-sig" if dialect.encoding in (None, "utf-8") else dialect.encoding
    with path.open(encoding=encoding, newline="") as file:
        top = list(islice(file, dialect.skip_rows, dialect.skip_rows + _HEADER_WITHIN))
        usual = _USUAL_SEPARATOR[path.suffix.lower()]
        separator = dialect.separator or _sniff_separator(top, usual)
        reader = csv.reader(
            chain(top, file), delimiter=separator, skipinitialspace=True, strict=True
        )
        for rows in _row_blocks(reader, 1 + dialect.skip_rows, whole):
            _check_grid_size(len(rows), max(map(len, rows.values()), default=0))
            grid = pd.DataFrame(dict(enumerate(zip_longest(*rows.values()))), [*rows], dtype=str)
            grid.attrs["separator"] = separator
            rows.clear()
            yield grid, os.lseek(file.fileno(), 0, os.SEEK_CUR) / size


def _row_blocks(
    reader: Iterable[list[str]], first: int, whole: bool
) -> Iterator[dict[int, list[str]]]:
    """The rows that aren't blank, by their numbers. The first block is long enough for a header."""
    rows, width, least, number = dict[int, list[str]](), 0, _HEADER_WITHIN, first - 1
    try:
        for number, row in enumerate(reader, first):
            if not "".join(row).strip():
                continue
            width = max(width, len(row))
            if not whole and len(rows) >= max(least, min(BLOCK_ROWS, _BLOCK_CELLS // width)):
                yield rows
                rows, width, least = {}, len(row), 1
            rows[number] = row
    except csv.Error as error:
        raise csv.Error(f"{error} in row {number + 1}") from None
    yield rows


def _sniff_separator(lines: list[str], usual: str) -> str:
    """The candidate that splits the first lines evenly. If none does, the usual one."""
    sniffer, candidates = csv.Sniffer(), usual if usual == "\t" else _SEPARATORS
    sniffer.preferred = list(candidates)
    sample = [line.strip("\r\n") for line in lines[:_HEADER_WITHIN] if re.search(r"\w", line)]
    try:
        return sniffer.sniff("\n".join(sample)[:_SNIFFED_CHARACTERS], candidates).delimiter
    except csv.Error:
        return usual


def _read_workbook(path: Path, dialect: Dialect, whole: bool) -> Grids:
    with zipfile.ZipFile(path) as packed:
        _check_text_size(sum(member.file_size for member in packed.infolist()) // 2)
        for name in packed.namelist():
            with packed.open(name) as member:
                _check_sheet_size(member.read(4096))
    with CalamineWorkbook.from_path(path) as book:
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    chosen = dialect.sheet or next(iter(visible), "")
    if (chosen := match_spellings([chosen], names)[chosen]) not in names:
        raise WorkbenchError(f"Give --sheet, with one of its sheets: {listing(names, 20)}.")
    grid = pd.read_excel(
        path,
        sheet_name=chosen,
        engine="calamine",
        header=None,
        dtype=object,
        keep_default_na=False,
    )

    def text(cell: Any) -> str:
        if isinstance(cell, float):
            return "" if pd.isna(cell) else str(cell).replace(".", dialect.decimal)
        return cell if isinstance(cell, str) else str(cell).removesuffix(" 00:00:00")

    grid = grid.map(text).astype(str).set_axis(grid.index + 1).iloc[dialect.skip_rows :]
    grid.attrs["sheet"] = chosen if names[1:] and not dialect.sheet else None
    _check_grid_size(*grid.shape)
    yield grid.loc[_filled(grid).any(axis=1)], 1


def _read_parquet(path: Path, dialect: Dialect, whole: bool) -> Grids:
    # Without a buffer, or with reading ahead, a whole row group would be held.
    with parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
        rows, columns, start = file.metadata.num_rows, file.metadata.num_columns, 0
        _check_grid_size(rows * whole, columns)
        size = min(BLOCK_ROWS, _BLOCK_CELLS // max(columns, 1))
        # pandas stores an evenly spaced index as its ends alone, which fit no single block.
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        spaced = next((x for x in indexes if isinstance(x, dict)), None)
        labels = spaced and pd.RangeIndex(*(spaced[x] for x in ("start", "stop", "step")))
        for batch in [file.read()] if whole or rows <= size else file.iter_batches(size):
            table, end = batch.to_pandas(types_mapper=_NULLABLE.get), start + len(batch)
            if spaced and labels is not None and len(labels) == rows:
                table.index = labels[start:end].rename(spaced["name"])
            if any(table.index.names):
                table = table.reset_index(allow_duplicates=True)
            table = table.set_axis(range(start + 1, end + 1))
            yield table.set_axis(list(map(str, table)), axis=1), (start := end) / (rows or 1)


def _check_grid_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise _size_error(f"{columns:,} columns", f"{MOST_COLUMNS:,}")
    if rows * columns > MOST_CELLS:
        raise _size_error(f"{rows * columns:,} cells", f"{MOST_CELLS:,}")


def _check_text_size(size: int) -> None:
    if size > MOST_TEXT_BYTES:
        raise _size_error(f"{size / 1e6:,.0f} MB of text", f"{MOST_TEXT_BYTES / 1e6:,.0f} MB")


def _check_sheet_size(head: bytes) -> None:
    """Refuse a sheet whose declared range is too large, given the first bytes of its XML.

    One stray cell in a far corner makes the reader allocate all that lies before it.
    """
    if corner := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', head):
        columns = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
        if (cells := columns * int(corner[2])) > MOST_CELLS:
            where = f"{cells:,} cells, as far as {(corner[1] + corner[2]).decode()}"
            raise _size_error(where, f"{MOST_CELLS:,}")


def _size_error(size: str, limit: str) -> WorkbenchError:
    return WorkbenchError(
        f"It holds {size}, past the limit of {limit}. Keep only the rows and columns that you "
        "need, or read it in Python and call the library."
    )


def _filled(grid: pd.DataFrame) -> pd.DataFrame:
    return grid.apply(lambda column: column.fillna("").str.strip() != "") if grid.size else grid


def _rows_under_header(
    grids: Sequence[pd.DataFrame], wanted: Collection[str]
) -> Callable[[], Iterator[pd.DataFrame]]:
    """Drop blank columns, and take as header the row with the most ``wanted`` names."""
    used = sorted({name for grid in grids for name, x in _filled(grid).items() if x.any()})
    if not used:
        raise WorkbenchError("It is empty.")
    head, keys = grids[0].head(_HEADER_WITHIN), set(map(spelling_key, wanted))
    top = head.reindex(columns=used).astype(str).fillna("").to_numpy()
    matches = [len(keys.intersection(map(spelling_key, row))) for row in top]
    place = matches.index(max(matches))

    def tables() -> Iterator[pd.DataFrame]:
        for grid in grids:
            table = grid.loc[head.index[place] + 1 :].reindex(columns=used).astype(str)
            table.attrs["width"] = int(head.iloc[place].notna().sum())
            yield table.set_axis(list(top[place]), axis=1)

    return tables


def _refuse_ragged_rows(tables: Iterable[pd.DataFrame], grids: Iterable[pd.DataFrame]) -> None:
    """A row that is longer or shorter than the header may have its values in the wrong columns."""
    short = pd.Index([])  # They wait, as one long row adds a column that all others lack.
    for table, cells in zip(tables, grids, strict=True):
        if (long := cells.notna().sum(axis=1)[table.index] > table.attrs["width"]).any():
            raise WorkbenchError(
                f"Row {listing(table.index[long])} has more values than the header. Put quotes "
                "around a value that holds the separator, or give --separator."
            )
        short = short if len(short) else table.index[table.isna().any(axis=1)]
    if len(short):
        raise WorkbenchError(
            f"Row {listing(short)} has fewer values than the header, so they may lie "
            "in the wrong columns. Add the separators, or delete the row if it is a remark."
        )


def _absent_column_error(path: Path, absent: list[str], header: list[str]) -> TableLayoutError:
    cause = f"It has no column {listing(absent)}. Its header reads {listing(header, 12)}."
    if path.suffix.lower() == ".xlsx":
        cure = "For another sheet than the first visible one, give --sheet."
    elif path.suffix.lower() == ".parquet":
        cure = ""
    else:
        cure = (
            "If that is a title, give --skip-rows with the number of lines above the header; if it "
            "is split wrongly, give --separator."
        )
    return TableLayoutError(cause, cure)


def _refuse_totals(table: pd.DataFrame, tables: Callable[[], Iterable[pd.DataFrame]]) -> None:
    """Refuse a row of totals at the end of ``table``, which is the last of the ``tables``."""
    for position, cell in enumerate(table.iloc[-1]):
        says_total = spelling_key(cell).rstrip(":") in _TOTALS
        if says_total and sum((x.iloc[:, position] == cell).sum() for x in tables()) == 1:
            raise WorkbenchError(
                f"Row {table.index[-1]}, the last, says {cell!r}, like a row of totals. Delete "
                "it, or if it is data, reword that cell."
            )

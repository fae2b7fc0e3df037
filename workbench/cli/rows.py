"""Read training rows and new rows from a file, with the columns that the formulas need."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from workbench.cli.cells import (
    MISSING_MARKS,
    TextColumn,
    check_thousands_points,
    decimals_as_floats,
    is_text,
    mask_na_values,
    match_header,
)
from workbench.cli.outputs import print_remark
from workbench.cli.table_files import Dialect, read_table
from workbench.core.errors import WorkbenchError, listing, plural
from workbench_models.formulas.columns import require_columns
from workbench_models.formulas.expansion import Formula
from workbench_models.formulas.syntax import Node, parse
from workbench_models.outcomes.classes import ClassOutcome
from workbench_models.recipes import Recipe

type InputLevels = Mapping[str, list[Hashable] | None]


@contextmanager
def name_file(path: Path) -> Iterator[None]:
    """Say which file an error is about."""
    try:
        yield
    except WorkbenchError as error:
        raise WorkbenchError(f"{str(path)!r}: {error}") from None


def read_training_rows(
    path: Path,
    dialect: Dialect,
    recipes: Sequence[Recipe],
    groups: Collection[str] = (),
    times: Collection[str] | None = (),
) -> pd.DataFrame:
    """The columns that the models read, each as numbers or as labels.

    Args:
        groups: Further columns of labels, for cross-validation.
        times: Further columns of numbers or dates. None means every column of dates.
    """
    texts = [recipe.formula for recipe in recipes]
    texts += [x.partition("~")[2] for recipe in recipes for x in recipe.parameter_formulas.values()]
    read = (name for text in texts for name in parse(text).names())
    kinds = [recipe.outcome_type for recipe in recipes]
    outcome_is_label = any(isinstance(kind, ClassOutcome) for kind in kinds)
    further = [name for kind in kinds for name in kind.columns]
    trials = {name for kind in kinds for name in kind.inputs.values()}
    names = [*dict.fromkeys([*read, *further, *groups, *(times or ())])]
    with name_file(path):
        table = match_header(read_table(path, dialect, names), names)
        header = list(dict.fromkeys(table.columns))
        parsed = [formula for recipe in recipes for formula in recipe.formulas(header).values()]
        outcomes = {formula.outcome for formula in parsed}
        used = outcomes.union(groups, further, *(formula.inputs() for formula in parsed))
        labels = used - outcomes - set(further) - _possibly_numeric_inputs(parsed)
        times = _date_columns(table) if times is None else times
        only_times = set(times) - used
        used |= only_times
        require_columns(table, sorted(used))
        columns = {name: column for name, column in table.items() if name in used}
        columns |= {
            name: decimals_as_floats(x) for name, x in columns.items() if name not in labels
        }
        for name in [name for name in columns if is_text(columns[name])]:
            cells = TextColumn(columns[name], dialect)
            if name in only_times:
                as_labels, cure = not cells.is_numeric(), ""  # The scheme reads the dates.
            elif name in outcomes or name in further:
                may_be_text = outcome_is_label if name in outcomes else name not in trials
                as_labels, cure = may_be_text and not cells.is_numeric(), ""
            else:
                as_labels = name in labels or not cells.looks_numeric()
                cure = f"If it is a factor, write C({Node('name', name)})."
            columns[name] = cells.to_labels() if as_labels else cells.to_numbers(cure)
        remark_on_reading(
            path, lambda: [table], [n for n, x in columns.items() if x.dtype.kind == "f"], dialect
        )
    return pd.DataFrame({n: mask_na_values(x, dialect) for n, x in columns.items()}, table.index)


def read_new_rows(
    path: Path, dialect: Dialect, levels: InputLevels
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The whole table as it was typed, and the columns in ``levels`` as the models read them."""
    with name_file(path):
        typed = read_table(path, dialect, list(levels))
        new = convert_new_rows(typed, dialect, levels)
        remark_on_new_rows(path, [typed], dialect, levels)
    return typed, new


def convert_new_rows(typed: pd.DataFrame, dialect: Dialect, levels: InputLevels) -> pd.DataFrame:
    """The columns in ``levels``. The models say which are numbers, so no block guesses its own."""
    table, columns = match_header(typed, levels), {}
    require_columns(table, list(levels))
    for name, known in levels.items():
        column = decimals_as_floats(table[name]) if known is None else table[name]
        if is_text(column):
            cells = TextColumn(column, dialect)
            column = cells.to_inputs() if known is None else cells.to_labels(known)
        columns[name] = mask_na_values(column, dialect)
    return pd.DataFrame(columns, typed.index)


def remark_on_new_rows(
    path: Path, typed: Sequence[pd.DataFrame], dialect: Dialect, levels: InputLevels
) -> None:
    """Say what was assumed in reading the blocks of new rows."""
    numbers = [name for name, known in levels.items() if known is None]
    remark_on_reading(path, lambda: (match_header(x, levels) for x in typed), numbers, dialect)


def remark_on_reading(
    path: Path, tables: Callable[[], Iterable[pd.DataFrame]], numbers: list[str], dialect: Dialect
) -> None:
    """Say what was assumed: which sheet, and what a point means in the columns of ``numbers``."""
    if sheet := next(iter(tables())).attrs.get("sheet"):
        print_remark(f"Read the sheet {sheet!r} of {path}. For another, give --sheet.")
    if remark := check_thousands_points(tables, numbers, dialect):
        print_remark(f"{str(path)!r}: {remark}")


def describe_columns(frame: pd.DataFrame) -> list[str]:
    """Lines that say how each column was read, so that none becomes a factor unnoticed."""
    numbers = [name for name in frame if pd.api.types.is_numeric_dtype(frame[name])]
    lines = [f"Numbers: {listing(numbers, 20)}."] if numbers else []
    for name in frame.columns.difference(numbers, sort=False):
        labels = [str(label) for label in frame[name].dropna().unique()]
        lines.append(f"Labels in {name!r}: {listing(sorted(labels), 8)}.")
        for label in (label for label in labels if label.lower() in MISSING_MARKS):
            rows = plural(int((frame[name] == label).sum()), "row")
            lines[-1] += f" {label!r} ({rows}) is a label; for missing, give --na-values {label}"
    return lines


def _date_columns(table: pd.DataFrame) -> list[str]:
    """The columns in which every cell is a date, as Parquet's type or as ISO text."""
    return [
        name
        for name, column in table.loc[:, ~table.columns.duplicated(keep=False)].items()
        if column.astype(str).str.match(r"\s*[0-9]{4}-[0-9]{2}", na=False).all()
    ]


def _possibly_numeric_inputs(formulas: Iterable[Formula]) -> set[str]:
    """The inputs other than groups and ``C(x)`` factors, in which 1.1 and 1.10 are two labels."""
    return {
        name
        for formula in formulas
        for node in (*formula.variables(), *formula.offsets)
        if node.kind == "name" or plain_column_name(node) is None
        for name in node.names()
    }


def plain_column_name(node: Node) -> str | None:
    """The column's name if the variable is ``x`` or ``C(x)``, and otherwise None."""
    if node.kind == "call" and node.value == "C":
        node = node.arguments(["x", "reference"], 1)["x"]
    return node.value if node.kind == "name" else None

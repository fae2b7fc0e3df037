"""Read a loss file: a table of costs, with a row for each action and a column for each class."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.cli.cells import TextColumn, decimals_as_floats, match_header
from workbench.cli.rows import name_file, remark_on_reading
from workbench.cli.table_files import Dialect, TableLayoutError, read_table
from workbench.core.errors import WorkbenchError, listing
from workbench.core.spelling import match_spellings, spelling_key
from workbench_models.formulas.columns import require_columns
from workbench_models.formulas.levels import level_codes


def read_costs(
    path: Path, dialect: Dialect, classes: Sequence[Hashable] | None
) -> dict[str, dict[Hashable, float]]:
    """The costs by action and class. Of the dialect, only the encoding and the marks apply."""
    dialect = Dialect(
        decimal=dialect.decimal, thousands=dialect.thousands, encoding=dialect.encoding
    )
    with name_file(path):
        if classes is None:
            raise WorkbenchError(
                "A loss file is for classes, and the outcome is a number. Give --loss squared, "
                'absolute, "pinball(0.9)", "newsvendor(under=3, over=1)" or, for a time, '
                '"within(365, {overhaul: (2, 2), leave: (5, 0)})".'
            )
        try:
            table = match_header(read_table(path, dialect, ["action"]), ["action"])
        except TableLayoutError as error:
            header = ",".join(map(str, ["action", *classes]))
            raise WorkbenchError(
                f"{error.cause} A loss file starts with the header {header}, with no title above "
                "it, and each row has as many values."
            ) from None
        require_columns(table, ["action"])
        actions = _read_actions(table["action"], dialect)
        columns = _class_columns(table.drop(columns="action"), classes, dialect)
        costs = {label: _read_cost_column(column, dialect) for label, column in columns.items()}
        remark_on_reading(
            path, lambda: [table], [column.name for column in columns.values()], dialect
        )
    return {
        action: {label: float(column[row]) for label, column in costs.items()}
        for row, action in actions.items()
    }


def _read_actions(column: pd.Series, dialect: Dialect) -> pd.Series:
    actions = TextColumn(column, dialect).text
    if len(blank := column.index.difference(actions.index)):
        raise WorkbenchError(f"Row {listing(blank)} has no action. Name it, or delete the row.")
    if len(repeats := actions[actions.map(spelling_key).duplicated()]):
        raise WorkbenchError(
            f"Row {repeats.index[0]} repeats the action {repeats.iloc[0]!r}. Keep one."
        )
    return actions


def _class_columns(
    table: pd.DataFrame, classes: Sequence[Hashable], dialect: Dialect
) -> dict[Hashable, pd.Series]:
    """Each class's column.

    A further column of words is taken for remarks. One of numbers is refused, as it may be a
    misspelt class.
    """
    spelt = match_spellings(table.columns, classes)
    known: list[Any] = list(classes)
    codes = level_codes(known, pd.Series([spelt[name] for name in table.columns], dtype=object))
    found: dict[Hashable, pd.Series] = {}
    for code, (name, column) in zip(codes, table.items(), strict=True):
        if code < len(classes) and classes[code] in found:
            raise WorkbenchError(f"It has two columns for the class {classes[code]!r}. Keep one.")
        if code < len(classes):
            found[classes[code]] = column
        elif len((cells := TextColumn(column, dialect)).text) and cells.looks_numeric():
            raise WorkbenchError(
                f"Its column {name!r} is no class of the outcome. Those are {listing(classes, 20)}."
            )
    if lacking := [label for label in classes if label not in found]:
        raise WorkbenchError(f"It has no column for the class {listing(lacking)}. Add its costs.")
    return found


def _read_cost_column(column: pd.Series, dialect: Dialect) -> pd.Series:
    column = decimals_as_floats(column)
    is_numeric = pd.api.types.is_numeric_dtype(column)
    costs = column.dropna() if is_numeric else TextColumn(column, dialect).to_numbers()
    if len(blank := column.index.difference(costs.index)):
        raise WorkbenchError(
            f"Column {column.name!r} has no cost in row {listing(blank)}. Write one, even if 0."
        )
    return costs

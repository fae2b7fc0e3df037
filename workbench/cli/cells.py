"""Convert cells of text to the numbers and labels that a model reads, refusing the ambiguous."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable

import pandas as pd

from workbench.cli.table_files import Dialect
from workbench.core.errors import WorkbenchError, listing
from workbench.core.spelling import match_spellings, spelling_key, tidy_text
from workbench_models.formulas.columns import describe_rows

# Among numbers these can only mean "missing". Among labels, NA may be Namibia.
MISSING_MARKS = ("na", "n/a", "#n/a", "nan", "null")
_NUMBER = r"[-+]?(?:[0-9]+{0}?[0-9]*|{0}[0-9]+)(?:[eE][-+]?[0-9]+)?"
_GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:{0}[0-9]{{3}})+"
_LIKE_A_NUMBER = r"[^\pL\pN]*\pN[\pN.,'’\pZ]*(?:[eE][-+]?\pN+)?[^\pL\pN]*"


class TextColumn:
    """One column of text cells.

    Attributes:
        text: The cells, tidied, without those that are empty or listed in ``--na-values``.
    """

    def __init__(self, column: pd.Series, dialect: Dialect) -> None:
        text = column.dropna().astype(str).str.strip()
        text = text if text.str.isascii().all() else text.map(tidy_text)
        self.text, self.dialect = text[~text.isin(["", *dialect.na_values])], dialect

    def is_numeric(self) -> bool:
        """Whether every cell is a plain number, or a mark of a missing one."""
        return bool(self._is_number(self._numeric_text(), self.dialect.decimal).all())

    def looks_numeric(self) -> bool:
        """Whether at least half the cells look like numbers, as even ``$1,200`` does."""
        return self.is_numeric() or self._numeric_text().str.fullmatch(_LIKE_A_NUMBER).mean() >= 0.5

    def to_inputs(self) -> pd.Series:
        """As ``to_numbers``, but a column of only true and false is read as 1 and 0."""
        words = self.text.str.lower()
        words = words[~words.isin(MISSING_MARKS)]
        is_boolean = words.isin(["true", "false"]).all()
        return (words == "true").astype(int) if is_boolean else self.to_numbers()

    def to_numbers(self, cure: str = "") -> pd.Series:
        """The cells as numbers, refusing any other text. ``cure`` adds advice to the error."""
        values, mark = self._numeric_text(), self.dialect.decimal
        if len(bad := values[~self._is_number(values, mark)]):
            other = "," if mark == "." else "."
            grouped = bad.str.fullmatch(_GROUPED.format("[.,]") + "(?:[.,][0-9]+)?")
            if (grouped | self._is_number(bad, other)).any() and not self.dialect.thousands:
                cure = f"If {other!r} marks decimals, give --decimal {other} and if it marks "
                cure += f"thousands, give --thousands {other}"
            elif bad.str.match(_GROUPED.format("[ ']")).all():
                cure = 'Name the mark of thousands, as in --thousands " ".'
            else:
                cure = f"Write plain numbers, or name marks of missing with --na-values. {cure}"
            raise WorkbenchError(
                f"Column {values.name!r} should hold numbers, but has {listing(bad.unique(), 3)} "
                f"in {describe_rows(bad.index)}. {cure}".strip()
            )
        numbers = values.str.replace(",", ".").astype(float)
        whole = values.str.fullmatch(r"[-+]?[0-9]{1,15}").all()
        return numbers.astype(int) if whole else numbers

    def to_labels(self, known: Iterable[Hashable] | None = None) -> pd.Series:
        """The cells as labels, respelt to match the ``known`` ones.

        With none known, two spellings of one label are refused.
        """
        if self.dialect.exact_labels:
            return self.text.astype("category")  # The library takes its labels as they are.
        if known is not None:
            return self.text.map(match_spellings(self.text.unique(), known)).astype(str)
        first: dict[str, str] = {}
        for label in self.text.value_counts().index:
            if (usual := first.setdefault(spelling_key(label), label)) != label:
                raise WorkbenchError(
                    f"Column {self.text.name!r} has {usual!r}, and in row "
                    f"{(self.text == label).idxmax()} also {label!r}. Spell them alike, or if "
                    "they differ, give --exact-labels."
                )
        return self.text

    def _numeric_text(self) -> pd.Series:
        text = self.text[~self.text.str.lower().isin(MISSING_MARKS)].str.replace("−", "-")
        if mark := self.dialect.thousands:
            grouped = _GROUPED.format(re.escape(mark)) + f"(?:[{self.dialect.decimal}][0-9]*)?"
            text = text.mask(text.str.fullmatch(grouped), text.str.replace(mark, ""))
        return text

    @staticmethod
    def _is_number(values: pd.Series, mark: str) -> pd.Series:
        return values.str.fullmatch(_NUMBER.format(f"[{mark}]"))


def check_thousands_points(
    tables: Callable[[], Iterable[pd.DataFrame]], names: Iterable[str], dialect: Dialect
) -> str:
    """Refuse, or give a remark on, columns of numbers in which a point may mark thousands.

    Files are not separated by commas where the comma marks decimals, and there 10.100 is 10100.
    ``tables`` gives the file's blocks, any of which may hold the cell that settles it.
    """
    separator = next(iter(tables())).attrs.get("separator", ",")
    if separator == "," or dialect.thousands or dialect.decimal == ",":
        return ""

    def has(number: str) -> bool:
        columns = (column.str.strip() for table in tables() for _, column in table.items())
        grouped = _GROUPED.format("[.,]")
        return any((x.str.fullmatch(number) & ~x.str.fullmatch(grouped)).any() for x in columns)

    if has(r"[-+]?[0-9]+\.[0-9]+"):
        return ""
    for name in names:
        if first := _first_if_all_grouped(table[name] for table in tables()):
            doubt = (
                f"Column {name!r} has {first[1]!r} in row {first[0]}. If the point "
                "marks thousands, give --decimal , --thousands . and if decimals, --thousands ,"
            )
            if has(r"[-+]?[0-9]+,[0-9]+"):
                raise WorkbenchError(f"It has decimal commas. {doubt}")
            return f"Points were read as decimal marks. {doubt}"
    return ""


def _first_if_all_grouped(blocks: Iterable[pd.Series]) -> tuple[Hashable, str] | None:
    """A column's first row and cell with a point, if all of its points may mark thousands."""
    first = None
    for cells in blocks:
        pointed = cells[cells.str.contains(".", regex=False)].str.strip()
        if not pointed.str.fullmatch(_GROUPED.format(r"\.")).all():
            return None
        first = first or next(iter(pointed.items()), None)
    return first


def match_header(table: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """The columns that have a header, with near spellings of ``names`` replaced by those names."""
    header = [tidy_text(name) for name in table.columns]
    spelt = match_spellings(header, [name for name in names if name not in header])
    header = [name if name in names else spelt[name] for name in header]
    return table.set_axis(header, axis=1).loc[:, [bool(name) for name in header]]


def mask_na_values(column: pd.Series, dialect: Dialect) -> pd.Series:
    """Apply ``--na-values`` to a converted column, so that -999 also matches -999.0."""
    if not dialect.na_values or is_text(column):
        return column
    marks: list[object] = list(dialect.na_values)
    if pd.api.types.is_numeric_dtype(column):
        marks = list(pd.to_numeric(pd.Series(marks), errors="coerce").dropna())
    return column.mask(column.isin(marks))


def mask_missing_marks(labels: pd.Series, known: Collection[Hashable]) -> pd.Series:
    """Take a mark such as NA as missing, unless the training rows had it as a label."""
    return labels.mask(labels.astype(str).str.lower().isin(MISSING_MARKS) & ~labels.isin(known))


def decimals_as_floats(column: pd.Series) -> pd.Series:
    """Convert Parquet's fixed-point numbers, which pandas holds as Python objects."""
    return column.astype(float) if pd.api.types.infer_dtype(column) == "decimal" else column


def is_text(column: pd.Series) -> bool:
    """Whether a column is text. Any other comes from Parquet, and keeps its type."""
    return isinstance(column.dtype, pd.StringDtype)

"""Censored outcomes: rows whose recorded value is only a bound, as where follow-up ended first."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, Findings

# The side of its recorded value on which a row's outcome lies.
BELOW, EXACT, ABOVE = -1, 0, 1

MOST_STATUS_CODES = 4  # Seen, censored on the left, censored on the right, and one to spare.


@dataclass(frozen=True, eq=False)
class Censoring:
    """Where the record of each of some rows was cut off.

    Attributes:
        lower, upper: A row that is recorded at one of its limits is censored there. An open limit
            is infinite. NaN stands for a limit at whatever value was recorded.
        known_beforehand: Whether the limits are inputs of the model, at which predictions stop.
            Otherwise predictions are of the uncensored outcome.
        status_columns: By column of the user's rows, the side that each of its values stands for.
        limit_columns: The columns that hold a limit, with its side.
        outcome_column: The column that holds the recorded values.
        unread: Whether these are new rows that have none of those columns.
        unknown_status: For new rows, whether each has a status that is missing or was never seen.
            It is named after the column.
        follow_up: The longest time in the training rows, if they are censored on the right.
    """

    lower: Floats
    upper: Floats
    known_beforehand: bool = False
    status_columns: Mapping[Hashable, Mapping[Hashable, int]] = field(default_factory=dict)
    limit_columns: Mapping[Hashable, int] = field(default_factory=dict)
    outcome_column: Hashable | None = None
    unread: bool = False
    unknown_status: pd.Series | None = None
    follow_up: float = np.inf

    @classmethod
    def of_training_rows(
        cls, y: Floats, sides: Ints, rows: pd.DataFrame | None, known_beforehand: bool = False
    ) -> Self:
        """Also finds the columns of ``rows`` that tell the sides, for reading new rows."""
        status: dict[Hashable, Mapping[Hashable, int]] = {}
        limits, outcome = dict[Hashable, int](), None
        for name, column in () if rows is None else rows.items():
            at_limit = _same(_numbers(column), y)
            if at_limit.all():
                outcome = name
            elif found := [s for s in (BELOW, ABOVE) if np.array_equal(at_limit, sides == s)]:
                limits |= {name: found[0]} if at_limit.any() else {}
            if meanings := _status_meanings(column, sides):
                status[name] = meanings
        lower, upper = (np.where(sides == side, y, side * np.inf) for side in (BELOW, ABOVE))
        longest = float(y.max()) if ABOVE in sides and not known_beforehand else np.inf
        return cls(lower, upper, known_beforehand, status, limits, outcome, follow_up=longest)

    def of_new_rows(self, rows: pd.DataFrame) -> Self:
        """The censoring of other rows, read from the same columns."""
        limits = {side: np.full(len(rows), side * np.inf) for side in (BELOW, ABOVE)}
        recorded, unread = np.full(len(rows), np.nan), True
        if self.outcome_column in rows:
            recorded = _numbers(rows[self.outcome_column])
        for name, side in self.limit_columns.items():
            if name in rows:
                values, unread = _numbers(rows[name]), False
                limits[side] = np.where(np.isfinite(values), values, limits[side])
        status = {
            name: pd.Series([meanings.get(x, np.nan) for x in rows[name]], rows.index, name=name)
            for name, meanings in self.status_columns.items()
            if name in rows and rows[name].notna().any()
        }
        complete, unknown = [sides for sides in status.values() if not sides.hasnans], None
        if unread and status and not complete:  # Only scoring needs it, and refuses.
            complete = [next(iter(status.values()))]
            unknown = complete[0].isna()
        for sides in complete:
            limits = {s: np.where(sides == s, recorded, x) for s, x in limits.items()}
        lower, upper, unread = limits[BELOW], limits[ABOVE], unread and not status
        return replace(self, lower=lower, upper=upper, unread=unread, unknown_status=unknown)

    def take(self, rows: Ints) -> Self:
        """The censoring of the rows at some positions."""
        unknown = None if self.unknown_status is None else self.unknown_status.iloc[rows]
        return replace(self, lower=self.lower[rows], upper=self.upper[rows], unknown_status=unknown)

    def sides(self, y: Floats) -> Ints:
        """For each row, the side of ``y`` on which its outcome lies."""
        below, above = (np.isnan(limit) | _same(limit, y) for limit in (self.lower, self.upper))
        return np.asarray(np.select([above, below], [ABOVE, BELOW], EXACT))


@dataclass(frozen=True, eq=False)
class CensoredTimes:
    """Outcomes as times that are censored on the right. Those censored on the left are mirrored.

    Attributes:
        times: The outcomes times ``side``. A censored row's event comes strictly after its time.
        censored: Which rows are censored.
        side: The side on which they are.
        whole: Whether the outcomes are counts.
    """

    times: Floats
    censored: Bools
    side: int
    whole: bool

    @classmethod
    def of(cls, y: Floats, sides: Ints, whole: bool) -> Self | None:
        """None if the rows are censored on both sides."""
        side = BELOW if (sides == BELOW).any() else ABOVE
        return None if (sides == -side).any() else cls.on_side(y, sides, side, whole)

    @classmethod
    def on_side(cls, y: Floats, sides: Ints, side: int, whole: bool) -> Self:
        """Takes any rows that are censored on the other side as exact."""
        # A censored count is known to be at least its limit, so it is beyond the count before that.
        return cls(side * y - whole * (sides == side), sides == side, side, whole)

    def time_of(self, y: Floats) -> Floats:
        """The t for which ``times <= t`` parts the outcomes up to ``y`` from the rest."""
        if self.whole:
            return np.floor(y) if self.side == ABOVE else -np.floor(y) - 1
        return y if self.side == ABOVE else np.nextafter(-y, -np.inf)


def censored_sides(censoring: Censoring | None, y: Floats) -> tuple[Ints, Findings]:
    """The side of ``y`` on which each row's predicted outcome lies, and any doubt of that."""
    exact = np.full(len(y), EXACT)
    if censoring is None:
        return exact, ()
    if censoring.known_beforehand:
        count = np.count_nonzero(censoring.sides(y))
        message = (
            f"In {count:,} of {plural(len(y), 'row')} the outcome is at the row's own limit, "
            "and is predicted and scored as if it ended there. That is wrong if the limit only "
            "ends the record, as follow-up does. In that case, make the limit infinite in the rows "
            "that didn't reach it, and fit again."
        )
        return exact, (Finding("censoring-ignored", "warning", message),) * bool(count)
    if (unknown := censoring.unknown_status) is not None and unknown.any():
        raise WorkbenchError(
            f"{unknown.name!r} doesn't say whether {plural(int(unknown.sum()), 'row')} "
            f"({listing(unknown.index[unknown])}) were censored: it is missing there, or not coded "
            "as in training. Correct it, or leave those rows out."
        )
    if not censoring.unread:
        return censoring.sides(y), ()
    columns = [*censoring.status_columns, *censoring.limit_columns]
    cure = (
        f"Give them the column {columns[0]!r}, coded as in training."
        if columns
        else "Fit the model to a frame with an event column, and give the rows the same column."
    )
    message = (
        "Some training outcomes were censored, and nothing says which of these rows are. All are "
        f"taken as uncensored, which is wrong if any is not. {cure}"
    )
    return exact, (Finding("censoring-ignored", "warning", message),)


def _status_meanings(column: pd.Series, sides: Ints) -> dict[Hashable, int]:
    """The side that each of a column's few values stands for. Empty if they don't tell it."""
    if column.hasnans or not all(map(pd.api.types.is_hashable, column.head(1))):
        return {}
    codes, values = pd.factorize(column)
    if len(values) > min(MOST_STATUS_CODES, len(column) // 2):
        return {}
    meanings = sides[np.unique(codes, return_index=True)[1]]
    if not np.array_equal(meanings[codes], sides):
        return {}
    return dict(zip(values.tolist(), meanings.tolist(), strict=True))


def _numbers(column: pd.Series) -> Floats:
    if not pd.api.types.is_numeric_dtype(column):
        return np.full(len(column), np.nan)
    return np.asarray(column.to_numpy(float, na_value=np.nan))


def _same(a: Floats, b: Floats) -> Bools:
    """Equal to single precision, in which a column or a model may hold them."""
    return np.isclose(a, b, 2e-7, 0)

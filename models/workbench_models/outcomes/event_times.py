"""An outcome that is the time to an event, of which some rows give only a lower bound."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Bools, Floats
from workbench.core.censoring import ABOVE, EXACT, Censoring
from workbench.core.errors import WorkbenchError, listing
from workbench_models.formulas.expansion import Formula
from workbench_models.formulas.stored import StoredValue
from workbench_models.outcomes.base import check_column_name, describe_values
from workbench_models.outcomes.numbers import NumericOutcome

# What the values of an event column mean. True and False also stand for 1 and 0.
_SIDES: dict[Hashable, int] = {True: EXACT, False: ABOVE} | {
    case(word): side
    for words, side in (("true yes 1", EXACT), ("false no 0", ABOVE))
    for word in words.split()
    for case in (str.lower, str.title, str.upper)
}
_MEANING = "true or 1 where the event was seen, and false or 0 where the time was censored"


@dataclass(frozen=True)
class EventTimeOutcome(NumericOutcome):
    """A positive time, which is censored on the right wherever the column ``event`` is false."""

    event: str | None

    def __post_init__(self) -> None:
        if self.event is not None:
            check_column_name("event", self.event, f"It is {_MEANING}.")

    @property
    def columns(self) -> tuple[str, ...]:
        return () if self.event is None else (self.event,)

    def learn(self, frame: pd.DataFrame, name: str) -> dict[str, Any]:
        learnt = super().learn(frame, name)
        if not (seen := self._seen(frame)).any():
            raise WorkbenchError(
                f"{self.event!r} marks no event in any row, so the data can't say when events "
                f"come. It must be {_MEANING}."
            )
        # Censored times fall short. For an exponential time, this undoes that.
        learnt["summaries"]["mean_log_y"] -= np.log(seen.mean()).item()
        return learnt | {"follow_up": self.encode(frame, name, None).max().item()}

    def encode(self, frame: pd.DataFrame, name: str, classes: object) -> Floats:
        self._seen(frame)
        return super().encode(frame, name, classes)

    def pseudo_sd(self, y: Floats, frame: pd.DataFrame) -> float:
        """What censoring adds to the noise on the log of an exponential time."""
        return float(np.sqrt(1 / self._seen(frame).mean() - 1))

    def censoring(
        self, y: Floats, frame: pd.DataFrame | None, name: str, learnt: StoredValue
    ) -> Censoring | None:
        if self.event is None:
            return None
        upper = np.where(True if frame is None else self._seen(frame), np.inf, y)
        return Censoring(
            np.full(len(y), -np.inf),
            upper,
            status_columns={self.event: _SIDES},
            outcome_column=name,
            follow_up=float(learnt["follow_up"].as_array()),
        )

    def sentences(self) -> list[str]:
        return [f"Times are censored where {event!r} is false." for event in self.columns]

    def check_columns(self, name: str, formulas: Sequence[Formula]) -> None:
        super().check_columns(name, formulas)
        if any(self.event in formula.inputs() for formula in formulas):
            raise WorkbenchError(
                f"{self.event!r} is part of the outcome, and isn't known when a time is predicted. "
                "Leave it out of the terms."
            )

    def cure(self, y: Floats) -> str:
        if y.min() < 0:
            return "Correct them: each time counts from the start of its row's follow-up."
        return (
            "For an event within the first unit of time, write half a unit. A row that was "
            "censored at 0 says nothing, so leave it out."
        )

    def _seen(self, frame: pd.DataFrame) -> Bools:
        """Whether each row's event was observed."""
        if self.event is None:
            return np.ones(len(frame), bool)
        column = frame[self.event].astype(object)
        sides = np.array([_SIDES.get(value, np.nan) for value in column])
        if (bad := np.isnan(sides)).any():
            values = column.drop_duplicates().tolist()
            guess = "2" if set(values) <= {1, 2} else "…"
            raise WorkbenchError(
                f"The event column {self.event!r} must be {_MEANING}, but has "
                f"{describe_values(column, bad)}. Its values are {listing(values)}. Say which "
                f"means the event, as in data[{self.event!r}] = data[{self.event!r}] == {guess}."
            )
        return np.asarray(sides == EXACT)

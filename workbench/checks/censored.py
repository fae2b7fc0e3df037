"""A data set that a check compares, with its censoring and its Kaplan–Meier curve."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.core.censoring import ABOVE, EXACT, CensoredTimes
from workbench.core.outcome import Outcome
from workbench.display.numbers import decimal_places
from workbench.numerics.kaplan_meier import event_survival

_CHECKED_EVENTS = (0.1, 0.5, 0.9)  # A judgement: early, typical and late events show the shape.


@dataclass(frozen=True, eq=False)
class Replication:
    """Recorded outcomes, real or simulated.

    Attributes:
        sides: The side on which each is censored, or None if the model's outcome has no censoring.
        whole: Whether they are counts.
    """

    values: Floats
    sides: Ints | None = None
    whole: bool = False

    @classmethod
    def of_data(cls, outcome: Outcome) -> Self:
        """The real outcomes. A limit that was known beforehand is part of them."""
        if outcome.censoring is None or outcome.censoring.known_beforehand:
            return cls(outcome.values)
        sides = outcome.censoring.sides(outcome.values.ravel())
        return cls(outcome.values, sides, set(outcome.measure) == {"mass"})

    @cached_property
    def times(self) -> CensoredTimes | None:
        """The outcomes as times. None unless the model is censored, and on one side at most."""
        if self.sides is None:
            return None
        return CensoredTimes.of(self.values.ravel(), self.sides, self.whole)

    def survival(self, y: Floats) -> Floats:
        """The Kaplan–Meier estimate of the chance that an outcome is above each ``y``."""
        assert self.times is not None
        curve = event_survival(self.times.times, self.times.censored)
        lasting = curve.after(self.times.time_of(y))
        return lasting if self.times.side == ABOVE else 1 - lasting

    def checked_times(self) -> Floats:
        """A few round times among the events, at which to compare survival."""
        if self.times is None or self.times.censored.all():
            return np.empty(0)
        events = self.values.ravel()[~self.times.censored]
        times = np.quantile(events, _CHECKED_EVENTS)
        return np.unique(times.round(decimal_places(np.diff(times).min()) or 0).clip(events.min()))

    def censored_statistics(self, times: Floats) -> dict[str, float]:
        """Survival at some times, and the share of rows that are censored, if any can be."""
        if self.sides is None:
            return {}
        chances = self.survival(times) if len(times) else ()
        found = {f"survival[{t:.15g}]": float(p) for t, p in zip(times, chances, strict=True)}
        return found | {"share censored": float(np.mean(self.sides != EXACT))}

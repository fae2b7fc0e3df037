"""The Kaplan–Meier (1958) estimates of when rows have their event, and when they are censored."""

from dataclasses import dataclass

import numpy as np

from workbench.core.arrays import Bools, Floats, Rng

FEWEST_AT_RISK = 10  # The usual least number at risk at which a Kaplan–Meier curve is read.


@dataclass(frozen=True, eq=False)
class SurvivalCurve:
    """A step function from 1, which falls at each of ``times`` to the next of ``levels``."""

    times: Floats
    levels: Floats

    def before(self, t: Floats) -> Floats:
        """The chance of lasting until ``t`` at least."""
        return self.levels[np.searchsorted(self.times, t)]

    def after(self, t: Floats) -> Floats:
        """The chance of lasting beyond ``t``."""
        return self.levels[np.searchsorted(self.times, t, "right")]

    def sample_from(self, t: Floats, rng: Rng) -> Floats:
        """A time for each ``t``, given that it is no earlier. It is infinite past the last fall."""
        wanted = self.before(t) * rng.random(len(t))
        return np.append(self.times, np.inf)[np.searchsorted(-self.levels[1:], -wanted)]


def event_survival(times: Floats, censored: Bools) -> SurvivalCurve:
    """The distribution of the time of the event."""
    ends, lost = np.unique(times[~censored], return_counts=True)
    at_risk = len(times) - np.searchsorted(np.sort(times), ends)
    return SurvivalCurve(ends, np.cumprod([1, *(1 - lost / at_risk)]))


def censoring_survival(times: Floats, censored: Bools) -> SurvivalCurve:
    """The distribution of the censoring time. At equal times, an event comes first."""
    ends, lost = np.unique(times[censored], return_counts=True)
    later = len(times) - np.searchsorted(np.sort(times), ends, "right")
    return SurvivalCurve(ends, np.cumprod([1, *(later / (later + lost))]))

"""What censored times show of the event by a horizon, and the weights that make up for the rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.core.arrays import Bools, Floats
from workbench.core.censoring import ABOVE, CensoredTimes
from workbench.core.errors import WorkbenchError
from workbench.numerics.kaplan_meier import FEWEST_AT_RISK, SurvivalCurve, censoring_survival


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Some rows, followed up to a ``horizon`` in the outcome's own units."""

    record: CensoredTimes
    horizon: float

    @cached_property
    def end(self) -> float:
        """The horizon among the record's times."""
        return float(self.record.time_of(np.asarray(self.horizon)))

    @cached_property
    def ended(self) -> Bools:
        """The rows that were seen to have their event by the horizon."""
        return ~self.record.censored & (self.record.times <= self.end)

    @cached_property
    def hidden(self) -> Bools:
        """The rows that were censored before it."""
        return self.record.censored & (self.record.times < self.end)

    @property
    def lasted(self) -> Bools:
        """The rows that were seen to outlast it."""
        return ~self.ended & ~self.hidden

    @property
    def happened(self) -> Bools:
        """The rows whose outcome is known to be at most the horizon. Mirrored, they outlast it."""
        return self.ended if self.record.side == ABOVE else self.lasted

    @property
    def counts(self) -> tuple[int, int, int]:
        """How many outcomes are at most the horizon, above it, and hidden."""
        early, hidden = int(self.happened.sum()), int(self.hidden.sum())
        return early, len(self.hidden) - early - hidden, hidden

    @cached_property
    def weights(self) -> Floats:
        """Inverse probability of censoring weights, which are 0 for the hidden rows."""
        return np.where(self.hidden, 0, 1 / self._uncensored.before(self._times))

    def pseudo_values(self, values: Floats) -> Floats:
        """Their mean is the weighted mean of ``values``, and their spread gives its error."""
        terms = self.weights * values
        return np.asarray(terms + self.through_weights(terms))

    def through_weights(self, terms: Floats) -> Floats:
        """Each row's influence on a sum of weighted ``terms``, by way of the estimated weights.

        It is the derivative of the Kaplan–Meier product. A hidden row raises the weight of every
        row that outlasts it, and a row that stays uncensored lowers them.
        """
        order, curve = np.argsort(self._times), self._uncensored
        passed = np.searchsorted(self._times[order], curve.times, "right")
        later = np.append(terms[order][::-1].cumsum()[::-1], 0)[passed] / (len(terms) - passed)
        hazard = 1 - curve.levels[1:] / curve.levels[:-1]
        # An event comes before a censoring at the same time, and so was not exposed to it.
        exposed = np.searchsorted(curve.times, self._times) + self.hidden
        return np.asarray(
            self.hidden * np.r_[0, later][exposed] - np.r_[0, (later * hazard).cumsum()][exposed]
        )

    @cached_property
    def _times(self) -> Floats:
        return np.minimum(self.record.times, self.end)

    @cached_property
    def _uncensored(self) -> SurvivalCurve:
        return censoring_survival(self._times, self.hidden)


def choose_horizon(record: CensoredTimes) -> float | None:
    """The median of the recorded times, or the nearest that the rows support, if any does."""
    if not len(supported := _supported_horizons(record)):
        return None
    median = np.quantile(record.side * record.times, 0.5, method="inverted_cdf")
    return float(supported[np.abs(supported - median).argmin()])


def follow_to(record: CensoredTimes, horizon: float) -> FollowUp:
    """Refuses a horizon unless some row is seen to end by it, and some row to outlast it."""
    follow_up = FollowUp(record, horizon)
    if follow_up.ended.any() and follow_up.lasted.any():
        return follow_up
    if not len(supported := _supported_horizons(record)):
        raise WorkbenchError(
            "No row is seen to have its event while another lasts longer, so there is nothing to "
            "tell apart. Score rows with more events, or with longer follow-up."
        )
    if horizon < supported[0]:
        raise WorkbenchError(
            f"No row is seen to have its event by the horizon {horizon:g}. The shortest horizon "
            f"that works is {supported[0]:.15g}."
        )
    message = (
        f"No row is followed past the horizon {horizon:g}. The longest horizon that works is "
        f"{supported[-1]:.15g}"
    )
    if record.side == ABOVE and len(sound := _supported_horizons(record, FEWEST_AT_RISK)):
        message += f", and the longest with {FEWEST_AT_RISK} rows at risk is {sound[-1]:.15g}"
    raise WorkbenchError(f"{message}.")


def _supported_horizons(record: CensoredTimes, at_risk: int = 1) -> Floats:
    """The recorded times, in rising order, by which some row has ended and enough have not."""
    times, censored = record.times, record.censored
    values = np.unique(record.side * times)
    ends = record.time_of(values)
    ended = np.searchsorted(np.sort(times[~censored]), ends, "right")
    hidden = np.searchsorted(np.sort(times[censored]), ends)
    return values[(ended > 0) & (len(times) - ended - hidden >= at_risk)]

"""What decisions cost where some outcomes are censored: known only to lie beyond a bound.

Each row gets a pseudo-value whose mean is the uncensored loss: the augmented inverse probability
of censoring estimator (Robins and Rotnitzky, 1992), with the censoring time's distribution by
Kaplan–Meier. It is consistent if censoring is independent of the rows, whatever the model, and also
if it depends on the model's inputs and the model is right.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial

import numpy as np

from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.censoring import ABOVE, BELOW, EXACT, CensoredTimes, censored_sides
from workbench.core.errors import WorkbenchError, plural
from workbench.core.findings import Finding, Findings
from workbench.display.numbers import format_number
from workbench.distributions.conditional import NumericDistribution
from workbench.numerics.kaplan_meier import FEWEST_AT_RISK, censoring_survival
from workbench.predictive.blocks import RowBlock
from workbench.predictive.predictive import Predictive

# From outcomes that are rows (or 1) × any number, to each row's loss under them.
type RowLoss = Callable[[Floats], Floats]

_KNOTS = 64  # A judgement: the model's part only reduces the error, so it may be rough.
_ROUGH_DRAWS = 16  # Likewise.
_FAR = np.geomspace(1e-3, 1e6, 28)  # How far past the data a loss is tried, in their ranges.


def uncensored_losses(loss: RowLoss, predictive: Predictive, y: Floats) -> tuple[Floats, Findings]:
    """Each row's loss or, if censoring hides some, pseudo-values with the same expected mean."""
    losses, (sides, findings) = loss(y[:, None])[:, 0], censored_sides(predictive.censoring, y)
    if not sides.any():
        return losses, findings
    whole = predictive.is_count
    least, most = _possible_losses(loss, y, sides, whole)
    hidden = least != most
    count = f"{hidden.sum():,} of {plural(len(y), 'row')}"
    losses = np.where(sides == EXACT, losses, least)
    if not hidden.any():
        return losses, ()
    side, *others = np.unique(sides[hidden])
    if others:
        raise WorkbenchError(
            f"Censoring hides the loss of {count}, on both sides, so the mean loss can't be "
            "estimated. Use a loss that stops changing at the limits on one side."
        )
    record = CensoredTimes.on_side(y, sides, side, whole)
    values, followed = _pseudo_values(loss, predictive, record, losses)
    message = (
        f"Censoring hides the loss of {count}. The mean allows for that by Kaplan–Meier weights, "
        "and each row's loss is a pseudo-value. This assumes that censoring says nothing about the "
        "outcome beyond the model's inputs."
    )
    findings = (Finding("censoring-weighted", "note", message),)
    if followed < FEWEST_AT_RISK:
        message = (
            f"Only {plural(followed, 'row')} stayed in view as far as the loss changes, so the "
            "loss and its interval are unreliable. Use an earlier horizon, or more rows."
        )
        findings += (Finding("censoring-weighted", "warning", message),)
    return values, findings


def possible_errors(
    is_error: Callable[[Floats], Bools], predictive: Predictive, y: Floats
) -> tuple[Bools, Findings]:
    """Whether each row errs, or may have where censoring hides that. A guarantee then holds."""
    sides, findings = censored_sides(predictive.censoring, y)
    if not sides.any():
        return is_error(y), findings

    def errors(outcomes: Floats) -> Floats:
        return np.column_stack([is_error(column) for column in outcomes.T])

    surely, maybe = _possible_losses(errors, y, sides, predictive.is_count)
    message = (
        f"Censoring hides whether {plural(int((maybe != surely).sum()), 'row')} erred, and all of "
        "them are counted as errors. So a certificate holds, but the error rates are too high and "
        "the coverage too low. Rows that were followed for longer would certify more."
    )
    finding = Finding("censored-as-errors", "warning", message)
    return maybe.astype(bool), (finding,) * bool((maybe != surely).any())


def _possible_losses(loss: RowLoss, y: Floats, sides: Ints, whole: bool) -> tuple[Floats, Floats]:
    """The least and the most that each row may have cost."""
    nearest = np.where((sides == EXACT) | whole, y, np.nextafter(y, np.copysign(np.inf, sides)))
    least = most = loss(nearest[:, None])[:, 0]
    for side in set(sides) & {BELOW, ABOVE}:
        knots = _knots(side * y)
        for knot in (*knots, *_beyond(side, knots, whole)):
            further = np.where((sides == side) & (knot > side * y), side * knot, nearest)
            values = loss(further[:, None])[:, 0]
            least, most = np.minimum(least, values), np.maximum(most, values)
    return least, most


def _knots(times: Floats) -> Floats:
    return np.unique(np.quantile(times, np.linspace(0, 1, _KNOTS), method="inverted_cdf"))


def _beyond(side: int, knots: Floats, whole: bool) -> Floats:
    """Times past the last. Positive outcomes that are censored on the left stay positive."""
    times = knots[-1] + (np.ptp(knots) or 1) * _FAR
    if side == BELOW and knots[-1] < 0:
        times = knots[-1] / (1 + _FAR)
    return np.asarray(np.ceil(times) if whole else times)


def _pseudo_values(
    loss: RowLoss, predictive: Predictive, record: CensoredTimes, losses: Floats
) -> tuple[Floats, int]:
    """The pseudo-values, and how many rows were followed until every loss had stopped changing."""
    times, censored, side, whole = record.times, record.censored, record.side, record.whole
    knots = _knots(times)
    after = _just_after(knots, whole)
    # Column k is the loss just after knot k, which stands for the whole cell up to the next.
    table, last = loss(side * after[None]), loss(side * _beyond(side, after, whole)[None])
    if (last != table[:, -1:]).any():
        raise WorkbenchError(_beyond_follow_up(side, side * knots[-1], int(censored.sum())))
    changing = knots[(table != table[:, -1:]).any(axis=0)]
    latest = np.max([-np.inf, *changing, *times[~censored & (losses != table[:, -1])]])
    horizon = min(int(np.searchsorted(knots, latest, "right")), len(knots) - 1)
    knots, table = knots[: horizon + 1], table[:, : horizon + 1]

    def has_settled(time: Floats) -> bool:
        return bool((loss(side * _just_after(np.full((1, 1), time), whole)) == table[:, -1:]).all())

    # The last cell may be wide, so it ends at the first of its times past which no loss changes.
    if len(inside := np.unique(times[(times > latest) & (times <= knots[-1])])):
        knots[-1] = inside[bisect_left(inside, True, hi=len(inside) - 1, key=has_settled)]
    settled = times > knots[-1]
    censored = censored & (times < knots[-1])
    before = censoring_survival(times, censored).before
    expected = _expected_beyond(predictive, side, knots, table)
    cell = (np.searchsorted(knots, times, "right") - 1).clip(0, horizon)
    own, end = expected[np.arange(len(times)), cell], np.minimum(times, knots[-1])
    # The weight 1 / G of a row still in view grows as others are censored, and each gain is offset
    # by the loss that the model expects of it from then on.
    weight, at_knots = 1 / before(end), 1 / before(knots)
    passed = np.arange(horizon) < cell[:, None]
    offset = (expected[:, :-1] * np.diff(at_knots) * passed).sum(axis=1)
    offset += own * (weight - at_knots[cell])
    known = np.where(censored, own, np.where(settled, table[:, -1], losses))
    return known * weight - offset, int((times >= knots[-1]).sum())


def _just_after(times: Floats, whole: bool) -> Floats:
    return times + 1 if whole else np.nextafter(times, np.inf)


def _expected_beyond(predictive: Predictive, side: int, knots: Floats, table: Floats) -> Floats:
    """Rows × knots: the model's expected loss, given that the outcome lies beyond the knot."""

    def beyond(dist: NumericDistribution, knot: float) -> Floats:
        at = np.asarray(side * knot)
        return dist.sf(at) if side == ABOVE else dist.cdf(np.nextafter(at, -np.inf))

    def survival(block: RowBlock) -> Floats:
        thin = block.thin(_ROUGH_DRAWS)
        return np.column_stack([thin.average(partial(beyond, knot=knot)) for knot in knots])

    # A little mass in every cell keeps the ratio defined where the model rules the row out.
    mass = (-np.diff(predictive.map_rows(survival), axis=1, append=0)).clip(1e-12)
    totals, shares = (x[:, ::-1].cumsum(axis=1)[:, ::-1] for x in (mass * table, mass))
    return np.asarray(totals / shares)


def _beyond_follow_up(side: int, end: float, count: int) -> str:
    cap, way = ("minimum", "above") if side == ABOVE else ("maximum", "below")
    return (
        f"The outcome is censored in {plural(count, 'row')}, and the loss still changes {way} "
        f"{format_number(end)}, where the data end. So its mean can't be estimated. Use a loss "
        "that stops changing at a horizon within the data, as in wb.losses.within(horizon, ...) or "
        f"custom(lambda a, y: abs(a - np.{cap}(y, horizon)), bounds=...), or rank models by their "
        "elpd."
    )

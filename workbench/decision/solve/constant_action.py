"""The baseline decision that needs no model: the same action for every row."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy

from workbench.core.arrays import Floats, Ints
from workbench.decision.losses.base import BoundLoss
from workbench.decision.losses.convex import PiecewiseLoss
from workbench.decision.losses.costs import take_rows
from workbench.decision.solve.solution import ABSTAIN

_LEVELS = np.linspace(0, 1, 41)  # A judgement: the scan only has to bracket the minimum.


@dataclass(frozen=True, eq=False)
class ConstantPolicy:
    """A cross-validated constant action. Each array has an entry for each row.

    Attributes:
        actions: The action's label or number.
        losses: Its realised loss.
        promised: Its mean loss on the training rows of the row's split.
    """

    actions: np.ndarray
    losses: Floats
    promised: Floats


def best_constant_action(
    bound: BoundLoss, outcomes: Floats, abstain: Floats | None, splits: Iterable[tuple[Ints, Ints]]
) -> ConstantPolicy:
    """For each (train, test) split, take on the test rows the action that cost least in training.

    Always abstaining is one of the actions. Rows that no split tests get NaN.
    """
    actions = np.full(len(outcomes), np.nan, object)
    losses, promised = np.full((2, len(outcomes)), np.nan)
    for train, test in splits:
        training, testing = bound.take(train), bound.take(test)
        action = _best_constant(training, outcomes[train]) if len(train) else 0
        losses[test] = _losses(testing, action, outcomes[test])
        actions[test] = _labels(testing, action)
        if not len(train):
            continue
        promised[test] = mean = _losses(training, action, outcomes[train]).mean()
        if abstain is not None and (cost := take_rows(abstain, train).mean()) < mean:
            losses[test], promised[test] = take_rows(abstain, test), cost
            actions[test] = np.nan if bound.numeric else ABSTAIN
    return ConstantPolicy(actions, losses, promised)


def _clip_action(bound: BoundLoss, action: float) -> Floats:
    """The action, moved within each row's own limits."""
    return np.clip(action, *bound.limits) if bound.limits else np.array([action])


def _labels(bound: BoundLoss, action: float) -> np.ndarray:
    """The action as the user would see it: a label, or a number within each row's limits."""
    if bound.actions is None:
        return _clip_action(bound, action)
    return np.fromiter([bound.actions[int(action)]], object)


def _losses(bound: BoundLoss, action: float, outcomes: Floats) -> Floats:
    """Each row's loss under one action."""
    return bound.value(_clip_action(bound, action)[:, None], outcomes[:, None])[:, 0]


def _best_constant(bound: BoundLoss, outcomes: Floats) -> float:
    """The action with the least mean loss: a position in a set, or a number. Ties go first.

    A number is scanned for at quantiles of the outcomes, and refined by Brent's method (1973).
    """

    def mean(action: float) -> float:
        with np.errstate(over="ignore"):
            return float(_losses(bound, action, outcomes).mean())

    if bound.actions is not None:
        return min(range(len(bound.actions)), key=mean)
    points = np.quantile(outcomes, _LEVELS, method="inverted_cdf").astype(float)
    if bound.limits:
        low, high = bound.limits[0].min(), bound.limits[1].max()
        points = np.append(points.clip(low, high), low + _LEVELS * (high - low))
    points = np.unique(points)
    place = int(np.argmin([mean(point) for point in points]))
    low, high = points[max(place - 1, 0)], points[min(place + 1, len(points) - 1)]
    with np.errstate(all="ignore"):
        between = scipy.optimize.minimize_scalar(
            lambda share: mean(low + share * (high - low)), bounds=(0, 1), options={"xatol": 1e-9}
        )
    refined = low + between.x * (high - low)
    if isinstance(bound.loss, PiecewiseLoss):
        # Its optimum lies at an outcome, so counts stay whole.
        refined = outcomes[np.abs(outcomes - refined).argmin()]
    return float(min(points[place], refined, key=mean))

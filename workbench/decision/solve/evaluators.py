"""The expected loss of actions on a block of rows: the interface, and its two exact forms.

Actions come as an array of actions × rows (or 1): positions in a set of actions, or else numbers.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from workbench.core.arrays import Bools, Floats
from workbench.decision.losses.base import BoundLoss
from workbench.decision.losses.convex import ClosedFormLoss, PiecewiseLoss
from workbench.decision.losses.risk_measures import NEUTRAL, RiskMeasure, weighted_mean
from workbench.distributions.derived import SimulatedOutcomes
from workbench.numerics.losses import TIE_TOLERANCE
from workbench.predictive.blocks import ModelDraws, RowBlock

# Draws kept for decision uncertainty where all would be slow: p_best's sd is 0.5 / √400 at most.
UNCERTAINTY_DRAWS = 400
NEIGHBOURS = np.array([[0], [-1], [1]])
_STEP = 1e-3  # For a finite difference. A judgement: near linear, and far above rounding.


@dataclass(frozen=True, eq=False)
class ObjectiveValues:
    """What actions cost. Each array is actions × rows.

    Attributes:
        expected: The expected loss.
        objective: The risk measure of the loss, which is what is minimised.
        magnitude: The size of the terms that were summed to get the objective.
    """

    expected: Floats
    objective: Floats
    magnitude: Floats

    @cached_property
    def tolerance(self) -> Floats:
        """The objective's rounding error. Actions that differ by less are tied."""
        error = TIE_TOLERANCE * self.magnitude
        return error if np.isfinite(error).all() else np.where(np.isfinite(error), error, 0)


@dataclass(frozen=True, eq=False)
class LossByDraw:
    """The objective of actions given each of one model's posterior draws.

    Attributes:
        part: The draws that were used, which may be a subsample of the model's.
        values: Actions × draws × rows.
        influence: The influence function of the overall objective at each draw, in the same
            shape. For the expected loss it is ``values`` itself.
        marginal: The objective under this model's whole posterior: actions × rows.
    """

    part: ModelDraws
    values: Floats
    influence: Floats
    marginal: Floats


# Each model's losses by draw, and the objective (actions × rows) of their mixture.
type LossesByModel = tuple[list[LossByDraw], Floats]


@dataclass(frozen=True, eq=False)
class ActionScores:
    """The actions that compete in a block's rows, and what each costs.

    They are the whole set of actions, or else the best number. An order for a count is followed
    by one fewer and one more. ``unsolved`` marks the rows that have no best action.
    """

    evaluator: "LossEvaluator"
    actions: Floats
    values: ObjectiveValues
    unsolved: Bools

    @property
    def best(self) -> tuple[Floats, Floats]:
        """Each row's best action, and its objective."""
        objective = self.values.objective
        actions, place = np.broadcast_to(self.actions, objective.shape), objective.argmin(axis=0)
        return np.take_along_axis(actions, place[None], 0)[0], objective.min(axis=0)


@dataclass(frozen=True, eq=False)
class LossEvaluator(ABC):
    """One way to integrate a loss over the predictive distribution of a block of rows."""

    bound: BoundLoss
    block: RowBlock
    risk: RiskMeasure

    @abstractmethod
    def objectives(self, actions: Floats) -> ObjectiveValues:
        """What the actions cost, from every draw."""

    @abstractmethod
    def by_draw(self, actions: Floats, most: int = UNCERTAINTY_DRAWS) -> LossesByModel:
        """What the actions cost given each draw, using ``most`` draws where all would be slow."""

    def score_actions(self) -> ActionScores:
        """Evaluate every action in the loss's set."""
        actions = np.arange(len(self.bound.actions or ()))[:, None]
        values = self.objectives(actions)
        return ActionScores(self, actions, values, ~np.isfinite(values.objective.min(axis=0)))

    @property
    def simulated(self) -> bool:
        """Whether outcomes had to be simulated, because the density could not be integrated."""
        return False


class ClassEvaluator(LossEvaluator):
    """For an outcome that is a class, where an expectation is a finite sum."""

    def costs(self, actions: Floats) -> Floats:
        """The loss of the actions under each class: actions × rows (or 1) × classes."""
        return self.bound.value(actions[..., None], np.arange(self._probabilities.shape[1])[None])

    def objectives(self, actions: Floats) -> ObjectiveValues:
        """Weigh the costs by the predictive probabilities."""
        costs, p = self.costs(actions), self._probabilities
        sizes = np.where(np.isfinite(costs), np.abs(costs), 0)
        # A probability that was computed as 1 − p has an absolute error, not a relative one.
        sizes = sizes + sizes.max(axis=-1, keepdims=True) / 16
        if costs.shape[1] == 1 and np.isfinite(costs).all():
            expected, magnitude = costs[:, 0] @ p.T, sizes[:, 0] @ p.T
        else:
            expected, magnitude = weighted_mean(costs, p), weighted_mean(sizes, p)
        if self.risk is NEUTRAL:
            return ObjectiveValues(expected, expected, magnitude)
        objective = self.risk.evaluate(costs, p)
        return ObjectiveValues(expected, objective, np.abs(objective))

    def by_draw(self, actions: Floats, most: int = UNCERTAINTY_DRAWS) -> LossesByModel:
        """Weigh the costs by each draw's probabilities, clipped so that squares stay finite."""
        block = self.block if self.risk is NEUTRAL else self.block.thin(most)
        return class_losses_by_draw(np.clip(self.costs(actions), -1e150, 1e150), block, self.risk)

    @cached_property
    def _probabilities(self) -> Floats:
        return self.block.probabilities()


class NumberEvaluator(LossEvaluator):
    """For an outcome that is a number, where the action may be any number too."""

    @abstractmethod
    def bayes_action(self) -> Floats:
        """The best number for each row, or NaN where there is none."""

    def with_neighbours(self, orders: Floats) -> ObjectiveValues:
        """What whole-number orders cost, then one fewer and one more."""
        return self.objectives(orders + NEIGHBOURS)

    def score_actions(self) -> ActionScores:
        """Evaluate the loss's set of actions if it has one, and otherwise the best number."""
        if self.bound.actions is not None:
            return super().score_actions()
        best = self.bayes_action()
        unsolved = np.isnan(best)
        best = np.where(unsolved, self.bound.limits[0] if self.bound.limits else 0, best)
        counts = all(dist.support == "integer" for dist in self.block.dists)
        if counts and isinstance(self.bound.loss, PiecewiseLoss):
            actions, values = best + NEIGHBOURS, self.with_neighbours(best)
        else:
            actions, values = best[None], self.objectives(best[None])
        values = replace(values, objective=np.where(unsolved, np.inf, values.objective))
        return ActionScores(self, actions, values, unsolved)


class ClosedFormEvaluator(NumberEvaluator):
    """For a risk-neutral decision where both the loss and the likelihood have closed forms."""

    def bayes_action(self) -> Floats:
        """From the loss's own formula."""
        actions = self._loss.bayes_action(self.block, *self.bound.parameters)
        return np.where(np.isfinite(actions), actions, np.nan)

    def objectives(self, actions: Floats) -> ObjectiveValues:
        """Average the closed form over the draws."""
        return _nonnegative_values(
            [self.block.average(partial(self._expected, action=a)) for a in actions]
        )

    def with_neighbours(self, orders: Floats) -> ObjectiveValues:
        """Get all three from one evaluation of the cdf."""
        three, costs = cast(PiecewiseLoss, self._loss).with_neighbours, self.bound.parameters
        return _nonnegative_values(self.block.average(lambda dist: three(dist, orders, *costs)).T)

    def by_draw(self, actions: Floats, most: int = UNCERTAINTY_DRAWS) -> LossesByModel:
        """The closed form at a subsample of the draws. Simulated outcomes are all kept."""
        parts = [
            p if isinstance(p.dist, SimulatedOutcomes) else p.thin(most) for p in self.block.parts
        ]
        values = [self._expected_of_each(part.dist, actions) for part in parts]
        return mix_expected_losses(replace(self.block, parts=tuple(parts)), values)

    def regret(self, dist: Any, action: Floats) -> Floats:
        """What the action loses against each draw's own best action: draws × rows."""
        best = self._loss.action_by_draw(dist, *self.bound.parameters)
        return self._expected(dist, action) - self._expected(dist, best)

    def _expected_of_each(self, dist: Any, actions: Floats) -> Floats:
        """Actions × draws × rows. An order and its neighbours share one evaluation of the cdf."""
        if isinstance(loss := self._loss, PiecewiseLoss) and dist.support == "integer":
            orders = np.round(actions[0])
            if np.array_equal(actions, orders + NEIGHBOURS):
                return np.moveaxis(loss.with_neighbours(dist, orders, *self.bound.parameters), 2, 0)
        return np.stack([self._expected(dist, action) for action in actions])

    def _expected(self, dist: Any, action: Floats) -> Floats:
        return self._loss.expected_by_draw(dist, action, *self.bound.parameters)

    @property
    def _loss(self) -> ClosedFormLoss:
        return cast(ClosedFormLoss, self.bound.loss)


def posterior_mean(part: ModelDraws, values: Floats) -> Floats:
    """Average actions × draws × rows over the draws."""
    return part.average(values.transpose(1, 2, 0)).T


def class_losses_by_draw(costs: Floats, block: RowBlock, risk: RiskMeasure) -> LossesByModel:
    """The objective given each draw, from costs that are actions × rows (or 1) × classes.

    A risk measure is not linear in the probabilities. So a draw's influence is the derivative of
    the objective from the mean probabilities towards that draw's (Hampel, 1974).
    """
    if risk is NEUTRAL:
        means = [np.vecdot(costs, part.probabilities) for part in block.parts]
        return mix_expected_losses(block, [x.expected_costs(costs) for x in block.dists], means)
    overall = block.probabilities()
    objective, models = risk.evaluate(costs, overall), []
    for part, dist in zip(block.parts, block.dists, strict=True):
        p = dist.probabilities
        moved = risk.evaluate(costs[:, None], overall + _STEP * (p - overall))
        influence = (moved - objective[:, None]) / _STEP
        marginal = risk.evaluate(costs, part.average(p))
        models.append(LossByDraw(part, risk.evaluate(costs[:, None], p), influence, marginal))
    return models, objective


def mix_expected_losses(
    block: RowBlock, by_model: list[Floats], means: list[Floats] | None = None
) -> LossesByModel:
    """Average each model's expected losses (actions × draws × rows) over draws, then models.

    ``means`` are the averages over the draws, where they are known already.
    """
    means = means or list(map(posterior_mean, block.parts, by_model))
    models = list(map(LossByDraw, block.parts, by_model, by_model, means))
    return models, block.average_models([model.marginal.T for model in models]).T


def _nonnegative_values(expected: Any) -> ObjectiveValues:
    """Tidy closed-form losses. They are never negative, so NaN means that one is infinite.

    Their terms cancel, so they are allowed 100 times the usual rounding error.
    """
    values = np.where(np.isfinite(expected), np.maximum(expected, 0), np.inf)
    return ObjectiveValues(values, values, 100 * values)

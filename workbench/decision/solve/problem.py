"""A predictive, a loss and a risk measure, checked and ready to be solved block by block."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError
from workbench.decision.losses.base import (
    BoundLoss,
    Loss,
    check_action_count,
    check_loss,
    check_same_actions,
    join_actions,
)
from workbench.decision.losses.convex import ClosedFormLoss
from workbench.decision.losses.linear import LinearLoss
from workbench.decision.losses.risk_measures import NEUTRAL, RiskMeasure, WorstCase, check_risk
from workbench.decision.losses.within import HorizonLoss
from workbench.decision.solve import tails
from workbench.decision.solve.by_quadrature import GridEvaluator, HorizonEvaluator, LinearEvaluator
from workbench.decision.solve.evaluators import (
    ActionScores,
    ClassEvaluator,
    ClosedFormEvaluator,
    LossEvaluator,
)
from workbench.decision.solve.paired import PairedEvaluator
from workbench.distributions.conditional import NumericDistribution
from workbench.parallel.wide_blocks import FEWEST_WIDE_DRAWS
from workbench.predictive import summaries
from workbench.predictive.blocks import RowBlock
from workbench.predictive.by_action import pair_actions
from workbench.predictive.grid import DEEP_TAILS, GRID_NODES
from workbench.predictive.mixture import join_inputs
from workbench.predictive.predictive import Predictive


@dataclass(frozen=True, eq=False)
class DecisionProblem:
    """Everything that a decision depends on, apart from abstention and capacity.

    Attributes:
        predictive: The predictive distribution, as the user gave it.
        on_loss_scale: The predictive as the loss sees it, perhaps with classes turned into numbers.
        bound: The loss, bound to the predictive's classes and rows.
        risk: The risk measure to minimise.
    """

    predictive: Predictive
    on_loss_scale: Predictive
    bound: BoundLoss
    risk: RiskMeasure

    @classmethod
    def from_arguments(cls, predictive: Any, loss: Any, risk: Any = None) -> "DecisionProblem":
        """Check a user's predictive, loss and risk measure, and fit them together."""
        if isinstance(predictive, Mapping):
            predictive = pair_actions(predictive)
        if not isinstance(predictive, Predictive):
            raise WorkbenchError(
                f"Decisions are made from a Predictive, not a {type(predictive).__name__}. Use "
                "fit.predict(new), Predictive.from_probabilities(p) or Predictive.from_draws(y)."
            )
        if predictive.by_action:
            predictive, bound = _bind_by_action(predictive, check_loss(loss))
        else:
            bound = check_loss(loss).bind(predictive.classes, predictive.inputs)
        check_action_count(len(bound.actions or ()))
        on_loss_scale = predictive
        if bound.by_value:
            on_loss_scale = predictive.as_numbers("numeric loss")
        elif bound.actions is None and predictive.classes is not None:
            codes = tuple(range(len(predictive.classes)))
            on_loss_scale = replace(predictive, classes=codes).as_numbers("code")
        return cls(predictive, on_loss_scale, bound, check_risk(risk))

    def outcome_under(self, action: int) -> Predictive:
        """The outcome, as the loss sees it, if every row got the action at this position."""
        each = list(self.on_loss_scale.by_action.values())
        return each[action] if each else self.on_loss_scale

    def by_block[R](self, work: Callable[[RowBlock], R]) -> Iterator[tuple[Ints, R]]:
        """Run ``work`` on blocks of rows, sized so that every action's losses fit in memory."""
        actions = max(3, len(self.bound.actions or ()))
        if self.predictive.by_action:
            draws = sum(component.draws for component in self.on_loss_scale.components)
            nodes = len(self.predictive.classes or ()) or (1 if self._is_linear else 2 * GRID_NODES)
            if self.on_loss_scale.classes is not None and self.risk is NEUTRAL:
                return self.on_loss_scale.map_blocks(work, nodes * draws * actions, wide=True)
            return self.on_loss_scale.map_blocks(work, max(nodes, draws) * actions // 2)
        if self.on_loss_scale.classes is not None:
            draws = max(component.draws for component in self.on_loss_scale.components)
            neutral, classes = self.risk is NEUTRAL, len(self.on_loss_scale.classes)
            simple = neutral and all(len(p) == 1 for p in self.bound.parameters)
            by_row, by_draw = (actions * (1 if same else classes) for same in (simple, neutral))
            width = max(by_row, by_draw * draws // 4)
            return self.on_loss_scale.map_blocks(work, width, wide=neutral)
        if len(self.predictive) == 1:
            return self.on_loss_scale.map_blocks(work)
        with np.errstate(all="ignore"):
            first = self.on_loss_scale.block(np.zeros(1, int))
            exact = ClosedFormEvaluator | LinearEvaluator | HorizonEvaluator
            if isinstance(self.evaluator(first), exact):
                return self.on_loss_scale.map_blocks(work)
        points = sum(dist.shape[0] if dist.support == "atoms" else 64 for dist in first.dists)
        nodes = 2 * GRID_NODES if tails.has_tails(first) else max(points, 512)
        # The steps of a search hold the GIL, so blocks are wider where the densities are cheap.
        wide = all(x.has_closed_form and x.shape[0] >= FEWEST_WIDE_DRAWS for x in first.dists)
        width = nodes * max(1, actions // 8) * (2 * len(first.dists) if wide else 1)
        return self.on_loss_scale.map_blocks(work, width, wide=wide)

    def evaluator(self, block: RowBlock) -> LossEvaluator:
        """The fastest way to integrate the loss over a block: a sum, a formula, or quadrature."""
        bound = self.bound.take(block.rows)
        if block.by_action:
            alone = (replace(self, bound=self.bound.only(a)) for a in range(len(block.by_action)))
            scores = [own.score_actions(b) for own, b in zip(alone, block.by_action, strict=True)]
            return PairedEvaluator(bound, block, self.risk, scores)
        if self.on_loss_scale.classes is not None:
            return ClassEvaluator(bound, block, self.risk)
        if isinstance(bound.loss, HorizonLoss):
            return HorizonEvaluator(bound, block, self.risk)
        if self._is_linear and all(map(_has_mean_in_closed_form, block.dists)):
            return LinearEvaluator(bound, block, self.risk)
        closed = isinstance(bound.loss, ClosedFormLoss) and all(
            bound.loss.has_closed_form(dist, *bound.parameters) for dist in block.dists
        )
        kind = ClosedFormEvaluator if closed and self.risk is NEUTRAL else GridEvaluator
        return kind(bound, block, self.risk)

    def score_actions(self, block: RowBlock) -> ActionScores:
        """Find and evaluate the actions that compete in a block's rows."""
        evaluator = self.evaluator(block)
        scores = evaluator.score_actions()
        settled = np.isfinite(scores.values.objective).all() or isinstance(self.risk, WorstCase)
        if isinstance(evaluator, GridEvaluator) and not settled:
            # A steep loss may only need a grid that goes farther out.
            deeper = replace(evaluator, resolution=DEEP_TAILS)
            return scores if deeper.simulated else deeper.score_actions()
        return scores

    def action_step(self, block: RowBlock) -> Floats:
        """A change in a numeric action that is small but matters: a quarter of the outcome's sd.

        It is infinite where the outcomes are only codes of classes, and so have no scale.
        """
        if self.predictive.classes is not None and not self.bound.by_value:
            return np.full(len(block.rows), np.inf)
        return summaries.robust_sd(block) / 4

    def encode_outcomes(self, y: Any) -> Floats:
        """The true outcomes, in the form that the loss takes."""
        values = self.predictive.encode_outcomes(y)
        if self.bound.by_value and self.predictive.classes is not None:
            return np.asarray(self.predictive.class_values("numeric loss")[values])
        return values

    def require_one_outcome(self, wanted: str) -> None:
        """Refuse what needs the outcome to be the same whatever the action."""
        if self.predictive.by_action:
            raise WorkbenchError(
                f"{wanted} needs an outcome that doesn't depend on the action, and here each "
                "action has its own. See the decisions' table, plot() and assess()."
            )

    @property
    def _is_linear(self) -> bool:
        return isinstance(self.bound.loss, LinearLoss) and self.risk is NEUTRAL


def _has_mean_in_closed_form(dist: NumericDistribution) -> bool:
    return dist.has_closed_form and bool(np.isfinite(dist.mean()).all())


def _bind_by_action(predictive: Predictive, loss: Loss) -> tuple[Predictive, BoundLoss]:
    """Put the predictives in the order of the loss's actions, and read each one's own costs."""
    each = predictive.by_action
    bounds = {
        action: loss.bind(predictive.classes, join_inputs([own, predictive]))
        for action, own in each.items()
    }
    actions = check_same_actions(next(iter(bounds.values())).actions, each, "predictive")
    ordered = replace(predictive, by_action={action: each[action] for action in actions})
    return ordered, join_actions([bounds[action] for action in actions])

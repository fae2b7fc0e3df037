"""Paired draws of each action's loss, and the Monte Carlo errors of what is made from them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing, name_model
from workbench.decision.choice.reading import DrawLayout
from workbench.decision.losses.risk_measures import (
    CVaR,
    EntropicRisk,
    ExpectedUtility,
    RiskMeasure,
    WorstCase,
)
from workbench.numerics.autocorrelation import variance_of_sum
from workbench.numerics.psis import fit_pareto, tail_length
from workbench.numerics.sampling_error import effective_terms

ROUNDING = 1e-13  # Losses that are this close, for their size, differ only by rounding.
# Judgements. A variance is infinite from a Pareto shape of 0.5, whose estimate errs by about 0.1.
_HEAVY_SHAPE, _FEW_SQUARES, _FEW_DRAWS = 0.6, 30, 10


@dataclass(frozen=True, eq=False)
class PairedLosses:
    """The loss of each action in each draw, with one model's draws after another's.

    Attributes:
        losses: Draws × actions.
        layouts: One for each model.
    """

    actions: tuple[Hashable, ...]
    losses: Floats
    layouts: tuple[DrawLayout, ...]
    risk: RiskMeasure

    @classmethod
    def read(
        cls,
        by_model: Sequence[tuple[DrawLayout, Mapping[Hashable, Any]]],
        gains: bool,
        risk: RiskMeasure,
    ) -> "PairedLosses":
        """Check and pair each model's draws of each action."""
        actions, blocks = tuple(dict.fromkeys(a for _, given in by_model for a in given)), []
        for layout, given in by_model:
            with name_model(layout.model):
                if missing := [action for action in actions if action not in given]:
                    raise WorkbenchError(
                        f"It lacks the action {listing(missing)}. Give all models the same actions."
                    )
                blocks.append(np.column_stack([layout.read_action(a, given[a]) for a in actions]))
        losses = 0 - np.vstack(blocks) if gains else np.vstack(blocks)
        return cls(actions, losses, tuple(layout for layout, _ in by_model), risk)

    @cached_property
    def weights(self) -> Floats:
        """Each draw's probability."""
        return np.concatenate([np.full(x.size, x.weight / x.size) for x in self.layouts])

    @cached_property
    def parts(self) -> list[slice]:
        """Where each model's draws lie."""
        ends = np.cumsum([layout.size for layout in self.layouts])
        return [slice(end - x.size, end) for end, x in zip(ends, self.layouts, strict=True)]

    @cached_property
    def objectives(self) -> Floats:
        """Each action's expected loss, or its risk measure."""
        values = np.array([self.objective(losses) for losses in self.losses.T])
        if broken := [a for a, x in zip(self.actions, values, strict=True) if not np.isfinite(x)]:
            raise WorkbenchError(
                f"The objective of the action {listing(broken)} is not finite. A utility must be "
                "finite at the gain of every draw."
            )
        return values

    @property
    def best(self) -> int:
        """The position of the best action. A tie goes to the first."""
        return int(self.objectives.argmin())

    def objective(self, losses: Floats) -> float:
        """The risk measure of one loss for each draw."""
        return float(self.risk.evaluate(np.ascontiguousarray(losses)[None], self.weights[None])[0])

    def influence(self, losses: Floats, at: float | None = None) -> Floats:
        """A value for each draw, whose mean errs as the objective does: the delta method.

        Under a utility it is the disutility, scaled to the units of loss ``at`` the objective.
        """
        risk = self.risk
        if isinstance(risk, CVaR):
            level = risk.arguments[0]
            edge = np.quantile(losses, level, weights=self.weights, method="inverted_cdf")
            return np.asarray((losses - edge).clip(0) / (1 - level))
        if isinstance(risk, WorstCase):  # Many draws that share the maximum leave it no error.
            shared = (losses == losses.max()).sum() >= min(_FEW_DRAWS, len(losses))
            return np.full(len(losses), 0 if shared else np.nan)
        at = self.objective(losses) if at is None else at
        if isinstance(risk, EntropicRisk):
            tilt = risk.arguments[0] * (losses - at)
            return np.asarray(np.expm1(tilt.clip(max=100)) / risk.arguments[0])  # No overflow.
        if isinstance(risk, ExpectedUtility) and (step := 1e-4 * losses.std()) > 1e-13 * abs(at):
            below, above = risk.disutility(np.array([at - step, at + step]))
            return np.asarray(risk.disutility(losses) * 2 * step / (above - below or np.nan))
        return losses

    def mcse(self, values: Floats) -> Floats:
        """The error of the mean of draws, or of draws × columns. Models' weights count as exact."""
        columns, variance = values.reshape(len(values), -1), np.zeros(values[:1].size)
        for part in self.parts:
            terms = columns[part] - columns[part][0]  # So that a constant has no rounding error.
            terms = (terms - terms.mean(axis=0)) * self.weights[part, None]
            variance += variance_of_sum(terms, 1.0, ordered=True)
        return np.asarray(np.sqrt(variance).reshape(values.shape[1:]))

    def loss_mcse(self, values: Floats) -> Floats:
        """The same in units of loss, where what rounding leaves of a constant gap is no error."""
        errors = self.mcse(values)
        return np.where(errors <= ROUNDING * np.median(np.abs(self.losses[0])), 0, errors)

    def effective_draws(self, values: Floats) -> float:
        """How many independent draws would give a mean the same error. Infinite for a constant."""
        if not (error := float(self.loss_mcse(values))):
            return np.inf
        return float(self.weights @ (values - self.weights @ values) ** 2) / error**2

    def is_heavy_tailed(self, values: Floats) -> bool:
        """Whether so few draws carry the variance of a mean that its error can't be trusted."""
        spread = np.concatenate([np.abs(values[p] - np.median(values[p])) for p in self.parts])
        spread = np.sort((spread * self.weights)[spread != 0])
        if len(spread) < _FEW_DRAWS or np.isnan(spread).any():
            return bool(len(spread))
        if effective_terms((spread / spread[-1]) ** 2) >= _FEW_SQUARES:
            return False
        top = spread[-1 - tail_length(len(spread)) :]
        if not len(excess := top[top > top[0]] - top[0]):
            return False
        with np.errstate(all="ignore"):
            shape = fit_pareto(excess[None])[0][0]
        return bool(shape > _HEAVY_SHAPE or effective_terms(spread / spread[-1]) < _FEW_DRAWS / 2)

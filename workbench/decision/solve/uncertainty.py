"""Decision uncertainty: what each posterior draw and each model would have chosen.

Throughout, ``options`` (options × rows) holds positions among the actions, with abstaining last.
``tol`` is each row's rounding error, within which objectives are tied.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from workbench.core.arrays import Bools, Floats, Ints, draws_adjacent
from workbench.decision.solve.evaluators import LossByDraw, posterior_mean
from workbench.numerics.autocorrelation import mean_and_its_variance, variance_of_sum
from workbench.predictive.blocks import ModelComponent, ModelDraws, RowBlock

# A judgement: a model with less weight than this is too unlikely for its dissent to matter.
LEAST_SHARE = 0.01
_ROUNDING = 1e-12  # A judgement: a smaller share of an objective is what its sums left behind.


@dataclass(frozen=True, eq=False)
class DecisionUncertainty:
    """How the actions' objectives vary across a block's models and their draws."""

    block: RowBlock
    components: Sequence[ModelComponent]
    models: list[LossByDraw]

    def recentre(self, approximate: Floats, exact: Floats) -> Self:
        """Shift each action's per-draw losses so that their mean equals the exact objective.

        The per-draw values come from a subsample, whose objective is ``approximate``. Any actions
        beyond those in ``exact`` are dropped.
        """
        count = len(exact)
        shift = np.where(np.isfinite(exact), exact - approximate[:count], np.inf)
        close = (np.abs(shift) <= 1e-12 * np.abs(exact)) & np.isfinite(exact)
        if len(approximate) == count and (close | (approximate == exact)).all():
            return self
        models = []
        for m in self.models:
            values, marginal = m.values[:count] + shift[:, None], m.marginal[:count] + shift
            models.append(LossByDraw(m.part, values, m.influence[:count], marginal))
        return replace(self, models=models)

    def objectives(self, model: LossByDraw, draws: Ints) -> Floats:
        """The actions' objectives under some of a model's draws: actions × draws × rows."""
        return model.values[:, draws]

    def p_best(self, options: Ints, abstain: Floats | None, tol: Floats) -> Floats:
        """The posterior probability that each option is best given the model and parameters."""
        by_model = []
        for model in self.models:
            least = model.values.min(axis=0)
            least += tol
            cut = least if abstain is None else np.minimum(least, abstain + tol)
            chances = posterior_mean(model.part, model.values <= cut)
            if abstain is not None:
                chances = np.vstack([chances, model.part.average(abstain + 2 * tol < least)])
            by_model.append(chances.T)
        return self.block.average_models(by_model)[np.arange(len(tol)), options].clip(0, 1)

    def mcse(self, contrast: Floats) -> Floats:
        """The Monte Carlo error of Σ contrast · objective. The contrast is actions × rows."""
        return self.mcse_of_mean(_combine(contrast, model.influence) for model in self.models)

    def mcse_of_mean(self, by_model: Iterable[Floats]) -> Floats:
        """That of a mean over the models and draws, from each model's values, draws × rows."""
        return self.mix_errors([self._variance_of_mean(x, i) for i, x in enumerate(by_model)])

    def mix_errors(self, variances: Any) -> Floats:
        """The same, from the variance of each model's own mean."""
        shares = self.block.shares
        return np.asarray(np.sqrt(np.where(shares > 0, shares**2 * variances, 0).sum(axis=0)))

    def _variance_of_mean(self, values: Floats, position: int) -> Floats:
        """The variance of a mean over all of a model's draws, from values at those in use."""
        used, full = self.models[position].part, self.block.parts[position]
        if used.kept is None:
            return mean_with_variance(values, full, self.components[position])[1]
        terms = values - used.average(values)
        weights = 1 / full.dist.shape[0] if full.weights is None else full.weights[used.kept]
        return np.asarray(used.average(weights * terms**2) * self._times[position])

    @cached_property
    def _times(self) -> list[Floats]:
        """A subsample hides the autocorrelation, so it is read from all the draws' parameters."""
        pairs = zip(self.components, self.block.parts, strict=True)
        return [component.autocorrelation_time(part) for component, part in pairs]

    def disagree(self, abstain: Floats | None, tol: Floats) -> Bools:
        """Whether no option is best under every model that has some weight."""
        if len(self.models) == 1:
            return np.zeros(len(tol), bool)
        marginal = np.array([model.marginal for model in self.models])
        if abstain is not None:
            sure = np.broadcast_to(abstain, (len(marginal), 1, marginal.shape[2]))
            marginal = np.concatenate([marginal, sure], axis=1)
        worse = marginal > marginal.min(axis=1, keepdims=True) + tol
        refused = worse & (self.block.shares >= LEAST_SHARE)[:, None]
        return np.asarray(refused.any(axis=0).all(axis=0))

    def numeric_action_error(self, overall: Floats, step: Floats) -> tuple[Floats, Bools]:
        """A numeric action's Monte Carlo error, and whether the models disagree about it.

        The actions must be (a, a − step, a + step), and ``overall`` their objectives. By the delta
        method, the error is that of the objective's gradient, divided by its curvature. The models
        disagree if one's own best action lies more than a step away.
        """
        curvature = overall[1] + overall[2] - 2 * overall[0]
        slope = np.array([[0.0], [-0.5], [0.5]]) * np.ones(len(step))
        is_curved = curvature > _ROUNDING * np.abs(overall[0])
        error = np.where(is_curved, step * self.mcse(slope) / curvature, np.nan)
        slopes = np.stack([(model.marginal[2] - model.marginal[1]) / 2 for model in self.models])
        apart = np.abs(slopes - self.block.average_models(slopes)) > np.abs(curvature)
        disagree = (apart & (self.block.shares >= LEAST_SHARE)).any(axis=0)
        return np.where(step > 0, error, 0), disagree & (step > 0)


def mean_with_variance(
    values: Floats, part: ModelDraws, component: ModelComponent
) -> tuple[Floats, Floats]:
    """The posterior mean of values at all of a model's draws, and its Monte Carlo variance."""
    time, weights = 1 / component.r_eff, part.weights
    if weights is None:
        return mean_and_its_variance(values, time, ordered=component.ordered)
    terms = values - (mean := part.average(values))
    terms *= weights
    terms = terms if weights.all() else np.where(weights > 0, terms, 0)
    return mean, variance_of_sum(terms, time, ordered=component.ordered)


def _combine(contrast: Floats, values: Floats) -> Floats:
    """Σ contrast · values over the actions, draws × rows. Unused actions may be infinite."""
    if draws_adjacent(values[0]):
        combined = (contrast.T[:, None] @ values.transpose(2, 0, 1))[:, 0].T
    else:
        combined = np.einsum("or,odr->dr", contrast, values)
    if np.isfinite(combined).all():
        return np.asarray(combined)
    used = np.where(contrast[:, None] != 0, values, 0)
    return np.asarray(np.einsum("or,odr->dr", contrast, used))

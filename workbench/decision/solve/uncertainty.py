"""Decision uncertainty: what each posterior draw and each model would have chosen.

Throughout, ``options`` (options × rows) holds positions among the actions, with abstaining last.
``tol`` is each row's rounding error, within which objectives are tied.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from workbench.core.arrays import Bools, Floats, Ints, draws_adjacent
from workbench.decision.solve.evaluators import LossByDraw, posterior_mean
from workbench.numerics.autocorrelation import variance_of_sum
from workbench.predictive.blocks import ModelComponent, ModelDraws, RowBlock

# A judgement: a model with less weight than this is too unlikely for its dissent to matter.
LEAST_SHARE = 0.01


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
        if len(approximate) == count and np.allclose(approximate, exact, rtol=1e-12, atol=0):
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
        combined = (_combine(contrast, model.influence) for model in self.models)
        pairs = zip(combined, self.models, strict=True)
        return self._mcse_of_mean((x, model.part.average(x)) for x, model in pairs)

    def _mcse_of_mean(self, by_model: Iterable[tuple[Floats, Floats]]) -> Floats:
        """The error of a mean over models and draws, from each model's values and their mean."""
        variance = np.zeros(len(self.block.rows))
        for position, (values, mean) in enumerate(by_model):
            error = self._variance_of_mean(values, mean, position)
            share = self.block.shares[position]
            variance += np.where(share > 0, share**2 * error, 0)
        return np.sqrt(variance)

    def _variance_of_mean(self, values: Floats, mean: Floats, position: int) -> Floats:
        """The variance of a mean over all of a model's draws, from values at those in use."""
        used, full = self.models[position].part, self.block.parts[position]
        component, draws = self.components[position], full.dist.shape[0]
        if used.kept is not None:
            weights = 1 / draws if full.weights is None else full.weights[used.kept]
            return np.asarray(used.average(weights * (values - mean) ** 2) * self._times[position])
        of_sum = partial(variance_of_sum, assumed=1 / component.r_eff, ordered=component.ordered)
        if full.weights is None:
            return of_sum(values, mean=mean) / draws**2
        terms = values - mean
        terms *= full.weights
        return of_sum(terms if full.weights.all() else np.where(full.weights > 0, terms, 0))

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
        error = np.where(curvature > 0, step * self.mcse(slope) / curvature, np.nan)
        slopes = np.stack([(model.marginal[2] - model.marginal[1]) / 2 for model in self.models])
        apart = np.abs(slopes - self.block.average_models(slopes)) > np.abs(curvature)
        disagree = (apart & (self.block.shares >= LEAST_SHARE)).any(axis=0)
        return np.where(step > 0, error, 0), disagree & (step > 0)


@dataclass(frozen=True, eq=False)
class TwoClassUncertainty(DecisionUncertainty):
    """A faster form for two classes, where an expected loss is linear in one probability.

    The models hold the second class's probability as their only values, so the work doesn't grow
    with the number of actions.

    Attributes:
        base: Each action's expected loss where that probability is 0: actions × rows (or 1).
        slopes: How much it rises with the probability.
    """

    base: Floats
    slopes: Floats

    @classmethod
    def from_costs(
        cls, block: RowBlock, components: Sequence[ModelComponent], costs: Floats
    ) -> Self:
        """Build it from costs that are actions × rows (or 1) × 2."""
        base, slopes, models = costs[..., 0], costs[..., 1] - costs[..., 0], []
        for part, dist in zip(block.parts, block.dists, strict=True):
            p = dist.p_second[None]
            models.append(LossByDraw(part, p, p, base + slopes * part.probabilities[:, 1]))
        return cls(block, components, models, base, slopes)

    def objectives(self, model: LossByDraw, draws: Ints) -> Floats:
        """Each action's line, at those draws' probabilities."""
        return np.asarray(self.base[:, None] + self.slopes[:, None] * model.values[:, draws])

    def p_best(self, options: Ints, abstain: Floats | None, tol: Floats) -> Floats:
        """The posterior mass of the interval of probabilities in which each option is best."""
        ends = list(zip(*self._best_between(options, abstain, tol), strict=True))
        by_model = [
            np.array([m.part.average(_is_between(m.values[0], *pair)) for pair in ends]).T
            for m in self.models
        ]
        return self.block.average_models(by_model).T.clip(0, 1)

    def mcse(self, contrast: Floats) -> Floats:
        """The probability's own Monte Carlo error, times the contrast's derivative in it."""
        return np.asarray(np.abs((contrast * self.slopes).sum(axis=0)) * self._probability_mcse)

    @cached_property
    def _probability_mcse(self) -> Floats:
        return self._mcse_of_mean((m.values[0], m.part.probabilities[:, 1]) for m in self.models)

    def _best_between(
        self, options: Ints, abstain: Floats | None, tol: Floats
    ) -> tuple[Floats, Floats]:
        """The probabilities (options × rows) between which nothing beats each option."""
        count, rows = len(self.base), np.arange(len(tol))
        base, slopes = np.zeros((2, count + (abstain is not None), len(rows)))
        base[:count], slopes[:count] = self.base, self.slopes
        if abstain is not None:
            base[count] = abstain
        start, slope = base[options, rows][:, None], slopes[options, rows][:, None]
        # Acting wins a tie with abstaining.
        allowed = np.where(options == count, np.nextafter(-tol, -1), tol)[:, None]
        itself = options[:, None] == np.arange(len(base))[:, None]
        room, rise = np.where(itself, 0, base - start + allowed), slope - slopes
        low = np.where(rise < 0, room / rise, np.where((rise == 0) & (room < 0), np.inf, -np.inf))
        return low.max(axis=1), np.where(rise > 0, room / rise, np.inf).min(axis=1)


def _is_between(p: Floats, low: Floats, high: Floats) -> Bools:
    """Whether p (draws × rows) lies from ``low`` to ``high``. One pass serves a half-line."""
    only_high = low == -np.inf
    inside = p >= np.where(only_high, np.nextafter(high, np.inf), low)
    if only_high.any():
        inside ^= only_high
    if (~only_high & (high < np.inf)).any():
        inside &= p <= high
    return inside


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

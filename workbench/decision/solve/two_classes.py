"""Decision uncertainty for two classes, where an expected loss is linear in one probability.

The work then doesn't grow with the number of actions. On many rows, each block's draws are also
reduced to a few sums at once, so that the rest of the work is done on many blocks together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from typing import Self, cast

import numpy as np

from workbench.core.arrays import Bools, Floats, Ints
from workbench.decision.losses.risk_measures import NEUTRAL
from workbench.decision.solve.evaluators import ActionScores, ClassEvaluator, LossByDraw
from workbench.decision.solve.problem import DecisionProblem
from workbench.decision.solve.rounding import RoundedBlock, suits_single_precision
from workbench.decision.solve.uncertainty import DecisionUncertainty, mean_with_variance
from workbench.distributions.conditional import BinaryDistribution
from workbench.parallel.threads import available_cores
from workbench.parallel.wide_blocks import FEWEST_WIDE_DRAWS, WIDE_BLOCK_CELLS
from workbench.predictive.blocks import (
    ModelComponent,
    ModelDraws,
    RowBlock,
    cut_into_blocks,
    spaced_draws,
)
from workbench.predictive.predictive import Predictive

_MOST_REDONE = 0.3  # As measured: past this share of rows done twice, single precision is slower.
_LONGEST_RUN = 16  # In blocks. As measured, the work for each run is then a few percent of all.


@dataclass(frozen=True, eq=False)
class TwoClassUncertainty(DecisionUncertainty):
    """The models hold the second class's probability as their only values.

    Attributes:
        base: Each action's expected loss where that probability is 0: actions × rows (or 1).
        slopes: How much it rises with the probability.
    """

    base: Floats
    slopes: Floats

    @classmethod
    def of(cls, scores: ActionScores, components: Sequence[ModelComponent]) -> Self | None:
        """That of some scores, or None unless each is a finite line in one probability."""
        evaluator, block, values = scores.evaluator, scores.evaluator.block, scores.values
        binary = all(isinstance(dist, BinaryDistribution) for dist in block.dists)
        if not (binary and isinstance(evaluator, ClassEvaluator) and evaluator.risk is NEUTRAL):
            return None
        costs = evaluator.costs(scores.actions)
        if values.objective is not values.expected:  # They differ by any prices.
            costs = costs + (values.objective - values.expected)[..., None]
        if not np.isfinite(costs).all():
            return None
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
        return _chances(self.block, self.best_between(options, abstain, tol))

    def mcse(self, contrast: Floats) -> Floats:
        """The probability's own Monte Carlo error, times the contrast's derivative in it."""
        return np.asarray(np.abs((contrast * self.slopes).sum(axis=0)) * self._probability_mcse)

    @cached_property
    def _probability_mcse(self) -> Floats:
        return self.mcse_of_mean(model.values[0] for model in self.models)

    def best_between(self, options: Ints, abstain: Floats | None, tol: Floats) -> Floats:
        """The two probabilities between which nothing beats each option: 2 × options × rows."""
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
        return np.array([low.max(axis=1), np.where(rise > 0, room / rise, np.inf).min(axis=1)])


@dataclass(frozen=True, eq=False)
class DrawSummary:
    """All that a decision needs of some rows' draws. Each array has the rows last.

    Attributes:
        means: Each model's mean probability of the second class.
        variances: Their Monte Carlo variances.
        first: The action that was taken for the first option.
        chances: Each option's ``p_best``.
        kept: For limits, some draws of each model in turn, and then the weights of those.
    """

    means: Floats
    variances: Floats
    first: Ints
    chances: Floats
    kept: Floats


@dataclass(frozen=True, eq=False)
class SummarisedUncertainty(TwoClassUncertainty):
    """The same from a ``summary``. ``again`` makes one for other actions as the first option."""

    summary: DrawSummary
    again: Callable[[Ints], DrawSummary]

    def p_best(self, options: Ints, abstain: Floats | None, tol: Floats) -> Floats:
        """As it was counted, unless a tie was since broken another way."""
        same = np.array_equal(options[0], self.summary.first)
        return (self.summary if same else self.again(options[0])).chances

    @cached_property
    def _probability_mcse(self) -> Floats:
        return self.mix_errors(self.summary.variances)


def runs_of_blocks(problem: DecisionProblem, kept: int) -> list[tuple[Ints, ...]]:
    """The wide blocks that ``summarise`` should take together, or none if it doesn't apply.

    ``kept`` is the number of draws that each row keeps for limits.
    """
    predictive, actions = problem.on_loss_scale, len(problem.bound.actions or ())
    components, rows = predictive.components, len(predictive)
    draws = max(component.draws for component in components)
    if problem.risk is not NEUTRAL or predictive.by_action or len(predictive.classes or ()) != 2:
        return []
    if draws < FEWEST_WIDE_DRAWS or rows * draws < 2 * WIDE_BLOCK_CELLS or actions**2 > draws / 4:
        return []
    with np.errstate(all="ignore"):
        dists = predictive.block(np.zeros(1, int)).dists
    if not all(isinstance(dist, BinaryDistribution) for dist in dists):
        return []
    blocks = list(cut_into_blocks(components, rows, 2, 1, wide=True))
    # A run's own arrays stay within a block's size, and each core gets a few runs.
    most = min(draws // (4 * (kept + actions**2)), len(blocks) // (4 * available_cores()))
    return list(batched(blocks, int(np.clip(most, 1, _LONGEST_RUN))))


def summarise(
    predictive: Predictive,
    blocks: Sequence[Ints],
    score: Callable[[RowBlock], ActionScores],
    abstain: Floats | None,
    capped: list[int],
    draws: Sequence[int],
) -> tuple[ActionScores, SummarisedUncertainty] | None:
    """Score the rows of some blocks together, or give None as ``TwoClassUncertainty.of`` does.

    The other arguments are those of ``option_table``, for these rows.
    """
    rows, components = np.concatenate(blocks), predictive.components

    def score_at(means: Floats) -> ActionScores:
        parts = tuple(ModelDraws(BinaryDistribution(p[None])) for p in means)
        return score(RowBlock(rows, parts, predictive.shares(rows)))

    # The lines are the same at any probability, and so is the size of their rounding error.
    even = score_at(np.full((len(components), len(rows)), 0.5))
    if (lines := TwoClassUncertainty.of(even, components)) is None:
        return None
    count, each = len(lines.base), np.arange(len(rows))
    every = np.arange(count + (abstain is not None))[:, None]
    ends = lines.best_between(every, abstain, even.values.tolerance.min(axis=0))
    free, slopes = np.array(np.broadcast_arrays(lines.base, lines.slopes, each)[:2])
    free[capped] = np.inf
    options = np.array([0, *capped, *every[count:, 0]]).repeat(len(rows)).reshape(-1, len(rows))

    def summarise_block(at: Ints, first: Ints | None, single: bool) -> tuple[Floats, ...]:
        """The summary of the rows at some places among these, and which need double precision."""
        rounded = RoundedBlock.of(predictive, rows[at], single)
        block, own = rounded.block, options[:, at]
        values = [dist.p_second for dist in block.dists]
        moments = np.array(list(map(mean_with_variance, values, block.parts, components)), float)
        means, variances = rounded.centres + moments[:, 0], moments[:, 1]
        objectives = free[:, at] + slopes[:, at] * block.average_models(means)
        own[0] = objectives.argmin(axis=0) if first is None else first[at]
        chances = _chances(block, ends[:, own, at], rounded.centres)
        doubtful = rounded.is_doubtful(means, variances, ends[..., at])
        return means, variances, own[0], chances, _kept(block, draws), doubtful

    def summarise_blocks(first: Ints | None) -> DrawSummary:
        # Under limits, rows that are alike must tie exactly.
        single, found = not capped and not draws and suits_single_precision(predictive), []
        starts = np.cumsum(list(map(len, blocks)))[:-1]
        for at in np.split(each, starts[1::2] if single else starts):  # Twice the rows now fit.
            found.append(summarise_block(at, first, single))
            single &= bool(found[-1][-1].mean() < _MOST_REDONE)
        *fields, doubtful = (np.concatenate(x, axis=-1) for x in zip(*found, strict=True))
        for at in map(np.array, batched(each[doubtful], len(blocks[0]))):
            for field, exact in zip(fields, summarise_block(at, first, False), strict=False):
                field[..., at] = exact
        return DrawSummary(*fields)

    summary = summarise_blocks(None)
    scores = score_at(summary.means)
    whole = cast(TwoClassUncertainty, TwoClassUncertainty.of(scores, components))
    models = whole.models
    if draws:
        kept = np.split(summary.kept, np.cumsum(draws)[:-1], axis=1)
        models = [
            replace(model, part=ModelDraws(BinaryDistribution(p), weights), values=p[None])
            for model, (p, weights) in zip(models, kept, strict=True)
        ]
    parts = whole.block, components, models, whole.base, whole.slopes
    return scores, SummarisedUncertainty(*parts, summary, summarise_blocks)


def _kept(block: RowBlock, draws: Sequence[int]) -> Floats:
    """So many draws of each model in turn, and their weights: 2 × draws × rows."""
    kept, start = np.ones((2, sum(draws), len(block.rows))), 0
    for part, dist, count in zip(block.parts, block.dists, draws, strict=False):
        some, span = spaced_draws(dist.shape[0], count), slice(start, start := start + count)
        kept[0, span] = dist.p_second[some]
        if part.weights is not None:
            kept[1, span] = part.weights[some]
    return kept


def _chances(block: RowBlock, ends: Floats, centres: Floats | None = None) -> Floats:
    """The posterior probability of lying between each option's ``ends``: options × rows.

    ``centres`` are what was subtracted from each model's probabilities.
    """
    by_model = []
    for i, (part, dist) in enumerate(zip(block.parts, block.dists, strict=True)):
        pairs = (ends if centres is None else ends - centres[i]).swapaxes(0, 1)
        by_model.append(np.array([part.average(_is_between(dist.p_second, *x)) for x in pairs]).T)
    return np.minimum(block.average_models(by_model).T, 1)


def _is_between(p: Floats, low: Floats, high: Floats) -> Bools:
    """Whether p (draws × rows) lies from ``low`` to ``high``. One pass serves a half-line."""
    only_high, low, high = low == -np.inf, low.astype(p.dtype), high.astype(p.dtype)
    inside = p >= np.where(only_high, np.nextafter(high, np.inf), low)
    inside ^= only_high
    if (~only_high & (high < np.inf)).any():
        inside &= p <= high
    return inside

"""Findings for a mean loss over draws, which is finite even where the true one is not."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from workbench.core.arrays import Bools, Floats
from workbench.core.findings import Finding
from workbench.decision.losses.convex import ConvexLoss, LinexLoss
from workbench.decision.losses.linear import LinearLoss
from workbench.decision.losses.risk_measures import NEUTRAL, EntropicRisk
from workbench.decision.solve.evaluators import ActionScores, LossEvaluator
from workbench.decision.solve.paired import PairedEvaluator
from workbench.distributions.derived import SimulatedOutcomes
from workbench.numerics.sampling_error import effective_terms
from workbench.predictive.summaries import mean_rests_on_few_draws

# A judgement: fewer outcomes than this are more likely a list of scenarios than a sample.
_LEAST_DRAWS = 100
# The usual rule of thumb for trusting a standard error, and a judgement of the least tail sample.
_FEW_EFFECTIVE, _FEW_BEYOND = 30, 3
SIMULATED = Finding(
    "simulated-outcomes",
    "warning",
    "The likelihood has no cdf, and its density is too rough to tabulate, so one outcome was "
    "simulated for each draw. The error may exceed mcse. Take more draws, or give it a logcdf.",
)
RARE_DRAWS = Finding(
    "rests-on-few-draws",
    "warning",
    "The loss is set by a handful of the draws, so its true value may be far larger, or infinite, "
    "and mcse is no guide. Use a loss that grows more slowly, or a milder risk measure. Otherwise "
    "simulate more outcomes, or narrow the model's priors.",
)


def rests_on_few_draws(scores: ActionScores) -> Bools:
    """Whether each row's least objective depends on only a handful of draws."""
    evaluator, few = scores.evaluator, np.zeros(len(scores.unsolved), bool)
    if isinstance(evaluator, PairedEvaluator):
        by_action = np.stack([rests_on_few_draws(own) for own in evaluator.by_action])
        return np.asarray(by_action[scores.best[0], np.arange(len(few))])
    if isinstance(evaluator.bound.loss, ConvexLoss | LinearLoss):  # They grow without limit.
        few |= mean_rests_on_few_draws(evaluator.block)
    for part, share in zip(evaluator.block.parts, evaluator.block.shares, strict=True):
        if not isinstance(part.dist, SimulatedOutcomes) or part.dist.shape[0] < _LEAST_DRAWS:
            continue
        action, least = scores.best
        losses = evaluator.bound.value(action[:, None], part.dist.value.T)
        weights = 1.0 if part.weights is None else part.weights.T
        sizes = [effective_terms(x * weights) for x in _summands(evaluator, losses, part.dist)]
        doubtful = np.fmin.reduce(sizes) < min(_FEW_EFFECTIVE, losses.shape[1] / 20)
        if evaluator.risk is not NEUTRAL and len(evaluator.block.parts) == 1:
            beyond = (losses >= (least - 1e-9 * np.abs(least))[:, None]) & (weights > 0)
            doubtful |= beyond.sum(axis=1) < _FEW_BEYOND
        few |= doubtful & (share > 0)
    return few


def _summands(
    evaluator: LossEvaluator, losses: Floats, dist: SimulatedOutcomes
) -> Iterator[Floats]:
    """The terms (rows × draws) of each Monte Carlo sum that the decision depends on."""
    yield np.abs(losses - np.median(losses[:, :: losses.shape[1] // 25], axis=1, keepdims=True))
    if isinstance(evaluator.risk, EntropicRisk):
        yield special.softmax(evaluator.risk.arguments[0] * losses, axis=1)
    if isinstance(evaluator.bound.loss, LinexLoss):
        yield special.softmax(-evaluator.bound.parameters[0] * dist.value.T, axis=1)

"""For each row, the few options that the final decision can fall on, and what each would cost.

The options are, in order: the best action that has no cap and uses no budget, each other action,
and abstaining. Only these are kept, so memory doesn't grow with the number of free actions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from workbench.core.arrays import Bools, Floats, Ints
from workbench.decision.losses.costs import take_rows
from workbench.decision.losses.risk_measures import NEUTRAL
from workbench.decision.solve.evaluators import NEIGHBOURS, ActionScores, ClassEvaluator
from workbench.decision.solve.problem import DecisionProblem
from workbench.decision.solve.rare_draws import rests_on_few_draws
from workbench.decision.solve.uncertainty import DecisionUncertainty, TwoClassUncertainty
from workbench.decision.solve.under_caps import CostsByDraw, block_costs
from workbench.distributions.conditional import BinaryDistribution
from workbench.predictive.blocks import RowBlock


@dataclass(frozen=True, eq=False)
class OptionTable:
    """Every row's options. The arrays down to ``p_best`` are options × rows, the rest by row.

    Attributes:
        action: A position in the set of actions, with abstaining last, or else a number.
        runner_up: The position of the best other action, or −1 where there is none.
        expected: The expected loss.
        objective: The risk measure of the loss.
        margin: How much larger the runner-up's objective is.
        mcse: The Monte Carlo error of the margin.
        p_best: The posterior probability that the option is the best one.
        action_mcse: The Monte Carlo error of a numeric action.
        disagree: Whether the averaged models would choose differently.
        unsolved: Whether the row has no best action.
        infinite: Whether some action's expected loss is infinite.
        simulated: Whether outcomes were simulated, for want of a usable density or cdf.
        few_draws: Whether the best action's loss rests on a handful of simulated outcomes.
    """

    action: Floats
    runner_up: Ints
    expected: Floats
    objective: Floats
    margin: Floats
    mcse: Floats
    p_best: Floats
    action_mcse: Floats
    disagree: Bools
    unsolved: Bools
    infinite: Bools
    simulated: Bools
    few_draws: Bools


def option_table(
    problem: DecisionProblem,
    abstain: Floats | None,
    capped: list[int],
    draws: Sequence[int] = (),
    *,
    errors: bool = True,
    score: Callable[[RowBlock], ActionScores] | None = None,
) -> tuple[OptionTable, CostsByDraw | None]:
    """Evaluate every row's options. ``capped`` holds the positions of the actions with a limit.

    Given a number of ``draws`` for each model, the options' costs under those are kept too. Without
    ``errors`` the margins get no mcse. ``score`` takes the place of ``problem.score_actions``.
    """

    def work(block: RowBlock) -> dict[str, Any]:
        cost = None if abstain is None else take_rows(abstain, block.rows)
        scores = (score or problem.score_actions)(block)
        return _block_options(problem, scores, cost, capped, draws, errors)

    arrays: dict[str, Any] = {}
    for rows, part in problem.by_block(work):
        place = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows
        for name, values in zip(part, map(np.asarray, part.values()), strict=True):
            if name not in arrays:
                arrays[name] = np.empty((*values.shape[:-1], len(problem.predictive)), values.dtype)
            arrays[name][..., place] = values
    kept = {field.name: arrays.pop(field.name) for field in fields(CostsByDraw) if draws}
    return OptionTable(**arrays), CostsByDraw(**kept) if draws else None


def options_at(problem: DecisionProblem, options: OptionTable, actions: Floats) -> OptionTable:
    """Put other numbers in the first option. What was known of its uncertainty no longer holds."""
    action, expected, objective = (
        x.astype(float) for x in (options.action, options.expected, options.objective)
    )
    action[0] = actions
    for rows, values in problem.by_block(
        lambda block: problem.evaluator(block).objectives(actions[None, block.rows])
    ):
        expected[0, rows], objective[0, rows] = values.expected[0], values.objective[0]
    unknown = np.full(action.shape, np.nan)
    return replace(
        options, action=action, expected=expected, objective=objective,
        margin=unknown, mcse=unknown, p_best=unknown, action_mcse=unknown[0],
    )  # fmt: skip


def with_first_option(options: OptionTable, limited: OptionTable) -> OptionTable:
    """As ``limited``, with the first of ``options`` put in as its second option."""
    by_option = (field.name for field in fields(options) if getattr(options, field.name).ndim == 2)
    arrays = {x: np.insert(getattr(limited, x), 1, getattr(options, x)[0], 0) for x in by_option}
    return replace(limited, **arrays)


def _block_options(
    problem: DecisionProblem,
    scores: ActionScores,
    abstain: Floats | None,
    capped: list[int],
    draws: Sequence[int],
    errors: bool,
) -> dict[str, Any]:
    """The fields of an ``OptionTable`` for one block of rows."""
    expected, objective = scores.values.expected, scores.values.objective.copy()
    count, rows = objective.shape
    if abstain is not None:
        cost = np.broadcast_to(abstain, rows)
        expected, objective = np.vstack([expected, cost]), np.vstack([objective, cost])
    # An action that misses the least objective only by rounding ties with it.
    least = objective.min(axis=0)
    np.copyto(objective[:count], least, where=objective[:count] - scores.values.tolerance <= least)
    uncapped = objective[:count].copy() if capped else objective[:count]
    uncapped[capped] = np.inf
    fixed = capped + [count] * (abstain is not None)
    options, each = np.empty((1 + len(fixed), rows), int), np.arange(rows)
    options[0], options[1:].T[:] = uncapped.argmin(axis=0), fixed
    own = objective[options, each]
    own[0] = uncapped[options[0], each]
    best = objective.argmin(axis=0) if fixed else options[0]
    rivals = np.where(options == best, _runner_up(objective, best), best)
    listed = problem.bound.actions is not None
    return {
        "action": options if listed else np.where(options == count, np.nan, scores.actions[0]),
        "runner_up": rivals,
        "expected": expected[options, each],
        "objective": own,
        "margin": np.where(rivals < 0, np.nan, objective[rivals, each] - own),
        "unsolved": scores.unsolved,
        "infinite": ~np.isfinite(scores.values.expected).all(axis=0),
        "simulated": scores.evaluator.simulated,
        "few_draws": rests_on_few_draws(scores),
    } | _uncertainty_fields(problem, scores, abstain, (options, rivals), capped, draws, errors)


def _runner_up(objective: Floats, option: Ints) -> Ints:
    """The position of each row's best action other than ``option``, or −1 if it stands alone."""
    if len(objective) == 1:
        return np.full(len(option), -1)
    others = objective.copy()
    others[option, np.arange(len(option))] = np.inf
    rival = others.argmin(axis=0)
    return np.where(rival == option, 1, rival)


def _uncertainty_fields(
    problem: DecisionProblem,
    scores: ActionScores,
    cost: Floats | None,
    choices: tuple[Ints, Ints],
    capped: list[int],
    draws: Sequence[int],
    errors: bool,
) -> dict[str, Any]:
    """The fields that describe decision uncertainty.

    ``cost`` is that of abstaining, and ``choices`` holds the options and their runners-up.
    """
    block, exact, (options, rivals) = scores.evaluator.block, scores.values.objective, choices
    p_best = np.full(options.shape, np.nan)
    if len(block.parts) == 1 and block.dists[0].shape[0] == 1 and not draws:
        mcse = np.where(rivals < 0, np.nan, 0.0)
        return {"mcse": mcse, "p_best": p_best, "action_mcse": 0.0, "disagree": False}
    continuous = problem.bound.actions is None and len(scores.actions) == 1
    uncertainty, action_mcse, apart = _uncertainty(problem, scores, continuous)
    tolerance, place = scores.values.tolerance.min(axis=0), np.arange(len(exact))[:, None]
    contrasts = (1.0 * (place == a) - (place == b) for a, b in zip(options, rivals, strict=True))
    simulated = any(getattr(dist, "support", "") == "atoms" for dist in block.dists)
    if not (simulated or (continuous and cost is None)):
        p_best = uncertainty.p_best(options, cost, tolerance)
    by_draw = block_costs(uncertainty, draws, options[0], capped, cost, tolerance) if draws else {}
    if draws:  # Models that disagree about a number don't keep the same action.
        by_draw["keeps_action"][-len(draws) :] &= np.logical_not(apart)
    mcse = np.array([uncertainty.mcse(c) for c in contrasts]) if errors else np.full(1, np.nan)
    return by_draw | {
        "mcse": np.where(rivals < 0, np.nan, mcse),
        "p_best": np.where(np.isfinite(exact.min(axis=0)), p_best, np.nan),
        "action_mcse": action_mcse,
        "disagree": uncertainty.disagree(cost, tolerance) | apart,
    }


def _uncertainty(
    problem: DecisionProblem, scores: ActionScores, continuous: bool
) -> tuple[DecisionUncertainty, Any, Any]:
    """The actions' losses by draw. For a number, also its mcse and whether models disagree."""
    evaluator, actions, components = (
        scores.evaluator,
        scores.actions,
        problem.on_loss_scale.components,
    )
    binary = all(isinstance(dist, BinaryDistribution) for dist in evaluator.block.dists)
    if binary and isinstance(evaluator, ClassEvaluator) and problem.risk is NEUTRAL:
        costs = evaluator.costs(actions)
        if scores.values.objective is not scores.values.expected:  # They differ by any prices.
            costs = costs + (scores.values.objective - scores.values.expected)[..., None]
        if np.isfinite(costs).all():
            return TwoClassUncertainty.from_costs(evaluator.block, components, costs), np.nan, False
    if continuous:
        step = problem.action_step(evaluator.block)
        if evaluator.bound.limits:
            (low, high), action = evaluator.bound.limits, actions[0]
            room = np.minimum(action - low, high - action)
            step = np.minimum(np.minimum(step, (high - low) / 50), room)
        actions = actions + step * NEIGHBOURS
    models, rough = evaluator.by_draw(actions)
    uncertainty = DecisionUncertainty(evaluator.block, components, models)
    mcse, apart = uncertainty.numeric_action_error(rough, step) if continuous else (np.nan, False)
    return uncertainty.recentre(rough, scores.values.objective), mcse, apart

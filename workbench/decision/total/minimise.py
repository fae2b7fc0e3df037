"""The actions that minimise the CVaR of a batch's total loss."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from workbench.core.arrays import Bools, Floats
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, Findings
from workbench.core.seeds import derive_seed
from workbench.decision.allocation.caps import meet_caps
from workbench.decision.limits.batch_limits import BatchLimits
from workbench.decision.limits.budget import BUDGET
from workbench.decision.limits.capacity import allocate
from workbench.decision.limits.multiplier import pick, require_budget
from workbench.decision.losses.risk_measures import TotalCVaR
from workbench.decision.solve.options import options_at
from workbench.decision.solve.solution import ACTS, COST, Solution
from workbench.decision.total.batch import Candidates, ScenarioBatch, candidates
from workbench.decision.total.cutting_planes import PlanSearch
from workbench.decision.total.distribution import plan_scenarios
from workbench.decision.total.scenarios import Scenarios, default_draws
from workbench.decision.total.spread import spread_of_total
from workbench.display.numbers import format_number
from workbench.numerics.sampling_error import effective_terms
from workbench.parallel.threads import one_blas_thread

# Ceilings on time and memory (800 MB).
_MOST_ROWS, _MOST_CHOICES, _MOST_OUTCOMES = 5_000, 50_000, 10**8
# Gaps, as shares of the total's sd: the solver's own precision, and about the Monte Carlo error of
# a simulated CVaR.
_EXACT, _NOISE = 1e-6, 0.02


def minimise_total(
    solution: Solution, risk: TotalCVaR, labels: Sequence[Hashable], limits: BatchLimits
) -> tuple[Solution, Findings]:
    """Move from the risk-neutral ``solution``, which ignores the ``limits``, to the best plan."""
    problem, (level,) = solution.problem, risk.arguments
    count = default_draws(len(problem.predictive), level)
    scenarios = Scenarios.draw(problem, count, derive_seed(problem.predictive.seed, "plan"))
    allowed = _allowed_options(solution, scenarios, level)
    meet_caps(solution, labels, limits.caps)
    batch = ScenarioBatch.hold(solution, limits, level, scenarios)
    solution = replace(solution, problem=replace(problem, risk=risk))
    with np.errstate(all="ignore"), one_blas_thread():
        neutral, search = _search(batch, allowed)
        plan, value, prices = search.plan, search.value, search.prices
        findings, neutral_value = _few_scenarios(batch), batch.cvar(neutral)
        if not scenarios.supplied:
            fresh = plan_scenarios(solution, None, None)
            batch = ScenarioBatch.hold(batch.solution, limits, level, fresh)
            differs = (plan != neutral).any()
            if differs and batch.fits(neutral) and batch.cvar(neutral) <= batch.cvar(plan):
                plan, value, prices = neutral, neutral_value, 0 * prices
                findings = [_neutral_kept(len(fresh.weights))]
        planned = replace(_with_plan(batch, plan), problem=solution.problem)
        findings += spread_of_total(planned, batch.scenarios, batch.totals(plan))[1]
    gap = float(value - search.bound) if value - search.bound > _EXACT * search.scale else 0.0
    if search.value - search.bound > search.scale * (_EXACT if scenarios.supplied else _NOISE):
        findings.append(_unproved(gap, value))
    worth = dict.fromkeys(solution.shadow_prices, np.nan)
    if limits.uses is not None:
        worth[BUDGET] = float(prices[-1])
    return replace(planned, gap=gap, shadow_prices=worth), (*scenarios.findings, *findings)


def _allowed_options(solution: Solution, scenarios: Scenarios, level: float) -> Bools:
    """Options × rows: those that a plan may use. Refuses what can't be solved."""
    allowed, index = np.isfinite(solution.allowed_costs()), solution.problem.predictive.index
    outcomes = len(scenarios.draws) * len(index) * len(scenarios.weights)
    if len(index) > _MOST_ROWS or allowed.sum() > _MOST_CHOICES or outcomes > _MOST_OUTCOMES:
        raise WorkbenchError(
            f"The total's CVaR is minimised for at most {_MOST_ROWS:,} rows, {_MOST_CHOICES:,} "
            f"rows × actions and {_MOST_OUTCOMES:,} drawn outcomes. This has {len(index):,}, "
            f"{allowed.sum():,} and {outcomes:,}. Decide smaller batches, or use no risk measure "
            "and look at total()."
        )
    if (stuck := ~allowed.any(axis=0)).any():
        raise WorkbenchError(
            f"Every action has an infinite expected loss in the rows {listing(index[stuck])}, so "
            "the total's CVaR is infinite whatever is done. Use a loss that is capped, or a "
            "likelihood with lighter tails."
        )
    if not scenarios.supplied and round((1 - level) * len(scenarios.weights)) < 10:
        raise WorkbenchError(
            f"At the level {level:g}, fewer than 10 of the {len(scenarios.weights):,} scenarios "
            "would set the total's CVaR. Lower the level."
        )
    return allowed


def _search(batch: ScenarioBatch, allowed: Bools) -> tuple[Candidates, PlanSearch]:
    """The risk-neutral plan, and a finished search that has found a plan."""
    solution, (option, row) = batch.solution, np.nonzero(allowed)
    options = candidates(row, option, solution.options.action[option, row])
    neutral = candidates(np.arange(batch.rows), solution.chosen_option, solution.chosen("action"))
    if batch.any_number:
        options["action"] = np.where(option == 0, batch.action_range[0, row], 0)
        within = neutral["action"].clip(*batch.action_range)
        neutral["action"] = np.where(neutral["option"] == 0, within, 0)
    _require_feasible(batch, options)
    totals, weights = batch.totals(neutral), batch.scenarios.weights
    # The floor is for a plan that has no risk, such as abstaining everywhere.
    size = np.abs(solution.options.expected[allowed]).mean()
    scale = max(np.sqrt(weights @ (totals - weights @ totals) ** 2), size / 100) or 1.0
    # A judgement: the more rows, the more of any further gain is fitted to the scenarios' noise.
    simulated = _NOISE * min(np.sqrt(batch.rows) / 30, 0.75)
    tolerance = scale * (_EXACT if batch.scenarios.supplied else simulated)
    search = PlanSearch(batch, options, neutral, scale, tolerance)
    search.run()
    if search.plan is None:
        raise WorkbenchError(
            "No plan was found that keeps to the limits and has a finite CVaR. Loosen the limits, "
            "or use a loss that grows more slowly."
        )
    return neutral, search


def _require_feasible(batch: ScenarioBatch, options: Candidates) -> None:
    """Refuse a budget that even the plan that uses the least can't keep to."""
    if (limits := batch.limits).uses is not None:
        uses = np.full(limits.uses.shape, np.inf)
        uses[options["option"], options["row"]] = batch.usage(options)[-1]
        cheapest = allocate(uses, limits.caps, uses.argmin(axis=0))
        assert cheapest is not None
        require_budget(pick(uses, cheapest), limits.total)


def _with_plan(batch: ScenarioBatch, plan: Candidates) -> Solution:
    """The solution under a plan. An option's objective is its mean loss in the plan's tail."""
    solution, chosen = batch.solution, plan["option"]
    options, abstains = solution.options, solution.abstain_cost is not None
    if batch.any_number:
        numbers = np.where(chosen == 0, plan["action"], options.action[0])
        options = options_at(solution.problem, options, numbers)
    option, row = np.nonzero(np.isfinite(options.objective))
    objective, unknown = (np.full(options.action.shape, x) for x in (np.inf, np.nan))
    every = candidates(row, option, options.action[option, row])
    objective[option, row] = batch.means(every, batch.tail(batch.totals(plan))[1][None])[0]
    acts = chosen < len(objective) - abstains
    options = replace(
        options, objective=objective, runner_up=_runners_up(options.action, objective, batch),
        margin=unknown, mcse=unknown, p_best=unknown, disagree=unknown[0],
    )  # fmt: skip
    return replace(
        solution,
        options=options,
        chosen_option=chosen,
        best_option=np.where(acts, chosen, solution.best_option),
        reason=np.where(acts, ACTS, np.maximum(solution.reason, COST)),
        caps=batch.limits.caps if batch.limits.caps.min() < batch.rows else None,
    )


def _runners_up(actions: Floats, objective: Floats, batch: ScenarioBatch) -> Floats:
    """For each option of a set of actions, the other action with the least objective."""
    if batch.any_number or len(objective) < 3:
        return batch.solution.options.runner_up
    first, second = 1 + np.argsort(objective[1:], axis=0, kind="stable")[:2]
    other = np.where(np.arange(len(objective))[:, None] == first, second, first)
    return np.take_along_axis(actions, other, axis=0)


def _few_scenarios(batch: ScenarioBatch) -> list[Finding]:
    """Warn where the tail has too few scenarios for the number of rows that are fitted to it."""
    weights = batch.scenarios.weights
    tail, needed = (1 - batch.level) * float(effective_terms(weights)), 10 * np.sqrt(batch.rows)
    # Fewer than 100 are more likely a list of scenarios than a sample.
    if len(weights) < 100 or round(tail) >= needed:
        return []
    effect = "They may do worse than risk-neutral ones. Lower the level, or decide fewer rows."
    if batch.scenarios.supplied:
        effect = "total() uses the same draws, so its CVaR is too low. Supply more draws."
    message = (
        f"The actions of {plural(batch.rows, 'row')} were fitted to the worst {tail:.0f} of "
        f"{len(weights):,} draws, where about {needed:.0f} are needed, and so partly follow their "
        f"noise. {effect}"
    )
    return [Finding("few-scenarios", "warning", message)]


def _neutral_kept(draws: int) -> Finding:
    message = (
        f"The actions with the least CVaR on {draws:,} scenarios did no better on fresh ones than "
        "the risk-neutral actions, which were kept. There is too little to gain for it to show."
    )
    return Finding("few-scenarios", "note", message)


def _unproved(gap: float, value: float) -> Finding:
    message = (
        f"These actions aren't proved to be the best. On the scenarios that chose them the total's "
        f"CVaR is {format_number(value)}, and no others could lower it by more than "
        f"{format_number(gap)}."
    )
    return Finding("total-gap", "note", message)

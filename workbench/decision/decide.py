"""``wb.decide``: from a predictive distribution and a loss to an action for each row."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.errors import WorkbenchError
from workbench.core.findings import Finding, Findings, gather
from workbench.decision.allocation.budgets import amount_used, apply_budget, gap_findings
from workbench.decision.allocation.caps import apply_caps
from workbench.decision.allocation.pricing import apply_prices
from workbench.decision.limits.batch_limits import BatchLimits
from workbench.decision.limits.budget import ABSTAIN, BUDGET, Budget, check_budget
from workbench.decision.limits.capacity import row_limits
from workbench.decision.limits.prices import Prices
from workbench.decision.losses.base import BoundLoss, Loss
from workbench.decision.losses.costs import Cost
from workbench.decision.losses.risk_measures import RiskMeasure, TotalCVaR
from workbench.decision.result import Decisions
from workbench.decision.solve.diagnostics import diagnose, require_best_action
from workbench.decision.solve.first_choice import abstention_cost, first_choices
from workbench.decision.solve.missing_inputs import MissingAbstentions
from workbench.decision.solve.options import option_table
from workbench.decision.solve.problem import DecisionProblem
from workbench.decision.solve.solution import Solution
from workbench.decision.solve.under_caps import CostsByDraw, draws_under_limits
from workbench.predictive.incomplete_rows import IncompleteRows
from workbench.predictive.predictive import Predictive

_MOST_CELLS = 2e7  # Actions × rows under a budget. So many take about 2 GB.
_FEW_OPTIONS = 16  # A ceiling on time: the work of every margin's mcse grows with its square.


def decide(
    predictive: Predictive | Mapping[Any, Predictive],
    loss: Loss,
    *,
    abstain: Cost | pd.Series | None = None,
    risk: RiskMeasure | None = None,
    capacity: Mapping[Any, float] | None = None,
    min_p_best: float | None = None,
    abstain_outside: bool = False,
    budget: Budget | None = None,
) -> Decisions:
    """The Bayes action for each row: the one with the least expected loss, E L(a, Y).

    Ties go to the first action, and acting wins a tie with abstaining.

    Args:
        predictive: The distribution of each row's outcome. Where the action changes the outcome,
            give one for each: ``{action: predictive}``.
        loss: What each action costs under each outcome, from ``wb.losses``.
        abstain: The cost of abstaining: a number, a ``wb.losses.column``, or one for each row.
        risk: A risk measure from ``wb.risk``, which is minimised in place of the mean.
        capacity: For an action or ``"abstain"``, its largest share of the rows (a float, rounded
            down) or count (an int). The batch's total is then minimised under these caps.
        min_p_best: Also abstain where the posterior probability that the best action is the
            best one, without any caps, lies below this.
        abstain_outside: Also abstain on rows outside the training range.
        budget: A total that the rows' actions share, from ``wb.budget``. The batch's total is then
            minimised within it and any caps.

    Returns:
        The decisions, whose ``table`` has each row's action, its expected loss and its uncertainty.

    Example:
        >>> p = wb.Predictive.from_probabilities([[0.9, 0.1], [0.55, 0.45]], ["no", "yes"])
        >>> wb.decide(p, wb.losses.zero_one(), abstain=0.3).table.action.tolist()
        ['no', 'abstain']
    """
    rules = DecisionRules(abstain, risk, capacity, min_p_best, abstain_outside, budget)
    return decide_rows(predictive, loss, rules)


@dataclass(frozen=True, eq=False)
class DecisionRules:
    """The options of ``wb.decide``, and any fixed ``prices`` that stand in for its limits."""

    abstain: Cost | pd.Series | None = None
    risk: RiskMeasure | None = None
    capacity: Mapping[Any, float] | None = None
    min_p_best: float | None = None
    abstain_outside: bool = False
    budget: Budget | None = None
    prices: Prices | None = None
    uncertainty: bool = True  # False leaves p_best and mcse NaN, for callers that read neither.


def decide_rows(
    predictive: Any, loss: Loss, rules: DecisionRules, *, actions_only: bool = False
) -> Decisions:
    """As ``decide``. With ``actions_only``, p_best is left NaN under limits, where it is costly."""
    batch = choose_alone(predictive, loss, rules, actions_only=actions_only)
    solution, limits, findings = batch.solution, batch.limits, batch.findings
    predictive = solution.problem.predictive
    if isinstance(rules.risk, TotalCVaR):
        from workbench.decision.total.minimise import minimise_total

        solution, of_plan = minimise_total(solution, rules.risk, batch.labels, limits)
        findings = [*findings, *of_plan]
    elif rules.prices is not None:
        solution = apply_prices(solution, rules.prices)
    elif limits.can_run_out:
        solution = apply_budget(solution, batch.labels, limits, batch.by_draw)
        findings = findings + gap_findings(solution)
    elif limits.caps.min() < len(predictive):
        solution = apply_caps(solution, batch.labels, limits.caps, batch.by_draw)
    if rules.budget is not None:
        solution = replace(solution, used=amount_used(solution, limits))
    if solution.missing is not None:
        solution = replace(solution, used=solution.used + float(solution.missing.uses.sum()))
    if np.isnan(solution.chosen("p_best")).all():
        findings = [finding for finding in findings if finding.code != "p-best-rough"]
    inherited = gather(predictive.findings, predictive.row_order_findings(rules.abstain))
    found = gather(inherited, findings, diagnose(solution))
    shown = dict(predictive.by_action) or predictive
    if predictive.incomplete and not predictive.by_action:
        shown = replace(predictive, incomplete=None)
    return Decisions(table=solution.table(), predictive=shown, solved=solution, findings=found)


@dataclass(frozen=True, eq=False)
class UnlimitedBatch:
    """Rows that have each made their first choice, and the limits that they have yet to meet.

    ``labels`` name the options after the first, and ``by_draw`` is for p_best under them.
    """

    solution: Solution
    labels: list[Hashable]
    limits: BatchLimits
    by_draw: CostsByDraw | None
    findings: list[Finding]


def choose_alone(
    predictive: Predictive, loss: Loss, rules: DecisionRules, *, actions_only: bool
) -> UnlimitedBatch:
    """Check the arguments, and evaluate every option that the limits could give a row."""
    of_total, budget = isinstance(rules.risk, TotalCVaR), check_budget(rules.budget)
    problem = DecisionProblem.from_arguments(predictive, loss, None if of_total else rules.risk)
    predictive, actions, rows = problem.predictive, problem.bound.actions, len(problem.predictive)
    cost = abstention_cost(problem, rules.abstain, rules.min_p_best, rules.abstain_outside)
    names = [*(actions or ()), *[ABSTAIN] * (cost is not None)]
    caps, left, missing, findings = _limits_left(rules, names, rows, predictive.incomplete)
    limited = [
        position
        for position, action in enumerate(actions or ())
        if of_total or action in caps or (budget and budget.is_used_by(action))
    ]
    if budget is not None:
        budget.check_actions(actions, cost is not None)
        _check_budget_size(len(limited), rows, caps)
    labels = [*(names[position] for position in limited), *[ABSTAIN] * (cost is not None)]
    limits = BatchLimits.over_options(labels, caps, left, predictive, listed=actions is not None)
    draws: list[int] = []
    several = sum(component.draws for component in predictive.components) > 1
    if several and not (actions_only or of_total):
        draws, notes = draws_under_limits(problem.on_loss_scale, limits)
        findings += notes
    errors = len(limited) <= _FEW_OPTIONS or not (budget or of_total)
    doubts = rules.uncertainty or rules.min_p_best is not None or bool(draws)
    options, by_draw = option_table(problem, cost, limited, draws, errors=errors, uncertain=doubts)
    require_best_action(predictive.index, options, cost is not None)
    solution = first_choices(problem, options, cost, rules.min_p_best, rules.abstain_outside)
    slack = dict.fromkeys([*caps, *[BUDGET] * (budget is not None)], 0.0)
    solution = replace(solution, budget=budget, shadow_prices=slack, missing=missing)
    return UnlimitedBatch(solution, labels, limits, by_draw, findings)


def abstain_on_all(
    rows: IncompleteRows, bound: BoundLoss, rules: DecisionRules, findings: Findings
) -> Decisions:
    """The decisions of a batch in which every row lacks an input."""
    names = [*(bound.actions or ()), *[ABSTAIN] * (rules.abstain is not None)]
    _, _, missing, _ = _limits_left(rules, names, 0, rows)
    assert missing is not None
    table, found = missing.table(bound, None), gather(findings, [rows.finding()])
    return Decisions(table=table, predictive=None, solved=None, findings=found)


def _limits_left(
    rules: DecisionRules, names: list[Hashable], rows: int, incomplete: IncompleteRows | None
) -> tuple[dict[Hashable, int], Budget | None, MissingAbstentions | None, list[Finding]]:
    """The caps and budget of the complete ``rows``. Shares are of the whole batch."""
    capacity = {} if rules.capacity is None else rules.capacity
    caps, findings = row_limits(capacity, names, rows + (incomplete.count if incomplete else 0))
    if incomplete is None:
        return caps, rules.budget, None, findings
    budget = rules.prices.budget if rules.prices else rules.budget
    missing = MissingAbstentions.of(incomplete, rules.abstain, budget)
    return missing.caps_left(caps), missing.budget_left(rules.budget), missing, findings


def _check_budget_size(actions: int, rows: int, caps: Mapping[Hashable, int]) -> None:
    if actions * rows > _MOST_CELLS:
        raise WorkbenchError(
            f"{actions:,} actions use the budget in each of {rows:,} rows, and actions × rows may "
            f"be at most {_MOST_CELLS:,.0f}. List fewer actions, or give the loss bounds= instead."
        )
    if BUDGET in caps:
        raise WorkbenchError(
            f"An action named {BUDGET!r} has a cap, so its shadow price could not be told from "
            "the budget's. Rename the action."
        )

"""Learn the prices that stand in for a batch's limits, and decide rows at those prices."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding
from workbench.decision.allocation.budgets import relax_limits, with_limited_actions
from workbench.decision.limits.batch_limits import BatchLimits
from workbench.decision.limits.budget import ABSTAIN, BUDGET
from workbench.decision.limits.multiplier import OptionsAtPrice, Relaxation, pick
from workbench.decision.limits.prices import Price, Prices
from workbench.decision.losses.risk_measures import NEUTRAL
from workbench.decision.solve.at_price import between, score_at_prices
from workbench.decision.solve.options import option_table
from workbench.decision.solve.solution import Solution
from workbench.numerics.roots import ROUNDING
from workbench.numerics.sampling_error import standard_error

# A price's first rise, as a share of the losses: above a search's error, and too small to matter.
_FIRST_RISE = 1e-7
_MOST_RISES = 200  # Each doubles, so no price that could do is out of reach.
_UNUSED_OF_NOTE = 0.02  # A judgement: the share of a limit whose loss is worth a note.
# A judgement: with an se of this share of a limit, the use may be half as much again.
_ROUGH = 0.25


def learn_prices(
    solution: Solution,
    labels: Sequence[Hashable],
    limits: BatchLimits,
    per_row: Mapping[Hashable, float],
) -> tuple[Prices, list[Finding]]:
    """The least prices at which these rows, each decided alone, keep to the limits.

    ``solution`` ignores the limits, and ``per_row`` has each as a share or an amount for a row.
    """
    options, _, relaxed = relax_limits(solution, labels, limits)
    found, used = _raise_until_met(options, limits, relaxed, list(per_row))
    if (missing := solution.missing) is not None:
        places = [np.full(missing.rows.count, label == ABSTAIN) for label in (None, *labels)]
        used = missing.rows.merge(used, np.vstack([*places, missing.uses]))
    rows, clusters = used.shape[1], solution.problem.predictive.batch_clusters
    by_limit, findings = {}, []
    for label, limit in per_row.items():
        is_budget = solution.budget is not None and label == BUDGET
        line = -1 if is_budget else labels.index(label) + 1
        se = standard_error(used[line], clusters)
        if limit and not (is_budget or used[line].any()):  # A fresh row may still outbid them all.
            se = 1 / rows
        by_limit[label] = Price(float(found[line]), limit, float(used[line].mean()), float(se))
        one_row = np.abs(used[line]).max() / rows if is_budget else 1 / rows
        name = "the budget" if is_budget else f"the cap on {label!r}"
        findings += _diagnose(name, by_limit[label], one_row)
    return Prices(by_limit, solution.budget, rows), findings


def apply_prices(solution: Solution, prices: Prices) -> Solution:
    """Decide each row alone, with the prices added to its options' objectives."""
    solution = replace(solution, budget=prices.budget)
    problem, cost, inputs = (
        solution.problem,
        solution.abstain_cost,
        solution.problem.predictive.inputs,
    )
    labels = [*(problem.bound.actions or [None]), *[ABSTAIN] * (cost is not None)]
    charges, count = prices.charges(labels, inputs), len(labels) - (cost is not None)
    bounded = between(problem) if solution.has_quantities else problem
    score = partial(score_at_prices, bounded, charges[:count])
    table, _ = option_table(bounded, None if cost is None else cost + charges[-1], [], score=score)
    chosen = np.where(solution.forced, 1, table.objective.argmin(axis=0))

    def by_option(amounts: Floats) -> Floats:
        amounts = np.broadcast_to(amounts, (len(labels), len(chosen)))
        listed = problem.bound.actions is not None
        acting = pick(amounts, table.action[0]) if listed else amounts[0] * table.action[0]
        return np.vstack([acting, amounts[count:]])

    expected = np.vstack([table.expected[:1], solution.options.expected[1:]])
    objective = np.vstack([(table.objective - by_option(charges))[:1], expected[1:]])
    table = replace(
        table, expected=expected, objective=expected if problem.risk is NEUTRAL else objective
    )
    used = 0.0
    if prices.budget is not None:
        used = float(pick(by_option(prices.budget.amounts(labels, inputs)), chosen).sum())
    fixed = {label: line.price for label, line in prices.by_limit.items()}
    moved = with_limited_actions(solution, table, chosen)
    return replace(moved, shadow_prices=fixed, charges=charges, used=used)


def _raise_until_met(
    options: OptionsAtPrice, limits: BatchLimits, relaxed: Relaxation, names: list[Hashable]
) -> tuple[Floats, Floats]:
    """Each option's price and then the budget's, and what each row uses of each at those prices.

    At the multipliers some rows are indifferent, and a rule for one row can't take just some of
    them. So the price of any limit that is exceeded rises, by ever more, until none is.
    """
    least = np.append(relaxed.cap_prices, relaxed.price)
    most = np.append(limits.caps, limits.total + ROUNDING * abs(limits.total))
    size = np.abs(relaxed.over.costs).mean() or 1.0
    scale = np.append(
        np.full(len(limits.caps), size), size / (np.abs(relaxed.over.uses).max() or 1)
    )
    first = _FIRST_RISE * np.maximum(least, scale)
    rise = np.where(least > 0, first, 0)
    for _ in range(_MOST_RISES):
        prices = least + rise
        costs, uses = options(float(prices[-1]))
        option = (costs + prices[-1] * uses + prices[:-1, None]).argmin(axis=0)
        used = np.vstack([option == np.arange(len(costs))[:, None], pick(uses, option)])
        if not (exceeded := used.sum(axis=1) > most).any():
            return prices, used
        rise = np.where(exceeded, np.maximum(2 * rise, first), rise)
    raise WorkbenchError(
        f"No fixed prices keep these rows within the limits on {listing(names)}: rows that are "
        "alike would have to get different actions. Leave an action free of every limit."
    )


def _diagnose(name: str, line: Price, one_row: float) -> list[Finding]:
    """Findings for a limit that its price leaves partly unused, or that few rows bear on."""
    if not (line.price and line.limit):
        return []
    findings, unused = [], line.limit - line.use
    if unused > max(_UNUSED_OF_NOTE * abs(line.limit), 2 * one_row):
        message = (
            f"The price leaves {unused / abs(line.limit):.0%} of {name} unused. Many rows tie at "
            "it, and taking them all would exceed the limit. A batch under the limit itself can "
            "take some of them."
        )
        findings.append(Finding("limit-left-unused", "note", message))
    if line.se > _ROUGH * abs(line.limit):
        message = (
            f"Few rows bear on the price of {name}, so the long-run use has a standard error of "
            f"{line.se / abs(line.limit):.0%} of the limit. Give priced() more rows: they need no "
            "outcomes."
        )
        findings.append(Finding("price-from-few-rows", "warning", message))
    return findings

"""A solution under a budget, with any caps."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding
from workbench.decision.allocation.caps import by_label, meet_caps, move_rows, restate_uncertainty
from workbench.decision.allocation.quantities import Quantities
from workbench.decision.allocation.quantity_search import allocate_quantities
from workbench.decision.limits.batch_limits import BatchLimits
from workbench.decision.limits.budget import BUDGET
from workbench.decision.limits.knapsack import solve_knapsack
from workbench.decision.limits.multiplier import (
    OptionsAtPrice,
    Relaxation,
    fits,
    pick,
    relax,
    usable_total,
)
from workbench.decision.solve.at_price import between, whole_orders
from workbench.decision.solve.options import OptionTable, options_at, with_first_option
from workbench.decision.solve.solution import Solution
from workbench.decision.solve.under_caps import CostsByDraw
from workbench.display.numbers import format_number

_GAP_OF_NOTE = 1e-3  # A judgement: a smaller share of the total is far below a model's own error.


def apply_budget(
    solution: Solution, labels: Sequence[Hashable], limits: BatchLimits, by_draw: CostsByDraw | None
) -> Solution:
    """Move from each row's first choice to the least total objective within the limits."""
    options, total, relaxed = relax_limits(solution, labels, limits)
    price = relaxed.price
    if isinstance(options, Quantities):
        quantity, chosen, gap, price = allocate_quantities(options, limits.caps, total, relaxed)
        table = options_at(solution.problem, solution.options, quantity)
        moved = with_limited_actions(solution, table, chosen)
    else:
        costs, uses = options(0.0)
        chosen, bound = solve_knapsack(costs, uses, limits.caps, total, relaxed)
        moved, gap = move_rows(solution, chosen), float(pick(costs, chosen).sum() - bound)
    require_finite_loss(moved, limits.total)
    again = partial(relax, options, total=total, first=relaxed.under.option)
    places = worth_of_a_place(again, limits.caps, total, relaxed)
    prices = {**by_label(solution, labels, places), BUDGET: price}
    moved = replace(moved, caps=limits.caps, gap=gap, shadow_prices=prices)
    return restate_uncertainty(moved, limits, by_draw)


def require_finite_loss(solution: Solution, total: float) -> None:
    """Refuse a budget that left some row an infinite loss."""
    if not np.isfinite(solution.chosen("objective")).all():
        raise WorkbenchError(
            f"The budget of {total:,.10g} can't be met at a finite loss. Raise it."
        )


def amount_used(solution: Solution, limits: BatchLimits) -> float:
    """How much of the budget the rows' actions take."""
    assert limits.uses is not None
    if solution.has_quantities:
        return float(np.nansum(solution.chosen("action") * limits.uses[0]))
    return float(pick(limits.uses, solution.chosen_option).sum())


def relax_limits(
    solution: Solution, labels: Sequence[Hashable], limits: BatchLimits
) -> tuple[OptionsAtPrice, float, Relaxation]:
    """The rows' options at any price, as much of the budget as can be used, and the multipliers."""
    first, options = meet_caps(solution, labels, limits.caps), options_at_price(solution, limits)
    total = 0.0 if limits.uses is None else limits.total
    in_steps = not isinstance(options, Quantities) or options.whole.all()
    usable = usable_total(limits.uses, total) if in_steps and limits.uses is not None else total
    return options, usable, relax(options, limits.caps, usable, first, asked=total)


def options_at_price(solution: Solution, limits: BatchLimits) -> OptionsAtPrice:
    """The rows' options at any price. A row that has none with a finite loss is refused."""
    costs = solution.allowed_costs()
    uses = np.zeros(costs.shape) if limits.uses is None else limits.uses
    options: OptionsAtPrice = lambda _: (costs, uses)  # noqa: E731
    if solution.has_quantities:
        whole = whole_orders(solution.problem, solution.options.action[0])
        options = Quantities(between(solution.problem), uses[0], costs, whole)
    if (bad := np.isinf(options(0.0)[0]).all(axis=0)).any():
        raise WorkbenchError(
            "Rows that share a limit are weighed against each other, but every action's loss is "
            f"infinite in the rows {listing(solution.problem.predictive.index[bad])}. Use a loss "
            "that is capped, or a likelihood with lighter tails."
        )
    return options


def with_limited_actions(solution: Solution, limited: OptionTable, chosen: Ints) -> Solution:
    """Give rows the ``chosen`` of two options: an action that the limits set, or abstaining.

    Their best actions with no limits stay on as another option, as they do under caps.
    """
    options, before = with_first_option(solution.options, limited), solution.chosen_option
    same = (limited.action[0] == solution.options.action[0]) & (before == 0)
    first = np.where(same, 0, before + 1)
    widened = replace(solution, options=options, chosen_option=first, best_option=0 * first + 1)
    return move_rows(widened, 2 * chosen)


def gap_findings(solution: Solution) -> list[Finding]:
    """A note if the actions may be noticeably worse than the best that the budget allows."""
    return describe_gap(solution.gap, solution.chosen("objective"))


def describe_gap(gap: float, objective: Floats) -> list[Finding]:
    """The same, from the gap and the terms of the total objective."""
    if gap <= _GAP_OF_NOTE * np.abs(objective).sum():
        return []
    message = (
        f"The actions keep to the budget, but are not proven to be the best that do. Their total "
        f"of {format_number(objective.sum())} is at most {format_number(gap)} above the "
        "least possible."
    )
    return [Finding("budget-gap", "note", message)]


def worth_of_a_place(
    relax_under: Callable[[Ints], Relaxation], caps: Ints, total: float, relaxed: Relaxation
) -> Floats:
    """The caps' multipliers overstate it if the budget runs out on the very row that a cap does."""
    prices = relaxed.cap_prices.copy()
    if fits(-relaxed.under.uses, -total):
        for option in np.flatnonzero(prices):
            wider = caps + (np.arange(len(caps)) == option)
            saved = relaxed.bound - relax_under(wider).bound
            prices[option] = np.clip(saved, 0, prices[option])
    return prices

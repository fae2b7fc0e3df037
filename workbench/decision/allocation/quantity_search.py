"""Numeric actions under a budget.

For a convex objective the multiplier alone solves it. Whole numbers, abstention or a loss that is
not convex can leave a gap, which a knapsack over some quantities for each row then narrows.
"""

from dataclasses import replace

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.decision.allocation.quantities import Quantities
from workbench.decision.limits.capacity import allocate
from workbench.decision.limits.knapsack import solve_knapsack
from workbench.decision.limits.multiplier import Relaxation, pick, relax
from workbench.decision.solve.at_price import between
from workbench.numerics.roots import ROUNDING

SEARCH_ERROR = 1e-7  # The share of an objective to which a search finds its least value.
_CELLS = 20_000  # A ceiling on time, for rows × the quantities that are tried in each.
_MOST_BRANCHES = 40  # Another: each branch needs the multiplier found again.


def allocate_quantities(
    rows: Quantities, caps: Ints, total: float, relaxed: Relaxation
) -> tuple[Floats, Ints, float, float]:
    """Each row's quantity and option, how far their total may be above the least, and the price."""
    quantity, option = _use_up(rows, total, relaxed), relaxed.under.option
    if relaxed.under is relaxed.over:
        return quantity, option, 0.0, 0.0
    cost, bound, price = rows.cost(quantity, option), relaxed.bound, relaxed.price
    error = (10 * ROUNDING if rows.whole.all() else SEARCH_ERROR) * np.abs(relaxed.over.costs).sum()
    if cost > bound + error:
        nearby, chosen, bound = _search_nearby(rows, caps, total, relaxed, quantity)
        if (found := rows.cost(nearby, chosen)) < cost:
            quantity, option, cost = nearby, chosen, found
        if rows.convex and not rows.whole.any():
            option, bound = _branch_on_abstaining(rows, caps, total, option, cost - error)
            settled = _with_options(rows, option, total)
            quantity, price = _use_up(rows, total, settled), settled.price
            cost = rows.cost(quantity, option)
    return quantity, option, cost - bound if cost > bound + 2 * error else 0.0, price


def bar_repeats(costs: Floats, tried: Floats) -> None:
    """Give an infinite cost to each quantity that its row has tried already."""
    for line in range(1, len(tried)):
        costs[line, (tried[:line] == tried[line]).any(axis=0)] = np.inf


def _use_up(rows: Quantities, total: float, relaxed: Relaxation) -> Floats:
    """Give what is left of the budget to the rows that are indifferent at its price, in order."""
    under, over = relaxed.under, relaxed.over
    least, most = rows.best_at(under.price)[0], rows.best_at(over.price)[0]
    wanted = np.where(under.option == 0, (most - least).clip(0) * rows.per_unit, 0)
    left = total - under.uses.sum() - (wanted.cumsum() - wanted)
    # A hair is held back from a row that takes the rest, lest rounding carry the sum past it.
    left += np.where(rows.whole, 1e-13, -1e-14) * abs(total)
    extra: Floats = left.clip(0, wanted) / np.where(wanted > 0, rows.per_unit, 1)
    return rows.rounded_down(np.where((left >= wanted) & (wanted > 0), most, least + extra))


def _search_nearby(
    rows: Quantities, caps: Ints, total: float, relaxed: Relaxation, start: Floats
) -> tuple[Floats, Ints, float]:
    """Solve a knapsack over counts near ``start``, or over a grid. Also give a lower bound."""
    low, high = rows.problem.bound.limits[0], rows.best_at(0.0)[0]
    reach = int(np.clip(_CELLS // (2 * len(start)), 2, 64))
    steps, spacing = np.arange(-reach, reach + 1)[:, None], (high - low) / (2 * reach)
    tried = np.where(rows.whole, start + steps, low + spacing * (steps + reach)).clip(low, high)
    ends = [rows.best_at(plan.price)[0] for plan in (relaxed.under, relaxed.over)]
    tried = rows.rounded_down(np.vstack([tried, start, *ends]))
    objectives = rows.objectives(tried)
    costs, uses = rows.options(tried, objectives)
    bar_repeats(costs, tried)
    places = np.append(np.full(len(tried), len(start)), caps[1:])
    among = relax(lambda _: (costs, uses), places, total, costs.argmin(axis=0))
    chosen, bound = solve_knapsack(costs, uses, places, total, among)
    quantity, option = pick(tried, chosen.clip(max=len(tried) - 1)), 1 * (chosen == len(tried))
    if not rows.whole.all():
        width = np.where(rows.whole, 0, np.inf if rows.convex else spacing)
        limits = np.maximum(quantity - width, low), np.minimum(quantity + width, high)
        near = Quantities(between(rows.problem, limits), rows.per_unit, rows.costs, rows.whole)
        return _use_up(near, total, _with_options(near, option, total)), option, relaxed.bound
    # By convexity, a count beyond those tried has a reduced cost no less than the last one's.
    priced, edges = objectives + relaxed.price * rows.per_unit * tried, [0, 2 * reach]
    beyond = np.stack([tried[0] > low, tried[2 * reach] < high]) & np.isfinite(rows.costs[0])
    left_out = (priced[edges][beyond] - np.tile(priced.min(axis=0), (2, 1))[beyond]).min(
        initial=np.inf
    )
    left_out = left_out if rows.convex or not beyond.any() else 0.0
    return quantity, option, max(relaxed.bound, min(bound, relaxed.bound + left_out))


def _with_options(rows: Quantities, option: Ints, total: float) -> Relaxation:
    """The multiplier, once it is settled which rows abstain."""
    costs = np.where(np.arange(len(rows.costs))[:, None] == option, rows.costs, np.inf)
    return relax(replace(rows, costs=costs), np.full(len(costs), len(option)), total, option)


def _branch_on_abstaining(
    rows: Quantities, caps: Ints, total: float, option: Ints, cost: float
) -> tuple[Ints, float]:
    """Branch and bound on the rows that the multiplier leaves between acting and abstaining.

    It gives the options of a plan that beats ``cost``, or else ``option``, and a lower bound.
    """

    def solve(costs: Floats) -> list[tuple[Relaxation, Floats]]:
        if (first := allocate(costs, caps, costs.argmin(axis=0))) is None:
            return []
        return [(relax(replace(rows, costs=costs), caps, total, first), costs)]

    branches = solve(rows.costs)
    for _ in range(min(_CELLS // (10 * len(option)), _MOST_BRANCHES)):
        branches.sort(key=lambda branch: -branch[0].bound)
        if not branches or branches[-1][0].bound >= cost:
            break
        relaxed, costs = branches.pop()
        split = np.flatnonzero(relaxed.under.option != relaxed.over.option)
        if not len(split):
            option, cost = relaxed.under.option, relaxed.bound
            continue
        for barred in (0, 1):
            narrower = costs.copy()
            narrower[barred, split[0]] = np.inf
            branches += solve(narrower)
    return option, min([cost, *(relaxed.bound for relaxed, _ in branches)])

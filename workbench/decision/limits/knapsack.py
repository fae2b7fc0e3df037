"""The cheapest option for each row under a budget and caps: a multiple-choice knapsack.

At the multipliers, most rows have one option that is clearly best. Only the rest, the core, are
searched (Balas and Zemel, 1980): by dynamic programming, or where many rows tie, by an integer
programme over how many of each kind take each option. An option that is left out would raise the
total above the relaxation's bound by at least its reduced cost, which gives the proof or the gap.
"""

import numpy as np
import scipy

from workbench.core.arrays import Bools, Floats, Ints
from workbench.decision.limits.expanding_core import expand_core
from workbench.decision.limits.multiplier import Relaxation, fits, pick
from workbench.numerics.roots import ROUNDING

# Ceilings on work, which take about a second. A limit on time would not give repeatable results.
_CORE, _NODES = 200, 1000
_FEW_TIES = 50  # A judgement: beyond it, counting identical rows beats taking them one by one.
_NEGLIGIBLE = 1e-6  # A judgement: a gap under this share of the total is stated, and not pursued.
_SOLVER_TOLERANCE = 1e-6  # HiGHS's absolute tolerance, on the objective and on a constraint.


def solve_knapsack(
    costs: Floats, uses: Floats, caps: Ints, total: float, relaxed: Relaxation, quick: bool = False
) -> tuple[Ints, float]:
    """Each row's option, and a bound below the least total cost. Arrays are options × rows.

    A ``quick`` search leaves out the integer programme.
    """

    def cost(option: Ints) -> float:
        within = (np.bincount(option, minlength=len(caps)) <= caps).all()
        feasible = within and fits(pick(uses, option), total)
        return float(pick(costs, option).sum()) if feasible else np.inf

    best, size = relaxed.under.option, np.abs(relaxed.over.costs).sum()
    rounding = 10 * ROUNDING * (size + relaxed.price * abs(total))
    if cost(best) <= relaxed.bound + rounding:
        return best, cost(best)
    centre = _share_out_ties(relaxed, total)
    best = min(best, centre, key=cost)
    reduced = costs + relaxed.price * uses + relaxed.cap_prices[:, None]
    reduced -= reduced.min(axis=0)
    bound, ties = relaxed.bound, (relaxed.under.option != relaxed.over.option).sum()
    if ties <= _FEW_TIES:
        found, above = expand_core(reduced, uses, caps, total, relaxed, centre, cost(best) - bound)
        best, bound = min(best, found, key=cost), bound + above
    if not quick and cost(best) > bound + _NEGLIGIBLE * size * (ties <= _FEW_TIES):
        useful = reduced <= cost(best) - relaxed.bound + rounding
        useful[centre, np.arange(len(centre))] = True
        groups, core, left_out = _choose_core(costs, uses, reduced, useful, centre)
        found, least = _solve_core(costs, uses, caps, total, centre, groups, core)
        best = found if cost(found) <= cost(best) + rounding else best
        bound = max(bound, min(least, relaxed.bound + left_out))
    return best, cost(best) if cost(best) <= bound + rounding else bound


def _share_out_ties(relaxed: Relaxation, total: float) -> Ints:
    """Move an even share of the rows that tie at the price, to come within a few of each limit."""
    under, over = relaxed.under, relaxed.over
    extra, tied = over.uses - under.uses, np.flatnonzero(under.option != over.option)
    tied = tied[np.lexsort((extra[tied], over.option[tied], under.option[tied]))]
    share = max(total - under.uses.sum(), 0) / extra.sum()
    moved = tied[np.diff(np.floor(share * np.arange(len(tied) + 1))) > 0]
    option = under.option.copy()
    option[moved] = over.option[moved]
    return option


def _choose_core(
    costs: Floats, uses: Floats, reduced: Floats, useful: Bools, centre: Ints
) -> tuple[list[Ints], Bools, float]:
    """Group identical rows, and keep the ``useful`` options with the least reduced costs.

    It gives each group's rows, what it may take (options × groups), and the least reduced cost of
    a useful option that was left out.
    """
    rows = np.flatnonzero(useful.sum(axis=0) > 1)
    keys = np.ascontiguousarray(np.vstack([costs[:, rows], uses[:, rows]]).T)
    as_bytes = keys.view(f"V{keys.shape[1] * keys.itemsize}")[:, 0]
    _, first, group = np.unique(as_bytes, return_index=True, return_inverse=True)
    core = np.zeros((len(costs), len(first)), bool)
    core[centre[rows], group] = True
    rank = np.where(useful[:, rows[first]], reduced[:, rows[first]], np.inf)
    # A group that is already split takes part, however many others tie with it.
    split = core.sum(axis=0) > 1
    rank[core] = np.inf
    order = np.argsort(rank.T, axis=None, kind="stable")[: np.isfinite(rank).sum()]
    members, options = np.divmod(order, len(costs))
    core[options[:_CORE], members[:_CORE]] = split[members[:_CORE]] = True
    left_out = rank[options[_CORE:], members[_CORE:]].min(initial=np.inf)
    return [rows[group == g] for g in np.flatnonzero(split)], core[:, split], float(left_out)


def _solve_core(
    costs: Floats,
    uses: Floats,
    caps: Ints,
    total: float,
    centre: Ints,
    groups: list[Ints],
    core: Bools,
) -> tuple[Ints, float]:
    """How many rows of each group take each option, with all other rows left at the ``centre``."""
    if not groups:
        return centre, -np.inf
    group, option = np.nonzero(core.T)
    row, sizes = np.array([rows[0] for rows in groups])[group], np.array([*map(len, groups)])
    fixed = np.delete(np.arange(len(centre)), np.concatenate(groups))
    # Measured from one of its own options, a row's size doesn't swamp the solver's tolerances.
    base_cost, base_use = pick(costs, centre), pick(uses, centre)
    for rows in groups:
        base_cost[rows], base_use[rows] = base_cost[rows[0]], base_use[rows[0]]
    cost, use = costs[option, row] - base_cost[row], uses[option, row] - base_use[row]
    cost_unit, use_unit = np.abs(cost).max() / 1e4 or 1.0, np.abs(use).max() / 1e3 or 1.0

    def count_by(label: Ints, size: int) -> scipy.sparse.coo_array:
        return scipy.sparse.coo_array(
            (np.ones(len(row)), (label, np.arange(len(row)))), (size, len(row))
        )

    places = caps - np.bincount(centre[fixed], minlength=len(caps))
    result = scipy.optimize.milp(
        cost / cost_unit,
        integrality=1,
        bounds=(0, sizes[group]),
        constraints=[
            scipy.optimize.LinearConstraint(count_by(group, len(groups)), sizes, sizes),
            scipy.optimize.LinearConstraint(count_by(option, len(caps)), ub=places),
            scipy.optimize.LinearConstraint(use / use_unit, ub=(total - base_use.sum()) / use_unit),
        ],
        options={"node_limit": _NODES, "mip_rel_gap": 0, "presolve": False},
    )
    if result.x is None:
        return centre, -np.inf
    counts, found = np.round(result.x).astype(int), centre.copy()
    # Of identical rows, the earlier ones get the cheaper options.
    order = np.lexsort((cost, group))
    found[np.concatenate(groups)] = np.repeat(option[order], counts[order])
    unproven = max(result.fun - result.mip_dual_bound - _SOLVER_TOLERANCE, 0) * cost_unit
    return found, float(pick(costs, found).sum() - unproven)

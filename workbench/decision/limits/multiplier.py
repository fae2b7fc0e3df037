"""The price at which a batch keeps to its budget: the Lagrange multiplier (Everett, 1963).

At a price, each row takes the option with the least cost + price × use, within the caps. What the
batch uses falls as the price rises, so a search finds the price at which it crosses the budget.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError
from workbench.decision.limits.capacity import allocate, cap_prices
from workbench.numerics.roots import ROUNDING

# The options' costs and uses (options × rows) at a price. Only a numeric action changes with it.
type OptionsAtPrice = Callable[[float], tuple[Floats, Floats]]

_MOST_STEPS = 100  # Only a backstop: a few steps are usual.


@dataclass(frozen=True, eq=False)
class PricedPlan:
    """The ``option`` that each row takes at a ``price``, and what that costs and uses by row."""

    price: float
    option: Ints
    costs: Floats
    uses: Floats


@dataclass(frozen=True, eq=False)
class Relaxation:
    """The solution if a row could be split between two options.

    Attributes:
        price: The least multiplier of the budget, which is what more of it saves for each unit.
        cap_prices: The multiplier of each option's cap.
        under: A plan that is best at that price, and keeps to the budget.
        over: One that is as good, and exceeds it. It is ``under`` if the budget doesn't bind.
        bound: No plan within the limits has a lower total cost.
    """

    price: float
    cap_prices: Floats
    under: PricedPlan
    over: PricedPlan
    bound: float


def left_over(uses: Floats, total: float) -> float:
    """What the rows' uses leave of a total. Rounding is allowed for: 3 × 0.1 fits in 0.3."""
    return float(total - uses.sum() + ROUNDING * max(abs(total), np.abs(uses).sum()))


def fits(uses: Floats, total: float) -> bool:
    """Whether the rows' uses keep to a total."""
    return left_over(uses, total) >= 0


def require_budget(least: Floats, total: float) -> None:
    """Refuse a total that is below the ``least`` that the rows can use."""
    if not fits(least, total):
        raise _unmet(least, total)


def _unmet(least: Floats, total: float) -> WorkbenchError:
    return WorkbenchError(
        f"The budget of {total:,.10g} can't be met: these rows use at least {least.sum():,.10g}. "
        "Raise it, or allow an action that uses less."
    )


def pick(values: Floats, option: Ints) -> Floats:
    """From options × rows, one option's entry for each row."""
    return np.asarray(values[0] if len(values) == 1 else values[option, np.arange(len(option))])


def common_divisor(uses: Floats) -> float:
    """The amounts' greatest common divisor: 0 if they are all 0, and NaN if they have none."""
    scaled = np.unique(np.abs(uses)) * 1e4  # Amounts are seldom given to more decimals.
    whole = np.round(scaled)
    if not whole[-1] < 1e15 or (np.abs(scaled - whole) > 1e-14 * whole).any():
        return np.nan
    return float(np.gcd.reduce(whole.astype(np.int64)) / 1e4)


def usable_total(uses: Floats, total: float) -> float:
    """Round a budget down to a multiple of the amounts' common divisor, if they have one."""
    if not (step := common_divisor(uses)) > 0:
        return total
    return min(total, float(np.floor((total + ROUNDING * abs(total)) / step) * step))


def relax(
    options: OptionsAtPrice, caps: Ints, total: float, first: Ints, asked: float | None = None
) -> Relaxation:
    """Find the multipliers. The caps alone must be feasible, and ``first`` settles ties at 0.

    ``asked`` is the budget as the user gave it, if ``total`` was rounded down from that.
    """

    def plan_at(price: float) -> PricedPlan:
        costs, uses = options(price)
        priced = priced_costs(options(0.0)[0] if np.isinf(price) else costs, uses, price)
        option = allocate(priced, caps, priced.argmin(axis=0) if price else first)
        assert option is not None
        return PricedPlan(price, option, pick(costs, option), pick(uses, option))

    return _relaxation(options, caps, total, *search_price(plan_at, total, asked))


def priced_costs(costs: Floats, uses: Floats, price: float) -> Floats:
    """What options are compared by at a price. At an infinite one, that is their use."""
    return np.where(np.isfinite(costs), uses, np.inf) if np.isinf(price) else costs + price * uses


def search_price[P: PricedPlan](
    plan_at: Callable[[float], P], total: float, asked: float | None
) -> tuple[P, P, P]:
    """The plan at the budget's multiplier, and plans as good that keep to it and exceed it."""
    ends: dict[bool, P] = {}  # The latest plans that fit the budget, and that don't.

    @cache
    def excess(price: float) -> float:
        plan = plan_at(price)
        ends[fits(plan.uses, total)] = plan
        return -left_over(plan.uses, total)

    def break_even() -> float:
        under, over = ends[True], ends[False]
        price = (under.costs - over.costs).sum() / (over.uses - under.uses).sum()
        return float(np.clip(price, over.price, under.price))

    excess(0.0)
    if True in ends:
        return ends[True], ends[True], ends[True]
    excess(np.inf)
    if True not in ends:
        raise _unmet(ends[False].uses, asked or total)
    price = break_even() if 0 < break_even() < np.inf else 1.0
    for _ in range(_MOST_STEPS):
        if excess(price) <= 0:
            scipy.optimize.brentq(excess, ends[False].price, price, xtol=1e-6 * price, disp=False)
            break
        price *= 4
    # The dual function is piecewise linear, so where its tangents cross is its exact corner.
    best = ends[False]
    for _ in range(_MOST_STEPS * bool(np.isfinite(break_even()))):
        best, over = plan_at(break_even()), ends[False]
        saved = (over.costs - best.costs + best.price * (over.uses - best.uses)).sum()
        if saved <= ROUNDING * np.abs(over.costs).sum():
            break
        ends[fits(best.uses, total)] = best
    return best, ends[True], ends[False]


def _relaxation(
    options: OptionsAtPrice,
    caps: Ints,
    total: float,
    best: PricedPlan,
    under: PricedPlan,
    over: PricedPlan,
) -> Relaxation:
    costs, uses = options(best.price)
    prices = cap_prices(costs + best.price * uses, caps, best.option)
    bound = best.costs.sum() + best.price * (best.uses.sum() - total)
    return Relaxation(best.price, prices, under, over, float(bound))

"""Rows on disk get the optimum of the whole batch, as HiGHS finds it for the same costs."""

import numpy as np
import pytest
from scipy import optimize, sparse

from workbench.decision.blocks import caps as under_caps
from workbench.decision.blocks.budget import relax_blocks, settle_margin
from workbench.decision.blocks.caps import BlockOptions, allocate_blocks
from workbench.decision.blocks.spill import Spill
from workbench.decision.limits.capacity import cap_prices
from workbench.decision.limits.multiplier import pick

ROWS = 300


@pytest.fixture(autouse=True)
def small_core(monkeypatch):
    monkeypatch.setattr(under_caps, "CORE_ROWS", 48)


def problem(seed):
    """Costs, uses and caps. Rows may tie, be barred from options, or come in order of need."""
    rng = np.random.default_rng(seed)
    count, kinds = rng.integers(2, 5), rng.choice([1, 3, ROWS])
    kind = rng.integers(kinds, size=ROWS) if kinds < ROWS else np.arange(ROWS)
    costs, uses = rng.normal(size=(count, kinds)), rng.integers(1, 4, (count, kinds)) * 1.0
    costs[0], uses[0] = costs[0] + 1, 0
    costs[:-1, rng.random(kinds) < 0.1 * (seed % 2)] = np.inf
    kind = kind[np.argsort(costs[0, kind])] if seed % 3 else kind
    caps = np.append(ROWS, rng.choice([0, 10, 60, 150, ROWS], count - 1))
    return costs[:, kind], uses[:, kind], caps


def in_blocks(costs, uses):
    whole = BlockOptions(costs, uses, costs.argmin(axis=0))
    return Spill(whole.take(rows) for rows in np.array_split(np.arange(costs.shape[1]), 4))


def by_highs(costs, uses, caps, total=np.inf):
    count, allowed = len(costs), np.isfinite(costs).ravel()
    limits = [
        (sparse.hstack([sparse.eye(ROWS)] * count), 1, 1),
        (sparse.kron(sparse.eye(count), np.ones((1, ROWS))), 0, caps),
        (uses.reshape(1, -1), 0, total),
    ]
    cost, exact = np.where(allowed, costs.ravel(), 0), {"mip_rel_gap": 0}
    return optimize.milp(
        cost, integrality=total < np.inf, bounds=(0, allowed), constraints=limits, options=exact
    ).fun


def check_caps(seed):
    costs, uses, caps = problem(seed)
    found, least = allocate_blocks(in_blocks(costs, uses), caps), by_highs(costs, uses, caps)
    assert (found is None) == (least is None)
    if found is not None:
        option = np.concatenate(list(found.options))
        assert (np.bincount(option, minlength=len(caps)) <= caps).all()
        assert pick(costs, option).sum() == pytest.approx(least, abs=1e-6)
        assert np.allclose(found.prices(), cap_prices(costs, caps, option))


def check_budget(seed):
    costs, uses, caps = problem(seed)
    blocks, total = in_blocks(costs, uses), 101.0
    if (least := by_highs(costs, uses, caps, total)) is None:
        return
    relaxed, under, over = relax_blocks(lambda _: blocks, caps, total, total)
    options, cost, bound = under.allocation.options, under.costs.sum(), relaxed.bound
    if under is not over:
        ends = options, over.allocation.options
        options, cost, bound = settle_margin(blocks, *ends, caps, total, relaxed)
    option = np.concatenate(list(options))
    assert (np.bincount(option, minlength=len(caps)) <= caps).all()
    assert pick(uses, option).sum() <= total and pick(costs, option).sum() == pytest.approx(cost)
    # So small a core may miss the optimum, by less than one row's cost, and the bound says so.
    assert bound - 1e-6 <= least <= cost + 1e-6 and cost - bound < np.ptp(costs[costs < np.inf])


@pytest.mark.parametrize("seed", range(20))
def test_caps(seed):
    check_caps(seed)


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_budget_with_caps(seed):
    check_budget(seed)


@pytest.mark.slow
@pytest.mark.longest
def test_many_more_problems():
    for seed in range(20, 120):
        check_caps(seed)
        check_budget(seed)


def test_of_identical_rows_the_earlier_keep_their_choice(monkeypatch):
    monkeypatch.setattr(under_caps, "CORE_ROWS", 600)
    costs, caps = np.repeat([[3.0], [1.0], [2.0]], 5000, axis=1), np.array([5000, 1234, 2001])
    option = np.concatenate(list(allocate_blocks(in_blocks(costs, 0 * costs), caps).options))
    assert (option[:1234] == 1).all() and np.bincount(option).tolist() == [1765, 1234, 2001]

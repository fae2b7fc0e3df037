"""Decision uncertainty where rows compete for capped options, or for a budget.

A row's best option then depends on the other rows. So the whole batch is allocated again under
each posterior draw, and under each model. Options are as in ``OptionTable``.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.findings import Finding
from workbench.decision.limits.batch_limits import BatchLimits
from workbench.decision.limits.capacity import allocate
from workbench.decision.limits.knapsack import solve_knapsack
from workbench.decision.limits.multiplier import pick, relax, usable_total
from workbench.decision.solve.evaluators import UNCERTAINTY_DRAWS
from workbench.decision.solve.uncertainty import LEAST_SHARE, DecisionUncertainty
from workbench.predictive.blocks import spaced_draws
from workbench.predictive.predictive import Predictive

# Budgets for draws × rows × options: what takes no time to speak of, and what takes 100 MB.
_QUICK_CELLS, _MOST_CELLS = 5e5, 2e7
_FLOW_WORK = 4e7  # With several caps each draw needs a flow solved. This takes about a second.
# Under a budget each draw needs a knapsack solved. As measured, in rows × options: the work of a
# second or two, and that of starting one knapsack. Each cap adds that of several knapsacks.
_KNAPSACK_WORK, _KNAPSACK_START, _KNAPSACK_CAP = 1e6, 1000, 8
_FEWEST_DRAWS = 25  # Gives p_best a standard error of 0.1 at most.


@dataclass(frozen=True, eq=False)
class CostsByDraw:
    """Each option's cost in every scenario: some draws of each model, then each model as a whole.

    Attributes:
        costs: Options × scenarios × rows, less each row's least.
        keeps_action: Scenarios × rows: whether the first option's action is still the best of
            those with no cap.
        weights: Scenarios × rows: a draw's posterior probability, or a model's weight.
    """

    costs: Floats
    keeps_action: Bools
    weights: Floats

    def uncertainty(
        self, limits: BatchLimits, chosen: Ints, forced: Bools, models: int
    ) -> tuple[Floats, Bools] | None:
        """Each row's ``p_best`` for its ``chosen`` option, and whether the models disagree.

        The ``forced`` rows take the last option in every scenario. None means that it isn't known.
        """
        self.costs[:-1, :, forced] = np.inf
        if limits.uses is None:
            one = (limits.caps < len(chosen)).sum() == 1
            best = (_is_optimal_under_one_cap if one else _is_optimal)(
                self.costs, limits.caps, chosen
            )
        elif not len(best := _is_optimal_under_budget(self.costs, limits, chosen)):
            return None
        best &= self.keeps_action | (chosen > 0)
        p_best = np.einsum("sr,sr->r", self.weights[:-models], best[:-models], dtype=float)
        total = self.weights[:-models].sum(axis=0, dtype=float)
        heard = self.weights[-models:] >= LEAST_SHARE
        return p_best / total, (heard & ~best[-models:]).any(axis=0) & (heard.sum(axis=0) > 1)


def draws_under_limits(
    predictive: Predictive, limits: BatchLimits
) -> tuple[list[int], list[Finding]]:
    """How many of each model's draws to allocate the batch under, and a note if they are few."""
    rows, options = len(predictive), len(limits.caps)
    cells, capped = rows * options, int((limits.caps < rows).sum())
    total = min(max(_QUICK_CELLS / cells, UNCERTAINTY_DRAWS), _MOST_CELLS / cells)
    if limits.can_run_out:
        work = (cells + _KNAPSACK_START) * (1 + _KNAPSACK_CAP * capped)
        total = min(_KNAPSACK_WORK / work, UNCERTAINTY_DRAWS)
        if limits.per_unit or total < _FEWEST_DRAWS:
            return [], []
    elif not capped:
        return [], []
    elif capped > 1:
        total = min(_FLOW_WORK / (rows * options**3), total, UNCERTAINTY_DRAWS)
    total = max(total, _FEWEST_DRAWS)
    most = np.array([component.draws for component in predictive.components])
    if predictive.classes is None:
        most = most.clip(max=UNCERTAINTY_DRAWS)
    counts = np.ceil(total * predictive.model_weights.mean(axis=1)).clip(1, most).astype(int)
    message = (
        f"Under limits, p_best needs the whole batch allocated for each draw, so it rests on "
        f"{counts.sum()} draws here, and is good to about ±{0.5 / counts.sum() ** 0.5:.2f}. The "
        "actions and losses use every draw."
    )
    few = total < UNCERTAINTY_DRAWS and (counts < most).any()
    return counts.tolist(), [Finding("p-best-rough", "note", message)] * bool(few)


def block_costs(
    uncertainty: DecisionUncertainty,
    counts: Sequence[int],
    first: Ints,
    capped: list[int],
    abstain: Floats | None,
    tol: Floats,
) -> dict[str, Floats]:
    """The fields of a ``CostsByDraw`` for one block. ``first`` is the first option's action."""
    by_model, weights, shares = [], [], uncertainty.block.shares
    for model, count, share in zip(uncertainty.models, counts, shares, strict=True):
        kept, own = spaced_draws(model.part.dist.shape[0], count), model.part.weights
        by_model.append(uncertainty.objectives(model, kept))
        chances = np.ones((count, 1)) if own is None else own[kept] + 1e-300
        weights.append(share * chances / chances.sum(axis=0))
    by_model += [model.marginal[:, None] for model in uncertainty.models]
    values = np.concatenate(by_model, axis=1)
    free = np.delete(values, capped, axis=0).min(axis=0, initial=np.inf)
    last = [] if abstain is None else [np.broadcast_to(abstain, free.shape)]
    costs = np.stack([free, *values[capped], *last])
    costs -= costs.min(axis=0)
    return {
        "costs": np.where(costs > tol, costs, 0).astype(np.float32),
        "keeps_action": free + tol >= values[first, :, np.arange(len(first))].T,
        "weights": np.concatenate([*weights, shares], dtype=np.float32),
    }


def _is_optimal(costs: Floats, caps: Ints, chosen: Ints) -> Bools:
    """Scenarios × rows: whether a row keeps its option when the allocation is made the cheapest."""
    found = (allocate(own.astype(float), caps, chosen) for own in costs.swapaxes(0, 1))
    return np.array([chosen == (-1 if own is None else own) for own in found])


def _is_optimal_under_budget(costs: Floats, limits: BatchLimits, chosen: Ints) -> Bools:
    """The same within a budget. It is empty if over 1% of the allocations aren't proven best."""
    assert limits.uses is not None
    uses, caps, found, unproven = limits.uses, limits.caps, [], 0
    total = usable_total(uses, limits.total)
    for own in costs.swapaxes(0, 1):
        own = own.astype(float)
        # Of rows that tie, those that have an option keep it.
        own[chosen, np.arange(len(chosen))] -= 1e-7 * own[np.isfinite(own)].mean()
        relaxed = relax(lambda _, own=own: (own, uses), caps, total, chosen)  # type: ignore[misc]
        option, bound = solve_knapsack(own, uses, caps, total, relaxed, quick=True)
        unproven += pick(own, option).sum() - bound > 1e-5 * abs(bound)
        if unproven > costs.shape[1] / 100:
            return np.zeros(0, bool)
        found.append(option == chosen)
    return np.array(found)


def _is_optimal_under_one_cap(costs: Floats, caps: Ints, chosen: Ints) -> Bools:
    """The same for all scenarios at once: the places go to the rows that they save the most."""
    option, rows = int(caps.argmin()), len(chosen)
    free = np.delete(costs, option, axis=0).min(axis=0)
    saving, out = free - costs[option], rows - caps[option]
    ordered = np.partition(saving, out - 1, axis=1)
    first_out = ordered[:, out - 1, None].clip(0)
    last_in = ordered[:, out:].min(axis=1, keepdims=True, initial=np.inf).clip(0)
    own = costs[chosen, :, np.arange(rows)].T
    stays_out = (saving <= first_out) & (own <= free)
    return np.asarray(np.where(chosen == option, saving >= last_in, stays_out))

"""Rows that abstain for a missing input: their cost, their part of the limits, and their lines.

They are no part of the problem that is solved, so nothing is ever predicted or made up for them.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.decision.limits.budget import ABSTAIN, Budget
from workbench.decision.losses.base import BoundLoss
from workbench.decision.losses.costs import Column, cost_by_row
from workbench.numerics.roots import ROUNDING
from workbench.predictive.incomplete_rows import IncompleteRows

# Why a row abstains. ``solution.py`` has the codes of all but the last.
REASONS = ("cost", "doubt", "outside", "capacity", "missing")


@dataclass(frozen=True, eq=False)
class MissingAbstentions:
    """The ``rows`` that lack an input.

    Attributes:
        costs: What abstaining costs in each of them, or NaN where that is unknown.
        uses: What it takes from the budget in each.
    """

    rows: IncompleteRows
    costs: Floats
    uses: Floats

    @classmethod
    def of(cls, rows: IncompleteRows, abstain: Any, budget: Budget | None) -> Self:
        """Read the cost of abstaining and its use of the budget, which must be known."""
        inputs = rows.inputs[rows.mask]
        costs, uses = np.full(len(inputs), np.nan), np.zeros(len(inputs))
        if abstain is not None:
            known = (
                inputs[abstain.name].notna().to_numpy() if _is_in(abstain, inputs) else slice(None)
            )
            costs[known] = cost_by_row(abstain, inputs[known])
        if budget is not None and isinstance(budget.uses, Mapping):
            try:
                uses += cost_by_row(budget.uses.get(ABSTAIN, 0.0), inputs)
            except WorkbenchError as error:
                raise WorkbenchError(f"Abstaining takes from the budget. {error}") from None
        return cls(rows, costs, uses)

    def caps_left(self, caps: Mapping[Hashable, int]) -> dict[Hashable, int]:
        """What these rows leave of the whole batch's caps to the others."""
        count, whole = self.rows.count, len(self.rows.mask)
        if caps.get(ABSTAIN, count) < count:
            raise WorkbenchError(
                f"The capacity ({ABSTAIN!r} at most {caps[ABSTAIN]:,}) can't be met for "
                f"{plural(whole, 'row')}, of which {count:,} must abstain for a missing input. "
                "Raise the cap, or fill in their inputs."
            )
        return {x: min(cap - count * (x == ABSTAIN), whole - count) for x, cap in caps.items()}

    def budget_left(self, budget: Budget | None) -> Budget | None:
        """Likewise, of its budget."""
        if budget is None or not (used := float(self.uses.sum())):
            return budget
        if used > max(budget.total, 0) * (1 + ROUNDING):
            raise WorkbenchError(
                f"The budget of {budget.total:,.10g} can't be met: the rows that must abstain for "
                f"a missing input take {used:,.10g}. Raise it, or fill in their inputs."
            )
        return replace(budget, total=budget.total - min(used, max(budget.total, 0)))

    def known_costs(self) -> Floats:
        """The costs, for a figure that covers the whole batch."""
        if (unknown := np.isnan(self.costs)).any():
            labels = self.rows.inputs.index[self.rows.mask][unknown]
            raise WorkbenchError(
                f"The rows {listing(labels)} abstain for a missing input, at an unknown cost, so "
                "the batch's loss is unknown. Give the policy abstain= a cost that every row has, "
                "or leave those rows out."
            )
        return self.costs

    def table(self, bound: BoundLoss, complete: pd.DataFrame | None) -> pd.DataFrame:
        """The table of the whole batch, from that of the ``complete`` rows if there are any."""
        labels = [np.nan] if bound.actions is None or bound.numeric else [*bound.actions, ABSTAIN]
        action = pd.Index(labels, tupleize_cols=False).array.take(np.full(self.rows.count, -1))
        other = "action_mcse" if bound.actions is None else "runner_up"
        own = pd.DataFrame(
            {"action": pd.Series(action, dtype=action.dtype), "abstained": True}
        ).assign(
            reason=pd.Categorical(["missing"] * len(action), REASONS),
            expected_loss=self.costs,
            objective=self.costs,
            **{other: pd.Series(index=range(len(action)), dtype=action.dtype)},
            **dict.fromkeys(("margin", "mcse", "p_best"), np.nan),
            models_disagree=pd.array([None] * len(action), "boolean"),
        )
        if complete is not None:
            own = pd.concat([complete.astype({"action": own.action.dtype}), own], ignore_index=True)
            count = len(complete)
            own = own.iloc[self.rows.merge(np.arange(count), np.arange(count, len(own)))]
        return own.set_axis(self.rows.inputs.index)


def _is_in(cost: Any, inputs: pd.DataFrame) -> bool:
    return isinstance(cost, Column) and cost.name in inputs

"""The option that each row was given, and what it costs once the outcome is known."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.errors import WorkbenchError
from workbench.decision.limits.budget import ABSTAIN as ABSTAIN
from workbench.decision.limits.budget import Budget
from workbench.decision.limits.multiplier import pick
from workbench.decision.losses.costs import take_rows
from workbench.decision.solve.missing_inputs import REASONS, MissingAbstentions
from workbench.decision.solve.options import OptionTable
from workbench.decision.solve.problem import DecisionProblem

# The codes of the reasons why a solved row abstains. Those above COST override the expected loss.
ACTS, COST, DOUBT, OUTSIDE, CAPACITY = range(-1, REASONS.index("missing"))
_REASON = pd.CategoricalDtype(REASONS)


@dataclass(frozen=True, eq=False)
class Solution:
    """A solved decision problem, as arrays by row. ``Decisions`` presents it to the user.

    Attributes:
        problem: What was solved.
        options: What each row could choose from.
        chosen_option: The position among the options of the one that the row got.
        best_option: That of its best action, if it had to act and there were no caps.
        reason: The code of the reason why it abstains, or ``ACTS``.
        abstain_cost: The cost of abstaining, or None where that isn't allowed.
        displaced: How many rows the limits kept from their first choice.
        caps: The most rows that each option may get, or None where rows don't compete.
        gap: How far the total objective may lie above the least that is possible.
        shadow_prices: What one more unit of each limit would save, by the limit's label.
        budget: The batch's budget, or under fixed prices that for each row.
        used: How much of it the rows' actions take.
        charges: Under fixed prices, what was added to each action's objective and then to
            abstaining's: actions × rows (or 1).
        missing: The batch's further rows, which lack an input. The arrays leave them out.
    """

    problem: DecisionProblem
    options: OptionTable
    chosen_option: Ints
    best_option: Ints
    reason: Ints
    abstain_cost: Floats | None
    displaced: int = 0
    caps: Ints | None = None
    gap: float = 0.0
    shadow_prices: Mapping[Hashable, float] = field(default_factory=dict)
    budget: Budget | None = None
    used: float = 0.0
    charges: Floats | None = None
    missing: MissingAbstentions | None = None

    @property
    def abstained(self) -> Bools:
        """Whether each row abstains."""
        return self.reason > ACTS

    @property
    def forced(self) -> Bools:
        """Whether a rule makes each row abstain, whatever that costs."""
        return (self.reason == DOUBT) | (self.reason == OUTSIDE)

    @property
    def has_quantities(self) -> bool:
        """Whether the action is any number, each unit of which takes from a budget."""
        per_unit = self.budget is not None and not isinstance(self.budget.uses, Mapping)
        return per_unit and self.problem.bound.actions is None

    @property
    def limits_name(self) -> str:
        """What to call the limits in a sentence."""
        if self.charges is not None:
            return "prices"
        return (
            "caps" if self.budget is None else "limits" if len(self.shadow_prices) > 1 else "budget"
        )

    def chosen(self, field: str) -> Floats:
        """A field of the option table, at the option that each row got."""
        return pick(getattr(self.options, field), self.chosen_option)

    def best(self, field: str) -> Floats:
        """A field of the option table, at each row's best action."""
        return pick(getattr(self.options, field), self.best_option)

    def allowed_costs(self) -> Floats:
        """Each option's objective, or inf where a rule makes the row abstain."""
        costs = self.options.objective.copy()
        costs[:-1, self.forced] = np.inf
        return costs

    def over_batch(self, values: Any, fill: Any) -> Any:
        """Values by row, with ``fill`` for the batch's rows that lack an input."""
        return values if self.missing is None else self.missing.rows.merge(values, fill)

    def batch_losses(self, losses: Floats) -> Floats:
        """Losses by row, with the cost of abstaining for those that lack an input."""
        return np.asarray(self.over_batch(losses, self.missing and self.missing.known_costs()))

    def table(self) -> pd.DataFrame:
        """The table that ``Decisions`` shows."""
        table = self.solved_table()
        return table if self.missing is None else self.missing.table(self.problem.bound, table)

    def solved_table(self) -> pd.DataFrame:
        """Its lines for the rows that have their inputs."""
        action, listed = self.chosen("action"), self.problem.bound.actions is not None
        columns: dict[str, Any] = {
            "action": self._labels(action) if listed else action,
            "abstained": self.abstained,
            "reason": pd.Categorical.from_codes(self.reason, dtype=_REASON, validate=False),
            "expected_loss": self.chosen("expected"),
            "objective": self.chosen("objective"),
        }
        if listed:
            columns["runner_up"] = self._labels(self.chosen("runner_up"))
        else:
            columns["action_mcse"] = np.where(self.abstained, np.nan, self.options.action_mcse)
        columns |= {name: self.chosen(name) for name in ("margin", "mcse", "p_best")}
        disagree = self.options.disagree  # It holds NaN where that is unknown.
        known = disagree.dtype == bool
        columns["models_disagree"] = disagree if known else pd.array(disagree, "boolean")
        return _frame(columns, self.problem.predictive.index)

    def encode_outcomes(self, y: Any) -> Floats:
        """The outcomes as the loss takes them. Without ``y``, those that the predictive holds."""
        y = self.problem.predictive.observed if y is None else y
        if y is None:
            raise WorkbenchError("The true outcomes are needed: give y, with one for each row.")
        return self.problem.encode_outcomes(y)

    def realised_loss(self, outcomes: Floats, *, must_act: bool = False) -> Floats:
        """Each row's loss under outcomes that are rows (or 1) × any number.

        With ``must_act``, every row takes its best action, whatever it was given.
        """
        option = self.best_option if must_act else self.chosen_option
        return self._losses(option, np.arange(len(option)), outcomes)

    def losses_of_rows(self, rows: Ints, outcomes: Floats) -> Floats:
        """The loss of the rows at some positions, under outcomes that are rows × any number."""
        return self._losses(self.chosen_option[rows], rows, outcomes)

    def saving(self) -> Floats:
        """What abstaining would save in each row. If it has no cost, the objective of acting."""
        acting = self.best("objective")
        return acting if self.abstain_cost is None else np.asarray(acting - self.abstain_cost)

    def _losses(self, option: Ints, rows: Ints, outcomes: Floats) -> Floats:
        self.problem.require_one_outcome("A loss under the true outcomes")
        acts = np.flatnonzero(option < len(self.options.action) - (self.abstain_cost is not None))
        losses = np.empty((len(rows), outcomes.shape[1]))
        if self.abstain_cost is not None:
            losses[:] = take_rows(self.abstain_cost, rows)[:, None]
        if len(acts):
            actions = self.options.action[option[acts], rows[acts], None]
            bound = self.problem.bound.take(rows[acts])
            losses[acts] = bound.value(actions, take_rows(outcomes, acts))
        return losses

    def _labels(self, positions: Ints) -> Any:
        """The labels of the actions at some positions. A missing runner-up gets None."""
        labels = list(self.problem.bound.actions or ())
        if self.abstain_cost is not None:
            labels.append(np.nan if self.problem.bound.numeric else ABSTAIN)
        if len(labels) == 1:
            labels.append(None)
        index = _index(tuple(labels), repr(labels))
        return (index.to_numpy() if index.dtype.kind in "biuf" else index.array).take(positions)


@lru_cache(maxsize=64)
def _index(labels: tuple[Hashable, ...], spelling: str = "") -> pd.Index:
    """Some labels, kept as they are slow to make. Their ``spelling`` tells 1 from 1.0 and True."""
    return pd.Index(labels, tupleize_cols=False)


def _frame(columns: Mapping[str, Any], index: pd.Index) -> pd.DataFrame:
    """A frame with copies of the columns. The usual constructor takes several times as long."""
    blocks = []
    for place, values in enumerate(columns.values()):
        if isinstance(values, np.ndarray):
            blocks.append((np.array(values, ndmin=2), np.array([place])))
        elif isinstance(values.dtype, pd.StringDtype | pd.CategoricalDtype):
            blocks.append((values, np.array([place])))
        else:
            return pd.DataFrame(columns, index)
    # A slice, so that no two tables share one index and its name.
    return create_dataframe_from_blocks(blocks, index.view(), _index(tuple(columns))[:])

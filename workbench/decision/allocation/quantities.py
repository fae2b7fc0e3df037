"""What rows whose action is a number would take, and what that would cost, at any price."""

from dataclasses import dataclass, field, replace

import numpy as np

from workbench.core.arrays import Bools, Floats, Ints
from workbench.decision.limits.multiplier import pick
from workbench.decision.losses.convex import ConvexLoss
from workbench.decision.solve.at_price import best_quantity, problem_of_rows
from workbench.decision.solve.problem import DecisionProblem
from workbench.predictive.blocks import RowBlock


@dataclass(frozen=True, eq=False)
class Quantities:
    """The options of rows whose action is a number: to act, and perhaps to abstain.

    Attributes:
        problem: With the least and the greatest action as its bounds.
        per_unit: What a unit takes from the budget, by row.
        costs: Options × rows, with inf where one is barred. Acting's cost matters only for that.
        whole: The rows whose quantity must be a whole number.
    """

    problem: DecisionProblem
    per_unit: Floats
    costs: Floats
    whole: Bools
    _found: dict[float, Floats] = field(default_factory=dict)

    def __call__(self, price: float) -> tuple[Floats, Floats]:
        """The options' costs and uses, with the quantities that are best at a price."""
        quantity, objective = self.best_at(price)
        return self.options(quantity[None], objective[None])

    def best_at(self, price: float) -> Floats:
        """Each row's best quantity at a price, and its objective."""
        if price in self._found:
            return self._found[price]
        if np.isinf(price):
            least = np.where(self.per_unit > 0, self.problem.bound.limits[0], self.best_at(0.0)[0])
            return self._found.setdefault(price, np.stack([least, self.objectives(least[None])[0]]))
        found, rows = np.empty((2, len(self.per_unit))), np.arange(len(self.per_unit))
        below, above = ([p for p in self._found if side * p > side * price] for side in (-1, 1))
        if below and above:  # A quantity falls with the price, so it stays between two that agree.
            found = self._found[max(below)].copy()
            rows = np.flatnonzero(found[0] != self._found[min(above)][0])
        if len(rows):
            some, charge = problem_of_rows(self.problem, rows), price * self.per_unit[rows]
            for own, (_, quantity, values) in some.by_block(
                lambda block: best_quantity(some, block, charge[block.rows])
            ):
                found[:, rows[own]] = quantity, values.objective[0]
        return self._found.setdefault(price, found)

    def near(self, price: float) -> "Quantities":
        """The same, remembering only a price that was tried and the nearest on each side of it."""
        tried = sorted(self._found)
        place = tried.index(price)
        return replace(
            self, _found={p: self._found[p] for p in tried[max(place - 1, 0) : place + 2]}
        )

    def objectives(self, quantities: Floats) -> Floats:
        """The objective of any number of quantities × rows."""

        def work(block: RowBlock) -> Floats:
            evaluator = self.problem.evaluator(block)
            return np.vstack(
                [evaluator.objectives(q[None, block.rows]).objective for q in quantities]
            )

        values = np.empty(quantities.shape)
        for rows, part in self.problem.by_block(work):
            values[:, rows] = part
        return values

    def options(self, quantities: Floats, objectives: Floats) -> tuple[Floats, Floats]:
        """The costs and uses of some quantities × rows, and then of abstaining."""
        acting = np.where(np.isfinite(self.costs[0]), objectives, np.inf)
        uses = np.vstack([quantities * self.per_unit, np.zeros(self.costs[1:].shape)])
        return np.vstack([acting, self.costs[1:]]), uses

    def rounded_down(self, quantities: Floats) -> Floats:
        """Quantities that are whole where they must be. Under a custom loss the best may not be."""
        return np.where(self.whole, np.floor(quantities), quantities)

    def cost(self, quantity: Floats, option: Ints) -> float:
        """The total objective of a plan."""
        costs, _ = self.options(quantity[None], self.objectives(quantity[None]))
        return float(pick(costs, option).sum())

    @property
    def convex(self) -> bool:
        """Whether the objective is known to be convex in the quantity."""
        return isinstance(self.problem.bound.loss, ConvexLoss) and self.problem.risk.convex

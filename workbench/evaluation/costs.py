"""A loss with two actions, as the cost of calling a row positive or not."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.core.arrays import Bools, Floats
from workbench.core.errors import WorkbenchError, listed
from workbench.core.judged import CostTable
from workbench.evaluation.estimates import Estimate, mean
from workbench.evaluation.labels import Binary


@dataclass(frozen=True, eq=False)
class Costs:
    """``matrix[called, true]``, where 1 is positive."""

    matrix: Floats

    @property
    def bayes_threshold(self) -> float:
        """The probability above which the positive call has the lower expected loss."""
        false_alarm, miss = (self.matrix[1] - self.matrix[0]) * [1, -1]
        return float(false_alarm / (false_alarm + miss))

    def by_threshold(self, tp: Floats, fp: Floats) -> Floats:
        """The mean loss at each threshold. The last calls every row positive."""
        counts = np.array([[fp[-1] - fp, tp[-1] - tp], [fp, tp]])
        return np.asarray(np.tensordot(self.matrix, counts) / (tp[-1] + fp[-1]))

    def realised(self, y: Bools, called: Bools) -> Estimate:
        paid = self.matrix[called * 1, y * 1]
        step = float(np.abs(self.matrix[1] - self.matrix[0]).max() / len(y))
        estimate = mean(paid, bounds=(self.matrix.min(), self.matrix.max()))
        return replace(estimate, step=(0.0, step))


def read_costs(loss: CostTable, data: Binary) -> Costs:
    if not isinstance(loss, CostTable):
        raise WorkbenchError(f"loss must come from wb.losses, not be a {type(loss).__name__}.")
    table = loss._matrix([*data.negatives, data.positive])
    if table.shape != (2, 2):
        raise WorkbenchError(
            f"A threshold chooses between two actions for two classes, but there are the actions "
            f"{listed(table.index)} and the classes {listed(table.columns)}. Use wb.decide."
        )
    matrix = table.to_numpy(float)
    matrix = matrix[np.argsort(-matrix[:, 1])]
    if not (matrix[1, 1] < matrix[0, 1] and matrix[0, 0] < matrix[1, 0]):
        raise WorkbenchError(
            f"Of the actions {listed(table.index)}, one is never worse than the other, so no "
            "threshold is needed. Check the costs."
        )
    return Costs(matrix)

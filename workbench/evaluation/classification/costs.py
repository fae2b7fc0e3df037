"""A loss with two actions, read as the costs of predicting positive or negative."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.core.arrays import Bools, Floats
from workbench.core.errors import WorkbenchError, listing
from workbench.evaluation.classification.class_scores import BinaryScores
from workbench.evaluation.estimates import Estimate, mean
from workbench.evaluation.protocols import LossLike
from workbench.numerics.losses import TIE_TOLERANCE


@dataclass(frozen=True, eq=False)
class BinaryCosts:
    """The cost of each prediction and outcome, as ``matrix[predicted, true]``. 1 is positive.

    ``positive_first`` says whether the loss lists the positive action before the other.
    """

    matrix: Floats
    positive_first: bool

    @property
    def bayes_threshold(self) -> float:
        """The probability above which predicting positive costs less on average (Elkan, 2001)."""
        false_alarm, miss = (self.matrix[1] - self.matrix[0]) * [1, -1]
        return float(false_alarm / (false_alarm + miss))

    def loss_by_threshold(self, tp: Floats, fp: Floats) -> Floats:
        """The mean loss at each threshold, from counts that end with every row as positive."""
        counts = np.array([[fp[-1] - fp, tp[-1] - tp], [fp, tp]])
        return np.asarray(np.tensordot(self.matrix, counts) / (tp[-1] + fp[-1]))

    def mean_loss(self, data: BinaryScores, predicted: Bools) -> Estimate:
        """The mean loss of these predictions, with the interval that ``assess`` would give.

        As there, a row's loss lies within the costs of the actions that were taken.
        """
        y, weights = data.y * 1, data.rows.weights
        losses, possible = self.matrix[predicted * 1, y], self.matrix[np.unique(predicted) * 1]
        gap = weights.apply(np.abs(self.matrix[1] - self.matrix[0])[y]).max()
        estimate = mean(losses, None, (possible.min(), possible.max()), weights)
        extremes = None if weights.equal else (possible.min(axis=0)[y], possible.max(axis=0)[y])
        return replace(estimate, shift=(0.0, gap / len(y)), losses=losses, extremes=extremes)

    def predict(self, p: Floats) -> Bools:
        """Whether each row's best action is the positive one. A tie goes to the first."""
        sizes = np.abs(self.matrix)
        rounding = TIE_TOLERANCE * (sizes.mean(axis=0) @ [1 - p, p] + sizes.max() / 16)
        saving = (self.matrix[0] - self.matrix[1]) @ [1 - p, p]
        return np.asarray(saving >= -rounding if self.positive_first else saving > rounding)


def read_costs(loss: LossLike, data: BinaryScores) -> BinaryCosts:
    """Read a user's loss, which must offer a real choice of two actions for the two classes."""
    if not isinstance(loss, LossLike):
        raise WorkbenchError(f"loss must come from wb.losses, not be a {type(loss).__name__}.")
    classes = (*data.negatives, data.positive)
    try:
        bound = loss.bind(classes, None)
    except WorkbenchError as error:
        raise WorkbenchError(
            "One threshold needs a loss of these classes that is the same for every row; for "
            f"costs by row, use wb.decide. {error}"
        ) from None
    actions = bound.actions or ()
    if (len(actions), len(classes)) != (2, 2):
        raise WorkbenchError(
            "A threshold chooses between two actions for two classes, but the loss has "
            f"{len(actions) or 'a range of'} actions for the classes {listing(classes)}. "
            "Use wb.decide."
        )
    matrix = np.asarray(bound.matrix(np.arange(2)[None])[:, 0], dtype=float)
    order = np.argsort(-matrix[:, 1])  # The action that suits a positive row goes second.
    matrix = matrix[order]
    if not (matrix[1, 1] < matrix[0, 1] and matrix[0, 0] < matrix[1, 0]):
        raise WorkbenchError(
            f"Of the actions {listing(actions)}, one is never worse than the other, so no "
            "threshold is needed. Check the costs."
        )
    # Zero-one loss takes its actions from the classes, which were bound in another order.
    listed = loss.bind(data.labels, None).actions or ()
    return BinaryCosts(matrix, listed[0] == actions[order[1]])

"""Choosing a threshold for a target precision, recall, F score or loss."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.core.arguments import check_positive
from workbench.core.arrays import Bools, Floats
from workbench.core.errors import WorkbenchError
from workbench.core.findings import Finding
from workbench.core.seeds import rng_for
from workbench.evaluation.classification.class_scores import BinaryScores, read_binary
from workbench.evaluation.classification.confusion import Confusion, threshold_confusion
from workbench.evaluation.classification.costs import read_costs
from workbench.evaluation.classification.rates import binary_rates, f_score
from workbench.evaluation.estimates import Estimate
from workbench.evaluation.protocols import LossLike
from workbench.numerics.folds import assign_folds

_FOLDS = 10  # The usual number: each choice sees 90% of the rows, so it is much like the real one.


def choose_threshold(
    y: Any,
    p: Any,
    *,
    precision: float | None = None,
    recall: float | None = None,
    f_beta: float | None = None,
    loss: LossLike | None = None,
    positive: Hashable = None,
    clusters: Any = None,
    level: float = 0.95,
    seed: int = 0,
) -> Confusion:
    """The confusion matrix at the ``threshold`` that best meets one target on these rows.

    A threshold does better on the rows that chose it than on new ones. So the choice is
    cross-validated, and each interval is widened by the gap that this shows.

    Args:
        y: Each row's true class. None takes a held-out predictive's own outcomes.
        p: A score for each row, a rows × classes frame, or a ``Predictive``.
        precision: Take the most recall with at least this precision.
        recall: Take the highest threshold with at least this recall.
        f_beta: Take the highest F score with this β.
        loss: Take the least mean loss, for a loss with two actions.
        positive: The class to score against the rest. Needed unless the labels are 0 and 1, or
            −1 and 1.
        clusters: A group for each row, where rows of a group aren't independent.
        level: The intervals' confidence.
        seed: Fixes the folds.

    Returns:
        A ``Confusion``, with the chosen ``threshold`` and the rates there.

    Example:
        >>> wb.metrics.choose_threshold([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], recall=1).threshold
        0.35
    """
    if sum(target is not None for target in (precision, recall, f_beta, loss)) != 1:
        raise WorkbenchError("Give exactly one target: precision=, recall=, f_beta= or loss=.")
    data = read_binary(y, p, positive, clusters, level)
    costs = None if loss is None else read_costs(loss, data)
    beta, counts = 1.0 if f_beta is None else check_positive("f_beta", f_beta), data.counts
    _check_target("precision", precision, counts.precision.max())
    _check_target("recall", recall, 1)

    def choose(tp: Floats, fp: Floats) -> Any:
        """The position of the best threshold, from the true and false positives at each."""
        if precision is not None:
            reached = tp / np.where(tp > 0, tp + fp, 1)
            # A fold may fall short of the target, and then gets as near as it can.
            return np.where(reached >= min(precision, reached.max()), tp, -1).argmax()
        if recall is not None:
            return (tp / (tp[-1] or 1) >= recall).argmax()
        if costs is not None:
            return costs.loss_by_threshold(tp, fp).argmin()
        return f_score(tp, fp, (tp[-1] or 1) - tp, beta).argmax()

    def rates(predicted: Bools) -> dict[str, Estimate]:
        mean_loss = {} if costs is None else {"loss": costs.mean_loss(data, predicted)}
        every = np.ones_like(predicted)
        return mean_loss | binary_rates(data.y, predicted, every, beta, data.rows.weights)

    best = choose(np.r_[0, counts.tp], np.r_[0, counts.fp])
    threshold = float(np.r_[np.inf, counts.thresholds][best])
    estimates = rates(data.p >= threshold)
    for name, held_out in rates(_held_out_predictions(data, choose, seed)).items():
        gap = float(np.nan_to_num(held_out.value - estimates[name].value))
        estimates[name] = replace(estimates[name], widening=(max(-gap, 0), max(gap, 0)))
    message = (
        "The threshold was chosen on these rows, so the values flatter it, and new rows may fall "
        "short of a target. The intervals allow for that: plan by them."
    )
    findings = (*data.few_event_findings(), Finding("threshold-tuned", "note", message))
    return threshold_confusion(data, threshold, estimates, findings)


def _check_target(name: str, target: float | None, best: float) -> None:
    if target is not None and check_positive(name, target) > best:
        raise WorkbenchError(
            f"No threshold reaches a {name} of {target:g}; the best is {best:.4g}. Ask for less."
        )


def _held_out_predictions(
    data: BinaryScores, choose: Callable[[Floats, Floats], Any], seed: int
) -> Bools:
    """Whether each row is predicted positive, by a threshold that was chosen without its fold."""
    step, unit = data.counts.step, data.rows.clusters
    if unit is None:
        # Ranks make the folds the same whatever order the rows came in.
        unit = np.argsort(np.argsort(2 * step + data.y))
    one_stratum = np.zeros(unit.max() + 1, int)
    fold = assign_folds(one_stratum, _FOLDS, rng_for(seed, "threshold folds"))[unit]
    predicted = np.zeros(len(fold), bool)
    for held_out in (fold == k for k in np.unique(fold)):
        tp, fp = (
            np.bincount(step + 1, data.rows.weights.apply(~held_out & side)).cumsum()
            for side in (data.y, ~data.y)
        )
        predicted[held_out] = step[held_out] < choose(tp, fp)
    return predicted

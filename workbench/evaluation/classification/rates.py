"""Accuracy, recall, precision and F scores. Each leaves out the rows that were abstained on."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from workbench.core.arrays import Bools, Ints
from workbench.evaluation.estimates import Estimate, macro_average, proportion
from workbench.numerics.row_weights import EQUAL_WEIGHTS, RowWeights
from workbench.numerics.sampling_error import row_weight


def binary_rates(
    y: Bools, predicted: Bools, acted: Bools, beta: float, weights: RowWeights
) -> dict[str, Estimate]:
    """The rates of one class against the rest. The recall is the true positive rate."""

    def rate_among(side: Bools) -> Estimate:
        """Weights go by class, so they cancel in a rate that is of one class."""
        cancel = weights.equal or len(np.unique(weights.values[side])) == 1
        return proportion(predicted, side & acted, EQUAL_WEIGHTS if cancel else weights)

    return {
        "accuracy": proportion(predicted == y, acted, weights),
        "recall": rate_among(y),
        "fpr": rate_among(~y),
        "precision": proportion(y, predicted, weights),
        f"f{beta:g}": _f_score_estimate(y, predicted, acted, beta, weights),
    }


def class_rates(
    truth: Ints, predicted: Ints, labels: Sequence[Hashable], beta: float, weights: RowWeights
) -> dict[str, Estimate]:
    """The accuracy and each class's rates. A predicted code of −1 abstains."""
    acted, f = predicted >= 0, f"f{beta:g}"
    by_class = {
        labels[code]: binary_rates(truth == code, predicted == code, acted, beta, weights)
        for code in np.union1d(truth, predicted[acted])
    }
    return {
        "accuracy": proportion(predicted == truth, acted, weights),
        f"mean_{f}": macro_average([rates[f] for rates in by_class.values()]),
        **{
            f"{name}[{label}]": rates[name]
            for name in ("recall", "precision", f)
            for label, rates in by_class.items()
        },
    }


def f_score(tp: Any, fp: Any, fn: Any, beta: float) -> Any:
    """The F score of these counts: (1 + β²) TP / ((1 + β²) TP + β² FN + FP)."""
    weight = 1 / (1 + beta * beta)
    return tp / (tp + weight * fp + (1 - weight) * fn)


def _f_score_estimate(
    y: Bools, predicted: Bools, acted: Bools, beta: float, weights: RowWeights
) -> Estimate:
    """The F score as a ratio of two sums over rows, with its influence by the delta method."""
    weight = 1 / (1 + beta * beta)
    denominators = weight * predicted + (1 - weight) * (y & acted)
    total = float(weights.apply(denominators).sum())
    if total == 0:
        return Estimate(math.nan, np.zeros(len(y)))
    value = min(float(weights.apply(y & predicted).sum() / total), 1.0)
    scale = len(y) * row_weight(len(y)) / total
    share = float(weights.values.max()) / total
    return Estimate(
        value,
        weights.influence((y & predicted) - value * denominators) * scale,
        shift=(value * max(weight, 1 - weight) * share, (1 - value) * share),
    )

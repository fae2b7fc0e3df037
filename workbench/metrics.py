"""Curves, calibration and scores of predictions, each with an interval."""

from workbench.evaluation.classification.averages import mean_average_precision, one_vs_rest
from workbench.evaluation.classification.calibration import calibration
from workbench.evaluation.classification.confusion import confusion
from workbench.evaluation.classification.net_benefit import net_benefit
from workbench.evaluation.classification.precision_recall import precision_recall
from workbench.evaluation.classification.roc import roc
from workbench.evaluation.classification.thresholds import choose_threshold
from workbench.evaluation.regression.scores import regression
from workbench.evaluation.survival.scores import survival

__all__ = [
    "calibration",
    "choose_threshold",
    "confusion",
    "mean_average_precision",
    "net_benefit",
    "one_vs_rest",
    "precision_recall",
    "regression",
    "roc",
    "survival",
]

"""Curves, calibration and scores of predictions, each with an interval."""

from workbench.evaluation.averages import mean_average_precision, one_vs_rest
from workbench.evaluation.calibration import calibration
from workbench.evaluation.confusion import confusion
from workbench.evaluation.net_benefit import net_benefit
from workbench.evaluation.precision_recall import precision_recall
from workbench.evaluation.regression import regression
from workbench.evaluation.roc import roc
from workbench.evaluation.thresholds import choose_threshold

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
]

"""What each action costs under each outcome."""

from workbench.decision.class_losses import table, zero_one
from workbench.decision.costs import column
from workbench.decision.custom import custom
from workbench.decision.number_losses import absolute, huber, linex, newsvendor, pinball, squared

__all__ = [
    "absolute",
    "column",
    "custom",
    "huber",
    "linex",
    "newsvendor",
    "pinball",
    "squared",
    "table",
    "zero_one",
]

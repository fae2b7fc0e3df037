"""Loss functions: what each action costs under each outcome."""

from workbench.decision.losses.categorical import table, zero_one
from workbench.decision.losses.convex import absolute, huber, linex, newsvendor, pinball, squared
from workbench.decision.losses.costs import column
from workbench.decision.losses.custom import custom
from workbench.decision.losses.linear import linear
from workbench.decision.losses.within import within

__all__ = [
    "absolute",
    "column",
    "custom",
    "huber",
    "linear",
    "linex",
    "newsvendor",
    "pinball",
    "squared",
    "table",
    "within",
    "zero_one",
]

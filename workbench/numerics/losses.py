"""The standard losses L(action, outcome), elementwise. Decisions, metrics and risks share them."""

from typing import Any

import numpy as np

# Expected losses tie if they are this close, relative to their terms: what a short sum's rounding
# accumulates, as a judgement.
TIE_TOLERANCE = 16 * float(np.finfo(float).eps)


def squared(action: Any, outcome: Any) -> Any:
    """(a − y)²."""
    return np.square(action - outcome)


def absolute(action: Any, outcome: Any) -> Any:
    """|a − y|."""
    return np.abs(action - outcome)


def piecewise_linear(action: Any, outcome: Any, under: Any, over: Any) -> Any:
    """``under`` for each unit that a is too low, and ``over`` for each that it is too high.

    With q and 1 − q it is the pinball loss of the q-quantile.
    """
    gap = action - outcome
    return np.maximum(over * gap, -under * gap)


def huber(action: Any, outcome: Any, delta: Any) -> Any:
    """r² / 2 for r = |a − y| up to ``delta``, and linear beyond (Huber, 1964)."""
    gap = np.abs(action - outcome)
    inner = np.minimum(gap, delta)
    return inner * (gap - inner / 2)


def zero_one(action: Any, outcome: Any) -> Any:
    """1 where the action differs from the outcome, and else 0."""
    return np.asarray(action != outcome, float)

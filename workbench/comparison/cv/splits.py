"""Outer splits, for what is learnt on top of cross-validation: weights and baselines."""

from dataclasses import replace

import numpy as np

from workbench.comparison.cv.schemes import Plan
from workbench.core.arrays import Ints, Rng
from workbench.numerics.folds import assign_folds

# The usual ten folds. In time, thirty stretches keep the weights nearly up to date at little cost.
_FOLDS, _STRETCHES = 10, 30


def outer_splits(plan: Plan, rng: Rng, strata: Ints | None = None) -> list[tuple[Ints, Ints]]:
    """The rows to learn from and the rows to score, which cover each scored row once.

    A fold of the plan stays together, and the future learns from the past alone. Rows are not left
    out singly: of two even classes, a row's own would always be the rarer among the rest.
    """
    rows = np.arange(len(plan.unit_of))
    if plan.horizon:
        # Stretches start short, while each new row still teaches much.
        edges = np.unique(np.ceil(np.linspace(0, 1, _STRETCHES + 1) ** 1.5 * plan.refits))
        return plan.splits_in_time(edges.astype(int))
    if plan.fold_of is None:
        fold_of = assign_folds(np.zeros(len(rows), int) if strata is None else strata, _FOLDS, rng)
    else:
        fold_of = assign_folds(np.zeros(plan.fold_of.max() + 1, int), _FOLDS, rng)[plan.fold_of]
    return replace(plan, fold_of=fold_of).splits()

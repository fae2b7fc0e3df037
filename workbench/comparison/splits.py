"""Splits of the rows, for what is learnt on top of cross-validation: weights and baselines."""

import re
from itertools import pairwise

import numpy as np

from workbench.comparison.schemes import Plan, _dealt
from workbench.core.arrays import Ints, Rng

_FOLDS = 10
_STRETCHES = 30


def horizon(plan: Plan) -> int:
    """How many rows ahead the plan forecasts, or 0 where it doesn't."""
    found = re.search(r"([\d,]+) rows? ahead", plan.method)
    return int(found[1].replace(",", "")) if found else 0


def splits(plan: Plan, rng: Rng, strata: Ints | None = None) -> list[tuple[Ints, Ints]]:
    """The rows to learn from and the rows to score, which cover each scored row once.

    A fold of the plan stays together, and the future learns from the past alone. Rows are not left
    out singly: of two even classes, a row's own would always be the rarer among the rest.
    """
    rows = np.arange(len(plan.unit_of))
    if horizon(plan):
        # Stretches start short, while each new row still teaches much.
        edges = np.unique(np.ceil(np.linspace(0, 1, _STRETCHES + 1) ** 1.5 * len(plan.rows)))
        stretches = [plan.rows[start:stop] for start, stop in pairwise(edges.astype(int))]
        return [(rows[rows <= scored[0] - horizon(plan)], scored) for scored in stretches]
    if plan.fold_of is None:
        fold_of = _dealt(np.zeros(len(rows), int) if strata is None else strata, _FOLDS, rng)
    else:
        fold_of = _dealt(np.zeros(plan.fold_of.max() + 1, int), _FOLDS, rng)[plan.fold_of]
    return [(rows[fold_of != fold], rows[fold_of == fold]) for fold in np.unique(fold_of)]

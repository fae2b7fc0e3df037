"""The bias of the AUC and of concordance on rows that were held out in turn.

A fit without a row leans away from that row's outcome. So of two rows that are alike, and that
different fits predict, the one with the event tends to get the lower risk. Under leave-one-out, a
model with no inputs has an AUC near 0. Pairs that are left out together have no such bias.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.findings import Finding, Findings
from workbench.evaluation.estimates import Estimate
from workbench.evaluation.rows import ScoredRows
from workbench.predictive.blocks import RowBlock, fold_groups, spaced_draws
from workbench.predictive.predictive import Predictive

_MOST_ROWS = 300  # With an event, and without. A ceiling on time, which grows as its square.
TIED = 1e-9  # A judgement: rows with the same inputs differ by less, through rounding alone.
_CAUSE = (
    "A fit without a row leans away from its outcome, which misranks rows that are alike. Every "
    "score of the ranking suffers. Use the Brier score, or test rows."
)


def allow_for_held_out(
    name: str,
    estimate: Estimate,
    rows: ScoredRows,
    held_out: Predictive,
    risk: Callable[[Any], Floats],
    first: Floats,
    order: Ints | Bools,
) -> tuple[Estimate, Findings]:
    """Extend a concordance's interval up to that of pairs which are left out together.

    Args:
        risk: Gives each draw's risk for each row, from the conditional distribution.
        first: The weight of the pairs in which a row has its event first.
        order: A pair's second row is any that comes later in this.
    """
    sides = (np.flatnonzero(side) for side in (first > 0, first == 0))
    kept = np.concatenate(
        [x[spaced_draws(len(x), min(len(x), _MOST_ROWS))] for x in sides if len(x)]
    )
    pairs = first[kept, None] * (order[kept, None] < order[kept])
    if rows.clusters is not None:  # Rows of one group may have been left out together already.
        pairs *= rows.clusters[kept, None] != rows.clusters[kept]
    some, risks = held_out.take(kept), np.empty(len(kept))
    together, by_weights = np.full(pairs.shape, np.nan), False
    for fold in fold_groups(some.components, len(kept)):
        block = some.block(fold)
        risks[fold], together[np.ix_(fold, fold)] = _risks_by_pair(block, risk)
        by_weights |= any(part.weights is not None for part in block.parts)
    shared = pairs * ~np.isnan(together)
    if (count := np.count_nonzero(shared)) < len(kept) / 2:
        message = f"Cross-validation may have lowered {name!r}. {_CAUSE}"
        return estimate, (Finding("held-out-concordance", "note", message),)
    apart = np.broadcast_to(risks[:, None], pairs.shape)
    # Rows whose weights were repaired share no draws. They are the hard ones, so both omit them.
    before = _concordance(apart, shared if by_weights else pairs)
    gap = max(_concordance(together, shared) - before, 0.0)
    message = (
        f"Cross-validation lowers {name!r} to {estimate.value:.3f}, from "
        f"{min(estimate.value + gap, 1):.3f} for pairs of rows that are left out together. The "
        f"interval holds both. {_CAUSE}"
    )
    is_clear = gap > estimate.summary(rows)[1] + count**-0.5  # The errors of the two.
    warning = Finding("held-out-concordance", "warning", message)
    return replace(estimate, widening=(0.0, gap)), (warning,) * bool(is_clear)


def _risks_by_pair(block: RowBlock, risk: Callable[[Any], Floats]) -> tuple[Floats, Floats]:
    """Each row's risk as it was held out, and at [i, j], that of row i with row j held out too."""
    alone, together = [], np.zeros((len(block.rows),) * 2)
    for part, share in zip(block.parts, block.shares, strict=True):
        alone.append(part.average(values := risk(part.dist)))
        by_pair = alone[-1][:, None]
        if (weights := part.weights) is not None:  # A pair's importance weights are the product.
            by_pair = (values * weights).T @ weights / (weights.T @ weights + 1e-300)
        together += (share[:, None] + share) / 2 * by_pair
    return block.average_models(alone), together


def _concordance(risks: Floats, pairs: Floats) -> float:
    """The weighted share of pairs [i, j] in which row i has the higher risk. A tie counts half."""
    right = np.where(np.isclose(risks, risks.T, TIED, 0), 0.5, risks > risks.T)
    return float(np.average(right, weights=pairs))

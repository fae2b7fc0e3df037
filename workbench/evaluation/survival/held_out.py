"""The bias of concordance on rows that were held out in turn.

A fit without a row leans away from that row's outcome. So of two rows that are alike, and that
different fits predict, the one that ends first tends to get the lower risk. Under leave-one-out, a
model with no inputs has a concordance near 0.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.core.arrays import Ints
from workbench.core.findings import Finding, Findings
from workbench.evaluation.estimates import Estimate
from workbench.evaluation.rows import ScoredRows
from workbench.evaluation.survival.concordance import Concordance
from workbench.predictive.blocks import ModelComponent
from workbench.predictive.predictive import Predictive

_CAUSE = (
    "A fit without a row leans away from its outcome, which misranks rows that are alike. Use the "
    "Brier score, or test rows."
)


def without_importance_weights(held_out: Predictive) -> Predictive:
    """Each row's prediction by the whole of its fit, which the rows of a fold then share."""

    def plain(own: ModelComponent) -> ModelComponent:
        return replace(own, evaluate=lambda rows: replace(own.evaluate(rows), weights=None))

    return replace(held_out, components=tuple(map(plain, held_out.components)))


def allow_for_refits(
    estimates: dict[str, Estimate],
    by_whole_fits: dict[str, Concordance],
    held_out: Predictive,
    rows: ScoredRows,
) -> tuple[dict[str, Estimate], Findings]:
    """Extend each concordance's interval up to that of the pairs that one fit predicted."""
    folds = [own.partition for own in held_out.components if own.partition is not None]
    folds, widened, findings = [np.zeros(len(rows), int), *folds], {}, []
    for name, estimate in estimates.items():
        counts = by_whole_fits[name].count_within(_strata(folds))
        if rows.clusters is not None:  # Pairs within a group are easier to rank than others.
            counts -= by_whole_fits[name].count_within(_strata([*folds, rows.clusters]))
        concordant, pairs = counts
        if pairs < len(rows) / 2 and len(np.unique(_strata(folds))) > 1:
            message = f"Cross-validation may have lowered the concordance. {_CAUSE}"
            return estimates, (Finding("held-out-concordance", "note", message),)
        gap = max(concordant / max(pairs, 1) - estimate.value, 0.0)
        widened[name] = replace(estimate, widening=(0.0, gap))
        if gap > estimate.summary(rows)[1] + max(pairs, 1) ** -0.5:  # The errors of the two.
            message = (
                f"Cross-validation lowers {name!r} to {estimate.value:.3f}, from "
                f"{estimate.value + gap:.3f} among rows that one fit predicts. The interval holds "
                f"both. {_CAUSE}"
            )
            findings.append(Finding("held-out-concordance", "warning", message))
    return widened, tuple(findings[:1])


def _strata(labels: list[Ints]) -> Ints:
    return np.asarray(pd.Series(labels[0]).groupby(labels).ngroup())

"""Weigh rows with known classes so that they stand for the population of ``with_prevalence``."""

import numpy as np
from scipy import special

from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, Findings
from workbench.numerics.row_weights import EQUAL_WEIGHTS, RowWeights
from workbench.predictive.predictive import Predictive

# That of the intervals, so that a gap in the shares too small to show is one that they allow for.
_SIGNIFICANCE = 0.05


def prevalence_weights(predictive: Predictive, y: object) -> tuple[RowWeights, Findings]:
    """The weights of rows whose outcomes are ``y``, and a finding that says what was done.

    New rows that could be a sample of the new population are left as they are. Otherwise each class
    is given its new share. Training rows that lack the training shares are a subgroup, whose own
    new shares are unknown, so they are weighted by the ratio of the two populations' shares.
    """
    classes, new, old = predictive.classes, predictive.prevalence, predictive.trained_prevalence
    if classes is None or new is None or old is None:
        return EQUAL_WEIGHTS, ()
    if predictive.incomplete is not None:
        raise WorkbenchError(
            "The predictions are for another prevalence, to which rows with missing inputs can't "
            "be weighted. Leave those rows out."
        )
    codes: Ints = predictive.encode_outcomes(y).astype(int)
    counts, is_new = np.bincount(codes, minlength=len(classes)), predictive.origin == "new"
    seen = counts / len(codes)
    if np.allclose(seen, new) or (is_new and _could_be_sample(counts, new)):
        return EQUAL_WEIGHTS, ()
    shares = ", ".join(
        f"{label!r} {100 * before:.3g}% against {100 * after:.3g}%"
        for label, before, after in list(zip(classes, seen, new, strict=True))[len(classes) == 2 :]
    )
    differ = f"The rows' class shares differ from the new prevalence ({shares})"
    if absent := [c for c, n, share in zip(classes, counts, new, strict=True) if share and not n]:
        message = (
            f"{differ}, and they can't be weighted to it, since none is of the class "
            f"{listing(absent)}. These figures are for the rows as they are. Add such rows."
        )
        return EQUAL_WEIGHTS, (Finding("prevalence-not-applied", "warning", message),)
    if is_new or _could_be_sample(counts, old):
        weights = RowWeights(new[codes] / seen[codes], codes)
        message = f"{differ}, so each class was weighted to its new share."
    else:
        ratios = (new / old)[codes]
        weights = RowWeights(ratios / ratios.mean())
        message = (
            f"{differ} and from the training shares, so they were taken as a subgroup, and each "
            "was weighted by its class's new share over its training share."
        )
    message += " Means and rates are for the new population; counts are of the rows as they are."
    return weights, (Finding("weighted-to-prevalence", "note", message),)


def _could_be_sample(counts: Ints, shares: Floats) -> bool:
    """An exact binomial test of each class's count, with Bonferroni's correction."""
    rows, tests = counts.sum(), 1 if len(counts) == 2 else len(counts)
    tails = special.bdtr(counts, rows, shares), special.bdtrc(counts - 1, rows, shares)
    return bool(2 * tests * np.min(tails) > _SIGNIFICANCE)

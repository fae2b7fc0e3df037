"""Choose between the centred and non-centred forms of group effects. Both are the same model.

The non-centred form (standard normals times a scale) samples well where the groups may be alike.
Where the data clearly tell them apart, the centred form, which samples each group's own
coefficients, does far better (Papaspiliopoulos, Roberts and Sköld, 2007).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from workbench.core.arrays import Floats, Ints

# Judgements that lean to the non-centred form, as the centred one diverges where groups are alike.
# At a ratio of 3, a group's own rows weigh twice as much as the population in its estimate.
_LEAST_VARIANCE_RATIO, _LEAST_LOG_LIKELIHOOD_RATIO = 3, 12


@dataclass(frozen=True, eq=False)
class RoughEta:
    """What each row's outcome alone says of η, from which the form to sample in is chosen.

    Attributes:
        values: An estimate for each row, less its offset, or a stand-in that rises with it.
        least_sd: The noise that the family has even so: the root of its pseudo-variance.
        is_stand_in: Whether ``values`` are not on the scale of η, as the codes of classes aren't.
        has_noise: Whether the family has a noise scale, which an effect for each row would mimic.
        has_sigma: Whether that is one parameter, ``sigma``, which then scales the horseshoe.
    """

    values: Floats
    least_sd: float
    is_stand_in: bool
    has_noise: bool
    has_sigma: bool


def centring_projections(
    y: Floats, fixed: Floats, brackets: Sequence[tuple[Ints, Floats]]
) -> list[Floats | None]:
    """Choose the form of each ``(… | g)`` bracket, from least-squares fits.

    Args:
        y: The outcome, roughly on the scale of η.
        fixed: The design matrix of the coefficients that all rows share.
        brackets: For each bracket, the rows' group codes and its design matrix.

    Returns:
        For each bracket, None if it is non-centred. Otherwise, the regression of ``fixed`` on its
            columns, which turns the shared coefficients into the mean of the groups' own.
    """
    residuals = y - fixed @ _least_squares(fixed, y)
    projections = []
    for position, (codes, columns) in enumerate(brackets):
        partial = residuals  # Less the group means of every other bracket.
        for other, _ in (*brackets[:position], *brackets[position + 1 :]):
            partial = partial - (np.bincount(other, partial) / np.bincount(other))[other]
        differ = _groups_differ(partial, codes, columns / _column_norms(columns))
        projections.append(_least_squares(columns, fixed) if differ else None)
    return projections


def _groups_differ(y: Floats, codes: Ints, columns: Floats) -> bool:
    """Whether the groups' own regressions differ clearly, in every direction.

    The statistic is like an F ratio: the variance of the groups' coefficients over what noise alone
    would give, in the direction where that is least.
    """
    width = columns.shape[1]
    gram = np.array([[np.bincount(codes, a * b) for a in columns.T] for b in columns.T]).T
    sizes, eigenvalues = np.bincount(codes), np.linalg.eigvalsh(gram)
    estimable = eigenvalues[:, 0] > 1e-8 * eigenvalues[:, -1]
    residual_df = (sizes[estimable] - width).sum()
    if estimable.mean() < 0.9 or residual_df < estimable.sum() or estimable.sum() <= width:
        return False
    inverse = np.linalg.inv(gram[estimable])
    scores = np.column_stack([np.bincount(codes, a * y) for a in columns.T])[estimable]
    slopes = np.einsum("gij,gj->gi", inverse, scores)
    noise = (np.bincount(codes, y * y)[estimable].sum() - (slopes * scores).sum()) / residual_df
    between = eigh(np.atleast_2d(np.cov(slopes.T)), inverse.mean(axis=0), eigvals_only=True)[0]
    if noise <= 0 or (ratio := between / noise) < _LEAST_VARIANCE_RATIO:
        return False
    log_likelihood_ratio = (estimable.sum() - 1) / 2 * (ratio - 1 - np.log(ratio))
    return bool(log_likelihood_ratio > _LEAST_LOG_LIKELIHOOD_RATIO)


def _column_norms(columns: Floats) -> Floats:
    lengths = np.linalg.norm(columns, axis=0)
    return np.where(lengths > 0, lengths, 1)


def _least_squares(columns: Floats, targets: Floats) -> Floats:
    """Least-squares coefficients, solved on columns of length 1 so that units don't matter."""
    lengths = _column_norms(columns)
    return np.asarray((np.linalg.lstsq(columns / lengths, targets)[0].T / lengths).T)

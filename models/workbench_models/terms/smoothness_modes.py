"""Find where to start sampling a smooth, whose sd may have two modes far apart.

A curve of many waves is explained either as noise around a line, or by a large sd, and no chain
moves between the two. So each sd's posterior is first found on a grid, in a normal approximation.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench_models.lazy_pymc import pm
from workbench_models.priors.specification import PriorSpec

_RATIOS = np.geomspace(1e-3, 1e7, 200)  # Of a smooth's sd to the noise's.
# Judgements, in nats: a valley that may hold a chain back, one that surely does, and how far a
# second mode may lie below the first and still have 2% of the mass.
_SHALLOW, _DEEP, _RIVAL = 2, 4, 4
_SWEEPS = 2  # One smooth's waves are noise to another, until they are found.


def find_smoothness_modes(
    columns: Floats,
    y: Floats,
    least_sd: float,
    smooths: Mapping[str, tuple[list[int], PriorSpec]],
) -> dict[str, Any]:
    """The best sds and coefficients, as JSON, or nothing if each sd has only one mode.

    Args:
        columns: The standardised design matrix.
        y: A rough estimate of each row's η, whose noise is at least ``least_sd``.
        smooths: Each one's penalised columns, and the prior of its sd.
    """
    columns, y = columns - columns.mean(axis=0), y - y.mean()
    gram, scores, ridge = columns.T @ columns, columns.T @ y, np.ones(columns.shape[1])
    sds, rivals, has_valley = {}, {}, False
    for term, (own, prior) in [*smooths.items()] * min(_SWEEPS, len(smooths)):
        heights, noise = _profile(gram, scores, ridge, own, y, least_sd)
        heights += _log_prior_of_log(prior, _RATIOS * noise)
        best = int(np.nanargmax(heights))
        left, right = (np.fmin.accumulate(x) for x in (heights[best::-1], heights[best + 1 :]))
        with np.errstate(invalid="ignore"):  # A light-tailed prior gives −∞.
            above_valley = heights - np.r_[left[::-1], right]
        has_valley |= bool((above_valley > _SHALLOW).any())
        rivals[term] = ((above_valley > _DEEP) & (heights > heights[best] - _RIVAL)).any()
        ridge[own], sds[term] = _RATIOS[best] ** -2, float(_RATIOS[best] * noise[best])
    if not has_valley:
        return {}
    coefficients = np.linalg.solve(gram + np.diag(ridge), scores)
    start = {"sds": list(sds.values()), "coefficients": coefficients.tolist()}
    return {"start": start, "two_modes": [term for term, rival in rivals.items() if rival]}


def _profile(
    gram: Floats, scores: Floats, ridge: Floats, own: list[int], y: Floats, least_sd: float
) -> tuple[Floats, Floats]:
    """The log marginal likelihood and the noise's sd at each ratio, for the columns ``own``."""
    rest = np.setdiff1d(np.arange(len(gram)), own)
    cross = np.column_stack([gram[np.ix_(rest, own)], scores[rest]])
    explained = cross.T @ np.linalg.solve(gram[np.ix_(rest, rest)] + np.diag(ridge[rest]), cross)
    sizes, rotation = np.linalg.eigh(gram[np.ix_(own, own)] - explained[:-1, :-1])
    sizes, rotated = sizes.clip(0), (scores[own] - explained[-1, :-1]) @ rotation
    fitted = (rotated**2 / (sizes + _RATIOS[:, None] ** -2)).sum(axis=1)
    squares = np.maximum(y @ y - explained[-1, -1] - fitted, 1e-12 * y @ y)
    noise = np.maximum(np.sqrt(squares / len(y)), max(least_sd, 1e-150))
    complexity = np.log1p(sizes * _RATIOS[:, None] ** 2).sum(axis=1)
    return -len(y) * np.log(noise) - (complexity + squares / noise**2) / 2, noise


def _log_prior_of_log(prior: PriorSpec, sds: Floats) -> Floats:
    density = pm.logp(getattr(pm, prior.distribution).dist(**prior.arguments), sds)
    return np.asarray(density.eval(mode="FAST_COMPILE") + np.log(sds))

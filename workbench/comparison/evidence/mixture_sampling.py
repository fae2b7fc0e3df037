"""Refine an SMC estimate by importance sampling from a mixture fitted to its particles."""

import warnings
from typing import Any

import numpy as np
from scipy import special

from workbench.comparison.evidence.proposals import BatchFn, Elliptical, fit_moments
from workbench.core.arrays import Floats, Rng
from workbench.numerics.integration.log_integral import LogIntegral
from workbench.numerics.psis import pareto_smooth

_DRAWS = 16_000  # Gives an error under 0.01 where the weights' sd is below their mean.
_COMPONENTS = (1, 2, 3, 4, 6, 8, 12, 16, 24)  # Up to 4!, the modes of a four-part mixture model.


@np.errstate(all="ignore")
def refine_estimate(
    rough: LogIntegral, log_density: BatchFn, particles: Floats, rng: Rng
) -> LogIntegral:
    """An importance sampling estimate if it is sound, agrees and is more precise; else ``rough``.

    Importance sampling doesn't depend on the modes' shares of the particles, which is where most of
    the noise in tempering lies.
    """
    if not rough.reliable:
        return rough
    shares, parts = _fit_mixture(particles, rng)
    counts = np.ceil(_DRAWS * shares).astype(int)
    theta = np.concatenate([part.draw(n, rng) for part, n in zip(parts, counts, strict=True)])
    densities = np.stack([part.log_density(theta) for part in parts], axis=1)
    log_ratios = log_density(theta) - special.logsumexp(densities, axis=1, b=counts / len(theta))
    log_ratios = np.where(log_ratios < np.inf, log_ratios, -np.inf)
    value = float(special.logsumexp(log_ratios) - np.log(len(log_ratios)))
    spread = np.exp(log_ratios - value).std()
    # A mode with less than a few particles' share of the mass may have been missed.
    mcse = float(np.hypot(spread / np.sqrt(len(log_ratios)), 3 / len(particles)))
    sound = spread < 1 or pareto_smooth(log_ratios).k.item() < 0.5
    agree = abs(value - rough.value) < 3.5 * np.hypot(mcse, rough.mcse)
    better = sound and agree and mcse < rough.mcse
    return LogIntegral(value, mcse, rough.findings) if better else rough


def _fit_mixture(particles: Floats, rng: Rng) -> tuple[Floats, list[Elliptical]]:
    """The weights and components of a defensive mixture (Hesterberg, 1995).

    It has a Student's t at each cluster, their number chosen by BIC, and a broad one over them all.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    whole = fit_moments(particles, shrinkage=1)
    z, dim = whole.standardise(particles), particles.shape[1]
    fits: list[tuple[float, Any]] = []
    for count in _COMPONENTS:
        if fits and (count * dim * 10 > len(z) or min(fits, key=lambda f: f[0]) not in fits[-2:]):
            break
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fit = GaussianMixture(count, max_iter=30, random_state=rng.integers(2**31)).fit(z)
        fits.append((fit.bic(z), fit))
    _, best = min(fits, key=lambda f: f[0])
    centres = [whole.centre + whole.factor @ mean for mean in best.means_]
    factors = whole.factor @ np.linalg.cholesky(best.covariances_)
    parts = [Elliptical(c, factor, 6 + dim) for c, factor in zip(centres, factors, strict=True)]
    broad = fit_moments(particles)
    return np.append(0.9 * best.weights_, 0.1), [*parts, Elliptical(broad.centre, broad.factor, 3)]

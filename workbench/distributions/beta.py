"""The beta distribution, and the counts of successes whose probability follows it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from workbench.core.arrays import Floats, Rng
from workbench.distributions.closed_form import CountDistribution, PearsonFamily

# Past this many terms, quadrature is quicker than adding the masses up. Measured.
_MOST_TERMS = 2000
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(20)  # They give about nine digits.


@dataclass(frozen=True, eq=False)
class Beta(PearsonFamily):
    """The beta distribution, with mean a / (a + b)."""

    a: Floats
    b: Floats

    def log_density(self, y: Floats) -> Floats:
        inside = np.clip(y, 0, 1)
        kernel = special.xlogy(self.a - 1, inside) + special.xlog1py(self.b - 1, -inside)
        return np.where(y == inside, kernel - self._log_normaliser, -np.inf)

    def cdf(self, y: Floats) -> Floats:
        return np.asarray(special.betainc(self.a, self.b, np.clip(y, 0, 1)))

    def sf(self, y: Floats) -> Floats:
        return np.asarray(special.betainc(self.b, self.a, np.clip(1 - y, 0, 1)))

    def quantile(self, q: Floats) -> Floats:
        return np.asarray(special.betaincinv(self.a, self.b, q))

    def rough_quantiles(self) -> tuple[Floats, ...]:
        centre, spread = _logit_moments(self.a, self.b)
        return tuple(special.expit(centre + z * spread) for z in (-1, 0, 1))

    def bounds(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def mean(self) -> Floats:
        return np.asarray(self.a / (self.a + self.b))

    def variance(self) -> Floats:
        total = self.a + self.b
        return np.asarray(self.a * self.b / (total**2 * (total + 1)))

    def sample(self, rng: Rng) -> Floats:
        return rng.beta(self.a, self.b)

    def _stein_kernel(self, y: Floats) -> Floats:
        return np.asarray(y * (1 - y) / (self.a + self.b))

    @cached_property
    def _log_normaliser(self) -> Floats:
        return np.asarray(special.betaln(self.a, self.b))


@dataclass(frozen=True, eq=False)
class BetaBinomial(CountDistribution):
    """The successes in ``n`` trials that share a probability, which is Beta(a, b)."""

    n: Floats
    a: Floats
    b: Floats

    def bounds(self) -> tuple[Any, Any]:
        return 0.0, self.n

    def mean(self) -> Floats:
        return np.asarray(self.n * self.a / (self.a + self.b))

    def variance(self) -> Floats:
        total = self.a + self.b
        return np.asarray(self.mean() * self.b * (total + self.n) / (total * (total + 1)))

    def sample(self, rng: Rng) -> Floats:
        p = rng.beta(self.a, self.b, self.shape)
        return rng.binomial(self.n.astype(np.int64), p).astype(float)

    def _log_mass(self, k: Floats) -> Floats:
        return _log_mass(k, self.n, self.a, self.b)

    def _tail(self, k: Floats, upper: bool) -> Floats:
        # Counting failures in place of successes turns a long sum into a short one.
        flip = 2 * k >= self.n
        a, b = np.where(flip, self.b, self.a), np.where(flip, self.a, self.b)
        k, n, a, b = np.broadcast_arrays(np.where(flip, self.n - k - 1, k), self.n, a, b)
        below, short = np.empty(k.shape), k < _MOST_TERMS
        for part, method in ((short, _cdf_by_sum), (~short, _cdf_by_quadrature)):
            below[part] = method(k[part], n[part], a[part], b[part])
        return np.asarray(np.where(flip == upper, below, 1 - below).clip(0, 1))

    def _stein_kernel(self, y: Floats) -> Floats:
        return np.asarray((self.n - y) * (y + self.a) / (self.a + self.b))


def _log_mass(k: Floats, n: Floats, a: Floats, b: Floats) -> Floats:
    log_choose = -np.log1p(n) - special.betaln(k + 1, n - k + 1)
    return np.asarray(log_choose + special.betaln(k + a, n - k + b) - special.betaln(a, b))


def _cdf_by_sum(k: Floats, n: Floats, a: Floats, b: Floats) -> Floats:
    """Add up the masses from 0 to k. Each follows from the one before, by a ratio."""
    order = np.argsort(-k, kind="stable")  # The sums that are still going then come first.
    k, n, a, b = k[order], n[order], a[order], b[order]
    log_mass = _log_mass(np.zeros(1), n, a, b)
    total = np.exp(log_mass)
    for j, going in enumerate(np.searchsorted(-k, -np.arange(k.max(initial=0)))):
        failures = n[:going] - j
        ratio = failures * (j + a[:going]) / ((j + 1) * (failures - 1 + b[:going]))
        log_mass[:going] += np.log(ratio)
        total[:going] += np.exp(log_mass[:going])
    total[order] = total.copy()
    return np.asarray(total)


def _cdf_by_quadrature(k: Floats, n: Floats, a: Floats, b: Floats) -> Floats:
    """P(Y ≤ k) is P(p < U), where U ~ Beta(k + 1, n − k) is the (k + 1)th of n uniform draws.

    The narrower of p and U is nearly normal in its log odds, so Gauss–Hermite quadrature over it
    averages the other's cdf.
    """
    over_p = 1 / a + 1 / b < 1 / (k + 1) + 1 / (n - k)
    (c, d), (e, f) = np.where(over_p, [(a, b), (n - k, k + 1)], [(k + 1, n - k), (a, b)])
    centre, spread = _logit_moments(c, d)
    total, mass = np.zeros(k.shape), np.zeros(k.shape)
    for z, weight in zip(_NODES, _WEIGHTS, strict=True):
        x = centre + z * spread
        log_density = c * (x - centre) - (c + d) * (np.logaddexp(0, x) - np.logaddexp(0, centre))
        share = weight * np.exp(log_density + z * z / 2)
        total += share * special.betainc(e, f, special.expit(np.where(over_p, -x, x)))
        mass += share
    return total / mass


def _logit_moments(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The mode of the log odds of Beta(a, b), and their sd by the curvature there."""
    return np.log(a / b), np.sqrt(1 / a + 1 / b)

"""The common likelihoods, in closed form. Parameters broadcast to draws × rows."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from workbench.core.arrays import Floats, Rng
from workbench.distributions.conditional import ROUGH_LEVELS, NumericDistribution, Support
from workbench.numerics.chebyshev import interpolate_over_draws

_ONE = np.ones((1, 1))  # Stands in for the shape parameter that a Poisson lacks.


class PearsonFamily(NumericDistribution):
    """A distribution whose shortfall E max(y − Y, 0) follows from its cdf and its density f.

    In Pearson's family and its discrete analogue, E[mean − Y; Y ≤ y] = τ(y) f(y) for a polynomial
    τ, the Stein kernel (Diaconis and Zabell, 1991).
    """

    support: Support = "continuous"
    has_closed_form = True

    @abstractmethod
    def _stein_kernel(self, y: Floats) -> Floats: ...

    def cdf_pdf_shortfall(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        point = np.floor(y) if self.support == "integer" else y
        cdf, density, mean = self.cdf(point), np.exp(self.log_density(point)), self.mean()
        with np.errstate(invalid="ignore", divide="ignore"):
            shortfall = (y - mean) * cdf + self._stein_kernel(point) * density
        if np.isnan(shortfall).any():
            shortfall = np.where(np.isnan(mean), np.inf, np.nan_to_num(shortfall))
        return cdf, density * (point == y), shortfall


@dataclass(frozen=True, eq=False)
class Normal(PearsonFamily):
    """The normal distribution, with mean ``mu`` and standard deviation ``sigma``."""

    mu: Floats
    sigma: Floats

    def log_density(self, y: Floats) -> Floats:
        z = np.asarray((y - self.mu) / self.sigma)
        z *= z
        z *= -0.5
        z -= self._log_scale
        return z

    def cdf(self, y: Floats) -> Floats:
        return np.asarray(special.ndtr((y - self.mu) / self.sigma))

    def sf(self, y: Floats) -> Floats:
        return np.asarray(special.ndtr((self.mu - y) / self.sigma))

    def quantile(self, q: Floats) -> Floats:
        return np.asarray(self.mu + self.sigma * special.ndtri(q))

    def upper_quantile(self, q: Floats) -> Floats:
        return np.asarray(self.mu - self.sigma * special.ndtri(q))

    def mean(self) -> Floats:
        return self.broadcast(self.mu)

    def variance(self) -> Floats:
        return self.broadcast(self.sigma**2)

    def log_mgf(self, t: Floats) -> Floats:
        return np.asarray(t * self.mu + (t * self.sigma) ** 2 / 2)

    def sample(self, rng: Rng) -> Floats:
        return rng.normal(self.mu, self.sigma)

    def _stein_kernel(self, y: Floats) -> Floats:
        return self.sigma**2

    @cached_property
    def _log_scale(self) -> Floats:
        return np.asarray(np.log(self.sigma * np.sqrt(2 * np.pi)))


@dataclass(frozen=True, eq=False)
class StudentT(PearsonFamily):
    """Student's t, with location ``mu`` and scale ``sigma``. With ``nu`` = 1 it is the Cauchy."""

    nu: Floats
    mu: Floats
    sigma: Floats

    def log_density(self, y: Floats) -> Floats:
        z = (y - self.mu) / self.sigma
        return np.asarray(self._log_peak - (self.nu + 1) / 2 * np.log1p(z * z / self.nu))

    def cdf(self, y: Floats) -> Floats:
        z = (y - self.mu) / self.sigma
        return interpolate_over_draws(special.stdtr, self.nu, z)

    def sf(self, y: Floats) -> Floats:
        return np.asarray(special.stdtr(self.nu, (self.mu - y) / self.sigma))

    def quantile(self, q: Floats) -> Floats:
        return np.asarray(self.mu + self.sigma * special.stdtrit(self.nu, q))

    def mean(self) -> Floats:
        return self.broadcast(np.where(self.nu > 1, self.mu, np.nan))

    def variance(self) -> Floats:
        with np.errstate(divide="ignore"):
            return self.broadcast(self.sigma**2 * self.nu / np.maximum(self.nu - 2, 0))

    def log_mgf(self, t: Floats) -> Floats:
        return self.broadcast(np.where(t == 0, 0, np.inf))

    def sample(self, rng: Rng) -> Floats:
        return np.asarray(self.mu + self.sigma * rng.standard_t(self.nu, self.shape))

    def _stein_kernel(self, y: Floats) -> Floats:
        return np.asarray((self.nu * self.sigma**2 + (y - self.mu) ** 2) / (self.nu - 1))

    @cached_property
    def _log_peak(self) -> Floats:
        return np.asarray(-special.betaln(self.nu / 2, 0.5) - np.log(self.sigma * self.nu**0.5))


@dataclass(frozen=True, eq=False)
class Gamma(PearsonFamily):
    """The gamma distribution, with shape ``alpha`` and mean ``alpha · scale``."""

    alpha: Floats
    scale: Floats

    def log_density(self, y: Floats) -> Floats:
        inside, exponent = np.maximum(y, 0), self.alpha - 1
        # xlogy is slower, and is needed only at 0.
        power = exponent * np.log(inside) if np.all(inside > 0) else special.xlogy(exponent, inside)
        return np.where(y < 0, -np.inf, power - inside / self.scale - self._log_normaliser)

    def cdf(self, y: Floats) -> Floats:
        ratio = np.maximum(y, 0) / self.mean()
        return interpolate_over_draws(lambda a, x: special.gammainc(a, a * x), self.alpha, ratio)

    def sf(self, y: Floats) -> Floats:
        return np.asarray(special.gammaincc(self.alpha, np.maximum(y, 0) / self.scale))

    def quantile(self, q: Floats) -> Floats:
        return np.asarray(special.gammaincinv(self.alpha, q) * self.scale)

    def upper_quantile(self, q: Floats) -> Floats:
        return np.asarray(special.gammainccinv(self.alpha, q) * self.scale)

    def bounds(self) -> tuple[Any, Any]:
        return 0.0, np.inf

    def mean(self) -> Floats:
        return np.asarray(self.alpha * self.scale)

    def variance(self) -> Floats:
        return np.asarray(self.alpha * self.scale**2)

    def log_mgf(self, t: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(-self.alpha * np.log1p(-np.minimum(t * self.scale, 1)))

    def sample(self, rng: Rng) -> Floats:
        return rng.gamma(self.alpha, self.scale)

    def _stein_kernel(self, y: Floats) -> Floats:
        return np.asarray(self.scale * y)

    @cached_property
    def _log_normaliser(self) -> Floats:
        return np.asarray(special.gammaln(self.alpha) + self.alpha * np.log(self.scale))


class CountDistribution(PearsonFamily):
    """A distribution on 0, 1, 2, …. A subclass's formulas need only hold within its support."""

    support: Support = "integer"

    @abstractmethod
    def _log_mass(self, k: Floats) -> Floats: ...

    @abstractmethod
    def _tail(self, k: Floats, upper: bool) -> Floats:
        """P(Y > k) if ``upper``, or else P(Y ≤ k)."""

    def bounds(self) -> tuple[Any, Any]:
        return 0.0, np.inf

    def log_density(self, y: Floats) -> Floats:
        valid = (y >= 0) & (y <= self.bounds()[1]) & (y == np.floor(y)) & np.isfinite(y)
        values = self._log_mass(np.where(valid, y, 0))
        return values if valid.all() else np.where(valid, values, -np.inf)

    def cdf(self, y: Floats) -> Floats:
        return self._clipped_tail(y, upper=False)

    def sf(self, y: Floats) -> Floats:
        return self._clipped_tail(y, upper=True)

    def rough_quantiles(self) -> tuple[Floats, ...]:
        mean, deviation = self.mean(), np.sqrt(self.variance())
        return tuple(np.maximum(mean + special.ndtri(q) * deviation, 0) for q in ROUGH_LEVELS)

    def _clipped_tail(self, y: Floats, upper: bool) -> Floats:
        """The tail probability at any real y, inside the support or not."""
        inside = (y >= 0) & (y < self.bounds()[1])
        values = self._tail(np.where(inside, np.floor(y), 0), upper)
        return values if inside.all() else np.where(inside, values, (y < 0) == upper)


def _finite_log(values: Floats) -> Floats:
    """The log, kept finite at 0 so that 0 · log 0 is 0."""
    return np.asarray(np.log(values, out=np.full(values.shape, -1e290), where=values > 0))


@dataclass(frozen=True, eq=False)
class Poisson(CountDistribution):
    """The Poisson distribution, with mean ``mu``."""

    mu: Floats

    def mean(self) -> Floats:
        return self.mu

    def variance(self) -> Floats:
        return self.mu

    def log_mgf(self, t: Floats) -> Floats:
        return np.asarray(self.mu * np.expm1(t))

    def sample(self, rng: Rng) -> Floats:
        return rng.poisson(self.mu).astype(float)

    def _log_mass(self, k: Floats) -> Floats:
        return np.asarray(k * self._log_mu - self.mu - special.gammaln(k + 1))

    def _tail(self, k: Floats, upper: bool) -> Floats:
        if upper:
            return np.asarray(special.gammainc(k + 1, self.mu))
        return interpolate_over_draws(
            lambda one, mu, count: special.gammaincc(count + 1, mu) * one, _ONE, self.mu, k
        )

    def _stein_kernel(self, y: Floats) -> Floats:
        return self.mu

    @cached_property
    def _log_mu(self) -> Floats:
        return _finite_log(self.mu)


@dataclass(frozen=True, eq=False)
class BernoulliTrials(CountDistribution):
    """A count from Bernoulli trials that each succeed with probability ``p``."""

    n: Floats
    p: Floats

    @cached_property
    def _logs(self) -> tuple[Floats, Floats]:
        return _finite_log(self.p), _finite_log(1 - self.p)


class NegativeBinomial(BernoulliTrials):
    """The failures before the n-th success, as in SciPy: the mean is n (1 − p) / p."""

    def mean(self) -> Floats:
        return np.asarray(self.n * (1 - self.p) / self.p)

    def variance(self) -> Floats:
        return np.asarray(self.mean() / self.p)

    def log_mgf(self, t: Floats) -> Floats:
        growth = np.expm1(t) * (1 - self.p) / self.p
        with np.errstate(divide="ignore"):
            return np.asarray(-self.n * np.log1p(-np.minimum(growth, 1)))

    def sample(self, rng: Rng) -> Floats:
        return rng.negative_binomial(self.n, self.p).astype(float)

    def _log_mass(self, k: Floats) -> Floats:
        log_choose = special.gammaln(k + self.n) - self._log_gamma - special.gammaln(k + 1)
        return np.asarray(log_choose + self.n * self._logs[0] + k * self._logs[1])

    def _tail(self, k: Floats, upper: bool) -> Floats:
        if upper:
            return np.asarray(special.betainc(k + 1, self.n, 1 - self.p))

        def cdf(n: Floats, log_mean: Floats, count: Floats) -> Floats:
            return np.asarray(special.betainc(n, count + 1, n / (n + np.exp(log_mean))))

        return interpolate_over_draws(cdf, self.n, self._log_mean, k)

    @cached_property
    def _log_gamma(self) -> Floats:
        return np.asarray(special.gammaln(self.n))

    @cached_property
    def _log_mean(self) -> Floats:
        return _finite_log(self.mean())

    def _stein_kernel(self, y: Floats) -> Floats:
        return np.asarray((y + self.n) * (1 - self.p) / self.p)


class Binomial(BernoulliTrials):
    """The successes in ``n`` trials."""

    def bounds(self) -> tuple[Any, Any]:
        return 0.0, self.n

    def mean(self) -> Floats:
        return np.asarray(self.n * self.p)

    def variance(self) -> Floats:
        return np.asarray(self.n * self.p * (1 - self.p))

    def log_mgf(self, t: Floats) -> Floats:
        return np.asarray(self.n * np.logaddexp(self._logs[0] + t, self._logs[1]))

    def sample(self, rng: Rng) -> Floats:
        return rng.binomial(self.n.astype(np.int64), self.p).astype(float)

    def _log_mass(self, k: Floats) -> Floats:
        log_choose = -np.log1p(self.n) - special.betaln(k + 1, self.n - k + 1)
        return np.asarray(log_choose + k * self._logs[0] + (self.n - k) * self._logs[1])

    def _tail(self, k: Floats, upper: bool) -> Floats:
        shapes = (k + 1, self.n - k, self.p) if upper else (self.n - k, k + 1, 1 - self.p)
        return np.asarray(special.betainc(*shapes))

    def _stein_kernel(self, y: Floats) -> Floats:
        return np.asarray((self.n - y) * self.p)

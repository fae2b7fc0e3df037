"""Point masses, and distributions built from others: by exp, truncation, censoring or mixing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from workbench.core.arrays import Floats, Rng
from workbench.core.errors import WorkbenchError
from workbench.distributions.closed_form import Normal
from workbench.distributions.conditional import (
    ArrayFunction,
    NumericDistribution,
    Support,
    broadcast_parameters,
)


@dataclass(frozen=True, eq=False)
class PointMass(NumericDistribution):
    """An outcome that is certain to equal ``value``."""

    value: Floats
    has_closed_form = True

    @property
    def support(self) -> Support:
        return "integer" if (self.value == np.floor(self.value)).all() else "continuous"

    def log_density(self, y: Floats) -> Floats:
        return np.where(y == self.value, 0, -np.inf)

    def cdf(self, y: Floats) -> Floats:
        return np.asarray(y >= self.value, float)

    def quantile(self, q: Floats) -> Floats:
        return np.asarray(self.value + 0 * q)

    def bounds(self) -> tuple[Any, Any]:
        return self.value, self.value

    def mean(self) -> Floats:
        return self.value

    def variance(self) -> Floats:
        return self.broadcast(0.0)

    def expectation(self, function: ArrayFunction) -> Floats:
        return function(self.value)

    def cdf_pdf_shortfall(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        return self.cdf(y), np.asarray(y == self.value, float), np.maximum(y - self.value, 0)

    def log_mgf(self, t: Floats) -> Floats:
        return np.asarray(t * self.value)

    def sample(self, rng: Rng) -> Floats:
        return self.value


class SimulatedOutcomes(PointMass):
    """Simulated outcomes, one for each draw. They mix noise with parameter uncertainty."""

    support: Support = "atoms"

    def log_density(self, y: Floats) -> Floats:
        raise WorkbenchError(
            "A predictive made of simulated draws has no density. Score it by a proper score "
            "that needs none, such as the CRPS, or predict from a fitted model."
        )


@dataclass(frozen=True, eq=False)
class Exponentiated(NumericDistribution):
    """exp(X) for a continuous X: the lognormal, and any model of log y."""

    dist: NumericDistribution

    @property
    def support(self) -> Support:
        return self.dist.support

    @property
    def has_closed_form(self) -> bool:
        return isinstance(self.dist, Normal)

    def log_density(self, y: Floats) -> Floats:
        log = np.log(np.where(y > 0, y, 1))
        # A point mass, as at a censoring limit, has no Jacobian.
        log_jacobian = log
        for weight, part in self.dist.mixture_parts():
            if isinstance(part, PointMass):
                log_jacobian = np.where((weight > 0) & (log == part.value), 0, log_jacobian)
        return np.where(y > 0, self.dist.log_density(log) - log_jacobian, -np.inf)

    def cdf(self, y: Floats) -> Floats:
        return np.where(y > 0, self.dist.cdf(np.log(np.where(y > 0, y, 1))), 0)

    def sf(self, y: Floats) -> Floats:
        return np.where(y > 0, self.dist.sf(np.log(np.where(y > 0, y, 1))), 1)

    def quantile(self, q: Floats) -> Floats:
        return _exp(self.dist.quantile(q))

    def rough_quantiles(self) -> tuple[Floats, ...]:
        return tuple(map(_exp, self.dist.rough_quantiles()))

    def bounds(self) -> tuple[Any, Any]:
        lower, upper = self.dist.bounds()
        return _exp(lower), _exp(upper)

    def mean(self) -> Floats:
        first = self.dist.log_mgf(np.ones(()))
        return super().mean() if first is None else _exp(first)

    def variance(self) -> Floats:
        first, second = (self.dist.log_mgf(np.asarray(t)) for t in (1.0, 2.0))
        if first is None or second is None:
            return super().variance()
        with np.errstate(all="ignore"):
            spread = self.dist.sigma**2 if isinstance(self.dist, Normal) else second - 2 * first
            return np.where(np.isinf(second), np.inf, np.exp(2 * first) * np.expm1(spread))

    def cdf_pdf_shortfall(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        if not isinstance(self.dist, Normal):
            return super().cdf_pdf_shortfall(y)
        with np.errstate(divide="ignore"):
            z = (np.log(np.maximum(y, 0)) - self.dist.mu) / self.dist.sigma
        cdf = special.ndtr(z)
        shortfall = y * cdf - self.mean() * special.ndtr(z - self.dist.sigma)
        return cdf, np.exp(self.log_density(y)), shortfall

    def log_mgf(self, t: Floats) -> Floats | None:
        return self.broadcast(np.inf) if self.has_closed_form and np.all(t > 0) else None

    def mixture_parts(self) -> list[tuple[Any, NumericDistribution]]:
        return [
            (w, PointMass(_exp(part.value)) if isinstance(part, PointMass) else Exponentiated(part))
            for w, part in self.dist.mixture_parts()
        ]

    def sample(self, rng: Rng) -> Floats:
        return _exp(self.dist.sample(rng))


@np.errstate(over="ignore")
def _exp(values: Floats) -> Floats:
    return np.asarray(np.exp(values))


@dataclass(frozen=True, eq=False)
class Truncated(NumericDistribution):
    """A distribution conditioned on lower ≤ Y ≤ upper. An open end is ±inf."""

    dist: NumericDistribution
    lower: Floats
    upper: Floats

    @property
    def support(self) -> Support:
        return self.dist.support

    def bounds(self) -> tuple[Any, Any]:
        lower, upper = self.dist.bounds()
        return np.maximum(lower, self.lower), np.minimum(upper, self.upper)

    def log_density(self, y: Floats) -> Floats:
        inside = (y >= self.lower) & (y <= self.upper) & (self.mass > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(inside, self.dist.log_density(y) - np.log(self.mass), -np.inf)

    def cdf(self, y: Floats) -> Floats:
        reached = self._shifted_cdf(np.minimum(y, self.upper)) - self._cdf_below
        return np.asarray(np.clip(reached / np.maximum(self.mass, 1e-300), 0, 1))

    def quantile(self, q: Floats) -> Floats:
        level = np.clip(np.abs(self._cdf_below + q * self.mass), 1e-300, 1 - 1e-16)
        values = self._by_tail(self.dist.quantile, self.dist.upper_quantile, level)
        return np.asarray(np.clip(values, *self.bounds()))

    def sample(self, rng: Rng) -> Floats:
        return self.quantile(rng.random(self.shape))

    @cached_property
    def mass(self) -> Floats:
        """The probability of the range before truncation."""
        return np.asarray(np.maximum(self._shifted_cdf(self.upper) - self._cdf_below, 0))

    @cached_property
    def point_below(self) -> Floats:
        """The point at which the cdf holds all the mass that is cut off below the range."""
        return np.ceil(self.lower) - 1 if self.support == "integer" else self.lower

    @cached_property
    def _in_upper_tail(self) -> Floats:
        return self.dist.cdf(self.point_below) > 0.999

    @cached_property
    def _cdf_below(self) -> Floats:
        return self._shifted_cdf(self.point_below)

    def _shifted_cdf(self, y: Floats) -> Floats:
        """The cdf, minus 1 if the range is so far in the upper tail that it would lose digits."""
        return self._by_tail(self.dist.cdf, lambda point: -self.dist.sf(point), y)

    def _by_tail(self, usual: ArrayFunction, upper: ArrayFunction, x: Floats) -> Floats:
        far = self._in_upper_tail
        return np.where(far, upper(x), usual(x)) if far.any() else usual(x)


@dataclass(frozen=True, eq=False)
class FiniteMixture(NumericDistribution):
    """A mixture. Each of the weights broadcasts to draws × rows, and they sum to 1.

    Where a point mass meets a continuous part, the density at that point is its mass alone.
    """

    weights: tuple[Floats, ...]
    dists: tuple[NumericDistribution, ...]

    def __post_init__(self) -> None:
        weights = tuple(np.atleast_2d(np.asarray(weight, float)) for weight in self.weights)
        object.__setattr__(self, "weights", weights)

    @property
    def support(self) -> Support:
        return "integer" if all(dist.support == "integer" for dist in self.dists) else "continuous"

    @property
    def has_closed_form(self) -> bool:
        return all(dist.has_closed_form for dist in self.dists)

    def mixture_parts(self) -> list[tuple[Any, NumericDistribution]]:
        pairs = zip(self.weights, self.dists, strict=True)
        return [(w * inner, part) for w, dist in pairs for inner, part in dist.mixture_parts()]

    def log_density(self, y: Floats) -> Floats:
        log_mass = log_density = np.asarray(-np.inf)
        for weight, part in self.mixture_parts():
            with np.errstate(divide="ignore", invalid="ignore"):
                term = np.where(weight > 0, np.log(weight) + part.log_density(y), -np.inf)
            if isinstance(part, PointMass) or part.support == "integer":
                log_mass = np.logaddexp(log_mass, term)
            else:
                log_density = np.logaddexp(log_density, term)
        return np.where(log_mass > -np.inf, log_mass, log_density)

    def cdf(self, y: Floats) -> Floats:
        return self._weighted_sum([dist.cdf(y) for dist in self.dists])

    def sf(self, y: Floats) -> Floats:
        return self._weighted_sum([dist.sf(y) for dist in self.dists])

    def mean(self) -> Floats:
        return self._weighted_sum([dist.mean() for dist in self.dists])

    def variance(self) -> Floats:
        means = [dist.mean() for dist in self.dists]
        mean = self._weighted_sum(means)
        with np.errstate(invalid="ignore"):
            between = self._weighted_sum([(own - mean) ** 2 for own in means])
        within = self._weighted_sum([dist.variance() for dist in self.dists])
        return np.where(np.isfinite(mean), within + between, np.inf)

    def cdf_pdf_shortfall(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        parts = zip(*(dist.cdf_pdf_shortfall(y) for dist in self.dists), strict=True)
        cdf, density, shortfall = map(self._weighted_sum, parts)
        return cdf, density, shortfall

    def log_mgf(self, t: Floats) -> Floats | None:
        total: Any = -np.inf
        for weight, dist in zip(self.weights, self.dists, strict=True):
            if (own := dist.log_mgf(t)) is None:
                return None
            with np.errstate(divide="ignore"):
                total = np.logaddexp(total, np.log(weight) + np.where(weight > 0, own, 0))
        return np.asarray(total)

    def rough_quantiles(self) -> tuple[Floats, ...]:
        by_level = zip(*(dist.rough_quantiles() for dist in self.dists), strict=True)
        return tuple(map(self._weighted_sum, by_level))

    def bounds(self) -> tuple[Any, Any]:
        lowers, uppers = zip(*(dist.bounds() for dist in self.dists), strict=True)
        return np.min(np.broadcast_arrays(*lowers), 0), np.max(np.broadcast_arrays(*uppers), 0)

    def sample(self, rng: Rng) -> Floats:
        left, result = rng.random(self.shape), np.zeros(self.shape)
        for weight, dist in zip(self.weights, self.dists, strict=True):
            full = broadcast_parameters(dist, self.shape)
            result = np.where((left >= 0) & (weight > 0), full.sample(rng), result)
            left = left - weight
        return result

    def _weighted_sum(self, values: Any) -> Floats:
        pairs = zip(self.weights, values, strict=True)
        with np.errstate(invalid="ignore"):
            return self.broadcast(sum(weight * np.where(weight > 0, v, 0) for weight, v in pairs))


def censor(dist: NumericDistribution, lower: Any, upper: Any) -> NumericDistribution:
    """Clip a distribution to a range, so that the mass beyond an end sits on that end.

    An open end is ±inf.
    """
    if isinstance(dist, PointMass):
        return PointMass(np.clip(dist.value, lower, upper))
    if isinstance(dist, FiniteMixture):
        return FiniteMixture(dist.weights, tuple(censor(x, lower, upper) for x in dist.dists))
    inner = Truncated(dist, lower, upper)
    ends = [(dist.cdf(inner.point_below), inner.lower), (dist.sf(inner.upper), inner.upper)]
    points = [
        (np.where(np.isfinite(end), mass, 0), PointMass(np.where(np.isfinite(end), end, 0)))
        for mass, end in ends
        if np.isfinite(end).any()
    ]
    weights, dists = zip((inner.mass, inner), *points, strict=True)
    return FiniteMixture(weights, dists)

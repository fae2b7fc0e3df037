"""A distribution that is known only by its functions, as a hand-written likelihood is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from workbench.core.arrays import Floats, Rng
from workbench.distributions.conditional import (
    ROUGH_LEVELS,
    NumericDistribution,
    Support,
    has_unit_mass,
    missing_mass_error,
)
from workbench.numerics.integration.quadrature import (
    MAX_COUNTS,
    IntegratedDensity,
    Rule,
    count_rule,
    quantile_rule,
    trapezoid_rule,
)

_ROUGH_SAMPLES = 19  # The fewest of which the 16% and 84% points are not the most extreme few.
_SPIKE_SAMPLES = 200  # A spike of any mass then hides under 0.2% on average: m (1 − m)ⁿ ≤ 1 / en.
_REACH = 16  # In standard deviations. A support that ends further out does no harm to a rule.


@dataclass(frozen=True, eq=False)
class CustomDistribution(NumericDistribution):
    """Any distribution, given by its functions. Its moments are integrated from its density.

    The functions are ``log_density(y, *parameters)``, ``cdf(y, *parameters)`` and
    ``sample(rng, *parameters)``. Each parameter's first two axes broadcast to draws × rows, and
    ``y`` arrives as anything × draws × rows. The log density is −inf outside the support, except
    that it may run on past ``lower`` and ``upper``.
    """

    kind: Support
    log_density_function: Callable[..., Floats]
    cdf_function: Callable[..., Floats] | None
    sample_function: Callable[..., Floats]
    parameters: tuple[Floats, ...]
    lower: Floats = -np.inf  # type: ignore[assignment]
    upper: Floats = np.inf  # type: ignore[assignment]

    @property
    def support(self) -> Support:
        return self.kind

    def log_density(self, y: Floats) -> Floats:
        y = self.broadcast(np.asarray(y, float))
        at = np.floor(y) if self.kind == "integer" else y
        possible = (y == at) & (y >= self.lower) & (y <= self.upper)
        return np.where(possible, self.log_density_function(at, *self.parameters), -np.inf)

    def cdf(self, y: Floats) -> Floats:
        y = self.broadcast(np.asarray(y, float))
        if self.cdf_function is None and self.kind == "integer":
            return self._summed_cdf(y)
        if self.cdf_function is None:
            if not has_unit_mass(self._integrated.mass):
                raise missing_mass_error(self._integrated.mass)
            return self._integrated.cdf(y)
        values = self.cdf_function(np.floor(y) if self.kind == "integer" else y, *self.parameters)
        if np.isnan(values).any():  # A formula fails outside the support, or far out in a tail.
            values = np.where(np.isnan(values), y > self.rough_quantiles()[1], values)
        below, above = (y < self.lower) | (y < -(2.0**62)), (y >= self.upper) | (y > 2.0**62)
        if self.kind != "integer":
            below, above = (y < self.lower) | (y == -np.inf), y >= self.upper
        return np.select([below, above], [0, 1], values.clip(0, 1))

    def sample(self, rng: Rng) -> Floats:
        full = (np.broadcast_to(p, self.shape + p.shape[2:]) for p in self.parameters)
        return np.asarray(self.sample_function(rng, *full), float)

    def rough_quantiles(self) -> tuple[Floats, ...]:
        return tuple(self._simulated[1:-1])

    def bounds(self) -> tuple[Any, Any]:
        return self._bounds

    def quadrature_rules(self) -> Iterator[Rule]:
        if self.kind == "integer":
            yield from self._count_rules()
            return
        yield trapezoid_rule(self)
        yield self._integrated.rule()
        if self.cdf_function is not None:
            yield quantile_rule(self.quantile)

    def _count_rules(self) -> Iterator[Rule]:
        span = 100 + np.ptp(self._simulated)
        yield from (count_rule(self, reach=10 * span), count_rule(self, span, 10 * span))

    def _summed_cdf(self, y: Floats) -> Floats:
        """The cdf at the median, and the masses between there and y."""
        middle, total = np.round(self.rough_quantiles()[1]), self._cdf_at_median
        steps = np.where(np.isfinite(y), np.floor(y) - middle, 0)
        for distance in range(int(min(np.abs(steps).max(), MAX_COUNTS))):
            mass = np.exp(self.log_density(middle + np.where(steps > 0, distance + 1, -distance)))
            total = total + np.sign(steps) * mass * (distance < np.abs(steps))
            if (np.abs(total - (steps > 0))[distance < np.abs(steps)] < 1e-12).all():
                break
        if (far := np.abs(steps) > MAX_COUNTS).any():
            total = np.where(far, self.expectation(lambda count: 1.0 * (count <= y)), total)
        return np.where(np.isfinite(y), total.clip(0, 1), y > 0)

    @cached_property
    def _cdf_at_median(self) -> Floats:
        middle = np.round(self.rough_quantiles()[1])
        return self.expectation(lambda count: 1.0 * (count <= middle))

    @cached_property
    def _simulated(self) -> Floats:
        """The least of a few simulated outcomes, their rough quantiles, and the greatest."""
        rng = np.random.default_rng(0)
        samples = [self.sample(rng) for _ in range(_ROUGH_SAMPLES)]
        return np.quantile(samples, [0, *ROUGH_LEVELS, 1], axis=0)

    @cached_property
    def _integrated(self) -> IntegratedDensity:
        """Where mass is missing, simulated outcomes show where to look for it."""
        found, rng = IntegratedDensity.of(self, self.shape), np.random.default_rng(1)
        if has_unit_mass(found.mass):
            return found
        return IntegratedDensity.of(
            self, self.shape, [self.sample(rng) for _ in range(_SPIKE_SAMPLES)]
        )

    @cached_property
    @np.errstate(all="ignore")
    def _bounds(self) -> tuple[Floats, Floats]:
        least, low, _, high, most = self._simulated
        if self.kind == "integer":
            positive = (least >= 0).all() and not self._is_possible(np.asarray(-1.0)).any()
            return np.maximum(self.lower, 0 if positive else -np.inf), self.upper
        scale = (high - low) / 2
        return np.maximum(self.lower, self._end(least, -scale, 0)), np.minimum(
            self.upper, self._end(most, scale, 1)
        )

    def _end(self, inside: Floats, step: Floats, usual: float) -> Floats:
        """Where the density stops, going on from ``inside`` by ``step``. Infinite if it doesn't."""
        way = np.copysign(1, step)
        stops = (way * (usual - inside) >= 0) & ~self._is_possible(usual + way * 1e-15)
        stops &= ~self._is_possible(usual + way) & ~self._is_possible(usual + step)
        end, outside = np.where(stops, usual, way * np.inf), inside + _REACH * step
        settled = stops & self._is_possible(usual - way * 1e-15)
        search = ~settled & ~self._is_possible(outside) & ~self._is_possible(inside + 1e3 * step)
        if not search.any():
            return end
        for _ in range(60):  # To double precision.
            middle = (inside + outside) / 2
            possible = self._is_possible(middle)
            inside, outside = (
                np.where(possible, middle, inside),
                np.where(possible, outside, middle),
            )
        return np.where(
            search & (step != 0), np.where(np.abs(outside) < 1e-15 * np.abs(step), 0, outside), end
        )

    def _is_possible(self, y: Floats) -> Floats:
        return self.log_density(y) > -np.inf

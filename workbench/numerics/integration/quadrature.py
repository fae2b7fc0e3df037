"""Expectations and cdfs by numerical integration, for distributions with no closed form."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
from scipy import special

from workbench.core.arrays import Bools, Floats
from workbench.numerics.integration.adaptive_quadrature import Panels, integrate

type Rule = Iterator[tuple[Floats, Floats]]  # Outcomes, each with its probability.

# On a quadrature axis, this is far enough out to hold all but 1e-19 of a Cauchy distribution.
AXIS_LIMIT = 7.6
_STEP = 0.05  # The trapezoid rule's, along the axis. A judgement: about 300 evaluations.
_FAR_TAIL_WEIGHT = 1e-13  # If quadrature points this light still matter, the expectation diverges.
_HALF_EDGES = np.array([*np.linspace(0.48, 2.88, 6), 3.6, 5, AXIS_LIMIT])  # For a smooth density.
_FIRST_EDGES = (*-_HALF_EDGES, 0, *_HALF_EDGES)
_PANEL_TOLERANCE = 2e-4  # Of a rule of half the order. For a smooth density, about 1e-8 is left.
MAX_COUNTS = 200_000  # A ceiling on time, for a sum outwards from a count's median.
_RUN = 0.01  # A run's length over its distance. The error is about its square, of a tail's mass.
_FARTHEST_COUNT = 1e15  # Whole numbers are still exact.


class Integrable(Protocol):
    """What integration needs of a distribution. The conditional distributions provide it."""

    @property
    def support(self) -> str:
        """The kind of support: ``"continuous"``, ``"integer"`` or ``"atoms"``."""

    def log_density(self, y: Floats) -> Floats:
        """The log density, or log probability, of ``y``."""

    def rough_quantiles(self) -> tuple[Floats, ...]:
        """Roughly the 16%, 50% and 84% quantiles, which place and scale the grid."""

    def bounds(self) -> tuple[Any, Any]:
        """The ends of the support."""


@dataclass(frozen=True, eq=False)
class QuadratureAxis:
    """A change of variable from a coordinate v to the outcome, for quadrature in even steps of v.

    It is a double-exponential map (Takahasi and Mori, 1974): fine at the centre, and fast in the
    tails. A bounded support is first unconstrained by a log or a logit. On that scale the outcome
    is ``centre + scale · sinh(2 sinh(v / 2))``.
    """

    lower: Any
    upper: Any
    centre: Any = 0.0
    scale: Any = 1.0

    @classmethod
    def from_quantiles(cls, lower: Any, upper: Any, quantiles: tuple[Floats, ...]) -> Self:
        """The axis for a support, centred and scaled by its rough 16%, 50% and 84% quantiles."""
        low, middle, high = (_unconstrain(y, lower, upper) for y in quantiles)
        scale = (high - low) / 2
        usable = np.isfinite(scale) & (scale > 0)
        centre = np.where(np.isfinite(middle), middle, 0)
        return cls(lower, upper, centre, np.where(usable, scale, 1))

    def coordinate(self, y: Floats) -> Floats:
        """The coordinate v of an outcome: the inverse of ``outcome``."""
        return np.asarray(2 * np.arcsinh(np.arcsinh(self.standardise(y)) / 2))

    def standardise(self, y: Floats) -> Floats:
        """An outcome on the unconstrained scale, centred and scaled."""
        return np.asarray((_unconstrain(y, self.lower, self.upper) - self.centre) / self.scale)

    def position(self, v: Any) -> Floats:
        """The outcome y at v."""
        return self.restore(np.sinh(2 * np.sinh(v / 2)))

    @np.errstate(all="ignore")
    def restore(self, x: Floats) -> Floats:
        """The inverse of ``standardise``."""
        below, above = np.isfinite(self.lower), np.isfinite(self.upper)
        y = t = self.centre + self.scale * x
        if np.any(below):
            y = np.where(below, self.lower + np.exp(t), t)
        if np.any(above):
            y = np.where(above, self.upper - np.exp(-t), y)
            # From the nearer end, as lower + span need not round to upper.
            gap = (self.upper - self.lower) * special.expit(-np.abs(t))
            y = np.where(below & above, np.where(t > 0, self.upper - gap, self.lower + gap), y)
        return np.asarray(y)

    def outcome(self, v: Any) -> tuple[Floats, Floats]:
        """The outcome y at v, and log dy/dv, which is −inf where y rounds to a bound."""
        below, above = np.isfinite(self.lower), np.isfinite(self.upper)
        with np.errstate(all="ignore"):
            y = self.position(v)
            log_jacobian = np.log(self.scale * np.cosh(2 * np.sinh(v / 2)) * np.cosh(v / 2))
            if np.any(below | above):
                span = self.upper - self.lower
                log_jacobian = log_jacobian + np.where(below, np.log(y - self.lower), 0)
                log_jacobian = log_jacobian + np.where(above, np.log(self.upper - y), 0)
                log_jacobian = log_jacobian - np.where(below & above, np.log(span), 0)
        return y, np.where(np.abs(y) < 1e150, log_jacobian, -np.inf)


@np.errstate(all="ignore")
def _unconstrain(y: Floats, lower: Any, upper: Any) -> Floats:
    """Map a support onto the real line: by a log for one finite end, and a logit for two."""
    below, above, y = np.isfinite(lower), np.isfinite(upper), np.clip(y, lower, upper)
    left = np.where(below, np.log(y - lower), 0) if np.any(below) else 0
    right = np.where(above, np.log(upper - y), 0) if np.any(above) else 0
    return np.where(below | above, left - right, y)


def transformed_density(dist: Integrable, y: Floats, log_jacobian: Any = 0.0) -> Floats:
    """The density times a Jacobian, with 0 wherever that is not finite."""
    with np.errstate(all="ignore"):
        values = np.exp(dist.log_density(y) + log_jacobian)
    return np.where(np.isfinite(values), values, 0)


def expectation(rule: Rule, function: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """E function(Y), and the mass that the rule found, which should be 1.

    The expectation is ±inf or NaN where the far tails don't die away.
    """
    sums: Any = 0.0
    with np.errstate(all="ignore"):
        for y, weight in rule:
            term = np.where(weight > 0, weight * function(y), 0)
            outer = np.where(weight < _FAR_TAIL_WEIGHT, term, 0)
            weight = np.broadcast_to(weight, term.shape)
            sums += np.stack([weight, term, np.abs(term), outer.clip(0), (-outer).clip(0)])
        mass, total, size, rising, falling = sums
        material = 1e-3 * size + 1e-10
        infinite = np.where(rising > material, np.inf, 0) - np.where(falling > material, np.inf, 0)
        return np.asarray(total / mass + infinite), mass


def trapezoid_rule(dist: Integrable) -> Rule:
    """For a smooth density it is exact to rounding."""
    axis = QuadratureAxis.from_quantiles(*dist.bounds(), dist.rough_quantiles())
    for v in np.arange(-AXIS_LIMIT, AXIS_LIMIT, _STEP):
        y, log_jacobian = axis.outcome(v)
        yield y, _STEP * transformed_density(dist, y, log_jacobian)


def quantile_rule(quantile: Callable[[Floats], Floats]) -> Rule:
    """The tanh-sinh rule over the levels of a quantile function, which needs no density."""
    for t in np.arange(-3.1, 3.1, _STEP):
        level = special.expit(np.pi * np.sinh(t))
        yield quantile(level), _STEP * np.pi * np.cosh(t) * level * (1 - level)


def count_rule(dist: Integrable, exact: float = 2 / _RUN, reach: float = _FARTHEST_COUNT) -> Rule:
    """The counts outwards from the median, one by one as far as ``exact`` and then in runs.

    A run's middle stands for it. Missing mass is looked for as far as ``reach``.
    """
    middle, mass, (lower, upper) = np.round(dist.rough_quantiles()[1]), np.zeros(()), dist.bounds()
    start = 0
    while start < _FARTHEST_COUNT:
        found = (mass > 1 - 1e-5).all()  # What is left then matters only to a heavy tail's moments.
        half = int(start * _RUN * (5 if found else 0.5)) * (start > min(exact, MAX_COUNTS))
        edge = np.zeros(())
        for count in (middle + offset for offset in {-start - half, start + half}):
            inside = (count >= lower) & (count <= upper)
            weight = (
                (2 * half + 1) * inside * transformed_density(dist, count)
                if inside.any()
                else 0.0 * inside
            )
            edge = edge + weight
            yield count, weight
        mass, start = mass + edge, start + 2 * half + 1
        if (found or start > reach) and (edge * start**2.0 < 1e-13).all():
            return


@dataclass(frozen=True, eq=False)
class IntegratedDensity:
    """A density's integral in panels, which are narrow at any step, kink or spike they meet."""

    dist: Integrable
    axis: QuadratureAxis
    panels: Panels

    @classmethod
    def of(cls, dist: Integrable, shape: tuple[int, ...], visiting: Sequence[Floats] = ()) -> Self:
        """``visiting`` are outcomes at which to evaluate it, so as to miss no spike there."""
        axis = QuadratureAxis.from_quantiles(*dist.bounds(), dist.rough_quantiles())
        visited = (axis.coordinate(y).clip(-AXIS_LIMIT, AXIS_LIMIT) for y in visiting)
        edges = np.sort([np.broadcast_to(v, shape) for v in (*_FIRST_EDGES, *visited)], axis=0)
        return cls(dist, axis, integrate(partial(_on_axis, dist, axis), edges, _PANEL_TOLERANCE))

    @property
    def mass(self) -> Floats:
        """The whole integral."""
        return np.asarray(self.panels.value.sum(axis=0))

    def cdf(self, y: Floats) -> Floats:
        """P(Y ≤ y)."""
        end = np.clip(self.axis.coordinate(y), -AXIS_LIMIT, AXIS_LIMIT)
        below = self.panels.up_to(partial(_on_axis, self.dist, self.axis), end)
        return np.asarray(np.clip(below / np.maximum(self.mass, 1e-300), 0, 1))

    def rule(self) -> Rule:
        """The rule that the panels make up."""
        for v, weight in self.panels.nodes_and_weights():
            y, log_jacobian = self.axis.outcome(v)
            yield from zip(y, weight * transformed_density(self.dist, y, log_jacobian), strict=True)


def _on_axis(dist: Integrable, axis: QuadratureAxis, points: Floats) -> Floats:
    return transformed_density(dist, *axis.outcome(points))


def is_jump(log_density: Floats, beside: Floats) -> Bools:
    """Whether a log density differs by more than rounding from that at the next number."""
    return ~np.isclose(log_density, beside, 1e-6, 1e-6)

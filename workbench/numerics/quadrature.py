"""Expectations and cdfs by numerical integration, for distributions with no closed form."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy import special

from workbench.core.arrays import Bools, Floats
from workbench.core.errors import WorkbenchError

# On a quadrature axis, this is far enough out to hold all but 1e-19 of a Cauchy distribution.
AXIS_LIMIT = 7.6
_STEP = 0.05  # The trapezoid rule's, along the axis. A judgement: about 300 evaluations.
_FAR_TAIL_WEIGHT = 1e-13  # If quadrature points this light still matter, the expectation diverges.
_MASS_TOLERANCE = 5e-3  # A judgement: further from 1, the rule has missed a spike or a step.
_MAX_COUNTS = 200_000  # A budget of time, for a sum outwards from a count's median.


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
        inner = np.arcsinh((_unconstrain(y, self.lower, self.upper) - self.centre) / self.scale)
        return np.asarray(2 * np.arcsinh(inner / 2))

    def outcome(self, v: Any) -> tuple[Floats, Floats]:
        """The outcome y at v, and log dy/dv, which is −inf where y rounds to a bound."""
        below, above = np.isfinite(self.lower), np.isfinite(self.upper)
        with np.errstate(all="ignore"):
            inner = 2 * np.sinh(v / 2)
            y = t = self.centre + self.scale * np.sinh(inner)
            log_jacobian = np.log(self.scale * np.cosh(inner) * np.cosh(v / 2))
            if np.any(below | above):
                span = self.upper - self.lower
                y = np.where(below, self.lower + np.exp(t), t)
                y = np.where(above, self.upper - np.exp(-t), y)
                # From the nearer end, as lower + span need not round to upper.
                gap = span * special.expit(-np.abs(t))
                y = np.where(below & above, np.where(t > 0, self.upper - gap, self.lower + gap), y)
                log_jacobian = log_jacobian + np.where(below, np.log(y - self.lower), 0)
                log_jacobian = log_jacobian + np.where(above, np.log(self.upper - y), 0)
                log_jacobian = log_jacobian - np.where(below & above, np.log(span), 0)
        return y, np.where(np.abs(y) < 1e150, log_jacobian, -np.inf)


@np.errstate(all="ignore")
def _unconstrain(y: Floats, lower: Any, upper: Any) -> Floats:
    """Map a support onto the real line: by a log for one finite end, and a logit for two."""
    below, above, y = np.isfinite(lower), np.isfinite(upper), np.clip(y, lower, upper)
    left, right = np.where(below, np.log(y - lower), 0), np.where(above, np.log(upper - y), 0)
    return np.where(below | above, left - right, y)


def transformed_density(dist: Integrable, y: Floats, log_jacobian: Any = 0.0) -> Floats:
    """The density times a Jacobian, with 0 wherever that is not finite."""
    with np.errstate(all="ignore"):
        values = np.exp(dist.log_density(y) + log_jacobian)
    return np.where(np.isfinite(values), values, 0)


def expectation(dist: Integrable, function: Callable[[Floats], Floats]) -> Floats:
    """E function(Y) for each draw. It is ±inf or NaN where the far tails don't die away."""
    sums: Any = 0.0
    with np.errstate(all="ignore"):
        for y, weight in _nodes_and_weights(dist):
            term = np.where(weight > 0, weight * function(y), 0)
            outer = np.where(weight < _FAR_TAIL_WEIGHT, term, 0)
            sums += np.stack([weight, term, np.abs(term), outer.clip(0), (-outer).clip(0)])
        mass, total, size, rising, falling = sums
        if not (np.abs(mass - 1) < _MASS_TOLERANCE).all():
            raise WorkbenchError(
                "The likelihood has no closed form for this quantity, and its density could not "
                f"be integrated (the mass came to {mass.flat[np.abs(mass - 1).argmax()]:.4g}, "
                "not 1). Simulate outcomes and use Predictive.from_draws."
            )
        material = 1e-3 * size + 1e-10
        infinite = np.where(rising > material, np.inf, 0) - np.where(falling > material, np.inf, 0)
        return np.asarray(total / mass + infinite)


def numerical_cdf(dist: Integrable, y: Floats) -> Floats:
    """P(Y ≤ y) for each draw, by Gauss–Legendre integration of the density over the nearer tail."""
    if dist.support == "integer":
        return expectation(dist, lambda count: 1.0 * (count <= y))
    axis = QuadratureAxis.from_quantiles(*dist.bounds(), dist.rough_quantiles())
    start = np.clip(axis.coordinate(y), -AXIS_LIMIT, AXIS_LIMIT)
    half = (np.where(start < 0, -AXIS_LIMIT, AXIS_LIMIT) - start) / 2
    tail = np.abs(half) * sum(
        weight * transformed_density(dist, *axis.outcome(start + half * (1 + node)))
        for node, weight in zip(*special.roots_legendre(64), strict=True)
    )
    return np.asarray(np.clip(np.where(start < 0, tail, 1 - tail), 0, 1))


def _nodes_and_weights(dist: Integrable) -> Iterator[tuple[Floats, Floats]]:
    """Outcomes and their probabilities: the trapezoid rule, or counts outwards from the median."""
    if dist.support != "integer":
        axis = QuadratureAxis.from_quantiles(*dist.bounds(), dist.rough_quantiles())
        for v in np.arange(-AXIS_LIMIT, AXIS_LIMIT, _STEP):
            y, log_jacobian = axis.outcome(v)
            yield y, _STEP * transformed_density(dist, y, log_jacobian)
        return
    middle, mass = np.round(dist.rough_quantiles()[1]), np.zeros(())
    for distance in range(_MAX_COUNTS):
        edge = np.zeros(())
        for offset in {-distance, distance}:
            weight = transformed_density(dist, middle + offset)
            edge = edge + weight
            yield middle + offset, weight
        mass = mass + edge
        if (edge * (1 + distance) ** 2 < 1e-13).all() and (mass > 1 - 1e-6).all():
            return


def is_jump(log_density: Floats, beside: Floats) -> Bools:
    """Whether a log density differs by more than rounding from that at the next number."""
    return ~np.isclose(log_density, beside, 1e-6, 1e-6)

"""The outcome's conditional distribution p(y | x, θ), for each posterior draw and some rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self, cast

import numpy as np

from workbench.core.arrays import Floats, Rng, draws_adjacent
from workbench.core.errors import WorkbenchError
from workbench.numerics.integration.quadrature import (
    IntegratedDensity,
    Rule,
    count_rule,
    expectation,
    quantile_rule,
    trapezoid_rule,
)
from workbench.numerics.roots import invert_cdf

type Support = Literal["continuous", "integer", "atoms"]
type ArrayFunction = Callable[[Floats], Floats]

# The levels of a normal's mean, and of one standard deviation either side of it.
ROUGH_LEVELS = (0.1587, 0.5, 0.8413)
# Judgements of how far from 1 a rule's mass may be: in any draw for the cheapest rule, and
# on average over the draws for the others, which then bounds the error of a probability.
_SMOOTH_MASS, MASS_TOLERANCE = 1e-5, 5e-4


class ClassDistribution:
    """The conditional distribution of a categorical outcome."""

    def __init__(self, probabilities: Floats) -> None:
        self._values = probabilities

    @property
    def probabilities(self) -> Floats:
        """The class probabilities, draws × rows × classes."""
        return self._values

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of draws and of rows."""
        return tuple(self._values.shape[:2])

    def map_parameters(self, change: ArrayFunction) -> Self:
        """The same distribution with ``change`` applied to its array, as to select draws."""
        return type(self)(change(self._values))

    def mean_probabilities(self, average: ArrayFunction) -> Floats:
        """The probabilities (rows × classes), after ``average`` has reduced the draws' axis."""
        return average(self._values)

    def expected_costs(self, costs: Floats) -> Floats:
        """The expected costs, actions × draws × rows.

        ``costs`` is actions × rows × classes, or has one row that serves for all.
        """
        if draws_adjacent(self._values):
            return (costs.swapaxes(0, 1) @ self._values.transpose(1, 2, 0)).transpose(1, 2, 0)
        if costs.shape[1] > 1:
            return np.asarray(np.einsum("ark,drk->adr", costs, self._values, optimize=True))
        flat = self._values.reshape(-1, costs.shape[2])
        return np.asarray(costs[:, 0] @ flat.T).reshape(len(costs), *self.shape)


class BinaryDistribution(ClassDistribution):
    """Two classes, stored as the second's probability alone to halve the work."""

    @property
    def p_second(self) -> Floats:
        """The second class's probability, draws × rows."""
        return self._values

    @property
    def probabilities(self) -> Floats:
        return np.stack([1 - self._values.T, self._values.T]).T

    def mean_probabilities(self, average: ArrayFunction) -> Floats:
        second = average(self._values)
        return np.array([1 - second, second]).T

    def expected_costs(self, costs: Floats) -> Floats:
        first, second = costs[:, None, :, 0], costs[:, None, :, 1]
        result = (second - first) * self._values
        result += first
        return np.asarray(result)


@dataclass(frozen=True, eq=False)
class NumericDistribution(ABC):
    """The conditional distribution of a numeric outcome.

    Every result is draws × rows, and ``y`` broadcasts against that. A subclass's fields of type
    ``Floats`` are its parameters, which broadcast likewise. The methods here are numerical, and a
    subclass overrides those for which it has a formula.
    """

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is Floats:
                value = np.atleast_2d(np.asarray(getattr(self, field.name), float))
                object.__setattr__(self, field.name, value)

    @property
    @abstractmethod
    def support(self) -> Support:
        """The kind of values. With ``"atoms"`` they are simulated, and have no density."""

    @abstractmethod
    def log_density(self, y: Floats) -> Floats:
        """The log density, or the log mass of a count."""

    @abstractmethod
    def cdf(self, y: Floats) -> Floats:
        """P(Y ≤ y)."""

    @abstractmethod
    def sample(self, rng: Rng) -> Floats:
        """Simulate one outcome for each draw and row."""

    def sf(self, y: Floats) -> Floats:
        """The survival function P(Y > y)."""
        return 1 - self.cdf(y)

    def mean(self) -> Floats:
        """E Y, which is NaN or infinite where the tails are too heavy."""
        return self.expectation(lambda y: y)

    def variance(self) -> Floats:
        """Var Y, which is infinite where the tails are too heavy."""
        mean = self.mean()
        centre = np.where(np.isfinite(mean), mean, 0)
        return self.expectation(lambda y: (y - centre) ** 2)

    def expectation(self, function: ArrayFunction) -> Floats:
        """E function(Y), by the first rule of quadrature that finds all of the mass."""
        if len(parts := self.mixture_parts()) > 1:
            with np.errstate(invalid="ignore"):
                terms = [np.where(w > 0, w * part.expectation(function), 0) for w, part in parts]
                return self.broadcast(sum(terms))
        return checked_expectation(self.quadrature_rules(), function)

    def quadrature_rules(self) -> Iterator[Rule]:
        """The rules for an expectation, cheapest first."""
        if self.support == "integer":
            yield from (count_rule(self), count_rule(self, np.inf))
            return
        yield trapezoid_rule(self)
        yield IntegratedDensity.of(self, self.shape).rule()
        yield quantile_rule(self.quantile)

    def quantile(self, q: Floats) -> Floats:
        """The least y with P(Y ≤ y) ≥ q."""
        low, middle, high = self.rough_quantiles()
        return invert_cdf(
            lambda y: (self.cdf(y), np.exp(self.log_density(y))),
            q,
            middle,
            high - low,
            whole=self.support == "integer",
            smooth=len(self.mixture_parts()) == 1,
        )

    def upper_quantile(self, q: Floats) -> Floats:
        """The least y with P(Y > y) ≤ q."""
        return self.quantile(1 - q)

    def rough_quantiles(self) -> tuple[Floats, ...]:
        """Roughly the 16%, 50% and 84% quantiles, from which searches and grids start."""
        return tuple(self.quantile(np.asarray(q)) for q in ROUGH_LEVELS)

    def bounds(self) -> tuple[Any, Any]:
        """The ends of the support."""
        return -np.inf, np.inf

    @property
    def has_closed_form(self) -> bool:
        """Whether the mean, the variance and the shortfall E max(y − Y, 0) have closed forms."""
        return False

    def cdf_pdf_shortfall(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        """P(Y ≤ y), the density or mass at y, and the shortfall E max(y − Y, 0).

        Piecewise linear losses need all three, and their formulas share most of the work.
        """
        shortfall = self.expectation(lambda outcome: np.maximum(y - outcome, 0))
        return self.cdf(y), np.exp(self.log_density(y)), shortfall

    def log_mgf(self, t: Floats) -> Floats | None:
        """The log moment-generating function log E exp(tY), or None if it has no closed form."""
        return None

    def mixture_parts(self) -> "list[tuple[Any, NumericDistribution]]":
        """Flatten any mixture into (weight, part) pairs, each continuous, a count or a point."""
        return [(1.0, self)]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The numbers of draws and of rows, to which the parameters broadcast."""
        parts = [part for field in fields(self) for part in _members(getattr(self, field.name))]
        return np.broadcast_shapes((1, 1), *(p.shape[:2] for p in parts if hasattr(p, "shape")))

    def map_parameters(self, change: ArrayFunction) -> Self:
        """The same distribution with ``change`` applied to each parameter, as to select draws."""
        changed = {f.name: _map_field(getattr(self, f.name), change) for f in fields(self)}
        return replace(self, **changed)

    def broadcast(self, values: Any) -> Floats:
        """Broadcast values against the distribution's shape, draws × rows."""
        return np.broadcast_to(values, np.broadcast_shapes(np.shape(values), self.shape))


def checked_expectation(rules: Iterable[Rule], function: ArrayFunction) -> Floats:
    """E function(Y). The first rule must find all of the mass, or a later one nearly all."""
    for number, rule in enumerate(rules):
        value, mass = expectation(rule, function)
        if has_unit_mass(mass) if number else (np.abs(mass - 1) < _SMOOTH_MASS).all():
            return value
    raise missing_mass_error(mass)


def has_unit_mass(mass: Floats) -> bool:
    """Whether an integral of the density, draws × rows, is near enough to 1 in every row."""
    return bool((np.abs(np.atleast_2d(mass) - 1).mean(axis=0) < MASS_TOLERANCE).all())


def missing_mass_error(mass: Floats) -> WorkbenchError:
    """The refusal of a density whose integral is not 1."""
    return WorkbenchError(
        "This needs the likelihood's density to be integrated, and its total probability came to "
        f"{mass.flat[np.abs(mass - 1).argmax()]:.4g}, not 1. Either the logp is not a density, or "
        "it has a spike too narrow to find. Correct it, give the CustomDist a logcdf=, or simulate "
        "outcomes and use Predictive.from_draws."
    )


def _members(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _map_field(value: Any, change: ArrayFunction) -> Any:
    """Apply ``change`` to every array in a field, through tuples and inner distributions."""
    if isinstance(value, tuple):
        return tuple(_map_field(member, change) for member in value)
    if isinstance(value, NumericDistribution):
        return value.map_parameters(change)
    return change(value) if isinstance(value, np.ndarray) else value


type Conditional = ClassDistribution | NumericDistribution


def broadcast_parameters[D: Conditional](dist: D, shape: tuple[int, ...]) -> D:
    """The same distribution, with every parameter broadcast to ``shape`` (draws × rows)."""
    return cast(D, dist.map_parameters(lambda p: np.broadcast_to(p, shape + p.shape[2:])))

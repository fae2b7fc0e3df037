"""Read the outcome's conditional distribution from its PyMC distribution."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import stats

from workbench.backends.pymc.distribution.custom_family import (
    custom_family,
    distribution_parameters,
)
from workbench.backends.pymc.distribution.nested import inner_distributions
from workbench.backends.pymc.graph.op_types import CensoredRV, TruncatedRV, family, is_mixture
from workbench.core.arrays import Bools, Floats
from workbench.core.errors import WorkbenchError
from workbench.distributions.beta import Beta, BetaBinomial
from workbench.distributions.closed_form import (
    Binomial,
    Gamma,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
)
from workbench.distributions.conditional import (
    BinaryDistribution,
    ClassDistribution,
    Conditional,
    NumericDistribution,
)
from workbench.distributions.derived import (
    Exponentiated,
    FiniteMixture,
    PointMass,
    Truncated,
    censor,
)
from workbench.distributions.numerical import SciPyFamily
from workbench.distributions.weibull import Weibull

# From a parameter and the number of its own axes, to its values as draws × rows × those axes.
type ParameterValues = Callable[[Any, int], Floats]
type Constructor = Callable[[ParameterValues], NumericDistribution]

CLASS_FAMILIES = ("bernoulli", "categorical")

# Real, positive, non-negative, and a probability up to rounding.
_PARAMETER_RANGES = {
    "r": (-np.inf, np.inf),
    "+": (np.finfo(float).tiny, np.inf),
    "0": (0.0, np.inf),
    "p": (-1e-12, 1 + 1e-12),
}


def _scipy(freeze: Any) -> Callable[..., NumericDistribution]:
    return lambda *parameters: SciPyFamily(freeze(*parameters))


# By PyTensor's name: the range of each parameter, in PyTensor's order, and the constructor.
_FAMILIES: dict[str, tuple[str, Callable[..., NumericDistribution]]] = {
    "normal": ("r+", Normal),
    "t": ("+r+", StudentT),
    "cauchy": ("r+", lambda mu, scale: StudentT(np.ones((1, 1)), mu, scale)),
    "lognormal": ("r+", lambda mu, sigma: Exponentiated(Normal(mu, sigma))),
    "gamma": ("++", Gamma),
    "exponential": ("+", lambda scale: Gamma(np.ones((1, 1)), scale)),
    "poisson": ("0", Poisson),
    "negative_binomial": ("+p", NegativeBinomial),
    "binomial": ("0p", Binomial),
    "bernoulli": ("p", lambda p: Binomial(np.ones((1, 1)), p)),
    "diracdelta": ("r", PointMass),
    "truncated_normal": ("r+rr", lambda mu, sigma, *ends: Truncated(Normal(mu, sigma), *ends)),
    "beta": ("++", Beta),
    "beta_binomial": ("0++", BetaBinomial),
    "geometric": ("p", _scipy(stats.geom)),
    "gumbel": ("r+", _scipy(stats.gumbel_r)),
    "halfnormal": ("r+", _scipy(stats.halfnorm)),
    "laplace": ("r+", _scipy(stats.laplace)),
    "logistic": ("r+", _scipy(stats.logistic)),
    "halfcauchy": ("+", lambda scale: SciPyFamily(stats.halfcauchy(0, scale))),
    "invgamma": ("++", lambda alpha, beta: SciPyFamily(stats.invgamma(alpha, 0, beta))),
    "pareto": ("++", lambda alpha, least: SciPyFamily(stats.pareto(alpha, 0, least))),
    "uniform": ("rr", lambda lower, upper: SciPyFamily(stats.uniform(lower, upper - lower))),
    "discrete_uniform": ("rr", lambda lower, upper: SciPyFamily(stats.randint(lower, upper + 1))),
    "exgaussian": ("r++", lambda mu, sd, nu: SciPyFamily(stats.exponnorm(nu / sd, mu, sd))),
    "hypergeometric": (
        "000",
        lambda good, bad, n: SciPyFamily(stats.hypergeom(good + bad, good, n)),
    ),
    "moyal": ("r+", _scipy(stats.moyal)),
    "triangular": ("rrr", lambda a, c, b: SciPyFamily(stats.triang((c - a) / (b - a), a, b - a))),
    "weibull": ("++", Weibull),
}


class InvalidRows(WorkbenchError):
    """Some draws give the likelihood an impossible parameter on the rows flagged in ``rows``."""

    def __init__(self, message: str, rows: Bools | bool = True) -> None:
        super().__init__(message)
        self.rows = rows


class DistributionReader:
    """Turns the values of a PyMC distribution's parameters into a ``Conditional``.

    Call it with the values of the graphs in ``parameters``, each points × its shape, and with the
    numbers of points and rows.
    """

    def __init__(self, distribution: Any, transform: str | None) -> None:
        self.parameters: list[Any] = []
        self._family, self._transform = family(distribution), transform
        if self._family in CLASS_FAMILIES:
            self.parameters.append(distribution.owner.inputs[2])
        else:
            self._construct = self._read(distribution)

    def __call__(self, arrays: Sequence[Floats], shape: tuple[int, int]) -> Conditional:
        values = dict(zip(self.parameters, arrays, strict=True))

        def get(parameter: Any, own: int) -> Floats:
            array = np.asarray(values[parameter], float)
            array = array[(slice(None), *[None] * (2 + own - array.ndim))]
            if array.ndim > 2 + own:  # The outcome is n × 1 or 1 × n.
                array = array.reshape(len(array), -1, *array.shape[3:])
            # The first parameter carries the full shape, where all of them would broadcast.
            first = parameter is self.parameters[0]
            return np.broadcast_to(array, shape + array.shape[2:]) if first else array

        if self._family in CLASS_FAMILIES:
            binary = self._family == "bernoulli"
            p = _check_range(get(self.parameters[0], 0 if binary else 1), "p", self._family)
            return BinaryDistribution(p) if binary else ClassDistribution(p)
        dist = self._construct(get)
        return Exponentiated(dist) if self._transform == "log" else dist

    def _read(self, rv: Any) -> Constructor:
        """Add a distribution's parameters to those needed, and give its constructor."""
        op, inputs = rv.owner.op, rv.owner.inputs
        if is_mixture(op):
            return self._read_mixture(inputs[1], inputs[2:])
        if isinstance(op, CensoredRV):
            return self._read_bounded(censor, *inputs)
        if isinstance(op, TruncatedRV):
            return self._read_bounded(Truncated, *inner_distributions(rv), *inputs[-2:])
        parameters, name = distribution_parameters(rv), family(rv)
        self.parameters += [x for x, _ in parameters]
        if name not in _FAMILIES:
            custom = custom_family(rv)
            return lambda get: custom(*(get(x, own) for x, own in parameters))
        ranges, dist = _FAMILIES[name]
        pairs = list(zip(parameters, ranges, strict=True))
        return lambda get: dist(*(_check_range(get(*x), kind, name) for x, kind in pairs))

    def _read_bounded(
        self, dist: Callable[..., NumericDistribution], base: Any, lower: Any, upper: Any
    ) -> Constructor:
        construct = self._read(base)
        self.parameters += [lower, upper]
        return lambda get: dist(construct(get), get(lower, 0), get(upper, 0))

    def _read_mixture(self, weights: Any, components: Sequence[Any]) -> Constructor:
        constructors = [self._read(component) for component in components]
        self.parameters.append(weights)

        def construct(get: ParameterValues) -> NumericDistribution:
            shares = tuple(np.moveaxis(_check_range(get(weights, 1), "p", "mixture"), 2, 0))
            if len(constructors) > 1:
                return FiniteMixture(shares, tuple(build(get) for build in constructors))
            [build] = constructors
            return FiniteMixture(
                shares, tuple(build(_component(get, k)) for k in range(len(shares)))
            )

        return construct


def _component(get: ParameterValues, k: int) -> ParameterValues:
    """The parameters of component ``k``, where a mixture's lie along an axis."""

    def get_component(parameter: Any, own: int) -> Floats:
        array = get(parameter, own + 1)
        return array[:, :, min(k, array.shape[2] - 1)]

    return get_component


def _check_range(values: Floats, kind: str, name: str) -> Floats:
    low, high = _PARAMETER_RANGES[kind]
    if values.min() >= low and (high == np.inf or values.max() <= high):
        return values
    invalid = ~((values >= low) & (values <= high))
    raise InvalidRows(
        f"some draws give the {name} likelihood the impossible parameter {values[invalid][0]:.4g}",
        invalid.any(axis=(0, *range(2, values.ndim))),
    )

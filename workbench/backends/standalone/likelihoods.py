"""Make the outcome's conditional distribution from the values of its parameters.

A likelihood is a tree of the functions below, with their keywords bound. Those name each parameter
by its position. Saved policies hold such trees, so the keywords belong to the file format.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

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

# From a parameter's position and the number of its own axes, to its values: draws × rows × those.
type ParameterValues = Callable[[int, int], Floats]
type Constructor = Callable[[ParameterValues], NumericDistribution]
# From the parameters, each points × its shape, and the numbers of points and rows.
type Reader = Callable[[Sequence[Floats], tuple[int, int]], Conditional]

# Real, positive, non-negative, and a probability up to rounding.
_PARAMETER_RANGES = {
    "r": (-np.inf, np.inf),
    "+": (np.finfo(float).tiny, np.inf),
    "0": (0.0, np.inf),
    "p": (-1e-12, 1 + 1e-12),
}


def _scipy(name: str, *parameters: Floats | int) -> NumericDistribution:
    from scipy import stats  # It is slow to load, and the usual likelihoods don't need it.

    return SciPyFamily(getattr(stats, name)(*parameters))


# By PyTensor's name: the range of each parameter, in PyTensor's order, and the constructor.
FAMILIES: dict[str, tuple[str, Callable[..., NumericDistribution]]] = {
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
    "geometric": ("p", partial(_scipy, "geom")),
    "gumbel": ("r+", partial(_scipy, "gumbel_r")),
    "halfnormal": ("r+", partial(_scipy, "halfnorm")),
    "laplace": ("r+", partial(_scipy, "laplace")),
    "logistic": ("r+", partial(_scipy, "logistic")),
    "halfcauchy": ("+", lambda scale: _scipy("halfcauchy", 0, scale)),
    "invgamma": ("++", lambda alpha, beta: _scipy("invgamma", alpha, 0, beta)),
    "pareto": ("++", lambda alpha, least: _scipy("pareto", alpha, 0, least)),
    "uniform": ("rr", lambda lower, upper: _scipy("uniform", lower, upper - lower)),
    "discrete_uniform": ("rr", lambda lower, upper: _scipy("randint", lower, upper + 1)),
    "exgaussian": ("r++", lambda mu, sd, nu: _scipy("exponnorm", nu / sd, mu, sd)),
    "hypergeometric": (
        "000",
        lambda good, bad, n: _scipy("hypergeom", good + bad, good, n),
    ),
    "moyal": ("r+", partial(_scipy, "moyal")),
    "triangular": ("rrr", lambda a, c, b: _scipy("triang", (c - a) / (b - a), a, b - a)),
    "weibull": ("++", Weibull),
}


class InvalidRows(WorkbenchError):
    """Some draws give the likelihood an impossible parameter on the rows flagged in ``rows``."""

    def __init__(self, message: str, rows: Bools | bool = True) -> None:
        super().__init__(message)
        self.rows = rows


def read_distribution(
    arrays: Sequence[Floats],
    shape: tuple[int, int],
    *,
    construct: Callable[[ParameterValues], Conditional],
) -> Conditional:
    """A ``Reader``."""

    def get(position: int, own: int) -> Floats:
        array = np.asarray(arrays[position], float)
        array = array[(slice(None), *[None] * (2 + own - array.ndim))]
        if array.ndim > 2 + own:  # The outcome is n × 1 or 1 × n.
            array = array.reshape(len(array), -1, *array.shape[3:])
        # The first parameter carries the full shape, where all of them would broadcast.
        is_short = position == 0 and array.shape[:2] != shape
        return np.broadcast_to(array, shape + array.shape[2:]) if is_short else array

    return construct(get)


def classes(get: ParameterValues, *, name: str) -> Conditional:
    """A ``"bernoulli"`` or ``"categorical"`` outcome."""
    binary = name == "bernoulli"
    p = _check_range(get(0, 0 if binary else 1), "p", name)
    return BinaryDistribution(p) if binary else ClassDistribution(p)


def numbers(get: ParameterValues, *, name: str, first: int) -> NumericDistribution:
    """One of ``FAMILIES``, whose parameters begin at the position ``first``."""
    ranges, dist = FAMILIES[name]
    return dist(*(_check_range(get(i, 0), kind, name) for i, kind in enumerate(ranges, first)))


def exponentiated(get: ParameterValues, *, base: Constructor) -> NumericDistribution:
    """An outcome whose logarithm was modelled."""
    return Exponentiated(base(get))


def bounded(
    get: ParameterValues, *, base: Constructor, lower: int, censored: bool
) -> NumericDistribution:
    """A censored or a truncated outcome. The upper bound's position follows the lower one's."""
    return (censor if censored else Truncated)(base(get), get(lower, 0), get(lower + 1, 0))


def mixture(
    get: ParameterValues, *, components: Sequence[Constructor], weights: int
) -> NumericDistribution:
    """A mixture of several components, or of one whose parameters have an axis for them."""
    shares = tuple(np.moveaxis(_check_range(get(weights, 1), "p", "mixture"), 2, 0))
    if len(components) > 1:
        return FiniteMixture(shares, tuple(build(get) for build in components))
    [build] = components
    return FiniteMixture(shares, tuple(build(_component(get, k)) for k in range(len(shares))))


def is_bernoulli(reader: Any) -> bool:
    """Whether a ``Reader`` takes one parameter, the second class's probability."""
    construct = reader.keywords["construct"]
    return getattr(construct, "func", None) is classes and construct.keywords["name"] == "bernoulli"


LIKELIHOODS = {
    f"likelihoods.{x.__name__}": x
    for x in (read_distribution, classes, numbers, exponentiated, bounded, mixture)
}


def _component(get: ParameterValues, k: int) -> ParameterValues:
    """The parameters of component ``k``, where a mixture's lie along an axis."""

    def get_component(position: int, own: int) -> Floats:
        array = get(position, own + 1)
        return array[:, :, min(k, array.shape[2] - 1)]

    return get_component


def _check_range(values: Floats, kind: str, name: str) -> Floats:
    low, high = _PARAMETER_RANGES[kind]
    # As unsigned integers, negative numbers and NaN lie above 1. So one pass checks both ends.
    if kind == "p" and values.view(np.uint64).max() <= np.float64(high).view(np.uint64):
        return values
    if values.min() >= low and (high == np.inf or values.max() <= high):
        return values
    invalid = ~((values >= low) & (values <= high))
    raise InvalidRows(
        f"some draws give the {name} likelihood the impossible parameter {values[invalid][0]:.4g}",
        invalid.any(axis=(0, *range(2, values.ndim))),
    )

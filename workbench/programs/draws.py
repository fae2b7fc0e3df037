"""The steps that draw at random, as for a new group's effect."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from workbench.core.arrays import Floats, Rng
from workbench.programs.points import Flags, Step

NUMPY_SAMPLERS = (
    *("beta", "binomial", "exponential", "gamma", "geometric", "laplace", "logistic"),
    *("lognormal", "normal", "poisson", "triangular", "uniform", "vonmises", "wald", "weibull"),
)


def draw(
    source: Any,
    size: Any,
    *parameters: Floats,
    function: Step,
    ndims: Sequence[int],
    dtype: str,
    batched: Flags,
) -> tuple[Any, Floats]:
    """The generator, and ``function(rng, *parameters, size)``. ``ndims`` count own axes."""
    if size is None:
        own = zip(parameters, batched[2:], ndims, strict=True)
        size = np.broadcast_shapes(*(np.shape(x)[b : np.ndim(x) - n] for x, b, n in own))
    if batched[0]:
        size = (max(map(len, compress((source, size, *parameters), batched))), *size)
    draws = function(source.rng if batched[0] else source, *parameters, tuple(size))
    return source, np.asarray(draws, dtype)


def by_numpy(rng: Rng, *parameters: Any, name: str) -> Floats:
    """Draws by one of ``NUMPY_SAMPLERS``.

    A file may not name ``Generator.normal`` itself, which corrupts memory if it gets no generator.
    """
    if name not in NUMPY_SAMPLERS:
        raise ValueError(f"{name!r} is not a sampler")
    return np.asarray(getattr(rng, name)(*parameters))


# NumPy's generator lacks these. Each uses its numbers as PyTensor does, and so draws the same.
def student_t(rng: Rng, nu: Floats, mu: Floats, scale: Floats, size: Sequence[int]) -> Floats:
    """Draws of a Student-t distribution."""
    return np.asarray(rng.standard_t(nu, size) * scale + mu)


def half_normal(rng: Rng, least: Floats, scale: Floats, size: Sequence[int]) -> Floats:
    """Draws of a half-normal distribution."""
    return np.asarray(np.abs(rng.standard_normal(size)) * scale + least)


def bernoulli(rng: Rng, p: Floats, size: Sequence[int]) -> Floats:
    """Draws of a Bernoulli distribution."""
    return np.asarray(rng.binomial(1, p, size))


def cauchy(rng: Rng, mu: Floats, scale: Floats, size: Sequence[int]) -> Floats:
    """Draws of a Cauchy distribution."""
    return np.asarray(mu - scale / np.tan(np.pi * rng.uniform(size=size)))


def inverse_gamma(rng: Rng, shape: Floats, scale: Floats, size: Sequence[int]) -> Floats:
    """Draws of an inverse gamma distribution."""
    return np.asarray(1 / rng.gamma(shape, 1 / scale, size))


def multivariate_normal(rng: Rng, mean: Floats, cov: Floats, size: Sequence[int]) -> Floats:
    """Draws of a multivariate normal distribution, by the Cholesky factor."""
    z = rng.standard_normal((*size, mean.shape[-1]))
    return np.asarray(np.matvec(np.linalg.cholesky(cov), z) + mean)

"""Any likelihood that SciPy knows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from workbench.core.arrays import Floats, Rng
from workbench.distributions.conditional import (
    ArrayFunction,
    NumericDistribution,
    Support,
)


@dataclass(frozen=True, eq=False)
class SciPyFamily(NumericDistribution):
    """A frozen ``scipy.stats`` distribution whose parameters broadcast to draws × rows."""

    frozen: Any

    @property
    def support(self) -> Support:
        return "integer" if hasattr(self.frozen.dist, "pmf") else "continuous"

    @cached_property
    def shape(self) -> tuple[int, ...]:
        parameters = (*self.frozen.args, *self.frozen.kwds.values())
        return np.broadcast_shapes((1, 1), *map(np.shape, parameters))

    def map_parameters(self, change: ArrayFunction) -> Self:
        named = {name: change(np.atleast_2d(p)) for name, p in self.frozen.kwds.items()}
        positional = [change(np.atleast_2d(p)) for p in self.frozen.args]
        return type(self)(self.frozen.dist(*positional, **named))

    def log_density(self, y: Floats) -> Floats:
        return self._call("logpmf" if self.support == "integer" else "logpdf", y)

    def cdf(self, y: Floats) -> Floats:
        return self._call("cdf", y)

    def sf(self, y: Floats) -> Floats:
        return self._call("sf", y)

    def quantile(self, q: Floats) -> Floats:
        return self._call("ppf", q)

    def upper_quantile(self, q: Floats) -> Floats:
        return self._call("isf", q)

    def bounds(self) -> tuple[Any, Any]:
        lower, upper = self.frozen.support()
        return np.asarray(lower, float), np.asarray(upper, float)

    def mean(self) -> Floats:
        return self._call("mean")

    def variance(self) -> Floats:
        variance = self._call("var")
        return np.where(np.isnan(variance), np.inf, variance)

    def sample(self, rng: Rng) -> Floats:
        return np.asarray(self.frozen.rvs(size=self.shape, random_state=rng), float)

    def _call(self, method: str, *arguments: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.broadcast(getattr(self.frozen, method)(*arguments))

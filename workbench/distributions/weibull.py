"""The Weibull distribution, for the time to an event."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from workbench.core.arrays import Floats, Rng
from workbench.distributions.conditional import NumericDistribution, Support
from workbench.numerics.chebyshev import interpolate_over_draws


@dataclass(frozen=True, eq=False)
class Weibull(NumericDistribution):
    """P(Y > y) = exp(−(y / scale)^alpha)."""

    alpha: Floats
    scale: Floats
    has_closed_form = True

    @property
    def support(self) -> Support:
        return "continuous"

    @np.errstate(invalid="ignore")
    def log_density(self, y: Floats) -> Floats:
        ratio, exponent = np.maximum(y, 0) / self.scale, self.alpha - 1
        # xlogy is slower, and is needed only at 0.
        power = exponent * np.log(ratio) if np.all(ratio > 0) else special.xlogy(exponent, ratio)
        inside = np.log(self.alpha / self.scale) + power - self._cumulative_hazard(y)
        return np.where((y < 0) | np.isinf(y), -np.inf, inside)

    def cdf(self, y: Floats) -> Floats:
        return np.asarray(-np.expm1(-self._cumulative_hazard(y)))

    def sf(self, y: Floats) -> Floats:
        return np.asarray(np.exp(-self._cumulative_hazard(y)))

    @np.errstate(divide="ignore", over="ignore")
    def quantile(self, q: Floats) -> Floats:
        return np.asarray(self.scale * (-np.log1p(-q)) ** (1 / self.alpha))

    @np.errstate(divide="ignore", over="ignore")
    def upper_quantile(self, q: Floats) -> Floats:
        return np.asarray(self.scale * (-np.log(q)) ** (1 / self.alpha))

    def bounds(self) -> tuple[Any, Any]:
        return 0.0, np.inf

    def mean(self) -> Floats:
        return np.asarray(self.scale * special.gamma(1 + 1 / self.alpha))

    @np.errstate(over="ignore")
    def variance(self) -> Floats:
        log_ratio = special.gammaln(1 + 2 / self.alpha) - 2 * special.gammaln(1 + 1 / self.alpha)
        return np.asarray(self.mean() ** 2 * np.expm1(log_ratio))

    def cdf_pdf_shortfall(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        cdf, hazard = self.cdf(y), self._cumulative_hazard(y)
        below = self.mean() * interpolate_over_draws(special.gammainc, 1 + 1 / self.alpha, hazard)
        return cdf, np.exp(self.log_density(y)), np.maximum(y, 0) * cdf - below

    def sample(self, rng: Rng) -> Floats:
        return np.asarray(self.scale * rng.weibull(self.alpha, self.shape))

    @np.errstate(over="ignore")
    def _cumulative_hazard(self, y: Floats) -> Floats:
        return np.asarray((np.maximum(y, 0) / self.scale) ** self.alpha)

"""Pareto-smoothed importance sampling (PSIS), with the conventions of R's loo package.

The method, its tail length and its threshold for k are from Vehtari, Simpson, Gelman, Yao and Gabry
(2024), "Pareto smoothed importance sampling".
"""

import math
from dataclasses import dataclass

import numpy as np

from workbench.core.arrays import Floats

_SHORTEST_TAIL = 5  # The fewest ratios to which loo fits a Pareto distribution.
_TILE = 256  # The quickest number of draws to transpose at a time, by measurement.
_TIED = 1e-11  # Log ratios that are this close differ only by rounding.


@dataclass(frozen=True, eq=False)
class SmoothedWeights:
    """Importance weights, as logs, and the Pareto shape ``k`` that says how far to trust them."""

    log_weights: Floats
    k: Floats

    @property
    def weights(self) -> Floats:
        """The weights, which sum to 1 over the draws."""
        return np.asarray(np.exp(self.log_weights))

    @property
    def effective_draws(self) -> Floats:
        """The effective sample size 1 / Σ w², as if the draws were independent."""
        return np.asarray(1 / np.square(self.weights).sum(axis=0))


def k_threshold(draws: int) -> float:
    """The largest k at which so many draws give a reliable estimate: min(1 − 1/log₁₀ S, 0.7)."""
    return min(1 - 1 / math.log10(max(draws, 2)), 0.7)


def tail_length(draws: int, r_eff: float = 1.0) -> int:
    """How many of the largest ratios are smoothed: ⌈min(S/5, 3 √(S / r_eff))⌉."""
    return math.ceil(min(0.2 * draws, 3 * math.sqrt(draws / r_eff)))


def draws_last(values: Floats) -> Floats:
    """A copy of draws × columns as columns × draws, made in tiles that stay in the cache."""
    copy = np.empty(values.shape[::-1])
    step = len(values) if values.flags.f_contiguous else _TILE
    for start in range(0, len(values), step):
        copy[:, start : start + step] = values[start : start + step].T
    return copy


def pareto_smooth(log_ratios: Floats, r_eff: float = 1.0) -> SmoothedWeights:
    """Smooth log importance ratios, which are draws, or draws × columns.

    A ratio of −inf gets no weight. A column with NaN, +inf or no finite ratio gets k = inf
    and equal weights.
    """
    draws = len(log_ratios)
    logs = draws_last(log_ratios.reshape(draws, -1))
    largest = logs.max(axis=1, keepdims=True)
    broken = ~np.isfinite(largest[:, 0])
    logs[broken], largest[broken] = 0, 0
    logs -= largest

    body = draws - tail_length(draws, r_eff)
    top = np.argpartition(logs, body - 1, axis=1)[:, body - 1 :]
    top = np.take_along_axis(top, np.take_along_axis(logs, top, 1).argsort(axis=1), 1)
    tail, k = smooth_tail(np.take_along_axis(logs, top, 1))
    np.put_along_axis(logs, top[:, 1:], tail, 1)

    logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
    if np.isnan(k).any():
        k = fill_missing_k(k, 1 / np.exp(2 * logs).sum(axis=1), draws)
    k[broken] = np.inf
    return SmoothedWeights(logs.T.reshape(log_ratios.shape), k.reshape(log_ratios.shape[1:]))


def smooth_tail(top: Floats) -> tuple[Floats, Floats]:
    """Replace the largest log ratios by quantiles of a generalised Pareto distribution.

    ``top`` is columns × (1 + tail), ascending to 0, with the cut-off first. Gives the tail and
    k. Where ties leave nothing to fit, the tail stays as it is and k is NaN.
    """
    tail, length = top[:, 1:], top.shape[1] - 1
    if length < _SHORTEST_TAIL:
        return tail, np.full(len(top), np.inf)
    ratios = np.exp(top)
    cutoff = ratios[:, :1]
    with np.errstate(all="ignore"):
        k, scale = fit_pareto(np.where(tail - top[:, :1] < _TIED, 0, ratios[:, 1:] - cutoff))
        k[tail[:, -1] - tail[:, 0] < _TIED] = np.nan
        survival = np.log1p(-(np.arange(length) + 0.5) / length)
        quantiles = np.expm1(np.outer(-k, survival)) * (scale / k)[:, None] + cutoff
        smoothed = np.minimum(np.log(quantiles), 0)
    unfitted = ~np.isfinite(k * scale)
    smoothed[unfitted], k[unfitted] = tail[unfitted], np.nan
    return smoothed, k


def fill_missing_k(k: Floats, effective_draws: Floats, draws: int) -> Floats:
    """Fill in k where a tail could not be fitted: 0 if the weights are well spread, or else inf.

    "Well spread" is a judgement: an effective sample size of a tenth of the draws or more.
    """
    return np.where(np.isnan(k), np.where(effective_draws >= 0.1 * draws, 0, np.inf), k)


def fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Fit a generalised Pareto distribution to each sorted row, and give its shape and scale.

    This is the estimator of Zhang and Stephens (2009). As in loo, the shape is then shrunk towards
    0.5 with the weight of ten observations.
    """
    length = excess.shape[1]
    points = 30 + math.isqrt(length)
    quartile = excess[:, math.floor(length / 4 + 0.5) - 1, None]
    x = excess / quartile
    grid = (np.sqrt(points / (np.arange(points) + 0.5)) - 1) / 3 - 1 / x[:, -1:]
    shapes = _mean_log1p(grid, x)
    profile = length * (np.log(grid / shapes) - shapes)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    rate = np.vecdot(weights, grid) / weights.sum(axis=1)
    shape = np.log1p(rate[:, None] * x).mean(axis=1)
    return (shape * length + 5) / (length + 10), shape / rate * quartile[:, 0]


def _mean_log1p(grid: Floats, x: Floats) -> Floats:
    """The mean over x of log(1 + grid · x), rows × grid.

    These logarithms are most of the cost of PSIS, so four factors share one: their product is
    a polynomial in the grid point. Each quartile gives one factor, which limits cancellation.
    """
    rows, length = x.shape
    padded = np.zeros((rows, length + -length % 4))
    padded[:, -length:] = x
    a, b, c, d = padded.reshape(rows, 4, -1).swapaxes(0, 1).copy()
    low, high, ab, cd = a + b, c + d, a * b, c * d
    terms = np.stack([low + high, ab + cd + low * high, ab * high + cd * low, ab * cd], axis=1)
    square = grid * grid
    powers = np.stack([grid, square, square * grid, square * square], axis=2)
    products = powers @ terms
    total = np.log1p(products, out=products) @ np.ones(a.shape[1])
    # Products overflow in the heaviest tails, and cancel where the tail is nearly tied.
    unstable = (x[:, -1] > 1e60) | (b[:, -1] > 0.9 * x[:, -1])
    total[unstable] = np.log1p(grid[unstable, :, None] * x[unstable, None, :]).sum(axis=2)
    return np.asarray(total / length)

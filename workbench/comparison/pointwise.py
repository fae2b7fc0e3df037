"""PSIS-LOO and WAIC for each row, from a log-likelihood that is read in blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.core import psis
from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.errors import WorkbenchError, counted, listed
from workbench.core.protocols import Density, Sample
from workbench.core.threads import BLOCK_CELLS, in_threads, spans

_EFFICIENCY_ROWS = 12
# Ratios within this factor of their mean can't move a score, whatever the shape of their tail.
_HARMLESS_RATIO = 2.0
_LARGEST_EXPONENT = 600


@dataclass(frozen=True, eq=False)
class LogLikelihood:
    """A draws × rows matrix that need not exist: ``read`` gives some rows' columns."""

    read: Callable[[slice], Floats]
    draws: int
    index: pd.Index
    chains: int = 0
    """How many chains lie end to end in the draws, or 0 for independent draws."""

    @classmethod
    def of(cls, density: Density, sample: Sample, index: pd.Index) -> "LogLikelihood":
        theta, rows = sample.theta, np.arange(density.rows)
        chains = len(sample.chains)
        return cls(lambda span: density.pointwise(theta, rows[span]), len(theta), index, chains)

    def efficiency(self) -> float:
        """The median, over a spread of rows, of the likelihood's effective share of the draws."""
        if not self.chains or self.draws < 8 * self.chains:
            return 1.0
        from arviz_stats.base import array_stats

        rows: Ints = np.unique(np.linspace(0, len(self.index) - 1, _EFFICIENCY_ROWS).astype(int))
        logs = np.stack([self.read(slice(row, row + 1))[:, 0] for row in rows], dtype=float)
        logs = logs[np.isfinite(logs).all(axis=1)]
        values = np.exp(logs - logs.max(axis=1, keepdims=True))
        values = values[np.ptp(values, axis=1) > 1e-9]
        if not len(values):
            return 1.0
        sizes = array_stats.ess(values.reshape(len(values), self.chains, -1), method="mean")
        return float(np.median(sizes)) / self.draws


@dataclass(frozen=True, eq=False)
class Plain:
    """PSIS-LOO before any repair. ``lpd`` is each row's log density under the full posterior."""

    elpd: Floats
    mcse: Floats
    lpd: Floats
    k: Floats
    bad: Bools
    threshold: float
    efficiency: float


def psis_loo(log_likelihood: LogLikelihood) -> Plain:
    """elpdᵢ = log Σₛ wᵢₛ p(yᵢ | θₛ), with w the smoothed and normalised 1 / p(yᵢ | θₛ)."""
    efficiency = log_likelihood.efficiency()
    elpd, mcse, lpd, k, peak = _by_block(log_likelihood, lambda ll: _loo(ll, efficiency))
    limit = psis.threshold(log_likelihood.draws)
    harmless = (peak < _HARMLESS_RATIO) & np.isfinite(k)
    return Plain(elpd, mcse, lpd, k, (k > limit) & ~harmless, limit, efficiency)


def waic_terms(log_likelihood: LogLikelihood) -> tuple[Floats, Floats, Floats]:
    """Each row's elpdᵢ = log meanₛ p(yᵢ | θₛ) − pᵢ, its error, and pᵢ = varₛ log p(yᵢ | θₛ)."""
    elpd, mcse, p = _by_block(log_likelihood, _waic)
    return elpd, mcse / np.sqrt(log_likelihood.efficiency()), p


def _by_block(source: LogLikelihood, work: Callable[[Floats], Floats]) -> Floats:
    """``work`` takes rows × draws, which it may overwrite, and gives results × rows."""

    def one(span: slice) -> Floats:
        block = source.read(span)
        turned = np.empty(block.shape[::-1])
        # Transposing in tiles keeps both sides in the cache.
        for draws in spans(len(block), block.shape[1], BLOCK_CELLS // 4):
            turned[:, draws] = block[draws].T
        with np.errstate(all="ignore"):
            return work(turned)

    blocks = spans(len(source.index), source.draws, 4 * BLOCK_CELLS)
    results = np.concatenate(list(in_threads(one, blocks)), axis=1)
    broken = source.index[~np.isfinite(results[0])]
    if len(broken):
        raise WorkbenchError(
            f"The log-likelihood is NaN or infinite for some draws in "
            f"{counted(len(broken), 'row')} ({listed(broken)}). A posterior draw can't make an "
            "observed row impossible: check those rows, and that the draws belong to this model."
        )
    return results


def _loo(logs: Floats, efficiency: float) -> Floats:
    """Outside the tail, weight × likelihood is constant, so those draws enter by sums alone."""
    draws = logs.shape[1]
    length = psis.tail_length(draws, efficiency)
    body = draws - length
    logs.partition(length, axis=1)
    top = np.sort(logs[:, : length + 1], axis=1)[:, ::-1]
    lowest = top[:, -1].copy()
    top = lowest[:, None] - top
    tail, k = psis.smooth_tail(top)
    total, squares, lpd = np.concatenate(
        [_sums(logs[rows], lowest[rows], length) for rows in spans(len(logs), 2 * draws)], axis=1
    )

    gain = tail - top[:, 1:]
    shift = np.maximum(gain.max(axis=1), 0)
    gain, flat, tail = np.exp(gain - shift[:, None]), np.exp(-shift), np.exp(tail)
    numerator, denominator = body * flat + gain.sum(axis=1), total + tail.sum(axis=1)
    elpd = lowest + shift + np.log(numerator / denominator)

    share, gaps = flat / numerator, gain / numerator[:, None] - tail / denominator[:, None]
    variance = body * share**2 - 2 * share * total / denominator + squares / denominator**2
    variance = np.maximum(variance, 0) + np.vecdot(gaps, gaps)
    k = psis.settled(k, denominator**2 / (squares + np.vecdot(tail, tail)), draws)
    mcse = np.sqrt(np.log1p(variance / efficiency))
    return np.stack([np.where(np.isfinite(lpd), elpd, np.nan), mcse, lpd, k, draws / denominator])


def _sums(logs: Floats, lowest: Floats, length: int) -> Floats:
    """Σ r and Σ r² past the tail, with r = exp(lowest − log-likelihood), and the rows' lpd."""
    ratios = np.subtract(lowest[:, None], logs)
    body = np.exp(ratios, out=ratios)[:, length:]
    ones = np.ones(logs.shape[1])
    total, squares = body @ ones[length:], np.vecdot(body, body)
    gain = np.log(np.reciprocal(ratios, out=ratios) @ ones / len(ones))
    lpd = lowest + gain
    wide = ~(gain < _LARGEST_EXPONENT)
    if wide.any():
        highest = logs[wide].max(axis=1)
        lpd[wide] = highest + np.log(np.exp(logs[wide] - highest[:, None]).mean(axis=1))
    return np.stack([total, squares, lpd])


def _waic(logs: Floats) -> Floats:
    draws = logs.shape[1]
    highest = logs.max(axis=1, keepdims=True)
    likelihood = np.exp(logs - highest)
    mean = likelihood.mean(axis=1, keepdims=True)
    logs -= logs.mean(axis=1, keepdims=True)
    p = np.square(logs, out=logs).sum(axis=1) / (draws - 1)
    # Each draw's influence on the estimate gives its error, by the delta method.
    likelihood /= mean
    likelihood -= logs
    mcse = np.sqrt(likelihood.var(axis=1) / draws)
    return np.stack([(highest + np.log(mean))[:, 0] - p, mcse, p])

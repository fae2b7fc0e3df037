"""PSIS-LOO and WAIC for each row, from a log-likelihood that is read in blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.core.arrays import Bools, Floats
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.log_likelihood import LogLikelihood
from workbench.numerics import psis
from workbench.parallel.threads import BLOCK_CELLS, block_slices, thread_map

# Ratios within this factor of their mean can't move a score, whatever the shape of their tail.
_HARMLESS_RATIO = 2.0
_LARGEST_EXPONENT = 600  # Safely short of 709, where exp overflows.


@dataclass(frozen=True, eq=False)
class PsisLoo:
    """Each row's PSIS-LOO score, before any repair.

    Attributes:
        lpd: The log predictive density under the full posterior.
        k: The Pareto shape of the importance ratios.
        uneven: Whether the ratios vary enough for k to matter.
        threshold: The largest k that is reliable with this many draws.
        bounding: The rows that each rule out parameter values which all other rows allow.
        flexible: Whether the model bends to every row, as a latent series or process can. PSIS is
            then a little too high in each, whatever its k, and that adds up.
    """

    elpd: Floats
    mcse: Floats
    lpd: Floats
    k: Floats
    uneven: Bools
    threshold: float
    bounding: tuple[int, ...] = ()
    flexible: bool = False

    @cached_property
    def bad(self) -> Bools:
        """Whether each row's score is unreliable, by its Pareto k."""
        return self.uneven & (self.k > self.threshold)


def psis_loo(log_likelihood: LogLikelihood) -> PsisLoo:
    """Estimate each row's leave-one-out score by PSIS-LOO (Vehtari, Gelman and Gabry, 2017).

    elpdᵢ = log Σₛ wᵢₛ p(yᵢ | θₛ), where w is 1 / p(yᵢ | θₛ), Pareto-smoothed and normalised.
    """
    r_eff = log_likelihood.r_eff()
    elpd, mcse, lpd, k, max_ratio = _map_blocks(log_likelihood, lambda ll: _loo_block(ll, r_eff))
    uneven = (max_ratio >= _HARMLESS_RATIO) | np.isinf(k)
    return PsisLoo(elpd, mcse, lpd, k, uneven, psis.k_threshold(log_likelihood.draws))


def waic_terms(log_likelihood: LogLikelihood) -> tuple[Floats, Floats, Floats]:
    """Each row's WAIC score, its Monte Carlo error and its penalty (Watanabe, 2010).

    elpdᵢ = log meanₛ p(yᵢ | θₛ) − pᵢ, with the penalty pᵢ = varₛ log p(yᵢ | θₛ).
    """
    elpd, mcse, p = _map_blocks(log_likelihood, _waic_block)
    return elpd, mcse / np.sqrt(log_likelihood.r_eff()), p


def _map_blocks(source: LogLikelihood, work: Callable[[Floats], Floats]) -> Floats:
    """Apply ``work``, from draws × rows to results × rows, to blocks of rows on every core."""

    def run_block(span: slice) -> Floats:
        block = source.read(span)
        with np.errstate(all="ignore"):
            return work(block)

    blocks = block_slices(len(source.index), source.draws, 4 * BLOCK_CELLS)
    results = np.concatenate(list(thread_map(run_block, blocks)), axis=1)
    broken = source.index[~np.isfinite(results[0])]
    if len(broken):
        raise WorkbenchError(
            f"The log-likelihood is NaN or infinite for some draws in "
            f"{plural(len(broken), 'row')} ({listing(broken)}). A posterior draw can't make an "
            "observed row impossible: check those rows, and that the draws belong to this model."
        )
    return results


def _loo_block(block: Floats, r_eff: float) -> Floats:
    """Each row's elpd, its error, lpd, Pareto k, and largest importance ratio over the mean.

    Only the tail's weights are smoothed. For the other draws, the body, weight × likelihood is
    constant, so they enter through two sums and are never sorted.
    """
    draws = len(block)
    length = psis.tail_length(draws, r_eff)
    body = draws - length
    smallest, total, squares, lpd = _tail_and_sums(block, length)
    lowest = smallest[:, 0]
    top = lowest[:, None] - smallest[:, ::-1]
    tail, k = psis.smooth_tail(top)

    gain = tail - top[:, 1:]
    shift = np.maximum(gain.max(axis=1), 0)
    gain, flat, tail = np.exp(gain - shift[:, None]), np.exp(-shift), np.exp(tail)
    numerator, denominator = body * flat + gain.sum(axis=1), total + tail.sum(axis=1)
    elpd = lowest + shift + np.log(numerator / denominator)

    share, gaps = flat / numerator, gain / numerator[:, None] - tail / denominator[:, None]
    variance = body * share**2 - 2 * share * total / denominator + squares / denominator**2
    variance = np.maximum(variance, 0) + np.vecdot(gaps, gaps)
    k = psis.fill_missing_k(k, denominator**2 / (squares + np.vecdot(tail, tail)), draws)
    mcse = np.sqrt(np.log1p(variance / r_eff))
    return np.stack([np.where(np.isfinite(lpd), elpd, np.nan), mcse, lpd, k, draws / denominator])


def _tail_and_sums(block: Floats, length: int) -> tuple[Floats, Floats, Floats, Floats]:
    """What PSIS needs of each row, without a sort of all its draws.

    That is its ``length`` + 1 smallest log-likelihoods, Σ r and Σ r² over the draws outside the
    tail, and its lpd. r is the importance ratio over its largest value.
    """
    logs = np.array(block, float, order="C")
    bound = _tail_bound(logs, length + 1)
    small = _take_below(logs, bound, length + 1)
    ratios = np.exp(np.subtract(bound, logs, out=logs), out=logs)
    ones, width = np.ones(len(logs)), small.shape[1]
    # Each place in ``small`` has left a 1 in these sums.
    scale, body = np.exp(small[:, 0] - bound), np.exp(small[:, :1] - small[:, length:])
    total = (ones @ ratios - width) * scale + body.sum(axis=1)
    squares = (np.einsum("sr,sr->r", ratios, ratios) - width) * scale**2 + np.vecdot(body, body)
    likelihood = ones @ np.reciprocal(ratios, out=ratios) - width
    lpd = bound + np.log((likelihood + np.exp(small - bound[:, None]).sum(axis=1)) / len(logs))
    overflowed = ~(lpd - bound < _LARGEST_EXPONENT)
    if overflowed.any():
        lpd[overflowed] = log_mean_exp(np.asarray(block[:, overflowed], float))
    return small[:, : length + 1], total, squares, lpd


def _tail_bound(logs: Floats, count: int) -> Floats:
    """A value just above each column's ``count`` smallest, without partitioning the column.

    It is the ``count``-th smallest of the minima of small groups of draws.
    """
    depth = max(1, int(len(logs) / (2.6 * count)))
    groups = len(logs) // depth
    minima = logs[: depth * groups].reshape(depth, groups, -1).min(axis=0)
    lowest = minima.min(axis=0)
    minima -= lowest
    gaps = np.array(minima.T, np.float32, order="C")
    gaps.partition(count - 1, axis=1)
    return np.asarray(lowest + gaps[:, count - 1].astype(float) * (1 + 1e-6))


def _take_below(logs: Floats, bound: Floats, count: int) -> Floats:
    """Give each column's values below its bound, sorted, and padded with the bound.

    In ``logs`` itself, those values are replaced by the bound.
    """
    rows, cells = logs.shape[1], logs.reshape(-1)
    found = np.flatnonzero(logs < bound)
    column = (found - found // rows * rows).astype(np.min_scalar_type(rows))
    found = found[column.argsort(kind="stable")]
    counts = np.bincount(column, minlength=rows)
    small: Floats = np.repeat(bound[:, None], max(int(counts.max()), count), axis=1)
    small[np.arange(small.shape[1]) < counts[:, None]] = cells[found]
    cells[found] = np.repeat(bound, counts)
    small.sort(axis=1)
    return small


def log_mean_exp(logs: Floats) -> Floats:
    """log mean exp over the draws (axis 0), several times faster than SciPy's logsumexp."""
    highest = logs.max(axis=0)
    return np.asarray(highest + np.log(np.exp(logs - highest).mean(axis=0)))


def _waic_block(block: Floats) -> Floats:
    """Each row's elpd, its error if the draws were independent, and its penalty."""
    logs = np.array(block, float)
    lpd = log_mean_exp(logs)
    influence = np.exp(logs - lpd)
    logs -= logs.mean(axis=0)
    p = np.square(logs, out=logs).sum(axis=0) / (len(logs) - 1)
    # Each draw's influence on the estimate gives its error, by the delta method.
    influence -= logs
    return np.stack([lpd - p, np.sqrt(influence.var(axis=0) / len(logs)), p])

"""PSIS-LOO and WAIC for each row, from a log-likelihood that is read in blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.comparison.cv.estimators.total_mcse import batch_terms, draws_for_error
from workbench.core.arrays import Bools, Floats
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.log_likelihood import LogLikelihood
from workbench.numerics import psis
from workbench.parallel.threads import BLOCK_CELLS, block_slices, thread_map

# Ratios within this factor of their mean can't move a score, whatever the shape of their tail.
_HARMLESS_RATIO = 2.0
_SAFE_EXPONENT = 100  # Logs this near 0 need no shift: exp overflows at 709, and its square at 354.


@dataclass(frozen=True, eq=False)
class PsisLoo:
    """Each row's PSIS-LOO score, before any repair.

    Attributes:
        lpd: The log predictive density under the full posterior.
        k: The Pareto shape of the importance ratios.
        uneven: Whether the ratios vary enough for k to matter.
        threshold: The largest k that is reliable with this many draws.
        influence: Each draw's influence on the total over all the rows.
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
    influence: Floats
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
    by_row, influence = _map_blocks(log_likelihood, lambda ll: _loo_block(ll, r_eff))
    elpd, mcse, lpd, k, max_ratio = by_row
    uneven = (max_ratio >= _HARMLESS_RATIO) | np.isinf(k)
    return PsisLoo(elpd, mcse, lpd, k, uneven, psis.k_threshold(log_likelihood.draws), influence)


def waic_terms(log_likelihood: LogLikelihood) -> tuple[Floats, Floats, Floats, float]:
    """Each row's WAIC score, its Monte Carlo error and its penalty, and the error of the total.

    elpdᵢ = log meanₛ p(yᵢ | θₛ) − pᵢ, with the penalty pᵢ = varₛ log p(yᵢ | θₛ) (Watanabe, 2010).
    """
    first = draws_for_error(log_likelihood)
    (elpd, mcse, p), influence = _map_blocks(log_likelihood, lambda ll: _waic_block(ll, first))
    error = float(np.linalg.norm(batch_terms(log_likelihood, influence)))
    return elpd, mcse / np.sqrt(log_likelihood.r_eff()), p, error


def _map_blocks(
    source: LogLikelihood, work: Callable[[Floats], tuple[Floats, Floats]]
) -> tuple[Floats, Floats]:
    """Apply ``work`` to blocks of draws × rows on every core.

    It gives results × rows, which are joined, and a value for each draw, which are summed.
    """

    def run_block(span: slice) -> tuple[Floats, Floats]:
        block = source.read(span)
        with np.errstate(all="ignore"):
            return work(block)

    blocks = block_slices(len(source.index), source.draws, 4 * BLOCK_CELLS)
    parts, by_draw = [], np.zeros(1)
    for by_row, own in thread_map(run_block, blocks):
        parts.append(by_row)
        by_draw = by_draw + own
    results = np.concatenate(parts, axis=1)
    broken = source.index[~np.isfinite(results[0])]
    if len(broken):
        raise WorkbenchError(
            f"The log-likelihood is NaN or infinite for some draws in "
            f"{plural(len(broken), 'row')} ({listing(broken)}). A posterior draw can't make an "
            "observed row impossible: check those rows, and that the draws belong to this model."
        )
    return results, by_draw


def _loo_block(block: Floats, r_eff: float) -> tuple[Floats, Floats]:
    """Each row's elpd, its error, lpd, Pareto k, and largest importance ratio over the mean.

    Only the tail's weights are smoothed. For the other draws, the body, weight × likelihood is
    constant, so they enter through two sums and are never sorted. Each draw's influence comes too.
    """
    draws = len(block)
    length = psis.tail_length(draws, r_eff)
    body = draws - length
    split = _SplitDraws(block, length + 1)
    total, squares = split.body_sums(length)
    lowest = split.smallest[:, 0]
    top = lowest[:, None] - split.smallest[:, length::-1]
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
    elpd[~np.isfinite(split.lpd)] = np.nan
    return np.stack([elpd, mcse, split.lpd, k, draws / denominator]), split.influence(elpd)


class _SplitDraws:
    """Each row's draws in two parts, with no sort: those below a bound, and the rest.

    Attributes:
        smallest: Rows × at least ``count``: the logs below the bound, sorted and padded with it.
        lpd: Each row's log predictive density.
    """

    def __init__(self, block: Floats, count: int) -> None:
        logs = np.array(block, float, order="C")
        (draws, rows), bound = logs.shape, _tail_bound(logs, count)
        cells = np.flatnonzero(logs < bound)
        column = (cells - cells // rows * rows).astype(np.min_scalar_type(rows))
        cells = cells[column.argsort(kind="stable")]
        self._counts = np.bincount(column, minlength=rows)
        self._draw = cells // rows
        self._logs = logs.take(cells)
        self.smallest = np.repeat(bound[:, None], max(int(self._counts.max()), count), axis=1)
        self.smallest[np.arange(self.smallest.shape[1]) < self._counts[:, None]] = self._logs
        self.smallest.sort(axis=1)

        self._bound, self._shift = bound, np.where(np.abs(bound) < _SAFE_EXPONENT, 0, bound)
        if self._shift.any():
            logs -= self._shift
        likelihood = np.exp(logs, out=logs)
        self.lpd = self._shift + np.log(np.ones(draws) @ likelihood / draws)
        if (overflowed := np.isinf(self.lpd)).any():
            self.lpd[overflowed] = log_mean_exp(np.asarray(block[:, overflowed], float))
        self._ratios = np.divide(1, likelihood, out=likelihood)  # Twice as quick as reciprocal.
        self._ratios.reshape(-1)[cells] = 0

    def body_sums(self, tail: int) -> tuple[Floats, Floats]:
        """Σ r and Σ r² outside the ``tail``, where r is the importance ratio over its largest."""
        lowest, ratios = self.smallest[:, 0], self._ratios
        scale, more = (
            np.exp(lowest - self._shift),
            np.exp(lowest[:, None] - self.smallest[:, tail:]),
        )
        padding, edge = self.smallest.shape[1] - self._counts, np.exp(lowest - self._bound)
        total = np.ones(len(ratios)) @ ratios * scale + more.sum(axis=1)
        squares = np.einsum("sr,sr->r", ratios, ratios) * scale**2 + np.vecdot(more, more)
        return total - padding * edge, squares - padding * edge**2

    def influence(self, elpd: Floats) -> Floats:
        """Each draw's influence on the rows' total, as ``loo_noise`` defines it."""
        draws = len(self._ratios)
        weights = np.minimum(np.exp(np.repeat(elpd, self._counts) - self._logs), draws)
        rest = self._ratios @ np.exp(elpd - self._shift)
        return np.asarray(-rest - np.bincount(self._draw, weights, draws))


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


def log_mean_exp(logs: Floats) -> Floats:
    """log mean exp over the draws (axis 0), several times faster than SciPy's logsumexp."""
    highest = logs.max(axis=0)
    return np.asarray(highest + np.log(np.exp(logs - highest).mean(axis=0)))


def _waic_block(block: Floats, first: int) -> tuple[Floats, Floats]:
    """Each row's elpd, its error if the draws were independent, and its penalty.

    With them comes the influence of each of the ``first`` draws on the total.
    """
    logs, draws = np.array(block, float), len(block)
    highest = logs.max(axis=0)
    logs -= highest
    influence = np.exp(logs)
    mean = influence.mean(axis=0)
    influence /= mean
    logs -= logs.mean(axis=0)
    drift = logs[:first].mean(axis=0)  # The total's error centres these draws on their own mean.
    recentring = 2 * (logs[:first] @ drift) - drift @ drift
    p = np.square(logs, out=logs).sum(axis=0) / (draws - 1)
    # Each draw's influence on the estimate gives its error, by the delta method.
    influence -= logs
    on_total = influence[:first].sum(axis=1) + recentring
    influence -= influence.mean(axis=0)
    errors = np.sqrt(np.einsum("sr,sr->r", influence, influence)) / draws
    return np.stack([highest + np.log(mean) - p, errors, p]), on_total

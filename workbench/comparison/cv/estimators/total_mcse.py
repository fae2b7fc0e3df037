"""The Monte Carlo error of a total over rows, whose errors are correlated as they share draws."""

from collections.abc import Callable

import numpy as np

from workbench.comparison.cv.estimators.importance import batch_errors
from workbench.comparison.cv.estimators.pointwise import PsisLoo
from workbench.core.arrays import Floats, Ints
from workbench.core.log_likelihood import LogLikelihood
from workbench.parallel.threads import block_slices, thread_map

# A ceiling on time: an error needs only a digit or two, so a large problem uses its first draws.
_CELLS, _FEWEST_DRAWS = 2**24, 400
_BEYOND_CHANCE = 1.35  # Three times the relative error of 40 batches' estimate, plus 1.


def loo_noise(source: LogLikelihood, loo: PsisLoo, rows: Ints, *, all_draws: bool) -> Floats:
    """The terms of the error in the PSIS-LOO total of ``rows``, one for each batch of draws.

    A draw's influence on a row's score is minus its importance weight. Ask for ``all_draws`` where
    the batches must line up with those of other estimates.
    """
    elpd, draws = loo.elpd, source.draws if all_draws else _draws_used(source)
    if len(rows) == len(elpd):
        return _batch_terms(source, loo.influence[:draws])
    limit, counted = np.log(source.draws), np.isin(np.arange(len(elpd)), rows).astype(float)

    def influence(logs: Floats, span: slice) -> Floats:
        weights = np.minimum(elpd[span] - logs, limit)
        return np.asarray(-(np.exp(weights, out=weights) @ counted[span]))

    return _total_noise(source, influence, draws)


def waic_error(source: LogLikelihood, lpd: Floats) -> float:
    """The Monte Carlo error of WAIC's total, given each row's in-sample log predictive density."""

    def influence(logs: Floats, span: slice) -> Floats:
        spread = np.square(logs - logs.mean(axis=0, dtype=float))
        return np.asarray((np.exp(logs - lpd[span]) - spread).sum(axis=1))

    return float(np.linalg.norm(_total_noise(source, influence, _draws_used(source))))


def _draws_used(source: LogLikelihood) -> int:
    return min(source.draws, max(_FEWEST_DRAWS, _CELLS // len(source.index)))


def _total_noise(
    source: LogLikelihood, influence: Callable[[Floats, slice], Floats], draws: int
) -> Floats:
    """Sum the ``influence`` of each of the first ``draws`` over the rows, and then over batches."""
    blocks = block_slices(len(source.index), draws)
    parts = thread_map(lambda x: influence(source.first(x, draws), x), blocks)
    return _batch_terms(source, sum(parts, np.zeros(draws)))


def _batch_terms(source: LogLikelihood, total: Floats) -> Floats:
    """Batches are too short for a slow chain, so the total's effective draws set their size."""
    draws = len(total)
    chains = total.reshape(1, max(source.chains, 1) if draws == source.draws else 1, -1)
    error = total.std(ddof=1) / np.sqrt(source.draws * source.efficiency_of(chains))
    batches = batch_errors(total) / np.sqrt(draws * source.draws)
    by_batches = np.linalg.norm(batches) or np.inf
    # Chains that were interleaved show only in the batches.
    scale = 1 if by_batches > _BEYOND_CHANCE * error else error / by_batches
    return np.asarray(batches * scale)

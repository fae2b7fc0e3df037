"""The Monte Carlo error of a total over rows, whose errors are correlated as they share draws."""

import numpy as np

from workbench.comparison.cv.estimators.importance import batch_errors
from workbench.core.arrays import Floats, Ints
from workbench.core.log_likelihood import LogLikelihood
from workbench.parallel.threads import block_slices, thread_map

# A ceiling on time: an error needs only a digit or two, so a large problem uses its first draws.
_CELLS, _FEWEST_DRAWS = 2**24, 400
_BEYOND_CHANCE = 1.35  # Three times the relative error of 40 batches' estimate, plus 1.


def loo_noise(
    source: LogLikelihood, elpd: Floats, on_all_rows: Floats, rows: Ints, *, all_draws: bool
) -> Floats:
    """The terms of the error in the PSIS-LOO total of ``rows``, one for each batch of draws.

    A draw's influence on a row's score is minus its importance weight, and ``on_all_rows`` is the
    sum of that. Ask for ``all_draws`` where the batches must line up with those of other estimates.
    """
    draws = source.draws if all_draws else draws_for_error(source)
    if len(rows) == len(elpd):
        return batch_terms(source, on_all_rows[:draws])
    limit, counted = np.log(source.draws), np.isin(np.arange(len(elpd)), rows).astype(float)

    def influence(span: slice) -> Floats:
        weights = np.minimum(elpd[span] - source.first(span, draws), limit)
        return np.asarray(-(np.exp(weights, out=weights) @ counted[span]))

    parts = thread_map(influence, block_slices(len(elpd), draws))
    return batch_terms(source, sum(parts, np.zeros(draws)))


def draws_for_error(source: LogLikelihood) -> int:
    """How many of the first draws a total's error is taken from."""
    return min(source.draws, max(_FEWEST_DRAWS, _CELLS // len(source.index)))


def batch_terms(source: LogLikelihood, total: Floats) -> Floats:
    """Sum each draw's influence on a total over batches of draws.

    Batches are too short for a slow chain, so their size is set by the total's effective draws.
    """
    draws = len(total)
    chains = total.reshape(1, max(source.chains, 1) if draws == source.draws else 1, -1)
    error = total.std(ddof=1) / np.sqrt(source.draws * source.efficiency_of(chains))
    batches = batch_errors(total) / np.sqrt(draws * source.draws)
    by_batches = np.linalg.norm(batches) or np.inf
    # Chains that were interleaved show only in the batches.
    scale = 1 if by_batches > _BEYOND_CHANCE * error else error / by_batches
    return np.asarray(batches * scale)

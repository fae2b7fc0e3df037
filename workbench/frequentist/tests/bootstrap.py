"""The parametric bootstrap of the likelihood-ratio statistic (Davison and Hinkley, 1997)."""

import math
from collections.abc import Iterator
from itertools import batched

import numpy as np

from workbench.core.arrays import Floats, Rng
from workbench.core.errors import WorkbenchError
from workbench.core.findings import Finding, Findings
from workbench.core.model import HasDensity
from workbench.core.seeds import rng_for
from workbench.frequentist.tests.pairs import ModelPair
from workbench.numerics.maximum_likelihood import best_maximum, reached_supremum
from workbench.numerics.optimisation import Optimum
from workbench.parallel.settings import RunSettings

_PILOT_SETS = 20  # reveal, 9 times in 10, a second maximum that one data set in 9 has
_EXTRA_STARTS = 3  # a judgement, since each costs as much as the whole bootstrap without it
_SAME_STATISTIC = 0.05  # a judgement: near the usual critical values, this hardly moves p
_BATCHES = 20  # so that progress moves in steps of 5%, and workers get few tasks


def bootstrap_statistics(
    pair: ModelPair,
    maxima: tuple[Optimum, Optimum],
    regular: bool,
    replications: int,
    settings: RunSettings,
) -> tuple[Floats, Findings]:
    """Find the statistic on data sets simulated from the fitted null, or NaN where a search fails.

    ``maxima`` are the two models' on the observed data. Unless the problem is ``regular``, a pilot
    run checks whether other starts find other maxima. If they do, every data set gets them.
    """
    for model in (pair.null, pair.full):
        _check_can_simulate(model)
    seed, draws = settings.seed, (pair.null.sample.theta, pair.full.sample.theta)

    def statistic(k: int, extra_starts: int) -> float:
        rng = rng_for(seed, "bootstrap", k)
        densities = pair.simulate(maxima[0].point, rng)
        null, full = (
            best_maximum(density, _search_starts(maximum, theta, extra_starts, rng), theta)
            for density, maximum, theta in zip(densities, maxima, draws, strict=True)
        )
        return (
            2 * (full.value - null.value)
            if reached_supremum(null) and reached_supremum(full)
            else np.nan
        )

    pilot = range(0 if regular else _PILOT_SETS)
    gains = (statistic(k, _EXTRA_STARTS) - statistic(k, 0) for k in pilot)
    missed = sum(not abs(gain) < _SAME_STATISTIC for gain in gains)
    with settings.runner() as runner:
        batches = runner.map(
            lambda batch: [statistic(k, _EXTRA_STARTS if missed else 0) for k in batch],
            list(batched(range(replications), math.ceil(replications / _BATCHES))),
            "bootstrap",
        )
    statistics = np.concatenate(batches)
    return statistics, tuple(_diagnose_bootstrap(pair, statistics, missed))


def _search_starts(maximum: Optimum, draws: Floats, extra: int, rng: Rng) -> list[Floats | Optimum]:
    """The observed maximum, and ``extra`` posterior draws spread twice as widely."""
    centre = np.median(draws, axis=0)
    # A search that starts on a boundary never leaves it, so there the draws are the start.
    usual = maximum if maximum.problem is None else draws
    return [usual, *(centre + 2 * (rng.choice(draws, extra) - centre))]


def _check_can_simulate(model: HasDensity) -> None:
    """Refuse a likelihood that, at a few draws, is not the sum of its rows plus a constant."""
    density, theta = model.density, model.sample.theta[:: 1 + len(model.sample.theta) // 4]
    if density.structure.joint:
        has_other_terms = bool(density.structure.side_rows)
    elif density.structure.row_potentials:
        has_other_terms = True
    else:
        whole = density.log_likelihood(theta)
        rest = whole - density.pointwise(theta, np.arange(density.rows)).sum(axis=1)
        has_other_terms = bool(np.ptp(rest) > 1e-6 + 1e-10 * np.abs(whole).max())
    if has_other_terms:
        raise WorkbenchError(
            f"The likelihood of {model.name!r} has terms beside its outcome (a potential or "
            f"another observed variable), which can't be simulated. Use method='chi-squared'."
        )


def _diagnose_bootstrap(pair: ModelPair, statistics: Floats, missed: int) -> Iterator[Finding]:
    """Flag maxima that the pilot ``missed``, failed searches, and lags that were held fixed."""
    if missed:
        message = (
            f"In {missed} of {_PILOT_SETS} simulated data sets, other starts led to another "
            f"maximum. Each set got four starts, but a missed maximum makes the p-value too small. "
            f"Treat a result near your threshold as undecided."
        )
        yield Finding("several-maxima", "warning", message)
    if failed := int(np.isnan(statistics).sum()):
        share = failed / len(statistics)  # it matters from a tenth of the usual level of 5%
        message = (
            f"No maximum was found for {failed:,} of {len(statistics):,} simulated data sets. They "
            f"count against rejection, so the p-value may be too large by {share:.2g}. Bound the "
            f"parameters that can run away."
        )
        yield Finding("bootstrap-failures", "warning" if share > 0.005 else "note", message)
    if pair.null.density.structure.lags or pair.full.density.structure.lags:
        message = (
            "Earlier outcomes are inputs, and the simulations keep them at their observed values. "
            "The p-value then holds only for a long, stationary series, and not for a unit root."
        )
        yield Finding("bootstrap-fixed-lags", "warning", message)

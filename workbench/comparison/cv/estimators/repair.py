"""Repair the leave-one-out scores where PSIS fails: by moment matching, and then by refits."""

from dataclasses import replace
from functools import partial

import numpy as np

from workbench.comparison.cv.estimators.held_out_draws import PsisDraws
from workbench.comparison.cv.estimators.pointwise import PsisLoo
from workbench.comparison.cv.estimators.refits import WeightedPosterior, score_without_row
from workbench.comparison.cv.estimators.total_mcse import loo_noise
from workbench.comparison.cv.estimators.unit_scores import MATCHING, PSIS, HeldOutScores, UnitScores
from workbench.comparison.cv.schemes import LeaveOneOut
from workbench.core.arrays import Ints
from workbench.core.log_likelihood import LogLikelihood
from workbench.core.model import HasDensity
from workbench.core.seeds import rng_for
from workbench.parallel.settings import Runner
from workbench.parallel.threads import thread_map

_DEFAULT_REFITS = 20  # A ceiling on time: twice the cost of 10-fold cross-validation.
_MOST_MATCHES = 400  # A ceiling on time: a match is a few dozen passes over draws × rows.
_TRIAL_MATCHES = 6  # Enough to tell whether moment matching mostly fails on a model.
_SPARE_CELLS = 1e8  # A budget of some seconds, in draws × rows, for rows that aren't bad.
_INTEGRATED_CELLS = 3e7  # A budget of some seconds, for matching where latents are integrated out.
_FINITE_VARIANCE = 0.5  # Importance ratios have a finite variance only below this k.
_LARGE_P = 0.5  # A judgement: a row that counts for half a parameter is influential.
# On a latent random walk with less p for each row, or fewer rows, the bias is within the mcse.
_FLEXIBLE_P, _FEWEST_FLEXIBLE = 0.25, 20
_MATCHED_SHARE = 0.4  # The effective share to accept. Strict, as the target is the wider posterior.
_PROBES = 48  # A judgement: up to half of them cross any one bound, so few are needed.


def psis_scores(loo: PsisLoo, log_likelihood: LogLikelihood) -> HeldOutScores:
    """The PSIS scores as they are, for want of a model."""
    rows = np.arange(len(loo.k))
    noise = loo_noise(log_likelihood, loo.elpd, loo.influence, rows, all_draws=False)
    return HeldOutScores([UnitScores(rows, loo.elpd, loo.mcse, ~loo.bad, PSIS, {PSIS: noise})])


def flag_flexible_model(loo: PsisLoo, posterior: HasDensity) -> PsisLoo:
    """Mark a model that has about as many latents as rows, and uses many of them."""
    # A series may lack latents for its first few rows.
    many = 1.1 * posterior.density.dim > len(loo.k) >= _FEWEST_FLEXIBLE
    return replace(loo, flexible=bool(many and np.mean(loo.lpd - loo.elpd) > _FLEXIBLE_P))


def flag_bounding_rows(loo: PsisLoo, posterior: HasDensity) -> PsisLoo:
    """Set k = ∞ for each row that alone bounds a parameter, as the largest y does in U(0, θ).

    Such a row's weights look even, since no draw lies where they would be infinite. So it is sought
    by probing beyond the draws, for points that exactly one row rules out.
    """
    density, theta = posterior.density, posterior.sample.theta
    rng = rng_for(posterior.seed, "bounding rows")
    probes = rng.choice(theta, _PROBES)
    distances = np.linspace(0.1, 3, _PROBES)[:, None]
    probes += rng.normal(size=probes.shape) * theta.std(axis=0) * distances
    for name in density.structure.discrete:
        place = probes[:, density.parameters[name]]
        place[:] = np.round(place + rng.uniform(-1, 1, place.shape))
    probes = probes[np.isneginf(density.log_density(probes))]
    if len(probes):
        probes = probes[np.isfinite(density.log_prior(probes))]
    if not len(probes):
        return loo
    impossible = np.isneginf(density.pointwise(probes, np.arange(density.rows)))
    alone = impossible[impossible.sum(axis=1) == 1].any(axis=0)
    k, rows = np.where(alone, np.inf, loo.k), tuple(np.flatnonzero(alone).tolist())
    return replace(loo, k=k, uneven=loo.uneven | alone, bounding=rows)


def repair_loo(
    full: WeightedPosterior, loo: PsisLoo, scheme: LeaveOneOut, runner: Runner
) -> HeldOutScores:
    """Give every row's leave-one-out score, with the bad rows repaired if the scheme allows.

    Refits go to the rows that moment matching leaves, worst first, within the scheme's budget. By
    default none is spent where the budget would leave most of them as they are.
    """
    needed = scheme.repair and (loo.bad.any() or loo.flexible)
    repaired = _repair_rows(full, loo, scheme.refits, runner) if needed else HeldOutScores()
    everything = np.arange(len(loo.k))
    rows = np.delete(everything, _scored_rows(repaired))
    logs = LogLikelihood.from_density(full.model.density, full.sample, full.model.outcome.index)
    aligned = bool(repaired.estimates)
    noise = {full.key: loo_noise(logs, loo.elpd, loo.influence, rows, all_draws=aligned)}
    others = UnitScores(rows, loo.elpd[rows], loo.mcse[rows], ~loo.bad[rows], PSIS, noise)
    return HeldOutScores([others], [(everything, PsisDraws(full.sample.theta))]).absorb([repaired])


def _repair_rows(
    full: WeightedPosterior, loo: PsisLoo, refits: int | None, runner: Runner
) -> HeldOutScores:
    """New scores for the bad rows, and for the nearly bad ones while that is cheap."""
    # Rows just under the threshold err the same way, and beside bad rows there may be many.
    marginal = (loo.k > _FINITE_VARIANCE) | (loo.lpd - loo.elpd > _LARGE_P) | loo.flexible
    suspect = np.flatnonzero(loo.bad | (loo.uneven & marginal))
    suspect = suspect[np.argsort(-loo.k[suspect], kind="stable")]
    most_failures = 2 * max(refits or 0, _DEFAULT_REFITS)
    matchable = loo.bad[suspect] & ~np.isin(suspect, loo.bounding)
    density = full.model.density
    integrating = len(full.sample.theta) * density.structure.cost
    costly = integrating * matchable.sum() > _INTEGRATED_CELLS and not density.structure.dependent
    if costly and loo.bad.sum() <= _DEFAULT_REFITS:
        matchable[:] = False  # A refit samples the latents, which is then the quicker way.
    repaired = _score_by_matching(full, suspect[matchable], most_failures)
    if loo.bad.sum() - len(repaired.estimates) <= most_failures:
        cells_each = len(full.sample.theta) * (len(loo.k) + density.dim) + integrating
        milder = suspect[~loo.bad[suspect]][: int(_SPARE_CELLS / cells_each)]
        repaired.absorb([_score_by_matching(full, milder, len(milder) / 2)])
    left = suspect[loo.bad[suspect] & ~np.isin(suspect, _scored_rows(repaired))]
    if refits is None:
        refits = _DEFAULT_REFITS if len(left) <= most_failures else 0
    if tasks := left[:refits].tolist():
        label = f"{full.model.name}: refitting without rows"
        repaired.absorb(runner.map(partial(score_without_row, full, len(tasks)), tasks, label))
    return repaired


def _scored_rows(scores: HeldOutScores) -> Ints:
    return np.array([unit.rows[0] for unit in scores.estimates], int)


def _score_by_matching(full: WeightedPosterior, bad: Ints, most_failures: float) -> HeldOutScores:
    """Score rows by moment matching, and leave out those where it fails.

    A few are tried first. If they suggest more than ``most_failures`` in all, the rest are skipped.
    """

    def match_row(row: int) -> HeldOutScores:
        rows = np.array([row])
        match = full.match_moments(full.weights_with(rows, 0))
        ratio = match.log_evidence_ratio
        if not ratio.reliable[0] or ratio.effective_share[0] < _MATCHED_SHARE:
            return HeldOutScores()
        return HeldOutScores([full.unit_scores(rows, ratio, MATCHING, sign=-1)], [(rows, match)])

    trial = np.arange(len(bad)) % max(1, len(bad) // _TRIAL_MATCHES) == 0
    scores = HeldOutScores().absorb(thread_map(match_row, bad[trial]))
    failures = (1 - len(scores.estimates) / max(trial.sum(), 1)) * len(bad)
    if max(failures, len(bad) - _MOST_MATCHES) > most_failures:
        return scores
    return scores.absorb(thread_map(match_row, bad[~trial][:_MOST_MATCHES]))

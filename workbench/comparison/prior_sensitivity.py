"""Each model's evidence again, with the scales of its priors multiplied by some factors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from workbench.comparison.compared_models import ComparedModels
from workbench.comparison.evidence.bayes_factors import (
    evidence_findings,
    model_probabilities,
    require_comparable,
)
from workbench.comparison.evidence.estimator import EvidenceEstimator
from workbench.comparison.evidence.sensitivity_result import PriorSensitivity
from workbench.core.arguments import as_list, check_count, check_known
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, gather, serious_findings
from workbench.core.model import HasPrior, require
from workbench.core.seeds import derive_seed
from workbench.numerics.integration.log_integral import LogIntegral
from workbench.numerics.psis import pareto_smooth

# From five times narrower to five times wider: as far as two analysts' priors plausibly differ.
FACTORS = (0.2, 0.5, 1.0, 2.0, 5.0)
# Reweighting gives way to a refit past this error in nats, which is about that of a poor bridge.
_LARGEST_MCSE = 0.03
# Below 0.5, importance ratios have a finite variance. This leaves a margin for the error of k.
_LARGEST_K = 0.4


@dataclass(frozen=True, eq=False)
class _Variant:
    """A model with some priors scaled. ``bridge`` integrates it unscaled, if that is reliable."""

    model: HasPrior
    priors: tuple[str, ...]
    factor: float
    shared: tuple[str, ...]
    seed: int
    bridge: LogIntegral | None


def prior_sensitivity(
    compared: ComparedModels, priors: Any, factors: Iterable[float]
) -> PriorSensitivity:
    """What ``Comparison.prior_sensitivity`` returns."""
    factors, names = _check_factors(factors), list(compared.models)
    evidences = {name: compared.evidence(name) for name in names}
    require_comparable(list(evidences.values()))
    models = {name: require(m, HasPrior, "evidence") for name, m in compared.models.items()}
    scaled, unscaled = _choose_priors(models, priors)
    variants = {}
    for name in filter(scaled.get, names):
        estimator = compared.options.estimator(compared.models[name])
        bridge = estimator.bridge if estimator.bridge.reliable else None
        for factor in (f for f in factors if f != 1):
            seed = derive_seed(estimator.seed, "prior sensitivity", factor)
            variants[factor, name] = _Variant(
                models[name].for_worker(),
                scaled[name],
                factor,
                compared.options.shared,
                seed,
                bridge,
            )
    with compared.settings.runner() as runner:
        results = runner.map(_variant_evidence, list(variants.values()), "prior sensitivity")
    moved = dict(zip(variants, results, strict=True))
    cells = {(f, name): moved.get((f, name), evidences[name]) for f in factors for name in names}
    table = pd.DataFrame(
        [(cell.value, cell.mcse, np.nan, cell.reliable) for cell in cells.values()],
        pd.MultiIndex.from_tuples(list(cells), names=["factor", "model"]),
        ["log_evidence", "mcse", "probability", "reliable"],
    )
    shares = [model_probabilities(table.loc[f, "log_evidence"], compared.prior) for f in factors]
    table["probability"] = np.concatenate(shares)
    best = [share.idxmax() if share.notna().all() else None for share in shares]
    winners = pd.Series(best, pd.Index(factors, name="factor"), name="winner")
    warnings = [
        replace(finding, model=name, message=f"At ×{factor:g}: {finding.message}")
        for (factor, name), integral in moved.items()
        for finding in serious_findings(integral.findings)
    ]
    findings = gather(
        evidence_findings(list(evidences.values())), warnings, _winner_changes(winners)
    )
    return PriorSensitivity(
        table=table, winners=winners, scaled=scaled, unscaled=unscaled, findings=findings
    )


def _variant_evidence(variant: _Variant) -> LogIntegral:
    """By reweighting the draws where that is sound, and else by fitting the changed model."""
    old, new = variant.model, variant.model.scale_priors(variant.priors, variant.factor)
    theta, shape = old.sample.theta, old.sample.chains.shape[:2]
    try:
        if variant.bridge is not None:
            log_ratios = new.density.log_prior(theta) - old.density.log_prior(theta)
            if gain := _mean_prior_ratio(log_ratios.reshape(shape)):
                mass = new.prior(theta, variant.shared, variant.seed).mass
                return variant.bridge.multiply(gain).multiply(mass, -1)
        sample = new.refit(np.ones(new.density.rows), variant.seed)
        return EvidenceEstimator(new, sample, variant.shared, variant.seed).estimate("auto")[1]
    except WorkbenchError as error:
        return LogIntegral(np.nan, np.nan, (Finding("no-evidence", "error", str(error)),))


@np.errstate(all="ignore")
def _mean_prior_ratio(log_ratios: Floats) -> LogIntegral | None:
    """log E[new prior / old prior] over chains × draws, or None if the draws can't give it."""
    from arviz_stats.base import array_stats

    ratios = np.exp(log_ratios - log_ratios.max())
    if not np.isfinite(ratios).all():
        return None
    effective = min(float(array_stats.ess(ratios, method="mean")), ratios.size)
    spread = float(ratios.std() / ratios.mean())
    mcse = spread / np.sqrt(effective)
    # A heavy tail matters only where the ratios vary enough for it to hold any weight.
    if mcse <= _LARGEST_MCSE and (
        spread < 0.02 or pareto_smooth(log_ratios.ravel()).k.item() < _LARGEST_K
    ):
        return LogIntegral(float(np.log(ratios.mean()) + log_ratios.max()), float(mcse))
    return None


def _check_factors(factors: Iterable[float]) -> list[float]:
    given = as_list(check_count("factors", factors, 1000))  # Each needs every model's evidence.
    if not given or not all(isinstance(f, Real) and 1e-6 <= float(f) <= 1e6 for f in given):
        raise WorkbenchError(
            f"factors must be numbers from 1e-6 to 1e6, not {listing(given) or 'none'}."
        )
    return sorted({1.0, *map(float, given)})


def _choose_priors(
    models: Mapping[str, HasPrior], priors: Any
) -> tuple[dict[str, tuple[str, ...]], dict[str, tuple[str, ...]]]:
    """For each model, the priors to scale, and those that have no scale."""
    scales = {name: model.prior_scales() for name, model in models.items()}
    if isinstance(priors, Mapping):
        check_known("model", priors, models)
        wanted = {name: as_list(own) for name, own in priors.items()}
        for name, own in wanted.items():
            check_known("free variable", own, scales[name])
    elif priors is None:  # The scale of group effects is a parameter, and has a prior of its own.
        wanted = {
            name: [p for p in model.density.parameters if p not in model.density.structure.effects]
            for name, model in models.items()
        }
    else:
        wanted = dict.fromkeys(models, given := as_list(priors))
        check_known("free variable", given, {p: None for own in scales.values() for p in own})
    scaled = {
        name: tuple(p for p, able in own.items() if able and p in wanted.get(name, ()))
        for name, own in scales.items()
    }
    if not any(scaled.values()):
        raise WorkbenchError(
            f"None of the priors {listing(sorted(set().union(*wanted.values())))} has a scale to "
            "change. Name one with a scale, such as a Normal's, or fit the variants as separate "
            "models."
        )
    return scaled, {name: tuple(p for p in own if not own[p]) for name, own in scales.items()}


def _winner_changes(winners: pd.Series) -> list[Finding]:
    if winners.nunique() < 2:
        return []
    message = (
        f"The most probable model changes among {listing(winners.dropna().unique())} as the "
        "priors' scales change, so the evidence reflects the priors as much as the data. Choose "
        "the scales with care, or compare by LOO."
    )
    return [Finding("prior-sensitive", "warning", message)]

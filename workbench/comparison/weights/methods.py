"""Each model's weight in an average, by cross-validated scores or by a criterion."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from workbench.comparison.compared_models import ComparedModels
from workbench.comparison.criteria import CRITERIA
from workbench.comparison.cv.diagnostics import unknown_outcome_findings
from workbench.comparison.cv.ranking import Ranking
from workbench.comparison.evidence.bayes_factors import evidence_findings, require_comparable
from workbench.comparison.weights.pseudo_bma import pseudo_bma
from workbench.comparison.weights.stacking import stacking
from workbench.core.arguments import check_choice
from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, Findings, gather
from workbench.core.seeds import rng_for

PREDICTIVE_METHODS = ("stacking", "pseudo-bma")
METHODS = (*PREDICTIVE_METHODS, *(name for name in reversed(CRITERIA) if CRITERIA[name].log_weight))
# Two models with less weight than this between them can't matter to an average.
_NEGLIGIBLE_WEIGHT = 0.01


def model_weights(compared: ComparedModels, method: str) -> tuple[pd.Series, Findings]:
    """The weights by name, under one of ``METHODS``, and all that casts doubt on them."""
    check_choice("The method", method, METHODS)
    if method in PREDICTIVE_METHODS:
        ranking = compared.ranking
        ranking.require_all(compared.models)
        if method == "stacking":
            weights, findings = stacking_weights(ranking)
        else:
            scores = ranking.pointwise.sort_index(axis=1)
            shares = pseudo_bma_weights(
                scores.to_numpy(), ranking.plan.clusters, compared.settings.seed
            )
            weights, findings = pd.Series(shares, scores.columns), ()
        findings = gather(findings, ranking.findings)
    else:
        logs, findings = log_weights(compared, method)
        weights = pd.Series(special.softmax(logs.to_numpy()), logs.index)
    weights = weights.reindex(list(compared.models), fill_value=0.0).rename(method)
    return weights, gather(findings, compared.failures, unknown_outcome_findings(compared.models))


def log_weights(compared: ComparedModels, method: str) -> tuple[pd.Series, Findings]:
    """Unnormalised log weights by a criterion, for the models that have prior probability."""
    criterion = CRITERIA[method]
    prior = compared.prior[compared.prior > 0] if criterion.uses_prior else compared.prior**0
    if criterion.estimator:
        evidences = [compared.evidence(name, criterion.estimator) for name in prior.index]
        require_comparable(evidences)
        values = pd.Series([evidence.value for evidence in evidences], prior.index)
        findings = evidence_findings(evidences)
    else:
        table, findings = compared.criteria_table([method])
        values = table.loc[prior.index, criterion.column]
    if lacking := list(values.index[values.isna()]):
        causes = (f.message for f in findings if f.model in (None, lacking[0]))
        raise WorkbenchError(
            f"{method!r} weights need a value for every model, and {listing(lacking)} has "
            f"none. {next(causes, '')} Leave it out, or average by stacking."
        )
    return criterion.log_weight * values + np.log(prior), findings


def stacking_weights(ranking: Ranking) -> tuple[pd.Series, Findings]:
    """The weights of the scored models, and findings beyond those about their scores."""
    scores = ranking.pointwise.sort_index(axis=1)  # So that the order of the models can't matter.
    stacked = stacking(scores.to_numpy())
    weights = pd.Series(stacked.weights, scores.columns, name="stacking")
    return weights, stacked.findings + _indistinguishable(ranking, weights)


def pseudo_bma_weights(scores: Floats, clusters: Ints | None, seed: int) -> Floats:
    """Pseudo-BMA+ on units × models, with the bootstrap taken over any clusters."""
    if clusters is not None:
        scores = pd.DataFrame(scores).groupby(clusters).sum().to_numpy()
    return pseudo_bma(scores, rng_for(seed, "pseudo-bma"))


def _indistinguishable(ranking: Ranking, weights: pd.Series) -> Findings:
    """Pairs whose scores differ, unit for unit, by no more than three Monte Carlo errors."""
    findings, unit = [], ranking.plan.unit
    for a, b in combinations(ranking.scores, 2):
        if (weight := weights[a] + weights[b]) < _NEGLIGIBLE_WEIGHT:
            continue
        first, second = (ranking.scores[n].table[["elpd", "mcse"]].to_numpy().T for n in (a, b))
        gaps, noise = first[0] - second[0], np.hypot(first[1], second[1])
        if gaps @ gaps <= 3**2 * noise @ noise:
            message = (
                f"{a!r} and {b!r} can't be told apart: their scores agree {unit} by {unit} within "
                f"Monte Carlo error. How stacking splits their joint weight of {weight:.2f} is "
                "chance. Keep either one."
            )
            findings.append(Finding("models-alike", "note", message))
    return tuple(findings)

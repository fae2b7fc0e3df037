"""AIC (Akaike, 1974), AICc (Hurvich and Tsai, 1989) and BIC (Schwarz, 1978)."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.comparison.cv.diagnostics import potential_findings
from workbench.comparison.evidence.density_wrappers import MarginalDensity, ensure_gradient
from workbench.comparison.latents.blocks import RowLatents, find_row_latents, list_latents
from workbench.comparison.latents.integrated_density import DensityWithoutLatents
from workbench.comparison.maximum_findings import has_criteria, maximum_findings
from workbench.core.arrays import Floats
from workbench.core.density import DensityWithTerms, LogDensity, WeightedDensity
from workbench.core.errors import plural
from workbench.core.findings import Finding, Findings
from workbench.numerics.maximum_likelihood import best_maximum
from workbench.numerics.optimisation import Optimum, check_dimension

_MOST_COST = 1e6  # A budget of about a minute: the search integrates at several hundred points.
_LOST_MASS = 0.02  # A judgement: an error in the log-likelihood that AIC's one decimal hides.


@dataclass(frozen=True)
class AicBic:
    """A model's criteria on the deviance scale, so lower is better. NaN where one doesn't apply."""

    aic: float = np.nan
    aicc: float = np.nan
    bic: float = np.nan
    findings: Findings = ()


def information_criteria(
    density: WeightedDensity, chains: Floats, rows: int, discrete: bool = False
) -> AicBic:
    """Maximise the likelihood, starting from the ``chains``, and give the criteria.

    With L̂ the maximum, k its free dimensions and n its observations:

        AIC = 2k − 2 log L̂
        AICc = AIC + 2k(k + 1)/(n − k − 1)
        BIC = k log n − 2 log L̂

    Imputed values and other latents of single rows are integrated out of the likelihood first.
    ``discrete`` says whether the outcome is a class or a count.
    """
    draws = chains.reshape(-1, chains.shape[-1])
    latents = RowLatents()
    if isinstance(density, DensityWithTerms):
        latents = find_row_latents(density, draws, groups=True)
    uncountable = _uncountable_parameters(density, latents.own)
    if not uncountable:
        return _criteria(density, _maximise_likelihood(density, chains), rows, discrete)
    if not (marginal := _marginal_likelihood(density, latents, draws)):
        return AicBic(findings=uncountable)
    best = _maximise_likelihood(marginal, marginal.project(chains))
    found = _criteria(marginal, best, rows, discrete)
    if np.abs(marginal.log_prior_masses(best.point[None])).sum() > _LOST_MASS:
        return AicBic(findings=uncountable)
    message = (
        f"AIC and BIC maximise the likelihood with {list_latents(density, marginal.integrated)} "
        "integrated out, and don't count those values as parameters."
    )
    return replace(
        found, findings=(*found.findings, Finding("latents-integrated", "note", message))
    )


def _marginal_likelihood(
    density: WeightedDensity, latents: RowLatents, draws: Floats
) -> DensityWithoutLatents | None:
    """The density with its latents integrated out, if that leaves only parameters to count.

    A fixed prior on a number for each row may be meant as a prior, and not as likelihood.
    """
    structure = density.structure
    random = {*structure.imputed, *structure.learnt_priors, *structure.effects, *structure.discrete}
    if not (isinstance(density, DensityWithTerms) and latents.own) or latents.left:
        return None
    if not random.issuperset(latents.own):
        return None
    marginal = DensityWithoutLatents(density, latents, draws)
    left = tuple(name for name in latents.own if name in marginal.parameters)
    if _uncountable_parameters(marginal, left) or not marginal.dim:
        return None
    if marginal.cost > _MOST_COST:
        return None
    for integrator in marginal.integrators:
        integrator.calibrate(spare_effort=1)  # Numerical derivatives magnify its errors.
    exact = marginal.row_errors(marginal.project(draws[:1])).sum() < _LOST_MASS
    return marginal if exact and marginal.cost <= _MOST_COST else None


def _criteria(density: WeightedDensity, best: Optimum, rows: int, discrete: bool) -> AicBic:
    findings = [*maximum_findings(best, discrete)]
    if not has_criteria(best):
        return AicBic(findings=tuple(findings))
    findings += potential_findings(density.structure)
    k, n = len(best.point) - best.redundant, rows + density.structure.side_rows
    aic = 2 * k - 2 * best.value
    if density.structure.summed:
        message = (
            "AICc and BIC need the number of observations, and a likelihood Potential has summed "
            "them. Leave the sum out, so that it has one term for each."
        )
        findings.append(Finding("uncountable-rows", "note", message))
        return AicBic(aic, findings=tuple(findings))
    if n <= k + 1:
        message = f"AICc needs more than {k + 1} rows for {plural(k, 'parameter')}. Use LOO."
        findings.append(Finding("too-few-rows-for-aicc", "note", message))
    aicc = aic + 2 * k * (k + 1) / (n - k - 1) if n > k + 1 else np.nan
    return AicBic(aic, aicc, float(k * np.log(n) - 2 * best.value), tuple(findings))


def _maximise_likelihood(density: LogDensity, chains: Floats) -> Optimum:
    """The maximum over the coordinates that the likelihood uses, and so not hyperparameters."""
    check_dimension(chains.shape[-1])
    draws = chains.reshape(-1, chains.shape[-1])
    density = ensure_gradient(density, draws)
    probes = draws[:: max(1, len(draws) // 2)]
    unused = (density.gradients(probes)[1] == 0).all(axis=0)
    if unused.any():
        moved = np.where(unused, np.roll(probes, 1, axis=0), probes)
        # A parameter can also act through a step or a bound, with a gradient of zero.
        if not np.allclose(density.log_likelihood(probes), density.log_likelihood(moved), 1e-12):
            reason = "it depends on a parameter only through steps, where its gradient is zero"
            return Optimum(probes[0], np.nan, np.eye(len(unused)), "stalled", reason)
        density = MarginalDensity(density, unused, probes[:1, unused])
        chains, draws = density.project(chains), density.project(draws)
    # Chains that lie apart may each be near a maximum of their own.
    apart = (chains.mean(axis=1).std(axis=0) > 0.3 * draws.std(axis=0)).any()
    return best_maximum(density, list(chains) if apart else [draws], draws)


def _uncountable_parameters(density: WeightedDensity, of_rows: tuple[str, ...]) -> Findings:
    """A finding if the model has latents that can't be counted as parameters."""
    structure = density.structure
    kinds = {
        "are missing values, which can't be integrated out": structure.imputed,
        "are pooled by a fitted prior": structure.effects,
        "grow in number with the rows": structure.row_latents or of_rows,
        "are discrete": structure.discrete,
    }
    for reason, names in kinds.items():
        if names:
            message = (
                f"AIC and BIC count parameters, which has no meaning here: those in "
                f"{list_latents(density, names)} {reason}. Use LOO or the evidence."
            )
            return (Finding("uncountable-parameters", "note", message),)
    return ()

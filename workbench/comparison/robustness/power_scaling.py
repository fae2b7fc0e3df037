"""Posteriors under priors that are raised to a power: by reweighting the draws, or by a refit.

The method is that of Kallioinen and others (2024).
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, serious_findings
from workbench.core.model import Adapter, CanPowerScale, HasDensity, HasLogPrior
from workbench.core.seeds import derive_seed
from workbench.predictive.given.weights import DrawWeights
from workbench.predictive.predictive import Predictive


def scaled_priors(model: Adapter) -> tuple[tuple[str, ...], str]:
    """The variables whose priors a power changes, and what a reader might wrongly think it does."""
    try:
        terms = model.top_level_log_prior() if isinstance(model, HasLogPrior) else {}
    except Exception as error:  # A user's density can raise anything.
        return (), f"Its priors couldn't be evaluated ({error!r}), and were left as they are."
    if not (names := tuple(name for name, values in terms.items() if np.ptp(values))):
        return (), "It has no priors that can be made wider or tighter, or was loaded without them."
    if isinstance(model, HasDensity):
        structure = model.density.structure
        latent = *terms, *structure.effects, *structure.row_latents, *structure.imputed
        if left := [name for name in structure.learnt_priors if name not in latent]:
            return names, f"The prior of {listing(left)} depends on others, and got no power."
    return names, ""


def power_scale(
    models: Mapping[str, Adapter], power: float, refit: bool
) -> tuple[dict[str, Adapter], dict[str, DrawWeights], list[Finding]]:
    """The models that had to be refitted, the weights of the others' draws, and notes on refits."""
    refits, weights, notes = {}, {}, []
    for name, model in models.items():
        assert isinstance(model, HasLogPrior)
        log_prior = np.sum(list(model.top_level_log_prior().values()), axis=0)
        found = DrawWeights.of(log_prior, model.sample.r_eff, power - 1)
        if found.reliable:
            weights[name] = found
            continue
        cause = f"The draws of {name!r} can't be reweighted, as {found.describe()}"
        if not (isinstance(model, CanPowerScale) and isinstance(model, HasDensity)):
            raise WorkbenchError(f"{cause}, and it can't be refitted. Try powers nearer to 1.")
        if not refit:
            raise WorkbenchError(f"{cause}. Allow refit=True, or try powers nearer to 1.")
        refits[name] = model.refit_at_power(power, derive_seed(model.seed, "power", power))
        known = {finding.code for finding in model.findings}
        if doubts := [
            f.code for f in serious_findings(refits[name].findings) if f.code not in known
        ]:
            raise WorkbenchError(
                f"{cause}, and its refit failed its checks ({listing(doubts)}). A power can leave "
                "a prior improper. Try powers nearer to 1."
            )
        notes.append(
            Finding("prior-refit", "note", f"{cause}. It was refitted at power {power:g}.")
        )
    return refits, weights, notes


def reweight(predictive: Predictive, weights: Mapping[str, DrawWeights]) -> Predictive:
    """An average's predictive, with new weights on the draws of some of its models."""
    components = (
        weights[c.name].apply(c) if c.name in weights else c for c in predictive.components
    )
    by_action = {action: reweight(own, weights) for action, own in predictive.by_action.items()}
    return replace(predictive, components=tuple(components), by_action=by_action)

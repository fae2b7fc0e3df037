"""Choose a sampler for a density, run it, and diagnose its draws."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pymc as pm

from workbench.backends.pymc.bart.variables import bart_variables
from workbench.backends.pymc.density.likelihood import Declarations
from workbench.backends.pymc.density.pymc_check import evaluation_findings
from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.backends.pymc.sampling.compilation import compile_density
from workbench.backends.pymc.sampling.convergence import diagnose
from workbench.backends.pymc.sampling.laplace import LaplaceFailure, laplace_sample
from workbench.backends.pymc.sampling.nuts import Chains, Progress, SamplerSettings, run_nuts
from workbench.backends.pymc.sampling.settings import check_memory
from workbench.backends.pymc.sampling.step_methods import run_step_methods
from workbench.backends.pymc.sampling.trees import sample_trees
from workbench.core.arrays import Floats
from workbench.core.density import PosteriorSample
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, gather
from workbench.core.seeds import derive_seed
from workbench.parallel.core_budget import stop_if_cancelled
from workbench.parallel.graph_lock import GRAPH_LOCK

# A judgement: a few divergences go with smaller steps, but many mean a geometry that these hide.
_CURABLE_DIVERGENCES = 0.02
_CAREFUL_ACCEPT = 0.95  # The customary next step up from the default of 0.8.
# Measured, for a horseshoe with more inputs than rows: its acceptance rate, that of a second run,
# and the steps for each draw. NUTS turns back long before it has crossed the scales' long tails.
_HORSESHOE_ACCEPT, _HORSESHOE_CAREFUL_ACCEPT, _HORSESHOE_THINNING = 0.95, 0.99, 3

type SamplerOutput = tuple[PosteriorSample, dict[str, Floats]]


def precompile(density: ModelDensity, sampling: SamplerSettings) -> None:
    """Do the compiling for ``sample_posterior`` early, so that it overlaps other sampling."""
    density.log_density(density.graph.start[None])
    if sampling.sampler == "nuts" and _suits_nutpie(density):
        density.gradients(density.graph.start[None])
        with suppress(Exception):  # sample_posterior meets it again, and finds out whose it is.
            compile_density(density)


def sample_posterior(
    density: ModelDensity,
    sampling: SamplerSettings,
    seed: int,
    weights: Floats | None = None,
    progress: Progress = lambda share: stop_if_cancelled(),
) -> SamplerOutput:
    """Draw from the posterior under some row weights. Also gives the sampler's statistics."""
    weights, notes = density.row_weights(weights), list(evaluation_findings(density))
    if bart_variables(density.graph):
        return sample_trees(density, sampling, weights, seed, progress)
    if sampling.sampler == "laplace":
        try:
            sample = laplace_sample(density, sampling, weights, seed)
            return replace(sample, findings=gather(sample.findings, notes)), {}
        except LaplaceFailure as failure:
            message = (
                f"The Laplace sampler failed its check, as {failure}. The draws come from the "
                "usual sampler; leave sampler='laplace' out to save the attempt."
            )
            notes.append(Finding("laplace-fallback", "note", message))
    run = run_nuts if _suits_nutpie(density) else run_step_methods
    try:
        chains = _run_chains(run, density, sampling, weights, seed, progress)
    except Exception as error:
        if run is not run_nuts or isinstance(error, WorkbenchError) or _fast_route_works():
            raise
        cause = f"{type(error).__name__}: {str(error).strip():.200}".splitlines()[0]
        message = (
            f"The fast route to nutpie doesn't work with the installed libraries ({cause}). The "
            "draws come from pm.sample, which is as accurate but slower. To get the speed back, "
            "install the versions of PyMC, PyTensor and nutpie that bayes-workbench asks for."
        )
        notes.append(Finding("sampler-fallback", "note", message))
        run = run_step_methods
        chains = _run_chains(run, density, sampling, weights, seed, progress)
    divergent = np.mean(chains.stats["diverging"]) if density.is_smooth else 0
    if sampling.target_accept is None and 0 < divergent <= _CURABLE_DIVERGENCES:
        accept = _HORSESHOE_CAREFUL_ACCEPT if density.declarations.horseshoe else _CAREFUL_ACCEPT
        message = (
            f"{divergent:.2%} of the first run's draws diverged, so it was sampled again "
            f"with target_accept={accept}. Set that yourself to save the first run."
        )
        notes.append(Finding("resampled", "note", message))
        careful = replace(sampling, target_accept=accept)
        chains = _run_chains(run, density, careful, weights, derive_seed(seed, "again"), progress)
    if density.graph.discrete:
        message = (
            f"{listing(density.graph.discrete)} is discrete, and moves one step at a time with the "
            "other parameters fixed. Such chains can all miss a small mode, which no diagnostic "
            "or mcse then shows. Sum it out (pm.Mixture) if results are close."
        )
        notes.append(Finding("discrete-latents", "note", message))
    sample = diagnose(chains.theta, density.graph, chains.stats)
    return replace(sample, findings=gather(sample.findings, notes)), chains.stats


def _run_chains(
    run: Callable[..., Chains], density: ModelDensity, sampling: SamplerSettings, *more: object
) -> Chains:
    """Run a sampler. For a horseshoe it takes smaller steps, and keeps one draw in a few."""
    if not density.declarations.horseshoe:
        return run(density, sampling, *more)
    accept, every = sampling.target_accept or _HORSESHOE_ACCEPT, _HORSESHOE_THINNING
    longer = replace(sampling, draws=sampling.draws * every, target_accept=accept)
    check_memory(longer, density.dim)
    chains = run(density, longer, *more)
    stats = {name: x[:, every - 1 :: every].copy() for name, x in chains.stats.items()}
    # A divergence counts, though its own draw is dropped.
    stats["diverging"] = chains.stats["diverging"].reshape(sampling.chains, -1, every).any(axis=-1)
    return Chains(chains.theta[:, every - 1 :: every].copy(), stats)


def _suits_nutpie(density: ModelDensity) -> bool:
    graph = density.graph
    return density.is_smooth and not (graph.defers_to_pytensor or bart_variables(graph))


def _fast_route_works() -> bool:
    """Whether nutpie samples a model known to be sound. If so, an error was the user's model's."""
    with GRAPH_LOCK, pm.Model(model=None) as model:
        pm.Normal("y", pm.Normal("mu"), observed=[0.0, 1.0])
    density, brief = ModelDensity(ModelGraph(model), Declarations()), SamplerSettings(10, 10, 1)
    try:
        run_nuts(density, brief, density.row_weights(None), 0, lambda share: None)
    except Exception:
        return False
    return True

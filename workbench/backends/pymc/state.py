"""One fit as JSON and arrays: its draws by name, and how to rebuild and recognise its model."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import pymc as pm

from workbench.backends.candidate import ModelBuilder
from workbench.backends.pymc import fingerprint
from workbench.backends.pymc.bart.variables import forests_state, with_forests
from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.prepared import PreparedModel
from workbench.backends.pymc.sampling import named_draws
from workbench.backends.pymc.sampling.sampler import SamplerOutput
from workbench.backends.supplied_code import options_state
from workbench.core.arrays import Floats
from workbench.core.checksums import Checksums
from workbench.core.density import PosteriorSample
from workbench.core.state import (
    Archive,
    State,
    decode_findings,
    encode_findings,
    escape_name,
)
from workbench_models.recipes import BuiltModel

_SAMPLE_DIMS = ("chain", "draw")


def fit_state(
    model: PreparedModel, output: SamplerOutput, archive: Archive, with_rows: bool
) -> State:
    """``with_rows`` says whether the file also holds the training rows."""
    sample, density, group = output[0], model.density, f"models/{escape_name(model.name)}"
    graph, catalogue = density.graph.model, isinstance(model.built, BuiltModel)
    constrained, unconstrained = named_draws.draws_by_name(density, sample)

    def store(subgroup: str, draws: Mapping[str, Floats]) -> dict[str, str]:
        dims = graph.named_vars_to_dims if subgroup == "posterior" else {}
        return {
            name: archive.add(f"{group}/{subgroup}", name, x, _dims(name, x, dims.get(name, ())))
            for name, x in draws.items()
        }

    state = {
        "name": model.name,
        "seed": model.seed,
        "sampling": asdict(model.sampling),
        "options": options_state(model.candidate),
        "findings": encode_findings(model.findings),
        "draws": store("posterior", constrained),
        "unconstrained": store("unconstrained", unconstrained),
        "behaviour": model_fingerprint(density, sample.theta, catalogue, with_rows),
        **sampler_state(output, archive, group),
    }
    if catalogue or with_rows:  # A hand-written model's coordinates may name its rows.
        labels = {dim: own for dim, own in graph.coords.items() if own is not None}
        archive.coords[f"{group}/posterior"] = labels
    if isinstance(model.built, BuiltModel):
        store("posterior", named_draws.deterministic_draws(density, sample))
        return state | {"state": model.built.state()}
    code = model.candidate.model
    kind = "recipe" if isinstance(code, ModelBuilder) else "function"
    return state | {"written_as": "model" if isinstance(code, pm.Model) else kind}


def sampler_state(output: SamplerOutput, archive: Archive, group: str) -> State:
    """All that a sampler gives but the draws."""
    (sample, stats), folder = output, f"{group}/sample_stats"
    return {
        "efficiency": sample.r_eff,
        "sampler_findings": encode_findings(sample.findings),
        "stats": {name: archive.add(folder, name, x, _SAMPLE_DIMS) for name, x in stats.items()},
        **forests_state(sample, archive, group),
    }


def read_sampler_output(chains: Floats, state: State, archive: Archive) -> SamplerOutput:
    """The reverse of ``sampler_state``. Raises ValueError if the file makes no sense."""
    stats = {name: archive.arrays[path] for name, path in state["stats"].items()}
    r_eff = float(state["efficiency"])
    if not (np.isfinite(chains).all() and 0 < r_eff < np.inf):
        raise ValueError("the draws or their efficiency are not finite")
    if any(x.shape != chains.shape[:2] for x in stats.values()):
        raise ValueError("the sampler's statistics don't match the draws")
    sample = PosteriorSample(chains, decode_findings(state["sampler_findings"]), r_eff)
    return with_forests(sample, state, archive), stats


def model_fingerprint(
    density: ModelDensity, theta: Floats, catalogue: bool, with_rows: bool
) -> Checksums:
    """A catalogue model has one too, in case a later version builds it otherwise."""
    points = fingerprint.fingerprint_draws(theta)
    found = fingerprint.parameter_checksums(density, points)
    if with_rows or not catalogue:
        found |= fingerprint.likelihood_checksums(density, points)
    if not catalogue:
        found |= fingerprint.data_checksums(density.graph) | fingerprint.extrapolation_checksums(
            density, points
        )
    return found


def _dims(name: str, values: Floats, own: tuple[str | None, ...]) -> list[str]:
    padded = [*own, *[None] * values.ndim][: values.ndim - len(_SAMPLE_DIMS)]
    return [*_SAMPLE_DIMS, *(dim or f"{name}_dim_{i}" for i, dim in enumerate(padded))]

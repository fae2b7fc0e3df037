"""A PyMC model, a function that makes one, or a catalogue model, as a ``Model``."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from workbench.backends.candidate import Candidate, ModelBuilder, target_names
from workbench.backends.pymc import fingerprint
from workbench.backends.pymc.attach_draws import attach_draws
from workbench.backends.pymc.density.digest import density_digest, digest
from workbench.backends.pymc.density.likelihood import Declarations
from workbench.backends.pymc.density.one_column import check_one_column_outcomes
from workbench.backends.pymc.density.outcome import read_outcome
from workbench.backends.pymc.density.pymc_check import check_against_pymc
from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.fitted import PyMCFit
from workbench.backends.pymc.graph.model_graph import ModelGraph, private_copy
from workbench.backends.pymc.prepared import PreparedModel
from workbench.backends.pymc.sampling.nuts import Progress, SamplerSettings
from workbench.backends.pymc.sampling.sampler import SamplerOutput, precompile, sample_posterior
from workbench.backends.pymc.sampling.settings import sampler_settings
from workbench.backends.pymc.sampling.supplied_draws import read_supplied_draws
from workbench.backends.pymc.state import read_sampler_output, sampler_state
from workbench.backends.pymc.training_rows import match_training_rows, training_rows
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench.core.outcome import Outcome
from workbench.core.state import Archive, State, versions
from workbench.predictive.new_rows import as_frame
from workbench_models.recipes import BuiltModel
from workbench_models.terms.shrinkage import has_horseshoe


@dataclass(frozen=True, eq=False)
class PyMCModel:
    """``sampling`` are the study's settings, which the candidate's own override."""

    name: str
    candidate: Candidate
    sampling: SamplerSettings

    def fit(self, data: Any, seed: int) -> PyMCFit:
        """Sample the posterior, or adopt the candidate's own draws once they pass their check."""
        job = SamplingJob(self.prepare(data, seed))
        if self.candidate.posterior is None:
            return job.finish(job.run(lambda share: None))
        return job.adopt(self.candidate.posterior)

    def prepare(self, data: Any, seed: int, built: BuiltModel | None = None) -> PreparedModel:
        """Build the model and read its graph. ``built`` is a catalogue model from a file."""
        candidate, frame = self.candidate, data if isinstance(data, pd.DataFrame) else None
        if candidate.inputs is not None:
            raise WorkbenchError("inputs is for estimators and models of your own. Leave it out.")
        if built is None and isinstance(candidate.model, ModelBuilder):
            if frame is None:
                raise WorkbenchError("A catalogue model needs a data frame: wb.fit(models, data).")
            built = candidate.model.build(frame)
        model = _build(candidate.model, data) if built is None else built.model
        sampling = sampler_settings(**asdict(self.sampling) | dict(candidate.sampling or {}))
        check_one_column_outcomes(copy := private_copy(model))
        declarations = _declarations(candidate, built, None if frame is None else len(frame))
        density = ModelDensity(ModelGraph(copy), declarations)
        if not isinstance(built, BuiltModel):  # The catalogue's models are checked by its tests.
            density = check_against_pymc(density)
        raw_frame, match, own = None, None, None if frame is None else frame.copy(deep=False)
        if built is None and own is not None:
            raw_frame, match = own, match_training_rows(density.likelihood, own)
            own = training_rows(density.likelihood, raw_frame, match)
        outcome = read_outcome(density.likelihood, own, raw_frame)
        if isinstance(built, BuiltModel):  # It knows its event column, so none is inferred.
            outcome = replace(outcome, censoring=built.censoring)
        if isinstance(data, Mapping):  # Its rows have no labels, but its columns may be recoded.
            with suppress(WorkbenchError, ValueError, TypeError):  # It need not be a table.
                raw_frame = as_frame(data)
            match = (
                None if raw_frame is None else match_training_rows(density.likelihood, raw_frame)
            )
        is_function = raw_frame is not None and model is not candidate.model
        return PreparedModel(
            name=self.name,
            outcome=outcome,
            seed=seed,
            frame=own,
            candidate=replace(candidate, posterior=None),
            model=model,
            density=density,
            sampling=sampling,
            raw_frame=raw_frame,
            match=match,
            built=built,
            function=partial(_build_again, candidate.model, data) if is_function else None,
        )


@dataclass(frozen=True, eq=False)
class SamplingJob:
    """The ``FitJob`` of a PyMC model. It is ``Cacheable``."""

    model: PreparedModel

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self.model.for_worker()}

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def outcome(self) -> Outcome:
        return self.model.outcome

    def compile(self) -> None:
        precompile(self.model.density, self.model.sampling)

    def run(self, progress: Progress) -> SamplerOutput:
        model = self.model
        return sample_posterior(model.density, model.sampling, model.seed, progress=progress)

    def finish(self, result: SamplerOutput) -> PyMCFit:
        return attach_draws(self.model, *result)

    def adopt(self, posterior: Any) -> PyMCFit:
        """The fit of draws that already exist, once they pass their check."""
        return self.finish(read_supplied_draws(self.model.density, posterior))

    def cache_key(self) -> str:
        model = self.model
        return digest(density_digest(model.density), asdict(model.sampling), model.seed, versions())

    def result_state(self, result: SamplerOutput, archive: Archive) -> State:
        chains = result[0].chains
        return sampler_state(result, archive, "fit") | {
            "chains": archive.add("fit", "theta", chains, ("chain", "draw", "coordinate")),
            "heights": self._probe_density(chains).tolist(),
        }

    def read_result(self, state: State, archive: Archive) -> SamplerOutput | None:
        chains = archive.arrays[state["chains"]]
        same = np.allclose(self._probe_density(chains), state["heights"], 1e-12, 0, equal_nan=True)
        return read_sampler_output(chains, state, archive) if same else None

    def _probe_density(self, chains: Floats) -> Floats:
        """The log density at a few draws and far beyond them, as a digest can't see into code."""
        density, points = (
            self.model.density,
            fingerprint.fingerprint_draws(chains.reshape(-1, chains.shape[-1])),
        )
        try:
            outer = density.log_density(points + 5 * (points - points.mean(axis=0)))
        except Exception:  # The user's code need not work where the sampler never went.
            outer = np.full(len(points), np.nan)
        return np.concatenate([density.log_density(points), outer])


class NotPyMCModel(WorkbenchError):
    """The candidate is, or its function ``made``, something that another backend may take."""

    def __init__(self, message: str, made: Any = None) -> None:
        super().__init__(message)
        self.made = made


def _build(model: Any, data: Any) -> Any:
    if callable(model) and not isinstance(model, pm.Model):
        if data is None:
            raise WorkbenchError("A function of the data needs data: wb.fit(models, data).")
        model = model(data.copy() if isinstance(data, pd.DataFrame) else data)
    if not isinstance(model, pm.Model):
        raise NotPyMCModel(
            "A model is a pm.Model, a function that returns one, a catalogue model, an estimator "
            f"or an object with fit(data, seed), but this gave a {type(model).__name__}.",
            model,
        )
    return model


def _build_again(function: Any, data: Any, frame: pd.DataFrame) -> Any:
    """The function's model of other rows, which it is given in the form that ``data`` had."""
    if not isinstance(data, Mapping):
        return _build(function, frame)
    columns = {
        name: x.copy() if isinstance(data[name], pd.Series) else x.to_numpy(copy=True)
        for name, x in frame.items()
        if np.ndim(data[name])
    }
    return _build(function, {**data, **columns})


def _declarations(candidate: Candidate, built: BuiltModel | None, rows: int | None) -> Declarations:
    classes = None if candidate.classes is None else tuple(candidate.classes)
    return Declarations(
        target=target_names(candidate) if built is None else (built.target,),
        transform=candidate.transform,
        classes=classes if built is None else classes or built.classes,
        potentials=dict(candidate.potentials or {}),
        effects=() if built is None else built.effects,
        frame_rows=rows,
        horseshoe=built is not None and has_horseshoe(built.effects),
    )

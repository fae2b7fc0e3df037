"""A PyMC model with its draws: the adapter, with every ability of ``core.model``."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from workbench.backends.pymc import fingerprint
from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.backends.pymc.predict.ignored_inputs import check_ignored_inputs
from workbench.backends.pymc.predict.inputs import read_inputs, same_values, training_values
from workbench.backends.pymc.predict.predictor import Predictor
from workbench.backends.pymc.prepared import PreparedModel
from workbench.backends.pymc.priors.scales import labelled_parts, rescale_priors, scalable_priors
from workbench.backends.pymc.sampling.arviz_export import to_data_tree
from workbench.backends.pymc.sampling.sampler import sample_posterior
from workbench.backends.pymc.state import fit_state
from workbench.backends.pymc.summary import diagnose_chains, summarise_parameters
from workbench.core.arrays import Bools, Floats
from workbench.core.density import PosteriorSample
from workbench.core.errors import plural
from workbench.core.findings import Finding, Findings, attribute_to, gather
from workbench.core.log_likelihood import LogLikelihood
from workbench.core.model import Description
from workbench.core.outcome import same_outcomes
from workbench.core.seeds import derive_seed
from workbench.core.state import Archive, State, encode_value
from workbench.predictive.extrapolation import flag_extrapolation
from workbench.predictive.new_rows import NewData, as_frame, training_positions
from workbench.predictive.predictive import Predictive
from workbench_models.recipes import BuiltModel

# For each column of the training frame, the input that holds its values and its position there.
type ColumnSources = dict[Hashable, tuple[str, int] | None]


@dataclass(eq=False, kw_only=True)
class PyMCFit(PreparedModel):
    """What hand-written and catalogue models share. ``stats`` are the sampler's, by draw."""

    sample: PosteriorSample
    stats: Mapping[str, Floats]

    @property
    def log_likelihood(self) -> LogLikelihood:
        return LogLikelihood.from_density(self.density, self.sample, self.outcome.index)

    def refit(self, weights: Floats, seed: int, draws: int | None = None) -> PosteriorSample:
        sampling = self.sampling if draws is None else replace(self.sampling, draws=draws)
        return sample_posterior(self.density, sampling, seed, weights)[0]

    @property
    def evidence_findings(self) -> Findings:
        return () if self.built is None else self.built.evidence_findings

    def prior_scales(self) -> dict[str, bool]:
        model = self.density.graph.model
        scalable = scalable_priors(model)
        whole = {name: name in scalable for name in self.density.parameters}
        return whole | {name: whole.get(name, True) for name in labelled_parts(model)}

    def scale_priors(self, names: Sequence[str], factor: float) -> Self:
        graph = ModelGraph(rescale_priors(self.density.graph.model, tuple(names), factor))
        return replace(self, density=ModelDensity(graph, self.density.declarations))

    @property
    def idata(self) -> Any:
        return self.remember("idata", lambda: to_data_tree(self.density, self.sample, self.stats))

    @property
    def divergences(self) -> int:
        return int(np.sum(self.stats.get("diverging", 0)))

    def summarise(self) -> pd.DataFrame:
        return summarise_parameters(self.idata, list(self.density.parameters), self.density.rows)

    def diagnose(self) -> dict[str, float]:
        return diagnose_chains(self.sample.chains, self.stats)

    def outcome_columns(self) -> list[Hashable]:
        own, frame, found = self.outcome.name, self.frame, []
        if frame is not None and self.data is not None:
            truth = self.outcome.series()
            found = [name for name, column in self.data.items() if same_outcomes(column, truth)]
        # A column of the outcome's name that differed from it in training is on another scale.
        unverified = (frame is None or own not in frame) and not self.density.declarations.transform
        return sorted(found, key=lambda name: name != own) + [own] * unverified

    def stored_columns(self, data: pd.DataFrame) -> Collection[Hashable]:
        return () if self.built is None else self.candidate.model.columns(data)

    def study_state(self, archive: Archive, *, with_rows: bool) -> State:
        return fit_state(self, (self.sample, dict(self.stats)), archive, with_rows)

    def policy_state(self, archive: Archive) -> State:
        shares, sources = self.outcome.class_shares(), self.column_sources()
        state = self.study_state(archive, with_rows=False) | {
            "prevalence": None if shares is None else shares.tolist(),
            "seen": fingerprint.row_checksums(self.training_inputs()),
            "sources": None if sources is None else list(map(encode_value, sources.items())),
        }
        return state | (
            {"rescaled": list(map(encode_value, self.rescaled))} if self.rescaled else {}
        )

    def predictor(self, new_groups: Collection[str] = ()) -> Predictor:
        """The graph from draws and new inputs to the outcome's distribution, built once."""
        groups, point = frozenset(new_groups), self.sample.theta[0]
        return self.remember(("predictor", groups), lambda: Predictor(self.density, point, groups))

    def training_inputs(self) -> dict[str, Floats]:
        """The training values of each input that a prediction needs, rows first."""
        needed = self.predictor().requirements.inputs
        return {name: training_values(self.density.graph, x) for name, x in needed.items()}

    def input_columns(self) -> dict[tuple[str, int], Floats]:
        """The same, column by column."""
        return {
            (name, position): column
            for name, values in self.training_inputs().items()
            for position, column in enumerate(values.reshape(len(values), -1).T)
            if self.frame is None or len(column) == len(self.frame)
        }

    def column_sources(self) -> ColumnSources | None:
        """How a hand-written model's inputs were found in its frame, and will be in new ones."""
        if self.frame is None or self.built is not None:
            return None
        inputs = self.input_columns().items()
        found = {
            label: next((source for source, x in inputs if same_values(column, x)), None)
            for label, column in self.frame.items()
        }
        return {key: source for key, source in found.items() if source or isinstance(key, str)}

    def _predictive(
        self,
        frame: pd.DataFrame,
        predictor: Predictor,
        inputs: Mapping[str, Floats],
        outside: Mapping[str, Bools],
        findings: Findings = (),
    ) -> Predictive:
        seed = derive_seed(self.seed, "predict")
        beyond, warnings = flag_extrapolation(outside, frame.index)
        return Predictive(
            (predictor.component(self.name, self.sample, inputs, frame.index, seed),),
            frame.index,
            self.outcome.classes,
            gather(self.findings, attribute_to(self.name, warnings + findings)),
            origin="training" if self._are_training_rows(predictor, inputs, frame) else "new",
            inputs=frame,
            outside=beyond,
            seed=seed,
            prevalence=self.outcome.class_shares(),
        )

    def _are_training_rows(
        self, predictor: Predictor, inputs: Mapping[str, Floats], frame: pd.DataFrame
    ) -> bool:
        """Whether the rows are the whole training set, or part of it under the same labels."""
        training, needed = self.frame, predictor.requirements.inputs
        if not needed:
            return training is not None and frame.equals(training)
        rows = slice(None) if training is None else training_positions(training.index, frame.index)
        if rows is None:
            return False
        old = ((name, training_values(self.density.graph, x)[rows]) for name, x in needed.items())
        return all(
            x.shape == inputs[name].shape and np.allclose(x, inputs[name]) for name, x in old
        )


class HandWrittenFit(PyMCFit):
    """A ``pm.Model`` of the user's own. New rows fill its ``pm.Data`` inputs."""

    def input_names(self) -> tuple[set[str], set[str]]:
        return set(self.predictor().requirements.inputs), set(self.predictor().indexes)

    def declared_inputs(self) -> set[str]:
        return {x.name for x in self.density.graph.model.data_vars}

    def predict(self, new: NewData, new_groups: Collection[str] = ()) -> Predictive:
        frame, predictor, density = as_frame(new), self.predictor(new_groups), self.density
        inputs, outside = read_inputs(
            new, frame, predictor, density.graph, self.frame, self.rescaled
        )
        ignored = check_ignored_inputs(
            density.likelihood, predictor.requirements, frame, self.frame
        )
        return self._predictive(frame, predictor, inputs, outside, ignored)

    def describe(self) -> Description:
        return Description(self.density.graph.model.str_repr())


class CatalogueFit(PyMCFit):
    """A model of the catalogue, which encodes new rows and finds their new groups by itself."""

    built: BuiltModel

    def predict(self, new: NewData) -> Predictive:
        frame = as_frame(new)
        rows = self.built.encode(frame)
        return self._predictive(frame, self.predictor(rows.new_groups), rows.inputs, rows.outside)

    def read_outcomes(self, frame: pd.DataFrame) -> pd.Series:
        return self.built.observed(frame)

    def describe(self) -> Description:
        view = self.built.view()
        meaning = [part for part in view.parts if isinstance(part, str)]
        auxiliary = ["standardised", *self.built.effects]
        return Description(view.title, meaning, self.built.priors(), auxiliary)


def attach_draws(
    model: PreparedModel, sample: PosteriorSample, stats: Mapping[str, Floats]
) -> PyMCFit:
    """The fitted model, with the findings of its draws and of any missing outcomes."""
    targets = {target.name for target in model.density.likelihood.targets}
    notes = [
        Finding(
            "missing-outcomes",
            "note",
            f"{missing.name!r} is missing in {plural(int((~missing.is_observed).sum()), 'row')}, "
            "which every score leaves out. To impute them, predict those rows.",
        )
        for missing in model.density.graph.missing.values()
        if missing.name in targets
    ]
    parts = {
        field.name: getattr(model, field.name) for field in fields(PreparedModel) if field.init
    }
    parts["findings"] = attribute_to(
        model.name, gather(sample.findings, notes, model.density.likelihood.findings)
    )
    kind = HandWrittenFit if model.built is None else CatalogueFit
    return kind(**parts, sample=sample, stats=stats)

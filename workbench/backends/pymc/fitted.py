"""A PyMC model with its draws: the adapter, with every ability of ``core.model``."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.gaussian_processes.predictor import ProcessPredictor
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.backends.pymc.predict.predictor import Predictor
from workbench.backends.pymc.prepared import PreparedModel
from workbench.backends.pymc.priors.power import log_priors, power_scaled, top_level_priors
from workbench.backends.pymc.priors.scales import labelled_parts, rescale_priors, scalable_priors
from workbench.backends.pymc.sampling.arviz_export import to_data_tree, with_log_prior
from workbench.backends.pymc.sampling.sampler import sample_posterior
from workbench.backends.pymc.state import fit_state
from workbench.backends.pymc.summary import (
    diagnose_chains,
    hand_written_names,
    summarise_parameters,
    tabled_variables,
)
from workbench.backends.standalone.fit import TrainingRecord
from workbench.backends.standalone.predictor import model_predictive, prediction_seed
from workbench.core.arrays import Floats
from workbench.core.density import PosteriorSample
from workbench.core.findings import Findings, attribute_to
from workbench.core.log_likelihood import LogLikelihood
from workbench.core.model import FittedModel, require
from workbench.core.outcome import same_outcomes
from workbench.core.parameters import ParameterNames
from workbench.core.state import Archive, State
from workbench.predictive.extrapolation import TrainingRange
from workbench.predictive.new_rows import training_positions
from workbench.predictive.predictive import Predictive


@dataclass(eq=False, kw_only=True)
class PyMCFit(PreparedModel):
    """What hand-written and catalogue models share. ``stats`` are the sampler's, by draw."""

    sample: PosteriorSample
    stats: Mapping[str, Floats]
    by_place: bool = False  # See ``ProcessSelector``.

    @property
    def log_likelihood(self) -> LogLikelihood:
        return LogLikelihood.from_density(self.density, self.sample, self.outcome.index)

    def refit(self, weights: Floats, seed: int, draws: int | None = None) -> PosteriorSample:
        sampling = self.sampling if draws is None else replace(self.sampling, draws=draws)
        return sample_posterior(self.density.for_weights(weights), sampling, seed, weights)[0]

    def predict_from_draws(self, theta: Floats, new: pd.DataFrame) -> Predictive:
        twin = replace(self, sample=replace(self.sample, chains=theta[None]))
        same = np.array_equal(theta, self.sample.theta)
        return require(self if same else twin, FittedModel, "prediction").predict(new)

    @property
    def evidence_findings(self) -> Findings:
        own = () if self.built is None else self.built.evidence_findings
        masses = tuple(finding for finding in self.findings if finding.code == "not-a-density")
        return own + masses + self.density.structure.potential_findings

    def prior_scales(self) -> dict[str, bool]:
        model = self.density.graph.model
        scalable = scalable_priors(model)
        whole = {name: name in scalable for name in self.density.parameters}
        return whole | {name: whole.get(name, True) for name in labelled_parts(model)}

    def scale_priors(self, names: Sequence[str], factor: float) -> Self:
        graph = ModelGraph(rescale_priors(self.density.graph.model, tuple(names), factor))
        return replace(self, density=ModelDensity(graph, self.density.declarations))

    def top_level_log_prior(self) -> dict[str, Floats]:
        def compute() -> dict[str, Floats]:
            terms = log_priors(
                self.density.graph, top_level_priors(self.density), self.sample.theta
            )
            return {name: x.reshape(len(x), -1).sum(axis=1) for name, x in terms.items()}

        return self.remember("log prior", compute)

    def refit_at_power(self, power: float, seed: int) -> Self:
        density = power_scaled(self.density, list(self.top_level_log_prior()), power)
        sample, stats = sample_posterior(density, self.sampling, seed)
        findings = attribute_to(self.name, sample.findings)
        return replace(self, sample=sample, stats=stats, findings=findings)

    @property
    def idata(self) -> Any:
        parts = self.density, self.sample
        return self.remember(
            "idata", lambda: with_log_prior(to_data_tree(*parts, self.stats), *parts)
        )

    @property
    def divergences(self) -> int:
        return int(np.sum(self.stats.get("diverging", 0)))

    @property
    def first_draw(self) -> Any:
        """A posterior of one draw, which gives each variable's shape and labels at little cost."""
        one = replace(self.sample, chains=self.sample.chains[:1, :1])
        return self.remember("first draw", lambda: self._posterior(one, np.inf))

    def parameter_names(self) -> ParameterNames:
        return hand_written_names(self.first_draw, self.density)

    def tabled_variables(self) -> list[str]:
        """The variables that have rows in its table."""
        return tabled_variables(self.first_draw, self.density)

    def summarise(self) -> pd.DataFrame:
        shown = self.parameter_names().shown.values()
        variables = list(dict.fromkeys([*(x.variable for x in shown), *self.tabled_variables()]))
        derived = set(variables) & set(self.density.graph.deterministics)
        size = max((self.first_draw[name].size for name in derived), default=0)
        posterior = self._posterior(self.sample, size)
        return summarise_parameters(posterior[[x for x in variables if x in posterior]], shown)

    def diagnose(self) -> dict[str, float]:
        return diagnose_chains(self.sample.chains, self.stats)

    def outcome_columns(self) -> list[Hashable]:
        if self.data is None:
            return [self.outcome.name]
        truth = self.outcome.series()
        found = [name for name, column in self.data.items() if same_outcomes(column, truth)]
        return sorted(found, key=lambda name: name != self.outcome.name)

    def stored_columns(self, data: pd.DataFrame) -> Collection[Hashable]:
        return () if self.built is None else self.candidate.model.columns(data)

    def study_state(self, archive: Archive, *, with_rows: bool) -> State:
        return fit_state(self, (self.sample, dict(self.stats)), archive, with_rows)

    def policy_state(self, archive: Archive) -> State:
        inputs = {name: x.values for name, x in self.predictor().requirements.inputs.items()}
        training = TrainingRecord.of(self.outcome, inputs)
        return self.study_state(archive, with_rows=False) | training.state()

    def predictor(
        self, new_groups: Collection[str] = (), drawn: Collection[str] = ()
    ) -> ProcessPredictor:
        """The graph from draws and new inputs to the outcome's distribution, built once.

        ``drawn`` names the observed predictors that some new rows lack.
        """
        names, point = (frozenset(new_groups), frozenset(drawn)), self.sample.theta[0]
        parts = self.density, point, *names, self.arrays, self.data, self.by_place
        return self.remember(("predictor", names), lambda: ProcessPredictor(*parts))

    def predict_from_inputs(
        self,
        frame: pd.DataFrame,
        predictor: Predictor,
        inputs: Mapping[str, Floats],
        numbers: Mapping[str, tuple[Floats, TrainingRange]],
        findings: Findings = (),
    ) -> Predictive:
        """The predictive of encoded rows. ``numbers`` are checked against their training ranges."""
        component, of_latents = predictor.component(
            self.name, self.sample, inputs, frame.index, prediction_seed(self), self.sampling
        )
        seen = self._are_training_rows(predictor, inputs, frame)
        shares = self.remember("class shares", self.outcome.class_shares)
        return model_predictive(
            self, component, frame, numbers, of_latents + findings, seen, shares
        )

    def _posterior(self, sample: PosteriorSample, size: float) -> Any:
        return to_data_tree(self.density, sample, {}, size)["posterior"].to_dataset()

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
        old = ((name, x.values[rows]) for name, x in needed.items())
        return all(
            x.shape == inputs[name].shape and np.allclose(x, inputs[name], equal_nan=True)
            for name, x in old
        )

"""Fit a Bambi model or bring it back from a file, and the adapter that results."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Never, Self

import numpy as np
import pandas as pd

from workbench.backends.bambi.case_weights import CaseWeightedDensity
from workbench.backends.candidate import is_bambi_model
from workbench.backends.columns.reader import recoding_findings
from workbench.backends.columns.row_matching import MatchedRows
from workbench.backends.columns.sources import outcome_sources
from workbench.backends.pymc.catalogue_fit import CatalogueFit
from workbench.backends.pymc.fitted import PyMCFit
from workbench.backends.pymc.loading import FitLoader
from workbench.backends.pymc.model import PyMCModel, SamplingJob
from workbench.backends.pymc.sampling.sampler import SamplerOutput
from workbench.backends.pymc.training_rows import outcome_column
from workbench.backends.supplied_code import NO_DATA, mismatch, users_code
from workbench.core.errors import WorkbenchError, listing, name_model
from workbench.core.findings import Finding, attribute_to, gather
from workbench.core.parameters import ParameterNames
from workbench.core.state import Archive, State
from workbench.predictive.new_rows import NewData
from workbench.predictive.predictive import Predictive
from workbench.predictive.recodings import RecodedOutcome


class BambiFit(CatalogueFit):
    """A Bambi model with its draws. ``built`` is a ``BuiltBambiModel``."""

    built: Any

    @classmethod
    def of(cls, fit: PyMCFit) -> Self:
        """The adapter of what the PyMC backend made of a ``BambiRecipe``."""
        found = cls(**fit.init_fields())
        if fit.candidate.transform and len(names := found.built.response.outcome.names) == 1:
            found.outcome = replace(fit.outcome, name=names.pop())
        if (kind := found.built.response.kind) == "weighted":
            found.density = CaseWeightedDensity(fit.density.graph, fit.density.declarations)
        if kind == "truncated":
            message = (
                f"Predictions are of {fit.outcome.name!r} as it is recorded, so they lie within "
                "its bounds. Bambi's own predict leaves the bounds out."
            )
            note = Finding("truncated-outcome", "note", message, fit.name)
            found.findings = gather(fit.findings, [note])
        return found

    def for_worker(self) -> Self:
        return replace(super().for_worker(), built=None)

    @property
    def recoded_outcome(self) -> RecodedOutcome | None:
        """Known where the formula or the user's function recodes one column, as ``log(y)`` does."""
        return self.remember("recoded", self._find_recoding)

    @property
    def idata(self) -> Any:
        """With the groups on the last axis, where Bambi's own ``predict`` looks for them."""
        tree = super().idata
        posterior = tree["posterior"].to_dataset()
        groups = [dim for dim in posterior.dims if dim.endswith("__factor_dim")]
        tree["posterior"].dataset = posterior.transpose(..., *groups)
        return tree

    def predict(self, new: NewData) -> Predictive:
        found, recoded = super().predict(new), self.recoded_outcome
        note = attribute_to(self.name, recoding_findings((), recoded))
        if self.built.response.kind == "weighted":
            found = replace(found, components=(replace(found.components[0], condition=_no_given),))
        return replace(found, recoded=recoded, findings=gather(found.findings, note))

    def read_outcomes(self, frame: pd.DataFrame) -> pd.Series:
        found = super().read_outcomes(frame)
        if self.outcome.classes is not None:  # A Candidate may name them.
            return found.map(dict(zip(self.built.classes, self.outcome.classes, strict=True)))
        return np.exp(found) if self.candidate.transform == "log" else found

    def parameter_names(self) -> ParameterNames:
        from workbench.backends.bambi.parameter_names import bambi_names

        posterior = self.first_draw[self.tabled_variables()]
        return bambi_names(self.built, posterior, self.candidate.transform == "log")

    def tabled_variables(self) -> list[str]:
        """As Bambi reports them: without what is sampled only in place of another variable."""
        auxiliary, tabled = self.built.auxiliary, super().tabled_variables()
        order = dict.fromkeys(auxiliary.get(name, name) for name in self.built.model.named_vars)
        return [name for name in order if name in tabled and name not in auxiliary]

    def study_state(self, archive: Archive, *, with_rows: bool) -> State:
        recipe = self.candidate.model
        kind = "bambi function" if recipe.from_function else "bambi"
        columns = None if recipe.from_function else list(recipe.training.own)
        state = super().study_state(archive, with_rows=with_rows)
        return state | {"written_as": kind, "formula_columns": columns}

    def _find_recoding(self) -> RecodedOutcome | None:
        columns: list[Hashable] = list(self.built.response.outcome.names)
        if self.frame is None or len(columns) != 1 or not self.outcome.is_scalar:
            return None
        own = outcome_column(self.density.likelihood)
        own = replace(own, label=columns[0], is_code=self.outcome.classes is not None)
        training = self.built.training
        traced = [name for name in training.added if name in training.recodings]
        raw = self.frame.drop(columns=traced, errors="ignore")
        match = MatchedRows(raw, np.arange(len(raw)))
        return outcome_sources(self.outcome, own, raw, match, reads_column=True)[1]


def _no_given(*rows: Any) -> Never:
    raise WorkbenchError(
        "Given rows have no weights, so a weighted response can't learn from them. Add them to "
        "the training rows, and fit again."
    )


class BambiJob(SamplingJob):
    """The ``FitJob`` of a Bambi model. A worker gets the density alone, and needs no Bambi."""

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return SamplingJob, (replace(self.model.for_worker(), built=None),)

    def finish(self, result: SamplerOutput) -> BambiFit:
        return BambiFit.of(super().finish(result))

    def adopt(self, posterior: Any) -> PyMCFit:
        from workbench.backends.bambi.draws import as_sampled

        built: Any = self.model.built
        return super().adopt(as_sampled(built, posterior))


def bambi_job(model: PyMCModel, made: Any, data: Any, seed: int) -> BambiJob:
    """``made`` is the candidate's Bambi model."""
    from workbench.backends.bambi.recipe import BambiRecipe

    candidate = model.candidate
    recipe = BambiRecipe(made, data, from_function=made is not candidate.model)
    model = replace(model, candidate=replace(candidate, model=recipe))
    job = BambiJob(model.prepare(recipe.training.frame, seed))
    built: Any = job.model.built
    if candidate.classes is not None and built.classes != tuple(range(len(built.classes))):
        raise WorkbenchError(
            f"Its classes are already {listing(built.classes)}. Leave classes out."
        )
    return job


def load_bambi_fit(loader: FitLoader, state: State, in_policy: bool) -> BambiFit:
    """The fit, once the model that was handed back is shown to compute what the saved one did."""
    name, data = state["name"], loader.data
    made = given = loader.supplied[name].model
    with name_model(name), users_code():
        if callable(given):
            if data is None:
                raise WorkbenchError(NO_DATA)
            made = given(data.copy() if isinstance(data, pd.DataFrame) else data)
        elif in_policy:  # Any data were handed back for another model's sake.
            data = None
        if not is_bambi_model(made):
            raise mismatch("That was a Bambi model.")
        from workbench.backends.bambi.recipe import BambiRecipe

        recipe = BambiRecipe(made, data, from_function=made is not given)
    supplied = {name: replace(loader.supplied[name], model=recipe)}
    return BambiFit.of(replace(loader, supplied=supplied, data=recipe.training.frame).load(state))

"""The adapter of a ``pm.Model`` that the user wrote."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from workbench.backends.columns.reader import recoding_findings, with_ranges
from workbench.backends.columns.sources import ColumnSources, encode_outcome, outcome_sources
from workbench.backends.pymc.fitted import PyMCFit
from workbench.backends.pymc.gaussian_processes.predictor import or_by_place
from workbench.backends.pymc.predict.ignored_inputs import find_held_fixed
from workbench.backends.pymc.predict.model_inputs import ModelInputs
from workbench.backends.pymc.program_state import program_state, with_program
from workbench.backends.pymc.rebuild.inputs import FunctionInputs
from workbench.backends.pymc.saved_inputs import saved_inputs, with_new_groups
from workbench.backends.pymc.series.fitted import Forecasting
from workbench.backends.pymc.training_rows import outcome_column
from workbench.backends.standalone.predictor import in_users_words
from workbench.core.errors import WorkbenchError
from workbench.core.findings import gather
from workbench.core.model import Description
from workbench.core.state import Archive, State, encode_value
from workbench.predictive.new_rows import NewData, as_frame
from workbench.predictive.predictive import Predictive
from workbench.predictive.recodings import RecodedOutcome
from workbench.programs.storage import NotStorable


@dataclass(eq=False, kw_only=True)
class HandWrittenFit(PyMCFit, Forecasting):
    """A ``pm.Model`` of the user's own. New rows fill its ``pm.Data`` inputs.

    Attributes:
        saved_sources: For a loaded policy, how the inputs were made from the training frame.
        saved_outcome: Likewise, how the outcome was.
    """

    saved_sources: ColumnSources | None = None
    saved_outcome: RecodedOutcome | None = None

    @property
    def inputs(self) -> ModelInputs:
        return self.remember("inputs", self._read_inputs)

    @property
    def recoded_outcome(self) -> RecodedOutcome | None:
        return self.saved_outcome or self._outcome_sources()[1]

    def input_names(self) -> tuple[set[str], set[str]]:
        return self.inputs.names, set(map(str, self.inputs.indexes))

    def declared_inputs(self) -> set[str]:
        columns = self.raw_frame.columns if self.raw_frame is not None and self.arrays else ()
        return {*(x.name for x in self.density.graph.model.data_vars), *map(str, columns)}

    def predict(self, new: NewData, new_groups: Collection[str] = ()) -> Predictive:
        twin = self._by_place

        def by_place() -> Predictive:
            return twin.predict_rows(new, [x for x in new_groups if x in twin.inputs.indexes])

        return or_by_place(lambda: self.predict_rows(new, new_groups), by_place, twin.predictor)

    def predict_rows(self, new: NewData, new_groups: Collection[str]) -> Predictive:
        return in_users_words(self.inputs.reword, lambda: self._predict(new, new_groups))

    def _predict(self, new: NewData, new_groups: Collection[str]) -> Predictive:
        frame, sources, recoded = as_frame(new), self.inputs.sources, self.recoded_outcome
        predictor, inputs = self.inputs.read(new, frame, new_groups)
        unread = [label for label in frame if label not in sources.used]
        held = find_held_fixed(self.density, predictor.requirements, unread, self.raw_frame, inputs)
        findings = gather(
            held.check(frame),
            recoding_findings(() if isinstance(new, Mapping) else sources.unverified, recoded),
        )
        found = self.predict_from_inputs(
            frame, predictor, inputs, with_ranges(inputs, self.inputs.ranges), findings
        )
        return replace(found, recoded=recoded)

    def outcome_columns(self) -> list[Hashable]:
        own = self.outcome.name
        # A column of the outcome's name that differed from it in training is on another scale.
        unverified = self.raw_frame is None or own not in self.raw_frame
        trusted = [own] * (unverified and not self.density.declarations.transform)
        return self._outcome_sources()[0] + trusted

    def policy_state(self, archive: Archive) -> State:
        if self.only_forecasts():
            return self.study_state(archive, with_rows=False) | {"only_forecasts": True}
        return super().policy_state(archive) | {
            "columns": self.inputs.sources.state(),
            "recoded_outcome": encode_outcome(self.recoded_outcome),
            **with_program(self.name, archive, self._program_state),
        }

    def describe(self) -> Description:
        return Description(self.density.graph.model.str_repr())

    @property
    def _by_place(self) -> "HandWrittenFit":
        return self.remember("by place", lambda: replace(self, by_place=True))

    def _program_state(self, archive: Archive) -> State:
        self.predictor().check_storable(self.sample)
        with suppress(WorkbenchError):
            if self.predictor().indexes and self._by_place.predictor().has_places:
                raise NotStorable("its Gaussian process places rows by their inputs")
        predictor, refusals = with_new_groups(self.inputs, self.sample)
        inputs, frame = saved_inputs(self.inputs, self.declared_inputs()), self.raw_frame
        numbers = () if frame is None else frame.select_dtypes(["number", "bool"])
        labels = {*inputs.declared, *numbers} - inputs.sources.used
        needs = predictor.requirements
        held = find_held_fixed(self.density, needs, labels, frame, inputs.constants)
        return program_state(self, predictor, self.sample, archive) | {
            "inputs": inputs.state(),
            "held_fixed": held.state(len(self.outcome.index)),
            "refusals": refusals,
            "outcome_columns": encode_value(tuple(self.outcome_columns())),
        }

    def _read_inputs(self) -> ModelInputs:
        parts = self.predictor, self.raw_frame, self.match, self.saved_sources
        if self.function is None or self.raw_frame is None:
            return ModelInputs(*parts)
        outcomes, recoded = self._outcome_sources()
        outcomes = outcomes + ([recoded.recoding.column] if recoded else [])
        likelihood = self.density.likelihood
        return FunctionInputs(*parts, self.function, likelihood, outcomes or [self.outcome.name])

    def _outcome_sources(self) -> tuple[list[Hashable], RecodedOutcome | None]:
        likelihood, raw = self.density.likelihood, self.raw_frame
        if raw is None or likelihood.joint or not self.outcome.is_scalar:
            return [], None
        own = replace(outcome_column(likelihood), is_code=self.outcome.classes is not None)
        return self.remember("outcome", lambda: outcome_sources(self.outcome, own, raw, self.match))


class BartFit(HandWrittenFit):
    """A model with trees. Their prior has no density, so all that needs one is left out."""

    refit = None  # type: ignore[assignment]  # This takes away ``HasDensity``.
    limitation = "has trees, whose prior has no density. Compare it by cross-validation."

    def for_refits(self) -> HandWrittenFit:
        return self.remember("refits", lambda: HandWrittenFit(**self.init_fields()))

"""The adapter of a model that encodes new rows by itself, as the catalogue's do."""

import pandas as pd

from workbench.backends.pymc.fitted import PyMCFit
from workbench.backends.pymc.predict.predictor import Predictor
from workbench.backends.pymc.program_state import program_state, with_program
from workbench.backends.pymc.series.fitted import Forecasting
from workbench.core.model import Description
from workbench.core.parameters import ParameterNames
from workbench.core.state import Archive, State
from workbench.predictive.new_rows import NewData, as_frame
from workbench.predictive.predictive import Predictive
from workbench_models.recipes import BuiltModel


class CatalogueFit(PyMCFit, Forecasting):
    """A model of the catalogue, which encodes new rows and finds their new groups by itself."""

    built: BuiltModel

    def predict(self, new: NewData) -> Predictive:
        frame = as_frame(new)
        rows = self.built.encode(frame)
        return self.predict_from_inputs(
            frame, self.predictor(rows.new_groups), rows.inputs, rows.numbers, rows.findings
        )

    def read_outcomes(self, frame: pd.DataFrame) -> pd.Series:
        return self.built.observed(frame)

    def policy_state(self, archive: Archive) -> State:
        state = super().policy_state(archive)
        if "state" not in state:  # It is Bambi's, or a user's own recipe, which is code.
            return state
        return state | with_program(
            self.name, archive, lambda to: program_state(self, self.widest, self.sample, to)
        )

    @property
    def widest(self) -> Predictor:
        """The predictor that takes new groups of every index."""
        return self.predictor(self.built.group_indices)

    def describe(self) -> Description:
        view = self.built.view()
        meaning = [part for part in view.parts if isinstance(part, str)]
        return Description(view.title, meaning, self.built.priors())

    def parameter_names(self) -> ParameterNames:
        return self.built.parameter_names(is_logged=self.candidate.transform == "log")

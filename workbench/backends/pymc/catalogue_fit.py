"""The adapter of a model that encodes new rows by itself, as the catalogue's do."""

import pandas as pd

from workbench.backends.pymc.fitted import PyMCFit
from workbench.backends.pymc.series.fitted import Forecasting
from workbench.core.model import Description
from workbench.core.parameters import ParameterNames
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

    def describe(self) -> Description:
        view = self.built.view()
        meaning = [part for part in view.parts if isinstance(part, str)]
        return Description(view.title, meaning, self.built.priors())

    def parameter_names(self) -> ParameterNames:
        return self.built.parameter_names(is_logged=self.candidate.transform == "log")

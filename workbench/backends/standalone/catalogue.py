"""A catalogue model in a loaded policy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from workbench.backends.standalone.fit import StandaloneFit
from workbench.core.arrays import Floats
from workbench.core.density import PosteriorSample
from workbench.core.parameters import ParameterNames
from workbench.core.state import Archive, State
from workbench.predictive.blocks import Conditioned
from workbench.predictive.new_rows import NewData, as_frame
from workbench.predictive.predictive import Predictive
from workbench_models.recipes import BuiltModel


@dataclass(eq=False, kw_only=True)
class RowlessFit(StandaloneFit):
    """It encodes rows and predicts without PyMC, which loads only when something else is asked.

    Attributes:
        built: What the model learnt from the training rows.
        rebuild: Gives the ``CatalogueFit``, on made-up rows. No ability that reads them is offered.
    """

    built: BuiltModel
    rebuild: Callable[[], Any]
    limitation = (
        "comes from a saved policy, which holds no training rows, so it can only predict. To "
        "score or compare it, save and load its study."
    )

    def predict(self, new: NewData) -> Predictive:
        frame = as_frame(new)
        encoded = self.built.encode(frame)

        def condition(*given: Any) -> Conditioned:
            found: Conditioned = self._fit.predict(frame).components[0].condition(*given)
            return found

        rows = self.rows_to_predict(encoded.inputs, frame.index)
        return self.predict_rows(frame, rows, encoded.numbers, encoded.findings, condition)

    def read_outcomes(self, frame: pd.DataFrame) -> pd.Series:
        return self.built.observed(frame)

    @property
    def sample(self) -> PosteriorSample:
        found: PosteriorSample = self._fit.sample
        return found

    def top_level_log_prior(self) -> dict[str, Floats]:
        return dict(self._fit.top_level_log_prior())

    @property
    def idata(self) -> Any:
        whole = self._fit.idata
        return whole.drop_nodes(set(whole.children) - {"posterior", "sample_stats"})

    @property
    def divergences(self) -> int:
        return int(self._fit.divergences)

    def summarise(self) -> pd.DataFrame:
        return self._fit.summarise()

    def parameter_names(self) -> ParameterNames:
        found: ParameterNames = self._fit.parameter_names()
        return found

    def diagnose(self) -> dict[str, float]:
        return dict(self._fit.diagnose())

    def policy_state(self, archive: Archive) -> State:
        return dict(self._fit.policy_state(archive)) | self.training.state()

    @property
    def _fit(self) -> Any:
        return self.remember("rebuilt", self.rebuild)

"""A PyMC model with its data: all that is known of it before it is sampled."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from workbench.backends.candidate import Candidate
from workbench.backends.columns.row_matching import MatchedRows
from workbench.backends.pymc.density.outcome import observed_rows
from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.graph.array_inputs import array_names
from workbench.backends.pymc.priors.mass import ModelPrior
from workbench.backends.pymc.sampling.nuts import SamplerSettings
from workbench.core.arrays import Floats
from workbench.core.model import Adapter
from workbench_models.recipes import BuiltModel


@dataclass(eq=False, kw_only=True)
class PreparedModel(Adapter):
    """A model whose graph has been read into a density.

    Attributes:
        candidate: The model and options as the user gave them.
        model: The ``pm.Model`` that the user sees. The density has a private copy.
        raw_frame: The frame that a hand-written model was fitted with, whatever became of its rows.
        match: Its rows in the order of the model's, where they could be found.
        built: What a catalogue model learnt from the training rows.
        function: The user's function, to be called again on a frame like ``raw_frame``.
    """

    candidate: Candidate
    model: Any
    density: ModelDensity
    sampling: SamplerSettings
    raw_frame: pd.DataFrame | None = None
    match: MatchedRows | None = None
    built: BuiltModel | None = None
    function: Callable[[pd.DataFrame], Any] | None = None

    def init_fields(self) -> dict[str, Any]:
        """Its fields by name, from which to make another kind of adapter."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.init}

    def for_worker(self) -> Self:
        """The same without the user's own objects, which a worker doesn't need and may not take."""
        nothing = Candidate(None)
        return replace(
            self, candidate=nothing, model=None, raw_frame=None, match=None, function=None
        )

    @cached_property
    def arrays(self) -> dict[Any, str]:
        """The names of the built-in arrays that new rows can replace. Only a function's can be."""
        return {} if self.function is None else array_names(self.density.graph.model)

    @cached_property
    def data(self) -> pd.DataFrame | None:
        """The user's frame in the outcome's order, or else the model's own inputs."""
        return observed_rows(self.density.likelihood, self.frame, self.outcome.index)

    def prior(self, draws: Floats | None, shared: Collection[str], seed: int) -> ModelPrior:
        """``draws`` are points of the posterior. With None, the sampler's start stands in."""
        points = self.density.graph.start[None] if draws is None else draws
        return ModelPrior(self.density, points, shared, seed)

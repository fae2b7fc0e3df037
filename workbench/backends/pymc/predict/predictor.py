"""A fitted model's conditional distribution on new rows, a block of rows at a time."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace

from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.graph.batched_function import BatchedFunction
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.backends.pymc.graph.numpy_program import numpy_program
from workbench.backends.pymc.predict.given.update import GivenRowsUpdate
from workbench.backends.pymc.predict.new_latents import NewLatentSampler
from workbench.backends.pymc.predict.new_row_graph import NewRowSelector
from workbench.backends.pymc.predict.observed_inputs import ObservedInput, observed_inputs
from workbench.backends.pymc.predict.requirements import GroupIndex, Requirements
from workbench.backends.pymc.sampling.nuts import SamplerSettings
from workbench.backends.standalone.new_groups import IndexForm, KnownEffects
from workbench.backends.standalone.predictor import BoundPredictor, RowsToPredict
from workbench.backends.standalone.storage import program_store
from workbench.core.arrays import Floats, Ints
from workbench.core.density import PosteriorSample
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Findings
from workbench.core.state import Archive
from workbench.parallel.graph_lock import GRAPH_LOCK
from workbench.predictive.blocks import ModelComponent
from workbench.programs.chunks import BoundProgram, bind
from workbench.programs.points import Step
from workbench.programs.storage import NotStorable

# For some rows: the values of the latents and new latents, and those of ``Predictor.fixed``.
type Arguments = Callable[[Ints], tuple[list[Floats], list[Floats]]]


class Predictor:
    """The graphs that take posterior draws and new inputs to the outcome's distribution.

    Attributes:
        requirements: What those graphs read.
        indexes: The names of the inputs that index groups.
        fixed: The variables for the rows, and for each input.
    """

    selector: Callable[..., NewRowSelector] = NewRowSelector

    def __init__(
        self,
        density: ModelDensity,
        point: Floats,
        new_groups: frozenset[str],
        drawn: frozenset[str] = frozenset(),
        arrays: Mapping[Any, str] | None = None,
    ) -> None:
        self._graph = graph = density.graph
        whole, [target] = density.outcome_distribution(), density.likelihood.targets
        if target.lags:
            raise WorkbenchError(
                f"{target.name!r} is one series, whose next values depend on its earlier ones. "
                "Call forecast(steps) in place of predict."
            )
        if whole.ndim and not density.selects_rows_exactly(point):
            raise WorkbenchError(
                f"The density of {target.name!r} reads data that are not among its parameters, so "
                "it can't be moved to new rows. Pass them to the distribution as pm.Data."
            )
        with GRAPH_LOCK:
            self.requirements = needs = Requirements()
            rows = self.selector(
                graph, pt.lvector("rows"), needs, new_groups, target.kept, None, drawn, arrays
            )
            self._reader = density.distribution_reader(rows)
            self.fixed = [rows.rows, *(x.new for x in needs.inputs.values())]
            varying = [*graph.values, *(x.value for x in needs.new_latents), *needs.supplied]
            outputs = self._reader.parameters
            self._parameters = BatchedFunction(varying, self.fixed, outputs, graph.data_values)
            self._latents = NewLatentSampler(density, needs, self.fixed, outputs, point)
        self._latest: tuple[PosteriorSample, BoundPredictor] | None = None
        self._update = partial(GivenRowsUpdate, density, rows, self._latents)
        self.indexes = frozenset(name for lookup in needs.lookups for name in lookup.names)
        observed = {name: x.observed for name, x in needs.inputs.items() if x.observed}
        _check_drawn(graph, observed, drawn)
        # Drawing an observed predictor may need further indexes.
        if (unused := sorted(new_groups - self.indexes)) and not observed:
            raise WorkbenchError(
                f"new_groups names {listing(unused)}, which the model doesn't use as an index. "
                f"Its indexes are {listing(sorted(self.indexes)) or 'none'}."
            )

    def component(
        self,
        name: str,
        sample: PosteriorSample,
        inputs: Mapping[str, Floats],
        index: pd.Index,
        seed: int,
        sampling: SamplerSettings | None = None,
        known: KnownEffects | None = None,
        *,
        supply: Callable[[Arguments, Ints], list[Floats]] = lambda arguments, rows: [],
    ) -> tuple[ModelComponent, Findings]:
        """This model's part of a ``Predictive``, and any doubts about the latents that it draws.

        ``inputs`` holds each input, rows first. ``sampling`` and ``known`` serve ``given=``.
        """
        rows = RowsToPredict(self.bound(sample), inputs, index, seed, known)

        def arguments(block: Ints) -> tuple[list[Floats], list[Floats]]:
            return [*self._graph.split(sample.theta), *rows.latents(block)], rows.fixed(block)

        again = partial(self.component, name, inputs=inputs, index=index, seed=seed)
        update = self._update(sample, rows.fixed, rows.groups, len(index), again, sampling, seed)
        return rows.component(name, partial(supply, arguments), update)

    def bound(self, sample: PosteriorSample) -> BoundPredictor:
        """The predictor under some draws. That of the latest is kept."""
        if (latest := self._latest) is None or latest[0] is not sample:
            values = self._graph.split(sample.theta)
            with GRAPH_LOCK:
                lookups = {x: self._index_program(x) for x in self.requirements.lookups}
            self._latest = latest = (
                sample,
                BoundPredictor(
                    axes={name: x.axis for name, x in self.requirements.inputs.items()},
                    lookups=dict[IndexForm, Step](lookups.items()),
                    latents=self._latents.samplers(values),
                    latent_findings=self._latents.findings,
                    parameters=self._parameters.bind(*values),
                    distribution=self._reader.read,
                    draws=len(sample.theta),
                    r_eff=sample.r_eff,
                    first_draw=sample.theta[0],
                ),
            )
        return latest[1]

    def standalone(self, sample: PosteriorSample) -> BoundPredictor:
        """The same, with nothing of PyMC's in it. Raises ``NotStorable`` where that can't be."""
        needs = self.requirements
        if needs.supplied:
            raise NotStorable("its Gaussian process needs the training rows")
        if observed := [name for name, x in needs.inputs.items() if x.observed]:
            raise NotStorable(f"it draws any missing values of {listing(observed)}")
        bound = self.bound(sample)
        # Only a draw shows what shapes a latent's prior.
        RowsToPredict(bound, self.made_up_row(), pd.RangeIndex(1), 0).draw_new_groups()
        return replace(bound, latents=self._latents.standalone(self._graph.split(sample.theta)))

    def check_storable(self, sample: PosteriorSample) -> None:
        """Raise ``NotStorable`` unless a file can hold it, with none of the training rows."""
        own, store = self.standalone(sample), program_store(Archive(), "")
        try:
            store.encode(own.distribution)
        except NotStorable:
            raise NotStorable("its likelihood is not one of the usual ones") from None
        rows = {len(x.values) for x in self.requirements.inputs.values()} - {1}
        if own.draws in rows:  # An axis of draws would look like one of rows.
            own = self.standalone(replace(sample, chains=sample.theta[None, 1:]))
        store.encode([own.parameters, *own.lookups.values(), *own.latents.values()])
        groups = {x.size for x in own.lookups}  # Each row may be a group, with draws of its effect.
        for shape in map(np.shape, store.archive.arrays.values()):
            if (rows - groups if shape[:1] == (own.draws,) else rows).intersection(shape):
                raise NotStorable("it holds an array as long as the training rows")

    def made_up_row(self) -> dict[str, Floats]:
        """The inputs of one row: their means, and the first group of each index."""
        inputs = {name: x.values for name, x in self.requirements.inputs.items()}
        row = {name: x.min(0) if name in self.indexes else x.mean(0) for name, x in inputs.items()}
        return {name: np.array([row[name]], x.dtype) for name, x in inputs.items()}

    def _index_program(self, lookup: GroupIndex) -> BoundProgram:
        """From ``fixed`` to each row's group."""
        index = lookup.index
        for latent in self.requirements.new_latents:
            if needed := self.requirements.inputs.get(latent.name):  # Its draws are in range.
                least = pt.full_like(needed.new, np.nanmin(needed.values), latent.value.dtype)
                index = graph_replace(index, {latent.value: least}, strict=False)
        data = self._graph.data_values
        return bind(numpy_program([*self.fixed, *data], [index]), (), data.values())


def _check_drawn(
    graph: ModelGraph, observed: Mapping[str, ObservedInput], drawn: frozenset[str]
) -> None:
    """Refuse to draw a predictor from its prior where the row has another that tells of it."""
    variables = observed_inputs(graph) if drawn else {}
    for name, child in observed.items():
        parents = {variables[x].name for x in ancestors([child.distribution]) if x in variables}
        if odd := [x for x in drawn if x in observed and observed[x].name in parents]:
            raise WorkbenchError(
                f"The input {listing(odd)} is missing in some rows, and a draw of it would ignore "
                f"what {name!r} tells of it. Fill it in, or leave those rows out.",
                missing=odd,
            )

"""A fitted model's conditional distribution on new rows, a block of rows at a time."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import ancestors

from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.distribution.conditional import InvalidRows
from workbench.backends.pymc.graph.batched_function import BatchedFunction
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.backends.pymc.graph.numpy_program import evaluate
from workbench.backends.pymc.predict.given.update import GivenRowsUpdate
from workbench.backends.pymc.predict.new_latents import KnownEffects, NewLatentSampler
from workbench.backends.pymc.predict.new_row_graph import NewRowSelector
from workbench.backends.pymc.predict.observed_inputs import ObservedInput, observed_inputs
from workbench.backends.pymc.predict.requirements import Requirements
from workbench.backends.pymc.sampling.nuts import SamplerSettings
from workbench.core.arrays import Floats, Ints
from workbench.core.density import PosteriorSample
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Findings
from workbench.parallel.graph_lock import GRAPH_LOCK
from workbench.predictive.blocks import ModelComponent, ModelDraws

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
            self._fixed = self.fixed = [rows.rows, *(x.new for x in needs.inputs.values())]
            varying = [*graph.values, *(x.value for x in needs.new_latents), *needs.supplied]
            outputs = self._reader.parameters
            self._parameters = BatchedFunction(varying, self._fixed, outputs, graph.data_values)
            self._latents = NewLatentSampler(density, needs, self._fixed, outputs, point)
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
        values, draws = self._graph.split(sample.theta), len(sample.theta)

        def fixed(rows: Ints) -> list[Floats]:
            needed = self.requirements.inputs.items()
            return [rows, *(np.moveaxis(inputs[key][rows], 0, x.axis) for key, x in needed)]

        groups = self._group_codes(fixed(np.arange(len(index))), index)
        draw_new_latents = partial(self._latents.draw, values, fixed, groups, seed, known=known)

        def arguments(rows: Ints) -> tuple[list[Floats], list[Floats]]:
            return [*values, *draw_new_latents(rows)], fixed(rows)

        def predict_block(rows: Ints) -> ModelDraws:
            latents, own = arguments(rows)
            parameters = self._parameters(*latents, *supply(arguments, rows), *own)
            try:
                return ModelDraws(self._reader(parameters, (draws, len(rows))))
            except InvalidRows as error:
                labels = index[rows[np.broadcast_to(error.rows, len(rows))]]
                raise WorkbenchError(
                    f"{name!r} has no prediction for row {listing(labels)}: {error}. Use a link "
                    "that keeps it in range, or leave such rows out."
                ) from None

        findings = self._latents.check(draw_new_latents, groups)
        again = partial(self.component, name, inputs=inputs, index=index, seed=seed)
        update = self._update(sample, fixed, groups, len(index), again, sampling, seed)
        parts = name, draws, predict_block, sample.r_eff
        first = sample.theta[0].tobytes()
        return ModelComponent(*parts, ordered=True, condition=update, posterior=first), findings

    def _group_codes(self, fixed: list[Floats], index: pd.Index) -> dict[Any, Ints]:
        """Each index's group in each row, checked, as NumPy would read −1 as the last."""
        groups, data = {}, self._graph.data_values | dict(zip(self._fixed, fixed, strict=True))
        for latent in self.requirements.new_latents:
            if needed := self.requirements.inputs.get(latent.name):  # Its draws are in range.
                data[latent.value] = np.full_like(data[needed.new], np.nanmin(needed.values))
        for lookup in self.requirements.lookups:
            codes = np.broadcast_to(evaluate([lookup.index], data)[0], len(index))
            unseen = lookup.is_new(codes)
            if unseen.any() and not lookup.allows_new:
                raise WorkbenchError(
                    f"{listing(lookup.names)} gives the index {codes[unseen][0]} in row "
                    f"{listing(index[unseen])}, but the model has only 0 to {lookup.size - 1}. If "
                    f"these are new groups, say so with new_groups={list(lookup.names)}."
                )
            groups[lookup] = codes
        return groups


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

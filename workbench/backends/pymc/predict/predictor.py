"""A fitted model's conditional distribution on new rows, a block of rows at a time."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import ancestors

from workbench.backends.pymc.density.conditional import InvalidRows
from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.graph.batched_function import BatchedFunction
from workbench.backends.pymc.graph.model_graph import ModelGraph, rng_inputs
from workbench.backends.pymc.graph.numpy_program import NumpyProgram, evaluate
from workbench.backends.pymc.graph.numpy_rules import BatchedRng
from workbench.backends.pymc.predict.new_row_graph import NewLatent, NewRowSelector, Requirements
from workbench.backends.pymc.predict.observed_inputs import ObservedInput, observed_inputs
from workbench.backends.pymc.predict.population import Population
from workbench.core.arrays import Floats, Ints, Rng
from workbench.core.density import PosteriorSample
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Findings, gather
from workbench.core.seeds import rng_for
from workbench.parallel.graph_lock import GRAPH_LOCK
from workbench.predictive.blocks import ModelComponent, ModelDraws

_PROBED_VALUES = 30  # A budget of time, for the values at which a reshaped prior is tried.


class Predictor:
    """The graphs that take posterior draws and new inputs to the outcome's distribution.

    Attributes:
        requirements: What those graphs read.
        indexes: The names of the inputs that index groups.
    """

    def __init__(
        self,
        density: ModelDensity,
        point: Floats,
        new_groups: frozenset[str],
        drawn: frozenset[str] = frozenset(),
    ) -> None:
        self._density, self._point, self._graph = density, point, density.graph
        self._populations: dict[NewLatent, Population] = {}
        graph = density.graph
        whole, [target] = density.outcome_distribution(), density.likelihood.targets
        if target.lags:
            raise WorkbenchError(
                f"{target.name!r} is one series, whose next values depend on its earlier ones. To "
                "forecast, write it as a regression on lagged values held in pm.Data."
            )
        if whole.ndim and not density.selects_rows_exactly(point):
            raise WorkbenchError(
                f"The density of {target.name!r} reads data that are not among its parameters, so "
                "it can't be moved to new rows. Pass them to the distribution as pm.Data."
            )
        with GRAPH_LOCK:
            self.requirements = needs = Requirements()
            rows = NewRowSelector(
                graph, pt.lvector("rows"), needs, new_groups, target.kept, drawn=drawn
            )
            self._reader = density.distribution_reader(rows)
            self._fixed = [rows.rows, *(x.new for x in needs.inputs.values())]
            varying = [*graph.values, *(x.value for x in needs.new_latents)]
            outputs = self._reader.parameters
            self._parameters = BatchedFunction(varying, self._fixed, outputs, graph.data_values)
            self._samplers = [self._sampler(i) for i in range(len(needs.new_latents))]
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
    ) -> tuple[ModelComponent, Findings]:
        """This model's part of a ``Predictive``, and any doubts about the latents that it draws.

        ``inputs`` holds each input, rows first.
        """
        values, draws = self._graph.split(sample.theta), len(sample.theta)

        def fixed(rows: Ints) -> list[Floats]:
            needed = self.requirements.inputs.items()
            return [rows, *(np.moveaxis(inputs[key][rows], 0, x.axis) for key, x in needed)]

        groups = self._group_codes(fixed(np.arange(len(index))), index)

        samplers = dict(zip(self.requirements.new_latents, self._samplers, strict=True))
        populations: dict[NewLatent, Population] = {}

        def draw(latent: NewLatent, row: Ints, earlier: list[Floats], key: int) -> Floats:
            def proposer(rng: Rng) -> Callable[[], Floats]:
                given = (*values, *earlier, *fixed(row))
                return partial(samplers[latent], BatchedRng(rng, draws), *given)

            if latent not in populations:
                populations[latent] = self._population(latent, proposer(rng_for(seed, "probe")))
            # Seeded by group, so that a new group is the same in every row and block.
            rng = rng_for(seed, latent.name, key)
            return populations[latent].draw(proposer(rng), values, rng)

        def draw_new_latents(rows: Ints) -> list[Floats]:
            drawn: dict[NewLatent, Floats] = {}
            for latent in samplers:
                lookup, axis = latent.lookup, latent.axis + 1
                keys = rows if lookup is None else groups[lookup][rows]
                new = (
                    np.arange(len(rows)) if lookup is None else np.flatnonzero(lookup.is_new(keys))
                )
                _, first, inverse = np.unique(keys[new], return_index=True, return_inverse=True)
                # The first column is for the training groups, and is never read.
                columns = [np.zeros((draws, *latent.shape), latent.value.dtype)]
                for i in new[first]:
                    earlier = [x.take([i], parent.axis + 1) for parent, x in drawn.items()]
                    columns.append(draw(latent, rows[[i]], earlier, int(keys[i])))
                order = np.zeros(len(rows), int)
                order[new] = 1 + inverse
                drawn[latent] = np.concatenate(columns, axis).take(order, axis)
            return list(drawn.values())

        def predict_block(rows: Ints) -> ModelDraws:
            parameters = self._parameters(*values, *draw_new_latents(rows), *fixed(rows))
            try:
                return ModelDraws(self._reader(parameters, (draws, len(rows))))
            except InvalidRows as error:
                labels = index[rows[np.broadcast_to(error.rows, len(rows))]]
                raise WorkbenchError(
                    f"{name!r} has no prediction for row {listing(labels)}: {error}. Use a link "
                    "that keeps it in range, or leave such rows out."
                ) from None

        # A new group of each index is drawn now, so that a refusal or a doubt comes at once.
        if samplers:
            draw_new_latents(
                np.unique([0, *(x.is_new(codes).argmax() for x, codes in groups.items())])
            )
        findings = gather(*(population.findings for population in populations.values()))
        return ModelComponent(name, draws, predict_block, sample.r_eff, ordered=True), findings

    def _population(self, latent: NewLatent, propose: Callable[[], Floats]) -> Population:
        if latent not in self._populations:
            try:
                proposals = propose()[:_PROBED_VALUES]
            except NotImplementedError:
                raise WorkbenchError(
                    f"The prior of {latent.name!r} can't be drawn from, as it is improper or has "
                    "only a logp, so it has no value for a new group or row. Give it a proper "
                    "prior, or its CustomDist a random= function."
                ) from None
            needs, outputs = self.requirements, self._reader.parameters
            self._populations[latent] = Population(
                self._density, latent, needs, outputs, self._point, proposals
            )
        return self._populations[latent]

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

    def _sampler(self, position: int) -> Callable[..., Floats]:
        """Draws a new latent, given a generator, the draws, earlier new latents and the inputs."""
        graph, (*earlier, latent) = self._graph, self.requirements.new_latents[: position + 1]
        rngs = rng_inputs([latent.distribution])
        varying = [*rngs, *graph.values, *(x.value for x in earlier)]
        inputs = [*varying, *self._fixed, *graph.data_values]
        program = NumpyProgram(inputs, [latent.distribution], len(varying))
        return lambda rng, *rest: program(*[rng] * len(rngs), *rest, *graph.data_values.values())[0]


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
                f"what {name!r} tells of it. Fill it in, or leave those rows out."
            )

"""Draw the latents of new rows and new groups."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.graph.model_graph import rng_inputs
from workbench.backends.pymc.graph.numpy_program import numpy_program
from workbench.backends.pymc.predict.population import Population
from workbench.backends.pymc.predict.requirements import NewLatent, Requirements
from workbench.backends.standalone.new_groups import (
    GroupCodes,
    LatentForm,
    LatentSampler,
    draw_by_program,
    draw_latents,
)
from workbench.core.arrays import Floats, Ints, Rng
from workbench.core.errors import WorkbenchError
from workbench.core.findings import Findings
from workbench.programs.chunks import bind
from workbench.programs.points import BatchedRng
from workbench.programs.program import Program
from workbench.programs.storage import NotStorable

_PROBED_VALUES = 30  # A ceiling on time, for the values at which a reshaped prior is tried.


class NewLatentSampler:
    """Draws each of ``needs.new_latents``, given the posterior draws and the graphs ``fixed``.

    ``outputs`` are the prediction's graphs, and ``point`` is any draw of the posterior.
    """

    def __init__(
        self,
        density: ModelDensity,
        needs: Requirements,
        fixed: Sequence[Any],
        outputs: Sequence[Any],
        point: Floats,
    ) -> None:
        self._graph = graph = density.graph
        self._population_of = partial(Population, density, needs, outputs, point)
        self._populations: dict[NewLatent, Population] = {}
        self._programs: dict[NewLatent, tuple[Program, int]] = {}
        for latent in needs.new_latents:
            rngs = rng_inputs([latent.distribution])
            varying = [*rngs, *graph.values, *(earlier.value for earlier in self._programs)]
            inputs = [*varying, *fixed, *graph.data_values]
            program = numpy_program(inputs, [latent.distribution], len(varying))
            self._programs[latent] = program, len(rngs)

    def draw(
        self,
        values: list[Floats],
        fixed: Callable[[Ints], list[Floats]],
        groups: GroupCodes,
        seed: int,
        rows: Ints,
    ) -> list[Floats]:
        """Each latent in some rows. ``fixed`` gives those graphs' values in any rows."""
        return draw_latents(self.samplers(values), len(values[0]), fixed, groups, seed, rows)

    def samplers(self, values: list[Floats]) -> dict[LatentForm, LatentSampler]:
        """The sampler of each latent, under some posterior draws."""
        return {latent: partial(self._draw_one, latent, values) for latent in self._programs}

    def standalone(self, values: list[Floats]) -> dict[LatentForm, LatentSampler]:
        """The same as programs alone, once each has been drawn from."""
        found: dict[LatentForm, LatentSampler] = {}
        for latent, (program, rngs) in self._programs.items():
            if not self.is_as_declared(latent):
                raise NotStorable(
                    f"a Potential or a transform reshapes the prior of {latent.name!r}"
                )
            bound = bind(program, values, self._graph.data_values.values(), start=rngs)
            found[latent] = partial(draw_by_program, program=bound, rngs=rngs, draws=len(values[0]))
        return found

    def findings(self, latent: Any) -> Findings:
        """Any doubts about a latent's population, once it has been drawn from."""
        return self._populations[latent].findings

    def is_as_declared(self, latent: NewLatent) -> bool:
        """Whether the latent's own distribution is its whole prior, wherever it has been drawn."""
        return latent not in self._populations or self._populations[latent].is_as_declared

    def _draw_one(self, latent: NewLatent, values: list[Floats], rng: Rng, *row: Floats) -> Floats:
        propose = partial(self._propose, latent, [*values, *row])
        return self._population(latent, propose).draw(propose, values, rng)

    def _propose(self, latent: NewLatent, given: list[Floats], rng: Rng) -> Floats:
        """A draw from the latent's distribution as it was declared."""
        (program, rngs), source = self._programs[latent], BatchedRng(rng, len(given[0]))
        try:
            return np.asarray(
                program(*[source] * rngs, *given, *self._graph.data_values.values())[0]
            )
        except NotImplementedError:
            raise WorkbenchError(
                f"The prior of {latent.name!r} can't be drawn from, as it is improper or has only "
                "a logp, so it has no value for a new group or row. Give it a proper prior, or its "
                "CustomDist a random= function."
            ) from None

    def _population(self, latent: NewLatent, propose: Callable[[Rng], Floats]) -> Population:
        if latent not in self._populations:
            proposals = propose(np.random.default_rng(0))[:_PROBED_VALUES]
            self._populations[latent] = self._population_of(latent, proposals)
        return self._populations[latent]

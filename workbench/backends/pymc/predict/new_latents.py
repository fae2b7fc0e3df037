"""Draw the latents of new rows and new groups."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.graph.model_graph import rng_inputs
from workbench.backends.pymc.graph.numpy_program import numpy_program
from workbench.backends.pymc.predict.population import Population
from workbench.backends.pymc.predict.requirements import GroupIndex, NewLatent, Requirements
from workbench.core.arrays import Floats, Ints, Rng
from workbench.core.errors import WorkbenchError
from workbench.core.findings import Findings, gather
from workbench.core.seeds import rng_for
from workbench.programs.points import BatchedRng
from workbench.programs.program import Program

_PROBED_VALUES = 30  # A ceiling on time, for the values at which a reshaped prior is tried.

type GroupCodes = Mapping[GroupIndex, Ints]
type KnownEffects = Mapping[tuple[str, int], Floats]  # Draws, by a latent's name and a new group.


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
        known: KnownEffects | None = None,
    ) -> list[Floats]:
        """Each latent in some rows. ``fixed`` gives those graphs' values in any rows.

        ``known`` holds the effects of the new groups that given rows have told of.
        """
        drawn: dict[NewLatent, Floats] = {}
        for latent in self._programs:
            lookup, axis, keys, new = latent.lookup, latent.axis + 1, rows, np.arange(len(rows))
            if lookup is not None:
                keys = groups[lookup][rows]
                new = new[lookup.is_new(keys)]
            _, first, inverse = np.unique(keys[new], return_index=True, return_inverse=True)
            # The first column is for the training groups, and is never read.
            columns = [np.zeros((len(values[0]), *latent.shape), latent.value.dtype)]
            for i in new[first]:
                if known and lookup and (latent.name, int(keys[i])) in known:
                    columns.append(known[latent.name, int(keys[i])])
                    continue
                earlier = [x.take([i], parent.axis + 1) for parent, x in drawn.items()]
                propose = partial(self._propose, latent, [*values, *earlier, *fixed(rows[[i]])])
                # Seeded by group, so that a new group is the same in every row and block.
                rng = rng_for(seed, latent.name, int(keys[i]))
                columns.append(self._population(latent, propose).draw(propose, values, rng))
            order = np.zeros(len(rows), int)
            order[new] = 1 + inverse
            drawn[latent] = np.concatenate(columns, axis).take(order, axis)
        return list(drawn.values())

    def check(self, draw: Callable[[Ints], list[Floats]], groups: GroupCodes) -> Findings:
        """Draw one new group of each index, so that a refusal or a doubt comes at once."""
        new = {lookup: lookup.is_new(codes) for lookup, codes in groups.items()}
        draw(np.unique([0, *(flags.argmax() for flags in new.values())]))
        needed = (x for x in self._programs if x.lookup is None or new[x.lookup].any())
        return gather(*(self._populations[latent].findings for latent in needed))

    def is_as_declared(self, latent: NewLatent) -> bool:
        """Whether the latent's own distribution is its whole prior, wherever it has been drawn."""
        return latent not in self._populations or self._populations[latent].is_as_declared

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

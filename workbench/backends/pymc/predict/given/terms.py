"""The log density of given rows, as a function of the posterior draw and of their new effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.graph.elementwise import to_double
from workbench.backends.pymc.predict.given.graphs import GivenRowGraphs
from workbench.backends.pymc.predict.new_latents import NewLatentSampler
from workbench.backends.pymc.predict.new_row_graph import NewRowSelector
from workbench.backends.standalone.new_groups import GroupCodes, KnownEffects
from workbench.core.arrays import Floats, Ints
from workbench.parallel.graph_lock import GRAPH_LOCK


@dataclass(frozen=True, eq=False)
class GivenRowTerms:
    """The ``EffectTerms`` of the last rows of a prediction.

    Attributes:
        values: The posterior draws of each of the model's variables.
        inputs: Gives the inputs of any of the prediction's rows, whose groups are ``groups``.
        first: The position of the first given row. The methods count rows from there.
        y: The given rows' outcomes, as numbers or classes' codes.
        sides: The side of ``y`` on which each lies.
    """

    density: ModelDensity
    selector: NewRowSelector
    sampler: NewLatentSampler
    values: Sequence[Floats]
    inputs: Callable[[Ints], list[Floats]]
    groups: GroupCodes
    first: int
    y: Floats
    sides: Ints

    @cached_property
    def is_smooth(self) -> bool:
        latents = self.selector.requirements.new_latents
        return all("float" in x.value.dtype and self.sampler.is_as_declared(x) for x in latents)

    @cached_property
    def graphs(self) -> GivenRowGraphs:
        censored = bool(self.sides.any())
        with GRAPH_LOCK:
            return GivenRowGraphs(self.density, self.selector, self.is_smooth, censored)

    @cached_property
    def units(self) -> Ints:
        """An effect is one element of one latent, in one group or row."""
        latents, rows = self.selector.requirements.new_latents, np.arange(len(self.y))
        names = [latent.name for latent in latents]
        units = np.full((len(rows), sum(map(prod, self._shapes))), -1)
        keys = np.zeros((*units.shape, 3), int)
        for latent, span in zip(latents, self._spans, strict=True):
            codes = rows if latent.lookup is None else self.groups[latent.lookup][self.first :]
            units[:, span] += (latent.lookup is None) or latent.lookup.is_new(codes)[:, None]
            parts = names.index(latent.name), codes[:, None], np.arange(span.stop - span.start)
            keys[:, span] = np.stack(np.broadcast_arrays(*parts), axis=-1)
        units[units == 0] = np.unique(keys[units == 0], axis=0, return_inverse=True)[1]
        return units

    @cached_property
    def shared(self) -> dict[tuple[str, int], tuple[int, int]]:
        """Each new effect that the new rows read too: by name and group, its latent and a row."""
        latents, found = self.selector.requirements.new_latents, {}
        read = {
            (latent.name, int(code))
            for latent in latents
            if latent.lookup
            for code in np.unique(self.groups[latent.lookup][: self.first])
            if latent.lookup.is_new(code)
        }
        for i, latent in enumerate(latents):
            for row, code in enumerate(
                self.groups[latent.lookup][self.first :] if latent.lookup else ()
            ):
                if (latent.name, int(code)) in read:
                    found[latent.name, int(code)] = i, row
        return found

    @cached_property
    def wanted(self) -> Ints:
        """The effects from which those are worked out."""
        units = self.units[[row for _, row in self.shared.values()]]
        return np.unique(units[units >= 0])

    def log_terms(self, draws: Ints, rows: Ints, effects: Floats) -> tuple[Floats, Floats]:
        varying = [*(x[draws] for x in self.values), *self.split(effects)]
        prior, likelihood = self.graphs.log_terms(*varying, *self.fixed(rows))
        likelihood = np.where(np.isnan(likelihood), -np.inf, likelihood)
        shape = effects.shape[:2]
        return np.broadcast_to(prior, shape), np.broadcast_to(likelihood, shape)

    def draw(self, draws: Ints, rows: Ints, seed: int) -> Floats:
        parts = [x.reshape(*x.shape[:2], -1) for x in self._draw_each(draws, rows, seed)]
        joined = np.concatenate([np.empty((len(draws), len(rows), 0)), *parts], axis=2)
        # A draw that rounds to the end of its range is moved just inside. e⁷⁰⁰ is still finite.
        return np.asarray(np.nan_to_num(joined, posinf=700, neginf=-700))

    def known_effects(self, values: Sequence[Floats], wanted: Floats) -> KnownEffects:
        """The ``shared`` effects on their own scale, from draws of the ``wanted`` ones."""
        latents, found = self.selector.requirements.new_latents, {}
        for key, (i, row) in self.shared.items():
            units = self.units[[row]]
            effects = self.split(wanted[:, np.searchsorted(self.wanted, units)] * (units >= 0))
            inputs = self.inputs(np.array([self.first + row]))
            value = self.graphs.constrain(*values, *effects, *inputs)[i]
            found[key] = value.reshape(len(wanted), *latents[i].shape)
        return found

    def fixed(self, rows: Ints) -> list[Any]:
        """The values of the graphs' ``fixed`` inputs."""
        return [*self.inputs(self.first + rows), self.y[rows], self.sides[rows], self._holds[rows]]

    def split(self, effects: Any) -> list[Any]:
        """Cut draws × rows × coordinates, in an array or a graph, into the graphs' ``effects``."""
        latents, parts = self.selector.requirements.new_latents, []
        for latent, span, shape in zip(latents, self._spans, self._shapes, strict=True):
            part = effects[:, :, span].reshape((effects.shape[0], effects.shape[1], *shape))
            order = list(range(2, part.ndim))
            order.insert(latent.axis, 1)
            parts.append(part.transpose(0, *order).astype(to_double(latent.value.dtype)))
        return parts

    def _draw_each(self, draws: Ints, rows: Ints, seed: int) -> list[Floats]:
        values, rows = [x[draws] for x in self.values], self.first + rows
        drawn = self.sampler.draw(values, self.inputs, self.groups, seed, rows)
        effects = self.graphs.unconstrain(*values, *drawn, *self.inputs(rows))
        pairs = zip(self.selector.requirements.new_latents, effects, strict=True)
        return [np.moveaxis(x, latent.axis + 1, 1) for latent, x in pairs]

    @cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        """The shape of each latent's effects in one row."""
        return [x.shape[2:] for x in self._draw_each(np.arange(1), np.arange(1), 0)]

    @cached_property
    def _spans(self) -> list[slice]:
        ends = np.cumsum([0, *map(prod, self._shapes)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def _holds(self) -> Any:
        """Rows × latents: whether the row is the first with that effect, and so holds its prior."""
        units = self.units[:, [span.start for span in self._spans]]
        holds = np.zeros(units.shape, bool)
        holds.flat[np.unique(units, return_index=True)[1]] = True
        return holds & (units >= 0)

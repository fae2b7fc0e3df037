"""Group indexes, and the latents that are drawn for a new group or for each new row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.core.arrays import Floats, Ints, Rng
from workbench.core.seeds import rng_for
from workbench.programs.chunks import BoundProgram
from workbench.programs.points import BatchedRng


@dataclass(frozen=True, eq=False)
class IndexForm:
    """An index into ``size`` groups, computed from the inputs ``names``.

    ``allows_new`` says whether a value out of range is a new group, or a mistake.
    """

    names: tuple[str, ...]
    size: int
    allows_new: bool

    def is_new(self, codes: Any) -> Any:
        """Which of some values, or of a graph's, are out of range."""
        return (codes < 0) | (codes >= self.size)


@dataclass(frozen=True, eq=False)
class LatentForm:
    """A latent that is drawn from its prior for each new row, or each new group.

    Attributes:
        axis: The axis along which the rows lie.
        shape: The shape of its value in one row.
        lookup: The index of its groups, or None if it has a value for each row.
    """

    name: str
    axis: int
    shape: tuple[int, ...]
    dtype: str
    lookup: IndexForm | None


type GroupCodes = Mapping[IndexForm, Ints]
type KnownEffects = Mapping[tuple[str, int], Floats]  # Draws, by a latent's name and a new group.
# From a generator, one row's earlier latents and its inputs, to a value for each posterior draw.
type LatentSampler = Callable[..., Floats]


def draw_latents(
    samplers: Mapping[LatentForm, LatentSampler],
    draws: int,
    fixed: Callable[[Ints], list[Floats]],
    groups: GroupCodes,
    seed: int,
    rows: Ints,
    known: KnownEffects | None = None,
) -> list[Floats]:
    """Each latent in some rows. ``fixed`` gives the inputs of any rows.

    ``known`` holds the effects of the new groups that given rows have told of.
    """
    drawn: dict[LatentForm, Floats] = {}
    for latent, sampler in samplers.items():
        lookup, axis, keys, new = latent.lookup, latent.axis + 1, rows, np.arange(len(rows))
        if lookup is not None:
            keys = groups[lookup][rows]
            new = new[lookup.is_new(keys)]
        # The first column is for the training groups, and is never read.
        columns = [np.zeros((draws, *latent.shape), latent.dtype)]
        if not len(new):
            size = *columns[0].shape[:axis], len(rows), *columns[0].shape[axis + 1 :]
            drawn[latent] = np.broadcast_to(columns[0], size)
            continue
        _, first, inverse = np.unique(keys[new], return_index=True, return_inverse=True)
        for i in new[first]:
            if known and lookup and (latent.name, int(keys[i])) in known:
                columns.append(known[latent.name, int(keys[i])])
                continue
            earlier = [x.take([i], parent.axis + 1) for parent, x in drawn.items()]
            # Seeded by group, so that a new group is the same in every row and block.
            rng = rng_for(seed, latent.name, int(keys[i]))
            columns.append(sampler(rng, *earlier, *fixed(rows[[i]])))
        order = np.zeros(len(rows), int)
        order[new] = 1 + inverse
        drawn[latent] = np.concatenate(columns, axis).take(order, axis)
    return list(drawn.values())


def draw_by_program(rng: Rng, *row: Floats, program: BoundProgram, rngs: int, draws: int) -> Floats:
    """A ``LatentSampler``. The program takes so many generators, and then the row."""
    return np.asarray(program.program(*program.known, *[BatchedRng(rng, draws)] * rngs, *row)[0])

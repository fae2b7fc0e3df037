"""How a predictive is stored: as models that can each be evaluated on a block of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.core.law import Law


@dataclass(frozen=True, eq=False)
class Draws:
    """One model's law on a block of rows.

    ``weights`` (draws × rows, each column summing to 1) is None for equal weights.
    """

    law: Law
    weights: Floats | None = None

    def average(self, values: Floats) -> Floats:
        """The posterior mean of ``values``, which is draws × rows × anything."""
        if self.weights is None:
            return np.asarray(values.mean(axis=0))
        weights = self.weights.reshape(self.weights.shape + (1,) * (values.ndim - 2))
        return np.asarray((weights * np.where(weights > 0, values, 0)).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Component:
    """One model of a predictive.

    ``evaluate`` takes row positions, is safe to call from several threads, and gives the same
    answer each time. It only ever gets rows that share a label in ``partition``: rows of one
    fold, say, which share their draws. ``efficiency`` is the effective share of the draws.
    """

    name: str
    draws: int
    evaluate: Callable[[Ints], Draws]
    efficiency: float = 1.0
    partition: Ints | None = None


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of a predictive: each component's draws, and its share (components × rows)."""

    rows: Ints
    parts: tuple[Draws, ...]
    shares: Floats

    def average(self, given_draw: Callable[[Any], Floats]) -> Floats:
        """The mean over models and draws of a function of the law: rows × anything."""
        by_model = np.stack([part.average(given_draw(part.law)) for part in self.parts])
        return Draws(self.parts[0].law, self.shares).average(by_model)

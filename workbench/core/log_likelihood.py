"""A pointwise log-likelihood that is read in blocks, so that the whole matrix need not exist."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats, Ints
from workbench.core.density import PosteriorSample, WeightedDensity

# Enough rows for a steady median of their effective sizes, and few enough to cost nothing.
_PROBED_ROWS = 12
_SHORTEST_CHAIN = 8  # ArviZ needs four draws in each half of a chain.
_BEYOND_CHANCE = 4  # Standard errors of the correlation between neighbouring independent draws.


@dataclass(frozen=True, eq=False)
class LogLikelihood:
    """A pointwise log-likelihood, draws × rows, of which ``read`` gives some rows at a time."""

    read: Callable[[slice], Floats]
    draws: int
    index: pd.Index
    chains: int = 0
    """How many chains lie end to end in the draws, or 0 if that is unknown."""
    read_first: Callable[[slice, int], Floats] | None = None
    """Gives so many of the first draws, where that is quicker than reading them all."""

    @classmethod
    def from_density(
        cls, density: WeightedDensity, sample: PosteriorSample, index: pd.Index
    ) -> "LogLikelihood":
        """The log-likelihood of a density's rows at its posterior draws."""
        theta, rows = sample.theta, np.arange(density.rows)

        def read(span: slice, draws: int | None = None) -> Floats:
            return density.pointwise(theta[:draws], rows[span])

        return cls(read, len(theta), index, len(sample.chains), read)

    def first(self, rows: slice, draws: int) -> Floats:
        """Some rows under so many of the first draws."""
        return self.read_first(rows, draws) if self.read_first else self.read(rows)[:draws]

    @cached_property
    def probe(self) -> Floats:
        """The likelihood of a few evenly spaced rows, for diagnostics: rows × chains × draws.

        Each is scaled to a maximum of 1. Rows that are constant or not finite are left out.
        """
        chains = max(self.chains, 1)
        if self.draws < _SHORTEST_CHAIN * chains or self.index.empty:
            return np.empty(0)
        rows: Ints = np.unique(np.linspace(0, len(self.index) - 1, _PROBED_ROWS).astype(int))
        logs = np.stack([self.read(slice(row, row + 1))[:, 0] for row in rows], dtype=float)
        logs = logs[np.isfinite(logs).all(axis=1)]
        values: Floats = np.exp(logs - logs.max(axis=1, keepdims=True))
        return values[np.ptp(values, axis=1) > 1e-9].reshape(-1, chains, self.draws // chains)

    def r_eff(self) -> float:
        """The relative efficiency: the probed rows' median ESS over the number of draws."""
        return self.efficiency_of(self.probe) if len(self.probe) else 1.0

    def efficiency_of(self, values: Floats) -> float:
        """The median relative efficiency of the means of some quantities × chains × draws.

        Draws that come without chains count as independent, unless neighbours are plainly alike.
        """
        if values.shape[-1] < _SHORTEST_CHAIN or not np.ptp(values, axis=(1, 2)).all():
            return 1.0
        z = (values - values.mean((1, 2), keepdims=True)) / values.std((1, 2), keepdims=True)
        alike = np.median((z[..., 1:] * z[..., :-1]).mean(axis=(1, 2)))
        if not self.chains and alike < _BEYOND_CHANCE / np.sqrt(z[0].size):
            return 1.0
        from arviz_stats.base import array_stats

        return float(np.median(array_stats.ess(z, method="mean")) / z[0].size)

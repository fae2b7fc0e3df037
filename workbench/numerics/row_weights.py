"""Weights that make a sample's rows stand for another population."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class RowWeights:
    """How much each row counts in a mean.

    Attributes:
        values: A weight for each row, with a mean of 1. A single 1 stands for equal weights.
        strata: Each row's stratum, coded 0, 1, …, if the weights give each stratum a known share
            (post-stratification). Differences between strata then add nothing to the error.
    """

    values: Floats
    strata: Ints | None = None

    @property
    def equal(self) -> bool:
        """Whether every row counts once."""
        return len(self.values) == 1

    def apply(self, values: Any) -> Floats:
        """Each row's value times its weight. A row of weight 0 gives 0, even if it is infinite."""
        if self.equal:
            return np.asarray(values)
        return np.asarray(self.values * np.where(self.values > 0, values, 0))

    def mean(self, values: Any) -> float:
        """The weighted mean."""
        return float(np.mean(self.apply(values)))

    def centre(self, values: Floats) -> Floats | float:
        """What each row's deviation is taken from: its stratum's mean, or else the overall one."""
        if self.strata is None:
            return self.mean(values)
        sizes = np.bincount(self.strata).clip(1)
        return np.asarray((np.bincount(self.strata, values) / sizes)[self.strata])

    def influence(self, terms: Floats) -> Floats:
        """Each row's influence on a weighted statistic, from that of a row of weight 1."""
        if self.strata is None:
            return self.apply(terms)
        rows, sizes = len(terms), np.bincount(self.strata)[self.strata]
        # Each stratum's mean costs a degree of freedom, where ``terms`` allow for one in all.
        correction = np.sqrt(sizes / np.maximum(sizes - 1, 1) * (rows - 1) / rows)
        return self.apply((terms - self.centre(terms)) * correction)

    def in_other_stratum(self) -> Floats:
        """The largest weight that each row could have had with another outcome."""
        heaviest = self.values == self.values.max()
        if self.strata is None or np.ptp(self.strata[heaviest]) or heaviest.all():
            return np.array([self.values.max()])
        return np.asarray(np.where(heaviest, self.values[~heaviest].max(), self.values.max()))

    def take(self, positions: Ints) -> "RowWeights":
        """The weights of all the rows, in another order."""
        if self.equal:
            return self
        strata = None if self.strata is None else self.strata[positions]
        return replace(self, values=self.values[positions], strata=strata)


EQUAL_WEIGHTS = RowWeights(np.ones(1))

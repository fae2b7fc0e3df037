"""The outcome's distribution given each posterior draw, for a block of rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from workbench.core.arrays import Floats, Rng


@dataclass(frozen=True, eq=False)
class ClassLaw:
    """Class probabilities, draws × rows × classes."""

    probabilities: Floats


class NumberLaw(ABC):
    """A numeric outcome. Every result is draws × rows; ``y`` broadcasts against that."""

    @property
    @abstractmethod
    def support(self) -> Literal["continuous", "integer", "atoms"]:
        """``"atoms"`` is a law known only by simulated values, which has no density."""

    @abstractmethod
    def log_density(self, y: Floats) -> Floats:
        """The log density, or the log mass of a count."""

    @abstractmethod
    def cdf(self, y: Floats) -> Floats:
        """P(Y ≤ y)."""

    @abstractmethod
    def mean(self) -> Floats:
        """NaN or infinite where the tails are too heavy to have one."""

    @abstractmethod
    def variance(self) -> Floats:
        """Infinite where the tails are too heavy to have one."""

    @abstractmethod
    def sample(self, rng: Rng) -> Floats:
        """One outcome for each draw and row."""


type Law = ClassLaw | NumberLaw

"""What evaluation needs of a loss and of some decisions, which it may not import."""

from collections.abc import Hashable, Sequence
from typing import Protocol, runtime_checkable

import pandas as pd

from workbench.core.findings import Findings
from workbench.core.predictive import Predictive


@runtime_checkable
class CostTable(Protocol):
    def _matrix(self, classes: Sequence[Hashable]) -> pd.DataFrame:
        """The costs, actions × classes."""


@runtime_checkable
class Decided(Protocol):
    @property
    def table(self) -> pd.DataFrame:
        """By row: the ``action``, and whether it ``abstained``."""

    @property
    def findings(self) -> Findings: ...

    @property
    def _predictive(self) -> Predictive: ...

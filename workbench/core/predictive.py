"""The predictive distribution of each of some rows."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.blocks import Block, Component
from workbench.core.findings import Findings
from workbench.core.threads import in_threads, spans


@dataclass(frozen=True, eq=False, repr=False)
class Predictive:
    """A mixture over models and their posterior draws, evaluated a block of rows at a time.

    Attributes:
        index: The rows' labels.
        classes: The outcome's labels, or None where it is a number.
        origin: Whether the rows are new, were trained on, or were held out in turn.
        inputs: The rows as they were given, from which a loss can read costs.
        outside: Whether each row lies outside the training range.
        observed: The true outcomes (labels or numbers) of training and held-out rows.
        clusters: Codes of the groups that were held out together; errors are taken over them.
    """

    _components: tuple[Component, ...]
    index: pd.Index
    classes: tuple[Hashable, ...] | None = None
    findings: Findings = ()
    origin: Literal["new", "training", "held-out"] = "new"
    inputs: pd.DataFrame | None = None
    outside: Bools | None = None
    observed: pd.Series | None = None
    clusters: Ints | None = None
    _seed: int = 0
    # Components × rows, or components × 1. None for a single model.
    _shares: Floats | None = None

    def __len__(self) -> int:
        return len(self.index)

    def _by_row(self, work: Callable[[Block], Floats]) -> Floats:
        """Run ``work`` on every block, and put its results (rows × anything) in row order."""
        result = None
        for rows, values in in_threads(lambda r: (r, work(self._block(r))), self._row_blocks()):
            if result is None:
                result = np.empty((len(self), *values.shape[1:]), values.dtype)
            result[rows] = values
        assert result is not None
        return result

    def _block(self, rows: Ints) -> Block:
        shares = np.ones((1, 1)) if self._shares is None else self._shares
        shares = np.broadcast_to(shares, (len(self._components), len(self)))[:, rows]
        return Block(rows, tuple(c.evaluate(rows) for c in self._components), shares)

    def _row_blocks(self) -> Iterator[Ints]:
        labels = [c.partition for c in self._components if c.partition is not None]
        groups = [np.arange(len(self))]
        if labels:
            groups = list(pd.Series(groups[0]).groupby(labels).indices.values())
        cells = max(component.draws for component in self._components)
        for rows in groups:
            yield from (rows[span] for span in spans(len(rows), cells))

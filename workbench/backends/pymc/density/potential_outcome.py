"""The outcome of a likelihood whose rows are those of a Potential, and its rows of the frame."""

from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.backends.pymc.density.likelihood import Likelihood
from workbench.backends.pymc.density.potentials import columns_read
from workbench.core.outcome import Outcome, unknown_outcome


def potential_outcome(likelihood: Likelihood, frame: pd.DataFrame | None, side: str) -> Outcome:
    """The rows' labels. ``frame`` is what ``potential_frame`` gave."""
    index = pd.RangeIndex(likelihood.rows) if frame is None else frame.index
    name = " & ".join([*(target.name for target in likelihood.targets), *likelihood.potentials])
    return replace(unknown_outcome(index, frame is not None, name), side=side)


def potential_frame(likelihood: Likelihood, frame: pd.DataFrame) -> pd.DataFrame | None:
    """The user's frame in the order of the likelihood's rows, or None where that is unknown."""
    rows, observed = likelihood.potential_rows, likelihood.values()
    if rows is None or len(frame) != likelihood.rows:
        return None
    numbers = frame.select_dtypes(["number", "bool"]).to_numpy(float, na_value=np.nan).T
    if len(rows.sizes) == 1:
        varied = [x for x in numbers if 2 * np.unique(x).size > len(x)]
        read = list(columns_read(likelihood.graph, rows.terms, len(frame)))
        in_order, in_any_order = (
            any(np.array_equal(change(x), change(column)) for x in read for column in varied)
            for change in (np.asarray, np.sort)
        )
        return frame.copy(deep=False) if in_order or not in_any_order else None
    if len(rows.sizes) == 2 and observed.shape == rows.sizes[:1]:
        indicators = (x for _, x in frame.items() if x.nunique() == 2 and not x.hasnans)
        masks = [(x == value).to_numpy(bool) for x in indicators for value in x.unique()]
        for mask in [*masks, *(np.isin(column, observed) for column in numbers)]:
            if any(np.array_equal(column[mask], observed) for column in numbers):
                return frame.iloc[np.argsort(~mask, kind="stable")]
    return None

"""The outcome of a likelihood whose rows are those of a Potential, and its rows of the frame."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.pymc.density.likelihood import Likelihood
from workbench.backends.pymc.density.potential_density import OutcomeColumn
from workbench.backends.pymc.density.potentials import columns_read
from workbench.core.arrays import Floats
from workbench.core.outcome import Outcome, unknown_outcome


def potential_outcome(likelihood: Likelihood, frame: pd.DataFrame | None, side: str) -> Outcome:
    """The rows, with their values where those can be told. ``frame`` is ``potential_frame``'s."""
    index = pd.RangeIndex(likelihood.rows) if frame is None else frame.index
    name = " & ".join([*(target.name for target in likelihood.targets), *likelihood.potentials])
    stacked = likelihood.potential_rows is not None and len(likelihood.potential_rows.sizes) > 1
    outcome = replace(unknown_outcome(index, frame is not None, name), side=side, reordered=stacked)
    if (column := potential_column(likelihood, frame)) is None:
        return outcome
    values = np.concatenate([likelihood.values(), column.values])
    measure: Any = "density with point masses" if column.censored else "density"
    is_count = column.is_count and not any(
        x.y.dtype.startswith("float") for x in likelihood.targets
    )
    return replace(outcome, values=values, measure=("mass" if is_count else measure,))


def potential_column(likelihood: Likelihood, frame: pd.DataFrame | None) -> OutcomeColumn | None:
    """The outcome of the potential's rows, where just one column can be it.

    After an observed variable's rows, it must be the rest of that variable's column in the frame.
    """
    [columns, *more], observed = likelihood.potential_outcomes, likelihood.values()
    if more or likelihood.declarations.transform or observed.ndim > 1:
        return None
    numbers = _numbers(pd.DataFrame() if frame is None else frame)
    columns = [x for x in columns if likelihood.targets or x.censored < 1]
    if likelihood.targets or len(columns) > 1:
        columns = [
            x for x in columns if any(np.array_equal(np.r_[observed, x.values], y) for y in numbers)
        ]
    return columns[0] if len(columns) == 1 else None


def _numbers(frame: pd.DataFrame) -> Floats:
    return np.asarray(frame.select_dtypes(["number", "bool"]).to_numpy(float, na_value=np.nan).T)


def potential_frame(likelihood: Likelihood, frame: pd.DataFrame) -> pd.DataFrame | None:
    """The user's frame in the order of the likelihood's rows, or None where that is unknown."""
    rows, observed = likelihood.potential_rows, likelihood.values()
    if rows is None or len(frame) != likelihood.rows:
        return None
    numbers = _numbers(frame)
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
            if mask.sum() == len(observed) and any(
                np.allclose(x[mask], observed, 1e-9, 0) for x in numbers
            ):
                return frame.iloc[np.argsort(~mask, kind="stable")]
    return None

"""Given rows: read them, join them to other rows, and tell whether training had them already."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy import special

from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, Findings
from workbench.core.labels import as_pandas
from workbench.predictive.new_rows import NewData, as_frame, with_index_levels

_CHANCE_OF_REPEATS = 1e-3  # A judgement, of how often fresh rows may be taken for training rows.


@dataclass(frozen=True, eq=False)
class GivenRows:
    """Rows with outcomes, on which a prediction is to be conditioned.

    Attributes:
        data: A data frame, or a mapping as the user gave it.
        outcome_columns: Columns that are known to hold the outcome, beside a model's own.
    """

    data: NewData
    outcome_columns: Sequence[Hashable] = ()

    @classmethod
    def read(cls, given: Any, outcome_columns: Sequence[Hashable] = ()) -> "GivenRows | None":
        """None where there are no rows, as for a subject who has had no visit yet."""
        data = as_pandas(given)
        if isinstance(data, Mapping):
            empty = all(np.shape(values)[:1] == (0,) for values in data.values())
        elif data is None or isinstance(data, pd.DataFrame):
            empty = data is None or len(data) == 0
        else:
            raise WorkbenchError(
                "given is a data frame of rows with their outcomes, or a mapping from names to "
                f"values, not a {type(data).__name__}."
            )
        return None if empty else cls(data, outcome_columns)

    @property
    def frame(self) -> pd.DataFrame:
        """The rows as a data frame, with any named index levels as columns."""
        return with_index_levels(as_frame(self.data))

    def after(self, new: NewData) -> NewData:
        """The new rows and then these, with the columns that both have."""
        frames = as_frame(new), as_frame(self.data)
        if not (isinstance(new, Mapping) and isinstance(self.data, Mapping)):
            shared = frames[0].columns.isin(self.frame.columns)
            return join_frames(frames[0].loc[:, shared], frames[1])
        lengths = [len(frame) for frame in frames]
        return {
            name: _join_values([new[name], self.data[name]], lengths)
            for name in new
            if name in self.data
        }


def join_frames(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Both frames' rows, in the first's columns. Labels are kept, unless some would repeat."""
    if first.index.names != second.index.names:
        first, second = (with_index_levels(x).reset_index(drop=True) for x in (first, second))
    second = second.reindex(columns=first.columns)
    joined = pd.concat([first, second])
    for name, column in first.select_dtypes("category").items():
        more = pd.Index(second[name].dropna().unique().tolist()).difference(column.cat.categories)
        kind = column.cat.add_categories(more).dtype
        joined[name] = pd.Categorical([*column, *second[name]], dtype=kind)
    keep = joined.index.is_unique or any(joined.index.names)  # A named level may be an input.
    return joined if keep else joined.reset_index(drop=True)


def _join_values(parts: list[Any], lengths: list[int]) -> Any:
    parts = [x.toarray() if scipy.sparse.issparse(x) else as_pandas(x) for x in parts]
    if all(isinstance(x, pd.DataFrame) for x in parts):
        return pd.concat(parts, ignore_index=True)
    pairs = zip(parts, lengths, strict=True)
    return np.concatenate([np.broadcast_to(x, (rows, *np.shape(x)[1:])) for x, rows in pairs])


def repeated_row_findings(
    given: pd.DataFrame, y: pd.Series, training: pd.DataFrame, outcomes: pd.Series
) -> Findings:
    """Warn if more rows equal a training row than the repeats among those would explain."""
    columns = [
        name
        for name, column in training.items()
        if name in given and all(pd.api.types.is_hashable(x.iloc[0]) for x in (column, given[name]))
    ]
    if training.columns.has_duplicates:
        return ()

    def keys(rows: pd.DataFrame, outcome: pd.Series) -> pd.MultiIndex:
        # A recoded outcome is the same only to single precision.
        outcome = outcome.astype("float32") if outcome.dtype.kind == "f" else outcome
        return pd.MultiIndex.from_arrays([outcome, *(rows[name] for name in columns)])

    old, new = keys(training, outcomes), keys(given, y)
    repeats, chance = new.isin(old), old.duplicated(keep=False).mean()
    # That chance is itself an estimate, so its odds are tripled for a margin.
    chance = 3 * chance / (1 + 2 * chance)
    if special.bdtrc(repeats.sum() - 1, len(new), chance) > _CHANCE_OF_REPEATS:
        return ()
    count = plural(int(repeats.sum()), "given row is", "given rows are")
    return (counted_twice(f"{count} in the training data too: {listing(given.index[repeats])}"),)


def counted_twice(cause: str) -> Finding:
    """The warning of given rows that were trained on."""
    message = (
        f"{cause}. Such rows count twice, which makes the predictions too sure. Give only rows "
        "that the model hasn't seen."
    )
    return Finding("given-rows-repeated", "warning", message)

"""A Bambi model's own rows, and how they relate to the frame that ``wb.fit`` was given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from workbench.backends.columns.inference import ModelColumn
from workbench.backends.columns.row_matching import match_rows
from workbench.backends.columns.sources import ColumnSources
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, Findings
from workbench.core.outcome import same_outcomes
from workbench.predictive.new_rows import with_index_levels
from workbench.predictive.recodings import Recoding, time_kind
from workbench_models.formulas.columns import complete_columns, describe_rows, finite_numbers
from workbench_models.formulas.levels import as_label, level_codes


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The rows that a Bambi model was made with, less any that it dropped.

    Attributes:
        own: The columns that its formulas read, as Bambi has them.
        frame: The same rows as the user has them, with their labels and spare columns.
        recodings: How the user's function made some of ``own`` from the frame that it was given.
        altered: The columns of that frame that the function changed.
        added: The columns of ``own`` that the function added to it.
    """

    own: pd.DataFrame
    frame: pd.DataFrame
    findings: Findings = ()
    recodings: Mapping[str, Recoding] = field(default_factory=dict)
    altered: Sequence[str] = ()
    added: Sequence[str] = ()

    @classmethod
    def of_model(cls, model: Any, data: Any) -> Self:
        """For a model that came with its data. Any other ``data`` must be the same rows."""
        own, rows, findings = _kept_rows(model)
        if not isinstance(data, pd.DataFrame):
            return cls(own, rows, findings)
        shared = [name for name in own if name in data]
        if len(data) == len(model.data):
            complete = model.data[own.columns].notna().all(axis=1).to_numpy()
            if data.index.is_unique and data.index.symmetric_difference(model.data.index).empty:
                # The labels pair the rows, unless one of the frames was numbered afresh.
                labelled = data.loc[model.data.index]
                if all(_are_same(own[name], labelled[name][complete]) for name in shared):
                    data = labelled
            data = data[complete]
        if len(data) != len(own):
            cause = f"it has {plural(len(own), 'row')}, and they have {len(data):,}"
        elif not shared:
            cause = f"they have none of its columns {listing(own)}"
        elif odd := [name for name in shared if not _are_same(own[name], data[name])]:
            cause = f"they differ in the column {listing(odd)}"
        else:
            return cls(own, _with_columns(data, own), findings)
        raise WorkbenchError(
            f"A Bambi model holds its own data, and those given here are others: {cause}. To fit "
            "it to these, give a function: lambda data: bmb.Model(formula, data)."
        )

    @classmethod
    def of_function(cls, model: Any, data: Any) -> Self:
        """For a model that a function made, perhaps of selected rows and recoded columns."""
        own, rows, findings = _kept_rows(model)
        if not isinstance(data, pd.DataFrame):
            return cls(own, rows, findings)
        if data.index.is_unique and own.index.isin(data.index).all():
            labelled = data.loc[own.index]
            if all(name in data and _are_same(own[name], labelled[name]) for name in own):
                return cls(own, labelled, findings)
        columns = {name: _as_numbers(own[name]) for name in own}
        outcome, *inputs = columns.values()
        match, data = match_rows(outcome, inputs, data), with_index_levels(data)
        if match is None:
            altered = [x for x in own if x in data and not _are_among(own[x], data[x])]
        else:
            # Filling in gaps alters nothing, as new rows with gaps are refused.
            seen = {x: match.table[x].notna().to_numpy() for x in own if x in match.table}
            altered = [x for x, i in seen.items() if not _are_same(own[x][i], match.table[x][i])]
        added = [name for name in own if name not in data]
        made = {(name, 0): columns[name] for name in altered + added}
        found = ColumnSources.infer(made, data, match).inputs if match is not None else {}
        recodings = {name: ways[0] for (name, _), ways in found.items() if len(ways) == 1}
        if match is not None and match.positions is not None:
            rows = _with_columns(data.iloc[match.positions], own)
        return cls(own, rows, findings, recodings, altered, added)

    def read(self, new: pd.DataFrame, name: str) -> pd.Series:
        """One of the model's columns in new rows. It may have no missing value."""
        if name in self.altered or (name in self.added and name not in new):
            return self._recode(new, name)
        return complete_columns(new, [name])[name]

    def read_alike(self, new: pd.DataFrame, name: str) -> pd.Series:
        """The same, with the training rows' type of number, and their spelling of each label."""
        column, old = self.read(new, name), self.own[name]
        if is_numeric_dtype(old):
            plain = isinstance(column.dtype, np.dtype) and is_numeric_dtype(column)
            return column if plain else pd.Series(finite_numbers(column), column.index, name=name)
        if time_kind(old):
            return column
        known = old.drop_duplicates()
        codes = level_codes([as_label(x) for x in known], column)
        labels = known.iloc[codes.clip(max=len(known) - 1)].set_axis(column.index)
        if (unseen := codes >= len(known)).any():
            return labels.astype(object).mask(unseen, column.astype(object))
        return labels

    def _recode(self, new: pd.DataFrame, name: str) -> pd.Series:
        cure = "Write the step in the formula, or take it in the frame before wb.fit."
        if (recoding := self.recodings.get(name)) is None:
            raise WorkbenchError(
                f"Its function {'made' if name in self.added else 'changed'} the column {name!r} "
                f"in a way that the training rows don't reveal, so new rows can't be recoded "
                f"alike. {cure}"
            )
        source = str(recoding.column)
        values = recoding(complete_columns(new, [source])[source])
        if (unknown := ~np.isfinite(values)).any():
            raise WorkbenchError(
                f"Its function made {name!r} from the column {source!r}, and the training rows "
                f"don't show what it makes of {describe_rows(new.index[unknown])}. {cure}"
            )
        if not is_numeric_dtype(old := self.own[name]):
            values = old.drop_duplicates().array[values.round().astype(int)]
        return pd.Series(values, new.index, name=name)


def _kept_rows(model: Any) -> tuple[pd.DataFrame, pd.DataFrame, Findings]:
    """The formulas' columns with the outcome's first, the whole rows, and a note of any dropped."""
    designs = [x.design for x in model.conditional_parameters.values()]
    names = [*sorted(model.response_term.term.var_names)]
    names += sorted({name for design in designs for name in design.data} - set(names))
    own = model.data[[name for name in names if name in model.data]]
    complete = own.notna().all(axis=1).to_numpy()
    lacking = listing(own.columns[own.isna().any()])
    if any(len(design.data) != complete.sum() for design in designs):
        raise WorkbenchError(
            f"With dropna=True, each of its formulas drops other rows, for gaps in {lacking}. Drop "
            "those rows before you make the model."
        )
    message = (
        f"{plural(int((~complete).sum()), 'row')} of {len(own):,} lack {lacking}, and Bambi's "
        "dropna=True left them out. Only models of the same rows can be compared with it."
    )
    note = Finding("incomplete-rows", "note", message)
    return own[complete], model.data[complete], () if complete.all() else (note,)


def _are_same(own: pd.Series, given: pd.Series) -> bool:
    """Whether two columns agree row by row. A label may be a number in one and text in another."""
    if is_numeric_dtype(own) and is_numeric_dtype(given):
        return same_outcomes(given, own)
    codes, labels = own.factorize()
    known = [as_label(x) for x in labels]
    return not given.hasnans and np.array_equal(level_codes(known, given), codes)


def _are_among(own: pd.Series, given: pd.Series) -> bool:
    known = [as_label(x) for x in given.dropna().unique()]
    return bool((level_codes(known, own) < len(known)).all())


def _as_numbers(column: pd.Series) -> ModelColumn:
    if is_numeric_dtype(column):
        return ModelColumn(column.to_numpy(float), column.name)
    return ModelColumn(column.factorize()[0].astype(float), column.name, is_code=True)


def _with_columns(rows: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(**{name: own[name].array for name in own if name not in rows})

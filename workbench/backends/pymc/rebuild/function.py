"""Call the user's function on a table, and find each of the table's rows in the model's arrays."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.columns.inference import ModelColumn
from workbench.backends.columns.row_matching import MatchedRows, match_rows
from workbench.backends.pymc.density.likelihood import Likelihood
from workbench.backends.pymc.graph.array_inputs import paired_arrays
from workbench.backends.pymc.graph.missing_values import find_missing_values
from workbench.backends.pymc.graph.model_graph import private_copy
from workbench.backends.pymc.graph.numpy_program import evaluate
from workbench.backends.pymc.predict.requirements import RowInput
from workbench.backends.pymc.rebuild.table import TrainingTable
from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.errors import WorkbenchError
from workbench.parallel.graph_lock import GRAPH_LOCK

_LEAST_FOUND = 0.8  # A judgement: with a smaller share of its rows found, a call shows too little.


class CallFailed(WorkbenchError):
    """The user's function raised an error."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """Each input as a matrix with a row for each row of a table.

    ``kept`` marks the rows that the model has. The others hold NaN.
    """

    arrays: dict[str, Floats]
    kept: Bools

    @classmethod
    def of(cls, arrays: Mapping[str, Floats], positions: Ints, rows: int) -> "Encoding":
        """From arrays in the model's order, whose rows lie at ``positions`` in the table."""
        found = cls({}, np.bincount(positions, minlength=rows) > 0)
        for name, values in arrays.items():
            if len(values) == len(positions):
                found.arrays[name] = np.full((rows, values.shape[1]), np.nan)
                found.arrays[name][positions] = values
        return found


@dataclass(eq=False)
class ModelFunction:
    """The function that made a model.

    Attributes:
        likelihood: That of the fitted model, whose ``inputs`` run along the rows.
        match: The training frame's rows in the order of the model's, if they were found.
    """

    build: Callable[[pd.DataFrame], Any]
    frame: pd.DataFrame
    likelihood: Likelihood
    inputs: Mapping[str, RowInput]
    match: MatchedRows | None
    _was_called: bool = False

    @property
    def positions(self) -> Ints | None:
        """Where the model's rows lie in the training frame, if that is known."""
        return None if self.match is None else self.match.positions

    @cached_property
    def table(self) -> TrainingTable:
        rows = np.arange(len(self.frame)) if self.positions is None else self.positions
        kept, observed = np.isin(np.arange(len(self.frame)), rows), self.likelihood.targets[0].kept
        known = self.positions is not None and observed is not None
        return TrainingTable(self.frame, kept, np.unique(rows[observed] if known else rows))

    @cached_property
    def fitted_arrays(self) -> dict[str, Floats]:
        """The fitted model's inputs, as matrices in its own order."""
        return {name: _as_matrix(x.values) for name, x in self.inputs.items()}

    def call(self, table: pd.DataFrame) -> tuple[Any, dict[str, Floats]]:
        """The model of a table, and its inputs as matrices in its own order."""
        self._was_called = True
        with GRAPH_LOCK, warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # The user saw them when the model was fitted.
            try:
                model = private_copy(self.build(self.table.as_given(table)))
            except Exception as error:
                raise CallFailed(
                    "To encode new rows, the model's function is called on the training rows and "
                    f"others, and it raised {type(error).__name__}: {error!s:.200}."
                ) from error
            found = paired_arrays(self.likelihood.graph.model, model, self.inputs)
        return model, {
            name: _as_matrix(np.moveaxis(values, self.inputs[name].axis, 0))
            for name, values in found.items()
            if values.ndim == self.inputs[name].values.ndim and values.size
        }

    def in_order(self, arrays: Mapping[str, Floats], rows: int) -> Encoding:
        """The inputs of so many rows, had the function kept all the new ones, and their order."""
        positions = np.r_[np.flatnonzero(self.table.kept), len(self.frame) : rows]
        return Encoding.of(arrays, positions, rows)

    def encodings(self, table: pd.DataFrame, *, in_order: bool) -> Iterator[Encoding]:
        """The inputs of the training rows and any others, under each likely pairing of rows.

        ``in_order`` says whether the function may have left the rows in their order.
        """
        model, arrays = self.call(table)
        outcome = self._outcome(model)
        if in_order and len(outcome) == (found := self.in_order(arrays, len(table))).kept.sum():
            yield found
        matrices = sorted((x for x in arrays.values() if len(x) == len(outcome)), key=np.size)
        columns = [ModelColumn(x) for matrix in matrices for x in matrix.T]
        match = match_rows(ModelColumn(outcome, self.likelihood.targets[0].name), columns, table)
        if match is None or match.positions is None:
            return
        sure = np.ones(len(outcome), bool)
        if match.ties is not None:  # Tied rows may have been swapped, which matters if they differ.
            first = np.unique(match.ties, return_index=True)[1][match.ties]
            for x in matrices:
                same = np.isclose(x[first], x, 0, 0, equal_nan=True).all(axis=1)
                sure &= ~np.isin(match.ties, match.ties[~same])
        if sure.mean() >= _LEAST_FOUND:
            found_rows = {name: x[sure] for name, x in arrays.items() if len(x) == len(sure)}
            yield Encoding.of(found_rows, match.positions[sure], len(table))

    @contextmanager
    def left_as_it_was(self) -> Iterator[None]:
        """End with a call on the training rows, in case it refits a scaler that the user keeps.

        Other threads wait, as their calls would refit it meanwhile.
        """
        with GRAPH_LOCK:
            try:
                yield
            finally:
                if self._was_called:
                    with suppress(CallFailed):
                        self.call(self.table.rows)
                    self._was_called = False

    def _outcome(self, model: Any) -> Floats:
        """The first column of a model's outcome, with NaN where it is missing."""
        target = self.likelihood.targets[0]
        if (name := target.y.name) not in model.named_vars:
            return np.empty(0)
        with GRAPH_LOCK:
            [values] = evaluate([model.rvs_to_values[model[name]]], {})
            missing = find_missing_values(model).get(name)
        values = _as_matrix(np.atleast_1d(target.by_row(values)))[:, 0]
        if missing is None:
            return values
        whole = np.full(missing.is_observed.size, np.nan)
        whole[missing.is_observed.ravel()] = values
        return whole


def _as_matrix(values: Floats) -> Floats:
    return np.asarray(values, float).reshape(len(values), -1)

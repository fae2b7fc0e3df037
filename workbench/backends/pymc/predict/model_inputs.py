"""A hand-written model's inputs: which it needs, where they came from, and their new values."""

from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from workbench.backends.columns.reader import InputReader
from workbench.backends.columns.row_matching import MatchedRows
from workbench.backends.columns.sources import ColumnSources
from workbench.backends.pymc.predict.predictor import Predictor
from workbench.backends.pymc.predict.requirements import RowInput
from workbench.backends.pymc.training_rows import labelled_columns
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, call_each
from workbench.predictive.extrapolation import TrainingRange
from workbench.predictive.new_rows import NewData


@dataclass(eq=False)
class ModelInputs:
    """The inputs of one fit.

    Attributes:
        predictor: Gives the predictor for some new groups, and some predictors to be drawn.
        raw_frame: The training frame, whose rows ``match`` has paired with the model's.
        saved: What a file kept of that frame, in its place.
    """

    predictor: Callable[[Collection[str], Collection[str]], Predictor]
    raw_frame: pd.DataFrame | None
    match: MatchedRows | None
    saved: ColumnSources | None

    @cached_property
    def widest(self) -> Predictor:
        """The predictor that reads the most: it draws every observed predictor that it can."""
        found, drawn, tried = self.predictor((), ()), set[str](), set[str]()
        while untried := {n for n, x in found.requirements.inputs.items() if x.observed} - tried:
            tried.add(name := min(untried))
            with suppress(WorkbenchError):
                found = self.predictor((), drawn | {name})
                drawn.add(name)
        return found

    @cached_property
    def sources(self) -> ColumnSources:
        """How the inputs were made from the training frame's columns."""
        if self.raw_frame is None:
            return self.saved or ColumnSources()
        inputs = {
            (name, i): column
            for name, x in self.widest.requirements.inputs.items()
            if not x.is_constant
            for i, column in enumerate(
                labelled_columns(x.values, x.labels, self.raw_frame, name in self.widest.indexes)
            )
        }
        return ColumnSources.infer(inputs, self.raw_frame, self.match)

    @cached_property
    def indexes(self) -> dict[Hashable, set[str]]:
        """The inputs that index groups, by their own names and by those of their columns."""
        names: dict[Hashable, set[str]] = {name: {name} for name in self.widest.indexes}
        for (name, _), found in self.sources.inputs.items():
            for recoding in found if name in self.widest.indexes else ():
                names.setdefault(recoding.column, set()).add(name)
        return names

    @property
    def names(self) -> set[str]:
        """The keys that a mapping of new rows may have."""
        return set(self.widest.requirements.inputs)

    def reword(self, message: str) -> str:
        """A message, with each input under a name that the user knows."""
        return message

    def read_inputs(self, reader: InputReader, needed: Mapping[str, RowInput]) -> dict[str, Floats]:
        """Some inputs in the reader's rows."""
        return call_each({name: partial(reader.read, name, x.form) for name, x in needed.items()})

    def read(
        self, new: NewData, frame: pd.DataFrame, new_groups: Collection[str]
    ) -> tuple[Predictor, dict[str, Floats]]:
        """The predictor for some new rows, and each input that it needs, rows first."""
        groups = {x for name in new_groups for x in self.indexes.get(name, [name])}
        # A mapping's values are as the model reads them.
        sources = ColumnSources() if isinstance(new, Mapping) else self.sources
        reader = InputReader(new, frame, sources, self.widest.indexes, groups)
        inputs, drawn = dict[str, Floats](), set[str]()
        while True:  # To draw a missing predictor may take further inputs.
            try:
                predictor = self.predictor(groups, drawn)
            except WorkbenchError as error:  # It names the inputs that can't be drawn.
                own = self.widest.requirements.inputs if error.missing else {}
                lacking = (
                    reader.columns(name, x.form) for name, x in own.items() if name in error.missing
                )
                error.missing = tuple(column for columns in lacking for column in columns)
                raise
            needed = predictor.requirements.inputs.items()
            inputs |= self.read_inputs(
                reader, {name: x for name, x in needed if name not in inputs}
            )
            if drawn == (drawn := {name for name, x in inputs.items() if np.isnan(x).any()}):
                return predictor, inputs

    @cached_property
    def ranges(self) -> dict[tuple[str, int, str], TrainingRange]:
        """The training range of each column that is a quantity, by input, position and label."""
        found = {}
        for name, x in self.widest.requirements.inputs.items():
            columns = () if name in self.widest.indexes else x.values.reshape(len(x.values), -1).T
            for i, column in enumerate(columns):
                label = f"{name}[{[*x.labels[i], i][0]}]" if len(columns) > 1 else name
                found[name, i, label] = TrainingRange.of(column)
        return found

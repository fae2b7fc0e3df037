"""The inputs of a model that a function made, which can be called again to encode new rows."""

import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.columns.reader import InputReader
from workbench.backends.columns.sources import ColumnSources
from workbench.backends.pymc.density.likelihood import Likelihood
from workbench.backends.pymc.predict.model_inputs import ModelInputs
from workbench.backends.pymc.predict.requirements import RowInput
from workbench.backends.pymc.rebuild.encoder import RowEncoder
from workbench.backends.pymc.rebuild.function import Encoding, ModelFunction
from workbench.backends.pymc.rebuild.trials import RowsNotFound, Trials
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, call_each, listing
from workbench.predictive.recodings import NumericRecoding

_ARRAY_NAME = re.compile(r"'(array \d+)(?:\[(\d+)\])?'")


@dataclass(eq=False)
class FunctionInputs(ModelInputs):
    """The function encodes built-in arrays, and any ``pm.Data`` that no known recoding gives.

    Rows that it drops, or that can't be found in its arrays, are left to the known recodings.

    Attributes:
        outcomes: The columns that the outcome was made from. New rows' values of them go unread.
    """

    build: Callable[[pd.DataFrame], Any]
    likelihood: Likelihood
    outcomes: Collection[Hashable]
    calls_function = True

    @cached_property
    def trials(self) -> Trials:
        assert self.raw_frame is not None
        needs = self.widest.requirements
        inputs = {name: x for name, x in needs.inputs.items() if not x.observed}
        function = ModelFunction(self.build, self.raw_frame, self.likelihood, inputs, self.match)
        by_size = sorted(needs.lookups, key=lambda lookup: -lookup.size)
        return Trials(function, {name: x.size for x in by_size for name in x.names})

    @cached_property
    def indexes(self) -> dict[Hashable, set[str]]:
        """An array goes only by the names of its columns."""
        names = {key: x for key, x in super().indexes.items() if key not in self._arrays}
        for name in self.widest.indexes:
            if name in self._arrays or not self._is_traced(name):
                for column in self._columns_read(name):
                    names.setdefault(column, set()).add(name)
        return names

    @property
    def names(self) -> set[str]:
        """A mapping gives the arrays their columns, raw."""
        columns = map(str, self.sources.columns) if self._varied_arrays else ()
        return {*super().names.difference(self._arrays), *columns}

    @property
    def needs_function(self) -> bool:
        """Whether it encodes some input that the recodings in a policy's file would not."""
        untraced = (x for x in self.trials.function.inputs if not self._is_traced(x))
        return self._varied_arrays or any(map(self._columns_read, untraced))

    def true_sources(self) -> ColumnSources:
        inputs = dict(self.sources.inputs)
        for place, found in inputs.items():
            if found[1:] and (read := self._columns_read(place[0])):
                inputs[place] = tuple(x for x in found if x.column in read)
        return replace(self.sources, inputs=inputs)

    def made_by_code(self) -> list[str]:
        def is_recoded(name: str) -> bool:
            known = self.sources.inputs.items()
            traced = {x.column for (own, _), found in known if own == name for x in found}
            if name in self._arrays and not self._arrays[name].is_constant:
                return self._is_traced(name) and traced.issuperset(self._columns_read(name))
            return (bool(traced) and self._is_traced(name)) or not self._columns_read(name)

        return [name for name in self.trials.function.inputs if not is_recoded(name)]

    def reword(self, message: str) -> str:
        """Call each array after the columns that it was made from, or else by its first values."""

        def name(found: re.Match[str]) -> str:
            if found[1] not in self._arrays:
                return found[0]
            traced = self.sources.inputs.get((found[1], int(found[2] or 0)), ())
            is_column = found[2] or self._arrays[found[1]].values.ndim == 1
            columns = [x.column for x in traced[:1] if is_column] or self._columns_read(found[1])
            if len(columns) == 1:
                return repr(columns[0])
            if columns:
                return repr(f"array of {', '.join(map(str, columns))}")
            first = self._arrays[found[1]].values.ravel()[:3]
            return repr(f"array [{', '.join(f'{x:.4g}' for x in first)}, …]")

        reworded = _ARRAY_NAME.sub(name, message)
        return (
            message
            if reworded == message
            else re.sub(r"('[^']+'(?:, '[^']+')*)(, \1)+", r"\1", reworded)
        )

    def read_inputs(self, reader: InputReader, needed: Mapping[str, RowInput]) -> dict[str, Floats]:
        found, refusals = dict[str, Floats](), {}
        for name, x in needed.items():
            try:
                found |= {} if x.is_array else {name: reader.read(name, x.form)}
            except WorkbenchError as error:
                if x.observed or isinstance(reader.new, Mapping):
                    raise
                refusals[name] = error
        if not (names := [name for name in needed if name not in found]):
            return found
        try:
            return found | self._encode(reader, {name: needed[name] for name in names})
        except WorkbenchError as error:
            if not refusals and not self._varied_arrays:  # As they would be in a bare model.
                return found | {x: _constant(needed[x], len(reader.frame)) for x in names}
            # The function has the last word, since it may fill in what a recoding can't read.
            missing = error.missing or [x for own in refusals.values() for x in own.missing]
            for name, refusal in refusals.items():
                if self._is_traced(name) or isinstance(error, RowsNotFound):
                    raise WorkbenchError(str(refusal), missing=missing) from None
            cures = "".join(f" Or pass a mapping, {{{name!r}: values}}." for name in refusals)
            message = f"{error}{cures * (len(names) == 1)}"
            raise WorkbenchError(message, missing=missing) from error.__cause__

    def _encode(self, reader: InputReader, needed: Mapping[str, RowInput]) -> dict[str, Floats]:
        trials, frame, hidden = self.trials, reader.frame, [*self.outcomes]
        if isinstance(reader.new, Mapping):  # Its pm.Data are on the model's scale.
            raw = {x for (x, _), own in self.sources.inputs.items() if NumericRecoding(x) in own}
            hidden += [x for x in trials.function.inputs if x not in raw]
        new = trials.function.table.read(frame, hidden)
        with trials.function.left_as_it_was():
            for name in trials.ignoring_rows.intersection(needed):
                raise RowsNotFound(
                    f"The model's function gives {name!r} the same values whatever rows it is "
                    "called with. Make every input from the columns of the function's argument."
                )
            try:
                found = RowEncoder(
                    trials, new, [*needed], self.outcomes, reader.new_groups
                ).encode()
                lost = listing(frame.index[~found.kept])
                cause = f"The model's function drops row {lost}, or mixes it up with others."
            except RowsNotFound as error:
                found, cause = Encoding({}, np.zeros(len(frame), bool)), str(error)
        rest = frame[~found.kept].drop(columns=hidden, errors="ignore")

        def read(name: str, x: RowInput) -> Floats:
            values = found.arrays.get(name, np.empty((len(frame), len(x.labels))))
            values = values.reshape(-1, *x.values.shape[1:])
            try:
                if len(rest):
                    dropped = replace(reader, new=rest, frame=rest)
                    values[~found.kept] = self._recode(dropped, name, cause)
                return reader.check(name, x.form, values)
            except WorkbenchError as error:
                refused = ~found.kept | np.isnan(values).reshape(len(frame), -1).any(axis=1)
                error.missing = tuple(reader.missing_within(self._columns_read(name), refused))
                raise

        return call_each({name: partial(read, name, x) for name, x in needed.items()})

    def _recode(self, reader: InputReader, name: str, cause: str) -> Floats:
        """An input in rows that the function can't encode, for the reason ``cause``."""
        needed = self.trials.function.inputs[name]
        if needed.is_constant:
            return _constant(needed, len(reader.frame))
        if not self._is_traced(name):
            raise RowsNotFound(
                f"{cause} Nor do the training rows show how the input {name!r} is made from one "
                "column. Select and sort the rows, or work that input out, before wb.fit."
            )
        return replace(reader, sources=self.sources).read(name, needed.form)

    def _is_traced(self, name: str) -> bool:
        """Whether the training rows show a recoding for each of an input's columns but ones."""
        ones = self.widest.requirements.inputs[name].form.ones
        return all(one or self.sources.inputs.get((name, i)) for i, one in enumerate(ones))

    def _columns_read(self, name: str) -> Sequence[Hashable]:
        with suppress(WorkbenchError), self.trials.function.left_as_it_was():
            if self.trials.is_repeatable(name):
                return self.trials.columns_read(name)
        return []

    @cached_property
    def _arrays(self) -> dict[str, RowInput]:
        return {name: x for name, x in self.widest.requirements.inputs.items() if x.is_array}

    @cached_property
    def _varied_arrays(self) -> bool:
        return not all(x.is_constant for x in self._arrays.values())


def _constant(needed: RowInput, rows: int) -> Floats:
    return needed.values[:1].repeat(rows, axis=0)

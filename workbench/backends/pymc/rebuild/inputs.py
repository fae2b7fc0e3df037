"""The inputs of a model that a function made, which can be called again to encode new rows."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.columns.reader import InputReader, array_label, rename_arrays
from workbench.backends.columns.sources import ColumnSources
from workbench.backends.pymc.density.likelihood import Likelihood
from workbench.backends.pymc.predict.model_inputs import ModelInputs
from workbench.backends.pymc.predict.requirements import RowInput
from workbench.backends.pymc.rebuild.encoder import RowEncoder
from workbench.backends.pymc.rebuild.function import Encoding, ModelFunction
from workbench.backends.pymc.rebuild.trials import RowsNotFound, Trials
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, call_each, listing
from workbench.core.seeds import rng_for
from workbench.predictive.recodings import NumericRecoding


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
                for column in self.columns_read(name):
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
        return self._varied_arrays or any(map(self.columns_read, untraced))

    def true_sources(self) -> ColumnSources:
        """``sources``, less any column that only resembles the one that the function reads."""
        inputs = dict(self.sources.inputs)
        for place, found in inputs.items():
            if found[1:] and (read := self.columns_read(place[0], [x.column for x in found])):
                inputs[place] = tuple(x for x in found if x.column in read)
        return replace(self.sources, inputs=inputs)

    def made_by_code(self) -> list[str]:
        """The inputs that the function encodes, and that no known recoding gives."""
        function, known = self.trials.function, self.sources.columns_of
        varied = (name for name, x in function.inputs.items() if not x.is_constant)
        untraced = (x for x in varied if not (known(x) and self._is_traced(x)))
        return [x for x in untraced if x in self._arrays or self._reads_rows(x)]

    def encode_once(self, frame: pd.DataFrame, names: Collection[str]) -> Encoding:
        """Some inputs in some rows, as the function makes them, with none of the usual checks."""
        function, rows = self.trials.function, np.arange(len(frame))
        new = function.table.read(frame, self.outcomes)
        whole = function.table.with_new(new, rows, rng_for(0, "placeholders"))
        with function.left_as_it_was():
            return self.trials.encode(whole, names, new.columns)

    def reword(self, message: str) -> str:
        """Call each array after the columns that it was made from, or else by its first values."""

        def describe(name: str, position: int | None) -> str:
            if name not in self._arrays:
                return repr(name if position is None else f"{name}[{position}]")
            is_column = position is not None or self._arrays[name].values.ndim == 1
            traced = self.sources.columns_of(name, position)[:1] if is_column else []
            if columns := traced or self.columns_read(name):
                return array_label(columns)
            first = self._arrays[name].values.ravel()[:3]
            return repr(f"array [{', '.join(f'{x:.4g}' for x in first)}, …]")

        return rename_arrays(message, describe)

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
                error.missing = tuple(reader.missing_within(self.columns_read(name), refused))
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

    def columns_read(
        self, name: str, among: Sequence[Hashable] | None = None
    ) -> Sequence[Hashable]:
        """The columns that the function makes an input from, as far as calls of it can show."""
        with suppress(WorkbenchError), self.trials.function.left_as_it_was():
            if self.trials.is_repeatable(name):
                return self.trials.columns_read(name, among)
        return []

    def _reads_rows(self, name: str) -> bool:
        """Whether ``columns_read`` has any, at the cost of one call and not of one for each."""
        trials, columns = self.trials, list(self.trials.function.table.rows)
        with suppress(WorkbenchError), trials.function.left_as_it_was():
            return trials.is_repeatable(name) and trials.reads_any(name, columns)
        return False

    @cached_property
    def _arrays(self) -> dict[str, RowInput]:
        return {name: x for name, x in self.widest.requirements.inputs.items() if x.is_array}

    @cached_property
    def _varied_arrays(self) -> bool:
        return not all(x.is_constant for x in self._arrays.values())


def _constant(needed: RowInput, rows: int) -> Floats:
    return needed.values[:1].repeat(rows, axis=0)

"""A hand-written model's inputs at some steps."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.columns.inference import ModelColumn
from workbench.backends.columns.reader import InputReader, recoding_findings
from workbench.backends.columns.sources import ColumnSources
from workbench.backends.pymc.gaussian_processes.process import hsgp_inputs
from workbench.backends.pymc.predict.ignored_inputs import find_held_fixed
from workbench.backends.pymc.predict.requirements import Requirements, RowInput
from workbench.backends.pymc.prepared import PreparedModel
from workbench.backends.pymc.series.rebuilt_inputs import rebuilt_columns, with_unseen_labels
from workbench.backends.pymc.series.step_graph import StepInput
from workbench.backends.pymc.series.step_program import StepValues
from workbench.backends.pymc.series.step_rows import StepRows, is_clock, training_values
from workbench.backends.pymc.training_rows import input_labels
from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, Findings
from workbench.core.labels import as_floats
from workbench.predictive.extrapolation import TrainingRange
from workbench.predictive.forecast.lagged_columns import LaggedColumns, LagValues
from workbench.predictive.forecast.lags import Lag
from workbench.predictive.forecast.patterns import continue_pattern
from workbench.predictive.new_rows import with_index_levels
from workbench.predictive.recodings import LabelRecoding


class HandWrittenColumns:
    """A hand-written model's inputs, column by column. Each has the name that messages give it.

    Attributes:
        lagged: The columns that were made from the outcome.
    """

    def __init__(self, model: PreparedModel, inputs: Sequence[StepInput]) -> None:
        self._model, self._inputs = model, inputs
        self._columns: dict[Hashable, tuple[StepInput, int, list[Hashable]]] = {}
        for x in inputs:
            width = x.values[0].size
            known = input_labels(model.density.graph, x.name, width) if x.name else [[]] * width
            for i, labels in enumerate(known):
                key = x.name if width == 1 else f"{x.name}[{[*labels, i][0]}]"
                key = key if x.name else _array_name(_column(x.values, i), self._columns)
                self._columns[key] = x, i, [key, *labels]
        values = {key: _column(x.values, i) for key, (x, i, _) in self._columns.items()}
        [target], logged = model.density.likelihood.targets, model.density.declarations.transform
        own = {
            key: Lag.of_outcome(x.delay, logged=bool(logged))
            for key, (x, _, _) in self._columns.items()
            if x.variable is target.y and x.delay
        }
        searched = {key: x for key, x in values.items() if key not in own}
        if target.kept is not None:  # Outcomes are missing, so a lag shows but can't be made again.
            kept = target.kept - target.length
            searched = {key: x[kept] for key, x in searched.items() if len(x) >= -kept[0]}
        found = LaggedColumns.find(model.outcome, searched).lags
        found = found if target.kept is None else {k: Lag(x.lags) for k, x in found.items()}
        self.lagged = LaggedColumns(model.outcome, values, own | dict(found))

    def holding(self, lagged: LaggedColumns) -> list[StepInput]:
        """The inputs that change with some lagged columns."""
        return [self._columns[key][0] for key in lagged.lags]

    def training(self, lagged: LaggedColumns) -> StepRows:
        """The training rows."""
        known = training_values(self._inputs)
        return StepRows(known, partial(self._relag, known))

    def read(self, new: Any, frame: pd.DataFrame, lagged: LaggedColumns) -> StepRows:
        """New rows. A lag is worked out, and so is a built-in array that follows a pattern."""
        training, free = lagged.training, [key for key in self._columns if key not in lagged.lags]
        frame = self._split_matrices(new, with_index_levels(frame))
        sources = self._sources(free, is_mapping=isinstance(new, Mapping))
        delayed = {key: source for key in free if (source := self._undelayed(key, free))}
        free = [key for key in free if key not in delayed]
        absent = [key for key in free if not self._is_given(key, frame, sources)]
        given = self._rebuild(absent, frame, is_mapping=isinstance(new, Mapping))
        patterns = {key: self._pattern(key, len(frame)) for key in absent if key not in given}
        continued = {key: x for key, x in patterns.items() if x is not None}
        given |= {
            key: self._read(key, frame, sources) for key in free if key not in given | continued
        }
        lagged.check_cycles(given)
        last = {key: np.full(len(frame), training[key][-1]) for key in lagged.lags}
        known, columns = {}, last | continued | given
        for key, source in delayed.items():
            before = training[source][-self._columns[key][0].delay :]
            columns[key] = np.concatenate([before, columns[source]])[: len(frame)]
        for x in self._inputs:
            values = np.stack([columns[key] for key, y in self._columns.items() if y[0] is x], 1)
            known[x.new] = _in_type_of(x, values.reshape(1, len(frame), *x.values.shape[1:]))
        ranges = self._ranges(given, continued, sources)
        findings = recoding_findings(sources.unverified, None) + _pattern_findings(
            continued, training
        )
        findings += self._ignored_findings(frame.drop(columns=[*sources.used], errors="ignore"))
        return StepRows(known, partial(self._relag, known), ranges, findings)

    def _ranges(
        self, given: LagValues, continued: LagValues, sources: ColumnSources
    ) -> dict[str, tuple[Floats, TrainingRange]]:
        """Time is meant to leave its range, but an HSGP's basis ends not far beyond it."""
        bounded, found = hsgp_inputs(self._model.density.outcome_distribution()), {}
        for key, values in {**given, **continued}.items():
            x, old = self._columns[key][0], self.lagged.training[key]
            if x.variable in bounded or not (key in continued or x.indexes or is_clock(old)):
                made_from = (str(r.column) for r in sources.inputs.get((str(key), 0), ()))
                name = key if x.name else next((c for c in made_from if c not in found), key)
                found[str(name)] = values, TrainingRange.of(old)
        return found

    def _ignored_findings(self, unread: pd.DataFrame) -> Findings:
        """A warning of columns that the new rows vary, and the model holds fixed."""
        model, arrays = self._model, self._inputs
        constants = [x.values.flat[0] for x in arrays if not (x.name or np.ptp(x.values * 1.0))]
        read = [x.variable.name for x in arrays] + model.outcome_columns()
        unread = unread.drop(columns=read, errors="ignore")
        needs = Requirements(constants=constants)
        return find_held_fixed(model.density, needs, unread.columns, model.raw_frame).check(unread)

    def _relag(self, known: StepValues, steps: Ints, lagged: LagValues) -> StepValues:
        found: dict[StepInput, Floats] = {}
        for key, values in lagged.items():
            x, i, _ = self._columns[key]
            if x not in found:
                flat = known[x.new][:, steps].reshape(1, len(steps), -1)
                found[x] = np.repeat(flat.astype(float), len(values), axis=0)
            found[x][:, :, i] = values
        return {
            x.new: _in_type_of(x, values.reshape(-1, len(steps), *x.values.shape[1:]))
            for x, values in found.items()
        }

    def _split_matrices(self, new: Any, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame, with a column for each column of the matrices in a mapping."""
        columns = {}
        for key, (x, i, labels) in self._columns.items() if isinstance(new, Mapping) else ():
            if np.ndim(given := new.get(x.name)) < 2:
                continue
            if np.shape(given)[1:] != x.values.shape[1:]:
                raise WorkbenchError(
                    f"Each row of {x.name!r} must have the shape {x.values.shape[1:]}, not "
                    f"{np.shape(given)[1:]}."
                )
            if isinstance(given, pd.DataFrame) and labels[-1] in given:
                given, i = given[[labels[-1]]], 0
            columns[str(key)] = _column(as_floats(given, f"The input {x.name!r}"), i)
        return frame.assign(**columns)

    def _sources(self, keys: Sequence[Hashable], *, is_mapping: bool) -> ColumnSources:
        """How some columns were made from the training frame. A mapping's are the model's own."""
        model, columns = self._model, {}
        if model.raw_frame is None:
            return ColumnSources()
        names = set(with_index_levels(model.raw_frame))
        rows = model.density.likelihood.targets[0].length or model.density.rows
        for key in keys:
            x, _, labels = self._columns[key]
            if not (is_mapping and x.name):
                values = self.lagged.training[key][-rows:]
                values = np.concatenate([np.full(rows - len(values), np.nan), values])
                label = next((name for name in labels if name in names), None)
                columns[str(key), 0] = ModelColumn(values, label, x.indexes == "groups")
        found = ColumnSources.infer(columns, model.raw_frame, model.match)
        return replace(found, columns=()) if is_mapping else found

    def _undelayed(self, key: Hashable, keys: Sequence[Hashable]) -> Hashable | None:
        """For a column of ``x[:-1]``, the same column of ``x``, if the model reads that too."""
        own, i, _ = self._columns[key]
        for other in keys if own.delay else ():
            x, j, _ = self._columns[other]
            if x.variable is own.variable and (x.axis, j, x.delay) == (own.axis, i, 0):
                return other
        return None

    def _is_given(self, key: Hashable, frame: pd.DataFrame, sources: ColumnSources) -> bool:
        """Whether the new rows have a column, or one that it was recoded from."""
        labels, recodings = self._columns[key][2], sources.inputs.get((str(key), 0), ())
        # No table of labels holds a later time.
        in_time = self._columns[key][0].indexes == "series" or is_clock(self.lagged.training[key])
        return any(name in frame and name not in sources.columns for name in labels) or any(
            x.column in frame and not (isinstance(x, LabelRecoding) and in_time) for x in recodings
        )

    def _rebuild(
        self, keys: Sequence[Hashable], frame: pd.DataFrame, *, is_mapping: bool
    ) -> dict[Hashable, Floats]:
        """Those of some columns that the model's function can work out for the new rows."""
        model, places = self._model, {key: self._columns[key][:2] for key in keys}
        if not places or model.raw_frame is None:
            return {}
        unread = [*model.outcome_columns(), model.outcome.name, *self.lagged.lags]
        unread += [model.recoded_outcome.recoding.column] if model.recoded_outcome else []
        unread += [x.name for x in self._inputs if is_mapping]  # They aren't the frame's columns.
        frame = frame.drop(columns=unread, errors="ignore")
        found = rebuilt_columns(model, self._inputs, frame)
        if unseen := with_unseen_labels(model.raw_frame, frame):
            # An index gives a new label a code of its own. Dummies would take it for an old one.
            others = rebuilt_columns(model, self._inputs, frame.drop(columns=unseen))
            found = {place: x for place, x in found.items() if place[0].indexes or place in others}
        return {key: found[place] for key, place in places.items() if place in found}

    def _pattern(self, key: Hashable, steps: int) -> Floats | None:
        """The next values of a column that new rows need not give."""
        x, old = self._columns[key][0], self.lagged.training[key]
        if x.indexes == "series":  # In a panel's cycle, the next time would be the first again.
            may_continue = bool((np.diff(old) >= 0).all())
        else:
            may_continue = not x.name or (x.values[0].size > 1 and (old == 1).all())
        return continue_pattern(old, steps) if may_continue else None

    def _read(self, key: Hashable, frame: pd.DataFrame, sources: ColumnSources) -> Floats:
        x, _, labels = self._columns[key]
        old, recodings = self.lagged.training[key], sources.inputs.get((str(key), 0), ())
        if not x.name and not any(recoding.column in frame for recoding in recodings):
            cure = "Make it a pm.Data that holds a column of the frame, and give its values in new."
            if recodings:
                cure = f"Give new the column {recodings[0].column!r}, from which it was made."
            raise WorkbenchError(
                f"The model has an {key} built into it that is no lag of the outcome, and no "
                f"trend or season that can be continued. {cure}"
            )
        reader = InputReader(frame, frame, sources, (), ())
        values = reader.read(str(key), RowInput(old, [labels], 0, None).form)
        if is_clock(old) and x.indexes != "series" and not x.name and values[0] <= old[-1]:
            raise WorkbenchError(
                f"The model has a trend built into it, which follows {recodings[0].column!r} in "
                "the training rows, and the new rows take it back in time. Give them later values."
            )
        if x.indexes and not np.allclose(values, values.round(), 0, 1e-6):
            raise WorkbenchError(f"The index {key!r} is not a whole number in every new row.")
        return values


def _array_name(values: Floats, taken: Collection[Hashable]) -> str:
    """A column that has no name goes by its first values."""
    name = f"array [{', '.join(f'{x:.4g}' for x in values[:3])}, …]"
    return f"{name} ({len(taken) + 1})" if name in taken else name


def _column(values: Floats, i: int) -> Floats:
    return np.asarray(values.reshape(len(values), -1)[:, i], float)


def _in_type_of(needed: StepInput, values: Floats) -> Floats:
    """Whole numbers where the model's were, as an index or a mask needs."""
    is_whole = needed.values.dtype.kind != "f" and np.allclose(values, values.round(), 0, 1e-6)
    if not (is_whole or needed.indexes):
        return values
    is_mask = needed.values.dtype == bool and np.isin(values.round(), (0, 1)).all()
    return values.round().astype(bool if is_mask else "int64")


def _pattern_findings(continued: LagValues, training: LagValues) -> Findings:
    if not (keys := [key for key in continued if np.ptp(training[key])]):
        return ()
    old, new = (listing(x.round(3)) for x in (training[keys[0]][-2:], continued[keys[0]][:2]))
    message = (
        f"The forecast continues the trend or season in {plural(len(keys), 'input')} that the new "
        f"rows don't give. {keys[0]!r} ends in {old}, and goes on with {new}."
    )
    return (Finding("inputs-continued", "note", message),)

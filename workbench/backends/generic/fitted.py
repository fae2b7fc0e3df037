"""The adapter of a model that can only be fitted and predict."""

import copy
import inspect
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from workbench.backends.candidate import Candidate
from workbench.backends.generic.predictions import (
    checked_prediction,
    on_classes,
)
from workbench.backends.generic.state import fit_fingerprint, fit_state, spread_rows
from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, attribute_to, gather
from workbench.core.labels import as_floats, class_codes
from workbench.core.model import Adapter, Description, FittedModel, HasDescription, Model
from workbench.core.seeds import derive_seed
from workbench.core.state import Archive, State
from workbench.predictive.extrapolation import TrainingRange, check_extrapolation
from workbench.predictive.fingerprints import prediction_summary
from workbench.predictive.given.rows import join_frames
from workbench.predictive.new_rows import NewData, as_frame, training_positions, with_index_levels
from workbench.predictive.predictive import Predictive

_MOST_PROBED_COLUMNS = 50  # A ceiling on time, at one prediction each. Past it, all count as read.


@dataclass(eq=False, kw_only=True)
class GenericFit(Adapter):
    """A model that can only be fitted and predict.

    Attributes:
        candidate: The model and options as the user gave them.
        learner: It as a ``Model``, which is copied before each fit.
        fitted: What that gave for all of the training rows.
    """

    frame: pd.DataFrame
    candidate: Candidate
    learner: Model
    fitted: FittedModel
    limitation = (
        "only fits and predicts, and has no likelihood or parameter draws. Its score comes "
        "from refits, as under wb.cv.kfold(10)."
    )

    @property
    def model(self) -> Any:
        """A copy of what the user's ``fit`` returned, or of their estimator once fitted."""
        return copy.deepcopy(getattr(self.fitted, "fitted_estimator", self.fitted))

    def fit_rows(self, rows: Ints, seed: int) -> Self:
        fitted = fit_copy(self.learner, self.candidate, self.frame.iloc[rows], seed)
        return replace(self, fitted=fitted)

    def add_rows(self, rows: pd.DataFrame) -> Self:
        name, classes = self.outcome.name, self.outcome.classes
        if classes is not None:
            labels = pd.Index(classes, tupleize_cols=False)[class_codes(rows[name], classes)]
            rows = rows.assign(**{name: labels})
        elif not np.isfinite(as_floats(rows[name], "The given outcomes")).all():
            raise WorkbenchError("A given outcome is infinite. Correct it, or leave its row out.")
        read = self.candidate.inputs or [x for x in self.frame if x != name]
        if lacking := [x for x in read if x in self.frame and x not in rows]:
            raise WorkbenchError(
                f"The given rows lack the input {listing(lacking)}. Add it, or name the model's "
                "columns with wb.Candidate(model, inputs=[...])."
            )
        frame = join_frames(self.frame, rows)
        try:
            fitted = fit_copy(self.learner, self.candidate, frame, self.seed)
        except Exception as error:  # The user's own code can fail in any way.
            cause = str(error).strip().partition("\n")[0]
            raise WorkbenchError(
                f"Fitting it again with the given rows raised {type(error).__name__}: "
                f"{cause:.300}. Give them as the training rows were."
            ) from error
        message = (
            f"It was fitted again with the {plural(len(rows), 'given row')}, as it has no draws "
            "to reweight. To do that only once, add them to the training rows."
        )
        note = Finding("given-refit", "note", message, self.name)
        return replace(self, frame=frame, fitted=fitted, findings=gather(self.findings, [note]))

    def predict(self, new: NewData) -> Predictive:
        frame = as_frame(new)
        inputs = model_inputs(self.candidate, frame)
        try:
            predictive = checked_prediction(self.fitted, inputs.copy(deep=False))
        except WorkbenchError as error:
            gaps = (name for name in inputs.columns[inputs.isna().any()] if name in self.frame)
            error.missing = tuple(name for name in gaps if self._refuses_missing(name))
            raise
        outside, warnings = check_extrapolation(self._with_ranges(inputs), frame.index)
        prevalence, shares = predictive.prevalence, self.outcome.class_shares()
        if prevalence is not None:  # The model moved its predictions to these shares.
            moved = pd.Series(prevalence, predictive.classes)
            prevalence = moved.reindex(self.outcome.classes, fill_value=0).to_numpy()
        return Predictive(
            tuple(on_classes(predictive, self.outcome.classes)),
            frame.index,
            self.outcome.classes,
            gather(self.findings, attribute_to(self.name, predictive.findings + warnings)),
            origin="training" if self._are_training_rows(inputs) else "new",
            inputs=frame,
            outside=outside,
            seed=derive_seed(self.seed, "predict"),
            model_weights=predictive.model_weights,
            prevalence=shares if prevalence is None else prevalence,
            trained_prevalence=None if predictive.trained_prevalence is None else shares,
        )

    def describe(self) -> Description:
        if isinstance(self.fitted, HasDescription):
            return self.fitted.describe()
        kind = type(self.learner)
        purpose = inspect.cleandoc(kind.__doc__ or "").split("\n\n")[0]
        return Description(kind.__qualname__, [purpose] if purpose else [])

    def stored_columns(self, data: pd.DataFrame) -> Collection[Hashable]:
        return ()

    def study_state(self, archive: Archive, *, with_rows: bool) -> State:
        return self.remember("state", self._state)

    def policy_state(self, archive: Archive) -> State:
        return self.remember("state", self._state)

    def _state(self) -> State:
        again = self.fit_rows(np.arange(len(self.frame)), self.seed)
        return fit_state(self, self.candidate, fit_fingerprint(again))

    def _are_training_rows(self, inputs: pd.DataFrame) -> bool:
        """Whether the rows have the labels and the inputs of training rows."""
        rows = training_positions(self.frame.index, inputs.index)
        shared = [name for name in self.frame if name in inputs]
        return rows is not None and self.frame[shared].iloc[rows].equals(inputs[shared])

    def _with_ranges(self, inputs: pd.DataFrame) -> dict[str, tuple[Floats, TrainingRange]]:
        """The numeric inputs and their ranges, less any that plays no part, such as an id."""
        found, ranges = {}, self.remember("ranges", self._training_ranges)
        for name, column in inputs.select_dtypes("number", "timedelta").items():
            values, known = column.to_numpy(float, na_value=np.nan), ranges.get(name)
            if known and not (known.outside(values).any() and self.ignores(name)):
                found[str(name)] = values, known
        return found

    def _training_ranges(self) -> dict[Hashable, TrainingRange]:
        numbers = self.frame.select_dtypes("number", "timedelta").dropna(axis=1, how="all")
        return {n: TrainingRange.of(x.to_numpy(float, na_value=np.nan)) for n, x in numbers.items()}

    def ignores(self, column: Hashable) -> bool:
        if column not in (self.candidate.inputs or [column]):
            return True
        if len(self.candidate.inputs or self.frame.columns) > _MOST_PROBED_COLUMNS:
            return False
        return self.remember(("ignores", column), partial(self._shuffling_changes_nothing, column))

    def _refuses_missing(self, column: Hashable) -> bool:
        """Whether it fails on training rows once some lack the column. Its code can't tell us."""
        rows = model_inputs(self.candidate, spread_rows(self.frame)).copy()
        rows[column] = rows[column].mask(np.arange(len(rows)) % 2 == 0)
        try:
            checked_prediction(self.fitted, rows)
        except WorkbenchError:
            return True
        return False

    def _shuffling_changes_nothing(self, column: Hashable) -> bool:
        rows = model_inputs(self.candidate, spread_rows(self.frame))
        shuffled = rows.copy()
        shuffled[column] = rows[column].sample(frac=1, random_state=0).array
        try:
            a, b = (
                prediction_summary(checked_prediction(self.fitted, x)) for x in (rows, shuffled)
            )
        except WorkbenchError:
            return False
        return bool(np.allclose(a, b, 1e-10, 0))


def fit_copy(learner: Model, candidate: Candidate, frame: pd.DataFrame, seed: int) -> FittedModel:
    """Fit a copy of the model to a copy of its columns, with a seed that any library can take."""
    if candidate.inputs is not None:
        frame = model_inputs(candidate, frame).assign(
            **{str(candidate.target): frame[candidate.target]}
        )
    return copy.deepcopy(learner).fit(frame.copy(), seed=seed % 2**31)


def model_inputs(candidate: Candidate, frame: pd.DataFrame) -> pd.DataFrame:
    """What the model gets of some rows. It never sees the outcomes that it predicts."""
    if candidate.inputs is None:
        return frame.drop(columns=candidate.target, errors="ignore")
    whole = with_index_levels(frame)
    if lacking := [name for name in candidate.inputs if name not in whole]:
        raise WorkbenchError(
            f"The rows lack the input {listing(lacking)}; they have {listing(frame, 12)}. Add it, "
            "or name the model's columns with wb.Candidate(model, inputs=[...])."
        )
    return whole[list(candidate.inputs)]

"""The adapter for any object with the two methods of ``Model`` and ``FittedModel``."""

import copy
import inspect
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.candidate import Candidate
from workbench.core.arrays import Ints
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import attribute_to, gather
from workbench.core.labels import as_floats, class_codes, match_to_rows
from workbench.core.model import Adapter, FittedModel, Model
from workbench.core.outcome import Outcome
from workbench.core.spelling import alike_label_findings
from workbench.distributions.conditional import ClassDistribution
from workbench.predictive.blocks import ModelComponent
from workbench.predictive.new_rows import NewData, as_frame, training_positions
from workbench.predictive.predictive import Predictive


def is_model(model: object) -> bool:
    """Whether it has ``fit(data, seed)``. scikit-learn's ``fit(X, y)`` would misread the seed."""
    fit = None if hasattr(model, "free_RVs") else getattr(model, "fit", None)  # Not a pm.Model.
    return inspect.ismethod(fit) and "seed" in inspect.signature(fit).parameters


class GenericJob:
    """The ``FitJob`` of a user's own ``Model``."""

    def __init__(self, name: str, candidate: Candidate, data: Any, seed: int) -> None:
        target = candidate.target
        if not (isinstance(data, pd.DataFrame) and isinstance(target, str) and target in data):
            raise WorkbenchError(
                "It needs a data frame, and the name of the outcome's column in it: "
                "wb.fit({'mine': wb.Candidate(model, target='y')}, data)."
            )
        options = [key for key, value in vars(candidate).items() if value is not None]
        if unused := [key for key in options if key not in ("model", "target")]:
            raise WorkbenchError(f"{listing(unused)} is for PyMC models. Leave it out.")
        self.name, self.model, self.frame, self.seed = name, candidate.model, data.copy(), seed
        self.y = match_to_rows(self.frame[target], data.index, "The outcome")

    def compile(self) -> None:
        """There is nothing to compile."""

    def run(self, progress: Callable[[float], None]) -> "GenericFit":
        """Fit all the rows, and learn from a prediction what kind of outcome the model sees."""
        y, index = self.y, self.frame.index
        fitted = copy.deepcopy(self.model).fit(self.frame.copy(), seed=self.seed)
        probe = _predict(fitted, self.frame.head(2), y.name)
        if probe.classes is None:
            values, support = (
                as_floats(y, "The outcome"),
                probe.block(np.arange(1)).dists[0].support,
            )
        else:
            values, support = class_codes(y, probe.classes), "integer"
        measure: Any = {"integer": ("mass",), "continuous": ("density",)}.get(support, ())
        labelled = not index.equals(pd.RangeIndex(len(index)))
        return GenericFit(
            name=self.name,
            outcome=Outcome(y.name, values, index, labelled, measure, probe.classes),
            seed=self.seed,
            findings=alike_label_findings(y, probe.classes or ()),
            frame=self.frame,
            model=copy.deepcopy(self.model),
            fitted=fitted,
        )

    def finish(self, result: "GenericFit") -> "GenericFit":
        return result


@dataclass(eq=False, kw_only=True)
class GenericFit(Adapter):
    """A model that can only be fitted and predict. It is copied before each fit."""

    frame: pd.DataFrame
    model: Model
    fitted: FittedModel
    limitation = (
        "only fits and predicts, and has no likelihood or parameter draws. Schemes that refit can "
        "score it, such as validation=wb.cv.kfold(10)."
    )

    def fit_rows(self, rows: Ints, seed: int) -> "GenericFit":
        fitted = copy.deepcopy(self.model).fit(self.frame.iloc[rows].copy(), seed=seed)
        return replace(self, fitted=fitted)

    def predict(self, new: NewData) -> Predictive:
        frame = as_frame(new)
        predictive = _predict(self.fitted, frame, self.outcome.name)
        prevalence, shares = predictive.prevalence, self.outcome.class_shares()
        if prevalence is not None:  # The model moved its predictions to these shares.
            prevalence = (
                pd.Series(prevalence, predictive.classes)
                .reindex(self.outcome.classes, fill_value=0)
                .to_numpy()
            )
        return Predictive(
            tuple(_on_classes(predictive, self.outcome.classes)),
            frame.index,
            self.outcome.classes,
            gather(self.findings, attribute_to(self.name, predictive.findings)),
            origin="training" if self._are_training_rows(frame) else "new",
            inputs=frame,
            model_weights=predictive.model_weights,
            prevalence=shares if prevalence is None else prevalence,
            trained_prevalence=None if predictive.trained_prevalence is None else shares,
        )

    def _are_training_rows(self, frame: pd.DataFrame) -> bool:
        """Whether the rows have the labels and the inputs of training rows."""
        rows = training_positions(self.frame.index, frame.index)
        inputs = [name for name in self.frame if name in frame and name != self.outcome.name]
        return rows is not None and self.frame[inputs].iloc[rows].equals(frame[inputs])


def _predict(fitted: Any, frame: pd.DataFrame, target: Hashable) -> Predictive:
    """The model never sees the outcomes of the rows that it predicts."""
    if not isinstance(fitted, FittedModel):
        raise WorkbenchError(
            f"fit must return an object with predict(new), not a {type(fitted).__name__}."
        )
    predictive = fitted.predict(frame.drop(columns=target, errors="ignore"))
    if not isinstance(predictive, Predictive) or len(predictive) != len(frame):
        raise WorkbenchError(
            "predict must return a wb.Predictive with a row for each new row, such as "
            "wb.Predictive.from_probabilities(p, classes, new.index)."
        )
    if not (predictive.numbered or predictive.index.equals(frame.index)):
        raise WorkbenchError("predict must keep the new rows' labels and order: index=new.index.")
    return predictive


def _on_classes(
    predictive: Predictive, classes: tuple[Hashable, ...] | None
) -> Iterable[ModelComponent]:
    """A refit may order the classes otherwise, or lack one, which then has probability 0."""
    if predictive.classes == classes:
        return predictive.components
    if not (classes and predictive.classes and set(predictive.classes) <= set(classes)):
        raise WorkbenchError("predict must give the same classes, or numbers, after every fit.")
    onto = np.eye(len(classes))[[classes.index(label) for label in predictive.classes]]
    return [
        component.map_distribution(lambda dist, _: ClassDistribution(dist.probabilities @ onto))
        for component in predictive.components
    ]

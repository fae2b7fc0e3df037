"""A model as it is written from what was learnt, with no need of the training rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Protocol

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats
from workbench.core.labels import as_pandas
from workbench.predictive.extrapolation import TrainingRange
from workbench_models.formulas.columns import complete_columns, with_complete_columns
from workbench_models.formulas.expansion import Formula
from workbench_models.formulas.predictors import Predictors
from workbench_models.formulas.stored import Label, StoredValue
from workbench_models.outcomes.base import OutcomeType
from workbench_models.priors.specification import ModelPriors


class RecipeParts(Protocol):
    """What a definition needs of its recipe."""

    @property
    def outcome_type(self) -> OutcomeType:
        """The values that the outcome may take."""

    @property
    def user_priors(self) -> Mapping[str, str]:
        """The priors that replace defaults."""

    def formulas(self, columns: Sequence[str]) -> dict[str, Formula]:
        """The formula of η under the key "", and any other under its parameter's name."""


class ModelDefinition(ABC):
    """How to write a recipe's PyMC model and encode rows for it, given only what was learnt.

    Attributes:
        all_predictors: The variables of each formula, under the keys of ``Recipe.formulas``.
        formula, predictors: Those of η.
        group_indices: The names of the inputs that hold each row's group.
        group_effects: The names of the variables that hold group effects.
    """

    group_indices: tuple[str, ...] = ()
    group_effects: tuple[str, ...] = ()

    def __init__(self, recipe: RecipeParts, learnt: StoredValue, eta_scale: str = "1") -> None:
        self.learnt, self.outcome_type = learnt, recipe.outcome_type
        columns = [name.as_type(str) for name in learnt["columns"].entries()]
        formulas = recipe.formulas(columns)
        self._input_columns = input_columns(self.outcome_type, formulas)
        self.all_predictors = {
            name: Predictors(formula, learnt[name] if name else learnt)
            for name, formula in formulas.items()
        }
        self.formula, self.predictors = formulas[""], self.all_predictors[""]
        self.classes = self.outcome_type.restore_classes(learnt)
        stored = learnt["summaries"]
        summaries = {name: float(stored[name].as_array()) for name in stored.as_type(dict)}
        self.priors = ModelPriors(recipe.user_priors, summaries, eta_scale)

    def select_inputs(self, new: pd.DataFrame) -> pd.DataFrame:
        """The new rows, in which the columns that a prediction needs must be complete."""
        return with_complete_columns(as_pandas(new), self._input_columns)

    def encode_outcome(self, data: pd.DataFrame) -> Floats:
        """Each row's outcome as the model observes it: a number, or a class's code."""
        name = self.formula.outcome
        frame = complete_columns(data, [name, *self.outcome_type.columns])
        return self.outcome_type.encode(frame, name, self.classes)

    def factor_levels(self) -> dict[str, tuple[Label, ...]]:
        """The known labels of each column that is a factor."""
        return {k: v for x in self.all_predictors.values() for k, v in x.factor_levels().items()}

    def group_levels(self) -> dict[str, tuple[Label, ...]]:
        """The known labels of each column that effects vary by."""
        return {k: v for x in self.all_predictors.values() for k, v in x.group_levels().items()}

    def with_ranges(self, frame: pd.DataFrame) -> dict[str, tuple[Floats, TrainingRange]]:
        """Each numeric column's values and training range, curved if it is in any formula."""
        found = [
            item for x in self.all_predictors.values() for item in x.with_ranges(frame).items()
        ]
        return dict(found) | {name: (x, known) for name, (x, known) in found if known.curved}

    @abstractmethod
    def encode_inputs(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """The value of each ``pm.Data`` for these rows."""

    @abstractmethod
    def input_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of one row of each input. For a group index, the number of groups."""

    @abstractmethod
    def define(self, inputs: Mapping[str, Floats], y: Floats, upper: Floats | None) -> str:
        """Add the variables to the PyMC model in context, and return the outcome's name.

        ``upper`` is the time at which each row was censored, and infinite where it was not.
        """


def input_columns(outcome_type: OutcomeType, formulas: Mapping[str, Formula]) -> list[str]:
    """The columns that a prediction needs."""
    names = [name for formula in formulas.values() for name in formula.inputs()]
    return list(dict.fromkeys([*names, *outcome_type.inputs.values()]))


def placeholder_rows(definition: ModelDefinition) -> tuple[dict[str, Floats], Floats]:
    """A few valid inputs and outcomes, for a model that is loaded without its training rows."""
    shapes = definition.input_shapes()
    # No other axis may be mistaken for the rows by its length.
    lengths = {n for shape in shapes.values() for n in shape} | {len(definition.classes or ())}
    rows = next(n for n in count(7) if lengths.isdisjoint((n - 1, n, n + 1)))
    rng = np.random.default_rng(0)
    inputs = {
        name: np.arange(rows) % shape[0]
        if name in definition.group_indices
        else rng.uniform(-0.1, 0.1, (rows, *shape))
        for name, shape in shapes.items()
    }
    inputs |= dict.fromkeys(definition.outcome_type.inputs, np.arange(rows) + 1)
    return inputs, definition.outcome_type.placeholders(rows)

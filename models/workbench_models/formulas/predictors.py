"""A formula's right-hand side, with the levels, knots and scaling of the training rows."""

import math
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats
from workbench.core.labels import as_pandas
from workbench.predictive.extrapolation import TrainingRange
from workbench_models.formulas.columns import (
    column_names,
    complete_columns,
    evaluate_rows,
    finite_numbers,
)
from workbench_models.formulas.design import Design, check_widths
from workbench_models.formulas.expansion import Formula, read_formula, term_name
from workbench_models.formulas.stored import Label, StoredValue
from workbench_models.formulas.variables import fewest_columns, learn_variable, restore_variable


def read_formula_and_rows(text: str, data: pd.DataFrame) -> tuple[Formula, pd.DataFrame]:
    """Parse a formula, and select the columns that it reads, complete and in the data's order."""
    data = as_pandas(data)
    present = column_names(data)
    formula = read_formula(text, present)
    frame = complete_columns(data, [formula.outcome, *formula.inputs()])
    return formula, frame[[name for name in present if name in frame]]


def sum_offsets(formula: Formula, frame: pd.DataFrame) -> Floats:
    """The sum of the formula's offsets on each row, which is zero if it has none."""
    return sum((evaluate_rows(node, frame) for node in formula.offsets), np.zeros(len(frame)))


def learn_predictors(formula: Formula, frame: pd.DataFrame) -> dict[str, Any]:
    """Each variable's levels, knots and scaling, and each numeric column's range, as JSON."""
    # Before any spline is fitted. Design checks again, once the factors' levels are known.
    check_widths([(math.prod(map(fewest_columns, t)), term_name(t)) for t in formula.terms])
    learnt = {node: learn_variable(node, frame) for node in formula.variables()}
    numeric = [name for node in learnt if "levels" not in learnt[node] for name in node.names()]
    ranges = {name: TrainingRange.of(finite_numbers(frame[name])) for name in numeric}
    return {
        "variables": {str(node): state for node, state in learnt.items()},
        "ranges": {name: [x.low, x.high] for name, x in ranges.items()},
        "means_and_counts": {name: [x.mean, x.rows] for name, x in ranges.items()},
    }


class Predictors:
    """The variables of a formula, restored from the result of ``learn_predictors``.

    Attributes:
        variables: Each variable, by its node in the formula.
        design: The columns of the terms outside brackets. With ``centre=False`` they stay raw.
    """

    def __init__(self, formula: Formula, learnt: StoredValue, centre: bool = True) -> None:
        self.formula, self._learnt = formula, learnt
        self.variables = {
            node: restore_variable(node, learnt["variables"][str(node)])
            for node in formula.variables()
        }
        numeric = [x for x in self.variables.values() if x.levels is None]
        curved = {name for x in numeric if len(x.centre) > 1 for name in x.source.names()}
        self._ranges = {
            name: _restore_range(name, learnt, name in curved)
            for variable in numeric
            for name in variable.source.names()
        }
        self.design = Design(formula.terms, self.variables, centre)

    def factor_levels(self) -> dict[str, tuple[Label, ...]]:
        """The known labels of each column that is a factor."""
        variables = self.variables.values()
        return {v.source.value: v.levels for v in variables if v.levels and v.source.kind == "name"}

    def group_levels(self) -> dict[str, tuple[Label, ...]]:
        """The known labels of each column that effects vary by."""
        brackets = self._learnt["groups"].entries() if self.formula.varying else []
        return {
            name: labels.as_labels(1)
            for varying, stored in zip(self.formula.varying, brackets, strict=True)
            for name, labels in zip(varying.by, stored["levels"].entries(), strict=True)
        }

    def select_inputs(self, new: pd.DataFrame) -> pd.DataFrame:
        """The columns of ``new`` that a prediction needs, which must be complete."""
        return complete_columns(as_pandas(new), self.formula.inputs())

    def with_ranges(self, frame: pd.DataFrame) -> dict[str, tuple[Floats, TrainingRange]]:
        """Each numeric column's values, and its training range."""
        return {name: (finite_numbers(frame[name]), known) for name, known in self._ranges.items()}


def _restore_range(name: str, learnt: StoredValue, curved: bool) -> TrainingRange:
    (low, high), more = learnt["ranges"][name].as_array(2), learnt["means_and_counts"]
    mean, rows = (0, 0) if more.value is None else more[name].as_array(2)  # A file may lack them.
    return TrainingRange(low, high, mean, rows, curved)

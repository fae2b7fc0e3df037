"""A formula's right-hand side, with everything that it learnt from the training rows."""

from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Bools, Floats
from workbench_models.formulas import variables
from workbench_models.formulas.columns import column_names, computed, numbers, selected
from workbench_models.formulas.design import Design
from workbench_models.formulas.stored import Stored
from workbench_models.formulas.terms import Formula, read_formula


def training_rows(text: str, data: pd.DataFrame) -> tuple[Formula, pd.DataFrame]:
    """The formula, and the complete columns that it reads, in the data's order."""
    present = column_names(data)
    formula = read_formula(text, present)
    frame = selected(data, [formula.outcome, *formula.inputs()])
    return formula, frame[[name for name in present if name in frame]]


def offset_of(formula: Formula, frame: pd.DataFrame) -> Floats:
    return sum((computed(node, frame) for node in formula.offsets), np.zeros(len(frame)))


def learn_predictors(formula: Formula, frame: pd.DataFrame) -> dict[str, Any]:
    """What ``Predictors`` needs, as JSON."""
    learnt = {node: variables.learn(node, frame) for node in formula.variables()}
    numeric = [name for node in learnt if "levels" not in learnt[node] for name in node.names()]
    columns = ((name, numbers(frame[name])) for name in dict.fromkeys(numeric))
    return {
        "variables": {str(node): facts for node, facts in learnt.items()},
        "ranges": {name: [x.min().item(), x.max().item()] for name, x in columns},
    }


class Predictors:
    def __init__(self, formula: Formula, learnt: Stored, centre: bool = True) -> None:
        self.formula = formula
        self.variables = {
            node: variables.restore(node, learnt["variables"][str(node)])
            for node in formula.variables()
        }
        self._ranges = {
            name: learnt["ranges"][name].numbers(2)
            for variable in self.variables.values()
            if variable.levels is None
            for name in variable.source.names()
        }
        self.design = Design(formula.terms, self.variables, centre)

    def rows(self, new: pd.DataFrame) -> pd.DataFrame:
        """The complete columns that a prediction needs."""
        return selected(new, self.formula.inputs())

    def outside(self, frame: pd.DataFrame) -> dict[str, Bools]:
        """For each numeric column, the rows beyond its training range."""
        columns = ((name, numbers(frame[name]), ends) for name, ends in self._ranges.items())
        return {name: (x < low) | (x > high) for name, x, (low, high) in columns}

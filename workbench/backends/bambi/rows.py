"""Have Bambi's formulas evaluate their terms on some rows, and check what they give."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from formulae.categorical import CategoricalBox
from formulae.terms.call_resolver import LazyCall, LazyVariable
from formulae.terms.call_utils import CallVarsExtractor

from workbench.backends.bambi.snapshot import components_of
from workbench.backends.bambi.training import TrainingData
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, call_each
from workbench_models.formulas.columns import describe_rows
from workbench_models.formulas.levels import as_label, known_level_codes

_REPEATED_ROWS = 5  # A judgement: so many, chosen at random, move nearly any summary of the rows.


@dataclass(frozen=True, eq=False)
class Expression:
    """A column or a call in a formula, or an argument of one, with the scope of its names."""

    node: Any
    scope: Any = None

    @classmethod
    def of(cls, component: Any) -> Self:
        """The expression of one component of a term."""
        if hasattr(component, "call"):
            return cls(component.call, component.env)
        return cls(LazyVariable(component.name))

    @property
    def names(self) -> set[str]:
        """The variables that it reads."""
        return set(CallVarsExtractor(LazyCall("", [self.node], {})).get()) - {""}

    def __call__(self, rows: pd.DataFrame) -> Any:
        value = self.node.eval(rows, self.scope)
        return value.data if isinstance(value, CategoricalBox) else value


@dataclass(frozen=True, eq=False)
class FormulaRows:
    """The ``new`` rows, or with None the training rows."""

    training: TrainingData
    new: pd.DataFrame | None = None

    @property
    def index(self) -> pd.Index:
        """The rows' labels."""
        return (self.training.frame if self.new is None else self.new).index

    def design(self, term: Any) -> Floats:
        """A term's columns of the design matrix."""
        values, components = term.data, components_of(term)
        if self.new is not None:
            for x in (x for x in components if x.kind == "categoric"):
                known_level_codes([*map(as_label, x.levels)], self.column(Expression.of(x)))
            if any(hasattr(x, "call") for x in components):
                values = self._row_by_row(term.name, term.eval_new_data, term.var_names, values)
            else:
                values = term.eval_new_data(self._read(term.var_names))
        matrix = np.asarray(values, float).reshape(len(self.index), -1)
        if (bad := ~np.isfinite(matrix).all(axis=1)).any():
            raise WorkbenchError(
                f"The term {term.name!r} is undefined or infinite in "
                f"{describe_rows(self.index[bad])}. Correct them, or leave them out."
            )
        return matrix

    def values(self, expression: Expression) -> Any:
        """An expression's array, rows first."""
        own = self.training.own
        old = np.asarray(expression(own))
        if old.ndim == 0:
            return np.full(len(self.index), old)
        if self.new is None:
            return old
        if isinstance(node := expression.node, LazyVariable) and node.name in own:
            return self.training.read_alike(self.new, node.name).to_numpy()
        return self._row_by_row(str(node), expression, expression.names, old)

    def column(self, expression: Expression) -> pd.Series:
        """An expression's labels. A plain column's are as they were given, of whatever type."""
        if self.new is not None and isinstance(expression.node, LazyVariable):
            return self.training.read(self.new, expression.node.name)
        return pd.Series(self.values(expression), self.index, name=str(expression.node))

    def _read(self, names: Collection[str]) -> pd.DataFrame:
        """Only the model's own columns, as a spare one could hide a variable of the scope."""
        own = [name for name in self.training.own if name in names]
        columns = call_each({x: partial(self.training.read_alike, self.new, x) for x in own})
        return pd.DataFrame({name: x.array for name, x in columns.items()}, range(len(self.index)))

    def _row_by_row(
        self, name: str, function: Callable[[pd.DataFrame], Any], names: Collection[str], old: Any
    ) -> Any:
        """A call's values on the new rows, which mustn't depend on the other rows.

        It is given the training rows too, and a few of them twice, which must all come out as
        they did. That also serves calls such as ``binary``, which need to see every level.
        """
        new, count = self._read(names), len(self.index)
        repeated = np.random.default_rng(0).integers(len(old), size=_REPEATED_ROWS)
        order = np.concatenate([repeated, np.arange(len(old))])
        rows = pd.concat([new, self.training.own[new.columns].iloc[order]], ignore_index=True)
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(function(rows))
        except Exception as error:
            raise WorkbenchError(
                f"Bambi can't work out {name!r} for these rows: {error!s:.300}. Give them the "
                "columns and types of the training rows."
            ) from error
        if not _agree(values[count:], np.asarray(old)[order]):
            raise WorkbenchError(
                f"A row's value of {name!r} depends on the other rows, or on a variable outside "
                "the data, so a new row has none. Use center(x) or scale(x), which keep the "
                "training rows' summaries, or put the values in a column of the frame."
            )
        return values[:count]


def _agree(now: Any, before: Any) -> bool:
    """Equal up to the rounding of single precision, in which a column may have been held."""
    if now.size != before.size:
        return False
    if before.dtype.kind != "f":
        return bool(np.array_equal(now.ravel(), before.ravel()))
    spread = before[np.isfinite(before)].std() if np.isfinite(before).any() else 0.0
    tolerance = 1e-5 if before.dtype == "float32" else 1e-10
    return bool(np.allclose(now.astype(float).ravel(), before.ravel(), tolerance, 1e-5 * spread))

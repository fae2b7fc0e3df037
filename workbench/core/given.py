"""Checks on the probabilities and draws from which users make a predictive."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats
from workbench.core.blocks import Component, Draws
from workbench.core.derived_laws import Atoms
from workbench.core.errors import WorkbenchError, counted, listed
from workbench.core.labels import in_row_order, numbers
from workbench.core.law import ClassLaw

# Single-precision probabilities, as neural networks give, miss 1 by about this much.
_SUM_TOLERANCE = 1e-5


def class_component(
    p: Any, classes: Any, index: Any, inputs: Any
) -> tuple[Component, pd.Index, tuple[Hashable, ...]]:
    """A model from probabilities, with the labels of its rows and classes."""
    if isinstance(p, pd.DataFrame):
        classes = list(p.columns if classes is None else classes)
        if set(classes) == set(p.columns) and p.columns.is_unique:
            p = p.iloc[:, [list(p.columns).index(label) for label in classes]]
        index = p.index if index is None else index
    values = numbers(p, "The probabilities")
    if values.ndim not in (2, 3) or values.shape[-1] < 2 or (values.ndim == 3 and not len(values)):
        raise WorkbenchError(
            f"The probabilities have the shape {values.shape}. Give rows × classes, or draws × "
            "rows × classes, with two classes or more: np.stack([1 - p, p], axis=-1) for two."
        )
    values = values if values.ndim == 3 else values[None]
    rows, labels = _row_labels(index, inputs, values.shape[1]), _classes(classes, values.shape[2])
    _normalise(values, rows)
    return Component("given", len(values), lambda r: Draws(ClassLaw(values[:, r]))), rows, labels


def draws_component(
    draws: Any, weights: Any, index: Any, inputs: Any
) -> tuple[Component, pd.Index]:
    """A model from simulated outcomes, with the labels of its rows."""
    values = numbers(draws, "The draws")
    if values.ndim != 2 or not len(values):
        raise WorkbenchError(
            f"The draws have the shape {values.shape}. Give draws × rows: draws[:, None] for "
            "one row, and draws.reshape(-1, rows) to join chains."
        )
    if index is None and isinstance(draws, pd.DataFrame):
        index = draws.columns
    rows = _row_labels(index, inputs, values.shape[1])
    if (broken := ~np.isfinite(values).all(axis=0)).any():
        raise WorkbenchError(f"The draws of the rows {listed(rows[broken])} are NaN or infinite.")
    shares = None if weights is None else _draw_weights(weights, values.shape)

    def evaluate(r: Any) -> Draws:
        return Draws(Atoms(values[:, r]), None if shares is None else shares[:, r])

    return Component("given", len(values), evaluate), rows


def row_inputs(inputs: Any, index: pd.Index) -> pd.DataFrame | None:
    """The frame from which costs are read, in the order of the rows."""
    if inputs is None:
        return None
    if isinstance(inputs, pd.DataFrame):
        return in_row_order(inputs, index, "`inputs`").copy(deep=False)
    raise WorkbenchError(f"`inputs` must be a data frame, not a {type(inputs).__name__}.")


def _row_labels(index: Any, inputs: Any, rows: int) -> pd.Index:
    if rows == 0:
        raise WorkbenchError("There are no rows. Give at least one.")
    if index is None and not isinstance(inputs, pd.DataFrame):
        return pd.RangeIndex(rows)
    source, labels = ("inputs", inputs.index) if index is None else ("index", index)
    if len(labels) != rows:
        raise WorkbenchError(
            f"`{source}` has {counted(len(labels), 'row')}, but the predictions have {rows:,}."
        )
    return labels if isinstance(labels, pd.Index) else pd.Index(labels)


def _classes(classes: Any, count: int) -> tuple[Hashable, ...]:
    given = range(count) if classes is None else classes
    labels = tuple(x.item() if isinstance(x, np.generic) else x for x in given)
    if len(labels) != count or len(set(labels)) != count:
        raise WorkbenchError(
            f"The probabilities have {count} columns, but the classes are {listed(labels, 10)}. "
            "Give one distinct label for each column."
        )
    return labels


def _normalise(values: Floats, rows: pd.Index) -> None:
    with np.errstate(invalid="ignore"):
        totals = values @ np.ones(values.shape[2])
    if not values.min() >= 0:
        bad = ~(values >= 0).all(axis=(0, 2))
        raise WorkbenchError(
            f"The probabilities of the rows {listed(rows[bad])} are negative or NaN."
        )
    gaps = np.abs(totals - 1)
    if (off := gaps > _SUM_TOLERANCE).any():
        raise WorkbenchError(
            f"The probabilities of the rows {listed(rows[off.any(axis=0)])} don't sum to 1 (one "
            f"sum is {totals[off][0]:.6g}). Give a column for every class, and normalise each row."
        )
    if gaps.max() > 1e-14:
        values /= totals[..., None]


def _draw_weights(weights: Any, shape: tuple[int, ...]) -> Floats:
    values = numbers(weights, "The weights")
    if values.shape not in (shape[:1], shape):
        raise WorkbenchError(
            f"The weights have the shape {values.shape}, but the draws have {shape}. "
            "Give one weight for each draw, or for each draw and row."
        )
    values = values.reshape(shape[0], -1)
    if not (np.isfinite(values).all() and values.min() >= 0 and values.any(axis=0).all()):
        raise WorkbenchError(
            "The weights must be finite and not negative, and some must be positive in each row."
        )
    values = values / values.max(axis=0)
    return np.broadcast_to(values / values.sum(axis=0), shape)

"""Find how a rows × rows matrix of data was made from the training frame's columns.

A matrix that was worked out with NumPy hides its inputs. The usual ones show them all the same:
distances or differences between rows, and which rows share a group.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from scipy import optimize

from workbench.backends.columns.inference import frame_columns, spread_rows
from workbench.core.arrays import Floats

_TOLERANCE = 1e-6  # Relative to the largest entry: the rounding of single precision.


@dataclass(frozen=True, eq=False)
class MatrixFormula:
    """How an entry follows from two rows.

    Attributes:
        columns: The numbers, or the codes of the labels, in each column that it reads.
        entry: Gives its graph from the two rows' difference in each of those.
        compares_codes: Whether all that matters is whether they differ.
    """

    columns: dict[Hashable, Floats]
    entry: Callable[[list[Any]], Any]
    compares_codes: bool = False


def find_formula(matrix: Floats, frame: pd.DataFrame) -> MatrixFormula | None:
    """A formula that gives every entry of a matrix over the frame's rows, or None."""
    if matrix.shape != (len(frame), len(frame)) or not np.isfinite(matrix).all():
        return None
    own, apart = matrix[0, 0], matrix - matrix[0, 0]
    if apart.min() < 0 < apart.max():
        return _difference(own, apart, frame)
    return (
        _grouping(own, apart, frame)
        or _distance(own, apart, frame, power=2)
        or _distance(own, apart, frame, power=1)
    )


def constant_off_diagonal(matrix: Floats) -> float | None:
    """The value of every entry off the diagonal, if they have just one."""
    off = matrix[np.not_equal(*np.indices(matrix.shape))]
    return float(off[0]) if (off == off[0]).all() else None


def equal_columns(values: Floats, frame: pd.DataFrame | None) -> list[Hashable]:
    """The labels of the columns that hold these very numbers."""
    columns = [] if frame is None else frame.select_dtypes("number").items()
    return [label for label, column in columns if np.array_equal(column, values)]


def _grouping(own: float, apart: Floats, frame: pd.DataFrame) -> MatrixFormula | None:
    steps = np.unique(apart[apart != 0])
    for column in frame_columns(frame) if len(steps) == 1 else ():
        codes = column.factorised[0]
        if np.array_equal(codes[:, None] == codes, apart == 0):
            values = codes if column.numbers is None else column.numbers
            return MatrixFormula(
                {column.name: values},
                lambda gaps: own + steps[0] * pt.neq(gaps[0], 0),
                compares_codes=bool((values % 1 == 0).all()),
            )
    return None


def _distance(own: float, apart: Floats, frame: pd.DataFrame, power: int) -> MatrixFormula | None:
    """A Euclidean distance for a ``power`` of 2, and its square for 1."""
    columns, weights = _distance_weights(np.abs(apart) ** power, frame)
    sign = np.sign(apart.sum())

    def entry(gaps: list[Any]) -> Any:
        squares = (weight * gap**2 for weight, gap in zip(weights, gaps, strict=True))
        return own + sign * pt.add(*squares) ** (1 / power)

    return MatrixFormula(columns, entry) if columns else None


def _difference(own: float, apart: Floats, frame: pd.DataFrame) -> MatrixFormula | None:
    columns, weights = _distance_weights(apart**2, frame)
    if len(columns) != 1:
        return None
    [x] = columns.values()
    slope = np.sqrt(weights[0]) * np.sign(apart[x.argmax(), x.argmin()])
    fits = _agree(slope * (x[:, None] - x), apart)
    return MatrixFormula(columns, lambda gaps: own + slope * gaps[0]) if fits else None


def _distance_weights(
    squares: Floats, frame: pd.DataFrame
) -> tuple[dict[Hashable, Floats], list[float]]:
    """Some columns x and their weights w, such that ``squares`` is Σ w (xᵢ − xⱼ)². Or none."""
    numbers = {
        x.name: x.numbers
        for x in frame_columns(frame)
        if x.numbers is not None and np.isfinite(x.numbers).all() and np.ptp(x.numbers)
    }
    # A row number fits evenly spaced times by accident, so it is the last resort.
    likely = {n: x for n, x in numbers.items() if x[0] > 1 or (np.diff(x) != 1).any()}
    rows = spread_rows(len(frame))
    for columns in filter(None, (likely, numbers)):
        gaps = [_squared_gaps(x[rows] / np.ptp(x)).ravel() for x in columns.values()]
        shares = optimize.nnls(np.transpose(gaps), squares[np.ix_(rows, rows)].ravel())[0]
        used = shares > _TOLERANCE * shares.max()
        kept = {name: x for (name, x), flag in zip(columns.items(), used, strict=True) if flag}
        weights = (shares[used] / [np.ptp(x) ** 2 for x in kept.values()]).tolist()
        if _agree(sum(map(np.multiply, weights, map(_squared_gaps, kept.values()))), squares):
            return kept, weights
    return {}, []


def _squared_gaps(x: Floats) -> Floats:
    return np.square(x[:, None] - x)


def _agree(fitted: Any, matrix: Floats) -> bool:
    return bool(np.abs(fitted - matrix).max() <= _TOLERANCE * np.abs(matrix).max())

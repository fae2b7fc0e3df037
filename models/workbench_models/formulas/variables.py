"""One variable of a formula: a number, a factor, a polynomial, a spline or a smooth."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arguments import check_whole
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, plural
from workbench_models.formulas import bases
from workbench_models.formulas.advice import smooth_advice
from workbench_models.formulas.arithmetic import check_expression, evaluate_constant
from workbench_models.formulas.columns import evaluate_rows, has_safe_scale, is_factor
from workbench_models.formulas.levels import known_level_codes, level_position, observed_levels
from workbench_models.formulas.stored import Label, StoredValue
from workbench_models.formulas.syntax import Node

# Judgements: past these, a varying effect or a smaller spline is the better model.
MOST_LEVELS = 1000
MOST_DEGREE = 10
MOST_DF = 100
SMOOTH_KNOTS = 20  # A judgement: enough for about five waves, and few enough to sample quickly.

_CONTRASTS = ("Treatment", "Sum", "Helmert", "Poly", "Diff", "contr.sum", "contr.treatment")

# Each function's arguments, and how many of them it needs.
_SIGNATURES = {
    "C": (("x", "reference"), 1),
    "bs": (("x", "df", "degree", "knots"), 1),
    "center": (("x",), 1),
    "ns": (("x", "df", "knots"), 1),
    "poly": (("x", "degree"), 2),
    "s": (("x", "k"), 1),
    "scale": (("x",), 1),
}


@dataclass(frozen=True, eq=False)
class Variable:
    """A variable and its k columns. A factor's are the indicators of every level but the first.

    Attributes:
        name: Its name in results.
        source: The expression that is read from each row.
        basis: The function from those values to the columns, rows × k.
        centre: The columns' training means.
        prior_cholesky: The k × k factor of the prior covariance of its coefficients. It turns
            standard normals into coefficients that move η by about 1.
        levels: A factor's labels, the reference first. None for a number.
        is_smooth: Whether it is ``s(x)``, whose columns after the first are penalised.
    """

    name: str
    source: Node
    basis: Callable[[Floats], Floats]
    centre: Floats
    prior_cholesky: Floats
    levels: tuple[Label, ...] | None = None
    is_smooth: bool = False

    def read(self, frame: pd.DataFrame) -> Floats:
        """The source's value on each row: a number, or the code of a factor's level."""
        if self.levels is None:
            return evaluate_rows(self.source, frame)
        return known_level_codes(self.levels, _factor_column(self.source, frame))

    def column_names(self, every_level: bool) -> list[str]:
        """The names of its columns. With ``every_level``, a factor's reference has one too."""
        if self.levels is not None:
            return [f"{self.name}[{level}]" for level in self.levels[not every_level :]]
        width = len(self.centre)
        if self.is_smooth:
            return [f"{self.name}[{j or 'linear'}]" for j in range(width)]
        return [f"{self.name}[{j + 1}]" for j in range(width)] if width > 1 else [self.name]


@dataclass(frozen=True)
class _Transform:
    """The function around a variable, such as ``bs`` or "" for none, with checked arguments."""

    function: str
    source: Node
    degree: int = 3
    inner_knots: int = 0
    knots: tuple[float, ...] | None = None
    reference: Label | None = None

    @property
    def width(self) -> int:
        """The number of a polynomial's or a spline's columns, and otherwise 1."""
        return self.inner_knots + (self.degree if self.function in ("bs", "poly") else 1)


def check_variable(node: Node) -> None:
    """Refuse a variable that calls anything but the documented functions."""
    source = _read_transform(node).source
    check_expression(source)
    if not any(source.names()):
        raise WorkbenchError(f"{node} reads no column of the data.")


def is_smooth(node: Node) -> bool:
    """Whether a variable is a penalised smooth, ``s(x)``."""
    return (node.kind, node.value) == ("call", "s")


def fewest_columns(node: Node) -> int:
    """How many columns a variable makes, as far as the formula tells: for a factor, 1."""
    return 2 if is_smooth(node) else _read_transform(node).width


def exchangeable_contrasts(contrasts: int) -> Floats:
    """The Cholesky factor of a prior for contrasts that doesn't depend on the reference level.

    Under it, the difference between any two levels is a standard normal.
    """
    return np.linalg.cholesky((np.eye(contrasts) + 1) / 2)


def learn_variable(node: Node, frame: pd.DataFrame) -> dict[str, Any]:
    """A variable's levels, or its knots and scaling, as JSON."""
    transform = _read_transform(node)
    source = transform.source
    if is_smooth(node) and source.kind == "name" and is_factor(frame[source.value]):
        raise WorkbenchError(
            f"{node} needs numbers, and {source} holds labels. Write {source}, or (1 | {source})."
        )
    if transform.function == "C" or (node.kind == "name" and is_factor(frame[node.value])):
        return _learn_factor(transform, _factor_column(transform.source, frame))
    x = evaluate_rows(transform.source, frame)
    distinct = np.unique(x)
    if len(distinct) == 1:
        raise WorkbenchError(f"{transform.source} is {x[0]:g} in every row: leave it out.")
    if not has_safe_scale(distinct):
        raise WorkbenchError(f"{transform.source} is too large or too small to square: rescale it.")
    if is_smooth(node):
        return _learn_smooth(transform, x, distinct)
    learnt = _learn_basis(transform, node, x, distinct)
    columns = _restore_basis(transform, StoredValue(learnt))(x)
    if transform.function in ("bs", "ns"):
        factor = bases.whitening_matrix(columns, str(node)) / np.sqrt(columns.shape[1])
    else:
        # Two values are two groups, whose difference gets the same prior as a factor's.
        factor = np.diag(1 / (np.ptp if len(distinct) == 2 else np.std)(columns, axis=0))
    return learnt | {"centre": columns.mean(axis=0).tolist(), "spread": factor.tolist()}


def restore_variable(node: Node, stored: StoredValue) -> Variable:
    """The variable, from what ``learn_variable`` found."""
    transform = _read_transform(node)
    if "levels" in stored.as_type(dict):
        levels = stored["levels"].as_labels(2)
        width = len(levels) - 1
        stored.require(width < MOST_LEVELS)
        centre, basis = stored["centre"].as_array(width), partial(_indicators, width)
        factor = exchangeable_contrasts(width)
        return Variable(node.label, transform.source, basis, centre, factor, levels)
    curve = _restore_basis(transform, stored)
    width = curve(np.zeros(1)).shape[1]
    centre, factor = stored["centre"].as_array(width), stored["spread"].as_array(width, width)
    stored["spread"].require(np.diag(factor).all())
    return Variable(node.label, transform.source, curve, centre, factor, is_smooth=is_smooth(node))


def _read_transform(node: Node) -> _Transform:
    if node.kind != "call" or node.value not in _SIGNATURES:
        return _Transform("", node)
    if is_smooth(node):
        return _read_smooth(node)
    given = node.arguments(*_SIGNATURES[node.value])
    number = evaluate_constant(given["degree"]) if "degree" in given else 3
    degree = check_whole(f"The degree of {node}", number, most=MOST_DEGREE)
    if node.value in ("bs", "ns"):
        return _read_spline(node, given, degree)
    if (reference := given.get("reference")) is None:
        return _Transform(node.value, given["x"], degree)
    # Patsy's contrasts. A bare name is a label only by keyword: C(x, reference=Sum).
    if reference.kind == "call" or (
        reference.value in _CONTRASTS and reference.kind == "name" and reference in node.parts
    ):
        raise WorkbenchError(
            f"In {node}: a factor's levels are compared with one of them. To choose it, write "
            f'C({given["x"]}, reference="label").'
        )
    label = reference.value if reference.kind == "text" else str(reference)
    return _Transform(node.value, given["x"], reference=label)


def _read_spline(node: Node, given: dict[str, Node], degree: int) -> _Transform:
    if ("df" in given) == ("knots" in given):
        raise WorkbenchError(f"In {node}: give either df=4, say, or knots=[20, 40].")
    if "df" in given:
        least = degree if node.value == "bs" else 1
        df = check_whole(f"The df of {node}", evaluate_constant(given["df"]), least, MOST_DF)
        return _Transform(node.value, given["x"], degree, inner_knots=df - least)
    if given["knots"].kind != "list" or len(given["knots"].parts) > MOST_DF:
        raise WorkbenchError(f"In {node}: knots is a list like [20, 40], of up to {MOST_DF}.")
    knots = sorted({evaluate_constant(knot) for knot in given["knots"].parts})
    return _Transform(node.value, given["x"], degree, len(knots), tuple(knots))


def _read_smooth(node: Node) -> _Transform:
    if advice := smooth_advice(node):
        raise WorkbenchError(f"In {node}: {advice}")
    given = node.arguments(*_SIGNATURES["s"])
    k = evaluate_constant(given["k"]) if "k" in given else SMOOTH_KNOTS
    knots = check_whole(f"The k of {node}", k, 3, MOST_DF)
    return _Transform("s", given["x"], inner_knots=knots - 2)


def _factor_column(source: Node, frame: pd.DataFrame) -> pd.Series:
    if source.kind == "name":
        return frame[source.value]
    return pd.Series(evaluate_rows(source, frame), frame.index, name=str(source))


def _indicators(width: int, codes: Floats) -> Floats:
    return np.equal.outer(codes, np.arange(1, width + 1)).astype(float)


def _learn_factor(transform: _Transform, column: pd.Series) -> dict[str, Any]:
    levels = observed_levels(column)
    if not 2 <= len(levels) <= MOST_LEVELS:
        raise WorkbenchError(
            f"The factor {column.name!r} has {plural(len(levels), 'level')}, and needs from 2 "
            f"to {MOST_LEVELS:,}. Leave it out, or for many levels write (1 | {transform.source})."
        )
    if transform.reference is not None:
        role = f"The reference of {column.name!r}"
        levels.insert(0, levels.pop(level_position(transform.reference, levels, role)))
    shares = np.bincount(known_level_codes(levels, column), minlength=len(levels)) / len(column)
    return {"levels": levels, "centre": shares[1:].tolist()}


def _learn_smooth(transform: _Transform, x: Floats, distinct: Floats) -> dict[str, Any]:
    knots = bases.smooth_knots(distinct, transform.inner_knots + 2)
    if len(knots) < 3:
        raise WorkbenchError(
            f"A smooth needs three different values, and {transform.source} has two: write it "
            "without s()."
            if len(distinct) < 3
            else f"{transform.source} runs from {distinct[0]:g} to {distinct[-1]:g}, and nearly "
            "all its values lie in a tiny part of that range. Correct the outlier, or take logs."
        )
    weights, sds = bases.fit_smooth(x, knots)
    spread = np.diag([1 / x.std(), *sds])
    arrays = {"knots": knots, "weights": weights, "centre": 0 * spread[0], "spread": spread}
    can_grow = len(knots) == transform.inner_knots + 2 < min(len(distinct), MOST_DF)
    return {name: array.tolist() for name, array in arrays.items()} | {"can_grow": can_grow}


def _learn_basis(transform: _Transform, node: Node, x: Floats, distinct: Floats) -> dict[str, Any]:
    """What fixes a numeric variable's columns: its mean and sd, recurrence, or knots."""
    if transform.function in ("center", "scale"):
        return {"mean": x.mean().item(), "sd": x.std(ddof=1).item()}
    if not transform.function:
        return {}
    if len(distinct) <= (width := transform.width):
        raise WorkbenchError(
            f"{node} needs more than {width} different values, and the data have "
            f"{len(distinct)}. Lower its degree or df."
        )
    if transform.function == "poly":
        return {"recurrence": bases.fit_recurrence(x, transform.degree).tolist()}
    if transform.knots is None:
        return {"knots": bases.quantile_knots(x, distinct, transform.inner_knots).tolist()}
    low, high = distinct[[0, -1]].tolist()
    if transform.knots[0] <= low or transform.knots[-1] >= high:
        raise WorkbenchError(f"In {node}: put the knots inside the data, {low:g} to {high:g}.")
    return {"knots": [low, *transform.knots, high]}


def _restore_basis(transform: _Transform, stored: StoredValue) -> Callable[[Floats], Floats]:
    """The function from a numeric variable's values to its columns."""
    if transform.function == "poly":
        steps = stored["recurrence"].as_array(transform.degree, 2)
        stored["recurrence"].require((steps[:, 1] > 0).all())
        return partial(bases.polynomial_basis, steps)
    if transform.function == "s":
        knots = stored["knots"].as_array(-1)
        stored["knots"].require(2 < len(knots) <= MOST_DF and (np.diff(knots) > 0).all())
        weights = stored["weights"].as_array(len(knots), -1)
        stored["weights"].require(1 < weights.shape[1] < len(knots))
        return bases.smooth_basis(knots, weights)
    if transform.function in ("bs", "ns"):
        knots = stored["knots"].as_array(transform.inner_knots + 2)
        stored["knots"].require((np.diff(knots) > 0).all())
        return bases.spline_basis(knots, transform.degree if transform.function == "bs" else None)
    mean = stored["mean"].as_array() if transform.function else 0.0
    sd = stored["sd"].as_array() if transform.function == "scale" else 1.0
    stored["sd"].require(sd > 0)
    return lambda x: (x[:, None] - mean) / sd

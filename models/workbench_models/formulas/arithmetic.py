"""The arithmetic that a formula may do inside a function's brackets."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench_models.formulas.advice import term_advice
from workbench_models.formulas.syntax import Node

_NUMPY_NAMES = ("abs", "cos", "exp", "log", "log10", "log1p", "log2", "sin", "sqrt")
_FUNCTIONS = {"I": np.positive} | {name: getattr(np, name) for name in _NUMPY_NAMES}
_OPERATORS: Mapping[str, Callable[..., Any]] = {
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


def check_expression(node: Node) -> None:
    """Refuse anything but columns, numbers, operators and the listed functions."""
    _operation(node)
    for part in node.parts:
        check_expression(part)


def evaluate_expression(node: Node, column: Callable[[str], Floats | float]) -> Floats:
    """An expression's value, where ``column(name)`` gives a column's numbers.

    It is NaN or infinite where the arithmetic has no answer.
    """
    if node.kind == "name":
        return np.asarray(column(node.value))
    operation = _operation(node)
    operands = [evaluate_expression(part, column) for part in node.parts]
    with np.errstate(all="ignore"):
        return np.asarray(operation(*operands), float)


def evaluate_constant(node: Node, known: Mapping[str, float] | None = None) -> float:
    """The finite value of an expression whose only names are those of ``known`` numbers."""
    value = float(evaluate_expression(node, lambda name: (known or {}).get(name, np.nan)))
    if not np.isfinite(value):
        raise WorkbenchError(f"Expected a finite number, not {node}.")
    return value


def _operation(node: Node) -> Callable[..., Any]:
    """The function that computes a node from its parts' values."""
    match node.kind:
        case "name" | "number":
            return lambda: float(node.value)
        case "bracket":
            return np.positive
        case "negation":
            return np.negative
        case "sum":
            return lambda *parts: sum(parts)
        case "operator" if node.value in _OPERATORS:
            return _OPERATORS[node.value]
        case "call" if node.value in _FUNCTIONS and len(node.parts) == 1:
            return _FUNCTIONS[node.value]
    if advice := term_advice(node):
        raise WorkbenchError(f"Can't compute {node}. {advice}")
    raise WorkbenchError(
        f"Can't compute {node}. Arithmetic takes columns, numbers, + - * / ^, comparisons, and "
        f"these functions of one argument: {', '.join(_FUNCTIONS)}. A whole variable can also be "
        "C, bs, center, ns, offset, poly, s or scale. For anything else, add a column to the data."
    )

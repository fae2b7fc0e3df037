"""The arithmetic that a formula may do inside a function's brackets."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench_models.formulas.syntax import Node

FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "I": np.positive,
    "abs": np.abs,
    "cos": np.cos,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "sin": np.sin,
    "sqrt": np.sqrt,
}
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


def check(node: Node) -> None:
    """Refuse anything but columns, numbers, operators and the listed functions."""
    _operation(node)
    for part in node.parts:
        check(part)


def evaluated(node: Node, column: Callable[[str], Floats | float]) -> Floats:
    """The value, which is NaN or infinite where the arithmetic has no answer."""
    if node.kind == "name":
        return np.asarray(column(node.value))
    operation = _operation(node)
    with np.errstate(all="ignore"):
        return np.asarray(operation(*(evaluated(part, column) for part in node.parts)), float)


def constant(node: Node, known: Mapping[str, float] | None = None) -> float:
    """The value of an expression that reads no column."""
    value = float(evaluated(node, lambda name: (known or {}).get(name, np.nan)))
    if not np.isfinite(value):
        raise WorkbenchError(f"Expected a finite number, not {node}.")
    return value


def _operation(node: Node) -> Callable[..., Any]:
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
        case "call" if node.value in FUNCTIONS and len(node.parts) == 1:
            return FUNCTIONS[node.value]
    raise WorkbenchError(
        f"Can't compute {node}. Arithmetic takes columns, numbers, + - * / ^, comparisons, and "
        f"these functions of one argument: {', '.join(FUNCTIONS)}. A whole variable can also be "
        "C, bs, center, ns, offset, poly or scale. For anything else, add a column to the data."
    )

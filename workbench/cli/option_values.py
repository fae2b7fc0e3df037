"""Parse options whose values have a structure, such as ``kfold(10)`` or ``treat=0.15``."""

import ast
import inspect
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from workbench.core.errors import WorkbenchError, listing

# These take Python functions or tables, which an option can't hold.
_PYTHON_ONLY = ("column", "custom", "table", "utility")


def callable_names(module: ModuleType) -> list[str]:
    """The module's public functions that an option may name."""
    return [name for name in module.__all__ if name not in _PYTHON_ONLY]


def call_by_name(module: ModuleType, text: str, option: str, *leading: Any) -> Any:
    """Call the module's function that ``text`` names, as in ``kfold(10)``. No code is evaluated.

    Its arguments must be literals, and a bare word is read as text. ``leading`` arguments go before
    them. ``option`` is the flag to name in an error.
    """
    name, bracket, rest = text.strip().partition("(")
    name = name.strip().replace("-", "_")
    if name not in callable_names(module):
        raise WorkbenchError(
            f"{option} has no {name!r}. Choose from {listing(callable_names(module), 20)}."
        )
    function = getattr(module, name)
    try:
        call = ast.parse(f"f({rest if bracket else ')'}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError
        arguments = [*leading, *map(_parse_literal, call.args)]
        keywords = {str(word.arg): _parse_literal(word.value) for word in call.keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise WorkbenchError(
            f"{option} {text!r} can't be read. Its arguments are numbers, words or text in quotes, "
            f"as in {name}(option='~ x')."
        ) from None
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        takes = ", ".join(list(inspect.signature(function).parameters)[len(leading) :]) or "nothing"
        raise WorkbenchError(f"{option} {text!r}: {error}. {name}(...) takes {takes}.") from None
    return function(*arguments, **keywords)


def parse_named_numbers(texts: Iterable[str], option: str) -> dict[str, float]:
    """Read ``NAME=NUMBER`` items. Integers stay so, as a capacity of 1 differs from 1.0."""
    found: dict[str, float] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        try:
            if not name or name in found:
                raise ValueError
            found[name] = int(value) if value.isdecimal() else float(value)
        except ValueError:
            raise WorkbenchError(
                f"{option} takes NAME=NUMBER, with each name once, not {text!r}."
            ) from None
    return found


def _parse_literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Name | ast.Attribute):
        return ast.unparse(node)
    if isinstance(node, ast.List | ast.Tuple):
        return [_parse_literal(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        keys = [_parse_literal(key) for key in node.keys if key is not None]
        if len(set(keys)) < len(node.values):
            raise ValueError
        return dict(zip(keys, map(_parse_literal, node.values), strict=True))
    return ast.literal_eval(node)

"""Parse text into a syntax tree, with R's precedence. No part of it is ever run as Python."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.core.errors import WorkbenchError

MOST_CHARACTERS = 100_000  # Room for the most terms allowed, at 100 characters each.
MOST_DEPTH = 50  # Keeps the recursion over a tree well inside Python's limit.

_PLAIN_NAME = r"(?:[^\W\d]|\.)[\w.]*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>{_PLAIN_NAME})|`(?P<quoted>[^`]+)`|(?P<text>"[^"]*"|'[^']*')
    |(?P<sign>\*\*|\|\||[<>=!]=|[-+*/:^~|()\[\],=<>])|(?P<stray>\S)""",
    re.VERBOSE,
)
_COMPARISONS = dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), 4)
_PRECEDENCE = {"=": 1, "~": 2, "|": 3, "||": 3, **_COMPARISONS, "+": 5, "-": 5, "*": 6, "/": 6}
_PRECEDENCE |= {":": 7, "^": 9}
_UNARY_PRECEDENCE = 8  # A sign binds tighter than ":", and looser than "^".
# By how the text goes on at a syntax error. The last matches anything.
_CURES = {
    "~": "Put the outcome's column before ~, as in y ~ x.",
    "%in%": "For b %in% a, write a:b.",
    "::": "Name a function without its package, as in ns(x, df=4).",
    "$": "Name a column without its data frame. If the $ is in its name, put that in backticks.",
    "&": "For 'and', multiply the comparisons, as in I((x > 0) * (z > 0)).",
    ",": "Join terms with +. A model has one formula, so its noise is the same in every row.",
    "{": "Put arithmetic inside I(), as in I(x / 2).",
    "": "Join terms with +, and put a column's name in backticks if it has spaces or signs, as in "
    "`blood pressure`.",
}


@dataclass(frozen=True)
class Node:
    """A node of the syntax tree.

    Attributes:
        kind: One of name, number, text, call, list, bracket, sum, negation, operator and dot.
        value: The name, number or text itself, a call's function, or an operator's sign.
        parts: The operands or arguments. A sum holds all of its own, and negates those that are
            subtracted.
    """

    kind: str
    value: str = ""
    parts: tuple["Node", ...] = ()

    def __str__(self) -> str:
        parts = [str(part) for part in self.parts]
        match self.kind:
            case "name":
                plain = re.fullmatch(_PLAIN_NAME, self.value)
                return self.value if plain else f"`{self.value}`"
            case "text":
                return repr(self.value)
            case "call" | "bracket":
                return f"{self.value}({', '.join(parts)})"
            case "list":
                return f"[{', '.join(parts)}]"
            case "negation":
                return f"-{parts[0]}"
            case "sum":
                return " + ".join(parts).replace(" + -", " - ")
            case "operator":
                return (self.value if self.value in ":^=" else f" {self.value} ").join(parts)
        return self.value

    @property
    def label(self) -> str:
        """Its name in results, where a column has no backticks."""
        return self.value if self.kind == "name" else str(self)

    def is_operator(self, *signs: str) -> bool:
        """Whether it is a binary operator with one of these signs."""
        return self.kind == "operator" and self.value in signs

    def names(self) -> Iterator[str]:
        """The names of the columns that it reads."""
        if self.kind == "name":
            yield self.value
        elif self.is_operator("="):
            if self.parts[0].label == "x":  # Every other argument is a constant or a label.
                yield from self.parts[1].names()
        else:
            for part in self.parts:
                yield from part.names()

    def arguments(self, names: Sequence[str], required: int) -> dict[str, "Node"]:
        """A call's arguments by name, whether they were given by position or by keyword.

        The function takes ``names``, and needs the first ``required`` of them.
        """
        given: dict[str, Node] = {}
        for position, part in enumerate(self.parts):
            name = names[position] if position < len(names) else ""
            if part.is_operator("="):
                name, part = part.parts[0].label, part.parts[1]
            if name not in names or name in given:
                raise WorkbenchError(f"In {self}: {self.value} takes {', '.join(names)}.")
            given[name] = part
        if missing := [name for name in names[:required] if name not in given]:
            raise WorkbenchError(f"In {self}: give {' and '.join(missing)}.")
        return given


def parse(text: str) -> Node:
    """The syntax tree of a formula or a prior."""
    if len(text) > MOST_CHARACTERS:
        raise WorkbenchError(f"A formula may have at most {MOST_CHARACTERS:,} characters.")
    parser = _Parser(text)
    tree = parser.expression(0, 0)
    parser.expect("")
    return tree


class _Parser:
    """A top-down operator precedence parser (Pratt, 1973). ``tokens`` holds what is left."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [*_TOKEN.finditer(text)][::-1]

    def expression(self, least_precedence: int, depth: int) -> Node:
        """Read an operand, and all following operators that bind above ``least_precedence``."""
        if depth > MOST_DEPTH:
            raise WorkbenchError(f"A formula may nest at most {MOST_DEPTH} operations deep.")
        left = self._operand(depth + 1)
        while (precedence := _PRECEDENCE.get(sign := self._peek(), 0)) > least_precedence:
            depth += 1
            if sign in ("+", "-"):
                left = self._sum(left, depth)
            else:
                self.tokens.pop()
                right = self.expression(_UNARY_PRECEDENCE if sign == "^" else precedence, depth)
                left = Node("operator", sign, (left, right))
        return left

    def expect(self, sign: str) -> None:
        """Consume the next token, which must be ``sign``. The end of the text is ""."""
        if self._peek() != sign:
            raise self._syntax_error()
        del self.tokens[-1:]

    def _sum(self, first: Node, depth: int) -> Node:
        parts = [first]
        while (sign := self._peek()) in ("+", "-"):
            self.tokens.pop()
            part = self.expression(_PRECEDENCE["+"], depth)
            parts.append(part if sign == "+" else Node("negation", parts=(part,)))
        return Node("sum", parts=tuple(parts))

    def _operand(self, depth: int) -> Node:
        kind, text = self.tokens[-1].lastgroup if self.tokens else None, self._peek()
        if kind in (None, "stray") or (kind == "sign" and text not in "-(["):
            raise self._syntax_error()
        self.tokens.pop()
        if text == "-":
            return Node("negation", parts=(self.expression(_UNARY_PRECEDENCE, depth),))
        if text == "[":
            return Node("list", parts=self._items("]", depth))
        if text == "(":
            inner = self.expression(0, depth)
            self.expect(")")
            return Node("bracket", parts=(inner,))
        if kind == "name" and self._peek() == "(":
            self.tokens.pop()
            return Node("call", text.removeprefix("np."), self._items(")", depth))
        if kind in ("quoted", "text"):
            return Node("name" if kind == "quoted" else "text", text[1:-1])
        return Node("dot" if text == "." else str(kind), text)

    def _items(self, closing: str, depth: int) -> tuple[Node, ...]:
        """Read expressions between commas, up to the closing bracket."""
        items = [] if self._peek() == closing == ")" else [self.expression(0, depth)]
        while self._peek() == ",":
            self.tokens.pop()
            items.append(self.expression(0, depth))
        self.expect(closing)
        return tuple(items)

    def _peek(self) -> str:
        text = self.tokens[-1].group() if self.tokens else ""
        return "^" if text == "**" else text

    def _syntax_error(self) -> WorkbenchError:
        if not self.tokens:
            return WorkbenchError(f"{self.text[-200:]!r} ends too soon: finish its last term.")
        token = self.tokens[-1]
        before = self.text[: token.start()][-60:]
        rest = self.text[token.start() - before.endswith(":") :]
        cure = next(cure for start, cure in _CURES.items() if rest.startswith(start))
        if rest.startswith("[") and "~" in rest:
            cure = "To choose the class that counts as success, give positive=."
        place = f"after {before!r}" if before.strip() else "at the start"
        return WorkbenchError(f"Can't read {token.group()[:60]!r} {place}. {cure}")

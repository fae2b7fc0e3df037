"""What a formula says: its outcome, terms, offsets and varying effects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from workbench.core.errors import WorkbenchError
from workbench_models.formulas import arithmetic, variables
from workbench_models.formulas.syntax import Node, parsed

MOST_TERMS = 1000
MOST_ORDER = 6

# The variables that are multiplied together. The intercept has none.
type Term = tuple[Node, ...]
type _Terms = dict[frozenset[Node], Term]


@dataclass(frozen=True)
class Varying:
    """Terms whose coefficients differ between the groups that some columns define."""

    terms: tuple[Term, ...]
    by: tuple[str, ...]
    correlated: bool


@dataclass(frozen=True)
class Formula:
    outcome: str
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...]
    varying: tuple[Varying, ...]

    def variables(self) -> tuple[Node, ...]:
        terms = [*self.terms, *(term for varying in self.varying for term in varying.terms)]
        return tuple(dict.fromkeys(node for term in terms for node in term))

    def inputs(self) -> tuple[str, ...]:
        """The columns that a prediction needs."""
        names = [name for node in (*self.variables(), *self.offsets) for name in node.names()]
        return tuple(dict.fromkeys([*names, *(name for v in self.varying for name in v.by)]))


def term_name(term: Term) -> str:
    return ":".join(node.label for node in term) or "Intercept"


def read_formula(text: str, columns: Sequence[str] = ()) -> Formula:
    """Parse and check a formula. A dot stands for all of ``columns`` but the outcome."""
    tree = parsed(text) if isinstance(text, str) else None
    if tree is None or not tree.is_operator("~"):
        raise WorkbenchError(f"A formula is text like 'y ~ x + z', not {text!r:.200}.")
    left, right = tree.parts
    if left.kind != "name":
        raise WorkbenchError(
            f"The outcome must be a column, not {left}, so that predictions and scores are on its "
            "own scale. For log(y), use the lognormal family; else add a column to the data."
        )
    expander = _Expander([name for name in columns if name != left.value])
    terms, offsets = [], []
    varying: list[Varying] = []
    for term in expander.side(right):
        if not any(map(_stands_alone, term)):
            terms.append(term)
        elif len(term) > 1:
            raise WorkbenchError(f"{term_name(term)} can't be an interaction: join it with +.")
        elif term[0].kind == "call":
            offsets.append(term[0].arguments(["x"], 1)["x"])
        else:
            varying.extend(expander.varying(term[0]))
    return _checked(Formula(left.value, tuple(terms), tuple(offsets), tuple(varying)))


def _checked(formula: Formula) -> Formula:
    for node in formula.variables():
        variables.check(node)
    for node in formula.offsets:
        arithmetic.check(node)
    if formula.outcome in formula.inputs():
        raise WorkbenchError(f"The outcome {formula.outcome!r} can't also be a predictor.")
    effects = [(frozenset(t), frozenset(v.by)) for v in formula.varying for t in v.terms]
    if len(set(effects)) < len(effects):
        raise WorkbenchError(
            "The same effect varies twice by one group. Each bracket has an intercept unless "
            "it says 0: write (1 + x + z | g), or (1 | g) + (0 + x | g)."
        )
    return formula


def _stands_alone(node: Node) -> bool:
    return node.is_operator("|", "||") or (node.kind, node.value) == ("call", "offset")


@dataclass(frozen=True)
class _Expander:
    dot: Sequence[str]

    def side(self, node: Node) -> list[Term]:
        """The terms, simplest first, with an intercept unless it is taken out."""
        if node.is_operator("|", "||"):
            raise WorkbenchError(f"Put varying effects in brackets, as in x + (1 | g): {node}")
        return sorted(self._sum(node, {frozenset(): ()}).values(), key=len)

    def varying(self, bar: Node) -> Iterator[Varying]:
        terms = tuple(self.side(bar.parts[0]))
        groupings = self._terms(bar.parts[1]).values()
        if not terms or not all(by and all(n.kind == "name" for n in by) for by in groupings):
            raise WorkbenchError(f"In ({bar}): put terms before the bar, and columns after it.")
        for by in groupings:
            yield Varying(terms, tuple(node.value for node in by), bar.value == "|")

    def _sum(self, node: Node, terms: _Terms) -> _Terms:
        for part in node.parts if node.kind == "sum" else [node]:
            adding = part.kind != "negation"
            part = part if adding else part.parts[0]
            if part == Node("number", "0"):
                adding, part = not adding, Node("number", "1")
            if adding:
                terms = _limited(terms | self._terms(part) | terms)
            else:
                for key in self._terms(part):
                    terms.pop(key, None)
        return terms

    def _terms(self, node: Node) -> _Terms:
        if node.kind in ("name", "call") or node.is_operator("|", "||"):
            return _distinct([(node,)])
        if node == Node("number", "1"):
            return _distinct([()])
        if node.kind == "dot":
            return _distinct((Node("name", name),) for name in self.dot)
        if node.kind == "bracket":
            return self._terms(node.parts[0])
        if node.kind == "sum" and Node("number", "0") not in node.parts:
            return self._sum(node, {})
        if node.is_operator("^"):
            return self._power(node)
        if node.is_operator(":", "*", "/"):
            return _combined(node.value, *map(self._terms, node.parts))
        raise WorkbenchError(f"{node} is not a term. Put arithmetic inside I(), as in I(2 * x).")

    def _power(self, node: Node) -> _Terms:
        terms = base = self._terms(node.parts[0])
        if node.parts[0].kind in ("name", "call"):
            raise WorkbenchError(f"In a formula, ^ crosses terms. For a power, write I({node}).")
        for _ in range(variables.whole(node.parts[1], f"the power in {node}", MOST_ORDER) - 1):
            terms = _combined("*", terms, base)
        return terms


def _combined(sign: str, left: _Terms, right: _Terms) -> _Terms:
    outer = [sum(left.values(), ())] if sign == "/" else list(left.values())
    crossed = _distinct(a + b for a in outer for b in right.values())
    kept = {":": {}, "*": left | right, "/": left}[sign]
    return _limited(kept | crossed)


def _distinct(terms: Iterable[Term]) -> _Terms:
    found: _Terms = {}
    for term in terms:
        if len(key := frozenset(term)) > MOST_ORDER:
            raise WorkbenchError(f"An interaction may have at most {MOST_ORDER} variables.")
        found.setdefault(key, tuple(dict.fromkeys(term)))
        _limited(found)
    return found


def _limited(terms: _Terms) -> _Terms:
    if len(terms) > MOST_TERMS:
        raise WorkbenchError(f"A formula may have at most {MOST_TERMS:,} terms: use fewer.")
    return terms

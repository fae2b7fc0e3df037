"""Expand a formula into its outcome, terms, offsets and varying effects.

The notation is that of Wilkinson and Rogers (1973) as R reads it, with lme4's brackets for varying
effects (Bates and others, 2015).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from workbench.core.arguments import check_whole
from workbench.core.errors import WorkbenchError
from workbench_models.formulas import arithmetic, variables
from workbench_models.formulas.advice import outcome_advice
from workbench_models.formulas.syntax import Node, parse

# Judgements, far past any usual model. They stop (a + b + …)^k before it exhausts the memory.
MOST_TERMS = 1000
MOST_ORDER = 6

# The variables that are multiplied together. The intercept has none.
type Term = tuple[Node, ...]
type _Terms = dict[frozenset[Node], Term]


@dataclass(frozen=True)
class VaryingTerms:
    """One ``(terms | by)`` bracket: terms whose coefficients differ between groups."""

    terms: tuple[Term, ...]
    by: tuple[str, ...]
    correlated: bool


@dataclass(frozen=True)
class Formula:
    """A formula with its operators expanded. ``terms`` are those outside any bracket."""

    outcome: str
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...]
    varying: tuple[VaryingTerms, ...]

    def variables(self) -> tuple[Node, ...]:
        """Each distinct variable in the terms and the brackets, such as ``x`` or ``log(z)``."""
        terms = [*self.terms, *(term for varying in self.varying for term in varying.terms)]
        return tuple(dict.fromkeys(node for term in terms for node in term))

    def inputs(self) -> tuple[str, ...]:
        """The columns that a prediction needs."""
        names = [name for node in (*self.variables(), *self.offsets) for name in node.names()]
        return tuple(dict.fromkeys([*names, *(name for v in self.varying for name in v.by)]))


def term_name(term: Term) -> str:
    """A term's name in results, such as ``x:z``."""
    return ":".join(node.label for node in term) or "Intercept"


def read_formula(text: str, columns: Sequence[str] = ()) -> Formula:
    """Parse and check a formula. A dot stands for all of ``columns`` but the outcome."""
    tree = parse(text) if isinstance(text, str) else None
    if tree is None or not tree.is_operator("~"):
        raise WorkbenchError(f"A formula is text like 'y ~ x + z', not {text!r:.200}.")
    left, right = tree.parts
    if left.kind != "name":
        raise WorkbenchError(f"The outcome must be a column, not {left}. {outcome_advice(left)}")
    expander = _TermExpander([name for name in columns if name != left.value])
    terms, offsets = [], []
    varying: list[VaryingTerms] = []
    for term in expander.expand(right):
        if not any(map(_is_offset_or_varying, term)):
            terms.append(term)
        elif len(term) > 1:
            raise WorkbenchError(f"{term_name(term)} can't be an interaction: join it with +.")
        elif term[0].kind == "call":
            offsets.append(term[0].arguments(["x"], 1)["x"])
        else:
            varying.extend(expander.expand_bracket(term[0]))
    formula = Formula(left.value, tuple(terms), tuple(offsets), tuple(varying))
    _check_formula(formula)
    return formula


def _check_formula(formula: Formula) -> None:
    """Refuse unknown functions, the outcome as a predictor, and an effect that varies twice."""
    for node in formula.variables():
        variables.check_variable(node)
    for node in formula.offsets:
        arithmetic.check_expression(node)
    if formula.outcome in formula.inputs():
        raise WorkbenchError(f"The outcome {formula.outcome!r} can't also be a predictor.")
    for term in formula.terms:
        if sum(map(variables.is_smooth, term)) > 1:
            raise WorkbenchError(
                f"{term_name(term)} multiplies smooths. For a surface, write "
                "ns(x, df=3) * ns(z, df=3)."
            )
    for varying in formula.varying:
        if smooths := [node for t in varying.terms for node in t if variables.is_smooth(node)]:
            smooth, by = smooths[0], ":".join(f"C({Node('name', name)})" for name in varying.by)
            raise WorkbenchError(
                f"{smooth} can't vary inside a bracket. For a curve in each of a few groups, write "
                f"{by} * {smooth}. For many, put {smooth} outside and its plain input inside."
            )
    effects = [(frozenset(t), frozenset(v.by)) for v in formula.varying for t in v.terms]
    if len(set(effects)) < len(effects):
        raise WorkbenchError(
            "The same effect varies twice by one group. Each bracket has an intercept unless "
            "it says 0: write (1 + x + z | g), or (1 | g) + (0 + x | g)."
        )


def _is_offset_or_varying(node: Node) -> bool:
    return node.is_operator("|", "||") or (node.kind, node.value) == ("call", "offset")


@dataclass(frozen=True)
class _TermExpander:
    """Turns a syntax tree into terms. A dot stands for ``dot_columns``."""

    dot_columns: Sequence[str]

    def expand(self, node: Node) -> list[Term]:
        """A right-hand side's terms, simplest first, with an intercept unless it is removed."""
        if node.is_operator("|", "||"):
            raise WorkbenchError(f"Put varying effects in brackets, as in x + (1 | g): {node}")
        return sorted(self._expand_sum(node, {frozenset(): ()}).values(), key=len)

    def expand_bracket(self, bar: Node) -> Iterator[VaryingTerms]:
        """The varying terms of one bracket. ``(1 | a / b)`` gives two sets."""
        if bar.parts[0].is_operator("|"):
            raise WorkbenchError(f"In ({bar}): a bracket has one bar, as in (1 + x | g).")
        terms = tuple(self.expand(bar.parts[0]))
        groupings = self._expand_node(bar.parts[1]).values()
        if not terms or not all(by and all(n.kind == "name" for n in by) for by in groupings):
            raise WorkbenchError(
                f"In ({bar}): put terms before the bar, and plain columns after it, as in "
                "(1 + x | g). A column of any type can label groups."
            )
        for by in groupings:
            yield VaryingTerms(terms, tuple(node.value for node in by), bar.value == "|")

    def _expand_sum(self, node: Node, terms: _Terms) -> _Terms:
        """Add and remove terms from left to right. Adding 0 removes the intercept."""
        for part in node.parts if node.kind == "sum" else [node]:
            adding = part.kind != "negation"
            part = part if adding else part.parts[0]
            if part == Node("number", "0"):
                adding, part = not adding, Node("number", "1")
            if adding:
                terms = _limit_terms(terms | self._expand_node(part) | terms)
            else:
                for key in self._expand_node(part):
                    terms.pop(key, None)
        return terms

    def _expand_node(self, node: Node) -> _Terms:
        if node.kind in ("name", "call") or node.is_operator("|", "||"):
            return _unique_terms([(node,)])
        if node == Node("number", "1"):
            return _unique_terms([()])
        if node.kind == "dot":
            return _unique_terms((Node("name", name),) for name in self.dot_columns)
        if node.kind == "bracket":
            return self._expand_node(node.parts[0])
        if node.kind == "sum" and Node("number", "0") not in node.parts:
            return self._expand_sum(node, {})
        if node.is_operator("^"):
            return self._expand_power(node)
        if node.is_operator(":", "*", "/"):
            return _cross_terms(node.value, *map(self._expand_node, node.parts))
        raise WorkbenchError(f"{node} is not a term. Put arithmetic inside I(), as in I(2 * x).")

    def _expand_power(self, node: Node) -> _Terms:
        terms = base = self._expand_node(node.parts[0])
        if node.parts[0].kind in ("name", "call"):
            raise WorkbenchError(f"In a formula, ^ crosses terms. For a power, write I({node}).")
        power = arithmetic.evaluate_constant(node.parts[1])
        for _ in range(check_whole(f"The power in {node}", power, most=MOST_ORDER) - 1):
            terms = _cross_terms("*", terms, base)
        return terms


def _cross_terms(sign: str, left: _Terms, right: _Terms) -> _Terms:
    """The terms of ``left:right``, ``left * right`` or ``left / right``."""
    outer = [sum(left.values(), ())] if sign == "/" else list(left.values())
    crossed = _unique_terms(a + b for a in outer for b in right.values())
    kept = {":": {}, "*": left | right, "/": left}[sign]
    return _limit_terms(kept | crossed)


def _unique_terms(terms: Iterable[Term]) -> _Terms:
    """The terms without repeats, where a:b and b:a are one."""
    found: _Terms = {}
    for term in terms:
        if len(key := frozenset(term)) > MOST_ORDER:
            raise WorkbenchError(f"An interaction may have at most {MOST_ORDER} variables.")
        found.setdefault(key, tuple(dict.fromkeys(term)))
        _limit_terms(found)
    return found


def _limit_terms(terms: _Terms) -> _Terms:
    if len(terms) > MOST_TERMS:
        raise WorkbenchError(f"A formula may have at most {MOST_TERMS:,} terms: use fewer.")
    return terms

"""Check that a parameter means the same in each model, and that one which is absent is zero."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations
from math import isclose

from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, Findings
from workbench.core.parameters import Element, ModelTerm, ParameterNames, TermVariable

type _Readers = dict[str, set[TermVariable]]

_CURE = (
    "Average something that the models share: their predictions, another parameter, or a function "
    "of each one's posterior, as in estimate({model: function})."
)


def check_same_meaning(
    label: str, elements: Mapping[str, Element], names: Mapping[str, ParameterNames]
) -> Findings:
    """The doubt, if any, that ``elements``, by model, share more than a name."""
    findings = []
    for a, b in combinations([m for m in elements if names[m].terms is not None], 2):
        first, second = names[a], names[b]
        one, other = first.term_of.get(elements[a]), second.term_of.get(elements[b])
        differs = f"{label!r} doesn't mean the same in {a!r} and {b!r}"
        if (one and one.part) != (other and other.part):
            raise WorkbenchError(
                f"{differs}: it is {elements[a].label!r} in one, and {elements[b].label!r} in the "
                "other. Name it as fit.table does."
            )
        scales = (one and one.scale) or first.scale, (other and other.scale) or second.scale
        shorter, longer = sorted(scales, key=len)
        # Where the spread is constant, a slope is that of the mean and of the median alike.
        is_either = one and _slope_inputs(one) and longer.startswith(f"{shorter} of the ")
        if shorter != longer and not is_either:
            cause = f"its scale is {scales[0]!r} in one, and {scales[1]!r} in the other"
            return (Finding("meanings-differ", "error", f"{differs}: {cause}. {_CURE}"),)
        families = first.family, second.family
        is_familys = one is None or (one.part and not one.by)
        if is_familys and len({name.removeprefix("zero_inflated_") for name in families}) > 1:
            findings.append(f"{differs}: their families are {' and '.join(families)}.")
        if one and other and (conflict := _find_conflict(one, first, other, second)):
            findings.append(f"{differs}: {conflict}. {_CURE}")
    return tuple(Finding("meanings-differ", "warning", message) for message in findings[:1])


def check_absent_is_zero(
    label: str,
    element: Element,
    having: ParameterNames,
    model: str,
    lacking: ParameterNames,
    is_declared: bool,
) -> Findings:
    """Refuse to take as zero an element that the other model holds in another form.

    ``having`` is the model that has the element, and ``lacking`` the one, called ``model``, that
    doesn't. Where the formulas can't tell that it is zero, the result is a warning, unless the
    user said so by leaving ``model`` out of a mapping (``is_declared``).
    """
    term = having.term_of.get(element)
    if having.terms is None:  # A hand-written variable may be named after the column that it reads.
        column = element.cell[0] if element.cell else element.variable
        term = ModelTerm(column, frozenset([TermVariable(column, frozenset([column]))]))
    substitutes, is_known = _find_substitutes(element, term, having, lacking)
    if term in substitutes:
        same = substitutes[substitutes.index(term)].elements
        if own := [name for name, x in lacking.shown.items() if x in same]:
            raise WorkbenchError(
                f"Model {model!r} has no {label!r}, but it isn't zero there: that model holds the "
                f"term as {listing(own)}. Ask for a name that both print, or pass a mapping from "
                "each model to its own."
            )
    if substitutes:
        forms = listing(dict.fromkeys(_describe_term(x) for x in substitutes))
        raise WorkbenchError(
            f"Model {model!r} has no {label!r}, but it isn't zero there: that model has {forms} "
            f"in its place. {_CURE}"
        )
    if is_known or is_declared:
        return ()
    message = (
        f"Model {model!r} has no {label!r}, and nothing shows that it is zero there. If it is, "
        f"leave {model!r} out of a mapping from each model to its name for the quantity."
    )
    return (Finding("meanings-differ", "warning", message),)


def _find_substitutes(
    element: Element, term: ModelTerm | None, having: ParameterNames, lacking: ParameterNames
) -> tuple[list[ModelTerm], bool]:
    """The terms that take an absent element's place, and whether finding none shows it is zero."""
    terms = lacking.terms or ()
    if term is None:  # A family's parameter, which the other model may give a formula.
        return [x for x in terms if x.part == element.variable], False
    if having.terms is None:  # Any term with inputs may be it, under another name.
        return _overlapping_terms(term, having, lacking), not any(x.inputs for x in terms)
    if any(x.part == term.part for x in terms):
        return _overlapping_terms(term, having, lacking), True
    if term.part in lacking.shown and not (term.by or _slope_inputs(term)):
        return [ModelTerm(term.part, frozenset())], False  # That scale is constant there.
    # Another family's scale may vary with the same inputs.
    scales = [x for x in terms if x.part and x.inputs and x.inputs == term.inputs]
    return scales, bool(term.inputs) and lacking.terms is not None


def _find_conflict(
    one: ModelTerm, first: ParameterNames, other: ModelTerm, second: ParameterNames
) -> str:
    """How two models read a term's columns in different ways, or "" if they don't."""
    here, there = _readers(first, one), _readers(second, other)
    for column in sorted(here.keys() & there.keys()):
        if here[column] != there[column]:
            forms = _describe(here[column]), _describe(there[column])
            return f"one reads {column!r} as {forms[0]}, and the other as {forms[1]}"
        means = {x: x.mean for x in there[column]}
        if not all(isclose(x.mean, means[x], rel_tol=1e-5, abs_tol=1e-9) for x in here[column]):
            return f"they were fitted to different values of {column!r}, as if one were rescaled"
    if not (one.by or _slope_inputs(one)) and _offset_inputs(first) != _offset_inputs(second):
        return "their offsets differ, so it is a rate of different things"
    # An intercept is always the value at zero, so a further input changes nothing.
    if _slope_inputs(one) and (crossed := (here.keys() ^ there.keys()) - one.inputs - other.inputs):
        return (
            f"in only one does it interact with {listing(sorted(crossed))}, so the average holds "
            "only where that is 0, or at its reference level"
        )
    return ""


def _offset_inputs(names: ParameterNames) -> set[frozenset[str]]:
    return {x.inputs for x in names.terms or () if x.name.startswith("offset(")}


def _slope_inputs(term: ModelTerm) -> frozenset[str]:
    """The inputs whose change a coefficient measures. The mean of a factor's level has none."""
    return frozenset().union(*(x.inputs for x in term.variables if not x.every_level))


def _readers(names: ParameterNames, term: ModelTerm) -> _Readers:
    """By column, the variables that decide what a term's coefficients mean.

    A coefficient is a slope where the other terms with its inputs are flat, or zero.
    """
    found, inputs = defaultdict[str, set[TermVariable]](set), _slope_inputs(term)
    for other in names.terms or ():
        if (other.part, other.by) == (term.part, term.by) and inputs <= other.inputs:
            for variable in other.variables:
                for column in variable.inputs:
                    found[column].add(variable)
    return found


def _overlapping_terms(
    term: ModelTerm, having: ParameterNames, lacking: ParameterNames
) -> list[ModelTerm]:
    """The terms of ``lacking`` that can do some of the work of one that it lacks."""
    others = [x for x in lacking.terms or () if x.part == term.part and term.inputs <= x.inputs]
    if not term.inputs:  # With no intercept, only plain columns pass through the origin.
        fixed = [x for x in others if not x.by]
        return [x for x in fixed if not (x.variables and all(v.is_plain for v in x.variables))]
    if not term.by and all(x.is_plain for x in term.variables):
        return others
    # A term that both models have is no substitute: beside x, an absent I(x^2) is zero.
    shared = set(having.terms or ())
    substitutes = [x for x in others if x not in shared or _contains(x, term)]
    if any(x.every_level for x in term.variables):  # Each level's own slope, against a pooled one.
        own = (x for x in lacking.terms or () if (x.part, x.by) == (term.part, term.by))
        substitutes += [
            x for x in own if x not in shared and _slope_inputs(x) == _slope_inputs(term)
        ]
    return substitutes


def _contains(term: ModelTerm, other: ModelTerm) -> bool:
    return term.by == other.by and other.variables <= term.variables


def _describe(variables: set[TermVariable]) -> str:
    return " + ".join(sorted(map(_describe_variable, variables)))


def _describe_variable(variable: TermVariable) -> str:
    coding = "every level" if variable.every_level else variable.coding
    return f"{variable.label} ({coding})" if coding else variable.label


def _describe_term(term: ModelTerm) -> str:
    is_main = len(term.variables) == 1 and not term.by and not term.part
    return _describe(set(term.variables)) if is_main else term.name

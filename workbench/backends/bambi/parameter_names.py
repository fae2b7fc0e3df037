"""Which of a Bambi model's variables a reader wants, and what each of its terms reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from workbench.backends.bambi.rows import Expression
from workbench.backends.bambi.snapshot import components_of
from workbench.core.parameters import ModelTerm, ParameterNames, TermVariable, array_elements

# The catalogue's names for the families whose parameters have the same names in both.
_FAMILIES = {"gaussian": "linear", "t": "student_t"}


def bambi_names(built: Any, posterior: Any, is_logged: bool) -> ParameterNames:
    """Under Bambi's names: the coefficients, the groups' sds, and then the other parameters.

    ``posterior`` holds the variables of its table. With ``is_logged``, the response is a log.
    """
    spec, family = built.spec, built.spec.family
    link = family.link[family.likelihood.parent].name
    if is_logged:
        link = "log" if link == "identity" else f"{link} of a log"
    elif "lognormal" in family.name and link == "identity":
        link = "log"
    if built.classes is not None:
        link = link if family.name == "bernoulli" else f"{family.name} {link}"
        link += f" against {built.classes[built.response.is_reversed]}"
    terms = list(_read_terms(spec, posterior, link, is_logged or "lognormal" in family.name))
    rank = {x.variable: bool(term.by) for term in terms for x in term.elements}
    smooths = [x for own in spec.conditional_parameters.values() for x in own.hsgp_terms.values()]
    bases = [f"{x.alias or x.name}{end}" for x in smooths for end in ("", "_weights")]
    variables = [x for x in posterior.data_vars if x not in (*built.by_group, *bases)]
    variables.sort(key=lambda name: rank.get(name, 2))
    shown = {x.label: x for name in variables for x in array_elements(posterior[name])}
    dims = {x: built.model.named_vars_to_dims[x] for x in built.by_group}
    return ParameterNames(shown, terms, _FAMILIES.get(family.name, family.name), link, dims)


def _read_terms(spec: Any, posterior: Any, link: str, is_of_logs: bool) -> Iterator[ModelTerm]:
    likelihood = spec.family.likelihood
    level = f"{link} of the median" if is_of_logs else link
    if "psi" in likelihood.params:  # It is 1 less the catalogue's extra_zeros.
        level += " without extra_zeros"
        zeros = TermVariable("psi", frozenset(["extra_zeros"]))
        yield ModelTerm("psi", frozenset([zeros]))
    if "threshold" in likelihood.params:
        elements = array_elements(posterior["threshold"]) if "threshold" in posterior else []
        yield ModelTerm("threshold", frozenset(), elements=elements)
    for key, parameter in spec.conditional_parameters.items():
        part, own_link = "" if key == likelihood.parent else key, spec.family.link[key].name
        for term in parameter.terms.values():
            name, is_varying = term.alias or term.name, hasattr(term.term, "factor")
            variables = _term_variables(term.term.expr if is_varying else term.term)
            groups = _term_variables(term.term.factor) if is_varying else frozenset()
            holders = [name, f"{name}_offset"] if is_varying else [name]
            if is_varying:
                holders += [f"{name}_{term.hyperprior_alias.get(x, x)}" for x in term.prior.args]
            elements = [x for v in holders if v in posterior for x in array_elements(posterior[v])]
            is_level = not (part or is_varying) and all(x.every_level for x in variables)
            scale = f"{link}, with the {own_link} of {part}" if part and own_link != "log" else link
            by = frozenset[str]().union(*(x.inputs for x in groups))
            yield ModelTerm(name, variables, part, by, elements, level if is_level else scale)


def _term_variables(term: Any) -> frozenset[TermVariable]:
    found = []
    for x in components_of(term):
        inputs = frozenset(Expression.of(x).names)
        if x.kind == "categoric":
            left_out = [str(v) for v in x.levels if str(v) not in x.contrast_matrix.labels]
            coding = f"against {left_out[0]}" if left_out else ""
            found.append(TermVariable(x.name, inputs, coding, every_level=not left_out))
        else:  # Its splines and scaling have the catalogue's names, but other columns.
            is_learnt = getattr(getattr(x, "call", None), "stateful_transform", None) is not None
            coding, mean = "Bambi's" if is_learnt else "", np.ravel(np.mean(x.value, axis=0))[0]
            found.append(TermVariable(x.name, inputs, coding, mean=mean))
    return frozenset(found)

"""Which of a catalogue model's variables a reader wants, their names, and what each term reads."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from pytensor.graph.traversal import ancestors

from workbench.core.parameters import (
    Element,
    ModelTerm,
    ParameterNames,
    TermVariable,
    list_elements,
)
from workbench_models.formulas.design import Design
from workbench_models.formulas.expansion import Term, VaryingTerms, term_name
from workbench_models.formulas.predictors import Predictors

# A variable over these dimensions has an entry for each column or group. It is shown only as a
# coefficient, an sd or a correlation.
_TERM_DIMS = ("term", "_group", "_pair")


class CatalogueNames:
    """Reads a recipe's PyMC model. ``is_logged`` says that its outcome is the log of the user's."""

    def __init__(
        self, model: Any, recipe: Any, classes: tuple[Hashable, ...] | None, is_logged: bool
    ) -> None:
        self._model, self._recipe = model, recipe
        self._variables = {x.name: x for x in (*model.free_RVs, *model.deterministics)}
        self._link = _describe_link(recipe, classes, is_logged)
        self._shown: list[tuple[str, Element]] = []
        self._terms: list[ModelTerm] = []

    def read(
        self, formulas: Mapping[str, Predictors], indices: Sequence[str], priors: Collection[str]
    ) -> ParameterNames:
        """The coefficients, then the groups' sds and correlations, then all other parameters.

        Args:
            formulas: Each linear predictor's, by the parameter that it is of. "" is for η.
            indices: The input that holds each row's group, for each of their brackets in turn.
            priors: The names that ``priors=`` takes.
        """
        for part, predictors in formulas.items():
            self._add_coefficients(part, predictors)
        brackets = [(part, x, v) for part, x in formulas.items() for v in x.formula.varying]
        for bracket, index in zip(brackets, indices, strict=True):
            self._add_bracket(*bracket, index.removesuffix("_index"))
        taken = {x.variable for _, x in self._shown}
        own = [name for name in self._own_variables(priors) if name not in taken]
        self._add_own(own)
        components = len(self._model.coords.get("component", ()))
        scale = f"{self._link}, with {components} components" if components > 1 else self._link
        return ParameterNames(self._distinct_names(), self._terms, self._recipe.family, scale)

    def _elements(self, variable: str) -> list[Element]:
        if variable not in self._variables:
            return []
        axes = (self._model.coords[dim] for dim in self._dims(variable))
        return list_elements(variable, axes)

    def _dims(self, variable: str) -> Sequence[str]:
        return tuple(self._model.named_vars_to_dims.get(variable, ()))

    def _add_coefficients(self, part: str, predictors: Predictors) -> None:
        prefix, design = f"{part}_" if part else "", predictors.design
        by_column: dict[str, list[Element]] = {}
        for element in self._elements(f"{prefix}coefficient"):
            by_column.setdefault(element.cell[0], []).append(element)
        for term in predictors.formula.terms:
            columns = design.names[design.terms.get(term_name(term), slice(0))]
            elements = [x for column in columns for x in by_column.get(column, ())]
            variables = _term_variables(term, predictors, columns)
            name, scale = prefix + term_name(term), self._link
            if not part and all(x.every_level for x in variables):
                scale = _describe_intercept(self._recipe, scale)
            self._terms.append(ModelTerm(name, variables, part, elements=elements, scale=scale))
            if not any((node.kind, node.value) == ("call", "s") for node in term):
                labels = (x.cell[0] + "".join(f"[{c}]" for c in x.cell[1:]) for x in elements)
                self._shown += zip((prefix + label for label in labels), elements, strict=True)
        for node in predictors.formula.offsets:
            variable = TermVariable(f"offset({node})", frozenset(node.names()))
            self._terms.append(ModelTerm(variable.label, frozenset([variable]), part))

    def _add_bracket(
        self, part: str, predictors: Predictors, varying: VaryingTerms, stem: str
    ) -> None:
        prefix, by, groups = f"{part}_" if part else "", ":".join(varying.by), frozenset(varying.by)
        design = Design(varying.terms, predictors.variables)
        # Sds whose priors are of several kinds are held in a variable for each kind.
        holders = [x for x in self._variables if x.startswith(f"{stem}_sd_")]
        holders = [f"{stem}_sd"] if f"{stem}_sd" in self._variables else holders
        sds = {(*x.cell, "Intercept")[0]: x for name in holders for x in self._elements(name)}
        effects, every = self._elements(f"{stem}_effect"), set[TermVariable]()
        for term in varying.terms:
            columns = design.names[design.terms.get(term_name(term), slice(0))]
            self._shown += [(f"sd({prefix}{x} | {by})", sds[x]) for x in columns]
            own = [x for x in effects if varying.terms == ((),) or x.cell[-1] in columns]
            name, elements = f"sd({prefix}{term_name(term)} | {by})", [*map(sds.get, columns), *own]
            every |= (variables := _term_variables(term, predictors, columns))
            self._terms.append(ModelTerm(name, variables, part, groups, elements, self._link))
        if pairs := self._elements(f"{stem}_correlation"):
            names = (f"{prefix}{a}, {prefix}{b}" for a, b in combinations(design.names, 2))
            self._shown += zip((f"cor({x} | {by})" for x in names), pairs, strict=True)
            name, variables = f"{prefix}cor({by})", frozenset(every)
            self._terms.append(
                ModelTerm(name, variables, f"{prefix}cor", groups, pairs, self._link)
            )

    def _own_variables(self, priors: Collection[str]) -> list[str]:
        """What isn't by term or group, and isn't sampled only to give another variable."""
        free, derived = self._model.free_RVs, self._model.deterministics
        sources = [[x for x in ancestors([y], free) if x in free] for y in derived if not y.ndim]
        recoded = [parents[0] for parents in sources if len(parents) == 1]
        return [
            name
            for name, x in self._model.named_vars.items()
            if x in derived or (x in free and x not in recoded and (name in priors or not x.ndim))
            if len(self._dims(name)) == x.ndim
            if not any(dim == "row" or dim.endswith(_TERM_DIMS) for dim in self._dims(name))
        ]

    def _add_own(self, variables: Sequence[str]) -> None:
        """Add the family's parameters. Those that take the intercept's place go first."""
        derived = [x for x in variables if self._variables[x] in self._model.deterministics]
        shares = [x.name for x in getattr(self._recipe, "parameters", ()) if x.support == "unit"]
        for name in variables:
            elements = self._elements(name)
            rows = [(x.label, x) for x in elements]
            if getattr(self._recipe, "eta_centre", "") is None and name == derived[-1]:
                self._shown[:0] = rows
                self._terms[0] = replace(self._terms[0], name=name, elements=elements, scale="")
                continue
            self._shown += rows
            if name in shares:  # A model that lacks a share of special rows has none of them.
                variable = TermVariable(name, frozenset([name]))
                self._terms.append(ModelTerm(name, frozenset([variable]), name, elements=elements))

    def _distinct_names(self) -> dict[str, Element]:
        """As in ``priors=``, a term that has another parameter's name takes backticks."""
        names = [name for name, x in self._shown if x.variable != "coefficient"]
        taken = {*names, *(x.label for _, x in self._shown), *self._variables}
        return {
            f"`{name}`" if x.variable == "coefficient" and name in taken else name: x
            for name, x in self._shown
        }


def _term_variables(
    term: Term, predictors: Predictors, columns: Iterable[str]
) -> frozenset[TermVariable]:
    found = []
    for node in term:
        variable, inputs = predictors.variables[node], frozenset(node.names())
        if variable.levels is None:
            found.append(TermVariable(node.label, inputs, mean=variable.centre[0]))
        elif any(f":{variable.column_names(True)[0]}:" in f":{x}:" for x in columns):
            found.append(TermVariable(node.label, inputs, every_level=True))
        else:
            found.append(TermVariable(node.label, inputs, f"against {variable.levels[0]}"))
    return frozenset(found)


def _describe_link(recipe: Any, classes: tuple[Hashable, ...] | None, is_logged: bool) -> str:
    """The scale of η. A family whose link is none of the usual ones has a scale of its own."""
    if getattr(recipe, "eta_scale", "") == "sd_y":
        link = "log" if is_logged else "identity"
    elif "1 / (1 + exp(−η))" in getattr(recipe, "likelihood_text", ""):
        link = "logit"
    elif getattr(recipe, "eta_centre", "") in ("log(mean_y)", "mean_log_y") and not is_logged:
        link = "log"
    else:
        link = recipe.family
    return link if classes is None else f"{link} against {classes[0]}"


def _describe_intercept(recipe: Any, link: str) -> str:
    """The intercept's scale. Families with one link share slopes, but η need not be of the mean."""
    if shares := [x.name for x in getattr(recipe, "parameters", ()) if x.support == "unit"]:
        return f"{link} without {shares[0]}"
    is_of_logs = getattr(recipe, "eta_centre", "") == "mean_log_y"
    if is_of_logs or (link == "log" and getattr(recipe, "eta_scale", "") == "sd_y"):
        return f"{link} of the {'scale' if 'scale' in recipe.likelihood_text else 'median'}"
    return link

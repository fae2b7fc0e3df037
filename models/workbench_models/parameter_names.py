"""Which of a catalogue model's variables a reader wants, their names, and what each term reads."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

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
from workbench_models.lazy_pymc import graph

# The endings of the dimensions that run over rows, columns or groups.
_LONG_DIMS = ("row", "term", "_group", "_pair")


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
        self._add_others(priors)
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

    def _sds(self, variable: str) -> dict[str, Element]:
        """By term. If their priors are of several kinds, each kind has a variable of its own."""
        kinds = [x for x in self._variables if x.startswith(f"{variable}_")]
        holders = [variable] if variable in self._variables else kinds
        return {(*x.cell, "Intercept")[0]: x for name in holders for x in self._elements(name)}

    def _add_coefficients(self, part: str, predictors: Predictors) -> None:
        prefix, design = f"{part}_" if part else "", predictors.design
        by_column: dict[str, list[Element]] = {}
        for element in self._elements(f"{prefix}coefficient"):
            by_column.setdefault(element.cell[0], []).append(element)
        sds, smooths = self._sds(f"{prefix}smooth_sd"), []
        for term in predictors.formula.terms:
            name, scale = term_name(term), self._link
            columns = design.names[design.terms.get(name, slice(0))]
            elements = [x for column in columns for x in by_column.get(column, ())]
            if name in sds:  # Nobody reads a smooth's basis.
                smooths.append((f"sd({prefix}{name})", sds[name]))
                elements.append(sds[name])
            else:
                labels = (x.cell[0] + "".join(f"[{c}]" for c in x.cell[1:]) for x in elements)
                self._shown += zip((prefix + label for label in labels), elements, strict=True)
            variables = _term_variables(term, predictors, columns)
            if not part and all(x.every_level for x in variables):
                scale = _describe_intercept(self._recipe, scale)
            elif not part and self._recipe.parameter_formulas:  # Mean and median then part ways.
                scale = f"{scale} of the {self._recipe.linked}"
            self._terms.append(
                ModelTerm(prefix + name, variables, part, elements=elements, scale=scale)
            )
        self._shown += smooths
        for node in predictors.formula.offsets:
            variable = TermVariable(f"offset({node})", frozenset(node.names()))
            self._terms.append(ModelTerm(variable.label, frozenset([variable]), part))

    def _add_bracket(
        self, part: str, predictors: Predictors, varying: VaryingTerms, stem: str
    ) -> None:
        prefix, by, groups = f"{part}_" if part else "", ":".join(varying.by), frozenset(varying.by)
        design = Design(varying.terms, predictors.variables)
        sds = self._sds(f"{stem}_sd")
        effects, every = self._elements(f"{stem}_effect"), set[TermVariable]()
        for term in varying.terms:
            columns = design.names[design.terms.get(term_name(term), slice(0))]
            self._shown += [(f"sd({prefix}{x} | {by})", sds[x]) for x in columns]
            own = [x for x in effects if varying.terms == ((),) or x.cell[-1] in columns]
            name, elements = (
                f"sd({prefix}{term_name(term)} | {by})",
                [sds[x] for x in columns] + own,
            )
            every |= (variables := _term_variables(term, predictors, columns))
            self._terms.append(ModelTerm(name, variables, part, groups, elements, self._link))
        if pairs := self._elements(f"{stem}_correlation"):
            names = (f"{prefix}{a}, {prefix}{b}" for a, b in combinations(design.names, 2))
            self._shown += zip((f"cor({x} | {by})" for x in names), pairs, strict=True)
            name, variables = f"{prefix}cor({by})", frozenset(every)
            self._terms.append(
                ModelTerm(name, variables, f"{prefix}cor", groups, pairs, self._link)
            )

    def _add_others(self, priors: Collection[str]) -> None:
        """Add what isn't by term or group, and isn't sampled only to give another variable."""
        free, taken = self._model.free_RVs, {x.variable for _, x in self._shown}
        derived = [x for x in self._model.deterministics if self._is_short(x)]
        # A family with no intercept ends with what takes its place, such as the cutpoints.
        intercepts = derived[-1] if getattr(self._recipe, "eta_centre", "") is None else None
        sampled = [x for x in free if self._is_short(x) and (x.name in priors or not x.ndim)]
        for variable in derived:
            parents = [x for x in graph.ancestors([variable], free) if x in free]
            if variable is intercepts or len(parents) == 1:
                sampled = [x for x in sampled if x not in parents or x.ndim != variable.ndim]
        for name, variable in self._model.named_vars.items():
            if name in taken or variable not in (*sampled, *derived):
                continue
            elements = self._elements(name)
            place = 0 if variable is intercepts else len(self._shown)
            self._shown[place:place] = [(x.label, x) for x in elements]
            if variable is intercepts:
                self._terms[0] = replace(self._terms[0], name=name, elements=elements, scale="")
            elif name in _special_shares(self._recipe):  # It is zero in a model that lacks it.
                share = TermVariable(name, frozenset([name]), "a share of the rows")
                self._terms.append(ModelTerm(name, frozenset([share]), elements=elements))

    def _is_short(self, variable: Any) -> bool:
        dims = self._dims(variable.name)
        return len(dims) == variable.ndim and not any(x.endswith(_LONG_DIMS) for x in dims)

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
    """The scale of η, as in "logit against No"."""
    link: str = recipe.link or recipe.family
    if is_logged:
        link = "log" if link == "identity" else f"{link} of a log"
    return link if classes is None else f"{link} against {classes[0]}"


def _describe_intercept(recipe: Any, link: str) -> str:
    """The intercept's scale. Families with one link share slopes, but η need not be of the mean."""
    if shares := _special_shares(recipe):
        return f"{link} without {shares[0]}"
    linked = "median" if (recipe.link, link) == ("identity", "log") else recipe.linked
    return link if linked == "mean" else f"{link} of the {linked}"


def _special_shares(recipe: Any) -> list[str]:
    """The parameters that are the share of rows which η doesn't explain, such as extra zeros."""
    return [x.name for x in getattr(recipe, "parameters", ()) if x.support == "unit"]

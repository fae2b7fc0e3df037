"""A Bambi model's priors and linear predictors, with the rows held in ``pm.Data``.

Bambi builds its design matrices into the graph, where new rows can't replace them. Here its own
term classes make each prior, and only the sums of products are written again.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bambi.backend import terms
from bambi.backend.utils import noncentered_default_for

from workbench.backends.bambi.groups import GroupingFactor
from workbench.backends.bambi.rows import FormulaRows
from workbench.backends.bambi.smooths import SmoothBasis
from workbench.core.arrays import Floats
from workbench.core.errors import call_each

ROW_DIM = "__obs__"  # Bambi's name.
CENTRED = "{}_centered"


class LinearPredictors:
    """Adds them to the PyMC model in context, for ``rows``. ``spec`` is the Bambi model.

    Attributes:
        inputs: For each ``pm.Data``, the function that gives its value in any rows.
        factors: What effects vary by, under the name of the input that indexes it.
        smooths: The basis of each ``hsgp`` term.
        variables: The intercepts under Bambi's names, as its own PyMC model has them: centred.
    """

    def __init__(self, spec: Any, rows: FormulaRows) -> None:
        self._spec, self._rows, self._model = spec, rows, pm.modelcontext(None)
        self.inputs: dict[str, Callable[[FormulaRows], Floats]] = {}
        self.factors: dict[str, GroupingFactor] = {}
        self.smooths: list[SmoothBasis] = []
        self.variables: dict[str, Any] = {}

    def add_input(self, name: str, compute: Callable[[FormulaRows], Floats]) -> Any:
        """A ``pm.Data`` that new rows fill by ``compute``."""
        if name not in self.inputs:
            self.inputs[name] = compute
            pm.Data(name, compute(self._rows))
        return self._model[name]

    def build(self, parameter: Any) -> Any:
        """The linear predictor of one of the likelihood's parameters. It is 0 with no terms."""
        parts = self._common(parameter)
        for term in parameter.offset_terms.values():
            offset = self.add_input(f"{term.name}_values", partial(_design, [term.term], 0.0))
            parts.append(offset if self._spec.response_term.coords else offset[:, 0])
        parts += [self._smooth(term) for term in parameter.hsgp_terms.values()]
        noncentered = noncentered_default_for(self._spec, parameter.name)
        parts += [self._varying(x, noncentered) for x in parameter.group_specific_terms.values()]
        return sum(parts[1:], parts[0]) if parts else 0

    def _common(self, parameter: Any) -> list[Any]:
        parts, intercept = [], parameter.intercept_term
        means = predictor_means(self._spec, parameter)
        if intercept is not None:
            name = intercept.alias or intercept.name
            intercept.alias = CENTRED.format(name) if means else name
            parts.append(terms.InterceptTerm(intercept).build(self._spec))
            self.variables[name], intercept.alias = self._model[intercept.alias], name
        if not (common := [terms.CommonTerm(x) for x in parameter.common_terms.values()]):
            return parts
        for term in common:
            self._model.add_coords(term.coords)
        slopes = pt.concatenate([term.build(self._spec) for term in common])
        centre = np.concatenate(list(means.values())) if means else 0.0
        if means:
            uncentred = self.variables[name] - pt.dot(centre, slopes)
            pm.Deterministic(name, uncentred, dims=tuple(self._spec.response_term.coords) or None)
        design = partial(_design, [x.term for x in parameter.common_terms.values()], centre)
        return [*parts, pt.dot(self.add_input(f"{parameter.name}_design", design), slopes)]

    def _varying(self, term: Any, noncentered: bool) -> Any:
        prior, name = terms.GroupSpecificTerm(term, noncentered), f"{term.term.factor.name}_index"
        if name not in self.factors:
            self.factors[name] = GroupingFactor.of(term.term.factor, self._rows)
        factor, (group_dim, *column_dim) = self.factors[name], prior.coords
        self._add_coords(prior.coords | {group_dim: factor.labels})
        effects = prior.build(self._spec)[self.add_input(name, factor.codes)]
        if term.kind == "intercept":
            return effects
        design = self.add_input(f"{term.name}_design", partial(_design, [term.term.expr], 0.0))
        return _row_products(design, effects if column_dim else effects[:, None])

    def _smooth(self, term: Any) -> Any:
        prior = terms.HSGPTerm(term)
        self._add_coords(prior.coords)
        fixed = prior.build(self._spec)
        # Bambi's own sum has the training rows built in, and gives way to the one below.
        self._model.deterministics.remove(fixed)
        del self._model.named_vars[fixed.name]
        dims = self._model.named_vars_to_dims.pop(fixed.name)
        self.smooths.append(smooth := SmoothBasis(term))
        weights = self._model[f"{prior.name}_weights"]
        basis = self.add_input(f"{prior.name}_basis", smooth.basis)
        if term.by_levels is None:
            return pm.Deterministic(prior.name, pt.dot(basis, weights), dims=dims)
        own = weights.swapaxes(0, 1)[self.add_input(f"{prior.name}_level", smooth.levels)]
        return pm.Deterministic(prior.name, _row_products(basis, own), dims=dims)

    def _add_coords(self, coords: dict[str, Any]) -> None:
        self._model.add_coords({k: x for k, x in coords.items() if k not in self._model.coords})


def predictor_means(spec: Any, parameter: Any) -> dict[str, Floats]:
    """By term, the means that Bambi takes from its columns. Empty if it centres nothing."""
    if parameter.intercept_term is None or not spec.center_predictors:
        return {}
    common = parameter.common_terms.values()
    return {x.alias or x.name: np.atleast_1d(np.asarray(x.data, float).mean(0)) for x in common}


def _design(formula_terms: list[Any], centre: Floats | float, rows: FormulaRows) -> Floats:
    parts = call_each({i: partial(rows.design, term) for i, term in enumerate(formula_terms)})
    return np.asarray(np.hstack(list(parts.values())) - centre)


def _row_products(design: Any, coefficients: Any) -> Any:
    """Each row's columns times its own coefficients, which may have a last axis of classes."""
    return (pt.shape_padright(design, coefficients.ndim - 2) * coefficients).sum(axis=1)

"""Split a model's likelihood into the rows of its outcome, and whatever else it observes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pytensor.compile.ops import TypeCastingOp

from workbench.backends.pymc.density.multivariate import Multivariate
from workbench.backends.pymc.density.one_column import one_column_axis
from workbench.backends.pymc.density.potential_density import OutcomeColumn, outcome_columns
from workbench.backends.pymc.density.potentials import (
    PotentialRows,
    broadcast_findings,
    read_potential_rows,
)
from workbench.backends.pymc.density.series import factorise_series
from workbench.backends.pymc.graph.model_graph import ModelGraph, sum_terms
from workbench.backends.pymc.graph.op_types import CensoredRV, family
from workbench.backends.pymc.graph.row_selection import RowSelector, as_measurable
from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing


@dataclass(frozen=True)
class Declarations:
    """What the user says about a model, beyond its graph. See ``Candidate``."""

    target: tuple[str, ...] = ()
    transform: Literal["log"] | None = None
    classes: tuple[Hashable, ...] | None = None
    potentials: Mapping[str, str] = field(default_factory=dict)
    effects: tuple[str, ...] = ()
    frame_rows: int | None = None
    horseshoe: bool = False


@dataclass(frozen=True, eq=False)
class Target:
    """One observed variable of the outcome.

    Attributes:
        name: As the user wrote it.
        y: The placeholder for its data.
        terms: Its log density, one for each row unless it is joint.
        distribution: Its distribution on the observed rows, if it has one.
        lags: For a series, how many rows back the outcomes lie that each row depends on.
        kept: The observed rows' positions among ``length`` rows, where some are missing.
        column_axis: The axis of the rows, where the data are n × 1 or 1 × n.
    """

    name: str
    y: Any
    terms: Any
    distribution: Any | None
    lags: tuple[int, ...] = ()
    kept: Ints | None = None
    length: int | None = None
    column_axis: int | None = None

    @property
    def axis(self) -> int:
        """The axis of ``y`` that holds the rows."""
        return self.column_axis or 0

    def by_row(self, array: Any) -> Any:
        """An array or a graph of the shape of ``y``, with the rows first."""
        return array if self.column_axis is None else array.ravel()


class Likelihood:
    """A model's likelihood, split into the rows of the outcome and the rest.

    Attributes:
        targets: The observed variables that make up the outcome.
        others: The names of the other observed variables.
        potentials: The names of the potentials that the user declared as likelihood.
        prior_potentials: The names of all the other potentials.
        joint: Why the outcome's rows are not the likelihood's, or None where they are.
        potential_rows: The likelihood's rows in that case, if its potentials have a term for each.
        vector: The outcome's distribution, where that is one normal or t vector over the rows.
        findings: Warnings of how the likelihood is written.
        terms: The graph of the outcome's log density, one value for each row; 0 if it has none.
        side: The graphs of the terms that belong to no row.
    """

    def __init__(self, graph: ModelGraph, declarations: Declarations) -> None:
        self.graph, self.declarations = graph, declarations
        names = {graph.missing[n].name if n in graph.missing else n: n for n in graph.observed}
        _check_declarations(graph, declarations, names)
        chosen = [name for name in declarations.target or names if name in names]
        self.targets = [_read_target(graph, name, names[name]) for name in chosen]
        self.others = [names[name] for name in names if name not in chosen]
        self.potentials = [n for n, role in declarations.potentials.items() if role == "likelihood"]
        potentials = [x.name for x in graph.model.potentials]
        self.prior_potentials = [name for name in potentials if name not in self.potentials]
        self.vector = self._read_vector()
        self.joint = None if self.vector else self._why_no_rows()
        self.side = [graph.terms[name] for name in (*self.others, *self.potentials)]
        terms = [self.add_jacobian(x.terms, x.y, x.distribution) for x in self.targets]
        by_row = [sum_by_row(x.by_row(term)) for x, term in zip(self.targets, terms, strict=True)]
        if self.joint or self.vector:
            self.side += terms
            self.terms = pt.zeros(len(self.values()))
        else:
            self.terms = pt.add(*by_row)
        self.potential_rows = self._read_potential_rows(by_row)
        self.findings = broadcast_findings(graph, potentials)

    @property
    def rows(self) -> int:
        """The number of rows."""
        return sum(self.potential_rows.sizes) if self.potential_rows else len(self.values())

    @property
    def row_terms(self) -> Any:
        """The graph of each row's log-likelihood, with its potentials."""
        return self.potential_rows.terms if self.potential_rows else self.terms

    @cached_property
    def potential_outcomes(self) -> list[list[OutcomeColumn]]:
        """For each set of rows that has a potential, the columns that could be its outcome."""
        if not (rows := self.potential_rows):
            return []
        known = self.values().ravel().astype(float) if self.targets else None
        return [
            outcome_columns(self.graph, terms, None if position else known)
            for position, terms in enumerate(rows.sets)
            if position or not rows.observed_alone
        ]

    @property
    def side_terms(self) -> dict[str, Any]:
        """By variable, the graphs of the terms that are not among ``row_terms``."""
        names = [*self.others, *self.potentials, *(target.name for target in self.targets)]
        beside = self.side[: len(self.others)] if self.potential_rows else self.side
        return dict(zip(names, beside, strict=False))

    def saved_terms(self) -> list[Any]:
        """The graphs of the rows and of the rest, as the file format's fingerprint splits them."""
        one_row = not self.joint and any(target.axis for target in self.targets)
        return [self.terms.sum(keepdims=True) if one_row else self.terms, sum_terms(self.side)]

    def weighted_sum(self, weights: Any) -> Any:
        """The log-likelihood. A row of weight 0 is masked, as 0 × −inf would be NaN."""
        side = self.side_terms.values()
        return sum_terms([pt.switch(pt.neq(weights, 0), weights * self.row_terms, 0.0), *side])

    def marginal_sum(self, weights: Any) -> Any:
        """The log-likelihood where the rows of weight 0 are integrated out of ``vector``."""
        assert self.vector
        y, kept = self.targets[0].y, pt.neq(weights, 0)
        joint = self.vector.marginal_log_density(y, kept)
        return sum_terms([self.add_jacobian(joint, y * kept, None), *self.side[:-1]])

    def add_jacobian(self, terms: Any, y: Any, distribution: Any) -> Any:
        """Turn a density of log y into one of y, if the user declared that transform."""
        if self.declarations.transform != "log":
            return terms
        if distribution is not None and isinstance(distribution.owner.op, CensoredRV):
            _, lower, upper = distribution.owner.inputs
            y = pt.switch((y > lower) & (y < upper), y, 0.0)  # A mass has no Jacobian.
        return terms - y.sum(axis=tuple(range(terms.ndim, y.ndim)))

    def values(self) -> Floats:
        """The observed outcome on its original scale, rows first."""
        return self.stack_outcomes([self.graph.data_values[target.y] for target in self.targets])

    def stack_outcomes(self, arrays: Sequence[Floats]) -> Floats:
        """An array for each target, as one outcome on its original scale."""
        arrays = [np.atleast_1d(x.by_row(a)) for x, a in zip(self.targets, arrays, strict=True)]
        if len(arrays) == 1:
            values = arrays[0]
        elif arrays and not self.joint:
            values = np.hstack([array.reshape(len(array), -1) for array in arrays])
        else:
            values = np.concatenate([np.empty(0), *(array.ravel() for array in arrays)])
        return np.exp(values) if self.declarations.transform == "log" else np.asarray(values)

    def observe(self, values: Floats) -> None:
        """Put other outcomes, shaped as ``values()`` gives them, in place of the graph's."""
        values = np.log(values) if self.declarations.transform == "log" else np.asarray(values)
        columns = values.reshape(1 if self.joint else len(values), -1)
        for target in self.targets:
            old = self.graph.data_values[target.y]
            width = old.size // len(columns)
            self.graph.data_values[target.y] = (
                columns[:, :width].reshape(old.shape).astype(old.dtype)
            )
            columns = columns[:, width:]

    def _read_vector(self) -> Multivariate | None:
        if len(self.targets) != 1 or self.potentials:
            return None
        [target] = self.targets
        if target.distribution is None or target.y.ndim != 1 or target.lags:
            return None
        return Multivariate.read(target.distribution)

    def _read_potential_rows(self, observed: list[Any]) -> PotentialRows | None:
        """None unless every potential has a term for each of some rows, as has any outcome."""
        graph, terms = self.graph, {name: self.graph.terms[name] for name in self.potentials}
        if not terms or any(term.ndim == 0 for term in terms.values()):
            return None
        if any(x.kept is not None for x in self.targets) or (observed and self._why_joint()):
            return None
        first = {self.targets[0].name: pt.add(*observed)} if observed else {}
        terms = first | {name: sum_by_row(term) for name, term in terms.items()}
        return read_potential_rows(graph, terms, self.declarations.frame_rows)

    def _why_no_rows(self) -> str | None:
        if self.potentials and not (self.targets and self._why_joint()):
            return f"the potential {listing(self.potentials)} is likelihood, and has no rows"
        return self._why_joint()

    def _why_joint(self) -> str | None:
        graph, names = self.graph, [target.name for target in self.targets]
        if not names:
            return "it has no observed variable"
        if len(names) > 1 and not self.declarations.target:
            return (
                f"it observes {listing(names)}, and nothing says which is the outcome: name one, "
                "or several to join by row, with wb.Candidate(model, target=...)"
            )
        shapes = graph.at(graph.start, *(x.by_row(x.terms).shape for x in self.targets))
        lengths = [len(np.atleast_1d(x.by_row(graph.data_values[x.y]))) for x in self.targets]
        for x, shape, length in zip(self.targets, shapes, lengths, strict=True):
            if (shape[0] if len(shape) else 1) != length:
                cure = "" if x.kept is None else " and its missing ones, whose rows you could drop"
                return f"{x.name!r} has one joint density for all of its {length:,} values{cure}"
        if len(set(lengths)) > 1:
            raise WorkbenchError(
                f"The targets {listing(names)} have {listing(lengths)} rows, so they can't be "
                "joined by row. Name one of them as the target."
            )
        return None


def row_log_density(distribution: Any, y: Any) -> Any:
    """As ``pm.logp``, but a logistic regression's takes just one pass over the rows."""
    if (logit := _logit(distribution)) is None:
        return pm.logp(as_measurable(distribution), y)
    return -pt.softplus((1.0 - 2.0 * y) * logit)


def _logit(distribution: Any) -> Any:
    """The logit of a Bernoulli distribution whose probability is a sigmoid, or else None."""
    if family(distribution) != "bernoulli":
        return None
    p = distribution.owner.inputs[2]
    while p.owner and isinstance(p.owner.op, TypeCastingOp):
        p = p.owner.inputs[0]
    return p.owner.inputs[0] if p.owner and p.owner.op == pt.sigmoid else None


def sum_by_row(terms: Any) -> Any:
    """Sum a log density over every axis but the first."""
    return pt.atleast_1d(terms) if terms.ndim < 2 else terms.sum(axis=tuple(range(1, terms.ndim)))


def _read_target(graph: ModelGraph, name: str, variable: str) -> Target:
    y, distribution = graph.observed[variable], graph.distributions[variable]
    shortcuts = not graph.defers_to_pytensor
    if shortcuts and (series := factorise_series(distribution, y)):
        return Target(name, y, *series)
    terms, missing = graph.terms[variable], graph.missing.get(variable)
    kept, length = (
        (np.flatnonzero(missing.is_observed), missing.is_observed.size) if missing else (None, None)
    )
    if missing and missing.ignorable and isinstance(distribution.owner.op, PartialObservedRV):
        distribution = RowSelector(graph, pt.constant(kept)).take(distribution.owner.inputs[0])
        terms = row_log_density(distribution, y)
    elif (
        shortcuts
        and _logit(distribution) is not None
        and np.isin(graph.data_values[y], (0, 1)).all()
    ):
        terms = row_log_density(distribution, y)
    column = one_column_axis(distribution, np.shape(graph.data_values[y]))
    return Target(name, y, terms, distribution, (), kept, length, column)


def _check_declarations(
    graph: ModelGraph, declarations: Declarations, observed: Mapping[str, str]
) -> None:
    known = [*observed, *(n for n, role in declarations.potentials.items() if role == "likelihood")]
    if unknown := [name for name in declarations.target if name not in known]:
        raise WorkbenchError(
            f"The target {listing(unknown)} is not an observed variable. "
            f"The model observes {listing(observed) or 'nothing'}."
        )
    potentials = [x.name for x in graph.model.potentials]
    if unknown := [name for name in declarations.potentials if name not in potentials]:
        raise WorkbenchError(
            f"The model has no Potential called {listing(unknown)}. "
            f"It has {listing(potentials) or 'none'}."
        )

"""The row-weighted density of a PyMC model: log p(θ) + Σ wᵢ log p(yᵢ | θ), unconstrained."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError

from workbench.backends.pymc.density.labels import coordinate_labels
from workbench.backends.pymc.density.likelihood import (
    Declarations,
    Likelihood,
    row_log_density,
    sum_by_row,
)
from workbench.backends.pymc.density.multivariate import RowConditionals
from workbench.backends.pymc.density.structure import read_structure
from workbench.backends.pymc.distribution.censoring import CensoredLikelihood, read_censoring
from workbench.backends.pymc.distribution.conditional import DistributionReader
from workbench.backends.pymc.distribution.custom_family import nan_as_zero_mass
from workbench.backends.pymc.graph.batched_function import BatchedFunction
from workbench.backends.pymc.graph.model_graph import (
    ModelGraph,
    rng_inputs,
    shallow_copy,
    sum_terms,
)
from workbench.backends.pymc.graph.numpy_program import numpy_program
from workbench.backends.pymc.graph.row_selection import RowSelector, TrainingRows
from workbench.core.arrays import Floats, Ints, Rng
from workbench.core.density import KnownRows, Structure
from workbench.core.errors import WorkbenchError, listing
from workbench.distributions.conditional import Conditional
from workbench.parallel.graph_lock import GRAPH_LOCK, locked_cached_property
from workbench.programs.program import Program


class ModelDensity:
    """The ``WeightedDensity`` of a PyMC model. NumPy runs its graphs, with no compiling.

    Attributes:
        declarations: What the user declared about the model.
        weights: The variable that stands for the row weights in ``likelihood_graph``.
        outcomes: The outcomes observed in place of the model's own, if any.
    """

    def __init__(
        self, graph: ModelGraph, declarations: Declarations, outcomes: Floats | None = None
    ) -> None:
        self.graph, self.declarations, self.outcomes = graph, declarations, outcomes
        with GRAPH_LOCK:
            self.likelihood = Likelihood(graph, declarations)
            self.prior_names = (*graph.latents, *self.likelihood.prior_potentials)
            self.side_names = tuple(self.likelihood.side_terms)
            self.weights = pt.dvector("weights")
            self.prior_graph = sum_terms([graph.terms[name] for name in self.prior_names])
            self.likelihood_graph = self.likelihood.weighted_sum(self.weights)
        self.dim, self.parameters = graph.dim, graph.parameters
        self.rows = self.likelihood.rows
        self._ones = np.ones(self.rows)
        self._exact_rows: bool | None = None
        self._known: KnownRows | None = None
        self._is_marginal = False
        if outcomes is not None:
            self.likelihood.observe(outcomes)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return ModelDensity, (self.graph, self.declarations, self.outcomes)

    @locked_cached_property
    def structure(self) -> Structure:
        """The facts about the model that decide which criteria and schemes apply."""
        return read_structure(self.likelihood)

    @locked_cached_property
    def labels(self) -> list[str]:
        """What findings call each coordinate of theta."""
        return coordinate_labels(self.graph)

    def log_prior(self, theta: Floats) -> Floats:
        """The log prior at each point, with the Jacobian."""
        return self._evaluate_log(self._prior, theta)

    def log_likelihood(self, theta: Floats, weights: Floats | None = None) -> Floats:
        """The weighted log-likelihood at each point."""
        if (density := self.for_weights(weights)) is not self:
            return density.log_likelihood(theta, weights)
        return self._evaluate_log(self._likelihood, theta, self.row_weights(weights))

    def log_density(self, theta: Floats, weights: Floats | None = None) -> Floats:
        """The unnormalised log posterior at each point."""
        with np.errstate(invalid="ignore"):
            return nan_as_zero_mass(self.log_prior(theta) + self.log_likelihood(theta, weights))

    def gradients(self, theta: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """The gradients of the log prior and of the log-likelihood, each points × dim."""
        if (density := self.for_weights(weights)) is not self:
            return density.gradients(theta, weights)
        values = self.graph.split(theta)
        prior = self._prior.gradient(*values)
        likelihood = self._likelihood.gradient(*values, self.row_weights(weights))
        return self.graph.join(prior, len(theta)), self.graph.join(likelihood, len(theta))

    def pointwise(self, theta: Floats, rows: Ints) -> Floats:
        """The pointwise log-likelihood, points × rows."""
        if self._conditionals:
            return self._conditionals.pointwise(theta, rows, self._known)
        self._require_rows()
        exact, shape = self.selects_rows_exactly(theta[0]), (len(theta), len(rows))
        function = self._terms_of_some_rows if exact else self._terms_from_all_rows
        [terms] = function(*self.graph.split(theta), np.asarray(rows, "int64"))
        ready = terms.shape == shape and terms.flags.writeable
        return terms if ready else np.broadcast_to(terms, shape).copy()

    def terms(self, theta: Floats, names: tuple[str, ...]) -> Floats:
        """The terms of some of ``prior_names`` and ``side_names`` end to end, points × terms."""
        if names not in self._term_functions:
            with GRAPH_LOCK:
                graphs = self.graph.terms | self.likelihood.side_terms
                self._term_functions[names] = self.graph.function([graphs[x] for x in names])
        parts = self._term_functions[names](*self.graph.split(theta)) if names else []
        flat = [np.broadcast_to(x.reshape(len(x), -1), (len(theta), x[0].size)) for x in parts]
        return flat[0] if len(flat) == 1 else np.hstack([np.empty((len(theta), 0)), *flat])

    def constrain(self, theta: Floats) -> dict[str, Floats]:
        """Each latent on its own scale, points × its shape."""
        values = self._constrain(*self.graph.split(theta))
        return dict(zip(self.graph.latents, values, strict=True))

    def dist(self, theta: Floats, rows: Ints) -> Conditional:
        """The outcome's conditional distribution at each point, on some training rows."""
        if self._conditionals:
            return self._conditionals.dist(theta, rows, self._known)
        reader, parameters = self._conditional
        values = parameters(*self.graph.split(theta), np.asarray(rows, "int64"))
        return reader(values, (len(theta), len(rows)))

    def knowing(self, known: KnownRows) -> "ModelDensity":
        """The same, but a row's distribution is given these rows, and not all the others."""
        other = shallow_copy(self)
        vars(other).update(_known=known, _conditionals=self._conditionals)
        return other

    def simulate(self, point: Floats, rng: Rng) -> Floats:
        """Simulate outcomes for the training rows at one point."""
        program, rng_count = self._simulator
        values = (x[0] for x in self.graph.split(point[None]))
        arrays = program(*values, *self.graph.data_values.values(), *[rng] * rng_count)
        return self.likelihood.stack_outcomes(arrays)

    def with_outcomes(self, values: Floats) -> "ModelDensity":
        """The same model, had it observed these outcomes. It shares this one's graphs."""
        other = self._without_functions()
        other.graph, other.likelihood = shallow_copy(self.graph), shallow_copy(self.likelihood)
        other.graph.data_values, other.likelihood.graph = dict(self.graph.data_values), other.graph
        other.outcomes = values
        other.likelihood.observe(values)
        return other

    def for_weights(self, weights: Floats | None) -> "ModelDensity":
        """The density to sample under some weights.

        Dependent rows are held out by a graph of their own. It factorises the covariance at every
        point, which PyMC's needn't do with ``chol=``, so it isn't used while all rows are in.
        """
        is_whole = weights is None or not self.likelihood.vector or np.all(weights == 1)
        return self if is_whole or self._is_marginal else self._marginal

    def row_weights(self, weights: Floats | None) -> Floats:
        """The weights as a sampler takes them: contiguous, and all 1 by default."""
        if weights is None:
            return self._ones
        if np.any(weights != 1):
            self._require_rows()
        allowed = (0, 1) if self._is_marginal else (1,)  # The whole density would ignore others.
        if self.likelihood.vector and not np.isin(weights, allowed).all():
            raise WorkbenchError("Rows that depend on one another take weights of 0 and 1 only.")
        return np.ascontiguousarray(weights, float)

    def selects_rows_exactly(self, point: Floats) -> bool:
        """Whether the graph for a few rows gives what the whole graph gives for them.

        It doesn't where, say, a ``CustomDist``'s ``logp`` closes over a column of data. Up to 50
        random rows are tried, with random weights so that errors can't cancel.
        """
        if self.likelihood.vector:  # Its density is written here, from its parameters alone.
            return True
        if self._exact_rows is None:
            rng = np.random.default_rng(0)
            rows = rng.permutation(self.rows)[: min(max(1, self.rows - 1), 50)]
            values, weights = self.graph.split(point[None]), np.zeros(self.rows)
            weights[rows] = rng.uniform(0.5, 1.5, len(rows))
            whole, rest = (self.log_likelihood(point[None], w) for w in (weights, 0 * weights))
            try:
                [terms] = self._terms_of_some_rows(*values, rows)
                self._exact_rows = np.allclose(rest + terms @ weights[rows], whole, rtol=1e-9)
            except (ValueError, IndexError, TypeError, AssertionError, NotImplementedError):
                self._exact_rows = False
        return self._exact_rows

    @locked_cached_property
    def joint_function(self) -> BatchedFunction:
        """The log density as one function, for a sampler to compile."""
        return self.graph.function([self.prior_graph + self.likelihood_graph], [self.weights])

    @locked_cached_property
    def is_smooth(self) -> bool:
        """Whether every latent is continuous, and the density has a gradient."""
        try:
            return not self.graph.discrete and bool(self.joint_function.template.gradient_graphs)
        except (NullTypeGradError, NotImplementedError):
            return False

    def outcome_distribution(self) -> Any:
        """The distribution of the outcome, where that is one number or class for each row."""
        self._require_rows()
        self._require_no_potentials("Predictions need")
        [target, *more] = self.likelihood.targets
        if more or target.distribution is None or target.by_row(target.y).ndim > 1:
            raise WorkbenchError(
                f"Predictions need one outcome for each row, which {target.name!r} doesn't give. "
                "Observe each column as its own variable, and choose one with "
                "wb.Candidate(model, target=...)."
            )
        return self.censoring.predicted

    @locked_cached_property
    def censoring(self) -> CensoredLikelihood:
        """How the outcome is censored, and its distribution without a bound that it set itself."""
        [target] = self.likelihood.targets
        return read_censoring(self.graph, target.distribution, self.graph.data_values[target.y])

    def distribution_reader(self, rows: RowSelector) -> DistributionReader:
        """The reader of the outcome's distribution on the rows that ``rows`` selects."""
        whole, axis = self.outcome_distribution(), self.likelihood.targets[0].axis
        return DistributionReader(
            rows.take(whole, axis) if whole.ndim else whole, self.declarations.transform
        )

    @locked_cached_property
    def _term_functions(self) -> dict[tuple[str, ...], BatchedFunction]:
        return {}

    @locked_cached_property
    def _prior(self) -> BatchedFunction:
        return self.graph.function([self.prior_graph])

    @locked_cached_property
    def _likelihood(self) -> BatchedFunction:
        return self.graph.function([self.likelihood_graph], [self.weights])

    @locked_cached_property
    def _constrain(self) -> BatchedFunction:
        return self.graph.function(list(self.graph.constrained.values()))

    @locked_cached_property
    def _terms_from_all_rows(self) -> BatchedFunction:
        rows = pt.lvector("rows")
        return self.graph.function([self.likelihood.row_terms[rows]], [rows])

    @locked_cached_property
    def _terms_of_some_rows(self) -> BatchedFunction:
        rows, terms = TrainingRows(self.graph, pt.lvector("rows")), []
        if by_row := self.likelihood.potential_rows:
            return self.graph.function([rows.take(by_row.terms)], [rows.rows])
        for target in self.likelihood.targets:
            if target.lags or target.y.ndim == 0:
                raise NotImplementedError
            y = target.y.take(rows.rows, target.axis)
            distribution = rows.take(target.distribution, target.axis)
            term = self.likelihood.add_jacobian(row_log_density(distribution, y), y, distribution)
            terms.append(sum_by_row(target.by_row(term)))
        return self.graph.function([pt.add(*terms)], [rows.rows])

    @locked_cached_property
    def _conditional(self) -> tuple[DistributionReader, BatchedFunction]:
        rows = TrainingRows(self.graph, pt.lvector("rows"))
        reader = self.distribution_reader(rows)
        return reader, self.graph.function(reader.parameters, [rows.rows])

    @locked_cached_property
    def _marginal(self) -> "ModelDensity":
        other, graph = self._without_functions(), self.likelihood.marginal_sum(self.weights)
        vars(other).update(likelihood_graph=graph, _is_marginal=True)
        return other

    @locked_cached_property
    def _conditionals(self) -> RowConditionals | None:
        if not (vector := self.likelihood.vector):
            return None
        logged = self.declarations.transform == "log"
        return RowConditionals(self.graph, vector, self.likelihood.targets[0].y, logged)

    @locked_cached_property
    def _simulator(self) -> tuple[Program, int]:
        """A program from a point, the data and some generators to new observations."""
        graph = self.graph
        if self.likelihood.potential_rows:
            self._require_no_potentials("Simulation needs")
        if self.structure.lags or not self.likelihood.targets:
            raise WorkbenchError(
                "Outcomes that depend on earlier outcomes can't be simulated here."
            )
        outputs = [graph.distributions[target.y.name] for target in self.likelihood.targets]
        rngs = rng_inputs(outputs)
        return numpy_program([*graph.values, *graph.data_values, *rngs], outputs), len(rngs)

    def _without_functions(self) -> "ModelDensity":
        """A copy without what was built from the data or from ``likelihood_graph``."""
        other, kept = shallow_copy(self), ("structure", "_simulator")
        for name, attribute in vars(ModelDensity).items():
            if isinstance(attribute, locked_cached_property) and name not in kept:
                vars(other).pop(name, None)
        return other

    def _require_rows(self) -> None:
        if self.likelihood.joint and not self.likelihood.potential_rows:
            raise WorkbenchError(f"The likelihood has no rows: {self.likelihood.joint}.")

    def _require_no_potentials(self, purpose: str) -> None:
        if names := self.likelihood.potentials:
            raise WorkbenchError(
                f"{purpose} the outcome's distribution, which the Potential {listing(names)} "
                "doesn't give. Write the likelihood as one observed variable, such as "
                "pm.Censored, pm.Truncated or pm.CustomDist."
            )

    def _evaluate_log(self, function: BatchedFunction, theta: Floats, *fixed: Floats) -> Floats:
        [values] = function(*self.graph.split(theta), *fixed)
        return nan_as_zero_mass(np.broadcast_to(values, len(theta)))

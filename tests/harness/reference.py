"""What PyMC says of a model. PyTensor's own Python code runs the graphs, and none of ours."""

from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.mode import Mode
from pytensor.graph import rewrite_graph, vectorize_graph
from pytensor.graph.rewriting.basic import out2in
from scipy import special, stats

from harness.sampling import finite

PYTHON = {"mode": Mode("py", "fast_compile"), "on_unused_input": "ignore"}


class Reference:
    """``points`` map each unconstrained value's name to an array, points first."""

    def __init__(self, model):
        self.model, self.y = model, model["y"]
        self.latents = [rv for rv in model.free_RVs if rv is not self.y]
        self.values = [model.rvs_to_values[rv] for rv in self.latents]

    def points_near_start(self, count, spread, rng):
        start = pm.initial_point.make_initial_point_expression(
            free_rvs=self.latents,
            rvs_to_transforms=self.model.rvs_to_transforms,
            initval_strategies=self.model.rvs_to_initial_values,
            return_transformed=True,
        )
        arrays = pytensor.function([], start, **PYTHON)()
        return {
            value.name: x + spread * rng.standard_normal((count, *x.shape))
            if x.dtype.kind == "f"
            else rng.integers(0, 2, (count, *x.shape))
            for value, x in zip(self.values, arrays, strict=True)
        }

    def terms(self, points):
        """The log density of each variable and potential, by name."""
        arrays = [points[value.name] for value in self.values]
        if len(arrays[0]) > 1000:
            terms = self._all_points(*arrays)
        else:
            each = (self._one_point(*point) for point in zip(*arrays, strict=True))
            terms = map(np.array, zip(*each, strict=True))
        return dict(zip(self._graphs, terms, strict=True))

    def log_density(self, points):
        return sum(map(sum_by_point, self.terms(points).values()))

    def pointwise(self, points):
        terms = self.terms(points)["y"]
        return terms.reshape(len(terms), terms.shape[1], -1).sum(axis=2)

    def draw(self, points, count, rng):
        """``count`` simulations of all the outcomes at each point in turn."""
        function = self._simulator(self.y, rng)
        if "own" in points and points["own"].shape[1] != len(self.model.coords["row"]):
            points = points | {"own": self._fresh_row_latents(points, rng)}
        each = zip(*(points[value.name] for value in self.values), strict=True)
        return np.array([function(*point) for point in each for _ in range(count)])

    def _fresh_row_latents(self, points, rng):
        """Other rows than the points' own need latents from the prior."""
        function, rows = self._simulator(self.model["own"], rng), len(self.model.coords["row"])
        points = points | {"own": np.zeros((len(points["own"]), rows), points["own"].dtype)}
        each = zip(*(points[value.name] for value in self.values), strict=True)
        return np.array([function(*point) for point in each])

    def _simulator(self, variable, rng):
        twin = variable.owner.clone().outputs[variable.index]  # Only its parents are replaced.
        [given] = self.model.replace_rvs_by_values([twin])
        return pm.compile(self.values, given, int(rng.integers(2**32)), **PYTHON)

    @cached_property
    def _graphs(self):
        variables = [*self.model.basic_RVs, *self.model.potentials]
        # An invalid parameter gives −inf and no error, as it does when PyMC samples.
        to_ninf = out2in(local_check_parameter_to_ninf_switch)
        graphs = rewrite_graph(self.model.logp(variables, sum=False), (), to_ninf, clone=True)
        return {x.name: graph for x, graph in zip(variables, graphs, strict=True)}

    @cached_property
    def _one_point(self):
        return pytensor.function(self.values, [*self._graphs.values()], **PYTHON)

    @cached_property
    def _all_points(self):
        batch = {x: pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in self.values}
        graphs = vectorize_graph([*self._graphs.values()], batch)
        return pytensor.function([*batch.values()], graphs, **PYTHON)


def sum_by_point(terms):
    return terms.reshape(len(terms), -1).sum(axis=1)


def row_likelihoods(reference, points, row_latent):
    """The log prior and each row's log-likelihood, with the row's own latent summed out."""
    count = len(next(iter(points.values())))
    if row_latent is None:
        terms = reference.terms(points)
        y = terms.pop("y")
        return sum(map(sum_by_point, terms.values())), y.reshape(count, y.shape[1], -1).sum(axis=2)
    (nodes, spacing), rows = row_latent, len(reference.model.coords["row"])
    joint = []
    for node in nodes:
        terms = reference.terms(points | {"own": np.full((count, rows), node)})
        y = terms.pop("y")
        joint.append(terms.pop("own") + y.reshape(count, rows, -1).sum(axis=2))
    return sum(map(sum_by_point, terms.values())), special.logsumexp(joint, 0, spacing)


def exact_loo(reference, draws, row_latent, count, rng):
    """Σ log p(yᵢ | y₋ᵢ) = Σ log Z − log Z₋ᵢ, its error, and the least effective sample size.

    Each row's refit is by importance sampling from a t distribution that is wider than any of
    them. ``draws`` only place that proposal, so wrong draws would cost precision and no more.
    """
    draws = {name: x for name, x in draws.items() if name != "own"}
    flat = np.hstack([x.reshape(len(x), -1) for x in draws.values()])
    proposal = stats.multivariate_t(flat.mean(axis=0), 1.1 * np.cov(flat.T), df=7, seed=rng)
    theta = proposal.rvs(count)
    pieces = np.split(theta, np.cumsum([x[0].size for x in draws.values()])[:-1], axis=1)
    points = {n: x.reshape(-1, *draws[n].shape[1:]) for n, x in zip(draws, pieces, strict=True)}
    prior, rows = map(finite, row_likelihoods(reference, points, row_latent))
    whole = prior + rows.sum(axis=1) - proposal.logpdf(theta)
    log_weights = np.column_stack([whole, whole[:, None] - rows])
    log_z = special.logsumexp(log_weights, axis=0)
    weights = np.exp(log_weights - log_z)
    influence = (weights[:, :1] - weights[:, 1:]).sum(axis=1)
    ess = 1 / (weights**2).sum(axis=0).max()
    # Rounding is the only error left when the likelihood depends on no parameter.
    error = np.hypot(np.linalg.norm(influence), np.linalg.norm(np.spacing(log_z)))
    return (log_z[0] - log_z[1:]).sum(), error, ess

"""A PyMC model as graphs of its unconstrained values, separate from the user's own objects."""

import re
import warnings
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors, graph_replace, rewrite_graph
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.type import DenseTensorType

from workbench.backends.pymc.graph.batched_function import BatchedFunction
from workbench.backends.pymc.graph.dims_models import to_plain_tensors
from workbench.backends.pymc.graph.elementwise import to_double
from workbench.backends.pymc.graph.missing_values import find_missing_values
from workbench.backends.pymc.graph.numpy_program import evaluate, numpy_program
from workbench.backends.pymc.graph.pytensor_steps import defer_to_pytensor, defers_to_pytensor
from workbench.core.arrays import Bools, Floats
from workbench.core.errors import WorkbenchError
from workbench.parallel.graph_lock import GRAPH_LOCK


def shallow_copy[T](original: T) -> T:
    """A copy that shares its attributes. ``copy.copy`` would rebuild a model whole."""
    twin = object.__new__(type(original))
    twin.__dict__.update(original.__dict__)
    return twin


def private_copy(model: Any, change: Callable[[Any], None] = lambda fgraph: None) -> Any:
    """A copy of a model that later ``pm.set_data`` calls don't reach.

    Unlike PyMC's own copy, it keeps initvals. ``change`` may edit the copy's ``FunctionGraph`` in
    place.
    """
    with GRAPH_LOCK, warnings.catch_warnings():
        model = to_plain_tensors(model.root)
        bare = shallow_copy(model)
        bare.rvs_to_initial_values = dict.fromkeys(model.free_RVs)
        warnings.filterwarnings("ignore", "Detected variables likely created by GP")
        fgraph, _ = fgraph_from_model(bare)
        change(fgraph)
        clone = model_from_fgraph(fgraph, mutate_fgraph=True)
    for kind in ("free_RVs", "observed_RVs", "deterministics"):  # Cloning reorders them.
        names = [x.name for x in getattr(model, kind)]
        getattr(clone, kind).sort(key=lambda x, names=names: names.index(x.name))
    for rv, initval in model.rvs_to_initial_values.items():
        clone.rvs_to_initial_values[clone[rv.name]] = initval
    return clone


class ModelGraph:
    """The graphs of a PyMC model, each a function of ``values`` and of the data.

    A point, or theta, holds every latent's unconstrained value in one vector.

    Attributes:
        model: The model, which nobody else may change.
        latents: The free variables by name, less outcomes that PyMC would impute.
        values: Their unconstrained values, in the order of theta.
        parameters: Where each latent lies in theta.
        start: PyMC's initial point.
        data_values: The arrays behind ``observed`` and the model's ``pm.Data``, by variable.
        inputs: The model's ``pm.Data``, less sparse matrices.
        observed: A placeholder for the data of each observed variable.
        missing: The missing values of each observed variable that has some.
        terms: The log density of each variable, with its Jacobian, and each potential.
        constrained: Each latent on its own scale.
        latent_names: The inverse of ``constrained``.
        transforms: Each latent's transform to the unconstrained scale, or None.
        distributions: Each variable's distribution, given the values of its parents.
        defers_to_pytensor: Whether PyTensor's own code runs the graphs, in place of NumPy's.
        sums_of_trees: Once it is sampled, each BART variable as a function of its values and of X.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.sums_of_trees: Mapping[str, Callable[[Any, Any], Any]] = {}
        with GRAPH_LOCK:
            self.missing = find_missing_values(model)
            imputed = {missing.imputed for missing in self.missing.values() if missing.ignorable}
            self.latents = {rv.name: rv for rv in model.free_RVs if rv.name not in imputed}
            if not self.latents:
                raise WorkbenchError("The model has no parameters: give one of them a prior.")
            self.values = [model.rvs_to_values[rv] for rv in self.latents.values()]
            self.transforms = {n: model.rvs_to_transforms[rv] for n, rv in self.latents.items()}
            self.observed = {rv.name: rv.type(name=rv.name) for rv in model.observed_RVs}
            self.defers_to_pytensor = defers_to_pytensor(self.values)
            if self.defers_to_pytensor:
                defer_to_pytensor(self.observed.values())
            placeholders = {model[name]: y for name, y in self.observed.items()}
            self._to_values = model.rvs_to_values | placeholders
            self.terms = self.log_density_terms()
            self._build_graphs()
            self.data_values = self._read_data()
            arrays = (x for x in model.data_vars if isinstance(x.type, DenseTensorType))
            self.inputs = [x for x in arrays if x in self.data_values]
            self._lay_out()

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return ModelGraph, (self.model,)

    def split(self, theta: Floats) -> list[Floats]:
        """Cut theta, points × dim, into an array for each of ``values``."""
        pieces = zip(self.values, self.parameters.values(), self.shapes, strict=True)
        return [
            theta[:, span].reshape(len(theta), *shape).astype(to_double(value.dtype), copy=False)
            for value, span, shape in pieces
        ]

    def join(self, pieces: Sequence[Floats], points: int) -> Floats:
        """The inverse of ``split``. A piece may have one point that stands for all."""
        theta = np.empty((points, self.dim))
        for span, piece in zip(self.parameters.values(), pieces, strict=True):
            theta[:, span] = piece.reshape(len(piece), span.stop - span.start)
        return theta

    def function(self, outputs: Sequence[Any], fixed: Sequence[Any] = ()) -> BatchedFunction:
        """Some graphs as a function of ``*split(theta)``, then of each of ``fixed``."""
        return BatchedFunction(self.values, fixed, outputs, self.data_values)

    def evaluate_named[K](self, graphs: Mapping[K, Any], theta: Floats) -> dict[K, Floats]:
        """The values of some named graphs at many points."""
        values = self.function(list(graphs.values()))(*self.split(theta)) if graphs else []
        return dict(zip(graphs, values, strict=True))

    def unconstrain(self, draws: Sequence[Floats]) -> list[Floats]:
        """Take each latent's draws from its own scale to the unconstrained one."""
        with GRAPH_LOCK:
            given, outputs = {x: x.type() for x in self.constrained.values()}, []
            for name, value in self.constrained.items():
                transform, inputs = self.transforms[name], self.distributions[name].owner.inputs
                outputs.append(value if transform is None else transform.forward(value, *inputs))
            outputs = graph_replace(outputs, given, strict=False)
        pairs = zip(draws, given, strict=True)
        arrays = [x if v.dtype.startswith("float") else x.astype(v.dtype) for x, v in pairs]
        return BatchedFunction(list(given.values()), [], outputs, self.data_values)(*arrays)

    def mask_without(self, names: Collection[str]) -> Bools:
        """A mask over theta that leaves out some latents."""
        sizes = [prod(shape) for shape in self.shapes]
        return np.repeat([name not in names for name in self.latents], sizes)

    def column_labels(self, name: str) -> list[Hashable]:
        """The coordinates of a matrix input's second dimension, if it has any."""
        dims = self.model.named_vars_to_dims.get(name, ())
        return list(self.model.coords.get(dims[1]) or ()) if len(dims) == 2 else []

    def at(self, point: Floats, *variables: Any) -> list[Any]:
        """The values of some graphs at one point. An invalid parameter gives NaN, not an error."""
        with GRAPH_LOCK:
            program = numpy_program([*self.values, *self.data_values], variables, len(self.values))
        values = program(*self.split(point[None]), *self.data_values.values())
        return [x[0] if flag else x for x, flag in zip(values, program.batched, strict=True)]

    def parents(self, *variables: Any) -> list[str]:
        """The latents that some graphs read directly."""
        names = self.latent_names
        return [names[x] for x in ancestors(variables, blockers=names) if x in names]

    def is_data(self, variable: Any) -> bool:
        """Whether a graph is the same at every point."""
        return set(self.values).isdisjoint(ancestors([variable]))

    @cached_property
    def discrete(self) -> tuple[str, ...]:
        """The names of the discrete latents."""
        pairs = zip(self.latents, self.values, strict=True)
        return tuple(name for name, value in pairs if to_double(value.dtype) != "float64")

    def log_density_terms(self, jacobian: bool = True) -> dict[str, Any]:
        """Build the graph of each variable's log density, and of each potential."""
        rvs = [*self.latents.values(), *self.model.observed_RVs]
        transforms = self.model.rvs_to_transforms
        try:
            terms = transformed_conditional_logp(
                rvs, rvs_to_values=self._to_values, rvs_to_transforms=transforms, jacobian=jacobian
            )
        except (ValueError, NotImplementedError) as error:
            raise _in_plain_words(error).with_traceback(error.__traceback__) from None
        potentials = self._in_terms_of_values(self.model.potentials)
        names = [x.name for x in (*rvs, *self.model.potentials)]
        return dict(zip(names, [*terms, *potentials], strict=True))

    def _build_graphs(self) -> None:
        rvs = [*self.latents.values(), *self.model.observed_RVs]
        imputed = set(self.model.free_RVs) - set(self.latents.values())
        derived = [x for x in self.model.deterministics if imputed.isdisjoint(ancestors([x]))]
        # A variable's twin is not itself replaced by a value, though its parents are.
        twins = [rv.owner.clone().outputs[rv.index] for rv in rvs]
        graphs = iter(self._in_terms_of_values([*self.latents.values(), *twins, *derived]))
        self.constrained = {name: next(graphs) for name in self.latents}
        self.latent_names = {value: name for name, value in self.constrained.items()}
        self.distributions = {rv.name: next(graphs) for rv in rvs}
        self.deterministics = {x.name: next(graphs) for x in derived}

    def _in_terms_of_values(self, graphs: Sequence[Any]) -> list[Any]:
        """The graphs, with each random variable replaced by its value."""
        values, transforms = self._to_values, self.model.rvs_to_transforms
        replace = partial(replace_rvs_by_values, rvs_to_values=values, rvs_to_transforms=transforms)
        return list(replace(graphs)) if graphs else []

    def _read_data(self) -> dict[Any, Any]:
        data = [self.model.rvs_to_values[rv] for rv in self.model.observed_RVs]
        if any(isinstance(x.type, RandomType) for x in ancestors(data)):
            raise WorkbenchError("The model observes minibatches. Give it all of its rows.")
        graphs = [*self.terms.values(), *self.deterministics.values(), *self.model.data_vars]
        known = {
            x: x.get_value()
            for x in ancestors([*graphs, *self.distributions.values()])
            if isinstance(x, SharedVariable) and not isinstance(x.type, RandomType)
        }
        return known | dict(zip(self.observed.values(), evaluate(data, known), strict=True))

    def _lay_out(self) -> None:
        """Find ``start``, PyMC's initial point, and from it where each latent lies in theta."""
        start = make_initial_point_expression(
            free_rvs=self.model.free_RVs,
            rvs_to_transforms=self.model.rvs_to_transforms,
            initval_strategies=self.model.rvs_to_initial_values,
            return_transformed=True,
        )
        pairs = zip(self.model.free_RVs, start, strict=True)
        wanted = [x for rv, x in pairs if rv.name in self.latents]
        if rng_inputs(wanted):  # Mostly there for their shapes, and some are slow to draw from.
            wanted = rewrite_graph(wanted, include=("ShapeOpt", "canonicalize"), clone=True)
        rngs = dict.fromkeys(rng_inputs(wanted), np.random.default_rng(0))
        pieces = evaluate(wanted, self.data_values | rngs)
        self.shapes = [np.shape(piece) for piece in pieces]
        ends = np.cumsum([0, *map(prod, self.shapes)]).tolist()
        self.parameters = dict(zip(self.latents, map(slice, ends, ends[1:]), strict=True))
        self.dim: int = ends[-1]
        self.start = self.join([np.asarray(piece)[None] for piece in pieces], 1)[0]


def _in_plain_words(error: Exception) -> Exception:
    """The error, reworded if it is one of PyMC's that print an operation of the graph."""
    if found := re.match(r"(\w+) method not implemented for (\w+?)(_rv)?\b", str(error)):
        what, cure = "density", "Give the model a pm.CustomDist with logp=."
        if "CDF" in found[1]:
            what, cure = "cdf", "To censor or truncate it, use a pm.CustomDist with logcdf=."
        return NotImplementedError(f"PyMC has no {what} for the distribution {found[2]!r}. {cure}")
    if str(error).startswith("Random variables detected"):
        return ValueError(
            "The model uses a distribution made with .dist() as a number. Give it a name, as in "
            "pm.Normal('name', ...), so that it is a parameter."
        )
    return error


def rng_inputs(graphs: Sequence[Any]) -> list[Any]:
    """The random generators that some graphs start from."""
    return [x for x in ancestors(graphs) if x.owner is None and isinstance(x.type, RandomType)]


def sum_terms(terms: Sequence[Any]) -> Any:
    """The sum of every element of some graphs."""
    return pt.add(*(term.sum() for term in terms)) if terms else pt.zeros(())

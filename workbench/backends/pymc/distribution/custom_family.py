"""The conditional distribution of a likelihood with no closed form here, from PyMC's graphs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type_other import NoneTypeT

from workbench.backends.pymc.distribution.nested import is_custom
from workbench.backends.pymc.graph.batched_function import BatchedFunction
from workbench.backends.pymc.graph.model_graph import rng_inputs
from workbench.backends.pymc.graph.numpy_program import numpy_program
from workbench.backends.pymc.graph.pytensor_steps import defer_to_pytensor, defers_to_pytensor
from workbench.backends.pymc.graph.row_selection import as_measurable, resize_distribution
from workbench.core.arrays import Floats, Rng
from workbench.core.errors import WorkbenchError
from workbench.distributions.conditional import NumericDistribution
from workbench.distributions.custom import CustomDistribution
from workbench.distributions.inferred_support import infer_support
from workbench.programs.points import BatchedRng


def distribution_parameters(rv: Any) -> list[tuple[Any, int]]:
    """A distribution's parameters, each with the number of axes that it has for one outcome."""
    op = rv.owner.op
    if op.ndim_supp or not (isinstance(op, RandomVariable) or op.extended_signature):
        raise WorkbenchError(
            "Predictions need a likelihood of one number for each row, and this one is of several "
            "together. Observe each column as its own variable."
        )
    return list(zip(op.dist_params(rv.owner), op.ndims_params, strict=True))


def custom_family(rv: Any) -> Callable[..., NumericDistribution]:
    """A function from a distribution's parameters to its conditional distribution.

    Each parameter is draws × rows × its own axes. The graphs are built for a single outcome, and
    run with one point for each draw and row.
    """
    op, parameters = rv.owner.op, distribution_parameters(rv)
    cells = [pt.tensor(shape=[1] * (x.ndim - own) + [None] * own) for x, own in parameters]
    if defers_to_pytensor(ancestors([rv])):
        defer_to_pytensor(cells)
    unused_cells, size = iter(cells), op.size_param(rv.owner)
    inputs = [
        next(unused_cells).astype(x.dtype) if any(x is p for p, _ in parameters) else x
        for x in rv.owner.inputs
    ]
    if size is not None and not isinstance(size.type, NoneTypeT):
        inputs[rv.owner.inputs.index(size)] = pt.constant(np.ones(rv.ndim, "int64"))
    single = resize_distribution(rv, inputs, [1] * rv.ndim)
    y = pt.tensor(shape=[1] * rv.ndim)
    rngs = rng_inputs([single])
    sampler = numpy_program([*rngs, *cells], [single], batched=len(rngs) + len(cells))

    def flatten(arrays: Sequence[Floats], shape: Any) -> Iterator[Floats]:
        for x, array in zip(cells, arrays, strict=True):
            own = array.shape[2:]
            yield np.broadcast_to(array, shape + own).reshape(-1, *[1] * (x.ndim - len(own)), *own)

    def numpy_function(graph: Any, finish: Callable[[Floats], Floats]) -> Callable[..., Floats]:
        function = BatchedFunction([y, *cells], [], [graph], {})
        checked = False

        def run(at: Floats, *values: Floats) -> Floats:
            nonlocal checked
            arguments = at.reshape(-1, *y.type.shape), *flatten(values, at.shape)
            if not checked and function(*(x[:1] for x in arguments))[0].size != 1:
                raise WorkbenchError(
                    "The likelihood's logp reads data that are not among its parameters, so it "
                    "can't predict a row. Pass them to the CustomDist as parameters."
                )
            checked = True
            return finish(function(*arguments)[0].reshape(at.shape))

        return run

    def sample(rng: Rng, *values: Floats) -> Floats:
        shape = values[0].shape[:2]
        batched = [BatchedRng(rng, shape[0] * shape[1])] * len(rngs)
        try:
            return np.reshape(sampler(*batched, *flatten(values, shape))[0], shape)
        except NotImplementedError as error:
            raise WorkbenchError(
                "Predictions need draws from the likelihood. Give the CustomDist random= or dist=."
            ) from error

    at = y.astype(rv.dtype)
    log_density = numpy_function(pm.logp(as_measurable(single), at), nan_as_zero_mass)
    try:
        cdf = numpy_function(pm.logcdf(as_measurable(single), at), np.exp)
    except (NotImplementedError, TypeError):  # Some of PyMC's take only one value at a time.
        cdf = None
    kind: Any = "continuous" if rv.dtype.startswith("float") else "integer"
    finish = infer_support if is_custom(rv) else lambda dist: dist
    return lambda *values: finish(CustomDistribution(kind, log_density, cdf, sample, values))


def nan_as_zero_mass(log_density: Floats) -> Floats:
    """NaN marks an invalid point, where the log density is −inf."""
    return np.where(np.isnan(log_density), -np.inf, log_density)

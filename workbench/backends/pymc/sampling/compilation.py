"""The fast route to nutpie: a log density and its gradient, compiled into a C function.

The function reads every array through a table of addresses and lengths, so one compilation serves
all data, all row weights, and all numbers of parameters.

This relies on names that nutpie and PyTensor don't export. They are imported where they are used,
so that if one moves, the package still imports and ``sampler.py`` can fall back to ``pm.sample``.
"""

import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import batched
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace, node_rewriter, rewrite_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.sparse import CSM, SparseTensorType
from pytensor.tensor.blockwise import Blockwise
from scipy import sparse

from workbench.backends.pymc.density.digest import digest
from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.graph.templates import GraphTemplate
from workbench.core.arrays import Floats
from workbench.parallel.graph_lock import GRAPH_LOCK

# Each statement inside a try block costs numba far more to compile, so it holds only the call.
# nutpie's codes: 1 for an exception, 3 for a gradient and 4 for a density that isn't finite.
_LOG_DENSITY_SOURCE = """
def log_density(dim, theta, gradient, value, table_address):
    table = carray(pointer(table_address), {entries}, np.int64)
    arguments = {arguments}
    try:
        results = function(*arguments)
    except Exception:
        return 1
    out, i = carray(pointer(gradient), dim, np.float64), 0
{copies}
    total = results[0].item()
    carray(pointer(value), 1, np.float64)[0] = total
    return 3 if i < dim else 0 if np.isfinite(total) else 4
"""
_EXPAND_SOURCE = """
def expand(dim, expanded, theta, out, table_address):
    source, copy = carray(pointer(theta), dim, np.float64), carray(pointer(out), dim, np.float64)
    for i in range(dim):
        copy[i] = source[i]
    return 0
"""
# Python builds a longer tuple through a list, which numba can't always undo.
_MOST_ARGUMENTS = 25
# Pointers are passed as integers, so that a piece of theta is an address plus an offset.
_SIGNATURE = numba.int64(*[numba.int64] * 5)


@dataclass(frozen=True)
class CompiledDensity:
    """The C function, with a lock if it calls back into Python, where threads share storage."""

    function: Any
    lock: "threading.Lock | None"


compiled_densities: dict[GraphTemplate, CompiledDensity] = {}


def compile_density(density: ModelDensity) -> CompiledDensity:
    """Compile a density, unless one with the same template has been compiled already."""
    template = density.joint_function.template
    if template not in compiled_densities:
        with GRAPH_LOCK, warnings.catch_warnings(record=True, action="always") as caught:
            if (
                template not in compiled_densities
            ):  # Another thread may have held the lock for this one.
                _expand_function()
                function = _compile_template(template)
                in_python = any("will use object mode" in str(w.message) for w in caught)
                lock = threading.Lock() if in_python else None
                compiled_densities[template] = CompiledDensity(function, lock)
    return compiled_densities[template]


def nutpie_model(density: ModelDensity, weights: Floats, start: Callable[[int], Floats]) -> Any:
    """The model to give ``nutpie.sample``. Its one variable is ``theta``."""
    from nutpie.compile_pymc import CompiledPyMCModel

    graph, dim, table = density.graph, density.dim, []
    arrays = [weights, *(part for x in density.joint_function.data for part in _dense_parts(x))]
    for span, shape in zip(graph.parameters.values(), graph.shapes, strict=True):
        table += [8 * span.start, *shape]  # An offset into theta, in bytes.
    for array in arrays:
        table += [array.ctypes.data, *array.shape]
    return CompiledPyMCModel(
        compiled_logp_func=compile_density(density).function,
        compiled_expand_func=_expand_function(),
        initial_point_func=start,
        shared_data=dict(enumerate(arrays)),  # Keeps the table's addresses alive.
        shared_var_keys={},
        user_data=np.array(table, np.int64),
        n_expanded=dim,
        shape_info=(["theta"], [slice(dim)], [(dim,)]),
        logp_func=None,
        expand_func=None,
        dims={},
        _n_dim=dim,
        _shapes={"theta": (dim,)},
        _coords={},
    )


def evaluate_compiled(model: Any, point: Floats) -> Floats:
    """The log density and then its gradient, as nutpie will see them. NaN where it fails."""
    theta, gradient, value = np.array(point), np.full(len(point), np.nan), np.full(1, np.nan)
    arrays = (theta, gradient, value, model.user_data)
    model.compiled_logp_func.ctypes(len(point), *(array.ctypes.data for array in arrays))
    return np.concatenate([value, gradient])


def _compile_template(template: GraphTemplate) -> Any:
    from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key

    inputs, [value] = template.graph
    rewrite = in2out(_rewrite_batched_diagonal)
    outputs = rewrite_graph(
        [value, *template.gradient_graphs], include=(), custom_rewrite=rewrite, clone=True
    )
    inputs, outputs = _with_dense_inputs(inputs, outputs)
    optimised = pytensor.function(inputs, outputs, mode="NUMBA", on_unused_input="ignore")
    function, key = numba_funcify_and_cache_key(optimised.maker.fgraph)
    groups = batched(_argument_sources(inputs, template.varying), _MOST_ARGUMENTS)
    source = _LOG_DENSITY_SOURCE.format(
        entries=sum(1 + x.ndim for x in inputs),
        arguments=" + ".join(f"({', '.join(group)},)" for group in groups),
        copies="\n".join(_copy_source(i + 1, x) for i, x in enumerate(inputs[: template.varying])),
    )
    return _compile_source(source, "log_density", key, function=function, append=_append_finite)


def _dense_parts(x: Any) -> list[Floats]:
    """An array itself, or the arrays that make up a sparse matrix."""
    if not sparse.issparse(x):
        return [x]
    positions = (np.array(part, "int32") for part in (x.indices, x.indptr, x.shape))
    return [np.ascontiguousarray(x.data), *positions]


def _with_dense_inputs(inputs: list[Any], outputs: list[Any]) -> tuple[list[Any], list[Any]]:
    """The same graph, taking the ``_dense_parts`` of each input, as the table holds only arrays."""
    parts = {
        x: [pt.vector(dtype=x.dtype), pt.ivector(), pt.ivector(), pt.ivector()]
        for x in inputs
        if isinstance(x.type, SparseTensorType)
    }
    matrices = {x: CSM(x.type.format)(*own) for x, own in parts.items()}
    dense = [part for x in inputs for part in parts.get(x, [x])]
    return dense, graph_replace(outputs, matrices, strict=False)


@node_rewriter([Blockwise])  # type: ignore[untyped-decorator]
def _rewrite_batched_diagonal(graph: Any, node: Any) -> list[Any] | None:
    """Replace an operation in a batched Cholesky gradient that numba would leave to Python."""
    core = node.op.core_op
    if not isinstance(core, pt.basic.AllocDiag) or core.offset or node.op.signature.count(",") != 1:
        return None
    [x] = node.inputs
    return [pt.switch(pt.eye(x.shape[-1], dtype="bool"), x[..., None], 0).astype(x.dtype)]


def _argument_sources(inputs: Sequence[Any], varying: int) -> list[str]:
    """For each input, the expression that finds its array from the table."""
    arguments, entry = [], 0
    for i, x in enumerate(inputs):
        address = f"{'theta + ' * (i < varying)}table[{entry}]"
        shape = "".join(f"table[{entry + 1 + axis}], " for axis in range(x.ndim))
        dtype = np.dtype(x.dtype).type.__name__
        arguments.append(f"carray(pointer({address}), ({shape}), np.{dtype})")
        entry += 1 + x.ndim
    return arguments


def _copy_source(position: int, variable: Any) -> str:
    """The statement that copies one variable's gradient into nutpie's buffer."""
    # In numba, a non-contiguous array of no dimensions has an empty ``flat``.
    gradient = f"results[{position}]" if variable.ndim else f"(results[{position}].item(),)"
    return f"    i = append(out, i, {gradient}{'.ravel()' * (variable.ndim > 1)})"


# Not cached: numba would look for a writable folder at import. Its caller's cache holds it.
@numba.njit  # type: ignore[untyped-decorator]
def _append_finite(out: Floats, position: int, values: Any) -> int:
    """Copy only the finite values, so that the caller can tell from the count if any wasn't."""
    for value in values:
        if np.isfinite(value):
            out[position] = value
            position += 1
    return position


@cache
def _expand_function() -> Any:
    """nutpie calls this to turn theta into the variables that it stores: here, theta itself."""
    return _compile_source(_EXPAND_SOURCE, "expand", "")


def _compile_source(source: str, name: str, key: str | None, **names: Any) -> Any:
    """Compile a C function, or read it from PyTensor's cache on disk if it has a ``key``."""
    from nutpie.compile_pymc import address_as_void_pointer
    from pytensor.link.numba.cache import compile_numba_function_src

    if key is not None:
        # numba imports a cached function's module by name, so that name belongs in the key.
        key = digest(__name__, source, key, pytensor.config.numba__fastmath)
    names.update(__name__=__name__, np=np, carray=numba.carray, pointer=address_as_void_pointer)
    function = compile_numba_function_src(source, name, names, cache_key=key)
    return numba.cfunc(_SIGNATURE, cache=key is not None and pytensor.config.numba__cache)(function)

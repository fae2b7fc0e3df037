"""PyTensor's operations as NumPy functions that take many points at once.

A point is one value of the parameters. A *batched* value has one more axis, in front, for the
points. Each rule below takes a node and a flag for each input that says whether it is batched.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import singledispatch
from itertools import compress
from typing import Any

import numpy as np
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp
from pytensor.conditional.op import IfElse
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import ScalarOp
from pytensor.sparse import SparseTensorType
from pytensor.sparse import math as sparse_math
from pytensor.tensor import basic, extra_ops, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import unflatten_index_variables

from workbench.backends.pymc.graph.elementwise import elementwise_function, to_double
from workbench.core.arrays import Floats, Rng

type Flags = Sequence[bool]
type Step = Callable[..., Any]


@singledispatch
def numpy_rule(op: Any, node: Any, batched: Flags) -> Step | None:
    """The NumPy function for a node, or None if ``NumpyProgram`` must find another way."""
    return None


def broadcast_points(values: Sequence[Any], batched: Flags) -> list[Floats]:
    """The values, each broadcast to the same leading axis of points."""
    points = max(len(value) for value, flag in zip(values, batched, strict=True) if flag)
    return [
        np.broadcast_to(value, (points, *np.shape(value)[flag:]))
        for value, flag in zip(values, batched, strict=True)
    ]


@numpy_rule.register(Elemwise)
@numpy_rule.register(ScalarOp)
def _elemwise(op: Any, node: Any, batched: Flags) -> Step:
    return elementwise_function(node)


@numpy_rule.register(TypeCastingOp)
@numpy_rule.register(DeepCopyOp)
@numpy_rule.register(SpecifyShape)
@numpy_rule.register(basic.ScalarFromTensor)
@numpy_rule.register(basic.TensorFromScalar)
def _identity(op: Any, node: Any, batched: Flags) -> Step | None:
    return _identity_step(batched)


def _identity_step(batched: Flags) -> Step | None:
    return (lambda x, *_: x) if batched[0] or not any(batched) else None


@numpy_rule.register(Shape)
@numpy_rule.register(Shape_i)
def _shape(op: Any, node: Any, batched: Flags) -> Step:
    axes = op.i if isinstance(op, Shape_i) else slice(None)
    if batched[0] and isinstance(node.inputs[0].type, SparseTensorType):
        return lambda x: np.array(x[0].shape, "int64")[axes]  # An array of matrices.
    return lambda x: np.array(np.shape(x)[batched[0] :], "int64")[axes]


@numpy_rule.register(DimShuffle)
def _dimshuffle(op: Any, node: Any, batched: Flags) -> Step:
    lead = int(batched[0])
    order = [*range(lead), *(axis + lead for axis in (*op.shuffle, *op.drop))]
    index = (
        *[slice(None)] * lead,
        *(None if axis == "x" else slice(None) for axis in op.new_order),
        *[0] * len(op.drop),
    )
    return lambda x: np.transpose(x, order)[index]


@numpy_rule.register(CAReduce)
def _reduce(op: Any, node: Any, batched: Flags) -> Step:
    ndim, dtype = node.inputs[0].ndim, to_double(node.outputs[0].dtype)
    # PyTensor also takes axis 0 of a scalar, which here would be the axis of the points.
    axes = tuple(axis - ndim for axis in range(ndim) if op.axis is None or axis in op.axis)
    # A ufunc made from Python code gives objects, whatever dtype it is asked for.
    return lambda x: np.asarray(op.ufunc.reduce(x, axis=axes, dtype=dtype), dtype)


@numpy_rule.register(extra_ops.CumOp)
def _cumulative(op: Any, node: Any, batched: Flags) -> Step:
    accumulate = np.cumsum if op.mode == "add" else np.cumprod
    return lambda x: accumulate(x, axis=op.axis + batched[0])


@numpy_rule.register(basic.ExtractDiag)
def _diagonal(op: Any, node: Any, batched: Flags) -> Step:
    return lambda x: np.diagonal(x, op.offset, op.axis1 + batched[0], op.axis2 + batched[0])


@numpy_rule.register(basic.Join)
def _join(op: Any, node: Any, batched: Flags) -> Step | None:
    if not any(batched):
        return lambda *parts: np.concatenate(parts, op.axis)
    return lambda *parts: np.concatenate(broadcast_points(parts, batched), op.axis + 1)


@numpy_rule.register(basic.MakeVector)
def _make_vector(op: Any, node: Any, batched: Flags) -> Step:
    if not any(batched):
        return lambda *parts: np.array(parts, to_double(op.dtype))
    # Points stay adjacent in memory, which makes a reduction over the few parts quick.
    return lambda *parts: np.array(broadcast_points(parts, batched), to_double(op.dtype)).T


@numpy_rule.register(basic.Split)
def _split(op: Any, node: Any, batched: Flags) -> Step | None:
    if batched[1] or op.len_splits == 1:
        return None
    return lambda x, sizes: np.split(x, np.cumsum(sizes[:-1]), op.axis + batched[0])


@numpy_rule.register(basic.Alloc)
def _alloc(op: Any, node: Any, batched: Flags) -> Step | None:
    if any(batched[1:]):
        return None
    if not batched[0]:
        return lambda value, *size: np.broadcast_to(value, size)
    return lambda value, *size: np.broadcast_to(pad_axes(value, len(size)), (len(value), *size))


@numpy_rule.register(Reshape)
def _reshape(op: Any, node: Any, batched: Flags) -> Step | None:
    if batched[1]:
        return None
    return lambda x, size: np.reshape(x, (*np.shape(x)[: batched[0]], *size))


@numpy_rule.register(subtensor.Subtensor)
@numpy_rule.register(subtensor.AdvancedSubtensor)
def _index(op: Any, node: Any, batched: Flags) -> Step | None:
    if any(batched[1:]):
        return None
    if not batched[0]:
        return lambda x, *at: x[unflatten_index_variables(at, op.idx_list)]
    # With the points last, no rule of advanced indexing can move them.
    return lambda x, *at: np.moveaxis(
        np.moveaxis(x, 0, -1)[unflatten_index_variables(at, op.idx_list)], -1, 0
    )


@numpy_rule.register(subtensor.IncSubtensor)
@numpy_rule.register(subtensor.AdvancedIncSubtensor)
def _update(op: Any, node: Any, batched: Flags) -> Step | None:
    if any(batched[2:]) or not any(batched):
        return None
    dtype = to_double(node.outputs[0].dtype)
    repeats = isinstance(op, subtensor.AdvancedIncSubtensor) and not op.ignore_duplicates

    def update(x: Floats, y: Floats, *at: Any) -> Floats:
        x, y = (np.moveaxis(value, 0, -1) for value in broadcast_points((x, y), batched[:2]))
        x, index = np.array(x, dtype, order="C"), unflatten_index_variables(at, op.idx_list)
        if op.set_instead_of_inc:
            x[index] = y
        elif repeats:
            np.add.at(x, index, y)
        else:
            x[index] += y
        return np.moveaxis(x, -1, 0)

    return update


@numpy_rule.register(Dot)
@numpy_rule.register(Blockwise)
def _dot(op: Any, node: Any, batched: Flags) -> Step | None:
    return _matmul if isinstance(getattr(op, "core_op", op), Dot) else None


def _matmul(a: Floats, b: Floats) -> Floats:
    """matmul, with many matrix-vector products done as one matrix product."""
    if a.ndim == 2 and b.ndim == 3 and b.shape[-1] == 1:
        return np.asarray(b[..., 0] @ a.T)[..., None]
    if a.ndim == 3 and b.ndim == 2:
        flat = a.reshape(a.shape[0] * a.shape[1], a.shape[2]) @ b
        return np.asarray(flat).reshape(*a.shape[:2], b.shape[1])
    return np.asarray(np.matmul(a, b))


@numpy_rule.register(sparse_math.StructuredDot)
@numpy_rule.register(sparse_math.Dot)
def _sparse_dot(op: Any, node: Any, batched: Flags) -> Step | None:
    """A fixed sparse matrix times a dense array, with all the points in one product."""
    dense = [not isinstance(x.type, SparseTensorType) for x in node.inputs]
    if not any(batched) or list(batched) != dense:
        return None

    def multiply(a: Any, b: Any) -> Floats:
        return np.asarray(a @ b.reshape(len(b), -1)).reshape(a.shape[0], *b.shape[1:])

    if batched[1]:
        return lambda a, b: np.moveaxis(multiply(a, np.moveaxis(b, 0, -1)), -1, 0)
    return lambda a, b: multiply(b.T, a.T).T


@numpy_rule.register(CheckAndRaise)
def _check(op: Any, node: Any, batched: Flags) -> Step | None:
    """A failed check gives NaN for its own point, and doesn't raise for all of them."""
    if op.msg.startswith("support_shape"):
        # PyMC's check of a vector random walk's width always fails, and is rewritten away unused.
        return _identity_step(batched)
    if not any(batched) or not node.outputs[0].dtype.startswith("float"):
        return None
    ndim = getattr(node.outputs[0], "ndim", 0)

    def check(*values: Floats) -> Floats:
        value, *conditions = broadcast_points(values, batched)
        return np.where(pad_axes(np.logical_and.reduce(conditions), ndim), value, np.nan)

    return check


@numpy_rule.register(IfElse)
def _if_else(op: Any, node: Any, batched: Flags) -> Step | None:
    if any(batched):
        return None
    yes, no = (0, 1) if op.n_outs == 1 else (slice(op.n_outs), slice(op.n_outs, None))
    return lambda condition, *both: both[yes if condition else no]


@dataclass(frozen=True)
class BatchedRng:
    """A batched generator: each point gets draws of its own."""

    rng: Rng
    points: int

    def __len__(self) -> int:
        return self.points

    def __getitem__(self, point: int) -> Rng:
        return self.rng


@numpy_rule.register(RandomVariable)
def _draw(op: Any, node: Any, batched: Flags) -> Step | None:
    if batched[1] or (any(batched) and (not batched[0])):
        return None

    def draw(source: Any, size: Any, *parameters: Floats) -> tuple[Any, Floats]:
        if size is None:
            own = zip(parameters, batched[2:], op.ndims_params, strict=True)
            size = np.broadcast_shapes(*(np.shape(x)[b : np.ndim(x) - n] for x, b, n in own))
        if batched[0]:
            size = (max(map(len, compress((source, size, *parameters), batched))), *size)
        draws = op.rng_fn(source.rng if batched[0] else source, *parameters, tuple(size))
        return source, np.asarray(draws, to_double(op.dtype))

    return draw


def pad_axes(value: Floats, ndim: int) -> Floats:
    """A batched value, with axes of length 1 after the points so that it has ``ndim`` more."""
    return value[(slice(None), *[None] * (ndim + 1 - value.ndim))]

"""For each operation, which axis of each input holds the rows of an axis of its output."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

from pymc import SymbolicRandomVariable
from pytensor.compile.ops import TypeCastingOp
from pytensor.raise_op import CheckAndRaise
from pytensor.sparse import basic as sparse
from pytensor.sparse import math as sparse_math
from pytensor.tensor import basic, extra_ops, special, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import SpecifyShape

from workbench.backends.pymc.graph.op_types import CensoredRV, TruncatedRV, is_mixture

type Axes = Sequence[int | None]


@singledispatch
def input_axes(op: Any, node: Any, axis: int) -> Axes | None:
    """The axis of each input that holds the rows on the output's ``axis``.

    An input without rows gets None. The whole result is None if the operation mixes rows.
    """
    return None


@input_axes.register(TypeCastingOp)
@input_axes.register(CheckAndRaise)
@input_axes.register(SpecifyShape)
@input_axes.register(sparse.Cast)
@input_axes.register(sparse.DenseFromSparse)
@input_axes.register(sparse.SparseFromDense)
def _first_input_only(op: Any, node: Any, axis: int) -> Axes:
    return [axis] + [None] * (node.nin - 1)


def _broadcast_axes(ndims: Sequence[int], ndim: int, axis: int) -> Axes:
    """The axes of inputs that broadcast against the output from the right."""
    return [axis - ndim + own if axis - ndim + own >= 0 else None for own in ndims]


@input_axes.register(Elemwise)
@input_axes.register(special.XLogY)
@input_axes.register(special.XLog1PY)
@input_axes.register(special.LogAddExp)
def _elemwise(op: Any, node: Any, axis: int) -> Axes:
    return _broadcast_axes([x.ndim for x in node.inputs], node.outputs[0].ndim, axis)


@input_axes.register(DimShuffle)
def _dimshuffle(op: Any, node: Any, axis: int) -> Axes:
    return [op.new_order[axis]]


@input_axes.register(sparse.Transpose)
def _transpose(op: Any, node: Any, axis: int) -> Axes:
    return [1 - axis]


@input_axes.register(CAReduce)
@input_axes.register(special.LogSumExp)
def _reduce(op: Any, node: Any, axis: int) -> Axes:
    return [[i for i in range(node.inputs[0].ndim) if i not in op.axis][axis]]


@input_axes.register(special.Softmax)
@input_axes.register(special.LogSoftmax)
def _softmax(op: Any, node: Any, axis: int) -> Axes | None:
    return None if op.axis is None or axis in op.axis else [axis]


@input_axes.register(basic.Join)
@input_axes.register(extra_ops.CumOp)
def _along_another_axis(op: Any, node: Any, axis: int) -> Axes | None:
    return None if axis == op.axis else [axis] * node.nin


@input_axes.register(Dot)
@input_axes.register(sparse_math.Dot)
@input_axes.register(sparse_math.StructuredDot)
def _dot(op: Any, node: Any, axis: int) -> Axes:
    return [0, None] if axis < node.inputs[0].ndim - 1 else [None, 1]


@input_axes.register(Blockwise)
def _blockwise(op: Any, node: Any, axis: int) -> Axes | None:
    batch = op.batch_ndim(node)
    if axis < batch:
        return [axis] * node.nin
    if not isinstance(op.core_op, Dot):
        return None
    return [axis, None] if axis == batch else [None, axis]


@input_axes.register(subtensor.Subtensor)
@input_axes.register(subtensor.AdvancedSubtensor)
def _index(op: Any, node: Any, axis: int) -> Axes | None:
    """Indexing keeps the rows only along an axis that it leaves whole."""
    entries = [*op.idx_list, *[slice(None)] * (node.inputs[0].ndim - len(op.idx_list))]
    indices = [node.inputs[1 + entry] for entry in entries if isinstance(entry, int)]
    vectors = [x for x in indices if getattr(x, "ndim", 0)]
    if vectors and (len(indices) > 1 or vectors[0].ndim > 1):
        return None
    source = [i for i, entry in enumerate(entries) if vectors or isinstance(entry, slice)][axis]
    return _first_input_only(op, node, source) if entries[source] == slice(None) else None


@input_axes.register(subtensor.IncSubtensor)
def _update(op: Any, node: Any, axis: int) -> Axes | None:
    if axis < len(op.idx_list) and op.idx_list[axis] != slice(None):
        return None
    dropped = [i for i, entry in enumerate(op.idx_list) if isinstance(entry, int)]
    part = node.inputs[0].ndim - len(dropped)
    [own] = _broadcast_axes([node.inputs[1].ndim], part, axis - sum(i < axis for i in dropped))
    return [axis, own] + [None] * (node.nin - 2)


@input_axes.register(RandomVariable)
def _distribution(op: Any, node: Any, axis: int) -> Axes | None:
    return [None, None] + [axis] * (node.nin - 2) if axis < op.batch_ndim(node) else None


@input_axes.register(SymbolicRandomVariable)
def _symbolic_distribution(op: Any, node: Any, axis: int) -> Axes | None:
    batch = op.batch_ndim(node)
    if axis >= batch or op.extended_signature is None:
        return None
    if is_mixture(op):
        _, weights, *components = node.inputs
        core = op.ndim_supp + (len(components) == 1)
        ndims = [0, weights.ndim - 1, *(x.ndim - core for x in components)]
        return _broadcast_axes(ndims, batch, axis)
    (_, _, positions), _ = op.get_input_output_type_idxs(op.extended_signature)
    ndims = [0] * node.nin
    for position, core in zip(positions, op.ndims_params, strict=True):
        ndims[position] = node.inputs[position].ndim - core
    return _broadcast_axes(ndims, batch, axis)


@input_axes.register(CensoredRV)
@input_axes.register(TruncatedRV)
def _censored_or_truncated(op: Any, node: Any, axis: int) -> Axes:
    size = op.base_rv_op.size_param(node) if isinstance(op, TruncatedRV) else None
    ndims = [0 if x is size else getattr(x, "ndim", 0) for x in node.inputs]
    return _broadcast_axes(ndims, op.batch_ndim(node), axis)

"""Which NumPy step does each of PyTensor's operations, on many points at once.

Each rule takes a node, and a flag for each input that says whether it is batched. A step can be
saved if it is a function of ``workbench.programs``, with any keywords bound by ``partial``.
"""

from functools import partial, singledispatch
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
from pytensor.tensor.random import basic as random
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from workbench.backends.pymc.graph.elementwise import elementwise_function, to_double
from workbench.core.arrays import Floats
from workbench.programs import draws, operations
from workbench.programs.points import Flags, Step


@singledispatch
def numpy_rule(op: Any, node: Any, batched: Flags) -> Step | None:
    """The NumPy function for a node, or None if ``numpy_program`` must find another way."""
    return None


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
    return operations.identity if batched[0] or not any(batched) else None


@numpy_rule.register(Shape)
@numpy_rule.register(Shape_i)
def _shape(op: Any, node: Any, batched: Flags) -> Step:
    axes = op.i if isinstance(op, Shape_i) else slice(None)
    if batched[0] and isinstance(node.inputs[0].type, SparseTensorType):
        return lambda x: np.array(x[0].shape, "int64")[axes]  # An array of matrices.
    return partial(operations.shape, lead=int(batched[0]), axes=axes)


@numpy_rule.register(DimShuffle)
def _dimshuffle(op: Any, node: Any, batched: Flags) -> Step:
    lead = int(batched[0])
    order = [*range(lead), *(axis + lead for axis in (*op.shuffle, *op.drop))]
    index = (
        *[slice(None)] * lead,
        *(None if axis == "x" else slice(None) for axis in op.new_order),
        *[0] * len(op.drop),
    )
    return partial(operations.shuffle_axes, order=order, at=index)


@numpy_rule.register(CAReduce)
def _reduce(op: Any, node: Any, batched: Flags) -> Step:
    ndim, dtype = node.inputs[0].ndim, to_double(node.outputs[0].dtype)
    # PyTensor also takes axis 0 of a scalar, which here would be the axis of the points.
    axes = tuple(axis - ndim for axis in range(ndim) if op.axis is None or axis in op.axis)
    return partial(operations.reduce_axes, function=op.ufunc, axes=axes, dtype=dtype)


@numpy_rule.register(extra_ops.CumOp)
def _cumulative(op: Any, node: Any, batched: Flags) -> Step:
    accumulate = np.cumsum if op.mode == "add" else np.cumprod
    return partial(accumulate, axis=op.axis + batched[0])


@numpy_rule.register(basic.ExtractDiag)
def _diagonal(op: Any, node: Any, batched: Flags) -> Step:
    lead = batched[0]
    return partial(np.diagonal, offset=op.offset, axis1=op.axis1 + lead, axis2=op.axis2 + lead)


@numpy_rule.register(basic.Join)
def _join(op: Any, node: Any, batched: Flags) -> Step | None:
    return partial(operations.join, axis=op.axis, batched=batched)


@numpy_rule.register(basic.MakeVector)
def _make_vector(op: Any, node: Any, batched: Flags) -> Step:
    return partial(operations.make_vector, dtype=to_double(op.dtype), batched=batched)


@numpy_rule.register(basic.Split)
def _split(op: Any, node: Any, batched: Flags) -> Step | None:
    if batched[1] or op.len_splits == 1:
        return None
    return partial(operations.split, axis=op.axis + batched[0])


@numpy_rule.register(basic.Alloc)
def _alloc(op: Any, node: Any, batched: Flags) -> Step | None:
    if any(batched[1:]):
        return None
    return partial(operations.broadcast, lead=int(batched[0]))


@numpy_rule.register(Reshape)
def _reshape(op: Any, node: Any, batched: Flags) -> Step | None:
    if batched[1]:
        return None
    return partial(operations.reshape, lead=int(batched[0]))


@numpy_rule.register(subtensor.Subtensor)
@numpy_rule.register(subtensor.AdvancedSubtensor)
def _index(op: Any, node: Any, batched: Flags) -> Step | None:
    if any(batched[1:]):
        return None
    return partial(operations.index, places=op.idx_list, lead=int(batched[0]))


@numpy_rule.register(subtensor.IncSubtensor)
@numpy_rule.register(subtensor.AdvancedIncSubtensor)
def _update(op: Any, node: Any, batched: Flags) -> Step | None:
    if any(batched[2:]):
        return None
    repeats = isinstance(op, subtensor.AdvancedIncSubtensor) and not op.ignore_duplicates
    how = "set" if op.set_instead_of_inc else "each" if repeats else "once"
    dtype = to_double(node.outputs[0].dtype)
    return partial(operations.update, places=op.idx_list, how=how, dtype=dtype, batched=batched[:2])


@numpy_rule.register(Dot)
@numpy_rule.register(Blockwise)
def _dot(op: Any, node: Any, batched: Flags) -> Step | None:
    return operations.matmul if isinstance(getattr(op, "core_op", op), Dot) else None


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
    if not any(batched):
        return partial(operations.check, error=op.exc_type, message=op.msg)
    if not node.outputs[0].dtype.startswith("float"):
        return None
    ndim = getattr(node.outputs[0], "ndim", 0)
    return partial(operations.check_points, ndim=ndim, batched=batched)


@numpy_rule.register(IfElse)
def _if_else(op: Any, node: Any, batched: Flags) -> Step | None:
    if any(batched):
        return None
    yes, no = (0, 1) if op.n_outs == 1 else (slice(op.n_outs), slice(op.n_outs, None))
    return partial(operations.if_else, yes=yes, no=no)


@numpy_rule.register(RandomVariable)
def _draw(op: Any, node: Any, batched: Flags) -> Step | None:
    if batched[1] or (any(batched) and (not batched[0])):
        return None
    function, dtype = _sampler(op), to_double(op.dtype)
    return partial(
        draws.draw, function=function, ndims=op.ndims_params, dtype=dtype, batched=batched
    )


def _sampler(op: Any) -> Step:
    """The function that draws as ``op.rng_fn`` does, by one that can be saved if there is one."""
    own: dict[type, Step] = {
        random.BernoulliRV: draws.bernoulli,
        random.StudentTRV: draws.student_t,
        random.HalfNormalRV: draws.half_normal,
        random.CauchyRV: draws.cauchy,
        random.InvGammaRV: draws.inverse_gamma,
    }
    sampler: Step = op.rng_fn
    if type(op).rng_fn is RandomVariable.rng_fn and op.name in draws.NUMPY_SAMPLERS:
        return partial(draws.by_numpy, name=op.name)
    if type(op) is random.MvNormalRV and op.method == "cholesky":
        return draws.multivariate_normal
    return own.get(type(op), sampler)

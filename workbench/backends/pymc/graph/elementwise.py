"""PyTensor's elementwise operations as NumPy functions, in double precision."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.graph import Constant
from pytensor.tensor.utils import import_func_from_string
from scipy import special

from workbench.core.arrays import Floats


def to_double(dtype: str) -> str:
    """The dtype used here: floats are doubles, whatever the model was written in."""
    return "float64" if dtype.startswith("float") else dtype


def elementwise_function(node: Any) -> Callable[..., Floats]:
    """The function of an elementwise node. It broadcasts, so a leading batch axis is free."""
    op = getattr(node.op, "scalar_op", node.op)
    dtype = to_double(node.outputs[0].dtype)
    function = _numpy_function(op, node, dtype)
    # NumPy would take the log of a small integer in half precision, and let its square overflow.
    promoted = [
        i
        for i, x in enumerate(node.inputs)
        if to_double(x.dtype) != dtype
        and np.can_cast(x.dtype, dtype)
        and not (i == 0 and isinstance(op, _SELECTORS))
        and not isinstance(op, scalar.Composite)
    ]
    if not promoted:
        return function
    return lambda *xs: function(
        *(np.asarray(x, dtype) if i in promoted else x for i, x in enumerate(xs))
    )


def elementwise_loop(node: Any, body: Callable[..., list[Floats]]) -> Callable[..., Any]:
    """A ``ScalarLoop``, such as a series for a special function's gradient, on whole arrays.

    ``body`` takes one step. Each cell leaves the arrays when its own loop ends.
    """
    is_while, dtypes = node.op.scalar_op.is_while, [to_double(x.dtype) for x in node.outputs]
    carried = node.nout - is_while

    def run(*inputs: Floats) -> Any:
        shape = np.broadcast_shapes(*map(np.shape, inputs))
        steps, *values = (np.broadcast_to(x, shape).ravel() for x in inputs)
        initial = [*values[:carried], np.zeros(len(steps), bool)]
        results = [x.astype(dtype) for x, dtype in zip(initial, dtypes, strict=False)]
        cells = np.flatnonzero(steps > 0)
        values, taken = [x[cells] for x in values], 0
        while len(cells):
            state, taken = np.broadcast_arrays(*body(*values), cells)[:-1], taken + 1
            values[:carried] = state[:carried]
            ended = (steps[cells] <= taken) | (is_while and state[-1])
            if ended.any():
                for result, x in zip(results, state, strict=True):
                    result[cells[ended]] = x[ended]
                cells, values = cells[~ended], [x[~ended] for x in values]
        outputs = [x.reshape(shape) for x in results]
        return outputs if node.nout > 1 else outputs[0]

    return run


def _numpy_function(op: Any, node: Any, dtype: str) -> Callable[..., Floats]:
    if isinstance(op, scalar.Cast):
        return lambda x: np.asarray(x, dtype)
    power = node.inputs[1] if isinstance(op, scalar.Pow) else None
    if isinstance(power, Constant) and np.ravel(power.data).tolist() == [2]:
        return lambda x, _: np.square(x)
    if type(op) in _IMPLEMENTATIONS:
        return _IMPLEMENTATIONS[type(op)]
    if getattr(op, "nfunc_spec", None):
        name, arity, _ = op.nfunc_spec
        ufunc: Callable[..., Floats] = import_func_from_string(name)
        return ufunc if len(node.inputs) == arity else lambda *xs: reduce(ufunc, xs)
    return np.vectorize(op.impl, otypes=[to_double(out.dtype) for out in node.outputs])


def _switch(condition: Floats, yes: Floats, no: Floats) -> Floats:
    # Most switches guard against invalid parameters, and pass everything.
    if np.all(condition):
        return _broadcast(yes, condition, no)
    return np.where(condition, yes, no) if np.any(condition) else _broadcast(no, condition, yes)


def _broadcast(value: Floats, *others: Floats) -> Floats:
    """The value, in the shape that it would have in arithmetic with the others."""
    shape = np.broadcast(value, *others).shape
    return value if np.shape(value) == shape else np.broadcast_to(value, shape)


# This and _sigmoid are several times faster than logaddexp and expit, which don't use SIMD.
def _softplus(x: Floats) -> Floats:
    work = np.asarray(np.exp(x))
    work += 1.0
    np.log(work, out=work)
    # log is three times as fast as log1p, and good to 13 digits but at these extremes.
    extreme = (x < -7) | (x > 700)
    if np.any(extreme):
        far = np.asarray(x)[extreme]
        work[extreme] = np.maximum(far, 0) + np.log1p(np.exp(-np.abs(far)))
    return work


def _sigmoid(x: Floats) -> Floats:
    work = np.asarray(np.negative(x))
    np.exp(work, out=work)
    work += 1.0
    return np.reciprocal(work, out=work)


def _clip(x: Floats, low: Floats, high: Floats) -> Floats:
    """Unlike NumPy's, the lower bound wins where they cross: PyMC censors by clip(x, low, x)."""
    return np.where(x < low, low, np.where(x > high, high, x))


def _log1mexp(x: Floats) -> Floats:
    """log(1 − eˣ), with the switch at −log 2 of Mächler (2012)."""
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


_SELECTORS = (scalar.Switch, scalar.Second)
_IMPLEMENTATIONS: dict[type, Callable[..., Floats]] = {
    scalar.Switch: _switch,
    scalar.Second: lambda shape, value: _broadcast(value, shape),
    scalar.Identity: lambda x: x,
    scalar.Clip: _clip,
    scalar.Softplus: _softplus,
    scalar.Sigmoid: _sigmoid,
    scalar.Log1mexp: _log1mexp,
    scalar.TriGamma: lambda x: special.zeta(2, x),
}

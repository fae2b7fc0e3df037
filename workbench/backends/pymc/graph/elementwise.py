"""PyTensor's elementwise operations as NumPy functions, in double precision."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.graph import Constant
from pytensor.tensor.utils import import_func_from_string

from workbench.core.arrays import Floats
from workbench.programs import elementwise, operations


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
    return partial(elementwise.promote, function=function, positions=promoted, dtype=dtype)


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
        return partial(elementwise.cast, dtype=dtype)
    power = node.inputs[1] if isinstance(op, scalar.Pow) else None
    if isinstance(power, Constant) and np.ravel(power.data).tolist() == [2]:
        return elementwise.squared
    if type(op) in _IMPLEMENTATIONS:
        return _IMPLEMENTATIONS[type(op)]
    if getattr(op, "nfunc_spec", None):
        name, arity, _ = op.nfunc_spec
        ufunc: Callable[..., Floats] = import_func_from_string(name)
        return ufunc if len(node.inputs) == arity else partial(elementwise.fold, function=ufunc)
    return np.vectorize(op.impl, otypes=[to_double(out.dtype) for out in node.outputs])


_SELECTORS = (scalar.Switch, scalar.Second)
_IMPLEMENTATIONS: dict[type, Callable[..., Floats]] = {
    scalar.Switch: elementwise.switch,
    scalar.Second: elementwise.second,
    scalar.Identity: operations.identity,
    scalar.Clip: elementwise.clip,
    scalar.Softplus: elementwise.softplus,
    scalar.Sigmoid: elementwise.sigmoid,
    scalar.Log1mexp: elementwise.log1mexp,
    scalar.TriGamma: elementwise.trigamma,
}

"""Turn a PyTensor graph into a NumPy program for many points at once, with nothing to compile."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress, count
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.conditional.op import IfElse
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar.loop import ScalarLoop
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from workbench.backends.pymc.graph.elementwise import elementwise_loop
from workbench.backends.pymc.graph.matrices import batch_matrix_op
from workbench.backends.pymc.graph.numpy_rules import numpy_rule
from workbench.backends.pymc.graph.op_types import TruncatedRV, operations_in
from workbench.backends.pymc.graph.pytensor_steps import defers_to_pytensor, pytensor_step
from workbench.core.errors import WorkbenchError
from workbench.parallel.graph_lock import GRAPH_LOCK
from workbench.programs.points import Flags, Step, pad_axes, point_by_point
from workbench.programs.program import Program, call_program


def numpy_program(
    inputs: Sequence[Any], outputs: Sequence[Any], batched: int | Flags = 0, rules: bool = True
) -> Program:
    """A graph as a list of NumPy steps, which gives ``outputs`` from the values of ``inputs``.

    ``batched`` says which inputs hold many points: so many of the first, or a flag for each.
    Without ``rules``, or if an input defers to PyTensor, each step is PyTensor's own code.
    """
    build = _step if rules and not defers_to_pytensor(inputs) else _step_without_rules
    if isinstance(batched, int):
        batched = [i < batched for i in range(len(inputs))]
    slots = {variable: i for i, variable in enumerate(inputs)}
    varying, unused = set(compress(range(len(inputs)), batched)), count(len(inputs))
    constants, instructions = {}, []

    def slot(variable: Any) -> int:
        if variable not in slots:
            slots[variable] = next(unused)
            if not variable.owner:
                constants[slots[variable]] = _stored_value(variable)
        return slots[variable]

    for node in toposort(outputs, blockers=inputs):
        reads, writes = list(map(slot, node.inputs)), list(map(slot, node.outputs))
        given = [x in varying for x in reads]
        if any(given) and not isinstance(node.op, Shape | Shape_i):
            varying.update(writes)
        instructions.append((build(node, given), reads, writes))
    return Program(range(len(inputs)), constants, instructions, list(map(slot, outputs)), varying)


def evaluate(outputs: Sequence[Any], values: Mapping[Any, Any]) -> list[Any]:
    """The values of some variables, given the ``values`` of others."""
    with GRAPH_LOCK:
        program = numpy_program(list(values), outputs)
    return program(*values.values())


def _stored_value(variable: Any) -> Any:
    if isinstance(variable, SharedVariable):
        return variable.get_value()
    if not isinstance(variable, Constant):
        name = f" {variable.name!r}" if variable.name else ""
        raise ValueError(f"The model reads a variable{name} that has no value. Make it a pm.Data.")
    data = variable.data
    return data.astype(float) if getattr(data, "dtype", None) == np.float32 else data


def _step(node: Any, batched: Flags) -> Step:
    """The quickest function for a node. It returns a sequence only if it has several outputs."""
    if isinstance(loop := getattr(node.op, "scalar_op", None), ScalarLoop):
        body = numpy_program(loop.fgraph.inputs, loop.fgraph.outputs)
        return elementwise_loop(node, body)
    if (step := numpy_rule(node.op, node, batched)) is not None:
        return step
    if isinstance(node.op, TruncatedRV) and _has_scan(node.op):
        return _rejection_step(node, batched)
    if isinstance(node.op, pytensor.OpFromGraph):
        return _inner_graph_step(node, batched, rules=True)
    if isinstance(node.op, Blockwise):
        return batch_matrix_op(node.op.core_op, _blockwise_step(node))
    if any(batched):
        return point_by_point(_step(node, [False] * node.nin), node.nout, batched)
    return pytensor_step(node)


def _step_without_rules(node: Any, batched: Flags) -> Step:
    """PyTensor's own code for a node, unless it must allow for the batch or only picks a value."""
    if isinstance(node.op, Shape | Shape_i | CheckAndRaise | IfElse):
        return _step(node, batched)
    if isinstance(node.op, pytensor.OpFromGraph):
        return _inner_graph_step(node, batched, rules=False)
    step = pytensor_step(node)
    return point_by_point(step, node.nout, batched) if any(batched) else step


def _inner_graph_step(node: Any, batched: Flags, rules: bool) -> Step:
    program = numpy_program(node.op.inner_inputs, node.op.inner_outputs, batched, rules)
    return partial(call_program, program=program)


def _has_scan(op: Any) -> bool:
    return any(isinstance(inner, Scan) for inner in operations_in(op.inner_outputs))


def _rejection_step(node: Any, batched: Flags) -> Step:
    """Draw from a truncated distribution by rejection. PyMC's loop keeps every attempt."""
    op, inputs = node.op, [x.type() for x in node.inputs[:-2]]
    base = numpy_program(inputs, [op.base_rv_op.make_node(*inputs).default_output()], batched[:-2])
    if any(batched) and not base.batched[0]:
        return point_by_point(_rejection_step(node, [False] * node.nin), node.nout, batched)
    rngs = [i for i, x in enumerate(inputs) if isinstance(x.type, RandomType)]

    def run(*values: Any) -> Any:
        bounds = zip(values[-2:], batched[-2:], strict=True)
        lower, upper = (pad_axes(x, node.outputs[0].ndim) if flag else x for x, flag in bounds)
        [draws] = base(*values[:-2])
        for _ in range(op.max_n_steps):
            if not (outside := (draws < lower) | (draws > upper)).any():
                return [draws, *(values[i] for i in rngs)]
            draws = np.where(outside, base(*values[:-2])[0], draws)
        raise WorkbenchError(
            f"A truncated distribution gave no draw within its bounds in {op.max_n_steps:,} tries. "
            "Widen the bounds, or raise max_n_steps in pm.Truncated."
        )

    return run


def _blockwise_step(node: Any) -> Step:
    """A Blockwise node's core operation, over whatever leading axes the inputs have."""
    batch = node.op.batch_ndim(node)
    core_inputs = [pt.tensor(dtype=x.dtype, shape=x.type.shape[batch:]) for x in node.inputs]
    core = node.op.core_op.make_node(*core_inputs)
    ndims = [x.ndim for x in core.inputs]
    core_step = _step(core, [True] * len(ndims))

    def run(*inputs: Any) -> Any:
        leads = [np.shape(x)[: np.ndim(x) - n] for x, n in zip(inputs, ndims, strict=True)]
        lead = np.broadcast_shapes(*leads)
        cores = [(x, np.shape(x)[len(own) :]) for x, own in zip(inputs, leads, strict=True)]
        result = core_step(*(np.broadcast_to(x, lead + s).reshape(-1, *s) for x, s in cores))
        values = [x.reshape(lead + x.shape[1:]) for x in (result if core.nout > 1 else [result])]
        return values if core.nout > 1 else values[0]

    return run

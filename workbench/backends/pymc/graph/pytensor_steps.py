"""Run an operation by PyTensor's own code, one point at a time.

This serves operations that have no NumPy rule, and models on which a rule was found wrong.
"""

import warnings
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pytensor
from pytensor.graph.op import HasInnerGraph
from pytensor.tensor.random.type import RandomGeneratorType

from workbench.core.arrays import Rng
from workbench.parallel.graph_lock import GRAPH_LOCK
from workbench.programs.points import Step


def defer_to_pytensor(variables: Iterable[Any]) -> None:
    """Have PyTensor's own code run every graph that takes one of these variables as an input.

    The mark is a tag, so it goes wherever the variables go: into copies, and to worker processes.
    """
    for variable in variables:
        variable.tag.defers_to_pytensor = True


def defers_to_pytensor(inputs: Iterable[Any]) -> bool:
    """Whether a graph with these inputs must be run by PyTensor's own code."""
    return any(getattr(x.tag, "defers_to_pytensor", False) for x in inputs)


def pytensor_step(node: Any) -> Step:
    """The node at one point. A loop, such as a Scan, is compiled: it is far too slow in Python."""
    step = _compiled_step(node) if isinstance(node.op, HasInnerGraph) else _perform_step(node)
    draws = [isinstance(x.type, RandomGeneratorType) for x in node.inputs]
    if not any(draws):
        return step

    def fork(rng: Rng) -> Rng:
        """PyTensor draws from a copy of a generator, which would give the same numbers again."""
        return np.random.default_rng(rng.integers(2**63, size=2))

    return lambda *xs: step(*(fork(x) if flag else x for x, flag in zip(xs, draws, strict=True)))


def _perform_step(node: Any) -> Step:
    """The operation's own Python implementation."""

    def run(*inputs: Any) -> Any:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        node.op.perform(node, [np.asarray(x) if np.isscalar(x) else x for x in inputs], storage)
        return [cell[0] for cell in storage] if node.nout > 1 else storage[0][0]

    return run


def _compiled_step(node: Any) -> Step:
    types = tuple(x.type for x in node.inputs)
    function = _compile(node.op, types)

    def run(*values: Any) -> Any:
        with GRAPH_LOCK:
            results = function(*values)
        return results if node.nout > 1 else results[0]

    return run


@lru_cache(maxsize=64)  # A judgement: a model has a few loops, and each is in several programs.
def _compile(op: Any, types: tuple[Any, ...]) -> Any:
    inputs = [kind() for kind in types]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")
        return pytensor.function(inputs, op.make_node(*inputs).outputs, allow_input_downcast=True)

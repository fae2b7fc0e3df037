"""Templates: graphs with their data taken out, which models of the same form can share.

Rewriting a graph and compiling it are slow, and are done once for each template.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.builders import SymbolicOp
from pytensor.graph import Constant, clone_replace, rewrite_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import toposort
from pytensor.sparse import SparseTensorType
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.rewriting.math import log1p_neg_sigmoid
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.type import DenseTensorType

from workbench.backends.pymc.graph.elementwise import to_double
from workbench.backends.pymc.graph.numpy_program import evaluate, numpy_program
from workbench.backends.pymc.graph.pytensor_steps import defer_to_pytensor, defers_to_pytensor
from workbench.parallel.graph_lock import locked_cached_property
from workbench.programs.program import Program

# PyTensor's stabilising rewrites look for these, as in log(1 - x), so they stay in the graph.
_STRUCTURAL = (0, 1, -1, 2, -0.5, np.inf, -np.inf)


class GraphTemplate:
    """A graph whose data have become further inputs, after its own arguments.

    Two templates are equal where their graphs differ only in the data and the sizes of arrays. The
    first ``varying`` arguments hold many points.
    """

    def __init__(self, split: "_SplitGraph | _WholeGraph") -> None:
        self._split, self._form, self.varying = split, split.form(), split.varying

    def __hash__(self) -> int:
        return hash(self._form)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GraphTemplate) and self._form == other._form

    @locked_cached_property
    def graph(self) -> tuple[list[Any], list[Any]]:
        """The inputs, and the outputs in numerically stable form."""
        inputs, outputs = self._split.rebuild()
        del self._split  # It holds a model's data.
        return inputs, _stabilise(outputs)

    @locked_cached_property
    def gradient_graphs(self) -> list[Any]:
        """The first output's gradient in each varying input; zero in those that are integers."""
        inputs, outputs = self.graph
        varying = inputs[: self.varying]
        smooth = [x for x in varying if x.dtype == "float64"]
        gradients = pt.grad(outputs[0], smooth, disconnected_inputs="ignore")
        found = dict(zip(smooth, gradients, strict=True))
        return [found[x] if x in found else pt.zeros_like(x, dtype="float64") for x in varying]

    @locked_cached_property
    def values(self) -> Program:
        """The program for the outputs."""
        return numpy_program(*self.graph, batched=self.varying)

    @locked_cached_property
    def gradient(self) -> Program:
        """The program for ``gradient_graphs``."""
        return numpy_program(self.graph[0], _stabilise(self.gradient_graphs), batched=self.varying)


def extract_template(
    varying: Sequence[Any], fixed: Sequence[Any], outputs: Sequence[Any], values: Mapping[Any, Any]
) -> tuple[GraphTemplate, list[Any]]:
    """The template of a graph, and the data that turn it back into that graph.

    Whatever doesn't depend on the arguments is worked out here, once, from ``values``.
    """
    arguments = [*varying, *fixed]
    if defers_to_pytensor([*arguments, *values]):
        whole = _WholeGraph([*arguments, *values], len(varying), outputs)
        return GraphTemplate(whole), list(values.values())
    split = _SplitGraph(arguments, len(varying), outputs, values)
    return _intern(GraphTemplate(split)), list(split.data.values())


@lru_cache(maxsize=512)  # A judgement: a model has about ten, and each holds only a graph.
def _intern(template: GraphTemplate) -> GraphTemplate:
    """The first equal template that was seen, whose rewritten graphs can be used again."""
    return template


@dataclass(frozen=True)
class _WholeGraph:
    """A graph that stays as PyMC wrote it, and shares its template with no other."""

    inputs: list[Any]
    varying: int
    outputs: Sequence[Any]

    def form(self) -> tuple[Hashable, ...]:
        return (*self.inputs, *self.outputs)

    def rebuild(self) -> tuple[list[Any], list[Any]]:
        new = {x: x.type() for x in self.inputs}
        defer_to_pytensor(new.values())
        return list(new.values()), clone_replace(list(self.outputs), new)


class _SplitGraph:
    """A graph cut in two: the nodes that depend on the arguments, and the values they read."""

    def __init__(
        self, arguments: list[Any], varying: int, outputs: Sequence[Any], values: Mapping[Any, Any]
    ) -> None:
        self.arguments, self.varying, self.outputs = arguments, varying, outputs
        live, self.nodes = set(arguments), []
        for node in toposort(outputs, blockers=arguments):
            if not live.isdisjoint(node.inputs):
                live.update(node.outputs)
                self.nodes.append(node)
        uses = [(x, node, i) for node in self.nodes for i, x in enumerate(node.inputs)]
        uses += [(x, None, i) for i, x in enumerate(outputs)]
        uses = [use for use in uses if use[0] not in live]
        # By use and not by variable, as PyTensor shares equal constants between unrelated uses.
        self.data: dict[tuple[Any, int], Any] = {}
        self.constants: dict[tuple[Any, int], Any] = {}
        for (x, node, i), value in zip(uses, evaluate([x for x, *_ in uses], values), strict=True):
            if isinstance(x.type, SparseTensorType):
                self.data[node, i] = value.astype(to_double(x.dtype), copy=False)
                continue
            if not isinstance(x.type, DenseTensorType):
                constant = x if isinstance(x, Constant) else x.type.make_constant(value)
                self.constants[node, i] = constant
                continue
            value = np.asarray(value, to_double(x.dtype), order="C")
            if _is_data(x, value, node, i):
                self.data[node, i] = value
            else:
                self.constants[node, i] = pt.constant(value)

    def form(self) -> tuple[Hashable, ...]:
        """All that decides the template: operations, constants and types, but no data."""
        places: dict[Any, Hashable] = {x: i for i, x in enumerate(self.arguments)}

        def source(x: Any, node: Any, i: int) -> Any:
            if (node, i) in self.data:
                return _any_size(x.type)
            return self.constants[node, i].signature() if (node, i) in self.constants else places[x]

        form: list[Hashable] = [self.varying, *(_any_size(x.type) for x in self.arguments)]
        for node in self.nodes:
            if isinstance(node.op, SpecifyShape):
                form.append((source(node.inputs[0], node, 0), node.outputs[0].type.broadcastable))
            else:
                name = op = node.op
                if isinstance(op, SymbolicOp):
                    name = (type(op), *(getattr(op, x) for x in getattr(op, "__props__", ())))
                form.append((name, *(source(x, node, i) for i, x in enumerate(node.inputs))))
            form.append(tuple(map(_is_triangular, node.outputs)))
            places |= {x: (len(form), i) for i, x in enumerate(node.outputs)}
        return (*form, *(source(x, None, i) for i, x in enumerate(self.outputs)))

    def rebuild(self) -> tuple[list[Any], list[Any]]:
        """The inputs and outputs of the same graph, with inputs of any size in place of data."""
        new = {x: _any_size(x.type)() for x in self.arguments}
        data = {
            (node, i): _any_size((node.inputs if node else self.outputs)[i].type)()
            for node, i in self.data
        }
        given = data | self.constants

        def swap(node: Any, variables: Sequence[Any]) -> list[Any]:
            return [
                given[node, i] if (node, i) in given else new[x] for i, x in enumerate(variables)
            ]

        for node in self.nodes:
            new |= zip(node.outputs, reapply(node, swap(node, node.inputs)), strict=True)
        return [*(new[x] for x in self.arguments), *data.values()], swap(None, self.outputs)


def reapply(node: Any, inputs: Sequence[Any]) -> list[Any]:
    """Apply a node's operation to inputs of other sizes. Axes that broadcast still do."""
    if isinstance(node.op, SpecifyShape):
        outputs = [inputs[0]]
    elif isinstance(node.op, SymbolicOp):
        outputs = node.op(*inputs, return_list=True)
    else:
        outputs = node.op.make_node(*inputs).outputs
    return [_keep_properties(old, new) for old, new in zip(node.outputs, outputs, strict=True)]


def _is_triangular(variable: Any) -> bool:
    """PyMC marks a ``chol=`` so, and PyTensor then needn't factorise its square again."""
    return getattr(variable.tag, "lower_triangular", False)


def _keep_properties(old: Any, new: Any) -> Any:
    """The new variable, marked as broadcasting and as triangular where the old one was."""
    if isinstance(old.type, DenseTensorType):
        axes = enumerate(old.type.broadcastable)
        if lost := [i for i, one in axes if one and new.type.shape[i] is None]:
            new = pt.specify_broadcastable(new, *lost)
    if _is_triangular(old):
        new.tag.lower_triangular = True
    return new


def _is_data(variable: Any, value: Any, node: Any, position: int) -> bool:
    """Whether a value that a node reads can leave the graph, or is part of its form."""
    if node is None:
        return True
    if isinstance(node.op, SpecifyShape) or (isinstance(node.op, Reshape) and position == 1):
        return False
    if not all(variable.type.broadcastable):
        return True
    if isinstance(node.op, Alloc) and position > 0:
        return bool(value != 1)
    if not isinstance(node.op, Elemwise):
        return bool(value.dtype == float and value.item() not in _STRUCTURAL)
    return bool(value.item() not in _STRUCTURAL or (node.op == pt.true_div and position == 1))


def _any_size(tensor_type: Any) -> Any:
    """A tensor type with every length left open, but for the axes that broadcast."""
    if isinstance(tensor_type, SparseTensorType):
        return SparseTensorType(tensor_type.format, to_double(tensor_type.dtype))
    shape = [1 if one else None for one in tensor_type.broadcastable]
    return pt.TensorType(to_double(tensor_type.dtype), shape)


def _stabilise(outputs: Sequence[Any]) -> list[Any]:
    """Rewrite graphs in PyTensor's numerically stable forms."""
    # A failed check must give −inf for its own point, and not raise for the whole batch.
    checks, passes = in2out(local_check_parameter_to_ninf_switch), ("canonicalize", "stabilize")
    # PyMC 6.3 writes log1p(−sigmoid(x)), which PyTensor can miss once it is canonicalised.
    graphs = rewrite_graph(list(outputs), (), in2out(log1p_neg_sigmoid), clone=True)
    return list(rewrite_graph(graphs, include=passes, custom_rewrite=checks))

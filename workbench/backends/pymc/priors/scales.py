"""Widen or narrow a model's priors, by multiplying their scales by a factor."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc import SymbolicRandomVariable, Truncated
from pymc.model.fgraph import ModelFreeRV, ModelVar
from pymc.pytensorf import toposort_replace
from pytensor.graph import Apply
from pytensor.graph.traversal import ancestors

from workbench.backends.pymc.graph.model_graph import private_copy
from workbench.backends.pymc.graph.op_types import TruncatedRV
from workbench.core.arrays import Bools
from workbench.parallel.graph_lock import GRAPH_LOCK

# Where each family's scale stands among its node's inputs, counted from the end.
_ELEMENTWISE_SCALES = {
    "Normal": -1, "HalfNormal": -1, "TruncatedNormal": -3, "SkewNormal": -2, "LogNormal": -1,
    "Cauchy": -1, "HalfCauchy": -1, "StudentT": -1, "HalfStudentT": -1, "Laplace": -1,
    "Logistic": -1, "Exponential": -1, "Gamma": -1, "InvGamma": -1, "WeibullBeta": -1, "Gumbel": -1,
}  # fmt: skip
_SCALES = _ELEMENTWISE_SCALES | {"ZeroSumNormal": -2}
_COVARIANCES = {"MvNormal", "MvStudentT"}
# Families whose scale is that of a distribution among their inputs.
_NESTED_SCALES = {"_LKJCholeskyCov": -1, "RandomWalk": -2}


def scalable_priors(model: Any) -> list[str]:
    """The free variables whose prior has a scale."""
    with GRAPH_LOCK:
        return [rv.name for rv in model.free_RVs if _rescale(rv, 2.0) is not None]


def labelled_parts(model: Any) -> dict[str, dict[str, Bools]]:
    """For each label along a variable's first axis, the elements that it names, by variable.

    A label such as "spline[2]" also answers to "spline".
    """
    parts: dict[str, dict[str, Bools]] = {}
    for rv in model.free_RVs:
        dims = model.named_vars_to_dims.get(rv.name)
        if not dims or _class_name(rv.owner.op) not in _ELEMENTWISE_SCALES:
            continue
        labels = [label for label in model.coords.get(dims[0]) or () if isinstance(label, str)]
        for position, label in enumerate(labels):
            for name in dict.fromkeys([label.partition("[")[0], label]):
                blank = np.zeros((len(labels), *[1] * (rv.ndim - 1)), bool)
                parts.setdefault(name, {}).setdefault(rv.name, blank)[position] = True
    for named in (named for named in parts.values() if len(named) > 1):
        # A label on both a scale and the coefficients that it scales must act only once.
        for name in [x for x in named if _has_parent(model[x], named.keys())]:
            del named[name]
    return parts


def _has_parent(rv: Any, names: Collection[str]) -> bool:
    return any(x.name in names for x in ancestors(rv.owner.inputs))


def rescale_priors(model: Any, names: Collection[str], factor: float) -> Any:
    """A new model, in which these variables or labelled parts are ``factor`` times as wide."""
    variables, parts = {rv.name for rv in model.free_RVs}, labelled_parts(model)
    factors: dict[str, Any] = {}
    for name in set(names) - variables:
        for variable, chosen in parts[name].items():
            factors[variable] = np.where(chosen, factor, factors.get(variable, 1.0))
    factors |= dict.fromkeys(variables.intersection(names), factor)

    def rescale(fgraph: Any) -> None:
        changes = [
            (node.inputs[0], _rescale(node.inputs[0], factors[node.op.name]))
            for node in fgraph.apply_nodes
            if isinstance(node.op, ModelFreeRV) and node.op.name in factors
        ]
        toposort_replace(fgraph, changes, reverse=True)

    return private_copy(model, rescale)


def _class_name(op: Any) -> str:
    return type(op).__name__.removesuffix("RV")


def _rescale(rv: Any, factor: Any) -> Any | None:
    """A distribution with its scale multiplied by a factor, or None if it has no scale."""
    node = rv.owner
    if node is None or isinstance(node.op, ModelVar):
        return None
    op, inputs = node.op, list(node.inputs)
    if isinstance(op, TruncatedRV):
        *own, lower, upper = inputs
        base = _rescale(op.base_rv_op.make_node(*own).default_output(), factor)
        return None if base is None else Truncated.rv_op(base, lower, upper, op.max_n_steps)
    family = _class_name(op)
    if family in _NESTED_SCALES:
        if (inner := _rescale(inputs[_NESTED_SCALES[family]], factor)) is None:
            return None
        inputs[_NESTED_SCALES[family]] = inner
    elif family in _COVARIANCES:
        inputs[-1] = inputs[-1] * factor**2
    elif family in _SCALES:
        at = _SCALES[family]
        inputs[at] = pt.cast(inputs[at], "float64") * factor
    else:
        return None
    if isinstance(op, SymbolicRandomVariable) and family not in _NESTED_SCALES:
        # PyMC 6.3 keeps the inner graph, though it may be typed for a scale that is a whole number.
        scaled = Apply(op, inputs, [x.type() for x in node.outputs])
        [rng], size = op.rng_params(scaled), op.size_param(scaled)
        return op.rebuild_rv(*op.dist_params(scaled), size=size, rng=rng)
    return op.make_node(*inputs).outputs[rv.index]

"""The same model, with the scales of some priors multiplied by a factor."""

import copy
import warnings
from collections.abc import Collection
from typing import Any

import pytensor.tensor as pt
from pymc.model.fgraph import ModelFreeRV, ModelVar, fgraph_from_model, model_from_fgraph
from pymc.pytensorf import toposort_replace

from workbench.inference.locking import GRAPH_LOCK

# Where each family's scale stands among its node's inputs, counted from the end.
_SCALES = dict.fromkeys(
    [
        "Normal",
        "HalfNormal",
        "Cauchy",
        "HalfCauchy",
        "StudentT",
        "HalfStudentT",
        "Laplace",
        "Logistic",
        "Exponential",
        "Gamma",
        "InvGamma",
        "LogNormal",
        "WeibullBeta",
        "Gumbel",
    ],
    -1,
) | {"SkewNormal": -2, "ZeroSumNormal": -2, "LogitNormal": -2, "TruncatedNormal": -3}
_COVARIANCES = {"MvNormal", "MvStudentT"}
# Families whose scale is that of a distribution among their inputs.
_NESTED = {"_LKJCholeskyCov": -1, "RandomWalk": -2}


def scalable(model: Any) -> list[str]:
    """The free variables whose prior has a scale."""
    with GRAPH_LOCK:
        return [rv.name for rv in model.free_RVs if _widened(rv, 2.0) is not None]


def rescaled(model: Any, names: Collection[str], factor: float) -> Any:
    """A new model, in which these variables' priors are ``factor`` times as wide."""
    bare = copy.copy(model)
    bare.rvs_to_initial_values = dict.fromkeys(model.free_RVs)
    with GRAPH_LOCK, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected variables likely created by GP")
        graph, _ = fgraph_from_model(bare)
        drawn = [
            node.inputs[0]
            for node in graph.apply_nodes
            if isinstance(node.op, ModelFreeRV) and node.op.name in names
        ]
        toposort_replace(graph, [(rv, _widened(rv, factor)) for rv in drawn], reverse=True)
        changed = model_from_fgraph(graph, mutate_fgraph=True)
    for rv, initval in model.rvs_to_initial_values.items():
        changed.rvs_to_initial_values[changed[rv.name]] = initval
    return changed


def _widened(rv: Any, factor: float) -> Any | None:
    node = rv.owner
    if node is None or isinstance(node.op, ModelVar):
        return None
    # A truncated distribution has its base's inputs, and then its two bounds.
    base = getattr(node.op, "base_rv_op", node.op)
    family, shift = type(base).__name__.removesuffix("RV"), 0 if base is node.op else -2
    inputs = list(node.inputs)
    if family in _NESTED:
        if (inner := _widened(inputs[_NESTED[family]], factor)) is None:
            return None
        inputs[_NESTED[family]] = inner
    elif family in _COVARIANCES:
        inputs[-1] = inputs[-1] * factor**2
    elif family in _SCALES:
        at = _SCALES[family] + shift
        inputs[at] = pt.cast(inputs[at], "float64") * factor
    else:
        return None
    return node.op.make_node(*inputs).outputs[rv.index]

"""The same model, with the scales of some priors multiplied by a factor."""

from collections.abc import Collection
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.truncated import Truncated, TruncatedRV
from pymc.model.fgraph import ModelFreeRV, ModelVar
from pymc.pytensorf import toposort_replace

from workbench.inference.locking import GRAPH_LOCK
from workbench.inference.model_graph import private_copy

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
) | {"SkewNormal": -2, "ZeroSumNormal": -2, "TruncatedNormal": -3}
_COVARIANCES = {"MvNormal", "MvStudentT"}
# Families whose scale is that of a distribution among their inputs.
_NESTED = {"_LKJCholeskyCov": -1, "RandomWalk": -2}


def scalable(model: Any) -> list[str]:
    """The free variables whose prior has a scale."""
    with GRAPH_LOCK:
        return [rv.name for rv in model.free_RVs if _widened(rv, 2.0) is not None]


def rescaled(model: Any, names: Collection[str], factor: float) -> Any:
    """A new model, in which these variables' priors are ``factor`` times as wide."""

    def widen(fgraph: Any) -> None:
        free = [node for node in fgraph.apply_nodes if isinstance(node.op, ModelFreeRV)]
        drawn = [node.inputs[0] for node in free if node.op.name in names]
        toposort_replace(fgraph, [(rv, _widened(rv, factor)) for rv in drawn], reverse=True)

    return private_copy(model, widen)


def _widened(rv: Any, factor: float) -> Any | None:
    node = rv.owner
    if node is None or isinstance(node.op, ModelVar):
        return None
    op, inputs = node.op, list(node.inputs)
    if isinstance(op, TruncatedRV):
        *own, lower, upper = inputs
        base = _widened(op.base_rv_op.make_node(*own).default_output(), factor)
        return None if base is None else Truncated.rv_op(base, lower, upper, op.max_n_steps)
    family = type(op).__name__.removesuffix("RV")
    if family in _NESTED:
        if (inner := _widened(inputs[_NESTED[family]], factor)) is None:
            return None
        inputs[_NESTED[family]] = inner
    elif family in _COVARIANCES:
        inputs[-1] = inputs[-1] * factor**2
    elif family in _SCALES:
        at = _SCALES[family]
        inputs[at] = pt.cast(inputs[at], "float64") * factor
    else:
        return None
    return node.op.make_node(*inputs).outputs[rv.index]

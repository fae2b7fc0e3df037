"""Outcomes that are written as an n × 1 or 1 × n matrix."""

from typing import Any

import numpy as np
from pytensor.graph import rewrite_graph

from workbench.backends.pymc.graph.model_graph import rng_inputs
from workbench.backends.pymc.graph.numpy_program import evaluate
from workbench.backends.pymc.graph.op_types import is_distribution
from workbench.backends.pymc.graph.row_axes import input_axes
from workbench.core.errors import WorkbenchError


def one_column_axis(distribution: Any, shape: tuple[int, ...]) -> int | None:
    """The axis that holds the rows of an n × 1 or 1 × n outcome, or None for any other."""
    if len(shape) != 2 or 1 not in shape or getattr(distribution.owner.op, "ndim_supp", None):
        return None
    return 0 if shape[1] == 1 else 1


def check_one_column_outcomes(model: Any) -> None:
    """Refuse an n × 1 outcome whose parameters are vectors, which broadcast it to n × n."""
    for rv in (x for x in model.observed_RVs if x.ndim == 2):
        shape = tuple(evaluate([model.rvs_to_values[rv].shape], {})[0].tolist())
        if (axis := one_column_axis(rv, shape)) is None:
            continue
        if lengths := _parameter_lengths(rv, 1 - axis):
            # An improper prior has a shape, but no draws.
            lengths = rewrite_graph(lengths, include=("ShapeOpt", "canonicalize"), clone=True)
            rngs = dict.fromkeys(rng_inputs(lengths), np.random.default_rng(0))
            if (width := max(evaluate(lengths, rngs))) > 1:
                raise WorkbenchError(
                    f"The outcome {rv.name!r} has the shape {shape}, and a parameter of its "
                    f"distribution has {width:,} values along the other axis. Broadcasting would "
                    "pair every outcome with every row's parameter. Flatten the outcome and any "
                    "one-column input, as in y.ravel()."
                )


def _parameter_lengths(rv: Any, axis: int) -> list[Any]:
    """The graphs of the length of each of a distribution's parameters along one of its axes."""
    node, lengths = rv.owner, []
    if not is_distribution(node.op):
        return []
    for x, own in zip(node.inputs, input_axes(node.op, node, axis) or (), strict=False):
        if own is not None:
            nested = x.owner and is_distribution(x.owner.op) and x.name is None
            lengths += _parameter_lengths(x, own) if nested else [x.shape[own]]
    return lengths

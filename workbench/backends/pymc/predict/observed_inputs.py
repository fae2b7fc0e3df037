"""Observed variables that the outcome reads as predictors, with or without imputed values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph import ancestors
from pytensor.tensor.subtensor import AdvancedSubtensor

from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class ObservedInput:
    """An observed variable, whole.

    Attributes:
        name: As the user wrote it.
        values: Its training values, with NaN for those that were imputed.
        distribution: Its distribution in every training row.
        given: The graph of its data, where none are missing.
    """

    name: str
    values: Floats
    distribution: Any
    given: Any | None


def observed_inputs(graph: ModelGraph) -> dict[Any, ObservedInput]:
    """Each observed variable, by what stands for it in the distributions that read it."""
    found = {}
    read = ancestors(list(graph.distributions.values())) if graph.missing else ()
    joined = {x.owner.inputs[1]: x for x in read if x.owner and len(x.owner.inputs) == 3}
    for name, y in graph.observed.items():
        distribution, missing = graph.distributions[name], graph.missing.get(name)
        if missing is None:
            given = graph.model.rvs_to_values[graph.model[name]]
            found[y] = ObservedInput(name, graph.data_values[y], distribution, given)
        elif y in joined:
            values = np.array(graph.at(graph.start, joined[y])[0], float)
            values[~missing.is_observed] = np.nan
            whole = _on_all_rows(distribution, missing.is_observed.shape)
            found[joined[y]] = ObservedInput(missing.name, values, whole, None)
    return found


def _on_all_rows(observed_part: Any, shape: tuple[int, ...]) -> Any:
    """Undo PyMC's selection of the observed values from a distribution."""
    node = observed_part.owner
    if isinstance(node.op, PartialObservedRV):
        return node.inputs[0]
    rng, _, *parameters = node.inputs
    whole = [
        x.owner.inputs[0] if x.owner and isinstance(x.owner.op, AdvancedSubtensor) else x
        for x in parameters
    ]
    return node.op.make_node(rng, shape, *whole).outputs[observed_part.index]

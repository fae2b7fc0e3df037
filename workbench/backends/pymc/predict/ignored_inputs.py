"""Find what a hand-written model's prediction can't take into account."""

from collections.abc import Collection, Hashable, Iterator, Mapping

import numpy as np
import pandas as pd

from workbench.backends.columns.held_fixed import HeldFixed
from workbench.backends.columns.sources import found_in, single_precision
from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.predict.new_row_graph import data_names
from workbench.backends.pymc.predict.requirements import Requirements
from workbench.core.arrays import Floats
from workbench.core.errors import listing


def find_held_fixed(
    density: ModelDensity,
    needs: Requirements,
    labels: Collection[Hashable],
    training: pd.DataFrame | None,
    inputs: Mapping[str, Floats] | None = None,
) -> HeldFixed:
    """Which of the columns ``labels`` the model holds fixed, and the measurements it can't use.

    ``inputs`` are the new rows'. A constant array that didn't change in them is held fixed too.
    """
    arrays = (
        (x.values[0], inputs[name]) for name, x in needs.inputs.items() if inputs and x.is_constant
    )
    fixed = [value for old, now in arrays if (now == old).all() for value in np.ravel(old).tolist()]
    graph, constants, values = density.graph, needs.constants + fixed, dict[Hashable, Floats]()
    read = data_names(graph, density.outcome_distribution())
    for label in (label for label in labels if label not in needs.inputs):
        old = None if training is None else training.get(label)
        if label in read:
            own = [graph.data_values[graph.model[label]], *([] if old is None else [old])]
            values[label] = np.concatenate([single_precision(x) for x in own])
        elif old is not None and constants and found_in(constants, old).all() and old.nunique() < 2:
            values[label] = single_precision(old[:1])
    return HeldFixed(values, list(_unused_measurements(density, needs)))


def _unused_measurements(density: ModelDensity, needs: Requirements) -> Iterator[str]:
    likelihood = density.likelihood
    graph, by_row = likelihood.graph, {x.name for x in needs.new_latents if x.lookup is None}
    for name in likelihood.others if by_row else ():
        if latents := by_row.intersection(graph.parents(graph.distributions[name])):
            yield (
                f"For a new row, {listing(sorted(latents))} is drawn from its prior, without the "
                f"measurement {name!r} that the training rows and their scores have. To use that, "
                "write the latent's distribution given the measurement, as a pm.Data."
            )

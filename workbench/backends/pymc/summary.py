"""Posterior draws as the tables that a fit and a report show."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.sampling.convergence import rhat_and_ess
from workbench.core.arrays import Floats
from workbench.core.parameters import Element, ParameterNames, array_elements

# A deterministic with more elements than a reader would scan is left to ArviZ.
_MOST_ELEMENTS = 200
_MOST_COEFFICIENTS = 1000  # A ceiling on time: as many as a formula may have.


def tabled_variables(posterior: Any, density: ModelDensity) -> list[str]:
    """The free variables, and the deterministics that are small or may be coefficients."""
    graph, rows = density.graph, density.rows
    free = [name for name in density.parameters if name not in graph.sums_of_trees]

    def is_tabled(shape: tuple[int, ...]) -> bool:
        size = math.prod(shape)
        may_be_coefficients = rows not in shape and size <= min(graph.dim, _MOST_COEFFICIENTS)
        return size < min(rows, _MOST_ELEMENTS) or may_be_coefficients

    derived = [str(name) for name, x in posterior.data_vars.items() if is_tabled(x.shape[2:])]
    return list(dict.fromkeys([*free, *derived]))


def hand_written_names(posterior: Any, density: ModelDensity) -> ParameterNames:
    """Every row of the table: short variables first, and raw non-centred effects last."""
    raw = set(density.structure.effects) - set(density.structure.learnt_priors)
    variables = tabled_variables(posterior, density)
    variables.sort(key=lambda name: (name in raw, posterior[name].size))
    return ParameterNames({x.label: x for v in variables for x in array_elements(posterior[v])})


def summarise_parameters(posterior: Any, first: Iterable[Element]) -> pd.DataFrame:
    """A row for each element of a posterior's variables, beginning with those in ``first``."""
    arrays = list(posterior.data_vars.values())
    elements = [x for array in arrays for x in array_elements(array)]
    places = {x: place for place, x in enumerate(first)}
    order = np.argsort([places.get(x, len(places)) for x in elements], kind="stable")
    labels = [elements[row].label for row in order]
    flat = [array.values.reshape(*array.shape[:2], -1) for array in arrays]
    chains = np.concatenate(flat, axis=2, dtype=float)[..., order]
    (rhat, ess, _), sd = rhat_and_ess(chains), chains.std(axis=(0, 1), ddof=1)
    low, high = np.quantile(chains, [0.05, 0.95], axis=(0, 1))
    columns = {"mean": chains.mean(axis=(0, 1)), "sd": sd, "5%": low, "95%": high}
    mcse = sd / np.sqrt(np.maximum(ess, 1))
    return pd.DataFrame(columns | {"mcse": mcse, "ess": ess, "rhat": rhat}, pd.Index(labels))


def diagnose_chains(chains: Floats, stats: Mapping[str, Floats]) -> dict[str, float]:
    """The size of a sample, and its worst convergence diagnostics."""
    rhat, bulk_ess, _ = rhat_and_ess(chains)
    return {
        "parameters": chains.shape[2],
        "draws": chains.shape[0] * chains.shape[1],
        "divergences": np.sum(stats.get("diverging", np.nan)),
        "largest R-hat": rhat.max(),
        "least ESS": bulk_ess.min(),
    }

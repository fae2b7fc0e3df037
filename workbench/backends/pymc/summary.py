"""Posterior draws as the tables that a fit and a report show."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.pymc.sampling.convergence import rhat_and_ess
from workbench.core.arrays import Floats

# A deterministic with more elements than a reader would scan is left to ArviZ.
MOST_ELEMENTS = 200


def summarise_parameters(idata: Any, free: list[str], rows: int) -> pd.DataFrame:
    """A row for each element of the ``free`` variables, and of the small deterministics."""
    posterior = idata.children["posterior"].to_dataset()
    small = [n for n, x in posterior.data_vars.items() if x[0, 0].size < min(rows, MOST_ELEMENTS)]
    labels, arrays = [], []
    for name in dict.fromkeys([*free, *small]):
        array = posterior[name]
        axes = [array.get_index(dim) for dim in array.dims[2:]]
        cells = pd.MultiIndex.from_product(axes) if axes else [()]
        labels += [f"{name}[{', '.join(map(str, cell))}]" if cell else str(name) for cell in cells]
        arrays.append(array.values.reshape(*array.shape[:2], -1))
    chains = np.concatenate(arrays, axis=2, dtype=float)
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

"""Models' weights, once further rows have been seen."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from scipy import special

from workbench.core.errors import listing
from workbench.core.findings import Finding, Findings
from workbench.numerics.integration.log_integral import LogIntegral
from workbench.predictive.mixture import NEGLIGIBLE_WEIGHT


@np.errstate(invalid="ignore")
def update_weights(
    weights: pd.Series, method: str | None, evidences: Mapping[str, Callable[[], LogIntegral]]
) -> tuple[pd.Series, Findings]:
    """Bayes' rule for weights that are posterior probabilities. Any others stay as they are.

    ``evidences`` gives the rows' log predictive density, for each model that has weight.
    """
    if len(evidences) < 2:
        return weights, ()
    from workbench.comparison.criteria import CRITERIA  # Only given rows need it, and it is large.

    if method not in CRITERIA or not CRITERIA[method].uses_prior:
        return weights, ()
    found = {name: compute() for name, compute in evidences.items()}
    logs = pd.Series({name: np.log(weights[name]) + x.value for name, x in found.items()})
    updated = pd.Series(special.softmax(logs.fillna(-np.inf).to_numpy()), logs.index)
    matters = np.fmax(updated, weights[logs.index]) >= NEGLIGIBLE_WEIGHT
    if doubted := [name for name, x in found.items() if matters[name] and not x.reliable]:
        message = (
            f"The given rows' probability under {listing(doubted)} couldn't be estimated, so the "
            "models keep the weights that the training rows gave them. To update those, fit and "
            "compare again with the rows."
        )
        return weights, (Finding("given-model-weights", "warning", message),)
    changes = (
        f"{name!r} from {weights[name]:.3f} to {updated[name]:.3f}" for name in logs.index[matters]
    )
    message = f"By Bayes' rule, the given rows move the weight of {', '.join(changes)}."
    note = Finding("given-model-weights", "note", message)
    return updated.reindex(weights.index, fill_value=0.0), (note,)

"""The best constant action, and what it costs, where some outcomes are censored."""

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats
from workbench.core.censoring import EXACT, Censoring, censored_sides
from workbench.core.seeds import rng_for
from workbench.decision.analysis.censored_losses import uncensored_losses
from workbench.decision.losses.base import BoundLoss
from workbench.decision.losses.costs import take_rows
from workbench.numerics.kaplan_meier import event_survival
from workbench.predictive.predictive import Predictive


def impute_censored(y: Floats, censoring: Censoring | None) -> Floats:
    """Outcomes to choose an action by: each censored one is drawn from the Kaplan–Meier curve."""
    sides, filled = censored_sides(censoring, y)[0], y
    for side in set(sides) - {EXACT}:
        times = side * y
        beyond = np.nextafter(times, np.inf)
        drawn = event_survival(times, sides == side).sample_from(beyond, rng_for(0, "censored"))
        filled = np.where(sides == side, side * np.minimum(drawn, beyond.max()), filled)
    return filled


def allow_for_censoring(
    losses: Floats, actions: pd.Series, bound: BoundLoss, held_out: Predictive
) -> Floats:
    """Some actions' ``losses`` under imputed outcomes, replaced by their pseudo-values."""
    if held_out.censoring is None:
        return losses
    if bound.actions is None:
        taken = actions.to_numpy(float)
        acts = np.flatnonzero(~np.isnan(taken))
    else:
        taken = pd.Index(bound.actions, tupleize_cols=False).get_indexer(actions)
        acts = np.flatnonzero(taken >= 0)

    def loss(outcomes: Floats) -> Floats:
        values = np.repeat(losses[:, None], outcomes.shape[1], axis=1)  # Abstaining costs the same.
        if len(acts):
            values[acts] = bound.take(acts).value(taken[acts, None], take_rows(outcomes, acts))
        return values

    return uncensored_losses(loss, held_out, held_out.encode_outcomes(held_out.observed))[0]

"""How good the risks of an event by a horizon are: the Brier score and calibration."""

from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats
from workbench.core.errors import plural
from workbench.core.findings import Finding, Findings
from workbench.evaluation.classification.calibration import Calibration, calibration_result
from workbench.evaluation.classification.class_scores import BinaryScores
from workbench.evaluation.estimates import Estimate, mean
from workbench.evaluation.rows import ScoredRows
from workbench.evaluation.survival.concordance import Concordance
from workbench.evaluation.survival.follow_up import FollowUp
from workbench.numerics.kaplan_meier import FEWEST_AT_RISK
from workbench.numerics.row_weights import RowWeights

_STRICT = 0.999  # The level of the tests behind findings, so that sound models rarely get one.
_DEPENDENT = 0.05  # A judgement: a concordance with censoring nearer ½ than this biases little.


def risk_estimates(follow_up: FollowUp, risks: Floats, rows: ScoredRows) -> dict[str, Estimate]:
    """The Brier score beside that of the Kaplan–Meier risk, and that risk beside the predicted."""
    y, heaviest = 1.0 * follow_up.happened, follow_up.weights.max()
    observed, one_row = mean(follow_up.pseudo_values(y)), heaviest / (len(y) + heaviest)
    risk, predicted = observed.value, mean(risks)
    observed = replace(observed, shift=(risk * one_row, (1 - risk) * one_row))
    brier = mean(follow_up.pseudo_values((risks - y) ** 2), (risks - (1 - y)) ** 2)
    *_, low, high = observed.summary(rows)
    null = Estimate(
        risk * (1 - risk),
        (1 - 2 * risk) * observed.influence,
        bounds=(0.0, 0.25),
        shift=(0.0, one_row * abs(1 - 2 * risk)),
        widening=((high - low) ** 2 / 4, 0.0),  # It is flat at ½, and so needs a second order.
        depends_on_model=False,
    )
    share = _ratio(brier, null)
    return {
        "brier": brier,
        "null_brier": null,
        "brier_skill": Estimate(1 - share.value, -share.influence, bounds=(-np.inf, 1.0)),
        "observed_risk": replace(observed, depends_on_model=False),
        "predicted_risk": predicted,
        "observed/predicted": _ratio(observed, predicted),
    }


def weighted_calibration(
    follow_up: FollowUp, risks: Floats, rows: ScoredRows, seed: int
) -> Calibration:
    """Binary calibration, without the rows censored before the horizon. Its weights are fixed."""
    known = ~follow_up.hidden
    weights = RowWeights(follow_up.weights[known] * known.mean())
    clusters = None if rows.clusters is None else pd.factorize(rows.clusters[known])[0]
    seen = ScoredRows(rows.truth[known], clusters, rows.level, weights=weights)
    scores = BinaryScores(seen, follow_up.happened[known], risks[known], True, (False, True))
    return calibration_result(scores, seed=seed)


def follow_up_findings(follow_up: FollowUp, risks: Floats, rows: ScoredRows) -> Findings:
    """Warn of few rows on either side of the horizon, or of censoring that follows the risks."""
    findings, hidden, horizon = [], follow_up.hidden, f"the horizon {follow_up.horizon:g}"
    early, late, _ = follow_up.counts
    if min(early, late) < FEWEST_AT_RISK:
        which, cure = ("end by", "a later") if early < late else ("outlast", "an earlier")
        message = (
            f"Only {plural(min(early, late), 'row')} can be seen to {which} {horizon}. Below "
            f"{FEWEST_AT_RISK}, the scores at that horizon and their intervals are unreliable. Use "
            f"{cure} one, or more rows."
        )
        findings.append(Finding("few-events", "warning", message))
    if hidden.sum() >= FEWEST_AT_RISK:
        dependence = Concordance(follow_up.record.times, ~hidden, risks).estimate()
        value, _, low, high = dependence.summary(replace(rows, level=_STRICT))
        if abs(value - 0.5) > _DEPENDENT and not low <= 0.5 <= high:
            message = (
                f"Censoring depends on the predicted risks, with a concordance of "
                f"{value:.2f}. The weights take censoring to be alike for all rows, so the scores "
                f"at {horizon} may be biased. Use the log score, or assess a loss."
            )
            findings.append(Finding("censoring-weighted", "warning", message))
    return tuple(findings)


def miscalibration_findings(
    estimates: dict[str, Estimate], calibration: Calibration, rows: ScoredRows, horizon: float
) -> Findings:
    """A note where the risks are off overall, or along the curve."""
    *_, low, high = estimates["observed/predicted"].summary(replace(rows, level=_STRICT))
    if not (low > 1 or high < 1 or calibration.table.low["miscalibration"] > 0):
        return ()
    observed, predicted = (estimates[f"{name}_risk"].value for name in ("observed", "predicted"))
    message = (
        f"The risks by {horizon:g} miss the observed ones by more than chance explains. On average "
        f"they are {predicted:.1%}, against {observed:.1%}. Expected losses from them will be off. "
        "Look at the calibration curve, then revise the model."
    )
    return (Finding("miscalibrated", "note", message),)


def _ratio(top: Estimate, bottom: Estimate) -> Estimate:
    """One estimate, which is at most 1, over another. The error is by the delta method."""
    if not bottom.value:
        return Estimate(np.inf, 0 * top.influence)
    value, (down, up) = top.value / bottom.value, np.divide(top.shift, bottom.value)
    influence = (top.influence - value * bottom.influence) / bottom.value
    return Estimate(value, influence, bounds=(0.0, 1 / bottom.value), shift=(down, up))

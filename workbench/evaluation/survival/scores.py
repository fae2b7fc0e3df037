"""Scores of predictions of the time to an event: concordance, the Brier score and calibration."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arguments import check_finite
from workbench.core.arrays import Floats
from workbench.core.censoring import ABOVE, EXACT, CensoredTimes, censored_sides
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Findings, gather
from workbench.display.plots import Axes
from workbench.display.result import View, record
from workbench.evaluation.classification.calibration import Calibration
from workbench.evaluation.held_out_ranking import allow_for_held_out
from workbench.evaluation.metric_result import MetricEstimates, MetricResult, summary_table
from workbench.evaluation.rows import ScoredRows, read_rows
from workbench.evaluation.survival.concordance import Concordance
from workbench.evaluation.survival.follow_up import FollowUp, choose_horizon, follow_to
from workbench.evaluation.survival.risks import (
    follow_up_findings,
    miscalibration_findings,
    risk_estimates,
    weighted_calibration,
)
from workbench.predictive.predictive import Predictive


@record
class SurvivalScores(MetricResult):
    """How well predictions rank the times to an event, and give its risk by a horizon.

    Attributes:
        horizon: The time by which the risks are scored.
        horizon_given: False if the horizon is the default.
    """

    horizon: float
    horizon_given: bool
    _calibration: Calibration
    _counts: tuple[int, int, int]

    @property
    def curve(self) -> pd.DataFrame:
        """The calibration curve: the ``observed`` risk by the horizon at each predicted ``p``.

        It is a weighted isotonic regression. If the risks were right, each point would lie from
        ``low`` to ``high`` with about the stated confidence.
        """
        return self._calibration.curve

    def view(self) -> View:
        """The scores, and the horizon that they are for."""
        early, late, hidden = self._counts
        text = (
            f"Risks are of the event by {self.horizon:g}. It came by then in "
            f"{plural(early, 'row')} and not in {late:,}"
        )
        text += f", and censoring hides {hidden:,}." if hidden else "."
        if not self.horizon_given:
            text += " That default horizon is near the median time. Set another with horizon=."
        return View(
            f"Time to event: {self.estimates.rows.caption}", [summary_table(self.table), text]
        )

    def plot(self, *, label: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw the calibration curve at the horizon, with its band.

        Args:
            label: The model's name in the legend.
            ax: Matplotlib axes to draw on, such as another model's. The default is a new figure.

        Returns:
            The axes.

        Example:
            >>> result = wb.metrics.survival([1, 2, 3, 4], [0.9, 0.5, 0.6, 0.2], horizon=2)
            >>> result.plot().get_xlabel()
            'predicted risk by 2'
        """
        ax = self._calibration.plot(label=label, ax=ax)
        ax.set(xlabel=f"predicted risk by {self.horizon:g}", ylabel="observed risk")
        return ax


def survival(
    y: Any,
    prediction: Any,
    *,
    horizon: float | None = None,
    event: Any = None,
    clusters: Any = None,
    level: float = 0.95,
    seed: int = 0,
) -> SurvivalScores:
    """Concordance of times to an event, and the Brier score and calibration at a horizon.

    ``concordance`` is Harrell's, and ranks rows by their predictive medians. The other scores are
    of the risk P(time ≤ horizon). They weight each row not censored before it by the inverse of its
    chance of not being censored, which assumes that censoring is independent of the rows.

    Args:
        y: Each row's recorded time. None takes a held-out predictive's own.
        prediction: A ``Predictive`` of the time, or each row's risk of the event by the horizon.
        horizon: A time within follow-up. The default is the recorded time nearest the median
            that the rows support.
        event: True or 1 where the event was seen, and false or 0 where the time is censored on the
            right. A censored model's predictive reads this from its rows.
        clusters: A group for each row, where rows of a group aren't independent.
        level: The confidence of the intervals and of the band.
        seed: Fixes the resamples behind the band.

    Returns:
        A ``SurvivalScores``, with the metrics in ``table`` and the calibration ``curve``.

    Example:
        >>> days, died, risks = [1, 2, 3, 4, 5], [1, 0, 1, 1, 0], [0.9, 0.5, 0.4, 0.6, 0.2]
        >>> result = wb.metrics.survival(days, risks, horizon=3, event=died)
        >>> result.table.value[["concordance", "observed_risk"]].round(3).to_dict()
        {'concordance': 0.857, 'observed_risk': 0.467}
    """
    rows, times = _read_times(y, prediction, event, clusters, level)
    given = horizon is not None
    if not (given or isinstance(prediction, Predictive)):
        raise WorkbenchError("Risks are of the event by some time. Give that time as horizon=.")
    # Where no horizon works, any will do to say so.
    horizon = check_finite("horizon", horizon) if given else choose_horizon(times) or 0.0
    follow_up = follow_to(times, horizon)
    risks, overall = _read_risks(prediction, rows, horizon)
    pairs = _concordances(follow_up, risks, overall)
    estimates = {name: own.estimate() for name, own in pairs.items()}
    findings: Findings = ()
    if isinstance(prediction, Predictive) and prediction.origin == "held-out":

        def risk(dist: Any) -> Floats:
            return np.asarray(times.side * dist.cdf(np.asarray(horizon)))

        for name, own in pairs.items():
            estimates[name], doubts = allow_for_held_out(
                name, estimates[name], rows, prediction, risk, own.weights, own.order
            )
            findings = findings or doubts
    estimates |= risk_estimates(follow_up, risks, rows)
    calibration = weighted_calibration(follow_up, risks, rows, seed)
    findings += follow_up_findings(follow_up, risks, rows)
    findings += miscalibration_findings(estimates, calibration, rows, horizon)
    return SurvivalScores(
        **MetricEstimates(estimates, rows, horizon).result_fields(findings),
        horizon=horizon,
        horizon_given=given,
        _calibration=calibration,
        _counts=follow_up.counts,
    )


def has_default_horizon(y: Any, predictive: Predictive) -> bool:
    """Whether some rows are censored, all on one side, and enough is seen to score them."""
    if predictive.censoring is None:
        return False
    rows = read_rows(y, predictive, None, 0.95)
    values = rows.read_floats(rows.truth, "y")
    sides = censored_sides(predictive.censoring, values)[0]
    times = CensoredTimes.of(values, sides, predictive.is_count) if sides.any() else None
    return times is not None and choose_horizon(times) is not None


def _read_times(
    y: Any, prediction: Any, event: Any, clusters: Any, level: float
) -> tuple[ScoredRows, CensoredTimes]:
    rows, is_predictive = (
        read_rows(y, prediction, clusters, level),
        isinstance(prediction, Predictive),
    )
    if is_predictive and prediction.classes is not None:
        raise WorkbenchError(
            f"A horizon needs an outcome that is a time, and this one has the classes "
            f"{listing(prediction.classes)}. Use wb.evaluate with no horizon."
        )
    values, whole = rows.read_floats(rows.truth, "y"), False
    if event is None:
        sides, unknown = censored_sides(prediction.censoring if is_predictive else None, values)
        rows = replace(rows, findings=gather(rows.findings, unknown))
        whole = is_predictive and prediction.is_count
    else:
        seen = rows.read_column(event, "event")
        if (bad := ~seen.astype(object).isin([0, 1])).any():
            raise WorkbenchError(
                f"event is neither 0 nor 1 in rows {listing(seen.index[bad])}. Make it true where "
                "the event was seen and false where the time is censored, as in status == 2."
            )
        sides = np.where(seen.to_numpy(bool), EXACT, ABOVE)
    if (times := CensoredTimes.of(values, sides, whole)) is None:
        raise WorkbenchError(
            "The rows are censored on both sides, and these scores allow for one. Use the log "
            "score and the PIT, from wb.evaluate with no horizon."
        )
    return rows, times


def _read_risks(prediction: Any, rows: ScoredRows, horizon: float) -> tuple[Floats, Floats]:
    """Each row's risk by the horizon, and a score that is higher for an earlier event."""
    if isinstance(prediction, Predictive):
        return prediction.cdf(horizon).to_numpy(), -prediction.quantile(0.5).to_numpy()
    risks = rows.read_floats(rows.read_column(prediction, "The risk"), "The risk")
    if (bad := (risks < 0) | (risks > 1)).any():
        raise WorkbenchError(
            f"The risk lies outside [0, 1] in rows {listing(rows.truth.index[bad])}. Give each "
            "row's probability of the event by the horizon, or a Predictive of the time."
        )
    return risks, risks


def _concordances(follow_up: FollowUp, risks: Floats, overall: Floats) -> dict[str, Concordance]:
    times, censored, side = follow_up.record.times, follow_up.record.censored, follow_up.record.side
    return {
        "concordance": Concordance(times, censored, side * overall),
        "uno_concordance": Concordance(times, censored, side * risks, follow_up),
    }

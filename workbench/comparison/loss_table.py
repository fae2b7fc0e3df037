"""Ranking some rules by what their decisions cost on the same rows, with paired errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from workbench.comparison.loss_comparison import AVERAGES, BASELINE, LossComparison, loss_verdict
from workbench.core.arrays import Floats, Ints
from workbench.core.errors import listing
from workbench.core.findings import Finding, Findings, attribute_to, gather
from workbench.decision.analysis.assessment import assess_losses, realised_losses
from workbench.decision.interventions.doubly_robust import ActionCosts
from workbench.decision.losses.base import BoundLoss
from workbench.decision.result import Decisions, without_close_calls
from workbench.numerics.sampling_error import mean_interval, standard_error
from workbench.predictive.loss_tails import PossibleOutcomes

# The findings that an assessment raises itself. The rest it inherits from the models.
_OWN_CODES = (
    "promise-not-kept",
    "few-costly-events",
    "infinite-expected-loss",
    "simulated-outcomes",
    "censoring-ignored",
    "censoring-weighted",
    "poor-overlap",
    "ties-for-a-limit",
)
# With fewer rows that differ than this, the gap's interval rests on too little to be believed.
_FEWEST_GAPS = 10


@dataclass(frozen=True, eq=False)
class RealisedCost:
    """One row of the table: its actions, each one's real loss, and the mean that it expected."""

    actions: pd.Series
    losses: Floats
    promised: float
    findings: Findings = ()
    # The most that a row could have cost, or else the outcomes that it could have had and
    # the loss that prices them.
    worst: float = np.inf
    possible: PossibleOutcomes | None = None
    bound: BoundLoss | None = None
    complete: Ints | None = None  # The positions of the rows that those two cover, if not all.


def realised_cost(name: str, decisions: Decisions, costs: ActionCosts | None) -> RealisedCost:
    """What some decisions cost. Where actions change the outcome, ``costs`` says what each did."""
    solution, predictive = decisions.solution, decisions.solution.problem.predictive
    if costs is None:
        losses = realised_losses(solution, solution.encode_outcomes(None))
    else:
        losses = costs.of_solution(solution)
    found = assess_losses(solution, losses, without_close_calls(decisions)).findings
    own = [finding for finding in found if finding.code in _OWN_CODES]
    if predictive.trained_prevalence is not None:
        message = (
            "Its predictions are for another prevalence, and every loss here is on the rows as "
            "they are. For its loss at that prevalence, assess a policy of it."
        )
        own = [Finding("prevalence-not-applied", "warning", message)]
    own += [finding for finding in found if finding.code == "missing-inputs"]
    shared = (f for f in found if f.code not in (*_OWN_CODES, "missing-inputs"))
    promised = float(solution.batch_losses(solution.chosen("expected")).mean())
    return RealisedCost(
        decisions.table.action, losses.values, promised,
        gather(shared, attribute_to(name, own)), losses.span[1], losses.possible,
        solution.problem.bound, np.flatnonzero(predictive.is_complete),
    )  # fmt: skip


def rank_costs(
    costs: dict[str, RealisedCost],
    clusters: Ints | None,
    method: str,
    *,
    baseline: str | None = None,
    unscored: Sequence[str] = (),
) -> LossComparison:
    """The table and its verdict. ``baseline`` describes the row of that name, if there is one."""
    table = _table(costs, clusters)
    actions = pd.DataFrame({name: costs[name].actions.array for name in table.index})
    actions.index = next(iter(costs.values())).actions.index
    table = table.reindex([*table.index, *unscored])
    best, *rest = actions.columns
    alike = [name for name in rest if not _is_clearly_worse(costs[best], costs[name], clusters)]
    return LossComparison(
        findings=_merge_findings(costs, list(actions)),
        table=table,
        verdict=loss_verdict(table, alike, baseline),
        pointwise=pd.DataFrame({name: costs[name].losses for name in actions}, actions.index),
        actions=actions,
        method=method,
    )


def _table(costs: dict[str, RealisedCost], clusters: Ints | None) -> pd.DataFrame:
    """Best first. Ties go to the baseline and then to single models, which are simpler."""
    order = sorted(costs, key=lambda name: (costs[name].losses.mean(), name != BASELINE))
    best, rows = costs[order[0]].losses, []
    for name in order:
        losses = costs[name].losses
        gaps = np.subtract(losses, best, out=np.zeros(len(losses)), where=losses != best)
        errors = (standard_error(values, clusters) for values in (losses, gaps))
        rows.append([losses.mean(), next(errors), gaps.mean(), next(errors), costs[name].promised])
    return pd.DataFrame(rows, order, ["loss", "se", "loss_diff", "dse", "promised"])


def _is_clearly_worse(best: RealisedCost, other: RealisedCost, clusters: Ints | None) -> bool:
    """Whether the gap's 95% interval lies above 0, allowing for costly events not yet seen."""
    if not np.isfinite(other.losses).all():
        return bool(np.isfinite(best.losses).all())
    gaps = other.losses - best.losses
    if np.count_nonzero(gaps) < _FEWEST_GAPS:
        return False
    span, extremes = (other.losses.min() - best.worst, gaps.max()), None
    if best.possible is not None and best.bound is not None:
        gap = partial(_gap_under, best.bound, best, other)
        extremes = best.possible.extreme_losses(gap, gaps, rescale=False)
    return mean_interval(gaps, clusters, span, extremes=extremes)[0] > 0


def _gap_under(
    bound: BoundLoss, best: RealisedCost, other: RealisedCost, rows: Ints, outcomes: Floats
) -> Floats:
    """The gap between two rules' numeric actions, had some rows had other outcomes."""

    at = rows if best.complete is None else best.complete[rows]

    def loss(cost: RealisedCost) -> Floats:
        actions = cost.actions.to_numpy(float)[at, None]
        acting = bound.take(rows).value(actions, outcomes)
        return np.where(np.isnan(actions), cost.losses[at, None], acting)

    return loss(other) - loss(best)


def _merge_findings(costs: dict[str, RealisedCost], ranked: list[str]) -> Findings:
    """What assessments find, they mostly find of several rows of the table. Say each thing once."""
    found = gather(*(costs[name].findings for name in sorted(ranked, key=AVERAGES.__contains__)))
    merged = [finding for finding in found if finding.code not in _OWN_CODES]
    for code in _OWN_CODES:
        if same := [finding for finding in found if finding.code == code]:
            others = list(dict.fromkeys(f.model for f in same if f.model != same[0].model))
            also = f" The same goes for {listing(others, 10)}." if others else ""
            merged.append(replace(same[0], message=same[0].message + also))
    return gather(merged)

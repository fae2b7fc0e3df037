"""Rows that tie for a limit under the full-data fit, and that holding out would tell apart.

A row's held-out prediction moves away from its own outcome. Among rows that are otherwise alike,
a cap would then go to just those for whom it turns out worst.
"""

from dataclasses import replace

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.errors import plural
from workbench.core.findings import Finding, gather
from workbench.decision.limits.multiplier import pick
from workbench.decision.result import Decisions
from workbench.decision.solve.solution import Solution
from workbench.predictive import summaries
from workbench.predictive.predictive import Predictive

# Judgements. Where nothing ties, the two regrets below are about equal, and few rows differ.
_FEWEST_ROWS, _TIED = 6, 0.2
_OVERFITTED = 0.25  # A judgement: in sds, how far a row's own outcome may move its prediction.


def rows_for_pricing(held_out: Predictive, final: Predictive | None) -> Predictive:
    """The held-out rows, or the full-data fit's predictions of them where many of those tie.

    A price that fell among such rows would give all of them the action, or none.
    """
    if final is None:
        return held_out
    before, after = _means(held_out), _means(final)
    if held_out.classes is None:
        spread = held_out.map_rows(summaries.robust_sd)
    else:
        spread = np.sqrt((before[0] * (1 - before[0])).sum(axis=1))
    is_overfitted = not np.linalg.norm(after - before, axis=2).mean() < _OVERFITTED * spread.mean()
    # Where the action changes the outcome, rows with the same effect tie.
    deciding = np.hstack(after[1:] - after[0]) if len(after) > 1 else after[0]
    distinct = len(np.unique(deciding.astype(np.float32), axis=0))
    return held_out if is_overfitted or 2 * distinct > len(deciding) else final


def _means(rows: Predictive) -> Floats:
    """Actions (or 1) × rows × the mean, or the classes' probabilities."""
    each = rows.by_action.values() or [rows]
    return np.stack([p.probability_matrix if p.classes else p.mean().to_frame() for p in each])


def differ_by_ties(held_out: Solution, final: Solution) -> bool:
    """Whether the two allocations differ where only the held-out predictions see a difference."""
    if held_out.has_quantities:  # An amount moves as little as the prediction does.
        return False
    rows = (held_out.chosen_option != final.chosen_option) & ~held_out.forced & ~final.forced

    def regret(own: Solution, other: Solution) -> float:
        theirs = pick(own.options.objective, other.chosen_option)
        return float((theirs[rows] - own.chosen("objective")[rows]).sum())

    return bool(
        rows.sum() >= _FEWEST_ROWS and regret(final, held_out) < _TIED * regret(held_out, final)
    )


def with_final_allocation(held_out: Decisions, final: Solution) -> Decisions:
    """The held-out decisions, with each row given the option that the full-data fit gives it."""
    before = held_out.solution
    count = int((before.chosen_option != final.chosen_option).sum())
    solution = replace(before, chosen_option=final.chosen_option, reason=final.reason)
    message = (
        f"Many rows tie for a limit, and holding out would have ranked {plural(count, 'row')} by "
        "their own outcomes. So the full-data fit chose among them, and broke ties at random."
    )
    findings = gather(held_out.findings, [Finding("ties-for-a-limit", "note", message)])
    return replace(held_out, table=solution.table(), solved=solution, findings=findings)

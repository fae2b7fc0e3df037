"""A solution under caps alone."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, plural
from workbench.decision.limits.batch_limits import BatchLimits
from workbench.decision.limits.capacity import allocate, cap_prices
from workbench.decision.solve.solution import ACTS, CAPACITY, Solution
from workbench.decision.solve.under_caps import CostsByDraw


def apply_caps(
    solution: Solution, labels: Sequence[Hashable], caps: Ints, by_draw: CostsByDraw | None
) -> Solution:
    """Reassign rows at the least total cost. ``labels`` name the options after the first."""
    chosen = meet_caps(solution, labels, caps)
    prices = by_label(solution, labels, cap_prices(solution.allowed_costs(), caps, chosen))
    moved = replace(move_rows(solution, chosen), caps=caps, shadow_prices=prices)
    return restate_uncertainty(moved, BatchLimits(caps), by_draw)


def meet_caps(solution: Solution, labels: Sequence[Hashable], caps: Ints) -> Ints:
    """Each row's option under the caps, or an error that names those that can't be met."""
    first, forced = solution.chosen_option, solution.forced
    if (chosen := allocate(solution.allowed_costs(), caps, first)) is not None:
        return chosen
    raise unmet_caps(solution, labels, caps, len(first), int(forced.sum()))


def unmet_caps(
    solution: Solution, labels: Sequence[Hashable], caps: Ints, rows: int, forced: int
) -> WorkbenchError:
    """The refusal of caps that can't be met for so many ``rows``, some ``forced`` to abstain."""
    counts = by_label(solution, labels, caps).items()
    asked = ", ".join(
        f"{action!r} at most {count:,.0f}" for action, count in counts if action in labels
    )
    must = f", of which {forced:,} must abstain" if forced else ""
    return WorkbenchError(
        f"The capacity ({asked}) can't be met for {plural(rows, 'row')}{must}. "
        "Raise a cap, or leave an action with a finite loss uncapped."
    )


def by_label(
    solution: Solution, labels: Sequence[Hashable], values: Floats
) -> Mapping[Hashable, float]:
    """For each of the solution's limits, its option's value. A budget has no option, and gets 0."""
    found = dict(zip(labels, values[1:], strict=True))
    return {label: float(found.get(label, 0)) for label in solution.shadow_prices}


def move_rows(solution: Solution, chosen: Ints) -> Solution:
    """Give rows other options than their first choice, with the reason for any that abstain."""
    moved, reason = chosen != solution.chosen_option, solution.reason
    if solution.abstain_cost is not None:
        abstains = chosen == len(solution.options.action) - 1
        reason = np.where(moved, np.where(abstains, CAPACITY, ACTS), reason)
    return replace(solution, chosen_option=chosen, reason=reason, displaced=int(moved.sum()))


def restate_uncertainty(
    solution: Solution, limits: BatchLimits, by_draw: CostsByDraw | None
) -> Solution:
    """Restate p_best and the models' dissent for rows that compete. Forced rows don't."""
    options, forced, alone = solution.options, solution.forced, solution.chosen("p_best")
    p_best, disagree = np.full(options.p_best.shape, np.nan), options.disagree
    models = len(solution.problem.predictive.components)
    if models > 1 and limits.uses is not None:
        disagree = np.full(len(forced), np.nan)
    wanted = by_draw if models > 1 or not np.isnan(alone).all() else None
    if wanted and (both := wanted.uncertainty(limits, solution.chosen_option, forced, models)):
        found, apart = both
        found = np.where(forced | np.isnan(alone), alone, found)
        np.put_along_axis(p_best, solution.chosen_option[None], found[None], axis=0)
        disagree = np.where(forced, options.disagree, apart)
    return replace(solution, options=replace(options, p_best=p_best, disagree=disagree))

"""The sd of a batch's total, and the heavy tails and rare outcomes that its draws would hide."""

from dataclasses import replace
from functools import partial

import numpy as np

from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.errors import listing
from workbench.core.findings import Finding, Findings
from workbench.decision.losses.convex import HuberLoss, PiecewiseLoss, SquaredLoss
from workbench.decision.losses.risk_measures import NEUTRAL
from workbench.decision.solve import tails
from workbench.decision.solve.by_quadrature import GridEvaluator
from workbench.decision.solve.solution import Solution
from workbench.decision.total.scenarios import (
    Scenarios,
    outcome_sources,
    outcomes_by_action,
)
from workbench.numerics.sampling_error import effective_terms
from workbench.predictive.blocks import RowBlock
from workbench.predictive.grid import DEEP_TAILS, GRID_NODES


def spread_of_total(
    solution: Solution, scenarios: Scenarios, totals: Floats
) -> tuple[float, Findings]:
    """The total's sd, and the doubts that heavy tails or rare outcomes cast on its draws."""
    expected, weights = solution.chosen("expected"), scenarios.weights
    if not np.isfinite(expected).all():
        return np.inf, ()  # The decisions have said so already.
    if (heavy := _lacks_variance(solution)).any():
        message = (
            f"The loss has an infinite variance in the rows "
            f"{listing(solution.problem.predictive.index[heavy])}, or one that is set by outcomes "
            "too rare to work out. So the total has no sd, and its simulated CVaR may be well too "
            "low. Go by its quantiles."
        )
        return np.inf, (Finding("infinite-variance", "warning", message),)
    squares = weights * (totals - weights @ totals) ** 2
    sd, missed = float(np.sqrt(squares.sum())), abs(weights @ totals - expected.sum())
    # Judgements. Under 100 draws are more likely a list of scenarios than a sample, and
    # quadrature has the mean to about 0.1%.
    few = sd > 0 and len(totals) >= 100 and effective_terms(squares) < min(30, len(totals) / 50)
    if not few and missed <= 6 * scenarios.mcse(totals) + 1e-3 * np.abs(expected).sum():
        return sd, ()
    message = (
        "The total's spread is set by a handful of the draws, or by outcomes that none of them "
        "has. Its sd and CVaR may be far larger, or infinite, and mcse is no guide. Take more "
        "draws, or go by its quantiles."
    )
    return sd, (Finding("rests-on-few-draws", "warning", message),)


def _lacks_variance(solution: Solution) -> Bools:
    """The rows whose squared loss has no finite mean, which no number of draws would show."""
    bound, actions = solution.problem.bound, solution.chosen("action")
    squared = replace(bound, function=lambda *arguments: bound.function(*arguments) ** 2)
    polynomial = isinstance(bound.loss, PiecewiseLoss | HuberLoss | SquaredLoss)

    def diverges(rows: Ints, block: RowBlock) -> Bools:
        light = polynomial and all(dist.has_closed_form for dist in block.dists)
        if not tails.has_tails(block) or (light and not tails.is_heavy_tailed(block).any()):
            return np.zeros(len(block.rows), bool)
        at = rows[block.rows]
        grid = GridEvaluator(squared.take(at), block, NEUTRAL)
        if not np.isfinite(moments := grid.objectives(actions[None, at]).expected).all():
            moments = replace(grid, resolution=DEEP_TAILS).objectives(actions[None, at]).expected
        return np.asarray(~np.isfinite(moments[0]))

    found, source = np.zeros(len(actions), bool), outcome_sources(solution)
    for number, outcome in enumerate(outcomes_by_action(solution.problem)):
        rows = np.flatnonzero((source == number) & ~solution.abstained)
        if outcome.classes is None and len(rows):
            found[rows] = outcome.take(rows).map_rows(partial(diverges, rows), 2 * GRID_NODES)
    return found

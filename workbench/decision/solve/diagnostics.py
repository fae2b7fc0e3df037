"""What is doubtful in a solution: infinite losses, far horizons, few draws and close calls."""

from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.core.arrays import Bools
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding
from workbench.decision.losses.within import HorizonLoss
from workbench.decision.solve.close_calls import close_calls
from workbench.decision.solve.options import OptionTable
from workbench.decision.solve.rare_draws import RARE_DRAWS, SIMULATED
from workbench.decision.solve.solution import Solution

_HEAVY_CURE = (
    "Use a loss that grows more slowly or is capped, a milder risk measure, or a likelihood "
    "with lighter tails (for a Student-t, a prior that keeps ν above 2)."
)


def require_best_action(index: pd.Index, options: OptionTable, may_abstain: bool) -> None:
    """Refuse rows in which infinite losses or gains leave no option best."""
    if (bad := ~(options.objective > -np.inf).all(axis=0)).any():
        raise WorkbenchError(
            f"An action has an infinite or undefined expected gain in the rows "
            f"{listing(index[bad])}, so none is best. {_HEAVY_CURE}"
        )
    if options.unsolved.any() and not may_abstain:
        raise WorkbenchError(
            f"Every action's loss is infinite in the rows {listing(index[options.unsolved])}, or "
            f"is set by outcomes too rare to work out, so none is best. {_HEAVY_CURE}"
        )


def diagnose(solution: Solution) -> list[Finding]:
    """Findings for infinite losses, simulated outcomes, and margins within Monte Carlo error."""
    options, index, findings = solution.options, solution.problem.predictive.index, []

    def rows(mask: Bools) -> str:
        return f"{plural(int(mask.sum()), 'row')} ({listing(index[mask])})"

    if (infinite := options.infinite | options.unsolved).any():
        message = (
            f"The expected loss of an action is infinite, or set by outcomes too rare to work "
            f"out, in {rows(infinite)}: the predictive's tails are too heavy for this loss. The "
            f"choices shown are still the best, but acting has no cost to promise. {_HEAVY_CURE}"
        )
        if np.isfinite(solution.chosen("expected")).all() and not options.unsolved.any():
            message = (
                f"Some actions have an infinite expected loss in {rows(infinite)}, and were ruled "
                f"out. If that isn't meant: {_HEAVY_CURE}"
            )
        findings.append(Finding("infinite-expected-loss", "warning", message))
    loss, censoring = solution.problem.bound.loss, solution.problem.predictive.censoring
    if isinstance(loss, HorizonLoss) and censoring and loss.horizon > censoring.follow_up:
        message = (
            f"The horizon {loss.horizon:g} is past the longest follow-up, {censoring.follow_up:g}. "
            "The risks by then rest on the family's shape alone, which the data can't check. Use "
            "an earlier horizon, or see whether another family decides alike."
        )
        findings.append(Finding("extrapolation", "warning", message))
    if options.simulated.any():
        findings.append(SIMULATED)
    if options.few_draws.any():
        message = f"{RARE_DRAWS.message} This concerns {rows(options.few_draws)}."
        findings.append(replace(RARE_DRAWS, message=message))
    if (close := close_calls(solution)).any():
        rival = "the runner-up" if solution.caps is None else "the next best allocation"
        message = (
            f"In {rows(close)} the margin over {rival} is under twice its Monte Carlo error, so "
            "another seed could swap the two, at little cost. More draws settle it."
        )
        findings.append(Finding("close-call", "note", message))
    return findings

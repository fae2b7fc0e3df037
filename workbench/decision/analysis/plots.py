"""Plots of each action's expected loss."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError
from workbench.decision.losses.costs import take_rows
from workbench.decision.losses.risk_measures import NEUTRAL, TotalCVaR
from workbench.decision.solve.at_price import problem_of_rows
from workbench.decision.solve.problem import DecisionProblem
from workbench.decision.solve.solution import ABSTAIN, Solution
from workbench.decision.solve.tails import support_ends
from workbench.display.plots import COLOURS, GREY, Axes, colour, escape_label, get_axes
from workbench.predictive import summaries
from workbench.predictive.blocks import RowBlock

_MOST_ROWS = 500  # A judgement: more points would only hide each other, and take longer.


def loss_by_action(solution: Solution, row: Hashable | None, ax: Axes | None) -> Axes:
    """Draw the objective of the actions, for the one labelled ``row`` or across the rows."""
    if isinstance(solution.problem.risk, TotalCVaR):  # No row has an objective of its own.
        options = replace(solution.options, objective=solution.options.expected)
        neutral = replace(solution.problem, risk=NEUTRAL)
        solution = replace(solution, problem=neutral, options=options)
    problem, index = solution.problem, solution.problem.predictive.index
    if row is not None and row not in index:
        if row in problem.predictive.batch_index:
            raise WorkbenchError(f"The row {row!r} lacks an input, so it has no losses to draw.")
        raise WorkbenchError(f"The decisions have no row labelled {row!r}.")
    ax, risk = get_axes(ax), problem.risk
    ax.set_ylabel("expected loss" if risk is NEUTRAL else f"loss under {risk.call}")
    if row is not None or len(index) == 1:
        position = 0 if row is None else int(index.get_indexer_for([row])[0])
        _plot_one_row(solution, position, ax)
        ax.set_title(f"Row {escape_label(index[position])}")
        return ax
    rows = np.unique(np.linspace(0, len(index) - 1, _MOST_ROWS).astype(int))
    few = problem.bound.actions is not None and len(problem.bound.actions) <= len(COLOURS)
    (_plot_every_action if few else _plot_best_actions)(solution, rows, ax)
    if len(rows) < (whole := len(problem.predictive.batch_index)):
        ax.set_title(f"{len(rows)} of {whole:,} rows")
    return ax


def _objectives(problem: DecisionProblem) -> Floats:
    """Every action's objective, actions × rows, with NaN where it is infinite."""
    values = np.empty((len(problem.bound.actions or ()), len(problem.on_loss_scale)))
    for rows, part in problem.by_block(lambda block: problem.score_actions(block).values.objective):
        values[:, rows] = part
    return np.where(np.isfinite(values), values, np.nan)


def _plot_every_action(solution: Solution, rows: Ints, ax: Axes) -> None:
    """For a few actions: each one's objective in each row, in bold where it was chosen."""
    problem = problem_of_rows(solution.problem, rows)
    values, classes = _objectives(problem), problem.predictive.classes
    if problem.predictive.by_action:
        names = list(map(escape_label, problem.predictive.by_action))
        x, label = values[-1] - values[0], f"what {names[0]} saves on {names[-1]}"
    elif classes is None:
        x, label = problem.predictive.quantile(0.5).to_numpy(), "median of the outcome"
    elif len(classes) == 2:
        x = problem.predictive.probability_matrix[:, 1]
        label = f"probability of {escape_label(classes[1])}"
    else:
        x = np.fmin.reduce(values, axis=0).argsort().argsort()
        label = "rows, from the least loss to the most"
    options = [(escape_label(a), colour(i)) for i, a in enumerate(problem.bound.actions or ())]
    if solution.abstain_cost is not None:
        values = np.vstack([values, take_rows(solution.abstain_cost, rows) + np.zeros(len(rows))])
        options.append((ABSTAIN, GREY))
    taken = solution.chosen("action")[rows]
    for position, (name, tint) in enumerate(options):
        ax.scatter(x, values[position], s=6, color=tint, alpha=0.25, linewidths=0)
        chosen = taken == position
        ax.scatter(x[chosen], values[position, chosen], s=16, color=tint, label=name, zorder=3)
    # Far above the chosen losses there is nothing to see, and it would flatten them.
    low, high = np.nanmin(values), np.nanmax(values[taken, np.arange(len(rows))])
    if np.nanmax(values) > low + 3 * (high - low) > low:
        ax.set_ylim(low - 0.1 * (high - low), low + 3 * (high - low))
    ax.set_xlabel(label)
    ax.legend(title="bold where chosen", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _plot_best_actions(solution: Solution, rows: Ints, ax: Axes) -> None:
    """For many actions, or numbers: each row's action, or else its best, and the objective."""
    bound, abstained = solution.problem.bound, solution.abstained[rows]
    actions, values = (
        np.where(abstained, solution.best(name)[rows], solution.chosen(name)[rows])
        for name in ("action", "objective")
    )
    if bound.actions is not None and bound.numeric:
        actions = np.array(bound.actions)[actions]
    elif bound.actions is not None:
        codes, actions = np.unique(actions, return_inverse=True)
        ax.set_xticks(
            range(len(codes)), [escape_label(bound.actions[i]) for i in codes], rotation=90
        )
    ax.scatter(actions[~abstained], values[~abstained], s=14, color=colour(0), label="acted")
    if abstained.any():
        ax.scatter(actions[abstained], values[abstained], s=14, color=GREY, label="abstained")
        ax.legend(frameon=False)
    within = f" under the {solution.limits_name}" if solution.displaced else ""
    ax.set_xlabel(f"each row's best action{within}")


def _plot_one_row(solution: Solution, position: int, ax: Axes) -> None:
    """Every action's objective in one row: as bars for labels, or a curve for numbers."""
    problem = problem_of_rows(solution.problem, np.array([position]))
    bound, best = problem.bound, solution.best("action")[position]
    if bound.actions is None:
        ((_, (x, y)),) = problem.by_block(lambda block: _objective_curve(problem, block, best))
        ax.plot(x, y, color=colour(0))
    elif bound.numeric:
        x, y, best = np.array(bound.actions), _objectives(problem)[:, 0], bound.actions[best]
        ax.plot(np.sort(x), y[x.argsort()], ".-", color=colour(0))
    else:
        labels = list(map(escape_label, bound.actions))
        ax.bar(range(len(labels)), _objectives(problem)[:, 0], color=colour(0), tick_label=labels)
    least = solution.best("objective")[position]
    ax.plot([best], [least], "o", color=colour(1), label="best action")
    taken, value = solution.chosen("action")[position], solution.chosen("objective")[position]
    if not solution.abstained[position] and taken != solution.best("action")[position]:
        taken = bound.actions[taken] if bound.actions and bound.numeric else taken
        ax.plot([taken], [value], "s", color=colour(2), label=f"under the {solution.limits_name}")
    if solution.abstain_cost is not None:
        cost = take_rows(solution.abstain_cost, [position])[0]
        ax.axhline(cost, color=GREY, linestyle="--", label=ABSTAIN)
    ax.set_xlabel("action")
    ax.legend(frameon=False)


def _objective_curve(
    problem: DecisionProblem, block: RowBlock, best: float
) -> tuple[Floats, Floats]:
    """Numeric actions across the bounds, or around the ``best`` one, and their objectives."""
    reach = 2.5 * summaries.robust_sd(block)
    around = np.clip([best - reach, best + reach], *support_ends(block))
    low, high = problem.bound.limits or around
    actions = np.sort(np.append(np.linspace(low, high, 161), best))
    return actions, problem.evaluator(block).objectives(actions[:, None]).objective[:, 0]

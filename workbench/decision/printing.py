"""What some decisions print: a summary, how often each action is taken, and the first rows."""

import numpy as np
import pandas as pd

from workbench.core.errors import plural
from workbench.decision.limits.budget import BUDGET
from workbench.decision.losses.risk_measures import NEUTRAL, TotalCVaR
from workbench.decision.solve.solution import Solution
from workbench.display.numbers import format_number
from workbench.display.result import View
from workbench.display.tables import Table


def view_decisions(solution: Solution | None, table: pd.DataFrame) -> View:
    """The mean expected loss, how often each action is taken, and the first rows."""
    title = f"Decisions for {plural(len(table), 'row')}"
    if solution is None:
        shown = table[["action", "reason", *["expected_loss"] * bool(table.expected_loss.count())]]
        return View(title, ["Every row lacks an input, and abstains.", Table(shown, most=10)])
    summary = f"Expected loss per row: {format_number(table.expected_loss.mean())}"
    unknown = int(np.isnan(solution.missing.costs).sum()) if solution.missing else 0
    summary += f", leaving out {unknown:,} whose cost of abstaining is unknown." if unknown else "."
    hidden = ["abstained"] + ["reason"] * (not table.abstained.any())
    if solution.problem.risk is NEUTRAL:
        hidden.append("objective")
    elif isinstance(risk := solution.problem.risk, TotalCVaR):
        summary += (
            f" The actions minimise {risk.call}, which is "
            f"{format_number(table.objective.sum())}: the sum of the rows' objectives."
        )
    else:
        summary += f" Mean {solution.problem.risk.call}: {format_number(table.objective.mean())}."
    summary = " ".join([summary, *_limit_sentences(solution)])
    if len(solution.problem.predictive.components) == 1:
        hidden.append("models_disagree")
    hidden += [name for name in table if name != "action" and _is_blank(table[name])]
    shown = table.drop(columns=hidden)
    if "models_disagree" in shown and shown.models_disagree.hasnans:  # Or it prints as <NA>.
        shown["models_disagree"] = shown.models_disagree.to_numpy(object, na_value=np.nan)
    parts = [*count_tables(solution, table), Table(shown, most=10)]
    return View(title, [summary, *parts])


def count_tables(solution: Solution, table: pd.DataFrame) -> list[Table]:
    """A table of how often each action is taken, or none if actions are numbers."""
    actions = table.action
    if solution.problem.bound.numeric:
        actions = table.abstained.map({False: "act", True: "abstain"}).rename("action")
        if solution.abstain_cost is None and solution.missing is None:
            return []
    grouped = table.expected_loss.groupby(actions.array, sort=False)
    counts = grouped.agg(rows="size", expected_loss="mean").rename_axis("action")
    counts.insert(1, "share", (counts.rows / len(actions)).map("{:.1%}".format))
    return [Table(counts.sort_values("rows", ascending=False, kind="stable"), most=12)]


def _limit_sentences(solution: Solution) -> list[str]:
    """What the limits changed, how much of a budget was used, and what more would save."""
    sentences, budget, priced = [], solution.budget, solution.charges is not None
    if solution.displaced:
        kept = plural(solution.displaced, "row")
        whose = "its" if solution.displaced == 1 else "their"
        sentences.append(f"The {solution.limits_name} kept {kept} from {whose} best option.")
    if budget is not None and priced:
        rows = len(solution.problem.predictive.batch_index)
        mean, aim = map(format_number, (solution.used / rows, budget.total))
        sentences.append(f"The actions use {mean} per row, against {aim} in the long run.")
    elif budget is not None:
        sentences.append(f"The actions use {solution.used:,.7g} of {budget.total:,.7g}.")
    for label, price in solution.shadow_prices.items():
        if price > 0 and not priced:
            more = "unit of budget" if budget and label == BUDGET else f"place for {label!r}"
            sentences.append(f"The shadow price of a {more} is {format_number(price)}.")
    return sentences


def _is_blank(column: pd.Series) -> bool:
    """Whether a column says nothing: it is all missing, or a Monte Carlo error of 0."""
    exact = column == 0 if column.name in ("mcse", "action_mcse") else False
    return bool((column.isna() | exact).all())

"""What some decisions print: a summary, how often each action is taken, and the first rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from workbench.core.errors import plural
from workbench.decision.limits.budget import BUDGET
from workbench.decision.losses.risk_measures import NEUTRAL, TotalCVaR
from workbench.decision.solve.solution import Solution
from workbench.display.numbers import format_number
from workbench.display.result import View
from workbench.display.tables import Table

_SHOWN = 10  # Rows: the first five, and the last.


def view_decisions(solution: Solution | None, table: pd.DataFrame) -> View:
    """The mean expected loss, how often each action is taken, and the first rows."""
    return view_blocks(solution, [table])


def view_blocks(solution: Solution | None, tables: Iterable[pd.DataFrame]) -> View:
    """The same for a table in blocks. Only the solution's problem and limits are read."""
    sums, counts, filled, ends = [], [], {"action"}, None
    for table in tables:
        loss, objective = table.expected_loss, table.objective
        unknown = ((table.reason == "missing") & loss.isna()).sum()
        amounts = len(table), table.abstained.sum(), unknown, loss.count(), objective.count()
        sums.append([*amounts, loss.sum(), objective.sum()])
        counts += [_sums_by_action(solution, table)] if solution else []
        filled |= {name for name in table if name not in filled and not _is_blank(table[name])}
        ends = _ends(table if ends is None else pd.concat([ends, _ends(table)]))
    assert ends is not None
    *whole, loss, objective = np.sum(sums, axis=0).tolist()
    rows, abstained, unknown, losses, objectives = map(int, whole)
    title = f"Decisions for {plural(rows, 'row')}"
    if solution is None:
        shown = ends[["action", "reason", *["expected_loss"] * bool(losses)]]
        return View(title, ["Every row lacks an input, and abstains.", Table(shown, most=_SHOWN)])
    summary = f"Expected loss per row: {format_number(loss / (losses or np.nan))}"
    summary += f", leaving out {unknown:,} whose cost of abstaining is unknown." if unknown else "."
    hidden = ["abstained"] + ["reason"] * (not abstained)
    if solution.problem.risk is NEUTRAL:
        hidden.append("objective")
    elif isinstance(risk := solution.problem.risk, TotalCVaR):
        summary += (
            f" The actions minimise {risk.call}, which is "
            f"{format_number(objective)}: the sum of the rows' objectives."
        )
    else:
        mean = format_number(objective / (objectives or np.nan))
        summary += f" Mean {solution.problem.risk.call}: {mean}."
    summary = " ".join([summary, *_limit_sentences(solution, rows)])
    if len(solution.problem.predictive.components) == 1:
        hidden.append("models_disagree")
    shown = ends.drop(columns=hidden + [name for name in ends if name not in filled])
    if "models_disagree" in shown and shown.models_disagree.hasnans:  # Or it prints as <NA>.
        shown["models_disagree"] = shown.models_disagree.to_numpy(object, na_value=np.nan)
    parts = [*_count_tables(solution, pd.concat(counts)), Table(shown, most=_SHOWN)]
    return View(title, [summary, *parts])


def count_tables(solution: Solution, table: pd.DataFrame) -> list[Table]:
    """A table of how often each action is taken, or none if actions are numbers."""
    return _count_tables(solution, _sums_by_action(solution, table))


def _sums_by_action(solution: Solution, table: pd.DataFrame) -> pd.DataFrame:
    actions = table.action
    if solution.problem.bound.numeric:
        actions = table.abstained.map({False: "act", True: "abstain"})
    grouped = table.expected_loss.groupby(actions.array, sort=False)
    return grouped.agg(rows="size", known="count", loss="sum")


def _count_tables(solution: Solution, by_block: pd.DataFrame) -> list[Table]:
    sums = by_block.groupby(level=0, sort=False).sum().rename_axis("action")
    never_abstains = solution.abstain_cost is None and "abstain" not in sums.index
    if solution.problem.bound.numeric and never_abstains:
        return []
    share = (sums.rows / sums.rows.sum()).map("{:.1%}".format)
    counts = sums[["rows"]].assign(share=share, expected_loss=sums.loss / sums.known)
    return [Table(counts.sort_values("rows", ascending=False, kind="stable"), most=12)]


def _ends(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that are printed, and enough others to show that some are left out."""
    is_long = len(table) > 2 * _SHOWN
    return table.iloc[np.r_[:_SHOWN, -_SHOWN:0]] if is_long else table


def _limit_sentences(solution: Solution, rows: int) -> list[str]:
    """What the limits changed, how much of a budget was used, and what more would save."""
    sentences, budget, priced = [], solution.budget, solution.charges is not None
    if solution.displaced:
        kept = plural(solution.displaced, "row")
        whose = "its" if solution.displaced == 1 else "their"
        sentences.append(f"The {solution.limits_name} kept {kept} from {whose} best option.")
    if budget is not None and priced:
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

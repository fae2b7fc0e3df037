"""Deciding many rows as they would arrive: in batches, each under its own limits."""

from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.core.findings import Finding, gather
from workbench.decision.allocation.budgets import gap_findings
from workbench.decision.losses.risk_measures import TotalCVaR
from workbench.decision.result import Decisions, without_close_calls
from workbench.decision.solve.options import OptionTable
from workbench.predictive.incomplete_rows import IncompleteRows
from workbench.predictive.predictive import Predictive


def decide_in_batches(
    decide: Callable[[Predictive | IncompleteRows], Decisions],
    alone: Decisions,
    order: Ints,
    size: int,
) -> Decisions:
    """Decide again the rows that were decided ``alone``, in ``order`` and ``size`` at a time."""
    predictive = alone.solution.problem.predictive
    places = alone.solution.over_batch(np.arange(len(predictive)), -1)
    batches, parts, findings = [], [], dict[str, Finding]()
    for rows in (order[start : start + size] for start in range(0, len(order), size)):
        complete = places[rows][places[rows] >= 0]
        incomplete = predictive.incomplete and predictive.incomplete.take(rows)
        if incomplete and not len(complete):
            decide(incomplete)  # It checks the limits.
            continue
        batch = decide(replace(predictive.take(complete), incomplete=incomplete))
        batches.append(complete)
        parts.append(batch.solution)
        if len(rows) == size:  # A short last batch is only an artefact of the assessment.
            findings = {f.code: f for f in without_close_calls(batch)} | findings
    back = np.argsort(np.concatenate(batches))

    def join(sources: list[object], name: str) -> Floats:
        return np.concatenate([getattr(source, name) for source in sources], axis=-1)[..., back]

    tables: list[object] = [part.options for part in parts]
    solution = replace(
        parts[0],
        problem=alone.solution.problem,
        abstain_cost=alone.solution.abstain_cost,
        missing=alone.solution.missing,
        options=OptionTable(**{f.name: join(tables, f.name) for f in fields(OptionTable)}),
        chosen_option=join([*parts], "chosen_option"),
        best_option=join([*parts], "best_option"),
        reason=join([*parts], "reason"),
        caps=next((part.caps for part in parts if part.caps is not None), None),
        displaced=sum(part.displaced for part in parts),
        gap=sum(part.gap for part in parts),
        used=sum(part.used for part in parts),
        shadow_prices=dict.fromkeys(parts[0].shadow_prices, np.nan),
    )
    if (budget := solution.budget) is not None:
        solution = replace(solution, budget=replace(budget, total=budget.total * len(order) / size))
    known = {"budget-gap", *(finding.code for finding in alone.findings)}
    new = (finding for code, finding in findings.items() if code not in known)
    gaps = [] if isinstance(parts[0].problem.risk, TotalCVaR) else gap_findings(solution)
    found = gather(alone.findings, new, gaps)
    return replace(alone, table=solution.table(), findings=found, solved=solution)

"""The table of a comparison: every criterion that was asked for, side by side, and a verdict."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from workbench.comparison.compared_models import ComparedModels
from workbench.comparison.criteria import CRITERIA, PRIORITY
from workbench.comparison.cv.diagnostics import unknown_outcome_findings
from workbench.comparison.cv.ranking import Ranking
from workbench.comparison.cv.validate import rank_by_waic
from workbench.comparison.verdict import ValidationSummary, verdict
from workbench.comparison.weights.methods import stacking_weights
from workbench.core.findings import Findings, attribute_to, gather, serious_findings
from workbench.display.tables import Table


def comparison_table(
    compared: ComparedModels, criteria: Collection[str]
) -> tuple[pd.DataFrame, str, Findings]:
    """The table by model, best first, its verdict in words, and the findings of both."""
    parts: list[pd.DataFrame] = []
    ranking = compared.ranking if "loo" in criteria else None
    waic_findings: Findings = ()
    stacking_findings: Findings = ()
    if ranking:
        parts.append(ranking.table())
    if "waic" in criteria:
        waic = rank_by_waic(compared.models)
        parts.append(waic.table()[["elpd", "p"]].add_suffix("_waic"))
        # Where a scheme was chosen, that WAIC can't follow it is no news.
        waic_findings = (replace(waic, failures=()) if compared.scheme else waic).findings
    others, criteria_findings = compared.criteria_table(criteria)
    parts.append(others)
    if ranking:
        weights = pd.Series(name="stacking", dtype=float)
        if ranking.scores:
            weights, stacking_findings = stacking_weights(ranking)
        parts.append(weights.to_frame())
    names = [*compared.models, *(failure.model for failure in compared.failures)]
    table = _best_first(pd.concat([part.reindex(names) for part in parts], axis=1))
    if ranking:  # Exact ties stay in the ranking's order, as its gaps are from its first model.
        table = table.loc[list(dict.fromkeys([*ranking.scores, *table.index]))]
        waic_findings = _soften_where_validated(waic_findings, ranking.scores)
    fitting = (attribute_to(name, model.findings) for name, model in compared.models.items())
    unchecked = unknown_outcome_findings(compared.models)
    score_findings = gather(*fitting, unchecked, ranking.findings if ranking else ())
    doubted = {finding.model for finding in serious_findings(score_findings)}  # None means all.
    words, verdict_findings = verdict(
        table,
        _validation_summary(ranking) if ranking else None,
        {name for name in compared.models if doubted & {name, None}},
        {str(f.model) for f in criteria_findings if f.code == "unreliable-evidence"},
    )
    findings = (score_findings, verdict_findings, criteria_findings, waic_findings)
    return table, words, gather(compared.failures, *findings, stacking_findings)


def panels(table: pd.DataFrame, method: str) -> list[Table]:
    """The table in parts that fit a screen. ``method`` is that of the cross-validation."""
    tables = []
    for panel in ("Prediction", "Evidence", "Penalised fit"):
        criteria = [criterion for criterion in CRITERIA.values() if criterion.panel == panel]
        criteria.sort(key=lambda criterion: criterion.estimator != "auto")
        legend = {name: text for c in criteria for name, text in c.columns.items()}
        legend |= {"stacking": "weight"} if panel == "Prediction" else {}
        frame = table.filter(items=list(legend)).dropna(axis=1, how="all")
        special = {"stacking": 2} | {name: n for c in criteria for name, n in c.places.items()}
        places = {name: n for name in frame if (n := special.get(name, 1)) is not None}
        caption = f"{panel}, by {method}" if "elpd" in frame else panel
        if len(frame.columns):
            errors = {"log_evidence": "mcse_evidence"}
            tables.append(Table(frame, caption, errors, places, legend, most=100))
    return tables


def _best_first(table: pd.DataFrame) -> pd.DataFrame:
    criteria = [CRITERIA[name] for name in dict.fromkeys([*PRIORITY, *CRITERIA])]
    signs = {c.column: -c.sign for c in criteria if c.column in table}
    keys = (table[list(signs)] * list(signs.values())).sort_index()
    return table.loc[keys.sort_values(list(signs), kind="stable").index].astype(float)


def _soften_where_validated(findings: Findings, validated: Collection[str]) -> Findings:
    """WAIC's own warning is only a note for a model that cross-validation ranks."""
    return tuple(
        replace(f, severity="note") if f.code == "waic-variance" and f.model in validated else f
        for f in findings
    )


def _validation_summary(ranking: Ranking) -> ValidationSummary:
    plan = ranking.plan
    unit, count = plan.unit, len(plan.index)
    if plan.clusters is not None:
        unit = {0: "group", 1: "time step"}.get(plan.horizon, "time block")
        count = len(set(plan.clusters))
    return ValidationSummary(plan.method, unit, count, ranking.leads(), ranking.repair_summary())

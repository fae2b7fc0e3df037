"""The verdict of a comparison: what its table says, in a few sentences."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.comparison.criteria import CRITERIA
from workbench.core.errors import listing, plural
from workbench.core.findings import Finding, Findings
from workbench.display.numbers import format_estimate, format_interval, format_number

# With a smaller gap in elpd, or fewer units, a difference's standard error is not to be trusted
# (Sivula, Magnusson, Matamoros and Vehtari, 2020).
_SMALL_GAP, _FEW_UNITS = 4.0, 100
_MANY_MODELS = 5  # A judgement of where picking the best starts to bias its score noticeably.
_CLEAR_FACTOR = np.log(3)  # Where evidence becomes "positive" for Kass and Raftery (1995).
_WHY_THEY_DISAGREE = (
    "They ask different things. Cross-validation asks how well a fitted model predicts, and barely "
    "feels the priors; the evidence asks how well the priors predicted all the data, and charges "
    "for every wide one. To predict, go by cross-validation; before trusting the evidence, run "
    "prior_sensitivity()."
)


@dataclass(frozen=True)
class ValidationSummary:
    """How the ``elpd`` column was made.

    Attributes:
        method: The cross-validation scheme, in words.
        unit: What the standard errors take to be independent, such as "row" or "group".
        count: The number of those units.
        leads: The 95% interval of the best model's lead over each of the others.
        repairs: A sentence on the repair of PSIS-LOO, or else empty.
    """

    method: str
    unit: str
    count: int
    leads: Mapping[str, tuple[float, float]]
    repairs: str


def verdict(
    table: pd.DataFrame,
    validation: ValidationSummary | None,
    doubtful: set[str],
    unreliable: set[str],
) -> tuple[str, Findings]:
    """Put a comparison's table into words, with a finding if the winner may be chance.

    The table is sorted by elpd, best first. ``doubtful`` names the models with a warning on their
    draws or scores, and ``unreliable`` those with one on their evidence.
    """
    scored = table.dropna(subset="elpd") if validation else table.iloc[:0]
    sentences: list[str] = []
    findings: Findings = ()
    level: list[str] = []
    if validation and len(scored):
        level = _level_with_best(scored, validation)
        findings = _chance_winner(level)
        sentences += [*_describe_scores(scored, level, validation), *(f.message for f in findings)]
        if flagged := [name for name in scored.index if name in doubtful]:
            sentences.append(f"The scores of {listing(flagged)} are in doubt: see the findings.")
        sentences.append(validation.repairs)
    if unscored := [name for name in table.index if validation and name not in scored.index]:
        sentences.append(f"There is no predictive score for {listing(unscored)}: see the findings.")
    sentences += _describe_evidence(table, list(scored.index), level, unreliable)
    sentences.append(_describe_other_criteria(table, level[0] if level else None))
    text = " ".join(filter(None, sentences))
    return text or "These criteria give no ranking: see the table and the findings.", findings


def is_clear_lead(lead: float, interval: tuple[float, float]) -> bool:
    """Whether a lead in elpd, with this 95% interval, tells two models apart."""
    return bool(lead >= _SMALL_GAP and interval[0] > 0)


def _level_with_best(scored: pd.DataFrame, validation: ValidationSummary) -> list[str]:
    """The best model, and then those that can't be told from it."""
    best, *others = scored.index
    gaps, intervals = -scored["elpd_diff"], validation.leads
    return [best, *(name for name in others if not is_clear_lead(gaps[name], intervals[name]))]


def _describe_scores(
    scored: pd.DataFrame, level: list[str], validation: ValidationSummary
) -> list[str]:
    """Sentences on which model predicts best, and whether its lead is clear."""
    (best, *alike), how = level, f"By {validation.method}"
    if len(scored) == 1:
        score = format_estimate(scored["elpd"].iloc[0], scored["se"].iloc[0])
        return [f"{how}, {best!r} has an elpd of {score}, with no other model to set it against."]

    def gap(name: str) -> str:
        lead, error = -scored.loc[name, "elpd_diff"], scored.loc[name, "dse"]
        interval = f" (95% interval {format_interval(validation.leads[name], error)})"
        return f"{format_estimate(lead, error)} elpd{interval if error > 0 else ''}"

    behind = [name for name in scored.index if name not in level]
    if not alike:
        sentences = [f"{how}, {best!r} predicts best: it leads {behind[0]!r} by {gap(behind[0])}."]
    else:
        low, high = validation.leads[alike[0]]
        why = "may be chance"
        if low > 0 or high < _SMALL_GAP:
            why = f"is under {_SMALL_GAP:.0f}, too small to rely on"
        sentences = [
            f"{how}, {best!r} scores highest, but it and {listing(alike)} can't be told apart: "
            f"its lead over {alike[0]!r}, {gap(alike[0])}, {why}."
        ]
        if behind:
            verb = "are clearly worse, the nearest" if behind[1:] else "is clearly worse,"
            sentences.append(f"{listing(behind)} {verb} by {gap(behind[0])}.")
    if validation.count < _FEW_UNITS:
        errors = "rough, as a rare bad miss may be unseen" if validation.count > 1 else "unknown"
        count = plural(validation.count, validation.unit)
        sentences.append(f"With only {count} the errors are {errors}.")
    return sentences


def _chance_winner(level: list[str]) -> Findings:
    """Warn if many models can't be told from the best."""
    if len(level) < _MANY_MODELS:
        return ()
    message = (
        f"Among {len(level)} models this close, {level[0]!r} may have won by chance, and its score "
        "is optimistic. Average them, or take the simplest."
    )
    return (Finding("chance-winner", "warning", message),)


def _describe_evidence(
    table: pd.DataFrame, scored: list[str], level: list[str], unreliable: set[str]
) -> list[str]:
    """Sentences on the most probable model, and on how that stands with cross-validation.

    Of the ``scored`` models, those in ``level`` predict best, and can't be told apart.
    """
    known = table.dropna(subset="probability") if "probability" in table else table.iloc[:0]
    if len(known) < 2:
        return []
    if names := [name for name in known.index if name in unreliable]:
        return [
            f"The evidence of {listing(names)} is unreliable, so the probabilities settle nothing."
        ]
    first = known.sort_values(["probability", "log_evidence"], ascending=False).index[0]
    leads = known.loc[first, "log_evidence"] - known["log_evidence"].drop(first)
    rival, p = leads.idxmin(), known.loc[first, "probability"]
    share = "above 0.999" if p > 0.999 else format_number(p, 3 if p > 0.99 else 2)
    among = "" if len(known) == len(table) else " among the models that have an evidence"
    probability = f"a probability {share if p > 0.999 else 'of ' + share}{among}"
    if leads[rival] <= -_CLEAR_FACTOR:
        return [
            f"{first!r} is the most probable model, with {probability}, but only through the prior "
            f"over models: the evidence favours {rival!r}."
        ]
    # The two can agree or disagree only about models that both have measured.
    comparable = len(scored) > 1 and first in scored and set(level) <= set(known.index)
    opposed = comparable and first not in level and (leads[level] >= _CLEAR_FACTOR).all()
    if leads[rival] < _CLEAR_FACTOR:
        by_prior = p > np.exp(_CLEAR_FACTOR) * known.loc[rival, "probability"]
        opening = f"disagrees: it is against {listing(level)}, but " if opposed else ""
        sentence = (
            f"The evidence {opening}hardly separates {first!r} from {rival!r}; {first!r} is the "
            f"most probable{' through the prior over models' if by_prior else ''}, with "
            f"{probability}."
        )
    elif opposed:
        sentence = f"The evidence disagrees: it favours {first!r}, with {probability}."
    elif comparable and level[1:]:
        sentence = (
            "The evidence asks another question, how well each model's priors predicted all the "
            f"data, and on that it favours {first!r}, with {probability}."
        )
    else:
        sentence = f"The evidence {'agrees, and ' * comparable}gives {first!r} {probability}."
    return [sentence, _WHY_THEY_DISAGREE] if opposed else [sentence]


def _describe_other_criteria(table: pd.DataFrame, leader: str | None) -> str:
    """A sentence on the criteria that prefer another model than ``leader``, if any do."""
    choices: dict[str, list[str]] = {}
    for criterion in (c for c in CRITERIA.values() if c.label and c.column in table):
        known = table[criterion.column].dropna()
        # A criterion with no value for the leader can't be said to prefer another model.
        if len(known) > 1 and (leader is None or leader in known):
            choices.setdefault((criterion.sign * known).idxmax(), []).append(criterion.label)
    clauses = [
        f"{' and '.join(filter(None, [', '.join(labels[:-1]), labels[-1]]))} "
        f"{'prefer' if labels[1:] else 'prefers'} {name!r}"
        for name, labels in choices.items()
        if name != leader
    ]
    return "; ".join(clauses) + "." if clauses else ""

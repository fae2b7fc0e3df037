"""Findings as they are shown: each cause once, however many models it touches."""

import re
from collections.abc import Iterable
from dataclasses import replace

from workbench.core.findings import Finding, Findings, merge_across_models

_NUMBER = r"[-+]?\d[\d,.]*"
# What may differ between findings of one cause. Nothing of an error is left out.
_DETAILS = {
    "note": rf"\([^()]*\)|{_NUMBER}( rows?)?|(?<!\w)'[^']*'(, '[^']*')*",
    "warning": rf"(?<![\w\[]){_NUMBER}",
}


def group_by_cause(findings: Iterable[Finding]) -> list[Findings]:
    """The distinct findings, in groups that say the same of several models but for details."""
    groups: dict[object, list[Finding]] = {}
    for finding in merge_across_models(findings):
        key: object = finding
        if finding.model and finding.severity in _DETAILS:
            outline = re.sub(_DETAILS[finding.severity], "", finding.message)
            key = (finding.code, finding.severity, outline)
        # Two findings about one model are two causes.
        repeats = any(other.model == finding.model for other in groups.get(key, ()))
        groups.setdefault(finding if repeats else key, []).append(finding)
    return [tuple(group) for group in groups.values()]


def summarise_findings(findings: Iterable[Finding]) -> Findings:
    """One finding for each cause: the first model's, which names the other models."""
    summary = []
    for first, *others in group_by_cause(findings):
        names = ", ".join(str(other.model) for other in others)
        likewise = f" Likewise for {names}: see `findings`." if others else ""
        summary.append(replace(first, message=first.message + likewise))
    return tuple(summary)

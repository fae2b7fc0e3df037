"""Doubts about a fitted smooth: too few knots, or two ways to explain the data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.errors import listing
from workbench.core.findings import Finding, Findings
from workbench_models.formulas.variables import MOST_DF
from workbench_models.recipes import BuiltModel

# A judgement, for the mean squared ratio of a coefficient's mean to its sd. That of a column which
# the curve doesn't need is below 1.
_CLEARLY_NEEDED = 6


def smooth_findings(built: BuiltModel, labels: Sequence[str], draws: Floats) -> Findings:
    """``labels`` names each column of ``draws``, as in ``shrunk[s(x)[18]]``."""
    learnt = built.state()["learnt"]
    parts = {"": learnt} | {f"{name}_": learnt[name] for name in built.recipe.parameter_formulas}
    return _two_modes(learnt.get("noise", {})) + _small_bases(parts, labels, draws)


def _two_modes(noise: Mapping[str, Any]) -> Findings:
    if not (terms := noise.get("two_modes")):
        return ()
    message = (
        f"{listing(terms)} fits about as well with many waves as with few, and a chain stays with "
        "one of the two. So its band leaves the other out. Choose by a prior on its sd or a "
        "smaller k, or write a known cycle with sin and cos."
    )
    return (Finding("smoothness-ambiguous", "warning", message),)


def _small_bases(parts: Mapping[str, Any], labels: Sequence[str], draws: Floats) -> Findings:
    """A warning for each smooth that clearly needs even the wiggliest fifth of its columns."""
    findings = []
    smooths = [(key, name, x) for key, own in parts.items() for name, x in own["variables"].items()]
    for prefix, name, variable in smooths:
        if variable.get("can_grow") is not True:
            continue
        k, start = len(variable["knots"]), f"{prefix}shrunk["
        last = [f"{name}[{j}]" for j in range(k - 2, 0, -1)][: max(k // 5, 1)]
        z = draws[:, [x.startswith(start) and any(c in x for c in last) for x in labels]]
        if z.size and np.mean(z.mean(axis=0) ** 2) > _CLEARLY_NEEDED * z.var(axis=0).mean():
            message = (
                f"{prefix}{name} needs even its wiggliest columns, so its {k} knots may be too few "
                f"to follow the curve, and its band too narrow. Give it k={min(2 * k, MOST_DF)}."
            )
            findings.append(Finding("small-basis", "warning", message))
    return tuple(findings)

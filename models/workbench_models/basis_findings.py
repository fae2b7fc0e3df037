"""Doubts about a fitted smooth whose basis, and not its penalty, limits how wiggly it is."""

from collections.abc import Sequence

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.findings import Finding, Findings
from workbench_models.formulas.stored import StoredValue
from workbench_models.formulas.variables import MOST_DF

# A judgement, for the mean squared ratio of a coefficient's mean to its sd. That of a column which
# the curve doesn't need is below 1.
_CLEARLY_NEEDED = 6


def small_basis_findings(state: object, labels: Sequence[str], draws: Floats) -> Findings:
    """A warning for each smooth that clearly needs even the wiggliest fifth of its columns.

    Args:
        state: From ``BuiltModel.state``.
        labels: The name of each column of ``draws``, such as ``shrunk[s(x)[18]]``.
    """
    variables, findings = StoredValue(state)["learnt"]["variables"], []
    for name in variables.as_type(dict):
        if variables[name]["can_grow"].value is not True:
            continue
        k = len(variables[name]["knots"].entries())
        last = [f"{name}[{j}]" for j in range(k - 2, 0, -1)][: max(k // 5, 1)]
        own = [x.startswith("shrunk[") and any(column in x for column in last) for x in labels]
        z = draws[:, own]
        if z.size and np.mean(z.mean(axis=0) ** 2) > _CLEARLY_NEEDED * z.var(axis=0).mean():
            message = (
                f"{name} needs even its wiggliest columns, so its {k} knots may be too few to "
                f"follow the curve, and its band too narrow. Give it k={min(2 * k, MOST_DF)}."
            )
            findings.append(Finding("small-basis", "warning", message))
    return tuple(findings)

"""How often the intervals of ``wb.metrics.survival`` hold the truth, and its band the curve.

Run it as ``python benchmarks/survival_coverage.py [replications]``.
"""

import sys

import numpy as np
import pandas as pd

import workbench as wb
from workbench.core.findings import serious_findings

HORIZON = 12
# Rows, the longest follow-up (which is uniform), the typical life, and whether times are rounded.
CASES = {
    "light censoring": (300, 80, 15, False),
    "heavy censoring": (300, 16, 15, False),
    "80 rows": (80, 30, 15, False),
    "rare events": (300, 30, 70, False),
    "tied times": (300, 30, 15, True),
}


def score(case: str, rng: np.random.Generator, size: int | None = None, censor: bool = True):
    """The scores of the true risks, on one sample of Weibull lives."""
    rows, longest, typical, rounded = CASES[case]
    scale = typical * np.exp(0.5 * rng.normal(size=size or rows))
    life, watched = scale * rng.weibull(1.5, len(scale)), rng.uniform(0, longest, len(scale))
    if rounded:
        life, watched = 3 * np.ceil(life / 3), 3 * np.ceil(watched / 3)
    watched = watched if censor else np.inf
    risks = -np.expm1(-((HORIZON / scale) ** 1.5))
    return wb.metrics.survival(
        life.clip(max=watched), risks, horizon=HORIZON, event=life <= watched
    )


def coverage(case: str, replications: int, large: int = 500_000) -> pd.Series:
    """The truth is from a large sample with no censoring, but for Harrell's concordance."""
    rng, found = np.random.default_rng(0), []
    truth = score(case, rng, large, censor=False).table.value.copy()
    truth["concordance"] = score(case, rng, large).table.value["concordance"]
    for _ in range(replications):
        scores = score(case, rng)
        held, curve = truth.between(scores.table.low, scores.table.high), scores.curve
        extras = {
            "band": curve.observed.between(curve.low - 1e-9, curve.high + 1e-9).mean(),
            "warned": bool(serious_findings(scores.findings)),
            "called miscalibrated": any(f.code == "miscalibrated" for f in scores.findings),
        }
        found.append(held.to_dict() | extras)
    return pd.DataFrame(found).mean()


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    print(pd.DataFrame({case: coverage(case, count) for case in CASES}).round(3).to_string())

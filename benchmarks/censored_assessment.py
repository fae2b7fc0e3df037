"""The bias and the coverage of the estimate that ``assess`` makes on censored rows.

Run it as ``python benchmarks/censored_assessment.py [replications]``.
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import workbench as wb
from workbench.core.censoring import Censoring
from workbench.core.findings import serious_findings
from workbench.decision.analysis.censored_losses import uncensored_losses
from workbench.distributions.closed_form import Normal
from workbench.distributions.derived import Exponentiated
from workbench.numerics.sampling_error import mean_interval, standard_error
from workbench.predictive.blocks import ModelComponent, ModelDraws

LEVEL, WEAR, SPREAD, HORIZON = 2.6, -0.9, 0.6, 12  # The pumps of docs/censoring.md.

# Rows, the months of follow-up given the load and a uniform, and the model's error in log life.
CASES = {
    "500 rows": (500, lambda load, u: 4 + 26 * u, 0.0),
    "60 rows": (60, lambda load, u: 4 + 26 * u, 0.0),
    "a wrong model": (500, lambda load, u: 4 + 26 * u, 0.5),
    "follow-up that depends on load": (500, lambda load, u: (4 + 26 * u) * 1.6**-load, 0.0),
    "both": (500, lambda load, u: (4 + 26 * u) * 1.6**-load, 0.5),
    "few reach the horizon": (500, lambda load, u: 13 * u, 0.0),
}


def predictive(mean: np.ndarray) -> wb.Predictive:
    """The lognormal with these means of the log."""
    component = ModelComponent(
        "m", 1, lambda rows: ModelDraws(Exponentiated(Normal(mean[rows], np.array(SPREAD))))
    )
    return wb.Predictive((component,), pd.RangeIndex(len(mean)))


def loss(overhauled: np.ndarray, life: np.ndarray) -> np.ndarray:
    """An overhaul costs 2. A pump that is left alone costs 5 if it fails before the horizon."""
    return np.where(overhauled[:, None], 2.0, 5.0 * (life < HORIZON))


def risk(centre: np.ndarray) -> np.ndarray:
    """The expected cost of leaving a pump alone, given the mean of its log life."""
    return 5 * stats.norm.cdf(np.log(HORIZON), centre, SPREAD)


def main(replications: int) -> None:
    """Print a line for each case. The policy takes the model's Bayes action."""
    rng, lines = np.random.default_rng(0), {}
    centres = LEVEL + WEAR * np.linspace(-1, 1, 100_001)
    for name, (size, follow_up, error) in CASES.items():
        truth = np.where(risk(centres + error) > 2, 2, risk(centres)).mean()
        found = []
        for _ in range(replications):
            load = rng.uniform(-1, 1, size)
            centre = LEVEL + WEAR * load
            life, watched = rng.lognormal(centre, SPREAD), follow_up(load, rng.random(size))
            y = life.clip(max=watched)
            censoring = Censoring.of_training_rows(y, 1 * (life > watched), None)
            rows = replace(predictive(centre + error), censoring=censoring)
            values, findings = uncensored_losses(partial(loss, risk(centre + error) > 2), rows, y)
            low, high = mean_interval(values, None, (min(values.min(), 0), max(values.max(), 5)))
            se, warns = standard_error(values, None), bool(serious_findings(findings))
            found.append([values.mean() - truth, se, low <= truth <= high, warns])
        bias, se, covered, warned = np.array(found, float).T
        lines[name] = [truth, bias.mean(), bias.std(), se.mean(), covered.mean(), warned.mean()]
    columns = ["truth", "bias", "sd", "se", "coverage", "warned"]
    print(pd.DataFrame(lines, columns).T.round(3).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)

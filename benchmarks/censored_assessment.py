"""The bias and the coverage of the estimate that ``assess`` makes on censored rows.

Run it as ``python benchmarks/censored_assessment.py [replications]``.
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import workbench as wb
from workbench.core.censoring import Censoring
from workbench.core.findings import serious_findings
from workbench.decision.analysis.censored_losses import uncensored_losses
from workbench.distributions.closed_form import Normal
from workbench.distributions.derived import Exponentiated
from workbench.numerics.sampling_error import mean_interval, standard_error
from workbench.predictive.blocks import ModelComponent, ModelDraws

# Rows, the end of follow-up given x and a uniform, and the model's error on the log scale.
CASES = {
    "400 rows": (400, lambda x, u: 1 + 5 * u, 0.0),
    "60 rows": (60, lambda x, u: 1 + 5 * u, 0.0),
    "a wrong model": (400, lambda x, u: 1 + 5 * u, 0.5),
    "follow-up that depends on x": (400, lambda x, u: (1 + 5 * u) * np.exp(0.3 * x), 0.0),
    "both": (400, lambda x, u: (1 + 5 * u) * np.exp(0.3 * x), 0.5),
    "few reach the horizon": (400, lambda x, u: 3.3 * u, 0.0),
}


def predictive(mean: np.ndarray) -> wb.Predictive:
    """The lognormal with these means of the log."""
    component = ModelComponent(
        "m", 1, lambda rows: ModelDraws(Exponentiated(Normal(mean[rows], np.array(0.5))))
    )
    return wb.Predictive((component,), pd.RangeIndex(len(mean)))


def loss(treated: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Treating costs 0.5, and an untreated death within 3 years costs 1."""
    return np.where(treated[:, None], 0.5, time < 3)


def main(replications: int) -> None:
    """Print a line for each case. The policy treats where the model's median is below 3."""
    rng, lines = np.random.default_rng(0), {}
    many = rng.normal(size=(2, 2_000_000))
    for name, (size, follow_up, error) in CASES.items():
        means = 1 + 0.5 * many[0]
        truth = np.where(means + error < np.log(3), 0.5, means + 0.5 * many[1] < np.log(3)).mean()
        found = []
        for _ in range(replications):
            x, noise = rng.normal(size=(2, size))
            time, stop = np.exp(1 + 0.5 * x + 0.5 * noise), follow_up(x, rng.random(size))
            y = np.minimum(time, stop)
            censoring = Censoring.of_training_rows(y, 1 * (time > stop), None)
            mean = 1 + 0.5 * x + error
            rows = replace(predictive(mean), censoring=censoring)
            values, findings = uncensored_losses(partial(loss, mean < np.log(3)), rows, y)
            low, high = mean_interval(values, None, (min(values.min(), 0), max(values.max(), 1)))
            se, warns = standard_error(values, None), bool(serious_findings(findings))
            found.append([values.mean() - truth, se, low <= truth <= high, warns])
        bias, se, covered, warned = np.array(found, float).T
        lines[name] = [truth, bias.mean(), bias.std(), se.mean(), covered.mean(), warned.mean()]
    columns = ["truth", "bias", "sd", "se", "coverage", "warned"]
    print(pd.DataFrame(lines, columns).T.round(3))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)

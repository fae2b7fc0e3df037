"""How often the 95% intervals of wb.metrics hold the truth, alone and for a pair of models.

The truth is each summary on a million rows. Run: python benchmarks/interval_coverage.py [repeats]
"""

import sys

import numpy as np
import pandas as pd
from scipy import special

import workbench as wb

# Rows, the intercept and slope of the true log odds, and the rows in a cluster.
SETTINGS = {
    "30 rows": (30, 0, 1.5, 1),
    "40, strong": (40, 0, 5, 1),
    "500 rows": (500, -1, 1.5, 1),
    "5 events": (500, -5.6, 1.5, 1),
    "20 events": (2000, -5.6, 1.5, 1),
    "20 clusters": (400, -1, 1.5, 20),
}


def simulate(rng, rows, intercept, slope, size):
    """Outcomes, a calibrated model, an overconfident noisy one, and the clusters."""
    clusters = np.arange(rows) // size

    def normal():
        """Standard normal noise, half of whose variance is shared within a cluster."""
        return (rng.normal(size=rows) + rng.normal(size=rows)[clusters]) / np.sqrt(2)

    log_odds = intercept + slope * normal()
    y = special.ndtr(normal()) < special.expit(log_odds)
    noisy = intercept + 1.4 * (log_odds - intercept + normal())
    return y, special.expit(log_odds), special.expit(noisy), clusters if size > 1 else None


def score_model(y, p, cut, clusters):
    """Every binary metric of one model."""
    return [
        wb.metrics.roc(y, p, clusters=clusters),
        wb.metrics.precision_recall(y, p, clusters=clusters),
        wb.metrics.confusion(y, p, threshold=cut, clusters=clusters),
        wb.metrics.calibration(y, p, clusters=clusters),
        wb.metrics.net_benefit(y, p, thresholds=[cut], clusters=clusters),
    ]


def metric_table(y, calibrated, noisy, clusters, cut):
    """The metrics of both models and of their difference, in one table."""
    first, second = (score_model(y, p, cut, clusters) for p in (calibrated, noisy))
    paired = [a.compare(b).table for a, b in zip(first, second, strict=True)]
    parts = {
        "calibrated": pd.concat(result.table for result in first),
        "noisy": pd.concat(result.table for result in second),
        "paired": pd.concat(paired).rename(columns={"difference": "value"}),
    }
    return pd.concat(parts).rename(index={cut: "net_benefit"})


def measure_coverage(repeats, rows, intercept, slope, size):
    """For each metric, the share of simulated samples whose interval holds the truth."""
    rng = np.random.default_rng(0)
    cut = min(0.5, 10 * special.expit(intercept))
    truth, covered = metric_table(*simulate(rng, 10**6, intercept, slope, 1), cut).value, []
    while len(covered) < repeats:
        sample = simulate(rng, rows, intercept, slope, size)
        if 0 < sample[0].sum() < rows:
            table = metric_table(*sample, cut)
            inside = (table.low - 1e-12 <= truth) & (truth <= table.high + 1e-12)
            covered.append(inside.astype(float).where(table.value.notna()))
    return pd.concat(covered, axis=1).mean(axis=1)


def measure_at_prevalence(repeats, rows, trained, new):
    """The same for rows at the ``trained`` share of cases, and predictions for a ``new`` share."""
    rng = np.random.default_rng(0)

    def table(rows, share):
        y = np.r_[False, True, rng.random(rows - 2) < share]
        p = special.expit(special.logit(trained) + 2 * rng.normal(2 * y) - 2)
        predictive = wb.Predictive.from_probabilities(np.c_[1 - p, p])
        adjusted = predictive.with_prevalence({1: new}, trained={1: trained})
        table = pd.concat(result.table for result in score_model(y, adjusted, 0.2, None))
        return pd.concat({"calibrated": table}).rename(index={0.2: "net_benefit"})

    truth = table(10**6, 0.5).value
    samples = (table(rows, trained) for _ in range(repeats))
    inside = [(x.low - 1e-9 <= truth) & (truth <= x.high + 1e-9) for x in samples]
    return pd.concat(inside, axis=1).mean(axis=1)


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    shares = {name: measure_coverage(repeats, *setting) for name, setting in SETTINGS.items()}
    for trained, new in [(0.3, 0.03), (0.1, 0.4)]:
        shares[f"{trained:.0%} to {new:.0%}"] = measure_at_prevalence(repeats, 300, trained, new)
    print(pd.DataFrame(shares).round(3).to_string())

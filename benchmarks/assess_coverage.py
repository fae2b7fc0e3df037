"""How often the 95% interval of ``assess`` holds the long-run loss, where that is hard.

Each predictive is fixed, and outcomes are simulated afresh. The truth is the mean loss of the same
actions on two million outcomes. Width is the median interval's, over 3.92 true standard errors.
Run: python benchmarks/assess_coverage.py [repeats] [part of a name]
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special, stats

import workbench as wb

LEVELS = (np.arange(2100) + 0.5) / 2100
SCREEN = wb.losses.table({"treat": {0: 1, 1: 0}, "wait": {0: 0, 1: 10}})
DEADLINE = wb.losses.custom(lambda a, y: a + 300 * (y > a), actions=[2.0, 4.0, 6.0])


def numbers(dist, loss, rows, believed=None):
    """Outcomes from ``dist``, and a predictive that is ``dist`` too, or else ``believed``."""
    draws = np.tile((believed or dist).ppf(LEVELS)[:, None], rows)
    decisions = wb.decide(wb.Predictive.from_draws(draws), loss)
    many = dist.ppf((np.arange(2_000_000) + 0.5) / 2_000_000)
    truth = decisions.solution.losses_of_rows(np.array([0]), many[None]).mean()
    return lambda rng: decisions.assess(dist.rvs(rows, random_state=rng)), truth


def groups(sizes, a, b):
    """Each group has its own error rate, from Beta(a, b)."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    predictive = wb.Predictive.from_probabilities(np.tile([0.7, 0.3], (len(codes), 1)))
    decisions = wb.decide(replace(predictive, clusters=codes), wb.losses.zero_one())

    def assess(rng):
        return decisions.assess(rng.random(len(codes)) < rng.beta(a, b, len(sizes))[codes])

    return assess, a / (a + b)


def prevalence(rows, trained, new):
    """Rows come at the ``trained`` share of cases, whose scores lie 2 sd above the others'."""

    def assess(rng):
        y = np.r_[False, True, rng.random(rows - 2) < trained]
        p = special.expit(special.logit(trained) + 2 * rng.normal(2 * y) - 2)
        predictive = wb.Predictive.from_probabilities(np.c_[1 - p, p])
        adjusted = predictive.with_prevalence({1: new}, trained={1: trained})
        return wb.decide(adjusted, SCREEN).assess(y)

    cut = (special.logit(1 / 11) - special.logit(new) + 2) / 2
    return assess, (1 - new) * stats.norm.sf(cut) + 10 * new * stats.norm.cdf(cut - 2)


def order(under):
    return wb.losses.newsvendor(under=under, over=1)


SETTINGS = {
    "absolute, normal, 30 rows": (numbers, stats.norm(), wb.losses.absolute(), 30),
    "squared, normal, 30 rows": (numbers, stats.norm(), wb.losses.squared(), 30),
    "squared, normal, 300 rows": (numbers, stats.norm(), wb.losses.squared(), 300),
    "squared, model 5 times too wide": (
        numbers, stats.norm(), wb.losses.squared(), 100, stats.norm(0, 5),
    ),
    "squared, lognormal, 100 rows": (numbers, stats.lognorm(0.7), wb.losses.squared(), 100),
    "squared, t(5), 100 rows": (numbers, stats.t(5), wb.losses.squared(), 100),
    "LINEX, normal, 30 rows": (numbers, stats.norm(), wb.losses.linex(1.5), 30),
    "4:1 orders, exponential, 30 rows": (numbers, stats.expon(), order(4), 30),
    "20:1 orders, exponential, 30 rows": (numbers, stats.expon(), order(20), 30),
    "20:1 orders, lognormal, 30 rows": (numbers, stats.lognorm(1), order(20), 30),
    "20:1 orders, Poisson, 30 rows": (numbers, stats.poisson(4), order(20), 30),
    "20:1 orders, model 30% too narrow": (
        numbers, stats.expon(), order(20), 30, stats.expon(0, 0.7),
    ),
    "100:1 orders, exponential, 30 rows": (numbers, stats.expon(), order(100), 30),
    "deadline, exponential, 50 rows": (numbers, stats.expon(), DEADLINE, 50),
    "groups: 250 and 25 of 10": (groups, [250] + [10] * 25, 3, 7),
    "groups: 3 of 150 and 20 of 3": (groups, [150] * 3 + [3] * 20, 3, 7),
    "groups: 1, 4, 9, …, 225, skewed": (groups, np.arange(1, 16) ** 2, 0.5, 4),
    "groups: 20 of 20": (groups, [20] * 20, 3, 7),
    "prevalence 20% to 2%, 300 rows": (prevalence, 300, 0.2, 0.02),
    "prevalence 5% to 30%, 200 rows": (prevalence, 200, 0.05, 0.3),
    "prevalence 15% to 10%, 100 rows": (prevalence, 100, 0.15, 0.1),
}  # fmt: skip


def measure(repeats, make, *arguments):
    assess, truth = make(*arguments)
    rng = np.random.default_rng(0)
    found = [assess(rng) for _ in range(repeats)]
    low, high, loss, se = np.transpose([(*x.interval, x.loss, x.se) for x in found])
    return {
        "interval covers": np.mean((low <= truth) & (truth <= high)),
        "± 1.96 se covers": np.mean(np.abs(loss - truth) <= 1.96 * se),
        "width": np.median(high - low) / (3.92 * loss.std()),
        "warns": np.mean([any(f.severity != "note" for f in x.findings) for x in found]),
    }


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    part = sys.argv[2] if len(sys.argv) > 2 else ""
    lines = {name: measure(repeats, *setting) for name, setting in SETTINGS.items() if part in name}
    print(pd.DataFrame(lines).T.round(3).to_string())

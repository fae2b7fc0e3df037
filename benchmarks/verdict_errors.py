"""How often the verdict says that a model predicts better when it doesn't, and when it does.

Each figure is the percentage of simulated data sets in which the first model is called better. If
the expected difference is 0, the nominal rate is 2.5. The regressions have known noise and a normal
prior, so their leave-one-out scores are exact. Run: python benchmarks/verdict_errors.py [repeats]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy import optimize, stats

from workbench.comparison.cv.difference import total_interval
from workbench.comparison.verdict import is_clear_lead

ROWS = (10, 20, 60, 200, 1000)


def rare_losses(share, rng, n):
    """Most rows are won by about 0.3, and a ``share`` is lost by enough to make the mean 0."""
    return np.where(rng.random(n) < share, 0.3 - 0.3 / share, 0.3) + rng.normal(0, 0.1, n)


def regression_scores(x, y):
    """Exact leave-one-out log densities of y ~ N(x β, 1), with β ~ N(0, 10²)."""
    smoother = np.linalg.solve(x.T @ x + np.eye(x.shape[1]) / 100, x.T)
    precision = 1 - np.einsum("ij,ji->i", x, smoother)
    return (np.log(precision) - (y - x @ (smoother @ y)) ** 2 / precision) / 2


def nested(extra, slope, rng, n):
    """A regression on ``extra`` inputs, less that on none. The first input has this ``slope``."""
    x = np.column_stack([np.ones(n), rng.normal(size=(n, extra))])
    y = slope * x[:, 1] + rng.normal(size=n)
    return regression_scores(x, y) - regression_scores(x[:, :1], y)


def even_slope(extra, n):
    """The slope at which the two nested models predict equally well on average, by simulation."""

    def mean_gap(slope):
        rng = np.random.default_rng(1)
        return np.mean([nested(extra, slope, rng, n).sum() for _ in range(2000)])

    return optimize.brentq(mean_gap, 0, 10, rtol=0.01)


def evenly_nested(extra, side, n):
    slope = even_slope(extra, n)
    return lambda rng, n: side * nested(extra, slope, rng, n)


def overdispersed(rng, n):
    """Counts of variance 20 times their mean: their own density, less Poisson's."""
    truth = stats.nbinom(100 / 19, 1 / 20)
    y = truth.rvs(n, random_state=rng)
    return truth.logpmf(y) - stats.poisson.logpmf(y, 100)


def cases(n):
    """Each row's difference in score, by the name of the case."""
    return {
        "no lead: normal": lambda rng, n: rng.normal(size=n),
        "no lead: Student's t, 3 df": lambda rng, n: rng.standard_t(3, n),
        "no lead: Student's t, 2 df": lambda rng, n: rng.standard_t(2, n),
        "no lead: chi-square, right skew": lambda rng, n: rng.chisquare(1, n) - 1,
        "no lead: chi-square, left skew": lambda rng, n: 1 - rng.chisquare(1, n),
        "no lead: lognormal, right skew": lambda rng, n: rng.lognormal(size=n) - np.exp(0.5),
        "no lead: lognormal, left skew": lambda rng, n: np.exp(0.5) - rng.lognormal(size=n),
        "no lead: 10% lost badly": partial(rare_losses, 0.1),
        "no lead: 2% lost badly": partial(rare_losses, 0.02),
        "no lead: 1 more input": evenly_nested(1, 1, n),
        "no lead: 5 more inputs": evenly_nested(5, 1, n),
        "no lead: 5 fewer inputs": evenly_nested(5, -1, n),
        "lead: normal, 0.4 sd a row": lambda rng, n: rng.normal(0.4, size=n),
        "lead: an input with slope 0.5": partial(nested, 1, 0.5),
        "lead: overdispersed counts": overdispersed,
    }


def called_better(draw, n, repeats):
    """The percentages by the verdict, and by a lead of at least 4 and two standard errors."""
    rng = np.random.default_rng(0)
    samples = np.array([draw(rng, n) for _ in range(repeats)])
    leads, errors = samples.sum(axis=1), samples.std(axis=1, ddof=1) * np.sqrt(n)
    clear = [is_clear_lead(gaps.sum(), total_interval(gaps, None)) for gaps in samples]
    return f"{100 * np.mean(clear):.1f} ({100 * np.mean(leads >= np.maximum(4, 2 * errors)):.1f})"


def main(repeats=4000):
    table = {
        f"{n} rows": {name: called_better(draw, n, repeats) for name, draw in cases(n).items()}
        for n in ROWS
    }
    print(f"Percent of {repeats:,} data sets. In brackets, by the rule of two standard errors.")
    print(pd.DataFrame(table).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

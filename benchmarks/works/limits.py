"""What ties a batch's rows together: caps, budgets, and the total's risk."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

import workbench as wb
from works import cases
from works.timing import Line, gap, timed, work

CONTACT = wb.losses.table({"wait": {0: 0, 1: 12}, "write": {0: 1, 1: 8}, "visit": {0: 3, 1: 4}})
STOCK = wb.losses.newsvendor(under=3, over=1)
SIZE = wb.losses.column("size")


def sizes(rows):
    return pd.DataFrame({"size": np.random.default_rng(1).uniform(1, 5, rows)})


def customers(p):
    return wb.Predictive.from_probabilities(np.c_[1 - p, p], inputs=sizes(len(p)))


def within_budget(label, predictive, loss, per_row, uses=None, **options):
    """The error is the duality gap, as a share of the total: a bound on the distance from best."""
    limit = wb.budget(per_row * len(predictive) + 1, uses)
    seconds, decisions = timed(wb.decide, predictive, loss, budget=limit, **options)
    free, _ = timed(wb.decide, predictive, loss, **options)
    error = decisions.gap / decisions.table.objective.sum()
    return Line(label, seconds, error, 1 / len(predictive), "ours with no budget", free)


@work(100_000)
def caps(rows):
    """The check gives the places to the rows that they save the most."""
    p, most = np.random.default_rng(0).random(rows), rows // 10
    seconds, decisions = timed(wb.decide, customers(p), CONTACT, capacity={"visit": most})
    otherwise = np.minimum(12 * p, 1 + 7 * p)
    best = otherwise.sum() - np.sort(otherwise - (3 + p))[-most:].sum()
    yield Line("one", seconds, gap(decisions.table.expected_loss.sum(), best), 1e-9)
    several = {"abstain": 3.2, "capacity": {"visit": 0.1, "write": 0.1, "abstain": 0.1}}
    yield Line("three", timed(wb.decide, customers(p), CONTACT, **several)[0])


@work(100_000)
def budget(rows):
    p = np.random.default_rng(0).random(rows)
    fixed, by_row = {"write": 3, "visit": 7}, {"write": 1, "visit": SIZE}
    capped = {"abstain": 3.2, "capacity": {"abstain": 0.1, "visit": 0.2}}
    yield within_budget("named actions", customers(p), CONTACT, 2, fixed)
    yield within_budget("amounts by row", customers(p), CONTACT, 0.8, by_row)
    yield within_budget("the same, two caps", customers(p), CONTACT, 0.8, by_row, **capped)
    yield within_budget("tied rows, two caps", customers(p // 0.2 / 5), CONTACT, 2, fixed, **capped)


@work(10_000)
def stock_budget(rows):
    rng = np.random.default_rng(0)
    mean = rng.uniform(2, 40, rows)
    normal, counts = (
        replace(wb.Predictive.from_distribution(frozen), inputs=sizes(rows))
        for frozen in (stats.norm(mean, mean / 4), stats.poisson(mean))
    )
    yield within_budget("normal", normal, STOCK, 15)
    yield within_budget("normal, abstention", normal, STOCK, 9, abstain=25)
    yield within_budget("Poisson, amounts by row", counts, STOCK, 45, SIZE)
    simulated = wb.Predictive.from_draws(rng.poisson(mean, (100, rows)))
    yield within_budget("100 draws", simulated, STOCK, 15)


@work(1000, least=5)
def total(rows):
    """The check is the sd of the sum of NumPy's own joint draws."""
    new = cases.people(rows)[cases.INPUTS]
    decisions = wb.decide(cases.ensemble("cost").predict(new), STOCK)
    seconds, sd = timed(lambda: replace(decisions).total().sd)
    peer, totals = timed(simulate_totals, new, decisions)
    yield Line("its distribution", seconds, gap(sd, totals.std()), 0.06, "NumPy's draws", peer)


@work(50, least=5)
def total_cvar(rows):
    """The check is the CVaR of the plan under NumPy's own joint draws."""
    new, risk = cases.people(rows)[cases.INPUTS], wb.risk.cvar(0.9, of="total")
    seconds, plan = timed(lambda: wb.decide(cases.ensemble("cost").predict(new), STOCK, risk=risk))
    totals = np.sort(simulate_totals(new, plan))
    yield Line(
        "minimise", seconds, gap(plan.total().cvar(0.9), totals[-len(totals) // 10 :].mean()), 0.05
    )


def simulate_totals(new, decisions):
    rng, sigma, totals = np.random.default_rng(0), cases.parameter("cost", "sigma")[:, 0], 0
    for row, action in zip(new.to_numpy(), decisions.table.action, strict=True):
        short = rng.normal(cases.linear_predictor("cost", row), sigma) - action
        totals += np.maximum(3 * short, -short)
    return totals

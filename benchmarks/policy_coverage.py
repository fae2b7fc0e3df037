"""How often a policy's 95% interval holds its true cost, and how often a certificate is wrong.

Each population is finite, so a policy's true cost and error rate are sums. Posteriors are drawn
exactly, and nothing is compiled. Run: python benchmarks/policy_coverage.py [data sets]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

import workbench as wb
from workbench.display.tables import Table

DRAWS = (4, 250)
TRAINING_ROWS, TEST_ROWS, DAYS = 300, 500, 140
BOUND = 0.12

x, z = stats.norm.ppf(stats.qmc.Sobol(2, rng=0).random(1024)).T
PATIENTS = pd.DataFrame({"x": x, "z": z, "risk": special.expit(-1.5 + 1.6 * x + 0.9 * z)})
TRIAGE = wb.losses.table({"treat": {0: 1, 1: 0}, "wait": {0: 0, 1: 10}})
WEEK = pd.DataFrame({"day": range(7), "rate": [8, 9, 9, 11, 15, 20, 14]})


def exact(model, **draws):
    return wb.Candidate(model, posterior=az.from_dict({"posterior": draws}))


def stacked(models, train, seed):
    study = wb.fit(models, train, seed=seed, progress=False)
    return wb.compare(study, validation=wb.cv.loo(repair=False), criteria="loo").average()


def patients(rows, rng):
    sample = PATIENTS.sample(rows, replace=True, random_state=rng, ignore_index=True)
    return sample.assign(y=rng.binomial(1, sample.risk))


def logistic(column, train, rng):
    """An intercept and a slope, drawn from a grid."""
    with pm.Model() as model:
        odds = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * pm.Data(column, train[column])
        pm.Bernoulli("y", logit_p=odds, observed=train.y)
    step = 0.04
    a, b = np.mgrid[-3.2:0.2:step, -0.6:3.2:step].reshape(2, -1, 1)
    terms = special.log_expit((a + b * train[column].to_numpy()) * (2 * train.y.to_numpy() - 1))
    logs = terms.sum(axis=1) - (a**2 + b**2)[:, 0] / 8
    cells = rng.choice(len(logs), DRAWS, p=special.softmax(logs))
    within = rng.uniform(-step / 2, step / 2, (2, *DRAWS))
    return exact(model, a=a[cells, 0] + within[0], b=b[cells, 0] + within[1])


def held(found, truth):
    low, high = found.interval
    return {
        "interval covers": low <= truth <= high,
        "± 1.96 se covers": abs(found.loss - truth) <= 1.96 * found.se,
        "mean estimate": found.loss,
        "mean truth": truth,
    }


def triage(seed):
    rng = np.random.default_rng([seed, 0])
    train, test = patients(TRAINING_ROWS, rng), patients(TEST_ROWS, rng)
    ensemble = stacked({column: logistic(column, train, rng) for column in "xz"}, train, seed)
    assessed, certified = {}, {}
    for name, caps in [("triage", None), ("triage, 15% cap", {"abstain": 0.15})]:
        policy = ensemble.policy(TRIAGE, abstain=0.5, capacity=caps)
        action, risk = policy.decide(PATIENTS).table.action, PATIENTS.risk
        truth = np.select([action == "treat", action == "wait"], [1 - risk, 10 * risk], 0.5).mean()
        assessed[f"{name}, cross-validated"] = held(policy.assess(), truth)
        assessed[f"{name}, test rows"] = held(policy.assess(test), truth)
    policy = ensemble.policy(wb.losses.zero_one(), abstain=0.3)
    for name, rows in [("cross-validated", None), ("test rows", test)]:
        for confidence in (0.95, 0.8):
            certificate = policy.certify(rows, error=BOUND, confidence=confidence)
            certified[f"{name}, {confidence:.0%} confidence"] = judged(certificate, confidence)
    return assessed, certified


def judged(certificate, confidence):
    rate = 0.0
    if certificate.certified:
        table = certificate.policy.decide(PATIENTS).table
        rate = (table.action.eq(1) - PATIENTS.risk).abs()[~table.abstained].mean()
    return {
        "wrong": rate > BOUND,
        "allowed": 1 - confidence,
        "certified": certificate.certified,
        "mean coverage": certificate.coverage,
    }


def orders(seed):
    rng = np.random.default_rng([seed, 1])
    train, test = (
        WEEK.sample(DAYS, replace=True, random_state=rng, ignore_index=True) for _ in "ab"
    )
    train["y"], test["y"] = rng.poisson(train.rate), rng.poisson(test.rate)
    with pm.Model() as model:
        rates = pm.Gamma("rates", 2, 0.2, shape=7)
        pm.Poisson("y", rates[pm.Data("day", train.day.to_numpy())], observed=train.y)
    sold, days = np.bincount(train.day, train.y, 7), np.bincount(train.day, minlength=7)
    candidate = exact(model, rates=rng.gamma(2 + sold, 1 / (0.2 + days), (*DRAWS, 7)))
    policy = stacked({"weekday": candidate}, train, seed).policy(
        wb.losses.newsvendor(under=4, over=1)
    )
    demand = np.arange(100)[:, None]
    short = demand - policy.decide(WEEK).table.action.to_numpy(float)
    truth = (np.maximum(4 * short, -short) * stats.poisson.pmf(demand, WEEK.rate)).sum(0).mean()
    return {
        "orders, cross-validated": held(policy.assess(), truth),
        "orders, test rows": held(policy.assess(test), truth),
    }


def one_data_set(seed):
    assessed, certified = triage(seed)
    return [pd.DataFrame(lines).T.astype(float) for lines in (assessed | orders(seed), certified)]


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(one_data_set, range(count)))
    captions = ["assess", f"certify, at an error rate of {BOUND:.0%}"]
    for caption, frames in zip(captions, zip(*results, strict=True), strict=True):
        mean = sum(frames) / count
        table = Table(mean, f"{caption}: {count} data sets", places=dict.fromkeys(mean, 3))
        print(table.markdown(), end="\n\n")

"""Each kind of loss and risk measure, and predictions that take more than one pass."""

import numpy as np
import pandas as pd
from scipy import optimize, special

import workbench as wb
import workbench_models as wm
from works import cases
from works.cases import CHECKED, INPUTS, QUIET, TRIAGE, people, risk_of_illness
from works.timing import Line, gap, timed, work

BOUNDS = (-20, 60)
EDGES = np.linspace(
    -40, 80, 3001
)  # They cut the outcome finely, for sums that stand for integrals.


def overrun(action, y):
    return np.where(y > action, 2 * (y - action), (action - y) ** 2 / 8)


def huber_loss(action, y):
    return special.huber(3, action - y)


def shortage(action, y):
    return np.maximum(4 * (y - action), action - y)


def mean(losses, weights):
    return losses @ weights


def worst_tenth(losses, weights):
    order = np.argsort(-losses)
    taken = np.diff(np.minimum(weights[order].cumsum(), 0.1), prepend=0)
    return losses[order] @ taken / 0.1


def certainty_equivalent(losses, weights):
    return np.log(np.exp(0.05 * losses) @ weights) / 0.05


def search(formula, measure, outcomes, weights):
    """The least objective over the actions."""
    return optimize.minimize_scalar(
        lambda action: measure(formula(action, outcomes), weights), bounds=BOUNDS
    ).fun


def on_numbers(label, rows, loss, risk, formula, measure):
    """The peer searches each row's simulated outcomes. The check searches its exact masses."""
    new, ensemble = people(rows)[INPUTS], cases.ensemble("cost")
    sigma, rng = cases.parameter("cost", "sigma")[:, 0], np.random.default_rng(0)
    equal = np.full(len(sigma), 1 / len(sigma))

    def simulate_and_search():
        for row in new.to_numpy():
            outcomes = rng.normal(cases.linear_predictor("cost", row), sigma)
            search(formula, measure, outcomes, equal)

    seconds, decisions = timed(lambda: wb.decide(ensemble.predict(new), loss, risk=risk))
    masses, middles = (
        np.diff(cases.normal_cdf("cost", new[:2], EDGES)),
        (EDGES[1:] + EDGES[:-1]) / 2,
    )
    best = [search(formula, measure, middles, own) for own in masses]
    error, peer = gap(decisions.table.objective[:2], best), timed(simulate_and_search)[0]
    return Line(label, seconds, error, 1e-3, "simulate and search", peer)


@work(2000, least=2)
def losses(rows):
    custom = wb.losses.custom(overrun, bounds=BOUNDS)
    yield on_numbers("custom", rows, custom, None, overrun, mean)
    yield on_numbers("Huber", rows, wb.losses.huber(3), None, huber_loss, mean)


@work(300, least=2)
def risk(rows):
    stock, averse = wb.losses.newsvendor(under=4, over=1), wb.risk.exponential(0.05)
    yield on_numbers("CVaR", rows, stock, wb.risk.cvar(0.9), shortage, worst_tenth)
    yield on_numbers("exponential", rows, stock, averse, shortage, certainty_equivalent)


@work(10_000)
def class_risk(rows):
    new = people(rows)[INPUTS]
    seconds, decisions = timed(
        cases.ensemble("ill").policy(TRIAGE, risk=wb.risk.cvar(0.5)).decide, new
    )
    bare, p = timed(risk_of_illness, new)
    best = np.minimum(np.minimum(2 * (1 - p), 1), cases.MISS * np.minimum(2 * p, 1))
    yield Line(
        "CVaR", seconds, gap(decisions.table.objective, best), 1e-4, "NumPy's probabilities", bare
    )


@work(10_000)
def linear(rows):
    new, loss = people(rows)[INPUTS], wb.losses.linear({"insure": (12, 0.3), "bear": (0, 1)})
    seconds, decisions = timed(cases.ensemble("cost").policy(loss).decide, new)
    cost = cases.linear_predictor("cost", new[:CHECKED]).mean(axis=1)
    best = np.minimum(12 + 0.3 * cost, cost)
    yield Line("", seconds, gap(decisions.table.expected_loss[:CHECKED], best), 1e-4)


@work(10_000)
def within(rows):
    new, loss = people(rows)[INPUTS], wb.losses.within(200, {"watch": (2, 2), "leave": (5, 0)})
    seconds, decisions = timed(cases.ensemble("days").policy(loss).decide, new)
    best = np.minimum(2, 5 * cases.normal_cdf("days", new[:CHECKED], np.log([200]))[:, 0])
    yield Line("", seconds, gap(decisions.table.expected_loss[:CHECKED], best), 1e-4)


@work(10_000, least=200)
def interventions(rows):
    test, loss = people(rows), wb.losses.table({"give": {0: 1, 1: 8}, "skip": {0: 0, 1: 7}})
    sets = {"give": {"treated": 1}, "skip": {"treated": 0}}
    policy = cases.ensemble("ill").policy(loss, interventions=sets)
    seconds, decisions = timed(policy.decide, test[["age", "dose"]])
    bare, p = timed(lambda: [risk_of_illness(test.assign(treated=x)) for x in (0, 1)])
    error = gap(decisions.table.expected_loss, np.minimum(7 * p[0], 1 + 7 * p[1]))
    yield Line("decide", seconds, error, 1e-4, "NumPy's probabilities", bare)

    seconds, found = timed(policy.assess, test, propensity=0.5)
    given = decisions.table.action == "give"
    truth = (given + 7 * special.expit(test.age + 0.5 * test.dose - given - 1)).mean()
    yield Line("assess, doubly robust", seconds, abs(found.loss - truth), 4 * found.se)


@work(1000, least=CHECKED)
def given(rows):
    """So many new rows, given ten more. The check weights the draws by their likelihood."""
    new, further = people(rows)[INPUTS], people(10, seed=2)
    seconds, decisions = timed(cases.ensemble("ill").policy(TRIAGE).decide, new, given=further)
    signs = 2 * further[["ill"]].to_numpy() - 1
    weights = special.expit(signs * cases.linear_predictor("ill", further)).prod(axis=0)
    p = special.expit(cases.linear_predictor("ill", new[:CHECKED])) @ weights / weights.sum()
    error = gap(decisions.table.expected_loss[:CHECKED], cases.triage_loss(p))
    yield Line("ten further rows", seconds, error, 0.01)


@work(100, "step")
def forecast(steps):
    rng, level = np.random.default_rng(0), np.zeros(201)
    for step in range(200):
        level[step + 1] = 3 + 0.7 * level[step] + rng.normal()
    series = pd.DataFrame({"level": level[1:], "last": level[:-1]})
    fit = wb.fit({"m": wm.linear("level ~ last")}, series, sampler="laplace", **QUIET)["m"]
    seconds, decisions = timed(lambda: wb.decide(fit.forecast(steps), wb.losses.squared()))
    (intercept, slope), ahead = cases.draws(fit, "coefficient").T, np.arange(1, steps + 1)[:, None]
    settled = intercept / (1 - slope)
    means = (settled + slope**ahead * (level[-1] - settled)).mean(axis=1)
    yield Line("decide each step", seconds, gap(decisions.table.action, means), 0.01)


@work(1000)
def robustness(rows):
    new, policy = people(rows)[INPUTS], cases.ensemble("ill").policy(TRIAGE)
    seconds, found = timed(policy.robustness, new, factors=[2])
    p = risk_of_illness(new)
    treats = [miss * p > 1 - p for miss in (cases.MISS / 2, cases.MISS, 2 * cases.MISS)]
    changed = sorted((own != treats[1]).mean() for own in treats[::2])
    error = np.abs(np.sort(found.table.changed[found.table.kind == "cost"]) - changed).max()
    yield Line(
        f"{len(found.table)} scenarios",
        seconds,
        error,
        1e-3,
        "one decision",
        timed(policy.decide, new)[0],
    )

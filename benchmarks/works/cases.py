"""Simulated rows, models of them with 4,000 draws, and their predictions in plain NumPy."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special

import workbench as wb
import workbench_models as wm

QUIET = {"seed": 1, "progress": False}
INPUTS = ["age", "dose", "treated"]
CHECKED = 20  # How many rows are checked, where the independent answer is slow.
MISS = 6  # What a missed illness costs, where a needless treatment costs 1.
TRIAGE = wb.losses.table({"treat": {0: 1, 1: 0}, "wait": {0: 0, 1: MISS}})
FAMILIES = {"ill": "logistic", "cost": "linear", "days": "lognormal"}


def people(rows, seed=1):
    """Three inputs, of which ``treated`` was tossed for, and an outcome of each kind."""
    rng = np.random.default_rng(seed)
    age, dose, treated = (
        rng.uniform(-2, 2, rows),
        rng.uniform(-2, 2, rows),
        rng.integers(2, size=rows),
    )
    risk = age + 0.5 * dose - treated - 1
    outcomes = {
        "ill": 1 * (rng.logistic(size=rows) < risk),
        "cost": 20 + 3 * risk + rng.normal(0, 4, rows),
        "days": np.exp(5 - risk / 3 + rng.normal(0, 0.6, rows)),
    }
    return pd.DataFrame({"age": age, "dose": dose, "treated": treated} | outcomes)


def fit_model(outcome, rows):
    model = getattr(wm, FAMILIES[outcome])(f"{outcome} ~ {' + '.join(INPUTS)}")
    return wb.fit({"m": model}, people(rows, seed=0), sampler="laplace", **QUIET)


@cache
def ensemble(outcome):
    return wb.compare(study(outcome), criteria="loo").average()


@cache
def study(outcome):
    return fit_model(outcome, 300)


def draws(fit, name):
    """A parameter, draws × its elements."""
    values = fit.idata["posterior"][name].to_numpy()
    return values.reshape(values.shape[0] * values.shape[1], -1)


@cache
def parameter(outcome, name):
    return draws(study(outcome)["m"], name)


def linear_predictor(outcome, rows):
    """Rows × draws, from a frame or an array of the inputs."""
    x = rows[INPUTS].to_numpy() if isinstance(rows, pd.DataFrame) else rows
    coefficients = parameter(outcome, "coefficient")
    return x @ coefficients[:, 1:].T + coefficients[:, 0]


def risk_of_illness(rows):
    """Each row's probability, in blocks that stay in the cache."""
    x = rows[INPUTS].to_numpy()
    blocks = (linear_predictor("ill", x[at : at + 32]) for at in range(0, len(x), 32))
    return np.concatenate([(1 / (1 + np.exp(-eta))).mean(axis=1) for eta in blocks])


def triage_loss(p):
    """The expected loss of the better action."""
    return np.minimum(1 - p, MISS * p)


def normal_cdf(outcome, rows, values):
    """Rows × values: the predictive cdf of a model that is normal on some scale."""
    sigma = parameter(outcome, "sigma")
    each = (
        special.ndtr((values - eta[:, None]) / sigma) for eta in linear_predictor(outcome, rows)
    )
    return np.array([cdf.mean(axis=0) for cdf in each])

"""How often a decision's figure lies within two of its stated Monte Carlo errors of the truth.

Each run gets fresh draws of one known posterior: independent, from autoregressive chains, or
weighted from another distribution. The truth is the figure from 400,000 evenly spaced quantiles.
Run: python benchmarks/mcse_coverage.py [repeats]
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy import signal, special, stats

import workbench as wb
from workbench.distributions.closed_form import Normal
from workbench.predictive.blocks import ModelComponent, ModelDraws
from workbench.predictive.mixture import mix_predictives

SHAPE = (4, 1000)
TRIAGE = wb.losses.table({"treat": {0: 1, 1: 0}, "wait": {0: 0, 1: 4}})
STEP = wb.losses.custom(lambda a, y: a + 5 * (y > a), actions=[0.0, 1.0])


def chains(rho):
    def draw(rng):
        noise = rng.normal(size=(SHAPE[0], SHAPE[1] + 1))
        start = rho * noise[:, :1]
        return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise[:, 1:], zi=start)[0], None

    return draw


def weighted(shift, rho=0.0):
    def draw(rng):
        z = chains(rho)(rng)[0] + shift
        return z, np.exp(-shift * z)

    return draw


def figures(z, weights):
    """Each figure and its mcse, from draws of a standard normal that are chains × draws."""
    dims = ["chain", "draw"]
    labelled = None if weights is None else xr.DataArray(weights, dims=dims)
    outcomes = wb.Predictive.from_draws(xr.DataArray(z, dims=dims), labelled)
    shares = None if weights is None else (weights / weights.sum()).reshape(-1, 1)

    def posterior(dist):
        component = ModelComponent("m", z.size, lambda _: ModelDraws(dist, shares), ordered=True)
        return wb.Predictive((component,), pd.RangeIndex(1))

    p = special.expit(z.reshape(-1, 1, 1) - 1.5)
    classes = wb.Predictive.from_probabilities(np.concatenate([1 - p, p], axis=-1))
    classes = replace(posterior(classes.block(np.zeros(1, int)).dists[0]), classes=(0, 1))
    means = posterior(Normal(z.reshape(-1, 1), 1))
    other = ModelComponent("b", 1, lambda _: ModelDraws(Normal(1, 2)))
    both = {"a": means, "b": wb.Predictive((other,), means.index)}
    average = mix_predictives(both, {"a": 0.7, "b": 0.3})

    def action(predictive, loss):
        return wb.decide(predictive, loss).table[["action", "action_mcse"]].to_numpy()[0]

    def margin(predictive, loss):
        return wb.decide(predictive, loss).table[["margin", "mcse"]].to_numpy()[0]

    def information(predictive, loss, about):
        found = wb.value_of_information(predictive, loss, about)
        return found.value, found.mcse

    order = wb.losses.newsvendor(under=9, over=1)
    return {
        "outcomes: mean": action(outcomes, wb.losses.squared()),
        "outcomes: 9:1 order": action(outcomes, order),
        "outcomes: margin, custom loss": margin(outcomes, STEP),
        "outcomes: EVPI": information(outcomes, order, "outcome"),
        "classes: margin": margin(classes, TRIAGE),
        "classes: EVPPI": information(classes, TRIAGE, "parameters"),
        "normal: 9:1 order": action(means, order),
        "normal: margin, custom loss": margin(means, STEP),
        "normal: EVPPI": information(means, wb.losses.squared(), "parameters"),
        "average: 9:1 order": action(average, order),
    }


SAMPLERS = {
    "independent": chains(0),
    "ρ 0.3": chains(0.3),
    "ρ 0.9": chains(0.9),
    "ρ 0.98": chains(0.98),
    "ESS 37%": weighted(1),
    "ESS 5%": weighted(1.75),
    "37%, ρ 0.8": weighted(1, 0.8),
}

if __name__ == "__main__":
    repeats, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 400, np.random.default_rng(0)
    grid = stats.norm.ppf((np.arange(400_000) + 0.5) / 400_000)
    truth = {name: value for name, (value, _) in figures(grid[None], None).items()}
    shares = {}
    for sampler, draw in SAMPLERS.items():
        runs = [figures(*draw(rng)) for _ in range(repeats)]
        shares[sampler] = {
            name: np.mean([abs(run[name][0] - value) <= 2 * run[name][1] for run in runs])
            for name, value in truth.items()
        }
    print(pd.DataFrame(shares).round(2).to_string())

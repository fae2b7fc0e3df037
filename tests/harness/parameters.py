"""Priors with their transforms, and the ways that inputs and indexes enter a linear predictor."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms

GROUPS = 4
GRID = np.linspace(-2, 2, 41)

REAL_PRIORS = {
    "normal": lambda name: pm.Normal(name, 0, 0.4),
    "student": lambda name: pm.StudentT(name, nu=7, sigma=0.3),
    "laplace": lambda name: pm.Laplace(name, 0, 0.3),
    "logistic": lambda name: pm.Logistic(name, 0, 0.2),
    "skewed": lambda name: pm.SkewNormal(name, alpha=2, sigma=0.4),
    "uniform": lambda name: pm.Uniform(name, -1, 1),
    "triangular": lambda name: pm.Triangular(name, -1, 1, 0.2),
    "truncated": lambda name: pm.Truncated(name, pm.Logistic.dist(0, 0.3), -1, 1.5),
    "bounded normal": lambda name: pm.TruncatedNormal(name, 0, 0.4, lower=-1),
    "mixture": lambda name: pm.NormalMixture(name, [0.5, 0.5], [0, 0], [0.2, 0.5]),
    "interpolated": lambda name: pm.Interpolated(name, GRID, np.exp(-3 * GRID**2)),
    "interval": lambda name: pm.Normal(name, 0, 0.4, transform=transforms.Interval(-1, 2)),
    "flat with a potential": lambda name: penalised(pm.Flat(name)),
}

POSITIVE_PRIORS = {
    "lognormal": lambda name: pm.LogNormal(name, 0, 0.25),
    "gamma": lambda name: pm.Gamma(name, 16, 16),
    "inverse gamma": lambda name: pm.InverseGamma(name, 17, 16),
    "weibull": lambda name: pm.Weibull(name, 4, 1.1),
    "wald": lambda name: pm.Wald(name, 1, 16),
    "beta": lambda name: 2 * pm.Beta(name, 8, 8),
    "half normal": lambda name: 0.6 + pm.HalfNormal(name, 0.5),
    "half flat": lambda name: 0.6 + penalised(pm.HalfFlat(name)),
    "uniform": lambda name: pm.Uniform(name, 0.5, 1.6),
    "log over a normal": lambda name: pm.Normal(name, 1, 0.25, transform=transforms.log),
    "softplus": lambda name: pm.Gamma(name, 16, 16, default_transform=transforms.log_exp_m1),
}


def penalised(parameter):
    pm.Potential(f"{parameter.name}_penalty", -3 * parameter**2)
    return parameter


def effects(name="u", shape=GROUPS, **options):
    return pm.Normal(name, 0, 0.3, shape=shape, **options)


def correlated_effects():
    spread = pm.LogNormal.dist(-1.3, 0.2)
    factor, *_ = pm.LKJCholeskyCov("factor", n=2, eta=4, sd_dist=spread)
    return pm.Normal("u", shape=(2, 2)) @ factor.T


def steps():
    return pt.concatenate([[0.0], pm.Dirichlet("u", np.full(GROUPS - 1, 4.0)).cumsum()])


def varying_slopes(read):
    own = correlated_effects()[read("h")]
    return own[:, 0] + own[:, 1] * read("z")


def spread():
    return pm.LogNormal("spread", -1.3, 0.3)


def rising():
    return effects(transform=transforms.ordered, initval=np.linspace(-0.3, 0.3, GROUPS))


# ``read(name)`` gives an input: the numbers z, the matrix X, or the group codes g and h.
TERMS = {
    "nothing": lambda read: 0,
    "matrix": lambda read: read("X") @ effects(shape=2),
    "row sums": lambda read: (read("X") * effects(shape=2)).sum(axis=1),
    "matrix columns": lambda read: effects(shape=()) * pt.tanh(read("X")[:, 1]),
    "hinge": lambda read: effects(shape=()) * pt.maximum(read("z"), 0),
    "clipped": lambda read: effects(shape=()) * pt.clip(read("z"), -1, 0.5),
    "switch": lambda read: pt.switch(read("z") > 0, *effects(shape=2)),
    "stacked": lambda read: pt.dot(effects(shape=2), pt.stack([pt.sin(z := read("z")), abs(z)])),
    "deterministic": lambda read: pm.Deterministic("part", effects(shape=()) * read("z")),
    "groups": lambda read: effects()[read("g")],
    "take": lambda read: pt.take(effects(), read("g")),
    "centred": lambda read: pm.Normal("u", 0, spread(), shape=GROUPS)[read("g")],
    "non-centred": lambda read: (spread() * pm.Normal("u", shape=GROUPS))[read("g")],
    "zero-sum": lambda read: pm.ZeroSumNormal("u", 0.3, shape=GROUPS)[read("g")],
    "ordered": lambda read: rising()[read("g")],
    "monotonic": lambda read: steps()[read("g")] - 0.5,
    "reference level": lambda read: pt.zeros(GROUPS)[1:].set(effects(shape=3))[read("g")],
    "one-hot": lambda read: pt.eye(GROUPS)[read("g")] @ effects(),
    "nested": lambda read: effects(shape=2)[pt.constant([0, 1, 1, 0])[read("g")]],
    "two-way": lambda read: effects(shape=(GROUPS, 2))[read("g"), read("h")],
    "crossed": lambda read: effects()[read("g")] + effects("v", 2)[read("h")],
    "correlated": varying_slopes,
    "row effect": lambda read: spread() * pm.Normal("own", shape=read("z").shape),
    "row indicator": lambda read: (
        pm.Bernoulli("own", pm.Beta("share", 5, 5), shape=read("z").shape) - 0.5
    ),
}

# The values of each row's own latent, and their spacing, by which the reference sums it out.
ROW_LATENTS = {"row effect": (np.arange(-4.8, 5, 0.8), 0.8), "row indicator": (np.arange(2), 1)}

"""Hand-written likelihoods: the expected masses are closed forms."""

import re

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special

from workbench.backends.pymc.distribution.checks import dominating_measure, outcome_findings
from workbench.backends.pymc.graph.model_graph import ModelGraph

RNG, N = np.random.default_rng(0), 200
REAL, TIME, COUNT = RNG.normal(2, 1, N), RNG.exponential(2, N), RNG.poisson(2, N) * 1.0
SHARE, ENTRY, WEIGHT = RNG.beta(0.3, 0.3, N), RNG.uniform(0, 3, N), RNG.integers(1, 4, N) * 1.0
ZEROS = TIME * (RNG.random(N) < 0.6)


def graph_of(y, logp, *inputs, **functions):
    """A model whose one parameter is 2 at its initial point."""
    with pm.Model() as model:
        m = pm.LogNormal("m", initval=2.0) * np.ones(N)
        pm.CustomDist("y", m, *inputs, logp=logp, observed=y, **functions)
    return ModelGraph(model)


def warnings_of(graph):
    return [f for f in outcome_findings(graph, graph.start) if f.severity == "warning"]


def normal(y, m, sd=1.0):
    return -0.5 * ((y - m) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def poisson(y, m):
    return y * pt.log(m) - m - pt.gammaln(y + 1)


def normal_draws(m, rng=None, size=None):
    return rng.normal(m, 1, size)


def hurdle(y, m):
    return pt.switch(pt.eq(y, 0), np.log(0.4), np.log(0.6) - pt.log(m) - y / m)


def tobit(y, m):
    return pt.switch(y <= 1.5, pm.logcdf(pm.Normal.dist(m, 1), 1.5), normal(y, m))


DENSITY, MASS, BOTH = "density", "mass", "density with point masses"
SOUND = {
    "normal": (
        DENSITY, REAL, normal,
        {"random": normal_draws, "logcdf": lambda y, m: pm.logcdf(pm.Normal.dist(m, 1), y)},
    ),
    "of whole numbers": (DENSITY, np.round(3 * REAL), lambda y, m: normal(y, 3 * m, 3), {}),
    "narrow": (DENSITY, 1e6 + REAL / 1e3, lambda y, m: normal(y, 1e6 + m / 1e3, 1e-3), {}),
    "heavy": (DENSITY, REAL, lambda y, m: pm.logp(pm.StudentT.dist(0.3, mu=m), y), {}),
    "no stated support": (DENSITY, TIME, lambda y, m: -pt.log(m) - y / m, {}),
    "half normal": (DENSITY, TIME, lambda y, m: np.log(2) + normal(y, 0 * m, 3), {}),
    "infinite ends": (DENSITY, SHARE, lambda y, m: pm.logp(pm.Beta.dist(m / 20, 0.1), y), {}),
    "angle": (
        DENSITY, REAL % (2 * np.pi),
        lambda y, m: pt.cos(y - m) - np.log(2 * np.pi * special.i0(1)), {},
    ),
    "count": (MASS, COUNT, poisson, {}),
    "drawn count": (MASS, COUNT, poisson, {"random": lambda m, rng, size: rng.poisson(m, size)}),
    "large count": (MASS, 1e7 + COUNT, lambda y, m: poisson(y, 5e6 * m), {}),
    "geometric": (MASS, COUNT, lambda y, m: y * pt.log(m / (1 + m)) - pt.log1p(m), {}),
    "zero-inflated": (
        MASS, COUNT, lambda y, m: pm.logp(pm.ZeroInflatedPoisson.dist(0.7, m), y), {},
    ),
    "hurdle": (
        BOTH, ZEROS, hurdle,
        {"random": lambda m, rng, size: rng.exponential(m, size) * (rng.random(size) < 0.6)},
    ),
    "tobit": (
        BOTH, REAL.clip(1.5), tobit,
        {"random": lambda m, rng, size: rng.normal(m, 1, size).clip(1.5)},
    ),
    "series": (DENSITY, REAL, lambda y, m: normal(y, m + 0.5 * pt.roll(y, 1)), {}),
}  # fmt: skip


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_logp_has_its_measure_and_no_warning(name):
    measure, y, logp, functions = SOUND[name]
    graph = graph_of(y, logp, **functions)
    assert (dominating_measure(graph, "y"), warnings_of(graph)) == (measure, [])


def test_late_entry_needs_no_stated_support():
    graph = graph_of(ENTRY + TIME, lambda y, m, entry: -pt.log(m) - (y - entry) / m, ENTRY)
    assert not warnings_of(graph)


ONE_WEIGHT = np.where(np.arange(N) == 77, 2.0, 1.0)
UNSOUND = {
    # The mass is √(2π), and 200 log √(2π) = 184.
    "dropped constant": (REAL, lambda y, m: -0.5 * (y - m) ** 2, [], r"is 2\.51, not 1.*\+184 "),
    # The mass is (2π)^((1 − w) / 2) / √w.
    "weights": (REAL, lambda y, m, w: w * normal(y, m), [WEIGHT], r"0\.0919 to 0\.282"),
    "closed-over weights": (REAL, lambda y, m: WEIGHT * normal(y, m), [], r"0\.0919 to 0\.282"),
    "one weight": (REAL, lambda y, m, w: w * normal(y, m), [ONE_WEIGHT], r"is 0\.282,"),
    "no factorial": (COUNT, lambda y, m: y * pt.log(m) - m, [], "not 1"),
    "half the mass": (COUNT, lambda y, m: poisson(y, m) - np.log(2), [], r"is 0\.5,.*-139 "),
    "no Jacobian": (TIME, lambda y, m: normal(pt.log(y), pt.log(m)), [], "not 1"),
}


@pytest.mark.parametrize("name", UNSOUND)
def test_a_mass_that_is_not_one_is_measured(name):
    y, logp, inputs, message = UNSOUND[name]
    [finding] = warnings_of(graph_of(y, logp, *inputs))
    assert finding.code == "not-a-density"
    assert re.search(message, finding.message), finding.message


@pytest.mark.parametrize(
    ("functions", "source"),
    [
        ({"random": lambda m, rng, size: rng.normal(m, 1.2, size)}, "draws"),
        ({"logcdf": lambda y, m: pm.logcdf(pm.Normal.dist(m, 1.05), y)}, "logcdf"),
    ],
)
def test_draws_or_a_cdf_of_another_distribution(functions, source):
    [finding] = warnings_of(graph_of(REAL, normal, **functions))
    assert finding.code == "density-mismatch" and source in finding.message

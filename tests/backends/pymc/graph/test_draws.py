"""Random draws from a graph. The expected distributions are SciPy's."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import stats

from workbench.backends.pymc.graph.model_graph import rng_inputs
from workbench.backends.pymc.graph.numpy_program import numpy_program
from workbench.core.errors import WorkbenchError
from workbench.programs.points import BatchedRng


def draw(distribution, how, count=2000):
    """Draws of a function of one parameter, which is 1."""
    parameter, rng = pt.dscalar(), np.random.default_rng(0)
    output = distribution(parameter)
    inputs = [parameter, *(rngs := rng_inputs([output]))]
    if how == "one at a time":
        program = numpy_program(inputs, [output])
        return np.array([program(1.0, *[rng] * len(rngs))[0] for _ in range(count)])
    program = numpy_program(inputs, [output], len(inputs), rules=how == "batched")
    return program(np.ones(count), *[BatchedRng(rng, count)] * len(rngs))[0]


def running_total(mean):
    """The sum of five gamma draws, made in a loop. It is Gamma(5 × mean, 1)."""

    def add_one(generator, total):
        generator, wait = pm.Gamma.dist(mean, 1, rng=generator, return_next_rng=True)
        return generator, total + wait

    state = pytensor.shared(np.random.default_rng(1)), pt.constant(0, dtype="float64")
    _, totals = pytensor.scan(add_one, outputs_info=state, n_steps=5, return_updates=False)
    return totals[-1]


HOW = ["one at a time", "batched"]


@pytest.mark.parametrize("how", [*HOW, "by PyTensor"])
def test_a_left_censored_draw_stays_above_its_bound(how):
    draws = draw(lambda mu: pm.Censored.dist(pm.Normal.dist(mu), 1, None), how)
    assert draws.min() == 1
    assert np.mean(draws == 1) == approx(0.5, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("how", HOW)
def test_a_scan_draws_fresh_numbers_that_no_other_draw_shares(how):
    draws = draw(lambda mean: pt.stack([running_total(mean), pm.Gamma.dist(mean, 1)]), how)
    assert stats.kstest(draws[:, 0], stats.gamma(5).cdf).pvalue > 0.01
    assert abs(np.corrcoef(draws.T)[0, 1]) < 0.12


@pytest.mark.parametrize("how", HOW)
def test_draws_by_rejection_follow_the_truncated_distribution(how):
    draws = draw(lambda mu: pm.Truncated.dist(pm.Wald.dist(mu, 2), [0.5, 0.9] * mu, 2), how)
    wald = stats.invgauss(0.5, scale=2)
    for column, lower in zip(draws.T, (0.5, 0.9), strict=True):
        shares = (wald.cdf(column) - wald.cdf(lower)) / (wald.cdf(2) - wald.cdf(lower))
        assert stats.kstest(shares, "uniform").pvalue > 0.01


def test_a_rejection_that_never_ends_says_so():
    with pytest.raises(WorkbenchError, match="no draw within its bounds in 5 tries"):
        draw(lambda mu: pm.Truncated.dist(pm.Wald.dist(mu, 2), 90, max_n_steps=5), "batched")


def test_an_observed_vector_random_walk_can_be_drawn():
    def observed_walk(drift):
        start = pm.MvNormal.dist(np.zeros(2), np.eye(2))
        with pm.Model():
            step = {"mu": drift * np.ones(2), "cov": np.eye(2), "init_dist": start}
            return pm.MvGaussianRandomWalk("y", **step, observed=np.zeros((5, 2)))

    assert draw(observed_walk, "one at a time", 200)[:, -1].mean() == approx(4, abs=0.35)

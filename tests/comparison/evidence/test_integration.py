"""Several modes and tempering, on densities whose integrals are known."""

import numpy as np
import pytest
from numpy_densities import Linear, Toy, normal
from pytest import approx
from scipy import signal, special, stats

from workbench.comparison.evidence.integration import Integrand
from workbench.comparison.evidence.tempering import TemperingPath, run_smc
from workbench.core.findings import Finding
from workbench.numerics.integration.log_integral import LogIntegral

UNIT_MASS = LogIntegral(0.0, 0.0)


def codes(result):
    return {finding.code for finding in result.findings}


def bumps(centres, weights, sd=0.1, names=None):
    """A likelihood of normal bumps under a N(0, 3²) prior, with all chains in the first bump."""
    centres, weights = np.array(centres, float), np.array(weights, float)
    dim = centres.shape[1]

    def likelihood(theta):
        each = normal(theta[:, None], centres, sd).sum(2) + np.log(weights)
        top = each.real.max(1)
        return top + np.log(np.exp(each - top[:, None]).sum(1))

    density = Toy(lambda t: normal(t, 0, 3).sum(1), likelihood, names or list("abcd")[:dim])
    shrink = 9 / (9 + sd**2)
    chains = np.random.default_rng(0).normal(shrink * centres[0], sd * shrink**0.5, (4, 1000, dim))
    truth = special.logsumexp(normal(centres, 0, np.hypot(3, sd)).sum(1), b=weights)
    return Integrand(density, chains, draw=lambda n, rng: rng.normal(0, 3, (n, dim))), truth


@pytest.mark.parametrize("other", [[-2, 1, -1], [-1, -3, 2]], ids=["mirrored", "elsewhere"])
def test_a_missed_mode_is_found_and_tempering_counts_it(other):
    integrand, truth = bumps([[2, 1, 1], other], [1, 1])
    rng = np.random.default_rng(1)
    near = integrand.bridge_estimate(rng)
    assert codes(near) == {"other-modes"}
    whole = integrand.smc_estimate(UNIT_MASS, near, rng)
    assert whole.reliable
    assert abs(whole.value - truth) < 3 * whole.mcse < 0.05


def test_a_minor_mode_is_added_and_widens_the_error():
    integrand, truth = bumps([[2, 1], [-1, -2]], [1, 0.02])
    result = integrand.bridge_estimate(np.random.default_rng(1))
    assert result.reliable
    assert result.value == approx(truth, abs=1e-3)
    assert result.mcse > 0.005


def test_label_switching_is_counted_from_chains_that_keep_one_order():
    orders = [[-2, 1, 3], [-2, 3, 1], [1, -2, 3], [1, 3, -2], [3, 1, -2], [3, -2, 1]]
    integrand, truth = bumps(orders[::-1], np.ones(6), names={"mu": 3})
    result = integrand.bridge_estimate(np.random.default_rng(1))
    assert codes(result) == {"labellings-counted"}
    assert result.value == approx(truth, abs=1e-4)


@pytest.mark.parametrize("code", ["rhat", "low-ess", "divergences", "low-bfmi", "draws-in-doubt"])
def test_label_switching_excuses_poor_mixing_and_nothing_else(code):
    clean, _ = bumps([[-2, 1], [1, -2]], [1, 1], names={"mu": 2})
    chains = np.concatenate([clean.chains[:2], clean.chains[2:, :, ::-1]])
    integrand = Integrand(clean.density, chains, (Finding(code, "error", ""),))
    result = integrand.bridge_estimate(np.random.default_rng(1))
    assert result.reliable == (code in ("rhat", "low-ess")) == (code not in codes(result))


def slow_chains(persistence, seed):
    """Three log-gamma variables, whose density has integral 1, by autocorrelated chains."""
    noise = np.random.default_rng(seed).normal(size=(4, 1500, 3))
    z = signal.lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], noise, axis=1)[:, 500:]
    density = Toy(lambda t: (2 * t - np.exp(t)).sum(1), lambda t: 0 * t.sum(1), list("abc"))
    chains = np.log(special.gammaincinv(2, special.ndtr(z)))
    integrand = Integrand(density, chains, (Finding("rhat", "warning", ""),))
    return integrand.bridge_estimate(np.random.default_rng(seed))


def test_slow_mixing_leaves_the_bridge_within_its_error_until_it_is_severe():
    results = [slow_chains(0.88, seed) for seed in range(8)]
    assert all(codes(result) == {"slow-mixing"} for result in results)
    assert all(abs(result.value) < 2 * result.mcse < 0.06 for result in results)
    assert "evidence-unconverged" in codes(slow_chains(0.99, 0))


def test_tempering_that_misses_the_draws_own_spike_says_so():
    integrand, _ = bumps([[2, 1, 1], [0, 0, 0]], [1, 1])
    higher = LogIntegral(integrand.bridge_estimate(np.random.default_rng(1)).value + 3, 0.01)
    result = integrand.smc_estimate(UNIT_MASS, higher, np.random.default_rng(1))
    assert codes(result) == {"tempering-missed-mode"}


def test_tempering_without_prior_draws_starts_from_a_broad_reference():
    integrand, truth = bumps([[2, 1], [-2, 1]], [1, 1])
    without_prior = Integrand(integrand.density, integrand.chains)
    result = without_prior.smc_estimate(
        UNIT_MASS, LogIntegral(-np.inf, 0.0), np.random.default_rng(1)
    )
    assert abs(result.value - truth) < 3 * result.mcse < 0.05


@pytest.mark.slow
def test_the_error_of_tempering_is_calibrated():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 8)), rng.normal(size=30)
    density = Linear(x, y)
    density.gradients = lambda b: (-b / 4, (y - b @ x.T) @ x)
    path = TemperingPath.from_prior(density, lambda n, rng: rng.normal(0, 2, (n, 8)))
    results = [run_smc(path, np.random.default_rng(seed))[0] for seed in range(40)]
    scores = [(result.value - density.evidence()) / result.mcse for result in results]
    assert stats.ttest_1samp(scores, 0).pvalue > 0.001
    assert 0.6 < np.std(scores) < 1.35

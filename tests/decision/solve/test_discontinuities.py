"""Losses with a step in the outcome, against SciPy's tail probabilities."""

import numpy as np
import pytest
from predictives import from_dist
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.distributions.closed_form import Normal
from workbench.distributions.custom import CustomDistribution
from workbench.distributions.derived import Exponentiated
from workbench.predictive.mixture import mix_predictives

STANDARD = from_dist(Normal(0, 1))


def flood(height):
    """A wall costs 1, and a flood without one 10,000."""
    return wb.losses.custom(
        lambda action, y: np.where(action == "wall", 1, 1e4 * (y > height)), ["wall", "none"]
    )


@pytest.mark.parametrize("height", [3.75, 4.0, 4.3])
def test_a_rare_costly_event_has_its_probability(height):
    chance, loss = stats.norm.sf(height), flood(height)
    assert wb.decide(STANDARD, loss).table.expected_loss[0] == approx(1e4 * chance, rel=1e-3)
    value = wb.value_of_information(STANDARD, loss, "outcome").value
    assert value == approx((1e4 - 1) * chance, rel=1e-3)


def test_steps_are_placed_in_each_model_and_row_and_under_a_risk_measure():
    mu = np.array([[0.0, 0.4]])
    dists = {"normal": Normal(mu, 1), "lognormal": Exponentiated(Normal(mu, 0.5))}
    predictive = mix_predictives(
        {k: from_dist(dist) for k, dist in dists.items()}, dict.fromkeys(dists, 1)
    )
    loss = wb.losses.custom(lambda _, y: 1.0 * (y > 3.3) + 2.0 * (y < -2.2), ["only"])
    above = stats.norm.sf(3.3, mu[0]) + stats.norm.sf(np.log(3.3), mu[0], 0.5)
    expected = above / 2 + stats.norm.cdf(-2.2, mu[0])
    table = wb.decide(predictive, loss, risk=wb.risk.cvar(0.9)).table
    assert table.expected_loss.to_numpy() == approx(expected, rel=1e-4)
    assert table.objective.to_numpy() == approx(10 * expected, rel=1e-4)
    cautious = wb.decide(predictive, loss, risk=wb.risk.worst_case()).table
    assert cautious.expected_loss.to_numpy() == approx(expected, rel=1e-4)


def test_a_deadline_promises_the_loss_of_the_time_that_it_chose():
    late = wb.losses.custom(lambda leave, trip: leave + 100 * (trip > leave), bounds=(0, 9))
    row = wb.decide(STANDARD, late).table.iloc[0]
    assert row.expected_loss == approx(row.action + 100 * stats.norm.sf(row.action), rel=1e-5)


def test_a_rough_density_with_no_cdf_is_simulated_and_says_so():
    def log_density(y, start):
        place = y - start
        return np.where((place > 0) & (place < 8) & (place % 2 < 1), -np.log(4), -np.inf)

    def sample(rng, start):
        return start + 2 * rng.integers(4, size=start.shape) + rng.random(start.shape)

    comb = CustomDistribution("continuous", log_density, None, sample, (np.full((100, 1), 10.0),))
    loss = wb.losses.custom(lambda _, y: y, ["only"])
    decisions = wb.decide(from_dist(comb), loss)
    assert "simulated-outcomes" in [finding.code for finding in decisions.findings]
    # The mean is 13.5, and the sd 2.25.
    assert decisions.table.expected_loss[0] == approx(13.5, abs=3 * 0.225)


def test_uncertainty_about_a_very_rare_event_follows_its_probability_in_each_draw():
    mu = np.random.default_rng(0).normal(0, 0.3, (400, 1))
    loss = wb.losses.custom(lambda a, y: np.where(a == "wall", 1, 1e5 * (y > 4.5)), ["wall", "no"])
    predictive, by_draw = from_dist(Normal(mu, 1)), 1e5 * stats.norm.sf(4.5 - mu)
    row = wb.decide(predictive, loss).table.iloc[0]
    assert row.p_best == approx((by_draw < 1).mean(), abs=0.025)
    assert row.mcse == approx(by_draw.std() / 20, rel=0.05)
    value = wb.value_of_information(predictive, loss, "parameters").value
    assert value == approx(by_draw.mean() - np.minimum(by_draw, 1).mean(), rel=0.04)

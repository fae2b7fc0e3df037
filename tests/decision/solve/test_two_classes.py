"""Many rows of two classes, whose draws are summarised, against NumPy and the general path."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import signal, special

import workbench as wb
from workbench.decision.solve import two_classes
from workbench.distributions.conditional import BinaryDistribution, ClassDistribution
from workbench.predictive import blocks
from workbench.predictive.blocks import ModelComponent, ModelDraws
from workbench.predictive.mixture import mix_predictives

DRAWS, ROWS = 400, 160
_rng = np.random.default_rng(0)
INPUTS = pd.DataFrame({"cost": _rng.uniform(2, 12, ROWS)})
LOSS = wb.losses.table({"treat": {0: 1, 1: 0}, "wait": {0: 0, 1: 3}})
BY_ROW = wb.losses.table(
    {"treat": {0: 2, 1: 0}, "test": {0: 1, 1: 1}, "wait": {0: 0, 1: wb.losses.column("cost")}}
)


def chains(seed, correlation=0.0):
    rng = np.random.default_rng(seed)
    noise = signal.lfilter([1], [1, -correlation], rng.normal(0, 0.3, (ROWS, DRAWS)))
    return special.expit(noise.T + np.linspace(-3, 2, ROWS))


def model(p, weights=None, *, general=False):
    def evaluate(rows):
        dist = BinaryDistribution(p[:, rows])
        dist = ClassDistribution(dist.probabilities) if general else dist
        return ModelDraws(dist, None if weights is None else weights[:, rows])

    folds = np.arange(ROWS) % 3
    component = ModelComponent("m", len(p), evaluate, partition=folds, ordered=True)
    return wb.Predictive((component,), INPUTS.index, (0, 1), inputs=INPUTS)


@pytest.fixture(autouse=True)
def summaries(monkeypatch):
    """Make blocks of ten rows or fewer, and list the summaries that are made of them."""
    for module in (blocks, two_classes):
        monkeypatch.setattr(module, "WIDE_BLOCK_CELLS", 10 * DRAWS)
    made, summary = [], two_classes.DrawSummary
    monkeypatch.setattr(two_classes, "DrawSummary", lambda *x: made.append(x) or summary(*x))
    return made


@pytest.mark.parametrize("size", [1, 1e-12])
def test_every_column_is_as_numpy_gives_it_even_for_rare_events(summaries, size):
    p = size * chains(1)
    loss = wb.losses.table({"treat": {0: 1, 1: 0}, "wait": {0: 0, 1: 3 / size}})
    table, slope = wb.decide(model(p), loss).table, 1 + 3 / size
    treat = p.mean(axis=0) > 1 / slope
    assert summaries
    assert list(table.action == "treat") == list(treat)
    expected = np.minimum(1 - p.mean(axis=0), 3 / size * p.mean(axis=0))
    assert table.expected_loss.to_numpy() == approx(expected, rel=1e-12)
    assert table.p_best.to_numpy() == approx(((p > 1 / slope) == treat).mean(axis=0), abs=0.01)
    # By chance a few independent series seem correlated.
    errors = slope * p.std(axis=0) / DRAWS**0.5
    assert np.isclose(table.mcse, errors, rtol=1e-9, atol=0).mean() > 0.95


def test_draws_that_barely_differ_keep_their_error():
    p = 1 - 1e-9 * chains(2)
    errors = 4 * (1 - p).std(axis=0) / DRAWS**0.5
    assert np.isclose(wb.decide(model(p), LOSS).table.mcse, errors, rtol=1e-6, atol=0).mean() > 0.95


@pytest.mark.parametrize("loss", [LOSS, BY_ROW])
@pytest.mark.parametrize(
    "rules", [{}, {"abstain": 0.6}, {"abstain": 0.6, "capacity": {"treat": 0.2}}]
)
def test_an_average_is_decided_as_by_the_general_path(summaries, loss, rules):
    weights = np.random.default_rng(3).dirichlet(np.ones(DRAWS), ROWS).T
    tables = []
    for general in (True, False):
        assert not summaries
        models = {
            "slow": model(chains(4, 0.8), general=general),
            "weighted": model(chains(5), weights, general=general),
            "sure": model(chains(6)[:1], general=general),
        }
        mixed = mix_predictives(models, {"slow": 0.5, "weighted": 0.3, "sure": 0.2})
        tables.append(wb.decide(mixed, loss, **rules).table)
    assert summaries
    pd.testing.assert_frame_equal(*tables, rtol=1e-9)


def test_p_best_is_that_of_the_action_that_wins_a_tie():
    # The mean is at the threshold, 1/4, but for rounding, which favours waiting.
    p = np.tile([0.1, 0.1, 0.1, 0.7 - 1e-15], (ROWS, DRAWS // 4)).T
    table = wb.decide(model(p), LOSS).table
    assert (set(table.action), set(table.p_best)) == ({"treat"}, {0.25})


def test_an_infinite_cost_takes_the_general_path():
    loss = wb.losses.custom(lambda a, y: np.where(a < y, np.inf, a - y), actions=[0, 1])
    assert set(wb.decide(model(chains(7)), loss).table.action) == {1}

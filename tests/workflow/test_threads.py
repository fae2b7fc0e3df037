"""``decide`` from several threads at once gives just what it gives in one, from the first call."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from threadpoolctl import threadpool_info

import workbench as wb
import workbench_models as wm

_rng = np.random.default_rng(0)
TRAIN = pd.DataFrame({"x": _rng.normal(5, 2, 60), "g": _rng.choice(list("abcd"), 60)})
TRAIN = TRAIN.assign(y=(TRAIN.x + _rng.normal(0, 2, 60) > 5) * 1).set_axis(_rng.permutation(60))
NEW = pd.DataFrame({"x": _rng.normal(5, 2, 9000), "g": _rng.choice(list("abcdz"), 9000)})
# Single rows, new groups, training rows, and a batch that takes threads of its own.
BATCHES = [NEW[:1], NEW[1:2], NEW[:40], TRAIN[:30], TRAIN[20:], NEW]
LOSS = wb.losses.table({"treat": {0: 1, 1: 0}, "wait": {0: 0, 1: 3}})
SCALER = {}


def with_data(frame):
    with pm.Model() as model:
        x = pm.Data("x", (frame.x.to_numpy() - 5) / 2)
        pm.Bernoulli("y", logit_p=pm.Normal("b") * x, observed=frame.y.to_numpy())
    return model


def with_arrays(frame):
    SCALER["mean"] = frame.x.mean()
    with pm.Model() as model:
        x = frame.x.to_numpy() - SCALER["mean"]
        pm.Bernoulli("y", logit_p=pm.Normal("b") * x, observed=frame.y.to_numpy())
    return model


@pytest.fixture(scope="module")
def policy():
    models = {"data": with_data, "arrays": with_arrays, "groups": wm.logistic("y ~ x + (1 | g)")}
    study = wb.fit(models, TRAIN, sampler="laplace", draws=256, chains=1, seed=1, progress=False)
    comparison = wb.compare(study, criteria="loo", validation=wb.cv.loo(repair=False))
    average = comparison.average(dict.fromkeys(models, 1 / 3))
    return average.policy(LOSS, abstain=0.6, capacity={"treat": 0.5})


def shared_state():
    return list(warnings.filters), np.geterr(), [x["num_threads"] for x in threadpool_info()]


def assert_threads_agree(policy):
    start, interval, before = Barrier(len(BATCHES)), sys.getswitchinterval(), shared_state()

    def decide(rows):
        start.wait()
        return policy.decide(rows)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(BATCHES)) as pool:
            together = list(pool.map(decide, BATCHES))
    finally:
        sys.setswitchinterval(interval)
    assert shared_state() == before
    assert SCALER["mean"] == TRAIN.x.mean()
    for found, alone in zip(together, map(policy.decide, BATCHES), strict=True):
        pd.testing.assert_frame_equal(found.table, alone.table, check_exact=True)
        assert (found.findings, found.predictive.origin) == (
            alone.findings,
            alone.predictive.origin,
        )


@pytest.mark.slow
def test_a_fresh_policy(policy):
    assert_threads_agree(policy)


@pytest.mark.slow
def test_a_policy_that_was_just_loaded(policy, tmp_path):
    policy.save(tmp_path / "policy.nc")
    assert_threads_agree(wb.load(tmp_path / "policy.nc"))


def test_tables_share_nothing_that_a_caller_could_change():
    predictive = wb.Predictive.from_probabilities([[0.9, 0.1]])
    first, second = (wb.decide(predictive, LOSS) for _ in range(2))
    first.table.columns.name = "mine"
    first.table.loc[0, ["action", "expected_loss"]] = "treat", 9.0
    assert (second.table.columns.name, second.table.action[0]) == (None, "wait")
    pd.testing.assert_frame_equal(first.solution.table(), second.table)

"""A copy must give the very numbers of its original, which other tests check."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from operator import methodcaller

import clinic
import cloudpickle
import joblib
import model_kinds as kinds
import numpy as np
import pymc as pm
import pytest
from clinic import TEST, TRIAGE
from pandas.testing import assert_frame_equal
from sklearn.linear_model import BayesianRidge
from small_models import ROWS

import workbench as wb
import workbench_models as wm
from workbench.decision.losses.risk_measures import NEUTRAL

QUICK = {"sampler": "laplace", "draws": 100, "chains": 2, "seed": 1, "progress": False}
NEW = ROWS.head(4).assign(x=[0.1, -0.4, 0.9, 0.3])
SQUARED = wb.losses.custom(lambda action, y: (action - y) ** 2, bounds=(-9, 9))


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


@cache
def study():
    ridge = wb.Candidate(BayesianRidge(), target="y", inputs=["x"])
    with ThreadPoolExecutor(1) as pool:
        return wb.fit({"line": wm.linear("y ~ x"), "ridge": ridge}, ROWS, executor=pool, **QUICK)


def compare(fits):
    return wb.compare({"ridge": fits["ridge"]}, criteria="loo", validation=wb.cv.kfold(2))


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_a_policy_decides_alike_and_use_adds_nothing_to_its_pickle(duplicate):
    policy = clinic.comparison().average().policy(TRIAGE, abstain=0.5, capacity={"treat": 0.5})
    twin, size = duplicate(policy), len(pickle.dumps(policy))
    assert_frame_equal(twin.decide(TEST[:20]).table, policy.decide(TEST[:20]).table)
    assert twin.assess().loss == policy.assess().loss and repr(twin) == repr(policy)
    assert len(pickle.dumps(policy)) < 1.05 * size
    assert twin.rules.risk is NEUTRAL and copy.copy(policy).ensemble is policy.ensemble
    assert twin.ensemble.models["cell"] is twin.ensemble.compared.models["cell"]


def test_a_restored_study_is_compared_and_saved_without_its_executor(tmp_path):
    joblib.dump(study(), tmp_path / "study")
    twin = joblib.load(tmp_path / "study")
    assert twin.contents.settings.executor is None
    assert_frame_equal(compare(twin).table, compare(study()).table)
    policy = wb.compare({"line": twin["line"]}, criteria="loo").average().policy(SQUARED)
    policy.save(tmp_path / "policy.nc")
    loaded = pickled(wb.load(tmp_path / "policy.nc", loss=SQUARED))
    assert_frame_equal(loaded.decide(NEW).table, policy.decide(NEW).table)


def test_predictives_and_decisions_stay_lazy_and_usable():
    decisions = wb.decide(study()["line"].predict(NEW), SQUARED)
    twin = pickled(decisions)
    assert twin.predictive.draws(5, seed=1).equals(decisions.predictive.draws(5, seed=1))
    assert twin.assess(NEW.y).loss == decisions.assess(NEW.y).loss


@pytest.mark.slow
def test_a_copy_of_a_policy_belongs_to_its_comparison(tmp_path):
    comparison = compare(study())
    comparison.report(tmp_path / "a.html", policy=pickled(comparison.average().policy(SQUARED)))


def test_what_cannot_be_pickled_is_named_and_can_still_be_copied():
    pending, lock = (x for x in range(3)), threading.Lock()
    loss = wb.losses.custom(lambda a, y: (pending, abs(a - y))[1], bounds=(0, 1))
    with pytest.raises(wb.WorkbenchError, match=r"CustomLoss can't be pickled.*generator"):
        pickle.dumps(loss)
    assert copy.deepcopy(loss).function is loss.function
    with lock:
        assert not pickled(replace(loss, function=lambda: lock.locked())).function()


def test_a_pickle_of_another_version_is_refused(monkeypatch):
    old = pickle.dumps(TRIAGE)
    monkeypatch.setattr(sys.modules["workbench"], "__version__", "99")
    with pytest.raises(wb.WorkbenchError, match=r"pickled under.*use its save"):
        pickle.loads(old)


def long_sum(rows):
    with pm.Model() as model:
        mean, term = pm.Normal("a"), pm.Normal("b") * pm.Data("x", rows.x)
        for _ in range(300):
            mean = mean + term / 300
        pm.Normal("y", mean, observed=rows.y)
    return model


def custom_density(rows):
    with pm.Model() as model:
        mean = pm.Normal("b") * pm.Data("x", rows.x)
        functions = {"logp": kinds._normal_logp, "random": kinds._normal_draws}
        pm.CustomDist("y", mean, 1.0, **functions, observed=rows.y)
    return model


def plain_arrays(rows):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * (rows.x - rows.x.mean()).values, observed=rows.y.values)
    return model


def process(rows):
    with pm.Model() as model:
        prior = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, ls=pm.Gamma("length", 4, 4)))
        prior.marginal_likelihood("y", rows[["x"]].values, rows.y.values, sigma=1.0)
    return model


def series(rows):
    with pm.Model() as model:
        pm.AR("y", pm.Normal("rho", 0, 0.3), init_dist=pm.Normal.dist(), observed=rows.y.values)
    return model


def trees(rows):
    import pymc_bart

    with pm.Model() as model:
        mean = pymc_bart.BART("mean", pm.Data("x", rows[["x"]].values), rows.y.values, m=5)
        pm.Normal("y", mean, observed=rows.y)
    return model


@pytest.mark.slow
@pytest.mark.longest
def test_every_kind_of_model_predicts_alike_in_a_new_process():
    import bambi

    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # As a script's functions go.
    models = {f.__name__: f for f in (long_sum, custom_density, plain_arrays, process, series)}
    fits = {
        **study(),
        **wb.fit(models | {"bambi": bambi.Model("y ~ scale(x)", ROWS)}, ROWS, **QUICK),
        **wb.fit({"trees": trees}, ROWS, draws=50, tune=20, chains=2, seed=1, progress=False),
    }
    assert len(fits) == 9
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for name, fit in fits.items():
            predict = (
                methodcaller("forecast", 3) if name == "series" else methodcaller("predict", NEW)
            )
            there, here = pool.submit(predict, fit).result(), predict(fit)
            assert there.mean().equals(here.mean()), name
            draws = pool.submit(methodcaller("draws", 5, seed=1), here).result()
            assert draws.equals(here.draws(5, seed=1)), name


@pytest.mark.slow
@pytest.mark.longest
def test_joblib_takes_selections_and_subsets():
    results = [wb.select(study()["line"]), wb.subsets("y ~ x + spare", ROWS)]
    found = joblib.Parallel(2)(joblib.delayed(x.predict)(NEW) for x in results)
    np.testing.assert_array_equal(
        [x.mean() for x in found], [x.predict(NEW).mean() for x in results]
    )


@pytest.mark.slow
def test_a_loaded_policy_is_unpickled_without_pymc(tmp_path):
    policy = (
        wb.compare({"line": study()["line"]}, criteria="loo").average().policy(wb.losses.squared())
    )
    policy.save(tmp_path / "policy.nc")
    loaded = wb.load(tmp_path / "policy.nc")
    action = loaded.decide(NEW).table.action.sum()
    code = (
        "import pickle, sys; policy, new = pickle.load(sys.stdin.buffer); "
        "print(policy.decide(new).table.action.sum(), {'pytensor', 'numba'} & set(sys.modules))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps((loaded, NEW))
    )
    assert printed.decode().strip() == f"{action} set()"

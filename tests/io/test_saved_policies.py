import h5py
import numpy as np
import pandas as pd
import pytest
from small_models import QUICK, ROWS, line

import workbench as wb
import workbench_models as wm
from workbench.backends.pymc.model import SamplingJob
from workbench.parallel.settings import RunSettings

_rng = np.random.default_rng(2)
PATIENTS = pd.DataFrame(
    {"dose": _rng.uniform(1, 9, 80), "ward": _rng.choice(list("abcd"), 80)},
    [f"patient-{i}" for i in range(80)],
)
PATIENTS["ill"] = np.where(_rng.logistic(size=80) < PATIENTS["dose"] - 6, "yes", "no")
NEW = pd.DataFrame({"dose": [2, 4, 5, 6, 30], "ward": ["a", "b", "unseen", "c", "d"]})
LOSS = wb.losses.table({"treat": {"no": 1, "yes": 0}, "wait": {"no": 0, "yes": 3}})


def averaged(models, data, weights):
    study = wb.fit(models, data, seed=1, **QUICK)
    return wb.compare(study, criteria="loo", validation=wb.cv.loo(repair=False)).average(weights)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    models = {
        "wards": wm.logistic("ill ~ dose + (1 | ward)"),
        "idle": wm.logistic("ill ~ dose"),
        "curve": wm.logistic("ill ~ poly(dose, 2)"),
    }
    ensemble = averaged(models, PATIENTS, {"wards": 0.7, "curve": 0.3})
    policy = ensemble.policy(LOSS, abstain=0.4, capacity={"abstain": 0.3}, abstain_outside=True)
    policy.save(path := tmp_path_factory.mktemp("policy") / "policy.nc")
    return policy, path


def assert_decides_alike(loaded, policy, new):
    ours, theirs = loaded.decide(new), policy.decide(new)
    pd.testing.assert_frame_equal(ours.table, theirs.table, rtol=1e-12)
    assert ours.findings == theirs.findings


def test_a_loaded_policy_decides_alike_without_sampling(saved, monkeypatch, tmp_path):
    monkeypatch.delattr(SamplingJob, "run")
    policy, loaded = saved[0], wb.load(saved[1])
    assert_decides_alike(loaded, policy, NEW)
    assert list(loaded.ensemble.predict(NEW).outside) == [False] * 4 + [True]
    assert loaded.ensemble.weights.to_dict() == {"wards": 0.7, "curve": 0.3}
    assert repr(loaded.assess()) == repr(policy.assess()) and "curve" in repr(loaded)
    shifted = [
        p.ensemble.predict(NEW).with_prevalence({"yes": 0.02, "no": 0.98}) for p in (loaded, policy)
    ]
    pd.testing.assert_frame_equal(*(predictive.probabilities for predictive in shifted))
    loaded.save(tmp_path / "again.nc")
    assert_decides_alike(wb.load(tmp_path / "again.nc"), policy, NEW)


def test_the_file_holds_no_rows_and_no_idle_model(saved):
    content = saved[1].read_bytes()
    assert not any(dose.tobytes() in content for dose in PATIENTS["dose"].to_numpy())
    assert sum(str(dose).encode() in content for dose in PATIENTS["dose"]) == 2  # Its range.
    with h5py.File(saved[1]) as file:
        assert set(file["models"]) == {"wards", "curve"} and "tables" not in file


def test_made_up_rows_never_pass_for_training_rows(saved):
    loaded = wb.load(saved[1])
    fit = wb.Fit(fitted=loaded.ensemble.models["curve"], settings=RunSettings())
    for score in (
        wb.loo,
        wb.waic,
        wb.evidence,
        wb.predictive_check,
        lambda fit: wb.compare({"m": fit}),
    ):
        with pytest.raises(wb.WorkbenchError, match="no training rows"):
            score(fit)
    with pytest.raises(wb.WorkbenchError, match="training rows"):
        loaded.assess(batch=5)
    assert set(fit.idata.children) == {"posterior", "sample_stats"} and "rows" not in repr(fit)


def test_the_real_training_rows_are_known_again(saved):
    policy, loaded = saved[0], wb.load(saved[1])
    assert loaded.ensemble.predict(PATIENTS[::-1]).origin == "training"
    assert loaded.ensemble.predict(PATIENTS.assign(dose=3.0)).origin == "new"
    assert repr(loaded.assess(PATIENTS)) == repr(policy.assess(PATIENTS))


@pytest.fixture(scope="module")
def lines():
    return averaged({"mine": line, "idle": line(sd=0.3)}, ROWS, {"mine": 1})


def test_python_models_that_are_handed_back_are_checked(lines, tmp_path):
    policy, path = lines.policy(wb.losses.pinball(0.8)), tmp_path / "p.nc"
    policy.save(path)
    assert not any(x.tobytes() in path.read_bytes() for x in ROWS.to_numpy().ravel())
    with pytest.raises(wb.WorkbenchError, match="data=<the training data>"):
        wb.load(path, models={"mine": line})
    with pytest.raises(wb.WorkbenchError, match=r"'mine'.*not the model that was saved"):
        wb.load(path, models={"mine": line}, data=ROWS[1:])
    for handed in (
        {"models": {"mine": line, "idle": 0}, "data": ROWS},
        {"models": {"mine": line()}},
        {},
    ):
        assert_decides_alike(wb.load(path, **handed), policy, ROWS[:4] * 3)


def test_python_losses_and_utilities_are_handed_back(lines, tmp_path):
    loss = wb.losses.custom(lambda action, y: abs(action - y), actions=[0, 1, 2])
    risk, path = wb.risk.utility(lambda gain: -np.exp(-gain / 4)), tmp_path / "p.nc"
    (policy := lines.policy(loss, risk=risk)).save(path)
    handed = {"models": {"mine": line()}, "loss": loss, "risk": risk}
    assert_decides_alike(wb.load(path, **handed), policy, ROWS[:4])
    other = wb.losses.custom(lambda action, y: (action - y) ** 2, actions=[0, 1, 2])
    for change, message in [
        ({"loss": None}, "loss=wb.losses.custom"),
        ({"risk": None}, "risk=wb.risk.utility"),
        ({"loss": other}, "doesn't behave"),
        ({"risk": wb.risk.utility(lambda gain: gain)}, "doesn't behave"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=rf"p\.nc.*{message}"):
            wb.load(path, **handed | change)


def test_columns_are_read_as_in_training_without_the_frame(lines, tmp_path):
    def saved_and_loaded(frame):
        model = line()
        policy = averaged({"m": model}, frame, {"m": 1}).policy(wb.losses.squared())
        policy.save(tmp_path / "p.nc")
        wb.load(tmp_path / "p.nc", models={"m": model}).save(tmp_path / "p.nc")
        return wb.load(tmp_path / "p.nc", models={"m": model}), policy

    renamed = ROWS.rename(columns={"x": "width"})
    assert_decides_alike(*saved_and_loaded(renamed), renamed[:4])
    raw = ROWS.assign(x=ROWS["x"] * 10 + 50)
    loaded, policy = saved_and_loaded(raw)
    assert_decides_alike(loaded, policy, raw[:4])
    actions = [loaded.decide(new).table.action for new in (raw, {"x": ROWS["x"]})]
    pd.testing.assert_series_equal(*actions)
    with pytest.raises(wb.WorkbenchError, match="wrong scale"):
        saved_and_loaded(ROWS.assign(x=np.sin(9 * ROWS["x"])))[0].decide(ROWS)

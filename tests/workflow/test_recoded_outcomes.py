"""A model that prepares its own frame must score as if it had been handed the prepared one."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from model_kinds import with_any_draws
from pytest import approx
from scipy import special, stats

import workbench as wb

_rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"store": _rng.integers(1, 5, 150), "price": _rng.lognormal(2, 0.5, 150)})
ROWS["y"] = _rng.binomial(1, ROWS.store / 6)
ROWS["remark"] = np.where(_rng.random(150) < 0.1, None, "fine")
TRAIN, TEST = ROWS[:100], ROWS[100:]
CODES = {3: 0, 1: 1, 4: 2, 2: 3}


def prepared(rows):
    return rows.assign(store=rows.store.map(CODES), price=np.log(rows.price) - 2, y=1 - rows.y)


def plain(rows):
    with pm.Model() as model:
        level = pm.Normal("level", shape=4)[pm.Data("store", rows.store)]
        logit = level + pm.Normal("slope") * pm.Data("price", rows.price)
        pm.Bernoulli("y", logit_p=logit, observed=rows.y)
    return model


def prepares(rows):
    return plain(prepared(rows.dropna().sort_values("price")))


def policy_of(model, rows):
    study = wb.fit({"m": model}, rows, sampler="laplace", draws=300, seed=1, progress=False)
    return study, wb.compare(study, criteria="loo").average().policy(wb.losses.zero_one())


@pytest.fixture(scope="module")
def fitted():
    reference = policy_of(plain, prepared(TRAIN.dropna().sort_values("price")))[1]
    return *policy_of(prepares, TRAIN), reference.assess(prepared(TEST)).loss


def test_test_rows_are_recoded_as_the_training_rows_were(fitted):
    _, policy, loss = fitted
    decisions = policy.decide(TEST)
    assert policy.assess(TEST).loss == decisions.assess().loss == approx(loss)
    assert policy.assess(TEST, 1 - TEST.y).loss == approx(loss)
    assert "outcome-recoded" in [finding.code for finding in decisions.findings]
    for ambiguous in (lambda: policy.assess(TEST, "y"), lambda: decisions.assess(TEST.y)):
        with pytest.raises(wb.WorkbenchError, match="could be either"):
            ambiguous()


def test_held_out_rows_take_the_training_column(fitted):
    held_out = wb.loo(fitted[0]["m"]).held_out()
    y = TRAIN.y[held_out.index]
    chances = held_out.probabilities.to_numpy()[np.arange(len(y)), 1 - y]
    assert held_out.log_density(y).to_numpy() == approx(np.log(chances))


def rescaled_fit(column, recode):
    with pm.Model() as model:
        pm.Normal("price", pm.Normal("mean"), 1, observed=recode(column[:100]))
    return with_any_draws(model, frame=column[:100].to_frame())


@pytest.mark.parametrize(
    ("column", "recode"),
    [(ROWS.price, lambda y: (y - 30) / 4), (ROWS.price / 500, special.logit)],
    ids=["linear", "logit"],
)
def test_a_density_takes_the_column_on_either_scale(column, recode):
    """Against SciPy's normal distribution."""
    fit, raw = rescaled_fit(column, recode), column[100:]
    normal, own = stats.norm(fit.sample.theta), recode(raw)
    for rows in (raw.to_frame(), own.to_frame(), TEST[["store"]]):
        predictive = fit.predict(rows)
        for y in (rows.get("price", raw), own, own.to_numpy()):
            assert np.exp(predictive.log_density(y).to_numpy()) == approx(normal.pdf(own).mean(0))
            assert predictive.cdf(y).to_numpy() == approx(normal.cdf(own).mean(0))
    assert list(fit.predict(own.to_frame()).true_outcomes(None)) == list(own)
    single = fit.predict(raw.to_frame()).true_outcomes(raw.to_numpy("float32"))
    assert list(single) == approx(list(own), abs=1e-5)
    with pytest.raises(wb.WorkbenchError, match="look like the column's"):
        predictive.log_density(raw.to_numpy())


def test_a_column_whose_recoding_is_unknown_is_refused():
    predictive = rescaled_fit(ROWS.price, lambda y: np.log(y + 0.5)).predict(TEST)
    with pytest.raises(wb.WorkbenchError, match="look like the column's"):
        wb.evaluate(predictive, TEST.price)
    assert np.isfinite(predictive.log_density(np.log(TEST.price + 0.5))).all()


@pytest.mark.slow
def test_recodings_survive_saving(fitted, tmp_path):
    study, policy, loss = fitted
    policy.save(path := tmp_path / "policy.nc")
    assert not any(str(price).encode() in path.read_bytes() for price in TRAIN.price)
    for handed in ({"models": {"m": prepares}, "data": TRAIN}, {"models": {"m": prepares(TRAIN)}}):
        wb.load(path, **handed).save(again := tmp_path / "again.nc")
        assert wb.load(again, **handed).assess(TEST).loss == approx(loss)
    study.save(path := tmp_path / "study.nc")
    loaded = wb.load(path, models={"m": prepares})["m"].predict(TEST)
    pd.testing.assert_frame_equal(loaded.probabilities, study["m"].predict(TEST).probabilities)
    assert list(loaded.true_outcomes(None)) == list(1 - TEST.y)

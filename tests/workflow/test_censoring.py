"""Censored outcomes. The truth is the simulated time, and SciPy's distributions."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import stats

import workbench as wb

QUICK = {"sampler": "laplace", "seed": 1, "progress": False, "draws": 100, "chains": 2}
HORIZON = 10
LOSS = wb.losses.custom(lambda a, y: np.where(a == "wait", y < HORIZON, 0.4), ["treat", "wait"])
NEW = pd.DataFrame({"x": [0.0]})


def patients(size, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1.5, 1.5, size)
    time, stop = rng.lognormal(2.4 - 0.6 * x, 0.45), rng.triangular(3, 14, 24, size)
    died = time < stop
    columns = {"x": x, "y": time.clip(max=stop), "died": died, "stop": stop}
    return pd.DataFrame(columns).assign(upper=np.where(died, np.inf, stop)), time


(TRAIN, TIME), (TEST, TEST_TIME) = patients(300, 0), patients(300, 1)


def switching(to_survival):
    def logp(y, mu, sigma, given):
        time = pm.LogNormal.dist(mu, sigma)
        return pt.switch(to_survival(y, given), pt.log1mexp(pm.logcdf(time, y)), pm.logp(time, y))

    return {"logp": logp, "random": lambda mu, sigma, _, rng, size: rng.lognormal(mu, sigma, size)}


def censored(bound):
    return lambda d, *p: pm.Censored("y", pm.LogNormal.dist(*p), None, bound(d), observed=d.y)


FORMS = {
    "data": censored(lambda d: pm.Data("upper", d.upper)),
    "large number": censored(lambda d: np.where(d.died, 1e6, d.y)),
    "a step above": censored(lambda d: d.y.to_numpy() + d.died.to_numpy()),
    "switch": censored(lambda d: pt.switch(pm.Data("died", d.died), np.inf, pm.Data("t", d.y))),
    "status": lambda d, *p: pm.CustomDist(
        "y", *p, pm.Data("lost", 1 - d.died), observed=d.y, **switching(lambda _, lost: lost)
    ),
    "custom bound": lambda d, *p: pm.CustomDist(
        "y", *p, d.upper.to_numpy(), observed=d.y, **switching(lambda y, upper: y >= upper)
    ),
    "known": censored(lambda d: pm.Data("stop", d.stop)),
}


def builder(form):
    def build(data):
        with pm.Model() as model:
            mu = pm.Data("x", data.x) * pm.Normal("b", 0, 2) + pm.Normal("a", 2, 2)
            FORMS[form](data, mu, pm.HalfNormal("sigma"))
        return model

    return build


@cache
def study(form="data"):
    return wb.fit({"m": builder(form)}, TRAIN, **QUICK)


@cache
def comparison(form="data"):
    return wb.compare(study(form), criteria="loo", progress=False)


def policy(form="data", loss=LOSS):
    return comparison(form).average().policy(loss)


def warnings_of(result):
    return {f.code for f in result.findings if f.severity != "note"} - {"extrapolation", "low-ess"}


@pytest.mark.parametrize("form", [form for form in FORMS if form != "known"])
def test_no_prediction_sees_a_bound_from_the_outcome(form):
    fit, loo = study(form)["m"], comparison(form).score("m")
    draws = fit.idata.posterior
    a, b, sigma = (draws[name].to_numpy().reshape(-1, 1) for name in ("a", "b", "sigma"))
    assert fit.predict(NEW).cdf(25).item() == approx(stats.norm.cdf(np.log(25), a, sigma).mean())
    in_sample = stats.norm.cdf(np.log(16), a + b * TRAIN.x[:20].to_numpy(), sigma).mean(axis=0)
    assert loo.held_out().select(range(20)).cdf(16).to_numpy() == approx(in_sample, abs=0.03)
    assert loo.elpd == approx(comparison().score("m").elpd, abs=0.5)
    assert not warnings_of(loo) and not warnings_of(fit.predict(TEST))


def test_assess_finds_the_uncensored_cost():
    held_out = wb.decide(comparison().score("m").held_out(), LOSS)
    on_test = policy().decide(TEST).assess(TEST_TIME)
    pairs = [
        (policy().assess(), held_out.assess(TIME)),
        (policy().assess(TEST[["x", "y", "died"]]), on_test),
        (policy().assess(TEST[["x", "y", "stop"]]), on_test),
    ]
    for found, truth in pairs:
        assert found.loss == approx(truth.loss, abs=1.5 * found.se) and not warnings_of(found)
    table = comparison().by_loss(LOSS).table
    assert table.loss["m"] == approx(policy().assess().loss)
    assert table.loss["baseline"] == approx(min(0.4, (TIME < HORIZON).mean()), abs=0.03)


def test_an_interval_stays_among_the_possible_losses():
    loss = wb.losses.custom(lambda _, y: 1.0 * (y < 3), ["wait"])
    rows = TEST[TEST.x > 1]
    low, high = wb.decide(study()["m"].predict(rows), loss).assess(rows.y).interval
    assert 0 <= low < high <= 1


def test_one_action_for_all_costs_the_kaplan_meier_estimate():
    loss = wb.losses.custom(lambda _, y: 1.0 * (y < HORIZON), ["wait"])
    flat = study()["m"].predict(TEST.assign(x=0.0))
    curve = stats.ecdf(stats.CensoredData.right_censored(TEST.y, ~TEST.died))
    assert wb.decide(flat, loss).assess(TEST.y).loss == approx(
        curve.cdf.evaluate(HORIZON), abs=2e-3
    )


@pytest.mark.slow
def test_k_fold_predictions_are_uncensored_too():
    folds = wb.compare(study(), criteria="loo", validation=wb.cv.kfold(3), progress=False)
    assert (folds.score("m").held_out().cdf(TRAIN.y) < 1).all()


def test_a_loss_that_outlasts_follow_up_is_refused():
    with pytest.raises(wb.WorkbenchError, match=r"censored in \d+ rows.*np\.minimum\(y, horizon"):
        policy(loss=wb.losses.absolute()).assess()


def test_rows_that_do_not_say_which_are_censored():
    assert "censoring-ignored" in warnings_of(policy().assess(TEST[["x", "y"]][:20]))


@pytest.mark.slow
def test_a_certificate_counts_hidden_rows_as_errors():
    found, truth = (policy().certify(TEST, y, error=0.3) for y in (None, TEST_TIME))
    assert "censored-as-errors" in warnings_of(found)
    assert (found.table.errors >= truth.table.errors).all()


def test_scores_of_errors_give_way_to_those_of_times():
    scores = wb.evaluate(comparison().score("m").held_out())
    assert -scores.table.value["log_score"] * 300 == approx(comparison().score("m").elpd, abs=0.1)
    assert np.isnan(scores.table.value["mse"]) and not warnings_of(scores)
    truth = (scores.survival.horizon >= TIME).mean()
    assert scores.table.value["observed_risk"] == approx(truth, abs=0.02)
    assert stats.kstest(scores.regression.pit, "uniform").pvalue > 0.05
    assert scores.plot().patches and "log_score" in str(scores)


@pytest.mark.slow
def test_replications_are_censored_as_the_data_were():
    assert wb.predictive_check(study()["m"]).table.p.between(0.05, 0.95).all()


def test_a_limit_known_beforehand_is_part_of_the_outcome():
    assert study("known")["m"].predict(NEW.assign(stop=7.0)).quantile(0.9).item() == 7
    some = comparison("known").score("m").held_out().select(range(20))
    assert "censoring-ignored" in warnings_of(wb.decide(some, LOSS).assess())


@pytest.mark.slow
def test_a_saved_policy_allows_for_censoring(tmp_path):
    policy().save(tmp_path / "policy.nc")
    loaded = wb.load(tmp_path / "policy.nc", models={"m": builder("data")}, data=TRAIN, loss=LOSS)
    assert loaded.assess(TEST).loss == approx(policy().assess(TEST).loss)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["left", "log", "count"])
def test_other_kinds_of_censoring(kind):
    rng, x, stop = np.random.default_rng(2), TEST.x.to_numpy(), TEST.stop.to_numpy()
    truth = {"left": -TEST_TIME, "count": rng.poisson(np.exp(2.4 - 0.3 * x))}.get(kind, TEST_TIME)
    side, stop = -1 if kind == "left" else 1, np.ceil(stop) if kind == "count" else stop
    y = side * np.minimum(side * truth, stop)
    bound = np.where(side * truth >= stop, y, side * np.inf)
    with pm.Model() as model:
        mu = pm.Data("x", x) * pm.Normal("b", 0, 5) + pm.Normal("a", 0, 10)
        if kind == "count":
            pm.Censored("y", pm.Poisson.dist(pt.exp(mu)), None, bound, observed=y)
        elif kind == "left":
            pm.Censored("y", pm.Normal.dist(mu, pm.HalfNormal("s", 5)), bound, None, observed=y)
        else:
            base = pm.Normal.dist(mu, pm.HalfNormal("s"))
            pm.Censored("y", base, None, np.log(bound), observed=np.log(y))
    candidate = wb.Candidate(model, transform="log" if kind == "log" else None)
    held_out = wb.loo(wb.fit({"m": candidate}, **QUICK)["m"], progress=False).held_out()
    loss = wb.losses.custom(lambda _, y: 1.0 * (side * y < HORIZON), ["wait"])
    assert wb.decide(held_out, loss).assess().loss == approx(
        (side * truth < HORIZON).mean(), abs=0.03
    )

"""Trials, events and a scale's inputs reach new rows, saved files and the command line.

Expected values are SciPy's distributions, averaged over the fit's own draws.
"""

import shlex

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import workbench as wb
import workbench_models as wm
from workbench.cli import main

NEW = pd.DataFrame({"x": [-1.0, 0.0, 1.0], "z": [0.5, 0.0, -0.5], "n": [0, 7, 9000]})


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x, z, end = rng.normal(size=200), rng.normal(size=200), rng.uniform(0.5, 3, 200)
    life, n = np.exp(x / 2) * rng.weibull(np.exp(z / 3)), rng.integers(0, 40, 200)
    wins = rng.binomial(n, rng.beta(8 * special.expit(x), 8 * special.expit(-x)))
    columns = {"time": life.clip(max=end), "seen": life < end, "life": life, "n": n, "wins": wins}
    return pd.DataFrame({"x": x, "z": z, **columns})


def fit(recipe, rows):
    return wb.fit({"m": recipe}, rows, sampler="laplace", draws=200, seed=1, progress=False)


def linear_predictor(study, variable, x):
    intercept, slope = study["m"].idata.posterior[variable].values.reshape(-1, 2).T
    return intercept[:, None] + slope[:, None] * x.to_numpy()


def reloaded(policy, folder):
    policy.save(folder / "policy.nc")
    return wb.load(folder / "policy.nc")


@pytest.fixture(scope="module")
def weibull(rows):
    return fit(wm.weibull("time ~ x", event="seen", shape="~ z"), rows)


def test_new_rows_bring_their_own_trials(rows, tmp_path):
    study = fit(wm.beta_binomial("wins ~ x", trials="n"), rows)
    p = special.expit(linear_predictor(study, "coefficient", NEW.x))
    policy = wb.compare(study, criteria="waic").average({"m": 1}).policy(wb.losses.squared())
    for source in (policy, reloaded(policy, tmp_path)):
        predictive = source.ensemble.predict(NEW)
        assert predictive.mean().to_numpy() == approx(NEW.n * p.mean(axis=0))
        assert not predictive.findings  # More trials than ever before are no extrapolation.
    with pytest.raises(wb.WorkbenchError, match="no column 'n'"):
        policy.decide(NEW.drop(columns="n"))
    with pytest.raises(wb.WorkbenchError, match="more successes"):
        policy.assess(NEW.assign(wins=1))


def test_predictions_are_of_the_uncensored_time(weibull):
    shape, scale = (
        np.exp(linear_predictor(weibull, name, x))
        for name, x in [("shape_coefficient", NEW.z), ("coefficient", NEW.x)]
    )
    truth = stats.weibull_min(shape, scale=scale)
    for new in (NEW, NEW.assign(time=0.1, seen=False), NEW.assign(time=np.nan, seen=None)):
        predictive = weibull["m"].predict(new)
        assert predictive.mean().to_numpy() == approx(truth.mean().mean(axis=0))
        assert truth.cdf(predictive.quantile(0.99)).mean(axis=0) == approx(0.99)


@pytest.mark.parametrize("censored_in_training", [True, False])
def test_a_saved_policy_reads_the_test_rows_censoring(rows, censored_in_training, tmp_path):
    training = rows if censored_in_training else rows.assign(time=rows.life, seen=True)
    study = fit(wm.lognormal("time ~ x", event="seen"), training)
    policy = wb.compare(study, criteria="waic").average({"m": 1}).policy(wb.losses.absolute())
    for source in (policy, reloaded(policy, tmp_path)):
        sides = source.ensemble.predict(rows).censoring.sides(rows.time.to_numpy())
        assert sides.tolist() == (~rows.seen).tolist()
        with pytest.raises(wb.WorkbenchError, match="== 2"):
            source.assess(rows.assign(seen=rows.seen + 1))


@pytest.mark.parametrize(
    ("model", "recipe"),
    [
        ("binomial(trials=n): wins ~ x", wm.binomial("wins ~ x", trials="n")),
        (
            "m=weibull(event=seen, shape='~ z'): time ~ x",
            wm.weibull("time ~ x", event="seen", shape="~ z"),
        ),
    ],
)
def test_the_command_line_gives_the_librarys_decisions(model, recipe, rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows.rename(columns=str.upper).to_csv("train.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    options = "--sampler laplace --draws 200 --seed 1 --criteria waic --save study.nc"
    assert main(["compare", "train.csv", "--model", model, *shlex.split(options)]) == 0
    assert main(shlex.split("decide study.nc new.csv --loss absolute --out out.csv")) == 0
    [saved] = wb.load("study.nc").values()
    direct = wb.fit({saved.name: recipe}, rows, sampler="laplace", draws=200, seed=1)[saved.name]
    assert pd.read_csv("out.csv").action.to_numpy() == approx(direct.predict(NEW).quantile(0.5))


def test_rows_with_no_trials_change_no_criterion(rows):
    recipe, some = wm.binomial("wins ~ x", trials="n"), rows[rows.n > 0][:30]
    padded = pd.concat([some, rows.assign(n=0, wins=0)], ignore_index=True)
    a, b = (wb.compare(fit(recipe, x), criteria="bic").table.bic["m"] for x in (some, padded))
    assert a == approx(b)

"""Every kind of model compares, averages, decides, is assessed, is saved and is reported.

The rows come from y = 1 + 2 x + Normal(0, 1), so each kind should predict about that. To add a
kind of model, give it an entry in ``KINDS``.
"""

from functools import cache

import bambi as bmb
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pymc_bart as pmb
import pytest
from pytest import approx
from scipy import stats
from sklearn.linear_model import BayesianRidge, LinearRegression

import workbench as wb
import workbench_models as wm

RNG = np.random.default_rng(3)
ROWS = pd.DataFrame({"x": RNG.uniform(-1, 1, 160)}, [f"r{i}" for i in range(160)])
ROWS["y"] = 1 + 2 * ROWS.x + RNG.normal(size=160)
TRAIN, TEST = ROWS[:120], ROWS[120:]
LOSS = wb.losses.pinball(0.8)


def with_data(data):
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * pm.Data("x", data["x"])
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=data["y"])
    return model


def with_arrays(data):
    x = ((data["x"] - data["x"].mean()) / data["x"].std()).to_numpy()
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=data["y"].to_numpy())
    return model


def gaussian_process(data):
    with pm.Model() as model:
        process = pm.gp.Marginal(cov_func=25 * (pm.gp.cov.Linear(1, 0) + 1))
        process.marginal_likelihood(
            "y", data[["x"]].to_numpy(), data["y"], pm.HalfNormal("sigma", 2)
        )
    return model


def trees(data):
    with pm.Model() as model:
        mean = pmb.BART("mean", data[["x"]], data["y"], m=20)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=data["y"])
    return model


class LeastSquares:
    def fit(self, data, seed):
        self.line = np.polyfit(data.x, data.y, 1)
        self.sd = (data.y - np.polyval(self.line, data.x)).std()
        return self

    def predict(self, new):
        return wb.Predictive.from_distribution(stats.norm(np.polyval(self.line, new.x), self.sd))


# Each makes its model afresh, as a user would who loads a file.
KINDS = {
    "bambi": lambda: bmb.Model("y ~ x", TRAIN),
    "catalogue": lambda: wm.linear("y ~ x"),
    "pm.Data": lambda: with_data,
    "arrays": lambda: with_arrays,
    "GP": lambda: wb.Candidate(gaussian_process, sampling={"sampler": "laplace", "draws": 250}),
    "BART": lambda: wb.Candidate(trees, sampling={"tune": 300}),
    "residuals": lambda: wb.Candidate(LinearRegression(), target="y"),
    "return_std": lambda: wb.Candidate(BayesianRidge(), target="y"),
    "two methods": lambda: wb.Candidate(LeastSquares(), target="y"),
}
MARKS = {"GP": [pytest.mark.slow], "BART": [pytest.mark.slow, pytest.mark.longest]}
pytestmark = pytest.mark.parametrize(
    "kind", [pytest.param(x, marks=MARKS.get(x, [])) for x in KINDS]
)


@cache
def study(kind):
    return wb.fit({kind: KINDS[kind]()}, TRAIN, chains=2, seed=1, progress=False)


@cache
def comparison(kind):
    flat = wb.Candidate(LinearRegression(), target="y", inputs="one")
    other = wb.fit({"flat": flat}, TRAIN.assign(one=1), seed=1, progress=False)
    return wb.compare({**study(kind), **other}, validation=wb.cv.kfold(2), criteria="loo")


def policy(kind):
    return comparison(kind).average({kind: 1}).policy(LOSS)


def test_it_predicts_the_law_of_the_data(kind):
    predictive = study(kind)[kind].predict(TEST)
    assert predictive.index.equals(TEST.index) and predictive.origin == "new"
    truth = stats.norm(1 + 2 * TEST.x)
    for level in (0.2, 0.8):
        assert np.abs(predictive.quantile(level) - truth.ppf(level)).mean() < 0.3


def test_a_rows_prediction_owes_nothing_to_other_rows_or_to_its_outcome(kind):
    fit = study(kind)[kind]
    means = fit.predict(TEST).mean()
    for rows in (TEST[::-1], TEST[3:4], TEST[["x"]], TEST.assign(y=0.0, spare="a")):
        assert fit.predict(rows).mean().to_numpy() == approx(means[rows.index].to_numpy())
    assert fit.predict(pl.from_pandas(TEST)).mean().to_numpy() == approx(means.to_numpy())


def test_its_joint_draws_have_its_moments(kind):
    predictive = study(kind)[kind].predict(TEST[:3])
    draws, parts = predictive.draws(20_000), predictive.uncertainty()
    assert draws.mean("draw").values == approx(predictive.mean().to_numpy(), abs=0.04)
    assert draws.var("draw").values == approx(parts.total.to_numpy(), rel=0.05)
    means = predictive.draws(20_000, of="mean")
    assert means.var("draw").values == approx(parts.parameters.to_numpy(), rel=0.05, abs=1e-12)


def test_given_rows_move_it_as_they_move_the_least_squares_line(kind):
    fit, new, given = study(kind)[kind], TEST[:3], TEST[-10:].assign(y=TEST.y + 2)
    if kind == "GP":
        with pytest.raises(wb.WorkbenchError, match="Add them to the training rows"):
            fit.predict(new, given=given)
        return
    if kind == "BART":  # Ten outliers are too much for its weights, and it can't be refitted.
        assert "given-weights-failed" in [x.code for x in fit.predict(new, given=given).findings]
        return
    lines = [np.polyfit(rows.x, rows.y, 1) for rows in (TRAIN, pd.concat([TRAIN, given]))]
    moved = fit.predict(new, given=given).mean() - fit.predict(new).mean()
    assert moved.to_numpy() == approx(np.polyval(lines[1] - lines[0], new.x), abs=0.04)


def test_it_knows_its_training_rows_and_their_range(kind):
    fit = study(kind)[kind]
    assert fit.predict(TRAIN).origin == "training"
    assert fit.predict(pd.DataFrame({"x": [0.0, 50.0]})).outside.tolist() == [False, True]


@pytest.mark.parametrize("rows", [TEST[["y"]], TEST.assign(x=np.nan)], ids=["absent", "NaN"])
def test_it_refuses_rows_that_lack_an_input(kind, rows):
    with pytest.raises(wb.WorkbenchError):
        study(kind)[kind].predict(rows)


def test_it_is_scored_without_the_row_and_stacked(kind):
    table = comparison(kind).table
    assert table.elpd[kind] / len(TRAIN) == approx(-stats.norm.entropy(), abs=0.15)
    assert table.p[kind] > 0 and table.stacking[kind] > 0.8
    assert comparison(kind).by_loss(LOSS).table.loss[[kind, "flat"]].idxmin() == kind


def test_its_policy_costs_about_the_least_possible(kind):
    least = stats.norm.pdf(stats.norm.ppf(0.8))
    for found in (policy(kind).assess(), policy(kind).assess(TEST)):
        assert found.interval[0] < least < found.interval[1]


def test_it_comes_back_from_a_file(kind, tmp_path):
    study(kind).save(tmp_path / "study.nc")
    policy(kind).save(tmp_path / "policy.nc")
    models = {kind: KINDS[kind]()}
    means = wb.load(tmp_path / "study.nc", models=models)[kind].predict(TEST).mean()
    assert means.to_numpy() == approx(study(kind)[kind].predict(TEST).mean().to_numpy())
    actions = wb.load(tmp_path / "policy.nc", models=models, data=TRAIN).decide(TEST).table.action
    assert actions.to_numpy() == approx(policy(kind).decide(TEST).table.action.to_numpy())


@pytest.mark.slow
def test_it_appears_in_the_report(kind, tmp_path):
    comparison(kind).report(tmp_path / "report.html", policy=policy(kind))
    assert "priors are unknown" not in (tmp_path / "report.html").read_text()

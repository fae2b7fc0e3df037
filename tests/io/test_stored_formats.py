"""Files written in each format still open, and give the same numbers. Never remake them."""

import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from pytest import approx
from scipy import special
from small_models import ROWS, line

import workbench as wb
from workbench.backends.standalone.storage import ALL_STEPS

FORMAT_1, FORMAT_2 = (Path(__file__).parent / f"format_{version}" for version in (1, 2))
NEW = pd.DataFrame({"x": [-1.0, 0.0, 1.0, 2.0, 30.0], "g": list("abcab")})


def mean_coefficients(path, model):
    """Read by xarray alone, so that the expected values owe nothing to ``wb.load``."""
    with xr.open_dataset(path, group=f"models/{model}/posterior") as posterior:
        return posterior["coefficient"].mean(["chain", "draw"]).to_series()


def untreated_and_treated_losses(path):
    b = mean_coefficients(path, "m")
    wait = -b["Intercept"] - b["x"] * NEW["x"]
    return wait, wait + 0.5 - b["treated"] - b["x:treated"] * NEW["x"]


def test_a_study_in_format_1_predicts_from_its_stored_draws():
    study, b = wb.load(FORMAT_1 / "study.nc"), mean_coefficients(FORMAT_1 / "study.nc", "linear")
    groups = NEW["g"].map({"a": b["g[a]"], "b": b["g[b]"], "c": 0})
    means = b["Intercept"] + b["x"] * NEW["x"] + groups
    assert list(study["linear"].predict(NEW).mean()) == approx(list(means))
    assert {finding.code for finding in study.findings} == {"fit-failed", "rhat", "low-ess"}


def test_a_policy_in_format_1_acts_as_it_did_in_release_ac4d902():
    policy = wb.load(FORMAT_1 / "policy.nc", models={"mine": line}, data=ROWS)
    actions = policy.decide(NEW.drop(3)).table["action"]
    assert list(actions) == approx([-0.15812788, 1.47465557, 4.01002722, np.nan], nan_ok=True)
    assert policy.assess().loss == approx(0.32328589)


def test_a_budget_in_format_2_treats_the_two_who_gain_most():
    wait, treat = untreated_and_treated_losses(FORMAT_2 / "budget.nc")
    table = wb.load(FORMAT_2 / "budget.nc").decide(NEW).table
    treated = (wait - treat).rank(ascending=False) <= 2
    assert (wait > treat).sum() > 2 and list(table["action"] == "treat") == list(treated)
    assert list(table["expected_loss"]) == approx(list(treat.where(treated, wait)))


def test_a_price_in_format_2_treats_those_who_gain_more_than_it():
    wait, treat = untreated_and_treated_losses(FORMAT_2 / "priced.nc")
    table, price = wb.load(FORMAT_2 / "priced.nc").decide(NEW).table, 0.791  # As it was saved.
    assert list(table["action"] == "treat") == list(wait - treat > price)
    assert list(table["margin"]) == approx(list((wait - treat - price).abs()), abs=5e-4)


def test_a_smooth_of_censored_times_in_format_2_keeps_its_risks_and_rules():
    decisions = wb.load(FORMAT_2 / "survival.nc").decide(NEW.assign(x=NEW["x"].mask(NEW["x"] > 2)))
    as_saved = [0.83463406, 0.38271988, 0.29445509, 0.18621405]
    assert list(decisions.predictive.cdf(1)) == approx(as_saved)
    assert decisions.table["reason"][4] == "missing"


def test_a_horseshoe_of_trials_in_format_2_predicts_from_its_stored_draws():
    with xr.open_dataset(FORMAT_2 / "trials.nc", group="models/m/posterior") as posterior:
        b = posterior["coefficient"].load()
    rate = special.expit(b.sel(term="Intercept") + b.sel(term="x") + b.sel(term="g[c]")).mean()
    predictive = wb.load(FORMAT_2 / "trials.nc").ensemble.predict(NEW[2:3].assign(z=0, n=10))
    assert predictive.mean().item() == approx(10 * rate.item())


def test_a_selected_submodel_in_format_2_needs_only_its_own_columns():
    """It was made from counts with the mean n exp(x / 2 + [g is c] − 1), which here is 16.5."""
    decisions = wb.load(FORMAT_2 / "selected.nc").decide(NEW[2:3].assign(n=10))
    assert decisions.table["action"].item() == approx(15.483002)  # As it was saved.


def test_programs_in_format_1_predict_from_their_stored_draws():
    path, x = FORMAT_1 / "programs.nc", NEW["x"].to_numpy()[:3]
    with xr.open_datatree(path) as tree:
        groups, bent = (
            tree[f"models/{name}/posterior"].mean(["chain", "draw"]).load()
            for name in ("groups", "bent")
        )
    intercept, slope = groups["coefficient"].values
    means = intercept + slope * x + groups["g_effect"].values
    means += bent["u"].values + bent["b"].values * np.tanh(x / 2)
    policy, unseen = wb.load(path), pd.DataFrame({"x": [0.5], "g": ["new"]})
    assert list(policy.decide(NEW[:3]).table["action"]) == approx(list(means / 2))
    as_saved = 0.88764305
    assert policy.decide(unseen, new_groups=["g"]).table["action"][0] == approx(as_saved)


# The keywords that saved programs give each step, which must never change.
STEP_KEYWORDS = """
    draws.by_numpy name
    draws.draw function ndims dtype batched
    elementwise.cast dtype
    elementwise.fold function
    elementwise.promote function positions dtype
    operations.broadcast lead
    linear_algebra.solve_triangular lower b_ndim
    operations.check error message
    operations.split axis
    operations.check_points ndim batched
    operations.if_else yes no
    operations.index places lead
    operations.join axis batched
    operations.make_vector dtype batched
    operations.reshape lead
    operations.reduce_axes function axes dtype
    operations.shape lead axes
    call_program program
    operations.shuffle_axes order at
    operations.update places how dtype batched
    likelihoods.read_distribution construct
    likelihoods.classes name
    likelihoods.numbers name first
    likelihoods.exponentiated base
    likelihoods.bounded base lower censored
    likelihoods.mixture components weights
    draw_by_program program rngs draws
"""


def test_the_steps_of_saved_programs_keep_their_keywords():
    for name, *keywords in map(str.split, STEP_KEYWORDS.strip().splitlines()):
        parameters = inspect.signature(ALL_STEPS[name]).parameters.values()
        needed = {x.name for x in parameters if x.kind == x.KEYWORD_ONLY and x.default is x.empty}
        assert needed == set(keywords), name

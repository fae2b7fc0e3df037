"""New rows, against the same arithmetic done by hand in NumPy."""

import model_kinds as kinds
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from model_kinds import GROUP, REAL, ROWS, X, with_any_draws
from pytest import approx

from workbench import WorkbenchError

x = X[:, 0]
FRAME = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "y": REAL})


def fit_mean(mean, coords=None, **options):
    with pm.Model(coords=coords) as model:
        pm.Normal("y", mean(), 1, observed=REAL)
    posterior = with_any_draws(model, **options)
    return posterior, posterior.density.constrain(posterior.sample.theta)


def test_centring_keeps_the_training_mean():
    def mean():
        data = pm.Data("x", x)
        return pm.Normal("b") * (data - data.mean()) / data.std()

    posterior, draws = fit_mean(mean)
    expected = draws["b"].mean() * (np.array([5.0, 6]) - x.mean()) / x.std()
    assert list(posterior.predict({"x": [5.0, 6]}).mean()) == approx(expected)


def test_designs_built_inside_the_graph_follow_the_new_rows():
    def mean():
        data = pm.Data("x", x)
        design = pt.concatenate(
            [pt.ones((data.shape[0], 1)), data.reshape((-1, 1)), data[:, None] ** 2], axis=1
        )
        return pt.dot(design, pm.Normal("b", shape=3)).flatten() + np.full(ROWS, 7.0)

    posterior, draws = fit_mean(mean)
    assert posterior.predict({"x": [2.0]}).mean()[0] == approx(draws["b"].mean(0) @ [1, 2, 4] + 7)


def test_a_whole_numbered_predictor_is_not_cut_on_new_rows():
    posterior, draws = fit_mean(lambda: pm.Normal("b") * pm.Data("age", np.arange(ROWS)))
    assert posterior.predict({"age": [2.5]}).mean()[0] == approx(2.5 * draws["b"].mean())


@pytest.mark.parametrize("by", ["coordinates", "training values"])
def test_a_matrix_finds_its_columns_by_name(by):
    named = by == "coordinates"
    posterior, draws = fit_mean(
        lambda: pm.Data("X", X, dims=("row", "term") if named else None) @ pm.Normal("b", shape=2),
        coords={"term": ["u", "v"]},
        frame=None if named else FRAME,
    )
    new = pd.DataFrame({"spare": ["a"], "v": [0.5], "u": [-0.2]}, index=["only"])
    assert posterior.predict(new).mean()["only"] == approx(draws["b"].mean(0) @ [-0.2, 0.5])


@pytest.mark.parametrize(
    "effects",
    [
        lambda tau: pm.Normal("u", 3, tau, shape=4),
        lambda tau: 3 + tau * pm.Normal("u", shape=4),
        lambda tau: 3 + tau * pm.MvNormal("u", np.zeros(2), np.eye(2), shape=(4, 2))[:, 1],
    ],
    ids=["centred", "non-centred", "multivariate"],
)
def test_a_new_group_is_drawn_from_the_population(effects):
    posterior, draws = fit_mean(
        lambda: effects(pm.HalfNormal("tau"))[pm.Data("group", GROUP)], draws=8000
    )
    predictive = posterior.predict({"group": [4, 5, 4, 0]}, ["group"])
    means = predictive.block(np.arange(4)).dists[0].mu
    standard = (means - 3) / draws["tau"][:, None]
    assert standard[:, :3].mean(0) == approx(0, abs=0.05) and standard[:, :3].std(0) == approx(
        1, abs=0.04
    )
    assert np.array_equal(means[:, 0], means[:, 2])
    assert abs(np.corrcoef(standard[:, 0], standard[:, 1])[0, 1]) < 0.05
    assert means[:, 3].mean() == approx(posterior.predict({"group": [0]}).mean()[0])


def test_a_latent_for_each_row_is_drawn_afresh():
    posterior, draws = fit_mean(
        lambda: pm.HalfStudentT("e", 30, np.exp(pm.Normal("b") * pm.Data("x", x))), draws=8000
    )
    half_t_mean = 0.8185  # 2 √(ν/π) Γ((ν+1)/2) / (Γ(ν/2) (ν − 1)) at ν = 30
    expected = [half_t_mean * np.exp(draws["b"] * value).mean() for value in (0.0, 2.0)]
    assert list(posterior.predict({"x": [0.0, 2.0]}).mean()) == approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("mean", "new", "groups", "cause"),
    [
        (lambda: pm.Normal("b") * x, {"x": [1.0]}, [], "pm.Data"),
        (lambda: pm.Normal("b") * pm.Data("x", x).cumsum(), {"x": [1.0]}, [], "other rows of 'x'"),
        (lambda: pm.Normal("b") * pm.Data("x", x), {"x": [np.nan]}, [], "'x' is missing.* row 0"),
        (lambda: pm.Normal("b") * pm.Data("x", x), {"x": ["a"]}, [], "'x' must be numbers"),
        (
            lambda: pm.Normal("b") * pm.Data("x", x),
            {"x": [np.datetime64("2020-01-01")]},
            [],
            "date",
        ),
        (lambda: pm.Normal("b") * pm.Data("x", x), {"x": []}, [], "no rows"),
        (lambda: pm.Normal("b") * pm.Data("x", x) * pm.Data("w", x), {"x": [1.0]}, [], "lack.*'w'"),
        (lambda: pm.Normal("u", shape=4)[pm.Data("g", GROUP)], {"g": [4]}, [], "'g'.*new_groups"),
        (lambda: pm.Normal("u", shape=4)[pm.Data("g", GROUP + 1) - 1], {"g": [0]}, [], "index -1"),
        (lambda: pm.Normal("u", shape=4)[pm.Data("g", GROUP)], {"g": [0.5]}, [], "whole number"),
        (lambda: pm.ZeroSumNormal("u", shape=4)[pm.Data("g", GROUP)], {"g": [4]}, ["g"], "'u'"),
        (lambda: pm.Normal("u", [0, 1, 2, 3])[pm.Data("g", GROUP)], {"g": [4]}, ["g"], "one prior"),
        (
            lambda: pm.Normal("u", shape=(4, 2))[pm.Data("g", GROUP), pm.Data("h", GROUP % 2)],
            {"g": [1], "h": [2]},
            [],
            "'h'",
        ),
        (
            lambda: pm.Normal("u", pm.Data("w", x[:4]))[pm.Data("g", GROUP)],
            {"g": [4]},
            ["g"],
            "'w'",
        ),
    ],
)
def test_rows_with_no_right_prediction_are_refused_by_cause(mean, new, groups, cause):
    posterior, _ = fit_mean(mean)
    with pytest.raises(WorkbenchError, match=cause):
        posterior.predict(new, groups)


def test_a_density_that_closes_over_data_is_not_moved_to_new_rows():
    with pytest.raises(WorkbenchError, match="not among its parameters"):
        with_any_draws(kinds.closure()).predict(FRAME)


def test_a_frame_is_rescaled_as_in_training_and_a_mapping_is_not():
    posterior, draws = fit_mean(lambda: pm.Normal("b") * pm.Data("u", (x - 1) / 9), frame=FRAME)
    assert posterior.predict(pd.DataFrame({"u": [19]})).mean()[0] == approx(2 * draws["b"].mean())
    assert posterior.predict({"u": [19]}).mean()[0] == approx(19 * draws["b"].mean())
    assert list(posterior.predict({"u": [0.0, 5.0]}).outside) == [False, True]


def test_an_impossible_rate_on_a_new_row_names_the_row():
    with pm.Model() as model:
        pm.Poisson("y", 9 + pm.HalfNormal("b") * pm.Data("x", x), observed=kinds.COUNT)
    predictive = with_any_draws(model).predict(pd.DataFrame({"x": [0, -99]}, index=["ok", "far"]))
    with pytest.raises(WorkbenchError, match="row 'far'"):
        predictive.mean()


def test_training_rows_are_recognised():
    posterior, _ = fit_mean(lambda: pm.Normal("b") * pm.Data("u", x), frame=FRAME)
    assert posterior.predict(FRAME).origin == "training"
    assert posterior.predict(FRAME[::-1]).origin == "training"
    assert posterior.predict(FRAME + 0.01).origin == "new"


@pytest.mark.parametrize("frame", [FRAME.sort_values("u"), pd.concat([FRAME, FRAME[:3]])])
def test_the_wrong_scale_is_refused_where_the_model_sorted_or_dropped_rows(frame):
    posterior, _ = fit_mean(lambda: pm.Normal("b") * pm.Data("u", np.sin(3 * x)), frame=frame)
    with pytest.raises(WorkbenchError, match="wrong scale"):
        posterior.predict(FRAME)
    posterior, draws = fit_mean(lambda: pm.Normal("b") * pm.Data("u", x), frame=frame)
    assert list(posterior.predict(FRAME).mean()) == approx(draws["b"].mean() * x)


@pytest.mark.parametrize(
    "dose",
    [
        lambda: pm.Data("dose", 2.0),
        lambda: np.full(ROWS, 2.0),
        lambda: pm.Data("dose", [2.0, 2, 2, 2])[pm.Data("g", GROUP)],
    ],
    ids=["scalar", "built in", "by group"],
)
def test_a_column_that_the_model_holds_fixed_is_flagged_where_it_changes(dose):
    frame = FRAME.assign(dose=2.0, g=GROUP)
    posterior, _ = fit_mean(lambda: pm.Normal("b") * pm.Data("u", x) * dose(), frame=frame)
    assert not posterior.predict(frame).findings
    [finding] = posterior.predict(frame.assign(dose=5.0)).findings
    assert finding.code == "input-ignored" and "'dose'" in finding.message


def test_a_latent_drawn_without_its_measurement_is_flagged():
    def mean():
        latent = pm.Normal("latent", shape=ROWS)
        pm.Normal("measured", latent, 0.3, observed=pm.Data("v", X[:, 1]))
        return latent + pm.Data("u", x)

    posterior, _ = fit_mean(mean, target=("y",))
    assert [finding.code for finding in posterior.predict(FRAME).findings] == ["input-ignored"]


def test_an_observed_mediator_is_an_input():
    def mean():
        return pm.Normal("b") * pm.Normal("mediator", pm.Normal("a"), observed=pm.Data("u", x))

    posterior, draws = fit_mean(mean, target=("y",))
    assert posterior.predict({"u": [3.0]}).mean().item() == approx(3 * draws["b"].mean())


def test_a_column_of_correlated_effects_is_drawn_for_a_new_group():
    """Both ways of indexing are one model."""

    def predicted_means(column):
        def mean():
            effects = pm.MvNormal("u", [1, 2], [[4, 1], [1, 1]], shape=(4, 2))
            group = pm.Data("g", GROUP)
            return column(effects, group, 0) + column(effects, group, 1)

        return list(fit_mean(mean)[0].predict({"g": [0, 9]}, ["g"]).mean())

    assert predicted_means(lambda u, g, i: u[g, i]) == approx(
        predicted_means(lambda u, g, i: u[g][:, i])
    )

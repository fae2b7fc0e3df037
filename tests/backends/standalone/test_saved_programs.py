"""A saved program predicts as its fit does, which other tests hold to PyMC's own values."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from model_kinds import with_any_draws
from pytest import approx

import workbench as wb
import workbench_models as wm
from workbench.backends.loading import SavedFits
from workbench.backends.pymc import hand_written_fit
from workbench.backends.standalone.fit import StandaloneFit
from workbench.core.state import Archive, versions

_rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "x": _rng.uniform(1, 5, 41),
        "z": _rng.normal(size=41),
        "g": _rng.choice(list("abcde"), 41),
        "y": _rng.gamma(4, 0.5, 41),
        "count": _rng.poisson(3, 41),
        "kind": _rng.choice(["low", "mid", "top"], 41),
        "seen": _rng.random(41) < 0.7,
        "batch": 2.5,
    }
)
ROWS["gaps"] = ROWS.x.mask(ROWS.z > 1.5) ** 2
ROWS = ROWS.assign(n=ROWS["count"] + 4, share=ROWS.y / 9, rank=ROWS["count"].clip(1, 4))
ROWS["age"] = 20 + np.arange(41) % 14
NEW = ROWS[:4].assign(x=[1.5, 2.5, 4, 60], z=[0.3, -1, 2, 0])
NEW_GROUP = NEW.assign(g=["a", "new", "b", "other"])


def state_of(fit):
    archive = Archive()
    return json.loads(json.dumps(fit.policy_state(archive), default=np.generic.item)), archive


def reloaded(fit):
    state, archive = state_of(fit)
    assert "no_program" not in state
    found = SavedFits(archive, versions(), {}, None, None).load(state, in_policy=True)
    assert isinstance(found, StandaloneFit)
    return found


def assert_predicts_alike(fit, loaded, new, **options):
    ours, theirs = loaded.predict(new, **options), fit.predict(new, **options)
    if theirs.classes is None:
        assert ours.cdf(1).to_numpy() == approx(theirs.cdf(1).to_numpy(), rel=1e-9)
    else:
        pd.testing.assert_frame_equal(ours.probabilities, theirs.probabilities, rtol=1e-9)
    assert (ours.findings, list(ours.outside)) == (theirs.findings, list(theirs.outside))


CATALOGUE = [
    wm.linear("y ~ x + (x | g)", sigma="~ z"),
    wm.ordinal("rank ~ x + (1 | g)"),
    wm.weibull("y ~ s(x)", event="seen"),
]
REST_OF_CATALOGUE = [
    wm.student_t("y ~ poly(x, 2) + (z || g)"),
    wm.gamma("y ~ x * z", priors={"slopes": "Horseshoe(1)"}),
    wm.logistic("seen ~ x + (1 | g)"),
    wm.probit("seen ~ x"),
    wm.poisson("count ~ z + offset(log(x))"),
    wm.negative_binomial("count ~ z"),
    wm.zero_inflated_poisson("count ~ z"),
    wm.zero_inflated_negative_binomial("count ~ z"),
    wm.categorical("kind ~ x + (z | g)"),
    wm.gaussian_classifier("kind ~ x + z"),
    wm.normal_mixture("y ~ 1", components=2),
    wm.beta("share ~ z"),
    wm.binomial("count ~ z", trials="n"),
    wm.beta_binomial("count ~ z", trials="n"),
    wm.lognormal("y ~ z", event="seen"),
]


def test_every_family_of_the_catalogue_is_tried():
    assert {x.family for x in CATALOGUE + REST_OF_CATALOGUE} == set(wm.__all__)


@pytest.mark.parametrize(
    "recipe",
    [*CATALOGUE, *(pytest.param(x, marks=pytest.mark.slow) for x in REST_OF_CATALOGUE)],
    ids=lambda recipe: recipe.family,
)
def test_the_catalogue_predicts_alike_for_old_groups_and_new(recipe):
    fit = with_any_draws(recipe, frame=ROWS)
    assert_predicts_alike(fit, reloaded(fit), NEW_GROUP)


def regression(mean, likelihood=lambda mu, y: pm.Normal("y", mu, 1.5, observed=y)):
    def build(data):
        with pm.Model() as model:
            likelihood(mean(data, pm.Normal("b", shape=3)), data.y.to_numpy())
        return model

    return build


def codes(data):
    return pd.factorize(data.g, sort=True)[0]


def by_group(data, b):
    effects = pm.StudentT("u", 4, mu=b[0], sigma=pm.HalfNormal("tau"), shape=data.g.nunique())
    return effects[pm.Data("g", codes(data))] + b[1] * pm.Data("x", np.log(data.x))


def correlated(data, b):
    factor, _, _ = pm.LKJCholeskyCov("L", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    effects = pm.MvNormal("u", b[:2], chol=factor, shape=(data.g.nunique(), 2))[codes(data)]
    return effects[:, 0] + effects[:, 1] * ((data.x - data.x.mean()) / data.x.std()).to_numpy()


def network(data, b):
    hidden = pt.tanh(pm.Data("X", data[["x", "z"]]) @ pm.Normal("w", shape=(2, 3)))
    return pt.special.softmax(hidden, axis=-1) @ b


def capped(mu, y):
    pm.Censored("y", pm.Normal.dist(mu, 1.5), None, 3, observed=y.clip(0, 3))


HAND_WRITTEN = {
    "groups": regression(by_group),
    "plain arrays": regression(lambda data, b: b[0] * np.log(data.x.to_numpy()) + b[1]),
    "correlated effects of plain arrays": regression(correlated),
    "network": regression(network),
    "a latent for each row": regression(
        lambda data, b: b[0] * pm.Data("z", data.z) + pm.Normal("e", shape=len(data))
    ),
    "censored": regression(lambda data, b: b[0] * pm.Data("z", data.z), capped),
    "a basis for a process": regression(
        lambda data, b: pm.gp.HSGP(m=[8], L=[80], cov_func=pm.gp.cov.ExpQuad(1, 2)).prior(
            "f", pm.Data("x", data[["x"]])
        )
    ),
}


@pytest.mark.parametrize(
    "kind",
    [x if i < 2 else pytest.param(x, marks=pytest.mark.slow) for i, x in enumerate(HAND_WRITTEN)],
)
def test_a_hand_written_model_predicts_alike_without_its_code(kind):
    fit = with_any_draws(HAND_WRITTEN[kind], frame=ROWS)
    loaded = reloaded(fit)
    assert loaded.input_names() == fit.input_names()
    assert_predicts_alike(fit, loaded, NEW)
    assert loaded.predict(ROWS).origin == "training"
    if fit.input_names()[1]:
        assert_predicts_alike(fit, loaded, NEW_GROUP, new_groups=["g"])
        with pytest.raises(wb.WorkbenchError, match=r"'g'.*new_groups=\['g'\]"):
            loaded.predict(NEW_GROUP)
    with pytest.raises(wb.WorkbenchError, match="missing") as refusal:
        loaded.predict(NEW.assign(x=np.nan, z=np.nan))
    assert refusal.value.missing and "array" not in str(refusal.value)


def observed_predictor(data, b):
    return b[0] * pm.Normal("z", b[1], 1, observed=data.z.to_numpy())


def exact_process(data, b):
    process = pm.gp.Latent(cov_func=pm.gp.cov.Exponential(1, 2))
    return process.prior("f", pm.Data("x", data[["x"]]))


def kernel_on_the_training_rows(data, b):
    gaps = pm.Data("x", data.x)[:, None] - ROWS.x.to_numpy()
    return pt.exp(-(gaps**2) * pt.exp(b[0])).sum(axis=1)


def skewed(mu, y):
    pm.SkewNormal("y", mu=mu, sigma=1, alpha=2, observed=y)


NEEDS_CODE = {
    "beyond the training rows": regression(lambda data, b: b[0] * data.x.clip(0, 30).to_numpy()),
    "work out one of its arrays": regression(
        lambda data, b: b[0] * pm.Data("z", data.z) + b[1] * (data.x > 20).to_numpy(float)
    ),
    "an input from 'age'": regression(lambda data, b: b[0] * (data.age > 26).to_numpy(float)),
    "'gaps'": regression(lambda data, b: b[0] * pm.Data("gaps", data.gaps.fillna(3))),
    "works out an input from 'x', 'z'": regression(
        lambda data, b: b[0] * (data.x * data.z).to_numpy()
    ),
    "only its function can work out 'x'": regression(
        lambda data, b: b[0] * data.x.where(data.z < 20, 0).to_numpy()
    ),
    "draws any missing values of 'z'": regression(observed_predictor),
    "Gaussian process": regression(exact_process),
    "likelihood is not": regression(lambda data, b: b[0] * pm.Data("z", data.z), skewed),
    "only PyTensor": regression(
        lambda data, b: pt.round(pm.Data("x", data.x), "half_away_from_zero") * b[0]
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", NEEDS_CODE)
def test_what_a_program_would_get_wrong_is_not_saved_as_one(cause):
    state, archive = state_of(with_any_draws(NEEDS_CODE[cause], frame=ROWS, target="y"))
    assert "program" not in state and not any("/program/" in path for path in archive.arrays)
    assert cause in state["no_program"]


@pytest.mark.parametrize("draws", [6, len(ROWS)])
def test_training_inputs_inside_the_graph_stay_out_of_the_file(draws):
    model = regression(kernel_on_the_training_rows)(ROWS)
    state, archive = state_of(with_any_draws(model, draws))
    assert "as long as the training rows" in state["no_program"]
    assert not any(np.isin(ROWS.x, x).any() for x in archive.arrays.values())


@pytest.mark.slow
def test_a_reshaped_prior_serves_old_groups_and_asks_for_the_code_for_new_ones():
    def positive(data, b):
        effects = pm.Normal("u", 1, 1, shape=5, default_transform=pm.distributions.transforms.log)
        return b[0] + effects[pm.Data("g", codes(data))]

    fit = with_any_draws(regression(positive)(ROWS), frame=ROWS)
    assert_predicts_alike(fit, loaded := reloaded(fit), NEW)
    with pytest.raises(wb.WorkbenchError, match=r"reshapes the prior of 'u'.*models="):
        loaded.predict(NEW_GROUP, new_groups=["g"])


def test_a_column_that_the_model_holds_fixed_still_warns():
    model = regression(lambda data, b: b[0] * pm.Data("z", data.z) * pm.Data("batch", 2.5))
    fit = with_any_draws(model(ROWS), frame=ROWS)
    loaded, moved = reloaded(fit), NEW.assign(batch=4.0)
    assert not loaded.predict(NEW).findings
    assert [x.code for x in loaded.predict(moved).findings] == ["input-ignored"]


def test_an_outcome_that_gives_only_its_shape_stays_out_of_the_file():
    def likelihood(mu, y):
        pm.Normal("y", mu, 1.5, observed=(seen := pm.Data("y_seen", y)), shape=seen.shape)

    model = regression(lambda data, b: b[0] * pm.Data("z", data.z), likelihood)(ROWS)
    text = json.dumps(state_of(with_any_draws(model, frame=ROWS))[0]["program"])
    assert not any(str(y)[:6] in text for y in ROWS.y)


def test_no_error_in_writing_a_program_costs_the_save(monkeypatch):
    monkeypatch.setattr(hand_written_fit, "saved_inputs", lambda *_: 1 / 0)
    state, _ = state_of(with_any_draws(regression(by_group)(ROWS), frame=ROWS))
    assert "ZeroDivisionError" in state["no_program"]


def test_draws_that_a_program_reads_are_not_written_twice():
    _, archive = state_of(with_any_draws(regression(by_group)(ROWS), frame=ROWS))
    effects = archive.arrays["models/m/posterior/u"].ravel()
    assert sum(np.array_equal(x.ravel(), effects) for x in archive.arrays.values()) == 1


@pytest.mark.slow
def test_arrays_beside_data_read_a_mapping_and_go_by_their_columns_names():
    def mean(data, b):
        powers = np.c_[data.x, data.x**2, data.x**3]
        return powers @ b + pm.Data("z", data.z / 2) + np.log(data.n.to_numpy())

    fit = with_any_draws(regression(mean), frame=ROWS)
    loaded = reloaded(fit)
    assert_predicts_alike(fit, loaded, NEW.to_dict("list"))
    assert not loaded.predict(ROWS).outside.any()  # Rounding puts none past the ends.
    with pytest.raises(wb.WorkbenchError, match=r"lack the column 'x'\. Add it\."):
        loaded.predict(NEW.drop(columns="x"))


@pytest.mark.slow
def test_a_column_that_only_resembles_the_one_that_is_read_is_not_saved_as_it():
    model = regression(lambda data, b: np.c_[data.g == "a", data.g == "b", data.x] @ b)
    state, _ = state_of(with_any_draws(model, frame=ROWS.assign(first=ROWS.g == "a")))
    assert "only its function" in state["no_program"]


@pytest.mark.slow
def test_a_wide_matrix_takes_few_calls_of_the_function():
    wide, calls = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 30))).add_prefix("x"), []

    def mean(data, b):
        calls.append(len(data))
        return data[wide.columns].to_numpy() @ pm.Normal("w", b[0], shape=30)

    reloaded(with_any_draws(regression(mean), frame=wide.assign(y=wide.x0**2)))
    assert len(calls) < 10


@pytest.mark.slow
def test_a_column_of_lists_beside_a_constant_array_does_no_harm():
    rows = ROWS.assign(notes=[[i] for i in range(len(ROWS))])
    model = regression(lambda data, b: b[0] * data.x.to_numpy() + np.full(len(data), 2.0))
    fit = with_any_draws(model, frame=rows)
    assert_predicts_alike(fit, reloaded(fit), rows[:3])

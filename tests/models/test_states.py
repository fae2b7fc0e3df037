"""A saved state gives its model back, whichever version wrote it, or is refused."""

import copy
import inspect
import json
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from catalogue_graphs import mixed_frame
from hypothesis import given
from hypothesis import strategies as st

import workbench_models as wm
from workbench import WorkbenchError
from workbench.backends.candidate import ModelBuilder
from workbench_models.states import built_from, recipe_from

DATA = mixed_frame().assign(k=np.arange(120) % 9 + 1, n=12, seen=[True, True, False] * 40)
DATA["p"] = DATA.k / 10
OPTIONS = {
    "linear": {"sigma": "~ f + (1 | g)"},
    "student_t": {"sigma": "~ s(x, k=4)"},
    "gamma": {"shape": "~ x"},
    "negative_binomial": {"shape": "~ x"},
    "logistic": {"positive": "v"},
    "probit": {"positive": "u"},
    "ordinal": {"classes": list("bca")},
    "binomial": {"trials": "n"},
    "beta_binomial": {"trials": "n", "precision": "~ x"},
    "beta": {"precision": "~ x"},
    "weibull": {"event": "seen", "shape": "~ x"},
    "lognormal": {"event": "seen", "sigma": "~ x"},
}
RICH = "y ~ x * f + bs(z, df=4) + poly(x, 2):h + offset(z) + (1 + x | g)"


def example_recipe(family):
    if family == "gaussian_classifier":
        return wm.gaussian_classifier("f ~ x + log(z)", covariance="separate")
    outcome = {"categorical": "f", "ordinal": "f", "logistic": "h", "probit": "h", "beta": "p"}
    outcome, options = outcome.get(family, "k"), OPTIONS.get(family, {})
    formula = f"{outcome} ~ ns(x, df=2) + z + s(log(z), k=4) + (1 + z | g)"
    priors = {"z": "Normal(0, 1)", "slopes": "Horseshoe(1)"}
    return getattr(wm, family)(formula, priors=priors, **options)


@pytest.mark.parametrize("family", wm.__all__)
def test_a_state_gives_the_model_back_without_its_rows(family):
    built = example_recipe(family).build(DATA)
    state = json.loads(json.dumps(built.state(), allow_nan=False))
    assert isinstance(recipe_from(state), ModelBuilder)
    assert repr(recipe_from(state)) == repr(example_recipe(family))
    assert recipe_from(state).build(DATA).state() == state
    bare = built_from(state)
    assert (bare.priors(), bare.classes) == (built.priors(), built.classes)
    assert bare.model.coords == built.model.coords
    for name, values in bare.encode(DATA).inputs.items():
        assert np.array_equal(values, built.model[name].get_value())
        assert 7 <= len(bare.model[name].get_value()) < 20


def test_a_state_does_not_grow_with_the_rows():
    small, large = (wm.linear(RICH).build(mixed_frame(rows)).state() for rows in (100, 5000))
    assert len(paths(small)) == len(paths(large))


def paths(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0)
    return [path, *(p for key in keys for p in paths(value[key], (*path, key)))]


STATE = wm.linear(RICH, sigma="~ x + (1 | h)").build(DATA).state()


@given(
    st.sampled_from(paths(STATE)[1:]),
    st.sampled_from([None, "x", -1, 0, 10**400, 1e300, float("nan"), [], [[1], 2], {}, True]),
)
def test_a_damaged_state_is_refused_or_harmless(path, value):
    state = copy.deepcopy(STATE)
    reduce(getitem, path[:-1], state)[path[-1]] = value
    try:
        built = built_from(state)
    except WorkbenchError:
        return
    assert all(np.isfinite(data.get_value()).all() for data in built.model.data_vars)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "newer"),
        ({"family": "lazy_loader"}, "state.family"),
        ({"options": {"formula": "y ~ x"}}, "state.options"),
        ({"formula": "y ~ print(x)"}, "Can't compute"),
        ({"priors": {"x": "print(1)"}}, "must be text like"),
        ({"learnt": None}, "state.learnt"),
    ],
)
def test_a_foreign_state_is_named_as_such(change, message):
    with pytest.raises(WorkbenchError, match=message):
        built_from(STATE | change)


@pytest.mark.parametrize(
    "recipe",
    [
        wm.logistic("h ~ x"),
        wm.ordinal("g ~ x"),
        wm.normal_mixture("y ~ x"),
        wm.gaussian_classifier("f ~ x"),
    ],
    ids=lambda recipe: recipe.family,
)
def test_a_state_from_before_a_keyword_existed_gets_its_default(recipe):
    state = recipe.build(DATA).state()
    restored = built_from(state | {"options": {}})
    assert restored.recipe.same_as(recipe) and recipe.same_as(restored.recipe)
    assert restored.state() == state


@pytest.mark.parametrize("change", [{"options": {"trials": "n"}}, {"family": "tweedie"}])
def test_an_unknown_option_or_family_asks_for_an_upgrade(change):
    with pytest.raises(WorkbenchError, match=r"'(trials|tweedie)'.*upgrade"):
        recipe_from(STATE | change)


@pytest.mark.parametrize("family", wm.__all__)
def test_a_state_holds_every_keyword_of_its_family(family):
    built = example_recipe(family).build(DATA)
    keywords = inspect.signature(getattr(wm, family)).parameters
    assert {"formula", "priors", *built.state()["options"]} == set(keywords)


def test_recipes_are_the_same_only_if_all_their_parts_are():
    recipe = wm.logistic("h ~ x", positive=1)
    assert recipe.same_as(wm.logistic("h ~ x", positive=np.float64(1), priors={}))
    others = [
        wm.probit("h ~ x", positive=1),
        wm.logistic("h ~ z", positive=1),
        wm.logistic("h ~ x"),
        wm.logistic("h ~ x", positive=1, priors={"x": "Normal(0, 1)"}),
        "h ~ x",
    ]
    assert not any(map(recipe.same_as, others))

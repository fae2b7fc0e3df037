"""Impossible outcomes are refused with their rows and a cure, and no term reads the outcome."""

import numpy as np
import pandas as pd
import pytest

import workbench_models as wm
from workbench import WorkbenchError

ROWS = pd.DataFrame(
    {
        "x": [0.1, 0.9, 0.4, 0.6],
        "y": [1, 2, 3, 4],
        "n": [5, 5, 3, 9],
        "seen": [True, False, True, True],
    },
    index=list("abcd"),
)
BINOMIAL, WEIBULL = wm.binomial("y ~ x", trials="n"), wm.weibull("y ~ x", event="seen")


@pytest.mark.parametrize(
    ("recipe", "change", "message"),
    [
        (BINOMIAL, {"y": [1, 6, 3, 4]}, r"more successes.*1 row \('b'\).*6 out of 5.*failures"),
        (BINOMIAL, {"y": [1, 0.5, 0, 1]}, r"0.5 in 1 row \('b'\).*proportions, multiply"),
        (BINOMIAL, {"n": [5, 5, -3, 9.5]}, r"'n' has -3.0, 9.5 in 2 rows \('c', 'd'\)"),
        (BINOMIAL, {"n": [5, None, 3, 9]}, r"missing.*'n' in 1 row \('b'\)"),
        (BINOMIAL, {"n": 0, "y": 0}, "0 in every row"),
        (wm.beta("y ~ x"), {"y": [0.2, 0.5, 1, 0.1]}, r"1.0 in 1 row \('c'\).*use binomial"),
        (wm.beta("y ~ x"), {"y": [20, 50, 0.5, 10]}, r"3 rows.*divide the column by 100"),
        (WEIBULL, {"y": [1, 0, 3, 4]}, r"0 in 1 row \('b'\).*half a unit"),
        (WEIBULL, {"y": [1, -2, 3, 4]}, r"-2 in 1 row \('b'\).*start of"),
        (WEIBULL, {"seen": [2, 1, 2, 2]}, r"2 in 3 rows \('a', 'c', 'd'\).*\['seen'\] == 2"),
        (WEIBULL, {"seen": ["dead", "alive"] * 2}, "'dead', 'alive'.*Say which"),
        (WEIBULL, {"seen": [1, None, 0, 1]}, r"missing.*'seen' in 1 row \('b'\)"),
        (WEIBULL, {"seen": 0}, "no event"),
        (wm.lognormal("y ~ x", event="died"), {}, "no column 'died'"),
        (wm.linear("y ~ x", sigma="~ z"), {}, "no column 'z'"),
        (wm.linear("y ~ x", sigma="~ offset(x)"), {}, "takes no offset"),
        (
            wm.linear("y ~ x", sigma="~ x", priors={"sigma": "Exponential(1)"}),
            {},
            "sigma_Intercept",
        ),
    ],
)
def test_impossible_data(recipe, change, message):
    with pytest.raises(WorkbenchError, match=message):
        recipe.build(ROWS.assign(**change))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: wm.binomial("y ~ x", trials=10), "name of a column.*add a column"),
        (lambda: wm.binomial("y ~ x", trials="y"), "is the outcome"),
        (lambda: wm.weibull("y ~ x", event=ROWS.seen), "name of a column"),
        (lambda: wm.weibull("y ~ x + seen", event="seen"), "part of the outcome"),
        (lambda: wm.weibull("y ~ x", event="seen", shape="~ (1 | seen)"), "part of the outcome"),
        (lambda: wm.linear("y ~ x", sigma="~ y"), "can't also be a predictor"),
        (lambda: wm.linear("y ~ x", sigma="x"), "sigma='~ x'"),
        (lambda: wm.linear("y ~ x", sigma=2), "priors="),
    ],
)
def test_mistakes_that_need_no_data(make, message):
    with pytest.raises(WorkbenchError, match=message):
        make()


def test_the_dot_leaves_out_the_trials_and_the_event():
    binomial = wm.binomial("y ~ .", trials="n").build(ROWS.drop(columns="seen"))
    weibull = wm.weibull("y ~ .", event="seen", shape="~ .").build(ROWS.drop(columns="n"))
    terms = [binomial.model.coords["term"], *map(weibull.model.coords.get, ("term", "shape_term"))]
    assert set(terms) == {("Intercept", "x")}


@pytest.mark.parametrize(
    "seen",
    [
        [1, 0, 1, 1],
        [1.0, 0.0, 1.0, 1.0],
        pd.array([True, False, True, True], "boolean"),
        pd.Categorical(["Yes", "No", "Yes", "Yes"]),
        ["TRUE", "false", "True", "1"],
    ],
)
def test_an_event_column_as_users_code_it(seen):
    built = WEIBULL.build(ROWS.assign(seen=seen))
    assert built.censoring.upper.tolist() == [np.inf, 2, np.inf, np.inf]
    new = built.censoring.of_new_rows(ROWS.assign(seen=seen))
    assert new.sides(ROWS.y.to_numpy()).tolist() == [0, 1, 0, 0] and not new.unread

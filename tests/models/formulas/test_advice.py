"""Other libraries' notation, and an outcome of the wrong kind, get advice that fits."""

import numpy as np
import pandas as pd
import pytest

import workbench_models as wm
from workbench import WorkbenchError

ROWS = pd.DataFrame({"x": np.linspace(-1, 1, 30), "z": np.arange(30) % 7, "g": list("abc") * 10})
ROWS = ROWS.assign(y=ROWS.x**2, count=ROWS.z, day=pd.date_range("2020", periods=30).astype(str))


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("conv | trials(n) ~ arm", "trials="),
        ("cbind(s, n - s) ~ x", "trials="),
        ("p(s, n) ~ x", "trials="),
        ("s / n ~ x", "offset(log(n))"),
        ("Surv(t, e) ~ x", "event="),
        ("y | cens(c) + weights(w) ~ x", "event="),
        ("y | weights(w) ~ x", "repeat(data['w'])"),
        ("np.log(y) ~ x", "lognormal"),
        ("log(y + 1) ~ x", "as a column"),
        ("factor(y) ~ x", "Write y alone"),
        ("y[Yes] ~ x", "positive="),
        ("y ~ x ~ z", "the one ~"),
        ("y ~ lo(z)", "s(z)"),
        ("y ~ s(g, bs='re')", "(1 | g)"),
        ("y ~ te(x, z)", "ns(x, df=3) * ns(z, df=3)"),
        ("y ~ as.factor(z)", "C(z)"),
        ("y ~ C(g, Treatment('b'))", 'C(g, reference="label")'),
        ("y ~ C(g, Sum)", 'C(g, reference="label")'),
        ("y ~ (1 | p | g)", "one bar"),
        ("y ~ splines::ns(x, 3)", "without its package"),
        ("y ~ day", "days since"),
    ],
)
def test_notation(formula, advice):
    with pytest.raises(WorkbenchError) as error:
        wm.linear(formula).build(ROWS)
    assert advice in str(error.value)
    assert ("lognormal" in str(error.value)) == (advice in ("lognormal", "event="))


@pytest.mark.parametrize("term", ["ns(x, df=3) * ns(z, df=3)", "I((x > 0) * (z > 0))"])
def test_the_advised_terms_work(term):
    wm.linear(f"y ~ {term}").build(ROWS)


@pytest.mark.parametrize(
    ("family", "outcome", "advice"),
    [
        (wm.linear, "g", "logistic, categorical or ordinal"),
        (wm.logistic, "g", "categorical or ordinal"),
        (wm.logistic, "count", "poisson"),
        (wm.logistic, "y", "proportions"),
        (wm.logistic, "x", "linear"),
        (wm.poisson, "x", "linear"),
        (wm.poisson, "y", "gamma"),
        (wm.lognormal, "count", "negative_binomial"),
    ],
)
def test_an_outcome_of_another_kind(family, outcome, advice):
    with pytest.raises(WorkbenchError, match=advice):
        family(f"{outcome} ~ z").build(ROWS)


def test_limits_are_checked_before_any_work():
    with pytest.raises(WorkbenchError, match="limit of 100"):
        wm.ordinal("y ~ x", classes=range(10**12))
    with pytest.raises(WorkbenchError, match="limit of 1,000"):  # Not that the rows are too few.
        wm.linear("y ~ bs(x, df=100) * ns(z, df=100)").build(ROWS)

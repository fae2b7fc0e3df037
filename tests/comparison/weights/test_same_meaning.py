"""An average over formulas is of one quantity, or it says that it is not."""

import re

import pymc as pm
import pytest
from named_fits import DATA, average, fit_of, formula_fit, printed
from pytest import approx

import workbench as wb
import workbench_models as wm


def assert_doubted(result, cause):
    [finding] = result.findings
    assert finding.code == "meanings-differ" and re.search(cause, finding.message)


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "form",
    [
        "bs(x, df=4)",
        "x:z",
        "(0 + x | g)",
        "offset(x)",
        *map(
            slow, ["s(x)", "poly(x, 2)", "ns(x, df=3)", "log(x)", "I(x^2)", "scale(x)", "C(x > 2)"]
        ),
    ],
)
def test_a_term_in_another_form_is_not_absent(form):
    ensemble = average("y ~ x", f"y ~ {form}")
    selection = lambda p: p["coefficient"].sel(term=["x"] if "x" in p.term else [])  # noqa: E731
    for quantity in ("x", "coefficient[x]", {"a": "x"}, {"a": selection}):
        with pytest.raises(wb.WorkbenchError, match=r"'b' has no .* isn't zero there"):
            ensemble.estimate(quantity, absent="zero")
    with pytest.raises(wb.WorkbenchError, match="Average something that the models share"):
        ensemble.estimate("coefficient", absent="zero")


@pytest.mark.parametrize(
    ("a", "b", "name", "cause"),
    [
        ("y ~ f", "y ~ C(f, reference='b')", "f[c]", r"C\(f, reference='b'\) \(against b\)"),
        ("y ~ f", "y ~ 0 + f", "Intercept", "every level"),
        ("y ~ 0 + f", "y ~ x", "f", "isn't zero"),
        slow("y ~ f / x", "y ~ f + x", "f[b]:x", "isn't zero"),
        ("y ~ x", "bambi: y ~ bs(x, df=4)", "x", "isn't zero"),
        slow("y ~ f", "y ~ (1 | f)", "f[c]", r"sd\(Intercept \| f\)"),
        slow("y ~ x * z", "y ~ z * x", "x:z", "z:x"),
        slow("y ~ (1 | g)", "y ~ (x | g)", "g_sd", "isn't zero"),
        slow("poisson: count ~ shape", "negative_binomial: count ~ shape", "shape", "fit.table"),
        slow("y ~ x", "normal_mixture: y ~ x", "Intercept", "isn't zero"),
        slow("logistic: h ~ x", "gaussian_classifier: h ~ x + z", "x", "isn't zero"),
        slow("y ~ x", "bambi: y ~ x", "coefficient", "isn't zero"),
        slow("bambi: y ~ x", "bambi: y ~ scale(x)", "x", "isn't zero"),
        slow("bambi: y ~ x", "bambi: y ~ hsgp(x, m=5, c=2)", "x", "isn't zero"),
        slow("bambi: y ~ x", "bambi: y ~ (0 + x | g)", "x", "isn't zero"),
        slow("y ~ (1 | g)", "bambi: y ~ (1 | g)", "sd(Intercept | g)", r"1\|g"),
    ],
)
def test_what_is_held_under_another_name_is_refused(a, b, name, cause):
    with pytest.raises(wb.WorkbenchError, match=cause):
        average(a, b).estimate(name, absent="zero")


@pytest.mark.parametrize(
    ("a", "b", "name", "cause"),
    [
        ("y ~ f", "y ~ 0 + f", "f[c]", "every level"),
        ("y ~ offset(x)", "y ~ f", "Intercept", "offsets differ"),
        ("y ~ x", "y ~ x + I(x^2)", "x", r"reads 'x' as x, and the other as I\(x\^2\) \+ x"),
        ("y ~ x", "y ~ bs(x, df=4)", "Intercept", "reads 'x' as"),
        ("time ~ x", "lognormal: time ~ x", "x", "'identity' in one, and 'log'"),
        ("time ~ x", "lognormal: time ~ x", "sigma", "'identity' in one, and 'log'"),
        ("time ~ x", "gamma: time ~ x", "sigma", "nothing shows that it is zero"),
        slow("y ~ x * z", "y ~ x * scale(z)", "x", "reads 'z' as"),
        slow("logistic: flag ~ x", "probit: flag ~ x", "x", "logit.*probit"),
        slow("gamma: time ~ x", "lognormal: time ~ x", "Intercept", "log of the median"),
        slow("y ~ bs(x, df=4)", "bambi: y ~ bs(x, df=4)", "bs(x, df=4)[1]", "Bambi's"),
        # Bambi's p is the chance of the first class.
        slow("logistic: answer ~ x", "bambi bernoulli: answer ~ x", "x", "against no.*against yes"),
    ],
)
def test_what_only_shares_a_name_says_so(a, b, name, cause):
    assert_doubted(average(a, b).estimate(name, absent="zero"), cause)


@pytest.mark.parametrize(
    ("a", "b", "name"),
    [
        ("y ~ x", "y ~ f", "x"),
        ("y ~ x + I(x^2)", "y ~ x", "I(x^2)"),
        ("y ~ x * z", "y ~ x", "x:z"),
        ("gamma: time ~ x", "lognormal: time ~ x", "x"),
        slow("y ~ x + (x | g)", "y ~ x + (1 | g)", "sd(x | g)"),
        slow("y ~ x + (x | g)", "y ~ x + (1 | g)", "sd(Intercept | g)"),
        slow("y ~ x + (x | g)", "y ~ x", "x"),
        slow("y ~ x + (x | g)", "y ~ x + (x || g)", "cor(Intercept, x | g)"),
        slow("y ~ x + (x | g)", "y ~ x + (x + z | g)", "cor(Intercept, x | g)"),
        slow("y ~ x * z", "y ~ z * x", "x"),
        slow("y ~ x", "y ~ 0 + x", "Intercept"),
        slow("y ~ x", "normal_mixture: y ~ x", "x"),
        slow("zero_inflated_poisson: count ~ x", "poisson: count ~ x", "extra_zeros"),
        slow("y ~ x", "bambi: y ~ x", "x"),
        slow("y ~ x", "bambi: y ~ x", "sigma"),
        slow("y ~ f", "bambi: y ~ f", "f[c]"),
        slow("y ~ f", "bambi: y ~ bs(x, df=4)", "f[c]"),
        slow("logistic: flag ~ x", "bambi bernoulli: flag ~ x", "x"),
    ],
)
def test_what_is_shared_or_truly_absent_is_averaged_with_no_doubt(a, b, name):
    result = average(a, b).estimate(name, absent="zero")
    means = [printed(formula_fit(x))["mean"].get(name, 0) for x in (a, b)]
    assert result.table["mean"].item() == approx(sum(means) / 2) and not result.findings


def test_a_main_effect_beside_an_interaction_comes_with_a_warning():
    result = average("y ~ x", "y ~ x * z").estimate("coefficient", absent="zero")
    assert_doubted(result, "interact with 'z'")


def test_other_data_under_one_name_are_noticed():
    changed = DATA.assign(
        x=DATA.x * 10, f=DATA.f.astype("category").cat.reorder_categories([*"bac"])
    )
    other = fit_of(wm.linear("y ~ x + f"), changed)
    assert_doubted(average("y ~ x", other).estimate("x"), "different values of 'x'")
    assert_doubted(average("y ~ f", other).estimate("f[c]"), "against b")
    for name in ("f[b]", "f"):
        with pytest.raises(wb.WorkbenchError, match="against b"):
            average("y ~ f", other).estimate(name, absent="zero")


def hand_written(size):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("beta", shape=size).sum() + pm.Normal("x"), observed=DATA.y)
    return fit_of(model)


def test_hand_written_models_are_checked_as_far_as_they_can_be():
    two = hand_written(2)
    with pytest.raises(wb.WorkbenchError, match="different lengths"):
        average(two, hand_written(3)).estimate("beta[2]", absent="zero")
    with pytest.raises(wb.WorkbenchError, match="isn't zero"):
        average(two, "y ~ bs(x, df=4)").estimate("x", absent="zero")
    assert_doubted(average(two, "y ~ f").estimate("beta", absent="zero"), "leave 'b' out")
    assert_doubted(average(two, "y ~ f").estimate("f[b]", absent="zero"), "leave 'a' out")
    assert (
        average(two, "y ~ f").estimate({"b": "f[b]"}, absent="zero").table.inclusion.item() == 0.5
    )


@pytest.mark.slow
def test_a_scale_that_varies_has_terms_of_its_own():
    varying = fit_of(wm.linear("y ~ z", sigma="~ x"))
    assert average("y ~ x", varying).estimate("x", absent="zero").table.inclusion.item() == 0.5
    assert not average("y ~ x", varying).estimate("sigma_x", absent="zero").findings
    for name in ("sigma", "sigma_Intercept"):
        with pytest.raises(wb.WorkbenchError, match="isn't zero"):
            average("y ~ x", varying).estimate(name, absent="zero")
    median = fit_of(wm.lognormal("time ~ x", sigma="~ x"))
    assert not average("lognormal: time ~ x", median).estimate("x").findings
    both = average(fit_of(wm.gamma("time ~ x", shape="~ x")), median)
    assert_doubted(both.estimate("x"), "of the mean.*of the median")
    with pytest.raises(wb.WorkbenchError, match="shape_x"):
        both.estimate("sigma_x", absent="zero")


@pytest.mark.slow
def test_two_families_parameters_of_one_name_come_with_a_warning():
    [finding] = average("gamma: time ~ x", "weibull: time ~ x").estimate("shape").findings
    assert "families are gamma and weibull" in finding.message

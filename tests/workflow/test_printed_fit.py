"""What a fit prints, and that each name in it can be asked for."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from named_fits import DATA, average, fit_of, formula_fit, printed
from pytest import approx

import workbench as wb
import workbench_models as wm

slow = pytest.mark.slow
NAMES = {
    "y ~ s(x) + (1 | g)": "Intercept; sd(s(x)); sd(Intercept | g); sigma",
    "y ~ x + (1 + x | number)": (
        "Intercept; x; sd(Intercept | number); sd(x | number); cor(Intercept, x | number); sigma"
    ),
    "student_t: y ~ sigma + odd": "Intercept; `sigma`; odd[a, b]; odd[c]]; sigma; nu",
    "ordinal: grade ~ x + (1 | g)": "cutpoint[low|mid]; cutpoint[mid|high]; x; sd(Intercept | g)",
    "categorical: f ~ h": "Intercept[b]; Intercept[c]; h[right][b]; h[right][c]",
    "normal_mixture: y ~ x": "mean[1]; mean[2]; x; sigma[1]; sigma[2]; weights[1]; weights[2]",
    "gaussian_classifier: h ~ x + z": (
        "shares[left]; shares[right]; mean[left, x]; mean[left, z]; mean[right, x]; "
        "mean[right, z]; sd[x]; sd[z]; correlation[x, z]"
    ),
    "bambi: y ~ f + (0 + h | number)": (
        "Intercept; f[b]; f[c]; h|number_sigma[left]; h|number_sigma[right]; sigma"
    ),
}


@pytest.mark.parametrize("text", NAMES)
def test_a_fit_prints_what_a_reader_wants_in_order(text):
    fit = formula_fit(text)
    assert "; ".join(printed(fit).index) == NAMES[text]
    assert fit.table["mean"].iloc[: len(printed(fit))].tolist() == printed(fit)["mean"].tolist()
    for output in (str(fit), fit._repr_html_()):
        assert "…" not in output and "standardised" not in output


def assert_names_work(fit, step=1):
    ensemble = average(fit)
    for name, mean in [*printed(fit)["mean"].items(), *fit.table["mean"][::step].items()]:
        assert ensemble.estimate(name).table["mean"].to_dict() == {name: approx(mean)}
    assert ensemble.estimate({"a": name}).table["mean"].item() == approx(mean)


@pytest.mark.parametrize("text", NAMES)
def test_every_printed_name_and_row_of_the_table_can_be_estimated(text):
    assert_names_work(formula_fit(text))


@slow
@pytest.mark.parametrize(
    ("family", "outcome"),
    [
        *[(x, "count") for x in dir(wm) if x.endswith(("poisson", "negative_binomial"))],
        *[(x, "time") for x in ("linear", "student_t", "gamma", "lognormal", "normal_mixture")],
        ("weibull", "time"),
        ("beta", "share"),
        *[(x, "grade") for x in ("ordinal", "categorical")],
        *[(x, "flag") for x in ("logistic", "probit")],
    ],
)
def test_so_they_can_in_every_family_with_terms_chosen_at_random(family, outcome):
    rng = np.random.default_rng(list(family.encode()))
    fixed = rng.choice(["sigma", "shape", "odd * z", "bs(x, df=4)", "C(number)"], 2, replace=False)
    varying = rng.choice(["(1 | g:h)", "(z || g)", "(odd | g)", "(1 | g) + (0 + z | g)"])
    assert_names_work(formula_fit(f"{family}: {outcome} ~ {' + '.join(fixed)} + {varying}"), 5)


def test_the_keys_of_priors_can_be_estimated_whatever_the_priors():
    priors = {"sd(z | g)": "HalfNormal(1)"}
    recipe = wm.linear("y ~ f + (z || g) + (x | h)", sigma="~ x + (1 | g)", priors=priors)
    ensemble = average(fit_of(recipe))
    sizes = {key: len(ensemble.estimate(key).table) for key in recipe.build(DATA).priors()}
    assert sizes.pop("f") == 2 and set(sizes.values()) == {1} and "cor(h)" in sizes


def test_what_is_left_out_is_counted_with_its_worst_diagnostics():
    fit = formula_fit("y ~ x + (1 + x | number)")
    rest, note = fit.table[6:], fit.view().parts[2]
    assert {"number_z[10, x]", "number_effect[10, x]", "standardised[x]"} <= set(rest.index)
    assert f"{len(rest)} sampling parameters and group effects" in note
    assert f"at most {rest.rhat.max():.3f} and ESS at least {rest.ess.min():.0f}" in note


def test_wide_data_keep_every_coefficient_and_print_the_clearest():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 101))).add_prefix("x")
    fit = fit_of(wm.linear("x0 ~ ."), wide)
    slopes = fit.table.filter(like="coefficient[x", axis=0)
    clearest = (slopes["mean"] / slopes["sd"]).abs().nlargest(38).index.str[12:-1]
    assert len(slopes) == 100 and "62 of the 100 coefficients" in str(fit)
    assert set(printed(fit).index) == {"Intercept", "sigma", *clearest}


def test_a_hand_written_model_leads_with_its_small_variables():
    with pm.Model() as model:
        raw = pm.Normal("raw", shape=70)
        effect = pm.Deterministic("effect", raw * pm.HalfNormal("tau"))
        mean = effect[:60] + pm.Normal("beta", shape=3).sum()
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=DATA.y)
    fit = fit_of(model)
    variables = printed(fit).index.str.split("[").str[0]
    assert list(variables.unique()) == ["tau", "sigma", "beta", "effect", "raw"]
    assert (variables == "beta").sum() == 3 and "53 of the 70 elements of 'raw'" in str(fit)
    assert_names_work(fit, 20)


def test_an_unknown_name_gets_the_nearest_ones():
    ensemble = average("y ~ x + (1 + x | number)")
    for name in ("sd(x|number)", {"a": "sd(x|number)"}):
        with pytest.raises(wb.WorkbenchError, match=r"nearest names are 'sd\(x \| number\)'"):
            ensemble.estimate(name, absent="zero")


@slow
def test_a_choice_takes_the_printed_names():
    fit = wb.fit({"m": wm.linear("y ~ x")}, DATA, sampler="laplace", seed=1, progress=False)["m"]
    choice = wb.choose(lambda p: {"stay": 1, "go": p["coefficient"].sel(term="x")}, fit)
    assert choice.value_of_information("x").value == approx(
        choice.value_of_information().value, rel=0.05
    )


@slow
def test_a_loaded_study_and_policy_have_the_same_names(tmp_path):
    models = {"m": wm.linear("y ~ bs(x, df=8) + f")}
    study = wb.fit(models, DATA, sampler="laplace", seed=1, progress=False)
    study.save(tmp_path / "study")
    assert str(wb.load(tmp_path / "study")["m"]) == str(study["m"])
    ensemble = wb.compare(study, criteria="waic").average({"m": 1})
    ensemble.policy(wb.losses.squared()).save(tmp_path / "policy")
    loaded = wb.load(tmp_path / "policy").ensemble
    pd.testing.assert_frame_equal(loaded.estimate("f").table, ensemble.estimate("f").table)

"""The regularised horseshoe, against simulation from Piironen and Vehtari's definition."""

import numpy as np
import pandas as pd
import pytest
from catalogue_graphs import evaluate_at, mixed_frame
from pytest import approx
from scipy import special, stats

import workbench as wb
import workbench_models as wm
from workbench import WorkbenchError

DATA = mixed_frame()
ONE = {"slopes": "Horseshoe(1)"}


def sparse_frame(rows, inputs, effect=1):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, inputs))).add_prefix("x")
    return frame.assign(y=effect * (frame.x0 - frame.x1) + rng.normal(size=rows))


def test_each_term_without_a_prior_of_its_own_has_one_local_scale():
    recipe = wm.categorical("h ~ x * f + ns(z, df=3) + s(y)", priors=ONE | {"x": "Normal(0, 1)"})
    built = recipe.build(DATA)
    assert built.model.coords["sparse_term"] == ("f", "ns(z, df=3)", "s(y)", "x:f")
    assert list(built.priors()) == ["Intercept", "x", "sd(s(y))", "slopes"]
    assert built.effects == ("shrunk", "local_scale")


@pytest.mark.parametrize(
    ("family", "y", "noise"),
    [
        (wm.linear, DATA.y, 0.5),  # The value that evaluate_at gives sigma.
        (wm.logistic, np.arange(120) % 5 == 0, 1 / np.sqrt(0.2 * 0.8)),
        (wm.probit, np.arange(120) % 2, 0.6 * 2),
        (wm.poisson, np.arange(120) % 2, 1 / np.sqrt(0.5)),
    ],
)
def test_the_global_scale_follows_the_terms_rows_and_noise(family, y, noise):
    model = family("y ~ x + z + f", priors=ONE).build(DATA.assign(y=y)).model
    scale = evaluate_at(model, model["global_scale"].owner.inputs[-1])
    assert scale == approx(1 / (3 - 1) * noise / np.sqrt(120))


@pytest.mark.parametrize(
    ("priors", "cure"),
    [
        ({"slopes": "Horseshoe(0)"}, "expect to matter"),
        ({"slopes": "Horseshoe(2)"}, "has 2 terms.*Expect fewer"),
        ({"slopes": "Horseshoe()"}, "give terms"),
        ({"x": "Horseshoe(1)"}, "{'slopes': "),
    ],
)
def test_silly_arguments_are_refused(priors, cure):
    with pytest.raises(WorkbenchError, match=cure):
        wm.linear("y ~ x + f", priors=priors).build(DATA)


@pytest.fixture(scope="module")
def tiny():
    data = sparse_frame(12, 3) * [1, 10, 0.1, 5]
    return data, wb.fit({"m": wm.linear("y ~ .", priors=ONE)}, data, seed=0, progress=False)


@pytest.mark.slow
@pytest.mark.longest
def test_the_evidence_and_coefficients_match_simulation_from_the_prior(tiny):
    """The scales are drawn from their priors. Given them, the outcome is multivariate normal."""
    data, study = tiny
    y, x, rng = data.y.to_numpy(), data.drop(columns="y").to_numpy(), np.random.default_rng(0)
    sigma, slab = rng.exponential(y.std(), (200_000, 1)), 2.5 * y.std()
    tau = np.abs(rng.standard_cauchy(sigma.shape)) * sigma / (3 - 1) / np.sqrt(12)
    local = rng.standard_cauchy((len(sigma), 3))
    variances = tau**2 * slab**2 * local**2 / (slab**2 + tau**2 * local**2)
    z, centred = stats.zscore(x), y - y.mean()
    precision = z.T @ z / sigma[..., None] ** 2 + np.eye(3) / variances[..., None]
    score = z.T @ centred / sigma**2
    means = np.linalg.solve(precision, score[..., None])[..., 0]
    log_weights = (
        stats.norm.logpdf(centred, 0, sigma).sum(axis=1)
        - np.log1p(12 * slab**2 / sigma[:, 0] ** 2) / 2  # The intercept.
        + ((means * score - np.log(variances)).sum(axis=1) - np.linalg.slogdet(precision)[1]) / 2
    )
    exact = special.logsumexp(log_weights) - np.log(len(sigma))
    comparison = wb.compare(study, criteria=["evidence", "aic"], seed=0, progress=False)
    assert comparison.table.log_evidence["m"] == approx(exact, abs=0.06)
    assert "uncountable-parameters" in {finding.code for finding in comparison.findings}
    draws = study["m"].idata.posterior["coefficient"].to_numpy().reshape(-1, 4)[:, 1:]
    error = draws.mean(axis=0) - special.softmax(log_weights) @ means / x.std(axis=0)
    assert error / draws.std(axis=0) == approx(0, abs=0.08)


@pytest.mark.slow
@pytest.mark.longest
def test_a_saved_study_predicts_the_same(tiny, tmp_path):
    data, study = tiny
    study.save(tmp_path / "study.nc")
    loaded = wb.load(tmp_path / "study.nc")["m"]
    assert loaded.predict(data).mean().equals(study["m"].predict(data).mean())


@pytest.mark.slow
@pytest.mark.longest
@pytest.mark.parametrize(
    ("rows", "inputs", "effect"), [(50, 100, 1), (50, 100, 10), (2000, 30, 10)]
)
def test_it_samples_cleanly_with_few_rows_or_strong_effects(rows, inputs, effect):
    recipe = wm.linear("y ~ .", priors={"slopes": "Horseshoe(5)"})
    fit = wb.fit({"m": recipe}, sparse_frame(rows, inputs, effect), seed=0, progress=False)["m"]
    assert {finding.code for finding in fit.findings} <= {"resampled"}
    assert fit.idata.posterior.sizes["draw"] == 1000
    means = fit.idata.posterior["coefficient"].mean(("chain", "draw")).to_series()
    assert set(means.drop("Intercept").abs().nlargest(2).index) == {"x0", "x1"}

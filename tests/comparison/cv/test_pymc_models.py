"""Cross-validation of PyMC models, through the public API, against closed forms."""

import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conjugate import line
from exact_draws import SIZE, given
from pytest import approx
from scipy import special, stats

import workbench as wb
import workbench_models as wm
from workbench.core.findings import serious_findings

QUIET = {"seed": 1, "progress": False}
EXACT = line(24, outlier=25)
SITE = np.arange(24) // 6


@pytest.fixture(scope="module")
def study():
    with pm.Model() as model:
        pm.Normal("y", pm.Data("x", EXACT.x) @ pm.Normal("b", 0, 3, shape=2), 1, observed=EXACT.y)
    return wb.fit({"m": model}, **QUIET)


def scored(study, scheme, **options):
    return wb.compare(study, validation=scheme, criteria="loo", **options).score("m")


@pytest.mark.parametrize(
    ("scheme", "exact"),
    [
        (wb.cv.loo(), EXACT.exact_loo()),
        (wb.cv.groups(SITE), [EXACT.exact(np.flatnonzero(g == SITE), g != SITE) for g in range(4)]),
        (wb.cv.groups(SITE, joint=False), [EXACT.exact(i, SITE[i] != SITE) for i in range(24)]),
        (wb.cv.future(after=16), [EXACT.exact(t, np.arange(24) < t) for t in range(16, 24)]),
        pytest.param(wb.cv.kfold(24), EXACT.exact_loo(), marks=pytest.mark.slow),
    ],
    ids=["loo", "groups", "rows of groups", "future", "kfold"],
)
def test_schemes_with_a_gross_outlier(study, scheme, exact):
    score = scored(study, scheme)
    assert not serious_findings(score.findings)
    assert score.mcse < 0.4
    assert score.elpd == approx(np.sum(exact), abs=4 * score.mcse)


def test_held_out_predictions_ignore_their_own_row(study):
    exact = [EXACT.predictive(i, np.arange(24) != i).mean[0] for i in range(24)]
    assert list(wb.loo(study["m"]).held_out().mean()) == approx(exact, abs=0.06)


def test_a_fit_and_its_tree_agree_until_the_repair(study):
    fit = study["m"]
    assert wb.loo(fit.idata).elpd == approx(wb.loo(fit, repair=False).elpd)
    assert wb.waic(fit.idata).elpd == approx(wb.waic(fit).elpd)
    with pytest.raises(wb.WorkbenchError, match="Candidate"):
        wb.loo(fit, target="y")


@pytest.mark.slow
def test_other_processes_give_the_same_folds(study):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = scored(study, wb.cv.kfold(3), executor=pool, seed=5)
    study["m"].fitted._memory.clear()
    assert list(there.pointwise) == approx(list(scored(study, wb.cv.kfold(3), seed=5).pointwise))


@pytest.mark.slow
def test_an_autoregression_is_scored_forward_only():
    y = np.random.default_rng(0).normal(size=40).cumsum() / 2
    with pm.Model() as model:
        pm.AR("y", pm.Normal("rho", shape=1), 1, init_dist=pm.Normal.dist(0, 2), observed=y)
    study = wb.fit({"m": model}, **QUIET)
    variance = 1 / (1 + np.cumsum(y**2)[18:38])
    rho, last = variance * np.cumsum(y[1:] * y[:-1])[18:38], y[19:39]
    exact = stats.norm.logpdf(y[20:], rho * last, np.sqrt(1 + variance * last**2))
    assert list(scored(study, wb.cv.future(after=20)).pointwise) == approx(list(exact), abs=0.03)
    with pytest.raises(wb.WorkbenchError, match="leak"):
        scored(study, wb.cv.kfold(4))


@pytest.mark.slow
def test_a_discrete_latent_stays_whole_in_a_repair():
    y = np.r_[np.random.default_rng(0).normal(size=14), 20]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1 + pm.Bernoulli("wide", 0.5)), 1, observed=y)

    def log_evidence(values):
        dists = [stats.multivariate_normal(cov=np.eye(len(values)) + v) for v in (1, 4)]
        return special.logsumexp([dist.logpdf(values) for dist in dists])

    exact = [log_evidence(y) - log_evidence(np.delete(y, i)) for i in range(15)]
    loo = wb.loo(wb.fit({"m": model}, **QUIET)["m"])
    assert loo.table.loc[14, "method"] == "moment matching"
    assert loo.pointwise[14] == approx(exact[14], abs=0.05)
    assert loo.elpd == approx(sum(exact), abs=4 * loo.mcse)


@pytest.mark.slow
def test_a_bambi_fit_compares_with_a_catalogue_model():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(5, 1, 80)})
    data["y"] = 2 * data["x"] + rng.normal(size=80)
    with warnings.catch_warnings(action="ignore"):
        import bambi

        model = bambi.Model("y ~ x", data)
        tree = model.fit(chains=4, cores=1, random_seed=1, progressbar=False)
        model.compute_log_likelihood(tree)
    ours = wb.fit({"ours": wm.linear("y ~ x")}, data, **QUIET)["ours"]
    table = wb.compare({"bambi": tree, "ours": ours}).table
    # Under a flat prior, each row's held-out predictive is a Student t.
    x = np.c_[np.ones(80), data["x"]]
    hat = x @ np.linalg.pinv(x)
    residual, kept = data["y"] - hat @ data["y"], 1 - hat.diagonal()
    scale = np.sqrt((residual @ residual - residual**2 / kept) / 77 / kept)
    exact = stats.t.logpdf(residual / kept, 77, scale=scale).sum()
    assert table[["elpd", "elpd_waic"]].to_numpy() == approx(exact, abs=0.5)
    other = wb.fit({"other": wm.linear("y ~ x")}, data.assign(y=data["y"] + 1), **QUIET)["other"]
    with pytest.raises(wb.WorkbenchError, match="different outcomes"):
        wb.compare({"bambi": tree, "other": other})


def test_a_row_that_bounds_a_parameter_is_not_trusted_to_psis():
    """Under a Pareto prior, Uniform(0, θ) has a Pareto posterior and a closed-form evidence."""
    y = np.r_[np.random.default_rng(0).uniform(size=14), 1.3]
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("theta", 2, 0.5, initval=4), observed=y)
    draws = stats.pareto(17, scale=1.3).rvs(SIZE, random_state=0)
    fit = given(model, {"theta": draws})
    plain = wb.loo(fit, repair=False)
    assert list(plain.table.index[~plain.table.reliable]) == [14]
    exact = np.log(16 / 17) + 16 * np.log(y[:14].max()) - 17 * np.log(1.3)
    repaired = wb.loo(fit).table.loc[14]
    assert repaired.elpd == approx(exact, abs=4 * repaired.mcse) and repaired.mcse < 0.2


def test_groups_match_only_by_label_for_a_model_that_sorted_its_rows():
    frame = pd.DataFrame({"y": EXACT.y, "site": SITE})
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=np.sort(frame.y))
    study = wb.fit({"m": model}, frame, sampler="laplace", **QUIET)
    with pytest.raises(wb.WorkbenchError, match="another order"):
        scored(study, wb.cv.groups(SITE))
    by_name, by_label = (scored(study, wb.cv.groups(x)) for x in ("site", frame.site))
    assert by_label.elpd == approx(by_name.elpd)


def test_a_refit_that_leaves_a_flat_prior_alone_names_it():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("level", shape=4)[SITE], observed=EXACT.y)
    study = wb.fit({"m": model}, sampler="laplace", **QUIET)
    with pytest.raises(wb.WorkbenchError, match="bear on some of 'level'"):
        scored(study, wb.cv.groups(SITE))

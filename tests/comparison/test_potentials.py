"""Criteria of a model whose likelihood is partly or wholly a Potential. Truths are closed forms."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from exact_draws import SIZE, codes, given
from model_kinds import COUNT, POSITIVE, REAL, X, with_any_draws
from pytest import approx
from scipy import special, stats

import workbench as wb
from workbench.core.findings import serious_findings

TIMES = np.minimum(np.random.default_rng(0).exponential(4, 40), 3)
ENDED = TIMES < 3
EVENTS, EXPOSURE = ENDED.sum(), TIMES.sum()
DEVIANCE = -2 * (EVENTS * np.log(EVENTS / EXPOSURE) - EVENTS)


def survival(role, observed=True, summed=False):
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        if observed:
            pm.Exponential("y", rate, observed=TIMES[ENDED])
        terms = -rate * TIMES[~ENDED] if observed else ENDED * np.log(rate) - rate * TIMES
        pm.Potential("rest", terms.sum() if summed else terms)
    draws = stats.gamma(2 + EVENTS, scale=1 / (1 + EXPOSURE)).rvs(SIZE, random_state=0)
    return given(model, {"rate": draws}, potentials=role and {"rest": role})


@pytest.mark.parametrize("criterion", ["loo", "waic", "aic", "bic"])
def test_every_criterion_warns_of_a_potential_with_no_role(criterion):
    assert "undeclared-potential" in codes(wb.compare({"m": survival(None)}, criteria=criterion))


@pytest.mark.parametrize("observed", [True, False])
def test_a_potentials_terms_count_as_observations(observed):
    row = wb.compare({"m": survival("likelihood", observed)}).table.loc["m"]
    assert row.bic == approx(DEVIANCE + np.log(40))
    evidence = special.gammaln(2 + EVENTS) - (2 + EVENTS) * np.log(1 + EXPOSURE)
    assert row.log_evidence == approx(evidence, abs=4 * row.mcse_evidence)


def test_a_summed_potential_has_an_aic_and_no_bic():
    comparison = wb.compare({"m": survival("likelihood", summed=True)}, criteria=["aic", "bic"])
    assert comparison.table.aic.item() == approx(DEVIANCE + 2)
    assert np.isnan(comparison.table.bic.item()) and "uncountable-rows" in codes(comparison)


FRAME = pd.DataFrame({"time": TIMES, "ended": ENDED}, index=np.arange(40)[::-1])
RATES = stats.gamma(2 + EVENTS, scale=1 / (1 + EXPOSURE)).rvs(SIZE, random_state=0)


def with_frame(make, **options):
    with pm.Model() as model:
        make(pm.Gamma("rate", 2, 1))
    posterior = az.from_dict({"posterior": {"rate": RATES}})
    return wb.Candidate(model, posterior=posterior, **options)


def censored(rate):
    pm.Censored("y", pm.Exponential.dist(rate), None, 3, observed=TIMES)


def beside(rate):
    pm.Exponential("y", rate, observed=TIMES[ENDED])
    pm.Potential("rest", -rate * TIMES[~ENDED])


def alone(rate):
    pm.Potential("rest", ENDED * np.log(rate) - rate * TIMES)


@pytest.mark.parametrize("make", [beside, alone])
def test_a_potential_scores_each_row_as_its_censored_twin_does(make):
    """Without row i the rate is Gamma(a, b), which gives a Lomax predictive."""
    models = {
        "twin": with_frame(censored),
        "m": with_frame(make, potentials={"rest": "likelihood"}),
    }
    study = wb.fit(models, FRAME, progress=False)
    comparison, others = (wb.compare(study, criteria=x) for x in ("loo", ["waic", "bic"]))
    lomax = stats.lomax(2 + EVENTS - ENDED, scale=1 + EXPOSURE - TIMES)
    exact = np.where(ENDED, lomax.logpdf(TIMES), lomax.logsf(TIMES))
    assert list(comparison.score("m").pointwise[FRAME.index]) == approx(list(exact), abs=0.02)
    assert comparison.table.dse.max() == approx(0, abs=1e-9)
    assert np.ptp(others.table[["elpd_waic", "bic"]].to_numpy(), axis=0) == approx(0, abs=1e-6)
    assert not serious_findings(comparison.findings)
    with pytest.raises(wb.WorkbenchError, match="Potential 'rest'"):
        comparison.score("m").held_out().mean()


def test_a_potentials_rows_are_held_out_by_their_groups():
    model = with_frame(beside, potentials={"rest": "likelihood"}, sampling={"sampler": "laplace"})
    study = wb.fit({"m": model}, FRAME.assign(site=np.arange(40) % 3), progress=False)
    score = wb.compare(study, criteria="loo", validation=wb.cv.groups("site")).score("m")

    def log_evidence(rows):
        shape = 2 + ENDED[rows].sum()
        return special.gammaln(shape) - shape * np.log(1 + TIMES[rows].sum())

    exact = [log_evidence(slice(None)) - log_evidence(np.arange(40) % 3 != g) for g in range(3)]
    assert list(score.pointwise[[0, 1, 2]]) == approx(exact, abs=0.06)
    with pytest.raises(wb.WorkbenchError, match="order of time"):
        wb.compare(study, criteria="loo", validation=wb.cv.future(30))


def normal(b):
    return pm.logp(pm.Normal.dist(b * X[:, 0]), REAL)


@pytest.mark.parametrize(
    ("terms", "values", "measure"),
    [
        (normal, REAL, "density"),
        (lambda b: pm.logp(pm.Poisson.dist(np.exp(b)), COUNT), COUNT, "mass"),
        (lambda b: pm.logp(pm.Bernoulli.dist(logit_p=b), COUNT % 2), COUNT % 2, "mass"),
        (lambda b: POSITIVE * normal(b), None, None),
        (lambda b: normal(b) + np.log(2 * np.pi) / 2, None, None),
    ],
    ids=["normal", "counts", "classes", "weighted", "no constant"],
)
def test_the_outcome_is_the_column_over_which_the_terms_integrate_to_one(terms, values, measure):
    with pm.Model() as model:
        pm.Potential("ll", terms(pm.Normal("b")))
    fit = with_any_draws(model, potentials={"ll": "likelihood"})
    doubts = [finding.code for finding in fit.density.structure.potential_findings]
    assert doubts == ([] if measure else ["not-a-density"])
    if measure:
        assert (list(fit.outcome.values), fit.outcome.measure) == (list(values), (measure,))


def test_a_potential_of_a_series_is_not_left_out_row_by_row():
    with pm.Model() as model:
        pm.Potential("ll", pm.logp(pm.Normal.dist(pm.Normal("rho") * REAL[:-1]), REAL[1:]))
    assert with_any_draws(model, potentials={"ll": "likelihood"}).density.structure.lags == (1,)


def test_a_potential_that_reads_the_outcomes_rows_is_added_to_them():
    with pm.Model() as model:
        mean = pm.Normal("b") * X[:, 0]
        pm.Normal("y", mean, observed=POSITIVE)
        pm.Potential("cut", -pm.logcdf(pm.Normal.dist(-mean), 0))
    fit = with_any_draws(model, potentials={"cut": "likelihood"})
    mean = fit.sample.theta * X[:, 0]
    exact = stats.truncnorm.logpdf(POSITIVE, -mean, np.inf, mean)
    assert fit.log_likelihood.read(slice(None)) == approx(exact)
    assert not fit.density.structure.potential_findings

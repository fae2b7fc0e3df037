"""Fits whose gradients hold series or sparse products, against SciPy and closed forms."""

import numpy as np
import pymc as pm
import pytensor.sparse as ps
import pytest
from pytest import approx
from scipy import sparse, special, stats

import workbench as wb
from workbench.core.findings import serious_findings

RNG = np.random.default_rng(8)
TIMES = stats.gamma(2.8).rvs(180, random_state=RNG)
COUNTS = stats.nbinom(2.5, 0.3).rvs(320, random_state=RNG)
LIMITS = np.where(np.arange(180) % 2, 4, np.inf)
SEEN, CUT = TIMES[TIMES < LIMITS], (TIMES >= LIMITS).sum()
POSITIVE = COUNTS[COUNTS > 0]

# For each kind: its likelihood in PyMC, and its log-likelihood by SciPy for a column of shapes.
KINDS = {
    "censored gamma": (
        lambda a: pm.Censored(
            "y", pm.Gamma.dist(a, 1), None, LIMITS, observed=TIMES.clip(0, LIMITS)
        ),
        lambda a: stats.gamma.logpdf(SEEN, a).sum(1) + CUT * stats.gamma.logsf(4, a[:, 0]),
    ),
    "hurdle negative binomial": (
        lambda a: pm.HurdleNegativeBinomial("y", psi=0.5, n=a, p=0.3, observed=COUNTS),
        lambda a: (
            (stats.nbinom.logpmf(POSITIVE, a, 0.3) - stats.nbinom.logsf(0, a, 0.3)).sum(1)
            + len(COUNTS) * np.log(0.5)
        ),
    ),
}


def fit(model, sampler):
    return wb.fit({"m": model}, sampler=sampler, draws=500, seed=1, progress=False)


@pytest.mark.parametrize(
    ("kind", "sampler"),
    [
        ("censored gamma", "laplace"),
        pytest.param("hurdle negative binomial", "laplace", marks=pytest.mark.slow),
        pytest.param("censored gamma", "nuts", marks=[pytest.mark.slow, pytest.mark.longest]),
    ],
)
def test_a_learnt_shape_gives_the_posterior_evidence_and_aic_of_a_grid(kind, sampler):
    likelihood, exact = KINDS[kind]
    with pm.Model() as model:
        likelihood(pm.LogNormal("a", 1, 0.5))
    grid, step = np.linspace(1, 4, 3001, retstep=True)
    log_likelihood = exact(grid[:, None])
    log_joint = log_likelihood + stats.lognorm.logpdf(grid, 0.5, scale=np.e)
    study = fit(model, sampler)
    row, a = (
        wb.compare(study, criteria=["aic", "evidence"]).table.loc["m"],
        study["m"].table.loc["a"],
    )
    assert a["mean"] == approx(special.softmax(log_joint) @ grid, abs=4 * a["mcse"])
    assert row["aic"] == approx(2 - 2 * log_likelihood.max(), abs=1e-3)
    assert row["log_evidence"] == approx(special.logsumexp(log_joint, b=step), abs=0.02)
    assert not serious_findings(study.findings)


@pytest.mark.parametrize(
    "sampler", ["laplace", pytest.param("nuts", marks=[pytest.mark.slow, pytest.mark.longest])]
)
def test_a_sparse_design_gives_the_conjugate_posterior(sampler):
    design = sparse.random(180, 3, 0.4, "csr", random_state=0)
    with pm.Model() as model:
        mean = ps.dot(ps.as_sparse_variable(design), pm.Normal("b", shape=3))
        pm.Normal("y", mean, 1, observed=TIMES)
    exact = np.linalg.solve((design.T @ design).toarray() + np.eye(3), design.T @ TIMES)
    study = fit(model, sampler)
    assert study["m"].table["mean"].to_numpy() == approx(exact, abs=0.03)
    assert not serious_findings(study.findings)

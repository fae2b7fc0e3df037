"""The likelihood-ratio test on fits from `wb.fit`, against statsmodels."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import workbench_models as wm
from pytest import approx
from scipy import special, stats

import workbench as wb

ratio_test = wb.frequentist.likelihood_ratio_test
QUICK = {"draws": 500, "tune": 500, "chains": 2, "seed": 1, "progress": False}


def own_codes(test, study):
    inherited = {finding.code for fit in study.values() for finding in fit.findings}
    return {finding.code for finding in test.findings} - inherited


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 300))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": rng.choice(list("abc"), 300),
            "event": rng.binomial(1, special.expit(x + 0.2 * z)),
            "visits": rng.negative_binomial(40, 40 / (40 + np.exp(1.5 + 0.3 * x))),
        }
    )


@pytest.mark.slow
def test_logistic_regressions(frame):
    formulas = {"small": "event ~ x", "large": "event ~ x + z + g"}
    models = {name: wm.logistic(formula) for name, formula in formulas.items()}
    models |= {"probit": wm.probit("event ~ x + z"), "groups": wm.logistic("event ~ x + (1 | g)")}
    study = wb.fit(models, frame, **QUICK)
    small, large = (smf.logit(formula, frame).fit(disp=0).llf for formula in formulas.values())

    test = ratio_test(study["small"], study["large"])
    assert (test.statistic, test.df) == approx((2 * (large - small), 3))
    assert test.p_value == approx(stats.chi2.sf(2 * (large - small), 3))
    assert not own_codes(test, study)
    options = {"method": "bootstrap", "replications": 299}
    simulated = ratio_test(study["small"], study["large"], **options)
    assert simulated.p_value == approx(test.p_value, abs=3 * simulated.mcse)
    with ThreadPoolExecutor(2) as pool:
        spread = ratio_test(study["small"], study["large"], executor=pool, **options)
    assert spread.p_value == simulated.p_value

    assert own_codes(ratio_test(study["small"], study["probit"]), study) == {"not-nested"}
    with pytest.raises(wb.WorkbenchError, match="latent variables"):
        ratio_test(study["small"], study["groups"])


@pytest.mark.slow
def test_negative_binomial_against_poisson(frame):
    models = {"poisson": wm.poisson("visits ~ x"), "spread": wm.negative_binomial("visits ~ x")}
    study = wb.fit(models, frame, **QUICK)
    small, large = (f("visits ~ x", frame).fit(disp=0) for f in (smf.poisson, smf.negativebinomial))

    test = ratio_test(*study.values())
    assert test.statistic == approx(2 * (large.llf - small.llf), abs=1e-4)
    assert own_codes(test, study) == {"null-on-boundary"}
    simulated = ratio_test(*study.values(), method="bootstrap", replications=399)
    # Chernoff's limit: half of the statistics are 0, and half are chi-squared.
    assert simulated.p_value == approx(test.p_value / 2, abs=3 * simulated.mcse)
    assert not own_codes(simulated, study)

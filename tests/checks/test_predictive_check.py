"""Predictive checks against conjugate models, whose replications have closed forms."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from exact_draws import SIZE, Y, codes, given, normal_location
from scipy import stats

import workbench as wb
import workbench_models as wm


def assert_matches(row, dist, p):
    assert abs(row.p - p) < 3.5 * row.mcse < 0.08
    for level in (0.05, 0.5, 0.95):
        point, error = row[f"{level:.0%}"], 3.5 * np.sqrt(level * (1 - level) / 1000)
        assert dist.cdf(point - 1e-9) - error < level < dist.cdf(point + 1e-9) + error


def poisson(y):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=y)
    return given(
        model, {"rate": np.random.default_rng(0).gamma(2 + y.sum(), 1 / (1 + len(y)), SIZE)}
    )


def test_the_replicated_mean_of_a_normal_location(monkeypatch):
    fit, n = normal_location(1, 0.5)[0], len(Y)
    function = pytensor.function

    def interpreted(*arguments, mode=None, **options):
        if not isinstance(getattr(mode, "linker", None), pytensor.link.basic.PerformLinker):
            pytest.fail("It compiled.")
        return function(*arguments, mode=mode, **options)

    monkeypatch.setattr(pytensor, "function", interpreted)
    variance = 1 / (4 + n)
    posterior = stats.norm(variance * (4 + Y.sum()), np.sqrt(variance + 1 / n))
    prior = stats.norm(1, np.sqrt(0.25 + 1 / n))
    for check, dist in [
        (wb.predictive_check(fit), posterior),
        (wb.predictive_check(fit, kind="prior"), prior),
        (wb.predictive_check(fit.model), prior),
    ]:
        assert check.table.observed["mean"] == pytest.approx(Y.mean())
        assert_matches(check.table.loc["mean"], dist, dist.sf(Y.mean()))
        # n sd² is chi-squared, wherever the mean lies.
        spread = stats.chi(n - 1, scale=n**-0.5)
        assert_matches(check.table.loc["sd"], spread, spread.sf(Y.std()))
        assert not check.findings
    assert len(check.plot().lines) == 41 and check.plot("sd").get_xlabel() == "sd"


def test_ties_count_half_and_statistics_see_labels():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 2, 3), observed=[1, 1, 0, 0, 0, 0])
    candidate = wb.Candidate(model, classes=["well", "$ill$"])
    check = wb.predictive_check(candidate, statistics={"ill": lambda y: (y == "$ill$").sum()})
    dist = stats.betabinom(6, 2, 3)
    assert_matches(check.table.loc["ill"], dist, dist.sf(2) + dist.pmf(2) / 2)
    assert check.table.p["share[$ill$]"] == check.table.p["ill"]
    assert [bar.get_height() for bar in check.plot().patches] == pytest.approx([4 / 6, 2 / 6])


def test_overdispersion_is_found_and_a_right_model_passes():
    rng = np.random.default_rng(3)
    assert not wb.predictive_check(poisson(rng.poisson(3, 200))).findings
    check = wb.predictive_check(poisson(rng.negative_binomial(1, 0.2, 200)))
    [finding] = check.findings
    assert (finding.code, finding.model) == ("data-not-reproduced", "m")
    assert "sd" in finding.message and "zeros" in finding.message and "mean" not in finding.message
    assert sum(bar.get_height() for bar in check.plot().patches) == pytest.approx(1)


def test_the_seed_fixes_the_replications():
    fit = normal_location(0, 1)[0]
    first, again, other = (wb.predictive_check(fit, seed=seed).replicated for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


def test_priors_that_miss_overflow_or_cannot_be_drawn():
    def counts(prior):
        with pm.Model() as model:
            pm.Poisson("y", pm.math.exp(prior()), observed=[40, 50, 60])
        return wb.predictive_check(model)

    assert codes(counts(lambda: pm.Normal("a", 0, 0.5))) == {"prior-misses-data"}
    wide = counts(lambda: pm.Normal("a", 0, 100))
    assert codes(wide) == {"replications-lost"}
    # NumPy draws from a Poisson only up to a rate of about 2⁶³.
    assert len(wide.replicated) == pytest.approx(
        1000 * stats.norm.cdf(63 * np.log(2) / 100), abs=50
    )
    wide.plot().figure.canvas.draw()
    with pytest.raises(wb.WorkbenchError, match="improper"):
        counts(lambda: pm.Flat("a"))


@pytest.mark.parametrize(
    ("recipe", "statistic"),
    [
        (wm.lognormal("size ~ x + (1 | g)"), "median"),
        (wm.zero_inflated_poisson("count ~ x"), "share of zeros"),
        (wm.ordinal("g ~ x"), "share[2]"),
    ],
    ids=["lognormal", "counts", "ordinal"],
)
def test_a_catalogue_model_is_checked_before_sampling(recipe, statistic):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=40), "g": np.arange(40) % 4})
    data = data.assign(size=rng.lognormal(size=40), count=rng.poisson(1, 40))
    check = wb.predictive_check(recipe, data)
    assert 0.02 < check.table.p[statistic] < 0.98 and not check.findings
    assert repr(check).startswith("Prior predictive check")


def test_bad_requests():
    fit = normal_location(0, 1)[0]
    with pm.Model() as no_draws:
        pm.CustomDist("y", pm.Normal("m"), logp=lambda y, m: -((y - m) ** 2), observed=Y)
    for cause, x, options in [
        ("kind must be", fit, {"kind": "both"}),
        ("needs a fit", fit.model, {"kind": "posterior"}),
        ("training rows", fit, {"data": pd.DataFrame()}),
        ("one model", {"m": fit}, {}),
        ("needs a data frame", wm.linear("y ~ x"), {}),
        ("one number", fit, {"statistics": {"all": np.sort}}),
        ("maps names", fit, {"statistics": [np.ptp]}),
        ("no way to draw", no_draws, {}),
    ]:
        with pytest.raises(wb.WorkbenchError, match=cause):
            wb.predictive_check(x, **options)

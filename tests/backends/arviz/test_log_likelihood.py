"""LOO and WAIC of bare log-likelihoods. The reference values are from R's loo 2.9."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import signal, special, stats

import workbench as wb
from workbench.comparison.cv.estimators.pointwise import psis_loo
from workbench.core.log_likelihood import LogLikelihood
from workbench.numerics import psis

MU = np.random.RandomState(3).normal(size=(1000, 1))
LOGS = -0.5 * (np.array([0, 0.5, 2, 4, 8, 3]) - MU * [0.01, 0.1, 0.3, 0.5, 1, 3]) ** 2


def codes(result):
    return [finding.code for finding in result.findings]


def test_loo_equals_r():
    loo = wb.loo(LOGS)
    assert (loo.elpd, loo.se, loo.p) == approx((-130.4357903, 71.40491354, 104.4691555), abs=1e-6)
    k = [0.21186178138, -0.07681479257, 0.16664514906, 0.78217960922, 3.78099017971, 8.36401270183]
    assert list(loo.pareto_k) == approx(k, abs=1e-8)
    mcse = [2.234677418e-6, 1.631680674e-3, 2.421942309e-2, 0.1670951202, 0.6236950377, 0.83267686]
    assert list(loo.table["mcse"]) == approx(mcse, abs=1e-8)
    assert codes(loo) == ["pareto-k"]
    assert "above 0.67 in 3 of 6 rows (5, 4, 3" in loo.findings[0].message


def test_loo_equals_r_with_few_draws():
    assert list(wb.loo(LOGS[:100]).pointwise[2:4]) == approx([-2.343949707, -10.59077705])


def test_loo_equals_r_at_a_relative_efficiency(monkeypatch):
    monkeypatch.setattr(LogLikelihood, "r_eff", lambda self: 0.4)
    row = wb.loo(LOGS).table.loc[3, ["elpd", "mcse", "pareto_k"]]
    assert list(row) == approx([-10.46052102, 0.2849384203, 1.01044939722])


@pytest.mark.parametrize("shape", [(4, 1000, 2), (4000, 2)], ids=["chains", "no chains"])
def test_draws_get_their_relative_efficiency(shape):
    """Each draw is repeated four times, so a quarter are effective and the error doubles."""
    sticky = np.repeat(LOGS[:, 1:3], 4, axis=0)
    slow, shuffled = (
        wb.loo(sticky.reshape(shape)),
        wb.loo(np.random.default_rng(0).permutation(sticky)),
    )
    assert slow.mcse / shuffled.mcse == approx(2, rel=0.1)
    assert list(slow.table["mcse"] / shuffled.table["mcse"]) == approx([2, 2], rel=0.1)


def normal_location(rows, shape, correlation):
    """Log-likelihoods of standardised rows, under AR(1) draws of their mean's exact posterior."""
    rng = np.random.default_rng(0)
    y, noise = stats.zscore(rng.normal(size=rows)), rng.normal(size=(*shape[:-1], shape[-1] + 99))
    mu = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)[..., 99:]
    return -0.5 * (y - mu[..., None] / np.sqrt(rows)) ** 2


@pytest.mark.parametrize("score", [wb.loo, wb.waic])
@pytest.mark.parametrize("correlation", [0, 0.8])
def test_the_totals_error_allows_for_shared_and_correlated_draws(score, correlation):
    """For many rows, a draw's influence on the total is a chi-squared of one degree of freedom."""
    effective = 20_000 * (1 - correlation**2) / (1 + correlation**2)
    logs = normal_location(100, (4, 5000), correlation)
    assert score(logs).mcse == approx(np.sqrt(2 / effective), rel=0.1)


@pytest.mark.slow
def test_the_totals_error_is_its_spread_over_repeats():
    """Over 400 repeats, the spread has an error of 4%."""
    found = [wb.loo(logs) for logs in normal_location(20, (400, 2, 400), 0.5)]
    assert np.mean([x.mcse for x in found]) == approx(np.std([x.elpd for x in found]), rel=0.1)


def test_waic_equals_r():
    waic = wb.waic(LOGS)
    assert (waic.elpd, waic.se, waic.p) == approx((-216.5359855, 128.995833, 190.5693507), abs=1e-6)
    assert codes(waic) == ["waic-variance"]
    assert not wb.waic(LOGS[:, :3]).findings


def test_the_error_of_waic_is_its_spread_over_repeats():
    table = wb.waic(-0.5 * (2 - np.random.default_rng(0).normal(0, 0.3, (500, 1000))) ** 2).table
    assert table["mcse"].mean() == approx(table["elpd"].std(), rel=0.08)


@given(st.integers(2, 700), st.sampled_from([1e-4, 1, 5, 500]), st.sampled_from([0, 1, 12]))
def test_the_fast_path_equals_the_definition(draws, spread, decimals):
    logs = np.random.default_rng(draws).normal(-3, spread, (draws, 5)).round(decimals)
    loo, smoothed = wb.loo(logs), psis.pareto_smooth(-logs)
    elpd = special.logsumexp(smoothed.log_weights + logs, axis=0)
    assert loo.pointwise.to_numpy() == approx(elpd, abs=1e-8)
    assert loo.pareto_k.to_numpy() == approx(smoothed.k, abs=1e-6)
    assert loo.p == approx((special.logsumexp(logs, 0, 1 / draws) - elpd).sum(), abs=1e-7)


def test_constant_two_valued_and_nearly_certain_rows_raise_no_alarm():
    certain = special.log_expit(25 + 4 * MU)
    loo = wb.loo(np.c_[np.full(1000, -1.5), np.log(np.tile([0.2, 0.6], 500)), certain])
    assert list(loo.pointwise) == approx([-1.5, np.log(0.3), 0], abs=1e-6)
    assert loo.pareto_k[2] > 0.7
    assert not loo.findings


@pytest.mark.parametrize("score", [wb.loo, wb.waic])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("draw", [7, 998])
def test_broken_rows_are_named(score, value, draw):
    logs = pd.DataFrame(LOGS[:999], columns=list("abcdef"))
    logs.loc[draw, "b"] = value
    with pytest.raises(wb.WorkbenchError, match=r"1 row \('b'\)"):
        score(logs)


@pytest.mark.parametrize("x", [LOGS[0], LOGS[:1], LOGS[:, :0], "file.nc", None, {}, [[1], [1, 2]]])
def test_other_things_are_refused(x):
    with pytest.raises(wb.WorkbenchError, match="draws"):
        wb.loo(x)


def test_the_matrix_is_left_as_it_was():
    logs = LOGS.copy()
    wb.loo(logs), wb.waic(logs)
    assert np.array_equal(logs, LOGS)


def test_the_matrix_never_exists(monkeypatch):
    monkeypatch.setattr("workbench.parallel.threads.available_cores", lambda: 2)
    y = np.linspace(-2, 2, 40_000)
    source = LogLikelihood(lambda span: 0.1 * MU * y[span], len(MU), pd.RangeIndex(len(y)))
    tracemalloc.start()
    psis_loo(source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(MU) * y.nbytes / 5


CALM = -0.5 * (np.arange(6) / 3 - 0.1 * MU).reshape(4, 250, 6) ** 2


def tree(observed=None, labels=None, **logs):
    dims = ("chain", "draw", "row", "cell")
    variables = {name: (dims[: values.ndim], values) for name, values in logs.items()}
    groups = {"log_likelihood": xr.Dataset(variables, {"row": labels} if labels else None)}
    if observed is not None:
        groups["observed_data"] = xr.Dataset({"y": ("row", observed)})
    return xr.DataTree.from_dict(groups)


def test_a_tree_scores_as_its_chains_in_any_order_of_dimensions():
    turned = tree(y=CALM).map_over_datasets(lambda group: group.transpose())
    assert wb.loo(turned).elpd == wb.loo(CALM).elpd
    assert not wb.loo(turned).findings


def test_several_variables_need_a_target_and_can_be_joined():
    both = tree(a=CALM, b=2 * CALM)
    with pytest.raises(wb.WorkbenchError, match="target='a'"):
        wb.loo(both)
    with pytest.raises(wb.WorkbenchError, match="'c' isn't among"):
        wb.waic(both, target="c")
    assert wb.loo(both, target="b").elpd == wb.loo(2 * CALM).elpd
    assert wb.waic(both, target=["a", "b"]).elpd == approx(wb.waic(3 * CALM).elpd)


def test_extra_dimensions_belong_to_their_row():
    loo = wb.loo(tree(y=CALM.reshape(4, 250, 3, 2)))
    assert loo.elpd == approx(wb.loo(CALM[..., ::2] + CALM[..., 1::2]).elpd)
    assert codes(loo) == ["rows-joined"]


def test_trees_are_aligned_by_label_and_checked_by_value():
    y = np.arange(6.0)
    first = tree(y, list("abcdef"), y=CALM)
    turned = tree(y[::-1], list("fedcba"), log_lik=CALM[..., ::-1])
    comparison = wb.compare({"a": first, "b": turned}, criteria="loo")
    assert comparison.table["dse"].to_numpy() == approx(0, abs=1e-12)
    with pytest.raises(wb.WorkbenchError, match="different outcomes"):
        wb.compare({"a": first, "b": tree(y + 1, y=CALM)}, criteria="loo")


def test_a_tree_that_did_not_converge_says_so():
    stuck = tree(y=CALM + np.arange(4)[:, None, None])
    stuck["sample_stats"] = xr.Dataset({"diverging": (("chain", "draw"), np.eye(4, 250) > 0)})
    assert {"divergences", "rhat"} <= set(codes(wb.waic(stuck)))


def test_a_tree_without_rows_is_refused():
    with pytest.raises(wb.WorkbenchError, match="no log_likelihood"):
        wb.loo(xr.DataTree())
    with pytest.raises(wb.WorkbenchError, match="joint"):
        wb.loo(tree(y=CALM[..., 0]))

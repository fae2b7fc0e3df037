import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from model_kinds import LIKELIHOODS, STRUCTURES, regression, smoothing_loop, with_any_draws
from pytensor import wrap_py
from small_models import QUICK, ROWS, assert_same_draws, chains, impossible, line

import workbench as wb
from workbench.backends.pymc.density.digest import density_digest
from workbench.backends.pymc.model import SamplingJob
from workbench.core.state import versions
from workbench.io import cache

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}


@pytest.fixture
def fit(tmp_path, monkeypatch):
    """``wb.fit`` on a cache. Gives the study, and how many models it prepared for sampling."""
    prepared, prepare = [], SamplingJob.compile
    monkeypatch.setattr(SamplingJob, "compile", lambda *x: prepared.append(prepare(*x)))

    def run(models, data=ROWS, **settings):
        prepared.clear()
        study = wb.fit(models, data, **QUICK | {"seed": 1, "cache": tmp_path} | settings)
        return study, len(prepared)

    return run


def test_only_an_added_model_is_sampled(fit):
    first, _ = fit({"a": line})
    both = {"b": line(sd=0.3), "a": line}
    second, sampled = fit(both, ROWS.assign(unread=1))
    assert sampled == 1 and second["a"].findings == first["a"].findings
    assert second["a"].idata["sample_stats"].equals(first["a"].idata["sample_stats"])
    assert_same_draws(second, fit(both, cache=None)[0])


def nudged(column):
    return ROWS.assign(**{column: np.r_[np.nextafter(ROWS[column][0], 9), ROWS[column][1:]]})


@pytest.mark.parametrize(
    "change",
    [
        {"models": {"m": line(sd=3 + 1e-12)}},
        {"models": {"m": wb.Candidate(line, sampling={"draws": 100})}},
        {"models": {"other name": line}},
        {"data": nudged("x")},
        {"data": nudged("y")},
        {"data": ROWS[::-1]},
        {"seed": 2},
        {"tune": 101},
        {"chains": 1},
        {"target_accept": 0.9},
    ],
)
def test_any_change_misses_and_both_versions_are_kept(fit, change):
    usual = {"models": {"m": line}}
    assert [fit(**run)[1] for run in (usual, usual | change) * 2] == [1, 1, 0, 0]


def test_an_upgrade_misses(fit, monkeypatch):
    fit({"m": line})
    monkeypatch.setitem(versions(), "pymc", "99")
    assert fit({"m": line})[1] == 1


def test_the_key_is_backed_by_the_density_itself(tmp_path):
    def black_box(scale):
        box = wrap_py([pt.dscalar], [pt.dscalar])(lambda x: np.asarray(scale * x))
        with pm.Model() as model:
            pm.Normal("y", box(pm.Normal("b")), observed=ROWS["y"])
        return SamplingJob(with_any_draws(model))

    first, folder = black_box(1.0), cache.Cache(tmp_path)
    folder.put(first, (first.model.sample, {}))
    assert first.cache_key() == black_box(1.001).cache_key()
    assert folder.get(black_box(1.001)) is None
    np.testing.assert_equal(folder.get(black_box(1.0))[0].chains, first.model.sample.chains)


def test_with_no_seed_a_rerun_hits_and_states_the_true_seed(fit, tmp_path):
    first, _ = fit({"m": line}, seed=None)
    again, sampled = fit({"m": line}, seed=None)
    assert sampled == 0 and again.seed == first.seed
    assert_same_draws(again, fit({"m": line}, seed=again.seed, cache=None)[0])
    assert fit({"m": line}, seed=None, cache=tmp_path / "new" / "folder")[0].seed != first.seed


@pytest.mark.parametrize("damage", ["empty", "cut", "one draw", "another fit"])
def test_a_damaged_entry_is_refitted_and_replaced(fit, tmp_path, damage):
    first, _ = fit({"m": line})
    [entry] = tmp_path.glob("*.nc")
    whole, draw = entry.read_bytes(), chains(first)["m"][0, 7].tobytes()
    fit({"m": line}, seed=2, cache=tmp_path / "other")
    entry.write_bytes(
        {
            "empty": b"",
            "cut": whole[:-100],
            "one draw": whole.replace(draw, draw[::-1]),
            "another fit": next(tmp_path.glob("other/*.nc")).read_bytes(),
        }[damage]
    )
    again, sampled = fit({"m": line})
    assert (sampled, fit({"m": line})[1]) == (1, 0)
    assert_same_draws(again, first)


def test_a_failure_is_not_cached(fit):
    assert [fit({"m": line, "zero": impossible()})[1] for _ in range(2)] == [2, 1]


def test_a_fit_survives_a_full_disk(fit, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    [note] = [f for f in fit({"m": line})[0]["m"].findings if f.code == "not-cached"]
    assert "No space left" in note.message and not list(tmp_path.iterdir())


def test_an_entry_is_not_mistaken_for_a_study(fit, tmp_path):
    fit({"m": line})
    with pytest.raises(wb.WorkbenchError, match="cache="):
        wb.load(next(tmp_path.glob("*.nc")))


def python(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        env=ENVIRONMENT | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


@pytest.mark.slow
@pytest.mark.longest
def test_every_kind_of_model_has_its_own_digest_in_every_process():
    code = """
from model_kinds import *
from workbench.backends.pymc.density.digest import density_digest
models = [*map(regression, LIKELIHOODS.values()), *(m() for m in (*STRUCTURES, smoothing_loop))]
print(*(density_digest(with_any_draws(model).density) for model in models[::-1]))
"""
    models = [*map(regression, LIKELIHOODS.values()), *(m() for m in (*STRUCTURES, smoothing_loop))]
    here = [density_digest(with_any_draws(model).density) for model in models]
    assert python(code, PYTHONHASHSEED="7").communicate()[0].split() == here[::-1]
    assert len(set(here)) == len(here)


@pytest.mark.slow
def test_a_killed_run_resumes_in_two_processes_at_once(tmp_path):
    code = f"""
import workbench as wb
from small_models import *
from workbench.backends.pymc.sampling import compilation
models = {{"first": line(), "second": wb.Candidate(line(sd=0.3), sampling={{"tune": %d}})}}
study = wb.fit(models, cache={str(tmp_path)!r}, **QUICK)
sums = [chains(study)[name].sum() for name in models]
print(study.seed, *sums, len(compilation.compiled_densities))
"""
    with python(code % 10**7) as killed:
        while not (entries := list(tmp_path.glob("*.nc"))) and killed.poll() is None:
            time.sleep(0.05)
        killed.kill()
    written = entries[0].stat().st_mtime_ns
    one, other = (run.communicate()[0].split() for run in [python(code % 100), python(code % 100)])
    assert one[:3] == other[:3] and entries[0].stat().st_mtime_ns == written
    assert python(code % 100).communicate()[0].split() == [*one[:3], "0"]  # Nothing was compiled.

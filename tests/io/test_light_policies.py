"""A policy's file is enough to decide, with no PyMC and none of the user's code."""

import subprocess
import sys

import pandas as pd
import pytest
from manifests import rewrite
from pytest import approx
from small_models import ROWS, line

import workbench as wb
import workbench_models as wm

NEW = pd.DataFrame({"x": [-1.0, 0.5]})
HEAVY = {"pymc", "pytensor", "numba", "matplotlib", "arviz", "sklearn", "scipy.stats"}
HEAVY |= {"scipy.optimize", "narwhals", "workbench.comparison.criteria"}


@pytest.fixture(scope="module")
def policy():
    models = {"mine": line, "linear": wm.linear("y ~ x")}
    study = wb.fit(models, ROWS, sampler="laplace", draws=200, chains=1, seed=1, progress=False)
    comparison = wb.compare(study, criteria="loo", validation=wb.cv.loo(repair=False))
    return comparison.average({"mine": 0.5, "linear": 0.5}).policy(wb.losses.pinball(0.8))


@pytest.fixture(scope="module")
def content(policy, tmp_path_factory):
    policy.save(path := tmp_path_factory.mktemp("light") / "policy.nc")
    return path.read_bytes()


@pytest.fixture
def path(content, tmp_path):
    (path := tmp_path / "policy.nc").write_bytes(content)
    return path


def program(manifest, model="mine"):
    return next(x for x in manifest["content"]["fits"] if x["name"] == model)["program"]


def test_a_new_process_decides_without_the_heavy_libraries(policy, path):
    """In Python, and by the command, both at once and in blocks."""
    pd.concat([NEW] * 30).to_csv(path.with_name("new.csv"), index=False)
    code = """
import sys, pandas, workbench
from workbench.cli import main, table_files
for table_files.BLOCK_ROWS in (100, 50):
    assert main(["decide", "policy.nc", "new.csv", "--out", "out.csv"]) == 0
print(*workbench.load("policy.nc").decide(pandas.read_csv("new.csv")[:2]).table.action)
print(*sys.modules)"""
    run = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True, cwd=path.parent, text=True
    )
    actions, modules = map(str.split, run.stdout.splitlines()[-2:])
    expected = approx(list(policy.decide(NEW).table.action), rel=1e-12)
    assert list(map(float, actions)) == expected
    assert list(pd.read_csv(path.with_name("out.csv")).action[-2:]) == expected
    assert HEAVY.isdisjoint(modules)


def test_it_is_saved_again_whole_without_its_code(policy, path):
    wb.load(path).save(path)
    for handed in ({}, {"models": {"mine": line()}}):
        found = wb.load(path, **handed).decide(NEW).table
        pd.testing.assert_frame_equal(found, policy.decide(NEW).table, rtol=1e-12)


def test_what_needs_the_code_says_how_to_give_it(path):
    loaded = wb.load(path)
    for asked in (
        lambda: loaded.decide(NEW, given=ROWS[:2]),
        lambda: loaded.ensemble.estimate("b"),
    ):
        with pytest.raises(wb.WorkbenchError, match=r"'mine'.*without its code.*models="):
            asked()


def test_a_program_from_a_newer_release_gives_way_to_the_model(policy, path):
    rewrite(
        path,
        lambda m: [program(m, name).update(version=99, predictor=0) for name in ("mine", "linear")],
    )
    with pytest.raises(wb.WorkbenchError, match=r"models=\{'mine': <the function>\}, data="):
        wb.load(path)
    found = wb.load(path, models={"mine": line()}).decide(NEW).table
    pd.testing.assert_frame_equal(found, policy.decide(NEW).table, rtol=1e-12)


def last_step(manifest):
    return program(manifest)["predictor"]["parameters"]["program"][2][-1]


@pytest.mark.parametrize(
    "change",
    [
        lambda m: last_step(m).__setitem__(0, {"step": "numpy.subtract"}),
        lambda m: last_step(m).__setitem__(0, {"step": "os.system"}),
        lambda m: last_step(m).__setitem__(1, [10**9, 0]),
        lambda m: program(m)["predictor"].update(draws=7),
        lambda m: program(m)["predictor"].update(distribution={"step": "numpy.exp"}),
        lambda m: program(m)["predictor"]["parameters"]["known"].reverse(),
        lambda m: program(m).pop("inputs"),
        lambda m: program(m)["inputs"]["ranges"][0].__setitem__(1, 5),
        lambda m: program(m)["inputs"]["forms"]["x"].update(labels=["tuple"]),
        lambda m: program(m)["predictor"].update(first_draw=None),
    ],
)
def test_a_program_that_was_changed_is_refused(path, change):
    rewrite(path, change)
    with pytest.raises(wb.WorkbenchError, match=r"policy\.nc.* is damaged"):
        wb.load(path)

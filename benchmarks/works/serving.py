"""A policy in service: loading it, one row, many rows, and saving it."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import workbench as wb
from works import cases
from works.cases import CHECKED, INPUTS, MISS, TRIAGE, people, risk_of_illness, triage_loss
from works.timing import Line, gap, in_new_process, peak_memory, python, timed, work

SERVE = """
import json, sys, pandas, workbench
table = workbench.load({path!r}).decide(pandas.DataFrame({rows})).table
heavy = [name for name in ("pymc", "pytensor", "numba", "matplotlib") if name in sys.modules]
print(json.dumps([table.expected_loss.tolist(), heavy]))
"""


def triage(**options):
    return cases.ensemble("ill").policy(TRIAGE, **options)


@work(1)
def serve(rows):
    new = people(rows)[INPUTS]
    with tempfile.TemporaryDirectory() as folder:
        triage().save(path := str(Path(folder, "policy.nc")))
        seconds, printed = timed(python, SERVE.format(path=path, rows=new.to_dict("list")))
    yield Line("import workbench", timed(python, "import workbench")[0])
    floor, _ = timed(python, "import h5netcdf, pandas, scipy.special, xarray")
    losses, heavy = json.loads(printed)
    error, note = gap(losses, triage_loss(risk_of_illness(new))), " ".join(heavy)
    label, peer = "start, load and decide", "importing what it needs"
    yield Line(label, seconds, error, 1e-4, peer, floor, note and f"imports {note}")


@work(1)
def latency(rows):
    new = people(rows)[INPUTS]
    with tempfile.TemporaryDirectory() as folder:
        triage().save(path := Path(folder, "policy.nc"))
        seconds, decisions = timed(wb.load(path).decide, new, runs=200)
    bare, p = timed(risk_of_illness, new, runs=200)
    error = gap(decisions.table.expected_loss, triage_loss(p))
    yield Line("a loaded policy", seconds, error, 1e-4, "NumPy's probabilities", bare)


@work(100_000)
def predict(rows):
    new = people(rows)[INPUTS]
    seconds, decisions = timed(triage().decide, new)
    bare, p = timed(risk_of_illness, new)
    head, by_draw = decisions.table[:CHECKED], cases.linear_predictor("ill", new[:CHECKED])
    treat = (special.expit(by_draw) > 1 / (1 + MISS)).mean(axis=1)
    off = gap(head.p_best, np.where(head.action == "treat", treat, 1 - treat))
    error, note = gap(decisions.table.expected_loss, triage_loss(p)), f"p_best within {off:.2g}"
    yield Line("with p_best and mcse", seconds, error, 1e-4, "NumPy's probabilities", bare, note)


@work(10_000, least=CHECKED)
def missing(rows):
    new = people(rows)[INPUTS]
    new.loc[::10, "dose"] = np.nan
    policy = triage(abstain=0.6, missing="abstain")
    seconds, decisions = timed(policy.decide, new)
    complete, _ = timed(policy.decide, new.fillna(0))
    error = gap(decisions.table.expected_loss, np.fmin(triage_loss(risk_of_illness(new)), 0.6))
    yield Line("a tenth abstain", seconds, error, 1e-4, "ours with none missing", complete)


@work(1_000_000)
def probabilities(rows):
    rng = np.random.default_rng(0)
    p, costs = rng.dirichlet(np.ones(10), rows), rng.random((10, 10))
    loss = wb.losses.table(pd.DataFrame(costs))
    bare, best = timed(lambda: (p @ costs.T).argmin(axis=1))
    seconds, decisions = timed(lambda: wb.decide(wb.Predictive.from_probabilities(p), loss))
    wrong = (decisions.table.action != best).mean()
    yield Line("10 classes, 10 actions", seconds, wrong, 0, "NumPy's argmin", bare)


@work(3000, "training row", least=200)
def save(rows):
    study, new = cases.fit_model("ill", rows), people(CHECKED)[INPUTS]
    ensemble = wb.compare(study, criteria="loo").average()
    runs = {
        "": (ensemble, True),
        "assess=False": (ensemble, False),
        "a selected submodel": (wb.select(study["m"]), True),
    }
    for label, (source, assess) in runs.items():
        with tempfile.TemporaryDirectory() as folder:
            policy, path = source.policy(TRIAGE), Path(folder, "policy.nc")
            seconds, _ = timed(policy.save, path, assess=assess, runs=1)
            losses = (own.decide(new).table.expected_loss for own in (wb.load(path), policy))
            yield Line(label, seconds, gap(*losses), 1e-4)


@work(1_000_000, group="large")
def predict_memory(rows):
    yield in_new_process(_decide_many, rows)


def _decide_many(rows):
    new = people(rows)[INPUTS]
    seconds, decisions = timed(triage().decide, new, runs=1)
    expected = triage_loss(risk_of_illness(new[-CHECKED:]))
    error = gap(decisions.table.expected_loss[-CHECKED:], expected)
    return Line("", seconds, error, 1e-4, note=peak_memory())

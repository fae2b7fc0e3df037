"""Fitting and comparing models, beside PyMC, ArviZ and R's loo."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import workbench as wb
from works.cases import QUIET
from works.timing import Line, gap, in_new_process, peak_memory, python, timed, work

CHAINS, DRAWS = 4, 1000
R_LOO = """
if (!requireNamespace("loo", quietly = TRUE)) quit()
given <- commandArgs(TRUE)
size <- as.integer(given[2:3])
logs <- matrix(readBin(given[1], "double", prod(size)), size[1], byrow = TRUE)
took <- system.time(result <- loo::loo(logs, cores = parallel::detectCores()))
cat(format(c(took[["elapsed"]], result$estimates[1, 1]), digits = 15))
"""


def loo_in_r(logs):
    """Seconds and elpd, or nothing where R or its loo package is absent, or runs out of memory."""
    if not shutil.which("Rscript"):
        return ()
    with tempfile.TemporaryDirectory() as folder:
        logs.tofile(path := Path(folder) / "logs")
        command = ["Rscript", "-e", R_LOO, str(path), *map(str, logs.shape)]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    return tuple(map(float, done.stdout.split()))


@work(10_000, group="fitting")
def loo(rows):
    import arviz as az

    rng = np.random.default_rng(1)
    mu = rng.normal(0, 0.05, (CHAINS, DRAWS))
    logs = mu[..., None] - rng.logistic(0, 0.7, rows)
    logs *= logs
    logs /= -2
    tree = az.from_dict({"posterior": {"mu": mu}, "log_likelihood": {"y": logs}})
    seconds, elpd = timed(lambda: wb.loo(tree).elpd, runs=5)
    peers = {
        "ArviZ": timed(lambda: float(az.loo(tree, pointwise=True).elpd)),
        "R loo": loo_in_r(logs.reshape(-1, rows)),
    }
    for peer, found in peers.items():
        if found:
            yield Line("4,000 draws", seconds, gap(elpd, found[1]), 1e-5, peer, found[0])


def race(job, rows, starts, allowed):
    """A cold start has nothing compiled. A warm one finds what that left on disk."""
    sides = []
    for side in ("here", "by_hand"):
        code = f"from works import by_hand; print(by_hand.{job}_{side}({rows}))"
        with tempfile.TemporaryDirectory() as folder:
            caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
            sides.append([timed(python, code, os.environ | caches, runs=1) for _ in starts])
    for start, (seconds, ours), (peer, theirs) in zip(starts, *sides, strict=True):
        error = gap(ours.split()[-1], theirs.split()[-1])
        yield Line(start, seconds, error, allowed, "PyMC and ArviZ by hand", peer)


@work(3020, group="fitting", least=300)
def pipeline(rows):
    yield from race("pipeline", rows, ["cold", "warm"] if rows <= 3020 else ["cold"], 0.01)


@work(500, group="large", least=500)
def many_models(rows):
    yield from race("many", rows, ["20, cold"], 0.1)


@work(100_000, group="large")
def laplace(rows):
    from works.by_hand import logistic, simulated

    frame = simulated(rows, 5)
    models = {"all": logistic(frame, frame.columns[:5]), "four": logistic(frame, frame.columns[:4])}
    fit = wb.fit  # This loads the libraries, which neither sampler should be charged for.
    seconds, study = timed(fit, models, sampler="laplace", runs=1, **QUIET)
    if rows > 100_000:  # NUTS would take a quarter of an hour.
        yield Line("two models", seconds)
        return
    peer, exact = timed(fit, models, runs=1, **QUIET)
    ours, theirs = wb.loo(study["all"]), wb.loo(exact["all"])
    error, allowed = abs(ours.elpd - theirs.elpd), 4 * np.hypot(ours.mcse, theirs.mcse)
    yield Line("two models", seconds, error, allowed, "our NUTS", peer)


@work(1_000_000, group="large")
def loo_memory(rows):
    yield in_new_process(_loo_of_a_mean, rows)


def _loo_of_a_mean(rows):
    """A normal mean, with exact draws and an exact answer."""
    import arviz as az
    import pymc as pm

    rng = np.random.default_rng(1)
    y = rng.normal(size=rows)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
    mu = rng.normal(y.sum() / (rows + 1), (rows + 1) ** -0.5, (CHAINS, DRAWS))
    given = wb.Candidate(model, posterior=az.from_dict({"posterior": {"mu": mu}}))
    seconds, found = timed(wb.loo, wb.fit({"mean": given}, **QUIET)["mean"], runs=1)
    spread = 1 + 1 / rows
    exact = -0.5 * (np.log(2 * np.pi * spread) + (y - (y.sum() - y) / rows) ** 2 / spread).sum()
    return Line("4,000 draws", seconds, abs(found.elpd - exact), 4 * found.mcse, note=peak_memory())

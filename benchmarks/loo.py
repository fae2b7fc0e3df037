"""LOO's speed beside ArviZ and R's loo, and its memory on a fit with a million rows."""

import argparse
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import arviz as az
import numpy as np

import workbench as wb

CHAINS, DRAWS = 4, 1000
R_LOO = """
if (!requireNamespace("loo", quietly = TRUE)) quit()
given <- commandArgs(TRUE)
size <- as.integer(given[2:3])
logs <- matrix(readBin(given[1], "double", prod(size)), size[1], byrow = TRUE)
took <- system.time(result <- loo::loo(logs, cores = parallel::detectCores()))
cat(format(c(took[["elapsed"]], result$estimates[1, 1]), digits = 15))
"""


def timed(work, repeats=1):
    """The least time over some runs, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def in_r(logs):
    """Seconds and elpd, or None where R or its loo package is absent, or runs out of memory."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        logs.tofile(path := Path(folder) / "logs")
        command = ["Rscript", "-e", R_LOO, str(path), *map(str, logs.shape)]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != -signal.SIGKILL:
        done.check_returncode()
    return tuple(map(float, done.stdout.split())) or None


def speed(rows):
    rng = np.random.default_rng(1)
    mu = rng.normal(0, 0.05, (CHAINS, DRAWS))
    logs = mu[..., None] - rng.logistic(0, 0.7, rows)
    logs *= logs
    logs /= -2
    tree = az.from_dict({"posterior": {"mu": mu}, "log_likelihood": {"y": logs}})
    ours, elpd = timed(lambda: wb.loo(tree).elpd, 3)
    print(f"LOO on {CHAINS * DRAWS:,} draws × {rows:,} rows")
    print(f"  workbench {ours:8.2f} s          elpd {elpd:.4f}")
    peers = {"ArviZ": timed(lambda: float(az.loo(tree, pointwise=True).elpd))}
    peers["R loo"] = in_r(logs.reshape(-1, rows))
    for name, found in peers.items():
        if found is None:
            print(f"  {name:9} skipped: it isn't installed, or ran out of memory")
        else:
            print(f"  {name:9} {found[0]:8.2f} s {found[0] / ours:6.1f} × elpd {found[1]:.4f}")


def memory(rows):
    """A normal mean, with exact draws and an exact answer."""
    import pymc as pm

    rng = np.random.default_rng(1)
    y = rng.normal(size=rows)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
    mu = rng.normal(y.sum() / (rows + 1), (rows + 1) ** -0.5, (CHAINS, DRAWS))
    given = wb.Candidate(model, posterior=az.from_dict({"posterior": {"mu": mu}}))
    fit = wb.fit({"mean": given}, seed=1, progress=False)["mean"]
    seconds, loo = timed(lambda: wb.loo(fit))
    spread = 1 + 1 / rows
    exact = -0.5 * (np.log(2 * np.pi * spread) + (y - (y.sum() - y) / rows) ** 2 / spread).sum()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"LOO on {CHAINS * DRAWS:,} draws × {rows:,} rows: {seconds:.1f} s, peak {peak:.2f} GB "
        f"(the matrix is {mu.size * y.nbytes / 2**30:.1f}), "
        f"error {loo.elpd - exact:.3f} with mcse {loo.mcse:.3f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("--rows", type=int, help="by default 10,000, and a million for memory")
    arguments = parser.parse_args()
    if arguments.what == "speed":
        speed(arguments.rows or 10_000)
    else:
        memory(arguments.rows or 1_000_000)

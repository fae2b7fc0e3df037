"""Peak memory and time of ``workbench decide`` on a million rows, and on ten times as many."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = {"usual": [1_000_000], "tenfold": [10_000_000], "all": [1_000_000, 10_000_000]}
COMMAND = "import sys, workbench.cli; sys.exit(workbench.cli.main())"
LIMITS = ("none", "cap", "budget")


def prepare(folder, rows):
    """Policies of 20 draws, so that the figures are those of streaming, and files of new rows."""
    import numpy as np
    import pandas as pd

    import workbench as wb
    import workbench_models as wm

    rng = np.random.default_rng(0)
    new = pd.DataFrame({"id": np.arange(rows), "x": np.sort(rng.normal(size=rows)).round(6)})
    new["kind"], new["hours"] = rng.choice(["a", "b"], rows), rng.integers(1, 9, rows)
    new.to_csv(folder / "new.csv", index=False)
    new.to_parquet(folder / "new.parquet")
    train = new.sample(500, random_state=0).assign(ill=lambda f: rng.logistic(size=500) < f.x)
    quick = {"sampler": "laplace", "draws": 10, "chains": 2, "seed": 1, "progress": False}
    study = wb.fit({"m": wm.logistic("ill ~ x + kind")}, train, **quick)
    average = wb.compare(study, criteria="aic", progress=False).average({"m": 1})
    loss = wb.losses.table({"treat": {False: 1, True: 0}, "wait": {False: 0, True: 4}})
    budget = wb.budget(rows / 3, {"treat": wb.losses.column("hours")})
    rules = [{}, {"capacity": {"treat": 0.1}}, {"budget": budget}]
    for name, own in zip(LIMITS, rules, strict=True):
        average.policy(loss, **own).save(folder / f"{name}.nc")


def measure(folder, limit, kind):
    """The peak resident megabytes and CPU seconds of one command, with its output written."""
    line = ["decide", f"{limit}.nc", f"new.{kind}", "--out", f"out.{kind}", "--no-progress"]
    command = [sys.executable, "-c", COMMAND, *line]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(status) in (0, 3), process.stderr.read()
    return usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="?", choices=SIZES, default="all")
    parser.add_argument("--prepare", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.prepare:  # In a process of its own, as a child's peak starts from its parent's.
        sys.exit(prepare(Path(options.prepare[0]), int(options.prepare[1])))
    print(f"{'rows':>10} {'file':8} {'limit':7} {'peak MB':>8} {'CPU s':>6}")
    for rows in SIZES[options.sizes]:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, __file__, "--prepare", folder, str(rows)], check=True)
            for kind in ("csv", "parquet"):
                for limit in LIMITS[: 2 if kind == "csv" else None]:  # The search is the same.
                    peak, seconds = measure(folder, limit, kind)
                    print(f"{rows:10,} {kind:8} {limit:7} {peak:8.0f} {seconds:6.0f}", flush=True)

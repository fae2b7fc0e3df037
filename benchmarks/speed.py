"""Every speed figure of docs/performance.md, each in a process of its own."""

import argparse
import subprocess
import sys
from pathlib import Path

USUAL = [
    "fitting.py start",
    "loo.py speed",
    "bridge.py",
    "subsets.py",
    "roaches.py",
    "decisions.py probabilities",
    "fitting.py pipeline",
    "fitting.py many",
    "fitting.py laplace",
    "loo.py memory --rows 100000",
    "loo.py memory",
    "fitting.py predict",
]
TENFOLD = [
    "loo.py speed --rows 100000",
    "bridge.py --copies 10 --seeds 6",
    "decisions.py probabilities --rows 10000000",
    "fitting.py pipeline --times 10",
    "fitting.py many --times 10",
    "fitting.py laplace --times 10",
    "loo.py memory --rows 10000000",
    "fitting.py predict --times 10",
]

if __name__ == "__main__":
    sizes = {"usual": USUAL, "tenfold": TENFOLD, "all": USUAL + TENFOLD}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="?", choices=sizes, default="all")
    failures = 0
    for job in sizes[parser.parse_args().sizes]:
        print(f"\n$ python benchmarks/{job}", flush=True)
        failures += subprocess.call([sys.executable, *job.split()], cwd=Path(__file__).parent) != 0
    sys.exit(failures)

"""Check the grammar's models against PyMC. Prints all that doesn't agree, and a Markdown table."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from harness.checks import CHECKS
from harness.grammar import choose
from harness.results import FAILURES, RESULTS, run_checks

SEEDS = 340  # PyMC can build over 300 of these.


def main():
    names = [check.__name__ for check in CHECKS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=range(SEEDS))
    parser.add_argument("--checks", nargs="+", choices=names, default=names)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    run = partial(run_checks, checks=[c for c in CHECKS if c.__name__ in arguments.checks])
    counts, models = Counter(), 0
    with ProcessPoolExecutor(arguments.workers) as pool:
        for seed, results in zip(arguments.seeds, pool.map(run, arguments.seeds), strict=True):
            models += bool(results)
            for check, result, details in results:
                counts[check, result] += 1
                if details:
                    print(f"{seed} ({choose(seed)})\n    {check}, {result}: {details}", flush=True)
    print(f"\n{models} models\n\n| Check | {' | '.join(RESULTS)} |\n|:--|{'--:|' * len(RESULTS)}")
    for check in arguments.checks:
        print(f"| {check} | {' | '.join(str(counts[check, result]) for result in RESULTS)} |")
    return any(result in FAILURES for _, result in counts)


if __name__ == "__main__":
    sys.exit(main())

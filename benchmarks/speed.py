"""Time each work beside its peer, check its answer, and print one table.

Name any works, groups and sizes, as in: python benchmarks/speed.py decisions loo usual
By default every work runs at the usual size and ten times it. "tiny" only shows that they run.
"""

import argparse
import subprocess
import sys
import traceback
from pathlib import Path

from works import choices, fitting, limits, scoring, serving  # noqa: F401 - they fill WORKS
from works.timing import WORKS

from workbench.core.errors import plural

SCALES = {"tiny": 0.02, "usual": 1, "tenfold": 10}
# These compare several methods, and print tables of their own. They are the group "scripts".
SCRIPTS = {
    "bridge": {"usual": [], "tenfold": ["--copies", "10", "--seeds", "6"]},
    "subsets": {"usual": []},
    "roaches": {"usual": []},
    "selection": {"usual": []},
    "streaming": {"usual": ["usual"], "tenfold": ["tenfold"]},
}
STEEP = 20  # A judgement: ten times the size should take well under twenty times as long.
COLUMNS = {"Work": -44, "Size": 20, "Seconds": 8, "Growth": 6, "Peer": -24, "Its time": 8}
COLUMNS |= {"Ratio": 6, "Error": 7, "Allowed": 7, "Note": -1}


def show(*cells):
    pairs = zip(cells, COLUMNS.values(), strict=True)
    padded = (x.ljust(-width) if width < 0 else x.rjust(width) for x, width in pairs)
    print(f"| {' | '.join(padded)} |", flush=True)


def number(value, digits=3):
    return "" if value is None else f"{value:.{digits}g}"


def run(name, sizes):
    """Print a work's lines, and say whether all of its answers were right."""
    work, usual, right = WORKS[name], {}, True
    for scale in sizes:
        size = max(work.least, round(work.size * SCALES[scale]))
        for line in work.run(size):
            growth = line.seconds / usual[line.label] if line.label in usual else None
            if scale == "usual":
                usual[line.label] = line.seconds
            is_wrong = line.error is not None and not line.error <= line.allowed
            notes = [
                "WRONG" * is_wrong,
                "STEEP" * (growth is not None and growth > STEEP),
                line.note,
            ]
            show(
                f"{name}: {line.label}" if line.label else name,
                plural(size, work.unit),
                number(line.seconds),
                number(growth),
                line.peer,
                number(line.peer_seconds),
                number(line.peer_seconds and line.peer_seconds / line.seconds),
                number(line.error, 2),
                number(line.allowed, 2),
                ", ".join(filter(None, notes)),
            )
            right &= not is_wrong
    return right


def main():
    group_of = {name: work.group for name, work in WORKS.items()} | dict.fromkeys(
        SCRIPTS, "scripts"
    )
    groups = {
        own: [name for name in group_of if group_of[name] == own] for own in group_of.values()
    }
    lists = {"sizes": SCALES} | groups
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{title}: {' '.join(names)}" for title, names in lists.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*")
    asked = set(parser.parse_args().names) - {"all"}
    if unknown := asked - {*SCALES, *groups, *group_of}:
        parser.error(f"there is no {', '.join(sorted(unknown))}; --help lists the names")
    sizes = [size for size in SCALES if size in asked] or ["usual", "tenfold"]
    names = [name for name, own in group_of.items() if asked & {name, own}] or list(group_of)

    print("Growth is the time over the usual size's. Ratio is the peer's time over ours.\n")
    show(*COLUMNS)
    show(*(":--" if width < 0 else "--:" for width in COLUMNS.values()))
    failed = []
    for name in (name for name in names if name in WORKS):
        try:
            failed += [] if run(name, sizes) else [name]
        except Exception:  # One work's failure shouldn't cost the others' figures.
            traceback.print_exc()
            failed.append(name)
    for name in (name for name in names if name in SCRIPTS):
        for options in (SCRIPTS[name][size] for size in sizes if size in SCRIPTS[name]):
            print(f"\n$ python benchmarks/{name}.py", *options, flush=True)
            script = Path(__file__).with_name(f"{name}.py")
            failed += [name] * bool(subprocess.call([sys.executable, script, *options]))
    return f"Failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())

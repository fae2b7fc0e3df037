"""How a work is declared, timed and reported."""

import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Line:
    """One time. ``error`` is the gap from an independent answer, which is ``allowed`` so much."""

    label: str
    seconds: float
    error: float | None = None
    allowed: float | None = None
    peer: str = ""
    peer_seconds: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Work:
    """``size`` is the usual number of the ``unit``, and ``least`` the fewest that it can take."""

    run: Callable
    group: str
    size: int
    unit: str
    least: int


WORKS = {}


def work(size, unit="row", *, group="decisions", least=1):
    """Declare a function as a work, under its own name."""

    def declare(run):
        WORKS[run.__name__.replace("_", "-")] = Work(run, group, size, unit, least)
        return run

    return declare


def timed(function, *arguments, runs=3, **options):
    """The least seconds of some runs, and the result. Repeats stop after 2 s in all."""
    times = []
    while len(times) < runs and sum(times) < 2:
        start = time.perf_counter()
        result = function(*arguments, **options)
        times.append(time.perf_counter() - start)
    return min(times), result


def gap(found, expected):
    """The largest difference, as a share of the largest expected value."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    return float(np.abs(found - expected).max() / np.abs(expected).max())


def python(code, env=None):
    """What some code prints, in a new process."""
    command, folder = [sys.executable, "-W", "ignore", "-c", code], Path(__file__).parents[1]
    return subprocess.check_output(command, env=env, cwd=folder, text=True)


def in_new_process(function, *arguments):
    """A call's result, from a process whose peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory():
    """This process's, as a note."""
    unit = 1 if sys.platform == "darwin" else 1024
    return f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30:.2f} GB"

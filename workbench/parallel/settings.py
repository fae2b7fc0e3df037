"""Where long tasks run, and how their progress shows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from workbench.core.arguments import check_whole
from workbench.core.errors import WorkbenchError
from workbench.parallel.executors import ExecutorClosed, TaskFailure, submit_all
from workbench.parallel.progress import ProgressDisplay, progress_display


@dataclass(frozen=True)
class RunSettings:
    """The seed, executor and progress display of a study, which its later steps inherit."""

    seed: int = 0
    executor: Any = None
    progress: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", check_whole("seed", self.seed, least=-math.inf))
        if isinstance(self.executor, type):
            raise WorkbenchError(f"executor must be started: {self.executor.__name__}().")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise WorkbenchError(
                "executor must be a concurrent.futures executor or a Dask Client, not a "
                f"{type(self.executor).__name__}."
            )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"executor": None}  # It belongs to this process.

    def override(
        self, seed: int | None = None, executor: Any = None, progress: bool | None = None
    ) -> "RunSettings":
        """These settings, overridden by each argument that is not None."""
        return RunSettings(
            self.seed if seed is None else seed,
            self.executor if executor is None else executor,
            self.progress if progress is None else progress,
        )

    @contextmanager
    def runner(self) -> Iterator["Runner"]:
        """Open a runner on this executor, with its progress display."""
        with progress_display(self.progress) as display:
            yield Runner(self.executor, display)


def fresh_seed() -> int:
    """Draw a new seed, short enough to copy from a report."""
    return int(np.random.default_rng().integers(10**9))


@dataclass(frozen=True)
class Runner:
    """Runs long tasks, here or on the user's executor, and shows their progress."""

    executor: Any = None
    display: ProgressDisplay = field(default_factory=ProgressDisplay)

    def map[T, R](self, work: Callable[[T], R], tasks: Sequence[T], label: str) -> list[R]:
        """Apply ``work`` to each task, and give the results in order. ``label`` names the bar."""
        if not tasks:
            return []
        if self.executor is not None:
            # A study outlives the ``with`` block of its executor, and its work then runs here.
            run, positions = partial(_run_position, work, tasks), range(len(tasks))
            with suppress(ExecutorClosed), submit_all(self.executor, run, positions) as finished:
                return self._collect(finished, len(tasks), label)
        return self._collect(enumerate(map(work, tasks)), len(tasks), label)

    def _collect(self, finished: Iterable[tuple[int, Any]], count: int, label: str) -> list[Any]:
        """Put results in the tasks' order. If several fail, raise the first's error, as locally."""
        waiting: dict[int, Any] = {}
        results: list[Any] = []
        self.display.show(label, 0, f"0 of {count}")
        for done, (position, result) in enumerate(finished, 1):
            waiting[position] = result
            while len(results) in waiting:
                results.append(waiting.pop(len(results)))
                if isinstance(results[-1], TaskFailure):
                    raise results[-1].error
            self.display.show(label, done / count, f"{done} of {count}")
        return results


def _run_position[T, R](work: Callable[[T], R], tasks: Sequence[T], position: int) -> R:
    """Run one task by its position. The tasks are sent once with the work, as they share models."""
    return work(tasks[position])


class SerialRunner(Runner):
    """A runner that does each task in turn, in silence."""

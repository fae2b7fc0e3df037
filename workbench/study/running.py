"""Where long tasks run, and how their progress shows."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import cloudpickle
import numpy as np

from workbench.core.errors import WorkbenchError
from workbench.core.protocols import Runner
from workbench.display.progress import Board, board


@dataclass(frozen=True)
class Settings:
    """What later steps take from the study, unless they are given others."""

    seed: int = 0
    executor: Any = None
    progress: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral) or isinstance(self.seed, bool):
            raise WorkbenchError(f"seed must be a whole number, not {self.seed!r}.")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise WorkbenchError(
                "executor must be a concurrent.futures executor or a Dask Client, not a "
                f"{type(self.executor).__name__}."
            )

    def replaced(
        self, seed: int | None = None, executor: Any = None, progress: bool | None = None
    ) -> "Settings":
        return Settings(
            self.seed if seed is None else seed,
            self.executor if executor is None else executor,
            self.progress if progress is None else progress,
        )

    @contextmanager
    def runner(self) -> Iterator[Runner]:
        with board(self.progress) as shown:
            yield _Runner(self.executor, shown)


def fresh_seed() -> int:
    """Short enough to copy from a report."""
    return int(np.random.default_rng().integers(10**9))


@dataclass(frozen=True)
class _Runner:
    executor: Any
    board: Board

    def map[T, R](self, work: Callable[[T], R], tasks: Sequence[T], label: str) -> list[R]:
        if not tasks:
            return []
        finished = (
            enumerate(map(work, tasks))
            if self.executor is None
            else spread(self.executor, work, tasks)
        )
        results: dict[int, R] = {}
        self.board.show(label, 0, f"0 of {len(tasks)}")
        for position, result in finished:
            results[position] = result
            self.board.show(label, len(results) / len(tasks), f"{len(results)} of {len(tasks)}")
        return [results[position] for position in range(len(tasks))]


def spread[T, R](
    executor: Any, work: Callable[[T], R], tasks: Sequence[T]
) -> Iterator[tuple[int, R]]:
    """Each task's position and result, as it finishes. Leaving early cancels the rest."""
    pool = (
        executor
        if isinstance(executor, Executor) or not hasattr(executor, "get_executor")
        else executor.get_executor(pure=False)
    )
    # PyMC's models need cloudpickle, which the standard executors don't use.
    packed = cloudpickle.dumps(work)
    pending: dict[Future[bytes], int] = {}
    try:
        for position, task in enumerate(tasks):
            pending[pool.submit(_unpacked_call, packed, cloudpickle.dumps(task))] = position
        while pending:
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                yield pending.pop(future), cloudpickle.loads(future.result())
    finally:
        for future in pending:
            future.cancel()


def _unpacked_call(work: bytes, task: bytes) -> bytes:
    return bytes(cloudpickle.dumps(cloudpickle.loads(work)(cloudpickle.loads(task))))

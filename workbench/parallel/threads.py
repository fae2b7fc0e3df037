"""Blocks of NumPy work, spread over this machine's cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

from workbench.parallel.core_budget import budgeted_cores

# A block of this many doubles (1 MiB), and its temporaries, stay in a core's cache.
BLOCK_CELLS = 2**17

_worker = threading.local()
_limit_lock = threading.Lock()
_limits: list[Any] = []
_thread_pools = cache(ThreadpoolController)  # Made on first use, once BLAS has been loaded.


def available_cores() -> int:
    """The number of cores that the current task may use."""
    if hasattr(os, "sched_getaffinity"):
        return budgeted_cores(len(os.sched_getaffinity(0)))
    return budgeted_cores(os.cpu_count() or 1)


def block_slices(length: int, cells_each: int, cells: int = BLOCK_CELLS) -> list[slice]:
    """Cut ``length`` items of ``cells_each`` array cells into blocks of about ``cells``."""
    step = max(1, cells // max(1, cells_each))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def thread_map[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like ``map``, on a thread for each core, with few results held in memory at a time.

    A call from within another call stays on its own thread.
    """
    remaining = iter(items)
    head = list(islice(remaining, 2))
    if len(head) < 2 or available_cores() == 1 or getattr(_worker, "busy", False):
        yield from map(work, chain(head, remaining))
        return
    pending: deque[Future[R]] = deque()
    with one_blas_thread(), ThreadPoolExecutor(available_cores(), initializer=_mark_busy) as pool:
        for item in chain(head, remaining):
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * available_cores():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread, so that its threads and ours don't compete for the cores.

    Uses may overlap. The last to end restores the original limit.
    """
    with _limit_lock:
        _limits.append(_limits[0] if _limits else _thread_pools().limit(limits=1, user_api="blas"))
        # Or else only this thread could restore the limit, and another may be the last to end.
        OpenBLASController.clear_controlling_thread()
    try:
        yield
    finally:
        with _limit_lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()
                OpenBLASController.clear_controlling_thread()


def _mark_busy() -> None:
    _worker.busy = True

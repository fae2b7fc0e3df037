"""Wide blocks: for work that has many steps for each block of rows, and few for each draw.

Those steps hold the GIL, so there should be few blocks. The arrays of a wide block are then too
large to copy freely. So they are changed in place, and keep each row's draws adjacent in memory.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np

# As measured: so many doubles (8 MiB) stay in the cache that the cores share.
WIDE_BLOCK_CELLS = 2**20
FEWEST_WIDE_DRAWS = 256  # As measured: NumPy's loops are slow over shorter runs.
# To broadcast, NumPy copies runs that are shorter than its buffer, which takes thrice as long.
_BUFFER_CELLS = 512

_wide: ContextVar[bool] = ContextVar("wide", default=False)


@contextmanager
def wide_block() -> Iterator[None]:
    """Mark the work within, in this thread, as that of a wide block."""
    _keep_freed_memory()
    token, buffer = _wide.set(True), np.setbufsize(_BUFFER_CELLS)
    try:
        yield
    finally:
        np.setbufsize(buffer)
        _wide.reset(token)


def in_wide_block() -> bool:
    """Whether that is so. It changes how arrays are laid out, and no number beyond rounding."""
    return _wide.get()


@cache
def _keep_freed_memory() -> None:
    """Keep glibc from giving each block's memory back to the system, which would clear it anew.

    It keeps twice the largest allocation that was ever freed, if that is under 32 MiB. The pages of
    this one are never touched.
    """
    np.empty(31 * 2**20, np.uint8)

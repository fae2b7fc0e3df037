"""A list of blocks that is kept in a temporary file."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO

from workbench.core.errors import WorkbenchError

_IN_MEMORY = 2**20  # A judgement: so few bytes aren't worth a file.


class Spill[T](Sequence[T]):
    """Blocks that can be read any number of times, with only one in memory.

    The file has no name, so only this process reads it, and it goes however the process ends.
    """

    def __init__(self, blocks: Iterable[T] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._starts: list[int] = []
        weakref.finalize(self, _discard, self._file)
        for block in blocks:
            self.append(block)

    def append(self, block: T) -> None:
        """Add a block at the end."""
        try:
            self._starts.append(self._file.seek(0, 2))
            pickle.dump(block, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise WorkbenchError(
                f"The rows can't be kept in a temporary file: {error.strerror}. Set TMPDIR to a "
                "folder that has room."
            ) from None

    def __getitem__(self, position: int) -> T:  # type: ignore[override]
        self._file.seek(self._starts[position])
        block: T = pickle.load(self._file)
        return block

    def __len__(self) -> int:
        return len(self._starts)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing fails to write what is no longer wanted.
        file.close()

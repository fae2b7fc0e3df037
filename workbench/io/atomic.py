"""Write a file so that a reader never finds half of it."""

import os
import uuid
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from workbench.core.errors import WorkbenchError


def write_atomically(path: Path, content: Buffer) -> None:
    """Write a file so that, whatever happens, ``path`` holds the old content or all of the new."""
    with open_aside(path) as out:
        out.write(content)


@contextmanager
def open_aside(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` once all of it is written, and otherwise goes."""
    with _temporary_file(path) as (target, partial):
        with partial.open("wb") as out:
            if target.is_file():
                partial.chmod(target.stat().st_mode)
            yield out
            out.flush()
            os.fsync(out.fileno())
        partial.replace(target)


def require_writable(path: Path) -> None:
    """Raise now, before any long work, the error that writing to ``path`` would raise later."""
    with _temporary_file(path):
        pass


@contextmanager
def _temporary_file(path: Path) -> Iterator[tuple[Path, Path]]:
    """The file that ``path`` resolves to, and a temporary empty one in the same folder.

    An OSError here or in the body becomes a WorkbenchError that names ``path``.
    """
    try:
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise OSError(0, "It is a folder or a device")
        partial = target.parent / f".{uuid.uuid4().hex}.partial"
        partial.touch(exist_ok=False)
        try:
            yield target, partial
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise WorkbenchError(
            f"{str(path)!r} can't be written: {error.strerror}. Choose a file in a folder that "
            "exists and has room."
        ) from None

"""Progress bars for long work, in a terminal or a notebook."""

import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing
from html import escape
from typing import Any

from workbench.core.errors import strip_controls

_REFRESH_SECONDS = 0.25  # A judgement: it looks live, and sends a notebook few messages.


class ProgressDisplay:
    """A line of progress for each task. This base class shows nothing."""

    def show(self, label: str, share: float, status: str = "") -> None:
        """Set a task's share done and status, adding its line if new. Any thread may call this."""

    def track[T](self, label: str, blocks: Collection[T]) -> Iterator[T]:
        """Give each of some blocks, and show the share of them that is done."""
        for done, block in enumerate(blocks):
            self.show(label, done / len(blocks), f"{done / len(blocks):.0%}")
            yield block
        self.show(label, 1, "done")

    def close(self) -> None:
        """Draw the final state, and stop refreshing."""


def progress_display(shown: bool) -> AbstractContextManager[ProgressDisplay]:
    """Open the display that suits a notebook or a terminal. It is blank until the first task."""
    if not shown:
        return closing(ProgressDisplay())
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return closing(_NotebookDisplay() if hasattr(shell, "kernel") else _TerminalDisplay())


class _TerminalDisplay(ProgressDisplay):
    """Bars drawn by rich, on standard error."""

    def __init__(self) -> None:
        from rich import console, progress

        self._tasks: dict[str, Any] = {}
        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(30),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=console.Console(stderr=True),
            refresh_per_second=1 / _REFRESH_SECONDS,
        )

    def show(self, label: str, share: float, status: str = "") -> None:
        if label not in self._tasks:
            self._progress.start()
            self._tasks[label] = self._progress.add_task(strip_controls(label), total=1, status="")
        self._progress.update(self._tasks[label], completed=share, status=status)

    def close(self) -> None:
        if self._tasks:
            self._progress.stop()


class _NotebookDisplay(ProgressDisplay):
    """Bars in plain HTML. Those of rich need ipywidgets, and vanish from a saved notebook."""

    def __init__(self) -> None:
        self._lines: dict[str, tuple[float, str]] = {}
        self._handle: Any = None
        self._last_draw = 0.0
        self._lock = threading.Lock()

    def show(self, label: str, share: float, status: str = "") -> None:
        with self._lock:
            changed = self._lines.get(label, (0, None))[1] != status
            self._lines[label] = (share, status)
            if changed or time.monotonic() - self._last_draw > _REFRESH_SECONDS:
                self._draw()

    def close(self) -> None:
        with self._lock:
            if self._lines:
                self._draw()

    def _draw(self) -> None:
        cells = "".join(
            f'<span>{escape(label)}</span><progress value="{share:.3f}"></progress>'
            f"<span>{escape(status)}</span>"
            for label, (share, status) in self._lines.items()
        )
        bundle = {
            "text/html": '<div class="tex2jax_ignore mathjax_ignore" style="display:inline-grid;'
            f'grid-template-columns:auto auto auto;gap:0 1em;align-items:center">{cells}</div>',
            "text/plain": "\n".join(f"{k}: {status}" for k, (_, status) in self._lines.items()),
        }
        if self._handle is None:
            self._handle = sys.modules["IPython"].display.display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)
        self._last_draw = time.monotonic()

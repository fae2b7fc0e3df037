"""The ``workbench`` command. Nothing heavy is imported before the arguments are parsed."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from workbench.cli.arguments import parser
from workbench.core.errors import WorkbenchError

REFUSED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    options = parser().parse_args(argv)
    try:
        code: int = import_module(f"workbench.cli.{options.command}").run(options)
        sys.stdout.flush()
    except WorkbenchError as error:
        return _stop(f"error: {error}", REFUSED)
    except MemoryError:
        return _stop("error: There isn't enough memory. Use fewer rows, terms or draws.", REFUSED)
    except KeyboardInterrupt:
        return _stop("interrupted", INTERRUPTED)
    except BrokenPipeError:
        # Or Python would complain as it flushes on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    return code


def _stop(message: str, code: int) -> int:
    printable = "".join(c if c.isprintable() else " " for c in message)
    print(f"workbench: {printable}", file=sys.stderr)
    return code

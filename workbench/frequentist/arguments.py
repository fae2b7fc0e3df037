"""The seeds, names and functions that users hand to the simulations."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from workbench.core.arguments import check_whole
from workbench.core.errors import WorkbenchError
from workbench.parallel.settings import fresh_seed

type LossFunction = Callable[[Any, Any], Any]

# A judgement: each is a call of Python code, and this many give a share to within 0.0002.
MOST_REPLICATIONS = 10_000_000


def resolve_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one if they gave none."""
    return fresh_seed() if seed is None else check_whole("seed", seed, 0)


def key_by_text(name: str, things: Any, example: str) -> dict[str, Any]:
    """Turn a mapping's keys into text. Unlike `check_names`, it takes keys such as degrees."""
    if not isinstance(things, Mapping) or not things:
        raise WorkbenchError(f"Give {name} by name, as in {example}.")
    by_name = {str(key): thing for key, thing in things.items()}
    if len(by_name) < len(things):
        raise WorkbenchError(f"Two {name} print with the same name. Rename one.")
    return by_name


@contextmanager
def annotate_errors(activity: str) -> Iterator[None]:
    """Let an error in the user's code keep its type and traceback, and say where it arose."""
    try:
        yield
    except Exception as error:
        error.add_note(f"Raised while {activity}.")
        raise

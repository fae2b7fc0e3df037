"""The one exception that users need to catch, and helpers that word its messages."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager


class WorkbenchError(Exception):
    """A request that has no right answer. The message names the cause and the cure.

    Attributes:
        missing: Internal. The columns whose missing values were refused, if that is the cause.
    """

    def __init__(self, *message: object, missing: Iterable[Hashable] = ()) -> None:
        super().__init__(*message)
        self.missing = tuple(missing)


@contextmanager
def name_model(model: str) -> Iterator[None]:
    """Put the model's name in front of a ``WorkbenchError`` that is raised within.

    An error that already starts with the name is left alone, as is any error if the name is empty.
    """
    try:
        yield
    except WorkbenchError as error:
        if not model or str(error).startswith((repr(model), f"Model {model!r}")):
            raise
        message = f"Model {model!r}: {error}"
        raise WorkbenchError(message, missing=error.missing) from error.__cause__


def call_each[K, V](calls: Mapping[K, Callable[[], V]]) -> dict[K, V]:
    """Each call's result. The first refusal is raised, with the missing columns of them all."""
    found, refusals = {}, list[WorkbenchError]()
    for key, call in calls.items():
        try:
            found[key] = call()
        except WorkbenchError as error:
            refusals.append(error)
        except Exception:
            if not refusals:  # Otherwise it may only follow from what was refused.
                raise
    if refusals:
        refusals[0].missing = tuple(name for error in refusals for name in error.missing)
        raise refusals[0]
    return found


def listing(items: Iterable[object], most: int = 5) -> str:
    """List the first few of some rows, columns or models, for a message."""
    things = list(items)
    shown = ", ".join(
        repr(str(x)) if isinstance(x, str) else str(x).removesuffix(" 00:00:00")
        for x in things[:most]
    )
    return shown if len(things) <= most else f"{shown} and {len(things) - most:,} more"


def plural(number: int, noun: str, plural: str | None = None) -> str:
    """A count with its noun in the right number: '1 row', '3,020 rows'."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def strip_controls(text: str) -> str:
    """Text on one line, with no control characters for a terminal to act on."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)

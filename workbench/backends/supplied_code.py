"""Models that were written in Python: a file keeps their options, and the user hands them back."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from workbench.backends.candidate import Candidate, target_names
from workbench.core.errors import WorkbenchError
from workbench.core.state import Archive, State, decode_value, encode_value

NO_DATA = (
    "It is built from data that the file doesn't hold. Hand them back too: "
    "wb.load(path, models=..., data=<the training data>)."
)
PROJECTION = "projection"  # A selected submodel's kind, in a file. It needs no code.
_LABELS = ("classes", "inputs")


@dataclass(frozen=True, eq=False)
class OpenedFile:
    """A file's arrays, and what the user handed back with it.

    Attributes:
        saved_by: The versions of the libraries that wrote the file.
        supplied: The models that the user wrote in Python, by name.
        rows: The stored training rows, for catalogue models.
        data: What the supplied models are built from.
    """

    archive: Archive
    saved_by: State
    supplied: Mapping[str, Candidate]
    rows: Any
    data: Any


def options_state(candidate: Candidate) -> State:
    """A candidate's options, without its model."""
    labels = {key: getattr(candidate, key) for key in _LABELS}
    return {
        "target": list(target_names(candidate)),
        "transform": candidate.transform,
        "potentials": dict(candidate.potentials or {}),
        "sampling": dict(candidate.sampling or {}),
    } | {key: None if x is None else list(map(encode_value, x)) for key, x in labels.items()}


def with_options(model: Any, saved: State, supplied: Candidate | None) -> Candidate:
    """A model with its saved options. Any that are supplied too must be the same."""
    given = {} if supplied is None else options_state(supplied)
    # How it would be sampled says nothing about which model it is.
    if odd := [key for key, x in given.items() if x and x != saved.get(key) and key != "sampling"]:
        raise WorkbenchError(
            f"It was saved with {odd[0]}={saved.get(odd[0]) or None!r}, not {given[odd[0]]!r}. "
            "Hand back the model alone: the file keeps its options."
        )
    options = {key: saved[key] or None for key in ("target", "transform", "potentials", "sampling")}
    options |= {key: saved.get(key) and tuple(map(decode_value, saved[key])) for key in _LABELS}
    return Candidate(model, **options)


def mismatch(how: str) -> WorkbenchError:
    """The refusal of another model than the saved one. ``how`` is a sentence."""
    return WorkbenchError(
        f"What was handed back is not the model that was saved. {how} Hand back the same model "
        "on the same data, or fit the changed one."
    )


@contextmanager
def users_code() -> Iterator[None]:
    """Keep an error in the user's own code from being taken for damage to the file."""
    try:
        yield
    except WorkbenchError:
        raise
    except Exception as error:
        raise WorkbenchError(
            f"It raised {type(error).__name__}: {error!s:.300}. Hand back the model and the data "
            "(data=) exactly as they were given to wb.fit."
        ) from error


def is_catalogue(state: State) -> bool:
    """Whether a saved fit is of the catalogue, and so comes back by itself."""
    return "state" in state

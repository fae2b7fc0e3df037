"""Checks of users' arguments. Each takes the argument's name first, and returns the clean value."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from operator import length_hint
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.errors import WorkbenchError, listing
from workbench.core.labels import as_floats


def check_finite(name: str, value: Any) -> float:
    """A finite number."""
    return _check_between(name, value, -math.inf, math.inf, "a finite number")


def check_positive(name: str, value: Any) -> float:
    """A finite number above 0."""
    return _check_between(name, value, 0, math.inf, "a finite number above 0")


def check_share(name: str, value: Any) -> float:
    """A number strictly between 0 and 1."""
    return _check_between(name, value, 0, 1, "a number strictly between 0 and 1")


def check_whole(name: str, value: Any, least: float = 1, most: float = math.inf) -> int:
    """A whole number from ``least`` to ``most``. 1e6 counts as one."""
    is_number = _is_real(value) and not isinstance(value, bool)
    if not (is_number and least <= value <= most and abs(value) < math.inf and value % 1 == 0):
        span = f" of at least {least:,}" if least > -math.inf else ""
        span = f" from {least:,} to the limit of {most:,.0f}" if most < math.inf else span
        raise WorkbenchError(f"{name} must be a whole number{span}, not {value!r}.")
    return int(value)


def check_count(name: str, values: Any, most: int) -> Any:
    """Refuse a collection of over ``most`` values, before a range or an array is made a list."""
    if pd.api.types.is_list_like(values) and (count := length_hint(values)) > most:
        raise WorkbenchError(
            f"{name} has {count:,} values, past the limit of {most:,}. Give fewer."
        )
    return values


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    """Refuse a value that is not one of ``choices``."""
    if not (isinstance(value, str | None) and value in choices):
        raise WorkbenchError(f"{name} must be one of {listing(choices, 20)}, not {value!r}.")


def check_names(name: str, things: Any, example: str) -> dict[str, Any]:
    """A mapping with at least one entry, whose keys are text. ``name`` is a plural."""
    if not isinstance(things, Mapping) or not things:
        raise WorkbenchError(f"Give one or more {name} by name, in a mapping: {example}.")
    if odd := [key for key in things if not (isinstance(key, str) and key)]:
        raise WorkbenchError(f"The names of {name} must be text, which {listing(odd)} is not.")
    return dict(things)


def check_known(noun: str, names: Collection[Any], known: Collection[Any]) -> None:
    """Refuse any of ``names`` that is not among the ``known`` models, variables or the like."""
    if unknown := [name for name in names if name not in list(known)]:
        raise WorkbenchError(
            f"There is no {noun} {listing(unknown)}. Choose from {listing(known, 20)}."
        )


def check_weights(name: str, weights: Any, models: Sequence[str]) -> pd.Series:
    """Weights by model, in any proportion, as shares that sum to 1. One left out gets 0."""
    if not hasattr(weights, "items"):
        raise WorkbenchError(f"{name} of each model goes by name, as in {{'a': 0.3, 'b': 0.7}}.")
    given = dict(weights.items())
    if unknown := [model for model in given if model not in list(models)]:
        raise WorkbenchError(
            f"{name} is given for {listing(unknown)}, but the models are {listing(models, 20)}."
        )
    values = pd.Series(as_floats([given.get(model, 0) for model in models], name), models)
    if len(bad := values.index[~(np.isfinite(values) & (values >= 0))]):
        raise WorkbenchError(f"{name} of {listing(bad)} must be a finite number, 0 or more.")
    if not values.any():
        raise WorkbenchError(f"{name} of every model is 0. Give some model a positive weight.")
    return values / values.sum()


def as_list(values: Any) -> list[Any]:
    """The items of a collection, or a list of the one value."""
    return list(values) if pd.api.types.is_list_like(values) else [values]


def _is_real(value: Any) -> bool:
    """NumPy counts a duration among the integers."""
    return isinstance(value, Real) and not isinstance(value, np.timedelta64)


def _check_between(name: str, value: Any, low: float, high: float, wanted: str) -> float:
    if not (_is_real(value) and low < float(value) < high):
        raise WorkbenchError(f"{name} must be {wanted}, not {value!r}.")
    return float(value)

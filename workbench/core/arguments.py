"""Checks of the plain arguments that several layers take."""

from numbers import Real
from typing import Any

import pandas as pd

from workbench.core.errors import WorkbenchError


def share(name: str, value: Any) -> float:
    """A number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise WorkbenchError(f"{name} is {value!r}. Give a number between 0 and 1.")
    return float(value)


def one_or_many(values: Any) -> list[Any]:
    """The items of a collection, or a list of the one value."""
    return list(values) if pd.api.types.is_list_like(values) else [values]

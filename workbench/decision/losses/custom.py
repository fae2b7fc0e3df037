"""A loss that the user writes as a function."""

from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing
from workbench.core.labels import python_scalar
from workbench.decision.losses.base import (
    MOST_ACTIONS,
    BoundLoss,
    Classes,
    Loss,
    check_action_count,
)
from workbench.decision.losses.costs import Column, Cost, check_cost, cost_by_row, format_cost
from workbench.display.result import View, record


@record
class CustomLoss(Loss):
    """A user's function as a loss. The fields are the checked arguments of ``custom``."""

    function: Callable[..., Any]
    actions: tuple[Hashable, ...] | None
    bounds: tuple[Cost, ...]
    columns: tuple[Hashable, ...]
    gains: bool

    def bind(self, classes: Classes, inputs: pd.DataFrame | None) -> BoundLoss:
        """Internal: read the columns and bounds, and give the function labels, not codes."""
        actions, outcomes = _label_array(self.actions), _label_array(classes)

        def value(action: Floats, outcome: Floats, *columns: Floats) -> Floats:
            action = action if actions is None else actions[action]
            outcome = outcome if outcomes is None else outcomes[outcome.astype(int)]
            values = call_vectorised(self.function, "loss function", action, outcome, *columns)
            return -values if self.gains else values

        limits = tuple(cost_by_row(end, inputs) for end in self.bounds)
        if limits and inputs is not None and (bad := limits[0] > limits[1]).any():
            raise WorkbenchError(
                f"The lower bound is above the upper one in the rows {listing(inputs.index[bad])}."
            )
        columns = tuple(cost_by_row(Column(name), inputs) for name in self.columns)
        numeric = actions is None or actions.dtype.kind in "iuf"
        return BoundLoss(self, value, columns, self.actions, numeric=numeric, limits=limits)

    def view(self) -> View:
        """The function's name, and the actions that it ranges over."""
        name = getattr(self.function, "__name__", "a function")
        if self.actions is not None:
            return View(f"Loss: {name}, over the actions {listing(self.actions, 8)}")
        return View(f"Loss: {name}, over actions from {' to '.join(map(format_cost, self.bounds))}")


def custom(
    fn: Callable[..., Any],
    actions: Iterable[Hashable] | None = None,
    bounds: tuple[Cost, Cost] | None = None,
    *,
    columns: Iterable[Hashable] = (),
    gains: bool = False,
) -> Loss:
    """The loss ``fn(action, outcome)``, over a set of ``actions`` or between two ``bounds``.

    Args:
        fn: Takes arrays of one length and returns one of that length. It need not be convex or
            continuous.
        actions: The labels or numbers to choose from.
        bounds: In place of ``actions``, the least and the greatest numeric action. Either may be a
            ``column``.
        columns: Columns of the rows, which are passed to ``fn`` as further arguments.
        gains: Whether ``fn`` gives payoffs, whose negative is the loss.

    Returns:
        The loss.

    Example:
        >>> def cost(allowed, trip):
        ...     return allowed + 100 * (trip > allowed)
        >>> trips = wb.Predictive.from_draws([[20], [25], [30], [70]])
        >>> wb.decide(trips, wb.losses.custom(cost, bounds=(0, 120))).table.action.tolist()
        [30.0]
    """
    if not callable(fn):
        raise WorkbenchError(f"custom() takes a function of (action, outcome), not {fn!r}.")
    if (actions is None) == (bounds is None):
        raise WorkbenchError("custom() needs either actions=[...] or bounds=(low, high), not both.")
    return CustomLoss(
        function=fn,
        actions=None if actions is None else _check_actions(actions),
        bounds=() if bounds is None else _check_bounds(bounds),
        columns=(columns,) if isinstance(columns, str) else tuple(columns),
        gains=gains,
        as_gains=gains,
    )


def call_vectorised(function: Callable[..., Any], what: str, *arguments: Floats) -> Floats:
    """Call a user's function on broadcast, flattened arrays, and check what it returns."""
    broadcast = np.broadcast_arrays(*arguments)
    flat = [values.flatten() for values in broadcast]
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(function(*flat), float)
    except Exception as error:
        raise WorkbenchError(
            f"The {what} failed with {type(error).__name__}: {error}. It is given arrays and "
            "must return an array of numbers: use np.where and np.maximum, not if and max."
        ) from error
    if values.shape != flat[0].shape:
        raise WorkbenchError(
            f"The {what} returned the shape {values.shape} for arguments of the shape "
            f"{flat[0].shape}. It must return one value for each element."
        )
    if np.isnan(values.min(initial=0)):
        where = listing(python_scalar(argument[np.isnan(values).argmax()]) for argument in flat)
        raise WorkbenchError(
            f"The {what} returned NaN for the arguments ({where}). It must give a number for "
            "every outcome that the predictive allows, however unlikely."
        )
    return values.reshape(broadcast[0].shape)


def _check_actions(actions: Any) -> tuple[Hashable, ...]:
    listed = islice(actions, MOST_ACTIONS + 1) if pd.api.types.is_list_like(actions) else ()
    labels = tuple(map(python_scalar, listed))
    check_action_count(len(labels))
    if not labels or not all(isinstance(label, Hashable) for label in labels):
        raise WorkbenchError("`actions` must be a list of at least one label or number.")
    if len(set(labels)) < len(labels) or any(x is None or x != x for x in labels):
        raise WorkbenchError(f"The actions {listing(labels, 10)} hold a repeat or a missing value.")
    return labels


def _check_bounds(bounds: Any) -> tuple[Cost, ...]:
    if not pd.api.types.is_list_like(bounds) or len(bounds) != 2:
        raise WorkbenchError(f"`bounds` must be a pair (low, high), not {bounds!r}.")
    low, high = (check_cost(end, "Each of the bounds") for end in bounds)
    if isinstance(low, float) and isinstance(high, float) and low >= high:
        raise WorkbenchError(f"The bounds must be (low, high) with low < high, not {bounds!r}.")
    return low, high


def _label_array(labels: Classes) -> Floats | None:
    """Labels as an array that compares and computes as they do."""
    if labels is None:
        return None
    if any(all(isinstance(label, kind) for label in labels) for kind in (Real, str)):
        return np.array(labels)
    return np.fromiter(labels, object)

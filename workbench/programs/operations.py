"""The steps that move, pick and combine the elements of arrays.

Each takes its values by position, and what PyTensor fixed in the graph by keyword. ``lead`` is 1 if
the first value is batched, and ``batched`` has a flag for each value.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.parallel.wide_blocks import in_wide_block
from workbench.programs.points import Flags, broadcast_points, pad_axes

# For each axis, the position of the value that indexes it, or a slice of such positions.
type IndexPlaces = Sequence[int | slice]


def identity(x: Floats, *ignored: Any) -> Floats:
    """The first value as it is."""
    return x


def shape(x: Floats, *, lead: int, axes: int | slice) -> Any:
    """The lengths of some axes at one point."""
    return np.array(np.shape(x)[lead:], "int64")[axes]


def shuffle_axes(x: Floats, *, order: Sequence[int], at: tuple[Any, ...]) -> Any:
    """Transpose, and then add and drop axes of length 1 by indexing."""
    return np.asarray(x).transpose(order)[at]


def reduce_axes(x: Floats, *, function: np.ufunc, axes: tuple[int, ...], dtype: str) -> Floats:
    """A sum, product or extreme."""
    # A ufunc made from Python code gives objects, whatever dtype it is asked for.
    return np.asarray(function.reduce(x, axis=axes, dtype=dtype), dtype)


def join(*parts: Floats, axis: int, batched: Flags) -> Floats:
    """Concatenate."""
    if not any(batched):
        return np.concatenate(parts, axis)
    whole = broadcast_points(parts, batched)
    if not in_wide_block():
        return np.concatenate(whole, axis + 1)
    size = list(whole[0].shape)
    size[axis + 1] = sum(x.shape[axis + 1] for x in whole)
    return np.concatenate(whole, axis + 1, out=np.empty(size, np.result_type(*whole), order="F"))


def make_vector(*parts: Floats, dtype: str, batched: Flags) -> Floats:
    """A vector of some scalars."""
    if not any(batched):
        return np.array(parts, dtype)
    # Points stay adjacent in memory, which makes a reduction over the few parts quick.
    return np.array(broadcast_points(parts, batched), dtype).T


def split(x: Floats, sizes: Ints, *, axis: int) -> list[Floats]:
    """Cut into parts of these sizes."""
    return np.split(x, np.cumsum(sizes[:-1]), axis)


def broadcast(x: Floats, *size: int, lead: int) -> Floats:
    """Repeat, to fill a shape."""
    if not lead:
        return np.broadcast_to(x, size)
    return np.broadcast_to(pad_axes(x, len(size)), (len(x), *size))


def reshape(x: Floats, size: Ints, *, lead: int) -> Floats:
    """The same elements in another shape."""
    return np.reshape(x, (*np.shape(x)[:lead], *size))


def index(x: Floats, *at: Any, places: IndexPlaces, lead: int) -> Any:
    """Pick elements."""
    if not lead:
        return x[_indexes(at, places)]
    # With the points last, no rule of advanced indexing can move them.
    picked = x.transpose(*range(1, x.ndim), 0)[_indexes(at, places)]
    return picked.transpose(-1, *range(picked.ndim - 1))


def update(
    x: Floats, y: Floats, *at: Any, places: IndexPlaces, how: str, dtype: str, batched: Flags
) -> Floats:
    """A copy of x, in which y is ``"set"``, or added ``"once"`` or ``"each"`` time it is picked."""
    if any(batched):
        x, y = (np.moveaxis(value, 0, -1) for value in broadcast_points((x, y), batched))
    x, where = np.array(x, dtype, order="C"), _indexes(at, places)
    if how == "set":
        x[where] = y
    elif how == "each":
        np.add.at(x, where, y)
    else:
        x[where] += y
    return np.moveaxis(x, -1, 0) if any(batched) else x


def _indexes(values: Sequence[Any], places: IndexPlaces) -> tuple[Any, ...]:
    return tuple(
        slice(*(None if i is None else values[i] for i in (x.start, x.stop, x.step)))
        if isinstance(x, slice)
        else values[x]
        for x in places
    )


def matmul(a: Floats, b: Floats) -> Floats:
    """The matrix product, with many matrix-vector products done as one."""
    if a.ndim == 2 and b.ndim == 3 and in_wide_block():
        return np.asarray(a @ np.ascontiguousarray(b.T)).T
    if a.ndim == 2 and b.ndim == 3 and b.shape[-1] == 1:
        return np.asarray(b[..., 0] @ a.T)[..., None]
    if a.ndim == 3 and b.ndim == 2:
        flat = a.reshape(a.shape[0] * a.shape[1], a.shape[2]) @ b
        return np.asarray(flat).reshape(*a.shape[:2], b.shape[1])
    return np.asarray(np.matmul(a, b))


def check_points(*values: Floats, ndim: int, batched: Flags) -> Floats:
    """The first value, with NaN at the points where any of the others is false."""
    value, *conditions = broadcast_points(values, batched)
    return np.where(pad_axes(np.logical_and.reduce(conditions), ndim), value, np.nan)


def check(value: Floats, *conditions: Any, error: type[Exception], message: str) -> Floats:
    """The value, unless a condition is false."""
    if not all(conditions):
        raise error(message)
    return value


def if_else(condition: Any, *both: Floats, yes: int | slice, no: int | slice) -> Any:
    """One of two values, or of two lists of them."""
    return both[yes if condition else no]

"""Names for the array types that signatures use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy's stubs lose the dtype in most arithmetic, so the names document it instead.
type Floats = NDArray[Any]
type Ints = NDArray[Any]
type Bools = NDArray[Any]
type Rng = np.random.Generator


def draws_adjacent(values: Floats) -> bool:
    """Whether the first axis runs along memory, so that BLAS can sum over each row's draws."""
    return len(values) > 1 and values.strides[0] == values.itemsize

"""Names for the array types that signatures use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy's stubs lose the dtype in most arithmetic, so the names document it instead.
type Floats = NDArray[Any]
type Ints = NDArray[Any]
type Bools = NDArray[Any]
type Rng = np.random.Generator

"""The quickest exponential that NumPy has on this processor."""

import math

import numpy as np

_KERNELS = np.lib.introspect.opt_func_info("^exp2$").get("exp2", {}).values()
# A scale and a function: eˣ = function(scale · x). As measured, exp2 is the faster where it has
# SIMD code, and otherwise far slower. A NumPy scalar would turn single precision into double.
FASTEST_EXP: tuple[float, np.ufunc] = (
    (1.0, np.exp)
    if all(x["current"].startswith("baseline") for x in _KERNELS)
    else (math.log2(math.e), np.exp2)
)

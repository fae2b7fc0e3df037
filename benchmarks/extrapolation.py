"""How often the finding `extrapolation` is raised on sound batches, and on faulty ones.

Run it with `python benchmarks/extrapolation.py`.
"""

import numpy as np
import pandas as pd

from workbench.predictive.extrapolation import TrainingRange, check_extrapolation

REPEATS = 500
SIZES = [(20, 20, 1), (100, 1, 1), (100, 100, 1), (100, 100, 20), (5000, 1000, 20)]
RNG = np.random.default_rng(0)
INPUTS = {
    "normal": lambda size: RNG.normal(10, 2, size),
    "uniform": lambda size: RNG.uniform(0, 1, size),
    "lognormal": lambda size: RNG.lognormal(0, 1, size),
    "Poisson(2)": lambda size: RNG.poisson(2, size),
    "Student t(4)": lambda size: RNG.standard_t(4, size),
}
FAULTS = {
    "none": lambda x, old: x,
    "units × 10": lambda x, old: 10 * x,
    "shift of 3 sd": lambda x, old: x + 3 * old.std(),
    "one row at 10 sd": lambda x, old: np.r_[old.mean() + 10 * old.std(), x[1:]],
    "one row × 1000": lambda x, old: np.r_[1000 * (old.mean() + old.std()), x[1:]],
}


def warns(draw, fault, training_rows, new_rows, inputs):
    """Whether one batch raises the finding. The fault is in its first input."""
    old, new = draw((inputs, training_rows)), draw((inputs, new_rows)).astype(float)
    new[0] = fault(new[0], old[0])
    columns = {i: (new[i], TrainingRange.of(old[i])) for i in range(inputs)}
    return bool(check_extrapolation(columns, pd.RangeIndex(new_rows))[1])


if __name__ == "__main__":
    print("The share of batches that warn, by training rows, new rows and inputs.")
    for name, fault in FAULTS.items():
        repeats = REPEATS if name == "none" else REPEATS // 10
        shares = {
            str(size): {
                kind: np.mean([warns(draw, fault, *size) for _ in range(repeats)])
                for kind, draw in INPUTS.items()
            }
            for size in SIZES
        }
        print(f"\nFault: {name}\n{pd.DataFrame(shares).round(3).to_string()}")

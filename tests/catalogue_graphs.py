"""Evaluate a catalogue model's graph in plain Python, with no compiling."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
from pytensor.compile.mode import Mode


def evaluate_at(model, expression, **values):
    """An expression where the free variables have these values. Others are 0.5."""
    free = model.free_RVs
    function = pytensor.function(
        free, expression, mode=Mode("py", None), on_unused_input="ignore", accept_inplace=True
    )
    dims = model.named_vars_to_dims
    shapes = {x.name: [len(model.coords[d]) for d in dims.get(x.name, ())] for x in free}
    return function(*(values.get(x.name, np.full(shapes[x.name], 0.5)) for x in free))


def log_likelihood(model, name):
    """The graph of each row's log-likelihood, for the observed variable ``name``."""
    return pm.logp(model[name], model.rvs_to_values[model[name]])


def row_log_likelihoods(model, name, **values):
    """Each row's log-likelihood where the free variables have these values."""
    return evaluate_at(model, log_likelihood(model, name), **values)


def coefficient_map(model, prefix=""):
    """The matrix that takes ``standardised`` to ``coefficient``."""
    steps = np.eye(len(model.coords[f"{prefix}term"]))
    raw, sampled = model[f"{prefix}coefficient"], f"{prefix}standardised"
    return np.column_stack([evaluate_at(model, raw, **{sampled: step}) for step in steps])


def to_standardised(model, coefficients, prefix=""):
    """The value of ``standardised`` that gives these coefficients."""
    return np.linalg.solve(coefficient_map(model, prefix), np.asarray(coefficients))


def mixed_frame(rows=120, seed=0):
    """Random rows with numbers (y, x, z), factors (f, h) and eight groups (g)."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "y": rng.normal(size=rows),
            "x": rng.normal(5, 2, rows),
            "z": rng.uniform(1, 3, rows),
            "f": rng.choice(list("abc"), rows),
            "h": rng.choice(["u", "v"], rows),
            "g": rng.integers(300, 308, rows),
        }
    )

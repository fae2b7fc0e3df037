"""A user's table, and the ways that a model's function prepares it."""

import numpy as np
import pandas as pd

from harness.parameters import GROUPS

ROW_CHANGES = {
    "all rows": lambda frame: frame,
    "sorted": lambda frame: frame.sort_values("z"),
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0).reset_index(drop=True),
    "dropna": lambda frame: frame.dropna(subset="remark"),
    "filtered": lambda frame: frame[frame.z > -1.2],
}

# Each takes a column x, and the same column of the rows that the model trains on.
SCALINGS = {
    "raw": lambda x, trained: x,
    "float32": lambda x, trained: x.astype("float32"),
    "standardised": lambda x, trained: (x - trained.mean()) / trained.std(),
    "other units": lambda x, trained: x / 2,
    "logged": lambda x, trained: np.log(x),
}

CODINGS = {
    "codes": lambda g, trained: g,
    "factorised": lambda g, trained: pd.Index(trained.unique()).get_indexer(g),
    "from 1": lambda g, trained: g - 1,
    "names": lambda g, trained: pd.Categorical(g, sorted(trained.unique())).codes,
}


def table(rows, coding, rng):
    """Inputs with shuffled row labels. Every group occurs, in a random order."""
    g = rng.permutation(np.resize(rng.permutation(GROUPS), rows))
    labels = {"from 1": g + 1, "names": np.array(["north", "east", "south", "west"])[g]}
    columns = {
        "x": rng.uniform(0.2, 2, rows).round(4),
        "z": rng.normal(size=rows),
        "g": labels.get(coding, g),
        "h": rng.integers(0, 2, rows),
        "remark": np.where(rng.random(rows) < 0.1, np.nan, 1.0),
    }
    return pd.DataFrame(columns, 100 + rng.permutation(rows))


def encode(frame, trained, scaling, coding):
    """The model's inputs for the rows of ``frame``."""
    return {
        "x": np.asarray(SCALINGS[scaling](frame.x, trained.x)),
        "z": frame.z.to_numpy(),
        "X": frame[["h", "z"]].to_numpy(),
        "g": np.asarray(CODINGS[coding](frame.g, trained.g)),
        "h": frame.h.to_numpy(),
    }

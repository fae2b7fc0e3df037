"""A few numbers that stand for an array in a saved file. They belong to the file format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.core.arrays import Floats

# By "kind:name", a checksum: a weighted sum of some values, and their Euclidean norm.
type Checksums = dict[str, list[float]]


def checksum(values: Any) -> list[float]:
    """A weighted sum of some values, and their norm.

    Alternating weights keep the sum small, so that one changed value among millions shows.
    """
    x = np.arcsinh(np.nan_to_num(np.asarray(values, float).ravel(), nan=np.finfo(float).min))
    weights = 1 + even_sequence(len(x))
    weights[1::2] *= -1
    return [float(np.sum(weights * x)), float(np.sqrt(np.sum(x * x)))]


def row_checksums(inputs: Mapping[str, Floats]) -> Checksums:
    """The fingerprint of some rows' inputs, whatever the order of the rows."""
    return {f"input:{name}": checksum(np.sort(x, axis=0)) for name, x in inputs.items()}


def even_sequence(count: int) -> Floats:
    """Numbers that fill [0, 1), and never change with a library's generator."""
    return np.asarray(np.arange(count) * 40_503 % 65_537 / 65_537)

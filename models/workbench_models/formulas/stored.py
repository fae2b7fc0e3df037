"""Read what was learnt from training rows. It may come from a file, so nothing is trusted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError

type Label = str | bool | int | float


@dataclass(frozen=True)
class Stored:
    """A piece of JSON, and where it lies."""

    value: Any
    path: str = "state"

    def __getitem__(self, key: str) -> "Stored":
        return Stored(self.of(dict).get(key), f"{self.path}.{key}")

    def of[T](self, kind: type[T]) -> T:
        self.require(isinstance(self.value, kind))
        return self.value  # type: ignore[no-any-return]

    def each(self) -> list["Stored"]:
        return [Stored(item, self.path) for item in self.of(list)]

    def numbers(self, *shape: int) -> Floats:
        """Finite numbers of this shape, in which −1 is any length."""
        try:
            array = np.array(self.value)
        except ValueError:
            array = np.array(None)
        self.require(array.dtype.kind in "if" and array.ndim == len(shape))
        self.require(all(n in (-1, size) for n, size in zip(shape, array.shape, strict=True)))
        self.require(np.isfinite(array).all())
        return array.astype(float)

    def positive(self) -> float:
        self.require(self.numbers() > 0)
        return float(self.value)

    def labels(self, fewest: int) -> tuple[Label, ...]:
        """Distinct labels."""
        labels = tuple(self.of(list))
        self.require(all(isinstance(label, str | int | float) for label in labels))
        self.require(len(set(labels)) == len(labels) >= fewest)
        return labels

    def require(self, sound: object) -> None:
        if not sound:
            raise WorkbenchError(
                f"The stored model is damaged: {self.path} is missing or invalid. Fit it again."
            )

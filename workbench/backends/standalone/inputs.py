"""How a hand-written model reads new rows, as data that a file can hold."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from workbench.backends.columns.reader import InputForm, InputReader, array_label, rename_arrays
from workbench.backends.columns.sources import ColumnSources
from workbench.core.arrays import Floats
from workbench.core.errors import call_each
from workbench.core.state import State, decode_value, encode_value
from workbench.predictive.extrapolation import TrainingRange
from workbench.predictive.new_rows import NewData
from workbench.predictive.recodings import NumericRecoding


@dataclass(frozen=True, eq=False)
class SavedInputs:
    """The inputs of one model.

    Attributes:
        forms: Each input that new rows must give.
        constants: The arrays that are the same in every row, each as that row.
        indexes: The inputs that index groups, by their own names and by those of their columns.
        ranges: The training range of each input's columns, by name, position and label.
        keys: The keys that a mapping of new rows may have.
        declared: Those, and the names of all other ``pm.Data``.
    """

    sources: ColumnSources
    forms: Mapping[str, InputForm]
    constants: Mapping[str, Floats]
    indexes: Mapping[Hashable, Collection[str]]
    ranges: Mapping[tuple[str, int, str], TrainingRange]
    keys: Collection[str]
    declared: Collection[str]

    def read(
        self, new: NewData, frame: pd.DataFrame, indexes: Collection[str], groups: Collection[str]
    ) -> dict[str, Floats]:
        """Each input, rows first. Of the inputs ``indexes``, ``groups`` may hold new groups."""
        of_data = of_arrays = InputReader(new, frame, self.sources, indexes, groups)
        if isinstance(new, Mapping):  # It has pm.Data on the model's scale, and columns raw.
            of_data, known = replace(of_data, sources=ColumnSources()), self.sources.inputs
            scaled = [x for x in self.forms if NumericRecoding(x) not in known.get((x, 0), ())]
            raw = frame.drop(columns=scaled, errors="ignore")
            of_arrays = replace(of_arrays, new=raw, frame=raw)
        found = call_each(
            {
                name: partial((of_arrays if x.is_array else of_data).read, name, x)
                for name, x in self.forms.items()
            }
        )
        return found | {name: x.repeat(len(frame), axis=0) for name, x in self.constants.items()}

    def reword(self, message: str) -> str:
        """A message, with each array called after its columns."""
        return rename_arrays(message, lambda *x: array_label(self.sources.columns_of(*x) or x[:1]))

    def state(self) -> State:
        """As JSON."""
        return {
            "sources": self.sources.state(),
            "forms": {
                name: asdict(x) | {"labels": encode_value(tuple(map(tuple, x.labels)))}
                for name, x in self.forms.items()
            },
            "constants": {name: x.tolist() for name, x in self.constants.items()},
            "indexes": [[encode_value(key), sorted(x)] for key, x in self.indexes.items()],
            "ranges": [
                [*key, encode_value((x.low, x.high, x.mean, x.rows))]
                for key, x in self.ranges.items()
            ],
            "keys": sorted(self.keys),
            "declared": sorted(self.declared),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The reverse of ``state``."""
        forms = {
            name: replace(InputForm(**x), labels=decode_value(x["labels"]), shape=tuple(x["shape"]))
            for name, x in state["forms"].items()
        }
        known = (((name, i, label), decode_value(x)) for name, i, label, x in state["ranges"])
        ranges = {
            key: TrainingRange(float(low), float(high), float(mean), int(rows))
            for key, (low, high, mean, rows) in known
        }
        constants = {name: np.array(x) for name, x in state["constants"].items()}
        widths = {name: int(np.prod(x.shape)) for name, x in forms.items()}
        widths |= {name: x.size for name, x in constants.items()}
        fits = (len(x.labels) == len(x.ones) == widths[name] for name, x in forms.items())
        if not (all(fits) and all(i in range(widths[name]) for name, i, _ in ranges)):
            raise ValueError("its inputs don't have the columns that they should")
        return cls(
            ColumnSources.from_state(state["sources"]),
            forms,
            constants,
            {decode_value(key): list(names) for key, names in state["indexes"]},
            ranges,
            set(state["keys"]),
            set(state["declared"]),
        )

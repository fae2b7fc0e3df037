"""An outcome that is one of some classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from workbench.core.arguments import check_count
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.spelling import describe_alike
from workbench_models.formulas import levels
from workbench_models.formulas.stored import Label, StoredValue
from workbench_models.outcomes.base import OutcomeType

MOST_CLASSES = 100  # A judgement: a column with more is likely a number or an identifier.


@dataclass(frozen=True)
class ClassOutcome(OutcomeType):
    """An outcome that is a label, which the model sees as a code 0, 1, …

    Attributes:
        positive: The class that counts as success, and so gets the last code.
        order: All the classes from low to high, if the user listed them.
    """

    kind: Literal["binary", "unordered", "ordered"]
    positive: Label | None = None
    order: tuple[Label, ...] | None = None

    def learn(self, frame: pd.DataFrame, name: str) -> dict[str, Any]:
        """The classes in the order of their codes, as JSON."""
        column = frame[name]
        labels = list(self.order or levels.observed_levels(column))
        if (
            not self.order
            and 0 < len(scale := levels.declared_levels(column)) <= self._most_classes
        ):
            labels = scale
        if self.kind == "binary" and labels in ([0], [1]):
            labels = [type(labels[0])(0), type(labels[0])(1)]
        if not 2 <= len(labels) <= (most := self._most_classes):
            raise WorkbenchError(
                f"The outcome {column.name!r} has {plural(len(labels), 'class', 'classes')} "
                f"({listing(labels)}). This family needs {'2 to ' * (most > 2)}{most}. "
                f"{_class_count_advice(labels)}"
            )
        if self.kind == "ordered" and not (self.order or getattr(column.dtype, "ordered", False)):
            if any(isinstance(label, str) for label in labels):
                raise WorkbenchError(
                    f"The classes of {column.name!r} ({listing(labels)}) have no order. List them "
                    "from low to high with classes=[...], or make the column an ordered pandas "
                    "Categorical."
                )
            labels.sort()
        if self.positive is not None:
            labels.append(labels.pop(levels.level_position(self.positive, labels, "positive")))
        return {"classes": labels, "summaries": {}}

    def restore_classes(self, learnt: StoredValue) -> tuple[Label, ...]:
        """The classes that ``learn`` found."""
        labels = learnt["classes"].as_labels(2)
        learnt["classes"].require(len(labels) <= self._most_classes)
        return labels

    def encode(self, frame: pd.DataFrame, name: str, classes: Sequence[Label] | None) -> Floats:
        """Each row's code, refusing a label that is not among the classes."""
        return levels.known_level_codes(classes or (), frame[name])

    def rough_eta(self, y: Floats, frame: pd.DataFrame, offset: Floats) -> Floats:
        """A rough stand-in for each row's η: its code, which rises with η."""
        return y.astype(float)

    def pseudo_sd(self, y: Floats, frame: pd.DataFrame) -> float:
        """The noise on the log odds of the commonest class, or of an even split of the classes."""
        share = np.clip(np.bincount(y).max() / len(y), 0.5, 1 - 0.5 / len(y))
        return float((share * (1 - share)) ** -0.5)

    @property
    def _most_classes(self) -> int:
        return 2 if self.kind == "binary" else MOST_CLASSES


def _class_count_advice(labels: Sequence[Label]) -> str:
    """The way on for an outcome with too few or too many classes."""
    if len(labels) < 2:
        return "Fit it to rows of several classes."
    if alike := describe_alike(labels):
        return f"Some differ only in case or spacing, so spell them alike: {alike}."
    more = "For more classes, use categorical or ordinal."
    numbers = np.array([label for label in labels if not isinstance(label, str)])
    if len(numbers) < len(labels):
        return "Merge some." if len(labels) > MOST_CLASSES else more
    if (numbers == np.floor(numbers)).all() and numbers.min() >= 0:
        counts = "For counts use poisson, or if they are out of trials, binomial."
        return f"{more} {counts}" if len(labels) <= MOST_CLASSES else counts
    if numbers.min() >= 0 and numbers.max() <= 1:
        return "For proportions use beta, or for successes out of trials, binomial."
    return "For a measurement, use linear or student_t."


def check_class_order(classes: object) -> tuple[Label, ...]:
    """The user's list of classes as plain labels, if it has two or more and no repeats."""
    if isinstance(classes, list | tuple | range | np.ndarray | pd.Index):
        labels = tuple(map(levels.as_label, check_count("classes", classes, MOST_CLASSES)))
        if len(set(labels)) == len(labels) > 1:
            return labels
    raise WorkbenchError(f"classes must list two or more labels, each once, not {classes!r:.200}.")

"""The types of outcome: which values each accepts, and what it learns from the training rows."""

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
from workbench_models.formulas.columns import describe_rows, finite_numbers, has_safe_scale
from workbench_models.formulas.stored import Label, StoredValue

MOST_CLASSES = 100  # A judgement: a column with more is likely a number or an identifier.


@dataclass(frozen=True)
class NumericOutcome:
    """An outcome that is a real number, a positive number or a count."""

    support: Literal["real", "positive", "counts"]

    @property
    def is_continuous(self) -> bool:
        """Whether it has a density, unlike counts and classes."""
        return self.support != "counts"

    def learn(self, column: pd.Series) -> dict[str, Any]:
        """The summaries that centre and scale the default priors, as JSON."""
        y = self.encode(column, None)
        if self.support == "counts":
            # Half an event keeps the log of the mean finite when every count is zero.
            return {"summaries": {"mean_y": max(y.mean().item(), 0.5 / len(y))}}
        if not has_safe_scale(y):
            raise WorkbenchError(
                f"The outcome {column.name!r} runs from {y.min():g} to {y.max():g}. It must vary, "
                "on a scale between 1e-100 and 1e100."
            )
        summaries = {"mean_y": y.mean().item(), "sd_y": y.std().item()}
        if self.support == "positive":
            summaries["mean_log_y"] = np.log(y).mean().item()
        return {"summaries": summaries}

    def restore_classes(self, learnt: StoredValue) -> None:
        """None, as a number has no classes."""

    def encode(self, column: pd.Series, classes: object) -> Floats:
        """The column's numbers, refusing any outside the support."""
        y = finite_numbers(column, "For classes, use the logistic, categorical or ordinal family.")
        if self.support == "real":
            return y
        counts = self.support == "counts"
        if (bad := (y < 0) | (y != np.floor(y)) | (y >= 2**31) if counts else y <= 0).any():
            wanted = "whole numbers from 0 to 2,147,483,647" if counts else "positive numbers"
            raise WorkbenchError(
                f"This family needs {wanted}, but the outcome {column.name!r} has "
                f"{listing(np.unique(y[bad]), 3)} in {describe_rows(column.index[bad])}. Correct "
                f"them, or {_family_advice(y)}."
            )
        return y.astype(np.int64) if counts else y

    def rough_eta(self, y: Floats, offset: Floats) -> Floats:
        """A rough estimate of each row's η less its offset, from that row's outcome alone."""
        linked = y if self.support == "real" else np.log(y + 0.5 * (self.support == "counts"))
        return np.asarray(linked - offset)

    def pseudo_sd(self, y: Floats) -> float:
        """The least noise on η: for counts, the sd of normal noise that is as bad as Poisson's."""
        return 0.0 if self.is_continuous else float(max(y.mean(), 0.5 / len(y)) ** -0.5)


@dataclass(frozen=True)
class ClassOutcome:
    """An outcome that is a label, which the model sees as a code 0, 1, …

    Attributes:
        positive: The class that counts as success, and so gets the last code.
        order: All the classes from low to high, if the user listed them.
    """

    kind: Literal["binary", "unordered", "ordered"]
    positive: Label | None = None
    order: tuple[Label, ...] | None = None
    is_continuous = False

    def learn(self, column: pd.Series) -> dict[str, Any]:
        """The classes in the order of their codes, as JSON."""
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

    def encode(self, column: pd.Series, classes: Sequence[Label] | None) -> Floats:
        """Each row's code, refusing a label that is not among the classes."""
        return levels.known_level_codes(classes or (), column)

    def rough_eta(self, y: Floats, offset: Floats) -> Floats:
        """A rough stand-in for each row's η: its code, which rises with η."""
        return y.astype(float)

    def pseudo_sd(self, y: Floats) -> float:
        """The noise on the log odds of the commonest class, or of an even split of the classes."""
        share = np.clip(np.bincount(y).max() / len(y), 0.5, 1 - 0.5 / len(y))
        return float((share * (1 - share)) ** -0.5)

    @property
    def _most_classes(self) -> int:
        return 2 if self.kind == "binary" else MOST_CLASSES


type OutcomeType = NumericOutcome | ClassOutcome


def _family_advice(y: Floats) -> str:
    """The way on for numbers that a family of counts, or of positive numbers, refused."""
    whole = (y == np.floor(y)).all()
    if y.min() < 0:
        return "use linear or student_t, which take any number"
    if whole and y.max() < 2**31:
        return "use poisson or negative_binomial, which take counts with zeros"
    family = "use gamma or lognormal" if y.min() > 0 else "write a PyMC model with pm.HurdleGamma"
    return f"for amounts {family}. For a rate, model the count, with offset(log(exposure))"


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
        counts = "For counts use poisson, or if they are out of trials, a PyMC model's pm.Binomial."
        return f"{more} {counts}" if len(labels) <= MOST_CLASSES else counts
    if numbers.min() >= 0 and numbers.max() <= 1:
        return "For proportions, write a PyMC model with pm.Binomial for the counts, or pm.Beta."
    return "For a measurement, use linear or student_t."


def check_class_order(classes: object) -> tuple[Label, ...]:
    """The user's list of classes as plain labels, if it has two or more and no repeats."""
    if isinstance(classes, list | tuple | range | np.ndarray | pd.Index):
        labels = tuple(map(levels.as_label, check_count("classes", classes, MOST_CLASSES)))
        if len(set(labels)) == len(labels) > 1:
            return labels
    raise WorkbenchError(f"classes must list two or more labels, each once, not {classes!r:.200}.")

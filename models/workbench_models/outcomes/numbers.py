"""An outcome that is a real number, a positive number or a count."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from workbench.core.arrays import Bools, Floats
from workbench.core.errors import WorkbenchError
from workbench_models.formulas.columns import finite_numbers, has_safe_scale
from workbench_models.outcomes.base import OutcomeType, describe_values

COUNTS = "whole numbers from 0 to 2,147,483,647"
FOR_CLASSES = "For classes, use the logistic, categorical or ordinal family."


@dataclass(frozen=True)
class NumericOutcome(OutcomeType):
    """A number with no upper limit."""

    support: Literal["real", "positive", "counts"]

    @property
    def is_continuous(self) -> bool:
        return self.support != "counts"

    def learn(self, frame: pd.DataFrame, name: str) -> dict[str, Any]:
        y = self.encode(frame, name, None)
        if self.support == "counts":
            # Half an event keeps the log of the mean finite when every count is zero.
            return {"summaries": {"mean_y": max(y.mean().item(), 0.5 / len(y))}}
        check_variation(y, name)
        summaries = {"mean_y": y.mean().item(), "sd_y": y.std().item()}
        if self.support == "positive":
            summaries["mean_log_y"] = np.log(y).mean().item()
        return {"summaries": summaries}

    def encode(self, frame: pd.DataFrame, name: str, classes: object) -> Floats:
        y = finite_numbers(frame[name], FOR_CLASSES)
        if self.support == "real":
            return y
        counts = self.support == "counts"
        if (bad := ~are_counts(y) if counts else y <= 0).any():
            raise WorkbenchError(
                f"This family needs {COUNTS if counts else 'positive numbers'}, but the outcome "
                f"{name!r} has {describe_values(frame[name], bad)}. {self.cure(y)}"
            )
        return y.astype(np.int64) if counts else y

    def rough_eta(self, y: Floats, frame: pd.DataFrame, offset: Floats) -> Floats:
        linked = y if self.support == "real" else np.log(y + 0.5 * (self.support == "counts"))
        return np.asarray(linked - offset)

    def pseudo_sd(self, y: Floats, frame: pd.DataFrame) -> float:
        return 0.0 if self.is_continuous else float(max(y.mean(), 0.5 / len(y)) ** -0.5)

    def placeholders(self, rows: int) -> Floats:
        return np.arange(rows) + 1.0 if self.is_continuous else super().placeholders(rows)

    def cure(self, y: Floats) -> str:
        """The way on for numbers of which some are outside the support."""
        if y.min() < 0:
            return "Correct them, or use linear or student_t, which take any number."
        if are_counts(y).all():
            return (
                "Correct them, or use poisson or negative_binomial, which take counts with zeros."
            )
        other = (
            "use gamma or lognormal" if y.min() > 0 else "write a PyMC model with pm.HurdleGamma"
        )
        return (
            f"Correct them, or for amounts {other}. For a rate, model the count, with "
            "offset(log(exposure))."
        )


def are_counts(values: Floats) -> Bools:
    """Which values are whole numbers that PyMC can hold."""
    return np.asarray((values >= 0) & (values == np.floor(values)) & (values < 2**31))


def check_variation(y: Floats, name: str) -> None:
    """Refuse a continuous outcome that is constant, whose noise would have a scale of 0."""
    if not has_safe_scale(y):
        raise WorkbenchError(
            f"The outcome {name!r} runs from {y.min():g} to {y.max():g}. It must vary, "
            "on a scale between 1e-100 and 1e100."
        )

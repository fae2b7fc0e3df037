"""An outcome that is a part of a whole: successes out of trials, or a proportion."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench_models.formulas.columns import describe_rows, finite_numbers
from workbench_models.outcomes.base import OutcomeType, describe_values
from workbench_models.outcomes.numbers import COUNTS, FOR_CLASSES, are_counts, check_variation


@dataclass(frozen=True)
class SuccessesOutcome(OutcomeType):
    """A count of successes, out of the number in the column ``trials``."""

    trials: str

    @property
    def inputs(self) -> Mapping[str, str]:
        return {"trials": self.trials}

    def encode_inputs(self, frame: pd.DataFrame) -> dict[str, Floats]:
        trials = finite_numbers(frame[self.trials])
        if (bad := ~are_counts(trials)).any():
            raise WorkbenchError(
                f"Trials are {COUNTS}, but {self.trials!r} has "
                f"{describe_values(frame[self.trials], bad)}. Correct them. For a count over an "
                "exposure, use poisson with offset(log(exposure))."
            )
        return {"trials": trials.astype(np.int64)}

    def learn(self, frame: pd.DataFrame, name: str) -> dict[str, Any]:
        if not self.encode_inputs(frame)["trials"].any():
            raise WorkbenchError(f"{self.trials!r} is 0 in every row. Give rows that have trials.")
        return {"summaries": {}}

    def encode(self, frame: pd.DataFrame, name: str, classes: object) -> Floats:
        y, trials = finite_numbers(frame[name], FOR_CLASSES), self.encode_inputs(frame)["trials"]
        if (bad := ~are_counts(y)).any():
            raise WorkbenchError(
                f"Successes are {COUNTS}, but {name!r} has {describe_values(frame[name], bad)}. "
                f"Correct them. If they are proportions, multiply them by {self.trials!r}, and "
                "round."
            )
        if (bad := y > trials).any():
            raise WorkbenchError(
                f"There are more successes in {name!r} than trials in {self.trials!r}, in "
                f"{describe_rows(frame.index[bad])}: the first has {y[bad][0]:.0f} out of "
                f"{trials[bad][0]}. Correct them. If {self.trials!r} counts the failures, add the "
                "successes to it."
            )
        return y.astype(np.int64)

    def rough_eta(self, y: Floats, frame: pd.DataFrame, offset: Floats) -> Floats:
        trials = self.encode_inputs(frame)["trials"]
        return np.asarray(special.logit((y + 0.5) / (trials + 1)) - offset)

    def pseudo_sd(self, y: Floats, frame: pd.DataFrame) -> float:
        trials = self.encode_inputs(frame)["trials"]
        share = (y.sum() + 0.5) / (trials.sum() + 1)
        return float((trials.mean() * share * (1 - share)) ** -0.5)

    def sentences(self) -> list[str]:
        return [f"Each row's trials are in {self.trials!r}."]


class ProportionOutcome(OutcomeType):
    """A number strictly between 0 and 1."""

    @property
    def is_continuous(self) -> bool:
        return True

    def learn(self, frame: pd.DataFrame, name: str) -> dict[str, Any]:
        check_variation(self.encode(frame, name, None), name)
        return {"summaries": {}}

    def encode(self, frame: pd.DataFrame, name: str, classes: object) -> Floats:
        y = finite_numbers(frame[name], FOR_CLASSES)
        if (bad := (y <= 0) | (y >= 1)).any():
            cure = (
                "A beta distribution gives 0 and 1 no probability. If the proportions are "
                "successes out of trials, use binomial or beta_binomial. If they were rounded, "
                "move these inside by a quarter of the rounding step."
                if np.isin(y[bad], (0, 1)).all()
                else "Correct them. If they are percentages, divide the column by 100."
            )
            raise WorkbenchError(
                f"This family needs proportions strictly between 0 and 1, but the outcome {name!r} "
                f"has {describe_values(frame[name], bad)}. {cure}"
            )
        return y

    def rough_eta(self, y: Floats, frame: pd.DataFrame, offset: Floats) -> Floats:
        return np.asarray(special.logit(y) - offset)

    def placeholders(self, rows: int) -> Floats:
        return (np.arange(rows) + 0.5) / rows

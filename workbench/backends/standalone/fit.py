"""What the fits of a loaded policy share: they predict by a program, and hold no training rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.standalone.predictor import (
    BoundPredictor,
    RowsToPredict,
    model_predictive,
    prediction_seed,
)
from workbench.backends.standalone.storage import program_store, read_outcome, read_predictor
from workbench.core.arrays import Floats
from workbench.core.checksums import Checksums, row_checksums
from workbench.core.findings import Findings
from workbench.core.model import Adapter
from workbench.core.outcome import Outcome
from workbench.core.state import Archive, State, check_type, decode_findings
from workbench.predictive.extrapolation import TrainingRange
from workbench.predictive.predictive import Predictive


@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """What a policy's file keeps of the training rows.

    Attributes:
        prevalence: Each class's share of them.
        seen: A fingerprint of their inputs, by which they are known again.
        rows: Their number, which older files lack.
    """

    prevalence: Floats | None
    seen: Checksums
    rows: int | None

    @classmethod
    def of(cls, outcome: Outcome, inputs: Mapping[str, Floats]) -> "TrainingRecord":
        """From a fit's outcome and inputs."""
        rows = max(map(len, inputs.values()), default=None)
        return cls(outcome.class_shares(), row_checksums(inputs), rows)

    @classmethod
    def from_state(cls, fit: State, outcome: Outcome) -> "TrainingRecord":
        """The reverse of ``state``."""
        classes, shares = outcome.classes, fit["prevalence"]
        return cls(
            None if classes is None else np.array(shares, float).reshape(len(classes)),
            {key: [float(total), float(size)] for key, (total, size) in fit["seen"].items()},
            fit.get("training_rows"),
        )

    def state(self) -> State:
        """Its part of a saved fit."""
        shares = None if self.prevalence is None else self.prevalence.tolist()
        return {"prevalence": shares, "seen": self.seen, "training_rows": self.rows}

    def are_these(self, inputs: Mapping[str, Floats]) -> bool:
        """Whether some inputs are those of all the training rows, in any order."""
        if not inputs or (self.rows and self.rows != max(map(len, inputs.values()))):
            return False
        now = row_checksums(inputs)
        return all(
            key in now and np.allclose(saved, now[key], 0, 1e-10 * saved[1])
            for key, saved in self.seen.items()
        )


@dataclass(eq=False, kw_only=True)
class StandaloneFit(Adapter):
    """A fit that predicts with NumPy alone."""

    predictor: BoundPredictor
    training: TrainingRecord

    @staticmethod
    def read_fields(fit: State, archive: Archive) -> dict[str, Any]:
        """The fields above, from a saved fit that has a program."""
        name, outcome = check_type(str, fit["name"]), read_outcome(fit["program"]["outcome"])
        return {
            "name": name,
            "outcome": outcome,
            "seed": check_type(int, fit["seed"]),
            "findings": decode_findings(fit["findings"]),
            "predictor": read_predictor(fit["program"]["predictor"], program_store(archive, name)),
            "training": TrainingRecord.from_state(fit, outcome),
        }

    def rows_to_predict(self, inputs: Mapping[str, Floats], index: pd.Index) -> RowsToPredict:
        """Some encoded rows, under its predictor and seed."""
        needed = {name: inputs[name] for name in self.predictor.axes}
        return RowsToPredict(self.predictor, needed, index, prediction_seed(self))

    def predict_rows(
        self,
        frame: pd.DataFrame,
        rows: RowsToPredict,
        numbers: Mapping[str, tuple[Floats, TrainingRange]],
        findings: Findings,
        condition: Any,
    ) -> Predictive:
        """``numbers`` are checked against their ranges, and ``condition`` serves ``given=``."""
        component, of_latents = rows.component(self.name, condition=condition)
        training = self.training.are_these(rows.inputs), self.training.prevalence
        return model_predictive(self, component, frame, numbers, of_latents + findings, *training)

"""The adapter of a projected submodel. It predicts, is cross-validated whole, and can be saved."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from workbench.backends.columns.sources import decode_outcome, encode_outcome
from workbench.backends.supplied_code import PROJECTION
from workbench.core.arrays import Floats, Ints
from workbench.core.checksums import checksum
from workbench.core.findings import Findings, attribute_to, gather
from workbench.core.model import Adapter, Description
from workbench.core.outcome import Outcome
from workbench.core.seeds import derive_seed
from workbench.core.state import (
    Archive,
    State,
    check_type,
    decode_findings,
    decode_value,
    encode_findings,
    encode_value,
)
from workbench.parallel.settings import SerialRunner
from workbench.predictive.extrapolation import check_extrapolation
from workbench.predictive.new_rows import NewData, as_frame
from workbench.predictive.predictive import Predictive
from workbench.predictive.recodings import RecodedOutcome
from workbench.selection.projection.reference import refitted_folds
from workbench.selection.projection.submodel import Submodel
from workbench.selection.projection.validation import ValidatedSearch

# Ceilings on time. They leave a Monte Carlo error of 3%, and of 10%, of a posterior sd.
_DRAWS, _DRAWS_IN_A_FOLD = 1000, 100


@dataclass(eq=False, kw_only=True)
class SubmodelFit(Adapter):
    """All that a saved policy keeps of a submodel.

    Attributes:
        columns, recoded: Where test rows hold the outcome, as the reference read it.
        prevalence: Each class's share of the training rows.
        seen: A checksum of their design matrix, by which they are known again.
    """

    submodel: Submodel
    columns: Sequence[Hashable]
    recoded: RecodedOutcome | None
    prevalence: Floats | None
    seen: Sequence[float]
    limitation = (
        "is a projection of another fit, with no posterior or likelihood of its own. Use the "
        "reference for that."
    )

    @property
    def recoded_outcome(self) -> RecodedOutcome | None:
        return self.recoded

    def outcome_columns(self) -> list[Hashable]:
        return list(self.columns)

    def predict(self, new: NewData) -> Predictive:
        frame, predictors = as_frame(new), self.submodel.predictors
        rows = self.submodel.read(frame)
        ranges = predictors.with_ranges(predictors.select_inputs(frame))
        outside, warnings = check_extrapolation(ranges, frame.index)
        is_training = rows.x.shape[1] > 1 and np.allclose(checksum(rows.x), self.seen, 1e-9)
        return Predictive(
            (self.submodel.component(self.name, rows),),
            frame.index,
            self.outcome.classes,
            gather(self.findings, attribute_to(self.name, warnings)),
            origin="training" if is_training else "new",
            inputs=frame,
            outside=outside,
            seed=derive_seed(self.seed, "predict"),
            prevalence=self.prevalence,
            recoded=self.recoded,
        )

    def describe(self) -> Description:
        meaning = (
            f"A {self.submodel.family.name} regression on the terms that selection kept. Its "
            "draws are projected from the reference fit's, so it has no priors of its own."
        )
        return Description(self.submodel.formula, [meaning])

    def policy_state(self, archive: Archive) -> State:
        classes = self.outcome.classes
        return {
            "name": self.name,
            "seed": self.seed,
            "findings": encode_findings(self.findings),
            "written_as": PROJECTION,
            "submodel": self.submodel.state(self.name, archive),
            "outcome": encode_value(self.outcome.name),
            "measure": list(self.outcome.measure),
            "classes": encode_value(classes),
            "outcome_columns": list(map(encode_value, self.columns)),
            "recoded_outcome": encode_outcome(self.recoded),
            "prevalence": None if self.prevalence is None else self.prevalence.tolist(),
            "seen": list(self.seen),
        }


def load_submodel_fit(state: State, archive: Archive) -> SubmodelFit:
    """The reverse of ``policy_state``."""
    name, classes = decode_value(state["outcome"]), decode_value(state["classes"])
    measure, shares = tuple(state["measure"]), state["prevalence"]
    outcome = Outcome(name, np.empty(0, int), pd.RangeIndex(0), False, measure, classes)
    submodel = Submodel.from_state(state["submodel"], archive)
    if len(classes or ()) != (2 if submodel.family.name == "logistic" else 0):
        raise ValueError("a submodel's family does not suit its outcome")
    return SubmodelFit(
        name=check_type(str, state["name"]),
        outcome=outcome,
        seed=check_type(int, state["seed"]),
        findings=decode_findings(state["findings"]),
        submodel=submodel,
        columns=list(map(decode_value, state["outcome_columns"])),
        recoded=decode_outcome(state["recoded_outcome"], outcome),
        prevalence=None if classes is None else np.array(shares, float).reshape(len(classes)),
        seen=np.array(state["seen"], float).reshape(2).tolist(),
    )


@dataclass(eq=False, kw_only=True)
class SelectedFit(SubmodelFit):
    """A submodel with its search. To fit it to other rows is to search again, for as many terms."""

    search: ValidatedSearch
    size: int

    @classmethod
    def of(cls, reference: Adapter, search: ValidatedSearch, size: int, findings: Findings) -> Self:
        """The first terms of the search on all the rows."""
        terms, clusters = search.order[:size], search.plan.clusters
        submodel = search.selector.submodel(terms, search.whole, _DRAWS, clusters)
        frame = search.selector.candidates.frame
        return cls(
            name="selected",
            outcome=reference.outcome,
            seed=search.selector.seed,
            findings=findings,
            frame=frame,
            submodel=submodel,
            columns=reference.outcome_columns(),
            recoded=reference.recoded_outcome,
            prevalence=reference.outcome.class_shares(),
            seen=checksum(submodel.read(frame).x),
            search=search,
            size=size,
        )

    def fit_rows(self, rows: Ints, seed: int) -> Self:
        search, selector, findings = self.search, self.search.selector, self.findings
        held_out = np.delete(np.arange(len(self.outcome.index)), rows)
        pairs = zip(search.folds, search.paths, strict=True)
        if known := [pair for pair in pairs if np.array_equal(pair[0].held_out, held_out)]:
            [(fold, path)] = known
        else:
            [fold], doubts = refitted_folds(selector.reference, [held_out], seed, SerialRunner())
            [path] = selector.search([fold], len(search.order))
            findings = gather(findings, doubts)
        submodel = replace(selector, seed=seed).submodel(
            path.order[: self.size], fold, _DRAWS_IN_A_FOLD, search.plan.clusters
        )
        return replace(self, submodel=submodel, findings=findings)

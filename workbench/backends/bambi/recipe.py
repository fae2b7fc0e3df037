"""A Bambi model in the form of a catalogue model, which the PyMC backend can build and fit."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
from pandas.api.types import is_numeric_dtype

from workbench.backends.bambi.likelihood import define_model
from workbench.backends.bambi.linear_predictors import CENTRED, LinearPredictors
from workbench.backends.bambi.priors import describe_priors, scaled_by_outcome
from workbench.backends.bambi.response import BambiResponse
from workbench.backends.bambi.rows import Expression, FormulaRows
from workbench.backends.bambi.snapshot import components_of, formula_terms, snapshot
from workbench.backends.bambi.training import TrainingData
from workbench.core.errors import WorkbenchError, call_each, listing
from workbench.core.findings import Finding, Findings, gather
from workbench.core.labels import as_pandas
from workbench.display.result import View
from workbench.parallel.graph_lock import GRAPH_LOCK
from workbench.predictive.extrapolation import TrainingRange
from workbench.predictive.new_rows import with_index_levels
from workbench_models.recipes import EncodedRows


class BambiRecipe:
    """A ``ModelBuilder``. If ``from_function``, the user's function made ``model`` of ``data``."""

    def __init__(self, model: Any, data: Any, from_function: bool) -> None:
        self.spec, self.from_function = snapshot(model), from_function
        read = TrainingData.of_function if from_function else TrainingData.of_model
        self.training = read(self.spec, data)
        if (scaled := scaled_by_outcome(model)) and not np.isfinite(model.scaler.response_std):
            raise WorkbenchError(
                f"Bambi's default priors of {listing(scaled)} are NaN, as it scales them by the "
                "response's bounds too, and one is infinite. Set them with priors=."
            )

    def columns(self, data: pd.DataFrame) -> tuple[str, ...]:
        """The columns of ``data`` that its formulas read."""
        return tuple(name for name in self.training.own if name in data)

    def build(self, data: pd.DataFrame) -> "BuiltBambiModel":
        """The PyMC model of any rows, which may have further groups.

        Its priors, levels, knots and scaling stay those of the Bambi model's own rows.
        """
        spec, is_own = snapshot(self.spec), data.equals(self.training.frame)
        response, rows = BambiResponse(spec), FormulaRows(self.training, None if is_own else data)
        # Bambi evaluates a few small graphs, which would each take seconds to compile.
        uncompiled = pytensor.config.change_flags(mode="FAST_COMPILE")
        with GRAPH_LOCK, uncompiled, pm.Model(model=None) as model:
            predictors = define_model(spec, response, rows)
        return BuiltBambiModel(model, spec, response, predictors, self.training)


@dataclass(frozen=True, eq=False)
class BuiltBambiModel:
    """What the catalogue's ``BuiltModel`` offers, for the Bambi model ``spec``."""

    model: Any
    spec: Any
    response: BambiResponse
    predictors: LinearPredictors
    training: TrainingData

    @property
    def target(self) -> str:
        return self.response.name

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        return self.response.classes

    @property
    def findings(self) -> Findings:
        return self.training.findings

    @property
    def effects(self) -> tuple[str, ...]:
        """The sampled variables that hold group effects."""
        return tuple(x.name for x in self.model.free_RVs if x.name in self.by_group)

    @property
    def by_group(self) -> tuple[str, ...]:
        """The variables that hold group effects, as sampled and as Bambi reports them."""
        dims = {name: own for name, own in self.model.named_vars_to_dims.items() if own}
        return tuple(name for name, own in dims.items() if own[0].endswith("__factor_dim"))

    @property
    def auxiliary(self) -> dict[str, str]:
        """The variables that are sampled only in place of another, and that other."""
        suffixes = (CENTRED.format(""), "_offset", "_raw")
        reported = {x.name + end: x.name for x in self.model.deterministics for end in suffixes}
        return {x.name: reported[x.name] for x in self.model.free_RVs if x.name in reported}

    @property
    def evidence_findings(self) -> Findings:
        if not (scaled := scaled_by_outcome(self.spec)):
            return ()
        message = (
            f"Bambi's default priors of {listing(scaled)} are centred or scaled by the outcome, so "
            "the evidence uses the data twice, slightly. For a strict Bayes factor, set them with "
            "priors=."
        )
        return (Finding("prior-uses-outcome", "note", message),)

    def priors(self) -> dict[str, str]:
        """Each prior, as Bambi prints it."""
        return describe_priors(self.spec)

    def view(self) -> View:
        """The formulas, and what they mean."""
        spec, family = self.spec, self.spec.family
        links = ", ".join(f"{family.link[x].name} for {x}" for x in spec.conditional_parameters)
        parts = [f"A Bambi model of the {family.name} family. The link is {links}."]
        if self.classes is not None and family.likelihood.name == "Bernoulli":
            parts.append(f"p is the chance of {self.classes[not self.response.is_reversed]!r}.")
        if any(name.endswith(CENTRED.format("")) for name in self.auxiliary):
            parts.append("An intercept's prior is on its value at the predictors' means.")
        return View("\n".join(spec.formula.get_all_formulas()), [" ".join(parts)])

    def encode(self, new: pd.DataFrame) -> EncodedRows:
        """New rows as values for the model's ``pm.Data``."""
        self._require_one_outcome()
        new, own = with_index_levels(new), self.predictors
        rows = FormulaRows(self.training, new)
        inputs = call_each({name: partial(compute, rows) for name, compute in own.inputs.items()})
        numbers = {
            name: (self.training.read_alike(new, name).to_numpy(float), known)
            for name, known in self._ranges.items()
        }
        findings = gather(
            *(factor.respelt_findings(rows) for factor in own.factors.values()),
            *(smooth.boundary_findings(rows) for smooth in own.smooths),
        )
        return EncodedRows(inputs, tuple(own.factors), numbers, findings)

    def observed(self, frame: pd.DataFrame) -> pd.Series:
        """Each row's outcome as the model observes it, or its class."""
        self._require_one_outcome()
        frame = with_index_levels(as_pandas(frame))
        values: Any = self.response.observed(FormulaRows(self.training, frame))
        if self.classes is not None:
            values = pd.Index(self.classes)[values]
        return pd.Series(values, frame.index, name=self.target)

    @cached_property
    def _ranges(self) -> dict[str, TrainingRange]:
        """The range of each column that a term reads as a quantity."""
        _, *terms = formula_terms(self.spec)
        curved, own = dict[str, bool](), self.training.own
        for x in (x for term in terms for x in components_of(term) if x.kind != "categoric"):
            is_curve = x.value.size > len(own) or "**" in x.name or x.name.startswith("hsgp")
            for name in sorted(Expression.of(x).names):
                curved[name] = curved.get(name, False) or is_curve
        return {
            name: TrainingRange(**vars(TrainingRange.of(own[name])) | {"curved": is_curve})
            for name, is_curve in curved.items()
            if name in own and is_numeric_dtype(own[name])
        }

    def _require_one_outcome(self) -> None:
        if not self.response.is_scalar:
            raise WorkbenchError(
                f"Its {self.spec.family.name} family has several outcomes in each row, so it can "
                "be compared but can't predict or decide. Give each event a row of its own, and "
                "use the categorical family."
            )

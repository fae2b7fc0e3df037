"""Effects that vary by group, drawn from a normal population."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError
from workbench_models.formulas.design import Design
from workbench_models.formulas.labels import codes_in, levels_of
from workbench_models.formulas.predictors import Predictors
from workbench_models.formulas.stored import Stored
from workbench_models.formulas.terms import Varying
from workbench_models.parameters import (
    Tensor,
    correlation_factor,
    correlations,
    dimension,
    pairs,
    variable,
    vector,
)
from workbench_models.priors import Default, Prior, Priors

MOST_EFFECTS = 20
CORRELATION = Default("LKJ(2)", "correlation")


def learn_groups(varying: Varying, frame: pd.DataFrame, has_noise: bool) -> dict[str, Any]:
    """Each column's labels, and the combinations of them that occur."""
    levels = [levels_of(frame[name]) for name in varying.by]
    codes = [codes_in(labels, frame[name]) for labels, name in zip(levels, varying.by, strict=True)]
    cells = np.unique(np.column_stack(codes), axis=0)
    by = ":".join(varying.by)
    if len(cells) == 1:
        raise WorkbenchError(f"{by!r} has one group, so nothing can vary by it: leave it out.")
    if has_noise and len(cells) == len(frame):
        raise WorkbenchError(
            f"{by!r} has a group for each row, so its effects can't be told from the noise: "
            "leave it out."
        )
    return {"levels": levels, "cells": cells.tolist()}


class GroupEffects:
    """One bracket of a formula. A group's effects are ``factor @ z``, for standard normal z."""

    def __init__(
        self,
        name: str,
        varying: Varying,
        predictors: Predictors,
        stored: Stored,
        priors: Priors,
        unit: str,
    ) -> None:
        self._name, self._by = name, varying.by
        self._levels = [labels.labels(1) for labels in stored["levels"].each()]
        self._cells = stored["cells"].numbers(-1, len(self._by)).astype(np.int64)
        stored.require(len(self._levels) == len(self._by))
        stored.require(((self._cells >= 0) & (self._cells < [*map(len, self._levels)])).all())
        stored.require(len(np.unique(self._cells, axis=0)) == len(self._cells))
        # Independence holds at the predictors' own zero, so those are not centred.
        self._design = Design(varying.terms, predictors.variables, centre=varying.correlated)
        names, by = self._design.names, ":".join(self._by)
        if len(names) > MOST_EFFECTS:
            raise WorkbenchError(
                f"{len(names)} effects vary by {by!r}, past the limit of {MOST_EFFECTS}. For a "
                f"factor f, write (1 | {by}:f)."
            )
        self.index, self.effect = f"{name}_index", f"{name}_z"
        self._slopes = None if varying.terms == ((),) else f"{name}_design"
        sizes = np.linalg.norm(self._design.spread(), axis=1)
        self._sds = [
            _sd_prior(priors, f"sd({term} | {by})", size, unit)
            for term, size in zip(names, sizes, strict=True)
        ]
        related = varying.correlated and len(names) > 1
        self._correlation = priors.chosen(f"cor({by})", CORRELATION) if related else None

    def inputs(self, frame: pd.DataFrame) -> dict[str, Floats]:
        slopes = {self._slopes: self._design.matrix(frame)} if self._slopes else {}
        return {self.index: self._codes(frame), **slopes}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        slopes = {self._slopes: (len(self._sds),)} if self._slopes else {}
        return {self.index: (len(self._cells),), **slopes}

    def define(self, inputs: Mapping[str, Floats], mixing: Floats | None) -> Tensor:
        """Its part of η. ``mixing`` gives each class but the first its own effects."""
        groups = dimension(f"{self._name}_group", self._labels())
        terms = (dimension(f"{self._name}_term", self._design.names),) if self._slopes else ()
        dims = (groups, *(() if mixing is None else ("contrast",)), *terms)
        index = pm.Data(self.index, inputs[self.index], dims="row")
        z = pm.Normal(self.effect, dims=dims)
        if self._slopes is None:
            sd = variable(f"{self._name}_sd", self._sds[0])
            effects = sd * (z if mixing is None else z @ mixing.T)
            pm.Deterministic(f"{self._name}_effect", effects, dims=dims)
            return effects[index]
        design = pm.Data(self._slopes, inputs[self._slopes], dims=("row", *terms))
        effects = (z if mixing is None else mixing @ z) @ self._factor(terms).T
        pm.Deterministic(f"{self._name}_effect", effects @ self._design.uncentring().T, dims=dims)
        return (effects[index] * (design if mixing is None else design[:, None])).sum(axis=-1)

    def _factor(self, terms: tuple[str, ...]) -> Tensor:
        """The Cholesky factor of the population's covariance."""
        name, size = self._name, len(self._sds)
        if self._correlation is None:
            return vector(f"{name}_sd", self._sds, terms)[:, None] * np.eye(size)
        pair = pairs(f"{name}_pair", self._design.names)
        factor = vector(f"{name}_sd_centred", self._sds, terms)[:, None] * correlation_factor(
            f"{name}_vine", self._correlation, size, (pair,)
        )
        raw = pt.dot(self._design.uncentring(), factor)
        pm.Deterministic(f"{name}_sd", pt.sqrt((raw**2).sum(axis=1)), dims=terms)
        pm.Deterministic(f"{name}_correlation", correlations(raw, size), dims=pair)
        return factor

    def _codes(self, frame: pd.DataFrame) -> Ints:
        """Groups are numbered as they first appear, so the known ones go in front."""
        codes = [
            codes_in(own, frame[name]) for own, name in zip(self._levels, self._by, strict=True)
        ]
        cells = pd.DataFrame(np.vstack([self._cells, np.column_stack(codes)]))
        numbered = cells.groupby(list(cells.columns), sort=False).ngroup()
        return np.array(numbered.iloc[len(self._cells) :])

    def _labels(self) -> list[object]:
        cells = [
            [own[code] for own, code in zip(self._levels, cell, strict=True)]
            for cell in self._cells
        ]
        return [cell[0] if len(cell) == 1 else ":".join(map(str, cell)) for cell in cells]


def _sd_prior(priors: Priors, name: str, size: float, unit: str) -> Prior:
    return priors.chosen(name, Default(f"Exponential(1 / ({size} * {unit}))", "positive"))

"""Effects that vary by group (random effects), drawn from a normal population."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError
from workbench_models.formulas.design import Design
from workbench_models.formulas.expansion import VaryingTerms
from workbench_models.formulas.levels import level_codes, observed_levels
from workbench_models.formulas.predictors import Predictors
from workbench_models.formulas.stored import StoredValue
from workbench_models.priors import random_variables as rv
from workbench_models.priors.specification import DefaultPrior, ModelPriors, PriorSpec
from workbench_models.terms.parameterisation import centring_projections

MOST_EFFECTS = 20  # A ceiling on time: 20 effects already have 190 correlations to sample.
CORRELATION_PRIOR = "LKJ(2)"  # A judgement: nearly flat, but it vanishes at ±1.


def learn_groups(
    predictors: Predictors, frame: pd.DataFrame, eta: Floats, fixed: Floats, has_noise: bool
) -> list[dict[str, Any]]:
    """For each ``(… | g)`` bracket, its groups and whether its effects are centred, as JSON.

    Args:
        eta: A rough estimate of each row's η, less its offset.
        fixed: The centred design matrix of the coefficients that all rows share.
        has_noise: Whether the family has a noise scale, which an effect for each row would mimic.
    """
    groups, brackets = [], []
    for varying in predictors.formula.varying:
        groups.append(_learn_cells(varying.by, frame, has_noise))
        codes = _Grouping(varying.by, StoredValue(groups[-1])).codes(frame)
        brackets.append((codes, _varying_design(varying, predictors).matrix(frame)))
    for group, projection in zip(groups, centring_projections(eta, fixed, brackets), strict=True):
        group["projection"] = None if projection is None else projection.tolist()
    return groups


def _learn_cells(by: tuple[str, ...], frame: pd.DataFrame, has_noise: bool) -> dict[str, Any]:
    """The levels of the columns ``by``, and the combinations of them (cells) that occur."""
    levels = [observed_levels(frame[name]) for name in by]
    codes = [level_codes(labels, frame[name]) for labels, name in zip(levels, by, strict=True)]
    cells, name = np.unique(np.column_stack(codes), axis=0), ":".join(by)
    if len(cells) == 1:
        raise WorkbenchError(f"{name!r} has one group, so nothing can vary by it: leave it out.")
    if has_noise and len(cells) == len(frame):
        raise WorkbenchError(
            f"{name!r} has a group for each row, so its effects can't be told from the noise: "
            "leave it out."
        )
    return {"levels": levels, "cells": cells.tolist()}


class _Grouping:
    """The groups of one bracket, as ``learn_groups`` found them in the training rows."""

    def __init__(self, by: tuple[str, ...], stored: StoredValue) -> None:
        levels = [labels.as_labels(1) for labels in stored["levels"].entries()]
        stored["levels"].require(len(levels) == len(by))
        cells = stored["cells"].as_array(-1, len(by))
        stored["cells"].require(((cells >= 0) & (cells < [*map(len, levels)])).all())
        self._levels, self._cells = dict(zip(by, levels, strict=True)), cells.astype(np.int64)
        stored["cells"].require(len(np.unique(self._cells, axis=0)) == len(cells))

    def __len__(self) -> int:
        return len(self._cells)

    def codes(self, frame: pd.DataFrame) -> Ints:
        """Each row's group. A group that is new gets a code of its own, past the known ones."""
        codes = [level_codes(levels, frame[name]) for name, levels in self._levels.items()]
        if (known := self._known_groups(codes)) is not None:
            return known
        # Groups are numbered as they first appear, so the known ones go in front.
        cells = pd.DataFrame(np.vstack([self._cells, np.column_stack(codes)]))
        return np.array(cells.groupby(list(cells.columns), sort=False).ngroup().iloc[len(self) :])

    def _known_groups(self, codes: list[Ints]) -> Ints | None:
        """The same far sooner, where one column gives the groups and none is new."""
        in_order = np.array_equal(self._cells, np.arange(len(self))[:, None])
        return codes[0] if in_order and codes[0].max() < len(self) else None

    def labels(self) -> list[object]:
        """Each known group's label. That of several columns is written ``a:b``."""
        columns = zip(self._levels.values(), self._cells.T, strict=True)
        cells = zip(*([levels[code] for code in codes] for levels, codes in columns), strict=True)
        return [cell[0] if len(cell) == 1 else ":".join(map(str, cell)) for cell in cells]


def _varying_design(varying: VaryingTerms, predictors: Predictors) -> Design:
    """The columns whose coefficients vary by group, in one bracket."""
    # Uncorrelated effects are independent at the predictors' own zero, so those aren't centred.
    design, by = Design(varying.terms, predictors.variables, varying.correlated), varying.by
    if len(design.names) > MOST_EFFECTS:
        raise WorkbenchError(
            f"{len(design.names)} effects vary by {':'.join(by)!r}, past the limit of "
            f"{MOST_EFFECTS}. For a factor f, write (1 | {':'.join(by)}:f)."
        )
    return design


class GroupEffects:
    """The varying effects of one ``(… | g)`` bracket of a formula.

    Attributes:
        index_name: The input that holds each row's group.
        effect_name: The free variable, whose first axis runs over independent groups.
    """

    def __init__(
        self,
        prefix: str,
        varying: VaryingTerms,
        predictors: Predictors,
        stored: StoredValue,
        priors: ModelPriors,
        term_prefix: str = "",
    ) -> None:
        self._prefix, self._grouping = prefix, _Grouping(varying.by, stored)
        self._design = _varying_design(varying, predictors)
        names, by = self._design.names, ":".join(varying.by)
        projection, shape = stored["projection"], (len(names), len(predictors.design.names))
        self._projection = None if projection.value is None else projection.as_array(*shape)
        self.index_name, self.effect_name = f"{prefix}_index", f"{prefix}_z"
        self._design_name = None if varying.terms == ((),) else f"{prefix}_design"
        sizes = np.linalg.norm(self._design.prior_cholesky(), axis=1)
        self._scale = sizes * priors.evaluate(priors.eta_scale)
        texts = (f"Exponential(1 / ({size} * {priors.eta_scale}))" for size in sizes)
        self._sd_priors = [
            priors.declare(DefaultPrior(f"sd({term_prefix}{term} | {by})", text, "positive"))
            for term, text in zip(names, texts, strict=True)
        ]
        default = DefaultPrior(f"{term_prefix}cor({by})", CORRELATION_PRIOR, "correlation")
        correlated = varying.correlated and len(names) > 1
        self._correlation_prior = priors.declare(default) if correlated else None

    def encode_inputs(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """Each row's group and, unless only the intercept varies, its columns."""
        slopes = {self._design_name: self._design.matrix(frame)} if self._design_name else {}
        return {self.index_name: self._grouping.codes(frame), **slopes}

    def input_shapes(self) -> dict[str, tuple[int, ...]]:
        """The number of groups and, unless only the intercept varies, of columns."""
        slopes = {self._design_name: (len(self._sd_priors),)} if self._design_name else {}
        return {self.index_name: (len(self._grouping),), **slopes}

    def define(
        self, inputs: Mapping[str, Floats], fixed: rv.Tensor, contrasts: Floats | None
    ) -> rv.Tensor:
        """Add the effects to the model in context, and return their part of η.

        Args:
            inputs: The values from ``encode_inputs``.
            fixed: The shared coefficients, around which centred effects are sampled.
            contrasts: If each class but the first has its own effects, the Cholesky factor of their
                prior correlation.
        """
        groups = rv.add_dimension(f"{self._prefix}_group", self._grouping.labels())
        dims = (groups, *(() if contrasts is None else ("contrast",)))
        codes = pm.Data(self.index_name, inputs[self.index_name], dims="row")
        location = None
        if self._projection is not None and contrasts is None:
            location = pt.dot(self._projection / self._scale[:, None], fixed)
        if self._design_name is None:
            effects = self._add_intercepts(dims, location, contrasts)
            return pm.Deterministic(f"{self._prefix}_effect", effects, dims=dims)[codes]
        terms = rv.add_dimension(f"{self._prefix}_term", self._design.names)
        design = pm.Data(self._design_name, inputs[self._design_name], dims=("row", terms))
        effects = self._add_coefficients((*dims, terms), location, contrasts)
        raw = effects @ self._design.uncentring_matrix().T
        pm.Deterministic(f"{self._prefix}_effect", raw, dims=(*dims, terms))
        return (effects[codes] * (design if contrasts is None else design[:, None])).sum(axis=-1)

    def _add_intercepts(
        self, dims: tuple[str, ...], location: rv.Tensor, contrasts: Floats | None
    ) -> rv.Tensor:
        """Each group's deviation: sampled around ``location``, or non-centred if that is None."""
        sd, scale = rv.random_variable(f"{self._prefix}_sd", self._sd_priors[0]), self._scale[0]
        if location is not None:
            centred = pm.Normal(self.effect_name, location[0], sd / scale, dims=dims)
            return scale * (centred - location[0])
        z = pm.Normal(self.effect_name, dims=dims)
        return sd * (z if contrasts is None else z @ contrasts.T)

    def _add_coefficients(
        self, dims: tuple[str, ...], location: rv.Tensor, contrasts: Floats | None
    ) -> rv.Tensor:
        """The same for several columns, which may be correlated."""
        if self._correlation_prior is None:
            sd = rv.random_vector(f"{self._prefix}_sd", self._sd_priors, dims[-1:])
            factor = sd[:, None] * np.eye(len(self._sd_priors))
        else:
            factor = self._add_covariance_cholesky(self._correlation_prior, dims[-1:])
        if location is None:
            z = pm.Normal(self.effect_name, dims=dims)
            return (z if contrasts is None else contrasts @ z) @ factor.T
        cholesky = factor / self._scale[:, None]
        centred = pm.MvNormal(self.effect_name, location, chol=cholesky, dims=dims)
        return self._scale * (centred - location)

    def _add_covariance_cholesky(self, lkj: PriorSpec, terms: tuple[str, ...]) -> rv.Tensor:
        """The Cholesky factor of the population's covariance."""
        prefix, size = self._prefix, len(self._sd_priors)
        pair = rv.add_pair_dimension(f"{prefix}_pair", self._design.names)
        sd = rv.random_vector(f"{prefix}_sd_centred", self._sd_priors, terms)
        factor = sd[:, None] * rv.lkj_cholesky(f"{prefix}_vine", lkj, size, (pair,))
        raw = pt.dot(self._design.uncentring_matrix(), factor)
        pm.Deterministic(f"{prefix}_sd", pt.sqrt((raw**2).sum(axis=1)), dims=terms)
        pm.Deterministic(f"{prefix}_correlation", rv.pair_correlations(raw, size), dims=pair)
        return factor

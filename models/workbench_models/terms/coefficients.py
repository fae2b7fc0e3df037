"""The coefficients that all rows share (the fixed effects).

They are sampled on a standardised scale, and reported in the data's own units.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench.parallel.threads import block_slices
from workbench_models.formulas.design import BLOCK_CELLS, Design
from workbench_models.formulas.stored import StoredValue
from workbench_models.lazy_pymc import pm, pt
from workbench_models.priors.random_variables import Tensor, add_dimension, random_vector
from workbench_models.priors.specification import DefaultPrior, ModelPriors, PriorSpec
from workbench_models.terms.shrinkage import LearntScales

# Weakly informative for a standardised predictor, as in rstanarm's defaults.
SLOPES_PRIOR = DefaultPrior("slopes", "Normal(0, 2.5)", "slopes")


class Coefficients:
    """The fixed effects' part of η, which is eta_scale · design @ standardised.

    Args:
        design: The terms' columns.
        means: What is subtracted from each column, so that the intercept is the mean of η.
        priors: The model's priors, to which those of the terms are added.
        intercept: Its default prior, or None where the family has parameters in its place.
        reserved: Other parameters' names. A term with such a name takes backticks in ``priors=``.
        noise: What ``learn_noise`` found, for the columns whose prior scale is learnt.
        prefix: For a second linear predictor, what its variables' and priors' names start with:
            with "sigma", they are ``sigma_design``, ``sigma_Intercept`` and so on.

    Attributes:
        effects: The variables that are pooled by a fitted prior.
        needs_sigma: Whether ``define`` needs the family's sigma, to scale the horseshoe.
    """

    def __init__(
        self,
        design: Design,
        means: Floats,
        priors: ModelPriors,
        intercept: DefaultPrior | None,
        reserved: Collection[str],
        noise: StoredValue,
        prefix: str = "",
    ) -> None:
        self._prefix = f"{prefix}_" if prefix else ""
        self._slopes = replace(SLOPES_PRIOR, name=f"{self._prefix}slopes")
        intercept = intercept and replace(intercept, name=f"{self._prefix}Intercept")
        self._design, self._means, self._scale = design, means, priors.evaluate(priors.eta_scale)
        self._kept = slice(intercept is None, None)
        self._cholesky = design.prior_cholesky()
        self._has_user_prior = np.zeros(len(design.names), bool)
        self._priors: dict[int, PriorSpec] = {}
        self._horseshoe: PriorSpec | None = None
        smooths, sparse = design.penalised_columns(), {}
        for term, span in design.terms.items():
            if intercept is None and design.constant[span].all():
                continue
            key = f"`{term}`" if term in {*reserved, "slopes"} else term
            if left := self._set_priors(self._prefix + key, span, priors, intercept):
                sparse[term] = left
        self.names, self._learnt = design.names[self._kept], None
        if smooths or sparse:
            self._learnt = LearntScales(
                design, smooths, sparse, self._horseshoe, noise, priors, self._prefix
            )
        self.effects = self._learnt.effects if self._learnt else ()
        self.needs_sigma = bool(self._learnt and self._learnt.needs_sigma)

    def matrix(self, frame: pd.DataFrame) -> Floats:
        """The standardised design matrix of some rows."""
        matrix = self._design.matrix(frame)
        for span in block_slices(len(matrix), matrix.shape[1], BLOCK_CELLS):
            matrix[span] = (matrix[span] - self._means) @ self._cholesky
        return np.ascontiguousarray(matrix[:, self._kept])

    def define(
        self, matrix: Floats, contrasts: Floats | None, sigma: Tensor = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Add the coefficients to the model in context.

        Args:
            matrix: The standardised design matrix.
            contrasts: If each class but the first has its own coefficients, the Cholesky factor of
                their prior correlation.
            sigma: The family's sigma, if ``needs_sigma``.

        Returns:
            Their part of η, its value where every predictor is zero, and the coefficients of the
                centred but unscaled columns.
        """
        prefix = self._prefix
        terms = add_dimension(f"{prefix}term", self.names)
        dims = (terms, *(() if contrasts is None else ("contrast",)))
        design = pm.Data(f"{prefix}design", matrix, dims=("row", terms))
        z = self._add_standardised(dims, sigma)
        if contrasts is not None:
            independent, correlated = self._has_user_prior[:, None], z @ contrasts.T
            z = pt.where(independent, z, correlated) if independent.any() else correlated
        uncentring = self._design.uncentring_matrix(self._means)
        to_raw = (uncentring @ self._cholesky * self._scale)[:, self._kept]
        pm.Deterministic(f"{prefix}coefficient", pt.dot(to_raw[self._kept], z), dims=dims)
        scaled = z if self._scale == 1 else self._scale * z
        return design @ scaled, pt.dot(to_raw[0], z), pt.dot(self._cholesky[:, self._kept], scaled)

    def _add_standardised(self, dims: tuple[str, ...], sigma: Tensor) -> Tensor:
        """Every column's coefficient, whether the scale of its prior is fixed or learnt."""
        name, priors = f"{self._prefix}standardised", list(self._priors.values())
        if self._learnt is None:
            return random_vector(name, priors, dims)
        parts = []
        if priors:
            labels = [self._design.names[column] for column in self._priors]
            terms = add_dimension(f"{name}_term", labels)
            parts.append(random_vector(name, priors, (terms, *dims[1:])))
        parts.append(self._learnt.define(dims[1:], sigma))
        return pt.concatenate(parts)[np.argsort([*self._priors, *self._learnt.columns])]

    def _set_priors(
        self, term: str, span: slice, priors: ModelPriors, intercept: DefaultPrior | None
    ) -> list[int]:
        """Choose and describe the priors of a term's columns. Return those left to a horseshoe."""
        columns = np.arange(span.start, span.stop)[~self._design.penalised[span]]
        names = [self._prefix + self._design.names[column] for column in columns]
        names = names if span.stop - span.start > 1 else [term]
        term_prior = priors.user_prior(term, "real")
        user_priors = [priors.user_prior(name, "real") or term_prior for name in names]
        block = np.ix_(columns, columns)
        sizes = np.linalg.norm(self._cholesky[block], axis=1)
        if any(user_priors):
            # The user's priors are for the columns themselves, so those become independent.
            self._cholesky[block], self._has_user_prior[columns] = np.diag(sizes), True
        texts, left, constant = {}, [], self._design.constant
        for column, name, prior, size in zip(
            columns.tolist(), names, user_priors, sizes * self._scale, strict=True
        ):
            if prior is None and constant[column] and intercept is not None:
                prior = priors.resolve(intercept)
            elif prior is None:
                slopes = _slopes_prior(self._slopes, priors)
                if slopes.distribution == "Horseshoe":
                    self._horseshoe = slopes
                    left.append(column)
                    continue
                prior = slopes.rescale(size)
            self._priors[column] = prior.rescale(1 / size)
            at_means = constant[column] and not constant.all()
            texts[name] = f"{prior} at the mean predictors" if at_means else str(prior)
        if np.count_nonzero(self._cholesky[block]) > len(names):
            texts = {name: f"{text}, correlated" for name, text in texts.items()}
        if len(alike := set(texts.values())) == 1 and not left:
            is_smooth = self._design.penalised[span].any()
            texts = {term: alike.pop() + " for its linear part" * bool(is_smooth)}
        priors.descriptions |= texts
        return left


def _slopes_prior(default: DefaultPrior, priors: ModelPriors) -> PriorSpec:
    """The prior of a standardised coefficient that has none of its own."""
    prior = priors.resolve(default)
    priors.note_outcome_use(default.name, priors.eta_scale)
    if prior.distribution != "Horseshoe" and prior.values[-2] != 0:
        raise WorkbenchError(f"The prior of {default.name!r} must be centred on 0, unlike {prior}.")
    return prior

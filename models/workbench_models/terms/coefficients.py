"""The coefficients that all rows share (the fixed effects).

They are sampled on a standardised scale, and reported in the data's own units.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench.parallel.threads import block_slices
from workbench_models.formulas.design import BLOCK_CELLS, Design
from workbench_models.priors.random_variables import Tensor, add_dimension, random_vector
from workbench_models.priors.specification import DefaultPrior, ModelPriors, PriorSpec

# Weakly informative for a standardised predictor, as in rstanarm's defaults.
SLOPES_PRIOR = DefaultPrior("slopes", "Normal(0, 2.5)", "real")


class Coefficients:
    """The fixed effects' part of η, which is eta_scale · design @ standardised.

    Args:
        design: The terms' columns.
        means: What is subtracted from each column, so that the intercept is the mean of η.
        priors: The model's priors, to which those of the terms are added.
        intercept: Its default prior, or None where the family has parameters in its place.
        reserved: Other parameters' names. A term with such a name takes backticks in ``priors=``.
        prefix: For a second linear predictor, what its variables' and priors' names start with:
            with "sigma", they are ``sigma_design``, ``sigma_Intercept`` and so on.
    """

    def __init__(
        self,
        design: Design,
        means: Floats,
        priors: ModelPriors,
        intercept: DefaultPrior | None,
        reserved: Collection[str],
        prefix: str = "",
    ) -> None:
        self._prefix = f"{prefix}_" if prefix else ""
        self._slopes = replace(SLOPES_PRIOR, name=f"{self._prefix}slopes")
        intercept = intercept and replace(intercept, name=f"{self._prefix}Intercept")
        self._design, self._means, self._scale = design, means, priors.evaluate(priors.eta_scale)
        self._kept = slice(intercept is None, None)
        self._cholesky = design.prior_cholesky()
        self._has_user_prior = np.zeros(len(design.names), bool)
        self._priors: list[PriorSpec] = []
        for term, span in design.terms.items():
            if intercept is not None or not design.constant[span].all():
                key = f"`{term}`" if term in {*reserved, "slopes"} else term
                self._set_priors(self._prefix + key, span, priors, intercept)
        self.names = design.names[self._kept]

    def matrix(self, frame: pd.DataFrame) -> Floats:
        """The standardised design matrix of some rows."""
        matrix = self._design.matrix(frame)
        for span in block_slices(len(matrix), matrix.shape[1], BLOCK_CELLS):
            matrix[span] = (matrix[span] - self._means) @ self._cholesky
        return np.ascontiguousarray(matrix[:, self._kept])

    def define(self, matrix: Floats, contrasts: Floats | None) -> tuple[Tensor, Tensor, Tensor]:
        """Add the coefficients to the model in context.

        Args:
            matrix: The standardised design matrix.
            contrasts: If each class but the first has its own coefficients, the Cholesky factor of
                their prior correlation.

        Returns:
            Their part of η, its value where every predictor is zero, and the coefficients of the
                centred but unscaled columns.
        """
        prefix = self._prefix
        terms = add_dimension(f"{prefix}term", self.names)
        dims = (terms, *(() if contrasts is None else ("contrast",)))
        design = pm.Data(f"{prefix}design", matrix, dims=("row", terms))
        z = random_vector(f"{prefix}standardised", self._priors, dims)
        if contrasts is not None:
            independent, correlated = self._has_user_prior[:, None], z @ contrasts.T
            z = pt.where(independent, z, correlated) if independent.any() else correlated
        uncentring = self._design.uncentring_matrix(self._means)
        to_raw = (uncentring @ self._cholesky * self._scale)[:, self._kept]
        pm.Deterministic(f"{prefix}coefficient", pt.dot(to_raw[self._kept], z), dims=dims)
        scaled = z if self._scale == 1 else self._scale * z
        return design @ scaled, pt.dot(to_raw[0], z), pt.dot(self._cholesky[:, self._kept], scaled)

    def _set_priors(
        self, term: str, span: slice, priors: ModelPriors, intercept: DefaultPrior | None
    ) -> None:
        """Choose and describe the priors of one term's columns, which lie at ``span``."""
        names = [self._prefix + name for name in self._design.names[span]]
        names = names if len(names) > 1 else [term]
        term_prior = priors.user_prior(term, "real")
        user_priors = [priors.user_prior(name, "real") or term_prior for name in names]
        sizes = np.linalg.norm(self._cholesky[span, span], axis=1)
        if any(user_priors):
            # The user's priors are for the columns themselves, so those become independent.
            self._cholesky[span, span], self._has_user_prior[span] = np.diag(sizes), True
        texts, constant, sizes = [], self._design.constant, sizes * self._scale
        for prior, size, is_level in zip(user_priors, sizes, constant[span], strict=True):
            if prior is None and is_level and intercept is not None:
                prior = priors.resolve(intercept)
            elif prior is None:
                prior = _slopes_prior(self._slopes, priors).rescale(size)
            self._priors.append(prior.rescale(1 / size))
            at_means = is_level and not constant.all()
            texts.append(f"{prior} at the mean predictors" if at_means else str(prior))
        if np.count_nonzero(self._cholesky[span, span]) > len(names):
            texts = [f"{text}, correlated" for text in texts]
        alike = len(set(texts)) == 1
        priors.descriptions |= {term: texts[0]} if alike else dict(zip(names, texts, strict=True))


def _slopes_prior(default: DefaultPrior, priors: ModelPriors) -> PriorSpec:
    """The prior of a standardised coefficient that has none of its own."""
    prior = priors.resolve(default)
    priors.note_outcome_use(default.name, priors.eta_scale)
    if prior.values[-2] != 0:
        raise WorkbenchError(f"The prior of {default.name!r} must be centred on 0, unlike {prior}.")
    return prior

"""A generative classifier, in which the inputs are multivariate normal within each class."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from workbench.core.arguments import check_choice
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing
from workbench.display.result import record
from workbench_models.definition import ModelDefinition
from workbench_models.formulas.expansion import Formula
from workbench_models.formulas.predictors import Predictors
from workbench_models.formulas.stored import StoredValue
from workbench_models.lazy_pymc import pm, pt
from workbench_models.outcomes.classes import ClassOutcome
from workbench_models.priors import random_variables as rv
from workbench_models.priors.specification import DefaultPrior
from workbench_models.recipes import Recipe

MOST_INPUTS = 30  # A ceiling on time: 30 inputs already have 435 correlations to sample.

# Weakly informative for standardised inputs. The sd's prior has mean 1, and vanishes at 0.
_PARAMETERS = (
    DefaultPrior("shares", "Dirichlet(1)", "simplex"),
    DefaultPrior("mean", "Normal(0, 2.5)", "real"),
    DefaultPrior("sd", "Gamma(2, 2)", "positive"),
    DefaultPrior("correlation", "LKJ(2)", "correlation"),
)


def gaussian_classifier(
    formula: str,
    *,
    covariance: Literal["shared", "separate"] = "shared",
    priors: Mapping[str, str] | None = None,
) -> Recipe:
    """Bayesian discriminant analysis: P(class k | x) ∝ sharesₖ · Normal(x | meanₖ, Σₖ).

    Its LOO is of the labels given the inputs, like a regression's. Its evidence is of inputs and
    labels together, so it compares only with that of a classifier with the same inputs.

    Args:
        formula: The outcome, and numeric inputs joined by +, such as ``"species ~ length +
            width"``.
        covariance: ``"shared"`` for one Σ and linear boundaries, or ``"separate"`` for one in each
            class and quadratic boundaries.
        priors: Priors that replace the defaults, as text: for ``shares``, ``correlation``, and the
            ``mean`` and ``sd`` of the standardised inputs.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> fish = pd.DataFrame({"species": list("aabb"), "length": [10, 12, 19, 24]})
        >>> recipe = wm.gaussian_classifier("species ~ length", covariance="separate")
        >>> recipe.build(fish).model.named_vars_to_dims["sd"]
        ('class', 'input')
    """
    check_choice("covariance", covariance, ("shared", "separate"))
    return GaussianClassifier(formula=formula, covariance=covariance, user_priors=priors or {})


@record
class GaussianClassifier(Recipe):
    """The recipe of ``gaussian_classifier``."""

    family = "gaussian_classifier"
    outcome_type = ClassOutcome("unordered")
    covariance: str

    def check_formula(self, formula: Formula) -> None:
        """Internal: refuse anything but an intercept and main effects."""
        sizes = {len(term) for term in formula.terms}
        if formula.offsets or formula.varying or sizes != {0, 1}:
            raise WorkbenchError(
                "A Gaussian classifier takes one or more numeric inputs joined by +. For "
                "interactions, offsets or varying effects, use logistic or categorical."
            )

    def learn_terms(
        self, predictors: Mapping[str, Predictors], frame: pd.DataFrame, learnt: dict[str, Any]
    ) -> None:
        """Internal: learn nothing more, but refuse a singular within-class covariance."""
        _check_inputs(own := predictors[""])
        inputs = own.design.matrix(frame)[:, 1:] @ own.design.prior_cholesky()[1:, 1:]
        labels = frame[own.formula.outcome].astype(str).to_numpy()
        residuals = inputs - pd.DataFrame(inputs).groupby(labels).transform("mean").to_numpy()
        all_rows = {"all classes": np.ones(len(labels), bool)}
        by_class = {f"class {label!r}": labels == label for label in set(labels)}
        for name, rows in sorted((all_rows if self.covariance == "shared" else by_class).items()):
            full_rank = min(rows.sum() - len(set(labels[rows])), inputs.shape[1])
            if np.linalg.matrix_rank(residuals[rows], tol=1e-7) < full_rank:
                raise WorkbenchError(
                    f"Within {name}, an input is constant or follows from the others, so the "
                    "inputs have no normal density. Leave it out, or use logistic or categorical."
                )

    def definition(self, learnt: StoredValue) -> ModelDefinition:
        """Internal: the joint model of the inputs and the labels."""
        return _ClassifierDefinition(self, learnt)

    def describe_likelihood(self, outcome: str, classes: tuple[Hashable, ...] | None) -> str:
        """Internal: the distribution of the labels, and of the inputs given the labels."""
        return (
            f"{outcome} ~ Categorical(shares), and the inputs are normal within each class, with "
            f"a {self.covariance} covariance. The priors of mean and sd are for standardised "
            "inputs. The evidence is of inputs and labels together."
        )

    def default_priors(self, formulas: Mapping[str, Formula]) -> dict[str, str]:
        """Internal: the priors, which are the same for every formula."""
        return {default.name: default.text for default in _PARAMETERS}


class _ClassifierDefinition(ModelDefinition):
    """The joint density, written as p(inputs) · p(label | inputs)."""

    def __init__(self, recipe: GaussianClassifier, learnt: StoredValue) -> None:
        super().__init__(recipe, learnt)
        _check_inputs(self.predictors)
        self._names = self.predictors.design.names[1:]
        variables = self.predictors.variables.values()
        self._centre = np.concatenate([v.centre for v in variables])
        self._scale = 1 / np.array([v.prior_cholesky[0, 0] for v in variables])
        self._by_class = ("class",) if recipe.covariance == "separate" else ()
        self._priors = {default.name: self.priors.declare(default) for default in _PARAMETERS}

    def encode_inputs(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """The inputs in their own units, neither centred nor scaled."""
        variables = self.predictors.variables.values()
        return {"design": np.hstack([v.basis(v.read(frame)) for v in variables])}

    def input_shapes(self) -> dict[str, tuple[int, ...]]:
        """One number for each input."""
        return {"design": (len(self._names),)}

    def define(self, inputs: Mapping[str, Floats], y: Floats, upper: Floats | None) -> str:
        """Observe the inputs under a mixture, and the labels under Bayes' rule."""
        dims = rv.add_dimension("class", self.classes or ()), rv.add_dimension("input", self._names)
        x = pm.Data("design", inputs["design"], dims=("row", "input"))
        share = rv.dirichlet_shares("shares", self._priors["shares"], "class")
        standard = rv.random_variable("standardised_mean", self._priors["mean"], dims)
        mean = pm.Deterministic("mean", self._centre + self._scale * standard, dims=dims)
        factor = self._covariance_cholesky()
        normal = pm.MvNormal.dist(mean, chol=factor)
        # p(x, y) = p(x) p(y | x), so that the rows of the outcome are those of a regression.
        pm.Mixture("inputs", share, normal, observed=inputs["design"])
        name = rv.unused_name(self.formula.outcome)
        joint = pt.log(share) + pm.logp(normal, x[:, None, :])
        pm.Categorical(name, logit_p=joint, observed=y, dims="row")
        return name

    def _covariance_cholesky(self) -> rv.Tensor:
        """The Cholesky factor of the covariance, or of each class's."""
        size, dims = len(self._names), (*self._by_class, "input")
        standard = rv.random_variable("standardised_sd", self._priors["sd"], dims)
        sd = pm.Deterministic("sd", self._scale * standard, dims=dims)
        if size == 1:
            return sd[..., None]
        dims = (*self._by_class, rv.add_pair_dimension("pair", self._names))
        factor = rv.lkj_cholesky("vine", self._priors["correlation"], size, dims)
        pm.Deterministic("correlation", rv.pair_correlations(factor, size), dims=dims)
        return sd[..., None] * factor


def _check_inputs(predictors: Predictors) -> None:
    """Refuse factors, polynomials and splines, and too many inputs."""
    variables = predictors.variables.values()
    if unsuitable := [v.name for v in variables if v.levels is not None or len(v.centre) > 1]:
        raise WorkbenchError(
            f"A Gaussian classifier's inputs are single numbers, unlike {listing(unsuitable)}. For "
            "factors and curves, use logistic or categorical."
        )
    if len(variables) > MOST_INPUTS:
        raise WorkbenchError(f"A Gaussian classifier takes at most {MOST_INPUTS} inputs.")

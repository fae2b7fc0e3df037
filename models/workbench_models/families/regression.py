"""The base of families whose outcome depends on the predictors through a linear predictor η."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench_models.formulas.arithmetic import evaluate_constant
from workbench_models.formulas.expansion import Formula, term_name
from workbench_models.formulas.predictors import Predictors, sum_offsets
from workbench_models.formulas.stored import StoredValue
from workbench_models.formulas.syntax import parse
from workbench_models.formulas.variables import is_smooth
from workbench_models.priors.random_variables import Tensor, random_variable, safe_name, unused_name
from workbench_models.priors.specification import DefaultPrior, PriorSpec
from workbench_models.recipes import ModelDefinition, Recipe
from workbench_models.terms.coefficients import SLOPES_PRIOR, Coefficients
from workbench_models.terms.shrinkage import SMOOTH_SD_PRIOR, learn_noise
from workbench_models.terms.varying_effects import CORRELATION_PRIOR, GroupEffects, learn_groups

# A PyMC distribution's class, and its arguments.
type ObservedDistribution = tuple[Any, dict[str, Any]]


@dataclass(frozen=True)
class LikelihoodParts:
    """What a family makes its likelihood from.

    Attributes:
        eta: The linear predictor of each row.
        eta_at_zero: η where every predictor is zero. A family with intercepts of its own, such
            as cutpoints, needs it to report them for the raw predictors.
        priors: The priors of the family's own parameters.
        classes: The outcome's labels, if it has any.
    """

    eta: Tensor
    eta_at_zero: Tensor
    priors: Mapping[str, PriorSpec]
    classes: tuple[Hashable, ...]

    def add_parameter(self, name: str) -> Tensor:
        """Add one of the family's own scalar parameters to the model in context."""
        model = pm.modelcontext(None)  # The horseshoe adds sigma before the terms.
        return model[name] if name in model.named_vars else random_variable(name, self.priors[name])


class Regression(Recipe):
    """A generalised linear mixed model. A family sets the attributes, and gives ``likelihood``.

    Attributes:
        likelihood_text: Internal: the outcome's distribution, as it is printed.
        eta_centre: Internal: where η lies, which centres the intercept's prior. It is an
            expression that may use summaries of the outcome, such as ``"log(mean_y)"``. None means
            that the family's own parameters take the intercept's place.
        eta_scale: Internal: a typical change in η, which scales all the terms' priors. Also an
            expression.
        parameters: Internal: the family's own parameters, with their default priors.
    """

    likelihood_text: ClassVar[str]
    eta_centre: ClassVar[str | None] = "0"
    eta_scale: ClassVar[str] = "1"
    parameters: ClassVar[tuple[DefaultPrior, ...]] = ()

    @abstractmethod
    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: add the family's own parameters, and return the outcome's distribution."""

    def add_class_contrasts(self, classes: tuple[Hashable, ...]) -> Floats | None:
        """Internal: if η has a column for each class but the first, add the dimension "contrast".

        Returns:
            The Cholesky factor of the columns' prior correlation, or None if η is one column.
        """
        return None

    def intercept_prior(self, formula: Formula) -> DefaultPrior | None:
        """Internal: the default prior of η at the mean predictors, or None with no intercept."""
        if self.eta_centre is None:
            return None
        centre = f"{self.eta_centre} - mean_offset" if formula.offsets else self.eta_centre
        return DefaultPrior("Intercept", f"Normal({centre}, {self._times_scale('2.5')})", "real")

    def check_formula(self, formula: Formula) -> None:
        """Internal: refuse to drop the intercept where the family's own parameters replace it."""
        if self.eta_centre is None and () not in formula.terms:
            raise WorkbenchError(f"The {self.family} family always has intercepts: drop the 0.")

    def learn_terms(
        self, predictors: Predictors, frame: pd.DataFrame, learnt: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Internal: the columns' means, the groups, and which group effects are sampled centred."""
        formula, outcome = predictors.formula, self.outcome_type
        fixed, offset = predictors.design.matrix(frame), sum_offsets(formula, frame)
        means, groups = predictors.design.removable_means(fixed), []
        y = outcome.encode(frame[formula.outcome], learnt.get("classes"))
        eta = outcome.rough_eta(y, offset)
        if formula.varying:
            groups = learn_groups(predictors, frame, eta, fixed - means, outcome.is_continuous)
        summaries = {**learnt["summaries"], "mean_offset": offset.mean().item()}
        noise = learn_noise(
            predictors.design,
            fixed - means,
            self.user_priors,
            eta=0 * eta if "classes" in learnt else eta,  # Codes are not on the scale of η.
            # A probit's eta_scale turns log odds into its own units.
            least_sd=outcome.pseudo_sd(y) * evaluate_constant(parse(self.eta_scale), summaries),
            # A mixture, which has no intercept, has a sigma for each component.
            has_sigma=bool(self.eta_centre) and any(p.name == "sigma" for p in self.parameters),
        )
        return {"means": means.tolist(), "groups": groups, "summaries": summaries, **noise}

    def definition(self, learnt: StoredValue) -> ModelDefinition:
        """Internal: the model whose η sums the coefficients' terms, offsets and group effects."""
        return _RegressionDefinition(self, learnt)

    def describe_likelihood(self, outcome: str, classes: tuple[Hashable, ...] | None) -> str:
        """Internal: the outcome's distribution given η."""
        return f"{outcome} ~ {self.likelihood_text}, where η is the sum of the terms."

    def default_priors(self, formula: Formula) -> dict[str, str]:
        """Internal: the priors of the intercept, coefficients, groups and family's parameters."""
        texts, per_sd = {}, " per sd of the predictor"
        if intercept := self.intercept_prior(formula):
            texts[intercept.name] = intercept.text
        if any(formula.terms):
            texts[SLOPES_PRIOR.name] = self._times_scale(SLOPES_PRIOR.text) + per_sd
        for term in formula.terms:
            if any(map(is_smooth, term)):
                texts[f"sd({term_name(term)})"] = SMOOTH_SD_PRIOR.format(scale=self.eta_scale)
        for varying in formula.varying:
            by, sd = ":".join(varying.by), f"Exponential(1 / {self.eta_scale})"
            for term in varying.terms:
                texts[f"sd({term_name(term)} | {by})"] = sd + per_sd if term else sd
            if varying.correlated and len(varying.terms) > 1:
                texts[f"cor({by})"] = CORRELATION_PRIOR
        return texts | {default.name: default.text for default in self.parameters}

    def _times_scale(self, text: str) -> str:
        return text if self.eta_scale == "1" else f"{text} * {self.eta_scale}"


class _RegressionDefinition(ModelDefinition):
    """η = coefficients' terms + offsets + group effects, and the family's likelihood of it."""

    def __init__(self, recipe: Regression, learnt: StoredValue) -> None:
        super().__init__(recipe, learnt, recipe.eta_scale)
        self._recipe, design = recipe, self.predictors.design
        means = learnt["means"].as_array(len(design.names))
        intercept = recipe.intercept_prior(self.formula)
        reserved = [default.name for default in recipe.parameters]
        self._fixed = Coefficients(design, means, self.priors, intercept, reserved, learnt["noise"])
        brackets, stored = self.formula.varying, learnt["groups"].entries()
        learnt["groups"].require(len(stored) == len(brackets))
        self._groups = [
            GroupEffects(prefix, varying, self.predictors, group, self.priors)
            for prefix, varying, group in zip(self._group_prefixes(), brackets, stored, strict=True)
        ]
        self._own_priors = {p.name: self.priors.declare(p) for p in recipe.parameters}
        self.group_indices = tuple(group.index_name for group in self._groups)
        self.group_effects = (*self._fixed.effects, *(g.effect_name for g in self._groups))
        # With no other input, an offset of zero says how many rows there are.
        self._has_offset = bool(self.formula.offsets) or not (self._fixed.names or self._groups)
        # Intercepts of the family's own have their prior where η averages zero.
        self._shift = self.priors.evaluate("mean_offset") if intercept is None else 0.0

    def encode_inputs(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """The design matrix, the offset and each bracket's inputs, as far as there are any."""
        inputs = {"design": self._fixed.matrix(frame)} if self._fixed.names else {}
        if self._has_offset:
            inputs["offset"] = sum_offsets(self.formula, frame) - self._shift
        for group in self._groups:
            inputs |= group.encode_inputs(frame)
        return inputs

    def input_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the inputs of ``encode_inputs``."""
        shapes: dict[str, tuple[int, ...]] = {"offset": ()} if self._has_offset else {}
        if self._fixed.names:
            shapes["design"] = (len(self._fixed.names),)
        return shapes | {k: v for group in self._groups for k, v in group.input_shapes().items()}

    def define(self, inputs: Mapping[str, Floats], y: Floats) -> str:
        """Sum the parts of η, and observe the outcome under the family's likelihood."""
        classes = self.classes or ()
        contrasts = self._recipe.add_class_contrasts(classes)
        summands, eta_at_zero = [], np.float64(0)
        coefficients = np.zeros(len(self.predictors.design.names))
        sigma = None
        if self._fixed.needs_sigma:
            sigma = random_variable("sigma", self._own_priors["sigma"])
        if self._fixed.names:
            design = inputs["design"]
            fixed, eta_at_zero, coefficients = self._fixed.define(design, contrasts, sigma)
            summands.append(fixed)
        if self._has_offset:
            summands.append(pm.Data("offset", inputs["offset"], dims="row"))
        summands += [group.define(inputs, coefficients, contrasts) for group in self._groups]
        eta = sum(summands[1:], summands[0])
        parts = LikelihoodParts(eta, eta_at_zero - self._shift, self._own_priors, classes)
        distribution, arguments = self._recipe.likelihood(parts)
        name = unused_name(self.formula.outcome)
        distribution(name, **arguments, observed=y, dims="row")
        return name

    def _group_prefixes(self) -> list[str]:
        """A distinct prefix for the variables of each ``(… | g)`` bracket."""
        names: list[str] = []
        for varying in self.formula.varying:
            name = safe_name("_".join(varying.by))
            while name in names:
                name += f"_{len(names) + 1}"
            names.append(name)
        return names

"""The base of families whose outcome depends on the predictors through a linear predictor η."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench_models.definition import ModelDefinition
from workbench_models.formulas.expansion import Formula, term_name
from workbench_models.formulas.predictors import Predictors, sum_offsets
from workbench_models.formulas.stored import StoredValue
from workbench_models.formulas.variables import is_smooth
from workbench_models.lazy_pymc import pm
from workbench_models.priors.random_variables import Tensor, random_variable, unused_name
from workbench_models.priors.specification import DefaultPrior, ModelPriors, PriorSpec
from workbench_models.recipes import Recipe
from workbench_models.terms.coefficients import SLOPES_PRIOR
from workbench_models.terms.linear_predictor import LinearPredictor, learn_linear_predictor
from workbench_models.terms.parameterisation import RoughEta
from workbench_models.terms.shrinkage import SMOOTH_SD_PRIOR
from workbench_models.terms.varying_effects import CORRELATION_PRIOR

# A typical change in the log of a scale, which makes its slopes' prior Normal(0, 1). A judgement:
# a scale seldom changes tenfold over one sd of an input.
LOG_SCALE_CHANGE = "0.4"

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
        made: What the model holds already, by name: the trials, any parameter that has a formula,
            and a sigma that scales a horseshoe.
    """

    eta: Tensor
    eta_at_zero: Tensor
    priors: Mapping[str, PriorSpec]
    classes: tuple[Hashable, ...]
    made: Mapping[str, Tensor]

    def add_parameter(self, name: str) -> Tensor:
        """One of the family's own parameters, which joins the model in context if it is new."""
        return self.made[name] if name in self.made else random_variable(name, self.priors[name])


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
        log_priors: Internal: for each parameter that may have a formula, the default prior of its
            log at the mean predictors. The recipe has a field of the same name, for the formula.
    """

    likelihood_text: ClassVar[str]
    eta_centre: ClassVar[str | None] = "0"
    eta_scale: ClassVar[str] = "1"
    parameters: ClassVar[tuple[DefaultPrior, ...]] = ()
    log_priors: ClassVar[tuple[DefaultPrior, ...]] = ()

    @property
    def parameter_formulas(self) -> dict[str, str]:
        """Internal: the formulas that the user gave for the family's own parameters."""
        given = {prior.name: getattr(self, prior.name) for prior in self.log_priors}
        return {name: text for name, text in given.items() if text is not None}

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
        spread = _times("2.5", self.eta_scale)
        return DefaultPrior("Intercept", f"Normal({centre}, {spread})", "real")

    def log_intercept_prior(self, parameter: str) -> DefaultPrior:
        """Internal: the default prior of a parameter's log at the mean predictors."""
        [prior] = [prior for prior in self.log_priors if prior.name == parameter]
        return replace(prior, name="Intercept")

    def check_formula(self, formula: Formula) -> None:
        """Internal: refuse to drop the intercept where the family's own parameters replace it."""
        if self.eta_centre is None and () not in formula.terms:
            raise WorkbenchError(f"The {self.family} family always has intercepts: drop the 0.")

    def learn_terms(
        self, predictors: Mapping[str, Predictors], frame: pd.DataFrame, learnt: dict[str, Any]
    ) -> None:
        """Internal: the columns' means, the groups, and which group effects are sampled centred."""
        formula, outcome = predictors[""].formula, self.outcome_type
        offset = sum_offsets(formula, frame)
        learnt["summaries"]["mean_offset"] = offset.mean().item()
        y = outcome.encode(frame, formula.outcome, learnt.get("classes"))
        priors = ModelPriors(self.user_priors, learnt["summaries"], self.eta_scale)
        scale = priors.evaluate(self.eta_scale)
        constants = {prior.name for prior in self.parameters} - set(self.parameter_formulas)
        rough = RoughEta(
            outcome.rough_eta(y, frame, offset),
            outcome.pseudo_sd(y, frame) * scale,  # For a probit, it turns log odds into probits.
            is_stand_in="classes" in learnt,
            has_noise=outcome.is_continuous,
            # A mixture, which has no intercept, has a sigma for each component.
            has_sigma="sigma" in constants and self.eta_centre is not None,
        )
        learnt |= learn_linear_predictor(predictors[""], frame, rough, priors)
        # One row says little of its scale. For a normal's log sd, its information is 2.
        rough = RoughEta(np.zeros(len(y)), 0.5**0.5, True, True, False)
        for name in self.parameter_formulas:
            if predictors[name].formula.offsets:
                raise WorkbenchError(
                    f"The formula of {name} takes no offset. Write it as a term, such as log(x), "
                    "whose coefficient is then learnt."
                )
            learnt[name] |= learn_linear_predictor(predictors[name], frame, rough, priors)

    def definition(self, learnt: StoredValue) -> ModelDefinition:
        """Internal: the model whose η sums the coefficients' terms, offsets and group effects."""
        return _RegressionDefinition(self, learnt)

    def describe_likelihood(self, outcome: str, classes: tuple[Hashable, ...] | None) -> str:
        """Internal: the outcome's distribution given η, and what else varies by row."""
        sentences = [f"{outcome} ~ {self.likelihood_text}, where η is the sum of the terms."]
        for name, text in self.parameter_formulas.items():
            terms = text.partition("~")[2].strip()
            sentences.append(f"log {name} is the sum of its own terms: {terms}.")
        return " ".join([*sentences, *self.outcome_type.sentences()])

    def default_priors(self, formulas: Mapping[str, Formula]) -> dict[str, str]:
        """Internal: the priors of the intercept, coefficients, groups and family's parameters."""
        intercept = self.intercept_prior(formulas[""])
        texts = _term_priors(formulas[""], intercept, self.eta_scale, "")
        for default in self.parameters:
            if (name := default.name) in formulas:
                intercept = self.log_intercept_prior(name)
                texts |= _term_priors(formulas[name], intercept, LOG_SCALE_CHANGE, f"{name}_")
            else:
                texts[name] = default.text
        return texts


def _term_priors(
    formula: Formula, intercept: DefaultPrior | None, scale: str, prefix: str
) -> dict[str, str]:
    """The default priors of one formula's terms, in words that need no data."""
    texts = {f"{prefix}Intercept": intercept.text} if intercept else {}
    per_sd = " per sd of the predictor"
    if any(formula.terms):
        texts[prefix + SLOPES_PRIOR.name] = _times(SLOPES_PRIOR.text, scale) + per_sd
    for term in (term for term in formula.terms if any(map(is_smooth, term))):
        texts[f"sd({prefix}{term_name(term)})"] = SMOOTH_SD_PRIOR.format(scale=scale)
    for varying in formula.varying:
        by, sd = ":".join(varying.by), f"Exponential(1 / {scale})"
        for term in varying.terms:
            texts[f"sd({prefix}{term_name(term)} | {by})"] = sd + per_sd if term else sd
        if varying.correlated and len(varying.terms) > 1:
            texts[f"{prefix}cor({by})"] = CORRELATION_PRIOR
    return texts


def _times(text: str, scale: str) -> str:
    return text if scale == "1" else f"{text} * {scale}"


class _RegressionDefinition(ModelDefinition):
    """The family's likelihood of η, and of any other parameter that has a formula."""

    def __init__(self, recipe: Regression, learnt: StoredValue) -> None:
        super().__init__(recipe, learnt, recipe.eta_scale)
        self._recipe, priors = recipe, self.priors
        reserved = [default.name for default in recipe.parameters]
        intercept = recipe.intercept_prior(self.formula)
        self._terms = {"": LinearPredictor(self.predictors, learnt, priors, intercept, reserved)}
        self._own_priors = {}
        for default in recipe.parameters:
            if (name := default.name) not in self.all_predictors:
                self._own_priors[name] = priors.declare(default)
                continue
            intercept = recipe.log_intercept_prior(name)
            on_log_scale = copy(priors)  # It adds to the same records.
            on_log_scale.eta_scale = LOG_SCALE_CHANGE
            self._terms[name] = LinearPredictor(
                self.all_predictors[name], learnt[name], on_log_scale, intercept, (), name
            )
        groups = [group for terms in self._terms.values() for group in terms.groups]
        self.group_indices = tuple(group.index_name for group in groups)
        self.group_effects = tuple(name for terms in self._terms.values() for name in terms.effects)

    def encode_inputs(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """The inputs of each linear predictor, and those of the outcome's distribution."""
        inputs = self.outcome_type.encode_inputs(frame)
        for terms in self._terms.values():
            inputs |= terms.encode_inputs(frame)
        return inputs

    def input_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the linear predictors' inputs."""
        return {k: v for terms in self._terms.values() for k, v in terms.input_shapes().items()}

    def define(self, inputs: Mapping[str, Floats], y: Floats, upper: Floats | None) -> str:
        """Sum the parts of η, and observe the outcome under the family's likelihood."""
        classes, main = self.classes or (), self._terms[""]
        contrasts, made = self._recipe.add_class_contrasts(classes), {}
        if main.needs_sigma:
            made["sigma"] = random_variable("sigma", self._own_priors["sigma"])
        eta, at_zero = main.define(inputs, contrasts, made.get("sigma"))
        made |= {n: pm.math.exp(terms.define(inputs)[0]) for n, terms in self._terms.items() if n}
        made |= {n: pm.Data(n, inputs[n], dims="row") for n in self.outcome_type.inputs}
        parts = LikelihoodParts(eta, at_zero, self._own_priors, classes, made)
        distribution, arguments = self._recipe.likelihood(parts)
        if upper is not None and np.isfinite(upper).any():
            arguments = {"dist": distribution.dist(**arguments), "lower": None, "upper": upper}
            distribution = pm.Censored
        name = unused_name(self.formula.outcome)
        distribution(name, **arguments, observed=y, dims="row")
        return name

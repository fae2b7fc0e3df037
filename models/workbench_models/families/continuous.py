"""Regression for a continuous outcome: any real number, or a positive one with a log link."""

from collections.abc import Mapping

from workbench.display.result import record
from workbench_models.families.regression import LikelihoodParts, ObservedDistribution, Regression
from workbench_models.lazy_pymc import pm
from workbench_models.outcomes.numbers import NumericOutcome
from workbench_models.priors.specification import DefaultPrior
from workbench_models.recipes import Recipe

# As in rstanarm: the noise's prior mean is the outcome's sd.
_SIGMA = DefaultPrior("sigma", "Exponential(1 / sd_y)", "positive")
# A judgement: 95% of it lies within a factor of 50 of the outcome's sd.
_LOG_SIGMA = (DefaultPrior("sigma", "Normal(log(sd_y), 2)", "real"),)


def linear(
    formula: str, *, sigma: str | None = None, priors: Mapping[str, str] | None = None
) -> Recipe:
    """Linear regression: y ~ Normal(η, sigma).

    Args:
        formula: The outcome and the terms, such as ``"Reaction ~ Days + (1 + Days | Subject)"``.
        sigma: Terms that log sigma varies with, such as ``"~ x"``. By default it is constant.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints, such as ``sigma`` or a term.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> cars = pd.DataFrame({"mpg": [30, 22, 18, 14], "wt": [2.0, 2.8, 3.5, 4.3]})
        >>> recipe = wm.linear("mpg ~ wt", priors={"wt": "Normal(-3, 2)"})
        >>> for name, prior in recipe.build(cars).priors().items():
        ...     print(name, "~", prior)
        Intercept ~ Normal(21, 14.79) at the mean predictors
        wt ~ Normal(-3, 2)
        sigma ~ Exponential(0.16903)
    """
    return LinearRegression(formula=formula, sigma=sigma, user_priors=priors or {})


def student_t(
    formula: str, *, sigma: str | None = None, priors: Mapping[str, str] | None = None
) -> Recipe:
    """Robust regression: y ~ StudentT(nu, η, sigma), with the degrees of freedom estimated.

    Outliers move it little (Lange, Little and Taylor, 1989). The prior is on nu − 2, so that
    predictions always have a mean and a variance.

    Args:
        formula: The outcome and the terms, such as ``"stack.loss ~ Air.Flow"``.
        sigma: Terms that log sigma varies with, such as ``"~ x"``. By default it is constant.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints, such as ``sigma`` or ``nu_above_2``.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> recipe = wm.student_t("y ~ x", priors={"nu_above_2": "Gamma(4, 1)"})
        >>> data = pd.DataFrame({"y": [1, 2, 3, 40], "x": [1, 2, 3, 4]})
        >>> recipe.build(data).priors()["nu_above_2"]
        'Gamma(4, 1)'
    """
    return StudentTRegression(formula=formula, sigma=sigma, user_priors=priors or {})


def gamma(
    formula: str, *, shape: str | None = None, priors: Mapping[str, str] | None = None
) -> Recipe:
    """Gamma regression: a positive outcome with mean μ = exp(η) and variance μ² / shape.

    Args:
        formula: The outcome and the terms, such as ``"cost ~ age + region"``.
        shape: Terms that log shape varies with, such as ``"~ x"``. By default it is constant.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints, such as ``shape`` or a term.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> claims = pd.DataFrame({"cost": [120, 340, 95, 780], "age": [30, 55, 25, 70]})
        >>> wm.gamma("cost ~ age").build(claims).priors()["shape"]
        'LogNormal(1, 2)'
    """
    return GammaRegression(formula=formula, shape=shape, user_priors=priors or {})


@record
class LinearRegression(Regression):
    """The recipe of ``linear``."""

    family = "linear"
    link = "identity"
    outcome_type = NumericOutcome("real")
    likelihood_text = "Normal(η, sigma)"
    eta_centre, eta_scale = "mean_y", "sd_y"
    parameters = (_SIGMA,)
    log_priors = _LOG_SIGMA
    sigma: str | None

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: normal noise around η."""
        return pm.Normal, {"mu": parts.eta, "sigma": parts.add_parameter("sigma")}


@record
class StudentTRegression(Regression):
    """The recipe of ``student_t``."""

    family = "student_t"
    link = "identity"
    outcome_type = NumericOutcome("real")
    likelihood_text = "StudentT(2 + nu_above_2, η, sigma)"
    eta_centre, eta_scale = "mean_y", "sd_y"
    # Gamma(2, 0.1) is the prior that Juárez and Steel (2010) put on nu itself.
    parameters = (_SIGMA, DefaultPrior("nu_above_2", "Gamma(2, 0.1)", "positive"))
    log_priors = _LOG_SIGMA
    sigma: str | None

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: Student's t noise around η."""
        sigma = parts.add_parameter("sigma")
        nu = pm.Deterministic("nu", 2 + parts.add_parameter("nu_above_2"))
        return pm.StudentT, {"nu": nu, "mu": parts.eta, "sigma": sigma}


@record
class GammaRegression(Regression):
    """The recipe of ``gamma``."""

    family = "gamma"
    link = "log"
    outcome_type = NumericOutcome("positive")
    likelihood_text = "Gamma with mean μ = exp(η) and variance μ² / shape"
    eta_centre = "log(mean_y)"
    parameters = (DefaultPrior("shape", "LogNormal(1, 2)", "positive"),)
    log_priors = (DefaultPrior("shape", "Normal(1, 2)", "real"),)
    shape: str | None

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: a gamma distribution whose rate is shape / μ."""
        shape = parts.add_parameter("shape")
        return pm.Gamma, {"alpha": shape, "beta": shape * pm.math.exp(-parts.eta)}

"""Accelerated failure time models: η is on the log of a time, which may be censored."""

from collections.abc import Mapping

from workbench.display.result import record
from workbench_models.families.regression import LikelihoodParts, ObservedDistribution, Regression
from workbench_models.lazy_pymc import pm
from workbench_models.outcomes.event_times import EventTimeOutcome
from workbench_models.outcomes.numbers import NumericOutcome
from workbench_models.priors.specification import DefaultPrior
from workbench_models.recipes import Recipe


def weibull(
    formula: str,
    *,
    event: str | None = None,
    shape: str | None = None,
    priors: Mapping[str, str] | None = None,
) -> Recipe:
    """Time to an event: P(T > t) = exp(−(t / exp(η))^shape).

    A coefficient β multiplies the time by exp(β), and the hazard by exp(−β · shape). The hazard
    rises with time if the shape is above 1. Predictions are of the event's time, uncensored.

    Args:
        formula: The time and the terms, such as ``"days ~ age + sex"``.
        event: The column that is true where the event was seen, and false where the row was
            followed only up to its time. By default, every event was seen.
        shape: Terms that log shape varies with, such as ``"~ x"``. By default it is constant.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints, such as ``shape`` or a term.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> pumps = pd.DataFrame({"months": [4, 9, 12, 12], "failed": [True, True, False, False]})
        >>> wm.weibull("months ~ 1", event="failed").build(pumps).priors()
        {'Intercept': 'Normal(2.8315, 2.5)', 'shape': 'LogNormal(0, 1)'}
    """
    return WeibullRegression(formula=formula, event=event, shape=shape, user_priors=priors or {})


def lognormal(
    formula: str,
    *,
    event: str | None = None,
    sigma: str | None = None,
    priors: Mapping[str, str] | None = None,
) -> Recipe:
    """A positive amount or time: log y ~ Normal(η, sigma), so that exp(η) is its median.

    It is scored and predicts on the scale of y, so it compares with any other model of y.

    Args:
        formula: The outcome and the terms, such as ``"price ~ log(carat) + cut"``.
        event: For censored times, as for ``weibull``.
        sigma: Terms that log sigma varies with, such as ``"~ x"``. By default it is constant.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints, such as ``sigma`` or a term.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> gems = pd.DataFrame({"price": [400, 900, 2500, 9000], "carat": [0.3, 0.4, 0.7, 1.2]})
        >>> wm.lognormal("price ~ log(carat)").build(gems).priors()["log(carat)"]
        'Normal(0, 4.6968)'
    """
    return LogNormalRegression(formula=formula, event=event, sigma=sigma, user_priors=priors or {})


@record
class WeibullRegression(Regression):
    """The recipe of ``weibull``."""

    family = "weibull"
    link, linked = "log", "scale"
    likelihood_text = "Weibull with scale exp(η) and a shape"
    eta_centre = "mean_log_y"
    # A judgement: it centres on a constant hazard, and 95% of it lies from 0.14 to 7.
    parameters = (DefaultPrior("shape", "LogNormal(0, 1)", "positive"),)
    log_priors = (DefaultPrior("shape", "Normal(0, 1)", "real"),)
    event: str | None
    shape: str | None

    @property
    def outcome_type(self) -> EventTimeOutcome:
        """Internal: a time, with or without censoring."""
        return EventTimeOutcome("positive", self.event)

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: a Weibull distribution whose scale is exp(η)."""
        return pm.Weibull, {"alpha": parts.add_parameter("shape"), "beta": pm.math.exp(parts.eta)}


@record
class LogNormalRegression(Regression):
    """The recipe of ``lognormal``."""

    family = "lognormal"
    link, linked = "log", "median"
    likelihood_text = "LogNormal(η, sigma)"
    eta_centre = "mean_log_y"
    parameters = (DefaultPrior("sigma", "Exponential(1)", "positive"),)
    log_priors = (DefaultPrior("sigma", "Normal(-0.5, 1.25)", "real"),)  # As the log of that one.
    event: str | None
    sigma: str | None

    @property
    def outcome_type(self) -> NumericOutcome:
        """Internal: any positive number, or a time that may be censored."""
        if self.event is None:
            return NumericOutcome("positive")
        return EventTimeOutcome("positive", self.event)

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: normal noise around η, on the log scale."""
        return pm.LogNormal, {"mu": parts.eta, "sigma": parts.add_parameter("sigma")}

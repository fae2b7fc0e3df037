"""Regression for counts, with a log link: plain, overdispersed, or with extra zeros."""

from collections.abc import Mapping

from workbench.display.result import record
from workbench_models.families.regression import LikelihoodParts, ObservedDistribution, Regression
from workbench_models.lazy_pymc import pm
from workbench_models.outcomes.numbers import NumericOutcome
from workbench_models.priors.specification import DefaultPrior
from workbench_models.recipes import Recipe

# Judgements. 95% of the shape's prior lies from 0.05 (very overdispersed) to 140 (nearly Poisson).
_SHAPE = DefaultPrior("shape", "LogNormal(1, 2)", "positive")
_EXTRA_ZEROS = DefaultPrior("extra_zeros", "Beta(1, 1)", "unit")
_ZERO_OR = "0 with probability extra_zeros, or else "


def poisson(formula: str, *, priors: Mapping[str, str] | None = None) -> Recipe:
    """Poisson regression: counts with mean and variance exp(η).

    Args:
        formula: The outcome and the terms. For a rate, add an offset, as in ``"claims ~ age +
            offset(log(holders))"``.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> data = pd.DataFrame({"claims": [2, 5, 9], "holders": [100, 200, 400]})
        >>> wm.poisson("claims ~ offset(log(holders))").build(data).priors()
        {'Intercept': 'Normal(-3.6243, 2.5)'}
    """
    return PoissonRegression(formula=formula, user_priors=priors or {})


def negative_binomial(
    formula: str, *, shape: str | None = None, priors: Mapping[str, str] | None = None
) -> Recipe:
    """Regression for overdispersed counts, with mean μ = exp(η) and variance μ + μ² / shape.

    Args:
        formula: The outcome and the terms, such as ``"days ~ sex * age"``.
        shape: Terms that log shape varies with, such as ``"~ x"``. By default it is constant.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints, such as ``shape`` or a term.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> pupils = pd.DataFrame({"days": [0, 14, 2, 40], "sex": ["F", "M", "F", "M"]})
        >>> wm.negative_binomial("days ~ sex").build(pupils).priors()["sex"]
        'Normal(0, 2.5)'
    """
    return NegativeBinomialRegression(formula=formula, shape=shape, user_priors=priors or {})


def zero_inflated_poisson(formula: str, *, priors: Mapping[str, str] | None = None) -> Recipe:
    """Counts that are zero with probability ``extra_zeros``, and otherwise as in ``poisson``.

    This is the model of Lambert (1992), with the same probability in every row.

    Args:
        formula: The outcome and the terms, such as ``"fish ~ persons + offset(log(hours))"``.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints, such as ``extra_zeros`` or a term.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> trips = pd.DataFrame({"fish": [0, 0, 7, 3], "persons": [1, 2, 4, 2]})
        >>> list(wm.zero_inflated_poisson("fish ~ persons").build(trips).priors())
        ['Intercept', 'persons', 'extra_zeros']
    """
    return ZeroInflatedPoissonRegression(formula=formula, user_priors=priors or {})


def zero_inflated_negative_binomial(
    formula: str, *, priors: Mapping[str, str] | None = None
) -> Recipe:
    """Counts that are zero with probability ``extra_zeros``, or else as in ``negative_binomial``.

    The probability is the same in every row.

    Args:
        formula: The outcome and the terms, such as ``"articles ~ mentor + children"``.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints, such as ``extra_zeros`` or ``shape``.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> data = pd.DataFrame({"articles": [0, 0, 12, 3], "mentor": [1, 5, 30, 8]})
        >>> list(wm.zero_inflated_negative_binomial("articles ~ mentor").build(data).priors())
        ['Intercept', 'mentor', 'shape', 'extra_zeros']
    """
    return ZeroInflatedNegativeBinomialRegression(formula=formula, user_priors=priors or {})


class CountRegression(Regression):
    """What the families of counts share."""

    outcome_type = NumericOutcome("counts")
    link = "log"
    eta_centre = "log(mean_y)"


class PoissonRegression(CountRegression):
    """The recipe of ``poisson``."""

    family = "poisson"
    likelihood_text = "Poisson(exp(η))"

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: Poisson counts with mean exp(η)."""
        return pm.Poisson, {"mu": pm.math.exp(parts.eta)}


@record
class NegativeBinomialRegression(CountRegression):
    """The recipe of ``negative_binomial``."""

    family = "negative_binomial"
    likelihood_text = "NegativeBinomial with mean μ = exp(η) and variance μ + μ² / shape"
    parameters = (_SHAPE,)
    log_priors = (DefaultPrior("shape", "Normal(1, 2)", "real"),)
    shape: str | None

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: negative binomial counts with mean exp(η)."""
        shape = parts.add_parameter("shape")
        return pm.NegativeBinomial, {"mu": pm.math.exp(parts.eta), "alpha": shape}


class ZeroInflatedPoissonRegression(CountRegression):
    """The recipe of ``zero_inflated_poisson``."""

    family = "zero_inflated_poisson"
    likelihood_text = _ZERO_OR + PoissonRegression.likelihood_text
    parameters = (_EXTRA_ZEROS,)

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: a mixture of zero and Poisson counts. PyMC's psi is the counts' weight."""
        psi = 1 - parts.add_parameter("extra_zeros")
        return pm.ZeroInflatedPoisson, {"psi": psi, "mu": pm.math.exp(parts.eta)}


class ZeroInflatedNegativeBinomialRegression(CountRegression):
    """The recipe of ``zero_inflated_negative_binomial``."""

    family = "zero_inflated_negative_binomial"
    likelihood_text = _ZERO_OR + NegativeBinomialRegression.likelihood_text
    parameters = (_SHAPE, _EXTRA_ZEROS)

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: a mixture of zero and negative binomial counts."""
        counts = {"mu": pm.math.exp(parts.eta), "alpha": parts.add_parameter("shape")}
        psi = 1 - parts.add_parameter("extra_zeros")
        return pm.ZeroInflatedNegativeBinomial, {"psi": psi, **counts}

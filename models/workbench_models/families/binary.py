"""Regression for an outcome with two classes."""

from collections.abc import Hashable, Mapping

import numpy as np

from workbench.display.result import record
from workbench_models.families.regression import LikelihoodParts, ObservedDistribution, Regression
from workbench_models.formulas.levels import as_label
from workbench_models.formulas.stored import Label
from workbench_models.lazy_pymc import pm, pt
from workbench_models.outcomes.classes import ClassOutcome
from workbench_models.recipes import Recipe


def logistic(
    formula: str, *, positive: Hashable | None = None, priors: Mapping[str, str] | None = None
) -> Recipe:
    """Logistic regression: P(success) = 1 / (1 + exp(−η)).

    Args:
        formula: The outcome and the terms, such as ``"type ~ glu + bs(age, df=4)"``.
        positive: The class that counts as success. By default it is the later of the two, in sorted
            order or in a categorical's own.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> women = pd.DataFrame({"type": ["No", "Yes", "No", "Yes"], "glu": [85, 180, 90, 140]})
        >>> wm.logistic("type ~ glu", positive="Yes").build(women).priors()
        {'Intercept': 'Normal(0, 2.5) at the mean predictors', 'glu': 'Normal(0, 0.064183)'}
    """
    label = None if positive is None else as_label(positive)
    return LogisticRegression(formula=formula, positive=label, user_priors=priors or {})


def probit(
    formula: str, *, positive: Hashable | None = None, priors: Mapping[str, str] | None = None
) -> Recipe:
    """Probit regression: P(success) = Φ(η).

    Args:
        formula: The outcome and the terms, such as ``"switch ~ distance + arsenic"``.
        positive: The class that counts as success. By default it is the later of the two, in sorted
            order or in a categorical's own.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> wells = pd.DataFrame({"switch": [1, 0, 1, 0], "distance": [15, 80, 30, 55]})
        >>> wm.probit("switch ~ distance").build(wells).priors()["Intercept"]
        'Normal(0, 1.5) at the mean predictors'
    """
    label = None if positive is None else as_label(positive)
    return ProbitRegression(formula=formula, positive=label, user_priors=priors or {})


@record
class BinaryRegression(Regression):
    """What the families of two classes share: the choice of which class is a success."""

    positive: Label | None

    @property
    def outcome_type(self) -> ClassOutcome:
        """Internal: two classes, of which the success has the code 1."""
        return ClassOutcome("binary", positive=self.positive)

    def describe_likelihood(self, outcome: str, classes: tuple[Hashable, ...] | None) -> str:
        """Internal: the outcome's distribution, and which class is a success."""
        success = classes[1] if classes else self.positive
        name = "the later of its two classes (1, True, 'Yes')" if success is None else repr(success)
        return f"{super().describe_likelihood(outcome, classes)} Success is {name}."


class LogisticRegression(BinaryRegression):
    """The recipe of ``logistic``."""

    family = "logistic"
    link = "logit"
    likelihood_text = "Bernoulli(1 / (1 + exp(−η)))"

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: Bernoulli trials whose log odds are η."""
        return pm.Bernoulli, {"logit_p": parts.eta}


class ProbitRegression(BinaryRegression):
    """The recipe of ``probit``."""

    family = "probit"
    likelihood_text = "Bernoulli(Φ(η))"
    # Probits are about 0.6 of logits, so the two families' priors say nearly the same.
    eta_scale = "0.6"

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: Bernoulli trials with probability Φ(η), given as log odds."""
        # Φ(η) rounds to 1 past η = 8. Its log odds, from the smaller tail, stay exact.
        side = pt.where(parts.eta < 0, -1.0, 1.0)
        tail = pt.log(pt.erfc(side * parts.eta / np.sqrt(2))) - np.log(2)
        return pm.Bernoulli, {"logit_p": side * (pt.log1mexp(tail) - tail)}

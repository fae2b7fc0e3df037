"""A finite mixture of normal distributions."""

from collections.abc import Hashable, Mapping

import numpy as np

from workbench.core.arguments import check_whole
from workbench.display.result import record
from workbench_models.families.regression import LikelihoodParts, ObservedDistribution, Regression
from workbench_models.lazy_pymc import pm, pt
from workbench_models.outcomes.numbers import NumericOutcome
from workbench_models.priors.random_variables import (
    add_dimension,
    dirichlet_shares,
    random_variable,
)
from workbench_models.priors.specification import DefaultPrior
from workbench_models.recipes import Recipe

MOST_COMPONENTS = 20  # A judgement: data seldom tell more apart, and each slows the sampler.


def normal_mixture(
    formula: str, *, components: int = 2, priors: Mapping[str, str] | None = None
) -> Recipe:
    """A mixture for an outcome with several modes: y ~ Σₖ weightsₖ · Normal(meanₖ + η, sigmaₖ).

    The means are independent draws from their prior, sorted into rising order. So there is no label
    switching, and the evidence is that of the unsorted model.

    Args:
        formula: ``"y ~ 1"``, or with terms that shift all components alike.
        components: The number of normal distributions, from 1 to 20.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints, such as ``mean``, ``sigma`` or ``weights``.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> geyser = pd.DataFrame({"waiting": [52, 55, 79, 81, 85]})
        >>> wm.normal_mixture("waiting ~ 1", components=3).build(geyser).model.coords["component"]
        (1, 2, 3)
    """
    components = check_whole("components", components, most=MOST_COMPONENTS)
    return NormalMixture(formula=formula, components=components, user_priors=priors or {})


@record
class NormalMixture(Regression):
    """The recipe of ``normal_mixture``."""

    family = "normal_mixture"
    link = "identity"
    outcome_type = NumericOutcome("real")
    likelihood_text = "Σₖ weightsₖ · Normal(meanₖ + η, sigmaₖ)"
    eta_centre, eta_scale = None, "sd_y"
    parameters = (
        DefaultPrior("mean", "Normal(mean_y, 2.5 * sd_y)", "ordered"),
        # These vanish at zero, so that no component collapses onto tied values, or empties.
        DefaultPrior("sigma", "InverseGamma(2, sd_y / 4)", "positive"),
        DefaultPrior("weights", "Dirichlet(2)", "simplex"),
    )
    components: int

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: a mixture whose sorted means are normal quantiles of sorted uniform draws."""
        dim = add_dimension("component", range(1, self.components + 1))
        # The gaps between sorted uniform draws are Dirichlet, which keeps the prior's mass at 1.
        gaps = pm.Dirichlet("gaps", np.ones(self.components + 1))
        centre, scale = parts.priors["mean"].values
        means = centre + scale * pm.math.probit(pt.cumsum(gaps)[:-1])
        pm.Deterministic("mean", means + parts.eta_at_zero, dims=dim)
        sigma = random_variable("sigma", parts.priors["sigma"], (dim,))
        if self.components == 1:
            return pm.Normal, {"mu": parts.eta + means[0], "sigma": sigma[0]}
        weights = dirichlet_shares("weights", parts.priors["weights"], dim)
        return pm.NormalMixture, {"w": weights, "mu": parts.eta[:, None] + means, "sigma": sigma}

    def describe_likelihood(self, outcome: str, classes: tuple[Hashable, ...] | None) -> str:
        """Internal: the outcome's distribution, and the number of components."""
        likelihood = super().describe_likelihood(outcome, classes)
        return f"{likelihood} k runs from 1 to {self.components}."

"""Regression for an outcome with several classes, unordered or ordered."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench.display.result import record
from workbench_models.families.regression import LikelihoodParts, ObservedDistribution, Regression
from workbench_models.formulas.expansion import Formula
from workbench_models.formulas.stored import Label
from workbench_models.formulas.variables import exchangeable_contrasts
from workbench_models.lazy_pymc import pm, pt
from workbench_models.outcomes.classes import ClassOutcome, check_class_order
from workbench_models.priors.random_variables import add_dimension, dirichlet_shares
from workbench_models.priors.specification import DefaultPrior
from workbench_models.recipes import Recipe


def categorical(formula: str, *, priors: Mapping[str, str] | None = None) -> Recipe:
    """Regression for unordered classes: log P(class k) / P(first class) = ηₖ.

    The default priors treat all classes alike, so it doesn't matter which comes first.

    Args:
        formula: The outcome and the terms, such as ``"species ~ bill_length + island"``. It takes
            no offset.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> trips = pd.DataFrame({"mode": ["car", "bus", "walk", "car"], "km": [12, 6, 1, 20]})
        >>> wm.categorical("mode ~ km").build(trips).classes
        ('bus', 'car', 'walk')
    """
    return CategoricalRegression(formula=formula, user_priors=priors or {})


def ordinal(
    formula: str,
    *,
    classes: Sequence[Hashable] | None = None,
    priors: Mapping[str, str] | None = None,
) -> Recipe:
    """Regression for ordered classes: P(y ≤ k) = 1 / (1 + exp(η − cutpointₖ)).

    This is the proportional-odds model (McCullagh, 1980). The cutpoints get their prior from
    ``shares``, the classes' probabilities at the mean η.

    Args:
        formula: The outcome and the terms, such as ``"rating ~ temperature + (1 | judge)"``.
        classes: The labels from low to high. Numbers and ordered categoricals need none.
        priors: Priors that replace the defaults, as text in the data's own units. The keys are the
            names that the model prints, such as ``shares`` or a term.

    Returns:
        A recipe, to give to ``wb.fit``.

    Example:
        >>> trial = pd.DataFrame({"pain": ["severe", "mild", "none"], "dose": [0, 10, 20]})
        >>> recipe = wm.ordinal("pain ~ dose", classes=["none", "mild", "severe"])
        >>> recipe.build(trial).model.coords["cut"]
        ('none|mild', 'mild|severe')
    """
    order = None if classes is None else check_class_order(classes)
    return OrdinalRegression(formula=formula, classes=order, user_priors=priors or {})


class CategoricalRegression(Regression):
    """The recipe of ``categorical``."""

    family = "categorical"
    outcome_type = ClassOutcome("unordered")
    likelihood_text = "Categorical(softmax(0, η₂, η₃, …))"

    def check_formula(self, formula: Formula) -> None:
        """Internal: refuse an offset, or a formula with no term."""
        if formula.offsets or not (formula.terms or formula.varying):
            raise WorkbenchError(
                "A categorical model needs a term, and takes no offset: one would move every "
                "class alike."
            )

    def add_class_contrasts(self, classes: tuple[Hashable, ...]) -> Floats:
        """Internal: give η a column for each class but the first. The prior favours no class."""
        add_dimension("contrast", classes[1:])
        return exchangeable_contrasts(len(classes) - 1)

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: the softmax of η, with 0 for the first class."""
        logits = pt.concatenate([pt.zeros_like(parts.eta[:, :1]), parts.eta], axis=1)
        return pm.Categorical, {"logit_p": logits}

    def describe_likelihood(self, outcome: str, classes: tuple[Hashable, ...] | None) -> str:
        """Internal: the outcome's distribution, and which class is the reference."""
        likelihood = super().describe_likelihood(outcome, classes)
        first = repr(classes[0]) if classes else "the first class"
        return f"{likelihood} Each η is the log odds against {first}."


@record
class OrdinalRegression(Regression):
    """The recipe of ``ordinal``."""

    family = "ordinal"
    likelihood_text = "OrderedLogistic(η, cutpoints)"
    eta_centre = None
    parameters = (DefaultPrior("shares", "Dirichlet(1)", "simplex"),)
    classes: tuple[Label, ...] | None

    @property
    def outcome_type(self) -> ClassOutcome:
        """Internal: classes, coded from low to high."""
        return ClassOutcome("ordered", order=self.classes)

    def likelihood(self, parts: LikelihoodParts) -> ObservedDistribution:
        """Internal: an ordered logistic, whose cutpoints are the cumulative log odds."""
        classes = add_dimension("class", parts.classes)
        below = pt.cumsum(dirichlet_shares("shares", parts.priors["shares"], classes))[:-1]
        cuts = pt.log(below) - pt.log1p(-below)
        names = add_dimension("cut", [f"{a}|{b}" for a, b in pairwise(parts.classes)])
        pm.Deterministic("cutpoint", cuts - parts.eta_at_zero, dims=names)
        return pm.OrderedLogistic, {"eta": parts.eta, "cutpoints": cuts, "compute_p": False}

    def describe_likelihood(self, outcome: str, classes: tuple[Hashable, ...] | None) -> str:
        """Internal: the outcome's distribution, and the classes' order."""
        likelihood = super().describe_likelihood(outcome, classes)
        order = " < ".join(map(str, classes or self.classes or ("first", "…", "last")))
        return f"{likelihood} A larger η means a later class: {order}."

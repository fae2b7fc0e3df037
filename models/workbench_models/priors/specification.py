"""Priors written as text, such as "Normal(0, 2.5)". One form is printed, overridden and stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from workbench.core.errors import WorkbenchError, listing
from workbench_models.formulas.arithmetic import evaluate_constant
from workbench_models.formulas.syntax import parse

type Support = Literal["real", "slopes", "positive", "unit", "simplex", "correlation", "ordered"]

# PyMC's names and order of arguments. Each has mass 1 on the support that lists it.
_REAL = {
    "Normal": ("mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "Cauchy": ("alpha", "beta"),
    "Laplace": ("mu", "b"),
}
_DISTRIBUTIONS: Mapping[Support, Mapping[str, tuple[str, ...]]] = {
    "real": _REAL,
    "slopes": _REAL | {"Horseshoe": ("terms",)},  # Not PyMC's: see terms/shrinkage.py.
    "ordered": {"Normal": ("mu", "sigma")},
    "positive": {
        "Exponential": ("lam",),
        "Gamma": ("alpha", "beta"),
        "HalfCauchy": ("beta",),
        "HalfNormal": ("sigma",),
        "HalfStudentT": ("nu", "sigma"),
        "InverseGamma": ("alpha", "beta"),
        "LogNormal": ("mu", "sigma"),
    },
    "unit": {"Beta": ("alpha", "beta")},
    "simplex": {"Dirichlet": ("a",)},
    "correlation": {"LKJ": ("eta",)},
}
_ARGUMENTS = {name: names for table in _DISTRIBUTIONS.values() for name, names in table.items()}


@dataclass(frozen=True)
class PriorSpec:
    """A parsed prior: the name of a PyMC distribution, and its arguments' values in order."""

    distribution: str
    values: tuple[float, ...]

    def __str__(self) -> str:
        return f"{self.distribution}({', '.join(f'{value:z.5g}' for value in self.values)})"

    @property
    def arguments(self) -> dict[str, float]:
        """The values by PyMC's names for them."""
        return dict(zip(_ARGUMENTS[self.distribution], self.values, strict=True))

    def rescale(self, factor: float) -> "PriorSpec":
        """The prior of ``factor`` times a real parameter, from a location-scale family."""
        *shape, location, scale = self.values
        return PriorSpec(self.distribution, (*shape, location * factor, scale * factor))


@dataclass(frozen=True)
class DefaultPrior:
    """A parameter's default prior.

    Attributes:
        name: The key under which the user can replace it.
        text: The prior, which may use summaries of the data, such as ``sd_y``.
        support: The parameter's range, which limits the distributions that can replace it.
    """

    name: str
    text: str
    support: Support


def parse_prior(name: str, text: object, summaries: Mapping[str, float] | None = None) -> PriorSpec:
    """Parse and check the prior of the parameter ``name``. Its text may use ``summaries``."""
    node = parse(text) if isinstance(text, str) else None
    if node is None or node.kind != "call" or node.value not in _ARGUMENTS:
        raise WorkbenchError(
            f"The prior of {name!r} must be text like 'Normal(0, 2.5)', not {text!r:.200}. "
            f"The distributions are {', '.join(_ARGUMENTS)}."
        )
    if node.value == "Horseshoe" and not name.strip().endswith("slopes"):
        raise WorkbenchError(
            f"The horseshoe is a prior for all the terms together, not for {name!r}: write "
            f"priors={{'slopes': {text!r}}}."
        )
    names = _ARGUMENTS[node.value]
    nodes = node.arguments(names, len(names))
    values = {argument: evaluate_constant(nodes[argument], summaries) for argument in names}
    location = "alpha" if node.value == "Cauchy" else "mu"
    if wrong := [argument for argument in names if argument != location and values[argument] <= 0]:
        cure = ": give the number that you expect to matter" * (node.value == "Horseshoe")
        raise WorkbenchError(f"In the prior {text} of {name!r}, {wrong[0]} must be positive{cure}.")
    return PriorSpec(node.value, tuple(values.values()))


class ModelPriors:
    """Chooses between the user's priors and the defaults for one model, and records the result.

    Attributes:
        eta_scale: An expression for a typical change in η, which scales the terms' defaults.
        descriptions: Each parameter's prior, in words.
        outcome_dependent: The parameters whose priors are centred or scaled by the outcome.
    """

    def __init__(self, user: Mapping[str, str], summaries: Mapping[str, float], scale: str) -> None:
        self._user_priors = {_normalise_name(name): (name, text) for name, text in user.items()}
        self._summaries, self.eta_scale = summaries, scale
        self._parameter_names: dict[str, str] = {}
        self.descriptions: dict[str, str] = {}
        self.outcome_dependent: list[str] = []

    @property
    def has_horseshoe(self) -> bool:
        """Whether any of the user's priors is a horseshoe."""
        return any(parse_prior(*x).distribution == "Horseshoe" for x in self._user_priors.values())

    def user_prior(self, name: str, support: Support) -> PriorSpec | None:
        """The user's prior for a parameter, if there is one."""
        self._parameter_names[_normalise_name(name)] = name
        if _normalise_name(name) not in self._user_priors:
            return None
        prior = parse_prior(*self._user_priors[_normalise_name(name)])
        if prior.distribution not in _DISTRIBUTIONS[support]:
            raise WorkbenchError(
                f"The prior of {name!r} can't be {prior.distribution}, whose range is not the "
                f"parameter's. Use one of {', '.join(_DISTRIBUTIONS[support])}."
            )
        return prior

    def resolve(self, default: DefaultPrior) -> PriorSpec:
        """The user's prior for a parameter, or else its default."""
        if prior := self.user_prior(default.name, default.support):
            return prior
        self.note_outcome_use(default.name, default.text)
        return parse_prior(default.name, default.text, self._summaries)

    def declare(self, default: DefaultPrior) -> PriorSpec:
        """Resolve a parameter's prior, and list it among those that the model prints."""
        prior = self.resolve(default)
        self.descriptions[default.name] = str(prior)
        return prior

    def evaluate(self, expression: str) -> float:
        """The value of an expression in the data's summaries, such as ``2.5 * sd_y``."""
        return evaluate_constant(parse(expression), self._summaries)

    def note_outcome_use(self, name: str, expression: str) -> None:
        """Record that a parameter's prior depends on the outcome, if ``expression`` does."""
        if any(summary.endswith("_y") for summary in parse(expression).names()):
            self.outcome_dependent.append(name)

    def refuse_unused(self) -> None:
        """Refuse a user's prior that no parameter asked for, which is likely a misspelling."""
        known = self._parameter_names
        if unused := [name for key, (name, _) in self._user_priors.items() if key not in known]:
            raise WorkbenchError(
                f"There is a prior for {listing(unused)}, but the model has no such parameter. "
                f"It takes priors for {listing(known.values(), 40)}."
            )


def _normalise_name(name: str) -> str:
    """A parameter's name without regard to spaces, or to the order within an interaction."""
    return ":".join(sorted("".join(name.split()).split(":")))

"""Read the outcome's conditional distribution from its PyMC distribution."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from workbench.backends.pymc.distribution.custom_family import (
    custom_family,
    distribution_parameters,
)
from workbench.backends.pymc.distribution.nested import inner_distributions
from workbench.backends.pymc.graph.op_types import CensoredRV, TruncatedRV, family, is_mixture
from workbench.backends.standalone import likelihoods
from workbench.backends.standalone.likelihoods import Constructor, Reader
from workbench.core.arrays import Floats
from workbench.distributions.conditional import Conditional

CLASS_FAMILIES = ("bernoulli", "categorical")


class DistributionReader:
    """Turns the values of a PyMC distribution's parameters into a ``Conditional``.

    Call it with the values of the graphs in ``parameters``, each points × its shape, and with the
    numbers of points and rows. ``read`` does the same, and holds no graph.
    """

    def __init__(self, distribution: Any, transform: str | None) -> None:
        self.parameters: list[Any] = []
        construct: Any
        if (name := family(distribution)) in CLASS_FAMILIES:
            self.parameters.append(distribution.owner.inputs[2])
            construct = partial(likelihoods.classes, name=name)
        elif transform == "log":
            construct = partial(likelihoods.exponentiated, base=self._read(distribution))
        else:
            construct = self._read(distribution)
        self.read: Reader = partial(likelihoods.read_distribution, construct=construct)

    def __call__(self, arrays: Sequence[Floats], shape: tuple[int, int]) -> Conditional:
        return self.read(arrays, shape)

    def _read(self, rv: Any) -> Constructor:
        """Add a distribution's parameters to those needed, and give its constructor."""
        op, inputs = rv.owner.op, rv.owner.inputs
        if is_mixture(op):
            components = [self._read(component) for component in inputs[2:]]
            return partial(likelihoods.mixture, components=components, weights=self._add(inputs[1]))
        if isinstance(op, CensoredRV | TruncatedRV):
            censored = isinstance(op, CensoredRV)
            base = self._read(*(inputs[:1] if censored else inner_distributions(rv)))
            lower = self._add(*inputs[-2:])
            return partial(likelihoods.bounded, base=base, lower=lower, censored=censored)
        parameters, name = distribution_parameters(rv), family(rv)
        first = self._add(*(x for x, _ in parameters))
        if name in likelihoods.FAMILIES:
            return partial(likelihoods.numbers, name=name, first=first)
        custom, axes = custom_family(rv), [own for _, own in parameters]
        return lambda get: custom(*(get(i, own) for i, own in enumerate(axes, first)))

    def _add(self, *parameters: Any) -> int:
        """Add some parameters to those needed, and give the position of the first."""
        self.parameters += parameters
        return len(self.parameters) - len(parameters)

"""Laplace's approximation to the evidence, and the two-part code length that follows from it."""

from dataclasses import dataclass

import numpy as np

from workbench.core.findings import Finding
from workbench.numerics.integration.log_integral import LogIntegral
from workbench.numerics.optimisation import Optimum

_TOLERANCE = 0.3  # A factor of 1.35 in a Bayes factor, which seldom changes its reading.
# The normalised second moments of the best lattice quantisers (Conway and Sloane, 1982).
_LATTICES = {0: 1.0, 1: 1 / 12, 2: 5 / (36 * 3**0.5), 3: 19 / (192 * 2 ** (1 / 3))}


@dataclass(frozen=True)
class CodeLength:
    """A two-part code's bits: for the parameters (``model``), and for the data given those."""

    model: float = np.nan
    data: float = np.nan


def laplace(best: Optimum) -> float:
    """The log evidence, by a normal approximation at the mode (Tierney and Kadane, 1986).

    It is log p(y, θ̂) + (d/2) log 2π − ½ log det H, with H the negative Hessian there.
    """
    return float(best.value + len(best.point) / 2 * np.log(2 * np.pi) + best.log_volume)


def check_laplace(approximation: LogIntegral, reference: LogIntegral) -> LogIntegral:
    """Add a finding to Laplace's approximation unless a reliable ``reference`` confirms it."""
    gap = approximation.value - reference.value
    if not reference.reliable:
        message = (
            "Laplace's approximation could not be checked, as the sampled estimate of the "
            "evidence is not reliable. Deal with the findings of that estimate first."
        )
        return approximation.with_findings(Finding("laplace-unchecked", "warning", message))
    if abs(gap) > _TOLERANCE:
        message = (
            f"Laplace's approximation is {abs(gap):.2f} too {'high' if gap > 0 else 'low'}, since "
            "the posterior is not normal on the unconstrained scale. Use the default estimate."
        )
        return approximation.with_findings(Finding("laplace-inaccurate", "warning", message))
    return approximation


def code_length(best: Optimum, log_likelihood: float, log_factor: float) -> CodeLength:
    """The length of the two-part message of Wallace and Freeman (1987), for MDL.

    θ̂ is stated to the precision that the Hessian H warrants. That costs m = −log p(θ̂) + ½ log det
    H + (d/2) log κ_d, taken as ½ log(1 + e^(2m)) so that it is never negative. The data cost −log
    p(y | θ̂) + d/2. ``log_factor`` normalises the prior.
    """
    dim = len(best.point)
    log_prior = best.value - log_likelihood + log_factor
    model = -log_prior - best.log_volume + _quantisation_cost(dim)
    model = np.logaddexp(0, 2 * model) / 2 if dim else model
    return CodeLength(float(model / np.log(2)), float((dim / 2 - log_likelihood) / np.log(2)))


def _quantisation_cost(dim: int) -> float:
    """(d/2) log κ_d, for the lattice constant κ_d. Past d = 3 it is Wallace's approximation."""
    if dim in _LATTICES:
        return float(dim / 2 * np.log(_LATTICES[dim]))
    return float(np.log(dim * np.pi) / 2 - dim / 2 * (1 + np.log(2 * np.pi)) - np.euler_gamma)

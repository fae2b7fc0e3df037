"""A rule's risk: exact from the classes' distribution functions, or else by simulation."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.core.arrays import Floats
from workbench.core.findings import Finding, Findings
from workbench.core.seeds import rng_for
from workbench.decision.bayes_rule.densities import ClassificationProblem
from workbench.decision.bayes_rule.regions import DecisionRegions, RuleFunction
from workbench.display.numbers import format_estimate
from workbench.numerics.sampling_error import effective_terms

_DRAWS = 100_000  # For each class. A ceiling on time, which gives a rate an sd of 0.0016 at most.
_FEW_DRAWS = 30  # The usual rule of thumb for trusting a standard error.


class SimulatedRisk(float):
    """A risk that was found by simulation. ``mcse`` is its Monte Carlo error."""

    mcse: float

    def __repr__(self) -> str:
        return format_estimate(float(self), self.mcse)


@dataclass(frozen=True, eq=False)
class RuleRisk:
    """A rule's risk, and the probability of each action given the class (classes × actions)."""

    risk: float
    rates: Floats
    mcse: float = 0.0
    findings: Findings = ()


def exact_risk(problem: ClassificationProblem, regions: DecisionRegions) -> RuleRisk:
    """The risk of a rule on the line, from each class's probability of each region."""
    rates = problem.masses(regions.cuts).T @ np.eye(len(problem.costs))[regions.actions]
    return RuleRisk(float(problem.priors @ (rates * problem.costs.T).sum(axis=1)), rates)


def simulate_risk(problem: ClassificationProblem, choose: RuleFunction, seed: int) -> RuleRisk:
    """The risk as the mean posterior expected loss over draws of each class.

    Every rule gets the same draws, so that differences between rules are precise.
    """
    rates, terms, variance = [], [], 0.0
    for density, prior in zip(problem.densities, problem.priors, strict=True):
        x = density.sample(_DRAWS, rng_for(seed, "class", density.label))
        logs = problem.log_joint(x)
        possible = logs.max(axis=1) > -np.inf
        actions = choose(x[possible]) if possible.any() else np.zeros(0, int)
        posterior = special.softmax(np.minimum(logs[possible], 1e4), axis=1)
        rates.append(np.bincount(actions, minlength=len(problem.costs)) / _DRAWS)
        if prior > 0:
            terms.append(prior / _DRAWS * (problem.costs[actions] * posterior).sum(axis=1))
            variance += _DRAWS * terms[-1].var(ddof=1)
    risk = SimulatedRisk(sum(part.sum() for part in terms))
    risk.mcse = math.sqrt(variance)
    return RuleRisk(risk, np.array(rates), risk.mcse, _rare_error_findings(terms))


def _rare_error_findings(terms: list[Floats]) -> Findings:
    """Warn where so few draws carry the risk that its Monte Carlo error is unreliable."""
    spread = np.concatenate([part - np.median(part) for part in terms])
    if not spread.any():
        return ()
    effective = float(effective_terms(np.abs(spread) / np.abs(spread).max()))
    if effective >= _FEW_DRAWS:
        return ()
    message = (
        f"Errors are so rare that about {effective:.0f} of {len(spread):,} draws carry the risk, "
        "so its mcse may be far too small. Reduce x to one statistic to get an exact risk."
    )
    return (Finding("rare-simulated-errors", "warning", message),)

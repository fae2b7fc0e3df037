"""One model's evidence by each method, with the work that the methods share done once."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.comparison.evidence.bayes_factors import Evidence, EvidenceScope
from workbench.comparison.evidence.density_wrappers import (
    MarginalDensity,
    NumericalGradient,
    PeriodicDensity,
    column_mask,
    ensure_gradient,
    sum_out_discrete,
)
from workbench.comparison.evidence.integration import Integrand
from workbench.comparison.evidence.laplace import CodeLength, check_laplace, code_length, laplace
from workbench.core.arguments import as_list, check_known, check_whole
from workbench.core.arrays import Floats, Rng
from workbench.core.density import LogDensity, PosteriorSample
from workbench.core.errors import WorkbenchError
from workbench.core.findings import attribute_to, gather
from workbench.core.model import Adapter, HasPrior, require
from workbench.core.seeds import derive_seed, rng_for
from workbench.numerics.integration.log_integral import LogIntegral
from workbench.numerics.optimisation import Optimum, check_dimension, find_mode

METHODS = ("auto", "bridge", "tempered", "laplace")
# Tempering takes some 300,000 gradients, so unasked it runs only up to these sizes.
_AFFORDABLE_ROWS, _AFFORDABLE_DIM = 3000, 60


class EvidenceEstimator:
    """The integral of a model's density over its prior's mass.

    ``shared`` names the variables whose improper prior all models share. Raises WorkbenchError if
    the evidence is not defined, or out of reach.
    """

    def __init__(
        self, model: HasPrior, sample: PosteriorSample, shared: Collection[str], seed: int
    ) -> None:
        density = model.density
        check_dimension(density.dim)
        self.seed, self.prior = seed, model.prior(sample.theta, shared, seed)
        self._has_effects = bool(density.structure.effects)
        self._views: list[PeriodicDensity | MarginalDensity] = []
        smooth: LogDensity = density
        if self.prior.periodic:
            columns = np.flatnonzero(column_mask(density, self.prior.periodic))
            self._views.append(smooth := PeriodicDensity(density, columns, sample.theta))
        self._cost_in_rows = max(density.rows, 1)
        if density.structure.discrete:
            summed = sum_out_discrete(density, smooth, self._project(sample.theta))
            self._views.append(smooth := summed)
            self._cost_in_rows *= len(summed.states)
        chains = self._project(sample.chains)
        if isinstance(
            smooth := ensure_gradient(smooth, self._project(sample.theta)), NumericalGradient
        ):
            self._cost_in_rows *= 20 * chains.shape[-1]  # Finite differences, in each coordinate.
        draw = None if self.prior.draw is None else self._draw_prior
        self._integrand = Integrand(smooth, chains, sample.findings, draw)

    def estimate(self, method: str) -> tuple[str, LogIntegral]:
        """The method that ``method`` comes to, and the log evidence by it."""
        if method == "laplace":
            return method, self.laplace
        method = self._automatic_method if method == "auto" else method
        integral = self.bridge if method == "bridge" else self._tempering
        return method, integral.multiply(self.prior.mass, -1)

    @cached_property
    def bridge(self) -> LogIntegral:
        """The bridge estimate over the density as it is written, whatever its prior's mass."""
        return self._integrand.bridge_estimate(rng_for(self.seed, "bridge"))

    @cached_property
    def laplace(self) -> LogIntegral:
        """Laplace's approximation, checked against the default estimate."""
        value = LogIntegral(laplace(self._mode), 0.0).multiply(self._integrand.label_factor)
        return check_laplace(value.multiply(self.prior.mass, -1), self.estimate("auto")[1])

    @property
    def code_length(self) -> CodeLength:
        """The same approximation, as the two parts of a description length."""
        best, factor = self._mode, self._integrand.label_factor.value - self.prior.mass.value
        log_likelihood = self._integrand.density.log_likelihood(best.point[None])[0]
        return code_length(best, log_likelihood, factor)

    @property
    def _automatic_method(self) -> str:
        """The bridge, unless it fails its checks and tempering can do better."""
        bridge, dim = self.bridge, self._integrand.chains.shape[-1]
        if bridge.reliable or self._cost_in_rows > _AFFORDABLE_ROWS or dim > _AFFORDABLE_DIM:
            return "bridge"
        missed_modes = any(finding.code == "other-modes" for finding in bridge.findings)
        found_more = missed_modes and self._tempering.value > bridge.value
        return "tempered" if self._tempering.reliable or found_more else "bridge"

    @cached_property
    def _tempering(self) -> LogIntegral:
        rng = rng_for(self.seed, "tempering")
        return self._integrand.smc_estimate(self.prior.mass, self.bridge, rng)

    @cached_property
    def _mode(self) -> Optimum:
        best = find_mode(self._integrand.density, self._integrand.draws)
        if best.problem:
            raise WorkbenchError(
                f"Laplace's approximation needs a smooth mode of the posterior, but {best.reason}. "
                f"{'A centred hierarchy has none. ' if self._has_effects else ''}"
                "Use the default estimate of the evidence."
            )
        return best

    def _project(self, theta: Floats) -> Floats:
        """Points in the integrand's coordinates: on one period, and without discrete latents."""
        for view in self._views:
            theta = view.project(theta)
        return theta

    def _draw_prior(self, count: int, rng: Rng) -> Floats:
        assert self.prior.draw is not None
        return self._project(self.prior.draw(count, rng))


@dataclass(frozen=True)
class EvidenceOptions:
    """What an evidence depends on, beside its model.

    Attributes:
        shared: The variables whose improper prior all the models share.
        seeds: The seed of each model's study.
        seed: The user's seed in their place, if any.
    """

    shared: tuple[str, ...]
    seeds: Mapping[str, int]
    seed: int | None

    def estimator(self, model: Adapter) -> EvidenceEstimator:
        """The model's estimator, which it keeps for later requests."""
        fit = require(model, HasPrior, "evidence")
        seed = (
            self.seeds[model.name] if self.seed is None else check_whole("seed", self.seed, -np.inf)
        )
        seed = derive_seed(seed, "evidence", model.name)
        key = ("evidence", self.shared, seed)
        return model.remember(key, lambda: EvidenceEstimator(fit, fit.sample, self.shared, seed))

    def evidence(self, model: Adapter, method: str = "auto") -> Evidence:
        """The model's evidence by one of ``METHODS``, as the user sees it."""
        estimator = self.estimator(model)
        method, integral = estimator.estimate(method)
        notes = require(model, HasPrior, "evidence").evidence_findings
        return Evidence(
            value=integral.value,
            mcse=integral.mcse,
            reliable=integral.reliable and all(note.code != "not-a-density" for note in notes),
            method=method,
            findings=attribute_to(model.name, gather(integral.findings, notes)),
            model_name=model.name,
            scope=EvidenceScope(model.outcome.side, estimator.prior.fingerprint),
        )


def check_shared(names: object, models: Collection[Adapter]) -> tuple[str, ...]:
    """The variables that are declared to have a shared improper prior, checked against models."""
    known = {name: None for m in models if isinstance(m, HasPrior) for name in m.density.parameters}
    check_known("free variable", given := as_list(names), known)
    return tuple(sorted(set(given)))

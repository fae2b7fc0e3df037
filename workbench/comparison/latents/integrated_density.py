"""A model's density with its rows' own latents integrated out (Vehtari and others, 2016).

Given its own latent, a row is explained so well that leaving it out can't be done by reweighting.
With the latent integrated out, the model is its marginalised twin, for which it can.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from threading import RLock
from typing import Any

import numpy as np

from workbench.comparison.latents.block_integrator import BlockIntegrator
from workbench.comparison.latents.blocks import RowLatents
from workbench.core.arrays import Floats, Ints, Rng
from workbench.core.density import DensityWithTerms
from workbench.core.errors import WorkbenchError
from workbench.core.seeds import rng_for
from workbench.distributions.conditional import Conditional, broadcast_parameters
from workbench.numerics.optimisation import coordinate_labels
from workbench.parallel.threads import block_slices

_REMEMBERED = 24  # Results by draws × rows: enough for the scores and predictions of ten folds.


class DensityWithoutLatents:
    """The ``WeightedDensity`` of the other parameters, with some ``latents`` integrated out.

    The latents' priors count as likelihood. Where rows share a latent, a row's pointwise
    log-likelihood is that given the others, which suits leaving one row out and nothing else.

    Attributes:
        integrated: The variables that are gone altogether.
        integrators: One for each kind of block. They need calibrating before use.
    """

    def __init__(self, base: DensityWithTerms, latents: RowLatents, draws: Floats) -> None:
        self._base, self.rows, self._filler = base, base.rows, draws[0]
        self.integrators = [BlockIntegrator(base, blocks, draws) for blocks in latents.blocks]
        self._kept = ~np.isin(np.arange(base.dim), latents.columns)
        place = np.concatenate([[0], np.cumsum(self._kept)]).tolist()
        spans = {n: slice(place[at.start], place[at.stop]) for n, at in base.parameters.items()}
        self.parameters = {name: at for name, at in spans.items() if at.stop > at.start}
        self.dim: int = place[-1]
        self.labels = list(compress(coordinate_labels(base), self._kept))
        self.integrated = tuple(name for name in spans if name not in self.parameters)
        kinds = ("discrete", "effects", "row_latents", "imputed")
        remaining: Any = {
            kind: tuple(x for x in getattr(base.structure, kind) if x in self.parameters)
            for kind in kinds
        }
        self.structure = replace(base.structure, **remaining)
        self._has_latents = np.isin(
            np.arange(self.rows), np.concatenate([x.rows.ravel() for x in latents.blocks])
        )
        self._priors = base.terms(draws[:1], base.prior_names).size
        self._taken = np.concatenate([x.positions.ravel() for x in latents.blocks])
        self._steps = 1e-3 * np.maximum(self.project(draws).std(axis=0), 1e-8)
        self._memory: dict[Any, Any] = {}
        self._lock = RLock()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_memory": {}, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_lock": RLock()}

    @property
    def cost(self) -> int:
        """About how many numbers are worked out to integrate at one point."""
        return self._base.dim * sum(x.evaluations for x in self.integrators)

    def project(self, theta: Floats) -> Floats:
        """The base density's points, without the latents."""
        return theta[..., self._kept]

    def log_prior(self, theta: Floats) -> Floats:
        """The log prior of the other parameters."""
        return self._other_terms(self._fill(theta), self._base.prior_names, 0)

    def log_likelihood(self, theta: Floats, weights: Floats | None = None) -> Floats:
        """The weighted log-likelihood, with the latents integrated out."""
        base, points = self._base, self._fill(theta)
        total = self._other_terms(points, base.side_names, self._priors)
        weights = np.ones(self.rows) if weights is None else weights
        if not self.structure.joint:
            rows = np.flatnonzero(~self._has_latents & (weights != 0))
            for span in block_slices(len(rows), len(theta)):
                total += base.pointwise(points, rows[span]) @ weights[rows[span]]
        for integrator in self.integrators:
            total += integrator.integrate(points, integrator.row_weights(weights)).value.sum(axis=1)
        return np.where(np.isnan(total), -np.inf, total)

    def log_density(self, theta: Floats, weights: Floats | None = None) -> Floats:
        """The unnormalised log posterior of the other parameters."""
        return self.log_prior(theta) + self.log_likelihood(theta, weights)

    @np.errstate(invalid="ignore")
    def gradients(self, theta: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """The gradients of the log prior and of the log-likelihood, by central differences."""
        moves = np.diag(self._steps)
        points = np.concatenate([x + move for move in (moves, -moves) for x in theta])

        def gradient(values: Floats) -> Floats:
            ahead, behind = values.reshape(2, *theta.shape)
            return np.asarray((ahead - behind) / (2 * self._steps))

        return gradient(self.log_prior(points)), gradient(self.log_likelihood(points, weights))

    def constrain(self, theta: Floats) -> dict[str, Floats]:
        """Each remaining variable on its own scale."""
        values = self._base.constrain(self._fill(theta))
        return {name: values[name] for name in self.parameters}

    def pointwise(self, theta: Floats, rows: Ints) -> Floats:
        """log p(yᵢ | θ), points × rows, given any other measurements of the row's latents."""
        own, logs = self._has_latents[rows], np.empty((len(theta), len(rows)))
        if not own.all():
            logs[:, ~own] = self._base.pointwise(self._fill(theta), rows[~own])
        if own.any():
            columns = self._has_latents.cumsum()[rows[own]] - 1
            logs[:, own] = self._remember(self._integrate_rows, theta)[0][:, columns]
        return logs

    def row_errors(self, theta: Floats) -> Floats:
        """A bound on the error of each row's integral, on average over the points."""
        errors = np.zeros(self.rows)
        errors[self._has_latents] = self._remember(self._integrate_rows, theta)[1]
        return errors

    def log_prior_masses(self, theta: Floats) -> Floats:
        """The log integral of each block's prior alone, points × blocks, which should be 0."""
        points = self._fill(theta)
        masses = (
            x.integrate(points, 0 * x.row_weights(), terms=x.blocks.positions < self._priors)
            for x in self.integrators
        )
        return np.hstack([x.value for x in masses])

    def dist(self, theta: Floats, rows: Ints) -> Conditional:
        """The outcome's distribution, with each row's latents drawn anew, without its outcome."""
        turns = self._remember(self._draw_latents, theta)
        if len(turns) == 1:
            return self._base.dist(turns[0], rows)
        turn_of = np.zeros(self.rows, int)
        for blocks in (x.blocks for x in self.integrators):
            turn_of[blocks.rows[blocks.rows >= 0]] = np.nonzero(blocks.rows >= 0)[1]
        # Rows that share a latent each need their own draws of it.
        stacked = self._base.dist(turns.reshape(-1, self._base.dim), rows)
        stacked = broadcast_parameters(stacked, (len(turns) * len(theta), len(rows)))
        point = turn_of[rows] * len(theta) + np.arange(len(theta))[:, None]
        return stacked.map_parameters(lambda p: p[point, np.arange(len(rows))])

    def simulate(self, point: Floats, rng: Rng) -> Floats:
        """Not offered: simulate from the model as it was written."""
        raise WorkbenchError("A model with its latents integrated out can't be simulated.")

    def with_outcomes(self, values: Floats) -> "DensityWithoutLatents":
        """Not offered: the grids were fitted to the observed outcomes."""
        raise WorkbenchError("A model with its latents integrated out can't take other outcomes.")

    def _fill(self, theta: Floats) -> Floats:
        """Points of the base density, whose latents have values that nothing depends on."""
        points = np.tile(self._filler, (len(theta), 1))
        points[:, self._kept] = theta
        return points

    def _other_terms(self, points: Floats, names: tuple[str, ...], offset: int) -> Floats:
        """The sum of some variables' terms that no block holds. ``offset`` is where they start."""
        terms = self._base.terms(points, names)
        return np.asarray(
            terms[:, ~np.isin(offset + np.arange(terms.shape[1]), self._taken)].sum(1)
        )

    def _remember[T](self, compute: Callable[[Floats], T], theta: Floats) -> T:
        """All rows are integrated at once, while callers ask for them a block at a time."""
        key = compute.__name__, len(theta), hash(theta.tobytes())
        with self._lock:
            result: T = self._memory.pop(key) if key in self._memory else compute(theta)
            self._memory[key] = result
            if len(self._memory) > _REMEMBERED:
                del self._memory[next(iter(self._memory))]
            return result

    @np.errstate(invalid="ignore")
    def _integrate_rows(self, theta: Floats) -> tuple[Floats, Floats]:
        """For the rows with latents, the pointwise log-likelihood and its mean error."""
        points, column_of = self._fill(theta), self._has_latents.cumsum() - 1
        logs, errors = np.empty((len(theta), column_of[-1] + 1)), np.empty(column_of[-1] + 1)
        for integrator in (x for x in self.integrators if x.blocks.rows.size):
            whole = integrator.integrate(points, integrator.row_weights())
            for turn, rows in enumerate(integrator.blocks.rows.T):
                value, error = whole.value, whole.error
                if not integrator.normalised:
                    rest = integrator.integrate(points, integrator.row_weights(without=turn))
                    value, error = value - rest.value, error + rest.error
                columns = column_of[rows[rows >= 0]]
                logs[:, columns], errors[columns] = value[:, rows >= 0], error.mean(0)[rows >= 0]
        return logs, errors

    def _draw_latents(self, theta: Floats) -> Floats:
        """Points of the base density: for each k, with latents that miss their block's kth row."""
        turns = max(1, *(x.blocks.rows.shape[1] for x in self.integrators))
        points, rng = np.stack([self._fill(theta)] * turns), rng_for(0, "row latents")
        for integrator in self.integrators:
            columns = np.hstack([integrator.blocks.continuous, integrator.blocks.discrete])
            for turn in range(integrator.blocks.rows.shape[1]):
                weights = integrator.row_weights(without=turn)
                points[turn][:, columns] = integrator.integrate(points[turn], weights, rng).draws
        return points

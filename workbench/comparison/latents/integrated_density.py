"""A model's density with its rows' own latents integrated out (Vehtari and others, 2016).

Given its own latent, a row is explained so well that leaving it out can't be done by reweighting.
With the latent integrated out, the model is its marginalised twin, for which it can.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from threading import RLock
from typing import Any

import numpy as np

from workbench.comparison.latents.blocks import Blocks, RowLatents
from workbench.core.arrays import Bools, Floats, Ints, Rng
from workbench.core.density import DensityWithTerms
from workbench.core.errors import WorkbenchError
from workbench.core.seeds import rng_for
from workbench.distributions.conditional import Conditional, broadcast_parameters
from workbench.numerics.adaptive_trapezoid import (
    MOST_DIMENSIONS,
    LogIntegrals,
    log_integrals,
    log_sum_exp,
)
from workbench.parallel.threads import block_slices, thread_map

_TRIAL_DRAWS = 8  # A budget of time: the finest grids have thousands of nodes.
# Judgements: errors that are small beside the Monte Carlo errors of a row's score and of the total.
_ROW_TOLERANCE, _TOTAL_TOLERANCE = 0.005, 0.02
_REMEMBERED = 24  # Results by draws × rows: enough for the scores and predictions of ten folds.
_CELLS = 2**19  # Points × dim that are evaluated at once: 4 MB.


class BlockIntegrator:
    """Integrates one kind of block, by a grid that was checked against a far finer one.

    Attributes:
        effort: That of ``log_integrals``.
        evaluations: About how often the density is evaluated for one point.
        normalised: Whether a block integrates to 1 without its row, as a prior alone does.
    """

    def __init__(self, density: DensityWithTerms, blocks: Blocks, draws: Floats) -> None:
        self._density, self.blocks, self.effort = density, blocks, 0
        values = draws[:: max(1, len(draws) // 200), blocks.continuous]
        self._start = np.median(values, axis=0)
        self._scale = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)
        self._count, self.evaluations, self.normalised = 0, 1, False
        self._trial = draws[np.linspace(0, len(draws) - 1, _TRIAL_DRAWS).astype(int)]
        self._try(self.row_weights())

    @property
    def finest_effort(self) -> int:
        """The largest effort that is affordable on a few draws."""
        dim = self.blocks.continuous.shape[1]
        return MOST_DIMENSIONS + 1 - dim if dim else 0

    def calibrate(self, spare_effort: int = 0) -> None:
        """Take the least effort that gives what the finest does, with the rows and without."""
        both = self.row_weights(), 0 * self.row_weights()
        self.effort = self.finest_effort
        exact = [self._try(weights) for weights in both]
        self.normalised = self.blocks.rows.shape[1] == 1 and np.allclose(exact[1], 0, atol=1e-4)
        for self.effort in range(self.finest_effort):  # noqa: B020
            cases = [*zip(both, exact, strict=True)][: 1 if self.normalised else 2]
            errors = np.array([self._try(weights) - value for weights, value in cases[::-1]])
            worst, total = (
                np.abs(errors).mean(axis=1).max(),
                np.abs(errors.mean(axis=1).sum(axis=1)).max(),
            )
            if worst < _ROW_TOLERANCE and total < _TOTAL_TOLERANCE:
                break
        else:
            self.effort = self.finest_effort
        self.effort = min(self.effort + spare_effort, self.finest_effort)
        self._try(both[0])

    def row_weights(self, weights: Floats | None = None, without: int | None = None) -> Floats:
        """The weights as blocks × rows. ``without`` sets those of one column to 0."""
        rows = self.blocks.rows
        kept = (rows >= 0) & (np.arange(rows.shape[1]) != without)
        return np.where(kept, 1.0 if weights is None else weights[rows], 0)

    def integrate(
        self, theta: Floats, weights: Floats, rng: Rng | None = None, terms: Bools | bool = True
    ) -> LogIntegrals:
        """Each block's integral at each of the base density's points.

        ``terms`` masks the blocks' other terms. With ``rng``, the latents are also drawn: the
        continuous ones, and then the discrete.
        """
        spans = block_slices(len(theta), self.evaluations * len(self.blocks.rows), 2 * _CELLS)
        rngs = rng.spawn(len(spans)) if rng else [None] * len(spans)
        mask = terms & (self.blocks.terms >= 0)
        parts = list(
            thread_map(
                lambda task: self._integrate(theta[task[0]], weights, mask, task[1]),
                zip(spans, rngs, strict=True),
            )
        )
        fields = zip(*((x.value, x.error, x.draws) for x in parts), strict=True)
        return LogIntegrals(*map(np.concatenate, fields))

    def _try(self, weights: Floats) -> Floats:
        """The integrals at a few draws. It counts the evaluations that they take."""
        self._count = 0
        value = self._integrate(self._trial, weights, self.blocks.terms >= 0, None).value
        self.evaluations = max(1, self._count // len(self._trial))
        return value

    @np.errstate(invalid="ignore")
    def _integrate(
        self, theta: Floats, weights: Floats, mask: Bools, rng: Rng | None
    ) -> LogIntegrals:
        blocks, states = self.blocks, len(self.blocks.states)
        log_f = partial(self._log_integrand, theta, weights, mask)
        shape = (len(theta) * states, *blocks.continuous.shape)
        start, scale = (np.broadcast_to(x, shape) for x in (self._start, self._scale))
        if shape[2]:
            found = log_integrals(log_f, start, scale, self.effort, rng)
        else:
            value = log_f(np.arange(shape[0]), start[:, None])[:, 0]
            found = LogIntegrals(value, np.zeros(value.shape), start)
        logs = found.value.reshape(len(theta), states, -1)
        value, draws = log_sum_exp(logs), np.empty((len(theta), 0))
        error = (np.exp(logs - value[:, None]) * found.error.reshape(logs.shape)).sum(axis=1)
        if rng:
            state = (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
            sets = states * np.arange(len(theta))[:, None] + state
            draws = np.dstack([found.draws[sets, np.arange(shape[1])], blocks.states[state]])
        return LogIntegrals(value, error, draws)

    def _log_integrand(
        self, theta: Floats, weights: Floats, mask: Bools, sets: Ints, values: Floats
    ) -> Floats:
        """The sum of each block's terms. A set is one point with one of the discrete states."""
        blocks, density, nodes = self.blocks, self._density, values.shape[1]
        point, state = np.divmod(np.repeat(sets, nodes), len(blocks.states))
        values = values.reshape(len(point), *values.shape[2:])
        self._count += len(point)
        total = np.zeros(values.shape[:2])
        for span in block_slices(len(point), density.dim, _CELLS):
            points = theta[point[span]]
            points[:, blocks.continuous] = values[span]
            points[:, blocks.discrete] = blocks.states[state[span], None]
            terms = density.terms(points, blocks.names)
            for positions, counted in zip(blocks.terms.T, mask.T, strict=True):
                total[span] += np.where(counted, terms.take(positions, axis=1), 0)
            if weights.any():
                rows = density.pointwise(points, blocks.rows.clip(0).ravel())
                rows = np.where(weights != 0, weights * rows.reshape(-1, *weights.shape), 0)
                total[span] += rows.sum(axis=2)
        total[~(total < np.inf)] = -np.inf
        return total.reshape(len(sets), nodes, -1)


class IntegratedDensity:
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
            for span in block_slices(len(rows), len(theta), _CELLS):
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

    def with_outcomes(self, values: Floats) -> "IntegratedDensity":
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

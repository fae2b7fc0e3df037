"""A ``Predictor`` that conditions a model's processes, if any, on their training values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.gaussian_processes.conditioning import ConditionedProcess
from workbench.backends.pymc.gaussian_processes.process import is_approximate
from workbench.backends.pymc.gaussian_processes.selector import ExtendedProcess, ProcessSelector
from workbench.backends.pymc.predict.predictor import Arguments, Predictor
from workbench.core.arrays import Floats, Ints
from workbench.core.density import PosteriorSample
from workbench.core.errors import WorkbenchError
from workbench.core.findings import Findings
from workbench.distributions.closed_form import Normal
from workbench.distributions.derived import Exponentiated
from workbench.parallel.graph_lock import GRAPH_LOCK
from workbench.predictive.blocks import Drawn, ModelComponent, ModelDraws

# A ceiling on time: each joint draw factorises a matrix of this order, in about 0.2 seconds.
MOST_JOINT_ROWS = 2000
_MOST_JOINT_VALUES = 2**26  # A budget of about 2 GB, in draws × rows, with the temporaries.
_FEWEST_ROWS = 256  # A judgement: so many rows cost more than the factorisation that they share.
_REMEMBERED_CELLS = 2**25  # A budget of 256 MB.
_CHECKED_ROWS = 50  # A ceiling on time.


class ProcessPredictor(Predictor):
    """``frame`` and ``by_place`` are as for ``ProcessSelector``, and the rest as for the base.

    Attributes:
        has_places: Whether ``by_place`` made a difference.
    """

    def __init__(
        self,
        density: ModelDensity,
        point: Floats,
        new_groups: frozenset[str],
        drawn: frozenset[str],
        arrays: Mapping[Any, str],
        frame: pd.DataFrame | None,
        by_place: bool = False,
    ) -> None:
        graph, found = density.graph, list[ExtendedProcess]()
        if is_approximate(graph):
            raise WorkbenchError(
                "pm.gp.MarginalApprox and pm.gp.MarginalKron can't predict here. Use "
                "pm.gp.Marginal, or pm.gp.HSGP where the rows are many."
            )
        names = {x: x.name for x in graph.inputs} | dict(arrays)
        self.selector = partial(
            ProcessSelector, processes=found, names=names, frame=frame, by_place=by_place
        )
        super().__init__(density, point, new_groups, drawn, arrays)
        needs, self._processes = self.requirements, list[ConditionedProcess]()
        self.has_places = any(x.positions is not None for x in found)
        with GRAPH_LOCK:
            varying = [*graph.values, *(x.value for x in needs.new_latents)]
            for extended in found:
                self._processes.append(ConditionedProcess(graph, extended, varying, self.fixed))
                varying = [*varying, *extended.outputs]
        if found and not needs.new_latents:
            self._check_training_block(graph.split(point[None]), found[0].positions)

    def component(
        self,
        name: str,
        sample: PosteriorSample,
        inputs: Mapping[str, Floats],
        index: pd.Index,
        seed: int,
        *more: Any,
        **options: Any,
    ) -> tuple[ModelComponent, Findings]:
        """Each row's marginal distribution, and a way to simulate all the rows together."""
        predict = partial(super().component, name, inputs=inputs, index=index)
        if not self._processes:
            return super().component(name, sample, inputs, index, seed, *more, **options)
        marginals = _Marginals(self._processes, len(index), seed)
        rows_alone, findings = predict(sample, seed=seed, supply=marginals)

        def evaluate(rows: Ints) -> ModelDraws:
            part = rows_alone.evaluate(rows)
            if not self._processes[-1].is_outcome:
                return part
            return replace(part, mean_variance=lambda: _mean_variance(part, marginals.share(rows)))

        def simulate_shared(draws: Ints, of: Drawn, seed: int) -> ModelComponent:
            _check_joint_size(name, len(draws), len(index))
            paths = _Paths(self._processes, len(index), seed)
            return predict(PosteriorSample(sample.theta[draws][None]), seed=seed, supply=paths)[0]

        parts = name, rows_alone.draws, evaluate, sample.r_eff
        return ModelComponent(*parts, ordered=True, simulate_shared=simulate_shared), findings

    def _check_training_block(self, values: list[Floats], positions: Ints | None) -> None:
        """Some training rows, given as new ones, must have the covariance that they had."""
        positions = np.arange(self._processes[0].size) if positions is None else positions
        rows = np.arange(min(len(positions), _CHECKED_ROWS))
        inputs = (np.moveaxis(x.values[rows], 0, x.axis) for x in self.requirements.inputs.values())
        new, old = self._processes[0].prior_covariance(values, [rows, *inputs])
        old = old[np.ix_(positions[rows], positions[rows])]
        if (np.abs(new - old) > 1e-4 * old.max()).any():  # Data may be in single precision.
            raise WorkbenchError(
                f"The covariance of {self._processes[0].name!r} can't be extended to new rows, as "
                "it comes out otherwise for the training rows. Build it from pm.gp.cov kernels."
            )


def or_by_place[T](
    by_index: Callable[[], T], by_place: Callable[[], T], predictor: Callable[[], ProcessPredictor]
) -> T:
    """Predict as usual, or else from each row's own inputs to a process that rows look up.

    The two agree at the training rows' places, and only the second reaches any others.
    ``predictor`` gives the second's.
    """
    try:
        return by_index()
    except WorkbenchError as first:
        try:
            has_places = predictor().has_places
        except WorkbenchError:
            has_places = False
        if not has_places:
            raise
        try:
            return by_place()
        except WorkbenchError as second:
            more = f" Nor can the rows be placed by the Gaussian process's inputs. {second}"
            message = str(first) + more * (str(second) != str(first))
            raise WorkbenchError(message, missing=second.missing) from None


class _Marginals:
    """Supplies the processes' results for each row by itself.

    Callers ask for a few rows at a time, and often again. Each factorisation should serve more, so
    rows are worked out in longer stretches, of which the latest are kept.
    """

    def __init__(self, processes: Sequence[ConditionedProcess], rows: int, seed: int) -> None:
        self._processes, self._rows, self._seed = processes, rows, seed
        self._length = max(_FEWEST_ROWS, *(x.size for x in processes))
        self._memory: dict[int, list[Floats]] = {}
        self._lock = Lock()

    def __call__(self, arguments: Arguments, rows: Ints) -> list[Floats]:
        self._arguments = arguments
        results = self._results(rows)
        return results[:-1] if self._processes[-1].is_outcome else results

    def share(self, rows: Ints) -> Floats:
        """The share of the outcome's variance, or squared scale, that is no noise: draws × rows."""
        return self._results(rows)[-1][..., 0]

    def _results(self, rows: Ints) -> list[Floats]:
        stretch_of, place = np.divmod(rows, self._length)
        stretches = np.unique(stretch_of).tolist()
        with self._lock:
            missing = sum(x not in self._memory for x in stretches)
            is_scattered = missing > 2 + len(rows) // self._length
            parts = [] if is_scattered else [self._stretch(x) for x in stretches]
        if is_scattered:
            return self._compute(rows)
        pieces = (
            [x[:, place[stretch_of == i]] for x in part]
            for i, part in zip(stretches, parts, strict=True)
        )
        order = stretch_of.argsort(kind="stable").argsort()
        return [np.concatenate(x, axis=1)[:, order] for x in zip(*pieces, strict=True)]

    def _stretch(self, number: int) -> list[Floats]:
        if number not in self._memory:
            start = number * self._length
            found = self._compute(np.arange(start, min(start + self._length, self._rows)))
            while len(self._memory) > max(1, _REMEMBERED_CELLS / sum(x.size for x in found)):
                del self._memory[next(iter(self._memory))]
            self._memory[number] = found
        return self._memory[number]

    def _compute(self, rows: Ints) -> list[Floats]:
        steps = (partial(x.marginals, seed=self._seed) for x in self._processes)
        return _in_turn(list(steps), *self._arguments(rows))


class _Paths:
    """Supplies the processes' results from one path through all the rows for each draw."""

    def __init__(self, processes: Sequence[ConditionedProcess], rows: int, seed: int) -> None:
        self._steps = [partial(x.joint, seed=seed) for x in processes]
        self._rows, self._paths, self._lock = rows, list[Floats](), Lock()

    def __call__(self, arguments: Arguments, rows: Ints) -> list[Floats]:
        with self._lock:
            self._paths = self._paths or _in_turn(self._steps, *arguments(np.arange(self._rows)))
        return [x[:, rows] for x in self._paths]


def _in_turn(
    steps: Sequence[Callable[..., list[Floats]]], varying: list[Floats], fixed: list[Floats]
) -> list[Floats]:
    """Each process's results. One may read those before it, as when a process sets the noise."""
    results: list[Floats] = []
    for step in steps:
        results += step([*varying, *results], fixed)
    return results


def _mean_variance(part: ModelDraws, share: Floats) -> Floats:
    """The variance of the outcome's mean that the process leaves, given each draw."""
    dist: Any = part.dist
    if isinstance(dist, Exponentiated) and isinstance(dist.dist, Normal):
        return np.asarray(dist.mean() ** 2 * np.expm1(share * dist.dist.variance()))
    return np.asarray(share * dist.variance())


def _check_joint_size(name: str, draws: int, rows: int) -> None:
    if rows > MOST_JOINT_ROWS or draws * rows > _MOST_JOINT_VALUES:
        raise WorkbenchError(
            f"The Gaussian process of {name!r} gives joint draws of up to {MOST_JOINT_ROWS:,} rows "
            f"and {_MOST_JOINT_VALUES:,} values, not {draws:,} draws of {rows:,} rows. Predict "
            "fewer rows or take fewer draws, or use pm.gp.HSGP."
        )

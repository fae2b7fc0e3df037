"""Run a rewritten graph at some steps, for many paths at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph import ancestors

from workbench.backends.pymc.graph.model_graph import ModelGraph, rng_inputs
from workbench.backends.pymc.graph.numpy_program import numpy_program
from workbench.backends.pymc.series.step_graph import Reads
from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing
from workbench.parallel.graph_lock import GRAPH_LOCK
from workbench.programs.points import BatchedRng
from workbench.programs.program import Program

# By stand-in, the values of inputs and processes: paths (or 1 for all) × steps × anything.
type StepValues = Mapping[Any, Floats]


class StepProgram:
    """Gives ``outputs``, which a ``StepSelector`` wrote, with the paths first."""

    def __init__(self, graph: ModelGraph, reads: Reads, outputs: Sequence[Any]) -> None:
        self._graph, self._steps, self._outputs = graph, reads.steps, outputs
        axes = {x.new: x.axis for x in reads.inputs.values()}
        axes |= {x.new: x.axis for x in reads.processes}
        above = set(ancestors(outputs))
        self._axes = {x: axis for x, axis in axes.items() if x in above}
        self._rngs = rng_inputs(outputs)
        self._programs: dict[tuple[bool, ...], Program] = {}

    def __call__(
        self, draws: list[Floats], steps: Ints, values: StepValues, rng: Any = None
    ) -> list[Floats]:
        """``draws`` are the model's parameters, split. ``rng`` is for graphs that draw."""
        varies = tuple(len(values[x]) > 1 for x in self._axes)
        given = [
            np.moveaxis(values[x], 1, axis + 1) if flag else np.moveaxis(values[x][0], 0, axis)
            for (x, axis), flag in zip(self._axes.items(), varies, strict=True)
        ]
        program, data = self._program(varies), self._graph.data_values.values()
        rngs = [BatchedRng(rng or np.random.default_rng(0), len(draws[0]))] * len(self._rngs)
        results = zip(program(*rngs, *draws, *given, steps, *data), program.batched, strict=True)
        return [x if batched else np.asarray(x)[None] for x, batched in results]

    def _program(self, varies: tuple[bool, ...]) -> Program:
        with GRAPH_LOCK:
            if varies not in self._programs:
                by_path = [*self._rngs, *self._graph.values]
                fixed = [self._steps, *self._graph.data_values]
                flags = [*[True] * len(by_path), *varies, *[False] * len(fixed)]
                inputs = [*by_path, *self._axes, *fixed]
                self._programs[varies] = numpy_program(inputs, self._outputs, flags)
            return self._programs[varies]


class IndexProgram:
    """Checks a graph's indexes, and gives the steps at which it reads each of its processes."""

    def __init__(self, graph: ModelGraph, reads: Reads) -> None:
        self._bounds = reads.bounds
        self._indexes = [StepProgram(graph, reads, [index]) for index, *_ in reads.bounds]
        self._steps = StepProgram(graph, reads, [read.steps for read in reads.processes])

    def __call__(self, draws: list[Floats], steps: Ints, inputs: StepValues) -> list[Ints]:
        for program, (_, size, names) in zip(self._indexes, self._bounds, strict=True):
            [codes] = program(draws, steps, inputs)
            if (odd := codes[(codes < 0) | (codes >= size)]).size:
                raise WorkbenchError(
                    f"{listing(names) or 'An index'} gives the index {odd[0]}, for which the model "
                    "has no value. A forecast is for the training groups, and only a series that "
                    "is picked by one index goes on past its end."
                )
        return [np.broadcast_to(x[0], len(steps)) for x in self._steps(draws, steps, inputs)]

"""Forward simulation of a model's prior, on the unconstrained scale."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pytensor
from pymc.distributions.shape_utils import change_dist_size
from pytensor import OpFromGraph
from pytensor.graph import graph_replace
from pytensor.scan.op import Scan

from workbench.backends.pymc.graph.model_graph import rng_inputs
from workbench.backends.pymc.graph.numpy_program import numpy_program
from workbench.backends.pymc.graph.op_types import operations_in
from workbench.backends.pymc.priors.audit import PriorAudit
from workbench.core.arrays import Bools, Floats, Rng
from workbench.parallel.graph_lock import GRAPH_LOCK

_EDGE = 700.0  # Stands for an infinite unconstrained value: exp overflows just past 709.
_BLOCK = 512  # Draws for each call. A judgement: few calls, and little waste for a few draws.


class PriorSimulator:
    """Draws the latents ``names``, which must include their own parents, from the prior."""

    def __init__(self, audit: PriorAudit, names: Collection[str]) -> None:
        self._graph, self._cut, self._ordered = audit.graph, audit.cut, audit.ordered
        self._names = [name for name in audit.graph.latents if name in names]
        with GRAPH_LOCK:
            self._samplers = {name: self._sampler(name) for name in self._names}
            self._round_trips = {name: self._round_trip(name) for name in self._names}

    @property
    def is_quick(self) -> bool:
        """Whether no latent has parents. One that has is drawn a point at a time."""
        return all(self._graph.is_data(self._graph.distributions[name]) for name in self._names)

    def __call__(self, count: int, rng: Rng) -> tuple[Floats, Bools]:
        """Points, and which of them the transforms reach. Other variables keep their start."""
        graph = self._graph
        theta, reached = np.tile(graph.start, (count, 1)), np.ones(count, bool)
        for name in self._names:
            own = self._samplers[name](theta, rng)
            if name in self._ordered:
                own = np.sort(own)[..., :: 1 if self._ordered[name] else -1]
            unconstrained, back = self._round_trips[name](own, theta)
            if name in self._cut:
                same = np.isclose(back, own, rtol=1e-6, atol=1e-9).reshape(count, -1).all(axis=1)
                reached &= same & ~np.isnan(unconstrained).reshape(count, -1).any(axis=1)
            # A draw can underflow to the edge of its range.
            unconstrained = np.nan_to_num(unconstrained, posinf=_EDGE, neginf=-_EDGE)
            theta[:, graph.parameters[name]] = unconstrained.reshape(count, -1)
        return theta, reached

    def _sampler(self, name: str) -> Callable[[Floats, Rng], Floats]:
        """Draws of one variable on its own scale, given the parents in theta."""
        graph, distribution = self._graph, self._graph.distributions[name]
        if graph.is_data(distribution):
            # A symbolic distribution can't take a size that is an input.
            block = self._program([], change_dist_size(distribution, _BLOCK, expand=True))
            return lambda theta, rng: np.concatenate(
                [block([], rng) for _ in range(0, len(theta), _BLOCK)]
            )[: len(theta)]
        run = self._program(graph.values, distribution)
        return lambda theta, rng: np.stack(
            [run(point, rng) for point in zip(*graph.split(theta), strict=True)]
        )

    def _program(self, inputs: list[Any], output: Any) -> Callable[[Any, Rng], Floats]:
        data, rngs = self._graph.data_values, rng_inputs([output])
        build = _interpret if _has_loop([output]) else numpy_program
        program = build([*inputs, *data, *rngs], [output])
        # A loop works on a copy of its generator, so each one is spawned afresh.
        return lambda values, rng: program(*values, *data.values(), *rng.spawn(len(rngs)))[0]

    def _round_trip(self, name: str) -> Callable[[Floats, Floats], list[Floats]]:
        """To the unconstrained scale and back, given the parents in theta."""
        graph, transform = self._graph, self._graph.transforms[name]
        if transform is None:
            return lambda own, theta: [own, own]
        inputs, value = graph.distributions[name].owner.inputs, graph.latents[name].type()
        unconstrained = transform.forward(value, *inputs)
        varying = [value, *graph.values]
        outputs = [unconstrained, transform.backward(unconstrained, *inputs)]
        program = numpy_program([*varying, *graph.data_values], outputs, batched=len(varying))
        return lambda own, theta: program(own, *graph.split(theta), *graph.data_values.values())


def _has_loop(graphs: list[Any]) -> bool:

    return any(
        isinstance(op, Scan) or (isinstance(op, OpFromGraph) and _has_loop(op.inner_outputs))
        for op in operations_in(graphs)
    )


def _interpret(arguments: list[Any], outputs: list[Any]) -> Any:
    """Run a loop in Python. Compiling it would take far longer than these few draws do."""
    copies = {x: x.type() for x in arguments}
    return pytensor.function(
        list(copies.values()),
        graph_replace(outputs, copies, strict=False),
        mode="FAST_COMPILE",
        on_unused_input="ignore",
        allow_input_downcast=True,
    )

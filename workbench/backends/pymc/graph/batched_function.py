"""Functions of a model's variables that are evaluated at many points at once."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from workbench.backends.pymc.graph.numpy_program import NumpyProgram
from workbench.backends.pymc.graph.templates import extract_template
from workbench.core.arrays import Floats
from workbench.parallel.graph_lock import GRAPH_LOCK
from workbench.parallel.threads import block_slices, thread_map

_CHUNKS_WORTH_A_COPY = 100  # A judgement: one copy of the data costs little beside so many passes.


class BatchedFunction:
    """Evaluates ``outputs`` at many points, in chunks that fit the processor's cache.

    Call it with the ``varying`` inputs, which have the points first, and then the ``fixed`` ones.
    ``data`` holds the values of the graph's other inputs. Each result has the points first, or an
    axis of length 1 there if it is the same at all of them.
    """

    def __init__(
        self,
        varying: Sequence[Any],
        fixed: Sequence[Any],
        outputs: Sequence[Any],
        data: Mapping[Any, Any],
    ) -> None:
        with GRAPH_LOCK:
            self.template, self.data = extract_template(varying, fixed, outputs, data)
        self._widths: dict[object, int] = {}

    def __call__(self, *arguments: Floats) -> list[Floats]:
        return self._run_in_chunks(self.template.values, arguments)

    def gradient(self, *arguments: Floats) -> list[Floats]:
        """The gradient of the first output, a scalar, in each varying input."""
        return self._run_in_chunks(self.template.gradient, arguments)

    def _run_in_chunks(self, program: NumpyProgram, arguments: Sequence[Floats]) -> list[Floats]:
        varying, fixed = arguments[: self.template.varying], arguments[self.template.varying :]
        points, data = len(varying[0]), self.data

        def run(span: slice, sizes: list[int] | None = None) -> list[Floats]:
            results = program(*(x[span] for x in varying), *fixed, *data, sizes=sizes)
            flagged = zip(results, program.batched, strict=True)
            return [x if batched else np.asarray(x)[None] for x, batched in flagged]

        key = (program, *(np.shape(x) for x in fixed))
        if key not in self._widths and points > 1:
            sizes = [1]
            run(slice(1), sizes)
            self._widths[key] = max(sizes)
        chunks = block_slices(points, self._widths.get(key, 1))
        if len(chunks) < 2:
            return run(slice(None))
        if len(chunks) > max(_CHUNKS_WORTH_A_COPY, points / 3):
            # A point or two at a time, a tall matrix multiplies far faster by columns.
            data = [np.asfortranarray(x) if _is_dense_matrix(x) else x for x in data]
        outputs: list[Floats] = []
        for span, results in zip(chunks, thread_map(run, chunks), strict=True):
            outputs = outputs or [
                np.empty((points, *x.shape[1:]), x.dtype) if batched else x
                for x, batched in zip(results, program.batched, strict=True)
            ]
            for whole, part in compress(zip(outputs, results, strict=True), program.batched):
                whole[span] = part
        return outputs


def _is_dense_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2

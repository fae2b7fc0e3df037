"""Functions of a model's variables that are evaluated at many points at once."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from workbench.backends.pymc.graph.templates import extract_template
from workbench.core.arrays import Floats
from workbench.parallel.graph_lock import GRAPH_LOCK
from workbench.programs.chunks import BoundProgram, bind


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

    def __call__(self, *arguments: Floats) -> list[Floats]:
        return self._values.at_each_point(*arguments, *self.data)

    def gradient(self, *arguments: Floats) -> list[Floats]:
        """The gradient of the first output, a scalar, in each varying input."""
        return self._gradient.at_each_point(*arguments, *self.data)

    def bind(self, *first: Floats) -> BoundProgram:
        """The function of the other arguments, for these values of the first ones."""
        program = self.template.values
        data = enumerate(self.data, len(program.inputs) - len(self.data))
        return bind(program, dict([*enumerate(first), *data]))

    @cached_property
    def _values(self) -> BoundProgram:
        return BoundProgram(self.template.values)

    @cached_property
    def _gradient(self) -> BoundProgram:
        return BoundProgram(self.template.gradient)

"""A program as JSON and arrays, over a closed set of steps, so that a file runs no code.

The names in ``STEPS``, and their functions' keywords, belong to the file format. Add to them, and
raise ``VERSION`` when you do, but never change what one means.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from workbench.core.state import Archive
from workbench.programs import draws, elementwise, linear_algebra, operations
from workbench.programs.chunks import BoundProgram
from workbench.programs.program import Program, call_program

VERSION = 1
_NAMES: dict[str, tuple[Any, str]] = {
    "numpy": (
        np,
        "abs add arccos arccosh arcsin arcsinh arctan arctan2 arctanh around bitwise_and "
        "bitwise_or bitwise_xor ceil cos cosh cumprod cumsum diagonal equal exp exp2 expm1 floor "
        "floor_divide greater greater_equal invert isinf isnan less less_equal log log10 log1p "
        "log2 maximum minimum mod multiply negative not_equal power reciprocal sign sin sinh sqrt "
        "square subtract tan tanh true_divide trunc",
    ),
    "special": (
        special,
        "betainc betaincinv erf erfc erfcinv erfcx erfinv gamma gammainc gammaincc gammaln i0 i0e "
        "i1 i1e ive j0 j1 jv kve ndtri_exp owens_t psi",
    ),
    "draws": (
        draws,
        "bernoulli by_numpy cauchy draw half_normal inverse_gamma multivariate_normal student_t",
    ),
    "elementwise": (
        elementwise,
        "cast clip fold log1mexp promote second sigmoid softplus squared switch trigamma",
    ),
    "linear_algebra": (linear_algebra, "solve_triangular"),
    "operations": (
        operations,
        "broadcast check check_points identity if_else index join make_vector matmul reduce_axes "
        "reshape shape shuffle_axes split update",
    ),
}
STEPS: dict[str, Any] = {
    f"{prefix}.{name}": getattr(module, name)
    for prefix, (module, names) in _NAMES.items()
    for name in names.split()
} | {"call_program": call_program, "AssertionError": AssertionError, "ValueError": ValueError}


class NotStorable(Exception):
    """Something can't be written as data. The message says what, as in "it has a loop"."""


@dataclass(frozen=True, eq=False)
class ProgramStore:
    """Writes programs and their values as JSON, and reads them back.

    Attributes:
        archive, group: Where the arrays go.
        steps: The only functions that may be named.
    """

    archive: Archive
    group: str
    steps: Mapping[str, Any]

    def encode(self, value: Any) -> Any:
        """Numbers, text and None as they are, sequences as lists, and the rest by kind."""
        match value:
            case np.ndarray() | np.generic() if value.dtype.kind in "biuf":
                return {"array": self._keep(np.asarray(value)), "shape": list(value.shape)}
            case None | int() | float() | str():
                return value
            case list() | tuple() | range():
                return list(map(self.encode, value))
            case slice():
                return {"slice": self.encode([value.start, value.stop, value.step])}
            case partial() if not value.args:
                # The keyword "quicker" is only another way to the same result.
                keywords = {k: self.encode(x) for k, x in value.keywords.items() if k != "quicker"}
                return self.encode(value.func) | {"with": keywords}
            case BoundProgram():
                return self.encode(value.program) | {"known": self.encode(value.known)}
            case Program():
                parts = value.inputs, [*value.constants.items()], value.instructions, value.outputs
                return {"program": self.encode([*parts, sorted(value.batched_slots)])}
        if id(value) not in self._names:
            raise NotStorable("it uses an operation that only PyTensor or your own code can do")
        return {"step": self._names[id(value)]}

    def decode(self, state: Any) -> Any:
        """The reverse of ``encode``, with tuples for all sequences."""
        match state:
            case list():
                return tuple(map(self.decode, state))
            case {"array": path, "shape": shape}:
                return self.archive.arrays[path].reshape(shape)
            case {"slice": ends}:
                return slice(*self.decode(ends))
            case {"step": name, "with": keywords}:
                return partial(self.steps[name], **{k: self.decode(x) for k, x in keywords.items()})
            case {"step": name}:
                return self.steps[name]
            case {"program": parts, "known": known}:
                return BoundProgram(self.decode({"program": parts}), self.decode(known))
            case {"program": parts}:
                inputs, constants, instructions, outputs, batched = self.decode(parts)
                return Program(inputs, dict(constants), instructions, outputs, frozenset(batched))
            case dict():
                raise ValueError("a program holds a value of no known kind")
        return state

    def _keep(self, values: Any) -> str:
        """An array's path. One that is already there, as the draws are, isn't written twice."""
        for path, old in self.archive.arrays.items():
            alike = (old.size, old.dtype) == (values.size, values.dtype)
            if alike and old.tobytes() == values.tobytes():
                return path
        return self.archive.add(self.group, f"array_{len(self.archive.arrays)}", values)

    @cached_property
    def _names(self) -> dict[int, str]:
        return {id(step): name for name, step in self.steps.items()}

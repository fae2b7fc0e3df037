"""The names under which a model's parameters are printed and asked for, and what they mean."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from workbench.core.errors import WorkbenchError, listing


class Element(NamedTuple):
    """One number of a posterior's variable, with its coordinates as text."""

    variable: str
    cell: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """Its row in ``fit.table``, such as ``coefficient[age]``."""
        return f"{self.variable}[{', '.join(self.cell)}]" if self.cell else self.variable


def list_elements(variable: str, axes: Iterable[Iterable[object]]) -> list[Element]:
    """A variable's elements, given each axis's labels. The last axis runs fastest."""
    return [Element(variable, cell) for cell in product(*(map(str, axis) for axis in axes))]


def array_elements(array: Any) -> list[Element]:
    """The elements of a DataArray whose first dimensions are chain and draw."""
    return list_elements(array.name, map(array.get_index, array.dims[2:]))


@dataclass(frozen=True)
class TermVariable:
    """One of the variables whose product is a term, such as ``x`` or ``bs(x, df=4)``.

    Attributes:
        inputs: The columns of the data that it reads.
        coding: What else its columns depend on, such as a factor's reference level.
        every_level: Whether it is a factor with a coefficient for each level.
        mean: Its first column's training mean, which shows if one model's data were rescaled.
    """

    label: str
    inputs: frozenset[str]
    coding: str = ""
    every_level: bool = False
    mean: float = field(default=0.0, compare=False)

    @property
    def is_plain(self) -> bool:
        """Whether it is a column of numbers as it stands."""
        return self.inputs == {self.label} and not (self.coding or self.every_level)


@dataclass(frozen=True)
class ModelTerm:
    """A term of a formula. Two are equal if they make the same columns for the same purpose.

    Attributes:
        variables: Those that it multiplies. The intercept has none.
        part: The linear predictor that it is in: "" for the main one, or such as "sigma".
        by: The columns that its coefficients vary by, if they do.
        elements: Its coefficients, or its sds and effects. An offset has none.
        scale: What these are measured in, where the model's ``scale`` says too little.
    """

    name: str = field(compare=False)
    variables: frozenset[TermVariable]
    part: str = ""
    by: frozenset[str] = frozenset()
    elements: Sequence[Element] = field(default=(), compare=False)
    scale: str = field(default="", compare=False)

    @cached_property
    def inputs(self) -> frozenset[str]:
        """The columns of the data that it reads."""
        return self.by.union(*(variable.inputs for variable in self.variables))


@dataclass(frozen=True, eq=False)
class ParameterNames:
    """What a fit prints, and how to find a name in its posterior.

    Attributes:
        shown: The parameters that a reader wants, in order, by the name that is printed.
        terms: Those of its formulas. None for a hand-written model.
        family, scale: A formula's likelihood, and the scale of its linear predictor, in words.
        dims: A variable's dimensions in the order of its labels, where the posterior's differs.
    """

    shown: Mapping[str, Element]
    terms: Sequence[ModelTerm] | None = None
    family: str = ""
    scale: str = ""
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @cached_property
    def term_of(self) -> dict[Element, ModelTerm]:
        """The term that each coefficient, sd or effect belongs to."""
        return {element: term for term in self.terms or () for element in term.elements}

    def find(self, posterior: Any, name: str) -> Any:
        """The draws of a variable, a printed name, a row of the table or a term, or else None."""
        if name in posterior.data_vars:
            return posterior[name]
        variable = self.shown[name].variable if name in self.shown else name.partition("[")[0]
        if variable and variable in posterior.attrs.get("too_large_to_keep", "").split(", "):
            raise WorkbenchError(
                f"{variable!r} is too large to keep in the posterior. Pass a function that works "
                "out the part that you need."
            )
        if name in self.shown:
            return self._select(posterior, self.shown[name])
        variables = [x for x in posterior.data_vars if name.startswith(f"{x}[")]
        elements = (x for v in variables for x in array_elements(self._ordered(posterior, v)))
        if found := [x for x in elements if x.label == name]:
            if len(found) > 1:
                raise WorkbenchError(f"{name!r} labels several elements. Pick one with a function.")
            return self._select(posterior, found[0])
        return self._select_term(posterior, name)

    def identify(self, posterior: Any, array: Any) -> list[Element | None]:
        """Which of the model's elements an array holds, along its dimensions in sorted order."""
        spare = sorted(set(array.dims) - {"chain", "draw"}, key=str)
        cells = product(*(map(str, array.get_index(dim)) for dim in spare))
        if "printed_name" in array.coords:
            return [self.shown[name] for name in array["printed_name"].values]
        dims = self._ordered(posterior, array.name).dims[2:] if array.name in posterior else None
        if dims is None or not set(dims) <= set(array.coords):
            return [None for _ in cells]
        fixed = {dim: str(array[dim].values) for dim in dims if dim not in spare}
        places = (fixed | dict(zip(spare, cell, strict=True)) for cell in cells)
        return [Element(array.name, tuple(at[dim] for dim in dims)) for at in places]

    def _ordered(self, posterior: Any, variable: str) -> Any:
        return posterior[variable].transpose("chain", "draw", *self.dims.get(variable, ()), ...)

    def _select(self, posterior: Any, element: Element) -> Any:
        array = self._ordered(posterior, element.variable)
        places = zip(array.dims[2:], element.cell, strict=True)
        return array.isel({dim: [*map(str, array.get_index(dim))].index(x) for dim, x in places})

    def _select_term(self, posterior: Any, name: str) -> Any:
        """A term's printed parameters, such as a factor's, which are then labelled by level."""
        import xarray as xr

        own = {x for term in self.terms or () if term.name == name for x in term.elements}
        if not (names := [printed for printed, x in self.shown.items() if x in own]):
            return None
        parts = [self._select(posterior, self.shown[x]).reset_coords(drop=True) for x in names]
        labels = [
            x[len(name) + 1 : -1].replace("][", ", ") if x.startswith(f"{name}[") else x
            for x in names
        ]
        joined = xr.concat(parts, "element")
        return joined.assign_coords(element=labels, printed_name=("element", names))


def suggest_names(name: str, models: Iterable[tuple[ParameterNames, Any]]) -> str:
    """A sentence with the known names that are most like one, given each model's posterior."""
    known: dict[str, None] = {}
    for names, posterior in models:
        known |= dict.fromkeys([*names.shown, *posterior.data_vars])
        if (variable := name.partition("[")[0]) in posterior.data_vars:
            known |= dict.fromkeys(x.label for x in array_elements(posterior[variable]))
    within = [x for x in known if name.casefold() in x.casefold()]
    if near := list(dict.fromkeys([*get_close_matches(name, known), *within])):
        return f"The nearest names are {listing(near)}."
    return f"The names are {listing(known, 12)}."

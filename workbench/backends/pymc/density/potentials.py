"""The rows of a likelihood that is written, in whole or in part, as Potentials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor.type import DenseTensorType

from workbench.backends.pymc.distribution.row_densities import generic_point
from workbench.backends.pymc.graph.model_graph import ModelGraph, rng_inputs
from workbench.core.arrays import Floats
from workbench.core.errors import listing
from workbench.core.findings import Finding, Findings


@dataclass(frozen=True, eq=False)
class PotentialRows:
    """A likelihood's rows, where Potentials have a term for each of some or all of them.

    Attributes:
        terms: The graph of the log-likelihood, one value for each row.
        sets: The same in parts, one for each set of variables that share their rows. The
            observed variable's is first.
        sizes: How many rows each set has.
        observed_alone: Whether the first set is an observed variable with no potential.
        guessed: A warning if it can't be told whether two sets are the same rows.
    """

    terms: Any
    sets: tuple[Any, ...]
    sizes: tuple[int, ...]
    observed_alone: bool
    guessed: Findings


def read_potential_rows(
    graph: ModelGraph, terms: dict[str, Any], frame_rows: int | None
) -> PotentialRows:
    """Lay out the ``terms`` of some variables, each a vector: add those of the same rows.

    The others follow one another, as censored rows follow the observed ones.
    """
    lengths = dict(zip(terms, map(len, graph.at(graph.start, *terms.values())), strict=True))
    sets: list[list[str]] = []
    guessed = []
    for name, length in lengths.items():
        for names in (x for x in sets if lengths[x[0]] == length):
            if frame_rows in (length, sum(lengths.values())):
                same: bool | None = frame_rows == length
            else:
                same = _have_same_rows(graph, {x: terms[x] for x in (names[0], name)}, length)
            if same:
                names.append(name)
                break
            if same is None:
                message = (
                    f"{names[0]!r} and {name!r} have {length:,} terms each, which are taken to be "
                    "different rows. If they are the same rows, cross-validation and BIC are "
                    "wrong. Say which by passing the data frame, or by giving both their dims."
                )
                guessed.append(Finding("potential-rows", "warning", message))
        else:
            sets.append([name])
    joined = [pt.add(*(terms[name] for name in names)) for names in sets]
    potentials = {x.name for x in graph.model.potentials}
    return PotentialRows(
        terms=pt.concatenate(joined),
        sets=tuple(joined),
        sizes=tuple(lengths[names[0]] for names in sets),
        observed_alone=potentials.isdisjoint(sets[0]),
        guessed=tuple(guessed),
    )


def _have_same_rows(graph: ModelGraph, terms: dict[str, Any], length: int) -> bool | None:
    """By their dims, or else by a column that both read. None where neither tells."""
    first, second = ((graph.model.named_vars_to_dims.get(name) or [None])[0] for name in terms)
    if first and second:
        return bool(first == second)
    a, b = ({x.tobytes() for x in columns_read(graph, term, length)} for term in terms.values())
    return True if a & b else None


def _arrays_read(graph: ModelGraph, variables: Sequence[Any]) -> list[Floats]:
    """The values of some graphs' arrays, at a point where the latents differ from one another."""
    arrays = (x for x in variables if isinstance(x.type, DenseTensorType) and x.ndim)
    return graph.at(generic_point(graph), *(x for x in arrays if not rng_inputs([x])))


def columns_read(graph: ModelGraph, term: Any, length: int) -> Iterator[Floats]:
    """Every column of so many numbers that a graph reads or works out, unless it is constant."""
    for array in _arrays_read(graph, list(ancestors([term]))):
        if len(array) == length and array.dtype != bool:
            columns = np.asarray(array, float).reshape(length, -1).T
            yield from (x for x in columns if np.isfinite(x).all() and np.ptp(x))


def broadcast_findings(graph: ModelGraph, potentials: Sequence[str]) -> Findings:
    """A warning of Potentials that have n × n terms, though no n × n data."""
    square = []
    for name in (x for x in potentials if graph.terms[x].ndim == 2):
        leaves = [x for x in ancestors([graph.terms[name]]) if x.owner is None]
        (rows, columns), *shapes = (
            x.shape for x in _arrays_read(graph, [graph.terms[name], *leaves])
        )
        if rows == columns > 1 and not any(shape.count(rows) > 1 for shape in shapes):
            square.append(name)
            length = rows
    if not square:
        return ()
    message = (
        f"The Potential {listing(square)} has {length:,} × {length:,} terms: a column of shape "
        f"({length}, 1) was broadcast against a vector, so every outcome is paired with every "
        "row's mean. The posterior is then wrong. Flatten the column, as in x[:, 0]."
    )
    return (Finding("broadcast-outcome", "warning", message),)

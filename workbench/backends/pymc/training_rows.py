"""Which rows of the user's data frame a model's rows are."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import ancestors

from workbench.backends.columns.inference import ModelColumn
from workbench.backends.columns.row_matching import MatchedRows, match_rows
from workbench.backends.pymc.density.likelihood import Likelihood
from workbench.backends.pymc.density.potential_outcome import potential_frame
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.core.arrays import Floats, Ints


def match_training_rows(likelihood: Likelihood, frame: pd.DataFrame) -> MatchedRows | None:
    """The frame's rows in the order of the model's, with those whose outcome is missing."""
    if likelihood.joint:
        return None
    outcome = outcome_column(likelihood)
    inputs = list(_data_columns(likelihood, len(outcome.values), frame))
    match = match_rows(outcome, inputs, frame)
    if match is None or match.ties is None or _are_interchangeable(likelihood, match.ties):
        return match
    return replace(match, positions=None, is_certain=False)


def training_rows(
    likelihood: Likelihood, frame: pd.DataFrame | None, match: MatchedRows | None
) -> pd.DataFrame | None:
    """The user's own row for each of the model's, or None unless they are known."""
    if frame is not None and likelihood.potential_rows:
        return potential_frame(likelihood, frame)
    if frame is None or match is None or match.positions is None:
        return None
    in_place = np.array_equal(match.positions, np.arange(len(frame)))
    return frame.copy(deep=False) if in_place else frame.iloc[match.positions]


def outcome_column(likelihood: Likelihood) -> ModelColumn:
    """The outcome's first column, on its original scale, with NaN where it is missing."""
    target, values = likelihood.targets[0], likelihood.values()
    values = np.asarray(values, float).reshape(len(values), -1)[:, 0]
    return ModelColumn(_with_gaps(values, target.kept, target.length), target.name)


def input_labels(graph: ModelGraph, name: str, width: int) -> list[list[Hashable]]:
    """For each column of an input, the names that a frame's column for it might have."""
    coordinates = graph.column_labels(name)
    labels = [[x] for x in coordinates] if len(coordinates) == width else [[]] * width
    own: list[Hashable] = [*dict.fromkeys([name, name.rpartition("::")[2]])]
    return [[*own, *labels[0]]] if width == 1 else labels


def labelled_columns(
    values: Floats, labels: list[list[Hashable]], frame: pd.DataFrame, is_code: bool = False
) -> Iterator[ModelColumn]:
    """The columns of an array with its rows first, each under a name that the frame has, if any."""
    known = {*frame.columns, *frame.index.names}
    for column, names in zip(values.reshape(len(values), -1).T, labels, strict=True):
        label = next((x for x in names if x in known), None)
        yield ModelColumn(np.asarray(column, float), label, is_code)


def _data_columns(likelihood: Likelihood, rows: int, frame: pd.DataFrame) -> Iterator[ModelColumn]:
    """Every column of the inputs, of the other observations, and of the built-in arrays."""
    graph = likelihood.graph
    arrays = [(x.name, graph.data_values[x]) for x in graph.inputs]
    for name in (x for x in graph.observed if x != likelihood.targets[0].y.name):
        values, missing = graph.data_values[graph.observed[name]], graph.missing.get(name)
        if missing and values.ndim == missing.is_observed.ndim == 1:
            seen = missing.is_observed
            name, values = missing.name, _with_gaps(values, np.flatnonzero(seen), len(seen))
        arrays.append((name, values))
    above = ancestors([x.distribution for x in likelihood.targets if x.distribution is not None])
    masks = [x.is_observed for x in graph.missing.values()]
    for x in (x for x in above if isinstance(x, pt.TensorConstant)):
        if not any(np.array_equal(x.data, own) for mask in masks for own in (mask, ~mask)):
            arrays.append(("", x.data))
    for name, values in sorted(arrays, key=lambda pair: np.size(pair[1])):
        if isinstance(values, np.ndarray) and values.shape[:1] == (rows,) and values.size:
            yield from labelled_columns(values, input_labels(graph, name, values[0].size), frame)


def _with_gaps(values: Floats, kept: Ints | None, length: int | None) -> Floats:
    if kept is None or length is None:
        return values
    whole = np.full(length, np.nan)
    whole[kept] = values
    return whole


def _are_interchangeable(likelihood: Likelihood, ties: Ints) -> bool:
    """Whether tied rows have the same likelihood at a random point, as a series' rows don't."""
    graph, kept = likelihood.graph, likelihood.targets[0].kept
    point = graph.start + np.random.default_rng(0).uniform(-0.1, 0.1, graph.dim)
    with suppress(Exception):  # The user's code need not work there.
        [terms] = graph.at(point, likelihood.terms)
        first = pd.Series(terms).groupby(ties if kept is None else ties[kept]).transform("first")
        return bool(np.isfinite(terms).all() and np.allclose(terms, first, 1e-9, 0))
    return False

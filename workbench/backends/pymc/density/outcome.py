"""A model's outcome, and the labels of its rows."""

import hashlib
from collections.abc import Hashable

import numpy as np
import pandas as pd
from pytensor.graph import ancestors

from workbench.backends.pymc.density.likelihood import Likelihood, Target
from workbench.backends.pymc.density.potential_outcome import potential_outcome
from workbench.backends.pymc.distribution.censoring import read_censoring
from workbench.backends.pymc.distribution.checks import dominating_measure
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.backends.pymc.graph.numpy_program import evaluate
from workbench.backends.pymc.graph.op_types import family
from workbench.core.arrays import Floats
from workbench.core.censoring import Censoring
from workbench.core.errors import WorkbenchError, listing
from workbench.core.outcome import Outcome


def observed_rows(
    likelihood: Likelihood, frame: pd.DataFrame | None, index: pd.Index
) -> pd.DataFrame | None:
    """The training rows that have an outcome: the user's, or else the model's own inputs."""
    if likelihood.joint:
        return frame  # None, unless its rows are those of a potential.
    if frame is None:
        rows = _row_count(likelihood)
        frame = pd.DataFrame(_input_columns(likelihood.graph, rows), range(rows))
    kept = likelihood.targets[0].kept
    return (frame if kept is None else frame.iloc[kept]).set_axis(index)


def read_outcome(
    likelihood: Likelihood, frame: pd.DataFrame | None, given: pd.DataFrame | None
) -> Outcome:
    """Describe a model's outcome. ``frame`` is what ``training_rows`` made of ``given``."""
    moved = False
    if given is not None and len(given) == _row_count(likelihood):
        moved = frame is None or not (frame.index.equals(given.index) and frame.equals(given))
    graph, targets, values = likelihood.graph, likelihood.targets, likelihood.values()
    for target in targets:
        _check_values(target, likelihood, frame)
    index, labelled = pd.RangeIndex(len(values)), False
    if len(targets) == 1 or not likelihood.joint:
        index, labelled = _row_labels(likelihood, frame)
    side = [graph.data_values[graph.observed[name]] for name in likelihood.others]
    if likelihood.potential_rows and likelihood.rows != len(values):
        return potential_outcome(likelihood, frame, _values_digest(side))
    return Outcome(
        name=" & ".join(target.name for target in targets),
        values=values,
        index=index,
        labelled=labelled,
        measure=tuple(dominating_measure(graph, target.y.name) for target in targets),
        classes=_class_labels(likelihood),
        side=_values_digest(side),
        reordered=moved and (frame is None or not likelihood.potential_rows),
        censoring=_censoring(likelihood, observed_rows(likelihood, frame, index)),
    )


def _row_count(likelihood: Likelihood) -> int:
    return next((x.length for x in likelihood.targets), None) or likelihood.rows


def _input_columns(graph: ModelGraph, rows: int) -> dict[str, Floats]:
    return {
        x.name: graph.data_values[x]
        for x in graph.inputs
        if np.shape(graph.data_values[x]) == (rows,)
    }


def _row_labels(likelihood: Likelihood, frame: pd.DataFrame | None) -> tuple[pd.Index, bool]:
    """The labels of the rows with an outcome, and whether they are more than positions."""
    model, target = likelihood.graph.model, likelihood.targets[0]
    if any(not np.array_equal(other.kept, target.kept) for other in likelihood.targets):  # type: ignore[arg-type]
        raise WorkbenchError(
            "The targets have missing values in different rows, so they can't be joined by row. "
            "Drop those rows, or name one target."
        )
    dims = model.named_vars_to_dims.get(target.name) or (None,)
    coordinates = model.coords.get(dims[0])
    index, labelled = pd.RangeIndex(_row_count(likelihood)), False
    if frame is not None:
        index, labelled = frame.index, True
    elif coordinates is not None and len(coordinates) == len(index):
        index, labelled = pd.Index(coordinates), True
    return (index if target.kept is None else index[target.kept]), labelled


def _censoring(likelihood: Likelihood, rows: pd.DataFrame | None) -> Censoring | None:
    """Which rows are censored, and how the columns of the observed ``rows`` tell that."""
    if likelihood.joint or len(likelihood.targets) > 1:
        return None
    graph, [target] = likelihood.graph, likelihood.targets
    if target.distribution is None:
        return None
    found = read_censoring(graph, target.distribution, graph.data_values[target.y])
    return found.of_outcome(likelihood.values(), rows)


def _class_labels(likelihood: Likelihood) -> tuple[Hashable, ...] | None:
    graph, labels, count = likelihood.graph, likelihood.declarations.classes, 0
    [distribution, *more] = [target.distribution for target in likelihood.targets] or [None]
    if distribution is not None and not more and likelihood.values().ndim < 2:
        if family(distribution) == "categorical":
            count = int(graph.at(graph.start, distribution.owner.inputs[2].shape[-1])[0])
        elif family(distribution) == "bernoulli":
            count = 2
    if labels is not None and len(labels) != count:
        has = f"has {count} classes" if count else "is not Bernoulli or Categorical"
        raise WorkbenchError(
            f"There are {len(labels)} labels in classes, but the outcome {has}. Give one label "
            "for each code 0, 1, …, in that order."
        )
    return labels or tuple(range(count)) or None


def _check_values(target: Target, likelihood: Likelihood, frame: pd.DataFrame | None) -> None:
    """Refuse an empty outcome, and a discrete one that was logged or cut from fractions."""
    graph = likelihood.graph
    y = graph.data_values[target.y]
    if np.size(y) == 0:
        raise WorkbenchError(f"The outcome {target.name!r} has no rows.")
    if target.y.dtype.startswith("float"):
        return
    if likelihood.declarations.transform:
        raise WorkbenchError(
            f"{target.name!r} is discrete, so it can't be the log of the outcome. "
            "Leave transform out."
        )
    # PyMC has already cut the values to integers, so look at where they came from.
    given = graph.model.rvs_to_values[graph.model[target.y.name]]
    sources = evaluate([x for x in ancestors([given]) if x in graph.data_values], graph.data_values)
    if frame is not None and np.any(y) and target.kept is None:
        in_frame = any(np.array_equal(column, y) for _, column in frame.items())
        floats = frame.select_dtypes("float").to_numpy(float, na_value=np.nan).T
        sources += [] if in_frame else list(floats)
    for source in (x for x in sources if np.shape(x) == np.shape(y)):
        if np.array_equal(np.trunc(source), y) and np.any(source != y):
            raise WorkbenchError(
                f"The outcome {target.name!r} has values such as "
                f"{listing(source[source != y], 3)}, which its discrete likelihood would cut to "
                "whole numbers. Round them yourself, or use a continuous likelihood."
            )


def _values_digest(arrays: list[Floats]) -> str:
    """A digest that is the same for the same values, in whatever variables and order."""
    if not arrays:
        return ""
    values = np.sort(np.concatenate([np.ravel(array) for array in arrays]).astype("float32"))
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]

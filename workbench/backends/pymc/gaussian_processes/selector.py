"""Rewrite a model's processes as graphs of new rows, beside the rest of its outcome."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.linalg import Cholesky
from pytensor.tensor.math import Dot

from workbench.backends.pymc.gaussian_processes.data_matrices import (
    constant_off_diagonal,
    equal_columns,
    find_formula,
)
from workbench.backends.pymc.gaussian_processes.pairs import PairSelector, core_op
from workbench.backends.pymc.gaussian_processes.process import (
    GaussianProcess,
    has_latent_process,
    latent_process,
)
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.backends.pymc.graph.row_selection import TrainingRows
from workbench.backends.pymc.predict.new_row_graph import NewRowSelector
from workbench.backends.pymc.predict.requirements import GroupIndex, Requirements, RowInput
from workbench.backends.pymc.training_rows import input_labels
from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing

_ANY_CODE = 2**31  # A covariance that only compares codes has no table for one to run past.
_SAME_PLACE = 1e-6  # Relative to an input's spread: the rounding of single precision.


@dataclass(frozen=True, eq=False)
class ExtendedProcess:
    """The graphs that relate a process on new rows to its training values.

    Attributes:
        positions: Where each training row lies among the values, if it is read by place.
        mean: New rows × outputs, perhaps broadcast.
        cross: The covariance, new rows × training values.
        variance: Each new row's, as a column.
        shared: The covariance between new rows, less any noise of the outcome.
        shared_variance: Its diagonal, as a column.
        outputs: What stands for the results, each new rows × outputs: a latent's values, or else
            the parameters of the outcome's normal or t distribution.
    """

    process: GaussianProcess
    positions: Ints | None
    mean: Any
    cross: Any
    variance: Any
    shared: Any
    shared_variance: Any
    outputs: list[Any]

    @property
    def is_outcome(self) -> bool:
        return len(self.outputs) > 1


class ProcessSelector(NewRowSelector):
    """Also takes new rows of processes, and lists those in ``processes``, parents first.

    ``frame`` has the training rows in the model's order, if they are known. With ``by_place``, a
    process that rows look up by an index is read from each row's own value of its inputs, so that
    new rows may lie elsewhere. The other arguments are a ``NewRowSelector``'s.
    """

    def __init__(
        self,
        graph: ModelGraph,
        rows: Any,
        needs: Requirements,
        *options: Any,
        processes: list[ExtendedProcess],
        names: Mapping[Any, str],
        frame: pd.DataFrame | None,
        by_place: bool = False,
    ) -> None:
        super().__init__(graph, rows, needs, *options)
        self.processes, self.names, self.frame, self.by_place = processes, names, frame, by_place
        self.positions: Ints | None = None
        self._declared: frozenset[str] = options[0] if options else frozenset()

    def take(self, variable: Any, axis: int = 0) -> Any:
        """Also of an outcome that is one vector, whose new rows are each a normal or a t."""
        for name, y in self.graph.observed.items():
            is_outcome = variable is self.graph.distributions[name] and y.ndim == 1
            if is_outcome and (process := GaussianProcess.of_distribution(name, y, variable)):
                *nu, mu, sigma = (x[:, 0] for x in self._extend(process, is_outcome=True))
                if nu:
                    return pm.StudentT.dist(nu[0], mu=mu, sigma=sigma)
                return pm.Normal.dist(mu, sigma)
        return super().take(variable, axis)

    def stops_at(self, variable: Any) -> bool:
        """Also stop at a Cholesky factor times innovations, whose rows can't be taken apart."""
        return super().stops_at(variable) or bool(latent_process(self.graph, variable, 0))

    def leaf(self, variable: Any, axis: int) -> Any:
        """A latent process's new values are left for the predictor to supply."""
        if process := latent_process(self.graph, variable, axis):
            [values] = self._extend(process, is_outcome=False)
            return values[:, 0] if variable.ndim == 1 else values.T if axis else values
        if axis and isinstance(core_op(variable), Dot):  # The rows are the innovations' own.
            factor, innovations = variable.owner.inputs
            return factor @ self.take(innovations, axis)
        if _has_factor(self.graph, variable) and not has_latent_process(self.graph, variable):
            raise WorkbenchError(
                "The model uses a Cholesky factor over its rows in a way that can't be extended to "
                "new rows, as pm.gp.LatentKron does. Use pm.gp.Latent or pm.gp.HSGP, or write "
                "cholesky(cov) @ z with a standard normal z."
            )
        taken, needs = super().leaf(variable, axis), self.requirements
        for latent in (x for x in needs.new_latents if x.value is taken):
            if not set(needs.supplied).isdisjoint(ancestors([latent.distribution])):
                raise WorkbenchError(
                    f"The prior of {latent.name!r} depends on a Gaussian process, so it can't be "
                    "drawn for new rows. Write it as the process plus a scale times a standard "
                    "normal, or add pm.gp.cov.WhiteNoise to the covariance."
                )
        return taken

    def look_up(self, table: Any, axis: int, index: Any) -> Any:
        """The rows of ``table[index]``, or with ``by_place`` of a process at the rows' inputs."""
        graph = self.graph
        if not (self.by_place and has_latent_process(graph, table)):
            return super().look_up(table, axis, index)
        positions, shape = graph.at(graph.start, index, table.shape)
        if positions.dtype == bool or len(np.unique(positions)) == len(positions) < shape[axis]:
            return super().look_up(table, axis, index)  # It only drops rows.
        return _PlaceSelector(self, positions, int(shape[axis])).take(table, axis)

    def row_input(self, name: str, values: Floats, labels: list[list[Hashable]]) -> Any:
        """An input of the new rows that the model itself doesn't have by row."""
        new = pt.tensor(name=name, shape=(None, *values.shape[1:]))
        return self.requirements.inputs.setdefault(name, RowInput(values, labels, 0, new)).new

    def column_input(self, label: Hashable, values: Floats) -> Any:
        """An input that is a column of the frame. A ``pm.Data`` of its name may hold a recoding."""
        for x in (x for x in self.graph.inputs if x.name == label):
            is_raw = np.array_equal(self.graph.data_values[x], values)
            return self.row_input(f"column {label}", values, [[label] * is_raw])
        return self.row_input(str(label), values, [[label]])

    def same_rows(self, size: int) -> tuple[Any, Any]:
        """Which new rows are the same as each of ``size`` training values, and as each other."""
        count = self.rows.shape[0]
        return pt.zeros((count, size)), pt.eye(count)

    def _extend(self, process: GaussianProcess, *, is_outcome: bool) -> list[Any]:
        graph, count, cov = self.graph, self.rows.shape[0], process.cov
        size = int(graph.at(graph.start, cov.shape)[0][0])
        training = TrainingRows(graph, pt.arange(size))

        def pairs(right: Any, same: Any, diagonal: bool = False) -> Any:
            return PairSelector(self, right, same, self._matrix_pairs, diagonal).take(cov)

        self._declare_groups(cov)
        mean, variance = self.take(process.mean), pairs(self, pt.ones((count, 1)), diagonal=True)
        to_training, to_each_other = self.same_rows(size)
        white = 0.0 if is_outcome else 1.0  # An outcome's white noise is no part of its mean.
        outputs = [
            pt.tensor(shape=(None, process.values.type.shape[1]))
            for _ in range(2 + (process.nu is not None) if is_outcome else 1)
        ]
        extended = ExtendedProcess(
            process,
            self.positions,
            mean,
            pairs(training, to_training),
            variance,
            pairs(self, white * to_each_other),
            pairs(self, pt.full((count, 1), white), diagonal=True),
            outputs,
        )
        self.processes.append(extended)
        self.requirements.supplied.extend(outputs)
        return outputs

    def _declare_groups(self, cov: Any) -> None:
        """Whole numbers that a covariance compares for equality are the codes of groups."""
        for test in (x for x in ancestors([cov]) if core_op(x) in (pt.eq, pt.neq) and x.ndim == 2):
            for codes in test.owner.inputs:
                while isinstance(core_op(codes), DimShuffle):
                    codes = codes.owner.inputs[0]
                is_column = codes in self.names and "int" in codes.dtype
                if is_column and (codes.ndim == 1 or codes.type.broadcastable == (False, True)):
                    self._declare_index(self.names[codes], self.take(codes).ravel())

    def _declare_index(self, name: str, codes: Any) -> None:
        if self.positions is None and all(x.names != (name,) for x in self.requirements.lookups):
            index = GroupIndex((name,), _ANY_CODE, name in self._declared, codes)
            self.requirements.lookups.append(index)

    def _matrix_pairs(self, pairs: PairSelector, variable: Any, axis: int) -> Any:
        """The pairs of a matrix of data: white noise, distances, or which rows share a group."""
        graph, frame = self.graph, self.frame
        if not (graph.is_data(variable) and variable.ndim == 2 and pairs.left is self):
            raise _unknown_covariance(graph, variable)
        matrix = np.moveaxis(graph.at(graph.start, variable)[0], axis, 0).astype(float)
        own, between = matrix.diagonal(), constant_off_diagonal(matrix)
        if between is not None and np.ptp(own) == 0:
            return between + (own[0] - between) * pairs.same
        if variable not in self.names or frame is None:
            raise _unknown_covariance(graph, variable)
        if between is not None:
            new = self.row_input(f"diagonal of {self.names[variable]}", own, [[]])
            return between + (new[:, None] - between) * pairs.same
        if (formula := find_formula(matrix, frame)) is None:
            raise _unknown_covariance(graph, variable)
        gaps = []
        for label, values in formula.columns.items():
            new = self.column_input(label, values)
            right = new if pairs.right is self else pt.constant(values)[pairs.right.rows]
            gaps.append(pt.sub(*pairs.outer(new, right)))
            if formula.compares_codes:
                self._declare_index(new.name, new)
        return formula.entry(gaps)


class _PlaceSelector(ProcessSelector):
    """Selects from a table of places, such as distinct inputs, by each new row's own inputs.

    ``positions`` has the place of each training row, among ``size`` places.
    """

    def __init__(self, rows: ProcessSelector, positions: Ints, size: int) -> None:
        visited, first = np.unique(positions, return_index=True)
        frame = None
        if rows.frame is not None and len(rows.frame) == len(positions) and len(visited) == size:
            frame = rows.frame.iloc[first]
        shared: Any = {"processes": rows.processes, "names": rows.names, "frame": frame}
        super().__init__(rows.graph, rows.rows, rows.requirements, **shared)
        self.positions = positions
        self._inputs: dict[Any, Floats] = {}

    def leaf(self, variable: Any, axis: int) -> Any:
        graph, name = self.graph, self.names.get(variable)
        if variable in graph.latent_names and not latent_process(graph, variable, axis):
            raise WorkbenchError(f"A new place has no value of {graph.latent_names[variable]!r}.")
        if name is None:
            return super().leaf(variable, axis)
        values = np.moveaxis(graph.at(graph.start, variable)[0], axis, 0)
        columns = values.reshape(len(values), -1).T
        if variable in graph.inputs:
            new = self.row_input(name, values, input_labels(graph, name, len(columns)))
        elif (values == values[0]).all():
            return super().leaf(variable, axis)
        else:  # An array has no name that the user knows, so each column is traced by itself.
            parts = [
                self._trace(x, f"place {name.split()[-1]}[{i}]") for i, x in enumerate(columns)
            ]
            new = pt.stack(parts, axis=1).reshape((-1, *values.shape[1:]))
        return pt.moveaxis(new, 0, axis)

    def look_up(self, table: Any, axis: int, index: Any) -> Any:
        return self.take_index(index, table, axis)

    def take_index(self, index: Any, table: Any, axis: int) -> Any:
        raise WorkbenchError("A new place has no index of its own.")

    def _trace(self, values: Floats, name: str) -> Any:
        labels = equal_columns(values, self.frame)
        return (
            self.column_input(labels[0], values)
            if len(labels) == 1
            else self.row_input(name, values, [[]])
        )

    def row_input(self, name: str, values: Floats, labels: list[list[Hashable]]) -> Any:
        new = super().row_input(name, values[self.positions].astype(float), labels)
        self._inputs[new] = values.reshape(len(values), -1).astype(float)
        return new

    def same_rows(self, size: int) -> tuple[Any, Any]:
        """Rows with the same inputs are in the same place, and share its white noise too."""
        old = np.hstack([np.empty((size, 0)), *self._inputs.values()])
        if len(np.unique(old, axis=0)) < size:
            raise WorkbenchError("The process's inputs don't tell its places apart.")
        new = pt.concatenate([x.reshape((x.shape[0], -1)) for x in self._inputs], axis=1)
        near = _SAME_PLACE * np.ptp(old, axis=0)
        to_old, to_new = (pt.all(pt.abs(new[:, None] - x) <= near, axis=2) for x in (old, new))
        return to_old, to_new


def _has_factor(graph: ModelGraph, variable: Any) -> bool:
    above = ancestors([variable], blockers=graph.latent_names)
    return any(isinstance(core_op(x), Cholesky) for x in above)


def _unknown_covariance(graph: ModelGraph, variable: Any) -> WorkbenchError:
    latents = [] if graph.is_data(variable) else graph.parents(variable)
    cause = "has a matrix over the training rows built in"
    if latents:
        cause = f"comes from {listing(latents)} by way of all the training rows together"
    return WorkbenchError(
        f"The covariance {cause}, so a new row has no place in it. Work it out inside the model, "
        "from inputs that have a value for each row, as in x = pm.Data('x', values) and "
        "abs(x[:, None] - x). Leave any precision matrix out."
    )

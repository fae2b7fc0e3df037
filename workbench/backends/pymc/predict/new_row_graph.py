"""Rewrite the outcome's distribution as a function of new rows' inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant, ancestors
from pytensor.sparse import SparseFromDense, SparseTensorType
from pytensor.tensor.subtensor import AdvancedSubtensor

from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.backends.pymc.graph.op_types import is_distribution
from workbench.backends.pymc.graph.row_axes import input_axes
from workbench.backends.pymc.graph.row_selection import RowSelector
from workbench.backends.pymc.predict.observed_inputs import ObservedInput, observed_inputs
from workbench.backends.pymc.predict.requirements import (
    GroupIndex,
    NewLatent,
    Requirements,
    RowInput,
)
from workbench.backends.pymc.training_rows import input_labels
from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing

_MOST_SPARSE_CELLS = 2**27  # A ceiling on memory: 1 GB when written out in full.


class NewRowSelector(RowSelector):
    """Rewrites graphs to read new rows, and collects in ``needs`` what they then read.

    Only the length of ``rows`` matters. ``new_groups`` names the indexes that may hold new groups.
    ``kept`` are the training rows with an outcome, where some have none. ``drawn`` names the
    observed predictors that some new rows lack. ``arrays`` names the built-in arrays that new rows
    can replace, as they do ``pm.Data``.
    """

    def __init__(
        self,
        graph: ModelGraph,
        rows: Any,
        needs: Requirements,
        new_groups: frozenset[str] = frozenset(),
        kept: Ints | None = None,
        lookup: GroupIndex | None = None,
        drawn: frozenset[str] = frozenset(),
        arrays: Mapping[Any, str] | None = None,
    ) -> None:
        super().__init__(graph, rows)
        self._arrays = arrays or {}
        self.requirements, self._new_groups, self._drawn = needs, new_groups, drawn
        self._kept, self._lookup, self._observed = kept, lookup, observed_inputs(graph)

    def stops_at(self, variable: Any) -> bool:
        """Also stop at an observed predictor, however PyMC pieces it together."""
        return variable in self._observed or super().stops_at(variable)

    def leaf(self, variable: Any, axis: int) -> Any:
        """What replaces a leaf on new rows: a new latent, a new input or a constant."""
        if variable in self.graph.latent_names:
            return self._new_latent(self.graph.latent_names[variable], variable, axis)
        if isinstance(variable.type, SparseTensorType):
            return self._sparse_input(variable, axis)
        if variable in self.graph.model.data_vars:
            return self._new_input(variable.name, self.graph.data_values[variable], variable, axis)
        if variable in self._observed:
            return self._observed_input(self._observed[variable], variable, axis)
        if variable in self._arrays:
            return self._new_input(self._arrays[variable], variable.data, variable, axis)
        named = data_names(self.graph, variable)
        if self.graph.is_data(variable) and not named:
            [values] = self.graph.at(self.graph.start, variable)
            if (values == values.take([0], axis)).all():
                self.requirements.constants.extend(values.take([0], axis).ravel().tolist())
                return pt.constant(values.take([0], axis)).repeat(self.rows.shape[0], axis)
        raise WorkbenchError(self._refusal_message(variable, named))

    def look_up(self, table: Any, axis: int, index: Any) -> Any:
        """The rows of ``table[index]``. A new group's are drawn from the population."""
        if self._selects_observed(index):
            return self.take(table, axis)
        if index.dtype == "bool":
            raise WorkbenchError("The model selects its rows by a mask. Select them before it.")
        lookup = self._read_index(index, table, axis, self._new_groups)
        seen = ~lookup.is_new(lookup.index)
        known = pt.switch(seen, lookup.index, 0) if lookup.allows_new else lookup.index
        old_groups = RowSelector(self.graph, known).take(table, axis)
        self.requirements.known_effects.append(old_groups)
        if not lookup.allows_new:
            return old_groups
        population = NewRowSelector(self.graph, self.rows, needs=self.requirements, lookup=lookup)
        along = [0 if i == axis else "x" for i in range(table.ndim)]
        return pt.switch(seen.dimshuffle(along), old_groups, population.take(table, axis))

    def take_index(self, index: Any, table: Any, axis: int) -> Any:
        """The new rows of one of several indexes into a table, with no new groups."""
        if declared := self._new_groups.intersection(self._names_in(index)):
            raise WorkbenchError(
                f"{listing(declared)} is one of several indexes into a table, so a new group has "
                "no single population. Give each pair of groups a code of its own."
            )
        return self._read_index(index, table, axis, frozenset()).index

    def _read_index(
        self, index: Any, table: Any, axis: int, new_groups: frozenset[str]
    ) -> GroupIndex:
        above = list(ancestors([index], blockers=self._observed))
        observed = [self._observed[x] for x in above if x in self._observed]
        [shape] = self.graph.at(self.graph.start, table.shape)
        taken = self.take(index)
        names = (
            *(x.name for x in self.graph.model.data_vars if x in above),
            *(x for x in map(self._arrays.get, above) if x in self.requirements.inputs),
            *map(self._input_name, observed),
        )
        lookup = GroupIndex(names, int(shape[axis]), not new_groups.isdisjoint(names), taken)
        # An index that is itself random, or looked up, is in range by construction.
        is_data = set(self.graph.values).isdisjoint(above)
        if is_data and not any(map(self._is_lookup, above)):
            self.requirements.lookups.append(lookup)
        elif lookup.allows_new and is_data:
            raise WorkbenchError(self._group_input_message(names))
        return lookup

    def _names_in(self, variable: Any) -> tuple[str, ...]:
        """The names of the ``pm.Data`` and the replaceable arrays that a graph reads."""
        arrays = (self._arrays[x] for x in ancestors([variable]) if x in self._arrays)
        return (*data_names(self.graph, variable), *arrays)

    def _is_lookup(self, variable: Any) -> bool:
        """Whether a variable is indexed by an input. Any other constant only drops rows."""
        if not (variable.owner and isinstance(variable.owner.op, AdvancedSubtensor)):
            return False
        index = variable.owner.inputs[1]
        return (
            not isinstance(index, Constant) or self._arrays.get(index) in self.requirements.inputs
        )

    def _selects_observed(self, index: Any) -> bool:
        """Whether an index only drops the rows whose outcome is missing."""
        if self._kept is None or not isinstance(index, Constant):
            return False
        positions = np.flatnonzero(index.data) if index.dtype == "bool" else index.data
        return bool(np.array_equal(positions, self._kept))

    def _new_input(
        self, name: str, values: Floats, like: Any, axis: int, observed: ObservedInput | None = None
    ) -> Any:
        if self._lookup is not None:
            raise WorkbenchError(self._group_input_message(self._lookup.names, name))
        fixed = [length if i != axis else None for i, length in enumerate(like.type.shape)]
        new = like.type.clone(shape=fixed, dtype=observed and "float64")(name=name)
        values = np.moveaxis(np.asarray(values), axis, 0)
        labels = input_labels(self.graph, name, values[0].size)
        found = self.requirements.inputs.setdefault(
            name, RowInput(values, labels, axis, new, observed, name in self._arrays.values())
        )
        if found.axis != axis:
            raise WorkbenchError(f"The model reads rows along two axes of {name!r}.")
        return found.new

    def _sparse_input(self, variable: Any, axis: int) -> Any:
        """A sparse design's rows are read, and checked, as a dense one's are."""
        if variable in self._arrays:
            name, values = self._arrays[variable], variable.data
        elif variable in self.graph.model.data_vars:
            name, values = variable.name, self.graph.data_values[variable]
        else:
            raise WorkbenchError(self._refusal_message(variable, data_names(self.graph, variable)))
        if np.prod(values.shape) > _MOST_SPARSE_CELLS:
            raise WorkbenchError(
                f"The sparse input {name!r} has more than {_MOST_SPARSE_CELLS:,} cells, "
                "too many to predict from. Pick effects by an index held in pm.Data."
            )
        new = self._new_input(name, values.toarray(), pt.dmatrix(), axis)
        return SparseFromDense(variable.format)(new)

    def _input_name(self, observed: ObservedInput) -> str:
        """An observed predictor goes by the name of the ``pm.Data`` that it observes, if any."""
        names = () if observed.given is None else data_names(self.graph, observed.given)
        return names[0] if names else observed.name

    def _observed_input(self, observed: ObservedInput, variable: Any, axis: int) -> Any:
        """The new rows' values of an observed predictor, or draws of it where they have none."""
        name, data = self._input_name(observed), self.graph.model.data_vars
        if name != observed.name and not np.array_equal(
            self.graph.data_values[next(x for x in data if x.name == name)], observed.values
        ):
            return self.take(observed.given, axis)
        new = self._new_input(name, observed.values, variable, axis, observed)
        if name in self._drawn:
            rv = observed.distribution
            if rv.owner.op.ndim_supp or input_axes(rv.owner.op, rv.owner, axis) is None:
                raise WorkbenchError(
                    f"The input {name!r} is missing in some rows, and its values depend on one "
                    "another, so they can't be drawn one by one. Fill them in, or leave those "
                    "rows out.",
                    missing=[name],
                )
            new = pt.switch(pt.isnan(new), self._draw(name, rv, axis, observed.values), new)
        return new.astype(variable.dtype)

    def _new_latent(self, name: str, variable: Any, axis: int) -> Any:
        rv = self.graph.distributions[name]
        if name in self.graph.sums_of_trees and axis == rv.ndim - 1:
            x = rv.owner.op.dist_params(rv.owner)[0]
            return self.graph.sums_of_trees[name](variable, self.take(x, x.ndim - 2))
        random, transform = is_distribution(rv.owner.op), self.graph.transforms[name]
        tied = axis >= rv.ndim - (getattr(transform, "ndim_supp", None) or 0)
        if not random or tied or input_axes(rv.owner.op, rv.owner, axis) is None:
            raise WorkbenchError(
                f"The values of {name!r} aren't independent draws from a population, so there is "
                f"none for a new {'group' if self._lookup else 'row'}. Give it independent "
                "priors, such as Normal(0, tau), or predict only what was in the training data. "
                "For the next steps of a series, call forecast(steps)."
            )
        return self._draw(name, rv, axis, *self.graph.at(self.graph.start, variable))

    def _draw(self, name: str, rv: Any, axis: int, like: Floats) -> Any:
        distribution = self.take(rv, axis)
        value = distribution.type(name=name)
        shape = (*like.shape[:axis], 1, *like.shape[axis + 1 :])
        self.requirements.new_latents.append(
            NewLatent(name, axis, shape, value.dtype, self._lookup, distribution, value)
        )
        return value

    def _group_input_message(self, names: tuple[str, ...], data: str = "another input") -> str:
        return (
            f"A new group of {listing(names)} would need its own value of {data!r}. Give that "
            "input for each row, not for each group."
        )

    def _refusal_message(self, variable: Any, named: tuple[str, ...]) -> str:
        if self._lookup is not None:
            return (
                f"The groups of {listing(self._lookup.names)} don't share one prior, so a new "
                "group has no population to be drawn from. If they differ by an input, give that "
                "input for each row, not for each group."
            )
        if self.graph.is_data(variable) and not named and self._arrays:
            return (
                "The model works values out across the training rows, as a cumulative sum or a lag "
                "does, so a new row has none. Add them to the frame as a column before wb.fit."
            )
        if self.graph.is_data(variable) and not named:
            return (
                "The model has an array of training values built into it, which new rows can't "
                "replace. Wrap each input in pm.Data, as in x = pm.Data('x', values), or give "
                "wb.fit a function that builds the model from a data frame."
            )
        latents = self.graph.parents(variable)
        if named:
            return (
                f"A row's prediction depends on other rows of {listing(named)}, as in a cumulative "
                "sum, a lag or a Gaussian process. Work such columns out before the model, and "
                "pass them in as pm.Data."
            )
        return (
            f"The model lays the values of {listing(latents)} out over the training rows, by "
            "position or as a series, so a new row has none. Pick them by an index held in pm.Data."
            " For the next steps of a series, call forecast(steps)."
        )


def data_names(graph: ModelGraph, variable: Any) -> tuple[str, ...]:
    """The names of the ``pm.Data`` that a graph reads."""
    above = set(ancestors([variable]))
    return tuple(x.name for x in graph.model.data_vars if x in above)

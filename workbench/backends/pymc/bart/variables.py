"""A model's BART variables: their inputs, their draws' trees, and their values on new rows."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op

from workbench.backends.pymc.bart.forest import Forest
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.backends.pymc.graph.numpy_rules import numpy_rule
from workbench.backends.pymc.graph.op_types import family
from workbench.core.arrays import Floats
from workbench.core.density import PosteriorSample
from workbench.core.errors import WorkbenchError
from workbench.core.state import Archive, State, escape_name
from workbench.programs.points import Flags, Step

_MOST_ELEMENTS = 64  # A judgement: plenty to tell two draws apart, or to take a median of.


@dataclass(frozen=True, eq=False)
class ForestSample(PosteriorSample):
    """Draws that come with the trees of each BART variable, whose sums theta holds."""

    forests: Mapping[str, Forest] = field(default_factory=dict)


def bart_variables(graph: ModelGraph) -> dict[str, Any]:
    """The distribution of each BART variable, by name."""
    found = {name: graph.distributions[name] for name in graph.latents}
    return {name: rv for name, rv in found.items() if family(rv) == "BART"}


def training_data(graph: ModelGraph, rv: Any) -> tuple[Floats, Floats]:
    """The X and Y that a BART variable was given."""
    x, y = graph.at(graph.start, *rv.owner.op.dist_params(rv.owner)[:2])
    return np.array(x.reshape(x.shape[-2:]), float), np.array(y, float).ravel()


def bart_settings(graph: ModelGraph) -> list[Any]:
    """All that decides the trees, and that the model's density doesn't show."""
    options = ("m", "alpha", "beta", "response", "split_prior", "split_rules")
    return [
        [*training_data(graph, rv), *(getattr(rv.owner.op, name) for name in options)]
        for rv in bart_variables(graph).values()
    ]


def sums_of_trees(graph: ModelGraph, sample: PosteriorSample) -> dict[str, Callable[..., Any]]:
    """Each BART variable as a function of X, once its trees are shown to give its draws."""
    if not isinstance(sample, ForestSample):
        return dict.fromkeys(bart_variables(graph), _refuse_without_trees)
    found: dict[str, Callable[..., Any]] = {}
    for name, rv in bart_variables(graph).items():
        forest, (x, _) = sample.forests[name], training_data(graph, rv)
        draws = sample.theta[:, graph.parameters[name]].reshape(len(sample.theta), -1, len(x))
        rows = spaced(len(x))
        if forest.column.max() >= x.shape[1] or not np.allclose(
            forest.predict(x[rows]), draws[..., rows]
        ):
            raise WorkbenchError(f"The saved trees of {name!r} were grown on other inputs.")
        found[name] = SumOfTrees(forest, draws)
    return found


def _refuse_without_trees(fitted: Any, x: Any) -> Any:
    raise WorkbenchError(
        "Its draws came without their trees, which new rows need. Let wb.fit sample it, with no "
        "posterior=."
    )


class SumOfTrees:
    """A BART variable on new rows, from its values on the training rows and the new rows' X.

    Those values say which draw's trees are meant, however the draws were thinned or reordered.
    """

    def __init__(self, forest: Forest, draws: Floats) -> None:
        marks = _marks(draws)
        self._forest, self._order = forest, np.argsort(marks)
        self._edges = (marks[self._order[1:]] + marks[self._order[:-1]]) / 2

    def __call__(self, fitted: Any, x: Any) -> Any:
        """As a graph."""
        return _SumOfTreesOp(self)(fitted, x)

    def predict(self, fitted: Floats, x: Floats) -> Floats:
        """Under each of some draws, which lie along the first axis of ``fitted``."""
        draws = self._order[np.searchsorted(self._edges, _marks(fitted))]
        sums = self._forest.predict(x.reshape(x.shape[-2:]))
        return sums[draws].reshape(*fitted.shape[:-1], -1)


class _SumOfTreesOp(Op):  # type: ignore[misc]
    def __init__(self, trees: SumOfTrees) -> None:
        self.trees = weakref.proxy(trees)  # The cache of templates outlives the fit.

    def make_node(self, fitted: Any, x: Any) -> Apply:
        return Apply(self, [fitted, x], [pt.tensor(shape=(*fitted.type.shape[:-1], None))])

    def perform(self, node: Apply, inputs: list[Floats], outputs: list[list[Any]]) -> None:
        outputs[0][0] = self.trees.predict(inputs[0][None], inputs[1])[0]


@numpy_rule.register(_SumOfTreesOp)
def _all_draws_at_once(op: Any, node: Any, batched: Flags) -> Step | None:
    is_usual = list(batched) == [True, False]
    return (lambda fitted, x: op.trees.predict(fitted, x)) if is_usual else None


def _marks(draws: Floats) -> Floats:
    """A number for each draw, which two draws share only if they have the same trees."""
    flat = draws.reshape(len(draws), -1)
    some = flat[:, spaced(flat.shape[1])]
    return np.asarray(some @ np.random.default_rng(0).normal(size=some.shape[1]))


def spaced(length: int) -> slice:
    """Some evenly spaced elements of a variable, which stand for all of them."""
    return slice(None, None, -(-length // _MOST_ELEMENTS))


def forests_state(sample: PosteriorSample, archive: Archive, group: str) -> State:
    """Where a file keeps the arrays of each forest, if the draws have any."""
    if not isinstance(sample, ForestSample):
        return {}

    def store(name: str, forest: Forest) -> dict[str, str]:
        folder = f"{group}/trees/{escape_name(name)}"
        return {
            x.name: archive.add(folder, x.name, getattr(forest, x.name)) for x in fields(forest)
        }

    return {"trees": {name: store(name, forest) for name, forest in sample.forests.items()}}


def with_forests(sample: PosteriorSample, state: State, archive: Archive) -> PosteriorSample:
    """The reverse of ``forests_state``."""
    forests = {
        name: Forest(**{key: archive.arrays[path] for key, path in paths.items()})
        for name, paths in state.get("trees", {}).items()
    }
    parts = sample.chains, sample.findings, sample.r_eff
    return ForestSample(*parts, forests=forests) if forests else sample

"""How PyMC's models and graphs are pickled within a result."""

from multiprocessing.managers import ListProxy
from typing import Any

from pymc.distributions import custom
from pytensor.graph import Apply
from pytensor.graph.traversal import toposort

from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.parallel.pickling import reduce_part, without_caches

# A worker builds these again from the model. A predictive holds their variables, so here they stay.
reduce_part.register(ModelGraph, without_caches)
reduce_part.register(ModelDensity, without_caches)


@reduce_part.register(Apply)
def _ancestors_first(node: Any, seen: set[Any]) -> Any:
    """Pickle recurses through a node's inputs, and a long graph would overflow its stack."""
    if seen.issuperset(node.outputs):
        return NotImplemented
    earlier = list(toposort(node.inputs, blockers=seen))
    seen.update(x for own in (*earlier, node) for x in own.outputs)
    return _create, (type(node), earlier), node.__getstate__()


def _create(kind: type, earlier: Any) -> Any:
    return object.__new__(kind)


@reduce_part.register(custom.CustomDistRV)
@reduce_part.register(custom.CustomSymbolicDistRV)
def _with_rules(op: Any, seen: set[Any]) -> Any:
    """PyMC keeps a ``CustomDist``'s functions in tables of its own, which another process lacks."""
    kind, tables = type(op), (x for x in vars(custom).values() if hasattr(x, "dispatch"))
    rules = {table: table.registry[kind] for table in tables if kind in table.registry}
    return _register, (kind, rules), op.__getstate__()


def _register(kind: type, rules: dict[Any, Any]) -> Any:
    for table, rule in rules.items():
        if kind not in table.registry:
            table.register(kind, rule)
    return object.__new__(kind)


@reduce_part.register(ListProxy)
def _as_list(proxy: Any, seen: set[Any]) -> Any:
    """pymc-bart keeps a list in a process of its own, which ends when this one does."""
    return list, (proxy[:],)

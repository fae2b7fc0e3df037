"""Walk and edit the distributions inside a censored, truncated or mixed one."""

from collections.abc import Iterator, Mapping
from typing import Any

from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pytensor.tensor.type import TensorType

from workbench.backends.pymc.graph.op_types import CensoredRV, TruncatedRV, is_mixture
from workbench.backends.pymc.graph.row_selection import resize_distribution


def inner_distributions(rv: Any) -> list[Any]:
    """The components of a mixture, or what a distribution censors or truncates."""
    op, inputs = rv.owner.op, rv.owner.inputs
    if isinstance(op, TruncatedRV):
        base = op.base_rv_op
        kinds = [x.type for x in getattr(base, "inner_inputs", ())]
        dummies = [kind() for kind in kinds] or inputs[:-2]
        model = base.make_node(*dummies).default_output()
        return [resize_distribution(model, inputs[:-2], list(rv.type.shape))]
    return list(inputs[2:] if is_mixture(op) else inputs[:1] if isinstance(op, CensoredRV) else ())


def all_distributions(rv: Any) -> Iterator[Any]:
    """A distribution, and those at any depth inside it."""
    yield rv
    for inner in inner_distributions(rv):
        yield from all_distributions(inner)


def scalar_parameters(rv: Any) -> list[Any]:
    """A distribution's own parameters that are one number for each outcome, limits included."""
    op, inputs = rv.owner.op, rv.owner.inputs
    if isinstance(op, CensoredRV | TruncatedRV):
        return list(inputs[-2:])
    if is_mixture(op) or getattr(op, "ndims_params", None) is None:
        return []
    pairs = zip(op.dist_params(rv.owner), op.ndims_params, strict=True)
    return [x for x, own in pairs if not own and isinstance(x.type, TensorType)]


def is_custom(rv: Any) -> bool:
    """Whether a distribution is a ``CustomDist``, or of a class that PyMC doesn't define."""
    op = rv.owner.op
    library = type(op).__module__.partition(".")[0]
    return isinstance(op, CustomDistRV | CustomSymbolicDistRV) or library not in (
        "pymc",
        "pytensor",
    )


def has_written_logp(rv: Any) -> bool:
    """Whether any part of a distribution has a ``logp`` that PyMC didn't derive."""
    parts = all_distributions(rv)
    return any(is_custom(x) and not getattr(x.owner.op, "inline_logprob", False) for x in parts)


def replace_parameters(rv: Any, new: Mapping[Any, Any]) -> Any:
    """The distribution with other graphs for some of its parameters, at any depth."""
    inner = inner_distributions(rv)
    inputs = [replace_parameters(x, new) if x in inner else new.get(x, x) for x in rv.owner.inputs]
    return resize_distribution(rv, inputs, list(rv.type.shape))

"""Add priors to the PyMC model in context, as random variables.

Every prior here integrates to exactly 1, so the evidence needs no correction.
"""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench_models.lazy_pymc import pm, pt
from workbench_models.priors.specification import PriorSpec

type Tensor = Any


def safe_name(text: str) -> str:
    """The text as a name that PyMC and NetCDF accept."""
    return re.sub(r"[^\w.]+", "_", text).strip("_.") or "unnamed"


def unused_name(text: str) -> str:
    """The text as a safe name that the model in context doesn't yet use."""
    model, name = pm.modelcontext(None), safe_name(text)
    while name in model.named_vars or name in model.coords or name in ("chain", "draw", "sample"):
        name += "_y"
    return name


def add_dimension(name: str, labels: Sequence[object]) -> str:
    """Add a labelled dimension to the model in context, and return its name."""
    kinds = {type(label) for label in labels}
    values = list(labels) if kinds == {int} else [str(label) for label in labels]
    pm.modelcontext(None).add_coord(name, values)
    return name


def random_variable(name: str, prior: PriorSpec, dims: tuple[str, ...] | None = None) -> Tensor:
    """A variable with this prior. With ``dims``, its entries are independent."""
    return getattr(pm, prior.distribution)(name, **prior.arguments, dims=dims)


def random_vector(
    name: str, priors: Sequence[PriorSpec], dims: tuple[str, ...], start: Floats | None = None
) -> Tensor:
    """An array with one prior for each entry of its first axis.

    If the priors are of different distributions, each distribution gets a PyMC variable of its own,
    and those are joined in order. ``start`` is where sampling begins.
    """
    kinds = np.array([prior.distribution for prior in priors])
    if len(set(kinds)) == 1:
        return _add_vector(name, priors, dims, start)
    labels, parts = pm.modelcontext(None).coords[dims[0]], []
    places: list[int] = []
    for kind in dict.fromkeys(kinds):
        members = np.flatnonzero(kinds == kind).tolist()
        dim = add_dimension(f"{name}_{kind}_term", [labels[j] for j in members])
        own, first = [priors[j] for j in members], None if start is None else start[members]
        parts.append(_add_vector(f"{name}_{kind}", own, (dim, *dims[1:]), first))
        places.extend(members)
    return pt.concatenate(parts)[np.argsort(places)]


def dirichlet_shares(name: str, prior: PriorSpec, dim: str) -> Tensor:
    """Shares that sum to 1 over a dimension, with a symmetric Dirichlet prior."""
    size = len(pm.modelcontext(None).coords[dim])
    return pm.Dirichlet(name, np.full(size, prior.values[0]), dims=dim)


def add_pair_dimension(name: str, labels: Sequence[str]) -> str:
    """Add a dimension for the entries above a correlation matrix's diagonal."""
    return add_dimension(name, [f"{a}, {b}" for a, b in combinations(labels, 2)])


def lkj_cholesky(name: str, prior: PriorSpec, size: int, dims: tuple[str, ...]) -> Tensor:
    """The Cholesky factor of a correlation matrix that has an LKJ prior.

    It is built from the partial correlations of a C-vine, which under LKJ are independent and Beta
    distributed (Lewandowski, Kurowicka and Joe, 2009). Sampling these leaves no constant entries in
    the posterior, whose R-hat would be undefined.

    The last of ``dims`` comes from ``add_pair_dimension``. Any before it make several matrices.
    """
    column, row = np.triu_indices(size, 1)
    concentration = prior.values[0] + (size - 2 - column) / 2
    partial = 2 * pm.Beta(name, concentration, concentration, dims=dims) - 1
    placing = np.zeros((len(row), size, size))
    placing[np.arange(len(row)), row, column] = 1
    lower = (partial[..., None, None] * placing).sum(axis=-3)
    unexplained = pt.exp(pt.log1p(-(lower**2)) @ np.triu(np.ones((size, size)), 1) / 2)
    return (lower + np.eye(size)) * unexplained


def pair_correlations(factor: Tensor, size: int) -> Tensor:
    """The correlations above the diagonal, for a covariance of ``factor @ factor.T``."""
    unit = factor / pt.sqrt((factor**2).sum(axis=-1, keepdims=True))
    first, second = np.triu_indices(size, 1)
    return (unit[..., first, :] * unit[..., second, :]).sum(axis=-1)


def _add_vector(
    name: str, priors: Sequence[PriorSpec], dims: tuple[str, ...], start: Floats | None
) -> Tensor:
    """One PyMC variable, from priors that all have the same distribution."""
    values = np.array([prior.values for prior in priors]).T
    values = values.reshape(values.shape + (1,) * (len(dims) - 1))
    arguments = dict(zip(priors[0].arguments, values, strict=True))
    return getattr(pm, priors[0].distribution)(name, **arguments, dims=dims, initval=start)

"""Read the log-likelihood, and what is known of the data, from another library's DataTree."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, Findings
from workbench.core.log_likelihood import LogLikelihood
from workbench.core.outcome import SOME_DENSITY, Outcome, unknown_outcome

_SAMPLE_DIMS = ("chain", "draw")
_SIMULATED = ("rep", "pred", "sim", "new", "tilde", "hat")  # How simulated outcomes are named.
_RHAT_LIMIT = 1.05  # Looser than the usual 1.01, which the worst of several rows tops by chance.


def read_tree(
    tree: Any, target: str | Sequence[str] | None
) -> tuple[Outcome, LogLikelihood, Findings]:
    """Read the outcome, the pointwise log-likelihood and any findings from an ArviZ DataTree.

    A row is an entry of the first dimension after chain and draw. Further dimensions are summed,
    and so are the variables if ``target`` names several.
    """
    variables = [_put_draws_first(variable) for variable in _target_variables(tree, target)]
    first = variables[0]
    index = first.get_index(first.dims[2])
    for other in variables[1:]:
        if not other.get_index(other.dims[2]).equals(index):
            raise WorkbenchError(
                f"{first.name!r} and {other.name!r} have different rows, so they can't be joined. "
                "Name one of them as the target."
            )
    chains, draws = len(first), first.shape[0] * first.shape[1]

    def read(span: slice) -> Floats:
        parts = [v.variable[:, :, span].to_numpy() for v in variables]
        if len(parts) == 1 and parts[0].ndim == 3:
            return parts[0].reshape(draws, -1)
        return np.sum([p.reshape(draws, p.shape[2], -1).sum(axis=2, dtype=float) for p in parts], 0)

    # Libraries number unnamed rows from 0 or from 1.
    labelled = not any(index.equals(pd.RangeIndex(n, n + len(index))) for n in (0, 1))
    index = index if labelled else pd.RangeIndex(len(index))
    names = [str(variable.name) for variable in variables]
    outcome = _add_observed(tree, names, unknown_outcome(index, labelled, " and ".join(names)))
    rows = LogLikelihood(read, draws, index, chains)
    findings = *_joined_row_notes(variables), *_convergence_findings(tree, rows)
    return outcome, rows, (*findings, *_discrete_latent_findings(tree, len(index)))


def _group(tree: Any, name: str) -> Any:
    return tree.children.get(name) if isinstance(tree, xr.DataTree) else None


def _target_variables(tree: Any, target: str | Sequence[str] | None) -> list[xr.DataArray]:
    """The log-likelihood's variables that ``target`` names, or its only one."""
    if isinstance(tree, xr.DataArray):
        return [tree]
    group = _group(tree, "log_likelihood")
    if group is None or not group.data_vars:
        raise WorkbenchError(
            "These draws have no log_likelihood group. Add it with the library that made them, "
            "such as pm.compute_log_likelihood, or use wb.Candidate(model, posterior=...)."
        )
    known = list(group.data_vars)
    if target is None and len(known) > 1:
        raise WorkbenchError(
            f"The log-likelihood has several variables: {listing(known)}. Name the outcome with "
            f"target={known[0]!r}, or give a list of names to join them by row."
        )
    names = known if target is None else [target] if isinstance(target, str) else list(target)
    if not names or not set(names) <= set(known):
        raise WorkbenchError(
            f"The target {target!r} isn't among the log-likelihood's variables: {listing(known)}."
        )
    return [group[name] for name in sorted(set(names))]


def _put_draws_first(variable: xr.DataArray) -> xr.DataArray:
    if not set(_SAMPLE_DIMS) < set(variable.dims):
        raise WorkbenchError(
            f"The log-likelihood {variable.name!r} has the dimensions {listing(variable.dims)}. It "
            "needs 'chain', 'draw' and one for the rows: a joint likelihood has none to hold out."
        )
    return variable.transpose(*_SAMPLE_DIMS, ...)


def _add_observed(tree: Any, names: list[str], outcome: Outcome) -> Outcome:
    """Add the observed values, where the tree has them for just these rows."""
    group = _group(tree, "observed_data")
    if group is None:
        return outcome
    if len(names) == len(group.data_vars) == 1:  # Stan calls them log_lik and y.
        names = list(group.data_vars)
    arrays = [group[name].to_numpy() for name in names if name in group.data_vars]
    rows = len(outcome.index)
    if len(arrays) < len(names) or any(
        a.shape[:1] != (rows,) or a.dtype.kind not in "biuf" for a in arrays
    ):
        return outcome
    values = np.column_stack([array.reshape(rows, -1) for array in arrays])
    # PyMC casts data to the likelihood's type. Elsewhere the type says nothing of the measure.
    typed = group.attrs.get("inference_library") == "pymc"
    measure: Any = tuple(SOME_DENSITY if a.dtype.kind == "f" else "mass" for a in arrays if typed)
    return replace(outcome, values=values, measure=measure)


def _joined_row_notes(variables: list[xr.DataArray]) -> Iterator[Finding]:
    """A note for each variable whose rows hold several values, which are held out together."""
    for variable in variables:
        if variable.ndim > 3:
            message = (
                f"A row of {variable.name!r} is one {variable.dims[2]!r}, with its values along "
                f"{listing(variable.dims[3:])} held out together. To score each value alone, "
                "stack those dimensions into one."
            )
            yield Finding("rows-joined", "note", message)


def _discrete_latent_findings(tree: Any, rows: int) -> Iterator[Finding]:
    """Warn of a whole number for each row. In Stan's draws, those are only simulated outcomes."""
    posterior = _group(tree, "posterior")
    if posterior is None or "stan" in str(posterior.attrs.get("inference_library")).lower():
        return
    names = [
        name
        for name, x in posterior.data_vars.items()
        if x.dtype.kind in "iub" and x.shape[2:3] == (rows,) and not str(name).endswith(_SIMULATED)
    ]
    if names:
        message = (
            f"{listing(names)} is discrete, with a value for each row. If the log-likelihood is "
            "conditional on it, LOO and WAIC are too high, whatever Pareto k says. Hand in the "
            "model with wb.Candidate(model, posterior=...), and it will be summed out."
        )
        yield Finding("row-latents", "warning", message)


def _convergence_findings(tree: Any, rows: LogLikelihood) -> Iterator[Finding]:
    """Warn of divergences, and of chains that disagree about the log-likelihood."""
    stats = _group(tree, "sample_stats")
    if stats is not None and "diverging" in stats and (count := int(stats["diverging"].sum())):
        message = (
            f"The sampler reported {plural(count, 'divergence')}, so the draws may miss part of "
            "the posterior. Sample again with a higher target acceptance, or reparameterise."
        )
        yield Finding("divergences", "warning", message)
    if rows.chains > 1 and len(rows.probe):
        from arviz_stats.base import array_stats

        rhat = float(np.max(array_stats.rhat(np.log(rows.probe + 1e-300), method="split")))
        if rhat > _RHAT_LIMIT:
            message = (
                f"The chains disagree about the log-likelihood (R-hat {rhat:.2f}), so they have "
                "not converged. Sample for longer."
            )
            yield Finding("rhat", "warning", message)

"""An estimator's risk at each value of the parameter, its maximum, and the minimax choice."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from workbench.core.arguments import check_choice, check_count, check_whole
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, gather
from workbench.core.labels import regular_shape
from workbench.display.plots import Axes
from workbench.display.result import Result, View, record
from workbench.display.tables import Table
from workbench.frequentist.arguments import LossFunction
from workbench.frequentist.risk.display import MCSE_COLUMNS, format_label, plot_risks, risk_tables
from workbench.frequentist.risk.experiment import Estimand, Estimators, Experiment, Simulator
from workbench.frequentist.risk.replications import diagnose_losses, tabulate_risks


@record
class RiskFunction(Result):
    """The risks of some estimators over a grid of parameters.

    Attributes:
        table: By estimator and parameter: ``risk``, ``bias``, ``variance``, and ``risk_diff`` from
            the first estimator, each with its Monte Carlo error. For a vector, ``bias`` is the
            length of the mean error and ``variance`` the sum over components.
        maximum: By estimator, least first: the maximum ``risk`` on the grid, its ``mcse``, and
            the ``parameter`` that has it.
        minimax: The estimator with the least maximum risk, or None if none is finite.
    """

    table: pd.DataFrame
    maximum: pd.DataFrame
    minimax: str | None
    _n: int

    def view(self) -> View:
        """Lay out the maxima and the risks, for printing."""
        parts: list[str | Table] = [Table(self.maximum, "Maximum risk", {"risk": "mcse"})]
        if len(self.maximum) > 1 and self.minimax is not None:
            first = self.table.index[0][0]
            parts.append(
                f"Of these estimators, on this grid, {self.minimax!r} is minimax. "
                f"Below, risk_diff is the risk less that of {first!r}, on the same data."
            )
        return View(f"Risk by simulation, n = {self._n:,}", parts + risk_tables(self.table))

    def plot(
        self, quantity: Literal["risk", "bias", "variance"] = "risk", ax: Axes | None = None
    ) -> Axes:
        """Draw the risk, bias or variance against the parameter.

        Args:
            quantity: ``"risk"``, ``"bias"`` or ``"variance"``.
            ax: The Matplotlib axes to draw on. By default, new ones.

        Returns:
            The axes.

        Example:
            >>> def simulate(mu, n, rng):
            ...     return rng.normal(mu, 1, n)
            >>> risk = wb.frequentist.estimator_risk(np.mean, simulate, [0, 1], n=10, seed=1)
            >>> risk.plot("bias").get_ylabel()
            'bias ± 2 mcse'
        """
        check_choice("quantity", quantity, MCSE_COLUMNS)
        return plot_risks(self.table, quantity, ax)


def estimator_risk(
    estimators: Estimators,
    simulate: Simulator,
    parameters: Iterable[Any] | Mapping[Hashable, Any],
    *,
    n: int,
    loss: LossFunction | None = None,
    target: Estimand | None = None,
    replications: int = 2000,
    seed: int | None = None,
) -> RiskFunction:
    """Find each estimator's risk R(θ) = E[loss(estimate, θ)] on a grid of θ, by simulation.

    The estimator with the least maximum risk is the minimax choice (Wald, 1950). Each maximum is
    located with some simulations and measured with fresh ones, because the largest of several
    noisy estimates is too large.

    Args:
        estimators: A function of one data set, or several by name.
        simulate: ``simulate(θ, n, rng)`` gives one data set.
        parameters: The values of θ: numbers or arrays, or a mapping from labels to them.
        n: The size of each data set.
        loss: ``loss(estimate, truth)``, summed over components. Squared error by default.
        target: ``target(θ)`` is what is estimated, where that is not θ itself.
        replications: The number of data sets at each parameter, at least 100.
        seed: Makes the result repeatable.

    Returns:
        A `RiskFunction`, with a ``table`` of risk, bias and variance, each estimator's
        ``maximum`` risk, and the name of the ``minimax`` one.

    Example:
        >>> estimators = {"share": lambda k: k / 25, "shrunk": lambda k: (k + 2.5) / 30}
        >>> def successes(p, n, rng):
        ...     return rng.binomial(n, p)
        >>> risk = wb.frequentist.estimator_risk(estimators, successes, [0.1, 0.5], n=25, seed=1)
        >>> risk.minimax, risk.maximum["risk"].round(3).to_dict()
        ('shrunk', {'shrunk': 0.007, 'share': 0.01})
    """
    experiment = Experiment(estimators, simulate, loss, target, replications, seed)
    grid, n = _check_grid(parameters), check_whole("n", n)
    runs = {label: experiment.run_at(theta, n, label) for label, theta in grid.items()}
    table = tabulate_risks(runs, "parameter")
    maxima = {k: _maximum_risk(experiment, k, grid, n, table.loc[k]) for k in experiment.estimators}
    maximum = pd.DataFrame.from_dict(maxima, "index").rename_axis("estimator").sort_values("risk")
    minimax = maximum.index[0] if math.isfinite(maximum["risk"].iloc[0]) else None
    findings = gather(diagnose_losses(runs, "at the parameter"), _diagnose_maxima(maximum, table))
    return RiskFunction(table=table, maximum=maximum, minimax=minimax, findings=findings, _n=n)


def _check_grid(parameters: Any) -> dict[Hashable, Any]:
    """The user's parameters, by label."""
    if not np.iterable(parameters):
        return {parameters: parameters}
    check_count("parameters", parameters, 100_000)  # Each takes 100 replications or more.
    if not isinstance(parameters, Mapping):
        parameters = {_default_label(theta): theta for theta in parameters}
    if not parameters:
        raise WorkbenchError("parameters is empty. Give the values at which to find the risk.")
    return dict(parameters)


def _default_label(theta: Any) -> Any:
    """A number labels itself, and an array is labelled by its text."""
    regular_shape(theta, "A parameter")  # refuses a ragged array
    plain = np.asarray(theta).tolist()
    return plain if isinstance(plain, Hashable) else str(plain)


def _maximum_risk(
    experiment: Experiment, name: str, grid: Mapping[Hashable, Any], n: int, rows: pd.DataFrame
) -> dict[str, Any]:
    """Find where an estimator's risk is greatest, and measure it there with fresh simulations.

    The parameters that may hold the maximum, give or take three Monte Carlo errors, are narrowed
    to one by sequential halving (Karnin, Koren and Somekh, 2013).
    """
    if not np.isfinite(rows["risk"]).all():
        worst = rows["risk"].fillna(np.inf).argmax()
        return {"risk": rows["risk"].iloc[worst], "mcse": np.nan, "parameter": rows.index[worst]}
    risk, margin = rows["risk"], 3 * rows["mcse"]
    totals = risk[risk + margin >= (risk - margin).max()].to_dict()
    while len(totals) > 1:
        for label in totals:
            run = experiment.run_at(grid[label], n, label, "among", len(totals), only=name)
            totals[label] += run[name].losses.mean()
        ranked = sorted(totals, key=lambda label: (-totals[label], str(label)))
        totals = {label: totals[label] for label in ranked[: (len(ranked) + 1) // 2]}
    (label,) = totals
    fresh = experiment.run_at(grid[label], n, label, "maximum", only=name)[name].summarise()
    return {"risk": fresh["risk"], "mcse": fresh["mcse"], "parameter": label}


def _diagnose_maxima(maximum: pd.DataFrame, table: pd.DataFrame) -> Iterator[Finding]:
    """Flag maxima too close to rank, and those that may lie beyond the grid."""
    best, rest = maximum.iloc[0], maximum.iloc[1:]
    # An error near the size of its risk comes from a heavy tail, which only hides a larger risk.
    errors = np.hypot(np.minimum(rest["mcse"], rest["risk"].abs() / 4), best["mcse"])
    if len(close := rest.index[rest["risk"] - best["risk"] <= 2 * errors]):
        message = (
            f"The maximum risk of {listing(close)} is within two Monte Carlo errors of that of "
            f"{best.name!r}, so either may be minimax. Raise replications to tell them apart."
        )
        yield Finding("minimax-undecided", "note", message)
    for name, label in maximum["parameter"].items():
        if _rises_at_edge(table.loc[name], label):
            message = (
                f"The risk is still rising at {format_label(label)}, the end of the grid. If the "
                f"parameter can lie beyond it, the maximum is higher: extend the grid."
            )
            yield Finding("maximum-at-edge", "note", message, name)


def _rises_at_edge(rows: pd.DataFrame, label: Hashable) -> bool:
    """Whether ``label`` ends a numeric grid, with a risk three errors above its neighbour's."""
    if len(rows) < 3 or not pd.api.types.is_numeric_dtype(rows.index):
        return False
    ordered = rows.sort_index(ascending=bool(label == rows.index.min()))
    edge, inner = ordered.iloc[0], ordered.iloc[1]
    rising = edge["risk"] - inner["risk"] > 3 * math.hypot(edge["mcse"], inner["mcse"])
    return bool(ordered.index[0] == label and rising)

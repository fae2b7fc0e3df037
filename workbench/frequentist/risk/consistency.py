"""Whether, and how fast, an estimator's risk falls as the sample grows."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arguments import as_list, check_count, check_whole
from workbench.core.errors import WorkbenchError
from workbench.core.findings import Finding, gather
from workbench.display.numbers import format_estimate
from workbench.display.plots import Axes
from workbench.display.result import Result, View, record
from workbench.display.tables import Table
from workbench.frequentist.arguments import LossFunction
from workbench.frequentist.risk.display import plot_risks, risk_tables
from workbench.frequentist.risk.experiment import Estimand, Estimators, Experiment, Simulator
from workbench.frequentist.risk.replications import diagnose_losses, tabulate_risks

_FLAT_SLOPE = -0.15  # a judgement: slower than the usual nonparametric rates, such as n^(−1/3)


@record
class Consistency(Result):
    """The risks of some estimators as the sample grows.

    Attributes:
        table: By estimator and n, with the columns of `RiskFunction.table`.
        rates: By estimator: the ``slope`` of log risk on log n between the two largest sizes, and
            its ``mcse``. A regular estimator under squared error has −1; an inconsistent one, 0.
    """

    table: pd.DataFrame
    rates: pd.DataFrame

    def view(self) -> View:
        """Lay out the rates and the risks, for printing."""
        caption = "Slope of log risk on log n, between the two largest sizes"
        rates = Table(self.rates, caption, {"slope": "mcse"})
        return View("Risk as the sample grows", [rates, *risk_tables(self.table)])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the risk against n with logarithmic scales.

        Args:
            ax: The Matplotlib axes to draw on. By default, new ones.

        Returns:
            The axes.

        Example:
            >>> def simulate(mu, n, rng):
            ...     return rng.normal(mu, 1, n)
            >>> result = wb.frequentist.consistency(np.mean, simulate, 0, sizes=[10, 100], seed=1)
            >>> result.plot().get_xscale()
            'log'
        """
        ax = plot_risks(self.table, "risk", ax)
        ax.set(xscale="log", yscale="log" if (self.table["risk"] > 0).all() else "linear")
        return ax


def consistency(
    estimators: Estimators,
    simulate: Simulator,
    parameter: Any,
    *,
    sizes: Iterable[int] = (10, 30, 100, 300, 1000),
    loss: LossFunction | None = None,
    target: Estimand | None = None,
    replications: int = 2000,
    seed: int | None = None,
) -> Consistency:
    """See whether, and how fast, each estimator's risk falls as the sample grows, by simulation.

    For convergence in probability, use
    ``loss=lambda estimate, truth: abs(estimate - truth) > tolerance``.

    Args:
        estimators, simulate, loss, target, seed: As for `estimator_risk`.
        parameter: The true value of θ.
        sizes: Two or more sample sizes.
        replications: The number of data sets of each size, at least 100.

    Returns:
        A `Consistency`, with a ``table`` of risks and each estimator's convergence ``rates``.

    Example:
        The squared error of a mean falls as 1/n.

        >>> def simulate(mu, n, rng):
        ...     return rng.normal(mu, 1, n)
        >>> result = wb.frequentist.consistency(np.mean, simulate, 0, sizes=[10, 1000], seed=1)
        >>> result.rates["slope"].round(1).to_dict()
        {'mean': -1.0}
    """
    experiment = Experiment(estimators, simulate, loss, target, replications, seed)
    check_count("sizes", sizes, 1000)  # Each takes 100 replications or more.
    sizes = sorted({check_whole("A size", n) for n in as_list(sizes)})
    if len(sizes) < 2:
        raise WorkbenchError("A curve needs at least two different sizes.")
    runs = {n: experiment.run_at(parameter, n) for n in sizes}
    table = tabulate_risks(runs, "n")
    slopes = {name: _log_log_slope(table.loc[name].tail(2)) for name in experiment.estimators}
    rates = pd.DataFrame.from_dict(slopes, "index").rename_axis("estimator")
    findings = gather(diagnose_losses(runs, "at n ="), _flag_flat_risks(rates, sizes))
    return Consistency(table=table, rates=rates, findings=findings)


def _log_log_slope(rows: pd.DataFrame) -> dict[str, float]:
    """The slope of log risk on log n between two rows, with its error by the delta method."""
    if not rows["risk"].between(0, np.inf, "neither").all():
        return {"slope": math.nan, "mcse": math.nan}
    span = math.log(rows.index[1] / rows.index[0])
    return {
        "slope": math.log(rows["risk"].iloc[1] / rows["risk"].iloc[0]) / span,
        "mcse": math.hypot(*(rows["mcse"] / rows["risk"])) / span,
    }


def _flag_flat_risks(rates: pd.DataFrame, sizes: list[int]) -> Iterator[Finding]:
    for name, slope, mcse in rates[rates["slope"] > _FLAT_SLOPE].itertuples():
        message = (
            f"From n = {sizes[-2]:,} to {sizes[-1]:,}, log risk has a slope of "
            f"{format_estimate(slope, mcse)} on log n, so the estimator may not be consistent. "
            f"Look at its bias, and try larger sizes."
        )
        yield Finding("risk-not-falling", "note", message, name)

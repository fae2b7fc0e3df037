"""Scores of predictions of a number: losses, proper scores, interval coverage and PIT."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arguments import as_list, check_choice, check_positive, check_share
from workbench.core.arrays import Floats, Ints
from workbench.core.censoring import ABOVE, BELOW, EXACT, censored_sides
from workbench.core.errors import listing, plural
from workbench.core.findings import Finding, Findings, gather
from workbench.core.seeds import rng_for
from workbench.display.plots import Axes
from workbench.display.result import View, record
from workbench.display.tables import Table
from workbench.evaluation.estimates import NON_NEGATIVE, Estimate, mean, proportion
from workbench.evaluation.metric_result import MetricEstimates, MetricResult, summary_table
from workbench.evaluation.regression.forecasts import forecast_table, interval_ends
from workbench.evaluation.regression.plots import plot_coverage, plot_pit, plot_predictions
from workbench.evaluation.rows import ScoredRows, read_rows
from workbench.numerics import losses
from workbench.predictive.loss_tails import PossibleOutcomes
from workbench.predictive.predictive import Predictive

# By score: the forecast that is best for it and its loss; the least and largest loss to allow for.
type LossFunctions = dict[str, tuple[Any, Callable[..., Floats]]]
type Extremes = dict[str, tuple[float, float]]


@record
class RegressionScores(MetricResult):
    """Mean scores of predictions of a number. Lower is better, except for coverage.

    Attributes:
        pointwise: Each row's scores.
        coverage: By nominal level: the mass that the central intervals hold (``promised``, more
            than nominal for counts), and the ``observed`` share of outcomes inside them, with
            its interval from ``low`` to ``high``. None for point predictions and censored rows.
        pit: Each outcome's probability integral transform, randomised within any jump of the
            cdf. It is uniform if the model is right. None for point predictions.
    """

    pointwise: pd.DataFrame
    coverage: pd.DataFrame | None = None
    pit: pd.Series | None = None
    _forecasts: pd.DataFrame

    @property
    def plot_kinds(self) -> list[str]:
        """Internal: the plots that these scores have."""
        kinds = ["pit"] * (self.pit is not None) + ["coverage"] * (self.coverage is not None)
        return [*kinds, "predictions"]

    def view(self) -> View:
        """The scores, and what the intervals promise if that is more than their nominal levels."""
        parts: list[str | Table] = [summary_table(self.table)]
        coverage = self.coverage
        if coverage is not None and (coverage.promised > coverage.index + 0.005).any():
            masses = ", ".join(f"{mass:.1%}" for mass in coverage.promised)
            parts.append(
                f"The cdf has jumps, so the intervals promise more than their names: {masses}."
            )
        return View(f"Scores: {self.estimates.rows.caption}", parts)

    def plot(self, kind: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw one check of the predictions.

        Args:
            kind: The ``"pit"`` histogram (the default), the intervals' ``"coverage"``, or the
                outcomes against the ``"predictions"``. Point predictions have only the last.
            ax: Matplotlib axes to draw on. The default is a new figure.

        Returns:
            The axes.

        Example:
            >>> wb.metrics.regression([1, 2, 3, 4], [1, 2, 3, 6]).plot("predictions").get_xlabel()
            'prediction'
        """
        kind = self.plot_kinds[0] if kind is None else kind
        check_choice("kind", kind, self.plot_kinds)
        if kind == "pit":
            return plot_pit(self._forecasts, self.estimates.rows, ax)
        if kind == "coverage":
            return plot_coverage(self.coverage, ax)
        return plot_predictions(self._forecasts[0.5], self.estimates.rows.truth, ax)


def regression(
    y: Any,
    prediction: Any,
    *,
    delta: float = 1.0,
    quantiles: float | Sequence[float] = (0.1, 0.9),
    intervals: float | Sequence[float] = (0.5, 0.9),
    clusters: Any = None,
    level: float = 0.95,
    seed: int = 0,
) -> RegressionScores:
    """MSE, MAE, Huber and quantile loss; for a ``Predictive`` also CRPS, log score and coverage.

    A predictive is scored under each loss by its best forecast for that loss: the mean, the
    median, the Huber centre or the quantile (Gneiting, 2011). The CRPS and the log score are proper
    scores of the whole distribution (Gneiting and Raftery, 2007).

    Args:
        y: Each row's true outcome. None takes a held-out predictive's own.
        prediction: A ``Predictive``, or one number for each row.
        delta: Where the Huber loss turns from r² / 2 to a line, in the outcome's units.
        quantiles: The levels q of the pinball loss, max(q r, (q − 1) r) for r = y − forecast.
        intervals: The levels of the central intervals whose coverage is counted.
        clusters: A group for each row, where rows of a group aren't independent.
        level: The confidence of each metric's own interval.
        seed: Fixes the PIT of discrete outcomes.

    Returns:
        A ``RegressionScores``, with the means in ``table`` and each row's scores in ``pointwise``.

    Example:
        >>> result = wb.metrics.regression([1, 2, 3, 4], [1, 2, 3, 6])
        >>> result.table.value[["mse", "mae"]].to_dict()
        {'mse': 1.0, 'mae': 0.5}
    """
    rows, delta = read_rows(y, prediction, clusters, level), check_positive("delta", delta)
    quantiles = _read_levels("quantiles", quantiles)
    truth = rows.read_floats(rows.truth, "y")
    if isinstance(prediction, Predictive):
        intervals = _read_levels("intervals", intervals)
        numeric = prediction.as_numbers("error")
        forecasts = forecast_table(numeric, truth, delta, quantiles, intervals)
        scores = _pointwise_losses(truth, forecasts, delta, quantiles)
        sides, unknown = censored_sides(prediction.censoring, truth)
        rows = replace(rows, findings=gather(rows.findings, unknown))
        if sides.any():
            return _score_censored(rows, forecasts, scores, sides, seed)
        extremes = _extreme_losses(numeric, forecasts, scores, _loss_functions(delta, quantiles))
        return _score_predictive(rows, forecasts, scores, extremes, intervals, seed)
    point = rows.read_floats(rows.read_column(prediction, "The prediction"), "The prediction")
    columns = dict.fromkeys(["mean", "huber", 0.5, *quantiles], point)
    forecasts = pd.DataFrame(columns, rows.truth.index)
    scores = _pointwise_losses(truth, forecasts, delta, quantiles)
    fields = MetricEstimates(_mean_scores(scores, {}), rows).result_fields()
    return RegressionScores(**fields, pointwise=scores, _forecasts=forecasts[[0.5]])


def _read_levels(name: str, values: Any) -> list[float]:
    return sorted({check_share(f"One of {name}", value) for value in as_list(values)})


def _loss_functions(delta: float, quantiles: list[float]) -> LossFunctions:
    functions: LossFunctions = {
        "mse": ("mean", losses.squared),
        "mae": (0.5, losses.absolute),
        f"huber[{delta:g}]": ("huber", partial(losses.huber, delta=delta)),
    }
    for q in quantiles:
        functions[f"pinball[{q:g}]"] = q, partial(losses.piecewise_linear, under=q, over=1 - q)
    return functions


def _pointwise_losses(
    y: Floats, forecasts: pd.DataFrame, delta: float, quantiles: list[float]
) -> pd.DataFrame:
    functions = _loss_functions(delta, quantiles).items()
    return pd.DataFrame({name: loss(forecasts[best], y) for name, (best, loss) in functions})


def _extreme_losses(
    predictive: Predictive, forecasts: pd.DataFrame, scores: pd.DataFrame, functions: LossFunctions
) -> Extremes:
    """How large the predictive expects each loss to get, as ``assess`` allows for."""
    possible = PossibleOutcomes.from_predictive(predictive)

    def extremes(name: str, best: Any, loss: Callable[..., Floats]) -> tuple[float, float]:
        actions, realised = forecasts[best].to_numpy(), scores[name].to_numpy()
        return possible.extreme_losses(
            lambda rows, y: loss(actions[rows, None], y), realised, rescale=True
        )

    if not np.isfinite(forecasts["mean"]).all():
        return {}
    found = {name: extremes(name, *function) for name, function in functions.items()}
    return found | {"crps": found["mae"]}  # Far out, the CRPS is the absolute error.


def _mean_scores(scores: pd.DataFrame, extremes: Extremes) -> dict[str, Estimate]:
    def estimate(name: str) -> Estimate:
        values, floor = scores[name].to_numpy(), -np.inf if name == "log_score" else 0.0
        found = mean(values, bounds=(floor, np.inf))
        return replace(found, losses=values, extremes=extremes[name]) if name in extremes else found

    return {name: estimate(name) for name in scores.columns}


def _score_predictive(
    rows: ScoredRows,
    forecasts: pd.DataFrame,
    scores: pd.DataFrame,
    extremes: Extremes,
    levels: list[float],
    seed: int,
) -> RegressionScores:
    """Add what only a whole distribution has: proper scores, interval coverage and the PIT."""
    scores = scores.assign(crps=forecasts["crps"])
    if not forecasts["drawn"].any():
        scores["log_score"] = 0.0 - forecasts["log_density"]
    estimates, y = _mean_scores(scores, extremes), rows.truth.to_numpy(float)
    covered, cells = {}, []
    for level in levels:
        low, high = (forecasts[end].to_numpy() for end in interval_ends(level))
        inside = (low <= y) & (y <= high)
        covered[level] = proportion(inside, np.ones_like(inside))
        estimates[f"coverage[{level:g}]"] = covered[level]
        estimates[f"width[{level:g}]"] = mean(high - low, bounds=NON_NEGATIVE)
        observed, _, *limits = covered[level].summary(rows)
        cells.append((forecasts["mass", level].mean(), observed, *limits))
    nominal = pd.Index(levels, name="nominal")
    coverage = pd.DataFrame(cells, nominal, ["promised", "observed", "low", "high"])
    before, jitter = forecasts["before"], rng_for(seed, "pit").random(len(rows))
    findings = _forecast_findings(forecasts, rows) + _coverage_findings(covered, coverage, rows)
    kind = "mass" if forecasts["counts"].all() else "density"
    return RegressionScores(
        **MetricEstimates(estimates, rows, log_score_of=kind).result_fields(findings),
        pointwise=scores,
        coverage=coverage,
        pit=(before + jitter * (forecasts["cdf"] - before)).rename("pit"),
        _forecasts=forecasts[[0.5, "before", "cdf"]],
    )


def _score_censored(
    rows: ScoredRows, forecasts: pd.DataFrame, scores: pd.DataFrame, sides: Ints, seed: int
) -> RegressionScores:
    """A censored row's log score is that of its whole tail, and its PIT is drawn within it."""
    censored = sides != EXACT
    before, cdf = (
        forecasts["before"].mask(sides == BELOW, 0),
        forecasts["cdf"].mask(sides == ABOVE, 1),
    )
    with np.errstate(divide="ignore"):
        tails = cdf.mask(sides == ABOVE, forecasts["at_least"])
        logs = forecasts["log_density"].mask(censored, np.log(tails.clip(0)))
    scores = scores.assign(crps=forecasts["crps"])
    scores.loc[censored] = np.nan
    scores["log_score"] = -logs
    message = (
        f"The outcome is censored in {censored.sum():,} of {plural(len(rows), 'row')}, whose "
        "errors are unknown. The log score and the PIT allow for that, and the scores of errors, "
        "such as the MSE, are NaN. For a cost, assess a loss that stops changing at a horizon."
    )
    findings = (
        Finding("censored-scores", "warning", message),
        *rows.impossible_outcome_findings(logs.to_numpy() == -np.inf),
    )
    kind = "mass" if forecasts["counts"].all() else "density"
    estimates = MetricEstimates(_mean_scores(scores, {}), rows, log_score_of=kind)
    return RegressionScores(
        **estimates.result_fields(findings),
        pointwise=scores,
        pit=(before + rng_for(seed, "pit").random(len(rows)) * (cdf - before)).rename("pit"),
        _forecasts=forecasts[[0.5]].assign(before=before, cdf=cdf),
    )


def _forecast_findings(forecasts: pd.DataFrame, rows: ScoredRows) -> Findings:
    """Findings about scores that are missing, infinite or approximate."""
    findings = [*rows.impossible_outcome_findings(forecasts["log_density"].to_numpy() == -np.inf)]
    if forecasts["drawn"].any():
        message = (
            "The predictive is made of simulated outcomes, which have no density, so there is no "
            "log score. Use the CRPS, which is proper too."
        )
        findings.append(Finding("no-density", "note", message))
    if forecasts["simulated"].any():
        message = (
            "The density was too irregular to integrate, so the CRPS and the Huber forecast come "
            "from one simulated outcome for each draw. More draws make them more exact."
        )
        findings.append(Finding("simulated-scores", "note", message))
    if (no_mean := ~np.isfinite(forecasts["mean"])).any():
        message = (
            f"The predictive has no finite mean in {plural(int(no_mean.sum()), 'row')} "
            f"({listing(forecasts.index[no_mean])}), so there is no MSE. Use the MAE or the CRPS."
        )
        findings.append(Finding("no-mean", "warning", message))
    return tuple(findings)


def _coverage_findings(
    covered: Mapping[float, Estimate], table: pd.DataFrame, rows: ScoredRows
) -> Findings:
    """A note on the widest interval whose coverage is not what it promised.

    The test is at 99.9%, so that a sound model rarely gets the note.
    """
    for level in reversed(list(covered)):
        observed, _, low, high = covered[level].summary(replace(rows, level=0.999))
        promised = table.promised[level]
        # Mere rounding in a promise of 100% is no miss.
        if promised < low or promised - 1e-9 > high:
            message = (
                f"Intervals that promise {promised:.1%} hold {observed:.1%} of the outcomes, more "
                "of a gap than chance explains. Look at the PIT histogram, then revise the model."
            )
            return (Finding("miscalibrated", "note", message),)
    return ()

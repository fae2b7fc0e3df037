"""The likelihood-ratio test between two fits."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from workbench.core.arguments import check_choice, check_whole
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, Findings, attribute_to, gather
from workbench.core.model import Adapter, HasDensity
from workbench.core.seeds import rng_for
from workbench.display.numbers import format_estimate, format_number
from workbench.display.plots import Axes, colour, get_axes
from workbench.display.result import Result, View, record
from workbench.display.tables import Table
from workbench.frequentist.tests.bootstrap import bootstrap_statistics
from workbench.frequentist.tests.nesting import Nesting, count_parameters, measure_nesting
from workbench.frequentist.tests.pairs import FitUnderTest, ModelPair, pair_fits
from workbench.numerics.maximum_likelihood import best_maximum, reached_supremum
from workbench.numerics.optimisation import Optimum

# Statistics this close are equal, as far as a search towards a boundary can tell.
_TIE = 1e-4
_SEARCH_SLACK = 0.02  # a judgement: searches may fall this far short without being at fault
_ROWS_PER_PARAMETER = 10  # the usual rule of thumb for trusting a large-sample limit


@record
class LikelihoodRatioTest(Result):
    """Whether a full model fits better than it would by chance, were the null model true.

    Attributes:
        statistic: Twice the gain in maximised log-likelihood.
        df: The difference in the number of identified parameters.
        p_value: The chance of so large a statistic under the null, or NaN if it is unknown.
        mcse: The Monte Carlo error of a bootstrap ``p_value``; 0 for chi-squared.
        table: Each model's maximised ``log_likelihood`` and its number of ``parameters``.
    """

    statistic: float
    df: int
    p_value: float
    mcse: float
    table: pd.DataFrame
    _simulated: Floats | None

    def view(self) -> View:
        """State the result and lay out the likelihoods, for printing."""
        if self._simulated is None:
            p = (
                f"p = {format_number(self.p_value)} by chi-squared"
                if self.p_value >= 0
                else "no p-value"
            )
        elif (self._simulated < self.statistic - _TIE).all():
            p = f"p ≤ {self.p_value:.2g}: none of {len(self._simulated):,} simulations got as much"
        else:
            estimate = format_estimate(self.p_value, self.mcse) if self.mcse else "1"
            p = f"p = {estimate} by {len(self._simulated):,} simulations"
        freedom = plural(self.df, "degree") + " of freedom"
        summary = f"The statistic is {format_number(self.statistic)} on {freedom}; {p}."
        table = Table(self.table, places={"log_likelihood": 2})
        return View("Likelihood-ratio test", [summary, table])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the null distribution's tail and the observed statistic.

        Args:
            ax: The Matplotlib axes to draw on. By default, new ones.

        Returns:
            The axes.

        Example:
            >>> test = wb.frequentist.likelihood_ratio_test(study["bmi"], study["both"])
            >>> test.plot().get_xlabel()
            'likelihood-ratio statistic'
        """
        ax = get_axes(ax)
        if self.df:
            x = np.linspace(0, special.chdtri(self.df, 1e-3), 200)
            label = f"chi-squared, {self.df} df"
            ax.plot(x, special.chdtrc(self.df, x), color=colour(0), label=label)
        if self._simulated is not None:
            found = self._simulated[~np.isnan(self._simulated)]
            ax.ecdf(found, complementary=True, color=colour(2), label="simulated from the null")
        label = f"observed: {format_number(self.statistic)}"
        ax.axvline(self.statistic, color=colour(1), label=label)
        ax.set(xlabel="likelihood-ratio statistic", ylabel="chance of exceeding it", yscale="log")
        ax.legend(frameon=False)
        return ax


def likelihood_ratio_test(
    null_fit: FitUnderTest,
    full_fit: FitUnderTest,
    *,
    method: Literal["chi-squared", "bootstrap"] = "chi-squared",
    replications: int = 999,
    seed: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> LikelihoodRatioTest:
    """Test a model against a larger one that contains it: λ = 2 (max ℓ_full − max ℓ_null).

    Each likelihood is maximised without its prior; the draws only start the search.

    Args:
        null_fit: The fit of the smaller model.
        full_fit: The fit of the larger model, to the same rows.
        method: ``"chi-squared"`` refers λ to its large-sample limit (Wilks, 1938). ``"bootstrap"``
            simulates B data sets from the fitted null, and gives p = (1 + #{λ* ≥ λ}) / (1 + B).
            That also holds on boundaries, in small samples and between models that aren't nested.
        replications: B, at least 19: the fewest that can give p = 0.05.
        seed, executor, progress: As for ``wb.fit``. By default, those of the null's study.

    Returns:
        A `LikelihoodRatioTest`, with the ``statistic``, its ``df`` and the ``p_value``.

    Example:
        >>> data = pd.DataFrame({"x": np.arange(30) / 30, "y": np.arange(30) % 7})
        >>> models = {"flat": wm.linear("y ~ 1"), "line": wm.linear("y ~ x")}
        >>> study = wb.fit(models, data, seed=1, progress=False)
        >>> test = wb.frequentist.likelihood_ratio_test(study["flat"], study["line"])
        >>> round(test.statistic, 2), test.df, round(test.p_value, 2)
        (0.19, 1, 0.66)
    """
    check_choice("method", method, ("chi-squared", "bootstrap"))
    replications = check_whole("replications", replications, 19, 1_000_000)  # Each is two fits.
    pair = pair_fits(null_fit, full_fit)
    settings = null_fit.settings.override(seed, executor, progress)
    maxima = null, full = _maximise(pair.null), _maximise(pair.full)
    counts = [count_parameters(pair.null, null), count_parameters(pair.full, full)]
    nesting = _check_nesting(pair, counts, settings.seed)
    statistic, df = 2 * (full.value - null.value), counts[1] - counts[0]
    if nesting.is_nested:
        statistic = _clip_at_zero(statistic, pair)
    simulated, p_value, mcse = None, math.nan, 0.0
    diagnostics: Findings = ()
    if method == "bootstrap":
        regular = not (nesting.singular or null.problem or full.problem)
        simulated, diagnostics = bootstrap_statistics(pair, maxima, regular, replications, settings)
        simulated = np.maximum(simulated, 0) if nesting.is_nested else simulated
        # Negated, so that the NaN of a failed search counts against rejection.
        p_value = (1 + int((~(simulated < statistic - _TIE)).sum())) / (1 + replications)
        mcse = math.sqrt(p_value * (1 - p_value) / replications)
    elif nesting.is_nested:
        p_value = float(special.chdtrc(df, statistic))
        diagnostics = tuple(_diagnose_chi_squared(pair, nesting, null, full))
    names = pd.Index([pair.null.name, pair.full.name], name="model")
    table = pd.DataFrame({"log_likelihood": [null.value, full.value], "parameters": counts}, names)
    inherited = map(_model_findings, (pair.null, pair.full))
    return LikelihoodRatioTest(
        statistic=statistic,
        df=df,
        p_value=p_value,
        mcse=mcse,
        table=table,
        findings=gather(*inherited, _diagnose_nesting(pair, nesting, method), diagnostics),
        _simulated=simulated,
    )


def _maximise(model: HasDensity) -> Optimum:
    """Maximise the likelihood, with a search from each chain in case they found different modes."""
    optimum = best_maximum(model.density, list(model.sample.chains), model.sample.theta)
    if not reached_supremum(optimum):
        raise WorkbenchError(
            f"The likelihood of {model.name!r} has no maximum to test: {optimum.reason}. "
            f"Bound that parameter, or compare the models with wb.compare."
        )
    return optimum


def _check_nesting(pair: ModelPair, counts: list[int], seed: int) -> Nesting:
    """Measure the nesting, and refuse a full model that adds nothing to the null."""
    if counts[0] > counts[1]:
        raise WorkbenchError(
            f"The null, {pair.null.name!r}, has {plural(counts[0], 'parameter')} and "
            f"{pair.full.name!r} has {counts[1]}. Give the smaller model first."
        )
    nesting = measure_nesting(pair, rng_for(seed, "nesting")) if counts[1] else Nesting(0)
    if counts[0] == counts[1] and nesting.is_nested:
        raise WorkbenchError(
            f"{pair.full.name!r} has no more free parameters than {pair.null.name!r}, and gives "
            f"the same likelihoods, so there is nothing to test. Compare priors with wb.compare."
        )
    return nesting


def _clip_at_zero(statistic: float, pair: ModelPair) -> float:
    """Round a negligible statistic to 0, and refuse a negative one, which nesting rules out."""
    if statistic < -_SEARCH_SLACK:
        raise WorkbenchError(
            f"The search found a lower maximum for {pair.full.name!r} than for "
            f"{pair.null.name!r}, which it contains, so it stopped at a local one. Fit "
            f"{pair.full.name!r} with more chains, which start the search."
        )
    return statistic if statistic > _TIE else 0.0


def _model_findings(model: HasDensity) -> Findings:
    """The findings of a model's draws and density, and of any potentials that are left out."""
    findings = [*model.sample.findings, *model.density.structure.potential_findings]
    if isinstance(model, Adapter):
        findings += [finding for finding in model.findings if finding.code == "not-a-density"]
    if undeclared := model.density.structure.undeclared:
        message = (
            f"The potentials {listing(undeclared)} have no declared role, so the test leaves them "
            f"out as prior. Declare them with wb.Candidate(model, potentials=...)."
        )
        findings.append(Finding("undeclared-potential", "warning", message))
    return attribute_to(model.name, findings)


def _diagnose_nesting(pair: ModelPair, nesting: Nesting, method: str) -> Iterator[Finding]:
    if math.isnan(nesting.distance):
        message = (
            "A joint likelihood that can't be simulated gives no way to check that the models are "
            "nested. The p-value holds only if they are, and the null is not on a boundary."
        )
        yield Finding("nesting-unchecked", "warning", message)
    elif not nesting.is_nested:
        consequence = (
            "The p-value tests the null, but rejecting it is no support for the other model"
            if method == "bootstrap"
            else "Chi-squared doesn't apply, so there is no p-value. Use method='bootstrap'"
        )
        message = (
            f"The models are not nested: no setting of {pair.full.name!r} reproduces "
            f"{pair.null.name!r} (the squared differences of their log-likelihoods sum to at "
            f"least {nesting.distance:.2g}). {consequence}; wb.compare ranks them."
        )
        yield Finding("not-nested", "warning", message)


def _diagnose_chi_squared(
    pair: ModelPair, nesting: Nesting, null: Optimum, full: Optimum
) -> Iterator[Finding]:
    """Flag each regularity condition of Wilks's theorem that fails."""
    cure = "Use method='bootstrap'."
    if nesting.singular:
        message = (
            f"It equals {pair.null.name!r} only where {listing(nesting.singular)} is at the end "
            f"of its range or has no effect, so chi-squared doesn't hold. With one parameter at "
            f"its end, p is about twice too large; with one that has no effect, it can be too "
            f"small. {cure}"
        )
        yield Finding("null-on-boundary", "warning", message, pair.full.name)
    for model, optimum in [(pair.null, null), (pair.full, full)]:
        explained = nesting.singular and optimum is full
        if optimum.problem in ("boundary", "separation") and not explained:
            separated = optimum.problem == "separation" and model.outcome.measure == ("mass",)
            cause = optimum.reason + " (separation)" * separated
            message = f"Chi-squared needs an interior maximum, but {cause}. {cure}"
            yield Finding("irregular-maximum", "warning", message, model.name)
    outcome, dim = pair.full.outcome, pair.full.density.dim
    size = max(outcome.values.size, len(outcome.index)) + pair.full.density.structure.side_rows
    if size < _ROWS_PER_PARAMETER * dim:
        message = (
            f"There are {plural(size, 'observation')} for {plural(dim, 'parameter')}. "
            f"Chi-squared is a large-sample limit, and its p-value may be too small. {cure}"
        )
        # Counts of 5 or more, the usual rule for chi-squared, each hold many trials.
        large_counts = "density" not in outcome.measure and np.median(outcome.values) >= 5
        yield Finding("small-sample", "note" if large_counts else "warning", message)

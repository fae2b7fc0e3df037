"""Warp-III bridge sampling: the integral of a density, from its draws.

The estimator is Meng and Wong's (1996), the warp Meng and Schilling's (2002), and the error
Frühwirth-Schnatter's (2004).
"""

import numpy as np
from scipy import optimize, special

from workbench.comparison.evidence.proposals import BatchFn, Elliptical, best_fit, fit_gradients
from workbench.core.arrays import Floats, Rng
from workbench.core.errors import WorkbenchError, plural
from workbench.core.findings import Finding
from workbench.numerics.integration.log_integral import MAX_RELIABLE_MCSE, LogIntegral

FEWEST_DRAWS = 16  # In each chain. Half enter the bridge, and split R-hat needs halves of 4.
_QUICK_DRAWS = 200  # Enough where the posterior is nearly normal, as its ratios then barely vary.
_QUICK_DIM = 40  # Past this, the quick attempt would cost a large part of the full one.
_FEWEST_TERMS = 25  # A judgement: with fewer effective terms, the error is itself a guess.


@np.errstate(all="ignore")
def bridge(
    log_density: BatchFn,
    chains: Floats,
    rng: Rng,
    *,
    gradient: BatchFn | None = None,
    tolerance: float = 0.0013,
) -> LogIntegral:
    """Estimate log ∫ exp(log_density), from chains × draws × dim of that density.

    The first half of each chain fits a proposal and the second half enters the bridge. The work
    stops once the error is below ``tolerance``. With ``gradient`` the proposal fits far better, and
    a nearly normal density needs only about a thousand evaluations.
    """
    _, draws, dim = chains.shape
    if not dim:
        return LogIntegral(float(log_density(np.empty((1, 0)))[0]), 0.0)
    if draws < FEWEST_DRAWS:
        raise WorkbenchError(f"The bridge needs {FEWEST_DRAWS} draws in each chain, not {draws}.")
    fitting, bridging = chains[:, : draws // 2].reshape(-1, dim), chains[:, draws // 2 :]
    if gradient is not None and dim <= _QUICK_DIM:
        subsample = fitting[:: max(1, len(fitting) // (100 + 15 * dim))]
        if proposal := fit_gradients(subsample, gradient(subsample)):
            stride = max(1, min(bridging[..., 0].size // _QUICK_DRAWS, bridging.shape[1] // 8))
            quick = _WarpBridge(log_density, proposal, bridging[:, ::stride], rng)
            if quick.refine(tolerance, len(fitting)) and (result := quick.result()).reliable:
                return result
    gradients = None if gradient is None else gradient(fitting)
    full = _WarpBridge(log_density, best_fit(fitting, gradients), bridging, rng)
    # More proposals are worth their cost only while the error is large enough to matter.
    for multiple, error in ((4, 0.01), (16, 0.04)):
        if full.mcse > max(error, tolerance):
            full.propose(multiple * len(fitting) - len(full.proposed))
    return full.result()


class _WarpBridge:
    """A bridge estimate, ``value`` with its ``mcse``, that more proposals can refine.

    ``drawn`` and ``proposed`` are the log ratios of the warped density to the proposal, at the
    density's draws and at the proposal's.
    """

    def __init__(
        self, log_density: BatchFn, proposal: Elliptical, chains: Floats, rng: Rng
    ) -> None:
        self._log_density, self._proposal, self._rng = log_density, proposal, rng
        self.invalid = 0
        self.drawn = self._log_ratios(np.concatenate(chains)).reshape(chains.shape[:2])
        self.proposed = np.empty(0)
        self.propose(self.drawn.size)

    def propose(self, count: int) -> None:
        """Draw so many more proposals, and update the estimate."""
        fresh = self._log_ratios(self._proposal.draw(count, self._rng))
        self.proposed = np.concatenate([self.proposed, fresh])
        self.value, self.mcse = np.nan, np.nan
        if np.isfinite(self.drawn).all() and np.isfinite(self.proposed).any():
            self._solve()

    def refine(self, tolerance: float, most: int) -> bool:
        """Try to bring the error within ``tolerance`` with ``most`` proposals. True if it is."""
        while not self.mcse <= tolerance:
            needed = 1.1 * (self.mcse / tolerance) ** 2 * (self.drawn.size + len(self.proposed))
            if not needed <= most + self.drawn.size:
                return False
            self.propose(int(needed) - self.drawn.size - len(self.proposed))
        return True

    def result(self) -> LogIntegral:
        """The estimate, with the findings of its diagnostics."""
        findings = self._diagnose()
        if self.invalid:
            message = (
                f"The log density was +inf or NaN at {plural(self.invalid, 'far proposal')}, "
                "which were taken to lie outside the support."
            )
            findings.append(Finding("invalid-proposals", "note", message))
        return LogIntegral(float(self.value), float(self.mcse), tuple(findings))

    def _log_ratios(self, theta: Floats) -> Floats:
        """Warp-III averages the density with its reflection about the proposal's centre."""
        values = self._log_density(np.concatenate([theta, 2 * self._proposal.centre - theta]))
        valid = values < np.inf
        self.invalid += int((~valid).sum())
        both = np.logaddexp(*np.split(np.where(valid, values, -np.inf), 2)) - np.log(2)
        return np.asarray(both - self._proposal.log_density(theta))

    def _solve(self) -> None:
        """Solve Meng and Wong's equation for the optimal bridge. It is monotone in ``value``."""
        effective = _effective_size(self.drawn)
        odds = np.log(effective / len(self.proposed))

        def terms(value: float) -> tuple[Floats, Floats]:
            shift = value - odds
            return special.expit(self.proposed - shift), special.expit(shift - self.drawn)

        def imbalance(value: float) -> float:
            at_proposals, at_draws = terms(value)
            return float(at_proposals.sum() - effective * at_draws.mean())

        low = min(self.drawn.min(), self.proposed.max()) - 50
        high = max(self.drawn.max(), self.proposed.max()) + 50
        self.value = optimize.brentq(imbalance, low, high, xtol=1e-10, disp=False)
        self._terms = at_proposals, at_draws = terms(self.value)
        # Rounding in the density sets a floor, even where the proposal is exact.
        self.mcse = float(np.sqrt(_variance(at_proposals, at_draws, *self._terms) + 1e-16))

    def _diagnose(self) -> list[Finding]:
        """The finding of the first diagnostic that fails, if any does."""
        if not np.isfinite(self.mcse):
            message = (
                "The bridge has no solution: the density is zero at the draws or at every "
                "proposal. Check that the draws belong to this model."
            )
            return [Finding("bridge-failed", "error", message)]
        at_proposals, at_draws = self._terms
        fewest = min(terms.sum() ** 2 / np.square(terms).sum() for terms in self._terms)
        if not fewest >= _FEWEST_TERMS or self.mcse > MAX_RELIABLE_MCSE:
            message = (
                f"The bridge's terms have a heavy tail: about {fewest:.0f} of them carry the "
                f"estimate, whose error is {self.mcse:.2g} or more. The posterior is far from "
                "elliptical for this many draws. Take more draws, or reparameterise."
            )
            return [Finding("bridge-overlap", "warning", message)]
        if (rhat := _split_rhat(at_draws)) > 1.05 + 4 / at_draws.shape[1]:
            message = (
                f"The chains disagree about the bridge's terms (R-hat {rhat:.2f}), so they have "
                "not converged. Sample for longer, or use the tempered estimator."
            )
            return [Finding("bridge-unconverged", "warning", message)]
        if abs(score := _discrepancy(at_proposals, at_draws)) > 5:
            message = (
                f"Two bridge functions disagree by {abs(score):.0f} standard errors, so the "
                "draws don't follow the density: they miss a mode or a tail. Sample again, or "
                "use the tempered estimator."
            )
            return [Finding("bridge-unconverged", "warning", message)]
        return []


def _variance(first: Floats, second: Floats, at_proposals: Floats, at_draws: Floats) -> float:
    """The variance of mean(first) / mean(at_proposals) − mean(second) / mean(at_draws).

    The divisors count as fixed. ``first`` is over independent proposals, and ``second`` over chains
    × draws. With the bridge's own terms for both, it is the estimate's squared error.
    """
    variance = first.var() / at_proposals.mean() ** 2 / first.size
    return float(variance + second.var() / at_draws.mean() ** 2 / _effective_size(second))


def _discrepancy(at_proposals: Floats, at_draws: Floats) -> float:
    """A z-score for the gap between two estimates of one mean over the densities' overlap.

    One is from the proposals and one from the draws, so they agree only if the draws follow
    the density.
    """
    first = np.average(at_proposals, weights=at_proposals)
    second = np.average(1 - at_draws, weights=at_draws)
    deviations = at_proposals * (at_proposals - first), at_draws * (1 - at_draws - second)
    variance = _variance(*deviations, at_proposals, at_draws)
    return float((first - second) / np.sqrt(variance + 1e-8))


def _effective_size(chains: Floats) -> float:
    """The effective sample size of the mean, at most the number of draws."""
    from arviz_stats.base import array_stats

    size = float(array_stats.ess(chains, method="mean"))
    return size if 0 < size < chains.size else chains.size


def _split_rhat(chains: Floats) -> float:
    from arviz_stats.base import array_stats

    halves = chains[:, : chains.shape[1] // 2 * 2].reshape(2 * len(chains), -1)
    return float(array_stats.rhat(halves, method="identity")) if np.ptp(chains) > 1e-6 else 1.0

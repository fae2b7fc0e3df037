"""Condition a prediction on the outcomes of its last rows: by weights, or else by a refit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.predict.given.graphs import unread_observations
from workbench.backends.pymc.predict.given.refit import GivenRowsRefit
from workbench.backends.pymc.predict.given.terms import GivenRowTerms
from workbench.backends.pymc.predict.new_latents import NewLatentSampler
from workbench.backends.pymc.predict.new_row_graph import NewRowSelector
from workbench.backends.pymc.sampling.nuts import SamplerSettings
from workbench.backends.standalone.new_groups import GroupCodes
from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.density import PosteriorSample
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, Findings, gather
from workbench.core.seeds import derive_seed
from workbench.numerics.integration.log_integral import LogIntegral
from workbench.predictive.blocks import Conditioned, ModelComponent, spaced_draws
from workbench.predictive.given.effects import (
    ENOUGH_PROPOSALS,
    MOST_LINKED_EFFECTS,
    find_clusters,
    integrate_effects,
)
from workbench.predictive.given.weights import DrawWeights, is_hopeless

_TRIAL_DRAWS = 200  # Enough to see that weights are hopeless, at a twentieth of the usual cost.


@dataclass(frozen=True, eq=False)
class GivenRowsUpdate:
    """A ``ModelComponent``'s ``condition``.

    Attributes:
        inputs: Gives the inputs of any of the prediction's rows, whose groups are ``groups``.
        rows: Their number.
        predict: Gives the component again, from other draws and some ``known`` new effects.
        sampling: The fit's settings, or None if it can't be sampled again.
    """

    density: ModelDensity
    selector: NewRowSelector
    sampler: NewLatentSampler
    sample: PosteriorSample
    inputs: Callable[[Ints], list[Floats]]
    groups: GroupCodes
    rows: int
    predict: Callable[..., tuple[ModelComponent, Findings]]
    sampling: SamplerSettings | None
    seed: int

    def __call__(self, y: pd.Series, sides: Ints, has_training_rows: bool) -> Conditioned:
        if "float" not in self.density.outcome_distribution().dtype and (y % 1).any():
            raise _impossible_error(y, y.to_numpy() % 1 != 0)
        model = (
            self.density,
            self.selector,
            self.sampler,
            self.density.graph.split(self.sample.theta),
        )
        rows = self.inputs, self.groups, self.rows - len(y)
        terms = GivenRowTerms(*model, *rows, y.to_numpy(float), sides)
        obstacle = None
        if self.density.structure.trees:
            obstacle = "trees can't be refitted to further rows"
        elif not (has_training_rows and self.sampling):
            obstacle = "there are no training rows to refit with"
        elif not terms.is_smooth:
            obstacle = "new effects that are discrete, or have a reshaped prior, can't be refitted"
        found = self._reweight(terms, y, obstacle)
        if isinstance(found, str):
            try:
                found = self._refit(terms, found)
            except WorkbenchError as error:
                found = self._reweight(terms, y, f"a refit failed ({str(error).rstrip('.')})")
        assert isinstance(found, Conditioned)
        return replace(found, findings=gather(found.findings, self._doubts(terms)))

    def _reweight(
        self, terms: GivenRowTerms, y: pd.Series, obstacle: str | None
    ) -> Conditioned | str:
        """The reweighted model, or why it must be refitted. ``obstacle`` is why it can't be."""
        total, seed = len(self.sample.theta), derive_seed(self.seed, "given")
        linked = max((len(effects) for _, effects in find_clusters(terms.units)), default=0)
        if linked > MOST_LINKED_EFFECTS:
            cause = f"they link {linked:,} new effects, past the limit of {MOST_LINKED_EFFECTS}"
            if obstacle is None:
                return cause
            raise WorkbenchError(
                f"The given rows can't be used, as {cause}, and {obstacle}. Give fewer rows at a "
                "time, or fit again with them."
            )
        if obstacle is None and total > 2 * _TRIAL_DRAWS:
            trial = integrate_effects(terms, spaced_draws(total, _TRIAL_DRAWS), np.arange(0), seed)
            if is_hopeless(trial.log_likelihood):
                return "nearly all the weight would fall on a few draws"
        found = integrate_effects(terms, np.arange(total), terms.wanted, seed)
        if not np.isfinite(found.log_likelihood).any():
            draws, rows = spaced_draws(total, min(total, _TRIAL_DRAWS)), np.arange(len(y))
            likelihood = terms.log_terms(draws, rows, terms.draw(draws, rows, seed))[1]
            possible = np.isfinite(likelihood).mean(axis=0)
            raise _impossible_error(y, possible == possible.min())
        weights = DrawWeights.of(found.log_likelihood, self.sample.r_eff)
        if obstacle is None and not weights.reliable:
            return weights.describe()
        known = terms.known_effects(terms.values, found.effects)
        component, _ = self.predict(self.sample, known=known)
        if weights.reliable:
            return Conditioned(weights.apply(component), (), weights.log_evidence)
        tempered, own = weights.temper(), ""
        if terms.shared and found.proposals >= ENOUGH_PROPOSALS / 2:
            own = " Each new group's own effects take its rows in full."
        elif terms.shared:
            own = " The new groups' own effects were hard to draw, and may be far off too."
        message = (
            f"The given rows say too much for the draws to be reweighted ({weights.describe()}), "
            f"and {obstacle}. So the parameters learn from them at only "
            f"{tempered.power:.1%} of their weight, which no mcse allows for.{own} Give "
            "fewer rows at a time, or fit again with them."
        )
        warning = Finding("given-weights-failed", "warning", message)
        evidence = LogIntegral(weights.log_evidence().value, np.nan, (warning,))
        return Conditioned(tempered.apply(component), (warning,), lambda: evidence)

    def _refit(self, terms: GivenRowTerms, cause: str) -> Conditioned:
        assert self.sampling is not None
        seed = derive_seed(self.seed, "given", "refit")
        refit = GivenRowsRefit.run(terms, self.sampling, seed)
        sample = refit.parameters
        values = self.density.graph.split(sample.theta)
        known = terms.known_effects(values, refit.effects[:, terms.wanted])
        message = (
            f"The draws couldn't be reweighted to the {plural(len(terms.y), 'given row')}, as "
            f"{cause}. The model was sampled again with them. To do that only once, add them to "
            "the training rows."
        )
        findings = gather(sample.findings, [Finding("given-refit", "note", message)])
        component, _ = self.predict(sample, known=known)
        return Conditioned(component, findings, partial(refit.log_evidence, self.sample, seed))

    def _doubts(self, terms: GivenRowTerms) -> Findings:
        notes, first = [], terms.first
        if others := unread_observations(self.density, self.selector):
            message = (
                f"Of the given rows, only the outcome is learnt from, and not {listing(others)}, "
                "which shares parameters with it. If that is for censored rows, they were taken as "
                "uncensored. To learn from it too, fit again with the rows."
            )
            notes.append(Finding("given-outcome-only", "warning", message))
        flags = [lookup.is_new(codes) for lookup, codes in self.groups.items()]
        if not terms.shared and any(new[:first].any() and new[first:].any() for new in flags):
            message = (
                "The given rows' new groups are not those of the new rows, which are predicted "
                "from the population. If they are the same, give them labels of one spelling and "
                "type."
            )
            notes.append(Finding("given-other-groups", "note", message))
        return tuple(notes)


def _impossible_error(y: pd.Series, impossible: Bools) -> WorkbenchError:
    return WorkbenchError(
        f"The model gives no probability to the outcome of the given row "
        f"{listing(y.index[impossible])}. Correct it, or leave those rows out."
    )

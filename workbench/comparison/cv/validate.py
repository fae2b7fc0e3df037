"""Score several models on the same units, by cross-validation or WAIC."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.comparison.cv.diagnostics import check_scheme_applies
from workbench.comparison.cv.estimators.lagged_outcomes import check_lags
from workbench.comparison.cv.estimators.unit_scores import NoScore
from workbench.comparison.cv.ranking import Ranking
from workbench.comparison.cv.schemes import Future, Groups, Plan, Scheme, kfold, loo
from workbench.comparison.cv.scores import Score
from workbench.comparison.cv.scoring import cross_validation_score, waic_score
from workbench.comparison.cv.splines_in_time import spline_findings
from workbench.core.alignment import RowAlignment, align_rows
from workbench.core.arrays import Ints
from workbench.core.errors import WorkbenchError, listing, name_model
from workbench.core.findings import Finding, attribute_to, gather
from workbench.core.model import (
    Adapter,
    CanRefit,
    HasDensity,
    HasLogLikelihood,
    NeedsRefits,
    require,
)
from workbench.core.outcome import Outcome
from workbench.core.seeds import rng_for
from workbench.parallel.settings import Runner
from workbench.predictive.new_rows import RowChange
from workbench.predictive.predictive import Predictive

type Models = Mapping[str, Adapter]

_DEFAULT_FOLDS = 10


def rank_by_validation(models: Models, scheme: Scheme | None, seed: int, runner: Runner) -> Ranking:
    """Cross-validate every model under one plan. With no scheme, a failure is only a finding."""
    if scheme is not None and not isinstance(scheme, Scheme):
        raise WorkbenchError(
            f"`validation` can't be {scheme!r}. Use wb.cv.loo(), wb.cv.kfold(k), "
            "wb.cv.groups(labels) or wb.cv.future(after=n)."
        )
    alignment = align_models(models)
    chosen = scheme or _default_scheme(models, len(alignment.index))
    if isinstance(chosen, Future) and chosen.time is None:
        _check_one_order(alignment)
    frames = [
        model.data.iloc[alignment.orders[name]]
        for name, model in models.items()
        if isinstance(chosen, Groups | Future) and model.data is not None
    ]
    plan = chosen.plan(_shared_outcome(models, alignment), frames, rng_for(seed, "folds"))
    score = partial(cross_validation_score, scheme=chosen, seed=seed, runner=runner)
    ranking = _rank(models, alignment, plan, chosen, score)
    if scheme is not None:
        ranking.require_any()
    return ranking


def rank_by_waic(models: Models, *, with_trees: bool = False) -> Ranking:
    """Every model's WAIC, on the rows that they share. That of trees is too doubtful to rank by."""

    def score(model: Adapter, order: Ints, plan: Plan) -> Score:
        if isinstance(model, HasDensity) and model.density.structure.trees and not with_trees:
            message = "WAIC is left out, as it can flatter trees. Go by cross-validation."
            raise NoScore(Finding("row-latents", "note", message))
        return waic_score(model, order, plan)

    alignment = align_models(models)
    return _rank(models, alignment, Plan.by_row("WAIC", alignment.index), None, score)


def align_models(models: Models) -> RowAlignment:
    """Match the models' rows, or refuse models that can't be scored on the same data."""
    for model in models.values():
        if not isinstance(model, CanRefit):
            require(model, HasLogLikelihood, "score")
    return align_rows({name: model.outcome for name, model in models.items()})


def _default_scheme(models: Models, rows: int) -> Scheme:
    """LOO, unless a model must be refitted. All are then scored on the same folds."""
    if all(
        isinstance(m, HasLogLikelihood) and not isinstance(m, NeedsRefits) for m in models.values()
    ):
        return loo()
    return kfold(max(2, min(_DEFAULT_FOLDS, rows)))


def _check_one_order(alignment: RowAlignment) -> None:
    if odd := [name for name, order in alignment.orders.items() if (np.diff(order) < 0).any()]:
        raise WorkbenchError(
            f"The rows of {listing(odd)} are in another order than those of "
            f"{alignment.reference!r}. wb.cv.future needs every model's rows in the order of time, "
            "or else each row's time: wb.cv.future(..., time=...)."
        )


def _shared_outcome(models: Models, alignment: RowAlignment) -> Outcome:
    """The reference's rows, with classes if any model knows the outcome to have them."""
    reference = models[alignment.reference].outcome
    for name, model in models.items():
        if model.outcome.classes is not None:
            values = model.outcome.values[alignment.orders[name]]
            return replace(reference, values=values, classes=model.outcome.classes)
    return reference


def _rank(
    models: Models,
    alignment: RowAlignment,
    plan: Plan,
    scheme: Scheme | None,
    score: Callable[[Adapter, Ints, Plan], Score],
) -> Ranking:
    scores: dict[str, Score] = {}
    failures: list[Finding] = []
    unscored: dict[str, Callable[[RowChange | None], Predictive]] = {}
    for name, own in models.items():
        model = own.for_refits() if isinstance(own, NeedsRefits) else own
        order = alignment.orders[name]
        time_of = None if plan.time_of is None else plan.time_of[np.argsort(order)]
        with name_model(name):
            try:
                check_scheme_applies(model, scheme, time_of)
                check_lags(model, scheme, time_of)
                found = score(model, order, plan)
                doubts = spline_findings(own, time_of)
                scores[name] = replace(found, findings=gather(found.findings, doubts))
            except NoScore as failure:
                failures += attribute_to(name or None, [failure.finding])
                unscored |= {name: failure.held_out} if failure.held_out else {}
    best_first = sorted(scores, key=lambda name: (-scores[name].elpd, name))
    return Ranking(plan, {name: scores[name] for name in best_first}, gather(failures), unscored)

"""One model's score under a scheme, by the best method that its abilities allow.

A model works on its own order of rows. Shared row j is the model's row ``order[j]``.
"""

from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.comparison.cv import diagnostics
from workbench.comparison.cv.changed_rows import change_inputs, refit_in_folds
from workbench.comparison.cv.estimators.future import leave_future_out
from workbench.comparison.cv.estimators.held_out_draws import (
    held_out_component,
    joint_log_likelihood,
)
from workbench.comparison.cv.estimators.kfold import positions_by_code, score_folds
from workbench.comparison.cv.estimators.lagged_outcomes import needs_paths, steps_ahead
from workbench.comparison.cv.estimators.pointwise import PsisLoo, log_mean_exp, psis_loo, waic_terms
from workbench.comparison.cv.estimators.refits import WeightedPosterior
from workbench.comparison.cv.estimators.repair import (
    flag_bounding_rows,
    flag_flexible_model,
    psis_scores,
    repair_loo,
)
from workbench.comparison.cv.estimators.unit_scores import METHODS, HeldOutScores, NoScore
from workbench.comparison.cv.integrated_fit import Integration, integrate_latents
from workbench.comparison.cv.plain_refits import log_scores, predict_by_refits
from workbench.comparison.cv.schemes import Future, Groups, LeaveOneOut, Plan, Scheme
from workbench.comparison.cv.scores import CrossValidation, Loo, Score, total_error
from workbench.core.arrays import Floats, Ints
from workbench.core.density import OtherFolds, condition_on
from workbench.core.errors import WorkbenchError, plural
from workbench.core.findings import Finding, Findings, attribute_to, gather
from workbench.core.model import Adapter, HasDensity, HasLogLikelihood, require
from workbench.core.seeds import derive_seed
from workbench.parallel.settings import Runner
from workbench.predictive.new_rows import RowChange
from workbench.predictive.predictive import Predictive


def waic_score(model: Adapter, order: Ints, plan: Plan) -> Score:
    """The widely applicable information criterion (Watanabe, 2010), on the scale of elpd."""
    latents = integrate_latents(model, one_row_out=True)
    scored = latents.fit or require(model, HasLogLikelihood, "WAIC")
    elpd, errors, p, mcse = model.remember("waic", lambda: waic_terms(scored.log_likelihood))
    table = pd.DataFrame({"elpd": elpd[order], "mcse": errors[order], "p": p[order]}, plan.index)
    findings = *diagnostics.waic_findings(table), *latents.findings, *latents.reweighting_findings
    return Score(**_totals(model, plan, table, mcse, findings))


def cross_validation_score(
    model: Adapter, order: Ints, plan: Plan, scheme: Scheme, seed: int, runner: Runner
) -> CrossValidation:
    """By reweighting draws where the model has a log-likelihood, and otherwise by refitting."""
    if not isinstance(model, HasLogLikelihood):
        return _score_by_refits(model, order, plan, seed, runner)
    times = None if plan.time_of is None else plan.time_of[np.argsort(order)]
    along_paths = needs_paths(model, scheme, times)
    latents = Integration()  # Paths take each row's latents from the draws.
    if not along_paths:
        latents = integrate_latents(model, one_row_out=isinstance(scheme, LeaveOneOut))
    scored = latents.fit or model
    psis = model.remember(("psis", latents.fit), partial(_psis, scored))
    scores = _held_out_scores(model, latents, order, plan, scheme, psis, seed, runner)
    table = _table(model, latents, order, plan, scores, psis)
    findings = [*diagnostics.refit_findings(table, scores, plan.unit), *latents.findings]
    kind = CrossValidation
    if isinstance(scheme, LeaveOneOut):
        table = table.assign(pareto_k=psis.k[order], unrepaired=psis.elpd[order])
        findings += diagnostics.loo_findings(table, psis, scheme, model, latents.left)
        findings += latents.reweighting_findings
        kind = partial(Loo, k_threshold=psis.threshold)  # type: ignore[assignment]
    totals = _totals(model, plan, table, scores.mcse, findings)

    refits = cache(partial(refit_in_folds, model, order, plan, seed))

    def held_out_rows(change: RowChange | None) -> Predictive:
        whole, rows = require(model, HasDensity, "held-out prediction"), order[plan.rows]
        posterior, draws = latents.fit or whole, list(scores.draws)
        if change and along_paths:
            raise WorkbenchError(
                f"{model.name!r} forecasts from its own earlier outcomes, which other actions "
                "would have changed. Assess the policy on test rows."
            )
        if change and latents.fit:
            posterior, draws = whole, list(refits())
        ahead = steps_ahead(model, scheme) if along_paths else None
        component = held_out_component(model.name, posterior, draws, rows, ahead)
        if change:
            component = change_inputs(model, component, draws, rows, change)
        mixture = Predictive((component,), plan.row_index[plan.rows])
        return _held_out(model, order, plan, totals["findings"], seed, mixture, change)

    return kind(**totals, held_out_rows=held_out_rows)


def _score_by_refits(
    model: Adapter, order: Ints, plan: Plan, seed: int, runner: Runner
) -> CrossValidation:
    predictive, predict_changed = predict_by_refits(model, order, plan, seed, runner)

    def held_out(findings: Findings, change: RowChange | None) -> Predictive:
        mixture = predict_changed(change) if change else predictive
        return _held_out(model, order, plan, findings, seed, mixture, change)

    try:
        table, mcse, findings = log_scores(model, order, plan, predictive)
    except NoScore as failure:
        raise NoScore(failure.finding, partial(held_out, predictive.findings)) from None
    totals = _totals(model, plan, table, mcse, predictive.findings + findings)
    return CrossValidation(**totals, held_out_rows=partial(held_out, totals["findings"]))


def _psis(model: HasLogLikelihood) -> PsisLoo:
    psis = psis_loo(model.log_likelihood)
    if not isinstance(model, HasDensity):
        return psis
    return flag_flexible_model(flag_bounding_rows(psis, model), model)


def _held_out_scores(
    model: Adapter,
    latents: Integration,
    order: Ints,
    plan: Plan,
    scheme: Scheme,
    psis: PsisLoo,
    seed: int,
    runner: Runner,
) -> HeldOutScores:
    if not isinstance(model, HasDensity):
        logs = require(model, HasLogLikelihood, "LOO").log_likelihood
        return model.remember("psis scores", partial(psis_scores, psis, logs))
    posterior, key = (latents.fit or model).for_worker(), repr(scheme)
    full = WeightedPosterior.full(posterior, derive_seed(seed, model.name))
    if isinstance(scheme, LeaveOneOut):
        run = partial(repair_loo, full, psis, scheme, runner)
    elif isinstance(scheme, Future):
        assert plan.time_of is not None
        times = plan.time_of[np.argsort(order)]
        run = partial(
            leave_future_out, full, scheme, runner, times, needs_paths(model, scheme, times)
        )
        key += str(hash(times.tobytes()))
    else:
        assert plan.fold_of is not None
        shared_row = np.argsort(order)
        folds, units = plan.fold_of[shared_row], plan.unit_of[shared_row] if plan.joint else None
        reweight = isinstance(scheme, Groups) and not latents.reweighting_findings
        run = partial(score_folds, full, folds, units, runner, reweight)
        key = repr((type(scheme), *(c is None or hash(c.tobytes()) for c in (folds, units))))
    return model.remember(("validation", key, seed), run)


def _table(
    model: Adapter,
    latents: Integration,
    order: Ints,
    plan: Plan,
    scores: HeldOutScores,
    psis: PsisLoo,
) -> pd.DataFrame:
    """The estimates, which come method by method, as one row for each of the plan's units."""
    entries, unit_of = scores.estimates, plan.unit_of[np.argsort(order)]
    by_unit = np.argsort(unit_of[np.concatenate([entry.rows for entry in entries])])
    elpd, mcse, reliable = (
        np.concatenate([getattr(entry, field) for entry in entries])[by_unit]
        for field in ("elpd", "mcse", "reliable")
    )
    codes = np.repeat([METHODS.index(e.method) for e in entries], [len(e.rows) for e in entries])
    in_sample = psis.lpd[order[plan.rows]]
    if plan.joint:
        in_sample = _joint_lpd(latents.fit or require(model, HasDensity, "score by group"), unit_of)
    columns = {
        "elpd": elpd,
        "mcse": mcse,
        "p": in_sample - elpd,
        "method": pd.Categorical.from_codes(codes[by_unit], METHODS).remove_unused_categories(),
        "reliable": reliable,
    }
    return pd.DataFrame(columns, plan.index)


def _joint_lpd(posterior: HasDensity, unit_of: Ints) -> Floats:
    """Each group's log predictive density, under the posterior that has seen it."""
    density = condition_on(posterior.density, OtherFolds(unit_of, unit_of))
    joint = partial(joint_log_likelihood, density, posterior.sample.theta)
    return np.concatenate([log_mean_exp(joint(rows)) for rows in positions_by_code(unit_of)])


def _totals(
    model: Adapter, plan: Plan, table: pd.DataFrame, mcse: float, findings: Iterable[Finding]
) -> dict[str, Any]:
    """The fields that every ``Score`` has."""
    elpd, method = table["elpd"].to_numpy(), plan.method
    title = f"{model.name}: {method}" if model.name else method[0].upper() + method[1:]
    structure = model.density.structure if isinstance(model, HasDensity) else None
    findings = gather(model.findings, diagnostics.potential_findings(structure), findings)
    return {
        "elpd": float(elpd.sum()),
        "se": total_error(elpd, plan.clusters),
        "mcse": mcse,
        "p": float(table["p"].to_numpy().sum()),
        "table": table,
        "findings": gather(attribute_to(model.name or None, findings), plan.findings),
        "title": f"{title}, on {plural(len(table), plan.unit)}",
        "unit": plan.unit,
    }


def _held_out(
    model: Adapter,
    order: Ints,
    plan: Plan,
    findings: Findings,
    seed: int,
    mixture: Predictive,
    change: RowChange | None,
) -> Predictive:
    """The predictive of the scored rows, with their inputs and true outcomes."""
    outcome, rows, index = model.outcome, order[plan.rows], plan.row_index[plan.rows]
    inputs = None if model.data is None else model.data.iloc[rows].set_axis(index)
    return Predictive(
        components=mixture.components,
        model_weights=mixture.model_weights,
        index=index,
        classes=outcome.classes,
        findings=findings,
        origin="held-out",
        inputs=change(inputs) if change else inputs,
        observed=outcome.series().iloc[rows].set_axis(index) if outcome.is_scalar else None,
        censoring=outcome.censoring and outcome.censoring.take(rows),
        recoded=model.recoded_outcome,
        clusters=None if plan.cluster_of is None else plan.cluster_of[plan.rows],
        seed=derive_seed(seed, "held-out"),
    )

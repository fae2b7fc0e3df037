"""Cross-validation of a model that can only fit and predict, by refitting it for each fold."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from workbench.comparison.cv.estimators.unit_scores import REFIT, NoScore
from workbench.comparison.cv.schemes import MOST_REFITS, Plan
from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding
from workbench.core.model import Adapter, CanRefit, FittedModel, require
from workbench.core.seeds import derive_seed
from workbench.parallel.settings import Runner
from workbench.predictive.blocks import ModelDraws, RowBlock
from workbench.predictive.predictive import Predictive


def score_by_refits(
    model: Adapter, order: Ints, plan: Plan, seed: int, runner: Runner
) -> tuple[pd.DataFrame, float, Predictive]:
    """Each unit's score, the Monte Carlo error of their sum, and the scored rows' predictive.

    Such a model predicts rows one by one, so a group's joint score is the sum of its rows'.
    """
    if plan.refits > MOST_REFITS:
        message = (
            f"The scheme needs {plan.refits:,} refits, and the limit is {MOST_REFITS:,}. Use fewer "
            "folds, or score fewer rows."
        )
        raise NoScore(Finding("too-many-refits", "error", message))
    assert model.data is not None
    splits = plan.splits()
    data, y = model.data.iloc[order], model.outcome.series().iloc[order].to_numpy()
    refit = partial(_refit, require(model, CanRefit, "refit"), derive_seed(seed, model.name))
    try:
        tasks = [(number, np.sort(order[train])) for number, (train, _) in enumerate(splits)]
        fits = runner.map(refit, tasks, f"{model.name}: refitting")
        parts = [fit.predict(data.iloc[test]) for fit, (_, test) in zip(fits, splits, strict=True)]
        position = np.argsort(np.concatenate([test for _, test in splits]))
        predictive, y = _concatenate(parts).take(position), y[plan.rows]
        elpd = predictive.log_density(y).to_numpy()
        full = require(model, FittedModel, "prediction").predict(data.iloc[plan.rows])
        in_sample = full.log_density(y).to_numpy()
    except Exception as error:  # The user's own code can fail in any way.
        message = f"It could not be scored by refits. {type(error).__name__}: {error}"
        raise NoScore(Finding("refit-failed", "error", message)) from error
    if (impossible := ~np.isfinite(elpd)).any():
        message = (
            f"It gives the held-out outcomes of the rows {listing(predictive.index[impossible])} "
            "no probability, so it has no log score. Smooth its predictions."
        )
        raise NoScore(Finding("refit-failed", "error", message))
    mcse = predictive.map_rows(partial(_log_mean_error, predictive.encode_outcomes(y), elpd))
    # The rows of one refit share its draws, so at worst their errors add up.
    fold_of = np.repeat(np.arange(len(parts)), [len(part) for part in parts])[position]
    table = pd.DataFrame({"elpd": elpd, "mcse": mcse, "p": in_sample - elpd})
    table = table.groupby(plan.unit_of[plan.rows]).sum().set_axis(plan.index)
    total_mcse = float(np.linalg.norm(np.bincount(fold_of, mcse)))
    return (
        table.assign(method=pd.Categorical([REFIT] * len(table)), reliable=True),
        total_mcse,
        predictive,
    )


def _refit(model: CanRefit, seed: int, task: tuple[int, Ints]) -> FittedModel:
    return model.fit_rows(task[1], derive_seed(seed, "refit", task[0]))


def _concatenate(parts: list[Predictive]) -> Predictive:
    """The rows of several predictives, one after another."""
    if any(len(part.components) > 1 for part in parts):
        raise WorkbenchError("Its predictions are a mixture. Compare the models in it one by one.")
    sizes, components = [len(part) for part in parts], [part.components[0] for part in parts]
    part_of, starts = np.repeat(np.arange(len(parts)), sizes), np.cumsum([0, *sizes])

    def evaluate(rows: Ints) -> ModelDraws:
        part = int(part_of[rows[0]])
        return components[part].draws_for(rows - starts[part])

    draws = max(component.draws for component in components)
    joined = replace(components[0], draws=draws, evaluate=evaluate, partition=part_of)
    index = parts[0].index.append([part.index for part in parts[1:]])
    findings = tuple(finding for part in parts for finding in part.findings)
    return replace(
        parts[0], components=(joined,), index=index, findings=findings, inputs=None, outside=None
    )


def _log_mean_error(y: Floats, elpd: Floats, block: RowBlock) -> Floats:
    """The Monte Carlo error of each row's log mean likelihood, by the delta method."""
    [dist], outcomes = block.dists, y[block.rows]
    if hasattr(dist, "probabilities"):
        ratios = dist.probabilities[:, np.arange(len(outcomes)), outcomes] / np.exp(
            elpd[block.rows]
        )
    else:
        ratios = np.exp(dist.log_density(outcomes) - elpd[block.rows])
    return np.sqrt(block.parts[0].average((ratios - 1) ** 2) / len(ratios))

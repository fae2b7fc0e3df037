"""A PyMC model's forecast, as a ``Predictive`` whose draws are whole paths."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.columns.reader import recoding_findings
from workbench.backends.pymc.prepared import PreparedModel
from workbench.backends.pymc.series.gaussian import exact_marginals
from workbench.backends.pymc.series.paths import (
    OUTCOME,
    Paths,
    SeriesModel,
    Simulator,
    sampled_with,
    seeded,
)
from workbench.backends.pymc.series.processes import MOST_CELLS
from workbench.core.arrays import Floats, Ints
from workbench.core.density import PosteriorSample
from workbench.core.errors import WorkbenchError
from workbench.core.findings import Finding, Findings, attribute_to, gather
from workbench.core.seeds import derive_seed
from workbench.distributions.conditional import ClassDistribution, Conditional
from workbench.distributions.derived import PointMass
from workbench.predictive.blocks import Drawn, ModelComponent, ModelDraws
from workbench.predictive.extrapolation import check_extrapolation
from workbench.predictive.forecast.labels import date_findings
from workbench.predictive.joint_draws import expected_outcomes, simulate_outcomes
from workbench.predictive.predictive import Predictive

_FEWEST_PATHS = 4000  # As many as a default fit has draws: a mean's error is then 1.6% of the sd.
_CELLS_AT_ONCE = 2**22  # A ceiling on memory, for the paths that are simulated together.
_INNER_PATHS = 256  # They leave in a mean path 1/16 of the sd of the noise that it averages out.


def forecast_series(
    fit: PreparedModel, sample: PosteriorSample, model: SeriesModel, new: Any, frame: pd.DataFrame
) -> Predictive:
    """The steps past the training rows. ``frame`` has their labels, and the columns of ``new``."""
    lagged, seed = model.lagged_for(len(frame), all_known=True), derive_seed(fit.seed, "forecast")
    rows = model.columns.read(new, frame, lagged)
    simulator = Simulator(model, lagged, rows, sample.theta, np.arange(len(frame)))
    component, notes = _marginals(fit.name, simulator, sample.r_eff, seed)
    outside, warnings = check_extrapolation(rows.ranges, frame.index)
    is_by_row = lagged.lags or any(read.by_row for read in model.reads.processes)
    training = pd.DataFrame(index=fit.outcome.index) if fit.frame is None else fit.frame
    findings = gather(
        warnings,
        date_findings(training, frame) if is_by_row else (),
        rows.findings,
        lagged.findings(frame),
        recoding_findings((), fit.recoded_outcome),
        notes,
    )
    return Predictive(
        (component,),
        frame.index,
        fit.outcome.classes,
        gather(fit.findings, attribute_to(fit.name, findings)),
        inputs=frame,
        outside=outside,
        censoring=fit.outcome.censoring and fit.outcome.censoring.of_new_rows(frame),
        seed=seed,
        prevalence=fit.outcome.class_shares(),
        recoded=fit.recoded_outcome,
    )


def _marginals(
    name: str, simulator: Simulator, r_eff: float, seed: int
) -> tuple[ModelComponent, Findings]:
    """Each step by itself: exactly, or else by its own distribution at the end of each path."""
    if (exact := exact_marginals(simulator)) is not None:
        component = replace(ModelComponent.of_distribution(name, exact), r_eff=r_eff, ordered=True)
        return replace(component, simulate_shared=partial(_joint_paths, name, simulator)), ()
    repeats = -(-_FEWEST_PATHS // len(simulator.theta))
    if repeats > 1:
        simulator = replace(simulator, theta=simulator.theta.repeat(repeats, axis=0))
    paths, count = simulator.run(seeded(seed)), len(simulator.theta)

    def evaluate(rows: Ints) -> ModelDraws:
        return ModelDraws(simulator.distribution(paths, rows))

    evaluate(np.array([len(simulator.steps) - 1]))  # So that a refusal comes at once.
    joint = partial(_joint_paths, name, simulator)
    component = ModelComponent(name, count, evaluate, r_eff / repeats, None, True, joint)
    shortest = min(simulator.lagged.shortest, default=len(simulator.steps))
    if not paths.processes and shortest >= len(simulator.steps):
        return component, ()
    message = (
        f"The forecast averages over {count:,} simulated paths, so a mean has a Monte Carlo error "
        f"of up to {(count * min(r_eff / repeats, 1)) ** -0.5:.1%} of its step's sd. What the "
        "paths add counts as uncertainty about the parameters, in uncertainty() and in p_best."
    )
    return component, (Finding("forecast-simulated", "note", message),)


def _joint_paths(
    name: str, simulator: Simulator, draws: Ints, of: Drawn, seed: int
) -> ModelComponent:
    """A fresh path for each of some draws, as a model whose outcomes are certain."""
    count, steps = len(draws), len(simulator.steps)
    if count * steps > MOST_CELLS:
        raise WorkbenchError(
            f"{count:,} paths of {steps:,} steps are past the limit of {MOST_CELLS:,} values. Take "
            "fewer draws, or forecast fewer steps."
        )
    theta, work = simulator.theta, _outcome_paths if of == "outcome" else _mean_paths
    size = max(1, _CELLS_AT_ONCE // (steps + theta.shape[1]))
    pieces = [
        work(replace(simulator, theta=theta[draws[start : start + size]]), seeded(seed, start))
        for start in range(0, count, size)
    ]
    values, classes = np.concatenate(pieces), simulator.lagged.outcome.classes
    if classes is None:
        return ModelComponent.of_distribution(name, PointMass(values))
    probabilities = np.eye(len(classes))[values.astype(int)] if of == "outcome" else values
    return ModelComponent.of_distribution(name, ClassDistribution(probabilities))


def _outcome_paths(simulator: Simulator, noise: Callable[..., Any]) -> Floats:
    paths, steps = simulator.run(noise), np.arange(len(simulator.steps))
    fed_back = paths.outcomes[:, :-1]
    last = simulator.distribution(paths, steps[fed_back.shape[1] :])
    return np.hstack([fed_back, simulate_outcomes(last, noise(OUTCOME))])


def _mean_paths(simulator: Simulator, noise: Callable[..., Any]) -> Floats:
    """The expected outcomes given the parameters and the latent series, with no outcome's noise."""
    processes, steps = simulator.simulate_processes(noise), np.arange(len(simulator.steps))

    def follow(feedback: Callable[[Conditional, int], Floats]) -> tuple[Paths, Floats]:
        paths = simulator.with_outcomes(processes, feedback)
        return paths, expected_outcomes(simulator.distribution(paths, steps))

    sampled = sampled_with(noise(OUTCOME))
    noisy, total = follow(sampled)
    if min(simulator.lagged.shortest, default=len(steps)) >= len(steps):
        return total
    if simulator.lagged.outcome.classes is None:
        with suppress(WorkbenchError):  # A lagged count may have to be whole.
            # Where the mean is linear in the lags, the earlier means can stand in for them.
            quiet, means = follow(lambda dist, step: expected_outcomes(dist))
            between = (noisy.outcomes + quiet.outcomes) / 2
            _, middle = follow(lambda dist, step: between[:, [step]])
            if np.allclose(2 * middle, total + means, 1e-7, 1e-7 * np.abs(means).mean()):
                return means
    return np.asarray(
        sum((follow(sampled)[1] for _ in range(_INNER_PATHS - 1)), total) / _INNER_PATHS
    )

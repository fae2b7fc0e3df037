"""Outcomes that a model simulates for its training rows, from its prior or its posterior."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.checks.censored import Replication
from workbench.checks.predictive_check import REPLICATIONS, PredictiveCheck, check_replications
from workbench.core.arrays import Floats, Rng
from workbench.core.censoring import ABOVE, BELOW, EXACT, CensoredTimes
from workbench.core.errors import WorkbenchError
from workbench.core.model import Adapter, HasDensity, require
from workbench.core.seeds import rng_for
from workbench.distributions.conditional import NumericDistribution
from workbench.numerics.kaplan_meier import censoring_survival


def posterior_check(model: Adapter, statistics: Mapping[str, Any], seed: int) -> PredictiveCheck:
    """One replication for each of some draws that are spread evenly over the chains."""
    fit, rng = require(model, HasDensity, "predictive check"), _rng(seed, model)
    draws = fit.sample.theta
    points = draws[np.linspace(0, len(draws) - 1, REPLICATIONS).round().astype(int)]
    replications = _simulate(fit, points, rng)
    return check_replications(
        model.outcome, replications, "posterior", statistics, model.name, model.findings
    )


def prior_check(
    model: Any, statistics: Mapping[str, Any], seed: int, name: str | None
) -> PredictiveCheck:
    """``model`` has a density and a prior, but need not have been sampled."""
    rng = _rng(seed, model)
    message = (
        "The prior can't be drawn from: it is improper (Flat, HalfFlat, CAR), a density with no "
        "way to draw, or cut down to almost nothing by a constraint. Use proper PyMC "
        "distributions, or check the posterior."
    )
    try:
        draw = model.prior(None, (), model.seed).draw
    except WorkbenchError as error:
        raise WorkbenchError(message) from error
    if draw is None:
        raise WorkbenchError(message)
    replications = _simulate(model, draw(REPLICATIONS, rng), rng)
    return check_replications(model.outcome, replications, "prior", statistics, name, ())


def _rng(seed: int, model: Adapter) -> Rng:
    return rng_for(seed, "predictive check", model.name)


def _simulate(model: HasDensity, points: Floats, rng: Rng) -> Iterator[Replication | None]:
    """The outcomes at each point, or None where its parameters are too extreme to draw from."""
    data = Replication.of_data(model.outcome)
    for point in points:
        try:
            with np.errstate(all="ignore"):
                made = _replicate(model, data, point, rng)
        except NotImplementedError as error:
            raise WorkbenchError(
                f"The outcome {model.outcome.name!r} has a density but no way to draw from it. "
                "Give its CustomDist a dist= or a random=."
            ) from error
        except (ValueError, OverflowError):
            yield None
        else:
            yield made if np.isfinite(made.values).all() else None


def _replicate(model: HasDensity, data: Replication, point: Floats, rng: Rng) -> Replication:
    """Outcomes that are censored as any of the data were, by the conditional bootstrap.

    A censored row keeps its limit. Any other gets one from the Kaplan–Meier curve of the limits,
    given that it lies beyond the row's outcome (Davison and Hinkley, 1997).
    """
    if data.sides is None:
        return Replication(model.density.simulate(point, rng))
    y = data.values.ravel()
    dist = model.density.dist(point[None], np.arange(len(y)))
    assert isinstance(dist, NumericDistribution)
    values, sides = dist.sample(rng).ravel(), np.full(len(y), EXACT)
    for side in (BELOW, ABOVE):
        seen = CensoredTimes.on_side(y, data.sides, side, data.whole)
        drawn = censoring_survival(seen.times, seen.censored).sample_from(seen.times, rng)
        limits = np.where(seen.censored, seen.times, drawn)
        cut = side * values > limits
        values, sides = (
            np.where(cut, side * (limits + data.whole), values),
            np.where(cut, side, sides),
        )
    return replace(data, values=values.reshape(data.values.shape), sides=sides)

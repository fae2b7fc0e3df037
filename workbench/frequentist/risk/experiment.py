"""A Monte Carlo experiment, which applies several estimators to the same simulated data sets."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arguments import check_whole
from workbench.core.arrays import Floats, Rng
from workbench.core.errors import WorkbenchError
from workbench.core.seeds import rng_for
from workbench.frequentist.arguments import (
    MOST_REPLICATIONS,
    LossFunction,
    annotate_errors,
    key_by_text,
    resolve_seed,
)
from workbench.frequentist.risk.replications import Replications, Run
from workbench.numerics.losses import squared

type Estimators = Callable[[Any], Any] | Mapping[str, Callable[[Any], Any]]
type Simulator = Callable[[Any, int, Rng], Any]
type Estimand = Callable[[Any], Any]


class Experiment:
    """Estimators, with the means to simulate data and score them. See `estimator_risk`."""

    def __init__(
        self,
        estimators: Estimators,
        simulate: Simulator,
        loss: LossFunction | None,
        target: Estimand | None,
        replications: int,
        seed: int | None,
    ) -> None:
        if callable(estimators):
            estimators = {getattr(estimators, "__name__", "estimator"): estimators}
        self.estimators = key_by_text("estimators", estimators, "{'mean': np.mean}")
        self._simulate, self._loss, self._target = simulate, loss, target
        optional = [(name, f) for name, f in [("loss", loss), ("target", target)] if f]
        for name, function in [*self.estimators.items(), ("simulate", simulate), *optional]:
            if not callable(function):
                raise WorkbenchError(f"{name!r} is a {type(function).__name__}. Give a function.")
        self._replications = check_whole("replications", replications, 100, MOST_REPLICATIONS)
        self._seed = resolve_seed(seed)

    def run_at(self, parameter: Any, n: int, *purpose: object, only: str | None = None) -> Run:
        """Run the experiment with the same parameter in every replication."""
        return self.run(lambda _: parameter, n, *purpose, only=only)

    def run(
        self, draw: Callable[[Rng], Any], n: int, *purpose: object, only: str | None = None
    ) -> Run:
        """Simulate data sets of size n, each at a parameter from ``draw``, and score the estimates.

        Every estimator sees the same data, which makes their differences precise. ``purpose``
        selects the random stream, and ``only`` names one estimator to run alone.
        """
        rng, truths = rng_for(self._seed, "estimators", n, *purpose), []
        estimates: dict[str, list[Any]] = {k: [] for k in self.estimators if only in (None, k)}
        with annotate_errors(f"simulating data with n = {n} and estimating from them"):
            for _ in range(self._replications):
                theta = draw(rng)
                truths.append(theta if self._target is None else self._target(theta))
                data = self._simulate(theta, n, rng)
                for name, values in estimates.items():
                    # A copy, since an estimator may sort its data in place.
                    values.append(self.estimators[name](deepcopy(data)))
        return {name: self._score(name, values, truths) for name, values in estimates.items()}

    def _score(self, name: str, estimates: list[Any], truths: list[Any]) -> Replications:
        """Find one estimator's loss and error in each replication."""
        if isinstance(truths[0], pd.Series) and isinstance(estimates[0], pd.Series):
            estimates = [e.reindex(t.index) for e, t in zip(estimates, truths, strict=True)]
        estimate = _as_array(f"The estimates of {name!r}", estimates)
        truth = _as_array("The parameters (or what target= makes of them)", truths)
        if estimate.squeeze().shape != truth.squeeze().shape:
            raise WorkbenchError(
                f"{name!r} gives estimates of shape {estimate.shape[1:]} for a parameter of shape "
                f"{truth.shape[1:]}. If it estimates part of the parameter, say which with target=."
            )
        estimate = estimate.reshape(truth.shape)
        errors = (estimate - truth).reshape(len(truth), -1)
        if self._loss is None:
            with np.errstate(over="ignore"):
                return Replications(squared(errors, 0).sum(axis=1), errors)
        losses = _as_array("The losses", list(map(self._loss, estimate, truth)))
        losses = losses.reshape(len(truth), -1).sum(axis=1)
        # A comparison with NaN is false, which a 0–1 loss would count as a success.
        return Replications(np.where(np.isnan(errors).any(axis=1), np.nan, losses), errors)


def _as_array(what: str, values: list[Any]) -> Floats:
    try:
        return np.array(values, float)
    except (TypeError, ValueError) as error:
        raise WorkbenchError(f"{what} must be numbers, or arrays of one shape.") from error

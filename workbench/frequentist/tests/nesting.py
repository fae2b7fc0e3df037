"""A numerical check that the null model is nested in the full one, and not on its boundary.

Least squares seeks parameters at which the full model has the null's log-likelihood in every row.
The "residuals" here are the differences between those log-likelihoods.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from workbench.core.arrays import Bools, Floats, Ints, Rng
from workbench.core.density import WeightedDensity
from workbench.core.errors import WorkbenchError
from workbench.core.model import HasDensity
from workbench.frequentist.tests.pairs import ModelPair
from workbench.numerics.maximum_likelihood import best_maximum
from workbench.numerics.optimisation import Optimum, labels_of

type Residuals = Callable[[Floats], Floats]  # from points × dim to points × rows

# A distance is a sum of squared residuals: about twice the Kullback–Leibler divergence, in nats.
_MATCH = 1e-3  # a judgement: no test could tell apart models this close
_EXACT = 1e-9  # so far below a match that the search can stop
_NEARBY = 0.25  # half a standard error away, where the model has just begun to differ


@dataclass(frozen=True, eq=False)
class Nesting:
    """How closely the full model can reproduce the null.

    Attributes:
        distance: The least sum of squared residuals, or NaN if it couldn't be measured.
        singular: The full model's variables that are at the end of their range, or have no
            effect, where it equals the null.
    """

    distance: float
    singular: tuple[str, ...] = ()

    @property
    def is_nested(self) -> bool:
        """Whether the null is nested, which is assumed if the distance is unknown."""
        return not self.distance > _MATCH


def measure_nesting(pair: ModelPair, rng: Rng) -> Nesting:
    """Try to reproduce the null at two of its posterior draws.

    Draws serve as generic points: a match at a special one, such as all slopes 0, proves nothing.
    """
    draws = pair.full.sample.theta
    centre, scale = np.median(draws, axis=0), np.where(draws.std(axis=0) > 0, draws.std(axis=0), 1)
    distances, singular = [], list[str]()
    for point in rng.choice(pair.null.sample.theta, 2):
        if (problem := _matching_problem(pair, point, rng)) is None:
            return Nesting(np.nan)
        residuals, full = problem
        starts = [best_maximum(full, [draws], draws).point, centre, *rng.choice(draws, 2)]
        match, distance = _closest_match(residuals, starts, scale)
        distances.append(distance)
        if distance <= _MATCH:
            flags = _singular_coordinates(residuals, match, rng.choice(draws, 8), scale)
            singular += labels_of(full, flags)
    return Nesting(max(distances), tuple(dict.fromkeys(singular)))


def count_parameters(model: HasDensity, optimum: Optimum) -> int:
    """Count the identified parameters: the directions in which the likelihood changes at all."""
    density, draws = model.density, model.sample.theta
    if optimum.problem is None:
        return density.dim
    if optimum.redundant:
        return density.dim - optimum.redundant
    # The rows' gradients span those directions, if the rows are the whole likelihood.
    if density.structure.joint or density.structure.side_rows:
        if optimum.problem == "ridge":
            raise WorkbenchError(
                f"The parameters of {model.name!r} can't be counted: {optimum.reason}. "
                f"Remove the redundant ones."
            )
        return density.dim
    _, spread, axes = np.linalg.svd(draws - draws.mean(axis=0), full_matrices=False)
    if len(spread) < density.dim or not spread[-1] > 0:
        raise WorkbenchError(f"Model {model.name!r} has too few distinct draws. Draw more.")
    # Central differences along the posterior's principal axes, by 1e-4 of their sd.
    steps = 1e-4 * axes * spread[:, None] / np.sqrt(len(draws))
    terms = partial(density.pointwise, rows=np.arange(density.rows))
    return max(
        int(np.linalg.matrix_rank(terms(point + steps) - terms(point - steps), rtol=1e-6))
        for point in draws[:: 1 + len(draws) // 3]
    )


def _matching_problem(
    pair: ModelPair, point: Floats, rng: Rng
) -> tuple[Residuals, WeightedDensity] | None:
    """The residuals, and the full model's density, on data simulated from the null at ``point``.

    A joint likelihood has no rows, so whole data sets stand in for them, comfortably more than
    there are parameters. If the null can't be simulated, the observed rows serve; with a joint
    likelihood there is then no way to check, and the result is None.
    """
    joint = bool(pair.null.density.structure.joint or pair.full.density.structure.joint)
    count = 2 * pair.full.density.dim + 10 if joint else 1
    try:
        nulls, fulls = zip(*(pair.simulate(point, rng) for _ in range(count)), strict=True)
    except WorkbenchError:
        if joint:
            return None
        nulls, fulls = (pair.null.density,), (pair.full.density,)

    def terms(densities: tuple[WeightedDensity, ...], theta: Floats, rows: Ints) -> Floats:
        if joint:
            return np.stack([d.log_likelihood(theta) / math.sqrt(count) for d in densities], 1)
        return densities[0].pointwise(theta, rows)

    target, rows = terms(nulls, point[None], pair.order), np.arange(len(pair.order))
    return lambda theta: terms(fulls, theta, rows) - target, fulls[0]


def _distance(residuals: Residuals, theta: Floats) -> Floats:
    """The sum of squared residuals at each point, or infinity where it is undefined."""
    squares = np.square(residuals(np.atleast_2d(theta))).sum(axis=1)
    return np.where(np.isnan(squares), np.inf, squares)


def _jacobian(residuals: Residuals, point: Floats, scale: Floats) -> Floats:
    """The residuals' derivatives, rows × dim, by central differences.

    A first pass sizes each step to move the residuals by about 0.01, which is well above rounding
    even where the model is nearly flat.
    """

    def differences(steps: Floats) -> Floats:
        change = residuals(point + np.diag(steps)) - residuals(point - np.diag(steps))
        return np.where(np.isfinite(change.T), change.T / (2 * steps), 0)

    steepness = np.linalg.norm(differences(0.01 * scale), axis=0)
    return differences(np.minimum(0.01 / steepness, 0.05 * np.maximum(scale, 1)))


@np.errstate(all="ignore")
def _closest_match(
    residuals: Residuals, starts: list[Floats], scale: Floats
) -> tuple[Floats, float]:
    """Minimise the distance from each start until one gives a match: the point and its distance."""

    def stop(intermediate_result: Any) -> None:
        if 2 * intermediate_result.cost < _EXACT:
            raise StopIteration

    best, least = starts[0], np.inf
    for start in starts:
        if least > _MATCH and np.isfinite(_distance(residuals, start)[0]):
            found = optimize.least_squares(
                lambda z, start=start: residuals((start + scale * z)[None])[0],
                np.zeros(len(start)),
                lambda z, start=start: _jacobian(residuals, start + scale * z, scale) * scale,
                ftol=1e-6,
                gtol=None,  # the gradient vanishes on the way to a boundary, before a match
                max_nfev=150,
                callback=stop,
            )
            if 2 * found.cost < least:
                best, least = start + scale * found.x, 2 * float(found.cost)
    return best, least


def _nearby_point(residuals: Residuals, point: Floats, draws: Floats) -> Floats:
    """Move each coordinate towards its furthest draw, until it alone makes a slight difference."""
    offsets = draws - point
    towards = np.take_along_axis(offsets, np.abs(offsets).argmax(axis=0)[None], 0)[0]
    near, far = np.zeros(len(point)), np.ones(len(point))
    for _ in range(16):
        middle = (near + far) / 2
        inside = _distance(residuals, point + np.diag(middle * towards)) < _NEARBY
        near, far = np.where(inside, middle, near), np.where(inside, far, middle)
    return np.asarray(point + near * towards)


@np.errstate(all="ignore")
def _singular_coordinates(
    residuals: Residuals, point: Floats, draws: Floats, scale: Floats
) -> Bools:
    """Mark the coordinates along which the Fisher information collapses at ``point``.

    That happens at the end of a parameter's range (Self and Liang, 1987), and where the null leaves
    one unidentified (Davies, 1977). The Jacobian is compared with that at a nearby point. The
    cut-offs are judgements: a direction has collapsed if it keeps under a tenth of its effect, and
    a coordinate takes part if it loads on it at least 0.3 times as much as any other.
    """
    nearby = _jacobian(residuals, _nearby_point(residuals, point, draws), scale)
    units = np.linalg.norm(nearby, axis=0).clip(1e-300)
    _, sizes, axes = np.linalg.svd(nearby / units, full_matrices=False)
    identified = sizes > 1e-3  # a direction that is flat nearby too is merely redundant
    whitener = axes[identified].T / sizes[identified]
    relative = _jacobian(residuals, point, scale) / units @ whitener
    _, ratios, directions = np.linalg.svd(relative, full_matrices=False)
    loadings = np.abs(whitener @ directions[ratios < 0.1].T)
    return np.asarray((loadings / loadings.max(axis=0)).max(axis=1, initial=0) > 0.3)

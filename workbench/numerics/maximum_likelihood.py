"""Maximum likelihood from several starts, within the range where it can be computed accurately."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from workbench.core.arrays import Bools, Floats
from workbench.core.density import LogDensity
from workbench.core.errors import listing
from workbench.numerics.optimisation import Optimum, labels_of, maximum_likelihood

# A million times the posterior median is as good as infinite. Much further out, a Student-t or a
# negative binomial is a difference of huge log-gammas, whose rounding passes for a gain.
_LOG_REACH = 14
_RANK_TOLERANCE = 1e-10  # Well above the rounding of a gradient, as a share of its size.
_SAME_VALUE = 0.01  # A judgement: a change in the log-likelihood that no criterion or test shows.


def best_maximum(density: LogDensity, starts: Sequence[Floats | Optimum], draws: Floats) -> Optimum:
    """The highest maximum of the likelihood from several starts, or a failure if all fail.

    The posterior ``draws`` set a ceiling on each positive parameter.
    """
    centre = np.median(draws, axis=0)
    ceiling = _ceiling(density, centre)

    def search(anchor: tuple[Floats, Floats] | None) -> Optimum:
        maxima = (_maximum_below(ceiling, density, start, anchor) for start in starts)
        return max(maxima, key=lambda optimum: (reached_supremum(optimum), optimum.value))

    best = search(None)
    if best.problem is None or (found := _redundancy(density, draws)) is None:
        return best
    # Left free, a search drifts along the ridge until rounding passes for a slope.
    spare, involved = found
    held = search((centre, spare / draws.var(axis=0)))
    if reached_supremum(best) and held.value < best.value - _SAME_VALUE:
        return best
    aliased = labels_of(density, involved)
    if held.problem is None:
        reason = f"it is flat along a ridge in {listing(aliased)}, which the data don't identify"
        held = replace(held, problem="ridge", reason=reason)
    elif held.problem == "ridge":
        return held
    return replace(held, redundant=int(spare.sum()), aliased=aliased)


def reached_supremum(optimum: Optimum) -> bool:
    """Whether the optimum's value is the supremum, even if it is not at a regular maximum."""
    return optimum.problem not in ("unbounded", "stalled")


@np.errstate(all="ignore")
def _redundancy(density: LogDensity, draws: Floats) -> tuple[Bools, Bools] | None:
    """Coordinates that the likelihood can do without, and all that trade off with those, if any.

    Its gradients at many points span the directions that it depends on. A pivoted QR factorisation
    finds their rank, as it finds that of a design matrix in least squares.
    """
    dim, spread = draws.shape[1], draws.std(axis=0)
    gradients = density.gradients(draws[:: max(1, len(draws) // (2 * dim + 10))])[1]
    if len(gradients) <= dim or not (np.isfinite(gradients).all() and spread.all()):
        return None
    sizes = np.linalg.norm(gradients, axis=0)
    sizes[sizes == 0] = 1
    r, order = linalg.qr(gradients / sizes, mode="r", pivoting=True)
    if (rank := int((np.abs(np.diag(r)) > _RANK_TOLERANCE).sum())) == dim:
        return None
    trades = linalg.solve_triangular(r[:rank, :rank], r[:rank, rank:])
    flat = np.vstack([-trades, np.eye(dim - rank)])[np.argsort(order)].T
    # Under separation the gradient vanishes too, but only on one side.
    steps = flat / sizes
    steps *= 10 / np.abs(steps / spread).max(axis=1, keepdims=True)
    values = density.log_likelihood(draws[0] + np.vstack([0 * spread, steps, -steps]))
    if not np.ptp(values) < _SAME_VALUE:
        return None
    return np.argsort(order) >= rank, (np.abs(flat) > 1e-3).any(axis=0)


def _maximum_below(
    ceiling: Floats,
    density: LogDensity,
    start: Floats | Optimum,
    anchor: tuple[Floats, Floats] | None,
) -> Optimum:
    """Search below the ceiling. A likelihood that is still rising steeply there is unbounded."""
    found = maximum_likelihood(density, start, ceiling, anchor)
    point, capped = np.minimum(found.point, ceiling), found.point > ceiling - 1
    if capped.any() and density.gradients(point[None])[1][0, capped].max() > 0.1:
        reason = f"it grows without bound along {listing(labels_of(density, capped))}"
        found = replace(found, problem="unbounded", reason=reason)
    return replace(found, point=point)


@np.errstate(all="ignore")
def _ceiling(density: LogDensity, centre: Floats) -> Floats:
    """An upper limit for each coordinate that is a logarithm, and infinity for the others."""
    points = np.stack([centre, centre + 1])
    constrained, ceiling = density.constrain(points), np.full(len(centre), np.inf)
    for name, at in density.parameters.items():
        rise, expected = (
            np.diff(constrained[name], axis=0).ravel(),
            np.diff(np.exp(points[:, at]), axis=0),
        )
        if rise.size == expected.size and np.allclose(rise, expected, rtol=1e-6, atol=0):
            ceiling[at] = centre[at] + _LOG_REACH
    return ceiling

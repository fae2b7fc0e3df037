"""Find from simulated outcomes what a hand-written likelihood doesn't declare.

It may be of counts though its dtype is a float, have point masses beside its density, or have a
formula that runs on past the end of its support.
"""

from dataclasses import dataclass, replace

import numpy as np

from workbench.core.arrays import Floats, Rng
from workbench.core.errors import WorkbenchError
from workbench.distributions.conditional import NumericDistribution
from workbench.distributions.custom import CustomDistribution
from workbench.distributions.derived import FiniteMixture, PointMass
from workbench.numerics.integration.quadrature import is_jump

_SAMPLES = 1000  # For each row. A point mass of 1% then comes up twice in all but 1 row in 2,000.
_SURELY_SEEN = 12  # Where so many outcomes are expected, none comes up once in 160,000.
_POOL = 32  # A judgement: enough outcomes to place a rule of quadrature.


@dataclass(frozen=True, eq=False)
class _WithPointMasses(FiniteMixture):
    """``whole`` in its parts. It alone can be simulated exactly."""

    whole: NumericDistribution

    def sample(self, rng: Rng) -> Floats:
        return self.whole.sample(rng)


@np.errstate(all="ignore")
def infer_support(dist: CustomDistribution) -> NumericDistribution:
    """The same distribution, with its kind, ends and point masses as its simulations show them."""
    # Where draws are few and rows many, as in a replication, the rows make up the number.
    count = min(_SAMPLES, max(20 * dist.shape[0], 4 * _SAMPLES // dist.shape[1]))
    draws = np.arange(count) * dist.shape[0] // count
    many = dist.map_parameters(lambda p: p[draws % len(p)])
    try:
        samples = many.sample(np.random.default_rng(0))
    except WorkbenchError:  # It can't be simulated, but still has a density.
        return dist
    whole = dist.kind == "integer" or (samples == np.round(samples)).all()
    many = replace(many, kind="integer" if whole else "continuous")
    atoms = [] if whole else _point_masses(many, samples)
    lower, upper = (_stated_end(many, samples, atoms, way) for way in (-1, 1))
    dist = replace(dist, kind=many.kind, lower=lower, upper=upper)
    return _split(dist, atoms, samples) if atoms else dist


def _point_masses(many: CustomDistribution, samples: Floats) -> list[Floats]:
    """Each row's outcomes that come up again, and 0 or 1 where the density jumps. NaN for none."""
    ordered = np.sort(samples, axis=0)
    repeats = np.where(ordered[1:] == ordered[:-1], ordered[1:], np.nan)
    found = [np.fmin.reduce(repeats), np.fmax.reduce(repeats)]
    if ((repeats > found[0]) & (repeats < found[1])).mean() > 0.5:  # A lattice, as of tenths.
        return []
    for usual in (0.0, 1.0):
        at, *beside = (many.log_density(np.nextafter(usual, x)) for x in (usual, -1, 2))
        alone = np.isfinite(at) & is_jump(at, beside[0]) & is_jump(at, beside[1])
        found.append(np.where(alone.any(axis=0), usual, np.nan))
    atoms: list[Floats] = []
    for atom in found:
        # Outcomes also repeat by rounding onto an end at which the density is infinite.
        logs = many.log_density(np.nan_to_num(atom))
        is_new = (logs <= 0).all(axis=0) & np.isfinite(logs).any(axis=0)
        for earlier in atoms:
            is_new &= atom != earlier[0]
        if (is_new & ~np.isnan(atom)).any():
            atoms.append(np.where(is_new, atom, np.nan)[None])
    return atoms


def _stated_end(many: CustomDistribution, samples: Floats, atoms: list[Floats], way: int) -> Floats:
    """The end of the support at 0, 1 or a point mass, if the density wrongly goes on past it."""
    end = np.full((1, samples.shape[1]), way * np.inf)
    step = (
        1
        if many.kind == "integer"
        else np.ptp(np.quantile(samples, [0.02, 0.98], axis=0), axis=0) / 40
    )
    for place in (np.zeros(1), np.ones(1), *atoms):
        if not (way * (samples - place) > 0).any():
            beyond = np.exp(many.log_density(np.nan_to_num(place) + way * step)) * step
            if np.where(np.isnan(place), 0, beyond).sum() > _SURELY_SEEN:
                end = way * np.fmin(way * end, way * place)
    return end


def _split(dist: CustomDistribution, atoms: list[Floats], samples: Floats) -> FiniteMixture:
    """The point masses, and the continuous part that is left."""
    places = [np.nan_to_num(atom) for atom in atoms]
    masses = [np.where(np.isnan(x), 0, np.exp(dist.log_density(np.nan_to_num(x)))) for x in atoms]
    rest = np.maximum(1 - sum(masses), 1e-300)
    is_atom = np.any([samples == atom for atom in atoms], axis=0)
    # Each row's simulated outcomes of the continuous part, or else some other row's.
    pool = np.take_along_axis(samples, np.argsort(is_atom, axis=0, kind="stable"), axis=0)
    counts = (~is_atom).sum(axis=0)
    pool = np.take_along_axis(pool, np.arange(_POOL)[:, None] * counts // _POOL, axis=0)
    pool = np.where(counts > 1, pool, np.resize(samples[~is_atom], _POOL)[:, None])
    own = len(dist.parameters)

    def log_density(y: Floats, *values: Floats) -> Floats:
        at, _, share, _ = values[own:]
        logs = dist.log_density_function(y, *values[:own]) - np.log(share)
        return np.where((y[..., None] == at).any(axis=-1), -np.inf, logs)

    def cdf(y: Floats, *values: Floats) -> Floats:
        assert dist.cdf_function is not None
        at, mass, share, _ = values[own:]
        below = (mass * (y[..., None] >= at)).sum(axis=-1)
        return np.asarray((dist.cdf_function(y, *values[:own]) - below) / share)

    def sample(rng: Rng, *values: Floats) -> Floats:
        (at, _, _, spare), drawn = values[own:], dist.sample_function(rng, *values[:own])
        other = np.take_along_axis(spare, rng.integers(_POOL, size=(*drawn.shape, 1)), axis=-1)
        return np.where((drawn[..., None] == at).any(axis=-1), other[..., 0], drawn)

    extra = np.stack(atoms, axis=-1), np.stack(masses, axis=-1), rest, pool.T[None]
    part = replace(
        dist,
        log_density_function=log_density,
        cdf_function=None if dist.cdf_function is None else cdf,
        sample_function=sample,
        parameters=(*dist.parameters, *extra),
    )
    return _WithPointMasses((rest, *masses), (part, *map(PointMass, places)), dist)

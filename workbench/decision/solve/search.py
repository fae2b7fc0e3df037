"""The best numeric action by direct search, for every row of a block at once."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from workbench.core.arrays import Bools, Floats, Ints
from workbench.decision.losses.base import BoundLoss
from workbench.decision.losses.convex import ConvexLoss, PiecewiseLoss
from workbench.decision.losses.costs import take_rows
from workbench.decision.losses.risk_measures import CVaR, RiskMeasure, WorstCase
from workbench.parallel.threads import block_slices
from workbench.predictive.grid import QuadratureGrid

_GOLDEN = (np.sqrt(5) - 1) / 2
_SHORT_GRID = 128  # A ceiling on time: with so few outcomes, each is tried as an action.
_LOCAL_MINIMA = 3  # A judgement: the scan may misorder minima that are nearly as deep.
_FIRST_STEPS, _LAST_STEPS = 6, 28  # Together they shrink a bracket by about 0.618³⁴ = 10⁻⁷.
_POLISH_STEPS = 12  # From about two nodes either side, to a hundredth of one.
_COARSE_NODES = 128  # A judgement: too few only sends rows to the search on the whole grid.
# Judgements: the tail of counts that a search merges, and how far that may move the objective.
_MERGED_MASS, _TAIL_NODES, _MERGED_ERROR = 1e-6, 32, 1e-6
_SPANNING_ROWS = 12  # A judgement: they try the loss on 36 outcomes, where one row tries 3.
_FAR_ERROR = 3e-4  # As measured: the share of its rise that coarsening costs a plain objective.
_WINDOW = np.arange(-4, 5)[:, None]  # The places of a scan that count as near its best.
# Uneven, since a loss with a step gives a sawtooth, which even points can meet in phase.
_STENCIL = np.array([[-2], [-(1.25**0.5)], [0], [0.75**0.5], [np.pi**0.5]])
# From values on the stencil, to the first four derivatives of the quartic through them.
_DERIVATIVES = np.linalg.inv(_STENCIL ** np.arange(5) / special.factorial(range(5)))[1:]
# Judgements: the third and fourth derivatives, over the second, of an objective with no corner.
_SMOOTH = np.array([[0.2], [0.05]])


@dataclass(frozen=True, eq=False)
class _Objective:
    """What a search minimises. A ``price`` for each unit of the action is added to it."""

    bound: BoundLoss
    grid: QuadratureGrid
    risk: RiskMeasure
    price: Floats | None

    def __call__(self, points: Floats) -> Floats:
        """Values that order actions (any number × rows) as their objective does. NaN comes last."""
        grid, price = self.grid, self.price
        measure = self.risk.sort_key if price is None else self.risk.evaluate
        spans = block_slices(len(points), grid.values.size)
        losses = (self.bound.value(points[span, :, None], grid.values) for span in spans)
        keys = np.concatenate([measure(part, grid.weights) for part in losses])
        keys = keys if price is None else keys + price * points
        return np.where(np.isnan(keys), np.inf, keys)

    def take(self, rows: Ints) -> "_Objective":
        """The same for the rows at some rising positions."""
        if len(rows) == len(self.grid.values):
            return self
        price = None if self.price is None else take_rows(self.price, rows)
        return _Objective(self.bound.take(rows), self.grid.take(rows), self.risk, price)


@np.errstate(all="ignore")
def search_action(
    bound: BoundLoss, grid: QuadratureGrid, risk: RiskMeasure, price: Floats | None = None
) -> Floats:
    """Each row's best action within the loss's bounds, or else within its outcomes' range.

    The objective is scanned at quantiles of the outcome, and on an even grid between any bounds.
    Its best local minima are then refined by golden-section search (Kiefer, 1953). On a long grid
    a quicker way is tried first. A ``price`` for each unit of the action, by row, is added to the
    objective.
    """
    objective = _Objective(bound, grid, risk, price)
    if isinstance(risk, WorstCase) or (shorter := _merge_upper_tail(grid)) is None:
        return _search(objective)
    found = _search(rough := replace(objective, grid=shorter))
    exact = objective(found[None])[0]
    agree = np.abs(rough(found[None])[0] - exact) <= _MERGED_ERROR * np.abs(exact)
    if len(rows := np.flatnonzero(~agree | (found > grid.quantile(1 - _MERGED_MASS)))):
        found[rows] = _search(objective.take(rows))
    return found


def _merge_upper_tail(grid: QuadratureGrid) -> QuadratureGrid | None:
    """The grid with few nodes in a long tail of counts, or None if it has no such tail."""
    if grid.continuous_nodes or (count := grid.values.shape[1]) <= 2 * _SHORT_GRID:
        return None
    bulk = int((grid.cumulative < 1 - _MERGED_MASS).sum(axis=1).max()) + 1
    if (bulk := max(bulk, _SHORT_GRID)) > count / 2:
        return None
    tail = _coarsen(QuadratureGrid(grid.values[:, bulk:], grid.weights[:, bulk:]), _TAIL_NODES)
    pairs = (grid.values, tail.values), (grid.weights, tail.weights)
    values, weights = (np.hstack([whole[:, :bulk], merged]) for whole, merged in pairs)
    return QuadratureGrid(values, weights)


def _search(objective: _Objective) -> Floats:
    """Scan, refine, and then try the nodes beside what was found."""
    bound, grid, risk = objective.bound, objective.grid, objective.risk
    convex = isinstance(bound.loss, ConvexLoss) and risk.convex
    values, short = grid.values, grid.values.shape[1] <= _SHORT_GRID and not convex
    quick = values.shape[1] >= 3 * _COARSE_NODES and not isinstance(risk, WorstCase)
    low, high = np.broadcast_arrays(*(bound.limits or values.T[[0, -1]]), values[:, 0])[:2]
    high = np.where(np.isinf(high), np.maximum(values[:, -1], low), high)
    reach, count = (6, 13) if convex and not (quick and grid.continuous_nodes) else (4.5, 37)
    scan = [values.T if short else spaced_quantiles(grid, reach, count), low[None], high[None]]
    if bound.limits and not convex:
        even = np.linspace(low, high, 513)
        scan.append(even if short else _thin_scan(objective, even))
    points = np.sort(np.clip(np.vstack(scan), low, high), axis=0)
    found = _minimise_near_coarse_best(objective, points) if quick else np.full(len(low), np.nan)
    if len(rows := np.flatnonzero(np.isnan(found))):
        own, points = objective.take(rows), points[:, rows]
        found[rows] = _refine_minima(own, points, own(points), 1 if convex else _LOCAL_MINIMA)
    counts = values[:, 0] == np.round(values[:, 0])
    counts[counts] = (values[counts] == np.round(values[counts])).all(axis=1)
    if isinstance(bound.loss, PiecewiseLoss) and counts.any():
        orders = np.stack([np.floor(found), np.ceil(found)])
        found = np.where(counts, _first_best(orders, objective(orders)), found)
    # A loss with a corner or a step is often least exactly on a whole number or an outcome.
    place = np.count_nonzero(values <= found[:, None], axis=1) + np.arange(-1, 1)[:, None]
    beside = values[np.arange(len(values)), place.clip(0, values.shape[1] - 1)]
    whole = [np.where(counts, np.round(found), found)] if counts.any() else []
    finalists = np.clip(np.vstack([*whole, beside, found] if whole else [found, beside]), low, high)
    keys = objective(finalists)
    if quick and grid.continuous_nodes and not whole:
        # Such corners leave the objective smooth between two nodes, and nearly a parabola.
        slopes = (keys[1:] - keys[0]) / (gaps := finalists[1:] - finalists[0])
        move = (slopes[0] * gaps[1] - slopes[1] * gaps[0]) / (2 * (slopes[0] - slopes[1]))
        vertex = np.clip(finalists[:1] + np.nan_to_num(move), *finalists[1:])
        finalists, keys = np.vstack([finalists, vertex]), np.vstack([keys, objective(vertex)])
    return _first_best(finalists, keys)


def spaced_quantiles(grid: QuadratureGrid, reach: float, count: int) -> Floats:
    """Quantiles (levels × rows) whose normal scores are evenly spaced between ±``reach``."""
    return grid.quantiles(special.ndtr(np.linspace(-reach, reach, count)))


def _thin_scan(objective: _Objective, even: Floats) -> Floats:
    """Keep every 16th action, and the three that look best on just 24 quantiles of the outcome.

    Those are to find a narrow dip, and are not sought where the loss shows itself convex: on every
    action for three of the quantiles, and on every 8th for all of them.
    """
    outcomes = np.ascontiguousarray(objective.grid.quantiles((np.arange(24) + 0.5) / 24).T)
    dips, each = np.full(len(outcomes), not objective.risk.convex), np.arange(len(outcomes))

    def is_convex(rows: Ints) -> Bools:
        found, bound, own = np.ones(len(rows), bool), objective.bound.take(rows), outcomes[rows]
        for actions, some in (even[:, rows], own[:, [0, 12, 23]]), (even[::8, rows], own):
            losses = bound.value(actions.T, some.T[..., None])
            rounding = 1e-12 * np.abs(losses[..., [0, -1]]).sum(axis=-1, keepdims=True)
            found &= (np.diff(losses, 2) >= -rounding).all(axis=(0, 2))
        return found

    # Where all rows have one loss, a few that span their outcomes speak for the others.
    alike = not objective.bound.parameters and (even[[0, -1]] == even[[0, -1], :1]).all()
    few = outcomes[:, 12].argsort()[np.unique(np.linspace(0, each[-1], _SPANNING_ROWS, dtype=int))]
    if objective.risk.convex and not (alike and is_convex(np.sort(few)).all()):
        for span in block_slices(len(outcomes), 4 * len(even)):
            dips[span] = ~is_convex(each[span])
    best = np.zeros((3, len(outcomes)), int)
    if len(rows := np.flatnonzero(dips)):
        grid = QuadratureGrid(outcomes, np.full(outcomes.shape, 1 / 24))
        keys = replace(objective, grid=grid).take(rows)(even[:, rows])
        best[:, rows] = keys.argmin(axis=0) + np.arange(-1, 2)[:, None]
    return np.vstack([even[16:-1:16], np.take_along_axis(even, best.clip(0, len(even) - 1), 0)])


def _minimise_near_coarse_best(objective: _Objective, scan: Floats) -> Floats:
    """Scan sorted points × rows on a coarse grid, and use the whole grid only near their best.

    The two grids are compared there and at both ends. A row gets NaN if their difference leaves
    room for a better action elsewhere.
    """
    coarse = replace(objective, grid=_coarsen(objective.grid, _COARSE_NODES))
    scan = np.sort(np.where(np.diff(scan, axis=0, prepend=-np.inf) > 0, scan, scan[-1]), axis=0)
    rough, ends, rows = coarse(scan), objective(scan[[0, -1]]), np.arange(scan.shape[1])
    near = (rough.argmin(axis=0) + _WINDOW).clip(0, len(scan) - 1), rows
    window, guide = scan[near], rough[near]
    # Between its neighbours, a local minimum may dip by as much as they rise.
    padded = np.pad(rough, ((1, 1), (0, 0)), mode="edge")
    dip = np.where(_local_minima(rough), np.maximum(padded[:-2], padded[2:]) - rough, 0)
    rival = np.where((window[0] <= scan) & (scan <= window[-1]), np.inf, rough - dip).min(axis=0)
    apart = np.abs(ends - rough[[0, -1]]) - _FAR_ERROR * (ends - guide.min(axis=0))
    far_error = np.where(ends == rough[[0, -1]], 0, apart).max(axis=0)

    def is_clear(rows: Ints, values: Floats, error: Floats) -> Bools:
        return np.asarray(values.min(axis=0) + 2 * np.maximum(error, far_error[rows]) < rival[rows])

    found = np.full(len(rows), np.nan)
    if objective.grid.continuous_nodes:
        gap = np.diff(window, axis=0).max(axis=0)
        start, *_ = _quartic_minimum(coarse, window[len(window) // 2], gap / 3, window)
        best, values, trusted = _quartic_minimum(objective, start, gap / 12, window)
        if isinstance(objective.risk, CVaR):  # Its corners don't lie on the nodes.
            bracket = np.clip(best + gap / 48 * np.array([[-1], [0], [1]]), *window[[0, -1]])
            bracket = np.vstack([bracket, objective(best[None])])
            low, best, high, _ = _golden_section(objective, bracket[:, None], _POLISH_STEPS)[:, 0]
            trusted &= (low > bracket[0]) & (high < bracket[2])
        at_start = coarse(start[None])[0]
        trusted &= at_start - np.ptp(values, axis=0) <= guide.min(axis=0)
        trusted &= _local_minima(guide).sum(axis=0) == 1
        found = np.where(trusted & is_clear(rows, values, abs(values[2] - at_start)), best, np.nan)
    if len(left := np.flatnonzero(np.isnan(found))):
        values = objective.take(left)(points := window[:, left])
        lowest = points[values.argmin(axis=0), np.arange(len(left))]
        edge = ((lowest == points[[0, -1]]) & (lowest != scan[[0, -1]][:, left])).any(axis=0)
        clear = is_clear(left, values, np.abs(values - guide[:, left]).max(axis=0))
        if (kept := clear & ~edge & (_local_minima(values).sum(axis=0) == 1)).any():
            own = objective.take(left[kept])
            found[left[kept]] = _refine_minima(own, points[:, kept], values[:, kept], 1)
    return found


def _coarsen(grid: QuadratureGrid, nodes: int) -> QuadratureGrid:
    """Put the mass of each run of nodes on the one nearest its centre of mass."""
    (rows, count), run = grid.values.shape, grid.values.shape[1] // nodes
    weights = np.pad(grid.weights, ((0, 0), (0, -count % run))) if count % run else grid.weights
    powers = np.vander(np.arange(run, dtype=float), 2)
    moment, mass = (weights.reshape(-1, run) @ powers).T.reshape(2, rows, -1)
    places = np.round(moment / (mass + 1e-300)).astype(int) + np.arange(0, count, run)
    return QuadratureGrid(np.take_along_axis(grid.values, places, axis=1), mass.copy())


def _quartic_minimum(
    objective: _Objective, centre: Floats, step: Floats, within: Floats
) -> tuple[Floats, Floats, Bools]:
    """The minimum of the quartic through five points, their values, and whether to trust it.

    Nothing outside the range of ``within`` is evaluated or returned.
    """
    step = np.minimum(step, np.minimum(centre - within[0], within[-1] - centre) / 2)
    values = objective(np.clip(centre + step * _STENCIL, within[0], within[-1]))
    first, second, third, fourth = derivatives = _DERIVATIVES @ (values - values[2])
    x = np.zeros(len(centre))
    for _ in range(3):  # Newton's method, from nearby.
        slope = first + x * (second + x * (third / 2 + x * fourth / 6))
        x = np.nan_to_num(x - slope / (second + x * (third + x * fourth / 2))).clip(-2, 2)
    smooth = (np.abs(derivatives[2:]) < _SMOOTH * second).all(axis=0) & (np.abs(x) < 1.5)
    smooth &= second > 1e-11 * np.abs(values[2])
    return np.clip(centre + step * x, within[0], within[-1]), values, smooth


def _local_minima(values: Floats) -> Bools:
    """The points below the one before, and no higher than the one after."""
    padded = np.pad(values, ((1, 1), (0, 0)), constant_values=np.inf)
    return (values < padded[:-2]) & (values <= padded[2:])


def _refine_minima(objective: _Objective, scan: Floats, values: Floats, count: int) -> Floats:
    """Refine the lowest local minima of a sorted scan a little, and then the best one fully."""
    minima = np.where(_local_minima(values), values, np.inf)
    lowest = np.argsort(minima, axis=0, kind="stable")[:count]
    points, least = (np.take_along_axis(x, lowest, axis=0) for x in (scan, values))
    low = np.where(scan[:, None] < points, scan[:, None], scan[0]).max(axis=0)
    high = np.where(scan[:, None] > points, scan[:, None], scan[-1]).min(axis=0)
    brackets = _golden_section(objective, np.stack([low, points, high, least]), _FIRST_STEPS)
    deepest = np.take_along_axis(brackets, brackets[3].argmin(axis=0)[None, None], axis=1)
    return np.asarray(_golden_section(objective, deepest, _LAST_STEPS)[1, 0])


def _first_best(candidates: Floats, values: Floats) -> Floats:
    """For each row, the first candidate that is as good as any, up to rounding."""
    least = values.min(axis=0)
    good = values <= least + 1e-13 * np.where(np.isfinite(least), np.abs(least), 0)
    return np.asarray(np.take_along_axis(candidates, good.argmax(axis=0)[None], axis=0)[0])


def _golden_section(objective: _Objective, brackets: Floats, steps: int) -> Floats:
    """Shrink brackets (low, best, high, the best's value), which never lose their best point."""
    low, best, high, least = brackets
    for _ in range(steps):
        right = high - best > best - low
        trial = best + (1 - _GOLDEN) * (np.where(right, high, low) - best)
        value = objective(trial)
        better = value < least
        cut = np.where(better, best, trial)
        low, high = np.where(right == better, cut, low), np.where(right == better, high, cut)
        best, least = np.where(better, trial, best), np.where(better, value, least)
    return np.stack([low, best, high, least])

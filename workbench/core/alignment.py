"""Check that models explain the same data, and pair up their rows so that they can be compared."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.outcome import SOME_DENSITY, Outcome


@dataclass(frozen=True, eq=False)
class RowAlignment:
    """How the rows of several models pair up.

    Attributes:
        reference: The model whose order of rows is used.
        index: The rows' labels, in that order.
        orders: By model, the position of each of those rows among its own.
    """

    reference: str
    index: pd.Index
    orders: Mapping[str, Ints]


def align_rows(outcomes: Mapping[str, Outcome]) -> RowAlignment:
    """Match the models' rows, by label where they have labels, or refuse to compare them."""
    reference = max(outcomes, key=lambda n: (outcomes[n].labelled, outcomes[n].values.size > 0))
    first = outcomes[reference]
    _check_measures(outcomes)
    pairs = {name: f"Models {reference!r} and {name!r}" for name in outcomes}
    for name, outcome in outcomes.items():
        _check_length(pairs[name], first, outcome)
    orders = {name: _row_order(pairs[name], first, outcome) for name, outcome in outcomes.items()}
    known = [name for name, outcome in outcomes.items() if outcome.values.size]
    for name in known[1:]:
        base = known[0]
        a, b = _comparable_values(outcomes[base], outcomes[name], orders[base], orders[name])
        _check_values((base, name), a, b, first.index)
    _check_censoring(outcomes, orders, first.index)
    return RowAlignment(reference, first.index, orders)


def _check_measures(outcomes: Mapping[str, Outcome]) -> None:
    """Refuse to compare a probability mass with a density."""
    known = {name: set(o.measure) for name, o in outcomes.items() if o.measure}
    for (first, a), (second, b) in combinations(known.items(), 2):
        if SOME_DENSITY in a | b:
            a, b = ({"mass" if kind == "mass" else "density" for kind in own} for own in (a, b))
        if a != b:
            censored = outcomes[first].censoring or outcomes[second].censoring
            raise WorkbenchError(
                f"Model {first!r} scores the outcome by {_measure_text(a)}, and {second!r} by "
                f"{_measure_text(b)}. A density changes with the outcome's units and a "
                "probability doesn't, so they can't be ranked. Use likelihoods of one kind."
                + (" Censor the same rows in every model." if censored else "")
            )


def _check_censoring(
    outcomes: Mapping[str, Outcome], orders: Mapping[str, Ints], index: pd.Index
) -> None:
    """Refuse models that censor different rows: a row's tail probability is not its density."""
    sides = {
        name: outcome.censoring.sides(outcome.values.ravel())[orders[name]]
        for name, outcome in outcomes.items()
        if outcome.censoring is not None
    }
    for (first, a), (second, b) in pairwise(sides.items()):
        if len(rows := index[a != b]):
            raise WorkbenchError(
                f"Models {first!r} and {second!r} disagree on whether {plural(len(rows), 'row')} "
                f"({listing(rows)}) were censored, so they explain different outcomes. Give both "
                "the same event column, or the same bounds."
            )


def _measure_text(measure: Iterable[str]) -> str:
    return " and ".join("a mass function" if m == "mass" else f"a {m}" for m in sorted(measure))


def _check_length(pair: str, a: Outcome, b: Outcome) -> None:
    if len(a.index) == len(b.index):
        return
    extra = a.index.symmetric_difference(b.index, sort=False)
    which = f" (only one has {listing(extra)})" if a.labelled and b.labelled and len(extra) else ""
    cure = "Fit every model to the same rows, and drop rows with missing values from all alike."
    if a.values.size == b.values.size > 0:
        cure = "They group the same values into rows differently: make a row the same in both."
    raise WorkbenchError(
        f"{pair} score {len(a.index):,} and {plural(len(b.index), 'row')}{which}. {cure}"
    )


def _row_order(pair: str, a: Outcome, b: Outcome) -> Ints:
    """Where each row of ``a`` lies in ``b``."""
    positions = np.arange(len(a.index))
    if a.index.equals(b.index) or not (a.labelled or b.labelled):
        return positions
    both, checkable = a.labelled and b.labelled, a.values.size > 0 and b.values.size > 0
    if a.index.is_unique and b.index.is_unique and a.index.nlevels == b.index.nlevels:
        order: Ints = b.index.get_indexer(a.index)
        if (order >= 0).all() and (
            both or (checkable and _same_values(*_comparable_values(a, b, positions, order)))
        ):
            return order
    # Labels of two kinds (names here, numbers there) share none, so rows pair by position.
    if both and (not checkable or a.index.isin(b.index).any()):
        extra = a.index.symmetric_difference(b.index, sort=False)
        cause = f"only one has {listing(extra)}" if len(extra) else "repeated labels are reordered"
        raise WorkbenchError(
            f"{pair} have rows that can't be matched by label: {cause}. "
            "Fit every model to the same rows, each with a label of its own."
        )
    return positions


def _comparable_values(a: Outcome, b: Outcome, in_a: Ints, in_b: Ints) -> tuple[Floats, Floats]:
    """Both outcomes as rows × values, with classes coded alike where their labels allow it."""
    x = np.asarray(a.values, float).reshape(len(in_a), -1)[in_a]
    y = np.asarray(b.values, float).reshape(len(in_b), -1)[in_b]
    if a.classes and b.classes and set(a.classes) == set(b.classes):
        return x, np.array([a.classes.index(label) for label in b.classes], float)[y.astype(int)]
    return (x, y) if _same_values(x, y) else (_as_numbers(a, x), _as_numbers(b, y))


def _as_numbers(outcome: Outcome, values: Floats) -> Floats:
    """Replace class codes by their labels, if those are numbers."""
    labels = np.asarray(outcome.classes)
    return labels.astype(float)[values.astype(int)] if labels.dtype.kind in "iuf" else values


def _differing_rows(a: Floats, b: Floats) -> Bools:
    """The rows that differ by more than rounding: to single precision, or by log and exp."""
    size = np.abs(np.nan_to_num(a, posinf=0, neginf=0))
    spread = size.std(axis=0)
    tolerance = 1e-6 * np.minimum(size, 10 * spread) + 1e-12 * (size + spread)
    return np.asarray(~np.isclose(a, b, rtol=0, atol=tolerance, equal_nan=True).all(axis=1))


def _same_values(a: Floats, b: Floats) -> bool:
    return a.shape == b.shape and not _differing_rows(a, b).any()


def _check_values(names: tuple[str, str], a: Floats, b: Floats, index: pd.Index) -> None:
    """Refuse outcomes that differ, and name the likeliest cause."""
    if _same_values(a, b):
        return
    pair = f"Models {names[0]!r} and {names[1]!r}"
    if a.shape != b.shape:
        raise WorkbenchError(
            f"{pair} explain {a.shape[1]} and {plural(b.shape[1], 'value')} in each row. "
            "Name the same outcome in both with wb.Candidate(model, target=...)."
        )
    for name, logged, raw in [(names[0], a, b), (names[1], b, a)]:
        if (raw > 0).all() and _same_values(logged, np.log(raw)):
            raise WorkbenchError(
                f"{pair} explain the outcome on different scales: {name!r} observes its "
                "logarithm. Declare that with wb.Candidate(model, transform='log')."
            )
    if _same_values(np.sort(a, axis=0), np.sort(b, axis=0)):
        raise WorkbenchError(
            f"{pair} saw the same outcomes in another order, so their rows don't pair up. "
            "Use one order, or give the rows labels that follow them."
        )
    rows = index[_differing_rows(a, b)]
    raise WorkbenchError(
        f"{pair} saw different outcomes in {plural(len(rows), 'row')} ({listing(rows)}). "
        "Only models of the same data, on the same scale, can be compared."
    )

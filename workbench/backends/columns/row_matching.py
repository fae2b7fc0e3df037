"""Find which row of the user's frame each row of a model is.

The rows may have been sorted, filtered, sampled or aggregated. A pairing is believed as far as it
makes the model's columns out to be recodings of the frame's.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from workbench.backends.columns.inference import (
    FrameColumn,
    ModelColumn,
    as_it_stands,
    frame_columns,
    infer_recodings,
    spread_rows,
)
from workbench.backends.columns.join import join_rows
from workbench.core.arrays import Bools, Floats, Ints
from workbench.predictive.new_rows import with_index_levels

_MOST_COLUMNS = 16  # A ceiling on time. A few columns tell the rows apart, if any number do.
# Judgements. A designed outcome repeats within so many rows; any other often breaks each period.
_LONGEST_PERIOD, _FEWEST_CHANGES = 12, 10
_CHECKED_ROWS = 200  # A ceiling on time, for a first look at each filter and sort.


@dataclass(frozen=True, eq=False)
class MatchedRows:
    """The frame's rows, or summaries of them, in the order of the model's.

    Attributes:
        positions: Where they lie in the frame. None for summaries, or where that is in doubt.
        is_certain: Whether no other rows of the frame could be the model's.
        ties: Where some rows could swap places, a code for each row that such rows share.
        may_be_shifted: Whether rows were dropped and the outcome doesn't show which, as with lags.
    """

    table: pd.DataFrame
    positions: Ints | None
    is_certain: bool = True
    ties: Ints | None = None
    may_be_shifted: bool = False


def match_rows(
    outcome: ModelColumn, inputs: Sequence[ModelColumn], frame: pd.DataFrame
) -> MatchedRows | None:
    """The best-supported pairing, or None if the values don't show one."""
    varied = [x for x in (outcome, *inputs[: 4 * _MOST_COLUMNS]) if len(x.levels) > 1]
    own, rows, frame = varied[:_MOST_COLUMNS], len(outcome.values), with_index_levels(frame)
    if rows > len(frame) or not (own and frame.shape[1]):
        return MatchedRows(frame, np.arange(rows)) if rows == len(frame) else None
    found, is_decisive = _best_pairing(own, frame)
    for summary in () if is_decisive or rows == len(frame) else _summaries(own, frame):
        grouped, _ = _best_pairing(own, summary)
        if grouped is not None and infer_recodings(own[0], frame_columns(grouped.table)):
            return replace(grouped, positions=None)
    return found


def _best_pairing(own: list[ModelColumn], frame: pd.DataFrame) -> tuple[MatchedRows | None, bool]:
    """Also whether it is beyond doubt. The first of ``own`` is the outcome, if that varies."""
    rows, columns = len(own[0].values), frame_columns(frame)
    best, most = None, -1.0
    for match in _pairings(own, frame, columns):
        same = match.table is frame
        paired = columns if same else frame_columns(match.table)
        explained, is_decisive = _explain(own, paired)
        if _is_coincidence(own[0], explained, paired, in_place=same):
            continue
        match = replace(match, may_be_shifted=rows < len(frame) and own[0] not in explained)
        if not same and match.ties is None and _is_sorted(own[0].values):
            match = replace(match, ties=_ties(explained))  # Their order is then no evidence.
        if is_decisive and match.is_certain and match.ties is None:
            return match, True
        # Of two pairings that explain as much, the one with no ties says more.
        if (score := len(explained) - 0.5 * (match.ties is not None)) > most:
            best, most = match, score
    if most <= 0 and rows == len(frame) and _is_resampled(own[0], columns):
        return None, False
    return best, False


def _pairings(
    own: list[ModelColumn], frame: pd.DataFrame, columns: list[FrameColumn]
) -> Iterator[MatchedRows]:
    """The pairings that are worth a look, the likeliest first."""
    rows, everything = len(own[0].values), np.arange(len(frame))
    if rows == len(frame):
        yield MatchedRows(frame, everything)
    pools = [np.flatnonzero(mask) for mask in _complete_rows(own, frame)]
    whole = [pool for pool in pools if len(pool) == rows < len(frame)]
    yield from _with_the_outcome(own[0], frame, columns, iter(whole))
    for pool in [*whole, everything]:
        if classes := join_rows(own, [column.take(pool) for column in columns]):
            positions, sure = pool[classes.positions], classes.is_complete
            ties = classes.model if classes.count < rows else None
            yield MatchedRows(frame.iloc[positions], positions if sure else None, sure, ties)
    if rows < len(frame) or not infer_recodings(own[0], columns):
        orders = (x for pool in pools for x in _filters_and_sorts(columns, pool, rows))
        yield from _with_the_outcome(own[0], frame, columns, orders)


def _with_the_outcome(
    outcome: ModelColumn, frame: pd.DataFrame, columns: list[FrameColumn], orders: Iterator[Ints]
) -> Iterator[MatchedRows]:
    """Those of some pairings under which the outcome is a recoded column."""
    some = spread_rows(len(outcome.values), _CHECKED_ROWS)
    own = outcome.take(some)
    likely = [x for x in columns if x.name == own.label] or columns
    for positions in orders:
        checks = ((own, positions[some]), (outcome, positions))
        if all(infer_recodings(x, [column.take(rows) for column in likely]) for x, rows in checks):
            yield MatchedRows(frame.iloc[positions], positions)


def _explain(own: list[ModelColumn], columns: list[FrameColumn]) -> tuple[list[ModelColumn], bool]:
    """Which of the model's columns are recodings, and whether that leaves no doubt.

    It leaves none if all are. Otherwise the outcome must be one. Either they tell each row from the
    next, and one is mostly distinct values; or the outcome follows no pattern that a reordering
    could keep, and nothing looks shuffled.
    """
    differ, varied, explained = np.zeros(len(own[0].values) - 1, bool), False, list[ModelColumn]()
    for column in own:
        if infer_recodings(column, columns):
            explained.append(column)
            differ |= column.values[1:] != column.values[:-1]
            varied |= _is_varied(column)
            if explained[0] is own[0] and varied and differ.all():
                return explained, True
    rest = [column for column in own if column not in explained]
    irregular = own[0] in explained and _is_irregular(own[0].values)
    return explained, not rest or (irregular and not any(_is_shuffled(x, columns) for x in rest))


def _is_coincidence(
    outcome: ModelColumn, explained: list[ModelColumn], columns: list[FrameColumn], in_place: bool
) -> bool:
    """Whether only short or regular patterns speak for a pairing, and the outcome doesn't.

    Sorting equal blocks of rows leaves a column of groups looking like a recoding of itself. Rows
    that are ``in_place`` get the benefit of the doubt, unless the outcome looks shuffled.
    """
    likely = [x for x in columns if x.name == outcome.label] or columns
    return (
        not any(_is_varied(x) or _is_irregular(x.values) for x in explained)
        and not any(as_it_stands(outcome, x) for x in columns)
        and (not in_place or _is_shuffled(outcome, likely))
    )


def _is_varied(own: ModelColumn) -> bool:
    return 2 * len(own.levels) > len(own.values) and not own.counts_up


def _is_irregular(values: Floats) -> bool:
    changes = (np.sum(values[lag:] != values[:-lag]) for lag in range(1, _LONGEST_PERIOD + 1))
    return not _is_sorted(values) and min(changes) >= _FEWEST_CHANGES + len(values) / 100


def _is_sorted(values: Floats) -> bool:
    return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())


def _ties(columns: list[ModelColumn]) -> Ints | None:
    """A code that equal rows share, or None if all differ."""
    if not columns:
        return None
    distinct, codes = np.unique([x.values for x in columns], axis=1, return_inverse=True)
    return codes if distinct.shape[1] < len(codes) else None


def _is_shuffled(own: ModelColumn, columns: list[FrameColumn]) -> bool:
    """Whether a column has the same values, in whatever order."""
    numbers = (x.sorted_numbers for x in columns)
    return any(len(x) and np.allclose(x, own.sorted_values, equal_nan=True) for x in numbers)


def _is_resampled(own: ModelColumn, columns: list[FrameColumn]) -> bool:
    """Whether it is shuffled, or has only values of the column of its name, as a bootstrap has."""
    named = (x.sorted_numbers for x in columns if x.name == own.label and not own.counts_up)
    return _is_shuffled(own, columns) or any(np.isin(own.levels, x).all() for x in named)


def _complete_rows(own: list[ModelColumn], frame: pd.DataFrame) -> list[Bools]:
    """All rows, and those that ``dropna`` keeps for all columns, the model's, or any one."""
    known = frame.notna().to_numpy()
    named = frame.columns.isin([x.label for x in own])
    masks = [np.ones(len(frame), bool), known.all(axis=1), known[:, named].all(axis=1), *known.T]
    return list({mask.tobytes(): mask for mask in masks}.values())


def _filters_and_sorts(columns: list[FrameColumn], pool: Ints, rows: int) -> Iterator[Ints]:
    """So many of some rows: the first or last, or as one column would sort or select them."""
    if len(pool) > rows:
        yield from (pool[:rows], pool[-rows:])
    if len(pool) == rows:
        yield pool[::-1]
    for column in columns if len(pool) >= rows else ():
        codes = column.factorised[0][pool]
        for key in (codes, -codes):
            first = np.argsort(key, kind="stable")[:rows]
            yield from (pool[first], pool[np.sort(first)])[: 1 + (len(pool) > rows)]
        counts = np.bincount(codes)
        if len(pool) == rows and 1 < counts.max() < rows:  # By default, pandas shuffles ties.
            values = column.series.iloc[pool].reset_index(drop=True)
            with suppress(TypeError):  # Labels of mixed types have no order.
                yield from [pool[values.sort_values(ascending=up).index] for up in (True, False)]
        yield from (pool[codes == label] for label in np.flatnonzero(counts == rows))
        dropped = np.flatnonzero(counts == len(pool) - rows) if len(pool) > rows + 1 else ()
        yield from (pool[codes != label] for label in dropped[:_MOST_COLUMNS])


def _summaries(own: list[ModelColumn], frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Tables of means, sums and medians, by columns that make a group for each row."""
    columns, labels = frame_columns(frame), [x.label for x in own[1:]]
    labelled = [x for x in columns if x.name in labels]
    text = [x for x in columns if x.numbers is None]
    for keys in [*([x] for x in columns), *(x for x in (labelled, text) if x[1:])]:
        groups = pd.MultiIndex.from_arrays([x.factorised[0] for x in keys]).factorize(sort=True)[0]
        if groups.max() + 1 != len(own[0].values):
            continue
        first = np.unique(groups, return_index=True)[1]
        fixed = [x for x in columns if (x.factorised[0] == x.factorised[0][first][groups]).all()]
        numbers = {x.name: x.numbers for x in columns if x not in fixed and x.numbers is not None}
        kept = pd.DataFrame({x.name: x.series.iloc[first].array for x in fixed})
        for how in ("mean", "sum", "median") if numbers else ():
            yield pd.concat([kept, pd.DataFrame(numbers).groupby(groups).agg(how)], axis=1)

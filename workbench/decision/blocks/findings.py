"""Findings that count a batch's rows, from those of its blocks. Rows are labelled by number."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Bools, Floats, Ints
from workbench.core.errors import plural
from workbench.core.findings import Finding, Findings
from workbench.predictive.extrapolation import TrainingRange, chance_of_so_many, check_extrapolation
from workbench.predictive.incomplete_rows import IncompleteRows

type Ranges = Mapping[str, tuple[Floats, TrainingRange]]

# As messages count rows: "7 rows (2, 3, 5, 8, 9 and 2 more)", or "1 of 20 rows (4)".
_ROWS = re.compile(r"(\d[\d,]*)( of [\d,]+)? rows? \(((?:\d+, )*\d+)(?: and [\d,]+ more)?\)")
_LISTED = 5  # As many as ``listing`` shows.


def merge_counts(findings: Iterable[Finding], rows: int) -> list[Finding]:
    """Each finding once, with the rows of all its blocks, out of the batch's ``rows``."""
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        key = (finding.code, finding.model) if _ROWS.search(finding.message) else finding
        alike.setdefault(key, []).append(finding)
    # Where one cause has two wordings, the longer is that of the graver case.
    wordings = (max(x, key=lambda f: len(_ROWS.sub("", f.message))) for x in alike.values())
    return [_recount(*pair, rows) for pair in zip(wordings, alike.values(), strict=True)]


def missing_inputs(by_block: list[Finding], gaps: Counter[Hashable], rows: int) -> Findings:
    """The batch's note of missing inputs. ``gaps`` counts the rows that lack each column."""
    if not by_block:
        return ()
    sums: Any = {name: np.array([count]) for name, count in gaps.items()}
    return (_recount(IncompleteRows(pd.DataFrame(index=[0]), sums).finding(), by_block, rows),)


def extrapolation(blocks: Callable[[], Iterator[tuple[Ranges, pd.Index]]]) -> Findings:
    """As ``check_extrapolation`` warns of a whole batch, whose size is part of its tests."""
    rows, ends, beyond, ranges = 0, dict[str, Floats](), dict[str, Ints](), {}
    for inputs, index in blocks():
        rows += len(index)
        for name, (values, known) in inputs.items():
            seen, ranges[name] = np.append(values, ends.get(name, [])), known
            ends[name] = np.array([np.fmax.reduce(seen), np.fmin.reduce(seen)])
            own = np.array([(values > known.high).sum(), (values < known.low).sum()])
            beyond[name] = beyond.get(name, 0) + own
    judges = {x: _BatchRange(**vars(ranges[x]), batch=rows, beyond=tuple(beyond[x])) for x in ends}

    def check(values: Mapping[str, Floats], index: pd.Index) -> Findings:
        return check_extrapolation({x: (values[x], judges[x]) for x in values}, index)[1]

    # The extremes show which inputs surprise, and how far. It remains to count the rows.
    if not (found := check(ends, pd.RangeIndex(2))):
        return ()
    each = (check({name: x[0] for name, x in own.items()}, index) for own, index in blocks())
    return (_recount(found[0], [finding for own in each for finding in own], rows),)


@dataclass(frozen=True)
class _BatchRange(TrainingRange):
    """Judges values as part of a ``batch`` of rows, so many of which lie ``beyond`` each end."""

    batch: int = 0
    beyond: tuple[int, ...] = (0, 0)

    def surprising(self, values: Floats, level: float) -> Bools:
        """The values beyond an end that are too many in the batch, or too far out for its size."""
        found, alone = np.zeros(len(values), bool), super().surprising
        for side, end, count in zip((1, -1), (self.high, self.low), self.beyond, strict=True):
            outside = np.sort(side * values[side * values > side * end])
            first = 0
            if (
                len(outside)
                and self.rows
                and chance_of_so_many(count, self.batch, self.rows) > level / 2
            ):
                is_far = lambda x, side=side: alone(np.array([side * x]), level / self.batch)[0]  # noqa: E731
                first = bisect_left(outside, True, key=is_far)
            if first < len(outside):
                found |= side * values >= outside[first]
        return found


def _recount(wording: Finding, by_block: Iterable[Finding], rows: int) -> Finding:
    """A finding that counts and lists the rows of some others in place of its own."""
    parts = [part for finding in by_block if (part := _ROWS.search(finding.message))]
    if not parts:
        return wording
    count = sum(int(part[1].replace(",", "")) for part in parts)
    first = [label for part in parts[:_LISTED] for label in part[3].split(", ")][:_LISTED]
    more = f" and {count - _LISTED:,} more" * (count > _LISTED)
    counted = f"{count:,} of {plural(rows, 'row')}" if parts[0][2] else plural(count, "row")
    message = _ROWS.sub(f"{counted} ({', '.join(first)}{more})", wording.message, 1)
    return replace(wording, message=message)

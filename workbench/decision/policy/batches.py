"""Deciding many rows as they would arrive: in batches, each under its own caps."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from workbench.core.arrays import Ints
from workbench.core.findings import gather
from workbench.decision.result import Decisions
from workbench.predictive.predictive import Predictive

type Decide = Callable[[Predictive, Mapping[Any, float]], Decisions]


def decide_in_batches(
    decide: Decide, predictive: Predictive, capacity: Mapping[Any, float], order: Ints, size: int
) -> Decisions:
    """Decide every row, where the rows arrive in ``order`` and ``size`` at a time.

    A short last batch gets its proportion of a count, rounded down.
    """
    # Caps that never bind give the same list of options as those that do.
    whole = decide(predictive, dict.fromkeys(capacity, 1.0))
    uncapped = whole.solution
    chosen, reason, findings = uncapped.chosen_option.copy(), uncapped.reason.copy(), whole.findings
    counts = {action: int(cap) for action, cap in capacity.items() if isinstance(cap, Integral)}
    for start in range(0, len(order), size):
        rows = np.sort(order[start : start + size])
        caps = {**capacity, **{a: count * len(rows) // size for a, count in counts.items()}}
        batch = decide(predictive.take(rows), caps)
        chosen[rows], reason[rows] = batch.solution.chosen_option, batch.solution.reason
        if not start:
            uncapped = replace(uncapped, caps=batch.solution.caps)
            findings += tuple(f for f in batch.findings if f.code == "capacity-rounds-to-zero")
    displaced = int((chosen != uncapped.chosen_option).sum())
    solution = replace(uncapped, chosen_option=chosen, reason=reason, displaced=displaced)
    return replace(whole, table=solution.table(), findings=gather(findings), solution=solution)

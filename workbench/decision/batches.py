"""Deciding many rows as they would arrive: in batches, each under its own caps."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.core.arrays import Ints
from workbench.core.findings import gathered
from workbench.core.predictive import Predictive
from workbench.decision.decisions import Decisions

type Decide = Callable[[Predictive, Mapping[Any, float]], Decisions]


def in_batches(
    decide: Decide, predictive: Predictive, capacity: Mapping[Any, float], order: Ints, size: int
) -> Decisions:
    """Every row's decision, where the rows arrive in ``order`` and ``size`` at a time.

    A short last batch would have the caps to itself, so the first rows fill it up as rivals.
    """
    # Caps that never bind give the same slots as those that do.
    whole = decide(predictive, dict.fromkeys(capacity, 1.0))
    free = whole._choice
    slot, reason, findings = free.slot.copy(), free.reason.copy(), whole.findings
    for start in range(0, len(order), size):
        own = order[start : start + size]
        rows = np.sort(order.take(np.arange(start, start + size), mode="wrap"))
        batch, place = decide(predictive._take(rows), capacity), np.searchsorted(rows, own)
        slot[own], reason[own] = batch._choice.slot[place], batch._choice.reason[place]
        findings = gathered(findings, (f for f in batch.findings if f.code.startswith("capacity")))
    choice = replace(free, slot=slot, reason=reason, moved=int((slot != free.slot).sum()))
    return replace(whole, table=choice.table(), findings=findings, _choice=choice)

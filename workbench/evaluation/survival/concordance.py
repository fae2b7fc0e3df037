"""Concordance: how often, of two rows, the one with the higher risk has its event first."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.core.arrays import Bools, Floats, Ints
from workbench.evaluation.estimates import Estimate
from workbench.evaluation.held_out_ranking import TIED
from workbench.evaluation.survival.follow_up import FollowUp


@dataclass(frozen=True, eq=False)
class Concordance:
    """The pairs of rows of which one is seen to end first. A tie in ``risks`` counts half.

    Two events at one time are no pair. An event comes before a censoring at the same time. With a
    ``follow_up`` the pairs are Uno's: they start by its horizon, and are weighted for censoring.
    """

    times: Floats
    censored: Bools
    risks: Floats
    follow_up: FollowUp | None = None

    def estimate(self) -> Estimate:
        """The concordant share of the pairs, with its error by the infinitesimal jackknife."""
        when, rank = self.order, self._rank
        later = _concordant_earlier(when.max() - when, rank.max() - rank, np.ones(len(when)))
        as_first, as_second = self.weights * later, _concordant_earlier(when, rank, self.weights)
        concordant, pairs = as_first.sum(axis=1)
        if not pairs:
            return Estimate(math.nan, np.zeros(len(when)))
        value = float(concordant / pairs)
        first, second = ((own[0] - value * own[1]) / pairs for own in (as_first, as_second))
        influence = first + second
        if self.follow_up is not None:
            influence += 2 * self.follow_up.through_weights(first)
        one_event = 1 / (np.count_nonzero(as_first[1]) + 1)
        return Estimate(value, influence, shift=(value * one_event, (1 - value) * one_event))

    @cached_property
    def weights(self) -> Floats:
        """The weight of each pair that a row starts."""
        if self.follow_up is None:
            return 1.0 * ~self.censored
        return np.asarray(self.follow_up.ended * self.follow_up.weights**2)

    @cached_property
    def order(self) -> Ints:
        """The rows' order in time, in which an event comes just before a censoring."""
        return np.asarray(2 * np.unique(self.times, return_inverse=True)[1] + self.censored)

    @cached_property
    def _rank(self) -> Ints:
        distinct, place = np.unique(self.risks, return_inverse=True)
        rises = ~np.isclose(distinct[1:], distinct[:-1], TIED, 0)
        return np.asarray(np.r_[0, rises.cumsum()][place])


def _concordant_earlier(when: Ints, rank: Ints, weights: Floats) -> Floats:
    """For each row, the weight of the earlier rows of higher rank (ties half), and of them all."""
    lower, higher = (_sum_below(when, own, weights) for own in (rank, rank.max() - rank))
    earlier = np.r_[0, np.bincount(when, weights).cumsum()][when]
    return np.stack([(earlier + higher - lower) / 2, earlier])


def _sum_below(a: Ints, b: Ints, weights: Floats) -> Floats:
    """For each row, the weight of the rows that are below it in both ``a`` and ``b``.

    A radix sort by ``b``, which takes O(n log n). Each pass counts the pairs whose ``b`` first
    differs in that bit. Rows that agree so far stay together, in the order of ``a``.
    """
    order, totals = np.lexsort((-b, a)), np.zeros(len(a))
    b, weights = b[order], weights[order]
    for bit in reversed(range(int(b.max()).bit_length())):
        high = (b & (1 << bit)) > 0
        running = np.r_[0, (weights * ~high).cumsum()[:-1]]
        starts = np.diff(b >> (bit + 1), prepend=-1) != 0
        totals += high * (running - np.maximum.accumulate(running * starts))
        moved = np.argsort(high, kind="stable")
        order, totals, b, weights = order[moved], totals[moved], b[moved], weights[moved]
    return totals[np.argsort(order)]

"""What each action would have cost in rows that got only one of them.

A row's score for an action is the model's expected loss, plus the model's error over the propensity
if the row got that action (Robins, Rotnitzky and Zhao, 1994; Dudík, Langford and Li, 2011). The
scores have the right mean if either the model or the propensities are right.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Finding, Findings, gather
from workbench.decision.analysis.assessment import Assessment, RealisedLosses, assess_losses
from workbench.decision.analysis.censored_losses import uncensored_losses
from workbench.decision.interventions.propensities import Assignment
from workbench.decision.solve.problem import DecisionProblem
from workbench.decision.solve.solution import Solution
from workbench.numerics.row_weights import EQUAL_WEIGHTS
from workbench.numerics.sampling_error import standard_error

# Judgements: the share of the rows that can bias the mean by much, and the usual least count.
_SOME_ROWS, _MANY_ROWS, _FEWEST_MATCHES = 0.01, 0.1, 10
_HEAVY_WEIGHT = 4  # Where a row stands for fewer than this, intervals covered even with few rows.


@dataclass(frozen=True, eq=False)
class ActionCosts:
    """The doubly robust ``scores`` and the model's ``expected`` losses, each actions × rows."""

    problem: DecisionProblem
    assignment: Assignment
    expected: Floats
    scores: Floats
    findings: Findings

    @classmethod
    def estimate(cls, problem: DecisionProblem, y: Floats, assignment: Assignment) -> "ActionCosts":
        """Correct the expected losses by the outcomes ``y``, which are as the loss takes them."""
        if problem.predictive.trained_prevalence is not None:
            raise WorkbenchError(
                "These predictions are for another prevalence than the rows', and a treatment "
                "changes the prevalence. Assess the decisions without with_prevalence."
            )
        expected, findings = np.empty(assignment.received.shape), assignment.findings
        for rows, part in problem.by_block(lambda b: problem.score_actions(b).values.expected):
            expected[:, rows] = np.where(np.isfinite(part), part, 0)
        scores, labels = expected.copy(), problem.bound.actions or ()
        for action, weights in enumerate(assignment.weights):
            if len(rows := np.flatnonzero(weights)):
                loss = partial(problem.bound.take(rows).value, np.full((len(rows), 1), action))
                own = replace(problem.outcome_under(action), censoring=problem.predictive.censoring)
                losses, notes = uncensored_losses(loss, own.take(rows), y[rows])
                scores[action, rows] += weights[rows] * (losses - scores[action, rows])
                prefix = f"Rows that got {labels[action]!r}: "
                findings += tuple(replace(f, message=prefix + f.message) for f in notes)
        return cls(problem, assignment, expected, scores, findings)

    @property
    def squared_error(self) -> float:
        """How far the model missed the losses that were seen, with inverse propensity weights."""
        return float(((self.scores - self.expected) ** 2 * self.assignment.chances).sum())

    def calibrated_weights(self, action: int) -> Floats:
        """Weights under which the rows that got an action have the mean expected loss of all rows.

        Their mean realised loss is then close to the doubly robust one (Deville and Särndal, 1992).
        """
        weights, expected = self.assignment.weights[action], self.expected[action]
        if not weights.any():  # It stands at the pooled outcomes, and is refused if it is taken.
            return np.ones(len(weights))
        gaps = expected - np.average(expected, weights=weights)
        variance = np.average(gaps**2, weights=weights)
        if variance <= 1e-18 * np.mean(expected**2):  # The gaps are only rounding.
            return np.asarray(weights)
        return np.asarray(weights * (1 + gaps.mean() * gaps / variance).clip(0))

    def of_solution(self, solution: Solution) -> RealisedLosses:
        """Each row's score for the action that it was given. Abstaining costs what it costs."""
        acts = np.flatnonzero(~solution.abstained)
        actions = solution.chosen("action")[acts].astype(int)
        if cause := self._why_unknown(actions, acts):
            raise WorkbenchError(f"The policy's loss can't be estimated from these rows. {cause}")
        losses = solution.chosen("expected").copy()
        losses[acts] = self.scores[actions, acts]
        findings = self.findings + self._poor_overlap(actions, acts)
        clusters, unbounded = self.problem.predictive.clusters, (-np.inf, np.inf)
        found = RealisedLosses(losses, clusters, unbounded, None, EQUAL_WEIGHTS, findings=findings)
        return found.over_batch(solution)

    def against_each_action(
        self, solution: Solution, losses: Floats
    ) -> tuple[pd.DataFrame, Findings]:
        """What one action for all would cost, and how much more than the policy's ``losses``."""
        rows, clusters = np.arange(self.scores.shape[1]), self.problem.predictive.batch_clusters
        labels, lines, findings = self.problem.bound.actions or (), {}, []
        if solution.missing is not None:
            message = "Under one action for every row, those with a missing input still abstain."
            findings.append(Finding("missing-inputs", "note", message))
        for action, scores in enumerate(solution.batch_losses(self.scores)):
            actions, prefix = np.full(len(rows), action), f"For {labels[action]!r} in every row"
            if cause := self._why_unknown(actions, rows):
                findings.append(
                    Finding("poor-overlap", "note", f"{prefix}, no loss is known. {cause}")
                )
                scores = scores * np.nan
            elif self._poor_overlap(actions, rows):
                message = f"{prefix}, the loss is doubtful: rows like some of these seldom got it."
                findings.append(Finding("poor-overlap", "warning", message))
            both = (scores, scores - losses)
            lines[labels[action]] = [
                f for x in both for f in (x.mean(), standard_error(x, clusters))
            ]
        return baseline_table(lines), tuple(findings)

    def _why_unknown(self, actions: Ints, rows: Ints) -> str:
        """Why nothing shows what these actions would do in these rows, or else no text."""
        labels, index = self.problem.bound.actions or (), self.problem.predictive.index
        if unseen := [
            labels[a] for a in np.unique(actions) if not self.assignment.received[a].any()
        ]:
            return f"No row got {listing(unseen)}. Use rows among which every action was tried."
        if (never := self.assignment.chances[actions, rows] == 0).any():
            return (
                f"The rows {listing(index[rows[never]])} had a propensity of 1 for another action, "
                f"or of 0 for {labels[actions[never][0]]!r}. Leave such rows out."
            )
        return ""

    def _poor_overlap(self, actions: Ints, rows: Ints) -> Findings:
        count, total = len(self.scores), self.scores.shape[1]
        slight, labels = self.assignment.slight[actions, rows], self.problem.bound.actions or ()
        taken = np.bincount(actions, minlength=count)
        matches = np.bincount(actions, self.assignment.received[actions, rows], count).astype(int)
        enough = np.clip(taken / _HEAVY_WEIGHT, 2, _FEWEST_MATCHES)
        if slight.sum() > _SOME_ROWS * total:
            which = listing(self.problem.predictive.index[rows[slight]])
            cause = f"{plural(int(slight.sum()), 'row')} ({which}) had little chance of getting"
            cause += " the action that the policy gives them"
        elif (few := (taken > _MANY_ROWS * total) & (matches < enough)).any():
            a = few.argmax()
            cause = f"Of {taken[a]:,} rows that the policy gives {labels[a]!r}, {matches[a]} got it"
        else:
            return ()
        message = (
            f"{cause}. There the loss rests on the models and a few heavily weighted rows, and the "
            "interval may be too narrow. Try each action at random on more rows of that kind."
        )
        return (Finding("poor-overlap", "warning", message),)


def baseline_table(lines: Mapping[Hashable, Sequence[Any]]) -> pd.DataFrame:
    """``Assessment.baselines``, from each action's four figures."""
    index = pd.Index(lines, name="action", tupleize_cols=False)
    return pd.DataFrame(lines.values(), index, ["loss", "se", "loss_diff", "dse"]).astype(float)


def assess_doubly_robust(
    solution: Solution, y: Any, assignment: Assignment, findings: Findings
) -> Assessment:
    """What decisions that change the outcome would have cost, beside each single action."""
    costs = ActionCosts.estimate(solution.problem, solution.encode_outcomes(y), assignment)
    found = assess_losses(solution, costs.of_solution(solution), findings)
    baselines, notes = costs.against_each_action(solution, found.pointwise.to_numpy())
    # The largest score is a weighted error, and not a costly event.
    own = (finding for finding in found.findings if finding.code != "few-costly-events")
    return replace(found, baselines=baselines, findings=gather(own, notes))

"""Caps and a budget that hold over all of a batch's blocks."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import count
from types import SimpleNamespace
from typing import Any

import numpy as np

from workbench.core.arrays import Floats, Ints
from workbench.core.findings import Finding, gather
from workbench.decision.allocation import budgets
from workbench.decision.allocation.caps import by_label, move_rows, restate_uncertainty, unmet_caps
from workbench.decision.allocation.quantities import Quantities
from workbench.decision.allocation.quantity_search import SEARCH_ERROR, bar_repeats
from workbench.decision.blocks.budget import BlockPlan, relax_blocks, settle_margin
from workbench.decision.blocks.caps import BlockAllocation, BlockOptions, allocate_blocks
from workbench.decision.blocks.spill import Spill
from workbench.decision.decide import UnlimitedBatch, choose_alone
from workbench.decision.limits.budget import ABSTAIN, BUDGET
from workbench.decision.limits.capacity import row_limits
from workbench.decision.limits.multiplier import common_divisor, fits, pick, usable_total
from workbench.decision.losses.base import BoundLoss, Loss
from workbench.decision.policy.rules import PolicyRules
from workbench.decision.result import Decisions
from workbench.decision.solve.at_price import between, problem_of_rows
from workbench.decision.solve.diagnostics import diagnose
from workbench.decision.solve.missing_inputs import MissingAbstentions
from workbench.decision.solve.options import OptionTable, options_at
from workbench.decision.solve.problem import DecisionProblem
from workbench.decision.solve.solution import ACTS, Solution
from workbench.numerics.roots import ROUNDING
from workbench.parallel.progress import ProgressDisplay
from workbench.predictive.predictive import Predictive

# Gives the predictives of the blocks that have complete rows. The argument names the pass.
type Predictives = Callable[[str], Iterator[Predictive]]

# Costs are rounded to 13 digits, so that identical rows tie wherever they lie in their blocks.
_STEPS = 2.0**44
_NEARBY = np.array([[-2], [-1], [1], [2]])  # As the search in memory tries for a large batch.
_UNSAVED: Any = None  # On disk in place of a problem, which holds the models and is made again.
_NO_P_BEST = Finding(
    "p-best-unknown",
    "note",
    "Under limits, p_best and models_disagree need the whole batch allocated for each draw and "
    "each model. It was decided in blocks, so they are left empty. The actions and losses use "
    "every draw.",
)


@dataclass(frozen=True)
class BatchSize:
    """A batch's ``rows``, how many are ``incomplete``, and what those ``use`` of a budget."""

    rows: int
    incomplete: int
    use: float


class LimitedBlocks:
    """A batch whose options are evaluated once, kept on disk, and allocated as a whole."""

    def __init__(self, rules: PolicyRules, loss: Loss, bound: BoundLoss, size: BatchSize) -> None:
        self._rules, self._loss, self._rows = rules, loss, size.rows - size.incomplete
        names = [*(bound.actions or ()), *[ABSTAIN] * (rules.abstain is not None)]
        caps, self._findings = row_limits(rules.capacity or {}, names, size.rows)
        # These checks only count the rows, and add up their uses.
        counted: Any = SimpleNamespace(count=size.incomplete, mask=range(size.rows))
        missing = MissingAbstentions(counted, np.zeros(0), np.array([size.use]))
        self._caps, self._budget = missing.caps_left(caps), missing.budget_left(rules.budget)
        self._alone, self._options = Spill[UnlimitedBatch](), Spill[BlockOptions]()
        self._quantities = Spill[Quantities]()
        self._chosen: Spill[Ints] | None = None
        self._amounts: Spill[Floats] | None = None
        self._under_caps: BlockAllocation | None = None
        self._shared: dict[str, Any] = {}

    def decide(self, predictives: Predictives, display: ProgressDisplay) -> Iterator[Decisions]:
        """Each block's decisions, once all of them are allocated."""
        forced, most, divisors = 0, [], []
        for predictive in predictives("Deciding"):
            batch = self._evaluate(predictive)
            forced += int(batch.solution.forced.sum())
            if (uses := batch.limits.uses) is not None:
                most.append(uses.max(axis=0).sum())
                divisors.append(common_divisor(uses))
        solution, labels, rows = batch.solution, batch.labels, self._rows
        caps = np.array([rows, *(self._caps.get(label, rows) for label in labels)])
        if caps.min() < rows:
            if (found := allocate_blocks(self._options, caps)) is None:
                raise unmet_caps(solution, labels, caps, rows, forced)
            self._chosen, self._under_caps = found.options, found
            prices = by_label(solution, labels, found.prices())
            self._shared = {"caps": caps, "shadow_prices": prices}
        if self._budget and (batch.limits.per_unit or not fits(np.array(most), self._budget.total)):
            self._meet_budget(predictives, display, solution, labels, caps, np.array(divisors))
        return (self._restore(i, own) for i, own in enumerate(predictives("Allocating")))

    def _evaluate(self, predictive: Predictive) -> UnlimitedBatch:
        """Keep a block's options under the same limits, set so high that none of them binds."""
        budget = self._rules.budget and replace(self._rules.budget, total=np.inf)
        rules = replace(self._rules, capacity=dict.fromkeys(self._caps, 1.0), budget=budget)
        batch = choose_alone(predictive, self._loss, rules, actions_only=True)
        solution = batch.solution
        fraction, exponent = np.frexp(solution.allowed_costs())
        costs, uses = np.ldexp(np.rint(fraction * _STEPS) / _STEPS, exponent), batch.limits.uses
        uses = np.zeros((1, costs.shape[1]), bool) if uses is None else uses
        self._options.append(BlockOptions(costs, uses, solution.chosen_option))
        own = budget and budgets.options_at_price(solution, batch.limits)
        if isinstance(own, Quantities):
            self._quantities.append(Quantities(_UNSAVED, own.per_unit, own.costs, own.whole))
        self._alone.append(replace(batch, solution=replace(solution, problem=_UNSAVED)))
        return batch

    def _problem(self, predictive: Predictive) -> DecisionProblem:
        return DecisionProblem.from_arguments(predictive, self._loss, self._rules.risk)

    def _meet_budget(
        self,
        predictives: Predictives,
        display: ProgressDisplay,
        solution: Solution,
        labels: list[Hashable],
        caps: Ints,
        divisors: Floats,
    ) -> None:
        assert self._budget is not None
        asked, in_steps = self._budget.total, all(own.whole.all() for own in self._quantities)
        total = usable_total(divisors, asked) if in_steps else asked
        tries = count()  # Their number isn't known beforehand, so the bar only creeps up.

        def quantities() -> Iterator[Quantities]:
            for own, predictive in zip(self._quantities, predictives(""), strict=True):
                yield replace(own, problem=between(self._problem(predictive)))

        def options(price: float) -> Spill[BlockOptions]:
            display.show("Pricing", 1 - 0.9 ** next(tries), f"trying {price:.6g}")
            if not solution.has_quantities:
                return self._options
            priced, kept = Spill[BlockOptions](), Spill[Quantities]()
            for own, block in zip(quantities(), self._options, strict=True):
                priced.append(BlockOptions(*own(price), block.option))
                kept.append(replace(own.near(price), problem=_UNSAVED))
            self._quantities = kept
            return priced

        relaxed, under, over = relax_blocks(options, caps, total, asked)
        places = budgets.worth_of_a_place(
            lambda wider: relax_blocks(options, wider, total, asked)[0], caps, total, relaxed
        )
        blocks, ends = self._options, [under.allocation.options, over.allocation.options]
        wide, among = caps, relaxed
        if solution.has_quantities:
            blocks, ends, self._amounts = _between_plans(quantities(), under, over)
            further = np.zeros(len(self._amounts[0]) - 1, int)
            wide = np.append(further + self._rows, caps)
            among = replace(relaxed, cap_prices=np.append(further, relaxed.cap_prices))
        self._chosen, gap = ends[0], 0.0
        if under is not over:
            self._chosen, cost, bound = settle_margin(blocks, ends[0], ends[1], wide, total, among)
            gap = cost - (relaxed.bound if solution.has_quantities else bound)
            error = 10 * ROUNDING if in_steps else SEARCH_ERROR
            gap *= gap > error * (np.abs(over.costs).sum() + relaxed.price * abs(total))
            self._findings += budgets.describe_gap(gap, np.array([cost]))
        display.show("Pricing", 1, "done")
        prices = {**by_label(solution, labels, places), BUDGET: relaxed.price}
        self._shared = {"caps": caps, "gap": float(gap), "shadow_prices": prices}

    def _restore(self, position: int, predictive: Predictive) -> Decisions:
        """A block's decisions, from its options and the batch's allocation."""
        batch, findings = self._alone[position], list(self._findings)
        problem = self._problem(predictive)
        solution = replace(batch.solution, problem=problem, budget=self._rules.budget)
        if self._chosen is not None:
            chosen, models = self._chosen[position], len(predictive.components)
            if self._amounts is None:
                solution = move_rows(solution, chosen)
            else:
                tried = len(amounts := self._amounts[position])
                table = options_at(problem, solution.options, pick(amounts, chosen % tried))
                solution = budgets.with_limited_actions(solution, table, chosen // tried)
            if self._budget and "gap" in self._shared:
                budgets.require_finite_loss(solution, self._budget.total)
            elif not np.isnan(solution.options.p_best).all() or models > 1:
                findings.append(_NO_P_BEST)
            solution = restate_uncertainty(replace(solution, **self._shared), batch.limits, None)
            if models > 1:
                unknown = replace(solution.options, disagree=np.full(len(chosen), np.nan))
                solution = replace(solution, options=unknown)
        if solution.budget is not None:
            solution = replace(solution, used=budgets.amount_used(solution, batch.limits))
        judged = solution
        if self._under_caps and solution.budget is None:
            judged = _with_margin(solution, self._under_caps)
        found = gather(problem.predictive.findings, findings, diagnose(judged))
        return Decisions(table=solution.table(), predictive=None, solved=solution, findings=found)


def _between_plans(
    blocks: Iterator[Quantities], under: BlockPlan, over: BlockPlan
) -> tuple[Spill[BlockOptions], list[Spill[Ints]], Spill[Floats]]:
    """Numeric actions as listed options: each plan's quantity, counts nearby, and abstaining.

    It also gives the two plans' options among these, and the quantities.
    """
    listed, ends, amounts = Spill[BlockOptions](), [Spill[Ints](), Spill[Ints]()], Spill[Floats]()
    for own, low, high in zip(
        blocks, under.allocation.options, over.allocation.options, strict=True
    ):
        least, most = own.best_at(under.price)[0], own.best_at(over.price)[0]
        nearby = (least + _NEARBY * own.whole).clip(*own.problem.bound.limits)
        tried = np.vstack([least, most, nearby])
        costs, uses = own.options(tried, own.objectives(tried))
        bar_repeats(costs, tried)
        listed.append(BlockOptions(costs, uses, len(tried) * low))
        ends[0].append(len(tried) * low)
        ends[1].append(np.where(high, len(tried), least != most))
        amounts.append(tried)
    return listed, ends, amounts


def _with_margin(solution: Solution, allocation: BlockAllocation) -> Solution:
    """The block with the batch's marginal rows added, which set the cost of making way for a row.

    Nothing is doubtful about the added rows, so no finding counts them.
    """
    margin, own = allocation.margin, len(solution.reason)
    rows = np.append(np.arange(own), np.zeros(len(margin.option), int))
    arrays = {x.name: getattr(solution.options, x.name)[..., rows] for x in fields(OptionTable)}
    for name in arrays.keys() - {"action", "runner_up"}:
        arrays[name][..., own:] = margin.costs if name == "objective" else 0
    chosen = np.append(solution.chosen_option, margin.option)
    return replace(
        solution,
        problem=problem_of_rows(solution.problem, rows),
        options=OptionTable(**arrays),
        chosen_option=chosen,
        reason=np.append(solution.reason, np.full(len(margin.option), ACTS)),
        caps=np.bincount(chosen, minlength=len(allocation.room)) + allocation.room,
    )

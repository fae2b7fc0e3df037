"""A policy's decisions for rows that come in blocks, as if they had all come at once."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from workbench.core.findings import Finding, Findings, attribute_to, gather, merge_across_models
from workbench.decision.blocks.decide import BlockDecisions, decide_blocks
from workbench.decision.blocks.findings import Ranges, extrapolation, missing_inputs
from workbench.decision.blocks.spill import Spill
from workbench.decision.policy.rules import Missing
from workbench.parallel.progress import ProgressDisplay
from workbench.predictive.incomplete_rows import IncompleteRows
from workbench.predictive.mixture import drop_negligible, least_weight
from workbench.predictive.predictive import Predictive
from workbench.workflow.policy import Policy

_COUNTED = ("extrapolation", "missing-inputs")  # A block alone can't tell these of its batch.


@dataclass(frozen=True)
class FitInputs:
    """What a fit reads from new rows.

    Attributes:
        levels: Each column's known labels, or None for numbers.
        groups: Each set of columns whose new labels are numbered in the order of their rows.
        ranges: Gives some rows' numbers with their training ranges, and refuses bad rows.
        held_fixed: The columns that it ignores, and warns of if the rows have other values.
    """

    levels: Mapping[str, list[Hashable] | None]
    groups: Collection[tuple[str, ...]]
    ranges: Callable[[pd.DataFrame], Ranges]
    held_fixed: Collection[str] = ()


def decide_in_blocks(
    policy: Policy,
    blocks: Spill[pd.DataFrame],
    fits: Mapping[str, FitInputs],
    missing: Missing,
    display: ProgressDisplay,
) -> BlockDecisions:
    """As ``policy.decide`` on the blocks joined, whose rows have distinct numbers as labels."""
    fits = {name: fits[name] for name in policy.ensemble.members()}
    groups = {columns for fit in fits.values() for columns in fit.groups}
    complete, incomplete = Spill[pd.DataFrame](), Spill[IncompleteRows | None]()
    rows, notes, gaps, firsts = 0, list[Finding](), Counter[Hashable](), None
    for block in display.track("Preparing", blocks):
        found = policy.rows.predict_complete(block, (), None, missing)
        lacking = found.incomplete if isinstance(found, Predictive) else found
        rows += len(block)
        incomplete.append(lacking)
        if lacking is not None:
            notes.append(lacking.finding())
            gaps.update({name: int(mask.sum()) for name, mask in lacking.gaps.items()})
            block = block[~lacking.mask].infer_objects()
        if len(block):
            complete.append(block)
            firsts = _first_of_each_group(firsts, block, groups)
    inherited: dict[Finding, None] = {}

    def predictives(label: str) -> Iterator[Predictive]:
        for block in display.track(label, complete) if label else complete:
            # A new group's draws follow its number, so each block is read after all the groups.
            found = policy.rows.predict(join_rows([firsts, block]), ())
            inherited.update(dict.fromkeys(x for x in found.findings if x.code not in _COUNTED))
            own = found.take(np.arange(len(found) - len(block), len(found)))
            yield replace(own, findings=())

    classes = next(iter(policy.ensemble.members().values())).outcome.classes
    loss, least = policy.loss, least_weight(classes)
    bound = loss.bind(classes, pd.DataFrame(columns=policy.rows.cost_columns, dtype=float))
    beyond = _extrapolation(policy, complete, fits, least)
    decided = decide_blocks(predictives, incomplete, rows, loss, bound, policy.rules, display)
    counted = missing_inputs(notes, gaps, rows)
    own = [finding for finding in inherited if finding in policy.findings]
    first = gather(counted, own) if complete else gather(policy.findings, counted)
    return replace(decided, findings=gather(first, beyond, inherited, decided.findings))


def join_rows(blocks: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Blocks as one frame. A categorical stays one, though its blocks have different labels."""
    declared = [name for name, x in blocks[0].items() if isinstance(x.dtype, pd.CategoricalDtype)]
    return pd.concat(blocks).astype(dict.fromkeys(declared, "category"))


def _first_of_each_group(
    firsts: pd.DataFrame | None, block: pd.DataFrame, groups: Collection[tuple[str, ...]]
) -> pd.DataFrame:
    """The rows so far in which a group first appears, under labels that no row has."""
    rows = block if firsts is None else join_rows([firsts, block])
    is_first = np.zeros(len(rows), bool)
    for columns in groups:
        if given := [name for name in columns if name in rows]:  # An action may set the others.
            is_first |= ~rows.duplicated(given).to_numpy()
    return rows[is_first].set_axis(range(-int(is_first.sum()), 0))


def _extrapolation(
    policy: Policy, blocks: Spill[pd.DataFrame], fits: Mapping[str, FitInputs], least: float
) -> Findings:
    """The warnings of the models with the ``least`` weight or more, under each action."""
    changes = policy.interventions

    def check(action: Hashable, name: str) -> Findings:
        def ranges() -> Iterator[tuple[Ranges, pd.Index]]:
            for rows in blocks:
                yield (
                    fits[name].ranges(changes.apply(action, rows) if changes else rows),
                    rows.index,
                )

        return attribute_to(name, extrapolation(ranges))

    each = (
        gather(*(check(x, name) for name in fits)) for x in (changes.settings if changes else [0])
    )
    weights = policy.ensemble.weights
    return gather(*(merge_across_models(drop_negligible(own, weights, least)) for own in each))

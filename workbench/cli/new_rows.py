"""Read the rows to decide, in blocks, with the columns that the saved fits need."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.backends.standalone.hand_written import CodelessFit
from workbench.cli.cells import mask_missing_marks, match_header
from workbench.cli.rows import (
    InputLevels,
    convert_new_rows,
    name_file,
    plain_column_name,
    remark_on_new_rows,
)
from workbench.cli.table_files import Dialect, read_blocks
from workbench.core.errors import WorkbenchError
from workbench.decision.blocks.spill import Spill
from workbench.decision.interventions.settings import Interventions
from workbench.decision.policy import complete_rows
from workbench.decision.policy.rules import Missing
from workbench.parallel.progress import ProgressDisplay
from workbench.predictive.recodings import LabelRecoding, NumericRecoding, Recoding
from workbench.workflow.policy_blocks import FitInputs
from workbench_models.formulas.expansion import Formula
from workbench_models.states import recipe_from

CURE = "To abstain on the rows that lack an input, give --missing abstain."


def fit_inputs(fit: Any) -> FitInputs:
    """What a loaded fit reads. No other function asks a fit anything about new rows."""
    if isinstance(fit, CodelessFit):
        return FitInputs(_recoded_levels(fit), (), fit.ranges, [*map(str, fit.held_fixed.values)])
    if own := getattr(fit, "submodel", None):
        trials, read = [own.trials] * isinstance(own.trials, str), own.predictors
        levels = _formula_levels([(read.formula, own.learnt)], trials)
        return FitInputs(levels, (), lambda rows: read.with_ranges(read.select_inputs(rows)))
    state = fit.built.state()
    recipe, learnt = recipe_from(state), state["learnt"]
    formulas = recipe.formulas(learnt["columns"])
    parts = [(formula, learnt[name] if name else learnt) for name, formula in formulas.items()]
    levels = _formula_levels(parts, recipe.outcome_type.inputs.values())
    groups = [varying.by for formula in formulas.values() for varying in formula.varying]
    return FitInputs(levels, groups, lambda rows: fit.built.encode(rows).numbers)


def read_rows_to_decide(
    path: Path,
    dialect: Dialect,
    fits: Collection[FitInputs],
    missing: Missing,
    display: ProgressDisplay,
    costs: Iterable[str] = (),
    interventions: Interventions | None = None,
) -> tuple[Spill[pd.DataFrame], Spill[pd.DataFrame]]:
    """The blocks of rows as typed, and as the fits and the ``costs`` columns need them.

    Every row is checked now, before the slow comparison and the decisions.
    """
    levels = {**_join_levels([fit.levels for fit in fits]), **dict.fromkeys(costs)}
    if interventions is not None:
        levels = {name: x for name, x in levels.items() if name not in interventions.columns}
        levels = dict.fromkeys(map(str, interventions.sources)) | levels
    fixed = {name for fit in fits for name in fit.held_fixed if name not in levels}

    def show(share: float) -> None:
        display.show("Reading", share, f"{share:.0%}" if share < 1 else "done")

    with name_file(path), reword_cures():
        typed, blocks = read_blocks(path, dialect, list(levels), show), Spill[pd.DataFrame]()
        remark_on_new_rows(path, typed, dialect, levels)
        for table in display.track("Checking", typed) if len(typed) > 1 else typed:
            with _name_rows_read(table, is_last=len(blocks) == len(typed) - 1):
                new = convert_new_rows(table, dialect, levels)
                if missing == "abstain":
                    marked = {n: mask_missing_marks(new[n], x) for n, x in levels.items() if x}
                    new = new.assign(**marked)
                _check_rows(new.dropna() if missing == "abstain" else new, fits, interventions)
            for name in fixed.intersection(match_header(table, fixed)):
                with suppress(WorkbenchError):  # As in Python, only numbers are compared.
                    new[name] = convert_new_rows(table, dialect, {name: None})[name]
            blocks.append(new)
    return typed, blocks


@contextmanager
def reword_cures() -> Iterator[None]:
    """The library's errors name Python's arguments. Say what a command's user can do instead."""
    try:
        yield
    except WorkbenchError as error:
        message = re.sub(r", or pass \{[^{}]*: values\}", "", str(error))
        message = message.replace("say so with new_groups", "decide in Python with new_groups")
        raise WorkbenchError(message.replace(complete_rows.CURE, CURE)) from None


def _check_rows(
    rows: pd.DataFrame, fits: Iterable[FitInputs], interventions: Interventions | None
) -> None:
    try:
        if interventions and len(rows):
            rows = interventions.apply(next(iter(interventions.settings)), rows)
        for fit in fits if len(rows) else ():
            fit.ranges(rows)
    except WorkbenchError as error:
        if not error.missing:
            raise
        raise WorkbenchError(f"{error} {CURE}") from None


@contextmanager
def _name_rows_read(table: pd.DataFrame, *, is_last: bool) -> Iterator[None]:
    """An error counts the bad rows of its own block, and so says that there may be more."""
    try:
        yield
    except WorkbenchError as error:
        if is_last:
            raise
        raise WorkbenchError(f"{error} Rows after {table.index[-1]} were not checked.") from None


def _recoded_levels(fit: CodelessFit) -> InputLevels:
    """The columns that a hand-written model reads: that of an input's name, or all that gave it."""
    found: list[InputLevels] = []
    for name, form in fit.inputs.forms.items():
        for i, labels in enumerate(form.labels):
            own = fit.inputs.sources.inputs.get((name, i), ())
            if not own and form.ones[i] and form.ones[1:]:  # An intercept.
                continue
            if any(getattr(x, "times", "") for x in own) or not (own or labels):
                raise WorkbenchError(
                    f"An input of {fit.name!r} is made from dates, or from columns with no names, "
                    "which can't be read here. Call wb.load and decide in Python."
                )
            named = [x for x in own if x.column in labels]
            for x in named or own or [NumericRecoding(labels[-1])]:
                found.append({str(x.column): _text_labels(x)})
    return _join_levels(found)


def _text_labels(recoding: Recoding) -> list[Hashable] | None:
    """A recoding's labels, or None if they are numbers or booleans, which no text would match."""
    codes = recoding.codes if isinstance(recoding, LabelRecoding) else ()
    known = [label for label in codes if label is not None]
    # Past 2⁵³, one number could be rounded to another group's.
    return None if all(isinstance(x, Real) and abs(x) < 2**53 for x in known) else known


def _formula_levels(formulas: Iterable[tuple[Formula, Any]], numbers: Iterable[str]) -> InputLevels:
    """The inputs of some formulas, each with what it learnt, and further columns of ``numbers``."""
    found: list[InputLevels] = [dict.fromkeys(numbers)]
    for formula, learnt in formulas:
        found += [dict.fromkeys(node.names()) for node in formula.offsets]
        for node in formula.variables():
            known, name = learnt["variables"][str(node)].get("levels"), plain_column_name(node)
            is_number = known is None or name is None
            found.append(dict.fromkeys(node.names()) if is_number else {str(name): known})
        for varying, group in zip(formula.varying, learnt.get("groups", ()), strict=True):
            found.append(dict(zip(varying.by, group["levels"], strict=True)))
    return _join_levels(found)


def _join_levels(each: Collection[InputLevels]) -> InputLevels:
    """All the labels of each column. One that anything reads as a number is a number."""
    labels: dict[str, list[Hashable]] = {}
    for name, known in (pair for levels in each for pair in levels.items() if pair[1] is not None):
        labels.setdefault(name, []).extend(known or ())
    numbers = {name for levels in each for name, known in levels.items() if known is None}
    return {**labels, **dict.fromkeys(sorted(numbers))}

"""``workbench decide``: choose an action for each new row, from a saved study or policy."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path

import pandas as pd

import workbench as wb
from workbench.cli import table_files
from workbench.cli.new_rows import fit_inputs, read_rows_to_decide, reword_cures
from workbench.cli.outputs import check_outputs, exit_code, print_remark, write_decisions
from workbench.cli.table_files import Dialect
from workbench.core.errors import WorkbenchError
from workbench.decision.blocks.spill import Spill
from workbench.decision.losses.risk_measures import TotalCVaR
from workbench.decision.policy.rules import Missing
from workbench.display.result import Result
from workbench.parallel.progress import progress_display
from workbench.workflow.policy import Policy
from workbench.workflow.policy_blocks import FitInputs, decide_in_blocks, join_rows

# Besides those for reading the rows, the only options that apply to a saved policy.
_POLICY_OPTIONS = ("command", "saved", "data", "out", "missing", "progress")


def run(options: Namespace) -> int:
    """Run the command. A study is first averaged, and made into a policy by the options."""
    outputs = {"--out": options.out, "--save": options.save, "--report": options.report}
    inputs = [options.saved, options.data, *([Path(options.loss)] if options.loss else [])]
    check_outputs(outputs, [*inputs, *filter(None, [options.test])])
    if options.test and not options.report:
        raise WorkbenchError("--test adds the cost on test rows to a report. Give --report too.")
    saved, dialect = wb.load(options.saved), Dialect.from_options(options)
    missing: Missing = options.missing or (
        saved.rules.missing if isinstance(saved, Policy) else "refuse"
    )
    if isinstance(saved, Policy):
        _refuse_study_options(options)
        models, changes, costs = saved.ensemble.models, saved.interventions, saved.rows.cost_columns
    else:
        from workbench.cli import study_policy  # It needs PyMC, which a saved policy doesn't.

        loss, rules = study_policy.loss_and_rules(options, saved, dialect)
        models, changes, costs = saved.contents.models, None, []
    fits = {name: fit_inputs(fit) for name, fit in models.items()}
    with progress_display(options.progress) as display:
        typed, new = read_rows_to_decide(
            options.data, dialect, fits.values(), missing, display, map(str, costs), changes
        )
    if isinstance(saved, Policy):
        policy = saved
    else:
        test = options.test and study_policy.read_test_rows(options.test, dialect, saved, missing)
        comparison, average = study_policy.compare_for_average(options, saved)
        policy = comparison.average(average).policy(loss, missing=missing, **rules)
    with reword_cures():
        decisions, tables = _decide(policy, new, fits, missing, options.progress)
    if options.report:  # First, so that test rows that are refused leave every file as it was.
        comparison.report(options.report, policy=policy, test=test)
    if options.out:
        with progress_display(options.progress and len(new) > 1) as display:
            write_decisions(options.out, typed, tables, dialect, display)
    if options.save:
        policy.save(options.save)
    weights = ", ".join(f"{name!r} {share:.3f}" for name, share in policy.ensemble.weights.items())
    print(f"{policy.ensemble.view().title}: {weights}.\n\n{decisions}")
    for path in filter(None, outputs.values()):
        print_remark(f"Wrote {path}.")
    if not options.out:
        print_remark("To keep every row's decision, give --out.")
    return exit_code(decisions.findings)


def _decide(
    policy: Policy,
    new: Spill[pd.DataFrame],
    fits: Mapping[str, FitInputs],
    missing: Missing,
    progress: bool,
) -> tuple[Result, Sequence[pd.DataFrame]]:
    """The decisions, and their table in the blocks of the ``new`` rows.

    A wide file has short blocks, but the columns that the fits read may well make one.
    """
    if len(new) == 1 or (rows := sum(map(len, new))) <= table_files.BLOCK_ROWS:
        decisions = policy.decide(join_rows(new), missing=missing)
        return decisions, [decisions.table.loc[block.index] for block in new]
    if isinstance(policy.rules.risk, TotalCVaR):
        raise WorkbenchError(
            f"The total's CVaR needs all {rows:,} rows at once, which is far too many. Decide "
            "batches of a few thousand, or use a risk measure for each row."
        )
    with progress_display(progress) as display:
        in_blocks = decide_in_blocks(policy, new, fits, missing, display)
    if in_blocks.solved and (gap := in_blocks.solved.gap):
        print_remark(f"The total is at most {gap:.3g} above the least that the budget allows.")
    return in_blocks, in_blocks.tables


def _refuse_study_options(options: Namespace) -> None:
    """Refuse the options that make a policy, when the saved file already is one."""
    allowed = {*_POLICY_OPTIONS, *(field.name for field in fields(Dialect))}
    values = {name: x for name, x in vars(options).items() if name not in allowed}
    if given := [name for name, x in values.items() if x is not None and x is not False]:
        raise WorkbenchError(
            f"{str(options.saved)!r} is a policy, whose loss and rules are fixed. Leave out "
            f"{', '.join('--' + name.replace('_', '-') for name in given)}, or give the study."
        )

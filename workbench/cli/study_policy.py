"""The steps by which ``workbench decide`` makes a policy from a study and the options."""

from argparse import Namespace
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import workbench as wb
from workbench.cli.loss_files import read_costs
from workbench.cli.new_rows import fit_inputs, read_rows_to_decide
from workbench.cli.option_values import call_by_name, callable_names, parse_named_numbers
from workbench.cli.rows import name_file, read_new_rows
from workbench.cli.table_files import Dialect
from workbench.comparison.weights.methods import METHODS, PREDICTIVE_METHODS
from workbench.core.errors import WorkbenchError, listing
from workbench.core.spelling import match_spellings
from workbench.decision.losses.base import Loss
from workbench.decision.policy.rules import Missing
from workbench.parallel.progress import ProgressDisplay
from workbench.workflow.comparison import Comparison
from workbench.workflow.policy_blocks import join_rows
from workbench.workflow.study import Study
from workbench_models.states import recipe_from


def read_test_rows(path: Path, dialect: Dialect, study: Study, missing: Missing) -> pd.DataFrame:
    """Rows with their outcomes, which are read as the training rows' were."""
    models: Mapping[str, Any] = study.contents.models
    model = next(iter(models.values()))
    levels: dict[str, list[Hashable] | None] = {}
    recipe = recipe_from(model.built.state())
    for name in (recipe.columns(model.data)[0], *recipe.outcome_type.columns):
        column = model.data[name]
        levels[name] = None if column.dtype.kind in "iuf" else column.dropna().unique().tolist()
    outcomes, fits = read_new_rows(path, dialect, levels)[1], [*map(fit_inputs, models.values())]
    rows = outcomes.assign(
        **join_rows(read_rows_to_decide(path, dialect, fits, missing, ProgressDisplay())[1])
    )
    with name_file(path):
        model.read_outcomes(rows.dropna() if missing == "abstain" else rows)
    return rows


def loss_and_rules(
    options: Namespace, study: Study, dialect: Dialect
) -> tuple[Loss, dict[str, Any]]:
    """The loss, and the other arguments of ``Ensemble.policy``."""
    classes = next(iter(study.values())).fitted.outcome.classes
    if options.loss is None:
        names = listing(callable_names(wb.losses), 9)
        raise WorkbenchError(f"A study needs --loss: a file of costs, or one of {names}.")
    if Path(options.loss).suffix[1:].isalpha() or "/" in options.loss:
        loss = wb.losses.table(read_costs(Path(options.loss), dialect, classes))
    else:
        loss = call_by_name(wb.losses, options.loss, "--loss")
    actions = loss.bind(classes, None).actions or ()
    caps = parse_named_numbers(options.capacity or (), "--capacity")
    spelt = match_spellings(caps, [*actions, "abstain"])
    return loss, {
        "abstain": options.abstain,
        "risk": call_by_name(wb.risk, options.risk, "--risk") if options.risk else None,
        "capacity": {spelt[action]: cap for action, cap in caps.items()} or None,
        "min_p_best": options.min_p_best,
        "abstain_outside": options.abstain_outside,
    }


def compare_for_average(options: Namespace, study: Study) -> tuple[Comparison, Any]:
    """Compare by only the criteria that the average needs. Also return its method or weights."""
    average: Any = options.average or "stacking"
    if "=" in average:
        average, criterion = parse_named_numbers(average.split(","), "--average"), "waic"
    elif average in METHODS:
        criterion = "loo" if average in PREDICTIVE_METHODS else average
    else:
        raise WorkbenchError(
            f"--average has no {average!r}. Choose from {listing(METHODS, 9)}, or give weights, "
            f"as in '{next(iter(study))}=1'."
        )
    scheme = call_by_name(wb.cv, options.validation, "--validation") if options.validation else None
    criteria = None if options.report else criterion
    comparison = wb.compare(study, criteria=criteria, validation=scheme, progress=options.progress)
    return comparison, average

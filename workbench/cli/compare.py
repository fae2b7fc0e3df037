"""``workbench compare``: fit catalogue models to a table, and rank them."""

import re
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import pandas as pd

import workbench as wb
import workbench_models as wm
from workbench.cli.option_values import call_by_name, callable_names
from workbench.cli.outputs import check_outputs, exit_code, print_remark
from workbench.cli.rows import describe_columns, read_training_rows
from workbench.cli.table_files import Dialect
from workbench.comparison.criteria import check_criteria
from workbench.core.errors import WorkbenchError, listing, name_model, plural
from workbench_models.formulas.columns import describe_rows
from workbench_models.recipes import Recipe

# Judgements, far past any need: they catch a slip of the keyboard before it fills the memory.
MOST_DRAWS = 1_000_000
MOST_CHAINS = 256
_MODEL = re.compile(
    r"(?:(?![\w\s-]+\(\s*\w+\s*=.*\)\s*:.*~)(?P<name>[^=~]*)=)?"  # A family's option is no name.
    r"\s*(?:(?P<family>[\w-]+(?:\(.*\))?)\s*:)?(?P<formula>.*~.*)",
    re.DOTALL,
)


def run(options: Namespace) -> int:
    """Run the command, refusing every mistake that it can before it samples."""
    check_outputs({"--save": options.save, "--report": options.report}, [options.data])
    sampling, models = _sampling_options(options), _parse_models(options.model, options.family)
    validation = options.validation and call_by_name(wb.cv, options.validation, "--validation")
    check_criteria(options.criteria)
    labels = getattr(validation, "labels", None)
    dialect, groups = Dialect.from_options(options), [labels] if isinstance(labels, str) else []
    # Without time=, future() takes the rows' order, and checks it against any dates.
    time = getattr(validation, "time", ())
    times = [time] if isinstance(time, str) else None if time is None else ()
    data = read_training_rows(options.data, dialect, list(models.values()), groups, times)
    for line in (f"Read {plural(len(data), 'row')} of {options.data}.", *describe_columns(data)):
        print_remark(line)
    _check_rows(data, models.values(), options.missing)
    study = wb.fit(models, data, missing=options.missing, **sampling)
    if options.save:
        study.save(options.save)
        print_remark(f"Wrote {options.save}.")
    comparison = wb.compare(study, criteria=options.criteria, validation=validation or None)
    if options.report:
        comparison.report(options.report)
        print_remark(f"Wrote {options.report}.")
    print(f"{comparison}\n\nSeed {study.seed}.")
    return exit_code(study.findings)


def _sampling_options(options: Namespace) -> dict[str, Any]:
    for name, most in {"draws": MOST_DRAWS, "tune": MOST_DRAWS, "chains": MOST_CHAINS}.items():
        if (getattr(options, name) or 0) > most:
            raise WorkbenchError(f"--{name} is past the limit of {most:,}.")
    names = ("draws", "tune", "chains", "target_accept", "sampler", "seed", "progress", "cache")
    return {name: getattr(options, name) for name in names}


def _parse_models(texts: list[str], family: str | None) -> dict[str, Any]:
    """The recipes by name, from ``--model`` values of the form ``[NAME=][FAMILY:]FORMULA``."""
    models = {}
    for text in texts:
        if not (parts := _MODEL.fullmatch(text)):
            raise WorkbenchError(f"--model takes NAME=FORMULA, as in 'small=y ~ x', not {text!r}.")
        formula = parts["formula"].strip()
        name = (parts["name"] or "").strip() or text.strip()
        if name in models:
            raise WorkbenchError(f"Two models are named {name!r}. Give each its own name.")
        with name_model(name):
            if not (model_family := parts["family"] or family):
                raise WorkbenchError(f"Give --family, one of {listing(callable_names(wm), 20)}.")
            models[name] = call_by_name(wm, model_family, "--family", formula)
    return models


def _check_rows(data: pd.DataFrame, models: Iterable[Recipe], missing: str) -> None:
    """Refuse models of different outcomes, and missing values unless they are to be dropped."""
    if len(outcomes := dict.fromkeys(model.columns(data)[0] for model in models)) > 1:
        raise WorkbenchError(
            f"The models explain different columns, {listing(outcomes)}, so they can't be ranked. "
            "Give all of them the same outcome."
        )
    if missing == "refuse" and (gaps := data.isna()).any(axis=None):
        raise WorkbenchError(
            f"Values of {listing(data.columns[gaps.any()])} are missing in "
            f"{describe_rows(data.index[gaps.any(axis=1)])}. Fill them in, or give --missing drop "
            "to leave those rows out of every model."
        )

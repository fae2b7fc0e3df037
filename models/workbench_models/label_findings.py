"""Doubts about the labels of factors, groups and classes, in training rows and in new ones."""

from collections.abc import Mapping, Sequence

import pandas as pd

from workbench.core.arrays import Floats
from workbench.core.errors import listing
from workbench.core.findings import Finding, Findings, gather
from workbench.core.spelling import alike_label_findings
from workbench_models.formulas.columns import complete_columns
from workbench_models.formulas.levels import observed_levels, respellings
from workbench_models.formulas.stored import Label

type LevelsByColumn = Mapping[str, Sequence[Label]]


def alike_level_findings(levels: LevelsByColumn, training: pd.DataFrame) -> Findings:
    """A finding for each column with levels that differ only in case or spacing."""
    frame = complete_columns(training, list(levels))
    return gather(*(alike_label_findings(frame[name], known) for name, known in levels.items()))


def empty_class_findings(outcome: str, classes: Sequence[Label], codes: Floats) -> Findings:
    """A note of the classes that no training row has."""
    if not (empty := [label for code, label in enumerate(classes) if code not in codes]):
        return ()
    message = (
        f"No training row has the class {listing(empty)} of {outcome!r}, so its probability is "
        "small and rests on the prior."
    )
    return (Finding("empty-class", "note", message),)


def respelt_group_findings(groups: LevelsByColumn, new: pd.DataFrame) -> Findings:
    """Warn of new rows' groups that are nearly known ones: either reading could be meant."""
    findings = []
    for name, known in groups.items():
        if respelt := respellings(known, observed_levels(new[name])):
            reading = "that group. If it is a new one, make the column a pandas Categorical"
            if isinstance(new[name].dtype, pd.CategoricalDtype):
                reading = "a new group. If it is the same one, spell it alike"
            message = (
                f"In column {name!r}, {listing(respelt)} differs from {listing(respelt.values())} "
                f"only in case or spacing, and is read as {reading}."
            )
            findings.append(Finding("labels-alike", "warning", message))
    return tuple(findings)

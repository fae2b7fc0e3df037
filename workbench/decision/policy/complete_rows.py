"""Find the rows of a batch that lack an input, and predict the others.

Only a model knows which inputs it needs, and which it imputes or accepts as missing. So the rows
are tried as they are, and a refusal names the columns that it is about.
"""

from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.errors import WorkbenchError
from workbench.core.findings import gather
from workbench.core.labels import as_pandas
from workbench.decision.losses.costs import Column, cost_by_row
from workbench.predictive.incomplete_rows import IncompleteRows
from workbench.predictive.new_rows import (
    NewData,
    as_frame,
    missing_by_column,
    take_new_rows,
    with_nan_for_missing,
)
from workbench.predictive.predictive import Predictive

CURE = 'To abstain on the rows that lack an input, give the policy missing="abstain".'


def predict_complete_rows(
    new: NewData | Predictive,
    predict: Callable[[Any], Predictive],
    refused: Callable[[NewData], Collection[Hashable]],
    costs: Collection[Hashable],
    abstain: bool,
) -> Predictive | IncompleteRows:
    """The complete rows' predictive, which holds the others as ``incomplete``, or only those.

    Args:
        refused: Gives all the columns whose missing values the models refuse in some rows.
        costs: The further columns that a decision reads.
        abstain: Whether incomplete rows are allowed. If not, their refusal names that choice.
    """
    new = as_pandas(new)
    if abstain and isinstance(new, pd.DataFrame):
        new = with_nan_for_missing(as_frame(new))
    given = new.inputs if isinstance(new, Predictive) else new
    if given is None:
        return predict(new)
    gaps = missing_by_column(given, costs) if costs else {}
    try:
        for name in gaps:
            cost_by_row(Column(name), as_frame(given))  # It words the refusal.
        return predict(new)
    except WorkbenchError as error:
        if error.missing:
            gaps |= missing_by_column(given, error.missing)
        if not abstain:
            if not gaps:
                raise
            raise WorkbenchError(f"{error} {CURE}") from error.__cause__
        if not isinstance(new, Predictive):
            gaps |= missing_by_column(new, refused(new))
        if not gaps:
            raise
    while len(complete := np.flatnonzero(~np.any(list(gaps.values()), axis=0))):
        rows = new.take(complete) if isinstance(new, Predictive) else take_new_rows(new, complete)
        try:
            predictive = predict(rows)
        except WorkbenchError as error:  # One refusal may have hidden another.
            if (more := missing_by_column(given, error.missing)).keys() <= gaps.keys():
                raise
            gaps |= more
        else:
            incomplete = IncompleteRows(as_frame(given), gaps)
            findings = gather([incomplete.finding()], predictive.findings)
            return replace(predictive, incomplete=incomplete, findings=findings)
    return IncompleteRows(as_frame(given), gaps)

"""``wb.effect`` and ``wb.curve``: what an input does to the predictions of a fit or an ensemble."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.errors import WorkbenchError, listing
from workbench.core.model import (
    Adapter,
    FittedModel,
    HasDraws,
    HasNamedInputs,
    PredictsFromDraws,
    require,
)
from workbench.decision.interventions.checks import training_rows
from workbench.effects.estimate import Question, Source
from workbench.effects.inputs import rank_by_shuffling
from workbench.effects.models import WeightedModel
from workbench.effects.results import Curve, Effect
from workbench.predictive.blocks import spaced_draws
from workbench.predictive.new_rows import NewData, as_frame, with_index_levels
from workbench.predictive.predictive import Predictive
from workbench.workflow.average import ModelAverage
from workbench.workflow.fit import Fit
from workbench.workflow.predict import predict_each

_ROUGH_DRAWS = 20  # A judgement: their mean is within a quarter of a posterior sd.


def effect(
    source: Fit | ModelAverage,
    input: Hashable,
    data: NewData | None = None,
    *,
    values: Sequence[Any] | None = None,
    by: Hashable | Sequence[Hashable] | None = None,
    level: float = 0.95,
    new_groups: Collection[str] = (),
) -> Effect:
    """The average effect of an input on the outcome's mean, or on its class probabilities.

    A number gets its slope, averaged over the rows. A factor, a boolean or a 0/1 column gets each
    level's contrast with the first. The other inputs stay as they are in each row.

    Args:
        source: A fit or an ensemble. In a model that lacks the input, the effect is 0.
        input: The name of a column.
        data: The rows to average over. By default, the training rows.
        values: Two or more values of the input, of which each is compared with the first.
        by: One or more columns that make subgroups. A number with over 10 values is cut at its
            quartiles.
        level: The probability that the interval holds.
        new_groups: As for ``Fit.predict``.

    Returns:
        An ``Effect``, with a ``table`` and ``draws``.

    Example:
        >>> wb.effect(study["bmi"], "bmi", values=[0, 0.02]).table["mean"].round(-1).tolist()
        [20.0]
    """
    models, rows = _read(source, data, new_groups)
    return Question.read(models, input, rows, by, level).effect(values)


def curve(
    source: Fit | ModelAverage,
    input: Hashable,
    data: NewData | None = None,
    *,
    values: Sequence[Any] | None = None,
    by: Hashable | Sequence[Hashable] | None = None,
    level: float = 0.95,
    new_groups: Collection[str] = (),
) -> Curve:
    """The average prediction along an input, with a band: its partial dependence.

    Args:
        source, input, data, by, level, new_groups: As for ``wb.effect``.
        values: The input's values. By default, a factor's levels, or up to 25 values over
            each subgroup's own range.

    Returns:
        A ``Curve``, with a ``table``, ``draws`` and a ``plot``.

    Example:
        >>> wb.curve(study["bmi"], "bmi", values=[0, 0.02]).table["mean"].round(-1).tolist()
        [150.0, 170.0]
    """
    models, rows = _read(source, data, new_groups)
    return Question.read(models, input, rows, by, level).curve(values)


def rank_inputs(source: Fit | ModelAverage, data: NewData | None = None) -> pd.Series:
    """Internal: the columns that a source reads, by how far shuffling each moves its prediction."""
    models, rows = _read(source, data, ())
    return rank_by_shuffling(models.members, rows)


def _read(
    source: Any, data: NewData | None, new_groups: Collection[str]
) -> tuple[Source, pd.DataFrame]:
    """The models, and the rows to average over."""
    if isinstance(source, Fit):
        require(source.fitted, FittedModel, "prediction")
        models = members = {source.name: source.fitted}
        weights = {source.name: 1.0}
    elif isinstance(source, ModelAverage):
        models, members, weights = dict(source.models), source.members(), source.weights.to_dict()
    else:
        raise WorkbenchError(
            "Effects are those of a fit or an ensemble, such as study[name], comparison.average() "
            f"or policy.ensemble, not of a {type(source).__name__}."
        )
    if (training := training_rows(members)) is None and data is None:
        raise WorkbenchError(
            "There are no training rows to average over, as in a saved policy. Give some rows as "
            "data=."
        )
    if isinstance(data, Mapping) and (matrices := [k for k, x in data.items() if np.ndim(x) > 1]):
        raise WorkbenchError(
            f"Effects need each input as a column, and {listing(matrices)} is a matrix. Give "
            "wb.fit the data frame that it was made from."
        )
    peers = [model for model in models.values() if isinstance(model, FittedModel)]

    def predict(model: Adapter, rows: pd.DataFrame) -> Predictive:
        return predict_each([model], rows, new_groups, None, peers)[0][model.name]

    weighted = [
        WeightedModel(
            model.name,
            weights.get(model.name, 0),
            partial(predict, model),
            partial(predict, few) if (few := with_few_draws(model, _ROUGH_DRAWS)) else None,
            isinstance(model, HasNamedInputs),
        )
        for model in peers
    ]
    first = next(iter(members.values()))
    outcome = str([*first.outcome_columns(), first.outcome.name][0])
    whole = partial(source.predict, new_groups=new_groups)
    known = None if training is None else with_index_levels(training)
    rows = with_index_levels(as_frame(training if data is None else data))
    return Source(whole, weighted, outcome, known), rows


def with_few_draws(model: Adapter, count: int) -> Adapter | None:
    """The same fit under so many of its draws, if it can predict from any draws."""
    fit: Any = model
    if not (isinstance(model, PredictsFromDraws) and isinstance(model, HasDraws)):
        return None
    theta = model.sample.theta
    few = replace(model.sample, chains=theta[None, spaced_draws(len(theta), count)])
    thinned: Adapter = model.remember(("few draws", count), lambda: replace(fit, sample=few))
    return thinned

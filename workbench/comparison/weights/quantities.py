"""Find a quantity in each model's posterior, and average it over the models."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from workbench.comparison.weights.averaged_estimate import (
    AveragedEstimate,
    average_posteriors,
    check_positions,
    element_labels,
)
from workbench.comparison.weights.same_meaning import check_absent_is_zero, check_same_meaning
from workbench.core.arguments import check_choice, check_known
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.findings import Findings, attribute_to, gather
from workbench.core.model import Adapter, HasDraws, require
from workbench.core.parameters import Element, ParameterNames, suggest_names

type Quantity = str | Callable[[Any], Any] | Mapping[str, str | Callable[[Any], Any]]


def average_quantity(
    models: Mapping[str, Adapter],
    weights: pd.Series,
    quantity: Quantity,
    absent: str = "refuse",
    findings: Findings = (),
) -> AveragedEstimate:
    """What ``Ensemble.estimate`` returns. ``findings`` are those of the weights."""
    check_choice("absent", absent, ("refuse", "zero"))
    check_known("model", quantity if isinstance(quantity, Mapping) else (), models)
    names, posteriors, asked, draws = {}, {}, {}, {}
    for name in weights.index[weights > 0]:
        model = require(models[name], HasDraws, "estimate")
        names[name] = model.parameter_names()
        posteriors[name] = model.idata["posterior"].to_dataset()
        asked[name] = quantity.get(name) if isinstance(quantity, Mapping) else quantity
        draws[name] = _find_draws(name, posteriors[name], names[name], asked[name])
        findings = gather(findings, attribute_to(name, models[name].findings))
    _check_found(asked, draws, names, posteriors)
    label = quantity if isinstance(quantity, str) else "quantity"
    doubts: Findings = ()
    for match, elements in _elements_by_label(label, draws, names, posteriors).items():
        # The user answers for what a function means, or for pairing two names.
        for text in dict.fromkeys(x for x in asked.values() if isinstance(x, str)):
            alike = {m: x for m, x in elements.items() if x and asked[m] == text}
            doubts += check_same_meaning(_title(match, label, text), alike, names)
        for lacking in (m for m in draws if m not in elements):
            for having, element in elements.items():
                if element and (absent == "zero" or element in names[having].term_of):
                    title, declared = _title(match, label, asked[having]), asked[lacking] is None
                    parts = element, names[having], lacking, names[lacking], declared
                    doubts += check_absent_is_zero(title, *parts)
    if isinstance(quantity, str):  # One element of a vector is no better named than the rest.
        check_positions(label, {m: posteriors[m].get(quantity.partition("[")[0]) for m in draws})
    findings = gather(findings, _worst_of(gather(doubts)))
    return average_posteriors(label, draws, weights, absent == "zero", findings)


def _worst_of(doubts: Findings) -> Findings:
    """One finding for all the elements, of which there may be hundreds."""
    if len(doubts) < 2:
        return doubts
    more = f" There are such doubts in {plural(len(doubts) - 1, 'more case')}."
    return (replace(doubts[0], message=doubts[0].message + more),)


def _title(match: str, label: str, asked: object) -> str:
    """An element's name in a message. A lone one in a mapping has only the name asked for."""
    if not isinstance(asked, str) or asked in match != label:
        return match
    return asked if match == label else f"{asked}[{match}]"


def _elements_by_label(
    label: str,
    draws: Mapping[str, Any],
    names: Mapping[str, ParameterNames],
    posteriors: Mapping[str, Any],
) -> dict[str, dict[str, Element | None]]:
    """For each row of the average, the models that have it, and which parameter it is in each."""
    found = defaultdict[str, dict[str, Element | None]](dict)
    for model, array in draws.items():
        if array is not None:
            elements = names[model].identify(posteriors[model], array)
            for match, element in zip(element_labels(label, array), elements, strict=True):
                found[match][model] = element
    return found


def _check_found(
    asked: Mapping[str, object],
    draws: Mapping[str, Any],
    names: Mapping[str, ParameterNames],
    posteriors: Mapping[str, Any],
) -> None:
    """Refuse a name that no model was found to have, which may be a misspelling."""
    found = [asked[model] for model, array in draws.items() if array is not None]
    for name in (x for x in asked.values() if isinstance(x, str) and x not in found):
        models = [model for model in asked if asked[model] == name]
        nearest = suggest_names(name, ((names[m], posteriors[m]) for m in models))
        raise WorkbenchError(f"There is no {name!r} in {listing(models)}. {nearest}")
    if not found:
        raise WorkbenchError(f"Give the quantity for a model that has weight: {listing(asked)}.")


def _find_draws(model: str, posterior: Any, names: ParameterNames, quantity: object) -> Any:
    if quantity is None:
        return None
    if isinstance(quantity, str):
        return names.find(posterior, quantity)
    if not callable(quantity):
        raise WorkbenchError(f"A quantity is a variable's name or a function, not {quantity!r}.")
    try:
        array = quantity(posterior)
    except (KeyError, AttributeError) as error:
        raise WorkbenchError(
            f"The quantity can't be worked out in {model!r}: {error}. Pass a mapping from each "
            "model that has it to its own function."
        ) from error
    if not hasattr(array, "dtype") or not {"chain", "draw"} <= set(getattr(array, "dims", ())):
        raise WorkbenchError("The quantity's function must give a DataArray over chain and draw.")
    return array

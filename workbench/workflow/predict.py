"""New rows, under each of some models."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

from workbench.backends.given import predict_given
from workbench.core.errors import WorkbenchError, listing, name_model
from workbench.core.model import Adapter, FittedModel, HasNamedInputs, require
from workbench.numerics.integration.log_integral import LogIntegral
from workbench.predictive.given.rows import GivenRows
from workbench.predictive.new_rows import NewData
from workbench.predictive.predictive import Predictive


def predict_each(
    models: Iterable[Adapter],
    new: NewData,
    new_groups: Collection[str],
    given: GivenRows | None,
    peers: Iterable[Adapter] = (),
) -> tuple[dict[str, Predictive], dict[str, Callable[[], LogIntegral]]]:
    """Each model's predictive, and a function for its log predictive density of any given rows.

    An input that neither the models nor their ``peers`` have is a mistake.
    """
    groups = {new_groups} if isinstance(new_groups, str) else set(new_groups)
    keys = list(new) if isinstance(new, Mapping) else []
    found: dict[str, Predictive] = {}
    evidences: dict[str, Callable[[], LogIntegral]] = {}
    used, indexes = set[str](), set[str]()
    for model in models:
        with name_model(model.name):
            if isinstance(model, HasNamedInputs):
                own_inputs, own_indexes = model.input_names()
                predict: Any = partial(model.predict, new_groups=groups & own_indexes)
            else:  # It reads whatever columns it needs, and ignores the others.
                own_inputs, own_indexes = set(keys), groups
                predict = require(model, FittedModel, "prediction").predict
            if given is None:
                found[model.name] = predict(new)
            else:
                found[model.name], evidences[model.name] = predict_given(model, predict, new, given)
        used, indexes = used | own_inputs, indexes | own_indexes
    declared = set[str]().union(
        *(p.declared_inputs() if isinstance(p, HasNamedInputs) else {*keys, *groups} for p in peers)
    )
    if unknown := sorted(groups - indexes - declared):
        raise WorkbenchError(
            f"new_groups names {listing(unknown)}, which is not an index of {listing(found)}. "
            f"The indexes are {listing(sorted(indexes)) or 'none'}."
        )
    if spare := [key for key in keys if key not in used | declared]:
        raise WorkbenchError(
            f"The outcome of {listing(found)} doesn't depend, row by row, on the input "
            f"{listing(spare)}; it reads {listing(sorted(used)) or 'no inputs'}. Leave it out, or "
            "pass a data frame, which may have spare columns."
        )
    return found, evidences

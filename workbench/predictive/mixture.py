"""Model averaging: the exact weighted mixture of several predictives for the same rows."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, Findings, gather
from workbench.core.labels import match_to_rows
from workbench.distributions.conditional import ClassDistribution
from workbench.predictive.blocks import ModelComponent
from workbench.predictive.predictive import Predictive

# A judgement: a model with less weight moves no probability by more than its Monte Carlo error.
NEGLIGIBLE_WEIGHT = 1e-3


def least_weight(classes: object) -> float:
    """The weight below which a model's prediction, and so its findings, can't matter.

    A number has no bound, so a model that extrapolates can sway a mean with very little weight.
    """
    return 1e-6 if classes is None else NEGLIGIBLE_WEIGHT


def drop_negligible(
    findings: Iterable[Finding], weights: Any, least: float = NEGLIGIBLE_WEIGHT
) -> Findings:
    """The findings, but for those of models whose weights (by name) are below ``least``."""
    return tuple(finding for finding in findings if weights.get(finding.model, 1) >= least)


def mix_predictives(predictives: Mapping[str, Predictive], shares: Any) -> Predictive:
    """Average some models' predictives, with models, rows and classes matched by label.

    ``shares`` maps each name to a weight, or to one for each row (a rows × models frame will do).
    The caller has checked them: none is negative, and each row has one above 0. They are scaled to
    sum to 1. A model with no weight is left out, with its findings.
    """
    index = next(iter(predictives.values())).index
    members, weights = {}, list[Floats]()
    for name, predictive in predictives.items():
        if np.any(share := shares.get(name, 0)):
            members[name] = member = match_rows(name, predictive, index)
            share = match_to_rows(share, index, "A model's weight") if np.ndim(share) else share
            weights.extend(np.asarray(share, float) * member.model_weights)
    check_same_classes(members)
    table = np.array(np.broadcast_arrays(*weights))
    flags = [member.outside for member in members.values() if member.outside is not None]
    first = next(iter(members.values()))
    agreed = all(_adjusted_shares(m) == _adjusted_shares(first) for m in members.values())
    return replace(
        first,
        components=tuple(c for name in members for c in _components(name, members[name], first)),
        model_weights=table / table.sum(axis=0),
        findings=gather(*(member.findings for member in members.values())),
        inputs=join_inputs(list(members.values())),
        censoring=next(filter(None, (member.censoring for member in members.values())), None),
        recoded=next(filter(None, (member.recoded for member in members.values())), None),
        outside=np.any(flags, axis=0) if flags else None,
        trained_prevalence=first.trained_prevalence if agreed else None,
    )


def _adjusted_shares(member: Predictive) -> dict[Any, float]:
    """The class shares that ``with_prevalence`` gave a predictive, if any."""
    if member.trained_prevalence is None or member.prevalence is None:
        return {}
    return dict(zip(member.classes or (), member.prevalence, strict=True))


def match_rows(name: str, member: Predictive, index: pd.Index) -> Predictive:
    """The predictive with its rows in the order of ``index``."""
    if member.index.equals(index):
        return member
    if member.index.is_unique and len(member) == len(index):
        positions = member.index.get_indexer(index)
        if (positions >= 0).all():
            return member.take(positions)
    raise WorkbenchError(f"{name!r} predicts other rows than the rest, so they can't be combined.")


def check_same_classes(members: Mapping[str, Predictive]) -> None:
    """Refuse predictives of different kinds of outcome."""
    (first, reference), *rest = members.items()
    for name, member in rest:
        if set(member.classes or ()) != set(reference.classes or ()):
            kinds = [
                "a number" if p.classes is None else f"the classes {listing(p.classes, 10)}"
                for p in (reference, member)
            ]
            raise WorkbenchError(
                f"{first!r} predicts {kinds[0]}, but {name!r} predicts {kinds[1]}, so they can't "
                "be combined. Label coded classes with Candidate(model, classes=...)."
            )


def in_class_order(member: Predictive, classes: tuple[Hashable, ...] | None) -> Predictive:
    """The same predictive, with its classes in another order."""
    if member.classes == classes:
        return member
    order = [(member.classes or ()).index(label) for label in classes or ()]
    components = tuple(
        own.map_distribution(lambda dist, _: ClassDistribution(dist.probabilities[..., order]))
        for own in member.components
    )
    return replace(member, components=components, classes=classes)


def _components(name: str, member: Predictive, reference: Predictive) -> Iterator[ModelComponent]:
    """A member's components, named after it and with classes in the order of ``reference``."""
    for component in in_class_order(member, reference.classes).components:
        suffix = f"/{component.name}" if len(member.components) > 1 else ""
        yield replace(component, name=name + suffix)


def join_inputs(members: list[Predictive]) -> pd.DataFrame | None:
    """Every column that any of the models was given."""
    frames = [member.inputs for member in members if member.inputs is not None]
    if not frames:
        return None
    joined, *others = frames
    for frame in others:
        if not frame.columns.equals(joined.columns):
            joined = joined.copy(deep=False)
            for column in frame.columns.difference(joined.columns, sort=False):
                joined[column] = frame[column].array
    return joined

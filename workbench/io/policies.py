"""A policy in a file: its loss and rules, and the models that have weight, but no rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.loading import SavedFits, rows_as_fitted, supplied_models
from workbench.core.findings import Findings, gather
from workbench.core.model import Adapter, Storable, require
from workbench.core.state import (
    Archive,
    State,
    decode_findings,
    decode_label,
    encode_findings,
    encode_label,
)
from workbench.decision.interventions.doubly_robust import baseline_table
from workbench.decision.interventions.settings import Interventions
from workbench.decision.losses.base import Loss
from workbench.decision.losses.costs import Column
from workbench.decision.losses.linear import LinearLoss
from workbench.decision.losses.within import HorizonLoss
from workbench.decision.policy.rules import PolicyRules
from workbench.decision.policy.training_summary import CrossValidatedAssessment, TrainingSummary
from workbench.io import losses
from workbench.io.archive import FileName, check_path, write
from workbench.io.rules import decode_rules, encode_rules, needs_format_2

_FIGURES = ("loss", "se", "promised", "abstained")


@dataclass(frozen=True, eq=False)
class EnsembleRecord:
    """The models that have weight, how they were weighed, and the seed of each one's study."""

    models: Mapping[str, Adapter]
    weights: pd.Series
    method: str | None
    findings: Findings
    seeds: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class PolicyRecord:
    """All that a saved policy consists of."""

    ensemble: EnsembleRecord
    loss: Loss
    rules: PolicyRules
    findings: Findings
    summary: TrainingSummary
    interventions: Interventions | None


def write_policy(path: FileName, policy: PolicyRecord) -> None:
    """Save a policy."""
    file, archive, ensemble, rules = check_path(path), Archive(), policy.ensemble, policy.rules
    fits = [
        require(model, Storable, "file").policy_state(archive)
        | {"weight": float(ensemble.weights[name]), "study_seed": ensemble.seeds[name]}
        for name, model in ensemble.models.items()
    ]
    thresholds = policy.summary.thresholds
    own = {
        "loss": losses.encode_loss(policy.loss, _classes(ensemble)),
        **encode_rules(rules),
        "findings": encode_findings(policy.findings),
        "assessment": _assessment_state(policy.summary.assessment),
        "outcome_columns": [encode_label(name) for name in policy.summary.outcome_columns],
        "candidates": None if thresholds is None else list(map(float, thresholds)),
    }
    if policy.interventions is not None:
        own["interventions"] = _interventions_state(policy.interventions)
    findings = encode_findings(ensemble.findings)
    state = {"policy": own, "method": ensemble.method, "findings": findings, "fits": fits}
    new_loss = isinstance(policy.loss, LinearLoss | HorizonLoss)
    new_model = any("submodel" in fit for fit in fits)
    is_new = needs_format_2(rules) or policy.interventions or new_loss or new_model
    write(file, "policy", state, archive, 2 if is_new else 1)


def read_policy(
    manifest: State, archive: Archive, models: Any, data: Any, loss: Any, risk: Any
) -> PolicyRecord:
    """The saved policy. The last four arguments are as for ``wb.load``."""
    content, fits = manifest["content"], {}
    supplied = supplied_models(models, content["fits"], has_data=False)
    for own in content["fits"]:
        rows = (
            rows_as_fitted(data, [own]) if own["name"] in supplied and "state" not in own else None
        )
        loader = SavedFits(archive, manifest["versions"], supplied, None, rows)
        fits[own["name"]] = loader.load(own, in_policy=True)
    weights = pd.Series(
        [float(own["weight"]) for own in content["fits"]], list(fits), name="weight"
    )
    if not ((weights > 0).all() and np.isclose(weights.sum(), 1)):
        raise ValueError("the models' weights are not shares")
    changed = [f for fit in fits.values() for f in fit.findings if f.code == "model-may-differ"]
    seeds = {own["name"]: own["study_seed"] for own in content["fits"]}
    findings = gather(decode_findings(content["findings"]), changed)
    ensemble, state = (
        EnsembleRecord(fits, weights, content["method"], findings, seeds),
        content["policy"],
    )
    rules = decode_rules(state, risk)
    summary = TrainingSummary(
        _read_assessment(state["assessment"]),
        None if state["candidates"] is None else np.array(state["candidates"], float),
        [decode_label(name) for name in state["outcome_columns"]],
    )
    loss = losses.decode_loss(state["loss"], _classes(ensemble), loss)
    settings = (
        _read_interventions(state["interventions"], loss) if "interventions" in state else None
    )
    findings = gather(decode_findings(state["findings"]), changed)
    return PolicyRecord(ensemble, loss, rules, findings, summary, settings)


def _interventions_state(interventions: Interventions) -> list[Any]:
    def value_state(value: Any) -> Any:
        return losses.encode_cost(value) if isinstance(value, Column) else encode_label(value)

    return [
        [encode_label(action), [[encode_label(name), value_state(x)] for name, x in own.items()]]
        for action, own in interventions.settings.items()
    ]


def _read_interventions(state: list[Any], loss: Loss) -> Interventions:
    settings = {
        decode_label(action): {decode_label(name): losses.decode_cost(x) for name, x in own}
        for action, own in state
    }
    return Interventions.read(settings, loss)


def _classes(ensemble: EnsembleRecord) -> Any:
    """In the order of the first model by name, which a user's loss is fingerprinted in."""
    return ensemble.models[min(ensemble.models)].outcome.classes


def _assessment_state(found: CrossValidatedAssessment | str) -> State | str:
    def figure(value: float) -> float | str:  # JSON has no NaN or infinity.
        return value if math.isfinite(value) else str(value)

    if isinstance(found, str):
        return found
    return {name: figure(getattr(found, name)) for name in _FIGURES} | {
        "interval": [figure(end) for end in found.interval],
        "rows": found.rows,
        "method": found.method,
        "findings": encode_findings(found.findings),
        "baselines": None
        if found.baselines is None
        else [
            [encode_label(action), *map(figure, line)]
            for action, *line in found.baselines.itertuples()
        ],
    }


def _read_assessment(state: State | str) -> CrossValidatedAssessment | str:
    if isinstance(state, str):
        return state
    low, high = map(float, state["interval"])
    lines = {decode_label(action): line for action, *line in state.get("baselines") or ()}
    return CrossValidatedAssessment(
        **{name: float(state[name]) for name in _FIGURES},
        findings=decode_findings(state["findings"]),
        interval=(low, high),
        pointwise=pd.Series(name="loss", dtype=float),
        baselines=baseline_table(lines) if lines else None,
        rows=int(state["rows"]),
        method=str(state["method"]),
    )

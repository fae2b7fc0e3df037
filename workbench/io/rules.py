"""A policy's rules as JSON: abstention, the risk measure, and the limits."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from workbench.core.state import State, decode_label, encode_label
from workbench.decision.limits.budget import Budget, budget
from workbench.decision.limits.prices import Price, Prices
from workbench.decision.losses.risk_measures import TotalCVaR
from workbench.decision.policy.rules import PolicyRules, check_missing
from workbench.io import losses


def encode_rules(rules: PolicyRules) -> State:
    """The rules' entries in a saved policy. The newer ones have one only if they are used."""
    state: State = {
        "abstain": losses.encode_cost(rules.abstain),
        "risk": losses.encode_risk(rules.risk),
        "capacity": [
            [encode_label(action), int(cap) if isinstance(cap, Integral) else float(cap)]
            for action, cap in (rules.capacity or {}).items()
        ],
        "min_p_best": rules.min_p_best,
        "abstain_outside": rules.abstain_outside,
        "threshold": rules.threshold,
    }
    if rules.missing != "refuse":
        state["missing"] = rules.missing
    if rules.budget is not None:
        state["budget"] = _encode_budget(rules.budget)
    if (prices := rules.prices) is not None:
        state["prices"] = {
            "limits": [[encode_label(label), *line] for label, line in prices.by_limit.items()],
            "budget": prices.budget and _encode_budget(prices.budget),
            "rows": prices.rows,
        }
    return state


def needs_format_2(rules: PolicyRules) -> bool:
    """Whether a release that reads only format 1 would ignore a rule, and so decide wrongly."""
    newer = rules.budget or rules.prices or rules.missing != "refuse"
    return bool(newer) or isinstance(rules.risk, TotalCVaR)


def decode_rules(state: State, risk: Any) -> PolicyRules:
    """The rules that ``encode_rules`` stored. ``risk`` is as for ``wb.load``."""
    return PolicyRules(
        abstain=losses.decode_cost(state["abstain"]),
        risk=losses.decode_risk(state["risk"], risk),
        capacity={decode_label(action): cap for action, cap in state["capacity"]} or None,
        min_p_best=state["min_p_best"],
        abstain_outside=state["abstain_outside"],
        threshold=state["threshold"],
        budget=_decode_budget(state.get("budget")),
        prices=_decode_prices(state["prices"]) if "prices" in state else None,
        missing=check_missing(state.get("missing", "refuse")),
    )


def _encode_budget(limit: Budget) -> State:
    if not isinstance(limit.uses, Mapping):
        return {"total": limit.total, "per_unit": losses.encode_cost(limit.uses)}
    uses = [[encode_label(action), losses.encode_cost(x)] for action, x in limit.uses.items()]
    return {"total": limit.total, "uses": uses}


def _decode_budget(state: State | None) -> Budget | None:
    if state is None:
        return None
    if "per_unit" in state:
        return budget(state["total"], losses.decode_cost(state["per_unit"]))
    uses = {decode_label(action): losses.decode_cost(x) for action, x in state["uses"]}
    return budget(state["total"], uses)


def _decode_prices(state: State) -> Prices:
    by_limit = {decode_label(label): Price(*map(float, line)) for label, *line in state["limits"]}
    return Prices(by_limit, _decode_budget(state["budget"]), int(state["rows"]))

"""One decision from the posterior: which arm to ship, or which programme to fund."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from workbench.core.arguments import check_known
from workbench.core.errors import WorkbenchError, name_model
from workbench.core.findings import Findings, attribute_to, gather
from workbench.core.model import HasDraws, require
from workbench.decision.choice.acceptability import AcceptabilityCurve, acceptability_curve
from workbench.decision.choice.paired import PairedLosses
from workbench.decision.choice.reading import DrawLayout, draws_by_action
from workbench.decision.choice.result import Choice, make_choice
from workbench.decision.losses.risk_measures import RiskMeasure, check_risk
from workbench.workflow.average import ModelAverage
from workbench.workflow.fit import Fit


def choose(
    actions: Any,
    source: Fit | ModelAverage | None = None,
    *,
    gains: bool = False,
    risk: RiskMeasure | None = None,
) -> Choice:
    """Choose the action with the least expected loss, from paired draws of each one's loss.

    Args:
        actions: ``{action: draws}``, where the draws are an array (draws, or chains × draws), a
            series, an ArviZ variable or a number. A frame with a column for each action will do,
            or an ArviZ variable with one dimension of actions. With a ``source``: a function from
            a model's posterior ``Dataset`` to one of those, or such a function for each model.
        source: A ``Fit``, or an ``Ensemble``, whose models are averaged by their weights.
        gains: Whether the draws are gains. The reported losses are then their negatives.
        risk: A measure from ``wb.risk``, to minimise in place of the expected loss.

    Returns:
        A ``Choice``, with the ``action``, a ``table`` by action, and the value of learning more.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> rates = {"old": rng.beta(41, 961, 4000), "new": rng.beta(53, 949, 4000)}
        >>> choice = wb.choose(rates, gains=True)
        >>> choice.action, choice.table.p_best.round(1).tolist()
        ('new', [0.1, 0.9])
        >>> wb.choose(lambda p: {"keep": p["sigma"], "replace": 70}, ensemble).action
        'keep'
    """
    if source is None and callable(actions):
        raise WorkbenchError("A function needs a fit or an ensemble: wb.choose(fn, source).")
    return _choose(actions, *_read_source(actions, source), gains, risk)


def acceptability(
    fn: Any,
    source: Fit | ModelAverage | None = None,
    *,
    prices: Iterable[float],
    gains: bool = False,
    risk: RiskMeasure | None = None,
) -> AcceptabilityCurve:
    """Each action's chance of being best, and the action to choose, as a price varies.

    Args:
        fn: ``fn(price)``, or with a source ``fn(price, posterior)``, gives each action's draws as
            ``wb.choose`` takes them.
        prices: The values to try: of a year of health, a sale, or any other number in the loss.
        source, gains, risk: As for ``wb.choose``.

    Returns:
        An ``AcceptabilityCurve``: a ``table`` of prices × actions, the ``frontier`` and a ``plot``.

    Example:
        >>> years = np.random.default_rng(0).normal(0.5, 0.3, 4000)
        >>> def net_benefit(price):
        ...     return {"usual care": 0, "drug": price * years - 12_000}
        >>> curve = wb.acceptability(net_benefit, prices=[20_000, 30_000], gains=True)
        >>> curve.frontier.action.tolist(), curve.table["drug"].round(1).tolist()
        (['usual care', 'drug'], [0.4, 0.6])
    """
    if source is None and not callable(fn):
        raise WorkbenchError("Give a function from a price to each action's draws.")
    layouts, findings = _read_source(fn, source)

    def choose_at(price: float) -> Choice:
        return _choose(fn if layouts else fn(price), layouts, findings, gains, risk, price)

    return acceptability_curve(choose_at, prices)


def _choose(
    actions: Any, layouts: list[DrawLayout], findings: Findings, gains: Any, risk: Any, *first: Any
) -> Choice:
    """``first`` holds what the user's function takes before the posterior."""
    if gains not in (True, False):
        raise WorkbenchError(f"gains must be True or False, not {gains!r}.")
    risk, by_model = check_risk(risk), []
    for layout in layouts:
        with name_model(layout.model):
            by_model.append((layout, draws_by_action(layout.call(actions, *first))))
    if not layouts:
        given = draws_by_action(actions)
        by_model.append((DrawLayout.of_actions(given), given))
    return make_choice(PairedLosses.read(by_model, gains, risk), gains, findings)


def _read_source(fn: Any, source: Any) -> tuple[list[DrawLayout], Findings]:
    """The posterior of each model that has weight, and the findings that go with them."""
    if source is None:
        return [], ()
    if isinstance(source, Fit):
        models, weights = {source.name: source.fitted}, {source.name: 1.0}
        findings = attribute_to(source.name, source.findings)
    elif isinstance(source, ModelAverage):
        models, weights, findings = dict(source.models), dict(source.weights), source.findings
    else:
        raise WorkbenchError(
            f"The source must be a fit or an ensemble, not a {type(source).__name__}. Use "
            "study['name'] or comparison.average(), or give the draws themselves and no source."
        )
    if isinstance(fn, Mapping) and all(map(callable, fn.values())):
        check_known("model", fn, models)
    elif not callable(fn):
        raise WorkbenchError(
            "With a source, give a function of the posterior, as in "
            "lambda posterior: {'wait': 0, 'launch': posterior['gain']}."
        )
    layouts = []
    for name, weight in weights.items():
        if weight > 0:
            model = require(models[name], HasDraws, "choice")
            layout = DrawLayout.of_posterior(name, weight, model.idata["posterior"].to_dataset())
            layouts.append(replace(layout, names=model.parameter_names()))
    return layouts, gather(findings)

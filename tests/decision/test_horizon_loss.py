"""The loss of an event by a horizon, against SciPy's cdf and the same loss as a table."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.cli.option_values import call_by_name
from workbench.io.losses import decode_loss, encode_loss

ROWS = pd.DataFrame({"damage": [5.0, 5, 9, 40]})
DAMAGE = wb.losses.column("damage")
LOSS = wb.losses.within(12, {"overhaul": (2, 2), "leave": (DAMAGE, 0)})
TABLE = wb.losses.table({"overhaul": {"by": 2, "later": 2}, "leave": {"by": DAMAGE, "later": 0}})
SCALES = np.array([8, 20, 30, 400]) * np.random.default_rng(0).lognormal(0, 0.2, (50, 1))


@pytest.mark.parametrize("risk", [None, wb.risk.cvar(0.5), wb.risk.exponential(0.1)])
@pytest.mark.parametrize("frozen", [stats.weibull_min(2, scale=SCALES), stats.poisson(SCALES)])
def test_it_decides_as_a_table_of_two_classes_does(frozen, risk):
    p = np.stack([frozen.cdf(12), frozen.sf(12)], axis=-1)
    classes = wb.Predictive.from_probabilities(p, ["by", "later"], inputs=ROWS)
    times = wb.Predictive.from_distribution(frozen, inputs=ROWS)
    found, wanted = wb.decide(times, LOSS, risk=risk), wb.decide(classes, TABLE, risk=risk)
    assert found.table.action.tolist() == wanted.table.action.tolist()
    for column in ("expected_loss", "margin", "p_best"):
        assert found.table[column].to_numpy() == approx(wanted.table[column].to_numpy(), rel=1e-9)


def test_an_event_at_the_horizon_is_within_it():
    loss = wb.losses.within(12, {"leave": (-5, 1)}, gains=True)
    decisions = wb.decide(wb.Predictive.from_draws([[12, 12], [13, 13]]), loss)
    assert decisions.table.expected_loss.tolist() == [2, 2]
    assert decisions.assess([12, 12.001]).pointwise.tolist() == [5, -1]


def test_each_action_may_have_its_own_time():
    lives = {"oil": stats.expon(scale=[30.0]), "leave": stats.expon(scale=[10.0])}
    each = {action: wb.Predictive.from_distribution(life) for action, life in lives.items()}
    table = wb.decide(each, wb.losses.within(12, {"oil": (6, 1), "leave": (5, 0)})).table
    assert table.expected_loss.item() == approx(1 + 5 * lives["oil"].cdf(12).item())


def test_it_needs_no_code_in_a_file_or_an_option():
    state = json.loads(json.dumps(encode_loss(LOSS, None)))
    assert str(decode_loss(state, None)) == str(LOSS) and "by 12" in str(LOSS)
    typed = call_by_name(wb.losses, "within(12, {fix: (2, 2), 'let be': (5, 0)})", "--loss")
    assert str(typed) == str(wb.losses.within(12, {"fix": (2, 2), "let be": (5, 0)}))
    with pytest.raises(wb.WorkbenchError, match="can't be read"):
        call_by_name(wb.losses, "within(12, {fix: (2, 2), fix: (5, 0)})", "--loss")


@pytest.mark.parametrize(
    ("horizon", "costs", "message"),
    [(np.inf, {"a": (1, 0)}, "horizon"), (1, {}, "each action's"), (1, {"a": 2}, "if_event")],
)
def test_bad_arguments_are_refused(horizon, costs, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.losses.within(horizon, costs)


def test_classes_are_refused():
    with pytest.raises(wb.WorkbenchError, match="is a time"):
        wb.decide(wb.Predictive.from_probabilities([[0.5, 0.5]]), LOSS)

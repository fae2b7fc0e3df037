import json

import numpy as np
import pytest

import workbench as wb
from workbench.decision.losses import convex, risk_measures
from workbench.io.losses import decode_loss, decode_risk, encode_loss, encode_risk

AMOUNT = wb.losses.column("amount", 0.25)


def through_json(state):
    return json.loads(json.dumps(state, allow_nan=False))


@pytest.mark.parametrize(
    "loss",
    [
        wb.losses.table(
            {("a", 1): {False: AMOUNT, True: 0.1}, 2: {True: -3, False: 0}}, gains=True
        ),
        wb.losses.zero_one(AMOUNT),
        wb.losses.squared(),
        wb.losses.absolute(),
        wb.losses.pinball(0.3),
        wb.losses.newsvendor(under=AMOUNT, over=2),
        wb.losses.huber(2),
        wb.losses.linex(-0.5, 3),
    ],
)
def test_built_in_losses_come_back_as_they_were(loss):
    restored = decode_loss(through_json(encode_loss(loss, None)), None)
    assert (type(restored), vars(restored)) == (type(loss), vars(loss))


@pytest.mark.parametrize("risk", [wb.risk.cvar(0.9), wb.risk.exponential(-2), wb.risk.worst_case()])
def test_built_in_risk_measures_come_back_as_they_were(risk):
    restored = decode_risk(through_json(encode_risk(risk)))
    assert (type(restored), vars(restored)) == (type(risk), vars(risk))


@pytest.mark.parametrize("options", [{"bounds": (1, AMOUNT)}, {"actions": [1, 5]}])
@pytest.mark.parametrize("classes", [None, (2, 90)])
def test_a_function_must_be_supplied_again_and_behave_the_same(options, classes):
    def loss(penalty):
        return wb.losses.custom(
            lambda a, y, x: x * np.log(y / a) ** 2 + penalty * (y > 50), columns="amount", **options
        )

    state = through_json(encode_loss(loss(3), classes))
    again = loss(3)
    assert decode_loss(state, classes, again) is again
    with pytest.raises(wb.WorkbenchError, match="Hand it back"):
        decode_loss(state, classes)
    for other in (loss(3.001), wb.losses.squared()):
        with pytest.raises(wb.WorkbenchError, match="doesn't behave"):
            decode_loss(state, classes, other)


def test_a_utility_is_checked_too():
    def utility(wealth):
        return wb.risk.utility(lambda gain: np.log(wealth + gain))

    state, again = through_json(encode_risk(utility(100))), utility(100)
    assert decode_risk(state, again) is again
    with pytest.raises(wb.WorkbenchError, match="doesn't behave"):
        decode_risk(state, utility(101))


def test_every_built_in_constructor_can_be_named_by_a_file():
    special = {"column", "custom", "linear", "table", "zero_one", "utility", "within"}
    for module, source in [(wb.losses, convex), (wb.risk, risk_measures)]:
        assert {make.__name__ for make in source.CONSTRUCTORS} == set(module.__all__) - special


def test_a_file_cannot_name_anything_else_to_call():
    with pytest.raises(wb.WorkbenchError, match="unknown loss"):
        decode_loss({"kind": "read", "arguments": {}}, None)

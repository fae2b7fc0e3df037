"""What decisions print and draw."""

import pandas as pd
from predictives import binary, from_dist
from pytest import approx

import workbench as wb
from workbench.distributions.closed_form import Normal, Poisson

LOSS = wb.losses.table({"<b>treat": {0: 1, 1: 0}, r"$\wait$": {0: 0, 1: 10}})
ROWS = pd.DataFrame({"x": [0.0, 0.5, 1.0], "z": [0, 1, 1], "ward": ["a", "b", "b"]})


def triage(rows):
    return wb.decide(binary(rows.x * rows.z), LOSS, abstain=0.5)


def order(rows):
    predictive = from_dist(Normal(rows.x.to_numpy()[None], 1 + rows.z.to_numpy()[None]))
    return wb.decide(predictive, wb.losses.squared(), abstain=3)


def test_results_print_and_keep_labels_as_text():
    decisions = triage(ROWS)
    assert "Decisions for 3 rows" in repr(decisions)
    for result in (LOSS, decisions, decisions.thresholds(), decisions.sensitivity("abstain")):
        assert "&lt;b&gt;treat" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert "expected" in repr(decisions.assess([0, 1, 1]))
    assert "100.0%" in repr(decisions.risk_coverage([0, 1, 1]))


def test_one_row_shows_each_actions_expected_loss():
    axes = triage(ROWS).plot(1)
    axes.figure.canvas.draw()
    assert [bar.get_height() for bar in axes.patches] == approx([0.5, 5])
    x, y = order(ROWS).plot(0).lines[0].get_data()
    assert y == approx(1 + x**2)


def test_many_rows_and_the_coverage_curve():
    assert triage(ROWS).plot().get_xlabel() == "probability of 1"
    assert order(ROWS).plot().collections[0].get_offsets().tolist() == [[0, 1]]
    curve = triage(ROWS).risk_coverage([0, 1, 1])
    assert list(curve.plot().lines[0].get_ydata()) == list(curve.table.promised)


def test_a_count_is_not_drawn_with_negative_orders():
    decisions = wb.decide(from_dist(Poisson(1.0)), wb.losses.absolute())
    assert decisions.plot(row=0).lines[0].get_xdata().min() == 0

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics as sk

import workbench as wb

RNG = np.random.default_rng(4)
INDEX = pd.Index([f"row {i}" for i in range(200)])


def problem(classes):
    p = RNG.dirichlet(np.ones(len(classes)), 200)
    y = pd.Series([RNG.choice(classes, p=row) for row in p], INDEX)
    return wb.Predictive.from_probabilities(p, classes, INDEX), y, p


def test_two_classes_with_y_matched_by_label():
    predictive, y, p = problem(["No", "Yes"])
    result = wb.evaluate(predictive, y.iloc[::-1])
    assert result.table.value["auc"] == result.roc.auc == approx(sk.roc_auc_score(y, p[:, 1]))
    assert result.table.value["log_score"] == approx(sk.log_loss(y, p))
    assert result.findings == () and "class 'Yes'" in repr(result)
    assert pickle.loads(pickle.dumps(result)).compare(result).table.difference.eq(0).all()


def test_a_loss_sets_the_threshold():
    predictive, y, _ = problem(["No", "Yes"])
    loss = wb.losses.table({"treat": {"No": 1, "Yes": 0}, "wait": {"No": 0, "Yes": 4}})
    result = wb.evaluate(predictive, y, loss=loss)
    assert result.confusion.threshold == approx(0.2)


@pytest.mark.parametrize("clusters", [None, np.sqrt(np.arange(200)).astype(int)])
@pytest.mark.parametrize(("false_alarm", "miss"), [(1, 4), (1, 100), (30, 2), (1, 1e9)])
def test_evaluate_and_assess_agree_on_a_loss(false_alarm, miss, clusters):
    rng = np.random.default_rng(0)
    p = rng.random(200)
    y = (rng.random(200) < p) * 1
    predictive = replace(wb.Predictive.from_probabilities(np.c_[1 - p, p]), clusters=clusters)
    loss = wb.losses.table({"treat": {0: false_alarm, 1: 0.5}, "wait": {0: 0, 1: miss}})
    assessed = wb.decide(predictive, loss).assess(y)
    row = wb.evaluate(predictive, y, loss=loss).table.loc["loss"]
    assert tuple(row) == approx((assessed.loss, assessed.se, *assessed.interval), rel=1e-12)


def test_evaluate_and_assess_agree_on_the_squared_error():
    rng = np.random.default_rng(0)
    predictive, y = wb.Predictive.from_draws(rng.normal(size=(99, 50))), rng.normal(size=50)
    assessed = wb.decide(predictive, wb.losses.squared()).assess(y)
    row = wb.evaluate(predictive, y).table.loc["mse"]
    assert tuple(row) == approx((assessed.loss, assessed.se, *assessed.interval))


def test_many_classes_equal_scikit_learn():
    predictive, y, p = problem(["a", "b", "c"])
    values = wb.evaluate(predictive, y).table.value
    assert values["brier"] == approx(sk.brier_score_loss(y, p))
    assert values["log_score"] == approx(sk.log_loss(y, p))
    assert values["mean_auc"] == approx(sk.roc_auc_score(y, p, multi_class="ovr"))
    assert values["accuracy"] == approx(np.mean(predictive.probabilities.idxmax(axis=1) == y))


def test_a_held_out_predictive_brings_outcomes_clusters_and_findings():
    predictive, y, p = problem(["No", "Yes"])
    doubt, clusters = wb.Finding("high-r-hat", "warning", "…"), np.arange(200) // 10
    held_out = replace(
        predictive, origin="held-out", observed=y, clusters=clusters, findings=(doubt,)
    )
    result = wb.evaluate(held_out)
    by_cluster = ((p[:, 1] - (y == "Yes")) ** 2).groupby(clusters).mean()
    assert result.table.se["brier"] == approx(stats.sem(by_cluster))
    assert result.findings == (doubt,)
    assert wb.metrics.roc(None, held_out, positive="Yes").table.equals(result.roc.table)
    trained = wb.evaluate(replace(predictive, origin="training", observed=y))
    assert [finding.code for finding in trained.findings] == ["training-rows"]


def test_copies_of_rows_in_one_cluster_add_no_certainty():
    _, y, p = problem([0, 1])
    rows = np.repeat(np.arange(200), 5)
    for metric in (wb.metrics.roc, wb.metrics.confusion):
        once = metric(y.to_numpy(), p[:, 1]).table
        copied = metric(y.to_numpy()[rows], p[rows, 1], clusters=rows).table
        assert copied.to_numpy() == approx(once.to_numpy(), rel=0.06)


def test_requests_that_make_no_sense():
    predictive, y, p = problem(["a", "b", "c"])
    for call, cause in [
        (lambda: wb.evaluate(p, y), "takes a Predictive"),
        (lambda: wb.evaluate(predictive), "Pass them as y"),
        (lambda: wb.evaluate(predictive, y + "x"), "not among the classes"),
        (lambda: wb.evaluate(predictive, y).plot("pit"), "kind must be one of"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=cause):
            call()


@pytest.mark.parametrize("classes", [["<b>", "$_$"], ["<b>", "$_$", "_c"]])
def test_class_results_print_and_plot_with_labels_as_text(classes):
    result = wb.evaluate(*problem(classes)[:2])
    parts = [result.roc, result.precision_recall, result.calibration, result.one_vs_rest]
    for part in filter(None, [result, result.confusion, result.compare(result), *parts]):
        assert "<b>" not in part._repr_html_() and "95% intervals" in repr(part)
    for kind in ["calibration", "roc", "precision-recall", "net-benefit"][: 6 - len(classes)]:
        assert result.plot(kind).lines
    ax = result.plot("confusion")
    ax.figure.canvas.draw()
    assert sum(int(text.get_text()) for text in ax.texts) == 200


def test_number_results_print_and_plot():
    result = wb.evaluate(wb.Predictive.from_draws(RNG.normal(size=(99, 50))), RNG.normal(size=50))
    assert "crps" in repr(result) and result.roc is None
    assert all(result.plot(kind).lines for kind in ["pit", "coverage", "predictions"])
    assert len(result.compare(result).plot().get_yticklabels()) == len(result.table)


@pytest.mark.parametrize("positive", ["a", "b"])
@pytest.mark.parametrize("order", [["act", "wait"], ["wait", "act"], None])
def test_a_row_at_the_threshold_gets_the_action_that_decide_gives(order, positive):
    costs = {"act": {"a": 1, "b": 0}, "wait": {"a": 0, "b": 9}}
    loss = wb.losses.table({x: costs[x] for x in order}) if order else wb.losses.zero_one()
    p, y = np.array([0.1, 0.5, 0.5, 0.9, 0.02]), ["b", "b", "b", "a", "a"]
    predictive = wb.Predictive.from_probabilities(np.c_[1 - p, p], ["a", "b"])
    found = wb.evaluate(predictive, y, loss=loss, positive=positive).table.value["loss"]
    assert found == approx(wb.decide(predictive, loss).assess(y).loss)

"""Leave-future-out by a column of times. Expected values are closed forms, or a loop by hand."""

import datetime

import numpy as np
import pandas as pd
import pytest
from conjugate import compare, line
from pytest import approx

import workbench as wb
from workbench.comparison.cv.row_values import read_row_values
from workbench.comparison.cv.splits import outer_splits
from workbench.comparison.cv.times import order_findings, time_codes
from workbench.core.density import Structure
from workbench.core.outcome import unknown_outcome

DAYS = pd.date_range("2024-01-25", periods=20)
FORMS = {
    "datetimes": lambda days: days,
    "zoned": lambda days: days.tz_localize("Asia/Tokyo"),
    "periods": lambda days: days.to_period("D"),
    "dates": lambda days: pd.Index(days.date),
    "text": lambda days: days.strftime("%Y-%m-%d"),
    "categories": lambda days: pd.Categorical(days.strftime("%Y-%m-%d"), ordered=False),
}


def panel(shops=4):
    return pd.DataFrame({"shop": np.repeat(range(shops), 20), "day": np.tile(DAYS, shops)})


class RunningShare:
    def fit(self, data, seed):
        self.share = (data["y"].eq("yes").sum() + 1) / (len(data) + 2)
        return self

    def predict(self, new):
        p = np.tile([1 - self.share, self.share], (len(new), 1))
        return wb.Predictive.from_probabilities(p, ["no", "yes"], new.index)


@pytest.mark.parametrize("horizon", [1, 3])
def test_a_shuffled_panel_is_scored_from_its_past_alone(horizon):
    data = panel(8).sample(150, random_state=0, ignore_index=True)
    time, model = DAYS.get_indexer(data["day"]), line(150, outlier=6, data=data)
    scheme, rows = wb.cv.future(4, horizon, time="day"), np.flatnonzero(time >= 4)
    score = compare({"m": model}, criteria="loo", validation=scheme).score("m")
    exact = [model.predictive(row, time <= time[row] - horizon) for row in rows]
    elpd = np.array([dist.logpdf(model.y[row]) for dist, row in zip(exact, rows, strict=True)])
    assert list(score.pointwise.index) == list(rows) and not score.findings
    assert (np.abs(score.pointwise - elpd) < 6 * score.table["mcse"] + 0.005).all()
    assert score.held_out().mean().to_numpy() == approx([d.mean[0] for d in exact], abs=0.06)
    if horizon == 1:
        by_day = pd.Series(elpd).groupby(time[rows]).agg(["sum", "size"])
        spread = (by_day["sum"] - by_day["size"] * elpd.mean()).std()
        assert score.se == approx(spread * np.sqrt(len(by_day)), rel=0.1)


def test_a_model_that_only_fits_and_predicts_is_refitted_for_each_time():
    data = panel().sample(frac=1, random_state=0).set_index(["shop", "day"])
    day = data.index.get_level_values("day")
    yes = np.random.default_rng(0).random(80) < DAYS.get_indexer(day) / 14
    data["y"], scored = np.where(yes, "yes", "no"), day >= DAYS[5]
    study = wb.fit({"m": wb.Candidate(RunningShare(), target="y")}, data, seed=1, progress=False)
    comparison = wb.compare(study, criteria="loo", validation=wb.cv.future(5, time="day"))
    p = np.array([(yes[day < now].sum() + 1) / ((day < now).sum() + 2) for now in day[scored]])
    exact = np.log(np.where(yes[scored], p, 1 - p))
    assert comparison.score("m").pointwise.to_numpy() == approx(exact)
    loss = wb.losses.table({"act": {"no": 1, "yes": 0}, "wait": {"no": 0, "yes": 1.1}})
    cost = np.where(1.1 * p > 1 - p, ~yes[scored], 1.1 * yes[scored]).mean()
    table = comparison.by_loss(loss).table
    assert table.loc["m", "loss"] == approx(cost) == table.loc["baseline", "loss"]
    assert comparison.average().policy(loss).assess().loss == approx(cost)


def test_weights_and_baselines_learn_from_earlier_times_alone():
    time = np.random.default_rng(0).integers(50, size=300)
    outcome = unknown_outcome(pd.RangeIndex(300), False)
    plan = wb.cv.future(10, 2, time=time).plan(outcome, [], None)
    splits = outer_splits(plan, None)
    assert sorted(np.concatenate([test for _, test in splits])) == list(plan.rows)
    assert all(time[train].max() <= time[test].min() - 2 for train, test in splits)


def test_models_may_hold_their_rows_in_different_orders():
    model = line(80, index=pd.RangeIndex(80), data=panel())
    models = {"a": model, "b": model.reordered(np.arange(80)[::-1])}
    comparison = compare(models, criteria="loo", validation=wb.cv.future(15, time="day"))
    assert np.abs(comparison.difference("a", "b").pointwise).max() < 0.05


def test_a_lag_in_rows_is_measured_in_times():
    data = panel().sort_values("day", ignore_index=True)
    models = {"m": line(80, data=data, structure=Structure(lags=(4,)))}
    compare(models, criteria="loo", validation=wb.cv.future(18, time="day"))
    with pytest.raises(wb.WorkbenchError, match=r"leak.*horizon=1"):
        compare(models, criteria="loo", validation=wb.cv.future(18, 2, time="day"))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_dates_of_every_kind_are_ordered_and_noticed(form):
    order = np.random.default_rng(0).permutation(20)
    assert list(time_codes(pd.Series(form(DAYS[order])))) == list(order)
    [finding] = order_findings([pd.Series(form(DAYS[order]), name="day")])
    assert finding.severity == "warning" and "time='day'" in finding.message
    assert not order_findings([pd.Series(form(DAYS), name="day")])


def test_only_times_with_a_sure_order_are_taken():
    months = pd.Categorical(["Feb", "Jan", "Apr"], ["Jan", "Feb", "Mar", "Apr"], ordered=True)
    assert list(time_codes(pd.Series(months))) == [1, 0, 2]
    for values in (["Feb", "Jan"], ["01/02/2024", "02/01/2024"], [datetime.date.min, "x"]):
        with pytest.raises(wb.WorkbenchError, match="no sure order"):
            time_codes(pd.Series(values))


def test_other_dates_raise_no_warning_where_one_column_orders_the_rows():
    def severities(data):
        return [finding.severity for finding in order_findings(x for _, x in data.items())]

    days = pd.to_timedelta(np.random.default_rng(0).integers(1, 9000, 200), "D")
    visits = pd.DataFrame({"day": DAYS.repeat(10)})
    assert severities(visits.assign(born=visits["day"] - days)) == ["note"]
    orders = pd.DataFrame({"placed": pd.date_range("2024", periods=200)})
    assert severities(orders.assign(sent=orders["placed"] + days / 500)) == ["note"]
    shops = panel(12)
    for first in ("2020", "2030"):
        dated = pd.date_range(first, periods=12)[shops["shop"]]
        assert severities(shops.assign(opened_or_closed=dated)) == ["warning"]


def test_the_warning_is_given_once_and_reaches_the_policy():
    models = {"a": line(80, data=panel()), "b": line(80, data=panel(), sd=0.1)}
    comparison = compare(models, criteria="loo", validation=wb.cv.future(70))
    for result in (comparison, comparison.score("a").held_out(), comparison.average()):
        assert [finding.code for finding in result.findings].count("time-order") == 1


@pytest.mark.parametrize("labels", [[0, 1, 2, 0, 1, 2], [0, 0, 0, 1, 1, 1]])
def test_a_series_loses_the_rows_that_were_dropped_under_repeated_labels(labels):
    data = pd.DataFrame({"g": list("abcdef"), "wider": list("xxxyyy")}, labels)
    kept = data.iloc[[0, 2, 3, 4, 5]]
    outcome = unknown_outcome(kept.index, True)
    assert list(read_row_values("group", data["g"], outcome, [kept])) == list("acdef")
    assert list(read_row_values("group", data["wider"], outcome, [])) == list("xxyyy")
    if labels[1] == 0:
        with pytest.raises(wb.WorkbenchError, match="give its name"):
            read_row_values("group", data["g"].str.upper(), outcome, [kept])

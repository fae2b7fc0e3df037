"""Abstaining on rows that lack an input.

The reference throughout is the same policy on the complete rows alone, and hand arithmetic for
what the other rows add.
"""

import bambi as bmb
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from pandas.testing import assert_frame_equal
from pytest import approx
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import BayesianRidge

import workbench as wb
import workbench_models as wm
from workbench.cli import main
from workbench.losses import column

RNG = np.random.default_rng(5)
ROWS = pd.DataFrame(RNG.uniform(-1, 1, (200, 2)), columns=["x", "z"])
ROWS = ROWS.assign(g=RNG.choice(list("abc"), 200), t=RNG.integers(2, size=200), spare=1.0, fee=0.3)
ROWS["y"] = 1 + 2 * ROWS.x + ROWS.z + RNG.normal(size=200)
ROWS["ill"] = np.where(ROWS.y - ROWS.t > 0.5, "yes", "no")
TRAIN, TEST = ROWS[:100], ROWS[100:]
TRIAGE = wb.losses.table({"treat": {"no": 1, "yes": 0}, "wait": {"no": 0, "yes": 2}})
SQUARED = wb.losses.squared()
QUICK = {"sampler": "laplace", "seed": 1, "progress": False, "draws": 100}


def blank(frame, value=np.nan, **positions):
    masks = {name: np.isin(np.arange(len(frame)), at) for name, at in positions.items()}
    whole = frame if value is np.nan else frame.astype(dict.fromkeys(masks, object))
    return whole.assign(**{name: whole[name].mask(rows, value) for name, rows in masks.items()})


NEW = blank(TEST, x=range(0, 100, 10), z=[0, 5], spare=[1])
GAPS = NEW[["x", "z"]].isna().any(axis=1).to_numpy()  # 11 rows


def average(models, data=TRAIN, weights=None):
    study = wb.fit(models, data, **QUICK)
    return wb.compare(study, criteria="loo", progress=False).average(
        weights or dict.fromkeys(models, 1)
    )


@pytest.fixture(scope="module")
def comparison():
    models = {"x": wm.logistic("ill ~ x + t"), "z": wm.logistic("ill ~ z + g + t")}
    return wb.compare(wb.fit(models, TRAIN, **QUICK), criteria="loo", progress=False)


@pytest.fixture(scope="module")
def both(comparison):
    return comparison.average({"x": 1, "z": 1})


@pytest.fixture(scope="module")
def numbers():
    return average({"line": wm.linear("y ~ x + z")})


def check(policy, new, gaps, reference=None, **options):
    """Just the rows in ``gaps`` abstain for that reason, and the rest are decided as if alone."""
    decisions = policy.decide(new, missing="abstain", **options)
    table, gaps = decisions.table, np.asarray(gaps)
    assert (table.reason == "missing").tolist() == gaps.tolist()
    assert table.abstained[gaps].all()
    blanks = table.columns.drop(["action", "abstained", "reason", "expected_loss", "objective"])
    assert table.loc[gaps, blanks].isna().all(axis=None)
    complete = new[~gaps].replace({pd.NA: np.nan}).infer_objects()
    alone = (reference or policy).decide(complete, **options).table
    assert table.index.equals(new.index)
    assert_frame_equal(table[~gaps], alone, check_dtype=False, check_exact=True)
    assert repr(decisions)
    return decisions


def counted(decisions):
    [finding] = [f for f in decisions.findings if f.code == "missing-inputs"]
    return set(finding.message.removesuffix(".").split(": ")[1].split(", "))


def test_the_default_refuses_and_names_the_choice(both):
    with pytest.raises(wb.WorkbenchError, match=r"'x' in 10 rows.*missing=\"abstain\""):
        both.policy(TRIAGE).decide(NEW)
    with pytest.raises(wb.WorkbenchError, match=r"'fee' is missing.*missing=\"abstain\""):
        both.policy(TRIAGE, abstain=column("fee")).decide(blank(TEST, fee=[3]))
    with pytest.raises(wb.WorkbenchError, match="'x' in 10 rows"):
        both.policy(TRIAGE, missing="abstain").decide(NEW, missing="refuse")
    with pytest.raises(wb.WorkbenchError, match="missing must be one of"):
        both.policy(TRIAGE, missing="drop")


@pytest.mark.parametrize("value", [np.nan, None, pd.NA, pd.NaT])
def test_only_needed_columns_count_and_labels_may_repeat(both, value):
    new = blank(TEST[:8], value, x=[0, 1], z=[1], g=[2], spare=[3], ill=[4]).set_axis([7] * 8)
    decisions = check(both.policy(TRIAGE, abstain=0.3), new, np.arange(8) < 3)
    assert counted(decisions) == {"'x' in 2", "'z' in 1", "'g' in 1"}
    assert decisions.table.action[:3].tolist() == ["abstain"] * 3
    assert decisions.table.expected_loss[:3].tolist() == [0.3] * 3
    assert len(decisions.predictive) == 5


def test_a_model_without_weight_does_not_count(comparison):
    check(comparison.average({"x": 1, "z": 0}).policy(TRIAGE), NEW, NEW.x.isna())


def test_polars_and_mappings(numbers):
    policy = numbers.policy(SQUARED, missing="abstain")
    expected = policy.decide(NEW.reset_index(drop=True)).table
    for new in (pl.from_pandas(NEW), {"x": NEW.x.tolist(), "z": NEW.z.to_numpy()}):
        assert_frame_equal(policy.decide(new).table, expected)


def test_actions_that_are_not_text_keep_their_labels(both):
    loss = wb.losses.table(
        {True: {"no": 1, "yes": 0}, "wait": {"no": 0, "yes": 2}, (1, 2): {"no": 9, "yes": 9}}
    )
    policy = both.policy(loss, missing="abstain")
    assert list(policy.decide(NEW).table.action[~GAPS]) == list(
        policy.decide(NEW[~GAPS]).table.action
    )


def test_other_faults_are_still_refused(both):
    policy = both.policy(TRIAGE, missing="abstain")
    for bad, cause in ((NEW.assign(z=np.inf), "finite"), (NEW.drop(columns="z"), "no column 'z'")):
        with pytest.raises(wb.WorkbenchError, match=cause):
            policy.decide(bad)


def regression(mean, data):
    pm.Normal("y", pm.Normal("a", 0, 5) + mean, 1, observed=data.y.to_numpy())


def with_data(data):
    with pm.Model() as model:
        b = pm.Normal("b", 0, 5, shape=2)
        scaled = pm.Data("scaled", (data.x - data.x.mean()) / data.x.std())
        regression(b[0] * scaled + b[1] * pm.Data("z", data.z), data)
    return model


def with_arrays(data):
    with pm.Model() as model:
        regression(data[["x", "z"]].to_numpy() @ pm.Normal("b", 0, 5, shape=2), data)
    return model


def fills_in_z(data):
    return with_arrays(data.fillna({"z": 0}))


def drops_rows(data):
    return with_arrays(data.dropna(subset=["x", "z"]))


def imputes_z(data):
    with pm.Model() as model:
        b, z = pm.Normal("b", 0, 5, shape=2), pm.Normal("z", 0, 1, observed=data.z.to_numpy())
        regression(b[0] * pm.Data("x", data.x) + b[1] * z, data)
    return model


def with_groups(data):
    with pm.Model() as model:
        codes = pm.Data("group", data.g.map({"a": 0, "b": 1, "c": 2}).to_numpy())
        regression(pm.Normal("u", 0, 1, shape=3)[codes], data)
    return model


class OwnLine:
    def fit(self, data, seed):
        return self

    def predict(self, new):
        return wb.Predictive.from_distribution(stats.norm(2 * new.x + new.z.fillna(0), 1))


def estimator(model):
    return wb.Candidate(model, target="y", inputs=["x", "z"])


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.filterwarnings("ignore:Data in z contains missing")
@pytest.mark.parametrize(
    ("model", "train", "needed"),
    [
        slow(with_data, TRAIN, "xz"),
        slow(with_arrays, TRAIN, "xz"),
        slow(with_groups, TRAIN, "g"),
        slow(fills_in_z, blank(TRAIN, z=[3]), "x"),
        slow(drops_rows, blank(TRAIN, z=[3]), "xz"),
        slow(imputes_z, blank(TRAIN, z=[3]), "x"),
        slow(lambda data: bmb.Model("y ~ x + scale(z) + (1 | g)", data), TRAIN, "xzg"),
        (estimator(BayesianRidge()), TRAIN, "xz"),
        slow(estimator(HistGradientBoostingRegressor(max_iter=2)), TRAIN, ""),
        (wb.Candidate(OwnLine(), target="y"), TRAIN, "x"),
    ],
)
def test_every_kind_of_model(model, train, needed):
    policy = wb.fit(
        {"m": model if isinstance(model, wb.Candidate) else wb.Candidate(model, target="y")},
        train,
        **QUICK,
    )
    policy = wb.compare(policy, criteria="loo", progress=False).average().policy(SQUARED)
    for value in (np.nan, pd.NA):
        new = blank(TEST[:9], value, x=[0, 1], z=[1, 2], g=[3], spare=[4], y=[5])
        decisions = check(policy, new, new[list(needed)].isna().any(axis=1))
        if needed:
            assert counted(decisions) == {f"{c!r} in {new[c].isna().sum()}" for c in needed}
    if needed:
        lone = policy.decide(blank(TEST[:1], None, x=[0], z=[0], g=[0]), missing="abstain")
        assert counted(lone) == {f"{c!r} in 1" for c in needed}
        with pytest.raises(wb.WorkbenchError, match='missing="abstain"'):
            policy.decide(blank(TEST[:3], x=[0], g=[0]))


@pytest.mark.slow
def test_costs_and_amounts_are_inputs_too(both, numbers):
    new, gaps = blank(TEST, fee=[2]), np.arange(100) == 2
    loss = wb.losses.table({"treat": {"no": column("fee"), "yes": 0}, "wait": {"no": 0, "yes": 2}})
    check(both.policy(loss), new, gaps)
    check(both.policy(TRIAGE, budget=wb.budget(3, {"treat": column("fee")})), new, gaps)
    own = wb.losses.custom(lambda a, y, fee: fee * abs(a - y), actions=[0, 1], columns=["fee"])
    check(numbers.policy(own), new, gaps)
    unknown = check(both.policy(TRIAGE, abstain=column("fee")), new, gaps)
    assert unknown.table.expected_loss.isna().tolist() == gaps.tolist()
    with pytest.raises(wb.WorkbenchError, match=r"Abstaining takes from the budget.*102"):
        limit = wb.budget(3, {"abstain": column("fee")})
        both.policy(TRIAGE, abstain=0.3, budget=limit, missing="abstain").decide(new)


def test_without_a_cost_rows_abstain_but_the_batch_has_no_loss(numbers):
    policy = numbers.policy(SQUARED, missing="abstain")
    decisions = check(policy, NEW, GAPS)
    assert decisions.table.loc[GAPS, ["action", "expected_loss"]].isna().all(axis=None)
    assert "leaving out 11" in repr(decisions)
    for call in (decisions.total, lambda: policy.assess(NEW)):
        with pytest.raises(wb.WorkbenchError, match="unknown cost"):
            call()


def test_a_batch_with_no_complete_row(both, numbers):
    for policy in (both.policy(TRIAGE, abstain=0.3), numbers.policy(SQUARED, abstain=0.3)):
        decisions = policy.decide(NEW[GAPS], missing="abstain")
        assert_frame_equal(decisions.table, policy.decide(NEW, missing="abstain").table[GAPS])
        assert "Every row lacks" in repr(decisions)
        with pytest.raises(wb.WorkbenchError, match="Every row lacks"):
            decisions.total()


@pytest.mark.slow
def test_forced_abstentions_use_up_the_limits(both):
    def policy(**limits):
        return both.policy(TRIAGE, abstain=0.3, missing="abstain", **limits)

    shares, left = {"abstain": 0.2, "treat": 0.3}, {"abstain": 20 - 11, "treat": 30}
    decisions = check(policy(capacity=shares), NEW, GAPS, policy(capacity=left))
    assert decisions.table.action.value_counts().to_dict() == {
        "wait": 50,
        "treat": 30,
        "abstain": 20,
    }
    whole, rest = (wb.budget(total, {"abstain": 2, "treat": 1}) for total in (50, 50 - 22))
    decisions = check(policy(budget=whole), NEW, GAPS, policy(budget=rest))
    assert decisions.table.action.map({"abstain": 2, "treat": 1}).sum() == 50
    assert "use 50 of 50" in " ".join(repr(decisions).split())
    for new in (NEW, NEW[GAPS]):
        for limits in ({"capacity": {"abstain": 10}}, {"budget": wb.budget(21, {"abstain": 2})}):
            with pytest.raises(wb.WorkbenchError, match=r"can't be met.*missing input"):
                policy(**limits).decide(new)
    priced = policy(capacity={"abstain": 0.2}).priced(NEW)
    assert priced.decide(NEW).table.abstained.sum() == 20
    assert "long run 20" in " ".join(repr(priced).split())


@pytest.mark.parametrize("size", [1, 20])
def test_assessing_in_batches_is_deciding_each_one(both, size):
    policy = both.policy(TRIAGE, abstain=0.3, capacity={"treat": 1}, missing="abstain")
    new = NEW[: 4 * size]
    tables = (policy.decide(new[i : i + size]).table for i in range(0, len(new), size))
    costs = {
        ("treat", "no"): 1,
        ("wait", "yes"): 2,
        ("abstain", "no"): 0.3,
        ("abstain", "yes"): 0.3,
    }
    losses = [costs.get(pair, 0) for pair in zip(pd.concat(tables).action, new.ill, strict=True)]
    assert policy.assess(new, batch=size).pointwise.tolist() == losses


@pytest.mark.parametrize("kind", ["classes", "numbers"])
def test_figures_for_the_batch_count_the_abstentions(both, numbers, kind):
    source, loss, y = (both, TRIAGE, "ill") if kind == "classes" else (numbers, SQUARED, "y")
    policy = source.policy(loss, abstain=1.4, missing="abstain")
    decisions, alone = policy.decide(NEW), policy.decide(NEW[~GAPS])
    losses = alone.assess(NEW[y]).pointwise.reindex(NEW.index, fill_value=1.4)
    outcomes = NEW[y].mask(GAPS)
    for found in (policy.assess(NEW), *map(decisions.assess, (outcomes[::-1], list(outcomes)))):
        assert found.pointwise.equals(losses)
        assert (found.loss, found.se) == approx((losses.mean(), losses.sem()))
        assert found.promised == approx(decisions.table.expected_loss.mean())
        assert found.abstained == approx(decisions.table.abstained.mean())
    assert policy.assess(NEW, groups=np.arange(100)).se == approx(losses.sem())
    total, part = decisions.total(200), alone.total(200)
    assert total.draws == approx(part.draws + 11 * 1.4)
    assert (total.mean, total.sd) == approx((part.mean + 11 * 1.4, part.sd))
    assert "100 rows" in repr(total)
    curve, own = decisions.risk_coverage(NEW[y]), alone.risk_coverage(NEW[y]).table
    assert_frame_equal(curve.table, own.assign(coverage=own.coverage * 0.89))
    assert "89.0%" in repr(curve)
    ranges = decisions.sensitivity("abstain").table
    assert_frame_equal(ranges[~GAPS], alone.sensitivity("abstain").table)
    assert np.isinf(ranges.loc[GAPS, ["low", "high"]]).all(axis=None)
    assert decisions.plot().get_title() == "89 of 100 rows"
    with pytest.raises(wb.WorkbenchError, match="lacks an input"):
        decisions.plot(row=100)


def test_a_certificate_covers_only_complete_rows(both):
    policy = both.policy(TRIAGE, abstain=0.3, missing="abstain")
    found = policy.certify(NEW, error=0.6)
    assert (found.table.acted.max(), found.coverage) == (89, 0.89)
    check(found.policy, NEW, GAPS)


@pytest.mark.slow
def test_policies_that_lack_different_rows_are_compared_on_all(comparison, both):
    sources = {"both": both, "z": comparison.average({"z": 1})}
    policies = {k: x.policy(TRIAGE, abstain=0.3, missing="abstain") for k, x in sources.items()}
    found = wb.compare_policies(policies, NEW)
    for name, policy in policies.items():
        assert found.pointwise[name].tolist() == policy.assess(NEW).pointwise.tolist()


@pytest.mark.slow
def test_interventions(both):
    loss = wb.losses.table({"treat": {"no": 0.3, "yes": 2.3}, "wait": {"no": 0, "yes": 2}})
    settings = {"treat": {"t": 1}, "wait": {"t": 0}}
    policy = both.policy(loss, abstain=3, interventions=settings, missing="abstain")
    check(policy, blank(NEW, t=[7]), GAPS)  # The actions set t, so no row needs it.
    assert policy.decide(NEW[:1]).table.action.tolist() == ["abstain"]
    for propensity in (np.full(100, 0.5), None):
        found = policy.assess(NEW, propensity=propensity)
        alone = policy.assess(NEW[~GAPS], propensity=None if propensity is None else 0.5)
        assert found.loss == approx(0.89 * alone.loss + 0.11 * 3)
        assert list(found.baselines.loss_diff) == approx(list(0.89 * alone.baselines.loss_diff))


@pytest.mark.slow
def test_the_number_of_trials_is_an_input():
    train = TRAIN.assign(n=5, k=(TRAIN.y + 2).round().clip(0, 5))
    policy = average({"m": wm.binomial("k ~ x", trials="n")}, train).policy(SQUARED, abstain=9)
    new = blank(train[:4], x=[0], n=[0, 1])
    assert counted(check(policy, new, np.arange(4) < 2)) == {"'n' in 2", "'x' in 1"}


@pytest.mark.slow
def test_given_rows_must_be_complete(numbers):
    policy = numbers.policy(SQUARED, missing="abstain")
    check(policy, NEW[:9], GAPS[:9], given=TEST[-2:])
    with pytest.raises(wb.WorkbenchError, match="In the given rows"):
        policy.decide(NEW[:9], given=NEW[10:12])


@pytest.mark.slow
def test_the_cvar_of_the_total_and_forecasts(numbers):
    policy = numbers.policy(wb.losses.absolute(), abstain=2, risk=wb.risk.cvar(0.8, of="total"))
    check(policy, NEW[:3], GAPS[:3])
    forecast = numbers.forecast(3, blank(TEST[:3], fee=[1]))
    table = (
        numbers.policy(SQUARED, abstain=column("fee", 9)).decide(forecast, missing="abstain").table
    )
    assert table.abstained.tolist() == [False, True, False]


def test_the_choice_is_saved_as_format_2(both, tmp_path):
    for missing, version in (("refuse", 1), ("abstain", 2)):
        both.policy(TRIAGE, missing=missing).save(path := tmp_path / f"{missing}.nc")
        with xr.open_dataset(path) as file:
            assert file.attrs["format_version"] == version
            assert (b'"missing"' in file.manifest.values.tobytes()) == (version == 2)
    table = check(wb.load(tmp_path / "refuse.nc"), NEW, GAPS).table
    assert_frame_equal(wb.load(path).decide(NEW).table, table)


def test_the_command_line(both, tmp_path, capsys):
    saved, rows, out = (str(tmp_path / name) for name in ("policy.nc", "new.csv", "out.csv"))
    both.policy(TRIAGE).save(saved)
    lines = ["x,z,g,t,note", "0.1,0.2,a,1,", ",0.2,a,1,", "0.1,NA,a,1,", "0.1,0.2,,1,"]
    (tmp_path / "new.csv").write_text("\n".join([*lines, "0.1,0.2,n/a,1,"]))
    assert main(["decide", saved, rows]) != 0
    assert "--missing abstain" in capsys.readouterr().err
    assert main(["decide", saved, rows, "--missing", "abstain", "--out", out]) == 0
    assert pd.read_csv(out).reason.fillna("").tolist() == ["", *["missing"] * 4]

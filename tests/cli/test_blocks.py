"""A file that is decided in blocks gives what it gives when it is decided at once."""

import re
import shlex
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pymc as pm
import pytest
from pyarrow import parquet

import workbench as wb
import workbench_models as wm
from workbench.cli import main, outputs, table_files
from workbench.decision.blocks import caps
from workbench.workflow.load import load

TRIAGE = wb.losses.table(
    {"treat": {"No": 1, "Yes": 0}, "test": {"No": 0.4, "Yes": 1}, "wait": {"No": 0, "Yes": 4}}
)
STOCK, SIZE = wb.losses.newsvendor(under=3, over=1), wb.losses.column("size")
USES = {"treat": 2, "abstain": 0.5}
ROWS, QUICK = 200, {"sampler": "laplace", "draws": 200, "chains": 2, "seed": 1, "progress": False}


def rows(count, seed):
    rng = np.random.default_rng(seed)
    x, shop = np.sort(rng.normal(size=count)), rng.integers(6, size=count)
    ill = np.where(rng.logistic(size=count) < x - 1, "Yes", "No")
    frame = pd.DataFrame({"x": x, "kind": rng.choice(["a", "b"], count), "ill": ill})
    return frame.assign(
        shop=[f"s{i}" for i in shop],
        sold=rng.poisson(np.exp(1 + x / 2 + shop / 4)),
        size=rng.integers(1, 4, count),
    )


def new_rows():
    """The rows in most need come last, and a whole block lacks an input."""
    new = rows(ROWS, 2)
    new.loc[[3, *range(45, 105), 170], "x"], new.loc[[7, 199], "kind"] = np.nan, None
    new.loc[[20, 120, 150, 190], "shop"] = ["new", "newer", "newest", "newer"]
    new.loc[[110, 198], "x"] = [-9, 12]
    return new


def average(**models):
    study = wb.fit(models, rows(400, 1), **QUICK)
    weights = dict.fromkeys(models, 1 / len(models))
    return wb.compare(study, criteria="aic", progress=False).average(weights)


@pytest.fixture(scope="module")
def classes():
    return average(a=wm.logistic("ill ~ x"), b=wm.logistic("ill ~ x + kind"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Decides with a policy, in blocks of some size. It gives the code, and what was printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(caps, "CORE_ROWS", 36)

    def run(policy, line, block=50):
        monkeypatch.setattr(wb, "load", lambda _: policy)
        monkeypatch.setattr(table_files, "BLOCK_ROWS", block)
        capsys.readouterr()
        return main(shlex.split(f"decide policy.nc {line}")), *capsys.readouterr()

    return run


def compare(run, policy, new, rtol=1e-9):
    new.to_csv("new.csv", index=False)
    whole, parts = (
        run(policy, f"new.csv --out {n}.csv --missing abstain --no-progress", n) for n in (999, 50)
    )
    expected, found = pd.read_csv("999.csv"), pd.read_csv("50.csv")
    unknown = ["p_best", "models_disagree"] * policy.rules.shares_limits
    pd.testing.assert_frame_equal(
        found.drop(columns=unknown), expected.drop(columns=unknown), rtol=rtol, atol=rtol
    )
    assert found[unknown[: len(policy.ensemble.models)]].isna().all(axis=None)
    assert whole[0] == parts[0]

    def words(text):  # Under limits, the last table lacks two columns.
        text = re.sub(r"\nnote \[p-best-.*(\n    .*)*", "", text)
        return re.sub(r"(?s)\n\n +action  +reason.*?\n\n(?=\w+ \[)", "", text) if unknown else text

    assert words(parts[1]) == words(whole[1])
    return parts[1]


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"abstain": 0.55, "capacity": {"treat": 9, "test": 0.1, "abstain": 0.4}},
        pytest.param({"budget": wb.budget(50, {"treat": SIZE, "test": 1})}, marks=pytest.mark.slow),
    ],
    ids=["alone", "caps", "budget"],
)
def test_blocks_give_the_whole_files_result(run, classes, rules):
    printed = compare(run, classes.policy(TRIAGE, **rules), new_rows())
    assert "64 of 200 rows (5, 9, 47, 48, 49 and 59 more)" in printed
    assert printed.count("[extrapolation]") == 1
    assert ("p-best-unknown" in printed) == ("capacity" in rules)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rules",
    [
        {"abstain": 0.6, "abstain_outside": True, "min_p_best": 0.7, "capacity": {"treat": 0.001}},
        {"risk": wb.risk.cvar(0.5), "capacity": {"treat": 10}},
        pytest.param(
            {"abstain": 0.5, "capacity": {"test": 8}, "budget": wb.budget(60, USES)},
            marks=pytest.mark.longest,
        ),
    ],
)
def test_further_rules(run, classes, rules):
    compare(run, classes.policy(TRIAGE, **rules), new_rows())


@pytest.mark.slow
def test_prices_certificates_ties_and_files_with_no_complete_row(run, classes):
    capped, new = classes.policy(TRIAGE, capacity={"treat": 0.1}), new_rows()
    compare(run, capped, new.assign(x=2.0, kind="a").assign(x=lambda f: f.x.mask(f.index == 0)))
    compare(run, capped, new.assign(x=np.nan))
    compare(run, classes.policy(TRIAGE, budget=wb.budget(9, {"treat": 1})).priced(batch=99), new)
    compare(run, classes.policy(TRIAGE, abstain=0.7).certify(rows(400, 3), error=0.5).policy, new)


@pytest.mark.slow
def test_new_groups_and_whole_quantities(run, monkeypatch):
    monkeypatch.setattr(caps, "CORE_ROWS", 2000)
    counts = average(a=wm.poisson("sold ~ x + (1 | shop)"))
    new = new_rows().assign(x=lambda frame: frame.x.clip(-3, 3))
    compare(run, counts.policy(STOCK), new)
    compare(run, counts.policy(STOCK, budget=wb.budget(900, SIZE)), new)


@pytest.mark.slow
def test_quantities_that_are_any_number(run):
    numbers = average(a=wm.linear("sold ~ x"))
    compare(run, numbers.policy(wb.losses.squared(), budget=wb.budget(500)), new_rows(), 1e-4)


@pytest.mark.slow
def test_interventions_and_actions_that_are_numbers(run, classes):
    loss = wb.losses.table({1: {"No": 0.3, "Yes": 2}, 0: {"No": 0, "Yes": 2}})
    settings = {1: {"kind": "a"}, 0: {"kind": "b"}}
    compare(run, classes.policy(loss, interventions=settings, capacity={0: 50}), new_rows())


@pytest.mark.slow
def test_extrapolation_is_judged_by_the_size_of_the_whole_file(run, classes):
    """Too many rows are just outside, though few in each block. Then one row goes ever farther."""
    trained, policy = rows(400, 1).x, classes.policy(TRIAGE)
    new = rows(ROWS, 2).assign(x=0.0)
    new.loc[::25, "x"] = trained.max() + 0.01
    assert "8 of 200 rows (2, 27, 52, 77, 102 and 3 more)" in compare(run, policy, new)
    for far in (1.5, 2, 3):
        compare(run, policy, new.assign(x=np.append(np.zeros(ROWS - 1), far * trained.max())))


@pytest.mark.slow
def test_limits_that_cannot_be_met_are_refused_for_the_whole_file(run, classes):
    new_rows().to_csv("new.csv", index=False)
    for limits in ({"abstain": 63}, {"abstain": 70, "treat": 1, "test": 1, "wait": 1}):
        policy = classes.policy(TRIAGE, abstain=0.5, capacity=limits, missing="abstain")
        whole, parts = (run(policy, "new.csv --no-progress", block) for block in (999, 50))
        assert whole == parts and "can't be met" in whole[2]


def test_what_one_block_cannot_show_is_settled_by_the_whole_file(run, classes, tmp_path):
    lines = [f'{i};"two\nlines";1.{i:03};{"aA"[i > 90]};;' for i in range(120)]
    lines[110] = (
        "110;;0.5;b;;late"  # The only sure decimal point, and an unnamed column's one cell.
    )
    text = "Title;;;;;\n\nid;note;x;kind;;\n" + "\n;;;;;\n".join(lines) + "\n" * 200
    (tmp_path / "new.csv").write_text(text, "utf-16")
    line = "new.csv --separator ';' --encoding utf-16 --no-progress --out {0}.tsv"
    whole, parts = (run(classes.policy(TRIAGE), line.format(n), n) for n in (999, 40))
    assert whole[:2] == parts[:2] and parts[2] == "Wrote 40.tsv.\n"
    expected, found = (pd.read_csv(f"{n}.tsv", sep="\t", encoding="utf-16") for n in (999, 40))
    pd.testing.assert_frame_equal(found, expected)
    assert len(found) == 120 and found.iloc[110, 4] == "late"


@pytest.mark.slow
def test_parquet_types_are_those_of_the_whole_file(run, classes):
    late = np.arange(ROWS) > 150
    new = rows(ROWS, 2).assign(
        price=[Decimal("1234.50") if x else None for x in late],
        tags=[["a"] if x else [] for x in late],
        when=pd.Timestamp("2024-01-02") + pd.to_timedelta(late * 1, "h"),
        kind=lambda frame: frame.kind.astype("category"),
        visits=pd.array(np.where(late, None, 1), "Int16"),
    )
    parquet.write_table(pa.table(new.rename_axis("id")), "new.parquet", row_group_size=70)
    for suffix, read in (("parquet", pd.read_parquet), ("csv", pd.read_csv)):
        for block in (999, 50):
            assert run(classes.policy(TRIAGE), f"new.parquet --out {block}.{suffix}", block)[0] == 0
        pd.testing.assert_frame_equal(read(f"50.{suffix}"), read(f"999.{suffix}"))
    assert list(read("50.csv").id) == list(range(ROWS))


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("oops,a", r"'oops' in 1 row \(122\)"),
        ("1,c", r"'c' \(first in row 122\)"),
        (",a", r"'x' in 1 row \(122\).*--missing abstain"),
        ("1", "Row 122 has fewer"),
        ("1,a,2", "Row 122 has more"),
        ('1,"a', "in row 122.*unclosed quote"),
        ("3,Total", "Row 122, the last"),
    ],
)
def test_a_bad_last_row_is_named_and_the_output_stays(run, classes, tmp_path, last, cause):
    (tmp_path / "new.csv").write_text("x,kind\n" + "0.5,a\n" * 120 + last)
    (tmp_path / "out.csv").write_text("old")
    code, _, error = run(classes.policy(TRIAGE), "new.csv --out out.csv --no-progress")
    assert code == 1 and re.search(cause, error) and (tmp_path / "out.csv").read_text() == "old"


def test_an_interrupt_while_writing_leaves_the_output(run, classes, tmp_path, monkeypatch):
    def interrupt(cells):
        if 120 in cells.index:
            raise KeyboardInterrupt
        return cells

    monkeypatch.setattr(outputs, "_escape_formulas", interrupt)
    (tmp_path / "new.csv").write_text("x,kind\n" + "0.5,a\n" * 120)
    (tmp_path / "out.csv").write_text("old")
    code, out, error = run(classes.policy(TRIAGE), "new.csv --out out.csv")
    assert (code, out) == (130, "") and "Deciding" in error
    assert (tmp_path / "out.csv").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.slow
def test_a_hand_written_model_reads_a_file_without_its_code(run, tmp_path):
    def illness(data):
        with pm.Model() as model:
            shop = pm.Normal("shop", shape=6)[pd.factorize(data.shop, sort=True)[0]]
            x = ((data.x - data.x.mean()) / data.x.std()).to_numpy()
            pm.Bernoulli("ill", logit_p=shop + pm.Normal("b") * x, observed=data.ill == "Yes")
        return model

    policy = average(m=wb.Candidate(illness, classes=["No", "Yes"])).policy(
        TRIAGE, abstain=0.6, capacity={"treat": 0.1}, missing="abstain"
    )
    policy.save(tmp_path / "saved.nc")
    new = new_rows().assign(shop=rows(ROWS, 2).shop)
    new.rename(columns=str.upper).assign(SHOP=new.shop.str.upper()).to_csv("new.csv", index=False)
    _, printed, _ = run(load(tmp_path / "saved.nc"), "new.csv --out out.csv")
    wanted = policy.decide(new).table
    assert list(pd.read_csv("out.csv").action.fillna("abstain")) == list(
        wanted.action.fillna("abstain")
    )
    assert "range of 'x'" in " ".join(printed.split())


@pytest.mark.slow
def test_booleans_numbered_groups_and_fixed_columns_are_read_as_in_python(run, tmp_path):
    def coded(frame):
        return frame.assign(on=frame.kind == "a", shop=frame.shop.str[1].astype(int) + 10, rate=2.0)

    def sales(data):
        with pm.Model() as model:
            shop = pm.Normal("a", shape=6)[pm.Data("i", pd.factorize(data.shop, sort=True)[0])]
            mean = shop + pm.Normal("b") * pm.Data("on", data.on * 1.0) + pm.Data("rate", 2.0)
            pm.Normal("sold", mean, 3, observed=data.sold)
        return model

    study = wb.fit({"m": sales}, coded(rows(100, 1)), **QUICK)
    ensemble = wb.compare(study, criteria="aic", progress=False).average({"m": 1})
    (policy := ensemble.policy(wb.losses.squared())).save(tmp_path / "saved.nc", assess=False)
    loaded, new = load(tmp_path / "saved.nc"), coded(rows(ROWS, 2))
    assert "input-ignored" not in compare(run, loaded, new)
    new.loc[150, "rate"] = 3
    assert "input-ignored" in compare(run, loaded, new)
    np.testing.assert_allclose(pd.read_csv("50.csv").action, policy.decide(new).table.action)
    for row, cause in (("9,True", "is 9 in row 3.*decide in Python"), ("10,2", "hold numbers")):
        (tmp_path / "bad.csv").write_text(f"shop,on\n10,FALSE\n{row}")
        code, _, error = run(loaded, "bad.csv")
        assert code == 1 and re.search(cause, error)

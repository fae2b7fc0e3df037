"""Labels that are spelt alike, and classes with no rows."""

import numpy as np
import pandas as pd
import pytest

import workbench as wb
import workbench_models as wm

QUICK = {"seed": 1, "sampler": "laplace", "draws": 1000, "progress": False}
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "x": RNG.normal(size=60),
        "kind": ["big", "small"] * 30,
        "site": ["New York", "Paris", "Rome"] * 20,
        "y": RNG.choice(["No", "Yes"], 60),
    }
)
FORMULA = "y ~ x + kind + (1 | site)"


def misspelt(column, change):
    return ROWS.assign(**{column: ROWS[column].mask(ROWS.index < 6, ROWS[column].map(change))})


@pytest.mark.parametrize("column", ["y", "kind", "site"])
@pytest.mark.parametrize("change", [str.upper, "{} ".format], ids=["case", "space"])
def test_labels_spelt_alike(column, change):
    rows, clean = misspelt(column, change), wm.categorical(FORMULA).build(ROWS)
    assert not clean.findings
    (finding,) = wm.categorical(FORMULA).build(rows).findings
    assert finding.severity == "warning" and repr(rows[column][0]) in finding.message
    declared = rows.astype({column: "category"})
    assert [f.severity for f in wm.categorical(FORMULA).build(declared).findings] == ["note"]
    # In new rows they are the known labels, and only a group's could have been a new one.
    encoded = clean.encode(rows)
    np.testing.assert_equal(encoded.inputs, clean.encode(ROWS).inputs)
    assert len(encoded.findings) == (column == "site")
    assert list(clean.observed(rows)) == list(ROWS.y)


def test_a_study_reports_them_once_and_does_not_blame_the_sampler(tmp_path):
    models = {"a": wm.linear("x ~ kind"), "b": wm.linear("x ~ kind + y")}
    rows = pd.concat([misspelt("kind", str.upper)] * 10, ignore_index=True)  # Enough for Laplace.
    study = wb.fit(models, rows, **QUICK)
    assert [f.code for f in study.findings] == ["labels-alike"] and "in doubt" not in str(study)
    study.save(tmp_path / "s.nc")
    assert wb.load(tmp_path / "s.nc")["a"].predict(ROWS.head(2)).findings == study.findings


def test_a_third_class_that_is_a_misspelling_is_named_as_one():
    with pytest.raises(wb.WorkbenchError, match=r"spell them alike.*'YES' and 'Yes'"):
        wm.logistic("y ~ x").build(misspelt("y", str.upper))


def test_a_group_is_new_where_case_tells_groups_apart_or_it_is_declared():
    built = wm.logistic("y ~ (1 | site)").build(ROWS.assign(site=["aa", "Aa", "b"] * 20))
    assert built.encode(pd.DataFrame({"site": ["B"]})).inputs["site_index"] == [3]
    built = wm.logistic("y ~ (1 | site)").build(ROWS)
    encoded = built.encode(pd.DataFrame({"site": pd.Categorical(["rome"])}))
    assert encoded.inputs["site_index"] == [3] and "a new group" in encoded.findings[0].message


def test_an_ordered_outcome_keeps_a_level_with_no_rows():
    """With no predictors the posterior of the shares is Dirichlet(1 + counts)."""
    levels, counts = ["calm", "breeze", "gale", "storm"], np.array([9, 7, 0, 4])
    rows = pd.DataFrame({"y": pd.Categorical(np.repeat(levels, counts), levels, ordered=True)})
    built = wm.ordinal("y ~ 1").build(rows)
    assert built.classes == tuple(levels) and "'gale'" in built.findings[0].message
    shares = RNG.dirichlet(1 + counts, 2)
    logp = built.model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    (value,) = built.model.value_vars
    forward = built.model.rvs_to_transforms[built.model.free_RVs[0]].forward
    heights = [logp({value.name: forward(share).eval(mode="FAST_COMPILE")}) for share in shares]
    np.testing.assert_allclose(np.diff(heights), np.diff(np.log(shares) @ counts))
    rows["x"] = RNG.normal(size=20)
    assert wm.categorical("y ~ x").build(rows).classes == tuple(levels)
    assert wm.gaussian_classifier("y ~ x").build(rows).classes == tuple(levels)
    assert wm.logistic("y ~ x").build(rows.head(16)).classes == ("calm", "breeze")

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from model_kinds import LIKELIHOODS, STRUCTURES, regression
from pymc.distributions import transforms
from small_models import QUICK, ROWS, assert_same_draws, chains, impossible, line

import workbench as wb
import workbench_models as wm
from workbench.backends.pymc.model import SamplingJob
from workbench.core.density import PosteriorSample
from workbench.core.state import versions


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.nc"


@pytest.fixture
def any_draws(monkeypatch):
    """Makes ``wb.fit`` give arbitrary points, which come back from a file as draws do."""

    def points(job, progress):
        graph = job.model.density.graph
        noise = np.random.default_rng(0).normal(0, 0.3, (2, 20, graph.dim))
        for name in graph.discrete:
            noise[..., graph.parameters[name]] = 0
        return PosteriorSample(graph.start + noise), {}

    monkeypatch.setattr(SamplingJob, "compile", lambda job: None)
    monkeypatch.setattr(SamplingJob, "run", points)


def test_a_loaded_study_gives_the_same_numbers_without_sampling(path, monkeypatch):
    rows = ROWS.assign(x=ROWS["x"].mask(ROWS.index == 3)).set_axis(ROWS.index * 10)
    own = wb.Candidate(line, target="y", sampling={"draws": np.int64(100)})
    models = {"<a>/..": wm.linear("y ~ 1"), "mine": own, "zero": impossible()}
    study = wb.fit(models, rows, missing="drop", **QUICK)
    given, rows.iloc[0, 0] = rows.copy(), 99
    study.save(path)
    monkeypatch.delattr(SamplingJob, "run")
    for handed in ({"models": {"mine": line}}, {"models": models, "data": given}):
        loaded = wb.load(str(path), **handed)
        assert_same_draws(loaded, study)
        assert repr(loaded) == repr(study) and loaded.seed == study.seed
    assert loaded["mine"].idata.equals(study["mine"].idata)
    assert loaded["mine"].fitted.sampling == study["mine"].fitted.sampling
    with pytest.raises(wb.WorkbenchError, match="density is zero"):
        loaded["zero"]
    ours, theirs = (wb.compare(s, validation=wb.cv.loo(repair=False)) for s in (loaded, study))
    pd.testing.assert_frame_equal(ours.table, theirs.table, check_exact=True)
    assert ours.findings == theirs.findings


def test_arviz_opens_the_draws(path, any_draws):
    (study := wb.fit({"my model": wm.linear("y ~ x")}, ROWS)).save(path)
    with xr.open_datatree(path, group="models/my%20model") as tree:
        summary = az.summary(tree, kind="stats", round_to="none")
    names = ["coefficient[x]", "sigma"]
    np.testing.assert_allclose(summary["mean"][names], study["my model"].table["mean"][names])


def written(sd=3, cap=50, upper=40, name="x", low=0, size=2, noise=1, factor=2, transform=None):
    with pm.Model() as model:
        b = pm.Normal("b", 0, sd, shape=size, default_transform=transform, initval=np.arange(size))
        pm.Deterministic("twice", factor * b[0])
        mean = b[0] + b[1] * pm.math.minimum(pm.Data(name, ROWS["x"]), cap)
        sigma = noise * pm.Uniform("sigma", low, low + 5)
        pm.Censored("y", pm.Normal.dist(mean, sigma), None, upper, observed=ROWS["y"])
    return model


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sd": 3.001}, "the prior of 'b'"),
        ({"noise": 1.001}, "the likelihood of the rows"),
        ({"size": 3}, r"shape \(3,\), and had \(2,\)"),
        ({"factor": 3}, "the deterministic 'twice'"),
        ({"name": "z"}, "the input 'x'"),
        # These give the same density at every draw and training row.
        ({"cap": 60}, "higher inputs"),
        ({"upper": 45}, "bounds of the outcome"),
        ({"low": 0.1}, "bounds or transform of 'sigma'"),
        ({"transform": transforms.ordered}, "'b'"),
    ],
)
def test_another_model_is_refused(path, any_draws, change, message):
    wb.fit({"m": written()}).save(path)
    with pytest.raises(wb.WorkbenchError, match=rf"study\.nc.*'m'.*not the model.*{message}"):
        wb.load(path, models={"m": written(**change)})


def test_one_changed_cell_among_many_is_refused(path, any_draws):
    many = pd.DataFrame(np.random.default_rng(0).normal(size=(50_000, 2)), columns=["x", "y"])
    wb.fit({"m": line(many)}).save(path)
    many.loc[31_337, "y"] += 1e-5
    with pytest.raises(wb.WorkbenchError, match="observed values of 'y'"):
        wb.load(path, models={"m": line(many)})


def test_draws_outlive_a_change_of_transform_and_order(path, any_draws, monkeypatch):
    def model(order, **transform):
        with pm.Model() as model:
            make = {"mu": pm.Normal, "sigma": lambda name: pm.HalfNormal(name, **transform)}
            pm.Normal("y", **{name: make[name](name) for name in order}, observed=ROWS["y"])
        return model

    (study := wb.fit({"m": model(["mu", "sigma"])})).save(path)
    monkeypatch.setitem(versions(), "pymc", "99")
    later = model(["sigma", "mu"], default_transform=transforms.log_exp_m1)
    loaded = wb.load(path, models={"m": later})
    assert not np.allclose(chains(loaded)["m"], chains(study)["m"])
    for name in ("mu", "sigma"):
        now, saved = (one["m"].idata["posterior"][name] for one in (loaded, study))
        np.testing.assert_allclose(now, saved, rtol=1e-12)
    assert [finding.code for finding in loaded.findings] == ["model-may-differ"]


@pytest.mark.parametrize(
    ("handed", "message"),
    [
        ({"models": None}, r"models=\{'f': <the function>, 'm': <the pm.Model>\}\)"),
        ({"models": {"f": line}}, "needs 'm' handed back"),
        ({"models": [line]}, "in a mapping"),
        ({"more": {"typo": line}}, "no model 'typo'"),
        ({"more": {"c": wm.linear("y ~ spare")}}, "comes back by itself"),
        ({"more": {"c": wm.linear("y ~ x", priors={"x": "Normal(0, 1)"})}}, "other priors"),
        ({"more": {"f": wb.Candidate(line, transform="log")}}, "saved with transform=None"),
        ({"more": {"f": lambda data: data["absent"]}}, "'f'.*raised KeyError"),
        ({"data": ROWS.assign(x=ROWS["x"] + 1e-6)}, "column 'x'"),
        ({"data": ROWS[1:]}, "30 training rows"),
        ({"loss": wb.losses.squared()}, "holds a study"),
    ],
)
def test_it_says_what_to_hand_back(path, any_draws, handed, message):
    models = {"f": line, "m": line(), "c": wm.linear("y ~ x")}
    wb.fit(models, ROWS).save(path)
    handed = {"models": models | handed.get("more", {})} | handed
    with pytest.raises(wb.WorkbenchError, match=rf"study\.nc.*{message}"):
        wb.load(path, **{key: value for key, value in handed.items() if key != "more"})


def test_options_come_back_with_a_bare_model(path, any_draws):
    with pm.Model() as model:
        pm.Potential("penalty", -((b := pm.Normal("b")) ** 2))
        pm.Normal("side", b, observed=[0.3])
        pm.Bernoulli("y", logit_p=b, observed=(ROWS["y"] > 0).to_numpy(int))
    options = {
        "target": "y",
        "classes": [("low", 0), ("high", 1)],
        "potentials": {"penalty": "prior"},
    }
    (study := wb.fit({"m": wb.Candidate(model, **options)})).save(path)
    loaded = wb.load(path, models={"m": model})["m"]
    assert loaded.fitted.density.declarations == study["m"].fitted.density.declarations


def test_data_that_a_file_cannot_hold_are_handed_back(path, any_draws):
    wb.fit({"m": line}, arrays := {"x": ROWS["x"], "y": ROWS["y"]}).save(path)
    with pytest.raises(wb.WorkbenchError, match="data=<the training data>"):
        wb.load(path, models={"m": line})
    assert list(wb.load(path, models={"m": line}, data=arrays)) == ["m"]
    wb.fit({"m": line}, ROWS.assign(shapes=[[1]] * len(ROWS))).save(path)
    [note] = wb.load(path, models={"m": line}).findings
    assert note.code == "column-not-saved" and "'shapes'" in note.message


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*LIKELIHOODS, *STRUCTURES])
def test_every_kind_of_model_comes_back(path, any_draws, kind):
    make = kind if callable(kind) else lambda: regression(LIKELIHOODS[kind])
    (study := wb.fit({"m": make()})).save(path)
    assert_same_draws(wb.load(path, models={"m": make()}), study)


@pytest.mark.slow
@pytest.mark.parametrize("family", wm.__all__)
def test_every_family_comes_back_in_a_study_and_a_policy(path, any_draws, family):
    rng = np.random.default_rng(0)
    labels = {"logistic": 2, "probit": 2, "categorical": 3, "ordinal": 3, "gaussian_classifier": 2}
    rows = ROWS.assign(y=1 + np.arange(30) % labels.get(family, 7), g=rng.choice(list("abc"), 30))
    rows = rows.assign(y=rows.y / 10 if family == "beta" else rows.y, n=9, seen=rows.y < 6)
    options = {"binomial": {"trials": "n"}, "weibull": {"event": "seen", "shape": "~ (1 | g)"}}
    options = options.get(family.removeprefix("beta_"), {})
    formulas = {"gaussian_classifier": "y ~ x + spare", "normal_mixture": "y ~ 1"}
    formula = formulas.get(family, "y ~ bs(x, df=4) + (1 + spare | g)")
    (study := wb.fit({"m": getattr(wm, family)(formula, **options)}, rows)).save(path)
    assert_same_draws(wb.load(path), study)
    loss = wb.losses.zero_one() if family in labels else wb.losses.absolute()
    unrepaired = wb.compare(study, criteria="loo", validation=wb.cv.loo(repair=False))
    policy = unrepaired.average({"m": 1}).policy(loss)
    policy.save(path)
    new = rows[:4].assign(g=list("abcz"))
    pd.testing.assert_frame_equal(wb.load(path).decide(new).table, policy.decide(new).table)

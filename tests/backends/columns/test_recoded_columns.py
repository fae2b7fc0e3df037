"""Frames that a model's function prepared. The right values are that preparation, done by hand."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from model_kinds import with_any_draws
from pytest import approx

from workbench import WorkbenchError

_rng, ROWS = np.random.default_rng(5), 80
SHOPS = pd.DataFrame(
    {
        "store": np.resize([3, 4, 1, 0, 2], ROWS),
        "town": _rng.choice(["Ely", "Ayr", "Rye"], ROWS),
        "price": _rng.lognormal(2, 0.5, ROWS),
        "open": _rng.integers(0, 2, ROWS),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(_rng.permutation(ROWS), "D"),
        "noise": _rng.normal(size=ROWS),
        "remark": np.where(_rng.random(ROWS) < 0.1, None, "fine"),
        "sales": _rng.normal(50, 10, ROWS),
        "sold": _rng.binomial(1, 0.4, ROWS),
    },
    [f"r{i}" for i in range(ROWS)],
)
NEW = SHOPS[:8].assign(price=lambda d: d.price * 1.01, day=lambda d: d.day + pd.Timedelta("1D"))
ROW_CHANGES = {
    "all": lambda d: d,
    "dropna": lambda d: d.dropna(),
    "sorted": lambda d: d.sort_values("noise"),
    "sampled": lambda d: d.sample(50, random_state=0),
    "filtered twice": lambda d: d[(d.noise > -1) & (d.price > 4)].sort_values("store"),
}


def codes(column, trained):
    return pd.Index(trained.unique()).get_indexer(column)


def linear_fit(rows, encode, outcome="sales", frame=SHOPS):
    """The fit of a model that is linear in the inputs ``encode(rows, rows)``."""
    with pm.Model() as model:
        eta = 0
        for name, values in encode(rows, rows).items():
            x = pm.Data(name, np.asarray(values))
            if name in ("store", "idx"):
                eta += pm.Normal(f"b_{name}", shape=int(values.max()) + 1)[x]
            else:
                eta += pm.Normal(f"b_{name}", shape=np.shape(values)[1:]).dot(x.T)
        y = rows[outcome] if isinstance(outcome, str) else outcome
        if np.isin(y, (0, 1)).all():
            pm.Bernoulli("sold", logit_p=eta / 100, observed=y)
        else:
            pm.Normal("sales", eta, 1, observed=y)
    return with_any_draws(model, frame=frame)


def assert_reads(fit, rows, encode):
    found = fit.inputs.read(NEW, NEW, ())[1]
    for name, values in encode(NEW, rows).items():
        assert found[name] == approx(np.asarray(values, float), abs=1e-5), name


def stores(d, trained):
    return {"store": codes(d.store, trained.store)}


def usual(d, trained):
    price = (d.price - trained.price.mean()) / trained.price.std()
    return stores(d, trained) | {"price": price, "open": 1 - d.open}


@pytest.mark.parametrize("outcome", ["sales", "sold"])
@pytest.mark.parametrize("change", ROW_CHANGES)
def test_rows_and_recodings_are_found_however_the_rows_were_chosen(change, outcome):
    rows = ROW_CHANGES[change](SHOPS)
    fit = linear_fit(rows, usual, outcome)
    assert fit.outcome.index.equals(rows.index) and fit.data.equals(rows)
    assert_reads(fit, rows, usual)
    assert not fit.predict(NEW).findings


@pytest.mark.parametrize(
    "encode",
    [
        lambda d, t: {"idx": codes(d.town, t.town)},
        lambda d, t: {"x": (np.log(d.price) - np.log(t.price).mean()).astype("float32")},
        lambda d, t: {"price": np.log1p(d.price), "root": np.sqrt(d.price)},
        lambda d, t: {"day": (d.day - t.day.min()).dt.days / 365},
        lambda d, t: {
            "X": np.c_[d.open * 0 + 1, d.price / 10, (d.price - 7) ** 2, d.town == "Ely"]
        },
    ],
    ids=["text", "log in single precision", "other scales", "dates", "design"],
)
def test_each_kind_of_recoding_is_repeated(encode):
    rows = SHOPS.dropna().sort_values("sales")
    assert_reads(linear_fit(rows, encode), rows, encode)


@pytest.mark.parametrize("how", ["mean", "sum"])
def test_groups_are_found_among_aggregated_rows(how):
    rows = SHOPS.groupby("store", sort=False, as_index=False)["sales"].agg(how)
    assert_reads(linear_fit(rows, stores), rows, stores)


def test_an_index_level_is_read_as_a_column():
    assert_reads(linear_fit(SHOPS, stores, frame=SHOPS.set_index("store")), SHOPS, stores)


def test_data_given_as_a_mapping_are_traced_too():
    assert_reads(linear_fit(SHOPS, usual, frame=SHOPS.to_dict("list")), SHOPS, usual)


def test_an_unseen_label_is_refused_unless_it_is_declared_a_new_group():
    fit = linear_fit(SHOPS, lambda d, t: {"idx": codes(d.town, t.town)})
    new = pd.DataFrame({"town": ["Wem", "Ely", "Wem", "Looe"]})
    with pytest.raises(WorkbenchError, match=r"'town' is 'Wem'.*new_groups=\['idx'\]"):
        fit.predict(new)
    for name in ("idx", "town"):
        means = fit.predict(new, [name]).mean()
        assert means[0] == means[2] != means[3]
        assert means[1] == approx(fit.predict(new[1:2]).mean()[1])


@pytest.mark.parametrize(
    ("encode", "new", "cause"),
    [
        (lambda d, t: {"price": d.price / d.noise}, NEW, "wrong scale"),
        (lambda d, t: {"price": d.price.rank()}, NEW, "wrong scale"),
        (lambda d, t: {"price": d.price.clip(upper=12)}, NEW, "wrong scale"),
        (lambda d, t: {"x": np.log(d.price)}, NEW.assign(price=-1), "off the log scale"),
        (lambda d, t: {"x": np.log(d.price)}, NEW.drop(columns="price"), "lack.*'price'"),
        (lambda d, t: {"x": d.price / 2}, NEW.assign(price=NEW.day), "dates"),
        (lambda d, t: {"x": d.day.dt.day_of_year}, NEW.assign(day=3), "held dates"),
        (lambda d, t: {"open": 1 - d.open}, NEW.assign(open=2), "no training row had"),
    ],
)
def test_what_training_does_not_reveal_is_refused(encode, new, cause):
    with pytest.raises(WorkbenchError, match=cause):
        linear_fit(SHOPS, encode).predict(new)


def test_columns_that_agreed_in_training_must_agree_again():
    fit = linear_fit(SHOPS, lambda d, t: {"x": d.price}, frame=SHOPS.assign(copy=SHOPS.price))
    assert fit.predict(NEW).mean().equals(fit.predict(NEW.assign(copy=NEW.price)).mean())
    with pytest.raises(WorkbenchError, match="agree in training and not here"):
        fit.predict(NEW.assign(copy=1))


def test_a_row_number_is_not_trusted_over_the_year():
    frame = SHOPS.assign(row=range(ROWS), year=range(1900, 1900 + ROWS))
    fit = linear_fit(frame, lambda d, t: {"trend": d.year - 1900}, frame=frame)
    new = NEW.assign(year=1990)
    assert fit.inputs.read(new, new, ())[1]["trend"] == approx(90)
    with pytest.raises(WorkbenchError, match="agree in training and not here"):
        fit.predict(new.assign(row=range(8)))


def test_codes_that_cannot_be_checked_are_read_as_they_stand_with_a_warning():
    fit = linear_fit(SHOPS.sample(30, random_state=0), lambda d, t: {"store": d.store}, "sold")
    assert [finding.code for finding in fit.predict(NEW).findings] == ["input-unverified"]
    assert not fit.outcome.labelled and not fit.predict({"store": [1]}).findings


def test_sorting_equal_blocks_is_not_taken_for_a_recoding():
    frame = SHOPS.assign(store=np.repeat([2, 0, 3, 1], ROWS // 4))
    frame["sold"] = np.concatenate([_rng.permutation(20) < ones for ones in (5, 5, 9, 15)]) * 1
    rows = frame.sample(frac=1, random_state=0).sort_values("store")
    fit = linear_fit(rows, lambda d, t: {"store": d.store}, "sold", frame)
    assert_reads(fit, rows, lambda d, t: {"store": d.store})


@pytest.mark.parametrize("outcome", ["change", "sold"])
def test_a_lag_is_not_read_from_its_column(outcome):
    rows = SHOPS.assign(lag=SHOPS.groupby("store").sales.shift(), change=SHOPS.sales.diff())
    rows = rows.dropna(subset="lag")
    fit = linear_fit(rows, lambda d, t: {"lag": d.lag}, outcome)
    with pytest.raises(WorkbenchError, match="lack the input 'lag'"):
        fit.predict(NEW)


def test_tied_rows_get_no_labels_where_the_model_tells_them_apart():
    rows = SHOPS.sample(frac=1, random_state=0)
    with pm.Model() as model:
        pm.Bernoulli("sold", logit_p=pm.Normal("walk", shape=ROWS).cumsum(), observed=rows.sold)
    outcome = with_any_draws(model, frame=SHOPS).outcome
    assert outcome.reordered and not outcome.labelled


@pytest.mark.slow
@pytest.mark.parametrize("change", ["all", "dropna", "sorted"])
@pytest.mark.parametrize(
    ("column", "recode"),
    [("sold", lambda y: 1 - y), ("sales", lambda y: (y - 50) / 10), ("town", lambda y: y == "Ely")],
    ids=["flipped", "standardised", "text"],
)
def test_a_recoded_outcome_is_read_as_the_model_has_it(change, column, recode):
    rows = ROW_CHANGES[change](SHOPS)
    fit = linear_fit(rows, usual, recode(rows[column]))
    assert list(fit.recoded_outcome.read(None, NEW)) == approx(list(1.0 * recode(NEW[column])))
    assert not fit.outcome_columns()

"""Levels under other types and spellings, unseen ones, and missing values."""

import tracemalloc
import unicodedata
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgbm_lgb as cg

from .entry_points import N, amounts, as_text, bands, by_estimator, csv, days


def in_a_file(values):
    return csv(values.to_frame()).iloc[:, 0]


#: How a column was made for training, and the other forms in which its values come back.
LEVELS = {
    "whole": (
        lambda age: (age // 20).astype("category"),
        [lambda x: x.astype(float), lambda x: as_text(x.astype(float))],
    ),
    "float32": (lambda age: (age // 20 / 10).astype("float32").astype("category"), []),
    "bands": (
        bands,
        [lambda x: x.cat.rename_categories(bands(x.cat.codes, [0.0, 25, 40, 99]).cat.categories)],
    ),
    "open bands": (partial(bands, edges=[-np.inf, 25.5, 40, np.inf], right=False), [as_text]),
    "dates": (days, [as_text, lambda x: x.astype(object).map(lambda day: day.date())]),
    "dates with a zone": (partial(days, utc=True), []),
    "durations": (lambda age: pd.to_timedelta(age // 20, unit="D").astype("category"), []),
    "quarters": (
        lambda age: pd.to_datetime(age * 3, unit="D").dt.to_period("Q").astype("category"),
        [],
    ),
    "booleans": (lambda age: age < 35, [as_text, lambda x: as_text(x).str.upper(), np.int8]),
    "boolean levels": (lambda age: (age < 35).astype("category"), [as_text, np.int8, np.float64]),
    "booleans as text": (lambda age: as_text(age < 35), [lambda x: 1 * (x == "True")]),
    "zero and one": (lambda age: (1 * (age < 35)).astype("category"), [lambda x: x == 1]),
}


@pytest.mark.slow_by_default
def test_levels_come_back_in_other_types(fit, X, y):
    for name, (make, changes) in LEVELS.items():
        x = make(X["Age"])
        model = fit(x.to_frame("x"), y)
        expected = model.predict(x.to_frame("x"))
        assert len(set(expected)) > 1, name
        for change in (in_a_file, *changes):
            assert_array_equal(model.predict(pd.DataFrame({"x": change(x)})), expected, name)


def test_any_name_or_level_is_saved_and_shown_as_it_is(fit, X, y, tmp_path):
    X = X.assign(Age=bands(X["Age"]), Value=days(X["Value"].clip(0, 99)))
    plain = fit(X, y).predict(X)
    names = ['âge, [années] "x":{}', "车 价", "a b", "a_b", "Ω\n=1"]
    X = X.set_axis(names, axis=1)
    fit(X, y).save(tmp_path / "m")
    model = cg.load(tmp_path / "m")
    assert_array_equal(model.predict(csv(X)), plain)
    assert model.importance().index.tolist() == [*model.contributions(X)][:-1] == names
    assert model.partial_dependence(X, names[0]).index.tolist() == [
        "(0, 25]",
        "(25, 40]",
        "(40, 99]",
    ]
    assert_allclose(amounts(model).to_lightgbm().predict(amounts(model).lightgbm_frame(X)), plain)


@pytest.mark.slow_by_default
def test_missing_values_are_learnt_from(fit):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"n": rng.choice([-1, 0, 1, np.nan], N), "c": rng.choice([*"ab", None], N)})
    truth = 1 + 5 * X["n"].isna() + 3 * X["c"].isna()
    model = fit(X, truth * rng.gamma(100, 0.01, N), rounds=25, learning_rate=0.3)
    assert_allclose(model.predict(X), truth, rtol=0.1)


@pytest.mark.parametrize("values", [[-5.0, 1, 2], [-2.0, -1, 5], list("abc"), list("abcdefgh")])
@pytest.mark.parametrize("common", [0, -1])
@pytest.mark.slow_by_default
def test_a_first_missing_value_follows_the_larger_child(fit, values, common):
    X = pd.DataFrame({"x": values * 40 + [values[common]] * N})
    model = fit(X, np.random.default_rng(0).gamma(20, 1 + X["x"].map(values.index) ** 2))
    gap = pd.DataFrame({"x": [None]})
    with pytest.warns(UserWarning, match="'x' had no missing .* has one in 1 row") as caught:
        predicted, encoded = model.predict(gap), amounts(model).lightgbm_frame(gap)
    assert len(caught) == 2
    assert predicted == model.predict(X[-1:]) != model.predict(X).mean()
    assert_allclose(amounts(model).to_lightgbm().predict(encoded), predicted)


@pytest.mark.parametrize("level", ["None", "NA", ""])
@pytest.mark.slow_by_default
def test_a_level_that_pandas_reads_as_missing(fit, X, y, level):
    X["Region"] = X["Region"].cat.rename_categories({"South": level})
    model = fit(X, y)
    with pytest.warns(UserWarning, match=f"'Region' had no missing .* as the level '{level}'"):
        assert_array_equal(model.predict(csv(X)), model.predict(X))
    with pytest.warns(UserWarning, match=rf"'Region' .* kept apart: \['{level}', nan\]"):
        fit(X.assign(Region=X["Region"].mask(X["Garage"])), y)


@pytest.mark.parametrize("level", ["Mars", "nan", "<NA>", 7])
@pytest.mark.slow_by_default
def test_an_unseen_level_is_scored_as_missing(fit, X, y, level):
    X.loc[y.nlargest(100).index, "Region"] = np.nan
    model = fit(X, y)
    with pytest.warns(UserWarning, match=f"'Region' .* not seen .* 50 rows: '{level}'") as caught:
        predicted = model.predict(X[:50].assign(Region=level))
    assert len(caught) == 1
    assert_array_equal(predicted, model.predict(X[:50].assign(Region=None)))


@pytest.mark.parametrize(
    "respell", [str.upper, " {}\xa0".format, partial(unicodedata.normalize, "NFD")]
)
@pytest.mark.slow_by_default
def test_other_case_outer_spaces_and_accents(fit, X, y, respell):
    model, sloppy = fit(X, y), X.assign(Region=X["Region"].map(respell))
    with pytest.warns(UserWarning, match="'Region' spells .* scored as .*'Île'"):
        assert_array_equal(model.predict(sloppy), model.predict(X))
    with pytest.warns(UserWarning, match="'Region' .* kept apart") as caught:
        both = fit(pd.concat([X, sloppy]), pd.concat([y, y]))
    assert repr(sorted(["Île", respell("Île")])) in str(caught[0].message)
    rows = X["Region"] == "Île"
    assert (amounts(both).lightgbm_frame(sloppy[rows]) != amounts(both).lightgbm_frame(X[rows]))[
        "Region"
    ].all()


@pytest.mark.parametrize(
    ("known", "other"), [("1234.5678", "1234.5679"), ("Golf 2", "Golf 2.0"), ("(0, 5]", "[0, 5)")]
)
def test_a_level_that_is_merely_near_is_unseen(X, y, known, other):
    X["Fuel"] = X["Fuel"].cat.rename_categories({"Diesel": known})
    with pytest.warns(UserWarning, match="'Fuel' has levels not seen in training"):
        assert by_estimator(X, y).lightgbm_frame(X.assign(Fuel=other))["Fuel"].isna().all()


@pytest.mark.slow_by_default
def test_codes_that_have_lost_their_padding(fit, X, y):
    X["Region"] = X["Region"].cat.rename_categories(["01", "02", "10", "007", "75"])
    model = fit(X, y)
    with pytest.warns(UserWarning, match="'Region' spells .*'7'.* scored as .*'007'"):
        assert_array_equal(model.predict(csv(X)), model.predict(X))


@pytest.mark.slow_by_default
def test_fifty_thousand_postcodes_take_little_memory(fit, tmp_path):
    rng = np.random.default_rng(0)
    codes = np.append(np.arange(50_000), rng.integers(100, size=5000) * 499)
    X, y = pd.DataFrame({"postcode": [f"{code:05}" for code in codes]}), rng.gamma(9, 1 + codes % 2)
    with pytest.warns(UserWarning, match="'postcode' has 50,000 levels"):
        fit(X, y, rounds=2).save(tmp_path / "m")
    tracemalloc.start()
    try:
        model = cg.load(tmp_path / "m")
        predicted, parts = model.predict(X), model.contributions(X)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert_allclose(np.exp(parts.sum(axis=1)), predicted)
    assert predicted[codes % 2 == 1].mean() > predicted[codes % 2 == 0].mean()
    assert (tmp_path / "m").stat().st_size < 2e6

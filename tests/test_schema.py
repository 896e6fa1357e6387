"""Tables as people keep them give the clean table's result, or an error that names the cause.

A test with ``fit`` runs through every entry point.
"""

import io
import tracemalloc
import unicodedata
from decimal import Decimal
from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgbm_lgb as cg

SETTINGS = {"max_depth": 3, "min_data_per_group": 10, "verbose": -1}
OBJECTIVE, DISTRIBUTION = {"objective": "gamma"}, {"distribution": "gamma"}


def by_estimator(X, y, weight=None, rounds=4, **settings):
    model = cg.CGBMRegressor("gamma", n_estimators=rounds, early_stopping_rounds=None)
    return model.set_params(**SETTINGS | settings).fit(X, y, weight)


def by_function(function, params, X, y, weight=None, rounds=4, **settings):
    params = params | SETTINGS | settings | {"weight_is": "sample_weight"}
    return function(params, lgb.Dataset(X, y, weight=weight), rounds)


def one_fold(params, dataset, rounds):
    """The model of a fold that trains on every row, so that it knows what the others do."""
    rows = np.arange(len(dataset.data))
    results = cg.cv(params, dataset, rounds, [(rows, rows[:50])], return_cvbooster=True)
    return results["cvbooster"].boosters[0]


def by_pair(X, y, weight=None, rounds=4, **settings):
    """The response as the amount of one claim on every policy."""
    model = cg.CGBMRegressor("gamma", n_estimators=rounds, early_stopping_rounds=None)
    counts = cg.CGBMRegressor("poisson", n_estimators=0)
    both = pd.DataFrame({"claims": 1, "total": y})
    return cg.FrequencySeverity(counts, model.set_params(**SETTINGS | settings)).fit(
        X, both, weight
    )


def amounts(model):
    return getattr(model, "severity_", model)


ENTRY_POINTS = {
    "frequency times severity": by_pair,
    "estimator": by_estimator,
    "train objective": partial(by_function, cg.train, OBJECTIVE),
    "train distribution": partial(by_function, cg.train, DISTRIBUTION),
    "cv objective": partial(by_function, one_fold, OBJECTIVE),
    "cv distribution": partial(by_function, one_fold, DISTRIBUTION),
}


@pytest.fixture(params=ENTRY_POINTS)
def fit(request):
    return ENTRY_POINTS[request.param]


N = 600
TEXT = ["Region", "Fuel"]


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Age": rng.integers(18, 90, N),
            "Value": rng.lognormal(8, 1, N).round(2),
            "Region": pd.Categorical(rng.choice(["East", "Île", "North", "South", "West"], N)),
            "Fuel": pd.Categorical(rng.choice(["Diesel", "Petrol"], N)),
            "Garage": rng.random(N) < 0.4,
        }
    )


@pytest.fixture
def y(X):
    effect = 30 / X["Age"] + X["Region"].cat.codes % 2 + X["Garage"] + (X["Value"] > 4000)
    return np.exp(effect + X["Fuel"].cat.codes) * np.random.default_rng(1).gamma(20, 5, N)


def csv(X):
    return pd.read_csv(io.StringIO(X.to_csv(index=False)))


FORMS = {
    "object": lambda X: X.astype(object),
    "string": lambda X: X.astype(dict.fromkeys(TEXT, "string")),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: pa.table(X).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow-backed text": lambda X: csv(X).convert_dtypes(dtype_backend="pyarrow"),
    "NaN in Arrow": lambda X: X.assign(
        Value=pd.arrays.ArrowExtensionArray(pa.array(X["Value"].to_numpy()))
    ),
    "NaN in a nullable": lambda X: X.assign(
        Value=pd.arrays.FloatingArray(X["Value"].to_numpy(), np.zeros(N, dtype=bool))
    ),
    "sparse": lambda X: X.astype({"Value": "Sparse[float]"}),
    "decimals": lambda X: X.assign(Age=[Decimal(age) for age in X["Age"]]),
    "bytes": lambda X: X.assign(Fuel=X["Fuel"].str.encode("utf-8")),
    "csv": csv,
    "other level order": lambda X: X.assign(
        Region=X["Region"].cat.set_categories(["unused", *X["Region"].cat.categories[::-1]])
    ),
    "polars": pl.from_pandas,
    "polars text": lambda X: pl.read_csv(X.to_csv(index=False).encode()),
    "arrow": pa.table,
}


def test_every_form_of_a_table_gives_the_same_model(fit, X, y):
    X.loc[y.nlargest(150).index[::2], ["Region", "Value"]] = np.nan
    clean = fit(X, y)
    assert (clean.importance().sum(axis=1) > 0).all()
    for name, form in FORMS.items():
        assert_array_equal(clean.predict(form(X)), clean.predict(X), name)
        assert_allclose(fit(form(X), y).predict(X), clean.predict(X), rtol=1e-12, err_msg=name)


def test_columns_and_levels_are_matched_by_name(fit, X, y):
    model = fit(X, y)
    assert_array_equal(model.predict(X[X.columns[::-1]].assign(Extra="text")), model.predict(X))
    alone = X.iloc[[17]].astype(dict.fromkeys(TEXT, "object"))
    for row in (alone, alone.astype(dict.fromkeys(TEXT, "category")), csv(alone)):
        assert model.predict(row) == model.predict(X)[17]
    assert model.predict_params(alone).index.tolist() == [17]
    assert model.predict(X[:0]).shape == (0,)


def test_arrays_name_columns_by_position(X, y):
    model = by_estimator(X.assign(n=2.0), y, exposure="n")
    array = np.column_stack([amounts(model).lightgbm_frame(X), np.full(N, 2.0)])
    unnamed = by_estimator(array, y, exposure=5, categorical_feature=[2, 3])
    assert_array_equal(unnamed.predict(array), model.predict(X.assign(n=2.0)))
    with pytest.raises(ValueError, match="X has 5 features, but CGBMRegressor is expecting 6"):
        unnamed.predict(array[:, 1:])
    with pytest.warns(UserWarning, match="matched by position"):
        assert_array_equal(model.predict(X.assign(n=2.0).to_numpy()), unnamed.predict(array))


def test_a_masked_value_is_missing(fit, X, y):
    masked = np.ma.masked_greater(X[["Age", "Value"]].to_numpy(), 4000)
    plain = masked.filled(np.nan)
    assert_array_equal(fit(masked, y).predict(masked), fit(plain, y).predict(plain))


def as_text(values):
    return values.astype(object).map(str)


def in_a_file(values):
    return csv(values.to_frame()).iloc[:, 0]


def days(age, **options):
    return pd.to_datetime(age // 20, unit="D", **options).astype("category")


def bands(age, edges=(0, 25, 40, 99), **options):
    return pd.cut(age, list(edges), **options)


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


def test_an_ordered_categorical_is_ordinal_in_its_training_order(fit, X, y):
    names, band = ["young", "middle", "old", "ancient"], np.digitize(X["Age"], [25, 45, 65])
    text = pd.DataFrame({"b": np.array(names)[band]})
    ordered = text.astype(pd.CategoricalDtype(names, ordered=True))
    backwards = text.astype(pd.CategoricalDtype(names[::-1], ordered=True))
    y = y * np.where(band == 2, 3, 1)
    falling = partial(fit, y=y, monotone_constraints={"b": -1})
    expected = falling(pd.DataFrame({"b": band})).predict(pd.DataFrame({"b": band}))
    assert np.diff(expected[band.argsort()]).max() == 0 < np.ptp(expected)
    enum = pl.from_pandas(text).cast(pl.Enum(names))
    for form in (ordered, pa.table(ordered), FORMS["arrow-backed"](ordered), enum):
        model = falling(form)
        for rows in (form, text, backwards):
            assert_array_equal(model.predict(rows), expected)


def test_missing_values_are_learnt_from(fit):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"n": rng.choice([-1, 0, 1, np.nan], N), "c": rng.choice([*"ab", None], N)})
    truth = 1 + 5 * X["n"].isna() + 3 * X["c"].isna()
    model = fit(X, truth * rng.gamma(100, 0.01, N), rounds=25, learning_rate=0.3)
    assert_allclose(model.predict(X), truth, rtol=0.1)


@pytest.mark.parametrize("values", [[-5.0, 1, 2], [-2.0, -1, 5], list("abc"), list("abcdefgh")])
@pytest.mark.parametrize("common", [0, -1])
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
def test_a_level_that_pandas_reads_as_missing(fit, X, y, level):
    X["Region"] = X["Region"].cat.rename_categories({"South": level})
    model = fit(X, y)
    with pytest.warns(UserWarning, match=f"'Region' had no missing .* as the level '{level}'"):
        assert_array_equal(model.predict(csv(X)), model.predict(X))
    with pytest.warns(UserWarning, match=rf"'Region' .* kept apart: \['{level}', nan\]"):
        fit(X.assign(Region=X["Region"].mask(X["Garage"])), y)


@pytest.mark.parametrize("level", ["Mars", "nan", "<NA>", 7])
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


def test_codes_that_have_lost_their_padding(fit, X, y):
    X["Region"] = X["Region"].cat.rename_categories(["01", "02", "10", "007", "75"])
    model = fit(X, y)
    with pytest.warns(UserWarning, match="'Region' spells .*'7'.* scored as .*'007'"):
        assert_array_equal(model.predict(csv(X)), model.predict(X))


def test_bad_tables_at_predict(fit, X, y):
    X = X.assign(Start=days(X["Age"]), Engine=(X["Age"] // 20 / 2).astype("category"))
    model = fit(X, y)
    for rows, message in [
        (X.rename(columns={"Age": "age "}), "no column 'Age'.*'age '"),
        (pd.concat([X, X["Fuel"]], axis=1), "2 columns named 'Fuel'"),
        (X.assign(Age="1,5"), "'Age', numeric in training.*'1,5'.*decimal commas"),
        (X.assign(Age=as_text(X["Age"]).mask(X.index == 9, "?")), r"'Age'.*'\?'.*code for missing"),
        (X.assign(Age=pd.Timestamp("2020-01-01")), "'Age', numeric in training.*2020-01-01"),
        (X.assign(Garage="yes"), "'Garage', numeric in training.*'yes'"),
        (X.assign(Start="02/01/1970"), "'Start' .*'1970-01-01'.*'02/01/1970' in another format"),
        (X.assign(Engine="1,5"), "'Engine' .*'1,5' in another format.*decimal commas"),
        (X.iloc[0], "Reshape your data"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(rows)


def test_the_exposure_is_needed_at_predict(X, y):
    model = by_estimator(X.assign(n=1), y, exposure="n")
    with pytest.raises(ValueError, match=r"no column 'n' \(the exposure\)"):
        model.predict(X)
    with pytest.raises(ValueError, match="'n' is NaN or infinite in 600 rows"):
        model.predict(X.assign(n=np.nan))


def test_bad_tables_at_fit(fit, X, y):
    with pytest.raises(ValueError, match="2 columns named 'Fuel'"):
        fit(pd.concat([X, X["Fuel"]], axis=1), y)
    with pytest.raises(TypeError, match=r"names must be strings or integers.*\('a', 'Age'\)"):
        fit(pd.concat({"a": X}, axis=1), y)
    with pytest.raises(TypeError, match="'x' must hold single values"):
        fit(X.assign(x=[[1, 2]] * N), y)


def test_a_lazy_table_is_refused(X, y):
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        by_estimator(pl.from_pandas(X).lazy(), y)


def test_dates_and_times_are_refused(fit, X, y):
    day = pd.to_datetime(X["Age"] * 9, unit="D")
    columns = [day, day.dt.tz_localize("UTC"), day.dt.date, day.dt.time, day.dt.to_period("M")]
    columns += [
        day - day[0],
        day.astype("date32[pyarrow]"),
        day.dt.time.astype("time64[us][pyarrow]"),
    ]
    spellings = ["%Y-%m-%d", "%d/%m/%Y", "%d.%m.%y %H:%M", "%d-%b-%Y", "%B %d, %Y"]
    tables = [X.assign(x=own) for own in (*columns, *map(day.dt.strftime, spellings))]
    for table in (*tables, pl.from_pandas(tables[2]), pa.table(tables[0])):
        with pytest.raises(ValueError, match=r"'x' holds dates.*an age or a year"):
            fit(table, y)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,5", "2"], "decimal commas.*'1,5'"),
        (["1.234,50", "-", ",5"], "decimal commas"),
        (["1\xa0200", "900"], "thousands separators"),
        (["1", "2.5", "?"], r"'\?' for a missing value.*na_values"),
        (["1", "2", " ", "#DIV/0!"], "' ', '#DIV/0!' for a missing value"),
        ([*(f"{i}.25" for i in range(29)), "about 9.5"], "decimals, such as 'about 9.5'"),
        ([f"{i}.5 %" for i in range(30)], "units or signs"),
    ],
)
def test_numbers_that_were_read_as_text(fit, X, y, values, message):
    X["x"] = values * (N // len(values))
    with pytest.raises(ValueError, match=f"'x' is text, but looks like numbers with .*{message}"):
        fit(X, y)
    assert "x" in fit(X.astype({"x": "category"}), y).importance().index


@pytest.mark.parametrize(
    "values",
    [["0", "1", "2+"], ["10%", "20%"], ["1", "2", "unknown"], ["A", "B", "-"], ["1,2", "a"]],
)
def test_levels_that_only_resemble_numbers(fit, X, y, values):
    X["x"] = np.array(values)[y.rank().astype(int) * len(values) // (N + 1)]
    assert_array_equal(fit(X, y).predict(X), fit(X.astype({"x": "category"}), y).predict(X))


def test_text_that_is_probably_numbers(fit, X, y):
    with pytest.warns(UserWarning, match="'Age' is text.*like numbers, apart from '2A'"):
        fit(X.assign(Age=as_text(X["Age"]).mask(X.index == 3, "2A")), y)


INDEXES = {
    "plain": pd.RangeIndex(N),
    "shuffled text": pd.Index([f"P{i * 7 % N}" for i in range(N)]),
    "repeated": pd.Index(np.arange(N) // 3),
    "two levels": pd.MultiIndex.from_product([range(N // 2), ["2023", "2024"]]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_rows_are_matched_only_under_the_same_index(fit, X, y, index):
    weight = X["Age"] % 3 + 1
    expected = fit(X, y, weight).predict(X)
    X, y, weight = (own.set_axis(index) for own in (X, y, weight))
    model = fit(X, y, weight)
    assert_array_equal(model.predict(X), expected)
    assert model.predict_params(X).index.equals(index)
    with pytest.raises(ValueError, match="y has the index of X in another order"):
        fit(X, y[::-1])
    with pytest.raises(ValueError, match="weight has the index of X in another order"):
        fit(X, y, weight[::-1])
    later = X.iloc[300:], y.iloc[300:]
    assert_array_equal(
        fit(later[0].reset_index(drop=True), later[1]).predict(X), fit(*later).predict(X)
    )
    for other in (y.iloc[1:301], y.iloc[300:].set_axis(range(0, 600, 2))):
        with pytest.raises(ValueError, match=r"y has another index than X.*y\.to_numpy\(\)"):
            fit(later[0], other)


def test_a_table_without_an_index_is_matched_by_position(fit, X, y):
    X, y = X[["Age", "Value"]][::-1], y[::-1]
    expected = fit(X, y).predict(X)
    for table in (X.to_numpy(), pl.from_pandas(X)):
        assert_array_equal(fit(table, y).predict(table), expected)
    assert_array_equal(fit(X, y.set_axis(y.index.astype("Int64"))).predict(X), expected)


def saved(X, read=None, change=str, encoding="utf-8", **written):
    content = change(X.to_csv(**{"index": False} | written)).encode(encoding)
    return pd.read_csv(io.BytesIO(content), **read or {})


EUROPEAN = {"sep": ";", "decimal": ","}


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"read": EUROPEAN, **EUROPEAN}, None),
        ({"read": {"encoding": "cp1252"}, "encoding": "cp1252"}, None),
        ({"encoding": "utf-8-sig", "lineterminator": "\r\n\r\n"}, None),
        ({"quoting": 1, "na_rep": "#N/A"}, None),
        ({"float_format": " %.17g "}, None),
        ({"sep": ";"}, "no column 'Years'.*part of the column 'Age;Value.*sep="),
        ({"read": {"sep": ";"}, **EUROPEAN}, "'Years' must hold numbers.*decimal commas"),
        ({"na_rep": "n.a."}, r"'Value'.*'n\.a\.'.*missing"),
        ({"change": "{},,,,,\n".format}, "'Years' is NaN or infinite in 1 row, first at index 600"),
        ({"change": "Motor 2024,,,,,\n{}".format}, "no column 'Years'.*header="),
        ({"change": lambda text: text.replace(",", ", ")}, "Did you mean ' Years'"),
    ],
)
def test_a_table_as_people_save_it(X, y, how, message):
    X = X.assign(Value=X["Value"].mask(X.index % 9 == 0), Years=X["Age"] / 64)
    clean, table = by_estimator(X, y, exposure="Years"), saved(X, **how)
    for use in (
        lambda: clean.predict(table),
        lambda: by_estimator(table, y.reindex(table.index), exposure="Years").predict(table),
    ):
        if message is None:
            assert_allclose(use(), clean.predict(X), rtol=1e-12)
        else:
            with pytest.raises(ValueError, match=message):
                use()


def test_a_saved_index_is_no_feature(fit, X, y):
    with pytest.raises(ValueError, match=r"'Unnamed: 0' had no name in its file.*index_col="):
        fit(saved(X, index=True), y)


def test_an_identifier_is_warned_of(fit, X, y):
    with pytest.warns(UserWarning, match="'id' has 600 levels in 600 rows.*identifier"):
        fit(X.assign(id=[f"{i:06}" for i in X.index]), y)
    with pytest.warns(UserWarning, match="'id' has another whole number in each of 600 rows"):
        fit(X.assign(id=2_024_000 + X.index * 7 % N), y)
    fit(X.assign(cents=(X["Value"] * 1e4).astype(int) + X.index), y)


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

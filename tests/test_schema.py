"""Tables as people keep them give the clean table's result, or an error that names the cause."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

LEVELS = ["Area", "VehBrand", "VehGas", "Region"]

FORMS = {
    "object": lambda X: X.astype(object),
    "string": lambda X: X.astype(dict.fromkeys(LEVELS, "string")),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: pa.table(X).to_pandas(types_mapper=pd.ArrowDtype),
    "csv": lambda X: pd.read_csv(io.StringIO(X.to_csv(index=False))),
    "other level order": lambda X: X.assign(
        Region=X["Region"].cat.set_categories(["unused", *X["Region"].cat.categories[::-1]])
    ),
    "polars": pl.from_pandas,
    "arrow": pa.table,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_model(quick, X, y, form):
    X.loc[y.index[y > 0][::3], ["Region", "Density"]] = np.nan
    clean = quick().fit(X, y)
    assert_array_equal(clean.predict(FORMS[form](X)), clean.predict(X))
    assert_array_equal(quick().fit(FORMS[form](X), y).predict(X), clean.predict(X))


def test_columns_are_matched_by_name(fitted, X):
    shuffled = X[X.columns[::-1]].assign(Extra="text")
    assert_array_equal(fitted.predict(shuffled), fitted.predict(X))
    alone = X.iloc[[17]].astype(dict.fromkeys(LEVELS, "object"))
    assert fitted.predict(alone) == fitted.predict(X)[17]
    assert fitted.predict_params(alone).index.tolist() == [17]
    assert fitted.predict(X[:0]).shape == (0,)


def test_arrays_name_columns_by_position(quick, fitted, X, y):
    array = np.column_stack([fitted.lightgbm_frame(X), X["Exposure"]])
    model = quick(exposure=9, categorical_feature=[0, 5, 6, 8]).fit(array, y.to_numpy())
    assert_array_equal(model.predict(array), fitted.predict(X))
    with pytest.raises(ValueError, match="X has 9 features, but CGBMRegressor is expecting 10"):
        model.predict(array[:, 1:])
    with pytest.warns(UserWarning, match="matched by position"):
        assert_array_equal(fitted.predict(X.to_numpy()), fitted.predict(X))


@pytest.mark.parametrize(
    "levels",
    [
        lambda age: (age // 10).astype("category"),
        lambda age: pd.cut(age, [0, 25, 40, 99]),
        lambda age: pd.to_datetime(age // 10, unit="D").astype("category"),
        lambda age: age < 25,
    ],
)
def test_levels_survive_a_csv_file(quick, X, y, levels):
    X = pd.DataFrame({"âge, [années]": levels(X["DrivAge"]), "Exposure": X["Exposure"]})
    model = quick().fit(X, y)
    assert model.predict_params(X)["mean"].nunique() > 1
    assert_array_equal(model.predict(FORMS["csv"](X)), model.predict(X))


def test_whole_levels_that_come_back_as_floats(quick, X, y):
    model = quick().fit(X.astype({"VehPower": "category"}), y)
    assert_array_equal(model.predict(X.astype({"VehPower": float})), model.predict(X))


def test_an_ordered_categorical_is_ordinal_in_its_training_order(quick, X, y):
    names = np.array(["young", "middle", "old", "ancient"])
    band = np.digitize(X["DrivAge"], [25, 45, 65])
    X = X[["Exposure"]]
    ordered = quick().fit(X.assign(b=pd.Categorical(names[band], names, ordered=True)), y)
    numeric = quick().fit(X.assign(b=band), y)
    assert_array_equal(ordered.predict(X.assign(b=names[band])), numeric.predict(X.assign(b=band)))


def test_missing_values_are_learnt_from(quick):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"n": rng.choice([-1, 0, 1, np.nan], 4000), "c": rng.choice([*"ab", None], 4000)}
    )
    truth = 5 * X["n"].isna() + 3 * X["c"].isna()
    model = quick("normal", exposure=None, n_estimators=60).fit(X, rng.normal(truth))
    assert_allclose(model.predict(X), truth, atol=0.3)


@pytest.mark.parametrize("values", [[-5.0, 1, 2], [-2.0, -1, 5], list("abc"), list("abcdefgh")])
@pytest.mark.parametrize("common", [0, -1])
def test_a_first_missing_value_follows_the_larger_child(quick, values, common):
    X = pd.DataFrame({"x": values * 120 + [values[common]] * 2000})
    y = np.random.default_rng(0).normal(X["x"].map(values.index) ** 2)
    model = quick("normal", exposure=None).fit(X, y)
    gap = pd.DataFrame({"x": [None]})
    with pytest.warns(
        UserWarning, match="'x' had no missing value in training, but has one in 1 row"
    ):
        predicted, encoded = model.predict(gap), model.lightgbm_frame(gap)
    assert predicted == model.predict(X[-1:])
    assert_allclose(
        model.intercepts_["mean"] + model.boosters_["mean"][0].predict(encoded), predicted
    )
    assert model.predict(X).sum() == pytest.approx(y.sum())


def test_an_unseen_level_is_scored_as_missing(quick, X, y):
    X.loc[y.index[y > 0][::3], "Region"] = np.nan
    model = quick().fit(X, y)
    with pytest.warns(
        UserWarning, match="'Region' has levels not seen .* 5 rows: 'Mars'"
    ) as caught:
        predicted = model.predict(X[:5].assign(Region="Mars"))
    assert len(caught) == 1
    assert_array_equal(predicted, model.predict(X[:5].assign(Region=None)))


def test_other_case_and_outer_spaces(quick, fitted, X, y):
    sloppy = X.assign(Region=X["Region"].str.upper() + " ")
    with pytest.warns(UserWarning, match="spells .*'NORTH '"):
        assert_array_equal(fitted.predict(sloppy), fitted.predict(X))
    with pytest.warns(UserWarning, match=r"kept apart: .*\['NORTH ', 'North'\]"):
        quick().fit(pd.concat([X, sloppy]), pd.concat([y, y]))


def test_an_identifier_is_warned_of(quick, X, y):
    with pytest.warns(UserWarning, match="'id' has 6,000 levels"):
        quick().fit(X.assign(id=[f"P{i}" for i in X.index]), y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.rename(columns={"DrivAge": "drivage"}), "no column 'DrivAge'.*'drivage'"),
        (lambda X: X.drop(columns="Exposure"), r"no column 'Exposure' \(the exposure\)"),
        (lambda X: pd.concat([X, X["Area"]], axis=1), "2 columns named 'Area'"),
        (lambda X: X.assign(VehAge="1,5"), "'VehAge', numeric in training.*'1,5'.*decimal commas"),
        (lambda X: X.assign(Exposure=np.nan), "'Exposure' is NaN or infinite in 6,000 rows"),
        (lambda X: X.iloc[0], "Reshape your data"),
    ],
)
def test_bad_tables_at_predict(fitted, X, change, message):
    with pytest.raises(ValueError, match=message):
        fitted.predict(change(X))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.Timestamp("2020-01-01"), "'x' holds dates.*an age or a year"),
        (pd.Timedelta(days=1), "'x' holds dates"),
        (["1,5", "2"] * 3000, "'x' is text.*decimal commas"),
    ],
)
def test_columns_that_are_surely_not_categories(quick, X, y, values, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X.assign(x=values), y)


def test_text_that_is_probably_not_categories(quick, X, y):
    ages = X["DrivAge"].astype(str).mask(X.index == 3, "?")
    with pytest.warns(UserWarning, match=r"'DrivAge' is text.*like numbers, apart from '\?'"):
        quick().fit(X.assign(DrivAge=ages), y)
    with pytest.warns(UserWarning, match="'x' is text.*like dates"):
        quick().fit(X.assign(x=pd.to_datetime(X["DrivAge"], unit="D").astype(str)), y)


@pytest.mark.parametrize("form", ["arrow-backed", "arrow"])
def test_an_order_survives_arrow(quick, X, y, form):
    X["BonusMalus"] = pd.cut(X["BonusMalus"], 6, labels=list("fbdace"))
    assert_array_equal(quick().fit(FORMS[form](X), y).predict(X), quick().fit(X, y).predict(X))

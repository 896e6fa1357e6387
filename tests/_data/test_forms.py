"""The same table in other libraries, dtypes and files, and its rows under any index."""

import io
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from .entry_points import (
    TEXT,
    N,
    amounts,
    by_estimator,
    csv,
)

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


@pytest.mark.slow_by_default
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


@pytest.mark.slow_by_default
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


INDEXES = {
    "plain": pd.RangeIndex(N),
    "shuffled text": pd.Index([f"P{i * 7 % N}" for i in range(N)]),
    "repeated": pd.Index(np.arange(N) // 3),
    "two levels": pd.MultiIndex.from_product([range(N // 2), ["2023", "2024"]]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
@pytest.mark.slow_by_default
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


@pytest.mark.slow_by_default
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

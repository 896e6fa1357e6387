"""What a Polars or Arrow table could lose on its way to pandas."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgbm_lgb as cg
from cgbm_lgb._data import frames

N = 240
ZONE = np.arange(N) % 4
Y = ZONE + np.random.default_rng(0).normal(size=N) / 10
FEW_TREES = {"n_estimators": 4, "early_stopping_rounds": None, "min_data_per_group": 10}


def fit(X, **arguments):
    return cg.CGBMRegressor(**FEW_TREES | arguments).fit(X, Y)


def arrow_backed(table):
    return table.to_pandas(types_mapper=pd.ArrowDtype)


def dictionary(table, nulls):
    return pa.table({"id": table["id"].dictionary_encode(null_encoding=nulls)})


FORMS = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "polars Int128": lambda table: pl.from_arrow(table).cast(pl.Int128),
    "arrow-backed": arrow_backed,
    "dictionary": lambda table: dictionary(table, "mask"),
    "null in the dictionary": lambda table: dictionary(table, "encode"),
    "arrow-backed dictionary": lambda table: arrow_backed(dictionary(table, "mask")),
    "arrow-backed null in the dictionary": lambda table: arrow_backed(dictionary(table, "encode")),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(("first", "dtype"), [(-(2**53) - 3, pa.int64()), (2**64 - 4, pa.uint64())])
def test_large_integer_levels_beside_a_null_stay_apart(form, first, dtype):
    ids = [None if row % 11 == 0 else first + int(zone) for row, zone in enumerate(ZONE)]
    text = pd.DataFrame({"id": [own and str(own) for own in ids]}).astype("category")
    table, expected = form(pa.table({"id": pa.array(ids, dtype)})), fit(text)
    assert len(set(expected.predict(text))) >= 4
    assert_array_equal(expected.predict(table), expected.predict(text))
    assert_allclose(fit(table, categorical_feature=["id"]).predict(text), expected.predict(text))


@pytest.mark.parametrize("make", [pa.array, pl.Series])
def test_large_integer_segments_beside_a_null_stay_apart(make):
    X = pd.DataFrame({"zone": ZONE})
    ids = make([None, *(2**60 + ZONE[1:]).tolist()])
    (segments,) = frames.beside(ids, X, "by")
    assert segments.dropna().tolist() == (2**60 + ZONE[1:]).tolist()


@pytest.mark.parametrize("form", [FORMS[name] for name in ("arrow", "polars", "arrow-backed")])
def test_large_keys_link_claims_to_their_policies_beside_a_policy_without_a_key(form):
    counts = np.random.default_rng(1).poisson(1 + ZONE) * (np.arange(N) > 0)
    owner = np.arange(N).repeat(counts)
    amounts = np.random.default_rng(2).gamma(5, 1 + ZONE[owner])

    def premiums(first, form):
        policies = pa.table({"id": [None, *range(first + 1, first + N)], "zone": ZONE})
        claims = pa.table({"id": first + owner, "amount": amounts})
        parts = (cg.CGBMRegressor(name, **FEW_TREES) for name in ("poisson", "gamma"))
        model = cg.FrequencySeverity(*parts, key="id", amount="amount")
        return model.fit(form(policies), counts, claims=form(claims)).predict(form(policies))

    assert_allclose(premiums(2**60, form), premiums(0, pa.Table.to_pandas))


def through_parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return pq.read_table(file)


@pytest.mark.parametrize("stored_as", ["string", "Int64", "category"])
def test_a_replaced_arrow_column_has_its_new_type(stored_as):
    value = ZONE + np.linspace(0, 0.5, N)
    table = through_parquet(pd.DataFrame({"value": ZONE}).astype(stored_as))
    table = table.set_column(0, "value", pa.array(value))
    assert table.schema.pandas_metadata
    plain = pd.DataFrame({"value": value})
    assert_array_equal(fit(table).predict(plain), fit(plain).predict(plain))


def test_a_named_index_is_a_column_of_an_arrow_table_and_an_unnamed_one_is_not():
    plain = pd.DataFrame({"noise": np.arange(N) % 7, "zone": ZONE})
    expected = fit(plain).predict(plain)
    for frame in (plain.set_index("zone"), plain.set_axis(np.arange(N) ** 2)):
        model = fit(through_parquet(frame))
        assert model.feature_names_in_.tolist() == ["noise", "zone"]
        assert_array_equal(model.predict(through_parquet(frame)), expected)


def with_polars(column):
    return pl.DataFrame({"zone": ZONE, "other": column})


def with_arrow(column):
    return pa.table({"zone": ZONE, "other": column})


INT128 = pl.Series(ZONE).cast(pl.Int128)
FAR_DATES = pa.array(np.full(N, 2**31 - 1, np.int32)).cast(pa.date32())
UNUSED = {
    "Int128": lambda: with_polars(INT128),
    "list of Int128": lambda: with_polars(INT128.reshape((N, 1)).arr.to_list()),
    "struct with Int128": lambda: with_polars(INT128.to_frame("a").to_struct()),
    "objects": lambda: with_polars(pl.Series([object()] * N, dtype=pl.Object)),
    "far dates in Polars": lambda: with_polars(pl.Series(FAR_DATES)),
    "far dates": lambda: with_arrow(FAR_DATES),
    "nanoseconds": lambda: with_arrow(pa.array(ZONE).cast(pa.time64("ns"))),
    "unknown time zone": lambda: with_arrow(pa.array(ZONE).cast(pa.timestamp("s", "Mars/Base"))),
    "union": lambda: with_arrow(
        pa.UnionArray.from_sparse(pa.array(np.zeros(N, np.int8)), [pa.array(ZONE)])
    ),
}


@pytest.mark.parametrize("make", UNUSED.values(), ids=UNUSED)
def test_an_unused_column_need_not_convert(make):
    plain = pd.DataFrame({"zone": ZONE})
    assert_array_equal(fit(make(), features=["zone"]).predict(make()), fit(plain).predict(plain))


def test_a_feature_that_does_not_convert_is_named():
    with pytest.raises(TypeError, match=r"'other' \(a feature\).*pandas cannot hold"):
        fit(UNUSED["unknown time zone"]())


def test_int128_and_decimals_among_other_numbers_are_numbers():
    plain = pd.DataFrame({"zone": ZONE})
    mixed = pd.DataFrame({"zone": [Decimal(int(zone)) if zone else 0 for zone in ZONE]})
    for table in (pl.DataFrame({"zone": INT128}), mixed):
        assert_array_equal(fit(table).predict(plain + 0.1), fit(plain).predict(plain + 0.1))


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        ("41", "numbers as text, such as '41'.*without quotes"),
        ("4.1e1", "numbers as text"),
        ("4,1", "decimal commas"),
        ("4 100", "thousands separators"),
        ("41 years", "units"),
        ("unknown", "code for missing"),
        (pd.Timestamp("2024-01-01"), "Derive a number"),
    ],
)
def test_the_advice_fits_the_text_in_a_numeric_column(value, advice):
    model = fit(pd.DataFrame({"age": ZONE}))
    with pytest.raises(ValueError, match=f"'age', numeric in training.*{advice}") as caught:
        model.predict(pd.DataFrame([{"age": 40}, {"age": value}]))
    assert ("commas" in str(caught.value)) == (value in ("4,1", "4 100"))

"""The SELECT, run in DuckDB and SQLite."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from numpy.testing import assert_allclose

import cgbm_lgb as cg

pytestmark = pytest.mark.filterwarnings("ignore:Column .* (spells|has levels|had no missing)")
engines = pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])


def run(tariff, policies, dialect, table="policies", **arguments):
    sql = tariff.to_sql(table=table, dialect=dialect, **arguments)
    if dialect == "duckdb":
        with duckdb.connect() as database:
            arrow = policies if isinstance(policies, pa.Table) else pa.Table.from_pandas(policies)
            database.register(table, arrow)
            return database.execute(sql).df()
    with closing(sqlite3.connect(":memory:")) as database:
        policies.to_sql(table, database, index=False)
        return pd.read_sql(sql, database)


@engines
def test_sql_gives_the_premiums(tariff, policies, by_hand, dialect):
    found = run(tariff, policies, dialect, table="order by")
    assert found.columns.tolist() == [*policies, "premium"]
    assert_allclose(found["premium"], by_hand, rtol=1e-13)


@engines
@pytest.mark.parametrize(
    "values",
    [
        [True, False],
        [1, 0, 7],
        [1.0, 7.0, 0.1, np.nan, -0.0],
        np.float32([0.1, 7]),
        ["1", "007", "7", "", " ", "é"],
    ],
    ids=str,
)
def test_a_level_matches_in_any_type_of_column(dialect, values):
    levels = {1: 2, 0: 3, "007": 5, np.float32(0.1).item(): 7, "": 11, "é": 13}
    tariff, policies = cg.Tariff.from_tables(1, {"x": levels}), pd.DataFrame({"x": values})
    assert run(tariff, policies, dialect)["premium"].tolist() == tariff.predict(policies).tolist()


def test_nan_infinity_and_float32_fall_where_predict_puts_them():
    bands = pd.DataFrame({"up_to": [0.1, np.inf, None], "relativity": [2, 3, 5]})
    tariff = cg.Tariff.from_tables(1, {0: bands})
    policies = pa.table({"0": pa.array([np.nan, None, np.inf, -np.inf, 0.1], pa.float32())})
    assert run(tariff, policies, "duckdb")["premium"].tolist() == [5, 5, 3, 2, 3]


def test_a_nan_with_a_sign_is_missing_among_bands_and_among_levels():
    bands = pd.DataFrame({"up_to": [0.1, np.inf, None], "relativity": [2, 3, 5]})
    tariff = cg.Tariff.from_tables(1, {"x": bands, "doors": {2: 7, "(missing)": 11}})
    policies = pa.table({"x": [-np.nan, np.nan, 1], "doors": [np.nan, -np.nan, 2]})
    assert run(tariff, policies, "duckdb")["premium"].tolist() == [55, 55, 21]


@engines
@pytest.mark.parametrize("heading", ["up_to", "from"])
def test_edges_are_exact_to_the_last_bit(dialect, heading):
    # SQLite 3.40 misreads the first five as decimals.
    edges = [2.455e-06, 5.547e-06, 2.386055664938872e-05, 0.00058702871, 0.0308382795195]
    edges += np.random.default_rng(0).normal(-3, 1, 20).tolist()
    edges = np.sort([*edges, -1e-35, -2.5, 0, 0.1 + 0.2, 1200, 2.0**53 + 2, 1.7e18, 3.3e40])
    bands = pd.DataFrame({heading: edges, "relativity": np.arange(len(edges)) + 1})
    tariff = cg.Tariff.from_tables(1, {"x": bands})
    policies = pd.DataFrame({"x": [*edges, *np.nextafter(edges, 1e99), *np.nextafter(edges, -9)]})
    assert run(tariff, policies, dialect)["premium"].tolist() == tariff.predict(policies).tolist()


def test_a_missing_column_is_an_error_in_sqlite(tariff, policies):
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        run(tariff, policies.drop(columns="Doors"), "sqlite")


def test_the_result_does_not_hide_behind_a_column_of_its_name():
    tariff = replace(cg.Tariff.from_tables(5, {"x": {"a": 2}}), columns=["x", "Premium"])
    policies = pd.DataFrame({"x": ["a"], "Premium": [1]})
    assert run(tariff, policies, "duckdb").to_dict("list") == {"x": ["a"], "premium": [10]}
    found = run(tariff, policies, "duckdb", column="new", keep=["Premium"])
    assert found.to_dict("list") == {"Premium": [1], "new": [10]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "dialect", [None, "postgres", "mysql", "tsql", "oracle", "snowflake", "bigquery", "spark"]
)
def test_other_dialects_parse_as_one_select_with_the_levels_intact(tariff, dialect):
    (select,) = sqlglot.parse(tariff.to_sql("pricing.policies", dialect), dialect)
    assert select.named_selects[-1] == "premium"
    assert select.find(sqlglot.exp.Table).db == "pricing"
    texts = {own.name for own in select.find_all(sqlglot.exp.Literal, sqlglot.exp.National)}
    assert {"o'neil", "back\\slash", "=1+1", "two\nlines", "A", "Île"} <= texts


def test_an_unknown_dialect_is_refused(tariff):
    with pytest.raises(ValueError, match="Unknown dialect 'postgress'"):
        tariff.to_sql(dialect="postgress")


@pytest.mark.slow
@engines
def test_thousands_of_levels(dialect):
    levels = {f"{number:05}": 1 + number / 1000 for number in range(3000)}
    policies = pd.DataFrame({"x": [*levels][::97]})
    found = run(cg.Tariff.from_tables(1, {"x": levels}), policies, dialect)
    assert_allclose(found["premium"], policies["x"].map(levels), rtol=1e-14)

"""Columns that are not what they seem."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from .entry_points import N, as_text, days


@pytest.mark.slow_by_default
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
@pytest.mark.slow_by_default
def test_numbers_that_were_read_as_text(fit, X, y, values, message):
    X["x"] = values * (N // len(values))
    with pytest.raises(ValueError, match=f"'x' is text, but looks like numbers with .*{message}"):
        fit(X, y)
    assert "x" in fit(X.astype({"x": "category"}), y).importance().index


@pytest.mark.parametrize(
    "values",
    [["0", "1", "2+"], ["10%", "20%"], ["1", "2", "unknown"], ["A", "B", "-"], ["1,2", "a"]],
)
@pytest.mark.slow_by_default
def test_levels_that_only_resemble_numbers(fit, X, y, values):
    X["x"] = np.array(values)[(y * X["Age"]).rank().astype(int) * len(values) // (N + 1)]
    assert_array_equal(fit(X, y).predict(X), fit(X.astype({"x": "category"}), y).predict(X))


@pytest.mark.slow_by_default
def test_text_that_is_probably_numbers(fit, X, y):
    with pytest.warns(UserWarning, match="'Age' is text.*like numbers, apart from '2A'"):
        fit(X.assign(Age=as_text(X["Age"]).mask(X.index == 3, "2A")), y)


@pytest.mark.slow_by_default
def test_an_identifier_is_warned_of(fit, X, y):
    with pytest.warns(UserWarning, match="'id' has 600 levels in 600 rows.*identifier"):
        fit(X.assign(id=[f"{i:06}" for i in X.index]), y)
    with pytest.warns(UserWarning, match="'id' has another whole number in each of 600 rows"):
        fit(X.assign(id=2_024_000 + X.index * 7 % N), y)
    fit(X.assign(cents=(X["Value"] * 1e4).astype(int) + X.index), y)

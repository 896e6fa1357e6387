import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cgbm_lgb._data import times

DAYS = pd.Series(pd.to_datetime(["2023-01-01", "2024-07-02", None, "2024-12-31"]))
FORMS = {
    "datetime": DAYS,
    "with a time": DAYS + pd.Timedelta(hours=23),
    "with a zone": DAYS.dt.tz_localize("Pacific/Auckland"),
    "objects": DAYS.dt.date,
    "arrow": DAYS.astype(pd.ArrowDtype(pa.date32())),
    "periods": DAYS.dt.to_period("D"),
    "text": DAYS.dt.strftime("%Y-%m-%d"),
    "text with a zone": DAYS.dt.strftime("%Y-%m-%dT00:30:00+02:00"),
    "day first": DAYS.dt.strftime("%d.%m.%Y"),
    "named months": DAYS.dt.strftime("%d %b %Y"),
    "packed": pd.to_numeric(DAYS.dt.strftime("%Y%m%d")),
    "categories": DAYS.astype("category"),
}


@pytest.mark.parametrize("values", FORMS.values(), ids=FORMS)
def test_every_form_of_a_day_is_the_same_time(values):
    years, are_dates = times.read(values, "")
    np.testing.assert_allclose(years, [2023, 2024.5, np.nan, 2025 - 1 / 366], rtol=1e-15)
    assert are_dates
    assert times.as_dates(years[[0, 1, 3]]).tolist() == DAYS.dropna().tolist()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2023-01", (2023 + 15 / 365, True)),
        (pd.Period("2023-01"), (2023 + 15 / 365, True)),
        ("2023Q3", (2023 + 226 / 365, True)),
        (pd.Period("2023"), (2023, False)),
        ("2023", (2023, False)),
    ],
)
def test_a_period_counts_by_its_middle_and_a_year_by_its_number(value, expected):
    years, are_dates = times.read(pd.Series([value]), "")
    assert (years[0], are_dates) == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "01/02/2023"], "could be read as: day, month, year; month, day, year"),
        ([45000, 45365], "could be read as: days from 1970"),
        ([202401, 202312], "Convert the column"),
        (["2023/24", "2024/25"], "must hold dates in one format"),
        (["2024-02-30", "2024-02-01"], "'2024-02-30'"),
        ([2024, "2023-01-01"], "must hold dates in one format"),
        ([True, False], "unless it holds years"),
        (pd.to_timedelta([1, 2], "D"), "unless it holds years"),
        ([2024, None], "is missing in 1,500 rows"),
        (["2024-01-01", None], "is missing in 1,500 rows"),
        (["2024-01-01", "1900-01-01"], "from 1900-01-01 to 2024-01-01"),
    ],
)
def test_an_unclear_time_is_refused(counts, book, values, message):
    X = book[0].assign(year=pd.Series([*values] * 1500))
    with pytest.raises(ValueError, match=message):
        counts(trend="year").fit(X, book[1])


def test_dates_in_any_table_give_the_model_of_the_years(counts, book):
    X, y = book
    settings = {"trend": "year", "average": 2}
    expected = counts(**settings).fit(X, y).hold({"year": 2027}).predict(X)
    dated = X.assign(year=[datetime.date(year, 1, 1) for year in X["year"]])
    for table in (pl.from_arrow(pa.table(dated)), pa.table(dated), dated.astype({"year": str})):
        model = counts(**settings).fit(table, y)
        np.testing.assert_allclose(model.hold({"year": "2027-01-01"}).predict(table), expected)
    assert model.partial_dependence(dated, "year").index[-1] == pd.Timestamp("2024-01-01")
    with pytest.raises(ValueError, match="must be given as a date"):
        model.hold({"year": 2027})
    with pytest.raises(ValueError, match=r"hold\(\{'year': '2025-01-01'\}\)"):
        model.to_lightgbm()


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "is missing"), (27, "over 100 years"), ("2027-01-01", "number")]
)
def test_a_prediction_needs_a_time_as_in_training(trended, book, value, message):
    with pytest.raises(ValueError, match=message):
        trended.predict(book[0].assign(year=value))


def test_a_row_without_exposure_needs_no_date_to_be_fitted(counts, book, trended):
    X, y = (pd.concat([own, own.head(1)], ignore_index=True) for own in book)
    X.loc[3000, ["year", "exposure"]], y[3000] = [np.nan, 0], 0
    assert counts(trend="year").fit(X, y).trend_.equals(trended.trend_)

"""Policy numbers, and columns that follow the order of the response."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import cgbm_lgb as cg

N = 2500


def regressor(family="gamma", **arguments):
    return cg.CGBMRegressor(family, n_estimators=3, early_stopping_rounds=None, **arguments)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def book(rng):
    X = pd.DataFrame({"power": rng.random(N), "year": rng.integers(2020, 2024, N)})
    return X, rng.gamma(2, 500 * np.exp(X["power"]))


@pytest.mark.parametrize(
    "form",
    [
        np.log,
        lambda y: 1 / y,
        lambda y: y.round(-3),
        lambda y: np.minimum(y, 2000),
        lambda y: np.where(y > 500, y - 500, np.nan),
        lambda y: np.log(y).astype(np.float32),
        lambda y: pd.cut(y, [0, 500, 5000, np.inf]),
        lambda y: np.array(["small", "medium", "large"])[np.digitize(y, [500, 5000])],
    ],
)
def test_a_monotone_function_of_the_response_is_refused(book, form):
    X, y = book
    for response in (y, y.round()):
        with pytest.raises(ValueError, match="'extra' gives the response away: it follows y "):
            regressor().fit(X.assign(extra=form(y)), response)


def test_so_is_the_log_of_the_average_claim(book, rng):
    X, y = book
    X = X.assign(n=rng.integers(1, 5, N), extra=np.log(y))
    with pytest.raises(ValueError, match="follows y over the exposure"):
        regressor(exposure="n").fit(X, y * X["n"])


@pytest.mark.parametrize("within", [[], ["year"]])
@pytest.mark.parametrize("family", ["gamma", "poisson"])
def test_the_row_numbers_of_a_table_sorted_by_the_response_are_refused(book, rng, within, family):
    X, y = book
    X = X.assign(y=y if family == "gamma" else rng.poisson(0.3, N)).sort_values([*within, "y"])
    X = X.assign(ref=7000 + 3 * np.arange(N)).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=r"'ref' gives.*sorted by y.*Drop it"):
        regressor(family).fit(X.drop(columns="y"), X["y"])


@pytest.mark.parametrize("dtype", [int, float])
def test_a_policy_number_that_never_repeats_is_no_feature(book, rng, dtype):
    X, y = book
    numbers = (y * rng.lognormal(0, 0.5, N)).argsort().argsort().astype(dtype)
    with pytest.warns(UserWarning, match="'IDpol' has another whole number.*is no feature"):
        model = regressor().fit(X.assign(IDpol=numbers), y)
    assert model.fit_summary_["identifiers"] == ["IDpol"]
    assert_array_equal(model.predict(X.assign(IDpol=N + numbers)), regressor().fit(X, y).predict(X))


def test_honest_columns_that_nearly_follow_the_response_stay(book, rng):
    X, _ = book
    insured = rng.choice(10**7, N, replace=False) + 10**5
    day, cover = 19_000.0 + np.arange(N), rng.integers(0, 4, N)
    for column, y in [
        (insured, insured * rng.lognormal(-5, 0.001, N)),
        (day, np.exp(day / 500 - 35) * rng.lognormal(0, 0.02, N)),
        (cover, 10.0**cover * rng.uniform(1, 2, N)),
    ]:
        predicted = regressor().fit(X.assign(extra=column), y).predict(X.assign(extra=column))
        assert np.corrcoef(predicted, y)[0, 1] > 0.8

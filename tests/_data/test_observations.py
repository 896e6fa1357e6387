import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest

from cgbm_lgb.datasets import FEATURES


@pytest.fixture
def X(_policies):
    """The portfolio, in place of this folder's table of amounts."""
    return _policies[[*FEATURES, "Exposure"]].copy()


@pytest.fixture
def y(_policies):
    return _policies["ClaimNb"].copy()


@pytest.fixture(autouse=True)
def _no_training(monkeypatch):
    """Every error here must come before the first tree."""
    monkeypatch.setattr(lgb.Booster, "update", lambda *_, **__: pytest.fail("a tree was grown"))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("column", ["Exposure", "o", "w", "y"])
def test_values_that_are_not_finite(quick, X, y, column, bad):
    X = X.assign(o=0.0, w=1.0, y=y.astype(float)).set_axis(X.index + 100)
    X.loc[[107, 300], column] = bad
    with pytest.raises(
        ValueError, match=f"{column}'? is NaN or infinite in 2 rows, first at index 107"
    ):
        quick(offset="o", weight="w").fit(X.drop(columns="y"), X["y"])


@pytest.mark.parametrize("column", ["Exposure", "w"])
def test_negative_values(quick, X, y, column):
    X["w"] = 1.0
    X.loc[5, column] = -0.5
    with pytest.raises(ValueError, match=f"'{column}' is negative in 1 row, first at index 5"):
        quick(weight="w").fit(X, y)


@pytest.mark.parametrize(
    ("family", "change", "message"),
    [
        ("gamma", 0, "must be positive.*number of claims as exposure"),
        ("negative_binomial", 0.5, "must be a whole number.*exposure=.*'poisson'"),
        ("poisson", -1, "must be 0 or more.*'normal'"),
    ],
)
def test_a_response_outside_the_support(quick, X, y, family, change, message):
    with pytest.raises(ValueError, match=message):
        quick(family).fit(X, y + change)


def test_a_claim_without_exposure(quick, X, y):
    X.loc[3, "Exposure"], y.loc[3] = 0.0, 1
    with pytest.raises(ValueError, match="'Exposure' is zero, in 1 row, first at index 3"):
        quick().fit(X, y)


@pytest.mark.parametrize(("family", "value"), [("poisson", 0), ("normal", 0.1), ("gamma", 7.3)])
def test_a_response_that_never_varies(quick, X, family, value):
    with pytest.raises(ValueError, match="cannot be estimated"):
        quick(family, exposure=None).fit(X, np.full(len(X), value))


def test_rows_in_another_order_than_x(quick, X, y):
    with pytest.raises(ValueError, match="y has the index of X in another order"):
        quick().fit(X, y[::-1])
    with pytest.raises(ValueError, match="sample_weight has the index of X in another order"):
        quick().fit(X, y, X["Exposure"][::-1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X, y: m.fit(X, y[1:]), "one value for each of the 6,000 rows"),
        (lambda m, X, y: m.fit(X, y.astype(str)), "y must hold numbers"),
        (lambda m, X, y: m.fit(X, y, 0 * y), "no row with both a weight and an exposure"),
        (lambda m, X, y: m.fit(X, y, X_val=X), "both X_val and y_val"),
        (lambda m, X, y: m.fit(X, y, X_val=X, y_val=y - 1), "y_val.* must be a whole number"),
        (lambda m, X, y: m.fit(X, y, X_val=X.iloc[:, 1:], y_val=y), "X_val.*no column 'Area'"),
        (lambda m, X, y: m.set_params(weight="VehAge").fit(X, y, y), "Use one of them"),
        (lambda m, X, y: m.set_params(offset={"sise": "VehAge"}).fit(X, y), "mean 'size'"),
        (lambda m, X, y: m.set_params(groups="g").fit(X.assign(g=pd.NA), y), "names no group"),
    ],
)
def test_bad_arguments(quick, X, y, call, message):
    with pytest.raises(ValueError, match=message):
        call(quick(), X, y)


def test_a_role_is_a_name_and_not_the_values(quick, X, y):
    with pytest.raises(TypeError, match="exposure must name a column of X, not be a Series"):
        quick(exposure=X["Exposure"]).fit(X, y)

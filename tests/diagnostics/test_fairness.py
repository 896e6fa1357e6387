import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import contingency
from sklearn.linear_model import PoissonRegressor

import cgbm_lgb as cg
from cgbm_lgb.diagnostics import fairness


@pytest.fixture(scope="module")
def book():
    """Men drive the fast cars. Premiums ignore gender, and make too much of age for women."""
    rng, n = np.random.default_rng(0), 20_000
    men = rng.random(n) < 0.4
    X = pd.DataFrame(
        {
            "Gender": np.where(men, "$m$", "_f"),
            "Fast": rng.random(n) < np.where(men, 0.6, 0.2),
            "Age": rng.integers(18, 40, n),
            "Postcode": rng.integers(3000, size=n).astype(str),
            "Exposure": rng.choice([0.0, 0.5, 1.0], n),
        }
    )
    age = (30 - X["Age"]) / 15
    premiums = X["Exposure"] * 0.3 * np.exp(age) * 1.5 ** X["Fast"]
    return X, premiums, rng.poisson(premiums * np.where(men, 1.2, np.exp(-age / 2)))


def test_the_table_by_group(book):
    X, premiums, y = book
    table = fairness(premiums, X, y, "Gender", exposure="Exposure")
    sums = X.assign(price=premiums, y=y).groupby("Gender")[["Exposure", "price", "y"]].sum()
    assert_allclose(table["price"], sums["price"] / sums["Exposure"])
    assert_allclose(table["relative_price"], table["price"] / premiums.sum() * X["Exposure"].sum())
    assert_allclose(table["ratio"], sums["y"] / sums["price"])
    assert_allclose(table["standard_error"], sums["y"] ** 0.5 / sums["price"], rtol=0.15)
    for group, truth in (("$m$", 1.0), ("_f", 0.56)):
        own = (X["Gender"] == group) & (X["Exposure"] > 0)
        units = X["Exposure"][own]
        glm = PoissonRegressor(alpha=0, tol=1e-9, solver="newton-cholesky")
        glm.fit(np.log(premiums[own] / units).to_frame(), y[own] / units, units)
        slope, error = table.loc[group, ["calibration_slope", "slope_standard_error"]]
        assert_allclose(slope, glm.coef_[0], rtol=1e-6)
        assert abs(slope - truth) < 3 * error < 0.2
    assert table["proxies"].str.fullmatch(r"Fast \([+-][\d.]+%\)").all()


def test_proxies_are_told_from_chance_and_priced(book):
    X, premiums, y = book
    X, premiums, y = X[whole := X["Exposure"] == 1], premiums[whole], y[whole]
    table = fairness(premiums, X, y, "Gender", "proxies")
    cramers_v = contingency.association(pd.crosstab(X["Fast"], X["Gender"]))
    assert_allclose(table.loc["Fast", "association"], cramers_v, rtol=0.002)
    assert not table.loc[["Age", "Postcode"], "association"].any()
    more = X.groupby("Gender")["Fast"].mean() - X["Fast"].mean()
    assert_allclose(table.loc["Fast", "price_effect"], 1.5**more - 1, atol=1e-6)
    assert_allclose(table.loc["Gender", "price_effect"], 0, atol=1e-6)
    loaded = fairness(premiums * (1 + (X["Gender"] == "_f")), X, y, "Gender", "proxies")
    assert_allclose(np.divide(*1 + loaded.loc["Gender", "price_effect"]), 0.5, atol=1e-6)


def test_the_groups_need_not_be_a_feature_and_may_be_several_columns(fitted, X, y):
    X["Sex"] = np.where(X["VehPower"] > 6, "m", None)
    table = fairness(fitted, pl.from_pandas(X), y.to_numpy(), ["Sex", "VehGas"])
    assert {"m, Diesel", "(missing), Regular"} < set(table.index)
    assert table["proxies"].str.startswith("VehPower").all()
    bands = fairness(fitted, X, y, X["Sex"].to_numpy(), "calibration")
    totals = (bands["expected"] * bands["exposure"]).groupby(level=0, sort=False).sum()
    assert_allclose(totals, np.bincount(X["Sex"].isna(), fitted.predict(X)))
    with pytest.raises(TypeError, match="Name the protected column"):
        fairness(fitted, X, y)


@pytest.mark.parametrize("show", ["groups", "calibration", "proxies"])
def test_the_plots_name_the_groups_as_text(book, show):
    X, premiums, y = book
    table = fairness(premiums, X, y, "Gender", show, exposure="Exposure")
    ax = cg.plots.fairness(table, Figure().subplots())
    texts = [*ax.get_xticklabels(), *ax.get_legend().get_texts()]
    assert {"$m$", "_f"} <= {text.get_text().strip() for text in texts if not text.get_parse_math()}

import numpy as np
import pandas as pd
import pytest

import cgbm_lgb as cg
from tests._fit.unshrunk.conftest import drifting_book


def ratios(model, X, y, by, weight=1):
    totals = pd.DataFrame({"y": y * weight, "p": model.predict(X) * weight}).groupby(X[by]).sum()
    return totals["y"] / totals["p"]


@pytest.mark.parametrize(
    "family", ["poisson", "negative_binomial", "gamma", "lognormal", "normal", "binomial"]
)
def test_every_level_of_every_control_balances(counts, book, family):
    X, y = book
    rng = np.random.default_rng(0)
    weight = rng.uniform(1, 3, len(X))
    y = np.minimum(y, 1) if family == "binomial" else y
    y = (y + 1) * rng.gamma(5, 200, len(X)) if family in ("gamma", "lognormal", "normal") else y
    model = counts(family, exposure=None, features=["risk"], controls=["year", "area"])
    model.fit(X, y, weight)
    for label in ("year", "area"):
        np.testing.assert_allclose(ratios(model, X, y, label, weight), 1, rtol=1e-8)
    assert model.balance_ratio_ == pytest.approx(1)
    assert model.fit_summary_["controls"] == {"year": 5, "area": 3}


def test_a_default_fit_balances_and_leaves_the_mix_to_the_features():
    X, y, _ = drifting_book(8000)
    model = cg.CGBMRegressor("poisson", exposure="exposure", controls=["year"], cv=2).fit(X, y)
    np.testing.assert_allclose(ratios(model, X, y, "year"), 1)
    growth = model.hold({"year": 2024}).predict(X) / model.hold({"year": 2020}).predict(X)
    np.testing.assert_allclose(growth, growth[0])
    # With the mix it would be 1.96.
    assert growth[0] == pytest.approx(1.05**4, abs=0.15)


def test_a_level_without_a_claim_has_a_price_and_the_others_balance(counts, book):
    X, y = book
    X = X.assign(area=X["area"].mask((y == 0) & (X.index < 30), "island"))
    with pytest.warns(UserWarning, match="'area' has no claim at 'island'"):
        model = counts(controls=["area", "year"]).fit(X, y)
    np.testing.assert_allclose(ratios(model, X, y, "area").drop("island"), 1, rtol=1e-8)
    assert 0.3 < model.predict(X[X["area"] == "island"]).sum() < 0.55


def test_an_unseen_level_gets_the_average_and_cannot_be_held(counts, book):
    X, y = book
    model = counts(controls="year").fit(X, y)
    with pytest.warns(UserWarning, match="not seen in training"):
        unseen = model.predict(X.assign(year=2030))
    shares = X.groupby("year")["exposure"].sum() / X["exposure"].sum()
    average = sum(share * model.predict(X.assign(year=year)) for year, share in shares.items())
    np.testing.assert_allclose(unseen, average)
    with pytest.raises(ValueError, match="has no level '2030'"):
        model.hold({"year": 2030})


def test_missing_values_are_a_level(counts, book):
    X, y = book
    X = X.assign(area=X["area"].mask(X["area"] == "west"))
    missing = X["area"].isna()
    model = counts(controls=["area"]).fit(X, y)
    assert model.predict(X[missing]).sum() == pytest.approx(y[missing].sum())


def test_a_control_exports_and_explains(counts, book):
    X, model = book[0], counts(controls=["year"]).fit(*book)
    rate = model.predict_params(X)["mean"]
    np.testing.assert_allclose(model.to_lightgbm().predict(model.lightgbm_frame(X)), rate)
    np.testing.assert_allclose(np.exp(model.contributions(X).sum(axis=1)), rate)


def test_an_init_models_control_takes_a_new_year(counts, book):
    X, y = book
    start = counts(controls=["year"]).fit(X[X["year"] < 2024], y[X["year"] < 2024])
    model = counts(controls=["year"]).fit(X, y, init_model=start)
    np.testing.assert_allclose(ratios(model, X, y, "year"), 1)


def test_a_family_with_two_scales_is_refused(counts, book):
    X, amounts = book[0], np.random.default_rng(0).lognormal(7, 1, 3000)
    with pytest.raises(ValueError, match="only one of the scales of 'spliced'"):
        counts("spliced", exposure=None, controls=["year"]).fit(X, amounts)


def test_too_many_levels_are_refused(counts, book):
    with pytest.raises(ValueError, match="300 levels, and at most 200"):
        counts(controls=["agent"]).fit(book[0].assign(agent=np.arange(3000) % 300), book[1])


def test_as_the_trend_too_the_years_balance_and_the_line_prices_the_future(counts, book, trended):
    X, y = book
    model = counts(trend="year", controls=["year"]).fit(X, y)
    np.testing.assert_allclose(ratios(model, X, y, "year"), 1)
    assert model.trend_["rate"] == pytest.approx(trended.trend_["rate"], abs=0.002)
    later = X.assign(year=2026)
    assert model.predict(later).sum() == pytest.approx(trended.predict(later).sum(), rel=0.01)


def test_years_that_scatter_widen_the_error_of_the_line(counts):
    X, _, rate = drifting_book(3000)
    bad_year = np.where(X["year"] == 2022, 2, 1)
    y = np.random.default_rng(0).poisson(rate * X["exposure"] * bad_year)
    alone, both = (counts(trend="year", controls=c).fit(X, y).trend_ for c in (None, ["year"]))
    assert both["standard_error"] > 4 * alone["standard_error"]


def test_daily_dates_balance_by_calendar_year(counts, book):
    X, y = book
    days = pd.to_timedelta(np.random.default_rng(0).integers(365, size=len(X)), "D")
    dated = X.assign(date=pd.to_datetime(X["year"].astype(str)) + days)
    model = counts(trend="date", controls=["date"], features=["risk"]).fit(dated, y)
    np.testing.assert_allclose(ratios(model, dated, y, "year"), 1)
    assert model.fit_summary_["controls"] == {"date": 5}

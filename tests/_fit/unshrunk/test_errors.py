import numpy as np
import pytest

import cgbm_lgb as cg


def log_error(model, X):
    errors = model.errors(X)
    return np.sqrt(errors.variance()) / errors.values


@pytest.fixture(scope="module")
def line(counts, book):
    return counts(trend="year", features=[]).fit(*book)


def test_the_band_is_that_of_a_regression_line(line, book):
    (X, y), years = book, np.array([2020, 2022, 2024, 2030])
    design, means = np.vander(X["year"] - 2022, 2), line.predict(X)
    inverse = np.linalg.inv(design.T * means @ design)
    covariance = inverse @ (design.T * (y.to_numpy() - means) ** 2 @ design) @ inverse
    at = np.vander(years - 2022, 2)
    expected = np.sqrt(np.einsum("ij,jk,ik->i", at, covariance, at))
    np.testing.assert_allclose(log_error(line, X.head(4).assign(year=years)), expected, rtol=0.07)


def test_a_held_date_has_the_band_of_that_date(trended, book):
    X = book[0].head(20)
    held = log_error(trended.hold({"year": 2030}), X.drop(columns="year"))
    np.testing.assert_allclose(held, log_error(trended, X.assign(year=2030)))
    assert (held > 3 * log_error(trended, X.assign(year=2022))).all()


@pytest.mark.slow
def test_a_frequency_and_a_severity_widen_the_portfolio_with_the_horizon(counts, book):
    X, y = book
    amounts = np.random.default_rng(0).gamma(2 * y, 500 * 1.1 ** (X["year"] - 2022))
    parts = counts(trend="year"), counts("gamma", exposure=None, trend="year")
    model = cg.FrequencySeverity(*parts).fit(X, np.column_stack([y, amounts]))
    rate, error = model.severity_.trend_
    assert abs(rate - 0.1) < 2.5 * error < 0.05
    near, far = (model.hold({"year": year}).portfolio(X) for year in (2024, 2030))
    growth = ((1 + rate) * (1 + model.frequency_.trend_["rate"])) ** 6
    assert far.mean() == pytest.approx(growth * near.mean(), rel=1e-3)
    assert far.ppf(0.995) / far.mean() - 1 > 2 * (near.ppf(0.995) / near.mean() - 1)


def test_a_selected_rate_keeps_the_error_unless_one_is_given(trended, book):
    X, rate = book[0].head(20), trended.trend_["rate"]
    later = X.assign(year=2030)
    np.testing.assert_allclose(
        log_error(trended.select_trend(rate), later), log_error(trended, later)
    )
    sure = trended.select_trend(0.1, standard_error=0)
    np.testing.assert_allclose(log_error(sure, later), log_error(trended, X.assign(year=2024)))


def test_after_a_recalibration_the_error_grows_from_the_new_rows(line, book, tmp_path):
    X, y = book[0].assign(year=2030), book[1]
    cg.pricing.recalibrate(line, X, y).save(tmp_path / "model")
    moved = cg.load(tmp_path / "model")
    level = np.sqrt(np.sum((y - moved.predict(X)) ** 2)) / y.sum()
    np.testing.assert_allclose(log_error(moved, X), level, rtol=1e-3)
    assert (log_error(moved, X.assign(year=2022)) > 3 * level).all()


@pytest.mark.parametrize("trend", [None, "year"])
def test_a_held_level_is_as_sure_as_its_own_claims(counts, book, trend, tmp_path):
    X = book[0]
    y = np.random.default_rng(0).poisson(0.5 * X["exposure"])
    counts(trend=trend, controls=["year"], features=[]).fit(X, y).save(tmp_path / "model")
    model = cg.load(tmp_path / "model")
    expected = y[X["year"] == 2024].sum() ** -0.5
    np.testing.assert_allclose(log_error(model.hold({"year": 2024}), X), expected, rtol=0.05)
    rates = [
        y[X["year"] == k].sum() / X["exposure"][X["year"] == k].sum() for k in range(2020, 2025)
    ]
    relativities = np.divide(rates, y.sum() / X["exposure"].sum())
    np.testing.assert_allclose(model.relativities("year")["relativity"], relativities, rtol=1e-5)


def test_a_later_year_may_depart_from_the_line_as_the_earlier_did(counts, book):
    X = book[0]
    departures = np.array([0.3, -0.3, 0, -0.3, 0.3])[X["year"] - 2020]
    y = np.random.default_rng(0).poisson(5 * np.exp(departures) * X["exposure"])
    model = counts(trend="year", controls=["year"], features=[]).fit(X, y)
    # In the middle of the years, the slope adds nothing.
    assert 0.2 < log_error(model, X.head(1).assign(year=2022.5))[0] < 0.4

"""Parameter risk and common shocks in a portfolio, against closed forms and simulation."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import cgbm_lgb as cg

FIXTURES = Path(__file__).parents[1] / "_model" / "fixtures"


def simulate(rng, n_rows, rates=0.2, sizes=1000.0):
    X = pd.DataFrame({"x": rng.integers(0, 2, n_rows), "exposure": 1.0})
    counts = rng.poisson(rates, n_rows)
    return X, np.column_stack([counts, rng.gamma(counts, sizes)])


def flat(severity="gamma", **arguments):
    constant = {"n_estimators": 0, "features": ["x"]}
    counts = cg.CGBMRegressor("poisson", exposure="exposure", **constant)
    return cg.FrequencySeverity(counts, cg.CGBMRegressor(severity, **constant), **arguments)


@pytest.fixture(scope="module")
def book():
    X, y = simulate(np.random.default_rng(0), 5000)
    return flat().fit(X, y), X, y


@pytest.mark.parametrize("times", [0.1, 1, 5])
def test_the_error_of_the_fit_grows_with_the_square_of_the_book(book, times):
    model, X, _ = book
    table = model.portfolio(X.assign(exposure=times)).summary().loc["total"]
    assert table["parameter_variance"] / table["process_variance"] == pytest.approx(times, rel=0.06)
    assert table["std"] ** 2 == pytest.approx(
        table["parameter_variance"] + table["process_variance"]
    )
    known = model.portfolio(X.assign(exposure=times), parameter_risk=False)
    assert (table["mean"], table["process_variance"]) == (known.mean()[0], known.var()[0])


@pytest.mark.parametrize("exposure", [0.001, 0.05, 5])
def test_a_total_times_its_factor_equals_the_integral_over_gamma_mixtures(book, exposure):
    model, X, _ = book
    rows = X.assign(exposure=exposure)
    total = model.portfolio(rows, parameter_risk=False, shock={"severity": 0.2})
    rate, mean, dispersion = model.predict_params(rows).iloc[0]
    claims, sigma = rate * exposure * len(X), np.sqrt(np.log1p(0.2**2))
    counts = np.arange(1, int(claims + 10 * np.sqrt(claims) + 20))
    chances, z = stats.poisson.pmf(counts, claims), np.linspace(-7, 7, 281)
    scales = mean * dispersion * np.exp(sigma * z - sigma**2 / 2)[:, None]

    def averaged(values):
        return integrate.trapezoid(stats.norm.pdf(z) * (values @ chances), z)

    (at_risk,) = total.ppf(0.995)
    tail = stats.gamma.sf(at_risk, counts / dispersion, scale=scales)
    assert averaged(tail) == pytest.approx(0.005, rel=1e-3)
    above = stats.gamma.sf(at_risk, counts / dispersion + 1, scale=scales)
    excess = averaged(above * scales * counts / dispersion - at_risk * tail)
    assert total.stop_loss(at_risk)[0] == pytest.approx(excess, rel=2e-3)


def test_samples_and_the_crps_follow_the_wider_distribution(book):
    model, X, _ = book
    total = model.portfolio(X[:200], shock={"frequency": 0.2})
    draws = total.sample(20_000, random_state=0).ravel()
    assert draws.std() == pytest.approx(total.std()[0], rel=0.03)
    y = 1.2 * total.mean()[0]
    crps = np.abs(draws - y).mean() - np.abs(draws - np.roll(draws, 1)).mean() / 2
    assert total.crps([y])[0] == pytest.approx(crps, rel=0.03)


def test_a_shock_to_the_frequency_is_close_to_negative_binomial_claims(book):
    model, X, _ = book
    total = model.portfolio(X[:500], parameter_risk=False, shock={"frequency": 0.1})
    rate, mean, dispersion = model.predict_params(X).iloc[0]
    counts = cg.distributions.NegativeBinomial().distribution(mean=500 * rate, size=100)
    exact = cg.pricing.Compound(
        counts, cg.distributions.Gamma().distribution(mean=mean, dispersion=dispersion)
    )
    assert total.std() == pytest.approx(exact.std(), rel=0.005)
    assert 1 < total.ppf(0.995) / exact.ppf(0.995) < 1.02


def test_inflation_does_more_above_a_deductible_and_less_below_a_limit(book):
    model, X, _ = book

    def share(**terms):
        table = model.portfolio(
            X, parameter_risk=False, shock={"severity": 0.05}, **terms
        ).summary()
        return (np.sqrt(table["shock_variance"]) / table["mean"]).item() / 0.05

    # For exponential claims with mean m, the excess over d is m exp(-d / m).
    assert share() == pytest.approx(1, rel=0.01)
    assert share(deductible=1000) == pytest.approx(2, rel=0.06)
    assert share(limit=1000) == pytest.approx(1 - 1 / (np.e - 1), rel=0.06)


def test_each_segment_has_its_own_risk_and_one_without_exposure_has_none(book):
    model, X, _ = book
    rows = X.assign(exposure=X["x"] * 2.0)
    table = model.portfolio(rows, by="x").summary([0.9])
    assert not table.loc[0].drop("policies").any()
    assert_allclose(table.loc[1], model.portfolio(rows[X["x"] == 1]).summary([0.9]).iloc[0])
    assert model.portfolio(rows, by="x")[1].summary([0.9]).equals(table.iloc[1:])


def test_a_load_for_large_claims_brings_its_own_error():
    rng = np.random.default_rng(1)
    X, amounts = (
        pd.DataFrame({"x": np.arange(2000) % 2, "exposure": 1.0}),
        rng.lognormal(7, 1.5, 2000),
    )
    model = flat(cap=5000).fit(X, np.column_stack([np.ones(2000), amounts]))
    error = model.severity_.segment_totals(X)["standard_error"].item()
    assert error == pytest.approx(amounts.std() * np.sqrt(2000), rel=0.01)


def test_a_recalibrated_model_is_as_sure_as_the_new_rows(book):
    model, X, y = book
    table = cg.pricing.recalibrate(model, X[:1000], y[:1000]).portfolio(X).summary().iloc[0]
    assert table["parameter_variance"] / table["process_variance"] == pytest.approx(5, rel=0.2)


def test_claims_without_a_mean_still_get_a_higher_var():
    X = pd.DataFrame({"x": np.arange(300) % 2, "exposure": 1.0})
    amounts = stats.genpareto.rvs(1.3, scale=1000, size=300, random_state=2)
    with pytest.warns(UserWarning, match="mean"):
        model = flat("generalized_pareto", balance=False).fit(
            X, np.ones(300), claims=pd.Series(amounts)
        )
    known, whole = (
        model.portfolio(X, parameter_risk=risk).ppf([[0.9], [0.995]]) for risk in (False, True)
    )
    assert ((known < whole) & (whole < 2 * known)).all()


def test_the_errors_of_perils_add_up(book):
    _, X, y = book
    other = simulate(np.random.default_rng(3), len(X), 0.05, 5000.0)[1]
    model = cg.Perils({"a": flat(), "b": flat()}).fit(X, {"a": y, "b": other})
    each = [model[name].segment_totals(X)["standard_error"].item() ** 2 for name in "ab"]
    assert model.segment_totals(X)["standard_error"].item() ** 2 == pytest.approx(sum(each))
    table = model.portfolio(X).summary()
    assert table["parameter_variance"].item() == pytest.approx(sum(each), rel=0.005)
    whole = model.partial_dependence(X[:5], "x", "b__severity__mean", level=0.9)
    assert_allclose(whole, model["b"].severity_.partial_dependence(X[:5], "x", level=0.9))


def test_a_file_of_format_1_has_the_error_of_its_level_and_says_what_is_missing():
    model = cg.load(FIXTURES / "format-1-frequency-severity.cgbm")
    X = pd.read_csv(FIXTURES / "format-1-frequency-severity.csv")
    table = model.portfolio(pd.concat([X] * 100)).summary()
    assert "leaves out all but the error of the overall level" in repr(table)
    share = table["parameter_variance"].item() / table["mean"].item() ** 2
    assert 1 < share * model.severity_.model_.n_rows < 4


@pytest.mark.parametrize(
    ("shock", "message"),
    [(0.05, "must be a dict"), ({"frequncy": 0.1}, "Did you mean"), ({"severity": 5}, "for 5%")],
)
def test_a_shock_is_checked(book, shock, message):
    with pytest.raises((TypeError, ValueError), match=message):
        book[0].portfolio(book[1], shock=shock)


@pytest.mark.parametrize("controls", [None, ["year"]])
def test_the_shock_is_the_spread_of_the_years_factors(controls):
    rng = np.random.default_rng(4)
    year, factors = np.repeat(np.arange(30), 200), rng.lognormal(0, [[0.15], [0.08]], (2, 30))
    X, y = simulate(rng, len(year), 5 * factors[0, year], 1000 * factors[1, year])
    model = flat().set_params(frequency__controls=controls).fit(X := X.assign(year=year), y)
    shock = cg.diagnostics.common_shock(model, X, y, year="year")
    assert_allclose(shock[:2], np.log(factors).std(axis=1, ddof=1), rtol=0.15)
    assert shock["leverage"] == pytest.approx(1 if controls else 1 / 30)
    table = model.portfolio(X, shock=shock).summary().iloc[0]
    assert table["shock_variance"] / table["mean"] ** 2 == pytest.approx(
        shock[:2] @ shock[:2], rel=0.05
    )


def test_independent_years_and_a_trend_give_almost_no_shock():
    year = np.repeat(np.arange(2015, 2025), 500)
    X, y = simulate(np.random.default_rng(5), len(year), 2 * 1.1 ** (year - 2015))
    model = flat().set_params(frequency__trend="year").fit(X := X.assign(year=year), y)
    assert (cg.diagnostics.common_shock(model, X, y, year="year")[:2] < 0.02).all()
    with pytest.raises(ValueError, match="at least 3 of those beside a trend"):
        cg.diagnostics.common_shock(model, X[:1000], y[:1000], year="year")

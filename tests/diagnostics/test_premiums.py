"""Tariffs and plain premiums in the place of a model."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import mean_gamma_deviance, mean_poisson_deviance, mean_tweedie_deviance

import cgbm_lgb as cg
from cgbm_lgb import diagnostics
from cgbm_lgb.distributions import Poisson, Tweedie
from cgbm_lgb.tariff import Tariff
from cgbm_lgb.tariff._axes import Bands, Groups
from cgbm_lgb.tariff._table import RatingTable

MALUS = RatingTable([Bands("BonusMalus", [50, 80])], [0.7, 1.2, 2.0, 1.0])
FUEL = RatingTable([Groups("VehGas", [["Diesel"], ["Regular"]])], [1.1, 0.9, 1.0])
TARIFF = Tariff(0.2, [MALUS, FUEL], exposure="Exposure")
OF_THE_MEAN = {
    "concentration_curve": {},
    "actual_vs_expected": {"by": "Region"},
    "lift": {},
    "reliability": {},
}


@pytest.mark.parametrize("name", OF_THE_MEAN)
def test_premiums_of_counts_are_checked_as_their_poisson(name, X, y):
    premiums = TARIFF.predict(X)
    poisson = Poisson().distribution(mean=premiums / X["Exposure"], exposure=X["Exposure"])
    check, arguments = getattr(diagnostics, name), OF_THE_MEAN[name]
    expected = check(poisson, X, y, **arguments)
    for model, exposure in (
        (TARIFF, None),
        (premiums, "Exposure"),
        (pd.Series(premiums), X["Exposure"]),
        (premiums.tolist(), X["Exposure"].to_numpy()),
    ):
        table = check(model, X, y, exposure=exposure, **arguments)
        pd.testing.assert_frame_equal(table, expected)
    assert getattr(cg.plots, name)(table, Figure().subplots()).lines


def test_premiums_beside_a_model_take_its_exposure(fitted, X, y):
    premiums, units = TARIFF.predict(X), X["Exposure"]
    for current in (TARIFF, premiums):
        table = diagnostics.compare_models({"current": current, "new": fitted}, X, y)
        deviances = [
            mean_poisson_deviance(y / units, own / units, sample_weight=units)
            for own in (premiums, fitted.predict(X))
        ]
        assert_allclose(table["deviance"], deviances)
        assert_allclose(table.loc["new", "deviance_difference"], deviances[1] - deviances[0])
        assert_allclose(table["log_likelihood"], [np.nan, fitted.score(X, y)])
        lift = diagnostics.double_lift(current, X, y, fitted)
        totals = lift[["expected", "baseline"]].T @ lift["exposure"]
        assert_allclose(totals, [premiums.sum(), fitted.predict(X).sum()])


def test_the_deviance_follows_from_the_kind_of_response():
    rng = np.random.default_rng(0)
    premiums = rng.uniform(50, 150, 500)
    amounts = rng.gamma(2, premiums / 2).round()
    for y, deviance in (
        (rng.poisson(premiums), mean_poisson_deviance),
        (amounts, mean_gamma_deviance),
        (amounts * rng.poisson(1, 500), lambda *a: mean_tweedie_deviance(*a, power=1.5)),
        (amounts - 100, lambda y, mean: np.mean((y - mean) ** 2)),
    ):
        table = diagnostics.compare_models({"current": premiums}, y=y)
        assert_allclose(table["deviance"], deviance(y, premiums))
    assert diagnostics.gini(premiums, np.c_[amounts > 0, amounts]) == diagnostics.gini(
        premiums, None, amounts
    )


def test_the_bands_of_true_premiums_of_amounts_cover():
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.2, 1, 40_000)
    truth = Tweedie(1.4).distribution(
        mean=rng.uniform(50, 300, 40_000), dispersion=40, exposure=exposure
    )
    y, by = truth.sample(1, rng)[0], np.arange(40_000) % 200
    table = diagnostics.actual_vs_expected(truth.mean(), y, by=by, bins=200, exposure=exposure)
    assert 0.93 < table["expected"].between(table["lower"], table["upper"]).mean() < 0.99


def test_what_a_tariff_has_missed_is_found(X):
    rng, premiums = np.random.default_rng(0), TARIFF.predict(X)
    assert diagnostics.findings(TARIFF, X, rng.poisson(premiums)).empty
    found = diagnostics.findings(TARIFF, X, rng.poisson(premiums * (1 + (X["Region"] == "West"))))
    assert "for Region = West" in " ".join(found["message"])
    both = (X["BonusMalus"] > 50) & (X["VehGas"] == "Diesel")
    (pair,) = diagnostics.interactions(
        TARIFF, X, rng.poisson(premiums * (1 + 2 * both))
    ).itertuples()
    assert (pair.strength, pair.missed > 0.1) == (0, True)
    table = diagnostics.two_way(TARIFF, X, ("BonusMalus", "VehGas"))["relativity"].unstack()
    assert_allclose(table["Diesel"] / table["Regular"], 1.1 / 0.9)


def test_dislocation_is_rebased_to_the_current_total(fitted, X):
    current = 500 * TARIFF.predict(X)
    table = diagnostics.premium_change(fitted, X, current, "Region", rebase=True)
    factor = current.sum() / fitted.predict(X).sum()
    scaled = diagnostics.premium_change(
        factor * fitted.predict(X), X, current, "Region", exposure="Exposure"
    )
    pd.testing.assert_frame_equal(table, scaled)
    assert_allclose(table.attrs["rebased_by"], factor)
    same = diagnostics.premium_change(current, X, TARIFF, rebase=True)
    assert same.index.tolist() == ["-5% to +5%"]
    assert_allclose(same[["exposure", "change"]], [[X["Exposure"].sum(), 0]], atol=1e-12)


def test_what_premiums_cannot_show_is_refused(fitted, X, y):
    for name in ("pit_histogram", "quantile_residuals", "coverage", "rootogram", "limited_means"):
        with pytest.raises(ValueError, match="A tariff gives only each row's expected value"):
            getattr(diagnostics, name)(TARIFF, X, y)
    premiums = TARIFF.predict(X)
    for call, error, message in (
        (lambda: diagnostics.gini(premiums, X, y, "variance"), ValueError, "whole distribution"),
        (lambda: diagnostics.gini(TARIFF, X, y, exposure="Exposure"), ValueError, "its own"),
        (lambda: diagnostics.gini(fitted, X, y, exposure="Exposure"), ValueError, "its own"),
        (lambda: diagnostics.gini(premiums[:9], X, y), ValueError, "each of the 6,000 rows"),
        (lambda: diagnostics.gini("Premium", X, y), TypeError, "pass the column itself"),
        (lambda: diagnostics.gini(TARIFF, X, claims=X), TypeError, "is for a FrequencySeverity"),
        (lambda: diagnostics.double_lift(TARIFF, X, y), TypeError, "baseline must be"),
        (lambda: diagnostics.two_way(premiums, X), TypeError, "fitted model or a Tariff"),
    ):
        with pytest.raises(error, match=message):
            call()

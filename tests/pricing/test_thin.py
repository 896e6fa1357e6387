"""Perils with few claims, and trends, under the default settings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import cgbm_lgb as cg

FEATURES = ["DrivAge", "VehPower", "Postcode"]


@pytest.fixture(scope="module")
def book():
    return cg.datasets.simulate_book(2000, [2021, 2023, 2025])


def default(features=FEATURES, **arguments):
    counts = cg.CGBMRegressor("poisson", exposure="Exposure", features=features, **arguments)
    return cg.FrequencySeverity(counts, cg.CGBMRegressor("gamma", features=features, **arguments))


@pytest.mark.parametrize("amounts", [[900.0], [900.0, 901.0], [100.0, 200, 400, 800, 6000]])
def test_a_handful_of_claims_gives_one_rate(book, amounts):
    X, claims = book.policies, pd.Series(amounts, 7 * np.arange(1, len(amounts) + 1))
    model = default().fit(X, claims=claims)
    assert_allclose(model.predict(X), sum(amounts) * X["Exposure"] / X["Exposure"].sum())
    dispersion = model.predict_params(X)["severity__dispersion"]
    assert (dispersion == 1).all() if len(amounts) < 5 else dispersion.between(1, 2).all()
    assert "fewer than 50 claims" in model.fit_summary_["frequency"]["few_claims"]
    assert model.frequency_.n_estimators is model.severity_.per_parameter is None
    doubled = cg.pricing.recalibrate(model, X, claims=2 * claims)
    assert_allclose(doubled.predict(X), 2 * model.predict(X))


@pytest.mark.slow
@pytest.mark.parametrize("slope", [0.0, 0.5])
def test_a_hundred_amounts_show_only_a_strong_effect(book, slope):
    X, rng = book.policies, np.random.default_rng(0)
    truth = 1000 * np.exp(slope * (X["VehPower"] - 7))
    claims = truth.sample(100, random_state=0) * rng.exponential(size=100)
    model = default().set_params(frequency__n_estimators=0).fit(X, claims=claims)
    found = model.predict_params(X)
    assert found["severity__dispersion"].nunique() == 1
    assert (found["severity__mean"].nunique() > 1) == (slope > 0)
    assert np.log(found["severity__mean"] / truth).std() < 0.35


def test_a_stated_number_of_rounds_is_kept(book):
    X, claims = book.policies, pd.Series(np.arange(1.0, 41), 7 * np.arange(40))
    model = default(["DrivAge"], num_iterations=3, early_stopping_rounds=None).fit(X, claims=claims)
    assert model.n_trees_["frequency__mean"] == 3


@pytest.fixture(scope="module")
def trended(book):
    """Two perils with a trend of their own, and one with three claims, all in the last year."""
    X, claims = book
    rare = claims.query("Peril == 'Liability' and LossDate >= '2025' and Amount > 0")
    rare = rare.drop_duplicates("ClaimID")[:3]
    claims = pd.concat([claims.query("Peril in ['Damage', 'Glass']"), rare])
    perils = dict.fromkeys(["Damage", "Glass"], default(None, trend="Year", n_estimators=0))
    perils = {"Liability": default(None, trend="Year", controls=["Year"]), **perils}
    layout = {"date": "LossDate", "period": "Year", "claim_id": "ClaimID", "peril": "Peril"}
    X = X[["PolicyID", "Year", "Exposure", "DrivAge"]]
    return cg.Perils(perils, key="PolicyID", **layout).fit(X, claims=claims), X, claims


def test_a_thin_peril_borrows_the_trend_of_the_others(trended, tmp_path):
    model, X, claims = trended
    for _, own in model.trend_.groupby(level="part"):
        borrowed, *others = own["rate"]
        assert min(others) < borrowed < max(others)
        assert own["borrowed"].tolist() == [True, False, False]
        assert 0.01 < own["standard_error"].iloc[0] < 0.2
    rare = model["Liability"]
    growth = (1 + rare.trend_["rate"]).prod() ** 2
    assert_allclose(rare.predict(X.assign(Year=X["Year"] + 2)), growth * rare.predict(X))
    assert rare.predict(X).sum() == pytest.approx(claims["Amount"][-3:].sum())
    assert clone(rare).frequency.trend == "Year"
    model.save(tmp_path / "model")
    loaded = cg.load(tmp_path / "model").hold({"Year": 2027})
    assert_array_equal(loaded.predict(X.drop(columns="Year")), model.predict(X.assign(Year=2027)))
    # Three claims leave the frequency and the severity each in doubt by at least 1 / sqrt(3).
    lower, upper = rare.predict_confidence(X.assign(Year=2023), 0.6827)
    assert 1 <= np.log(upper / lower).mean() / 2 / np.sqrt(2 / 3) < 1.3


def test_selected_rates_replace_the_trends_from_the_end_of_the_data(trended):
    model, X, _ = trended
    selected = model.select_trend(frequency=0.0, severity={"Glass": 0.1})
    assert_allclose(selected.predict(X), model.predict(X))
    assert selected.trend_["borrowed"]["Liability"].tolist() == [False, True]
    change = selected.predict_perils(X.assign(Year=2027)) / model.predict_perils(
        X.assign(Year=2025)
    )
    assert_allclose(change["Glass"], 1.1**2)
    assert_allclose(change["Damage"], (1 + model.trend_["rate"]["Damage", "severity"]) ** 2)
    assert selected.trend_["rate"]["Glass"].tolist() == pytest.approx([0, 0.1])
    with pytest.raises(ValueError, match="In the peril 'Liability': In the severity: rate must"):
        model.select_trend(severity=4)


def test_one_part_s_trend_is_no_feature_of_the_other(book):
    X = book.policies[["PolicyID", "Start", "Exposure", "DrivAge", "Year"]]
    model = default(None, n_estimators=0).set_params(severity__trend="Start", key="PolicyID")
    model.set_params(amount="Amount", date="LossDate", period="Year", claim_id="ClaimID")
    model.fit(X, claims=book.claims)
    assert model.frequency_.importance().index.tolist() == ["DrivAge"]
    assert model.trend_.index.tolist() == ["severity"]
    assert model.predict(X).sum() == pytest.approx(book.claims["Amount"].sum())
    with pytest.raises(ValueError, match="'LossDate' must be a column of X"):
        model.set_params(severity__trend="LossDate").fit(X, claims=book.claims)


@pytest.mark.parametrize(("before", "after", "is_own"), [(6, 38, True), (15, 22, False)])
def test_a_thin_peril_keeps_a_clearly_different_trend_for_the_training_years(
    before, after, is_own, recwarn
):
    rng, X = np.random.default_rng(0), pd.DataFrame({"Year": np.repeat([2024, 2025], 500)})
    X = X.assign(Exposure=1.0, DrivAge=rng.integers(18, 80, 1000))
    fire = np.r_[:before, 500 : 500 + after]
    counts = {"Damage": rng.poisson(0.5, 1000), "Fire": np.bincount(fire, minlength=1000)}
    y = {name: np.c_[own, rng.gamma(2 * own, 500)] for name, own in counts.items()}
    perils = {"Damage": default(["DrivAge"], trend="Year", n_estimators=0)}
    model = cg.Perils(perils | {"Fire": default(["DrivAge"], trend="Year")}).fit(X, y)
    trend = model.trend_
    assert trend["borrowed"]["Fire"].all()
    others = trend["rate"]["Damage", "frequency"]
    rates = [model["Fire"].frequency_.predict(X.assign(Year=y)).sum() for y in (2024, 2025, 2026)]
    assert rates[1] / rates[0] == pytest.approx(after / before if is_own else 1 + others, rel=1e-4)
    assert rates[2] / rates[1] == pytest.approx(1 + others, rel=1e-4)
    assert any("only for the training years" in str(own.message) for own in recwarn) == is_own
    assert model["Fire"].predict(X).sum() == pytest.approx(y["Fire"][:, 1].sum())


@pytest.mark.parametrize("as_totals", [False, True])
def test_a_fixed_benefit_is_priced_at_its_amount(book, as_totals, tmp_path):
    X, counts = book.policies[:600], np.arange(600) % 3
    claims = pd.Series(250.1, X.index.repeat(counts))
    given = {"y": np.c_[counts, 250.1 * counts]} if as_totals else {"claims": claims}
    model = default(["DrivAge"]).set_params(frequency__n_estimators=0).fit(X, **given)
    model.save(tmp_path / "model")
    again = clone(model).fit(X, **given, init_model=model)
    for own in (model, again, cg.pricing.recalibrate(cg.load(tmp_path / "model"), X, **given)):
        assert_allclose(own.predict(X), 250.1 * 600 * X["Exposure"] / X["Exposure"].sum())
        assert_allclose(own.severity_.predict_params(X), [[250.1, 1e-4]] * 600)
    assert "fixed benefit" in model.fit_summary_["severity"]["few_claims"]
    with pytest.raises(ValueError, match="For a fixed benefit, use 'gamma'"):
        model.set_params(severity__distribution="inverse_gaussian").fit(X, **given)


def test_only_nil_claims_are_named_as_the_cause(book):
    with pytest.raises(ValueError, match=r"no claim with a cost: .* each of the 3 claims"):
        default().fit(book.policies, claims=pd.Series(0.0, [7, 14, 21]))

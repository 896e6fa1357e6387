"""Under a cap, the large-loss load lies above the cap."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate

import cgbm_lgb as cg

CAP = 15_000


def book(seed, inflation=1.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"power": rng.integers(0, 4, 12_000)})
    counts = rng.poisson(0.5, len(X))
    power = X["power"].repeat(counts)
    return X, counts, inflation * np.exp(0.15 * power) * rng.lognormal(7, 1.5, len(power))


def estimator(severity="gamma", **arguments):
    few = {"n_estimators": 20, "early_stopping_rounds": None}
    parts = cg.CGBMRegressor("poisson", **few), cg.CGBMRegressor(severity, **few)
    return cg.FrequencySeverity(*parts, **{"cap": CAP} | arguments)


@pytest.fixture(scope="module", params=["gamma", "lognormal"])
def capped(request):
    X, counts, claims = book(0)
    return estimator(request.param).fit(X, counts, claims=claims), X, claims


def test_premiums_add_up_to_the_claims_at_the_cap_and_without_a_limit(capped):
    model, X, claims = capped
    assert model.predict(X).sum() == pytest.approx(claims.sum())
    assert model.predict(X, limit=CAP).sum() == pytest.approx(claims.clip(upper=CAP).sum())
    assert model.predict(X, deductible=CAP).sum() == pytest.approx((claims - CAP).clip(0).sum())
    assert_allclose(model.predict(X), model.frequency_.predict(X) * model.severity_.predict(X))
    assert_allclose(model.predict(X), model.predict(X, limit=CAP) * (1 + model.large_loss_load_))


def test_the_tables_follow_the_claims_below_and_above_the_cap(capped):
    model, X, claims = capped
    limits = [5000, 10_000, CAP, 20_000, 30_000, 60_000, 150_000]
    limited = np.array([claims.clip(upper=limit).sum() for limit in limits])
    premiums = model.increased_limit_factors(X, limits)["premium"].to_numpy()
    assert_allclose(premiums[:2], limited[:2], rtol=0.07)
    assert_allclose(premiums[2:], limited[2:], rtol=0.015)
    credits = model.deductible_credits(X, [CAP])
    assert credits["claims_removed"].item() == pytest.approx((claims <= CAP).mean(), abs=0.005)


def test_a_claim_has_one_distribution_by_every_method(capped):
    model, X, _ = capped
    claim = model.predict_dist(X[:1]).amounts
    x = np.append(0, np.geomspace(1e-3, 1e8, 40_000))
    sf = claim.sf(x[:, None])[:, 0]
    assert_allclose(claim.cdf(x[:, None])[:, 0], 1 - sf, atol=1e-12)
    limited = integrate.cumulative_trapezoid(sf, x)
    assert_allclose(claim.limited_mean(x[1:, None])[:, 0], limited, rtol=1e-4)
    assert claim.mean() == pytest.approx(limited[-1], rel=1e-5)
    assert claim.var() == pytest.approx(np.trapezoid(2 * x * sf, x) - limited[-1] ** 2, rel=1e-4)
    assert claim.crps(0) == pytest.approx(np.trapezoid(sf**2, x), rel=1e-4)
    at = np.array([[100.0], [9000], [16_000], [200_000]])
    assert_allclose(claim.ppf(claim.cdf(at)), at, rtol=1e-6)
    slope = (claim.sf(at - 0.01) - claim.sf(at + 0.01)) / 0.02
    assert_allclose(np.exp(claim.logpdf(at)), slope, rtol=1e-5)


@pytest.mark.parametrize("terms", [{}, {"limit": CAP}, {"deductible": 500, "limit": 50_000}])
def test_totals_agree_with_a_simulation(capped, terms):
    model, X, _ = capped
    policies = model.predict_dist(X[:10], **terms)
    draws = policies.sample(10_000, random_state=0)
    for x in (3000, 14_000, 20_000):
        assert (draws > x).mean() == pytest.approx(policies.sf(x).mean(), abs=0.003)
    assert (draws > policies.ppf(0.9)).mean() == pytest.approx(0.1, abs=0.003)
    portfolio = model.portfolio(X[:10], **terms)
    assert portfolio.mean() == pytest.approx(model.predict(X[:10], **terms).sum())
    assert (draws.sum(axis=1) > portfolio.ppf(0.9)).mean() == pytest.approx(0.1, abs=0.01)


def test_recalibration_and_a_file_keep_the_load_above_the_cap(capped, tmp_path):
    X, counts, claims = book(1, inflation=1.3)
    model = cg.pricing.recalibrate(capped[0], X, counts, claims=claims)
    assert model.predict(X).sum() == pytest.approx(claims.sum())
    assert model.predict(X, limit=CAP).sum() == pytest.approx(claims.clip(upper=CAP).sum())
    model.save(tmp_path / "model")
    assert_array_equal(*(m.predict(X, limit=40_000) for m in (model, cg.load(tmp_path / "model"))))


@pytest.mark.parametrize("severity", ["gamma", "inverse_gaussian"])
def test_on_totals_the_limit_gives_less_than_the_capped_averages(severity):
    X, counts, claims = book(2)
    totals = np.bincount(claims.index, claims, len(X))
    model = estimator(severity).fit(X, np.column_stack([counts, totals]))
    assert model.predict(X).sum() == pytest.approx(totals.sum())
    # These claims are lognormal, so gamma shares of a total leave a little too much below the cap.
    limited = model.predict(X, limit=CAP).sum()
    assert claims.clip(upper=CAP).sum() < limited < 0.98 * totals.clip(max=CAP * counts).sum()


def test_a_cap_above_every_claim_changes_nothing():
    X, counts, claims = book(3)
    models = [estimator(cap=cap).fit(X, counts, claims=claims) for cap in (None, 1e12)]
    assert_allclose(*(model.predict(X, limit=CAP) for model in models))


def test_a_cap_is_no_quantile():
    X, counts, claims = book(4)
    for cap in (0.99, 99):
        with pytest.raises(ValueError, match=rf"not a quantile.*{claims.quantile(0.99):.6g}"):
            estimator(cap=cap).fit(X, counts, claims=claims)
    with pytest.warns(UserWarning, match="not a quantile"):
        estimator(cap=0.99).fit(X, counts, claims=claims / 2000)

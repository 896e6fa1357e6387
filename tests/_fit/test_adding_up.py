"""Totals: the balance of every family, enormous rows, and tails without a mean."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cgbm_lgb as cg
from cgbm_lgb.distributions import LOG, POSITIVE, Family, Spliced
from cgbm_lgb.distributions._gamma_tails import log_gamma_tail

N = 2000
X = pd.DataFrame(np.random.default_rng(0).random((N, 2)), range(100, 100 + N), ["a", "b"])
TREND = np.exp(X["a"].to_numpy())
SKEWED = np.random.default_rng(1).gamma(0.6, 1000 * TREND)


class OwnLogNormal(Family):
    links = {"middle": LOG, "width": LOG}
    support = POSITIVE
    heavy_tailed = True

    def logpdf(self, y, middle, width):
        return -np.log(y * width * np.sqrt(2 * np.pi)) - (np.log(y / middle) / width) ** 2 / 2

    def scipy(self, middle, width):
        return stats.lognorm(width, scale=middle)


def model(family, **settings):
    quick = {"n_estimators": 15, "early_stopping_rounds": None, "learning_rate": 0.2}
    return cg.CGBMRegressor(family, **quick | {"max_depth": 1} | settings)


@pytest.mark.parametrize("family", ["lognormal", "laplace", "student_t", OwnLogNormal()], ids=str)
def test_a_poor_family_adds_up_and_is_reported(family):
    weight = 1 + X["b"]
    with pytest.warns(UserWarning, match="fits these responses poorly"):
        fitted = model(family).fit(X, SKEWED, weight)
    assert weight @ fitted.predict(X) == pytest.approx(weight @ SKEWED, rel=1e-9)
    assert fitted.balance_ratio_ == pytest.approx(1)


def test_the_factor_is_recorded_and_recalibration_balances_too():
    with pytest.warns(UserWarning, match="poorly"):
        fitted = model("lognormal", n_estimators=0).fit(X, SKEWED)
    logs = np.log(SKEWED)
    factor = SKEWED.mean() / np.exp(logs.mean() + logs.var() / 2)
    assert fitted.fit_summary_["balance"]["factor"] == pytest.approx(factor, rel=1e-5)
    later = np.random.default_rng(2).exponential(3000, N)
    with pytest.warns(UserWarning, match="poorly"):
        moved = cg.pricing.recalibrate(fitted, X, later)
    assert moved.predict(X).sum() == pytest.approx(later.sum(), rel=1e-9)
    assert moved.fit_summary_["balance"]["factor"] > factor


def test_it_adds_up_after_the_dispersion_correction():
    y = np.random.default_rng(3).lognormal(X["a"], 0.5 + X["b"] / 2)[:600]
    fitted = cg.CGBMRegressor("lognormal", cv=2, learning_rate=0.5).fit(X[:600], y)
    assert fitted.predict(X[:600]).sum() == pytest.approx(y.sum(), rel=1e-9)


def test_a_location_is_not_moved_off_a_segment_with_one_fixed_amount():
    glass = X["b"].to_numpy() < 0.3
    y = np.where(glass, 500.0, SKEWED)
    with pytest.warns(UserWarning, match="would misprice a segment"):
        fitted = model("laplace", n_estimators=60).fit(X.assign(glass=glass), y)
    assert np.median(fitted.predict(X.assign(glass=glass))[glass]) == pytest.approx(500, rel=0.05)


def test_each_of_two_responses_adds_up():
    y = np.random.default_rng(4).normal(0, 1, (N, 2)) * TREND[:, None] ** 2 + [5, -3]
    assert_allclose(model("bivariate_normal").fit(X, y).predict(X).sum(axis=0), y.sum(axis=0))


def test_a_given_threshold_stays():
    fitted = model(Spliced("gamma", 2000)).fit(X, SKEWED)
    assert fitted.family_.threshold == 2000
    assert fitted.predict(X).sum() == pytest.approx(SKEWED.sum(), rel=1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {"balance": False},
        {"censoring": 1e9},
        {"per_parameter": {"median": {"fixed": float(np.exp(np.log(SKEWED).mean()))}}},
    ],
)
def test_otherwise_the_likelihood_decides(settings):
    fitted = model("lognormal", n_estimators=0, **settings).fit(X, SKEWED)
    assert fitted.predict_params(X)["sigma"].iloc[0] == pytest.approx(np.log(SKEWED).std(), 1e-5)


@pytest.mark.filterwarnings("ignore:y is .* of the total")
def test_a_noisy_total_leaves_a_correct_heavy_tail_alone():
    y = stats.lomax(1.5).ppf((np.arange(N) + 0.5) / N)
    y[-1] = 3 * y.sum()
    fitted = model("generalized_pareto", n_estimators=0).fit(X, y)
    assert fitted.predict(X)[0] == pytest.approx(2, rel=0.1)
    assert fitted.balance_ratio_ > 3


@pytest.mark.parametrize("role", ["exposure", "weight"])
def test_enormous_cells_count_in_full(role):
    volume = np.where(np.arange(N) < 3, 1e5, 1)
    claims = np.random.default_rng(5).poisson(volume * TREND)
    y = claims if role == "exposure" else claims / volume + 0.1
    family = "poisson" if role == "exposure" else "gamma"
    with pytest.warns(UserWarning, match="in 3 rows .* large rating cells"):
        fitted = model(family, n_estimators=60, **{role: "v"}).fit(X.assign(v=volume), y)
    predicted = fitted.predict(X.assign(v=volume))
    assert np.average(predicted - y, weights=volume if role == "weight" else None) == pytest.approx(
        0, abs=1e-9
    )
    assert fitted.balance_ratio_ == pytest.approx(1)
    assert np.abs(np.log(predicted / TREND)[3:]).mean() < 0.15
    assert fitted.fit_summary_["weights_capped_for_trees"]["rows_capped_in_the_balance_too"] == 0


@pytest.mark.parametrize(("role", "size", "claims"), [("weight", 1e9, 5), ("exposure", 99999, 0)])
def test_the_ratio_is_true_beside_an_absurd_row(role, size, claims):
    y, frame = np.random.default_rng(6).poisson(TREND), X.assign(v=1.0)
    y[0], frame.iloc[0, -1] = claims, size
    with pytest.warns(UserWarning, match="no more weight than the next largest"):
        fitted = model("poisson", **{role: "v"}).fit(frame, y)
    predicted, weight = fitted.predict(frame), frame["v"] if role == "weight" else np.ones(N)
    assert predicted[1:].sum() == pytest.approx(y[1:].sum(), rel=0.01)
    assert fitted.balance_ratio_ == pytest.approx(weight @ y / (weight @ predicted))


@pytest.mark.parametrize(
    ("family", "claim", "capped"), [("gamma", 5e7, 1), ("gamma", 8e5, 0), ("burr", 5e7, 0)]
)
@pytest.mark.filterwarnings("ignore:The family .* poorly")
def test_an_enormous_claim_is_named_with_its_share(family, claim, capped):
    y = SKEWED.copy()
    y[7] = claim
    with pytest.warns(UserWarning, match=f"at index 107, which is {claim / y.sum():.1%} of the"):
        fitted = model(family, n_estimators=0).fit(X, y)
    assert fitted.fit_summary_.get("responses_capped_for_trees", {}).get("rows", 0) == capped


@pytest.mark.filterwarnings("ignore:The family .* poorly")
@pytest.mark.parametrize("share", [0.4, 0.8])
def test_a_fixed_amount_is_not_taken_for_a_tail_without_a_mean(share):
    y = np.where(np.random.default_rng(7).random(N) < share, 750.0, SKEWED)
    fitted = model("student_t").fit(X, y)
    assert abs(fitted.predict(X).mean() - y.mean()) < 2 * stats.sem(y)


def test_rounded_responses_keep_their_tail():
    y = np.random.default_rng(8).standard_t(3, N) * 3
    exact, rounded = (model("student_t", n_estimators=0).fit(X, own) for own in (y, y.round()))
    assert rounded.intercepts_["df"] == pytest.approx(exact.intercepts_["df"], abs=0.05)


@pytest.mark.filterwarnings("ignore:y is .* of the total")
@pytest.mark.parametrize("family", ["generalized_pareto", "student_t"])
def test_a_tail_without_a_mean_says_what_to_price_instead(family):
    y = np.random.default_rng(9).pareto(0.6, N)
    with pytest.warns(UserWarning, match="2,000 of 2,000 rows have no finite mean.*limited_mean"):
        fitted = model(family, n_estimators=0).fit(X, y)
    with pytest.warns(UserWarning, match="5 of 5 rows have no finite mean"):
        assert not np.isfinite(fitted.predict(X[:5])).any()


def test_a_heavy_tail_is_set_by_the_last_parameter_unless_the_family_says_otherwise():
    assert OwnLogNormal().tail_parameters == ("width",)
    assert cg.distributions.Burr().tail_parameters == ("shape", "tail")


def test_the_gamma_tail_of_equal_rows():
    shapes, points = np.full(300, 1e-9), np.full(300, 0.2)
    assert_allclose(log_gamma_tail(shapes, points, True), stats.gamma(shapes).logsf(points))

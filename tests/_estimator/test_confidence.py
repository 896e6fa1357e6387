"""Bands, against closed forms and simulations with a known truth."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats

import cgbm_lgb as cg

Z = special.ndtri(0.95)
FIXTURES = Path(__file__).parents[1] / "_model" / "fixtures"


def constant(distribution, y, **arguments):
    X = pd.DataFrame({"x": np.arange(len(y)) % 2, "units": 1.0, "pair": np.arange(len(y)) // 2})
    model = cg.CGBMRegressor(distribution, features=["x"], n_estimators=0, **arguments)
    return model.fit(X, y), X


@pytest.fixture(scope="module")
def zones():
    """Gamma relativities in 150 zones of very different sizes, and a rate that rises with x."""
    rng = np.random.default_rng(0)
    relativities = rng.gamma(8, 1 / 8, 150)
    zone = rng.choice(150, 3000, p=rng.dirichlet(np.ones(150)))
    X = pd.DataFrame({"zone": [f"z{k}" for k in zone], "x": rng.random(3000)})
    X["exposure"] = rng.uniform(0.5, 1, 3000)
    means = X["exposure"] * relativities[zone] * np.exp(X["x"] - 0.5)
    y = rng.poisson(means)
    return cg.CGBMRegressor("poisson", exposure="exposure", average=3).fit(X, y), X, y, means


def test_a_constant_rate_has_the_textbook_band():
    y = np.random.default_rng(1).binomial(3, 0.1, 2000)
    model, X = constant("poisson", y, exposure="units")
    lower, upper = model.predict_confidence(X.assign(units=2.0))
    assert_allclose(lower, 2 * y.mean() * np.exp(-Z / np.sqrt(y.sum())), rtol=1e-5)
    assert_allclose(upper, 2 * y.mean() * np.exp(Z / np.sqrt(y.sum())), rtol=1e-5)


def test_counts_that_are_noisier_than_their_family_widen_the_band():
    y = np.random.default_rng(2).negative_binomial(0.2, 0.2, 2000)
    model, X = constant("poisson", y)
    error = model.segment_totals(X)["standard_error"].item()
    assert error == pytest.approx(y.std() * np.sqrt(len(y)), rel=1e-3)


def test_rows_of_one_group_count_once():
    y = np.repeat(np.random.default_rng(3).normal(size=500), 2)
    model, X = constant("normal", y, groups="pair")
    reach = model.predict_confidence(X)[1] - y.mean()
    assert_allclose(reach, Z * y.std() / np.sqrt(500), rtol=0.005)


@pytest.mark.parametrize("distribution", ["gamma", "lognormal", "zero_inflated_poisson", "weibull"])
@pytest.mark.parametrize("balance", [True, False])
def test_a_mean_of_several_parameters_is_about_as_sure_as_the_average(distribution, balance):
    rng = np.random.default_rng(4)
    y = {
        "gamma": rng.gamma(2, 500, 4000),
        "lognormal": rng.lognormal(7, 0.8, 4000),
        "zero_inflated_poisson": rng.poisson(1.0, 4000) * (rng.random(4000) < 0.5),
        "weibull": 1000 * rng.weibull(0.8, 4000),
    }[distribution]
    model, X = constant(distribution, y, balance=balance)
    error = model.segment_totals(X)["standard_error"].item() / len(y)
    assert error == pytest.approx(stats.sem(y), rel=0.08)


def test_a_family_with_a_wild_variance_at_most_doubles_the_band_of_the_average():
    y = np.random.default_rng(7).gamma(2, 200, 1000)
    model, X = constant("beta_prime", y)
    assert model.intercepts_["precision"] < -10
    lower, upper = model.predict_confidence(X)
    assert_allclose(np.log(upper / lower), 2 * Z * 2 * stats.sem(y) / y.mean(), rtol=0.05)


@pytest.mark.parametrize("balance", [True, False])
def test_one_large_claim_widens_the_band_by_no_more_than_its_own_size(balance):
    y = np.append(np.random.default_rng(8).gamma(3, 100, 1500), 18_000)
    model, X = constant("gamma", y, balance=balance)
    error = model.segment_totals(X)["standard_error"].item() / len(y)
    assert error == pytest.approx(stats.sem(y), rel=0.02)


def test_a_frozen_mean_still_has_the_error_of_its_level(zones):
    start, X, y, _ = zones
    model = cg.CGBMRegressor("poisson", exposure="exposure", n_estimators=0)
    with pytest.warns(UserWarning, match="leaves out the error of init_model"):
        total = model.fit(X, y, init_model=start).segment_totals(X)
    assert total["standard_error"].item() == pytest.approx(np.sqrt(y.sum()), rel=0.05)


def test_a_chance_stays_between_nothing_and_all_trials():
    y = np.array([4] * 29 + [3])
    X = pd.DataFrame({"x": np.arange(30) % 2, "trials": 4})
    model = cg.CGBMRegressor("binomial", exposure="trials", n_estimators=0).fit(X, y)
    reach = Z / np.sqrt(120 * (119 / 120) * (1 / 120))
    expected = 4 * special.expit(np.log(119) + np.array([-reach, reach]))
    assert_allclose(np.array(model.predict_confidence(X))[:, 0], expected, rtol=1e-3)


def test_two_responses_get_a_band_each():
    y = np.random.default_rng(5).multivariate_normal([0, 5], [[1, 1], [1, 4]], 1000)
    model, X = constant("bivariate_normal", y)
    lower, upper = model.predict_confidence(X)
    assert lower.shape == (1000, 2)
    assert_allclose(upper[0] - lower[0], 2 * Z * stats.sem(y), rtol=0.01)


def test_bands_hold_the_true_means_and_are_wider_where_rows_are_few(zones):
    model, X, _, means = zones
    lower, upper = model.predict_confidence(X)
    assert 0.8 < np.mean((lower < means) & (means < upper)) < 0.98
    sizes = X.groupby("zone")["exposure"].transform("sum")
    assert stats.spearmanr(sizes, upper / lower).statistic < -0.7


def test_an_unseen_level_is_as_unsure_as_the_levels_differ(zones):
    model, X, *_ = zones
    with pytest.warns(UserWarning, match="'zone'"):
        lower, upper = model.predict_confidence(X[:2].assign(zone=["new", X["zone"][0]]))
    assert np.log(upper[0] / lower[0]) / (2 * Z) == pytest.approx(8**-0.5, rel=0.25)


def test_the_training_total_is_as_sure_as_its_claims_and_far_surer_than_its_policies(zones):
    model, X, y, _ = zones
    total = model.segment_totals(X).loc["total"]
    assert total["expected"] == pytest.approx(y.sum())
    assert total["standard_error"] == pytest.approx(np.sqrt(y.sum()), rel=0.03)
    assert total["upper"] < 0.9 * model.predict_confidence(X)[1].sum()


def test_a_segment_of_one_policy_has_that_policys_band(zones):
    model, X, *_ = zones
    table = model.segment_totals(X[:20], by=np.arange(20), level=0.8)
    assert_allclose(table[["lower", "upper"]].T, model.predict_confidence(X[:20], 0.8))


def test_the_covariance_of_two_halves_adds_up_to_the_variance_of_the_whole(zones):
    model, X, *_ = zones
    errors, halves = (
        model.errors(X),
        sparse.csr_array(np.array([X["x"] < 0.5, X["x"] >= 0.5], float)),
    )
    covariance = errors.covariance_of_sums(halves)
    assert_allclose(np.diagonal(covariance), errors.sums(halves).variance())
    assert covariance.sum() == pytest.approx(errors.sums(np.ones((1, len(X)))).variance()[0])


def test_levels_show_their_exposure_and_the_credibility_of_poisson_and_gamma(zones):
    model, X, _, _ = zones
    table = model.relativities("zone")
    assert_allclose(table["exposure"], X.groupby("zone")["exposure"].sum()[table.index], rtol=1e-6)
    claims = (X["exposure"] * np.exp(X["x"] - 0.5)).groupby(X["zone"]).sum()[table.index]
    assert np.abs(table["credibility"] - claims / (claims + 8)).mean() < 0.06
    assert np.average(table["relativity"], weights=table["exposure"]) == pytest.approx(1)


def test_a_curves_band_holds_the_true_curve(zones):
    table = zones[0].relativities("x")
    truth = np.exp(table.index.mid) / (np.e - 1)
    assert ((table["lower"] < truth) & (truth < table["upper"])).mean() > 0.8
    assert (table["upper"] / table["lower"]).max() < 1.4


def test_partial_dependence_has_the_band_of_its_rows_total(zones):
    model, X, *_ = zones
    rows = X[:300].assign(exposure=1.0)
    table = model.partial_dependence(rows, "x", grid=[0.1, 0.9], level=0.9)
    assert_array_equal(table["mean"], model.partial_dependence(rows, "x", grid=[0.1, 0.9]))
    total = model.segment_totals(rows.assign(x=0.9)).loc["total", ["lower", "upper"]]
    assert_allclose(table.loc[0.9, ["lower", "upper"]], total / 300, rtol=1e-5)


def test_bands_survive_saving_and_rows_without_exposure_get_none(zones, tmp_path):
    model, X, *_ = zones
    model.save(tmp_path / "model")
    rows = X[:50].assign(exposure=np.arange(50.0))
    bands = model.predict_confidence(rows)
    assert_array_equal(cg.load(tmp_path / "model").predict_confidence(rows), bands)
    assert bands[0][0] == bands[1][0] == 0


def test_a_recalibrated_level_is_as_sure_as_the_new_rows(zones):
    model, X, y, _ = zones
    error = cg.pricing.recalibrate(model, X[:200], y[:200]).segment_totals(X)
    share = (error["standard_error"] / error["expected"]).item()
    assert share == pytest.approx(y[:200].sum() ** -0.5, rel=0.1)


def test_a_fit_without_validation_has_the_error_of_its_level_and_says_so(fitted, X, y):
    assert "the error of the trees" in fitted.uncertainty_note_
    with pytest.warns(UserWarning, match="the error of the trees.*too narrow"):
        error = fitted.segment_totals(X)["standard_error"].item()
    assert error == pytest.approx(np.sqrt(fitted.predict_dist(X).var().sum()), rel=0.05)


def test_a_file_of_format_1_judges_its_level_by_its_number_of_rows():
    model, X = cg.load(FIXTURES / "format-1.cgbm"), pd.read_csv(FIXTURES / "format-1.csv")
    with pytest.warns(UserWarning, match="all but the error of the overall level"):
        error = model.segment_totals(X)["standard_error"].item() / len(X)
    variance = model.predict_dist(X).var().mean()
    assert error == pytest.approx(np.sqrt(variance / model.model_.n_rows))


def test_a_file_of_format_3_keeps_its_bands():
    model, X = cg.load(FIXTURES / "format-3.cgbm"), pd.read_csv(FIXTURES / "format-3.csv")
    assert_allclose(model.predict_confidence(X), X[["lower", "upper"]].T, rtol=1e-6)


@pytest.mark.parametrize("level", [90, 0, 1, "0.9"])
def test_a_level_must_be_a_probability(zones, level):
    with pytest.raises(ValueError, match="level must be a probability"):
        zones[0].predict_confidence(zones[1], level)


def test_an_unknown_term_is_named(zones, fitted):
    with pytest.raises(ValueError, match=r"no smooth term of 'zones'\. Did you mean 'zone'"):
        zones[0].relativities("zones")
    with pytest.raises(ValueError, match="Use partial_dependence"):
        fitted.relativities("DrivAge")


def test_the_plots_draw_each_band(zones):
    from matplotlib.figure import Figure

    model, X, *_ = zones
    table = model.partial_dependence(X[:50], "x", grid=[0.2, 0.5, 0.8], level=0.9)
    heights = cg.plots.partial_dependence(table, Figure().subplots()).collections[0]
    assert heights.get_paths()[0].vertices[:, 1].max() == table["upper"].max()
    levels = model.relativities("zone")
    bars = cg.plots.relativities(levels, Figure().subplots()).collections[0].get_segments()
    largest = levels.nlargest(30, "exposure")
    assert sorted(bar[0, 1] for bar in bars) == sorted(largest["lower"])
    curve = cg.plots.relativities(model.relativities("x"), Figure().subplots()).lines[1]
    assert_array_equal(curve.get_ydata(), model.relativities("x")["relativity"])


@pytest.mark.slow
def test_over_many_fits_bands_hold_about_nine_true_means_in_ten():
    rng, shares = np.random.default_rng(6), []
    for _ in range(12):
        X = pd.DataFrame({name: rng.random(4000) for name in "abc"})
        X["level"] = pd.Categorical(rng.integers(0, 40, 4000))
        effects = rng.normal(0, 0.2, 40)[X["level"].astype(int)] + 0.3 * np.sin(6 * X["a"])
        means = 0.3 * np.exp(effects + 0.5 * ((X["b"] > 0.5) & (X["c"] > 0.3)))
        lower, upper = cg.CGBMRegressor("poisson").fit(X, rng.poisson(means)).predict_confidence(X)
        shares.append(np.mean((lower < means) & (means < upper)))
    assert 0.85 < np.mean(shares) < 0.95

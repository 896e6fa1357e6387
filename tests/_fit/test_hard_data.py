"""Responses and features that lead a plain implementation to a wrong price."""

import numpy as np
import pandas as pd
import pytest

import cgbm_lgb as cg


@pytest.fixture
def amounts():
    rng = np.random.default_rng(2)
    X = pd.DataFrame(rng.random((8000, 3)), columns=["a", "b", "c"])
    return X, rng.gamma(2, 500 * np.exp(2 * X["a"]))


@pytest.fixture(
    params=[
        pytest.param({"cv": 0.3}, id="holdout"),
        pytest.param({}, id="default", marks=pytest.mark.default_fit),
    ]
)
def stopping(request):
    return request.param


@pytest.mark.parametrize("share", [0.1, 0.6])
@pytest.mark.parametrize("name", ["normal", "gamma", "lognormal", "weibull", "laplace"])
@pytest.mark.slow_by_default
@pytest.mark.filterwarnings("ignore:The family .* poorly")
@pytest.mark.slow
def test_a_segment_with_one_fixed_amount_leaves_the_others_alone(amounts, name, share, stopping):
    X, y = amounts
    X["glass"] = X["c"] < share
    y[X["glass"]] = 1200
    others = ~X["glass"]
    model = cg.CGBMRegressor(name, **stopping).fit(X, y)
    alone = cg.CGBMRegressor(name, **stopping).fit(X[others], y[others])
    assert model.score(X[others], y[others]) > alone.score(X[others], y[others]) - 0.1
    fixed = model.predict_dist(X[X["glass"]])
    assert np.median(fixed.mean()) == pytest.approx(1200, rel=0.06)
    assert 5 < np.median(fixed.std()) < 200


@pytest.mark.parametrize(
    "rounds",
    [
        {"n_estimators": 60, "early_stopping_rounds": None},
        pytest.param({}, marks=pytest.mark.default_fit),
    ],
)
def test_totals_balance_with_many_rare_flags(rounds):
    rng = np.random.default_rng(0)
    X = (rng.random((50_000, 10)) < 0.008).astype(float)
    y = rng.poisson(0.1 * np.exp(X.sum(axis=1)))
    model = cg.CGBMRegressor("poisson", **rounds).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-10)


@pytest.mark.parametrize("power", [1.2, 1.5, 1.8])
@pytest.mark.parametrize("slope", [0, 0.5])
@pytest.mark.slow_by_default
def test_the_tweedie_power_is_estimated(tmp_path, power, slope, stopping):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=10_000), "b": rng.normal(size=10_000)})
    X["w"] = rng.uniform(0.1, 1, len(X))
    mean, dispersion = 100 * np.exp(X["a"]), 100 ** (2 - power) * 5 * np.exp(slope * X["b"])
    truth = cg.distributions.Tweedie(power).distribution(
        mean=mean, dispersion=dispersion, exposure=X["w"]
    )
    model = cg.CGBMRegressor("tweedie", exposure="w", **stopping).fit(X, truth.sample(1, rng)[0])
    assert model.family_.power == pytest.approx(power, abs=0.03)
    model.save(tmp_path / "m")
    assert (cg.load(tmp_path / "m").family_, model.distribution) == (model.family_, "tweedie")


def test_the_spliced_threshold_is_a_quantile_unless_given(quick, amounts):
    X, y = amounts
    model = quick("spliced", exposure=None).fit(X, y)
    assert (y > model.family_.threshold).mean() == pytest.approx(0.1, abs=1e-3)
    with pytest.raises(ValueError, match=r"amounts above its threshold of 1e\+09"):
        model.set_params(distribution=cg.distributions.Spliced(threshold=1e9)).fit(X, y)


@pytest.mark.parametrize(
    ("name", "y", "exposure", "message"),
    [
        ("binomial", [0, 1, 2], None, "number of trials.*in 1 row, first at index 2"),
        ("binomial", [0, 1, 0], "x", "a whole number"),
        ("beta", [0, 0.5, 0.7], None, "'inflated_beta' takes 0 and 1"),
        ("inflated_beta", [0, 1, 1], None, "cannot be estimated"),
        ("zero_adjusted_gamma", [0, 0, 0], None, "cannot be estimated"),
        ("hurdle_poisson", [0, 0, 0], None, "cannot be estimated"),
        ("bivariate_normal", [0, 1, 2], None, "y must have 2 columns"),
        ("bivariate_normal", [[0, 0], [1, 2], [2, 4]], None, "cannot be estimated"),
    ],
)
def test_responses_that_a_family_cannot_take(name, y, exposure, message):
    with pytest.raises(ValueError, match=message):
        cg.CGBMRegressor(name, exposure=exposure).fit(pd.DataFrame({"x": [1, 1.5, 3], "z": 0}), y)

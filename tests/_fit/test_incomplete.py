"""Deductibles and limits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import cgbm_lgb as cg
from cgbm_lgb.distributions import FAMILIES, Spliced

CONTINUOUS = [
    Spliced(threshold=3) if name == "spliced" else family()
    for name, family in FAMILIES.items()
    if not (family.discrete or family.atoms or family.response_shape)
]


def observed(dist, rng):
    """The losses that are seen, where deductibles hide a fifth and limits cap a tenth."""
    y = dist.sample(1, rng)[0]
    low = rng.choice(np.quantile(y, [0.05, 0.2, 0.35]), len(y))
    high = rng.choice([*np.quantile(y, [0.8, 0.9]), np.nan], len(y))
    return pd.DataFrame({"y": np.fmin(y, high), "low": low, "high": high})[y >= low]


@pytest.mark.parametrize("family", CONTINUOUS, ids=lambda family: family.name)
@pytest.mark.filterwarnings("ignore:y is .* of the total", "ignore:The fitted .* no finite mean")
@pytest.mark.slow
def test_every_continuous_family_finds_its_ground_up_distribution(tmp_path, family):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=20_000)
    values = {name: link.inverse(0.4 + 0 * x) for name, link in family.links.items()}
    first = family.parameters[0]
    values[first] = family.links[first].shifted(values[first], 0.5 * x)
    truth = family.distribution(**values)
    seen = observed(truth, rng)
    X, truth = seen[["low", "high"]].assign(x=x[seen.index]), truth[seen.index]
    model = cg.CGBMRegressor(family, truncation="low", censoring="high", cv=0.3, learning_rate=0.4)
    dist = model.fit(X, seen["y"]).predict_dist(X[["x"]])
    for q in (0.2, 0.5, 0.8):
        assert np.abs(dist.cdf(truth.ppf(q)) - q).mean() < 0.03
    logpdf = np.where(seen["y"] == seen["high"], np.log(dist.sf(seen["y"])), dist.logpdf(seen["y"]))
    assert model.score(X, seen["y"]) == pytest.approx(np.mean(logpdf - np.log(dist.sf(X["low"]))))
    model.save(tmp_path / "m")
    assert cg.load(tmp_path / "m").score(X, seen["y"]) == model.score(X, seen["y"])


@pytest.mark.parametrize("name", ["gamma", "lognormal"])
@pytest.mark.slow
def test_the_average_ground_up_mean_is_recovered(name):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(30_000, 5))).add_prefix("x")
    values = np.exp([7 + 0.4 * X["x0"] + 0.3 * (X["x1"] > 0), -0.3 + 0.2 * np.tanh(X["x2"])])
    family = FAMILIES[name]()
    truth = family.distribution(**dict(zip(family.parameters, values, strict=True)))
    seen = observed(truth, rng)
    model = cg.CGBMRegressor(name, truncation="low", censoring="high", cv=3)
    model.fit(X.join(seen[["low", "high"]], how="inner"), seen["y"])
    error = model.predict(X).mean() / truth.mean().mean() - 1
    hidden, capped = 1 - len(seen) / len(X), (seen["y"] == seen["high"]).sum() / len(X)
    print(f"{name}: {hidden:.0%} hidden, {capped:.0%} capped, mean off by {error:+.2%}")
    assert abs(error) < 0.03
    assert model.balance_ratio_ == pytest.approx(1, abs=0.01)


def test_bounds_for_all_rows_against_scipy():
    y = stats.weibull_min(1.3, scale=5).rvs(3000, random_state=0)
    y, X = y[y >= 1], pd.DataFrame({"x": np.zeros((y >= 1).sum())})

    def loss(point):
        law = stats.weibull_min(np.exp(point[1]), scale=np.exp(point[0]))
        return -np.mean(np.where(y >= 9, law.logsf(9), law.logpdf(y)) - law.logsf(1))

    best = optimize.minimize(loss, [1, 0], method="Nelder-Mead", tol=1e-10)
    # What y is beyond its limit does not matter, and a whole number is an amount too.
    for response, bounds in ((y, (1.0, 9.0)), (np.minimum(y, 9), (1, 9))):
        model = cg.CGBMRegressor("weibull", truncation=bounds[0], censoring=bounds[1]).fit(
            X, response
        )
        assert_allclose(list(model.intercepts_.values()), best.x, atol=1e-6)


def test_no_bound_can_be_written_in_several_ways(quick, X):
    y = np.random.default_rng(0).gamma(2, X["DrivAge"])
    expected = quick("gamma").fit(X, y).predict(X)
    X = X.assign(low=[0, np.nan] * 3000, high=[np.inf, np.nan, None] * 2000)
    assert_array_equal(
        quick("gamma", truncation="low", censoring="high").fit(X, y).predict(X), expected
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"truncation": 2.0}, "y is below its truncation in 1 row, first at index 0"),
        ({"truncation": 1.0, "censoring": 0.5}, "censoring is below the truncation"),
        ({"censoring": 0.5}, "Every y is at or above its censoring"),
        ({"censoring": 0.0}, "For no limit, use NaN or inf"),
        ({"censoring": 9.0, "exposure": "x"}, "exposure other than 1 in 2 rows"),
        ({"truncation": "deductible"}, r"no column 'deductible' \(the truncation\)"),
        ({"truncation": 1.0, "distribution": "tweedie"}, "for one continuous response"),
        ({"censoring": 2.0, "distribution": "poisson"}, "for one continuous response"),
        ({"exposure": "x", "distribution": "lognormal"}, "'lognormal' takes no exposure"),
    ],
)
def test_bad_bounds(arguments, message):
    with pytest.raises(ValueError, match=message):
        cg.CGBMRegressor(**{"distribution": "gamma"} | arguments).fit(
            pd.DataFrame({"x": [1, 2, 3]}), [1, 2, 3]
        )


def test_a_warning_when_the_fit_hides_nearly_all_losses():
    y = stats.pareto(1.3).rvs(2000, random_state=0)
    with pytest.warns(UserWarning, match="ground-up mean and quantiles are extrapolation"):
        cg.CGBMRegressor("gamma", truncation=1.0).fit(np.ones((2000, 1)), y)


def test_a_constant_tail_does_not_soak_up_the_scales_signal():
    rng = np.random.default_rng(2)
    X = rng.random((20_000, 2))
    truth = stats.genpareto(0.3, scale=np.exp(6 + 2 * X[:, 0]))
    y = truth.rvs(random_state=rng)
    low, high = np.quantile(y, [0.2, 0.9])
    model = cg.CGBMRegressor("generalized_pareto", truncation=low, censoring=high)
    predicted = model.fit(X[y >= low], y[y >= low]).predict(X)
    assert predicted.mean() / truth.mean().mean() == pytest.approx(1, abs=0.04)


def test_a_spliced_fit_never_reads_a_censored_value(quick):
    rng = np.random.default_rng(0)
    X, y = rng.random((3000, 2)), rng.lognormal(7, 1.2, 3000)
    limit = np.quantile(y, 0.85)
    model = quick("spliced", exposure=None, censoring=limit)
    capped = model.fit(X, np.minimum(y, limit)).predict_params(X)
    assert model.family_.threshold < limit
    assert model.fit(X, np.where(y >= limit, 10 * y, y)).predict_params(X).equals(capped)
    with pytest.raises(ValueError, match="uncensored amounts above its threshold"):
        model.set_params(distribution=Spliced(threshold=2 * limit)).fit(X, y)

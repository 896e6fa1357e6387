"""The loop against LightGBM itself, and against the equivalences that the method implies."""

import lightgbm as lgb
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES

FAMILIES = ["normal", "poisson", "negative_binomial", "gamma"]
PLAIN = {"lambda_l2": 0, "max_delta_step": 0, "balance": False}


@pytest.fixture(params=FAMILIES)
def problem(request, X):
    """A family, and a response drawn from it that depends on the features."""
    family = cg.distributions.get_family(request.param)
    values = [X["BonusMalus"] / 30, np.where(X["VehGas"] == "Diesel", 0.5, 2.0)]
    dist = family.distribution(
        exposure=X["Exposure"], **dict(zip(family.links, values, strict=False))
    )
    return family.name, dist.sample(1, 0)[0]


def test_one_parameter_is_ordinary_boosting(quick, X, y):
    start = np.log(X["Exposure"] * y.sum() / X["Exposure"].sum())
    # That setting inflates LightGBM's Hessian, and must be above 0.
    settings = {"objective": "poisson", "poisson_max_delta_step": 1e-12, "max_depth": 3}
    settings["verbose"] = -1
    numeric = X[FEATURES].select_dtypes("number")
    booster = lgb.train(settings, lgb.Dataset(numeric, y, init_score=start), 12)
    model = quick("poisson", features=list(numeric), **PLAIN).fit(X, y)
    assert_allclose(model.predict(X), np.exp(start) * booster.predict(numeric), rtol=1e-6)


def test_two_parameters_take_turns_at_the_newest_values(quick):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = rng.normal(X[:, 0], np.exp(X[:, 1] / 2))

    def tree(gradient, information):
        # A Newton step is weighted least squares on -gradient / information.
        settings = {"max_depth": 3, "boost_from_average": False, "verbose": -1}
        return lgb.train(settings, lgb.Dataset(X, -gradient / information, weight=information), 1)

    mean, sigma = np.full(2000, y.mean()), np.full(2000, y.std())
    for _ in range(12):
        mean = mean + tree((mean - y) / sigma**2, 1 / sigma**2).predict(X)
        sigma = sigma * np.exp(tree(1 - ((y - mean) / sigma) ** 2, np.full(2000, 2)).predict(X))
    model = quick("normal", exposure=None, **PLAIN).fit(X, y)
    assert_allclose(model.predict_params(X), np.column_stack([mean, sigma]), atol=1e-6)


def test_the_start_is_the_constant_maximum_likelihood(quick, X, problem):
    name, y = problem
    rng = np.random.default_rng(1)
    X["o"], weight, w = rng.normal(0, 0.2, len(X)), rng.uniform(0.2, 3, len(X)), X["Exposure"]
    logpdf = {
        "normal": lambda a, b: stats.norm.logpdf(y, w * (a + X["o"]), np.sqrt(w) * np.exp(b)),
        "poisson": lambda a: stats.poisson.logpmf(y, w * np.exp(a + X["o"])),
        "negative_binomial": lambda a, b: stats.nbinom.logpmf(
            y, w * np.exp(b), 1 / (1 + np.exp(a + X["o"] - b))
        ),
        "gamma": lambda a, b: stats.gamma.logpdf(y, w / np.exp(b), scale=np.exp(a + X["o"] + b)),
    }[name]
    model = quick(name, offset="o", n_estimators=0, balance=False).fit(X, y, weight)
    best = optimize.minimize(
        lambda x: -np.average(logpdf(*x), weights=weight),
        np.zeros(len(model.intercepts_)),
        method="Nelder-Mead",
        options={"xatol": 1e-7, "fatol": 1e-13},
    )
    assert_allclose(list(model.intercepts_.values()), best.x, atol=1e-5)
    assert_allclose(model.score(X, y, weight), -best.fun, rtol=1e-10)


def test_balance(quick, X, problem):
    name, y = problem
    X["w"] = np.random.default_rng(0).uniform(0.2, 3, len(X))
    X["o"] = X["VehAge"] / 50
    model = quick(name, weight="w", offset="o").fit(X, y)
    assert_allclose(X["w"] @ model.predict(X), X["w"] @ y, rtol=1e-12)
    assert_allclose(model.balance_ratio_, 1)
    dist = model.predict_dist(X)
    for other in dist.family.parameters[1:]:
        for factor in (0.999, 1.001):
            moved = dist.parameters | {other: dist.parameters[other] * factor}
            worse = dist.family.distribution(exposure=dist.exposure, **moved)
            assert X["w"] @ worse.logpdf(y) < X["w"] @ dist.logpdf(y)

    model.set_params(balance=False).fit(X, y)
    assert_allclose(model.balance_ratio_, X["w"] @ y / (X["w"] @ model.predict(X)))
    assert model.balance_ratio_ != pytest.approx(1, abs=1e-7)


def test_a_parameter_without_trees_is_reestimated_even_without_balance(quick, X):
    y = X["DrivAge"] + np.random.default_rng(0).normal(size=len(X))
    constant = {"sigma": {"n_estimators": 0}}
    model = quick("normal", exposure=None, per_parameter=constant, balance=False).fit(X, y)
    residual = np.sqrt(np.mean((y - model.predict(X)) ** 2))
    assert_allclose(model.predict_params(X)["sigma"], residual, rtol=1e-7)


def test_poisson_exposure_offset_and_weight_agree(X, y):
    exposure = X.pop("Exposure")
    models = [
        cg.CGBMRegressor("poisson", exposure="e").fit(X.assign(e=exposure), y),
        cg.CGBMRegressor("poisson", offset="e").fit(X.assign(e=np.log(exposure)), y),
        cg.CGBMRegressor("poisson").fit(X, y / exposure, sample_weight=exposure),
    ]
    assert models[0].n_trees_["mean"] > 5
    assert_allclose(models[1].predict(X.assign(e=0.0)), models[0].predict(X.assign(e=1)), 1e-6)
    assert_allclose(models[2].predict(X), models[0].predict(X.assign(e=1)), 1e-6)


def test_for_the_gamma_exposure_is_not_weight(quick, X):
    rng = np.random.default_rng(0)
    claims = rng.integers(1, 11, len(X))
    total = rng.gamma(claims, 100.0)
    right = quick("gamma", n_estimators=0).fit(X.assign(Exposure=claims), total)
    with pytest.warns(UserWarning, match="y varies less where its weight is large"):
        wrong = quick("gamma", n_estimators=0, exposure=None).fit(X, total / claims, claims)
    assert np.exp(right.intercepts_["dispersion"]) == pytest.approx(1, abs=0.05)
    assert np.exp(wrong.intercepts_["dispersion"]) == pytest.approx(0.18, abs=0.02)


def test_whole_weights_are_repeated_rows(quick, X, problem):
    name, y = problem
    repeats = np.random.default_rng(0).integers(0, 4, len(X))
    rows = np.repeat(np.arange(len(X)), repeats)
    # LightGBM counts the rows of a small leaf, even at this setting. These features give none.
    X["Young"], X["Malus"] = X["DrivAge"] < 35, X["BonusMalus"] > 60
    settings = {"features": ["Young", "Malus", "VehGas"], "min_data_in_leaf": 1}
    weighted = quick(name, lambda_l2=0, **settings).fit(X, y, repeats)
    repeated = quick(name, lambda_l2=0, **settings).fit(X.iloc[rows], y[rows])
    assert_allclose(weighted.predict_params(X), repeated.predict_params(X), rtol=1e-5)
    assert_allclose(weighted.score(X, y, repeats), weighted.score(X.iloc[rows], y[rows]))


def test_the_scale_of_the_weights_does_not_matter(quick, X, problem):
    name, y = problem
    weight = np.random.default_rng(0).uniform(0.2, 3, len(X))
    small, large = (quick(name).fit(X, y, weight * c).predict_params(X) for c in (1, 1e9))
    assert_allclose(small, large, rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("problem", ["normal", "gamma"], indirect=True)
def test_the_unit_of_an_amount_does_not_matter(quick, X, problem, unit):
    name, y = problem
    plain, scaled = (quick(name).fit(X, y * c).predict_dist(X).ppf(0.9) for c in (1, unit))
    assert_allclose(scaled, plain * unit, rtol=1e-5)


def test_an_offset_on_the_second_parameter(quick, X):
    X["o"] = np.random.default_rng(0).normal(size=len(X))
    y = np.random.default_rng(1).normal(5, 3 * np.exp(X["o"]))
    model = quick("normal", exposure=None, offset={"sigma": "o"}, n_estimators=0).fit(X, y)
    assert_allclose(model.predict_params(X)["sigma"], 3 * np.exp(X["o"]), rtol=0.03)


def test_rows_without_exposure_or_weight_add_nothing(X, y):
    X["w"] = 1.0
    X.loc[::7, "Exposure"], y.loc[::7], X.loc[::11, "w"] = 0.0, 0, 0.0
    kept = (X["Exposure"] > 0) & (X["w"] > 0)
    model = cg.CGBMRegressor("negative_binomial", exposure="Exposure", weight="w")
    expected = model.fit(X[kept], y[kept]).predict(X), model.score(X[kept], y[kept])
    assert_allclose(model.fit(X, y).predict(X), expected[0], rtol=1e-12)
    assert model.score(X, y) == pytest.approx(expected[1])
    assert (model.predict(X)[::7] == 0).all()


def test_counts_without_overdispersion_tend_to_the_poisson(X):
    y = np.random.default_rng(0).binomial(4, 0.3, len(X))
    negative_binomial, poisson = (cg.CGBMRegressor(name).fit(X, y) for name in FAMILIES[2:0:-1])
    assert negative_binomial.predict_params(X)["size"].min() > 1e4
    assert negative_binomial.score(X, y) == pytest.approx(poisson.score(X, y), abs=1e-3)


def test_the_simulated_truth_is_recovered():
    policies, counts, amounts = cg.datasets.simulate_motor(60_000, random_state=2)
    for name, truth, response, exposure in (
        ("negative_binomial", counts, "ClaimNb", "Exposure"),
        ("gamma", amounts, "ClaimTotal", "ClaimNb"),
    ):
        model = cg.CGBMRegressor(name, exposure=exposure, features=FEATURES, cv=0.3)
        estimate = model.fit(policies, policies[response]).predict_params(policies)
        assert np.log(estimate).corrwith(np.log(truth)).min() > 0.7
        assert np.log(estimate / truth).mean().abs().max() < 0.2

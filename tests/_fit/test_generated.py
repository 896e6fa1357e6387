"""Every family on generated data: invariances, and data that are hard in several ways at once."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import cgbm_lgb as cg
from cgbm_lgb.distributions import FAMILIES, Spliced, Tweedie

# The generated tails are heavy on purpose.
pytestmark = pytest.mark.filterwarnings(
    "ignore:y is .* of the total", "ignore:The fitted .* no finite mean"
)

SETTLED = {"tweedie": Tweedie(1.5), "spliced": Spliced("lognormal", 3.0)}
AMOUNTS = [
    name
    for name, family in FAMILIES.items()
    if not family.discrete and family.support.upper == np.inf and name != "beta_prime"
]


def simulate(name, rng, n, spread=0.4):
    """A table with the column w, and a response whose every parameter depends on it."""
    family = SETTLED.get(name) or FAMILIES[name]()
    X = pd.DataFrame(
        {
            "a": rng.normal(size=n).round(1),
            "b": rng.integers(0, 4, n),
            "c": pd.Categorical(rng.choice(list("pqrstu"), n)),
        }
    )
    effects = [X["a"].clip(-2, 2) + X["c"].isin(["p", "t"]), X["b"] - 1.5]
    values = {
        parameter: link.inverse(
            spread * effects[i % 2].to_numpy(float) + (0.4 if link.name == "log" else -0.5)
        )
        for i, (parameter, link) in enumerate(family.links.items())
    }
    X["w"] = 1.0 if family.exposure_powers is None else rng.integers(1, 4, n).astype(float)
    return X, family.distribution(exposure=X["w"], **values).sample(1, rng)[0]


def estimator(name, **arguments):
    exposure = None if FAMILIES[name]().exposure_powers is None else "w"
    return cg.CGBMRegressor(name, exposure=exposure, **arguments)


@pytest.fixture(params=FAMILIES)
def name(request):
    return request.param


@pytest.fixture
def rng(name):
    return np.random.default_rng(list(name.encode()))


FIXED = {"n_estimators": 6, "early_stopping_rounds": None}


def by_default(names, always):
    """Cases of the default fit. Those that are not in ``always`` need --thorough."""
    marks = [pytest.mark.default_fit, pytest.mark.slow_by_default]
    return [
        pytest.param(name, {}, id=f"{name}-default", marks=marks[:1] if name in always else marks)
        for name in names
    ]


def by_few_rounds(names):
    return [pytest.param(name, FIXED, id=name) for name in names]


RANDOM_THRESHOLDS = pytest.mark.xfail(
    strict=True,
    raises=AssertionError,
    reason="Trees with random thresholds draw them in the order of the columns.",
)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *by_few_rounds(FAMILIES),
        pytest.param(
            "poisson", {}, id="poisson-default", marks=[pytest.mark.default_fit, RANDOM_THRESHOLDS]
        ),
    ],
)
def test_the_order_of_columns(name, settings, rng):
    X, y = simulate(name, rng, 1000)
    forwards, backwards = (
        estimator(name, **settings).fit(table, y).predict_params(X)
        for table in (X, X.iloc[:, ::-1])
    )
    assert_allclose(backwards, forwards, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "settings"), by_few_rounds(FAMILIES) + by_default(FAMILIES, always=["poisson"])
)
def test_the_order_of_levels_the_scale_of_weights_and_a_file(name, settings, rng, tmp_path):
    X, y = simulate(name, rng, 1000)
    weight = rng.uniform(0.5, 2, len(X))
    model = estimator(name, **settings).fit(X, y, weight)
    expected = model.predict_params(X)
    # The default fit may rightly leave some parameter constant.
    assert (min if settings else max)(model.n_trees_.values()) > 0

    levels = X["c"].cat.reorder_categories(rng.permutation(X["c"].cat.categories))
    for table, factor in ((X.assign(c=levels), 1), (X, 1e9), (X, 1e-9)):
        other = estimator(name, **settings).fit(table, y, weight * factor)
        assert_allclose(other.predict_params(X), expected, rtol=1e-5, atol=1e-7)
    model.save(tmp_path / "model")
    assert_array_equal(cg.load(tmp_path / "model").predict_params(X), expected)


@pytest.mark.parametrize(
    ("name", "settings"), by_few_rounds(AMOUNTS) + by_default(AMOUNTS, always=["gamma"])
)
def test_the_unit_of_an_amount(request, name, settings, rng):
    if name == "laplace" and not settings:
        reason = "The default fit of a Laplace gives other quantiles in another unit."
        request.applymarker(pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason))
    X, y = simulate(name, rng, 1000)

    def quantiles(unit):
        dist = estimator(name, **settings).fit(X, y * unit).predict_dist(X[:50])
        return (dist.std() if name == "bivariate_normal" else dist.ppf(0.9)) / unit

    expected = quantiles(1)
    for unit in (1e-6, 1e6):
        assert_allclose(quantiles(unit), expected, rtol=1e-3, atol=1e-4)


def test_whole_weights_are_repeated_rows(name, rng):
    X, y = simulate(name, rng, 1500)
    X["a"], X["b"] = X["a"] > 0, X["b"] > 1
    repeats = rng.integers(0, 4, len(X))
    rows = np.repeat(np.arange(len(X)), repeats)
    uncounted = {"features": ["a", "b"], "min_data_in_leaf": 1, "lambda_l2": 0, **FIXED}
    # The noise of a total takes a row with a weight for one claim, and its repeats for several.
    uncounted["balance"] = FAMILIES[name].balances or name not in AMOUNTS
    weighted = estimator(name, **uncounted).fit(X, y, repeats)
    repeated = estimator(name, **uncounted).fit(X.iloc[rows], y[rows])
    assert_allclose(weighted.predict_params(X), repeated.predict_params(X), rtol=1e-3, atol=1e-5)


def hard(name, rng, n):
    """Data of any spread, with up to three of the faults that real data have."""
    X, y = simulate(name, rng, n, rng.choice([0, 0.4, 1.5]))
    family, weight = FAMILIES[name](), np.ones(n)
    support, segment, few = family.support, (X["b"] == 0).to_numpy(), rng.integers(n, size=2)
    unbounded = support.upper == np.inf and name != "binomial"
    faults = rng.choice(14, 3, replace=False)
    if 0 in faults and unbounded:
        y[few[: rng.integers(1, 3)]] = rng.choice([1e4, 1e6, 1e9])
    if 1 in faults:
        weight[few[0]] = rng.choice([1e3, 1e6, 1e9])
    if 2 in faults:
        weight *= rng.lognormal(0, 3, n) * (rng.random(n) < 0.8)
    if 3 in faults and name != "binomial":
        y[segment] = y[few[0]]
    if 4 in faults and support.contains(np.zeros(1)).all():
        y[segment] = 0
    if 5 in faults and support.contains(np.zeros(1)).all():
        y[rng.random(n) < 0.97] = 0
    if 6 in faults and not family.discrete:
        y[few[1]] = 1e-9  # Much less counts as what is left of a subtraction.
    if 7 in faults and unbounded and not family.discrete:
        y = np.ceil(y) if rng.random() < 0.5 else y + 1e6
    if 8 in faults and unbounded and not family.discrete:
        y = y * rng.choice([1e-9, 1e9])
    if 9 in faults and family.exposure_powers:
        X["w"] *= rng.lognormal(0, rng.choice([1, 4]), n)
    if 10 in faults:
        X[["a", "b", "c"]] = X[["a", "b", "c"]].mask(rng.random((n, 3)) < rng.choice([0.3, 1]))
    if 11 in faults:
        X["leak"] = y.reshape(n, -1)[:, 0]
    if 12 in faults:
        X["a"] = X["a"] * rng.choice([0, 1e300, np.inf, 1e-300])
    if 13 in faults and unbounded:
        y = y * np.where(segment, 1000, 1).reshape(n, *[1] * (y.ndim - 1))
    return X, y, weight


SIZES = [100, 10, 400, 30, 1500]


def check_hard_data(name, seeds, settings):
    """Each seed's data must give a sound model or a clear error, and most must give a model.

    Below 100 rows a refusal is often right, as for a tail with three claims, so it does not count.
    """
    fitted = []
    for seed in seeds:
        rng = np.random.default_rng([seed, *name.encode()])
        with warnings.catch_warnings(action="ignore"):
            X, y, weight = hard(name, rng, SIZES[seed % len(SIZES)])
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            fits = is_fitted_soundly(name, settings(seed), X, y, weight, seed)
        if len(X) >= 100:
            fitted.append(fits)
    assert np.mean(fitted) >= 2 / 3, f"only {sum(fitted)} of {len(fitted)} data sets were fitted"


def is_fitted_soundly(name, settings, X, y, weight, seed):
    """False after a clear refusal. Any other error or an unsound model fails the test."""
    if "leak" in X:
        meant = {"features": [*X.columns.drop("w")]}
        named = dict.fromkeys(FAMILIES[name]().parameters, meant)
        settings = settings | {"per_parameter": named}
    model = estimator(name, **settings)
    try:
        model.fit(X, y, weight)
    except ValueError as error:
        if "cannot be estimated" in str(error) or "threshold" in str(error):
            return False
        raise
    assert np.isfinite(model.predict_params(X)).all(axis=None), seed
    # The balance gives up likelihood for the right total, so it is left out of this comparison.
    model = clone(model).set_params(balance=False).fit(X, y, weight)
    constants = estimator(name, balance=False, n_estimators=0, features=["a"])
    floor = constants.set_params(distribution=model.family_).fit(X, y, weight).score(X, y, weight)
    assert np.isfinite(model.predict_params(X)).all(axis=None), seed
    assert model.score(X, y, weight) >= floor - 1e-9 * max(abs(floor), 1), seed
    return True


@pytest.mark.slow
def test_hard_data_give_a_sound_model_or_a_clear_error(request, name, thorough):
    if name == "beta" and thorough:
        reason = "On seed 35, the search for the intercepts leaks a warning from NumPy."
        request.applymarker(pytest.mark.xfail(strict=True, raises=RuntimeWarning, reason=reason))

    def settings(seed):
        return {"n_estimators": 60} | ({"early_stopping_rounds": None} if seed % 2 else {"cv": 0.3})

    check_hard_data(name, range(50 if thorough else 5), settings)


COMMON = ["normal", "poisson", "negative_binomial", "binomial", "gamma", "lognormal", "tweedie"]


@pytest.mark.parametrize(("name", "settings"), by_default(FAMILIES, always=COMMON))
def test_hard_data_with_the_default_fit(name, settings, thorough):
    check_hard_data(name, range(5 if thorough else 1), lambda seed: settings)

"""Hard responses, weights and settings, through every way of fitting."""

import threading

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import cgbm_lgb as cg

N = 2000
STOPS = {"early_stopping_rounds": 5, "learning_rate": 0.2}


def estimator(family, X, y, weight, **settings):
    model = cg.CGBMRegressor(family, exposure="w", cv=2, **STOPS | settings).fit(X, y, weight)
    return model.predict(X)


def default(family, X, y, weight, **settings):
    return cg.CGBMRegressor(family, exposure="w", **settings).fit(X, y, weight).predict(X)


def dataset(family, X, y, weight, settings):
    params = {"distribution": family, "exposure": "w", "weight_is": "sample_weight"}
    return params | STOPS | settings, lgb.Dataset(X, y, weight=weight)


def train(family, X, y, weight, **settings):
    return cg.train(
        *dataset(family, X, y, weight, settings | {"early_stopping_rounds": 0}), 20
    ).predict(X)


def cv(family, X, y, weight, **settings):
    folds = cg.cv(*dataset(family, X, y, weight, settings), 200, nfold=2, return_cvbooster=True)
    return np.mean(folds["cvbooster"].predict(X), axis=0)


def priced(family, X, y, weight, **settings):
    """The response as the counts of a frequency times a severity, or as its amounts."""
    varied = np.where(np.asarray(y) > 0, np.random.default_rng(0).gamma(50, 1 / 50, len(X)), 0)
    counts = cg.CGBMRegressor("poisson", exposure="w", n_estimators=0)
    amounts = cg.CGBMRegressor("gamma", n_estimators=0)
    if family in ("gamma", "normal"):
        amounts, both = cg.CGBMRegressor("gamma"), {"claims": 1, "total": y}
    else:
        counts, both = cg.CGBMRegressor(family, exposure="w"), {"claims": y, "total": y * varied}
    (amounts if family in ("gamma", "normal") else counts).set_params(cv=2, **STOPS | settings)
    model = cg.FrequencySeverity(counts, amounts)
    return model.fit(X, pd.DataFrame(both, X.index), weight).predict(X)


WAYS = [estimator, pytest.param(default, marks=pytest.mark.default_fit), train, cv, priced]


@pytest.fixture(params=WAYS, ids=lambda way: way.__name__)
def fit(request):
    """Fits in one of those ways, and returns the expected totals."""
    return request.param


@pytest.fixture
def X():
    return pd.DataFrame(np.random.default_rng(0).random((N, 2)), columns=["a", "b"]).assign(w=1.0)


def draw(family, X):
    rng, mean = np.random.default_rng(1), np.exp(2 * X["a"].to_numpy())
    return rng.gamma(2, 500 * mean) if family in ("gamma", "normal") else 1.0 * rng.poisson(mean)


def is_learnt(predicted, X):
    return np.isfinite(predicted).all() and stats.spearmanr(predicted[9:], X["a"][9:])[0] > 0.85


def judge(function):
    def way(family, X, y, weight, **_):
        clean = pd.DataFrame({"a": [0.0, 1, 0, 1], "b": 0.0, "w": 1.0})
        model = cg.CGBMRegressor(family, exposure="w", n_estimators=0).fit(clean, [1, 2, 3, 5])
        return function(model, X, y, weight)

    return way


@pytest.mark.parametrize(
    "way",
    [
        *WAYS,
        judge(lambda model, X, y, weight: model.score(X, y, weight)),
        judge(lambda model, X, y, weight: cg.diagnostics.lift(model, X, y, sample_weight=weight)),
        judge(lambda model, X, y, weight: cg.report(model, X, y, "none/", sample_weight=weight)),
    ],
)
@pytest.mark.parametrize(
    ("where", "value", "message"),
    [
        ("y", np.nan, "NaN or infinite"),
        ("y", 0.5, "whole number"),
        ("w", np.inf, "exposure 'w' is NaN or infinite"),
        ("w", -1, "exposure 'w' is negative"),
        ("w", 0, "exposure 'w' is zero"),
        ("weight", np.nan, "weight is NaN or infinite"),
        ("weight", -1, "weight is negative"),
    ],
)
def test_a_bad_value_is_named_with_its_count_and_first_row(way, X, where, value, message):
    columns = X.assign(y=draw("poisson", X) + 1, weight=1.0)
    columns.loc[[7, 9], where] = value
    with pytest.raises(ValueError, match=f"{message}.* in 2 rows, first at index 7"):
        way("negative_binomial", columns[list(X)], columns["y"], columns["weight"])


def test_rows_without_exposure_add_nothing_and_predict_zero(fit, X):
    y = draw("poisson", X)
    idle = pd.concat([X, X[:50].assign(w=0.0)], ignore_index=True)
    predicted = fit("poisson", idle, np.append(y, np.zeros(50)), None)
    assert_array_equal(predicted[N:], 0)
    # cv draws LightGBM's folds, which count every row.
    assert_allclose(
        predicted[:N].sum(), fit("poisson", X, y, None).sum(), rtol=1e-2 if fit is cv else 1e-9
    )


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.slow_by_default
def test_another_unit_and_another_scale_of_weights(fit, X, unit):
    y, weight = draw("gamma", X), 1 + X["b"]
    scaled = fit("gamma", X, y * unit, weight * 1e9)
    assert_allclose(scaled / unit, fit("gamma", X, y, weight), rtol=1e-4)


@pytest.mark.parametrize("family", ["gamma", "normal", "negative_binomial"])
@pytest.mark.filterwarnings("ignore:Weight times exposure")  # That count is a severity's exposure.
def test_one_enormous_claim(fit, X, family):
    y = draw(family, X)
    y[0] = 1e9
    with pytest.warns(UserWarning, match="at index 0, which is .* of the total"):
        predicted = fit(family, X, y, None)
    assert is_learnt(predicted, X)
    assert predicted.sum() == pytest.approx(y.sum(), rel=0.05 if fit in (cv, priced) else 1e-6)


@pytest.mark.parametrize(
    ("seed", "settings"),
    [
        *((seed, {"cv": 2, **STOPS}) for seed in range(4)),
        pytest.param(0, {}, marks=pytest.mark.default_fit),
    ],
)
@pytest.mark.filterwarnings("ignore:y is .* of the total")
def test_without_balance_an_enormous_claim_costs_no_likelihood(X, seed, settings):
    y = draw("gamma", X)
    y[seed] = 1e9
    model = cg.CGBMRegressor("gamma", balance=False, **settings).fit(X, y)
    shape, _, scale = stats.gamma.fit(y, floc=0)
    assert model.score(X, y) >= stats.gamma.logpdf(y, shape, scale=scale).mean()
    assert stats.spearmanr(model.predict(X), X["a"])[0] > 0.6


@pytest.mark.parametrize("family", ["gamma", "poisson"])
@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.slow_by_default
def test_a_weight_a_billion_times_the_rest(fit, X, family, rows):
    y, weight = draw(family, X) + 1, np.where(np.arange(N) < rows, 1e9, 1)
    with pytest.warns(UserWarning, match=f"1e\\+09 times as large in {rows} row"):
        predicted = fit(family, X, y, weight)
    assert_allclose(predicted, fit(family, X, y, None), rtol=1e-5)


def test_lightgbms_objective_warns_of_such_a_weight(X):
    giant = lgb.Dataset(X, draw("poisson", X), weight=np.where(np.arange(N) < 1, 1e9, 1))
    with pytest.warns(UserWarning, match="learns next to nothing"):
        cg.train({"objective": "poisson"}, giant, 1)


def test_a_large_row_may_have_a_large_total(X):
    X.loc[0, "w"] = 900
    y = np.random.default_rng(0).poisson(X["w"] * 50)
    model = cg.CGBMRegressor("poisson", exposure="w", n_estimators=0, balance=False).fit(X, y)
    assert_allclose(model.predict(X, n_trees={}).sum(), y.sum())


@pytest.mark.parametrize(("family", "value"), [("negative_binomial", 0), ("gamma", 700)])
@pytest.mark.slow
def test_a_segment_whose_responses_are_all_the_same(fit, X, family, value):
    segment = X["b"] < 0.3
    predicted = fit(family, X, np.where(segment, value, draw(family, X)), None)
    others = predicted[~segment].mean() * (value == 0)
    assert np.median(predicted[segment]) == pytest.approx(value, rel=0.15, abs=0.15 * others)
    assert predicted.min() > 1e-6
    assert is_learnt(predicted[~segment], X[~segment])


def test_ties_do_not_collapse_a_constant_scale(X):
    y = np.where(X["b"] < 0.7, 0, np.random.default_rng(0).normal(size=N))
    model = cg.CGBMRegressor("student_t", n_estimators=0).fit(X, y)
    assert 0.1 < model.predict_params(X)["scale"][0] < 2


@pytest.mark.parametrize("family", ["gamma", "negative_binomial"])
@pytest.mark.parametrize("table", ["ten rows", "constant", "one claim"])
def test_too_little_to_learn_from_gives_the_average(fit, X, family, table):
    X = X.assign(a=1.0, b=np.nan) if table == "constant" else X[:10]
    y = draw(family, X)
    if table == "one claim" and family != "gamma":
        y = np.eye(10)[3] * 2
    if fit is priced and table == "one claim" and family != "gamma":
        with pytest.raises(ValueError, match="cannot be estimated"):
            fit(family, X, y, None)
    elif fit is cv:
        assert np.ptp(predicted := fit(family, X, y, None)) == 0 < predicted[0] < np.inf
    else:
        assert_allclose(fit(family, X, y, None), y.mean(), rtol=0.1 if fit is priced else 1e-9)


def test_two_claims_give_the_intercept_model():
    model = cg.CGBMRegressor("gamma").fit([[0.0], [1.0]], [100.0, 300.0])
    assert_allclose(model.predict([[0.5]]), 200)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_child_sample": 5}, "Did you mean 'min_child_samples'"),
        ({"per_parameter": {"maen": {}}}, "Did you mean 'mean'"),
        ({"monotone_constraints": {"aa": 1}}, "Did you mean 'a'"),
        ({"eta": 0.5, "learning_rate": 0.2}, "disagree"),
        ({"boosting": "rf"}, "reweight earlier trees"),
        ({"monotone_constraints": {"c": 1}}, "levels have no order"),
        ({"subsample": 1e-6, "subsample_freq": 1}, "less than one of"),
    ],
)
def test_bad_settings(fit, X, settings, message):
    with pytest.raises(ValueError, match=message):
        fit("poisson", X.assign(c=np.resize(["u", "v"], N)), draw("poisson", X), None, **settings)


def test_a_monotone_constraint_holds(fit, X):
    X["b"] = 0.0
    y = np.random.default_rng(0).poisson(1 + 4 * X["a"] + np.sin(15 * X["a"]))
    steps = np.diff(fit("poisson", X, y, None, monotone_constraints={"a": 1})[X["a"].argsort()])
    assert steps.min() >= 0 < steps.max()
    assert np.diff(fit("poisson", X, y, None)[X["a"].argsort()]).min() < 0


@pytest.mark.slow_by_default
def test_ctrl_c_leaves_no_thread_and_a_fit_repeats(fit, X, monkeypatch):
    y, sampling = draw("poisson", X), {"subsample": 0.5, "subsample_freq": 1, "seed": 3}
    first, threads = fit("poisson", X, y, None, **sampling), threading.enumerate()

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(lgb.Booster, "update", interrupt)
        with pytest.raises(KeyboardInterrupt):
            fit("poisson", X, y, None)
    assert threading.enumerate() == threads
    assert_array_equal(fit("poisson", X, y, None, **sampling), first)


def test_trees_that_diverge_are_not_kept(X):
    y = draw("normal", X)
    model = cg.CGBMRegressor(learning_rate=3.0, n_estimators=4, early_stopping_rounds=None)
    model.set_params(sigma__n_estimators=0, balance=False)
    with pytest.warns(UserWarning, match="worse than constants"):
        assert_allclose(model.fit(X, y).predict(X), y.mean())

"""A model with curves, levels, a surface and averaged trees, through everything that reads one."""

import lightgbm as lgb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgbm_lgb as cg
from cgbm_lgb._model.tables import Axis

pytestmark = pytest.mark.filterwarnings("ignore:Column .* in training")


def book(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.integers(18, 80, n)),
            "east": rng.integers(12, size=n) / 4,
            "north": rng.integers(12, size=n) / 4,
            "zone": pd.Categorical(3 * rng.integers(1, 80, n)),
            "make": rng.choice([*"ABC"], n),
            "trim": rng.choice([*"xyz"], n),
            "size": pd.Categorical(rng.choice([*"SML"], n), [*"SML"], ordered=True),
        }
    )
    level = np.sin(X["zone"].astype(int)) + (X["make"] + X["trim"]).isin(["Ax", "By"])
    log_mean = X["age"].fillna(90) / 90 + np.sin(X["east"] * X["north"]) + level
    return X, rng.poisson(np.exp((log_mean + X["size"].cat.codes * (X["age"] < 30)) / 2))


@pytest.fixture(scope="module")
def model():
    arguments = {"spatial": ("east", "north"), "nested": {"trim": "make"}, "learning_rate": 0.3}
    fitted = cg.CGBMRegressor("poisson", cv=2, **arguments).fit(*book(3000, 0))
    assert {"age", "zone", "trim in make", "east and north"} <= {
        *fitted.fit_summary_["degrees_of_freedom"]["mean"]
    }
    assert fitted.n_trees_["mean"] > 0
    return fitted


@pytest.fixture(scope="module")
def rows():
    X = book(300, 1)[0].astype({"zone": object})
    X.loc[:5, "age"] = [-np.inf, np.inf, 0, 18.5, 200, np.nan]
    X.loc[6:8, "zone"], X.loc[9:11, "east"], X.loc[12, "trim"] = [1, 9999, None], np.nan, "new"
    return X


def test_lightgbm_gives_the_same_predictions_and_shap_values(model, rows):
    booster, features = model.to_lightgbm(), model.lightgbm_frame(rows)
    assert_allclose(booster.predict(features), model.predict(rows), rtol=1e-12)
    contributions = model.contributions(rows)
    assert_allclose(contributions.sum(axis=1), np.log(model.predict(rows)), atol=1e-11)
    gap = contributions - booster.predict(features, pred_contrib=True)
    # The export has a leaf with one row for each unused code between the zones' numbers.
    assert_allclose(gap.drop(columns=["zone", "base"]), 0, atol=1e-9)
    assert_allclose(gap[["zone", "base"]], np.tile([1, -1], (len(rows), 1)) * gap["zone"][0])
    assert abs(gap["zone"][0]) < 0.01
    parts = sum(own.predict(features) for own in model.boosters_["mean"])
    assert_allclose(parts + model.intercepts_["mean"], np.log(model.predict(rows)), atol=1e-11)


def test_lightgbm_takes_a_code_that_is_no_level_for_an_unknown_one(model, rows):
    booster, features = model.to_lightgbm(), model.lightgbm_frame(rows)
    unknown = booster.predict(features.assign(zone=np.nan))
    for code in (-1, 0, 4, 5000):
        assert_allclose(booster.predict(features.assign(zone=code)), unknown, rtol=1e-12)


def test_onnx_gives_the_same_predictions(model, rows):
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    (found,) = session.run(None, {"features": model.lightgbm_frame(rows).to_numpy("float32")})
    assert_allclose(found.ravel(), model.predict(rows), rtol=1e-4)


def test_saving_holding_and_curves(model, rows, tmp_path):
    model.save(tmp_path / "m")
    loaded = cg.load(tmp_path / "m")
    assert_array_equal(loaded.predict(rows), model.predict(rows))
    assert (loaded.fit_summary_, loaded.n_trees_) == (model.fit_summary_, model.n_trees_)
    at_40 = model.predict(rows.assign(age=40))
    assert_allclose(loaded.hold({"age": 40}).predict(rows.drop(columns="age")), at_40, rtol=1e-12)
    assert_allclose(model.ice(rows, "age", grid=range(30, 50))[40], at_40, rtol=1e-12)


def test_earlier_stages_lead_from_the_smooth_terms_to_the_model(model):
    (X, y), last = book(3000, 0), model.n_trees_["mean"]
    losses = [
        -model.predict_dist(X, n_trees={"mean": k}).logpdf(y).mean() for k in (0, last // 2, last)
    ]
    assert losses[0] > losses[1] > losses[2] == pytest.approx(-model.score(X, y), abs=1e-3)


def test_it_starts_another_fit_whose_rows_have_other_levels(model, rows):
    X, y = book(500, 2)
    X["zone"] = X["zone"].cat.add_categories([1]).mask(X.index < 50, 1)
    frozen = cg.CGBMRegressor(
        "negative_binomial", per_parameter={"mean": {"n_estimators": 0}}, cv=2
    )
    with pytest.warns(UserWarning, match="levels that init_model has not learnt"):
        frozen.fit(X[X.columns[::-1]], y, init_model=model)
    assert_allclose(frozen.predict(rows), model.predict(rows), rtol=1e-12)
    assert_allclose(frozen.to_lightgbm().predict(frozen.lightgbm_frame(rows)), model.predict(rows))


def test_train_and_cv_take_smooth_terms_on_request():
    X, y = book(1500, 0)
    params = {"distribution": "poisson", "smooth": True, "verbosity": -1}
    X = X.astype({"make": "category", "trim": "category"})
    trained = cg.train(params, lgb.Dataset(X, y), 3)
    same = cg.CGBMRegressor("poisson", smooth=True, n_estimators=3, early_stopping_rounds=None)
    assert_allclose(trained.predict(X), same.fit(X, y).predict(X), rtol=1e-9)
    folds = [(np.arange(1000), np.arange(1000, 1500))]
    found = cg.cv(params, lgb.Dataset(X, y), 3, folds=folds, return_cvbooster=True)
    (fold,) = found["cvbooster"].boosters
    assert -fold.score(X[1000:], y[1000:]) == pytest.approx(found["valid nll-mean"][-1], abs=2e-3)


@pytest.mark.parametrize("edges", [[0.5], [-1.0, 0.0, 0.0, 2.5], np.linspace(-3, 3, 300)])
def test_a_long_column_finds_the_cells_of_a_short_one(edges):
    axis = Axis(0, len(edges) + 2, np.array(edges))
    noise = np.random.default_rng(0).normal(size=100_000)
    column = np.array([*edges, np.nan, -np.inf, np.inf, *noise])
    expected = np.where(np.isnan(column), len(edges) + 1, np.digitize(column, edges, right=True))
    assert_array_equal(axis.cells_in(column), expected)
    assert_array_equal(axis.cells_in(column[:1000]), expected[:1000])


@pytest.mark.parametrize("family", ["normal", "gamma", "laplace", "lognormal", "bivariate_normal"])
def test_the_prediction_needs_only_some_parameters_and_is_still_the_mean(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    both = rng.gamma(np.exp(1 + X), np.exp(X[:, ::-1]))
    y = both if family == "bivariate_normal" else both[:, 0]
    model = cg.CGBMRegressor(family, n_estimators=3, early_stopping_rounds=None, balance=False)
    model.fit(X, y)
    assert_array_equal(model.predict(X), model.predict_dist(X).mean())

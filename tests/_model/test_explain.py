"""Explanations, exports and tariffs: each must give the model's predictions back."""

import json
import re
import subprocess
import sys
from pathlib import Path

import lightgbm as lgb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES

ONE_EACH = [[feature] for feature in FEATURES]


@pytest.fixture
def X(X):
    X["Area"] = X["Area"].cat.as_ordered()
    X.loc[X.index[::7], ["VehAge", "Region"]] = np.nan
    return X


@pytest.fixture
def new(X):
    """With a level that is unknown, and missing values where training had none."""
    rows = X[:600].astype({"VehBrand": str, "BonusMalus": float})
    rows.loc[rows.index[::5], ["BonusMalus", "VehGas", "Area"]] = np.nan
    rows.loc[rows.index[::11], "VehBrand"] = "new"
    return rows


@pytest.fixture(params=["plain", "no trees", "starting model", "zero as missing", "held"])
def model(request, quick, X, y):
    """Additive on the link scale, so that it is a tariff too."""
    model, start = quick(interaction_constraints=ONE_EACH, n_estimators=40), None
    if request.param == "no trees":
        model.set_params(n_estimators=0)
    if request.param == "zero as missing":
        model.set_params(zero_as_missing=True)
    if request.param == "starting model":
        dataset = lgb.Dataset(X[["Region", "BonusMalus"]], y / X["Exposure"], weight=X["Exposure"])
        start = lgb.train({"objective": "poisson", "num_leaves": 2, "verbosity": -1}, dataset, 30)
    model.fit(X, y, init_model=start)
    return model.hold({"Region": X["Region"].mode()[0]}) if request.param == "held" else model


unknown_values = pytest.mark.filterwarnings("ignore:Column .* in training")


@unknown_values
@pytest.mark.parametrize("parameter", ["mean", "size"])
def test_exports_contributions_and_tariffs_give_the_predictions(model, new, parameter):
    expected = model.predict_params(new)[parameter]
    booster = lgb.Booster(model_str=model.to_lightgbm(parameter).model_to_string())
    frame = model.lightgbm_frame(new)
    assert_allclose(booster.predict(frame), expected, rtol=1e-12)
    assert_allclose(booster.predict(frame, raw_score=True), np.log(expected), atol=1e-12)
    contributions = model.contributions(new, parameter)
    assert_allclose(contributions.sum(axis=1), np.log(expected), atol=1e-12)
    assert_allclose(contributions, booster.predict(frame, pred_contrib=True), atol=1e-12)

    tariff = model.tariff(parameter)
    price = np.full(len(new), tariff.base)
    for label, table in tariff.tables.items():
        values = new[label].to_numpy()[:, None]
        if "level" in table:
            hits = values == table["level"].to_numpy()[:-1]
        else:
            hits = (table["above"].to_numpy() < values) & (values <= table["up_to"].to_numpy())
        price *= table["relativity"].to_numpy()[np.where(hits.any(axis=1), hits.argmax(axis=1), -1)]
    assert_allclose(price, expected, rtol=1e-12)
    assert_allclose(tariff.predict(new.assign(Exposure=1.0)), expected, rtol=1e-12)


@pytest.mark.parametrize("leaves", [31, 300])
def test_contributions_of_deep_trees_are_lightgbms(quick, X, y, leaves):
    model = quick(num_leaves=leaves, min_child_samples=3, n_estimators=4).fit(X, y)
    theirs = model.to_lightgbm().predict(model.lightgbm_frame(X[:2500]), pred_contrib=True)
    ours = model.set_params(n_jobs=2).contributions(X[:2500])
    assert ours.columns.tolist() == [*FEATURES, "base"]
    assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("kind", ["gain", "split"])
def test_importance_is_lightgbms(fitted, kind):
    for name in ("mean", "size"):
        theirs = fitted.to_lightgbm(name).feature_importance(kind)
        assert_allclose(fitted.importance(kind)[name], theirs, rtol=1e-6)
    assert fitted.feature_importances_.tolist() == [*fitted.importance("split").sum(axis=1), 0]


@pytest.mark.parametrize("family", ["normal", "binomial"])
def test_other_links_export_too(quick, X, y, family):
    model = quick(family, exposure=None, offset="Exposure").fit(X, y.clip(upper=1))
    expected = model.predict(X.assign(Exposure=0.0))
    assert_allclose(model.to_lightgbm().predict(model.lightgbm_frame(X)), expected, atol=1e-12)
    with pytest.raises(ValueError, match="needs a log link"):
        model.tariff()


@unknown_values
def test_the_documented_recipe_scores_without_this_package(quick, X, y, new, tmp_path):
    X["VehPower"] = X["VehPower"].astype("category")
    model = quick(n_estimators=40).fit(X, y).hold({"DrivAge": 40})
    model.to_lightgbm("mean").save_model(tmp_path / "mean.txt")
    (tmp_path / "recipe.json").write_text(model.lightgbm_recipe())
    new.loc[new.index[::3], "VehPower"] = np.nan
    new.to_csv(tmp_path / "new.csv")
    page = (Path(__file__).parents[2] / "docs/export.md").read_text(encoding="utf-8")
    (code,) = (b for b in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "def encode" in b)
    script = f"import sys\nsys.modules['cgbm_lgb'] = None\n{code}\n"
    script += "print(json.dumps(score(pd.read_csv('new.csv')).tolist()))"
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert_allclose(
        json.loads(run.stdout or run.stderr), model.predict_params(new)["mean"], rtol=1e-12
    )


@unknown_values
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_export_goes_on_to_onnx(model, new):
    import onnxmltools
    import onnxruntime
    from onnxmltools.convert.common.data_types import FloatTensorType

    frame = model.lightgbm_frame(new).to_numpy(np.float32)
    types = [("x", FloatTensorType([None, frame.shape[1]]))]
    graph = onnxmltools.convert_lightgbm(model.to_lightgbm(), initial_types=types)
    (scores,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"x": frame})
    if not getattr(model, "zero_as_missing", False):  # ONNX has no such rule.
        assert_allclose(scores[:, 0], model.predict_params(new)["mean"], rtol=1e-5)


def test_shaps_plots_show_the_levels(quick, X, y):
    import shap

    plt.switch_backend("agg")
    X["VehGas"] = X["VehGas"].cat.rename_categories({"Diesel": r"$\oil$"})
    model = quick(n_estimators=40).fit(X, y)
    explanation = model.explain(X[:300], "mean")
    assert_array_equal(explanation.values, model.contributions(X[:300]).iloc[:, :-1])
    for plot in (shap.plots.bar, shap.plots.beeswarm):
        plot(explanation, show=False)
        assert "BonusMalus" in [label.get_text() for label in plt.gca().get_yticklabels()]
        plt.close()
    for feature, level in (("Region", "North"), ("Area", "C"), ("VehGas", "Regular")):
        shap.plots.scatter(explanation[:, feature], color=explanation[:, "DrivAge"], show=False)
        plt.gcf().canvas.draw()
        assert level in [label.get_text() for label in plt.gcf().axes[0].get_xticklabels()]
        plt.close()


@pytest.mark.parametrize("feature", ["BonusMalus", "Density", "Area", "VehBrand"])
def test_ice_is_the_prediction_with_one_feature_replaced(fitted, X, feature):
    rows = X.dropna()[:200]
    curves = {of: fitted.ice(rows, feature, of) for of in (None, "size", "variance", 0.99)}
    assert 5 < curves[None].shape[1] <= 50
    for value in curves[None].columns[::4]:
        mean, size = fitted.predict_params(rows.assign(**{feature: value})).to_numpy().T
        law = stats.nbinom(size, size / (size + mean))
        for curve, expected in zip(
            curves.values(), (mean, size, law.var(), law.ppf(0.99)), strict=True
        ):
            assert_allclose(curve[value], expected)
    weight = rows["Exposure"]
    dependence = fitted.partial_dependence(rows, feature, "variance", sample_weight=weight)
    assert_allclose(dependence, weight @ curves["variance"] / weight.sum())


def test_a_held_feature_needs_no_column_and_survives_saving(fitted, X, tmp_path):
    rows = X.dropna()
    fitted.hold({"BonusMalus": 120, "Region": "North"}).save(tmp_path / "model")
    held = cg.load(tmp_path / "model").predict(rows.drop(columns=["BonusMalus", "Region"]))
    assert_array_equal(held, fitted.predict(rows.assign(BonusMalus=120, Region="North")))
    assert not np.allclose(held, fitted.predict(rows))


def test_a_tariff_recovers_true_relativities_without_the_control_variable():
    rng = np.random.default_rng(0)
    year = rng.integers(2020, 2024, 40_000)
    # Zone B grew while claims rose, so without the year it would get the blame.
    zone = np.where(rng.random(len(year)) < (year - 2019.5) / 4, "B", "A")
    X, y = (
        pd.DataFrame({"Year": year, "Zone": zone}),
        rng.poisson(np.where(zone == "B", 0.6, 0.4) * 1.3 ** (year - 2023)),
    )
    model = cg.CGBMRegressor("poisson", max_depth=1, n_estimators=300, early_stopping_rounds=None)
    tariff = model.fit(X, y).hold({"Year": 2023}).tariff(reference={"Zone": "A"})
    assert tariff.base == pytest.approx(0.4, rel=0.05)
    assert tariff.to_frame()["feature"].unique().tolist() == ["(base rate)", "Zone"]
    assert tariff.tables["Zone"]["relativity"][:2].tolist() == pytest.approx([1, 1.5], rel=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X: m.tariff(), "one feature each"),
        (lambda m, X: m.contributions(X, "sise"), "Did you mean 'size'"),
        (lambda m, X: m.importance("weight"), "'gain', 'split'"),
        (lambda m, X: m.ice(X, "Regoin"), "Did you mean 'Region'"),
        (lambda m, X: m.ice(X, "Region", 99), "probability between 0 and 1"),
        (lambda m, X: m.ice(X, "Region", grid=["Nort"]), "Did you mean 'North'"),
        (lambda m, X: m.hold({"Exposure": 1}), "no feature 'Exposure'"),
        (lambda m, X: m.hold({"DrivAge": "old"}), "must hold numbers"),
    ],
)
def test_bad_arguments(fitted, X, call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted, X.dropna())


def test_an_export_reads_whole_numbers_as_they_are_and_refuses_categories(quick, X, y):
    model = quick(features=["VehPower"], categorical_feature=["VehPower"]).fit(X, y)
    booster = lgb.Booster(model_str=model.to_lightgbm().model_to_string())
    assert_allclose(booster.predict(X[["VehPower"]]), model.predict_params(X)["mean"])
    with pytest.raises(ValueError, match="categorical_feature do not match"):
        booster.predict(X[["VehPower"]].astype("category"))

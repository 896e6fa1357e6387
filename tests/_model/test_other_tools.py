"""What shap and ONNX Runtime make of a model."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cgbm_lgb as cg
from cgbm_lgb._model import export

QUICK = {"n_estimators": 15, "max_depth": 2, "early_stopping_rounds": None}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    zone = rng.choice(np.array(["city", "coast", "hills", None], object), 1500)
    X = pd.DataFrame({"age": rng.integers(18, 80, 1500), "zone": zone})
    return X, rng.binomial(1, np.where(zone == "city", 0.7, 0.1) + X["age"] / 400)


@pytest.mark.parametrize("family", ["binomial", "poisson", "normal"])
def test_the_only_output_of_onnx_is_the_parameter(table, family):
    import onnxruntime

    X, y = table
    model = cg.CGBMRegressor(family, **QUICK).fit(X, y)
    session = onnxruntime.InferenceSession(export.to_onnx(model.model_, None).SerializeToString())
    (output,) = session.run(None, {"features": model.lightgbm_frame(X).to_numpy("float32")})
    assert_allclose(output[:, 0], model.predict(X), rtol=1e-5)


def test_shap_draws_violins_and_finds_cohorts_with_levels(table):
    import shap

    plt.switch_backend("agg")
    X, y = table
    explanation = cg.CGBMRegressor("binomial", **QUICK).fit(X, y).explain(X[:200])
    shap.plots.violin(explanation, show=False)
    assert [label.get_text() for label in plt.gca().get_yticklabels()] == ["age", "zone"]
    plt.close()
    cohorts = explanation.cohorts(2).cohorts.values()
    zones = [set(own.display_data[:, 1]) for own in cohorts]
    assert zones == [{"city"}, {"coast", "hills", "(missing)"}]

"""What a Dataset's weights and init_score are taken to be."""

import lightgbm as lgb
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cgbm_lgb as cg

from .problems import OFFSET, N, X, frequencies, labels


@pytest.fixture(scope="module")
def averages():
    """Average amounts over 1 to 10 claims with a dispersion of 1, and those numbers."""
    rng = np.random.default_rng(3)
    claims = rng.integers(1, 11, N).astype(float)
    return rng.gamma(claims, 1000.0) / claims, claims


@pytest.mark.parametrize("loss", ["objective", "distribution"])
def test_the_dispersion_hinges_on_what_the_weights_are(averages, loss):
    def dispersion(weight_is):
        params = {loss: "gamma", "weight_is": weight_is, "num_leaves": 2}
        model = cg.train(params, lgb.Dataset(X, averages[0], weight=averages[1]), 3)
        return model.predict_params(X)["dispersion"].mean()

    assert dispersion("exposure") == pytest.approx(1.0, rel=0.08)
    assert dispersion("sample_weight") == pytest.approx(0.18, rel=0.15)
    with pytest.raises(ValueError, match=r'"weight_is".*"exposure".*"sample_weight"'):
        dispersion(None)


def test_without_weight_is_only_results_that_need_the_dispersion_fail(averages, tmp_path):
    dataset = lgb.Dataset(X, averages[0], weight=averages[1])
    cg.train({"objective": "gamma"}, dataset, 3).save(tmp_path / "model")
    model = cg.load(tmp_path / "model")
    assert_allclose(model.to_lightgbm().predict(model.lightgbm_frame(X)), model.predict(X))
    assert_allclose(np.exp(model.contributions(X).sum(axis=1)), model.predict(X))
    assert model.partial_dependence(X, "power").between(500, 2000).all()
    assert "unknown" in model._repr_html_()
    for call in (
        model.predict_dist,
        model.predict_params,
        lambda X: model.score(X, averages[0]),
        lambda X: model.to_lightgbm("dispersion"),
        lambda X: model.ice(X, "power", "variance"),
    ):
        with pytest.raises(ValueError, match="weight_is"):
            call(X)


def test_score_reads_weights_as_the_dataset_did(averages):
    average, claims = averages
    params = {"objective": "gamma", "weight_is": "exposure"}
    model = cg.train(params, lgb.Dataset(X, average, weight=claims), 3)
    mean, dispersion = model.predict_params(X).to_numpy().T
    law = stats.gamma(claims / dispersion, scale=mean * dispersion)
    assert model.score(X, average, claims) == pytest.approx(law.logpdf(average * claims).mean())


def test_init_score_is_an_offset_that_predictions_leave_out(X, y):
    features = X.drop(columns="Exposure")
    dataset = lgb.Dataset(features, y, init_score=np.log(X["Exposure"]))
    by_offset = cg.train({"distribution": "poisson"}, dataset, 10)
    by_weight = cg.train({"distribution": "poisson"}, frequencies(X, y), 10)
    assert_allclose(by_offset.predict(X), by_weight.predict(X), rtol=1e-5)
    assert by_offset.predict(X) @ X["Exposure"] == pytest.approx(y.sum())


def test_an_init_score_is_never_dropped_in_silence():
    y = labels("gamma", X)
    model = cg.train({"objective": "gamma"}, lgb.Dataset(X, y, init_score=OFFSET + 6), 30)
    with pytest.raises(ValueError, match="init_score, so give that too"):
        cg.cross_val_params(model, X, y)
    unseen = cg.cross_val_params(model, X, y, cv=2, init_score=OFFSET + 6)["mean"]
    assert unseen.mean() == pytest.approx(model.predict(X).mean(), rel=0.05)
    with pytest.warns(UserWarning, match="init_score, which is left out"):
        model.score(X, y)
    table = X.assign(o=OFFSET + 6)
    whole = cg.CGBMRegressor("gamma", offset="o", n_estimators=0).fit(table, y, init_model=model)
    assert_allclose(whole.predict(table), model.predict(X) * np.exp(OFFSET + 6))
    assert whole.intercepts_ == model.intercepts_

"""The insurance model on freMTPL2. Run with ``pytest -m real_data``."""

import dask.dataframe as dd
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.metrics import mean_poisson_deviance

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES

pytestmark = pytest.mark.real_data

PAPER = {"max_depth": 2, "learning_rate": 0.01, "min_data_in_leaf": 20}


@pytest.fixture(scope="module")
def policies():
    return cg.datasets.load_fremtpl2()


def losses_over_seeds(policies, response, **arguments):
    learn, test = (policies[policies["LearnTest"] == part] for part in "LT")
    losses = []
    for seed in range(3):
        model = cg.CGBMRegressor(features=FEATURES, random_state=seed, **arguments)
        model.fit(learn, learn[response])
        assert model.predict(learn).sum() == pytest.approx(learn[response].sum(), rel=1e-6)
        losses.append(-model.score(test, test[response]))
        print(f"{arguments}, seed {seed}: {losses[-1]:.5f} with {model.n_trees_}")
    return np.array(losses)


def test_the_raw_files_give_the_books_data_and_split(tmp_path, policies):
    cg.datasets.load_fremtpl2(clean=False).to_parquet(tmp_path / "freMTPL2freq.parquet")
    cg.datasets.load_fremtpl2_claims().to_parquet(tmp_path / "freMTPL2sev.parquet")
    rebuilt = cg.datasets.load_fremtpl2(tmp_path)
    learn = rebuilt[rebuilt["LearnTest"] == "L"]
    assert (len(rebuilt), len(learn), (learn["ClaimNb"] > 0).sum()) == (678_007, 610_206, 22_434)
    assert rebuilt.drop(columns="ClaimTotal").equals(policies.drop(columns="ClaimTotal"))
    np.testing.assert_allclose(rebuilt["ClaimTotal"], policies["ClaimTotal"])


def test_penalties_that_swing_to_and_fro_settle(policies, monkeypatch):
    """Those of the size do so here, and its terms then depended on where the steps ran out."""

    def sizes(most_steps):
        monkeypatch.setattr("cgbm_lgb._fit.smooth.fitting.MOST_STEPS", most_steps)
        plain = {"smooth": True, "n_estimators": 1, "early_stopping_rounds": None}
        model = cg.CGBMRegressor("negative_binomial", exposure="Exposure", features=FEATURES)
        model.set_params(**plain).fit(policies, policies["ClaimNb"])
        return model.predict_params(policies)["size"]

    np.testing.assert_allclose(sizes(15), sizes(16), rtol=0.01)


def test_counts(policies):
    model = {"distribution": "negative_binomial", "exposure": "Exposure"}
    cyclic = losses_over_seeds(policies, "ClaimNb", **model)
    constant = {"size": {"n_estimators": 0}}
    mean_only = losses_over_seeds(policies, "ClaimNb", per_parameter=constant, **model)
    assert cyclic.max() <= 0.1553
    assert cyclic.mean() <= mean_only.mean()


def test_amounts(policies):
    claims = policies[policies["ClaimNb"] > 0]
    model = {"distribution": "gamma", "exposure": "ClaimNb", **PAPER}
    cyclic = losses_over_seeds(claims, "ClaimTotal", **model)
    constant = {"dispersion": {"n_estimators": 0}}
    mean_only = losses_over_seeds(claims, "ClaimTotal", per_parameter=constant, **model)
    assert cyclic.max() <= 8.60
    assert cyclic.mean() < mean_only.mean()


@pytest.mark.filterwarnings("ignore:subsample has no effect", "ignore:poisson_max_delta_step")
def test_the_chapters_frequency_model(policies):
    def pooled(name, kept):
        return (
            policies[name].astype(str).where(policies[name].isin(kept), "other").astype("category")
        )

    X = pd.DataFrame(
        {
            "DrivAge": policies["DrivAge"],
            "LogDensity": np.log(policies["Density"]),
            "VehAge": policies["VehAge"].clip(upper=25),
            "VehPower": policies["VehPower"],
            "VehGas": policies["VehGas"],
            "Region": pooled("Region", ["R11", "R24", "R52", "R53", "R82", "R93"]),
            "VehBrand": pooled("VehBrand", ["B1", "B2", "B3", "B5", "B12"]),
        }
    )
    claims, exposure, learn = (
        policies["ClaimNb"],
        policies["Exposure"],
        policies["LearnTest"] == "L",
    )
    settings = {
        "learning_rate": 0.02,
        "num_leaves": 31,
        "reg_lambda": 0,
        "reg_alpha": 2,
        "colsample_bynode": 0.8,
        "subsample": 0.8,
        "min_child_samples": 20,
        "min_split_gain": 0.1,
    }
    dataset = lgb.Dataset(X[learn], (claims / exposure)[learn], weight=exposure[learn])
    params = settings | {"poisson_max_delta_step": 0.1}
    model = cg.train(params | {"objective": "poisson"}, dataset, 241)
    for rows, published in ((learn, 46.297), (~learn, 46.896)):
        frequency = (claims / exposure)[rows]
        deviance = mean_poisson_deviance(
            frequency, model.predict(X[rows]), sample_weight=exposure[rows]
        )
        print(f"deviance {100 * deviance:.3f}, published {published}")
        assert 100 * deviance == pytest.approx(published, abs=0.02)
    assert model.importance()["mean"].nlargest(2).index.tolist() == ["DrivAge", "LogDensity"]

    both = cg.train(
        params | {"distribution": "negative_binomial", "weight_is": "exposure"}, dataset, 241
    )
    estimator = cg.CGBMRegressor(
        "negative_binomial",
        exposure="Exposure",
        n_estimators=241,
        early_stopping_rounds=None,
        **settings,
    ).fit(X.assign(Exposure=exposure)[learn], claims[learn])
    np.testing.assert_allclose(both.predict_params(X), estimator.predict_params(X), rtol=1e-12)


@pytest.mark.parametrize("n_workers", [2, 3])
def test_counts_on_a_cluster(policies, n_workers, tmp_path):
    """Sorted by region, each partition has levels of its own."""
    learn, test = (policies[policies["LearnTest"] == part] for part in "LT")
    learn = learn.sort_values("Region", kind="stable", ignore_index=True)
    counts = {"distribution": "negative_binomial", "exposure": "Exposure", "features": FEATURES}
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    for k, rows in enumerate(np.array_split(learn.index, 6)):
        learn.loc[rows].to_parquet(tmp_path / f"{k}.parquet")
    with Client(n_workers=n_workers, threads_per_worker=1, **on_loopback):
        lazy = dd.read_parquet(tmp_path)
        for rounds in ({"early_stopping_rounds": None}, {}):
            ours = cg.dask.DaskCGBMRegressor(**counts, **rounds).fit(lazy, lazy["ClaimNb"])
            local = cg.CGBMRegressor(**counts, **rounds).fit(learn, learn["ClaimNb"])
            losses = [-model.score(test, test["ClaimNb"]) for model in (ours, local)]
            print(f"{n_workers} workers, {rounds}: {losses[0]:.5f} against {losses[1]:.5f}")
            assert losses[0] == pytest.approx(losses[1], abs=0.0003)
            total = ours.predict(lazy).sum().compute()
            assert total == pytest.approx(learn["ClaimNb"].sum(), rel=1e-9)

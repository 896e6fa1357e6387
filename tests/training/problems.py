"""The tables, labels and Datasets that LightGBM and we are both trained on."""

from copy import deepcopy

import lightgbm as lgb
import numpy as np
import pandas as pd

import cgbm_lgb as cg

N = 3000
QUIET = {"verbosity": -1, "force_row_wise": True}


def table(n=N, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "driver age": rng.integers(18, 90, n),
            "power": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "region": pd.Categorical(rng.choice(list("qwertyui"), n), list("zuiqwerty")),
            "code": rng.choice([0, 3, 7, 50, 11, 12], n),
            "rare": (rng.random(n) < 0.03) * rng.random(n),
        }
    )


def labels(objective, X, seed=0):
    rng = np.random.default_rng(seed)
    eta = 0.5 * (X["driver age"] < 30) + 0.3 * X["power"].fillna(1) + 0.4 * (X["code"] == 7)
    mean = np.exp(eta + 0.5 * X["region"].isin(["w", "y"]) - 0.5).to_numpy()
    return {
        "poisson": rng.poisson(mean),
        "gamma": rng.gamma(2, 500 * mean),
        "tweedie": rng.gamma(2 * rng.poisson(mean), 100),
        "regression": rng.normal(mean),
        "binary": rng.random(len(X)) < mean / (1 + mean),
    }[objective].astype(float)


X, NEW = table(), table(1000, 1)
WEIGHT, OFFSET = np.random.default_rng(2).uniform([0.1, -0.5], [3, 0.5], (N, 2)).T.copy()


def both(params, make, rounds=25, **arguments):
    """The same call to LightGBM and to us, each on Datasets of its own."""
    params = params | QUIET
    return [
        train(params, num_boost_round=rounds, **make(), **deepcopy(arguments))
        for train in (lgb.train, cg.train)
    ]


def with_validation(objective, **fields):
    def make():
        train = lgb.Dataset(X, labels(objective, X), **fields)
        valid = lgb.Dataset(NEW, labels(objective, NEW, 1), reference=train)
        return {"train_set": train, "valid_sets": [valid, train], "valid_names": ["new", "old"]}

    return make


def frequencies(X, y, **fields):
    features = X.drop(columns="Exposure")
    return lgb.Dataset(features, y / X["Exposure"], weight=X["Exposure"], **fields)


COUNTS = {"distribution": "negative_binomial", "weight_is": "exposure"}

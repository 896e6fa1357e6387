"""Policies, and models that have learnt a known rate on them without noise."""

import numpy as np
import pandas as pd

import cgbm_lgb as cg


def make_policies(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "Age": rng.integers(18, 80, n),
            "Use": rng.choice(["business", "private", "taxi"], n, p=[0.3, 0.5, 0.2]),
            "Value": np.round(rng.lognormal(9.6, 0.5, n), -2),
            "Colour": rng.choice(["red", "blue"], n),
            "Exposure": rng.uniform(0.2, 1, n),
        }
    )


def true_rate(X):
    young, use = X["Age"] <= 25, X["Use"].map({"business": 1.2, "private": 1.0, "taxi": 1.5})
    rate = 2 * np.where(young, 1.6, 1) * np.where(X["Age"] > 50, 0.8, 1) * use
    return rate * np.where(X["Value"] > 20_000, 1.3, 1) * np.where(young & (use == 1.5), 2, 1)


def learnt(X, rate, **arguments):
    settings = {"n_estimators": 20, "learning_rate": 0.5, "early_stopping_rounds": None}
    settings |= {"lambda_l2": 0, "min_data_in_leaf": 5, "max_bin": 1000}
    model = cg.CGBMRegressor("poisson", exposure="Exposure", **settings | arguments)
    return model.fit(X, rate * X["Exposure"])


def sweep(model, X, name, grid):
    """Each policy's prices along one column."""
    rows = X.iloc[np.repeat(np.arange(len(X)), len(grid))].assign(**{name: np.tile(grid, len(X))})
    return model.predict(rows).reshape(len(X), -1)


def reversals(prices):
    steps = np.diff(np.log(prices))
    return np.count_nonzero(np.diff(np.sign(steps[abs(steps) > 1e-7])))

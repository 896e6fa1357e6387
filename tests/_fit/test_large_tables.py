"""Large tables, which are reordered, worked on in chunks and get fewer folds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cgbm_lgb as cg

ROLES = {"exposure": "years", "offset": "loading", "weight": "weight"}
FIXED = {"n_estimators": 5, "early_stopping_rounds": None}


def portfolio(n, seed):
    """Policies, their negative binomial counts, and the true parameters per year on risk.

    The exposure, the offset and the weight all vary by row, so none can slip out of line unnoticed.
    """
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "region": pd.Categorical.from_codes(rng.integers(4, size=n), list("NESW")),
            "noise": rng.integers(10, size=n),
            "years": rng.uniform(0.2, 2, n),
            "loading": rng.normal(0, 0.4, n),
            "weight": rng.uniform(0.5, 1.5, n),
        }
    )
    young, north = X["age"] < 30, X["region"] == "N"
    mean = np.exp(X["loading"] - X["age"] / 100 + 0.4 * north + 0.3 * young * north)
    truth = pd.DataFrame({"mean": mean, "size": np.where(young, 0.8, 2.0)})
    return X, true_counts(X, truth).rvs(random_state=rng), truth


def true_counts(X, truth):
    return stats.nbinom(X["years"] * truth["size"], truth["size"] / (truth["size"] + truth["mean"]))


@pytest.mark.default_fit
def test_the_default_fit_finds_the_truth():
    (X, y, _), (new, y_new, truth) = portfolio(120_000, 0), portfolio(50_000, 1)
    model = cg.CGBMRegressor("negative_binomial", **ROLES).fit(X, y)

    errors = np.sqrt((np.log(model.predict_params(new) / truth) ** 2).mean())
    excess = true_counts(new, truth).logpmf(y_new) - model.predict_dist(new).logpdf(y_new)
    assert errors["mean"] < 0.03
    assert errors["size"] < 0.1
    assert excess.mean() < 0.0005
    assert X["weight"] @ model.predict(X) == pytest.approx(X["weight"] @ y)
    # With so many rows nothing overfits, so the sampled training rows gain what the others do.
    gains = model.history_[["train", "validation"]].sum()
    assert gains["train"] == pytest.approx(gains["validation"], rel=0.3)


def test_copies_of_a_table_give_the_model_of_that_table():
    """Only the copies are reordered and cut into chunks. No setting here counts rows."""
    X, y, _ = portfolio(6000, 0)
    uncounted = {"min_data_in_leaf": 1, "min_data_in_bin": 1, "lambda_l2": 0}
    uncounted |= {"cat_l2": 0, "cat_smooth": 0, "min_sum_hessian_in_leaf": 0}
    model = cg.CGBMRegressor("negative_binomial", **ROLES, max_depth=2, **FIXED, **uncounted)
    expected = model.fit(X, y).predict_params(X)
    assert (expected.nunique() > 1).all()
    model.fit(pd.concat([X] * 20, ignore_index=True), np.tile(y, 20))
    assert_allclose(model.predict_params(X), expected, rtol=1e-5)


def test_the_training_loss_is_that_of_a_sample():
    rng = np.random.default_rng(0)
    X = np.sort(
        rng.normal(size=(70_000, 1)), axis=0
    )  # Sorted, so that the first rows would not do.
    y = rng.normal(X[:, 0], np.where(X[:, 0] > 0, 2, 0.5))
    # As validation rows, the same rows are all measured.
    history = cg.CGBMRegressor(**FIXED).fit(X, y, X_val=X, y_val=y).history_
    assert not np.allclose(history["train"], history["validation"], rtol=1e-4)
    assert_allclose(history["train"], history["validation"], rtol=0.25)

"""LightGBM seeds its row and threshold draws anew whenever any setting is reset."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest

import cgbm_lgb as cg

GOSS = {"boosting": "goss", "top_rate": 0.001, "other_rate": 0.1, "min_data_in_leaf": 1}


@pytest.mark.parametrize("resets", [False, True])
def test_goss_draws_other_rows_in_each_round(resets):
    rng = np.random.default_rng(0)
    group = rng.integers(10, size=4000)
    y = rng.poisson(3 + group / 2)
    params = {"distribution": "poisson", "num_leaves": 10, "learning_rate": 0.05, **GOSS}
    callbacks = [lgb.reset_parameter(learning_rate=lambda k: 0.05 + 1e-9 * k)] * resets
    model = cg.train(params, lgb.Dataset(group[:, None], y), 100, callbacks=callbacks)
    # The same tenth of the rows would lead to that tenth's means, which are off by about 0.35.
    assert (
        np.std(model.predict(group[:, None]) - pd.Series(y).groupby(group).transform("mean")) < 0.12
    )


def test_extra_trees_draw_other_thresholds_after_a_callback_resets_a_setting():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 1))
    params = {"distribution": "poisson", "max_depth": 1, "extra_trees": True}
    reset = lgb.reset_parameter(learning_rate=lambda k: 0.1 * 0.99**k)
    rows = lgb.Dataset(X, rng.poisson(np.exp(3 * X[:, 0])))
    assert len(np.unique(cg.train(params, rows, 30, callbacks=[reset]).predict(X))) > 20

"""What the loop relies on in LightGBM, so that a new release cannot change it unnoticed."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgbm_lgb as cg
from cgbm_lgb._data.learn_schema import learn_schema
from cgbm_lgb._fit import lightgbm_params
from cgbm_lgb._fit.bins import Bins
from cgbm_lgb._fit.loop.parameter_booster import ParameterBooster
from cgbm_lgb._fit.settings import Settings
from cgbm_lgb._model import lightgbm_format
from cgbm_lgb.distributions import Normal

N = 200
MATRIX = np.arange(N, dtype=float)[:, None]
SCHEMA = learn_schema(pd.DataFrame(MATRIX), [0], [])
ONES = np.ones(N, dtype=np.float32)
STEP = np.where(MATRIX[:, 0] < N / 2, -ONES, ONES)


def to_booster(trees, schema):
    return lgb.Booster(model_str=lightgbm_format.write(trees, schema.safe_names))


def stumps(**settings):
    arguments = cg.CGBMRegressor(max_depth=1, **settings).get_params()
    return Settings(Normal(), arguments).config(SCHEMA, [])


def boosters(**settings):
    config = stumps(**settings)
    train = Bins.of(MATRIX, SCHEMA, config)
    validation = Bins.of(MATRIX[:5], SCHEMA, config, like=train)
    assert train.datasets["mean"] is train.datasets["sigma"]
    return [
        ParameterBooster(
            name,
            config.parameters[name],
            [(train, np.full(N, start)), (validation, np.full(5, -start))],
        )
        for name, start in (("mean", 3.0), ("sigma", 7.0))
    ]


def test_boosters_on_one_dataset_keep_their_own_start():
    for booster, start in zip(boosters(), (3, 7), strict=True):
        assert booster.grow((STEP, ONES))
        train, validation = booster.scores()
        assert_allclose(train, start - 0.1 * STEP)
        assert_allclose(validation, -start + 0.1)


def test_a_round_without_a_split_leaves_no_tree_and_later_rounds_go_on():
    booster, _ = boosters()
    assert [booster.grow((g, ONES)) for g in (ONES, STEP, ONES, STEP)] == [False, True, False, True]
    assert [len(booster.trees(rounds)) for rounds in range(5)] == [0, 0, 1, 1, 2]
    total = to_booster(booster.trees(4), SCHEMA).predict(MATRIX)
    assert_allclose(3 + total, booster.scores()[0])


def test_the_step_is_capped_before_the_learning_rate():
    booster, _ = boosters(max_delta_step=2.0)
    booster.grow((100 * STEP, ONES))
    assert_allclose(booster.trees(1)[0].leaf_value, [0.2, -0.2])


def test_a_subset_has_the_rows_at_its_positions():
    config = stumps()
    bins, rows = Bins.of(MATRIX, SCHEMA, config), np.array([0, 0, 150, 199])
    parts = [(bins, np.zeros(N)), (bins.subset(rows), np.zeros(4))]
    booster = ParameterBooster("mean", config.parameters["mean"], parts)
    booster.grow((STEP, ONES))
    assert_allclose(booster.scores()[1], -0.1 * STEP[rows])


def test_feature_weights_leave_the_reported_gains_as_they_are():
    gains = []
    for weights in (None, np.array([0.25])):
        splits = [(Bins.of(MATRIX, SCHEMA, stumps()), np.zeros(N))]
        booster = ParameterBooster(
            "mean", stumps().parameters["mean"], splits, feature_weights=weights
        )
        booster.grow((STEP, ONES))
        gains.append(booster.trees(1)[0].split_gain)
    assert_allclose(gains, N, rtol=1e-5)


def test_a_booster_without_trees_scores_zero():
    booster = to_booster([], SCHEMA)
    assert booster.num_trees() == 0
    assert_array_equal(booster.predict(MATRIX), 0)


@pytest.mark.parametrize("names", lgb.basic._ConfigAliases._get_all_param_aliases().values())
def test_the_list_knows_every_lightgbm_setting(names):
    if names[0] in lightgbm_params.REASONS:
        assert set(names) - {"weight"} <= set(lightgbm_params.REASONS)
    else:
        assert len({lightgbm_params.MAIN_NAMES[name] for name in names}) == 1

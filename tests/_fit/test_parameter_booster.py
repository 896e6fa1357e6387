"""What the loop relies on in LightGBM, so that a new release cannot change it unnoticed."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cgbm_lgb._data.schema import Schema
from cgbm_lgb._fit import lightgbm_params
from cgbm_lgb._fit.loop.parameter_booster import Bins, ParameterBooster
from cgbm_lgb._fit.settings import Method, Settings
from cgbm_lgb._model import lightgbm_format
from cgbm_lgb.distributions import Normal

N = 200
MATRIX = np.arange(N, dtype=float)[:, None]
SCHEMA = Schema.learn(pd.DataFrame(MATRIX), [0], [])
ONES = np.ones(N, dtype=np.float32)
STEP = np.where(MATRIX[:, 0] < N / 2, -ONES, ONES)


def to_booster(trees, schema):
    return lgb.Booster(model_str=lightgbm_format.write(trees, schema.safe_names))


def learners(**settings):
    plans = Settings(Normal(), Method(), {"max_depth": 1, **settings}, None, ()).plans(SCHEMA, [])
    train = Bins.of(MATRIX, SCHEMA, plans)
    validation = Bins.of(MATRIX[:5], SCHEMA, plans, like=train)
    assert train.datasets["mean"] is train.datasets["sigma"]
    return [
        ParameterBooster(
            name, plans[name], [(train, np.full(N, start)), (validation, np.full(5, -start))]
        )
        for name, start in (("mean", 3.0), ("sigma", 7.0))
    ]


def test_learners_on_one_dataset_keep_their_own_start():
    for learner, start in zip(learners(), (3, 7), strict=True):
        assert learner.grow((STEP, ONES))
        train, validation = learner.scores()
        assert_allclose(train, start - 0.1 * STEP)
        assert_allclose(validation, -start + 0.1)


def test_a_round_without_a_split_leaves_no_tree_and_later_rounds_go_on():
    learner, _ = learners()
    assert [learner.grow((g, ONES)) for g in (ONES, STEP, ONES, STEP)] == [False, True, False, True]
    assert [len(learner.trees(rounds)) for rounds in range(5)] == [0, 0, 1, 1, 2]
    total = to_booster(learner.trees(4), SCHEMA).predict(MATRIX)
    assert_allclose(3 + total, learner.scores()[0])


def test_the_step_is_capped_before_the_learning_rate():
    learner, _ = learners(max_delta_step=2.0)
    learner.grow((100 * STEP, ONES))
    assert_allclose(learner.trees(1)[0].leaf_value, [0.2, -0.2])


def test_a_subset_has_the_rows_at_its_positions():
    plans = Settings(Normal(), Method(), {"max_depth": 1}, None, ()).plans(SCHEMA, [])
    bins, rows = Bins.of(MATRIX, SCHEMA, plans), np.array([0, 0, 150, 199])
    parts = [(bins, np.zeros(N)), (bins.subset(rows), np.zeros(4))]
    learner = ParameterBooster("mean", plans["mean"], parts)
    learner.grow((STEP, ONES))
    assert_allclose(learner.scores()[1], -0.1 * STEP[rows])


def test_a_booster_without_trees_scores_zero():
    booster = to_booster([], SCHEMA)
    assert booster.num_trees() == 0
    assert_array_equal(booster.predict(MATRIX), 0)


@pytest.mark.parametrize("names", lgb.basic._ConfigAliases._get_all_param_aliases().values())
def test_the_catalogue_knows_every_lightgbm_setting(names):
    if names[0] in lightgbm_params.REASONS:
        assert set(names) - {"weight"} <= set(lightgbm_params.REASONS)
    else:
        assert len({lightgbm_params.MAIN_NAMES[name] for name in names}) == 1

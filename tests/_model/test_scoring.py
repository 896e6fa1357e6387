"""The compiled scorer, and the reading and writing of trees, against LightGBM's own predict."""

import re
from functools import partial

import lightgbm as lgb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cgbm_lgb as cg
from cgbm_lgb._model.lightgbm_format import parse, parse_trees, write
from cgbm_lgb._model.scoring import Forest

# We add the trees in small groups, and LightGBM adds them one by one.
assert_same = partial(np.testing.assert_allclose, rtol=0, atol=1e-13)


def train(rng, n_levels, missing, rounds, n_rows=1500, **extra):
    X = np.column_stack(
        [
            rng.normal(size=n_rows),
            rng.integers(-2, 3, n_rows),
            rng.integers(n_levels, size=n_rows),
            rng.integers(3, size=n_rows),
        ]
    )
    y = np.sin(9 * X[:, 0]) + X[:, 1] * X[:, 3] + np.cos(X[:, 2]) + rng.normal(size=n_rows)
    gaps = rng.random(X.shape) < missing
    X[gaps] = np.nan
    loose = {"min_data_in_leaf": 1, "min_data_per_group": 1, "cat_smooth": 1, "verbose": -1}
    data = lgb.Dataset(X, y + gaps @ [3, -2, 2, 0], categorical_feature=[2, 3])
    return lgb.train(loose | extra, data, rounds), X


def awkward_rows(rng, X, trees):
    """Training rows, with values on and beside thresholds, and ones that training never saw."""
    cuts = np.concatenate([tree.threshold for tree in trees])
    tiny = float(np.float32(1e-35))
    special = [np.nan, 0.0, -0.0, tiny, -tiny, 1e-36, np.inf, -np.inf, -1, -0.5, 2.5, 1e6]
    pools = (np.concatenate([cuts, np.nextafter(cuts, np.inf)]), special)
    for pool in pools:
        X = np.where(rng.random(X.shape) < 0.2, rng.choice(pool, X.shape), X)
    # Casting a huge float to a level is undefined in LightGBM's C++.
    X[:, 2:] = X[:, 2:].clip(-1e6, 1e6)
    return X


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    num_leaves=st.sampled_from([2, 3, 8, 31, 256, 257, 700]),
    n_levels=st.sampled_from([2, 7, 33, 300]),
    missing=st.sampled_from([0, 0.15]),
    max_bin=st.sampled_from([4, 255, 2000]),
    zero_as_missing=st.booleans(),
    rounds=st.integers(1, 8),
)
def test_scores_equal_lightgbms(seed, n_levels, missing, rounds, **extra):
    rng = np.random.default_rng(seed)
    booster, X = train(rng, n_levels, missing, rounds, **extra)
    trees = parse_trees(booster.model_to_string())
    X = awkward_rows(rng, X, trees)
    assert_same(Forest([trees]).score(X)[0], booster.predict(X))
    rewritten = lgb.Booster(model_str=write(trees, list("abcd")))
    assert_array_equal(rewritten.predict(X), booster.predict(X))


def test_a_feature_with_more_thresholds_than_fit_in_a_byte():
    rng = np.random.default_rng(0)
    booster, X = train(rng, 2, 0.1, 10, n_rows=5000, num_leaves=600, max_bin=4000)
    trees = parse_trees(booster.model_to_string())
    assert len({t for tree in trees for t in tree.threshold[tree.split_feature == 0]}) > 800
    X = awkward_rows(rng, X, trees)
    assert_same(Forest([trees]).score(X)[0], booster.predict(X))


def test_splits_that_are_binned_in_several_groups():
    rng = np.random.default_rng(0)
    booster, X = train(rng, 600, 0.1, 10, num_leaves=60, max_cat_threshold=1)
    trees = parse_trees(booster.model_to_string())
    lengths = np.concatenate([np.diff(tree.cat_boundaries) for tree in trees])
    assert lengths.min() < 8 < lengths.max()
    X = awkward_rows(rng, X, trees)
    assert_same(Forest([trees]).score(X)[0], booster.predict(X))
    # So many splits on one feature no longer share one table.
    copies = 1 + 70_000 // np.bincount(np.concatenate([t.split_feature for t in trees])).max()
    many = Forest([trees * copies]).score(X[:50])[0]
    np.testing.assert_allclose(many, copies * booster.predict(X[:50]), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r"(leaf_value=[^.]*)\.", r"\1", "lengths in tree_sizes"),
        (r"left_child=\d", "left_child=0", "not connected"),
        (r"feature_names=Column_0", "feature_names=Column_1", "features do not add up"),
        (r" -1:", " 99999999999999999999:", "feature_infos is malformed"),
        (r"objective=regression", "objective=binary sigmoid:nan", "sigmoid"),
        (r"(?s)tree_sizes.*end of trees", "average_output\nend of trees", "averages no trees"),
        (r"(?s)tree_sizes.*?\n", "Tree=0\nnum_leaves=1\nleaf_value=nan\n", "not finite"),
    ],
)
def test_damaged_text_is_refused(old, new, message):
    text = train(np.random.default_rng(0), 7, 0, 3)[0].model_to_string()
    with pytest.raises(ValueError, match=message):
        parse(re.sub(old, new, text, count=1))


def test_text_without_tree_sizes_is_read_as_by_lightgbm():
    booster, X = train(np.random.default_rng(0), 7, 0, 3)
    text = re.sub("tree_sizes.*\n", "", booster.model_to_string())
    assert_same(Forest([parse(text).trees]).score(X)[0], lgb.Booster(model_str=text).predict(X))


@pytest.mark.parametrize("n_rows", [0, 1, 2049, 70_001])
def test_several_sums_and_earlier_stages(n_rows):
    rng = np.random.default_rng(0)
    (first, X), (second, _) = train(rng, 7, 0.1, 6), train(rng, 40, 0, 9)
    X = X[rng.integers(len(X), size=n_rows)]
    first_trees, second_trees = (parse_trees(b.model_to_string()) for b in (first, second))
    scores = Forest([first_trees, [], second_trees]).score(X, n_trees=[6, 0, 4], n_jobs=3)
    assert scores.shape == (3, n_rows)
    if n_rows:
        expected = [first.predict(X), np.zeros(n_rows), second.predict(X, num_iteration=4)]
        assert_same(scores, expected)


def test_too_few_columns_are_refused_before_the_unchecked_loop():
    booster, X = train(np.random.default_rng(0), 7, 0, 3)
    with pytest.raises(ValueError, match="need 4 columns"):
        Forest([parse_trees(booster.model_to_string())]).score(X[:, :2])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_array_is_scored_where_it_lies(dtype):
    """In threads, from either layout, and with a missing value that training did not have."""
    X = np.random.default_rng(0).normal(size=(40_000, 3)).astype(dtype)
    model = cg.CGBMRegressor(n_estimators=7, early_stopping_rounds=None)
    model.fit(X[:999], X[:999].sum(axis=1))
    expected, given = model.to_lightgbm().predict(X.astype(float)), X.copy()
    for array in (X, np.asfortranarray(X)):
        np.testing.assert_allclose(model.predict(array), expected, rtol=0, atol=1e-12)
    assert np.array_equal(X, given)
    X[-1, 2] = np.nan
    with pytest.warns(UserWarning, match="Column 2 had no missing value in training"):
        model.predict(X)

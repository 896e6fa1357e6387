"""The compiled scorer, and the reading and writing of trees, against LightGBM's own predict."""

import re
from dataclasses import replace
from functools import partial

import lightgbm as lgb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cgbm_lgb as cg
from cgbm_lgb._model import kernels
from cgbm_lgb._model.lightgbm_format import parse, parse_trees, write
from cgbm_lgb._model.masks import Steps, padded_edges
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


def test_more_different_splits_than_share_their_bins():
    rng = np.random.default_rng(0)
    booster, X = train(rng, 2, 0.1, 1, num_leaves=400)
    (tree,) = parse_trees(booster.model_to_string())
    shifts = np.outer(rng.normal(size=60) / 100, tree.split_feature == 0)
    trees = [replace(tree, threshold=tree.threshold + shift) for shift in shifts]
    assert len({t for own in trees for t in own.threshold[own.split_feature == 0]}) > 2**12
    expected = lgb.Booster(model_str=write(trees, list("abcd"))).predict(X)
    assert_same(Forest([trees]).score(X)[0], expected)


def test_splits_that_are_binned_in_several_groups():
    rng = np.random.default_rng(0)
    booster, X = train(rng, 600, 0.1, 10, num_leaves=60, max_cat_threshold=1)
    trees = parse_trees(booster.model_to_string())
    lengths = np.concatenate([np.diff(tree.cat_boundaries) for tree in trees])
    assert lengths.min() < 8 < lengths.max()
    X = awkward_rows(rng, X, trees)
    assert_same(Forest([trees]).score(X)[0], booster.predict(X))
    # Repeated splits share their tests.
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


def test_a_score_is_the_same_in_any_batch_and_any_number_of_threads():
    rng = np.random.default_rng(0)
    boosters = [train(rng, 33, 0.1, 25, num_leaves=leaves) for leaves in (2, 7, 31)]
    trees = [tree for booster, _ in boosters for tree in parse_trees(booster.model_to_string())]
    forest = Forest([[trees[k] for k in rng.permutation(len(trees))]])
    X = boosters[0][1][rng.integers(1500, size=40_000)]
    (whole,) = forest.score(X, n_jobs=1)
    assert_same(whole[:999], sum(booster.predict(X[:999]) for booster, _ in boosters))
    assert_array_equal(forest.score(X, n_jobs=3)[0], whole)
    for size in (1, 31, 32, 65, 1000):
        assert_array_equal(forest.score(X[77 : 77 + size])[0], whole[77 : 77 + size])


def test_a_tree_too_large_for_a_group_among_small_ones():
    rng = np.random.default_rng(0)
    large, X = train(rng, 7, 0.1, 2, n_rows=4000, num_leaves=1500)
    small, _ = train(rng, 7, 0.1, 4, num_leaves=4)
    wide, narrow = (parse_trees(own.model_to_string()) for own in (large, small))
    assert min(len(tree.leaf_value) for tree in wide) > 1024
    forest = Forest([[narrow[0], *wide, *narrow[1:]]])
    assert_same(forest.score(X)[0], large.predict(X) + small.predict(X))
    assert_same(forest.score(X, [4])[0], large.predict(X) + small.predict(X, num_iteration=2))


def test_step_functions_share_the_bins_of_the_trees():
    """On a number and a factor that the trees split, and on one of each that they do not."""
    rng = np.random.default_rng(0)
    booster, X = train(rng, 40, 0.1, 5)
    trees, X = parse_trees(booster.model_to_string()), np.column_stack([X, X[:, [0, 2]]])
    edges = np.sort(np.append(rng.choice(X[X[:, 0] < 9, 0], 300), trees[0].threshold))
    steps, expected = [], booster.predict(X[:, :4])
    for feature in (0, 2, 4, 5):
        column, own = X[:, feature], edges if feature in (0, 4) else None
        values = rng.normal(size=41 if own is None else len(own) + 2)
        steps.append(Steps(feature, own, values))
        found = column if own is None else own.searchsorted(column)
        expected += values[np.where(np.isnan(column), -1, found).astype(int)]
    assert_same(Forest([[], trees], [[], steps]).score(X), [np.zeros(len(X)), expected])


@settings(max_examples=100)
@given(
    edges=st.lists(st.floats(allow_nan=False) | st.floats(-3, 3), max_size=40),
    values=st.lists(st.floats() | st.floats(-3, 3), max_size=20),
    copies=st.sampled_from([1, 9, 300]),
)
def test_bins_equal_those_of_a_plain_search(edges, values, copies):
    edges = np.sort(edges)
    with np.errstate(over="ignore"):
        beside = [np.nextafter(edges, end) for end in (-np.inf, np.inf)]
    column = np.tile(np.concatenate([values, edges, *beside]), copies)
    bins = np.empty(len(column), np.intp)
    kernels.bin_column(column, False, padded_edges(edges), 99, bins)
    expected = edges.searchsorted(np.where(abs(column) <= np.float32(1e-35), 0, column))
    assert_array_equal(bins, np.where(np.isnan(column), 99, expected))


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

"""Splits from a sample of the rows and leaves from all. Here a few thousand rows make a sample."""

import gc

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cgbm_lgb as cg
from cgbm_lgb._fit import byte_bins, rare_values
from cgbm_lgb._fit.loop import lockstep, row_sample, sampled_booster

FIXED = {"n_estimators": 6, "early_stopping_rounds": None}
ROWS = 8000


@pytest.fixture
def small_samples(monkeypatch):
    for name in ("LEAST_ROWS", "LARGE", "LARGE_BY_DEFAULT"):
        monkeypatch.setattr(sampled_booster, name, 2000)


def table(n=ROWS, seed=0):
    """Numbers and factors, with missing values on either side of the others, and their mean."""
    rng = np.random.default_rng(seed)
    x, level = rng.normal(size=(3, n)), rng.integers(40, size=n)
    gone = rng.random((3, n)) < 0.1
    mean = np.where(gone[0], -2, x[0]) + np.where(gone[1], 3, x[1] > 0) + np.sin(2 * x[2])
    mean += np.where(gone[2], 1, np.cos(level))
    X = pd.DataFrame({"low": x[0], "high": x[1], "wave": x[2], "age": rng.integers(18, 80, n)})
    X["make"] = pd.Categorical.from_codes(np.where(gone[2], -1, level), [*map(str, range(40))])
    X["low"], X["high"] = X["low"].mask(gone[0]), X["high"].mask(gone[1])
    return X, rng.normal(mean), mean


def is_sampled(model):
    members = model.fit_summary_["members"].values()
    (found,) = {"sample_size" in own for member in members for own in member.values()}
    return found


@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 3, "lambda_l2": 0},
        {"max_depth": 7, "lambda_l2": 50, "max_delta_step": 0.5, "extra_trees": True},
        pytest.param({"num_leaves": 400, "lambda_l2": 1}, marks=pytest.mark.slow),
    ],
)
def test_each_leaf_is_the_newton_step_of_all_rows_that_lightgbm_puts_there(small_samples, settings):
    n = 40_000 if "num_leaves" in settings else ROWS
    X, y, _ = table(n)
    only_mean = {"sigma": {"n_estimators": 0}}
    model = cg.CGBMRegressor(**FIXED, **settings, per_parameter=only_mean).fit(X, y)
    assert is_sampled(model)

    (booster,) = model.boosters_["mean"]
    leaves = booster.predict(model.model_.schema.encode(X), pred_leaf=True).T
    assert ("num_leaves" in settings) == (leaves.max() > 255)
    scores, cap = np.full(n, y.mean()), settings.get("max_delta_step", np.inf)
    for leaf, tree in zip(leaves, trees_of(model), strict=True):
        steps = np.bincount(leaf, y - scores) / (np.bincount(leaf) + settings["lambda_l2"])
        assert_allclose(tree.leaf_value, 0.1 * steps.clip(-cap, cap), atol=1e-6)
        assert_array_equal(tree.leaf_count, np.bincount(leaf))
        if not settings["lambda_l2"]:
            explained = np.bincount(leaf) @ (steps - np.mean(y - scores)) ** 2
            assert tree.split_gain.sum() == pytest.approx(explained, rel=1e-4)
        scores += tree.leaf_value[leaf]
    assert_allclose(model.predict(X), scores + np.mean(y - scores), atol=1e-6)


def trees_of(model):
    return model.model_.terms.by_parameter["mean"][-1].as_trees()


@pytest.mark.filterwarnings("ignore:Column 'wave' had no missing value")
def test_the_validation_loss_is_that_of_the_predictions(small_samples):
    (X, y, _), (new, y_new, _) = table(), table(2000, seed=1)
    new.loc[:99, "wave"] = np.nan
    new.loc[100:199, "age"] = 1000
    model = cg.CGBMRegressor(**FIXED, balance=False).fit(X, y, X_val=new, y_val=y_new)
    start = 0.5 * np.mean(((y_new - y.mean()) / y.std()) ** 2) + np.log(
        y.std() * np.sqrt(2 * np.pi)
    )
    assert is_sampled(model)
    assert start + model.history_["validation"].sum() == pytest.approx(-model.score(new, y_new))


def test_a_monotone_constraint_holds_against_the_data(small_samples):
    X, y, _ = table()
    signs = {"wave": 1, "age": -1, "low": 1}
    settings = FIXED | {"n_estimators": 30, "max_depth": 5, "learning_rate": 0.5}
    model = cg.CGBMRegressor(**settings, monotone_constraints=signs).fit(X, y)
    assert is_sampled(model)
    for label, sign in signs.items():
        grid = np.linspace(X[label].min(), X[label].max(), 40)
        curves = np.array([model.predict(X[:300].assign(**{label: value})) for value in grid])
        assert (sign * np.diff(curves, axis=0)).min() >= -1e-12
        assert np.ptp(curves, axis=0).max() > 0


def test_a_factor_of_noise_gets_fewer_splits_once_all_rows_contradict_it(
    small_samples, monkeypatch
):
    X, rng = table()[0][["wave", "make"]], np.random.default_rng(0)
    y, settings = rng.normal(0.3 * X["wave"]), FIXED | {"n_estimators": 20}

    def splits():
        return cg.CGBMRegressor(**settings).fit(X, y).importance("split").loc["make", "mean"]

    weighted = splits()
    monkeypatch.setattr(sampled_booster, "_BENEFIT_OF_DOUBT", 1e12)
    assert weighted < 0.8 * splits()


def test_a_sample_finds_the_effects_that_only_all_rows_could_show(small_samples):
    """Each effect is 6 standard errors on all rows, and under 3 in a fifth of them."""
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(16_000, 40))
    y = rng.normal(0.1 * X[:, :8].sum(axis=1))
    settings = FIXED | {"n_estimators": 8, "max_depth": 1, "learning_rate": 1}
    model = cg.CGBMRegressor(**settings, per_parameter={"sigma": {"n_estimators": 0}}).fit(X, y)
    assert is_sampled(model)
    assert {tree.split_feature[0] for tree in trees_of(model)} == {*range(8)}


def test_a_sample_has_every_rare_claim_and_the_sums_of_all_rows():
    rng = np.random.default_rng(0)
    claims, levels = rng.random(50_000) < 0.03, rng.integers(20, size=(1, 50_000), dtype=np.uint8)
    both = (1 - claims / 0.03).astype(np.float32), np.ones(50_000, np.float32)
    sample = row_sample.RowSample(byte_bins.ByteBins({}, levels, 254), [0], both, 10_000, rng)
    assert len(sample.rows) == pytest.approx(10_000, rel=0.05)
    assert claims[sample.rows].sum() == claims.sum()
    gradient, hessian = sample.derivatives(both, None)
    assert hessian.sum() == pytest.approx(50_000, rel=0.05)
    steps = np.bincount(levels[0], both[0]) / np.bincount(levels[0])
    own = levels[0, sample.rows]
    assert_allclose(np.bincount(own, gradient) / np.bincount(own, hessian), steps, atol=1e-4)


@pytest.mark.parametrize("n_levels", [40, 600])
def test_lightgbm_reads_rows_that_are_listed_by_bin(n_levels):
    X, y, _ = table()
    rng = np.random.default_rng(0)
    X["make"] = pd.Categorical(
        np.where(rng.random(ROWS) < 0.8, 7, rng.integers(n_levels, size=ROWS))
    )
    X["flag"] = np.where(rng.random(ROWS) < 0.05, 0, 1.0)
    schema = cg.CGBMRegressor(**FIXED | {"n_estimators": 0}).fit(X, y).model_.schema
    coded = byte_bins.ByteBins.of(schema.encode(X), schema)
    listed = coded.for_lightgbm(range(X.shape[1]), schema.encode(X), 1)
    assert not listed.has_sorted_indices
    params = {"verbosity": -1, "min_data_in_bin": 1, "enable_bundle": False, "num_threads": 1}
    given = {"params": params | {"is_enable_sparse": False}, "categorical_feature": [4]}
    given["reference"] = lgb.Dataset(coded.specimen(schema), **given)
    label = y + 3 * X["flag"] + X["make"].cat.codes % 3
    one, other = (
        lgb.train(params, lgb.Dataset(own, label, **given), 3).predict(listed.toarray())
        for own in (listed, listed.toarray())
    )
    assert_array_equal(one, other)


def test_a_factor_with_too_many_levels_for_a_byte(small_samples):
    X, y, _ = table()
    codes = np.random.default_rng(0).integers(-1, 300, ROWS)
    X["make"] = pd.Categorical.from_codes(codes, [*map(str, range(300))])
    model = cg.CGBMRegressor(**FIXED).fit(X, y + 3 * (codes > 280) - 3 * (codes < 0))
    assert is_sampled(model)
    assert model.importance("split").loc["make", "mean"] > 0
    leaves = model.boosters_["mean"][0].predict(model.model_.schema.encode(X), pred_leaf=True).T
    for leaf, tree in zip(leaves, trees_of(model), strict=True):
        assert_array_equal(tree.leaf_count, np.bincount(leaf))


def test_infinity_is_not_priced_as_a_missing_value(small_samples):
    x = np.resize([-np.inf, 1, 2, np.inf, np.nan], (ROWS, 1))
    y = np.random.default_rng(0).normal(5 * np.isnan(x[:, 0]))
    model = cg.CGBMRegressor(**FIXED, learning_rate=1).fit(x, y)
    assert is_sampled(model)
    assert_allclose(model.predict(x[:5]), [0, 0, 0, 0, 5], atol=0.2)


def test_a_fit_frees_its_boosters_without_the_garbage_collector(small_samples):
    def alive():
        return sum(type(own) is sampled_booster.SampledBooster for own in gc.get_objects())

    gc.disable()
    try:
        before = alive()
        assert is_sampled(cg.CGBMRegressor(**FIXED).fit(*table()[:2]))
        assert alive() <= before
    finally:
        gc.enable()


@pytest.mark.parametrize("kind", [float, "category"])
def test_a_value_too_rare_for_a_leaf_is_priced_as_most_rows(small_samples, monkeypatch, kind):
    """Twelve rows would fill a leaf of the sample, which has more of the dear rows than others."""
    monkeypatch.setattr(rare_values, "_SHARE_OF_ONE", 1e-3)
    rng = np.random.default_rng(0)
    x = rng.choice(6, 20_000, p=[0.35, 0.35, 0.1, 0.1, 0.05, 0.05]).astype(float)
    y = rng.poisson(np.where(x < 2, 0.02, 1.0))
    x[:12], y[:12] = np.nan if kind is float else 6, 3
    X = pd.DataFrame({"x": x}).astype(kind)
    settings = FIXED | {"max_depth": 1, "learning_rate": 0.5, "n_estimators": 3}
    model = cg.CGBMRegressor("poisson", **settings).fit(X, y)
    assert is_sampled(model)
    prices = model.predict(X)
    assert prices[0] == pytest.approx(np.median(prices))
    assert prices.max() > 2 * prices[0]


def test_interaction_constraints_hold(small_samples):
    X, y, _ = table()
    model = cg.CGBMRegressor(**FIXED, interaction_constraints=[["low", "wave"], ["high", "make"]])
    assert is_sampled(model.fit(X, y))
    used = [set(tree.split_feature.tolist()) for tree in trees_of(model)]
    assert all(own <= {0, 2} or own <= {1, 4} for own in used)


def test_threads_do_not_change_the_model(small_samples, capfd):
    X, y, _ = table()
    for settings in (
        {"n_estimators": 30},
        {"average": 3},
        {"average": 3, "split_on_sample": False},
    ):
        one, two = (cg.CGBMRegressor(**FIXED | settings, n_jobs=n).fit(X, y) for n in (1, 2))
        assert_array_equal(one.predict(X), two.predict(X))
    assert "LightGBM" not in capfd.readouterr().out


@pytest.mark.parametrize(
    "settings",
    [
        {"split_on_sample": False},
        {"subsample": 0.5, "subsample_freq": 1},
        {"reg_alpha": 1},
        {"path_smooth": 1},
        {"min_child_samples": 50},
        {"max_bin": 63},
        {"update": "line_search"},
    ],
)
def test_other_fits_are_those_of_a_small_table(request, settings):
    X, y, _ = table()
    model = cg.CGBMRegressor(**FIXED | {"n_estimators": 2} | settings)
    expected = model.fit(X, y).predict(X)
    request.getfixturevalue("small_samples")
    assert_array_equal(model.fit(X, y).predict(X), expected)
    assert not is_sampled(model)


@pytest.mark.parametrize("params", [{"objective": "regression"}, {"distribution": "normal"}])
def test_train_uses_all_rows(request, params):
    X, y, _ = table()
    expected = cg.train(params | {"verbose": -1}, lgb.Dataset(X, y), 2).predict(X)
    request.getfixturevalue("small_samples")
    assert_array_equal(
        cg.train(params | {"verbose": -1}, lgb.Dataset(X, y), 2).predict(X), expected
    )


@pytest.mark.slow
def test_a_default_fit_resumes_and_finds_the_truth(small_samples, monkeypatch, tmp_path):
    (X, y, _), (new, _, truth) = table(12_000), table(seed=1)
    model = cg.CGBMRegressor(cv=3, checkpoint=tmp_path)
    expected = model.fit(X, y).predict(new)
    assert is_sampled(model)
    assert np.sqrt(np.mean((expected - truth) ** 2)) < 0.15

    def killed(self, k, rounds):
        if k == 55:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(lockstep.Callback, "after_round", killed)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    assert any(tmp_path.iterdir())
    assert_array_equal(model.fit(X, y).predict(new), expected)


@pytest.mark.slow
def test_a_large_table_loses_little_and_keeps_a_rare_segment():
    (X, y, _), (new, y_new, _) = table(300_000), table(50_000, seed=1)
    rare = np.arange(len(X)) % 1000 == 0
    X["rare"], new["rare"] = np.where(rare, np.nan, 1.0), 1.0
    settings = FIXED | {"n_estimators": 60, "learning_rate": 0.3, "max_depth": 4}
    # A free sigma would take up part of the segment's effect, with or without samples.
    settings["per_parameter"] = {"sigma": {"n_estimators": 0}}
    quick, full = (
        cg.CGBMRegressor(**settings | {"split_on_sample": own}).fit(X, y + 4 * rare)
        for own in (True, False)
    )
    assert (is_sampled(quick), is_sampled(full)) == (True, False)
    # The effects are worth 0.7 in log-likelihood, and samples must lose under a 300th of that.
    assert quick.score(new, y_new) > full.score(new, y_new) - 0.002
    found, best = (
        np.mean(m.predict(new.assign(rare=np.nan)) - m.predict(new)) for m in (quick, full)
    )
    assert found == pytest.approx(4, abs=0.5)
    assert found > 0.93 * best


@given(
    st.integers(0, 3000),
    st.integers(0, 125),
    st.integers(1, 200),
    st.sampled_from([1e-40, 1, 1e305]),
)
def test_edges_fit_in_a_byte_and_part_common_values(n_spread, n_common, repeats, scale):
    rng = np.random.default_rng(0)
    common = rng.normal(size=n_common)
    sample = scale * np.array([*rng.normal(size=n_spread), *np.repeat(common, repeats), np.nan])
    edges = byte_bins._edges(sample)
    assert len(edges) <= byte_bins.MOST_BINS
    assert (np.diff(edges) > 0).all()
    if scale == 1 and len(sample) > 1:
        rows = np.bincount(edges.searchsorted(sample[:-1]))
        assert rows.max() <= max(len(sample) / 20, repeats + len(sample) / 100) + 1
        assert (0 in edges) == (sample[:-1].min() < 0 < sample[:-1].max())

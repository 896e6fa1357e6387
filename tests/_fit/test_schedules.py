"""The default fit, which goes through several kinds of tree, on simulations with known truth."""

import numpy as np
import pytest
from scipy import stats

import cgbm_lgb as cg


def smooth(x):
    return x[:, 0] + np.sin(2 * x[:, 1])


def stepped(x):
    return 3.0 * ((x[:, 0] > 0) & (x[:, 1] > 0) & (x[:, 2] > -0.5))


def simulate(mean, n, seed, sigma=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    return X, rng.normal(mean(X), sigma)


@pytest.mark.parametrize(("mean", "share"), [(smooth, 0.7), (stepped, 1.1)])
def test_the_schedule_that_suits_the_effects_is_kept(mean, share):
    (X, y), (new, y_new) = simulate(mean, 3000, 0), simulate(mean, 20_000, 1)
    truth = stats.norm.logpdf(y_new, mean(new)).mean()
    staged, plain = (
        truth - cg.CGBMRegressor(cv=3, **depth).fit(X, y).score(new, y_new)
        for depth in ({}, {"max_depth": 3})
    )
    assert 0 < staged < share * plain


def test_the_history_runs_through_the_kept_rounds_to_the_last_patience():
    X, y = simulate(smooth, 2000, 0)
    model = cg.CGBMRegressor().fit(X[:1500], y[:1500], X_val=X[1500:], y_val=y[1500:])
    history, kept = model.history_.query("parameter == 'mean'"), model.n_trees_["mean"]
    assert history["round"].tolist() == [*range(1, len(history) + 1)]
    assert kept <= 1 + history["validation"].cumsum().argmin() >= len(history) - 20


def test_intervals_hold_on_new_rows_where_trees_overfit():
    (X, y), (new, y_new) = simulate(smooth, 1500, 0, 0.1), simulate(smooth, 20_000, 1, 0.1)

    def coverage(**settings):
        model = cg.CGBMRegressor(cv=4, learning_rate=0.3, **settings).fit(X, y)
        low, high = model.predict_dist(new).interval(0.9)
        return np.mean((low < y_new) & (y_new < high))

    assert coverage(max_depth=3) < 0.85
    assert 0.885 < coverage() < 0.95


@pytest.mark.parametrize("refit", [False, True])
def test_a_spread_takes_a_schedule_of_its_own(refit):
    """Stumps suit the mean, and would take hundreds of trees over the interaction in sigma."""

    def draw(n, seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n, 5))
        truth = stats.norm(smooth(X), np.exp(1.2 * (X[:, 2] > 0) * (X[:, 3] > 0)))
        return X, truth.rvs(random_state=rng), truth

    (X, y, _), (X_val, y_val, _), (new, y_new, truth) = map(draw, (3000, 1500, 20_000), range(3))
    validation = {} if refit else {"X_val": X_val, "y_val": y_val}

    def fit(**settings):
        model = cg.CGBMRegressor(cv=2, **settings).fit(X, y, **validation)
        return model, truth.logpdf(y_new).mean() - model.score(new, y_new)

    model, chosen = fit()
    assert model.predict(X).sum() == pytest.approx(y.sum())
    first_trees = [model.boosters_[j][0].dump_model()["tree_info"][0] for j in ("mean", "sigma")]
    assert first_trees[0]["num_leaves"] <= 4 < first_trees[1]["num_leaves"]
    stumps = {"sigma": {"max_depth": 1}}
    assert chosen < 0.9 * fit(per_parameter=stumps)[1]


def test_features_of_noise_get_fewer_splits_than_under_the_plain_algorithm():
    X, y = simulate(smooth, 2000, 0)
    X = np.column_stack([X, np.random.default_rng(1).normal(size=(2000, 10))])

    def share_of_noise(model):
        splits = model.importance("split")["mean"]
        return splits[2:].sum() / splits.sum()

    default = cg.CGBMRegressor(cv=0.3).fit(X, y)
    plain = cg.CGBMRegressor(n_estimators=default.n_trees_["mean"], early_stopping_rounds=None)
    assert share_of_noise(default) < 0.75 * share_of_noise(plain.fit(X, y))

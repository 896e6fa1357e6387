"""Curves, surfaces and pairs, on simulations with known truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cgbm_lgb as cg


def table(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (n, 4)), columns=[*"abcd"])
    return X.assign(kind=rng.choice([*"pqrs"], n)), rng


def error(model, truth):
    new, _ = table(4000, 99)
    return np.sqrt(np.mean(np.log(model.predict(new) / truth(new)) ** 2))


def test_every_parameter_gets_curves_and_noise_gets_next_to_none():
    def truth(X):
        return stats.norm(np.sin(2 * X["a"]) + X["b"], np.exp(0.6 * X["c"]))

    (X, rng), (new, other) = table(2500, 0), table(20_000, 1)
    y, y_new = truth(X).rvs(random_state=rng), truth(new).rvs(random_state=other)
    smooth, trees = (cg.CGBMRegressor(smooth=own, cv=3).fit(X, y) for own in ("auto", False))
    best = truth(new).logpdf(y_new).mean()
    assert 0 < best - smooth.score(new, y_new) < 0.6 * (best - trees.score(new, y_new))
    freedom = smooth.fit_summary_["degrees_of_freedom"]
    assert freedom["mean"]["a"] > 2.5 > freedom["mean"]["b"] > freedom["mean"].get("d", 0)
    assert "c" in freedom["sigma"]
    assert trees.fit_summary_["degrees_of_freedom"] == {"mean": {}, "sigma": {}}


def test_smooth_is_a_setting_of_each_parameter_and_off_without_early_stopping():
    X, rng = table(800, 0)
    y = rng.normal(2 * X["a"], np.exp(X["b"]))

    def smooth_parameters(**arguments):
        model = cg.CGBMRegressor(cv=2, learning_rate=0.3, **arguments).fit(X, y)
        return [name for name, own in model.fit_summary_["degrees_of_freedom"].items() if own]

    assert smooth_parameters(per_parameter={"mean": {"smooth": False}}) == ["sigma"]
    assert smooth_parameters(per_parameter={"sigma": {"n_estimators": 0}}) == ["mean"]
    assert smooth_parameters(per_parameter={"sigma": {"fixed": 1.0}}) == ["mean"]
    assert smooth_parameters(early_stopping_rounds=None, n_estimators=3) == []
    assert smooth_parameters(early_stopping_rounds=None, n_estimators=3, smooth=True) == [
        "mean",
        "sigma",
    ]


def test_a_missing_number_gets_its_own_level():
    X, rng = table(4000, 0)
    X.loc[:600, "a"] = np.nan
    y = rng.poisson(np.exp(X["a"].fillna(1.5)))
    once = {"smooth": True, "n_estimators": 1, "early_stopping_rounds": None}
    model = cg.CGBMRegressor("poisson", **once).fit(X, y)
    assert_allclose(model.predict(X, n_trees={"mean": 0}), np.exp(X["a"].fillna(1.5)), rtol=0.15)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_monotone_constraint_holds_for_the_whole_model(sign):
    X, rng = table(2500, 0)
    y = rng.poisson(np.exp(1 + 0.5 * X["a"] + 0.4 * np.sin(6 * X["a"]) + 0.3 * X["b"]))
    model = cg.CGBMRegressor("poisson", monotone_constraints={"a": sign}, cv=3).fit(X, y)
    curves = np.log(model.ice(X[:200], "a", grid=np.linspace(-1, 1, 300)).to_numpy())
    assert (sign * np.diff(curves)).min() > -1e-12
    assert sign < 0 or np.mean(curves[:, -1] - curves[:, 0]) > 0.4


def test_a_surface_beats_trees_alone_on_a_map():
    def truth(X):
        towns = [(0.3, 0.4, 0.25, 0.9), (-0.5, -0.2, 0.35, -0.7), (0.5, -0.6, 0.2, 0.8)]
        bumps = (
            h * np.exp(-((X["a"] - a) ** 2 + (X["b"] - b) ** 2) / r**2) for a, b, r, h in towns
        )
        return np.exp(sum(bumps) + 0.4 * np.sin(3 * (X["a"] + X["b"])))

    X, rng = table(6000, 0)
    y = rng.poisson(truth(X))
    surface = cg.CGBMRegressor("poisson", spatial=("a", "b"), cv=2).fit(X, y)
    trees = cg.CGBMRegressor("poisson", smooth=False, cv=2).fit(X, y)
    assert error(surface, truth) < 0.8 * error(trees, truth)
    assert list(cg.diagnostics.two_way(surface, X).index.names) == ["a", "b"]


def two_pairs(X):
    return np.exp(0.4 * X["a"] + 0.6 * X["b"] * X["c"] + 0.5 * (X["kind"] == "p") * X["d"])


def interplay(model, first, second):
    """The largest two-way contrast on the link scale, between two sets of rows."""
    low, high = table(300, 5)[0], table(300, 6)[0]
    corners = [
        low.assign(**{name: high[name] for name in own})
        for own in ([], [first], [second], [first, second])
    ]
    return np.abs(np.log([model.predict(own) for own in corners]).T @ [1, -1, -1, 1]).max()


@pytest.mark.parametrize("interactions", [2, [("c", "b"), ("kind", "d")]])
def test_only_the_pairs_that_are_given_or_found_interact(interactions):
    X, rng = table(4000, 0)
    model = cg.CGBMRegressor("poisson", interactions=interactions, cv=2).fit(
        X, rng.poisson(two_pairs(X))
    )
    assert sorted(map(sorted, model.fit_summary_["interactions"])) == [["b", "c"], ["d", "kind"]]
    assert min(interplay(model, "b", "c"), interplay(model, "d", "kind")) > 0.3
    assert max(interplay(model, *pair) for pair in ("ab", "ac", "ad", "bd", "cd")) < 1e-12
    assert error(model, two_pairs) < 0.14


@pytest.mark.parametrize(
    "additive", [{"interactions": 0}, {"interaction_constraints": [["a"], ["kind"]]}]
)
def test_an_additive_model_is_a_tariff(additive):
    X, rng = table(2000, 0)
    model = cg.CGBMRegressor("poisson", cv=2, **additive).fit(X, rng.poisson(two_pairs(X)))
    tariff = model.tariff()
    prices = tariff.base * X["kind"].map(tariff.tables["kind"].set_index("level")["relativity"])
    for name in "abcd":
        bands = tariff.tables[name][:-1]
        prices *= bands["relativity"].to_numpy()[bands["up_to"].searchsorted(X[name])]
    assert_allclose(prices, model.predict(X), rtol=1e-10)
    assert "interactions" in additive or not model.importance().loc[[*"bcd"]].any(axis=None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"spatial": "a"}, "spatial must be a pair of two different features"),
        ({"spatial": ("a", "kind")}, "'kind' holds levels"),
        ({"spatial": ("a", "bb")}, "Did you mean 'b'"),
        ({"spatial": ("a", "b"), "smooth": False}, "Give smooth=True"),
        ({"spatial": ("a", "b"), "monotone_constraints": {"a": 1}}, "cannot keep the monotone"),
        ({"nested": {"kind": "kind"}}, "its own parent"),
        ({"nested": {"kind": "make"}}, "nested names 'make'"),
        ({"interactions": ["a", "b"]}, "Each of interactions must be a pair"),
        ({"interactions": 1, "interaction_constraints": [["a"]]}, "not both"),
        ({"average": "yes"}, "average, unless it is 'auto' or False"),
        ({"smooth": "yes"}, "smooth must be True or False"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    X, rng = table(100, 0)
    with pytest.raises(ValueError, match=message):
        cg.CGBMRegressor(**arguments).fit(X, rng.normal(size=100))

"""One policy's rows are kept together without groups=. Rows that are equal by chance are not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import cgbm_lgb as cg
from cgbm_lgb._data import repeats
from cgbm_lgb._data.observations import Observations

N = 1000
IDENTIFIER = "Column '.*' looks like a policy number"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def factors(rng, n, *sizes):
    return pd.DataFrame({f"f{j}": rng.integers(k, size=n).astype(str) for j, k in enumerate(sizes)})


def policies(rng, n=N):
    ages = {"age": rng.integers(18, 80, n), "car_age": rng.integers(15, size=n)}
    return factors(rng, n, 12, 8, 5, 3).assign(**ages, insured=rng.lognormal(9, 0.5, n).round())


def panel(rng, n=N):
    """Two to ten years of each policy, in which all numbers move. Also each row's policy."""
    policy = np.repeat(np.arange(n), rng.integers(2, 11, n))
    X, years = policies(rng, n).iloc[policy], pd.Series(policy).groupby(policy).cumcount().values
    X = X.assign(age=X["age"] + years, car_age=X["car_age"] + years, year=2010 + years)
    return X.assign(insured=(X["insured"] * 1.04**years).round()).reset_index(drop=True), policy


def find(X, y=None, keep=()):
    y = np.random.default_rng(1).poisson(0.3, len(X)) if y is None else y
    rows = Observations(y * 1.0, None, {}, None, {})
    return repeats.find(X, rows, list(X), keep, repeats.given(rows, None))


def assert_are_the_policies(groups, policy, merged=0.05):
    """Rounding can part an indexed amount from its other years, in a few policies."""
    assert (pd.Series(groups).groupby(policy).nunique() == 1).mean() > 0.98
    assert len(set(groups)) >= (1 - merged) * len(set(policy))


@pytest.mark.parametrize("share", [0.05, 1])
def test_copies(rng, share):
    policy = rng.permutation(np.r_[:N, : int(share * N)])
    assert_are_the_policies(find(policies(rng).iloc[policy]).groups, policy)


def test_copies_with_coarse_features_are_told_by_their_response(rng):
    policy = np.tile(np.arange(N), 2)
    found = find(factors(rng, N, 4, 3).iloc[policy], rng.gamma(2, size=N)[policy])
    assert_are_the_policies(found.groups, policy, merged=0)


@pytest.mark.parametrize("dropped", [[], ["year"], ["year", "insured"]])
def test_years_in_which_every_number_moves(rng, dropped):
    X, policy = panel(rng)
    assert_are_the_policies(find(X.drop(columns=dropped)).groups, policy)


def test_an_indexed_amount_among_coarse_features(rng):
    X, policy = panel(rng)
    groups = find(X[["f2", "f3", "age", "insured"]]).groups
    together = np.diff(groups)[np.diff(policy) == 0] == 0
    assert together.mean() > 0.98
    assert len(set(groups)) > 0.7 * N


def test_a_large_panel_is_searched_in_a_sample(rng):
    X, policy = panel(rng, 8000)
    assert_are_the_policies(find(X).groups, policy)


def test_several_claims_of_one_policy(rng):
    policy = rng.integers(N, size=N)
    X = policies(rng).iloc[policy].assign(cause=rng.choice([*"abcd"], N), delay=rng.random(N))
    assert_are_the_policies(find(X).groups, policy)


def test_the_groups_do_not_depend_on_the_form_of_the_table(rng):
    X, _ = panel(rng)
    order = rng.permutation(len(X))
    other = X.astype({"f0": "category", "age": "float32"}).iloc[order, ::-1].add_prefix("x")
    y = rng.poisson(1, len(X))
    found, expected = find(other, y[order] * 0.3).groups, find(X, y).groups[order]
    assert np.array_equal(pd.factorize(found)[0], pd.factorize(expected)[0])


def places(rng, n_places):
    place = rng.integers(n_places, size=3 * N)
    where = pd.DataFrame(rng.random((n_places, 3))[place], columns=["lat", "long", "density"])
    return where.assign(code=[f"Z{own}" for own in place], district=(place // 10).astype(str))


BY_CHANCE = {
    "coarse features": lambda rng: factors(rng, N, 4, 5, 3),
    "sparse cells": lambda rng: factors(rng, 5 * N, 10, 8, 6, 5, 4),
    "one thin factor": lambda rng: factors(rng, N, N // 4),
    "a full grid": lambda _: pd.MultiIndex.from_product([range(6)] * 4).to_frame(index=False),
    "regions": lambda rng: places(rng, 30).join(factors(rng, 3 * N, 5, 4)),
    "thin postcodes": lambda rng: places(rng, N).join(factors(rng, 3 * N, 2)),
    "coordinates": lambda rng: places(rng, N).iloc[:, :3].join(policies(rng, 3 * N)),
    "nested levels alone": lambda rng: places(rng, N)[["code", "district"]],
    "places alone": lambda rng: places(rng, N).rename(columns={"code": "postcode"}),
    "a value and its logarithm": lambda rng: policies(rng, 9 * N)[["insured", "f3"]].eval(
        "logarithm = log(insured)"
    ),
}


@pytest.mark.parametrize("table", BY_CHANCE)
def test_rows_that_are_equal_by_chance_stand_alone(rng, table):
    assert find(BY_CHANCE[table](rng)) == (None, None, ())


@pytest.mark.parametrize("form", [lambda i: i + 70_000, lambda i: [f"P{own}" for own in i]])
def test_a_policy_number_is_an_identifier(rng, form):
    X, policy = panel(rng)
    with pytest.warns(UserWarning, match=IDENTIFIER):
        found = find(X.assign(z=form(policy)))
    assert found.identifiers == ["z"]
    assert_are_the_policies(found.groups, policy, merged=0)
    assert not find(X.assign(z=form(policy)), keep=["z"]).identifiers
    assert not find(X.assign(z=pd.Categorical(form(policy)))).identifiers


@pytest.mark.parametrize("spread", [2 * N, 5 * N, 1000 * N])
def test_a_sum_insured_that_stays_with_its_policy_is_no_identifier(rng, spread):
    X, policy = panel(rng)
    found = find(X.assign(insured=rng.integers(spread, size=N)[policy]))
    assert not found.identifiers
    assert_are_the_policies(found.groups, policy)


def test_rows_without_a_policy_number_stand_alone(rng):
    X, policy = panel(rng)
    numbers = np.select([policy < 50, policy < 100], [np.nan, -1], policy)
    with pytest.warns(UserWarning, match=IDENTIFIER):
        groups = find(X.assign(policy_id=numbers)).groups
    assert len(set(groups)) == np.sum(policy < 100) + N - 100


def test_a_fit_with_the_number_left_in_equals_one_with_groups(rng):
    X, policy = panel(rng, 200)
    X, y = X.assign(z=policy), rng.poisson(rng.gamma(1, 1, 200)[policy] * X["age"] / 50)
    named = cg.CGBMRegressor("poisson", cv=2, groups="z").fit(X, y)
    with pytest.warns(UserWarning, match=IDENTIFIER):
        model = cg.CGBMRegressor("poisson", cv=2).fit(X, y)
    assert_allclose(model.predict(X.drop(columns="z")), named.predict(X))
    assert model.fit_summary_["identifiers"] == ["z"]
    assert model.fit_summary_["groups"] == "column 'z'"


def test_copies_add_no_precision_to_a_comparison(rng):
    X, y = policies(rng), rng.gamma(2, size=N)
    once, twice = (
        cg.compare_families(["gamma"], pd.concat([X] * k), np.tile(y, k), n_estimators=0)
        for k in (1, 2)
    )
    assert_allclose(twice["standard_error"], once["standard_error"], rtol=0.03)


def test_copies_are_predicted_by_the_same_model_unless_the_splits_are_given(rng):
    X, y = pd.concat([policies(rng)] * 2), np.tile(rng.poisson(2, N), 2)
    model = cg.CGBMRegressor("poisson", n_estimators=0)
    ours, given = (
        cg.cross_val_params(model, X, y, cv=cv)["mean"].to_numpy().reshape(2, N)
        for cv in (3, KFold(3))
    )
    assert np.array_equal(*ours)
    assert (given[0] != given[1]).all()

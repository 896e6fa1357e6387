import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cgbm_lgb as cg
from cgbm_lgb import diagnostics
from cgbm_lgb.diagnostics import _interactions


class Known(cg.CGBMRegressor):
    """Reads its rows as a fitted model does, and predicts them by a formula."""

    def predict_dist(self, X):
        return self.family_.distribution(exposure=X["years"], **self.formula(X))

    def observe(self, frame, y, sample_weight):
        seen = super().observe(frame, y, sample_weight)
        return seen._replace(distribution=self.predict_dist(frame[seen.kept]))


def known(X, formula, family="poisson"):
    model = Known(family, exposure="years", n_estimators=0, early_stopping_rounds=None)
    model.fit(X, 1 + np.arange(len(X)) % 3).formula = formula
    return model


@pytest.fixture(autouse=True)
def fewer_draws(monkeypatch):
    monkeypatch.setattr(_interactions, "_RANKING_ROWS", 100_000)
    monkeypatch.setattr(_interactions, "_TABLE_ROWS", 40_000)


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (8000, 3)), columns=["a", "b", "c"])
    return X.assign(kind=rng.choice(["x", "y"], 8000), years=rng.uniform(0.5, 1.5, 8000))


def additive(X):
    return {"mean": np.exp(0.6 * X["a"] + 0.6 * X["b"] + 0.3 * (X["kind"] == "x"))}


def crossed(X):
    return {"mean": additive(X)["mean"] * np.exp(0.45 * X["a"] * X["c"])}


def draw(X, formula, seed=1):
    return np.random.default_rng(seed).poisson(formula(X)["mean"] * X["years"])


def by_pair(table, column):
    return table.set_index(["first", "second"])[column]


def test_strength_is_the_root_mean_square_of_the_pure_interaction(rows):
    table = diagnostics.interactions(known(rows, crossed), rows)
    assert table.loc[0, ["first", "second"]].tolist() == ["a", "c"]
    assert_allclose(table["strength"], [0.45 / 3, 0, 0, 0, 0, 0], rtol=0.04)


def test_a_three_way_effect_is_no_two_way_one(rows):
    model = known(rows, lambda X: {"mean": np.exp(X["a"] * X["b"] * X["c"])})
    assert diagnostics.interactions(model, rows)["strength"].max() < 0.25 / 27**0.5


def test_rows_count_by_their_exposure(rows):
    rows["years"] = np.where(rows["kind"] == "x", 9.0, 1.0)
    model = known(rows, lambda X: {"mean": np.exp(X["a"] * (X["kind"] == "x"))})
    strength = diagnostics.interactions(model, rows)["strength"][0]
    assert strength == pytest.approx(np.sqrt(0.9 * 0.1 / 3), rel=0.06)


def test_a_missed_pair_is_found_with_its_size(rows):
    table = diagnostics.interactions(known(rows, additive), rows, draw(rows, crossed))
    assert table.loc[0, ["first", "second"]].tolist() == ["a", "c"]
    assert_allclose(table["missed"], [0.15, 0, 0, 0, 0, 0], rtol=0.2)
    assert not table["strength"].any()


def test_missed_main_effects_are_no_interaction_even_if_correlated(rows):
    rows["b"] = 0.6 * rows["a"] + 0.4 * rows["b"]
    flat = known(rows, lambda X: {"mean": np.ones(len(X))})
    table = diagnostics.interactions(flat, rows, draw(rows, additive))
    assert not table["missed"].any()
    assert table["p_value"].median() > 0.1


def test_a_named_parameter(rows):
    def spread(size):
        return lambda X: {"mean": 1.0, "dispersion": np.exp(size * X["b"] * X["c"] - 1)}

    truth = known(rows, spread(0.9), "gamma")
    y = truth.predict_dist(rows).sample(1, 0)[0]
    assert not diagnostics.interactions(truth, rows, y)[["strength", "missed"]].any(axis=None)
    for model, column in ((truth, "strength"), (known(rows, spread(0), "gamma"), "missed")):
        sizes = by_pair(diagnostics.interactions(model, rows, y, "dispersion"), column)
        assert sizes["b", "c"] == sizes.sum() == pytest.approx(0.3, rel=0.25)


def test_the_order_of_the_rows_does_not_matter(rows, quick):
    rows["make"] = [f"m{k % 300}" for k in range(len(rows))]
    rows.loc[::9, "a"] = np.nan
    y = pd.Series(draw(rows.fillna(0), crossed))
    model = quick("poisson", exposure="years").fit(rows, y)
    other = rows.sample(frac=1, random_state=0)
    assert_frame_equal(
        diagnostics.interactions(model, rows, y),
        diagnostics.interactions(model, other, y[other.index]),
    )
    assert_frame_equal(*(diagnostics.two_way(model, X, ("a", "make")) for X in (rows, other)))


def test_a_pipeline_and_a_frequency_times_a_severity(rows, quick):
    counts = draw(rows, lambda X: {"mean": np.exp(2.0 * (X["a"] > 0) * (X["c"] > 0) - 1)})
    rename = FunctionTransformer(lambda X: X.rename(columns=str.upper))
    pipeline = make_pipeline(rename, quick("poisson", exposure="YEARS")).fit(rows, counts)
    assert diagnostics.two_way(pipeline, rows).index.names == ["A", "C"]
    totals = np.random.default_rng(0).gamma(2 * counts, 500)
    y = np.column_stack([counts, totals])
    model = cg.FrequencySeverity(quick("poisson", exposure="years"), quick("gamma", exposure=None))
    model.fit(rows, y)
    for table in (
        diagnostics.interactions(model, rows, y),
        diagnostics.interactions(model, rows, of="frequency__mean"),
    ):
        assert table.loc[0, ["first", "second"]].tolist() == ["a", "c"]
    with pytest.raises(ValueError, match="pass the model's frequency_"):
        diagnostics.interactions(model, rows, y, "severity__mean")


def test_a_two_way_table_has_the_true_relativities(rows):
    rows["a"] = rows["a"].round()
    rows = rows[(rows["a"] < 1) | (rows["kind"] == "x")]
    model = known(rows, lambda X: {"mean": np.exp(X["b"] + X["a"] * (1 + (X["kind"] == "x")))})
    table = diagnostics.two_way(model, rows)
    assert table.index.tolist() == [("-1", "x"), ("-1", "y"), ("0", "x"), ("0", "y"), ("1", "x")]
    truth = np.exp([-2, -1, 0, 0, 2])
    exposure = rows.groupby(["a", "kind"])["years"].sum()
    assert_allclose(table["relativity"], truth / np.average(truth, weights=exposure))


def test_a_map_has_the_whole_effect_of_location_where_there_are_policies(rows):
    rows = rows[np.hypot(rows["a"], rows["c"]) > 0.5]
    model = known(rows, crossed)
    model.spatial = ("a", "c")
    table = diagnostics.two_way(model, rows)
    east, north = (table.index.get_level_values(k).to_numpy() for k in (0, 1))
    assert np.hypot(east, north).min() > 0.44
    assert np.std(table["effect"] - 0.6 * east - 0.45 * east * north) < 0.005
    assert_frame_equal(diagnostics.two_way(model, rows, ["c", "a"]), table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pair": "ab"}, "two different features"),
        ({"pair": ("a", "a")}, "two different features"),
        ({"pair": ("a", "kinds")}, "Did you mean 'kind'"),
        ({"pair": ("a", "kind"), "as_map": True}, "'kind' does not hold"),
        ({"of": "means"}, "Did you mean 'mean'"),
    ],
)
def test_a_mistake_is_named(rows, arguments, message):
    with pytest.raises(ValueError, match=message):
        diagnostics.two_way(known(rows, additive), rows, **arguments)


def test_one_feature_has_no_pairs(fitted, X, y):
    held = fitted.hold({label: X[label].iloc[0] for label in fitted.importance().index[1:]})
    assert diagnostics.interactions(held, X, y).shape == (0, 5)
    with pytest.raises(ValueError, match="at least two features"):
        diagnostics.two_way(held, X)


def test_made_up_rows_keep_the_offset_of_a_severity(quick, X, y):
    X, y = X[["VehGas", "Area", "Exposure"]].assign(Index=0.1)[:500], y[:500]
    severity = quick("gamma", exposure=None, offset="Index", n_estimators=0)
    totals = np.c_[y, np.random.default_rng(0).gamma(y, 100)]
    model = cg.FrequencySeverity(quick("poisson"), severity).fit(X, totals)
    both, alone = (
        diagnostics.two_way(own, X, ("VehGas", "Area")) for own in (model, model.frequency_)
    )
    assert_allclose(both["relativity"], alone["relativity"])

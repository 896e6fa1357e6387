"""Any kind of Dataset, with or without its table."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgbm_lgb as cg

from .problems import NEW, OFFSET, QUIET, N, X, both, labels


def numbers(frame):
    return frame.assign(region=frame["region"].cat.codes).to_numpy()


@pytest.mark.parametrize("freed", [False, True])
@pytest.mark.parametrize(
    ("form", "fields"),
    [
        (lambda frame: frame, {}),
        (lambda frame: frame, {"categorical_feature": ["region", "code"]}),
        (numbers, {"categorical_feature": [2, 3], "params": {"max_bin": 20}}),
        (numbers, {"feature_name": list("abcde"), "categorical_feature": ["c"]}),
        (lambda frame: numbers(frame)[:, :2], {"feature_name": ["a b", "c"]}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*matched by position", "ignore:Overriding the parameters")
def test_any_dataset_serves_even_after_lightgbm_has_freed_it(form, fields, freed):
    if freed and fields.get("categorical_feature") == ["region", "code"]:
        form = numbers  # With a frame, nothing tells which of the two had the categories.
        fields = {"categorical_feature": [2, 3]}
    params, y = {"objective": "gamma", **QUIET}, labels("gamma", X)
    dataset = lgb.Dataset(form(X), y, init_score=OFFSET + 6, **fields)
    valid = lgb.Dataset(form(NEW), labels("gamma", NEW), init_score=np.full(1000, 6.0))
    calls = [lgb.train, cg.train][:: 1 if freed else -1]
    first, second = (train(params, dataset, 20, valid_sets=[valid]) for train in calls)
    assert_allclose(first.predict(form(NEW)), second.predict(form(NEW)), rtol=1e-9)
    assert first.best_score["valid_0"]["gamma"] == pytest.approx(
        second.best_score["valid_0"]["gamma"]
    )
    assert_array_equal(dataset.get_init_score(), OFFSET + 6)


def test_category_columns_that_a_dataset_does_not_declare_are_numbers():
    y = labels("poisson", X)
    theirs, ours = both(
        {"objective": "poisson"},
        lambda: {"train_set": lgb.Dataset(X, y, categorical_feature=["code"])},
    )
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), rtol=1e-9)


@pytest.mark.parametrize("freed", [False, True])
def test_frames_are_read_by_name_and_by_our_rule_for_missing_values(freed):
    dataset = lgb.Dataset(X, labels("poisson", X), params=QUIET)
    model = cg.train({"objective": "poisson"}, dataset.construct() if freed else dataset, 20)
    assert_array_equal(model.predict(NEW.iloc[:, ::-1].astype({"region": str})), model.predict(NEW))
    with pytest.warns(UserWarning, match="had no missing value"):
        missing = model.predict(NEW.assign(**{"driver age": np.nan}))
    assert missing.mean() < 0.8 * model.predict(NEW.assign(**{"driver age": 0})).mean()


def test_an_init_score_that_lightgbm_overwrote_is_not_taken_for_an_offset():
    params, y = {"objective": "gamma", **QUIET}, labels("gamma", X)
    dataset = lgb.Dataset(X, y, free_raw_data=False)
    start = lgb.train(params, dataset, 5)
    theirs = lgb.train(params, dataset, 5, init_model=start)
    ours = cg.train(params, dataset, 5, init_model=start)
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), rtol=1e-6)


@pytest.mark.parametrize("params", [{"max_bin": 7}, {"features": ["power"]}, {"exposure": "rare"}])
def test_what_needs_the_freed_table_says_so(params):
    dataset = lgb.Dataset(X, labels("poisson", X), params=QUIET).construct()
    with pytest.raises(ValueError, match=r"needs a table.*free_raw_data=False"):
        cg.train({"distribution": "poisson"} | params, dataset)


@pytest.mark.parametrize("freed", [False, True])
def test_a_subset_keeps_the_levels_of_its_parent(freed):
    ordered = {"code": pd.CategoricalDtype([3, 0, 7, 11, 12, 50], ordered=True)}

    def make():
        whole = lgb.Dataset(X.astype(ordered), labels("gamma", X), params=QUIET)
        return {"train_set": (whole.construct() if freed else whole).subset(range(2000))}

    theirs = lgb.train({"objective": "gamma", **QUIET}, make()["train_set"], 20)
    theirs.pandas_categorical = [list("zuiqwerty"), [3, 0, 7, 11, 12, 50]]
    ours = cg.train({"objective": "gamma"}, make()["train_set"], 20)
    assert_allclose(ours.predict(NEW), theirs.predict(NEW.astype(ordered)), rtol=1e-9)


def test_categories_that_two_columns_could_own_are_refused():
    rng = np.random.default_rng(0)
    both = pd.DataFrame({"zone": rng.integers(0, 6, N), "class": rng.integers(4, 10, N)})
    y = rng.poisson(both["zone"] + both["class"])
    dataset = lgb.Dataset(both.astype({"class": "category"}), y, categorical_feature=["zone"])
    start = lgb.train({"objective": "poisson", **QUIET}, dataset, 10)
    with pytest.raises(ValueError, match="which of its columns had which categories"):
        cg.train({"objective": "poisson"}, dataset)
    # Beside a table, the values tell.
    frozen = cg.CGBMRegressor("poisson", n_estimators=0).fit(both, y, init_model=start)
    assert_allclose(frozen.predict(both), start.predict(both.astype({"class": "category"})))


def test_a_nan_label_is_caught_before_lightgbm_makes_it_zero():
    y = np.where(np.arange(N) == 5, np.nan, 1.0 + OFFSET)
    with pytest.raises(ValueError, match="label is NaN or infinite in 1 row, first at index 5"):
        cg.train({"objective": "poisson"}, lgb.Dataset(X, y).subset(range(100)))
    params, weight = {"objective": "gamma", "weight_is": "exposure"}, 1.0 * (y > 0)
    dataset = lgb.Dataset(X, y, weight=weight)
    assert cg.train(params, dataset, 2, valid_sets=dataset).n_trees_["mean"] == 2


def test_a_dataset_whose_init_score_lightgbm_overwrote_is_refused():
    params = {"objective": "gamma", **QUIET}
    dataset = lgb.Dataset(X, labels("gamma", X), init_score=OFFSET, free_raw_data=False)
    lgb.train(params, dataset, 2, init_model=lgb.train(params, dataset, 2))
    with pytest.raises(ValueError, match="gone on from a model"):
        cg.train(params, dataset)


def test_validation_rows_that_lightgbm_coded_in_their_own_order_are_refused():
    def best_score(rows, constructed):
        learn = lgb.Dataset(X, labels("gamma", X), params=QUIET)
        valid = lgb.Dataset(rows, labels("gamma", NEW, 1), reference=learn, params=QUIET)
        valid = valid.construct() if constructed else valid
        model = cg.train({"objective": "gamma"}, learn, 3, valid_sets=valid)
        return model.best_score["valid_0"]["gamma"]

    reordered = NEW.assign(region=NEW["region"].astype(str).astype("category"))
    assert best_score(reordered, False) == pytest.approx(best_score(NEW, True))
    with pytest.raises(ValueError, match=r"valid_sets.*codes stand for other levels"):
        best_score(reordered, True)


def test_a_freed_dataset_with_zero_as_missing_has_learnt_its_missing_values():
    dataset = lgb.Dataset(X, labels("gamma", X), params=QUIET | {"zero_as_missing": True})
    theirs = lgb.train({"objective": "gamma", **QUIET}, dataset, 5)
    assert_allclose(cg.train({"objective": "gamma"}, dataset, 5).predict(NEW), theirs.predict(NEW))


def test_automatic_categories_in_params_leave_those_of_the_dataset():
    dataset = lgb.Dataset(X, labels("gamma", X), categorical_feature=["region", "code"])
    model = cg.train({"objective": "gamma", "categorical_feature": "auto"}, dataset, 2)
    assert model.categorical_feature == ["region", "code"]

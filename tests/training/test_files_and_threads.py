import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cgbm_lgb as cg

PARAMS = {"objective": "poisson", "num_leaves": 4, "verbosity": -1}
QUIET = {"verbosity": -1}


@pytest.fixture
def book():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 2000), "zone": rng.integers(1, 5, 2000)})
    return X, rng.poisson(0.1 * 2.0 ** X["zone"])


@pytest.mark.parametrize("declared", ["auto", [1]])
def test_a_binary_file_needs_the_levels_behind_its_codes(book, tmp_path, declared):
    X, y = book[0].astype({"zone": "category"}), book[1]
    saved = lgb.Dataset(X, y, params=QUIET).save_binary(tmp_path / "book.bin")
    loaded = lgb.Dataset(tmp_path / "book.bin", categorical_feature=declared, params=QUIET)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"save_binary.*pandas_categorical"):
            cg.train(PARAMS, loaded, 10)
    loaded.pandas_categorical = saved.pandas_categorical
    assert_allclose(
        cg.train(PARAMS, loaded, 10).predict(X), lgb.train(PARAMS, saved, 10).predict(X)
    )


@pytest.mark.parametrize("categorical", ["auto", ["zone"]])
def test_a_binary_file_of_numbers_gives_lightgbms_model(book, tmp_path, categorical):
    X, y = book
    saved = lgb.Dataset(X, y, categorical_feature=categorical, params=QUIET)
    saved.save_binary(tmp_path / "book.bin")
    loaded = lgb.Dataset(tmp_path / "book.bin", params=QUIET)
    if categorical != "auto":
        loaded.pandas_categorical = []
    assert_allclose(
        cg.train(PARAMS, loaded, 10).predict(X), lgb.train(PARAMS, saved, 10).predict(X)
    )


@pytest.mark.parametrize("declared", ["auto", [1]])
def test_a_text_file_gives_lightgbms_model(book, tmp_path, declared):
    X, y = book[0].set_axis([0, 1], axis=1), book[1]
    np.savetxt(tmp_path / "book.csv", np.column_stack([y, X]), "%d", ",")

    def rows():
        return lgb.Dataset(tmp_path / "book.csv", categorical_feature=declared, params=QUIET)

    theirs = lgb.train(PARAMS, rows(), 10).predict(X)
    model = cg.train(PARAMS, rows(), 10)
    assert_allclose(model.predict(X), theirs)
    assert_allclose(model.predict(X.astype({1: "category"})), theirs)


@pytest.mark.parametrize("binned", [False, True])
def test_no_booster_or_dataset_asks_for_more_threads(book, monkeypatch, binned):
    rows = lgb.Dataset(*book, params=QUIET)
    valid = rows.create_valid(*book)
    if binned:
        rows.construct()
    asked = []
    start, construct = lgb.Booster.__init__, lgb.Dataset.construct

    def booster(self, params=None, *arguments, **keywords):
        asked.append(params.get("num_threads"))
        start(self, params, *arguments, **keywords)

    def dataset(self):
        asked.append(self.params.get("num_threads"))
        return construct(self)

    monkeypatch.setattr(lgb.Booster, "__init__", booster)
    monkeypatch.setattr(lgb.Dataset, "construct", dataset)
    cg.train({"distribution": "poisson", "metric": "l2", "num_threads": 1}, rows, 2, [valid])
    assert set(asked) == {1}

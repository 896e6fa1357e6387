"""A fit on workers against the same fit on one machine.

Below the root, the data-parallel learner estimates the rows in a leaf from its Hessian. Stumps do
not depend on that, so they must agree up to rounding.
"""

import pickle
import time

import dask.array as da
import dask.dataframe as dd
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone

import cgbm_lgb as cg
from cgbm_lgb.dask import DaskCGBMRegressor
from cgbm_lgb.datasets import FEATURES
from cgbm_lgb.distributions import LOG, POSITIVE, Family

STUMPS = {"max_depth": 1, "n_estimators": 8, "early_stopping_rounds": None}
#: Random thresholds are drawn otherwise on a cluster, so only greedy members can agree exactly.
GREEDY = {"max_depth": 1, "extra_trees": False}
COUNTS = {"distribution": "negative_binomial", "exposure": "Exposure", "features": FEATURES}


def assert_same(lazy, frame, fit=None, **arguments):
    arguments, fit = STUMPS | arguments, fit or {}
    ours = DaskCGBMRegressor(**arguments).fit(lazy, lazy["y"], **fit)
    local = cg.CGBMRegressor(**arguments).fit(frame, frame["y"], **fit)
    assert any(local.n_trees_.values())
    assert_allclose(ours.predict_params(frame), local.predict_params(frame), rtol=2e-5)
    assert_allclose(ours.history_["train"], local.history_["train"], rtol=1e-3, atol=1e-8)
    assert ours.balance_ratio_ == pytest.approx(local.balance_ratio_, rel=1e-5)
    return ours


@pytest.fixture
def amounts():
    """Sorted by a feature, so that no worker's rows are like the others'."""
    rng = np.random.default_rng(0)
    x, z = np.sort(rng.normal(size=2000)), rng.normal(size=2000)
    y = rng.gamma(2 * np.exp(z / 2), 500 * np.exp((x - z) / 2))
    return pd.DataFrame({"x": x, "z": z, "y": y, "w": np.exp(x) * rng.uniform(0.5, 2, 2000)})


def test_counts_with_a_worker_without_a_claim_and_levels_of_its_own(book, place):
    none = book[(book["y"] == 0) & (book.index < 900)]
    rest = book.drop(none.index)
    rest = rest.assign(Region=rest["Region"].cat.remove_unused_categories())
    island = none.assign(Region=pd.Categorical(["Island"] * len(none)), DrivAge=np.nan)
    frame = pd.concat([rest, island]).astype({"Region": "category"})
    lazy = place([rest[:3000], rest[:0]], [rest[3000:]], [island])
    model = assert_same(lazy, frame, **COUNTS)
    assert model.predict(frame).sum() == pytest.approx(frame["y"].sum(), rel=1e-9)


def test_empty_partitions_a_single_row_and_a_worker_without_data(book, place):
    text = book.astype({"Region": str})
    assert_same(place([text[:0], text[1:]], [text[:1]], []), text, **COUNTS)
    assert_same(place([book[:0]], [book], [book[:0]]), book, **COUNTS)


def test_categories_that_differ_between_a_workers_partitions(book, place):
    book["VehPower"] = book["VehPower"].astype(int)
    low = book["VehPower"] < 7
    parts = [book[rows].astype({"VehPower": "category"}) for rows in (low, ~low)]
    frame = pd.concat(parts).astype({"VehPower": "category"})
    assert_same(place(parts), frame, **COUNTS | {"features": ["VehPower"]})


@pytest.mark.parametrize(
    "arguments",
    [
        {"distribution": "normal", "weight": "w"},
        {"distribution": "gamma", "exposure": "w", "update": "newton", "cycle": "simultaneous"},
        {"distribution": "gamma", "weight": "w", "update": "line_search", "n_estimators": 2},
        {"distribution": "lognormal", "censoring": 4000.0, "offset": "z"},
        {"distribution": "spliced", "weight": "w"},
        {"distribution": "gamma", "max_depth": 3, "update": "gradient"},
    ],
    ids=str,
)
def test_families_roles_and_updates(amounts, spread, arguments):
    features = ["x"] if "offset" in arguments else ["x", "z"]
    assert_same(spread(amounts), amounts, features=features, **arguments)


def test_the_tweedie_power_is_that_of_all_rows(amounts, spread):
    amounts["y"] *= np.random.default_rng(1).random(2000) < 0.3 + 0.4 * (amounts["x"] > 0)
    assert_same(spread(amounts), amounts, distribution="tweedie", features=["x", "z"])


def test_deductibles_ties_and_giants_on_one_worker_only(amounts, spread):
    gamma = {"distribution": "gamma", "features": ["x", "z"]}
    truncated = amounts.assign(d=np.where(amounts.index < 500, 50.0, np.nan)).query("~(y < d)")
    assert_same(spread(truncated), truncated, truncation="d", **gamma)
    tied = amounts.assign(y=amounts["y"].where(amounts.index < 1850, 1200.0))
    assert_same(spread(tied), tied, learning_rate=0.9, **gamma | {"n_estimators": 25})
    amounts.loc[3, "y"], amounts.loc[1990, "w"] = 1e9, 1e9
    with pytest.warns(UserWarning, match="times as large in 1 row|at index 3, which") as warned:
        assert_same(spread(amounts), amounts, weight="w", **gamma)
    texts = [str(own.message) for own in warned]
    assert len(texts) == 4
    assert texts[:2] == texts[2:]


def test_a_starting_model_keeps_the_levels_of_all_workers(book, spread, tmp_path):
    book = book.sort_values("Region", kind="stable").reset_index(drop=True)
    features = book[["Region", "BonusMalus"]]
    params = {"objective": "poisson", "verbosity": -1, "num_threads": 1}
    lgb.train(params, lgb.Dataset(features, book["y"]), 5).save_model(tmp_path / "start.txt")
    assert_same(spread(book), book, {"init_model": tmp_path / "start.txt"}, **COUNTS)


def test_validation_rows_choose_the_same_stopping_times(book, place):
    learn, held_out = book[:4500], book[4500:]
    arguments = COUNTS | GREEDY | {"learning_rate": 0.4, "early_stopping_rounds": 3}
    lazy, own = place([learn[:2000]], [learn[2000:]]), place([held_out[:900]], [], [held_out[900:]])
    ours = DaskCGBMRegressor(**arguments).fit(lazy, lazy["y"], X_val=own, y_val=own["y"])
    local = cg.CGBMRegressor(**arguments).fit(
        learn, learn["y"], X_val=held_out, y_val=held_out["y"]
    )
    assert ours.n_trees_ == local.n_trees_
    pd.testing.assert_frame_equal(ours.history_, local.history_, rtol=1e-3)


def test_the_default_fit_learns_as_much(amounts, spread):
    learn, test = amounts[::2], amounts[1::2]
    arguments = {"distribution": "gamma", "features": ["x", "z"], "cv": 0.3, "learning_rate": 0.4}
    arguments |= {"early_stopping_rounds": 3}
    lazy = spread(learn)
    ours = DaskCGBMRegressor(**arguments).fit(lazy, lazy["y"])
    local, constant = (
        cg.CGBMRegressor(**arguments, n_estimators=most)
        .fit(learn, learn["y"])
        .score(test, test["y"])
        for most in (None, 0)
    )
    assert ours.score(test, test["y"]) - constant > 0.9 * (local - constant)
    assert ours.predict(learn).sum() == pytest.approx(learn["y"].sum(), rel=1e-9)


def test_a_group_stays_on_one_side_across_workers(place):
    """Each worker has a copy of the same noise, which validates well if a copy is learnt from."""
    rng = np.random.default_rng(0)
    noise = pd.DataFrame({"x": rng.random(300), "y": rng.normal(size=300), "id": np.arange(300)})
    lazy = place([noise], [noise[::-1]], [noise.sample(frac=1, random_state=0)])
    model = DaskCGBMRegressor(features=["x"], cv=2, max_depth=6, min_data_in_leaf=1, lambda_l2=0)
    model.set_params(early_stopping_rounds=2, learning_rate=0.5, sigma__n_estimators=0)
    model.set_params(smooth=False, average=False)
    assert model.fit(lazy, lazy["y"]).n_trees_["mean"] >= 3
    assert model.set_params(groups="id").fit(lazy, lazy["y"]).n_trees_["mean"] == 0


def test_a_worker_may_have_rows_on_one_side_only(amounts, spread):
    amounts["year"] = np.searchsorted([1000, 1800], amounts.index, side="right")
    arguments = {"features": ["z"], "groups": "year", "cv": 3, "n_estimators": 6} | GREEDY
    with pytest.warns(UserWarning, match="still falling"):
        assert_same(
            spread(amounts), amounts, distribution="gamma", early_stopping_rounds=3, **arguments
        )


@pytest.mark.parametrize("persisted", [False, True])
def test_rows_stay_on_their_workers(book, client, place, persisted):
    """Slow tasks wait on one worker, which the two others would gladly take over."""

    def received(dask_worker):
        return sum(entry["total"] for entry in dask_worker.transfer_incoming_log)

    lazy = place([book[k::12] for k in range(12)])
    if persisted:
        lazy = lazy.persist(workers=[min(client.nthreads())])
    lazy = lazy.map_partitions(lambda part: time.sleep(0.05) or part, meta=book[:0])
    before = sum(client.run(received).values())
    DaskCGBMRegressor(**COUNTS, **STUMPS).fit(lazy, lazy["y"])
    assert sum(client.run(received).values()) - before < book[:100].memory_usage().sum()


@pytest.mark.usefixtures("client")
def test_a_table_from_files_stays_beside_its_response(book, tmp_path):
    """Left to itself, Dask reads or shuffles y apart from the whole table."""
    dd.from_pandas(book, npartitions=6).to_parquet(tmp_path, write_index=False)
    lazy = dd.read_parquet(tmp_path)
    assert_same(lazy.shuffle("DrivAge").reset_index(drop=True), book, **COUNTS)
    model = assert_same(lazy, book, **COUNTS)
    assert abs(model.predict(lazy) - lazy["y"]).sum().compute() == pytest.approx(
        abs(model.predict(book) - book["y"]).sum()
    )


def test_workers_that_are_threads_of_one_process(amounts):
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **on_loopback) as cluster,
        Client(cluster, set_as_default=False) as own,
    ):
        ours = DaskCGBMRegressor("gamma", client=own, **STUMPS).fit(amounts[["x"]], amounts["y"])
    local = cg.CGBMRegressor("gamma", **STUMPS).fit(amounts[["x"]], amounts["y"])
    assert_allclose(ours.predict(amounts), local.predict(amounts), rtol=2e-5)


def test_a_family_that_the_workers_cannot_import(amounts, spread):
    class Exponential(Family):
        links, support = {"mean": LOG}, POSITIVE

        def logpdf(self, y, mean):
            return -y / mean - np.log(mean)

    assert_same(spread(amounts), amounts, distribution=Exponential(), features=["x", "z"])


def test_no_leaf_is_estimated_to_be_empty(amounts, spread):
    amounts["y"] = np.random.default_rng(0).poisson(np.exp(3 * amounts["x"] - 2))
    lazy, free = spread(amounts), {"max_depth": 5, "min_data_in_leaf": 0, "lambda_l2": 0}
    model = DaskCGBMRegressor(
        "poisson", features=["x", "z", "w"], learning_rate=0.4, **STUMPS | free
    )
    model.set_params(n_estimators=40).fit(lazy, lazy["y"])
    assert_allclose(model.contributions(amounts).sum(axis=1), np.log(model.predict(amounts)))


def test_predictions_are_lazy_and_the_local_model_is_ordinary(book, client, place, tmp_path):
    lazy = place([book[:2500], book[:0]], [book[2500:]])
    model = DaskCGBMRegressor(**COUNTS, **STUMPS, client=client).fit(lazy, lazy["y"])
    local = model.to_local()
    assert type(local) is cg.CGBMRegressor
    assert local.get_params() == cg.CGBMRegressor(**COUNTS, **STUMPS).get_params()
    expected, parameters = model.predict(lazy), model.predict_params(lazy, n_trees={"mean": 2})
    assert (type(expected), type(parameters)) == (dd.Series, dd.DataFrame)
    pd.testing.assert_series_equal(expected.compute(), pd.Series(local.predict(book), book.index))
    assert parameters.compute().equals(local.predict_params(book, n_trees={"mean": 2}))
    weight = book["Exposure"]
    assert model.score(lazy, lazy["y"], lazy["Exposure"]) == pytest.approx(
        local.score(book, book["y"], weight), rel=1e-12
    )
    with pytest.raises(ValueError, match="no column 'Region'"):
        model.predict(lazy.drop(columns="Region"))

    model.save(tmp_path / "model")
    for copy in (cg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict(book), local.predict(book))
    assert clone(model).get_params() == model.get_params()
    assert model.client is client


def test_arrays_and_tables_in_memory(amounts, client):
    X, y = amounts[["x", "z"]].to_numpy(), amounts["y"].to_numpy()
    expected = cg.CGBMRegressor("gamma", **STUMPS).fit(X, y).predict(X)
    model, lazy = DaskCGBMRegressor("gamma", **STUMPS), da.from_array(X, (700, 1))
    assert_allclose(model.fit(X, y).predict(X), expected, rtol=1e-5)
    model.fit(lazy, da.from_array(y, 700))
    assert_allclose(model.predict(lazy).compute(), expected, rtol=1e-5)


def test_tuning_takes_the_same_trials(book, place):
    learn, held_out = book[:4500], book[4500:]
    arguments = GREEDY | {"distribution": "poisson", "exposure": "Exposure"}
    arguments |= {"features": ["BonusMalus"], "learning_rate": 0.8, "early_stopping_rounds": 1}
    search = {"n_trials": 3, "timeout": 600, "space": {"mean__lambda_l2": [1, 30, 3000]}}
    lazy, own = place([learn[:2000]], [learn[2000:]]), place([held_out])
    ours = cg.tuning.tune(
        DaskCGBMRegressor(**arguments), lazy, lazy["y"], X_val=own, y_val=own["y"], **search
    )
    local = cg.tuning.tune(
        cg.CGBMRegressor(**arguments),
        learn,
        learn["y"],
        X_val=held_out,
        y_val=held_out["y"],
        **search,
    )
    assert local.trials["loss"].nunique() > 1
    assert_allclose(ours.trials["loss"], local.trials["loss"], rtol=1e-6)
    assert isinstance(ours.model, DaskCGBMRegressor)
    assert ours.model.per_parameter == local.model.per_parameter
    assert_allclose(ours.model.predict(lazy).compute(), local.model.predict(learn), rtol=1e-5)


def test_families_are_ranked_alike(amounts, client, spread):
    arguments = STUMPS | {"features": ["x", "z"], "cv": 2}
    lazy, families = spread(amounts), ["normal", "gamma"]
    ours = cg.compare_families(families, lazy, lazy["y"], client=client, **arguments)
    local = cg.compare_families(families, amounts, amounts["y"], **arguments)
    assert ours.index.tolist() == ["gamma", "normal"]
    assert_allclose(ours["log_likelihood"], local["log_likelihood"], atol=0.03)
    assert_allclose(ours["standard_error"], local["standard_error"], rtol=0.25)

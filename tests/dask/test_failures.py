"""Whatever goes wrong ends in an error, and leaves the workers free."""

import _thread
import os
import signal
import socket
import threading
import time

import numpy as np
import pandas as pd
import pytest

import cgbm_lgb as cg
from cgbm_lgb.dask import DaskCGBMRegressor
from cgbm_lgb.datasets import FEATURES

pytestmark = pytest.mark.failing_workers


@pytest.fixture
def model():
    arguments = {"exposure": "Exposure", "features": FEATURES, "early_stopping_rounds": None}
    return DaskCGBMRegressor("poisson", n_estimators=3, **arguments)


@pytest.fixture
def recovers(book, client, model, spread):
    """Checks after the test that no thread or task is left, and that all workers can fit again."""
    yield

    def jobs():
        from cgbm_lgb.dask import _worker_job

        return len(_worker_job.running)

    client.wait_for_workers(3, timeout=60)
    until(lambda: not any(client.run(jobs).values()))
    lazy = spread(book)
    assert model.set_params(n_estimators=3).fit(lazy, lazy["y"]).n_trees_ == {"mean": 3}


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def sabotage(client, rank, name, calls, fatal=True):
    """Make a worker die, or fail, on its way into growing a tree or connecting to the others."""

    def install():
        from cgbm_lgb._fit.loop import parameter_booster
        from cgbm_lgb.dask import _network

        owner = parameter_booster.ParameterBooster if name == "grow" else _network
        original, count = getattr(owner, name), iter(range(calls, 0, -1))

        def wrapper(*arguments):
            if next(count) > 1:
                return original(*arguments)
            setattr(owner, name, original)
            time.sleep(0.3)  # The others are then waiting inside LightGBM.
            if fatal:
                os._exit(1)
            raise MemoryError("on purpose")

        setattr(owner, name, wrapper)

    client.run(install, workers=[sorted(client.nthreads())[rank]])


@pytest.mark.usefixtures("recovers")
def test_a_bad_value_in_one_partition(book, model, spread):
    book = book.assign(Exposure=book["Exposure"].mask(book.index == 5990, -1.0))
    lazy = spread(book)
    with pytest.raises(ValueError, match="'Exposure' is negative in 1 row, first at index 5990"):
        model.fit(lazy, lazy["y"])


def test_tables_that_cannot_be_fitted(book, model, place, spread):
    def fit(lazy):
        return model.fit(lazy, lazy["y"])

    with pytest.raises(ValueError, match="X has 0 sample"):
        fit(place([book[:0]], [book[:0]]))
    with pytest.raises(ValueError, match="cannot be estimated from n_samples=6000"):
        fit(spread(book.assign(y=0)))
    bands = [
        pd.Categorical(["a", "b"] * 50, order, ordered=True) for order in (["a", "b"], ["b", "a"])
    ]
    first, second = (book[:100].assign(Region=own) for own in bands)
    for lazy in (place([first], [second]), place([first, second])):
        with pytest.raises(ValueError, match="differ in the ordered categories of 'Region'"):
            fit(lazy)
    with pytest.raises(ValueError, match="differ in their columns, or their order"):
        fit(place([book[:3000]], [book[3000:].iloc[:, ::-1]]))
    with pytest.raises(ZeroDivisionError):
        fit(spread(book).map_partitions(lambda _: 1 / 0, meta=book[:0]))


def test_arguments_that_a_cluster_cannot_take(book, model, spread, tmp_path):
    lazy = spread(book)
    with pytest.raises(ValueError, match="the same partitions"):
        model.fit(lazy, book["y"])
    with pytest.raises(ValueError, match="the same partitions"):
        model.fit(lazy, lazy["y"].repartition(npartitions=2))
    with pytest.raises(ValueError, match="both arrays or neither"):
        model.fit(lazy, lazy["y"].to_dask_array())
    with pytest.raises(ValueError, match="X must be a table"):
        model.fit(lazy["DrivAge"], lazy["y"])
    with pytest.raises(ValueError, match="A partition of X has"):
        model.fit(lazy, lazy["y"].map_partitions(lambda part: part[1:]))
    with pytest.raises(TypeError, match="DaskCGBMRegressor takes"):
        cg.CGBMRegressor().fit(lazy, lazy["y"])
    with pytest.raises(TypeError, match="cv must be a number of folds or a fraction"):
        model.set_params(early_stopping_rounds=2, cv=[(np.arange(9), [9])]).fit(lazy, lazy["y"])
    with pytest.raises(ValueError, match="checkpoint is for one machine"):
        model.set_params(checkpoint=tmp_path).fit(lazy, lazy["y"])


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("interaction_constraints", [["DrivAge"], ["Region"]]),
        ("cegb_penalty_feature_coupled", {"DrivAge": 5}),
        ("cegb_penalty_feature_lazy", {"DrivAge": 0.01}),
    ],
)
def test_settings_that_lightgbm_cannot_follow_on_workers(book, model, spread, setting, value):
    lazy = spread(book)
    with pytest.raises(ValueError, match=f"{setting} cannot be used on a cluster"):
        model.set_params(**{setting: value}).fit(lazy, lazy["y"])


@pytest.mark.usefixtures("recovers")
def test_a_worker_that_fails_while_the_others_grow_a_tree(book, client, model, spread):
    lazy = spread(book)
    sabotage(client, 1, "grow", 2, fatal=False)
    with pytest.raises(MemoryError, match="on purpose"):
        model.fit(lazy, lazy["y"])


@pytest.mark.usefixtures("recovers")
@pytest.mark.parametrize(("rank", "name", "calls"), [(2, "grow", 2), (0, "network", 1)])
def test_a_worker_that_is_killed(book, client, model, spread, rank, name, calls):
    lazy, team = spread(book), sorted(client.nthreads())
    sabotage(client, rank, name, calls)
    with pytest.raises(RuntimeError, match=f"The worker {team.pop(rank)} was lost"):
        model.fit(lazy, lazy["y"])
    assert set(team) <= set(client.nthreads())


@pytest.fixture
def keyboard():
    """A shell's background job ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("recovers", "keyboard")
def test_ctrl_c_keeps_the_earlier_fit(book, client, model, spread):
    def rounds():
        from cgbm_lgb.dask import _worker_job

        return sum(member._reached.get("mean", 0) for member, _ in _worker_job.running.values())

    def interrupt():
        until(lambda: all(client.run(rounds).values()))
        _thread.interrupt_main()

    lazy = spread(book)
    model.fit(lazy, lazy["y"])
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=10**6).fit(lazy, lazy["y"])
    assert model.n_trees_ == {"mean": 3}


def test_ports_are_taken_from_the_given_one_on(book, client, model, spread):
    def ports():
        from cgbm_lgb.dask import _network

        original = _network.network

        def network(machines, port, rank):
            _network.network, _network.used = original, port
            return original(machines, port, rank)

        _network.network = network

    lazy = spread(book)
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        first = taken.getsockname()[1]
        client.run(ports)
        model.set_params(local_listen_port=first).fit(lazy, lazy["y"])
    used = set(client.run(lambda: cg.dask._network.used).values())
    assert len(used) == 3
    assert used <= set(range(first + 1, first + 100))

import dask
import dask.dataframe as dd
import pytest
from distributed import Client, LocalCluster, wait


@pytest.fixture(scope="package")
def _client():
    settings = {
        "dataframe.convert-string": False,
        # So that stealing has its chance in a short test.
        "distributed.scheduler.work-stealing-interval": "50ms",
        # LocalCluster would give up a worker that is killed twice.
        "distributed.deploy.lost-worker-timeout": "1h",
    }
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(settings),
        LocalCluster(n_workers=3, threads_per_worker=1, **on_loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(_client):
    """Three worker processes."""
    _client.wait_for_workers(3, timeout=60)
    return _client


@pytest.fixture
def place(client):
    """Makes a Dask DataFrame from a list of partitions for each worker."""

    def make(*shares):
        parts = [
            client.scatter([part], [worker], hash=False)[0]
            for worker, own in zip(sorted(client.nthreads()), shares, strict=False)
            for part in own
        ]
        wait(parts)
        example = next(part for own in shares for part in own)
        return dd.from_delayed(parts, meta=example.iloc[:0], verify_meta=False)

    return make


@pytest.fixture
def spread(place):
    """Cuts a frame into uneven shares for three workers."""
    return lambda frame: place(
        [frame[: len(frame) // 4], frame[len(frame) // 4 : len(frame) // 2]],
        [frame[len(frame) // 2 : -len(frame) // 10]],
        [frame[-len(frame) // 10 :]],
    )


@pytest.fixture
def book(X, y):
    return X.assign(y=y)

import sys

import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from cgbm_lgb.dask import DaskCGBMRegressor


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has only one loopback address")
def test_workers_at_an_address_that_no_network_interface_lists(quick, X, y):
    local = quick(max_depth=1, n_estimators=3)
    on_loopback = {"host": "127.0.0.2", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **on_loopback) as cluster,
        Client(cluster) as client,
    ):
        assert all("127.0.0.2" in address for address in client.nthreads())
        ours = DaskCGBMRegressor(client=client, **local.get_params(deep=False)).fit(X, y)
    assert_allclose(ours.predict(X), local.fit(X, y).predict(X), rtol=2e-5)

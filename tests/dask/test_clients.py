import dask.dataframe as dd
import numpy as np
import pandas as pd
import sklearn
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from cgbm_lgb.dask import DaskCGBMRegressor


def test_a_clone_keeps_its_requests_and_its_client(client):
    with sklearn.config_context(enable_metadata_routing=True):
        model = DaskCGBMRegressor(client=client, max_bin=9).set_fit_request(sample_weight=True)
        other = sklearn.clone(model)
        assert other.get_metadata_routing().fit.requests["sample_weight"] is True
    assert other.client is model.client is client
    assert other.get_params() == model.get_params()


def test_the_client_need_not_be_the_default_one():
    table = pd.DataFrame({"x": np.arange(400) % 2, "y": 1 + 2 * (np.arange(400) % 2)})
    rows = dd.from_pandas(table, 2)
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **on_loopback
        ) as cluster,
        Client(cluster, set_as_default=False) as own,
    ):
        model = DaskCGBMRegressor(
            "poisson", client=own, early_stopping_rounds=None, n_estimators=12, learning_rate=0.6
        )
        model.fit(rows[["x"]], rows["y"])
        assert np.isfinite(model.score(rows[["x"]], rows["y"]))
    assert_allclose(model.to_local().predict(table[["x"]]), table["y"], rtol=0.01)

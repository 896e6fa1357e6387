"""Columns of Python objects, all of which Dask turns into text by default."""

from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cgbm_lgb as cg
from cgbm_lgb.dask import DaskCGBMRegressor
from cgbm_lgb.dask._object_columns import restore_numbers

pytestmark = pytest.mark.slow_cluster


@pytest.fixture
def table(client):
    """As a database returns it. The cluster comes first, since it switches the conversion off."""
    rng = np.random.default_rng(0)
    value, garage, code = (
        rng.integers(8, size=600),
        rng.random(600) < 0.5,
        rng.integers(3, size=600),
    )
    y = rng.gamma(20, 1 + value + 4 * garage + 5 * (code == 1))
    columns = {
        "value": [Decimal(int(own)) / 4 for own in value],
        "garage": [None, *garage[1:].tolist()],
        "code": code.astype(str).tolist(),
        "years": [Decimal("0.5"), Decimal(1)] * 300,
        "y": [Decimal(f"{own:.2f}") for own in y],
    }
    with dask.config.set({"dataframe.convert-string": True}):
        yield pd.DataFrame(columns, dtype=object)


def test_decimals_fit_predict_and_score_as_on_one_machine(table):
    arguments = {"exposure": "years", "features": ["value", "garage", "code"]}
    arguments |= {"max_depth": 1, "n_estimators": 8, "early_stopping_rounds": None}
    lazy = dd.from_pandas(table, npartitions=3)
    assert isinstance(lazy["value"].dtype, pd.StringDtype)
    ours = DaskCGBMRegressor("gamma", **arguments).fit(lazy, lazy["y"])
    local = cg.CGBMRegressor("gamma", **arguments).fit(table, table["y"])
    between = table.assign(value=table["value"] + Decimal("0.01"))
    assert_allclose(ours.predict(between), local.predict(between), rtol=2e-5)
    assert_allclose(ours.predict(lazy).compute(), local.predict(table), rtol=2e-5)
    assert ours.score(lazy, lazy["y"]) == pytest.approx(local.score(table, table["y"]), rel=1e-5)


def test_numbers_are_followed_through_operations_and_text_stays_text(table):
    def prepare(frame):
        frame = frame[frame["code"] != "0"].rename(columns={"value": "code", "code": "value"})
        return frame.assign(copy=frame["years"], label=frame["years"].astype("string"))

    restored = restore_numbers(prepare(dd.from_pandas(table, npartitions=2)))
    assert restored.compute(scheduler="sync").to_dict("list") == prepare(table).to_dict("list")

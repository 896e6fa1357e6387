"""A trend and controls on workers that each hold other years."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cgbm_lgb as cg
from cgbm_lgb.dask import DaskCGBMRegressor
from tests._fit.unshrunk.conftest import drifting_book

pytestmark = pytest.mark.slow_cluster


def test_the_trend_the_levels_and_their_errors_are_those_of_one_machine(spread):
    X, y, _ = drifting_book(3000)
    book = X.assign(y=y, year=pd.to_datetime(X["year"].astype(str))).sort_values("year")
    arguments = {"trend": "year", "controls": ["year", "area"], "exposure": "exposure"}
    arguments |= {"features": ["risk"], "n_estimators": 3, "early_stopping_rounds": None}
    lazy = spread(book)
    ours = DaskCGBMRegressor("poisson", **arguments).fit(lazy, lazy["y"])
    local = cg.CGBMRegressor("poisson", **arguments).fit(book, book["y"])
    assert_allclose(ours.trend_, local.trend_, rtol=1e-3)
    totals = book.assign(p=ours.predict(lazy).compute()).groupby("year")[["y", "p"]].sum()
    assert_allclose(totals["p"], totals["y"])
    later = [own.hold({"year": "2027-01-01"}).errors(X) for own in (ours, local)]
    assert_allclose(later[0].values, later[1].values, rtol=1e-3)
    assert_allclose(later[0].variance(), later[1].variance(), rtol=1e-2)

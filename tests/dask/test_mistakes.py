"""Workers reach one verdict on a mistake, though some have no claim and some no rows."""

import numpy as np
import pytest

from cgbm_lgb.dask import DaskCGBMRegressor

pytestmark = pytest.mark.slow_cluster


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": ["DrivAge", "y"]}, "'y' gives the response away"),
        ({"offset": "days"}, "lack its log"),
        ({"distribution": "gamma"}, "counts as 0"),
    ],
)
def test_mistakes_are_refused(book, place, arguments, message):
    book = book.assign(days=365 * book["Exposure"], net=np.where(book["y"] > 0, 900.0, 1e-13))
    none = book[(book["y"] == 0) & (book.index < 900)]
    lazy = place([book.drop(none.index)], [none], [book[:0]])
    model = DaskCGBMRegressor(**{"distribution": "poisson", "features": ["DrivAge"]} | arguments)
    with pytest.raises(ValueError, match=message):
        model.fit(lazy, lazy["net" if "distribution" in arguments else "y"])


def test_workers_agree_on_a_log_of_y_a_policy_number_and_misread_weights(book, place):
    rng = np.random.default_rng(0)
    n = rng.integers(1, 11, len(book))
    book = book.assign(n=n, y=rng.gamma(n, 1000 / n), id=np.arange(len(book)))
    lazy = place([book[10:]], [book[:10]], [book[:0]])
    lazy = lazy.assign(log=np.log(lazy["y"]))
    model = DaskCGBMRegressor("gamma", weight="n", n_estimators=2, early_stopping_rounds=None)
    with pytest.raises(ValueError, match="'log' gives the response away"):
        model.set_params(features=["DrivAge", "log"]).fit(lazy, lazy["y"])
    with pytest.warns(UserWarning, match="'id' has another"), pytest.warns(match="varies less"):
        model.set_params(features=["DrivAge", "id"]).fit(lazy, lazy["y"])
    assert model.fit_summary_["identifiers"] == ["id"]

"""Workers reach one verdict on a mistake, though some have no claim and some no rows."""

import numpy as np
import pytest

from cgbm_lgb.dask import DaskCGBMRegressor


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

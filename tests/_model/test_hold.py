import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cgbm_lgb as cg


def test_a_future_year_is_priced_as_the_last_with_a_warning(quick, X, y, tmp_path):
    X["Year"] = 2019 + np.arange(len(X)) % 5
    quick().fit(X, y).save(tmp_path / "m")
    model = cg.load(tmp_path / "m")
    with pytest.warns(UserWarning, match="'Year' ran from 2019 to 2023.*2026 is priced as 2023"):
        future = model.hold({"Year": 2026})
    assert_array_equal(future.predict(X), model.hold({"Year": 2023}).predict(X))

import shutil

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cgbm_lgb as cg
from tests._model.test_file_format import FIXTURES, mean_terms, reseal

SAVED = FIXTURES / "format-3-trend.cgbm"


def test_a_saved_trend_keeps_its_selection_and_its_error():
    model, table = cg.load(SAVED), pd.read_csv(SAVED.with_suffix(".csv"))
    assert model.trend_.tolist() == pytest.approx([0.03, 0.01])
    assert_allclose(model.errors(table).variance(), table["variance"], rtol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        {"feature": 1},
        {"feature": -3},
        {"feature": 99},
        {"estimate": [float("nan"), 0.1]},
        {"estimate": [0.1]},
        {"selected": [2024.0]},
        {"mix": [{"kind": "table"}]},
    ],
)
def test_a_damaged_trend_is_refused_though_the_checksum_fits(tmp_path, change):
    path = shutil.copy(SAVED, tmp_path / "model")
    reseal(path, lambda document: mean_terms(document)[0].update(change))
    with pytest.raises(ValueError, match="does not hold a valid model"):
        cg.load(path)

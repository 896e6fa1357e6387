import numpy as np
import pytest
from matplotlib.figure import Figure

import cgbm_lgb as cg

from ..tariff.known import learnt, make_policies, true_rate


@pytest.fixture(scope="module")
def tariff():
    X = make_policies(2000)
    return learnt(X, true_rate(X)).tariff(X=X)


def test_a_table_shows_what_is_indicated_and_selected(tariff):
    ax = cg.plots.tariff(tariff.override("Use", {"taxi": 1.1}), "Use", Figure().subplots())
    table, lines = tariff.tables["Use"], {line.get_label(): line for line in ax.lines}
    np.testing.assert_array_equal(lines["indicated"].get_ydata(), table["indicated"])
    assert lines["selected"].get_xydata().tolist() == [[2, 1.1]]
    ends = np.array(ax.collections[0].get_segments())[:, :, 1]
    np.testing.assert_array_equal(ends, table[["lower", "upper"]])
    heights = np.array([bar.get_height() for bar in ax.patches])
    np.testing.assert_allclose(heights / heights.sum(), table["exposure"] / table["exposure"].sum())


def test_a_two_way_table_has_its_relativities_in_its_cells(tariff):
    ax = cg.plots.tariff(tariff, ("Age", "Use"), Figure().subplots())
    table = tariff.tables["Age", "Use"].dropna(subset=["up_to", "level_2"])
    assert [text.get_text() for text in ax.texts] == [f"{r:.2f}" for r in table["relativity"]]


def test_all_tables_in_one_figure(tariff, monkeypatch):
    monkeypatch.setattr("matplotlib.pyplot.figure", Figure)
    names = [ax.get_xlabel() for ax in cg.plots.tariff(tariff).get_axes() if ax.get_xlabel()]
    assert names == ["Age", "Use", "Value", "Age"]
    with pytest.raises(ValueError, match="One axes holds one table"):
        cg.plots.tariff(tariff, ax=Figure().subplots())

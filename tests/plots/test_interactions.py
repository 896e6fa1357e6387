import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

from cgbm_lgb import diagnostics, plots

LEVELS = ["$\\notmath$", "_low"]


@pytest.fixture(scope="module")
def case(quick):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"long": rng.uniform(0, 4, 2000), "lat": rng.uniform(59, 61, 2000)})
    X["$\\frac$"] = rng.choice(LEVELS, 2000)
    X = X[(X["long"] < 2) | (X["lat"] < 60)]
    y = rng.poisson(1 + X["long"] * (X["$\\frac$"] == "_low"))
    return quick("poisson", exposure=None).fit(X, y), X, y


def texts(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return {text.get_text() for text in ax.findobj(Text)}


def test_bars_stack_what_is_missed_on_what_the_model_has(case):
    table = diagnostics.interactions(*case)
    ax = plots.interactions(table, Figure().subplots(), top=2)
    assert_allclose(
        [bars.datavalues for bars in ax.containers], table[["strength", "missed"]][:2].T
    )
    assert "long \u00d7 $\\frac$" in texts(ax)


def test_the_feature_with_few_levels_gives_the_lines(case):
    table = diagnostics.two_way(*case[:2], ("$\\frac$", "long"))
    ax = plots.two_way(table, Figure().subplots())
    assert_allclose(np.ravel([line.get_ydata() for line in ax.lines[1:]]), table["relativity"])
    assert {*LEVELS, "$\\frac$"} <= texts(ax)


@pytest.mark.parametrize("as_map", [False, True])
def test_cells_without_policies_are_blank(case, as_map):
    table = diagnostics.two_way(*case[:2], ("long", "lat"), bins=12, as_map=as_map)
    ax = plots.two_way(table, Figure().subplots())
    cells = ax.images[0].get_array()
    assert cells.mask[-3:, -3:].all()
    assert_allclose(cells.T.compressed(), table["relativity"])
    assert ax.get_aspect() == (pytest.approx(2, rel=0.01) if as_map else "auto")
    assert {"long", "lat"} <= texts(ax)

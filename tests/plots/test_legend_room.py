"""A legend beside the axes stays in the picture."""

import pytest
from matplotlib.figure import Figure

import cgbm_lgb as cg


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_the_legend_of_two_way_is_inside_the_figure(fitted, X, layout):
    figure = Figure(layout=layout)
    table = cg.diagnostics.two_way(fitted, X, ("DrivAge", "Density"))
    legend = cg.plots.two_way(table, figure.subplots()).get_legend()
    figure.draw_without_rendering()
    assert legend.get_window_extent().x1 <= figure.bbox.x1

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

from cgbm_lgb import diagnostics, plots
from cgbm_lgb.distributions import Poisson


def drawn(name, table, **arguments):
    ax = Figure().subplots()
    assert getattr(plots, name)(table, ax, **arguments) is ax
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return ax


def heights(ax):
    return [line.get_ydata() for line in ax.lines] + [c.datavalues for c in ax.containers]


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("actual_vs_expected", "expected"),
        ("coverage", "actual"),
        ("lift", "actual"),
        ("double_lift", "baseline"),
        ("reliability", "isotonic"),
        ("limited_means", "expected"),
        ("quantile_residuals", "actual"),
        ("pit_histogram", "density"),
    ],
)
def test_a_plot_shows_its_table(fitted, X, y, name, column):
    more = {"actual_vs_expected": ["Area"], "coverage": ["VehAge"], "double_lift": [X["Exposure"]]}
    table = getattr(diagnostics, name)(fitted, X, y, *more.get(name, []))
    values = table[column]
    assert any(np.allclose(h, values) for h in heights(drawn(name, table)) if len(h) == len(values))


def test_a_thinned_curve_keeps_its_shape_and_its_exact_gini():
    rng = np.random.default_rng(0)
    dist = Poisson().distribution(mean=np.maximum(rng.lognormal(size=9000), 1))
    y = dist.sample(1, rng)[0]
    table = diagnostics.concentration_curve(dist, y)
    line = drawn("concentration_curve", table, label="$x$").lines[-1]
    assert len(line.get_xdata()) < len(table) / 4
    assert_allclose(np.interp(table["exposure"], *line.get_data()), table["share"], atol=0.003)
    assert line.get_label() == f"$x$: Gini {diagnostics.gini(dist, y):.3f}"


def test_a_rootogram_hangs(fitted, X, y):
    table = diagnostics.rootogram(fitted, X, y)
    bottoms = [bar.get_y() for bar in drawn("rootogram", table).patches]
    assert_allclose(bottoms, np.sqrt(table["expected"]) - np.sqrt(table["actual"]))


def test_stopping_times_and_a_model_without_trees(quick, X, y):
    model = quick(per_parameter={"size": {"n_estimators": 3}}).fit(X, y)
    ax = drawn("loss_changes", diagnostics.loss_changes(model), cumulative=False)
    assert [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "o"] == [12, 3]
    ax = drawn("loss_changes", diagnostics.loss_changes(quick(n_estimators=0).fit(X, y)))
    assert ax.texts[0].get_text() == "No tree was grown."


def test_models_and_premiums(fitted, X, y):
    tariff = 0.2 * X["Exposure"]
    table = diagnostics.compare_models({"tariff" * 9: fitted, "b": tariff}, X, y)
    points = drawn("compare_models", table, score="deviance").lines[1].get_xdata()
    assert_allclose(points.astype(float), table["deviance_difference"])
    for by, total in ((None, 1), ("VehGas", 2)):
        ax = drawn("premium_change", diagnostics.premium_change(fitted, X, tariff, by))
        assert_allclose(sum(bar.get_height() for bar in ax.patches), total)


def test_names_stay_text():
    levels = ["$\\notmath$", "<b>", "=1+1", "_low", "Ελλάδα"]
    X = pd.DataFrame({"$\\frac$": levels})
    dist = Poisson().distribution(mean=np.ones(5))
    ax = drawn(
        "actual_vs_expected", diagnostics.actual_vs_expected(dist, X, np.ones(5), "$\\frac$")
    )
    assert {*levels, *X} <= {text.get_text() for text in ax.findobj(Text)}


def test_without_axes_a_plot_makes_its_own_and_it_refuses_another_table(fitted, X, y):
    ax = plots.lift(diagnostics.lift(fitted, X, y))
    assert ax.figure.number in pyplot.get_fignums()
    pyplot.close(ax.figure)
    with pytest.raises(TypeError, match=r"diagnostics\.lift returns"):
        plots.lift(fitted)


def test_the_extra_is_optional():
    code = """
import sys
sys.modules["matplotlib"] = sys.modules["jinja2"] = None
import cgbm_lgb as cg
cg.plots.lift(cg.diagnostics.lift(cg.distributions.Poisson().distribution(mean=[1, 2]), [1, 2]))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[plots]"' in result.stderr.splitlines()[-1]

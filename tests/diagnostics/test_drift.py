import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

import cgbm_lgb as cg
from cgbm_lgb.diagnostics import drift

STEPS = ["mix", "frequency", "severity"]


def period(seed, n=6000, young=0.2, frequency=1.0, severity=1.0, north=1.0):
    """Young drivers have twice the claims, at 1.5 times the amount. ``north`` is on the amounts."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "Young": rng.random(n) < young,
            "Region": rng.choice(["East", "North", "South", "West"], n),
            "Exposure": rng.choice([0.0, 0.5, 1.0], n, p=[0.1, 0.3, 0.6]),
        }
    )
    counts = rng.poisson(X["Exposure"] * 0.4 * frequency * (1 + X["Young"]))
    amount = 1000 * severity * (1 + X["Young"] / 2) * np.where(X["Region"] == "North", north, 1)
    return X, np.column_stack([counts, rng.gamma(2 * counts, amount / 2)])


def fit(X, y, **settings):
    """Smooth terms alone are quick, and know their own error."""
    settings |= {
        "smooth": True,
        "early_stopping_rounds": None,
        "n_estimators": 1,
        "min_split_gain": 1e9,
    }
    counts = cg.CGBMRegressor("poisson", exposure="Exposure", **settings)
    return cg.FrequencySeverity(counts, cg.CGBMRegressor("gamma", **settings)).fit(X, y)


@pytest.fixture(scope="module")
def old():
    model = fit(*period(0))
    assert not model.uncertainty_note_
    return model, *period(0)


def test_the_change_in_cost_is_split_exactly_and_near_the_truth(old):
    X, y = period(1, 20_000, young=0.4, frequency=0.8, severity=1.25)
    table = drift(*old, X, y)
    before, after = (own[:, 1].sum() / rows["Exposure"].sum() for rows, own in (old[1:], (X, y)))
    assert_allclose([table.attrs["old_cost"], table.attrs["new_cost"]], [before, after])
    assert_allclose(
        [table.loc[STEPS, "change"].sum(), table.loc["total", "change"]], after - before
    )
    factors = 1 + table.loc[STEPS, "relative_change"]
    assert_allclose(factors.prod(), after / before)
    assert_allclose(factors, [1.8 / 1.4, 0.8, 1.25], rtol=0.05)
    assert_allclose(
        table.loc["frequency", "ratio"], y[:, 0].sum() / old[0].frequency_.predict(X).sum()
    )
    assert table.loc[["frequency", "severity", "total"], "action"].tolist() == ["recalibrate"] * 3
    bars = cg.plots.drift(table, Figure().subplots()).patches
    assert_allclose([bar.get_y() + bar.get_height() for bar in bars[-2:]], after)


def test_a_new_mix_is_no_drift_and_a_new_pattern_calls_for_a_refit(old):
    assert drift(*old, *period(2, young=0.5)).attrs["verdict"] == "keep"
    table = drift(*old, *period(3, frequency=1.2, north=1.5))
    worst = table[table["factor"].notna()].iloc[0]
    assert (worst.name, worst["segment"], worst["action"]) == (
        "severity by Region",
        "North",
        "refit",
    )
    assert_allclose(worst["ratio"], 1.5 / 1.125, rtol=0.06)
    assert "so refit. The clearest change is in severity by Region" in table.attrs["message"]
    assert table.loc["total", "action"] == "refit"
    labels = cg.plots.drift(table, Figure().subplots(), "tests").get_yticklabels()
    assert "severity by Region" in [label.get_text() for label in labels[:2]]


def test_single_claims_give_the_table_of_their_totals(old):
    model, X, y = old
    X_new, y_new = period(4)
    X_new.index += len(X)
    counts, totals = np.r_[y, y_new].T
    claims = pd.Series(totals / counts.clip(1)).repeat(counts.astype(int))
    table = drift(
        model,
        X,
        y[:, 0],
        X_new,
        y_new[:, 0],
        claims=claims[claims.index < len(X)],
        claims_new=claims[claims.index >= len(X)],
    )
    pd.testing.assert_frame_equal(table, drift(*old, X_new, y_new))


def test_one_family_and_plain_premiums(old):
    (model, X, y), (X_new, y_new) = old, period(5, 20_000, frequency=1.25, severity=0.8)
    table = drift(model.frequency_, X, y[:, 0], X_new, y_new[:, 0])
    assert_allclose(table.loc[STEPS, "relative_change"], [0, 0.25, 0], atol=0.05)
    assert table.loc["severity", "change"] == 0
    # Of totals alone, only the share of policies with a claim shows the frequency.
    table = drift(model, X, y[:, 1], X_new, y_new[:, 1])
    assert table.attrs["verdict"] == "keep"
    assert table.loc["frequency", "change"] > 0 > table.loc["severity", "change"]
    table = drift((model.predict(X), model.predict(X_new)), X, y, X_new, y_new, exposure="Exposure")
    assert table.index[:3].tolist() == ["mix", "frequency and severity", "total"]
    assert_allclose(table["change"][:2].sum(), table.loc["total", "change"])


def test_premiums_are_taken_to_be_as_sure_as_the_old_claims():
    X, ones = pd.DataFrame({"x": np.zeros(400)}), np.ones(400)
    y = np.r_[np.full(50, 2), np.ones(350)]
    table = drift((ones[:100], ones), X[:100], ones[:100], X, y)
    assert_allclose(table.loc["total", "p_value"], 2 * stats.norm.sf(50 / np.sqrt(400 * (1 + 4))))


def test_a_period_without_claims_and_wrong_arguments(old):
    model, X, y = old
    table = drift(*old, X, 0 * y)
    assert_allclose(table.loc[STEPS, "change"], [0, -table.attrs["old_cost"], 0], atol=1e-9)
    with pytest.raises(ValueError, match=r"In the new period: .* no column 'Region'"):
        drift(*old, X.drop(columns="Region"), y)
    with pytest.raises(ValueError, match="different kinds of y"):
        drift(*old, X, y[:, 0])
    with pytest.raises(TypeError, match="a pair with the premiums"):
        drift(model.predict(X), X, y, X, y)


@pytest.mark.slow
def test_the_error_of_a_small_fit_is_no_alarm_on_a_large_period():
    """Against the noise of the new claims alone, most of these levels would be off."""
    tables = [
        drift(fit(*period(k, 1000)), *period(k, 1000), *period(99 + k, 20_000)) for k in range(30)
    ]
    assert sum(table.attrs["verdict"] != "keep" for table in tables) <= 3
    levels = np.concatenate([table.loc[["frequency", "severity"], "p_value"] for table in tables])
    assert stats.kstest(levels, "uniform").pvalue > 0.01


def test_perils_are_split_one_by_one_and_may_have_their_own_exposure(old):
    def two_perils(seed, **theft):
        (X, damage), (_, stolen) = period(seed), period(seed, **theft)
        X["Cover"] = X["Exposure"] * (X["Region"] != "East")
        return X, {"Damage": damage, "Theft": stolen * (X[["Cover"]].to_numpy() > 0)}

    damage = clone(old[0]).set_params(frequency__features=["Young"], severity__features=["Young"])
    perils = {"Damage": damage, "Theft": clone(damage).set_params(frequency__exposure="Cover")}
    (X, y), (X_new, y_new) = two_perils(6, severity=3), two_perils(7, severity=3, frequency=1.5)
    model = cg.Perils(perils).fit(X, y)
    table = drift(model, X, y, X_new, y_new, "Region")
    cost = sum(own[:, 1].sum() for own in y_new.values()) / X_new["Exposure"].sum()
    assert_allclose(table.attrs["old_cost"] + table.loc[STEPS, "change"].sum(), cost)
    # More of the dearer claims is no change in severity.
    assert abs(table.loc["severity", "relative_change"]) < 0.05
    assert table.loc[["Damage: total", "Theft: frequency"], "action"].tolist() == [
        "keep",
        "recalibrate",
    ]
    alone = drift(model["Theft"], X, y["Theft"], X_new, y_new["Theft"], "Region")
    names = ["severity", "frequency by Region"]
    assert_allclose(table.loc["Theft: " + pd.Index(names), "p_value"], alone.loc[names, "p_value"])


def test_a_trend_that_the_model_foresaw_is_no_change_of_mix():
    def year(k):
        X, y = period(10 + k, frequency=0.8**k, severity=1.3**k)
        return X.assign(Date=f"202{k}-07-01"), y

    (first, y_first), (second, y_second), new = map(year, range(3))
    model = fit(
        pd.concat([first, second], ignore_index=True), np.r_[y_first, y_second], trend="Date"
    )
    table = drift(model, second, y_second, *new)
    assert_allclose(table.loc[STEPS, "relative_change"], [0, -0.2, 0.3], atol=0.06)
    assert table.attrs["verdict"] == "keep"

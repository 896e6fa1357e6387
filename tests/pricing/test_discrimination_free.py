import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import cgbm_lgb as cg
from cgbm_lgb._model import file_format
from cgbm_lgb.pricing import discrimination_free

#: Women cost more and smoke more, so smoking stands in for gender.
CELLS = pd.DataFrame(
    {
        "Smoker": ["yes", "yes", "no", "no"],
        "Gender": ["woman", "man", "woman", "man"],
        "Exposure": [133.0, 24.0, 131.0, 301.0],
        "Claims": [32, 4, 28, 48],
    }
)


def by_definition(model, X, protected, weight=1.0, **terms):
    """Every row in every group, weighted with that group's share of the exposure."""
    shares = (
        (weight * X["Exposure"]).groupby([X[label] for label in protected], observed=True).sum()
    )

    def average(**terms):
        return sum(
            share * model.predict(X.assign(**dict(zip(protected, group, strict=True))), **terms)
            for *group, share in shares.reset_index().itertuples(index=False)
        )

    return average(**terms) * np.sum(weight * model.predict(X)) / np.sum(weight * average())


def test_the_closed_form_on_four_cells(quick):
    cells = CELLS.loc[CELLS.index.repeat(30)].reset_index(drop=True)
    model = quick("poisson", n_estimators=60, learning_rate=0.5, min_child_samples=1, reg_lambda=0)
    model.fit(cells.drop(columns="Claims"), cells["Claims"])
    free = discrimination_free(model, CELLS, "Gender")
    women = 264 / 589
    rates = np.array([32 / 133, 28 / 131]) * women + np.array([4 / 24, 48 / 301]) * (1 - women)
    factor = 112 / (rates @ [157, 432])
    new = pd.DataFrame({"Smoker": ["yes", "no"], "Exposure": 1.0})
    assert_allclose(free.predict(new), factor * rates, rtol=1e-4)
    assert_allclose(free.balance_factor_, factor, rtol=1e-4)
    assert_allclose(free.shares_[["woman", "man"]], [women, 1 - women])


@pytest.mark.parametrize("protected", [["Region"], ["VehGas", "VehPower"]])
def test_prices_are_the_balanced_average_over_the_joint_groups(fitted, X, protected):
    X, weight = X[:600], np.arange(600) % 3
    free = discrimination_free(fitted, X, protected, sample_weight=weight)
    expected = by_definition(fitted, X, protected, weight)
    assert_allclose(free.predict(X.drop(columns=protected)), expected)
    assert_allclose(free.predict(pl.from_pandas(X.assign(**{protected[0]: "?"}))), expected)
    assert_allclose(weight @ free.predict(X), weight @ fitted.predict(X))


def test_a_frequency_times_a_severity_with_a_level_that_has_no_claim(quick, tmp_path):
    policies = cg.datasets.simulate_motor(1500).policies
    y = policies[["ClaimNb", "ClaimTotal"]].mul(policies["Region"] != "West", axis=0)
    X = policies[["Region", "DrivAge", "Exposure"]]
    model = cg.FrequencySeverity(quick("poisson"), quick("gamma", exposure=None)).fit(X, y)
    free, blind = discrimination_free(model, X, "Region"), X.drop(columns="Region")
    assert_allclose(free.predict(blind, limit=900), by_definition(model, X, ["Region"], limit=900))
    table = cg.diagnostics.actual_vs_expected(free, blind, y)
    assert_allclose(table[["actual", "expected"]], y["ClaimTotal"].sum() / X["Exposure"].sum())
    free.save(tmp_path / "free.cgbm")
    for copy in (cg.load(tmp_path / "free.cgbm"), pickle.loads(pickle.dumps(free))):
        assert_array_equal(copy.predict(blind), free.predict(blind))
    with pytest.raises(ValueError, match="Give their total as y"):
        cg.diagnostics.lift(free, X, y["ClaimNb"])


def test_a_missing_group_is_no_group_and_many_values_are_thinned(quick):
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(18, 80, 600), rng.integers(2, size=600)]
    y = X @ [0.1, 2] - 6 + rng.normal(size=600)
    X[:100, 0] = np.nan
    model = quick("normal", exposure=None).fit(X, y)
    free = discrimination_free(model, X, 0)
    assert (len(free.shares_), free.shares_.index.hasnans) == (200, False)
    averages = [model.predict(np.c_[X[100:, 0], np.full(500, own)]).mean() for own in (0, 1)]
    with pytest.warns(UserWarning, match="matched by position"):
        prices = free.predict(X[:, 1:])
    assert_allclose(np.ptp(prices), averages[1] - averages[0], rtol=0.01)
    assert_allclose(prices.sum(), model.predict(X).sum())


def test_what_follows_from_the_prices_alone_works(fitted, X, y, tmp_path, tables_only):
    X, y = X[:300], y[:300]
    free, blind = discrimination_free(fitted, X, "VehGas"), X.drop(columns="VehGas")
    at_30 = free.predict(blind.assign(DrivAge=30, Exposure=1.0))
    assert_allclose(free.partial_dependence(blind, "DrivAge", grid=[30]), at_30.mean())
    assert_allclose(free.hold({"DrivAge": 30}).predict(blind), at_30 * X["Exposure"])
    drivers = cg.pricing.drivers(free, blind[:5], "mean", n_draws=1)
    assert_allclose(drivers.sum(axis=1), free.predict(blind[:5]))
    assert "VehGas" not in drivers
    page = cg.report(free, blind, y, tmp_path / "free.html").read_text(encoding="utf-8")
    assert f"<dt>Expected total</dt><dd>{fitted.predict(X).sum():.4g}</dd>" in page
    assert "Effect of BonusMalus" in page
    assert "Effect of VehGas" not in page


def test_all_else_is_refused(fitted, X, y):
    free = discrimination_free(fitted, X[:50], "VehGas")
    for call, message in (
        (lambda: discrimination_free(fitted, X, "Gender"), "Fit the model with the protected"),
        (lambda: discrimination_free(fitted, X, X["VehGas"]), "must name a column"),
        (lambda: discrimination_free(fitted, X.drop(columns="Area"), "Area"), "no column 'Area'"),
        (lambda: free.predict_dist(X).ppf(0.9), "only each row's expected value"),
        (lambda: cg.diagnostics.coverage(free, X, y), "only each row's expected value"),
        (lambda: free.predict_params(X), "no parameters"),
        (lambda: free.score(X, y), "no parameters"),
        (lambda: free.contributions(X), "pricing.drivers"),
        (lambda: free.hold({"VehGas": "Diesel"}), "do not depend on 'VehGas'"),
        (free.tariff, r"tariff\(X=policies\)"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_the_band_is_that_of_the_average_and_a_tariff_is_unisex(quick):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"Gender": rng.choice(["F", "M"], 4000), "Exposure": 1.0})
    X["Smoker"] = rng.random(4000) < np.where(X["Gender"] == "F", 0.7, 0.2)
    y = rng.poisson(np.where(X["Gender"] == "F", 2, 1) * (1 + X["Smoker"]))
    model = quick("poisson", smooth=True, n_estimators=1, min_split_gain=1e9).fit(X, y)
    free, blind = discrimination_free(model, X, "Gender"), X.drop(columns="Gender")
    # One policy's price is the total of that policy in each group, for the group's share of a year.
    shares = free.shares_ * free.balance_factor_
    both = pd.DataFrame({"Gender": shares.index, "Smoker": X["Smoker"][0], "Exposure": shares})
    band = model.segment_totals(both)[["lower", "upper"]]
    assert_allclose(np.transpose(free.predict_confidence(blind[:1])), band, rtol=1e-6)
    tariff = free.tariff(X=blind)
    assert list(tariff.tables) == ["Smoker"]
    assert_allclose(tariff.predict(blind), free.predict(blind), rtol=1e-3)
    assert_allclose(np.divide(*np.unique(tariff.predict(blind))), 0.5, rtol=0.05)


def test_a_refit_and_a_recalibration_are_balanced_to_the_new_claims(quick, X, y):
    model = quick("poisson", features=["VehGas", "BonusMalus"]).fit(X[:500], y[:500])
    free, X, y = discrimination_free(model, X[:500], "VehGas"), X[500:1000], 2 * y[500:1000]
    for new in (cg.pricing.recalibrate(free, X, y), clone(free).fit(X, y)):
        assert_allclose(new.predict(X.drop(columns="VehGas")).sum(), y.sum())


@pytest.mark.parametrize(
    "damage", [{"shares": [0.9, 0.9]}, {"groups": [["Diesel"], ["Coal"]]}, {"balance_factor": -1}]
)
def test_a_damaged_file_is_refused(fitted, X, tmp_path, damage):
    content = discrimination_free(fitted, X[:50], "VehGas").to_file()
    file_format.write(tmp_path / "a.cgbm", content._replace(values=[content.values[0] | damage]))
    with pytest.raises(ValueError, match="does not hold a valid model"):
        cg.load(tmp_path / "a.cgbm")

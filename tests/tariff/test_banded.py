"""A tariff that is fitted to a model. Most models here have prices that are known exactly."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import PoissonRegressor

import cgbm_lgb as cg
from cgbm_lgb.tariff._fitting.edges import roundest
from cgbm_lgb.tariff._fitting.segments import best_runs

from .known import learnt, make_policies, reversals, sweep, true_rate


@pytest.fixture(scope="module")
def policies():
    return make_policies(4000)


@pytest.fixture(scope="module")
def model(policies):
    return learnt(policies, true_rate(policies))


@pytest.fixture(scope="module")
def tariff(model, policies):
    return model.tariff(X=policies)


def test_it_finds_the_true_tables(tariff, policies):
    assert set(tariff.tables) == {"Age", "Use", "Value", ("Age", "Use")}
    assert tariff.fidelity_["features_left_out"] == "Colour"
    assert tariff.tables["Value"]["up_to"].dropna().tolist() == [20_000, np.inf]
    truth = true_rate(policies) * policies["Exposure"]
    np.testing.assert_allclose(tariff.predict(policies), truth, rtol=0.02)


def test_it_balances_in_total_and_by_level(model, tariff, policies):
    totals = pd.DataFrame({"model": model.predict(policies), "tariff": tariff.predict(policies)})
    assert totals["tariff"].sum() == pytest.approx(totals["model"].sum(), rel=1e-12)
    by_use = totals.groupby(policies["Use"]).sum()
    np.testing.assert_allclose(by_use["tariff"], by_use["model"], rtol=1e-4)


def test_given_bands_give_the_poisson_glm_of_the_models_prices(model, policies):
    bands = {"Age": [30, 50], "Value": [15_000], "Use": [["business", "taxi"]], "Colour": 1}
    tariff = model.tariff(X=policies, bands=bands, pairs=0)
    assert tariff.tables["Age"]["up_to"].dropna().tolist() == [30, 50, np.inf]
    age, exposure = policies["Age"], policies["Exposure"]
    dummies = np.c_[age > 30, age > 50, policies["Value"] > 15_000, policies["Use"] == "private"]
    glm = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10)
    glm.fit(dummies * 1.0, model.predict(policies) / exposure, exposure)
    np.testing.assert_allclose(tariff.predict(policies), glm.predict(dummies) * exposure, rtol=1e-3)


def test_the_order_and_kind_of_table_do_not_matter(model, tariff, policies):
    shuffled = policies.sample(frac=1, random_state=0)
    idle = pd.concat([shuffled, policies[:50].assign(Exposure=0.0, Age=18)])
    for other in (shuffled, pl.from_pandas(idle)):
        pd.testing.assert_frame_equal(model.tariff(X=other).to_frame(), tariff.to_frame())


def test_rows_show_exposure_and_a_neutral_last_row(tariff, policies):
    table = tariff.tables["Use"]
    exposure = policies.groupby("Use")["Exposure"].sum()
    np.testing.assert_allclose(table["exposure"], [*exposure, 0])
    assert np.average(table["relativity"], weights=table["exposure"]) == pytest.approx(1)
    assert table["relativity"].iloc[-1] == 1
    assert (table["lower"] < table["indicated"])[:-1].all()
    assert (table["upper"] > table["indicated"])[:-1].all()


def test_a_reference_changes_no_price(model, tariff, policies):
    policy = {"Age": 22, "Use": "taxi", "Value": 30_000.0, "Colour": "red"}
    other = model.tariff(X=policies, reference=policy)
    np.testing.assert_allclose(other.predict(policies), tariff.predict(policies), rtol=1e-12)
    assert other.predict(pd.DataFrame([policy]).assign(Exposure=1.0)) == pytest.approx(other.base)
    taxi = other.tables["Use"].set_index("level").loc["taxi"]
    assert taxi[["lower", "relativity", "upper"]].tolist() == [1, 1, 1]


def test_fidelity_says_what_was_lost_and_where(model, policies):
    tariff = model.tariff(X=policies, pairs=0)
    ours, theirs, exposure = tariff.predict(policies), model.predict(policies), policies["Exposure"]
    flat = exposure * theirs.sum() / exposure.sum()
    lost, whole = (np.sum(theirs * np.log(theirs / own)) for own in (ours, flat))
    assert tariff.fidelity_["share_of_deviance_kept"] == pytest.approx(1 - lost / whole)
    gap = np.average(abs(ours / theirs - 1), weights=exposure)
    assert tariff.fidelity_["mean_absolute_difference"] == pytest.approx(gap)
    worst = tariff.fidelity_["worst_segments"]["segment"][0]
    assert "Age up to" in worst
    assert "Use" in worst


def test_bands_are_few_and_round_and_given_pairs_are_made(policies):
    model = learnt(policies, policies["Value"] ** 0.8 / 1000, n_estimators=30)
    for bands, most in ((None, 20), (5, 5), ({"Value": 30}, 30)):
        edges = model.tariff(X=policies, bands=bands).tables["Value"]["up_to"].dropna()[:-1]
        assert most * 0.7 < len(edges) + 1 <= most
        assert all(float(f"{edge:.2g}") == edge for edge in edges)
    assert ("Colour", "Age") in model.tariff(X=policies, pairs=[("Colour", "Age")]).tables


def test_noise_makes_no_reversal_but_a_real_turn_stays():
    X = make_policies(20_000)
    rate = 0.5 * np.exp(((X["Age"] - 50) / 30) ** 2) * (X["Value"] / 15_000) ** 0.3
    y = np.random.default_rng(1).poisson(rate * X["Exposure"])
    settings = {"n_estimators": 30, "learning_rate": 0.2, "early_stopping_rounds": None}
    model = cg.CGBMRegressor("poisson", exposure="Exposure", **settings).fit(X, y)
    tariff = model.tariff(X=X, pairs=0)
    values, ages = np.linspace(5000, 50_000, 200), np.arange(18, 80)
    assert reversals(sweep(model, X[:1], "Value", values)[0]) > 3
    assert reversals(sweep(tariff, X[:1], "Value", values)[0]) == 0
    assert reversals(sweep(tariff, X[:1], "Age", ages)[0]) == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_a_monotone_constraint_holds_through_two_way_tables(policies, sign):
    slope = (policies["Use"] == "taxi") * 1.0 + (policies["Colour"] == "red") * 0.7
    X = policies.assign(Class=pd.Categorical(policies["Age"] // 10, ordered=True))
    X = X.assign(Age=X["Age"].sample(frac=1, random_state=0).to_numpy())
    rate = np.exp(sign * slope * (X["Age"] / 40 + X["Class"].cat.codes / 8))
    model = learnt(X, rate, monotone_constraints={"Age": sign, "Class": sign}, n_estimators=30)
    tariff = model.tariff(X=X)
    assert {("Age", "Use"), ("Age", "Colour"), ("Use", "Class")} <= set(tariff.tables)
    for name, grid in (("Age", np.arange(10, 90)), ("Class", X["Class"].cat.categories)):
        assert (sign * np.diff(sweep(tariff, X[:100], name, grid)) >= 0).all()


@pytest.mark.parametrize("name", ["Use", "Age"])
@pytest.mark.parametrize(("share", "effect", "expected"), [(0.2, 2, 2), (0.2, 1, 1), (0.006, 2, 1)])
def test_only_many_missing_values_that_differ_are_priced(policies, name, share, effect, expected):
    missing = np.arange(len(policies)) < share * len(policies)
    X = policies[[name, "Exposure"]].assign(**{name: policies[name].mask(missing)})
    known = np.where(policies["Age"] < 40 if name == "Age" else policies["Use"] == "taxi", 1.3, 0.9)
    average = np.average(known[~missing], weights=X["Exposure"][~missing])
    tariff = learnt(X, np.where(missing, effect * average, known)).tariff(X=X)
    rates = tariff.predict(X) / X["Exposure"]
    usual = np.average(rates[~missing], weights=X["Exposure"][~missing])
    np.testing.assert_allclose(rates[missing], expected * usual, rtol=0.01)
    if name == "Use":
        with pytest.warns(UserWarning, match="not seen"):
            unknown = tariff.predict(pd.concat([X, X[:1].assign(Use="new", Exposure=1.0)]))[-1]
        assert unknown == pytest.approx(tariff.base)


def test_a_factor_that_another_stands_for_is_left_out(policies):
    X = policies.assign(Young=np.where(policies["Age"] <= 25, "yes", "no"))
    rate = np.where(X["Age"] <= 25, 2, np.where(X["Age"] <= 60, 1, 1.4))
    model = learnt(X, rate, feature_fraction=0.5, n_estimators=80)
    assert model.importance()["mean"]["Young"] > 0
    assert list(model.tariff(X=X).tables) == ["Age"]


def test_offsets_held_columns_and_weights(policies):
    X = policies.assign(Log=np.log(policies["Value"] / 9000), Count=policies.index % 3)
    rate = true_rate(X) * np.exp(X["Log"])
    model = learnt(X, rate, offset="Log", weight="Count").hold({"Use": "private"})
    X = X.drop(columns="Use")
    tariff = model.tariff(X=X)
    assert (set(tariff.tables), tariff.offsets) == ({"Age", "Value"}, ("Log",))
    np.testing.assert_allclose(tariff.predict(X), model.predict(X), rtol=0.05)
    assert X["Count"] @ tariff.predict(X) == pytest.approx(X["Count"] @ model.predict(X), rel=1e-12)
    same = model.tariff(X=X.drop(columns="Count"), sample_weight=X["Count"])
    np.testing.assert_allclose(same.predict(X), tariff.predict(X), rtol=1e-12)


def test_an_offset_that_does_not_multiply_is_rated_by(policies):
    X = policies[["Use"]].assign(Shift=policies["Age"] // 20 * 1.0)
    y = 5 + X["Shift"] + (X["Use"] == "taxi") + np.sin(np.arange(len(X))) / 100
    model = cg.CGBMRegressor("normal", offset="Shift", n_estimators=50, early_stopping_rounds=None)
    tariff = model.fit(X, y).tariff(X=X)
    assert "Shift" in tariff.tables
    np.testing.assert_allclose(tariff.predict(X), model.predict(X), rtol=0.02)
    with pytest.raises(ValueError, match="finite and above 0"):
        model.tariff(X=X.assign(Shift=X["Shift"] - 7))


def test_the_dispersion_is_tabled_without_the_exposure(policies):
    dispersion = np.where(policies["Use"] == "taxi", 1.0, 0.25)
    X = policies[["Use", "Exposure"]]
    y = np.random.default_rng(0).gamma(X["Exposure"] / dispersion, dispersion)
    model = cg.CGBMRegressor("gamma", exposure="Exposure", early_stopping_rounds=None).fit(X, y)
    tariff = model.tariff("dispersion", X=X)
    both = model.tariff(["mean", "dispersion"], X=X)
    assert both.other_parameters["dispersion"].to_frame().equals(tariff.to_frame())
    np.testing.assert_allclose(tariff.predict(X[["Use"]]), dispersion, rtol=0.12)


def test_a_trained_booster_on_an_array(policies):
    X = policies[["Age", "Value"]].to_numpy()
    rate = np.where(X[:, 0] <= 25, 2.0, 1.0)
    params = {"objective": "poisson", "learning_rate": 0.5, "verbose": -1}
    tariff = cg.train(params, lgb.Dataset(X, rate), 40).tariff(X=X)
    np.testing.assert_allclose(tariff.predict(X), rate, rtol=0.01)


def test_a_flat_model_and_a_single_policy(model, policies):
    flat = learnt(policies, np.full(len(policies), 0.3)).tariff(X=policies)
    assert (flat.tables, flat.base) == ({}, pytest.approx(0.3))
    one = policies[:1]
    assert model.tariff(X=one).predict(one) == pytest.approx(model.predict(one))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bands": 0}, "whole number"),
        ({"bands": {"age": 5}}, "Did you mean 'Age'"),
        ({"bands": {"Age": [50, 30]}}, "must rise"),
        ({"bands": {"Use": [1, 2]}}, "list of groups"),
        ({"bands": {"Use": [["taxi"], ["taxi", "private"]]}}, "each level once"),
        ({"pairs": ("Age", "Use")}, "two different features"),
        ({"pairs": -1}, "whole number"),
        ({"level": 90}, "between 0 and 1"),
        ({"parameter": "men"}, "Did you mean 'mean'"),
        ({"X": None, "bands": 5}, "Give those as X="),
        ({"X": None}, r"tariff\(X=policies\)"),
        ({"fixed": ["Age"]}, "needs a tariff as refit="),
    ],
)
def test_mistakes(model, policies, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.tariff(**{"X": policies} | arguments)


def test_policies_in_place_of_the_parameter_or_without_exposure(model, policies):
    with pytest.raises(TypeError, match=r"tariff\(X=policies\)"):
        model.tariff(policies)
    with pytest.raises(ValueError, match="no policy with any exposure"):
        model.tariff(X=policies.assign(Exposure=0.0))


@pytest.mark.parametrize(
    ("low", "high", "edge"),
    [(18, 19, 18), (-3, 2, 0), (0.31, 0.58, 0.5), (1234, 2100, 2000), (-7.7, -7.2, -7.5)],
)
def test_the_roundest_edge(low, high, edge):
    assert roundest(low, high) == edge


def test_an_edge_does_not_part_a_float32_from_its_round_number():
    assert roundest(float(np.float32(0.1)), float(np.float32(0.2))) == 0.15


def test_the_runs_are_the_best_of_all():
    values, weights = np.random.default_rng(0).uniform(0.1, 1, (2, 9))

    def loss(runs):
        means = np.bincount(runs, weights * values) / np.bincount(runs, weights)
        return weights @ (values - means[runs]) ** 2 + 0.02 * len(means)

    every = [np.cumsum([0, *cuts]) for cuts in np.ndindex(*[2] * 8)]
    allowed = [runs for runs in every if runs[-1] < 3 and np.bincount(runs).min() >= 2]
    found = best_runs(values, weights, 3, 0.02, np.ones(9), 2)
    assert found.tolist() == min(allowed, key=loss).tolist()


@pytest.mark.slow
def test_thin_levels_and_coordinates_become_zones():
    rng, n = np.random.default_rng(0), 6000
    code = rng.integers(1500, size=n)
    X = pd.DataFrame(
        {"Post": code.astype(str), "Long": rng.uniform(-2, 6, n), "Lat": rng.uniform(44, 50, n)}
    )
    hot_spot = np.exp(-((X["Long"] - 3) ** 2 + (X["Lat"] - 48) ** 2) / 3)
    y = rng.poisson(5 * np.exp(rng.normal(0, 0.3, 1500)[code] + hot_spot))
    settings = {"smooth": True, "n_estimators": 3, "early_stopping_rounds": None}
    model = cg.CGBMRegressor(
        "poisson", spatial=("Long", "Lat"), categorical_feature=["Post"], **settings
    )
    model.fit(X, y)
    # Half the levels are not among these policies, and are still priced as the model does.
    tariff = model.tariff(X=X[:1000])
    assert set(tariff.tables) == {"Post", ("Long", "Lat")}
    for table in tariff.tables.values():
        assert 10 <= table["zone"][table["zone"] != ""].nunique() <= 20
    assert np.abs(np.log(tariff.predict(X) / model.predict(X))).mean() < 0.05


def test_a_trend_is_tabled_for_one_date(policies):
    X = policies[["Use", "Exposure"]].assign(Year=2020 + policies.index % 4)
    rate = np.where(X["Use"] == "taxi", 2, 1) * 1.1 ** (X["Year"] - 2020)
    model, ahead = learnt(X, rate, trend="Year"), X.assign(Year=2026)
    with pytest.raises(ValueError, match="State the date first"):
        model.tariff(X=X)
    held = model.hold({"Year": 2026})
    for tariff in (held.tariff(), held.tariff(X=X), model.tariff(X=ahead)):
        assert (list(tariff.tables), tariff.as_of) == (["Use"], "2026")
        expected = rate * 1.1 ** (2026 - X["Year"]) * X["Exposure"]
        np.testing.assert_allclose(tariff.predict(X.drop(columns="Year")), expected, rtol=0.01)


@pytest.mark.slow
def test_perils_are_tabled_together_and_an_optional_cover_is_a_factor(quick, policies):
    rng = np.random.default_rng(0)
    X = policies.assign(Theft=policies["Exposure"] * (policies["Colour"] == "red"))
    perils, y = {}, {}
    for name, column, feature in (("damage", "Exposure", "Use"), ("theft", "Theft", "Value")):
        counts = rng.poisson(true_rate(X) * X[column])
        y[name] = np.c_[counts, rng.gamma(2 * counts, 100)]
        frequency = quick("poisson", exposure=column, features=[feature], n_estimators=30)
        perils[name] = cg.FrequencySeverity(
            frequency, quick("gamma", exposure=None, features=[feature])
        )
    X = X.assign(**{f"{name} {k}": own[:, k] for name, own in y.items() for k in (0, 1)})
    model = cg.Perils(perils).fit(X, {name: (f"{name} 0", f"{name} 1") for name in y})
    tariff = model.tariff(X=X)
    assert tariff.predict(X).sum() == pytest.approx(model.predict(X).sum(), rel=1e-12)
    assert tariff.tables["Theft"]["up_to"].iloc[0] == 0
    assert tariff.fidelity_["mean_absolute_difference"] < 0.02
    with pytest.raises(ValueError, match="no product of its terms"):
        model.tariff()
    with pytest.raises(ValueError, match="one for each peril"):
        model.tariff(X=X.assign(Exposure=X["Exposure"].mask(X.index < 9, 0)))


@pytest.mark.parametrize(("share", "is_priced"), [(0.67, True), (0.03, False)])
def test_common_missing_values_are_priced_however_little_they_differ(policies, share, is_priced):
    missing = np.arange(len(policies)) < share * len(policies)
    X = policies[["Use", "Exposure"]].assign(Use=policies["Use"].mask(missing))
    known = np.where(policies["Use"] == "taxi", 1.3, 0.9)
    rate = np.where(missing, 0.995 * np.average(known, weights=X["Exposure"] * ~missing), known)
    model = learnt(X, rate)
    tariff = model.tariff(X=X)
    assert ("(missing)" in set(tariff.tables["Use"]["level"])) == is_priced
    assert np.allclose(tariff.predict(X), model.predict(X), 1e-4, 0) == is_priced
    by_name, by_none = (tariff.override("Use", {row: 0.5}) for row in ("(missing)", None))
    np.testing.assert_array_equal(by_name.predict(X), by_none.predict(X))
    np.testing.assert_array_equal(by_name.predict(X) < tariff.predict(X), missing)
    with pytest.raises(ValueError, match="missing value is named by None"):
        tariff.override("Use", {"blank": 0.5})

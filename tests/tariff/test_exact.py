import numpy as np
import pytest

import cgbm_lgb as cg


@pytest.fixture
def held(quick, X, y):
    return quick(features=["Region"]).fit(X, y).hold({"Region": "North"})


def test_the_reference_cannot_contradict_a_held_value(held):
    assert held.tariff(reference={"Region": "North"}).base == held.tariff().base
    with pytest.raises(ValueError, match="'Region' is held at another value"):
        held.tariff(reference={"Region": "Capital"})


def test_a_tariff_without_tables_is_its_base_rate(held, X):
    tariff = held.tariff()
    assert tariff.base == pytest.approx(held.predict_params(X)["mean"].iloc[0])
    assert tariff.to_frame()["relativity"].tolist() == [tariff.base]
    assert tariff.predict(X) == pytest.approx(held.predict(X))


def with_gaps(X):
    """Policies with missing values, and with numbers on both sides of 0."""
    X = X.assign(Balance=(X["DrivAge"] - 40) // 5 * 1.0)
    return X.assign(**{name: X[name].mask(X.index % k == 0) for name, k in GAPS.items()})


GAPS = {"Balance": 7, "VehAge": 11, "Region": 13}


@pytest.mark.parametrize("smooth", [False, True])
def test_pairs_give_exact_two_way_tables_with_plain_edges(quick, X, y, smooth):
    pairs = [("DrivAge", "Region"), ("DrivAge", "BonusMalus"), ("VehAge", "Balance")]
    X = with_gaps(X)
    y = y + (X["Balance"] < 0) + (X["VehAge"] == 0) * (X["DrivAge"] < 30)
    model = quick(interactions=pairs, smooth=smooth).fit(X, y)
    tariff = model.tariff()
    assert {key for key in tariff.tables if isinstance(key, tuple)} <= set(pairs)
    assert ("VehAge", "Balance") in tariff.tables
    mixed = X.apply(lambda own: own.sample(frac=1, random_state=len(own.name)).array)
    np.testing.assert_allclose(tariff.predict(mixed), model.predict(mixed), rtol=1e-12)
    edges = tariff.to_frame()[["up_to", "up_to_2"]].stack().dropna()
    assert (edges[edges != 0].abs() >= 1e-9).all()
    assert all(edge == round(edge, 9) for edge in tariff.tables["DrivAge"]["up_to"].dropna())


def test_a_frequency_times_a_severity(quick, X, y):
    amounts = y * np.random.default_rng(0).gamma(2, 500 + 10 * X["DrivAge"])
    severity = quick("gamma", exposure=None, interactions=[("DrivAge", "VehBrand")])
    model = cg.FrequencySeverity(quick(interactions=0), severity).fit(X, np.c_[y, amounts])
    np.testing.assert_allclose(model.tariff().predict(X), model.predict(X), rtol=1e-12)
    parameters = model.predict_params(X)
    for name, volume in (("frequency__mean", X["Exposure"]), ("severity__mean", 1)):
        expected = parameters[name] * volume
        np.testing.assert_allclose(model.tariff(name).predict(X), expected, rtol=1e-12)
    banded = model.tariff(X=X)
    assert banded.predict(X).sum() == pytest.approx(model.predict(X).sum(), rel=1e-12)
    assert banded.fidelity_["share_of_deviance_kept"] > 0.9


def test_a_mean_is_tabled_only_if_it_is_a_product(quick, X):
    X = X[["DrivAge"]]
    y = np.random.default_rng(0).lognormal(X["DrivAge"] / 40, X["DrivAge"] / 60)
    fixed = {"sigma": {"fixed": 0.8}}
    constant = quick("lognormal", exposure=None, per_parameter=fixed, balance=False)
    np.testing.assert_allclose(constant.fit(X, y).tariff().predict(X), constant.predict(X))
    model = quick("lognormal", exposure=None, balance=False).fit(X, y)
    with pytest.raises(ValueError, match="no product of its terms"):
        model.tariff()
    np.testing.assert_allclose(model.tariff("median").predict(X), model.predict_params(X)["median"])


def test_held_features_do_not_count_towards_a_pair(quick, X, y):
    model = quick(features=["DrivAge", "BonusMalus", "Density"], max_depth=4).fit(X, y)
    with pytest.raises(ValueError, match="one feature each, or a pair"):
        model.tariff()
    held = model.hold({"Density": 500})
    np.testing.assert_allclose(held.tariff().predict(X), held.predict(X), rtol=1e-12)

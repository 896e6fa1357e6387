import pytest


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

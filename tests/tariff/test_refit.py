import numpy as np
import pytest
from sklearn.linear_model import PoissonRegressor

import cgbm_lgb as cg

from .known import learnt, make_policies, sweep, true_rate


@pytest.fixture(scope="module")
def X():
    """Taxis are dear cars, so the value can make up for a part of the use."""
    X = make_policies(4000)
    return X.assign(Value=X["Value"] * np.where(X["Use"] == "taxi", 2, 1))


@pytest.fixture(scope="module")
def model(X):
    return learnt(X, true_rate(X), monotone_constraints={"Value": 1})


@pytest.fixture(scope="module")
def tariff(model, X):
    return model.tariff(X=X, reference={"Use": "private"})


def of_use(tariff, column="relativity"):
    return tariff.tables["Use"].set_index("level")[column]


def test_without_an_override_nothing_moves(model, tariff, X):
    again = model.tariff(X=X, refit=tariff)
    np.testing.assert_allclose(again.predict(X), tariff.predict(X), rtol=0.01)


def test_an_override_stays_and_the_rest_adjust(model, tariff, X):
    capped = tariff.override("Use", {"taxi": 1.1}, reason="competition")
    refit, prices = model.tariff(X=X, refit=capped), model.predict(X)
    assert of_use(refit)[["taxi", "private"]].tolist() == [1.1, 1]
    assert of_use(refit, "indicated")["taxi"] == of_use(tariff, "indicated")["taxi"]
    assert refit.changes["action"].tolist() == ["override", "refit"]
    assert refit.predict(X).sum() == pytest.approx(prices.sum(), rel=1e-12)
    rebased = capped.rebase(X, prices.sum())
    deviances = [prices @ np.log(prices / own.predict(X)) for own in (refit, rebased)]
    assert deviances[0] < 0.9 * deviances[1]
    assert (np.diff(sweep(refit, X[:50], "Value", np.arange(0, 90_000, 1000))) >= 0).all()


def test_a_fixed_table_is_the_offset_of_a_glm(model, X):
    tables = {"Use": {"business": 1.0, "private": 1.0, "taxi": 0.7}}
    tables["Colour"] = {"red": 1.5, "blue": 0.9}
    current = cg.Tariff.from_tables(3, tables, exposure="Exposure")
    refit = model.tariff(X=X, refit=current, fixed=["Use"])
    volume, red = X["Exposure"] * X["Use"].map(tables["Use"]), (X[["Colour"]] == "red") * 1.0
    glm = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10)
    glm.fit(red, model.predict(X) / volume, volume)
    np.testing.assert_allclose(refit.predict(X), glm.predict(red) * volume, rtol=1e-4)


def test_named_rows_are_held(model, tariff, X):
    capped = tariff.override("Use", {"taxi": 1.1})
    free = model.tariff(X=X, refit=capped)
    held = model.tariff(X=X, refit=capped, fixed={"Use": ["business"]})
    assert of_use(held)["business"] == of_use(tariff)["business"] != of_use(free)["business"]


def test_mistakes(model, tariff, X):
    with pytest.raises(ValueError, match="cannot go with refit"):
        model.tariff(X=X, refit=tariff, bands=5)
    with pytest.raises(TypeError, match="must be a Tariff"):
        model.tariff(X=X, refit=tariff.to_frame())
    with pytest.raises(ValueError, match="A refit needs the same"):
        model.tariff(X=X, refit=cg.Tariff(1.0))
    with pytest.raises(ValueError, match="go against a monotone constraint"):
        model.tariff(X=X, refit=tariff.override("Value", {1000: 1.2, 900_000: 0.9}))


def test_a_refit_brings_back_no_reversal(quick, X):
    y = np.random.default_rng(0).poisson(true_rate(X) * X["Exposure"] / 4)
    noisy = quick("poisson", n_estimators=60, max_depth=4, learning_rate=0.3).fit(X, y)
    tariff = noisy.tariff(X=X)
    np.testing.assert_allclose(noisy.tariff(X=X, refit=tariff).predict(X), tariff.predict(X), 0.02)


def test_fixed_relativities_need_no_tariff_to_start_from(model, tariff, X):
    found = model.tariff(X=X, reference={"Use": "private"}, fixed={"Use": {"taxi": 1.1}})
    in_steps = model.tariff(X=X, refit=tariff.override("Use", {"taxi": 1.1}))
    assert of_use(found)["taxi"] == 1.1
    np.testing.assert_allclose(found.predict(X), in_steps.predict(X), rtol=1e-12)
    # The model has no use for the colour, so only this gives it a table.
    assert "Colour" not in tariff.tables
    red = model.tariff(X=X, fixed={"Colour": {"red": 1.25}}).tables["Colour"].set_index("level")
    assert red["relativity"]["red"] == 1.25

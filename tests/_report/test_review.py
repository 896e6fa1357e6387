"""The sections that a rate review asks for."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import cgbm_lgb as cg
from tests._report.test_report import words

pytestmark = pytest.mark.usefixtures("tables_only")


def traced_prices(text):
    """Each traced policy's product of its first row and its factors, and the price as shown."""
    first, steps, last = re.search(
        r"(?:Median policy|Base rate) (\S+) (.*) Price per unit of exposure (\S+ \S+ \S+)", text
    ).groups()
    factors = np.array(re.findall(r"→ (\S+)", steps), float).reshape(-1, 3)
    shown = np.array(last.replace(",", "").split(), float)
    return float(first.replace(",", "")) * factors.prod(axis=0), shown


@pytest.mark.slow
def test_perils_over_several_years(quick, tmp_path):
    book = cg.datasets.simulate_book(1500, range(2022, 2025))
    X = book.policies.assign(Date=book.policies["Start"].astype(str))
    claims = book.claims[book.claims["Peril"].isin(["Damage", "Glass"])]
    settings = {"features": ["DrivAge", "VehAge"], "trend": "Date"}
    own = cg.FrequencySeverity(
        quick("poisson", **settings), quick("gamma", exposure=None, **settings)
    )
    model = cg.Perils(
        {"Damage": own, "Glass": own},
        key="PolicyID",
        peril="Peril",
        amount="Amount",
        date="LossDate",
        period=("Start", "End"),
        claim_id="ClaimID",
    ).fit(X[X["Year"] < 2024], claims=claims)
    path = cg.report(
        model,
        pl.from_pandas(X),
        claims=claims,
        path=tmp_path / "a.html",
        baseline=X["CurrentPremium"],
    )
    text, paid = words(path), claims.groupby("Peril", observed=True)["Amount"].sum()
    numbers = claims.groupby(["Peril", "ClaimID"], observed=True)["Amount"].sum().gt(0)
    for peril, expected in model.predict_perils(X).sum().items():
        count = numbers[peril].sum()
        ratio = count / model[peril].frequency_.predict(X).sum()
        assert f"{peril} {count} {paid[peril]:,.0f} {expected:,.0f} {ratio:.3f} ±" in text
        assert f"{peril}: severity {model.trend_.loc[(peril, 'severity'), 'rate']:+.1%}" in text
    late = claims[claims["LossDate"].dt.year == 2024]
    ratio = late["Amount"].sum() / model.predict(X[X["Year"] == 2024]).sum()
    assert re.search(rf"2024 \(out of time\) \S+ {late['Amount'].sum():,.0f} {ratio:.3f} ±", text)
    assert "2023 (out" not in text
    assert f"before or after all periods {len(late)} " in text
    assert_allclose(*traced_prices(text), rtol=0.005)
    # The other diagnostics take the same table of claims, in total and by peril.
    for part, total in ((model, paid.sum()), (model["Glass"], paid["Glass"])):
        table = cg.diagnostics.fairness(part, X, protected="Gender", claims=claims)
        assert_allclose(table["actual"] @ table["exposure"], total)


def test_a_tariff_against_loaded_premiums(X, y, tmp_path):
    tables = {"VehGas": {"Diesel": 1.1, "Regular": 0.9}}
    tariff = cg.Tariff.from_tables(0.2, tables, exposure="Exposure")
    X = X[["VehGas", "Exposure"]].assign(Year=2020 + np.arange(len(X)) % 2)
    current = 1.5 * tariff.predict(X)
    text = words(cg.report(tariff, X, y, tmp_path / "a.html", current, period="Year"))
    gini = cg.diagnostics.gini(tariff, X, y)
    assert f"Gini {gini:.3f} Baseline's Gini {gini:.3f}" in text
    assert re.search(r"scaled to the actual total (\S+) \1 ", text)
    assert f"2021 {X['Exposure'][1::2].sum():,.0f} {y[1::2].sum()} " in text
    assert "The whole distribution" not in text
    assert_allclose(*traced_prices(text), rtol=0.005)


def test_plain_premiums_against_a_model(fitted, X, y, tmp_path):
    X, y = X[:300], y[:300]
    text = words(cg.report(pd.Series(0.2 * X["Exposure"]), X, y, tmp_path / "a.html", fitted))
    assert f"Exposure {X['Exposure'].sum():.4g} " in text
    assert f"Log-likelihood n/a {fitted.score(X, y):.6g} " in text


@pytest.mark.slow
def test_bands_and_the_move_between_fits(monkeypatch, X, y, tmp_path):
    X, y = X[["BonusMalus", "VehGas", "Exposure"]][:2000], y[:2000]
    model, shown = cg.CGBMRegressor("poisson", exposure="Exposure").fit(X, y), {}
    monkeypatch.setattr(
        cg.plots, "partial_dependence", lambda t, ax: shown.update({t.index.name: t})
    )
    text = words(cg.report(model, X, y, tmp_path / "a.html"))
    lower, upper = model.predict_confidence(X)
    assert f"within ±{np.median((upper - lower) / 2 / model.predict(X)):.1%} of their" in text
    moves = np.expm1([*model.fit_summary_["move_between_fits"].values()])
    assert f"mean {model.fit_summary_['averaged_folds']} {moves[0]:.1%} {moves[1]:.1%}" in text
    exact = model.partial_dependence(X, "BonusMalus", sample_weight=X["Exposure"], level=0.9)
    average = model.predict(X).sum() / X["Exposure"].sum()
    assert_allclose(shown["BonusMalus"], exact / average, rtol=0.02)

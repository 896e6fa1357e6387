"""The diagnostics on the tables of a rate review: several perils, several years, raw claims."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cgbm_lgb as cg
from cgbm_lgb import diagnostics
from cgbm_lgb.diagnostics._backtest import Backtest, Source
from cgbm_lgb.diagnostics._factors import rating_factors

Y = {"Glass": ("GlassNb", "GlassTotal"), "Injury": ("InjuryNb", "InjuryTotal")}


@pytest.fixture(scope="module")
def book():
    """Policies that stay for two years, with their claims as columns and as a table."""
    rng, n = np.random.default_rng(0), 3000
    X = pd.DataFrame({"Policy": np.arange(n) // 2, "Year": 2023 + np.arange(n) % 2})
    X["Young"], X["Gender"] = rng.integers(0, 2, n), rng.choice(["F", "M"], n)
    tables = []
    for (peril, (count, total)), rate in zip(Y.items(), (0.15, 0.08), strict=True):
        X[count] = rng.poisson(rate * (1 + X["Young"]))
        own = X.loc[X.index.repeat(X[count]), ["Policy", "Year"]].assign(Peril=peril)
        tables.append(own.assign(Amount=rng.gamma(2, 500, len(own))))
        X[total] = tables[-1]["Amount"].groupby(level=0).sum().reindex(X.index, fill_value=0)
    claims = pd.concat(tables, ignore_index=True)
    return X, claims.assign(Date=pd.to_datetime(claims.pop("Year").astype(str), format="%Y"))


@pytest.fixture(scope="module")
def model(quick, book):
    settings = {"exposure": None, "features": ["Young"]}
    each = cg.FrequencySeverity(quick("poisson", **settings), quick("gamma", **settings))
    links = {"key": "Policy", "amount": "Amount", "date": "Date", "period": "Year"}
    return cg.Perils(dict.fromkeys(Y, each), peril="Peril", **links).fit(book[0], claims=book[1])


def test_neither_the_claims_nor_the_policy_number_are_searched(model, book):
    X, claims = book
    X = X.assign(Cause=np.where(X["InjuryNb"] > 0, "crash", None))
    for source in (Source(X, Y), Source(X, claims=claims)):
        assert rating_factors(Backtest.of(model, source)) == ["Young", "Year", "Gender"]
    assert diagnostics.findings(model, X, Y).empty
    # Plain premiums name no key, but text shows itself as one.
    X["Policy"] = "P" + X["Policy"].astype(str)
    proxies = diagnostics.fairness(model.predict(X), X, Y, "Gender", "proxies")
    assert set(proxies.index.get_level_values("feature")) == {"Year", "Young", "Gender"}


def test_a_column_that_y_names_is_not_searched_where_most_rows_have_claims(book):
    rng = np.random.default_rng(1)
    X = book[0].assign(**{c: rng.gamma(2, 500, 3000) for own in Y.values() for c in own})
    assert diagnostics.findings(np.full(3000, 2000.0), X, Y).empty


def test_no_finding_is_listed_twice():
    rng = np.random.default_rng(0)
    y = rng.gamma(1, 1.1, 4000)
    X = pd.DataFrame({"size": y})
    table = diagnostics.findings(np.ones(4000), X, y, by="size")
    assert "all" in set(table["segment"])
    assert table["message"].is_unique


def test_a_tariff_takes_the_y_of_perils(model, book):
    X, claims = book
    tariff = cg.Tariff.from_tables(300, {"Gender": {"F": 0.9, "M": 1.1}})
    expected = (X["GlassTotal"] + X["InjuryTotal"]).groupby(X["Gender"]).mean()
    with pytest.raises(TypeError, match=r"y=model.claim_totals\(X, None, claims\)"):
        diagnostics.fairness(tariff, X, protected="Gender", claims=claims)
    for y in (Y, model.claim_totals(X, None, claims), X[[*Y["Glass"], *Y["Injury"]]]):
        assert_allclose(diagnostics.fairness(tariff, X, y, "Gender")["actual"], expected)

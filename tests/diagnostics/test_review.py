"""The diagnostics on the tables of a rate review: several perils, several years, raw claims."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import cgbm_lgb as cg
from cgbm_lgb import diagnostics
from cgbm_lgb.diagnostics._backtest import Backtest, Source
from cgbm_lgb.diagnostics._factors import rating_factors
from tests._report.test_report import words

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
    # Plain premiums name no key, but a policy number does not repeat within a year.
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
    with pytest.raises(TypeError, match=r"y=model.reconcile\(X, claims=claims, by='policy'\)"):
        diagnostics.fairness(tariff, X, protected="Gender", claims=claims)
    linked = model.reconcile(X, claims=claims, by="policy")
    for y in (Y, linked, X[[*Y["Glass"], *Y["Injury"]]]):
        assert_allclose(diagnostics.fairness(tariff, X, y, "Gender")["actual"], expected)


def test_drift_says_how_much_has_no_policy_row(model, book):
    X, claims = book
    old, new = X[X["Year"] == 2023], X[X["Year"] == 2024]
    message = diagnostics.drift(model, old, X_new=new, claims=claims).attrs["message"]
    assert "Left out" not in message
    lost = claims[(claims["Date"].dt.year == 2024) & (claims["Policy"] < 500)]["Amount"]
    share = lost.sum() / (new["GlassTotal"] + new["InjuryTotal"]).sum()
    message = diagnostics.drift(model, old, X_new=new[500:], claims=claims).attrs["message"]
    assert (
        f"{len(lost)} claims for {lost.sum():,.0f}, {share:.1%} of the amount in the new period."
    ) in message


def test_the_claims_of_the_other_policies_are_no_loss(model, book):
    X, claims = book
    message = diagnostics.drift(model, X[:2000], X_new=X[2000:], claims=claims).attrs["message"]
    assert "Left out" not in message
    message = diagnostics.drift(model, X[200:2000], X_new=X[2000:], claims=claims).attrs["message"]
    assert f"covers them: {(claims['Policy'] < 100).sum()} claims for" in message


def test_a_claim_that_rules_its_peril_is_named_unless_it_is_capped(model, book):
    X = book[0].copy()
    X.loc[(X["InjuryNb"] == 1).idxmax(), "InjuryTotal"] = 60_000
    (message,) = diagnostics.findings(model, X, Y).query("kind == 'large claim'")["message"]
    share = 60_000 / X["InjuryTotal"].sum()
    assert message.startswith(f"One claim of 60,000 is {share:.0%} of the total of Injury")
    assert "cap=" in message
    y = X[[*Y["Injury"]]]
    capped = clone(model["Injury"]).set_params(cap=5000).fit(X, y)
    assert "large claim" not in set(diagnostics.findings(capped, X, y)["kind"])


def test_a_large_share_of_a_few_ordinary_claims_is_no_finding(model, book):
    X, rng = book[0][:60], np.random.default_rng(2)
    for _ in range(10):
        counts = rng.poisson(0.08 * (1 + X["Young"]))
        y = np.column_stack([counts, rng.gamma(2 * counts, 500)])
        assert y[:, 1].max() > 0.05 * y[:, 1].sum()
        assert "large claim" not in set(diagnostics.findings(model["Injury"], X, y)["kind"])


@pytest.mark.slow
def test_the_first_screen_of_a_review(monkeypatch, model, book, tmp_path, tables_only):
    X, claims = book
    X, shown = X[["Policy", "Year", "Young", "Gender"]][1000:], []
    factor = np.where(claims["Peril"] == "Glass", 3, 1.5)
    claims = pd.concat([claims.assign(Amount=claims["Amount"] * factor)] * 2, ignore_index=True)
    monkeypatch.setattr(cg.plots, "double_lift", lambda table, ax: shown.append(table) or ax)
    path = cg.report(model, X, claims=claims, path=tmp_path / "a.html", baseline=[900] * 2000)
    first, rest = words(path).split("A higher log-likelihood")
    assert f"covers them: {(claims['Policy'] < 500).sum()} claims for" in first
    assert path.read_text().split('id="scores"')[0].count("<li>") == 4
    assert first.index("Mean. ") < first.index("Glass severity. ") < first.index("Glass frequency.")
    assert re.search(r"Glass severity. [^:]*: a mean of \S+ per claim,", first)
    assert "Further findings" in rest
    assert rest.index("at the baseline's total") < rest.index("Premium change, unscaled")
    (table,) = shown
    assert_allclose(table["baseline"] @ table["exposure"], model.predict(X).sum())


@pytest.mark.slow
def test_a_constant_has_no_lift_chart(model, book, tmp_path, tables_only):
    X = book[0].query("Young == 1")[:300]
    text = words(cg.report(model["Glass"], X, X[[*Y["Glass"]]], tmp_path / "a.html"))
    assert "Left out: Frequency: lift; Severity: lift. All rows have the same prediction." in text


def test_rows_may_all_lack_one_cover(model, book):
    X, claims = book[0].assign(Cover=book[0]["Policy"] % 2, One=1), book[1]
    claims = claims[(claims["Peril"] == "Glass") | (claims["Policy"] % 2 == 1)]
    model = clone(model).set_params(
        Glass__frequency__exposure="One", Injury__frequency__exposure="Cover"
    )
    model, bare = model.fit(X, claims=claims), X[X["Cover"] == 0]
    assert diagnostics.findings(model, bare, claims=claims).empty
    with pytest.raises(ValueError, match="Only one of the periods has any exposure to 'Injury'"):
        diagnostics.drift(model, X[X["Cover"] == 1], X_new=bare, claims=claims)

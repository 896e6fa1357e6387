"""Mistakes that are valid numbers, and the honest data that is most like them."""

import io

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import cgbm_lgb as cg
from cgbm_lgb._data.rounding import without_residues

pytestmark = pytest.mark.filterwarnings("error")

FEW = {"n_estimators": 2, "early_stopping_rounds": None}


def regressor(family="poisson", **arguments):
    return cg.CGBMRegressor(family, **FEW | arguments)


def pair(severity=None, **arguments):
    amounts = regressor("gamma", features=severity)
    return cg.FrequencySeverity(regressor(exposure="years"), amounts, **arguments)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def book(rng):
    years = rng.integers(10, 366, 3000) / 365
    table = pd.DataFrame({"age": rng.integers(18, 80, 3000), "years": years})
    counts = rng.poisson(0.4 * years)
    return table, counts, rng.gamma(2 * counts, 500).round(2)


class TestResponseInX:
    @pytest.mark.parametrize(
        "form",
        [
            lambda n, paid, years: n,
            lambda n, paid, years: n / years,
            lambda n, paid, years: (n - n.mean()) / n.std(),
            lambda n, paid, years: n > 0,
            lambda n, paid, years: np.where(n > 0, "yes", "no"),
            lambda n, paid, years: np.where(n > 0, paid, np.nan),
            lambda n, paid, years: paid * (np.arange(len(n)) % 4 > 0),
        ],
    )
    @pytest.mark.parametrize("family", ["poisson", "tweedie"])
    def test_in_any_form(self, book, form, family):
        X, counts, paid = book
        X["extra"] = form(counts, paid, X["years"])
        y = counts if family == "poisson" else paid
        with pytest.raises(ValueError, match="'extra' gives the response away"):
            regressor(family, exposure="years").fit(X, y)

    @pytest.mark.parametrize("form", [lambda n, y: (y / 1000).round(3), lambda n, y: y / n])
    def test_among_amounts(self, book, form):
        X, counts, paid = (each[book[1] > 0] for each in book)
        with pytest.raises(ValueError, match="'extra' gives"):
            regressor("gamma", exposure="n").fit(X.assign(n=counts, extra=form(counts, paid)), paid)

    def test_at_every_entry(self, book):
        X, counts, paid = book
        X["paid"], both = paid, np.column_stack([counts, paid])
        for call in (
            lambda: pair().fit(X, both),
            lambda: pair(["age"]).fit(X, both),
            lambda: pair(["paid"], cap=2000).set_params(frequency__features=["age"]).fit(X, both),
            lambda: cg.train({"distribution": "poisson"}, lgb.Dataset(X, counts), 2),
            lambda: cg.compare_families(["poisson", "negative_binomial"], X, counts),
        ):
            with pytest.raises(ValueError, match="'paid' gives"):
                call()

    def test_it_is_no_mistake_outside_the_features_and_can_be_confirmed(self, book):
        X, counts, _ = book
        regressor(features=["age"]).fit(X.assign(n=counts), counts)
        with pytest.warns(UserWarning, match="'n' gives"):
            regressor(per_parameter={"mean": {"features": ["n"]}}).fit(X.assign(n=counts), counts)

    def test_strong_predictors_pass(self, book, rng):
        X, counts, _ = book
        last = rng.gamma(5, 100, len(X))
        renewed = last * np.where(counts > 0, 1.2, 1)
        regressor("gamma").fit(X.assign(last=last), renewed)
        regressor("gamma").fit(X.assign(last=last), 50 + 2 * last + rng.random(len(X)))
        covered = rng.random(len(X)) < 0.2
        regressor().fit(X.assign(covered=covered), covered * rng.poisson(1.5, len(X)))


class TestOffsets:
    @pytest.mark.parametrize(
        "form",
        [
            lambda years: 365 * years,
            lambda years: np.ceil(12 * years),
            lambda years: years,
            lambda years: (1.2 * years).clip(upper=1),
            lambda years: 300 + 500 * years,
        ],
    )
    def test_without_its_log(self, book, rng, form):
        X = book[0][["age"]].assign(base=form(book[0]["years"]))
        counts = rng.poisson(X["base"] / X["base"].mean())
        with pytest.raises(ValueError, match=r"'base'.*lack its log.*exposure="):
            regressor(offset="base").fit(X, counts)

    def test_honest_ones_pass(self, book, rng):
        X, years = book[0][["age"]], book[0]["years"]
        for offset, effect in (
            (np.log(years), 1),
            (np.log(365 * years), 1),
            (np.log(365 * years), 0.4),
            (rng.normal(12, 1, len(X)), 0.1),
            (np.log(1 + 365 * years**2), 0.3),
            (60 + years, 1),
            (years, 1),
            (years, 0),
            (5 * years, 1),
            (years.round(), 1),
        ):
            counts = rng.poisson(np.exp(effect * (offset - offset.mean())))
            regressor(offset="base").fit(X.assign(base=offset), counts)


class TestTotalsRow:
    @pytest.mark.parametrize("place", [0, 1234, 3000])
    @pytest.mark.parametrize("exposure", [None, "years"])
    def test_anywhere(self, book, place, exposure):
        table = book[0].assign(n=book[1])
        total = table[["years", "n"]].sum().round(1).to_frame("Total").T
        table = pd.concat([table[:place], total, table[place:]])
        with pytest.raises(ValueError, match="index Total holds the sum"):
            regressor(exposure=exposure, features=["age"]).fit(table, table["n"])

    def test_subtotals(self, book):
        table = book[0].assign(n=book[1])
        parts = [(own, own.sum().to_frame(k).T) for k, own in table.groupby(table["age"] > 40)]
        table = pd.concat([each for part in parts for each in part])
        with pytest.raises(ValueError, match="sum of the rows above it"):
            regressor(exposure="years", features=["age"]).fit(table, table["n"])

    def test_in_a_file_of_claims(self, book, rng):
        X, counts, _ = book
        claims = pd.DataFrame({"id": X.index.repeat(counts)})
        claims["paid"] = rng.gamma(2, 500, len(claims)).round(2)
        text = claims.to_csv(index=False) + f"Total,{claims['paid'].sum():.2f}\n"
        with pytest.raises(ValueError, match=f"In claims: The row at index {len(claims)}"):
            pair().fit(X.assign(id=X.index), counts, claims=pd.read_csv(io.StringIO(text)))

    def test_two_equal_enormous_claims_pass(self, book):
        X, _, paid = book
        paid[:2] = 1e11
        with pytest.warns(UserWarning, match="largest of 2 such rows"):
            regressor("zero_adjusted_gamma").fit(X, paid)

    def test_a_claim_of_about_half_the_total_passes(self, book):
        X, _, paid = book
        paid[0] = 1.01 * paid.sum()
        pair(cap=5000).fit(X, np.column_stack([paid > 0, paid]))


def test_swapped_columns_of_y(book):
    X, counts, paid = book
    for whole in (np.ceil(paid), np.ceil(paid / 300)):
        with pytest.raises(ValueError, match="swapped"):
            pair().fit(X, np.column_stack([whole, counts]))
        pair().fit(X, np.column_stack([counts, whole]))


def test_averages_beside_an_exposure(book, rng):
    X, counts, paid = book
    for family, y in (("poisson", (counts / X["years"]).round(3)), ("tweedie", paid / X["years"])):
        with pytest.warns(UserWarning, match="per unit of 'years'"):
            regressor(family, exposure="years").fit(X, y)
    X["n"] = 1 + rng.poisson(0.5, len(X))
    totals = rng.gamma(X["n"], 500)
    regressor("gamma", exposure="n").fit(X, totals)
    with pytest.warns(UserWarning, match="does not grow with the exposure"):
        regressor("gamma", exposure="n").fit(X, totals / X["n"])


class TestResidues:
    @pytest.mark.parametrize("count", [1, 300])
    def test_are_refused_where_zeros_are(self, book, rng, count):
        amounts = rng.gamma(1, 1000, 3000)
        amounts[:count] = 1e-13
        with pytest.raises(ValueError, match=rf"positive, but is not in {count} row.*counts as 0"):
            regressor("gamma").fit(book[0], amounts)

    @pytest.mark.parametrize("family", ["tweedie", "zero_adjusted_gamma"])
    def test_give_the_model_of_zeros(self, book, rng, family):
        X, counts, paid = book
        net = np.where(counts > 0, paid, rng.choice([0, 2e-13, -1e-13], len(X)))
        assert_array_equal(*(regressor(family).fit(X, y).predict(X) for y in (paid, net)))
        both = (np.column_stack([counts, y]) for y in (paid, net))
        assert_array_equal(*(pair().fit(X, y).predict(X) for y in both))

    @pytest.mark.parametrize("shape", [0.02, 0.1, 0.2, 0.3, 0.5, 2])
    def test_real_tiny_amounts_stay(self, rng, shape):
        for size in [30, 300] * 100 + [100_000]:
            amounts = rng.gamma(shape, 1e-6, size)
            assert (without_residues(amounts) == amounts).all()


def test_a_key_of_two_columns(book, rng, tmp_path):
    X, counts, _ = book
    paid = pd.Series(rng.gamma(2, 500, counts.sum()), X.index.repeat(counts))
    expected = pair().fit(X, counts, claims=paid).predict(X)
    X = X.assign(client=(X.index // 2).astype(str), car=X.index % 2)
    claims = X.loc[paid.index, ["car", "client"]].assign(paid=paid).reset_index(drop=True)
    for policies in (X, X.set_index(["client", "car"])):
        pair(key=["client", "car"]).fit(policies, counts, claims=claims).save(tmp_path / "model")
        model = cg.load(tmp_path / "model")
        assert model.key == ["client", "car"]
        assert_array_equal(model.predict(policies), expected)
    with pytest.raises(ValueError, match=r"key \['client'\].*repeats"):
        pair(key=["client"]).fit(X, counts, claims=claims)

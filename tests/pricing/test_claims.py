"""Counting a table of claims. The small tables here are worked out by hand."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.model_selection import GridSearchCV

import cgbm_lgb as cg

LAYOUT = {"key": "Policy", "amount": "Paid", "date": "Date", "period": ("Start", "End")}
LOST = "are left out"


@pytest.fixture
def periods():
    rows = [
        (7, "2020-03-15", "2021-03-15", 1.0),
        (7, "2021-03-15", "2021-09-14", 0.5),
        (7, "2022-01-01", "2022-12-31", 1.0),
        (12, "2020-01-01", "2020-12-31", 1.0),
        (30, "2021-01-01", "2021-12-31", 1.0),
    ]
    table = pd.DataFrame(rows, columns=["Policy", "Start", "End", "Exposure"]).assign(x=1.0)
    return table.astype({"Start": "datetime64[s]", "End": "datetime64[s]"})


@pytest.fixture
def payments():
    rows = [
        ("a", 7, "2020-03-15", 100.0),  # The first day.
        ("b", 7, "2021-03-15", 200.0),  # The day of a renewal.
        ("c", 7, "2021-09-14", 300.0),  # The last day, in two payments with a recovery.
        ("c", 7, "2021-09-14", 150.0),
        ("c", 7, "2021-09-14", -50.0),
        ("a", 12, "2020-06-30", 700.0),  # Another policy's claim of the same number.
        ("d", 12, "2020-07-01", 0.0),
        ("e", 30, "2021-02-02", 0.3),  # Recovered in full.
        ("e", 30, "2021-02-02", -0.1),
        ("e", 30, "2021-02-02", -0.2),
        ("f", 30, "2021-05-05", -40.0),
        ("g", 7, "2021-11-20", 900.0),  # Between two periods.
        ("h", 99, "2021-01-20", 1000.0),
        ("i", 7, "2019-01-20", 2000.0),
    ]
    table = pd.DataFrame(rows, columns=["Claim", "Policy", "Date", "Paid"])
    return table.astype({"Date": "datetime64[s]"})


EXPECTED = [[1, 100], [2, 600], [0, 0], [1, 700], [0, 0]]


@pytest.fixture(scope="module")
def constant():
    def make(severity="gamma", **arguments):
        fixed = {"n_estimators": 0, "early_stopping_rounds": None}
        counts = cg.CGBMRegressor("poisson", exposure="Exposure", **fixed)
        return cg.FrequencySeverity(counts, cg.CGBMRegressor(severity, **fixed), **arguments)

    return make


@pytest.fixture
def model(constant, periods, payments):
    with pytest.warns(UserWarning, match=r"without a policy \(1 for 1,000.00\), outside the pol"):
        return constant(**LAYOUT, claim_id="Claim").fit(periods, claims=payments)


def test_every_row_and_amount_is_accounted_for(model, periods, payments, tmp_path):
    expected = {
        "counted": [6, 4, 1450, -50, 1400],
        "nil": [4, 2, 0.3, -0.3, 0],
        "negative": [1, 1, 0, -40, -40],
        "without a policy": [1, 1, 1000, 0, 1000],
        "outside the policy's periods": [1, 1, 900, 0, 900],
        "before or after all periods": [1, 1, 2000, 0, 2000],
        "in the validation rows": [0, 0, 0, 0, 0],
        "without cover": [0, 0, 0, 0, 0],
        "total": [14, 10, 5350.3, -90.3, payments["Paid"].sum()],
    }
    assert model.reconciliation_.index.tolist() == list(expected)
    assert_allclose(model.reconciliation_, list(expected.values()), atol=1e-9)
    assert_array_equal(model.claim_totals(periods, None, payments), EXPECTED)
    assert_allclose(model.predict(periods), 1400 / 4.5 * periods["Exposure"])
    assert model.importance().index.tolist() == ["x"]
    model.save(tmp_path / "model")
    loaded = cg.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.reconciliation_, model.reconciliation_)
    pd.testing.assert_frame_equal(loaded.reconcile(periods, claims=payments), model.reconciliation_)
    assert loaded.score(periods, claims=payments) == model.score(periods, claims=payments)
    with pytest.warns(UserWarning, match=LOST):
        again = cg.pricing.recalibrate(model, periods, claims=payments.eval("Paid = 2 * Paid"))
    assert again.predict(periods).sum() == pytest.approx(again.reconciliation_["amount"].iloc[0])
    assert again.predict(periods).sum() == pytest.approx(2800)


def test_without_claim_numbers_each_payment_is_a_claim_and_recoveries_are_shared(
    constant, periods, payments
):
    with pytest.warns(UserWarning, match=LOST):
        model = constant(**LAYOUT).fit(periods, claims=payments)
    assert_allclose(
        model.claim_totals(periods, None, payments), [[1, 100], [3, 600], *EXPECTED[2:]]
    )
    assert_allclose(model.reconciliation_["amount"], [1400, 0, -40, 1000, 900, 2000, 0, 0, 5260])


def test_nil_claims_count_where_the_severity_has_a_mass_at_zero(constant, periods, payments):
    model = constant("zero_adjusted_gamma", **LAYOUT, claim_id="Claim")
    model.fit(periods, claims=payments[:10])
    assert model.frequency_.predict(periods).sum() == pytest.approx(6)
    assert model.predict(periods).sum() == pytest.approx(1400)


def test_a_y_may_count_the_nil_claims_or_not(model, periods, payments):
    for y in ([1, 2, 0, 1, 0], [1, 2, 0, 2, 2]):
        assert_array_equal(model.claim_totals(periods, y, payments), EXPECTED)
    with pytest.raises(ValueError, match="y differs"):
        model.claim_totals(periods, [1, 3, 0, 1, 0], payments)


def test_a_total_of_zero_is_of_nil_claims(constant, periods):
    with pytest.warns(UserWarning, match="a total of 0 in 1 row"):
        model = constant().fit(periods[["Exposure", "x"]], [*EXPECTED[:4], [3, 0]])
    assert model.reconciliation_["claims"][["counted", "nil", "total"]].tolist() == [4, 3, 7]
    assert model.frequency_.predict(periods).sum() == pytest.approx(4)


def as_text(pattern):
    return lambda dates: dates.dt.strftime(pattern)


def counted_from(origin):
    return lambda dates: (dates - pd.Timestamp(origin)).dt.days + 0.0


DATES = {
    "iso": as_text("%Y-%m-%d"),
    "iso with a time": as_text("%Y-%m-%dT23:10:00Z"),
    "day first": as_text("%d/%m/%Y"),
    "month first": as_text("%m/%d/%Y"),
    "dots, as levels": lambda dates: as_text("%d.%m.%Y 08:00")(dates).astype("category"),
    "sas": as_text("%d%b%Y"),
    "packed": lambda dates: as_text("%Y%m%d")(dates).astype(int),
    "objects": lambda dates: dates.dt.date,
    "arrow": lambda dates: dates.dt.date.astype(pd.ArrowDtype(pa.date32())),
    "zone": lambda dates: (dates + pd.Timedelta(hours=23)).dt.tz_localize("America/Lima"),
    "r": counted_from("1970-01-01"),
    "excel": counted_from("1899-12-30"),
}


def test_dates_as_people_keep_them(model, periods, payments):
    for name, convert in DATES.items():
        own = periods.assign(Start=convert(periods["Start"]), End=convert(periods["End"]))
        claims = payments.assign(Date=convert(payments["Date"]))
        for X, table in ((own, payments), (periods, claims), (own, claims)):
            assert_array_equal(model.claim_totals(X, None, table), EXPECTED, name)
    for end in (None, "", "9999-12-31", datetime.date(9999, 12, 31)):
        ends = [*DATES["iso"](periods["End"])[:4], end]
        assert_array_equal(model.claim_totals(periods.assign(End=ends), None, payments), EXPECTED)


def test_keys_as_people_keep_them(model, periods, payments):
    numbers = payments["Policy"]
    for key in (numbers + 0.0, numbers.map("{:05} ".format), numbers.astype("category")):
        claims = payments.assign(Policy=key)
        assert_array_equal(model.claim_totals(periods, None, claims), EXPECTED)
    shuffled = pl.from_pandas(payments[::-1].assign(Policy=numbers.mask(numbers == 99)))
    assert_array_equal(model.claim_totals(pa.table(periods), None, shuffled), EXPECTED)
    named = periods.assign(Policy=periods["Policy"].map("P{}".format))
    with pytest.warns(UserWarning, match="'p7', 'p12', 'p30' are taken as 'P7'"):
        found = model.claim_totals(named, None, payments.assign(Policy=numbers.map("p{}".format)))
    assert_array_equal(found, EXPECTED)
    with pytest.warns(UserWarning, match="None of the 14 rows"):
        model.score(named, claims=payments)


@pytest.mark.filterwarnings(f"ignore:.*{LOST}")
def test_a_year_column_is_a_period_or_a_part_of_the_key(constant, periods, payments):
    X = periods.assign(Year=periods["Start"].dt.year + 0.0).drop(columns=["Start", "End"])
    claims = payments.assign(Year=payments["Date"].dt.year)
    for layout in (
        {"key": ["Policy", "Year"]},
        {"key": "Policy", "date": "Date", "period": "Year"},
        {"key": "Policy", "date": "Year", "period": "Year"},
    ):
        model = constant(amount="Paid", claim_id="Claim", **layout).fit(X, claims=claims)
        assert_allclose(model.claim_totals(X, None, claims), [[1, 100], [3, 1500], *EXPECTED[2:]])


def test_what_is_ambiguous_or_impossible_is_an_error(model, constant, periods, payments):
    day = pd.Timedelta(days=1)
    for X, claims, message in [
        (periods, payments.assign(Date="03/04/2021"), "ambiguous.*'day, month, year'"),
        (periods, payments.assign(Date="03/04/21"), "four digits"),
        (periods, payments.assign(Date="2021-02-30"), "'2021-02-30'"),
        (periods, payments.assign(Date=1.6e9), "place no claim"),
        (periods.assign(Start=pd.Timestamp("2005")), payments.assign(Date=18_700), "ambiguous"),
        (periods, payments.assign(Date=2021), "holds years"),
        (periods, payments.assign(Date=payments["Date"].shift()), "'Date' of a claim is missing"),
        (periods, payments.assign(Paid=payments["Paid"].shift()), "NaN or infinite"),
        (periods, payments.assign(Claim="z"), "date of the loss"),
        (periods.assign(Start=periods["Start"] - day), payments, "two periods"),
        (pd.concat([periods, periods[3:4]]), payments, "two periods"),
        (periods.assign(End=periods["Start"] - day), payments, "ends before it starts"),
        (periods.assign(Start=periods["Start"].shift()), payments, "'Start' is missing"),
        (periods.assign(Exposure=[1, 0, 1, 1, 1]), payments, "exposure 'Exposure' is zero, in 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.score(X, claims=claims)
    for layout, claims, message in [
        ({"key": "Policy"}, payments, "repeats a label.*period="),
        ({"key": "Policy", "date": "Date"}, payments, "give both date="),
        ({"key": "Policy", "date": "Date", "period": "Start"}, payments, "calendar years"),
        ({}, payments[["Paid"]], "as key="),
        ({}, payments[3:].rename(columns={"Policy": "Other"}), "as key="),
        ({}, None, "claims="),
    ]:
        with pytest.raises(ValueError, match=message):
            constant(amount="Paid", **layout).fit(periods, claims=claims)


@pytest.fixture(scope="module")
def book():
    return cg.datasets.simulate_book(1500, [2023, 2024, 2025])


@pytest.fixture
def dated(pair):
    layout = {"key": "PolicyID", "amount": "Amount", "date": "LossDate", "period": "Year"}
    model = pair(frequency="poisson", claim_id="ClaimID", **layout)
    return model.set_params(frequency__features=["DrivAge"], severity__features=["VehPower"])


def test_amounts_under_the_index_of_x_are_counted(pair, X, y, claims):
    assert_allclose(
        pair().fit(X, claims=claims).predict(X), pair().fit(X, y, claims=claims).predict(X)
    )


def test_the_columns_of_two_arrays_are_not_mixed_up(dated, book):
    X = book.policies[["PolicyID", "DrivAge", "VehPower", "Year", "Exposure"]]
    claims = book.claims.assign(LossDate=book.claims["LossDate"].dt.year)
    claims = claims[["PolicyID", "Amount", "LossDate", "ClaimID"]]
    dated.set_params(frequency__features=None, severity__features=None)
    expected = dated.fit(X, claims=claims).predict(X)
    dated.set_params(key=0, amount=1, date=2, claim_id=3, period=3, frequency__exposure=4)
    assert_allclose(
        dated.fit(X.to_numpy(), claims=claims.to_numpy()).predict(X.to_numpy()), expected
    )


def test_a_forgotten_claim_number_is_warned_of(dated, book):
    with pytest.warns(UserWarning, match="give claim_id='ClaimID'"):
        dated.set_params(claim_id=None).fit(book.policies, claims=book.claims)


@pytest.mark.slow
def test_the_periods_of_a_policy_share_a_fold(dated, book):
    dated.frequency.set_params(early_stopping_rounds=2, smooth=False, cv=2, n_estimators=None)
    found = dated.fit(book.policies, claims=book.claims).frequency_
    grouped = dated.frequency.set_params(groups="PolicyID")
    grouped.fit(book.policies, by_hand(book, book.policies)[1])
    new = book.policies.drop(columns="PolicyID")
    assert_allclose(found.predict(new), grouped.predict(new))
    assert found.groups is None


def by_hand(book, rows):
    """Each claim with a cost beside its row of X, and the rows' numbers of them."""
    claims = book.claims.assign(Year=book.claims["LossDate"].dt.year)
    claims = claims.groupby(["ClaimID", "PolicyID", "Year"], as_index=False)["Amount"].sum()
    claims = claims.query("Amount > 0").merge(rows.reset_index())
    return claims, claims["index"].value_counts().reindex(rows.index, fill_value=0)


def test_validation_rows_stop_both_parts_as_they_stop_one_model(dated, book):
    learn, val = book.policies.query("Year < 2025"), book.policies.query("Year == 2025")
    for part in (dated.frequency, dated.severity):
        part.set_params(early_stopping_rounds=3, smooth=False, average=False)
    dated.set_params(balance=False).fit(learn, claims=book.claims, X_val=val)
    (claims, y), (claims_val, y_val) = by_hand(book, learn), by_hand(book, val)
    counts = dated.frequency.fit(learn, y, X_val=val, y_val=y_val)
    amounts = dated.severity.fit(
        claims, claims["Amount"], X_val=claims_val, y_val=claims_val["Amount"]
    )
    assert_allclose(dated.predict(val), counts.predict(val) * amounts.predict(val))
    line = dated.reconciliation_.loc["in the validation rows"]
    assert line["amount"] == pytest.approx(claims_val["Amount"].sum())
    past = book.claims.query("LossDate < '2025'")
    with pytest.raises(ValueError, match="claims_val"):
        dated.fit(learn, claims=past, X_val=val)
    dated.fit(learn, claims=past, X_val=val, claims_val=book.claims)
    assert_allclose(dated.predict(val), counts.predict(val) * amounts.predict(val))


def test_a_fit_goes_on_from_an_earlier_one_without_loading_it_twice(dated, book, tmp_path):
    X, claims = book
    dated.set_params(cap=6000).fit(X, claims=claims).save(path := tmp_path / "model")
    premium, counts = dated.predict(X), dated.frequency_
    dated.set_params(frequency__n_estimators=0, severity__n_estimators=0)
    for start in (dated, path):
        assert_allclose(dated.fit(X, claims=claims, init_model=start).predict(X), premium, 1e-6)
    dated.fit(X, claims=claims, init_model={"frequency": counts})
    assert_allclose(dated.frequency_.predict(X), counts.predict(X))
    assert np.ptp(dated.severity_.predict(X)) == 0
    with pytest.raises(TypeError, match="init_model must be a fitted FrequencySeverity"):
        dated.fit(X, claims=claims, init_model=counts)


@pytest.mark.filterwarnings(f"ignore:.*{LOST}")
def test_a_search_needs_no_y_if_the_claims_are_routed(dated, book):
    with config_context(enable_metadata_routing=True):
        dated.set_fit_request(claims=True).set_score_request(claims=True)
        search = GridSearchCV(dated, {"frequency__n_estimators": [0]}, cv=2, refit=False)
        search.fit(book.policies, claims=book.claims)
    first, second = book.policies[:2250], book.policies[2250:]
    dated.set_params(frequency__n_estimators=0).fit(second, claims=book.claims)
    expected = dated.score(first, claims=book.claims)
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(expected)


def test_a_feature_is_the_policys_even_if_the_claims_have_one_of_its_name(pair, X, claims):
    table = claims.rename_axis("Policy").reset_index()
    model = pair(key="Policy", amount="Amount")
    expected = model.fit(X.rename_axis("Policy"), claims=table).predict(X)
    of_the_other_party = table.assign(VehPower=np.log(table["Amount"]), Region="Abroad")
    model.fit(X.rename_axis("Policy"), claims=of_the_other_party)
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize(
    ("start", "dtype"), [(10**17, "float64"), (10**17, "Float64"), (10**8, "float32[pyarrow]")]
)
def test_a_key_that_a_float_has_rounded_is_refused(constant, start, dtype):
    policies = pd.DataFrame({"Policy": start + np.arange(40), "Exposure": 1.0, "x": 1.0})
    rounded = pd.Series([start + 1.0, start + 18.0, np.nan]).astype(dtype)
    table = pd.DataFrame({"Policy": rounded, "Paid": [1.0, 2.0, 3.0]})
    with pytest.raises(ValueError, match="'Policy' in claims is a float too large"):
        constant(key="Policy").fit(policies, claims=table)


def test_blank_text_is_no_policy_number_and_no_claim_number(constant):
    policies = pd.DataFrame({"Policy": [0, 1], "Exposure": 1.0, "x": 1.0})
    rows = [("1", "", 10), ("1", "", 20), ("1", 7, 1), ("1", "7", 2), (" ", "a", 400)]
    table = pd.DataFrame(rows, columns=["Policy", "Claim", "Paid"])
    with pytest.warns(UserWarning, match=r"without a policy \(1 for 400"):
        model = constant(key="Policy", claim_id="Claim").fit(policies, claims=table)
    assert model.reconciliation_.loc["counted", ["claims", "amount"]].tolist() == [3, 33]
    with pytest.raises(ValueError, match=r"claims has no column 'Policy' \(the key\)"):
        model.set_params(amount="Paid").fit(policies, claims=table.rename(columns={"Policy": "No"}))


def test_reconcile_gives_each_claim_s_line_and_each_policy_s_totals(model, periods, payments):
    lines = model.reconcile(periods, claims=payments[::-1], by="claim")
    assert lines.index.equals(payments.index[::-1])
    unplaced = ["outside the policy's periods", "without a policy", "before or after all periods"]
    assert lines[::-1].tolist() == [*["counted"] * 6, *["nil"] * 4, "negative", *unplaced]
    y = model.reconcile(periods.set_axis([*"vwxyz"]), claims=payments, by="policy")
    assert_allclose(y.loc[[*"vwxyz"], ["claims", "amount"]], EXPECTED)
    assert "by :" in model.reconcile.__doc__
    with pytest.raises(ValueError, match="Did you mean 'claim'"):
        model.reconcile(periods, claims=payments, by="claims")
    with pytest.raises(ValueError, match="needs a table of claims"):
        model.reconcile(periods, y, by="claim")

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import cgbm_lgb as cg

LAYOUT = {
    "key": "PolicyID",
    "amount": "Amount",
    "date": "LossDate",
    "period": ("Start", "End"),
    "claim_id": "ClaimID",
}
FEATURES = {"Damage": ["DrivAge", "Region"], "Glass": ["VehPower", "Region"]}


@pytest.fixture(scope="module")
def book():
    policies, claims = cg.datasets.simulate_book(1500, [2024, 2025])
    return policies, claims[claims["Peril"].isin(FEATURES)]


@pytest.fixture(scope="module")
def make(quick):
    def make(**arguments):
        perils = {
            name: cg.FrequencySeverity(
                quick("poisson", features=own, n_estimators=4),
                quick("gamma", exposure=None, features=own[:1], n_estimators=4),
            )
            for name, own in FEATURES.items()
        }
        return cg.Perils(perils, **LAYOUT | {"peril": "Peril"} | arguments)

    return make


@pytest.fixture(scope="module")
def model(make, book):
    return make().fit(book[0], claims=book[1])


@pytest.fixture(scope="module")
def totals(book):
    """X with each peril's number of claims and their total, by pandas."""
    policies, claims = book
    claims = claims.assign(Year=claims["LossDate"].dt.year)
    net = claims.groupby(["PolicyID", "Year", "Peril", "ClaimID"])["Amount"].sum()
    wide = net[net > 0].groupby(level=[0, 1, 2]).agg(["size", "sum"]).unstack(fill_value=0)
    wide.columns = [f"{peril} {what}" for what, peril in wide.columns]
    X = policies.join(wide, on=["PolicyID", "Year"])
    return X.fillna(dict.fromkeys(wide.columns, 0)), {
        k: (f"{k} size", f"{k} sum") for k in FEATURES
    }


def test_each_peril_is_its_own_fit_and_the_total_is_their_sum(model, make, book):
    X, claims = book
    premiums, score = model.predict_perils(X), 0
    for name, own in make().perils.items():
        own_claims = claims[claims["Peril"] == name]
        own.set_params(**LAYOUT).fit(X, claims=own_claims)
        assert_allclose(premiums[name], own.predict(X))
        assert_allclose(model.predict_params(X).filter(like=f"{name}__"), own.predict_params(X))
        assert premiums[name].sum() == pytest.approx(own_claims["Amount"].sum())
        # A peril picks its own claims from the whole table.
        assert model[name].score(X, claims=claims) == own.score(X, claims=own_claims)
        score += own.score(X, claims=own_claims)
    assert_allclose(model.predict(X), premiums.sum(axis=1))
    assert model.score(X, claims=claims) == pytest.approx(score)
    assert model.balance_ratio_ == pytest.approx(1)
    assert model.n_trees_["Glass__severity__mean"] == 4
    account = model.reconciliation_.xs("total", level="line")
    assert account["rows"].to_dict() == {"total": len(claims), **claims["Peril"].value_counts()}
    assert account["amount"]["total"] == pytest.approx(claims["Amount"].sum())
    pd.testing.assert_frame_equal(model.reconcile(X, claims=claims), model.reconciliation_)


def test_terms_hold_for_all_perils_or_for_those_named(model, book):
    X, damage, glass = book[0][:200].assign(Excess=250.0), model["Damage"], model["Glass"]
    both = damage.predict(X, deductible=250) + glass.predict(X, deductible=250)
    assert_allclose(model.predict(X, deductible="Excess"), both)
    terms = {"deductible": {"Damage": "Excess"}, "limit": {"Glass": 400}}
    each = damage.predict_dist(X, deductible=250), glass.predict_dist(X, limit=400)
    assert_allclose(model.predict(X, **terms), each[0].mean() + each[1].mean())
    assert_allclose(model.predict_dist(X, **terms).cdf(0), each[0].cdf(0) * each[1].cdf(0))
    by_region = pd.Series(model.predict(X, **terms)).groupby(X["Region"], observed=True).sum()
    assert_allclose(model.portfolio(X, "Region", **terms).mean(), by_region)
    assert model.deductible_credits(X, [250])["premium"].item() == pytest.approx(both.sum())
    factor = model.increased_limit_factors(X, [500, 900])["factor"][900]
    assert factor == pytest.approx(
        model.predict(X, limit=900).sum() / model.predict(X, limit=500).sum()
    )
    with pytest.raises(ValueError, match="Did you mean 'Glass'"):
        model.predict(X, limit={"Glas": 400})


def test_explanations_are_of_the_total_or_of_one_parameter(model, book):
    X = book[0][:40].assign(Exposure=1.0)
    table = model.contributions(X)
    assert_allclose(np.exp(table.sum(axis=1)), model.predict(X))
    # A feature of one peril counts by that peril's share of the premium.
    share = model["Glass"].predict(X) / model.predict(X)
    assert_allclose(table["VehPower"], share * model["Glass"].contributions(X)["VehPower"], 0.3)
    own = model.contributions(X, "Glass__severity__mean")
    assert_allclose(own, model["Glass"].severity_.contributions(X))
    for age, curve in model.ice(X, "DrivAge", "variance", [20, 60]).items():
        assert_allclose(curve, model.predict_dist(X.assign(DrivAge=age)).var())
        held = model.hold({"DrivAge": age}).predict(X.drop(columns="DrivAge"))
        assert_allclose(held, model.predict(X.assign(DrivAge=age)))
    assert_allclose(cg.pricing.drivers(model, X, "mean", n_draws=1).sum(axis=1), model.predict(X))
    assert model.importance().loc["VehPower", "Damage__frequency__mean"] == 0
    with pytest.raises(ValueError, match="Did you mean 'DrivAge'"):
        model.hold({"DriveAge": 30})


def test_totals_by_peril_need_no_table_of_claims(model, make, book, totals):
    X, y = totals
    fitted = make().fit(X, y)
    table = X[[label for own in y.values() for label in own]]
    for name, (_, total) in y.items():
        assert_allclose(fitted[name].frequency_.predict(X), model[name].frequency_.predict(X))
        assert fitted[name].predict(X).sum() == pytest.approx(X[total].sum())
    for given in (table, table.to_numpy(), {name: X[list(own)] for name, own in y.items()}):
        assert fitted.score(X, given) == fitted.score(X, y)
    by_claims = model.claim_totals(X, None, book[1])
    assert_allclose(by_claims, table.to_numpy()[:, :2] + table.to_numpy()[:, 2:])
    for given in (y, by_claims, by_claims[:, 1]):
        seen = model.observe(X, given, None)
        assert_allclose(seen.rows.y, by_claims[:, 1])
        assert_allclose(seen.distribution.mean(), model.predict(X))
    with pytest.raises(ValueError, match="seems to hold numbers of claims"):
        model.observe(X, by_claims[:, 0], None)


def test_no_column_of_another_peril_becomes_a_feature(make, totals):
    X, y = totals
    X = X[["Exposure", "DrivAge", *y["Damage"], *y["Glass"]]]
    covered = (X["Glass size"] > 0) | (X.index % 2 == 0)
    X = X.assign(DamageCover=X["Exposure"] * (covered | (X["Damage size"] > 0)))
    parts = {f"{k}__{part}__features": None for k in y for part in ("frequency", "severity")}
    model = make().set_params(**parts, Damage__frequency__exposure="DamageCover").fit(X, y)
    assert model.importance().index.tolist() == ["DrivAge"]
    assert_array_equal(model.predict_perils(X)["Damage"] > 0, X["DamageCover"] > 0)
    assert_array_equal(model.observe(X, y, None).rows.exposure, X["Exposure"])
    each = model["Glass"].score(X, X[list(y["Glass"])])
    each += model["Damage"].score(X, X[list(y["Damage"])]) * (X["DamageCover"] > 0).mean()
    assert model.score(X, y) == pytest.approx(each)


def test_recalibration_and_a_start_from_an_earlier_fit(model, make, book, tmp_path):
    X, claims = book
    dearer = claims.assign(Amount=claims["Amount"] * np.where(claims["Peril"] == "Glass", 2, 1))
    expected = model.predict_perils(X) * [1, 2]
    assert_allclose(
        cg.pricing.recalibrate(model, X, claims=dearer).predict_perils(X), expected, 1e-6
    )
    with pytest.warns(UserWarning, match="For 'Damage': .* the level stays"):
        partly = cg.pricing.recalibrate(model, X, claims=dearer.query("Peril == 'Glass'"))
    assert_allclose(partly.predict_perils(X), expected, 1e-6)
    assert partly.reconciliation_["rows"]["Damage", "total"] == 0
    model.save(tmp_path / "model")
    frozen = {f"{k}__{p}__n_estimators": 0 for k in FEATURES for p in ("frequency", "severity")}
    again = make().set_params(**frozen).fit(X, claims=claims, init_model=tmp_path / "model")
    assert_allclose(again.predict_perils(X), model.predict_perils(X), 1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_each_peril_gets_its_own_validation_claims(make, book):
    (X, claims), model = book, make()
    learn, val = X.query("Year == 2024"), X.query("Year == 2025")
    for own in model.perils.values():
        own.frequency.set_params(early_stopping_rounds=2, smooth=False, average=False)
        own.severity.set_params(early_stopping_rounds=2, smooth=False, average=False)
    model.fit(learn, claims=claims, X_val=val)
    alone = clone(model["Glass"]).fit(learn, claims=claims, X_val=val)
    assert_allclose(model["Glass"].predict(X), alone.predict(X))
    later = model.reconciliation_.loc[("total", "in the validation rows"), "rows"]
    assert later == (claims["LossDate"] >= "2025").sum()


def test_files_pickles_clones_and_other_tables_give_the_same_model(model, book, tmp_path):
    X, claims = book
    model.save(tmp_path / "model")
    loaded = cg.load(tmp_path / "model")
    respelt = claims.assign(Peril=claims["Peril"].str.upper())
    refitted = clone(loaded).fit(pl.from_pandas(X), claims=pl.from_pandas(respelt))
    for own in (loaded, pickle.loads(pickle.dumps(model)), refitted):
        assert_array_equal(own.predict_params(X), model.predict_params(X))
        pd.testing.assert_frame_equal(own.reconciliation_, model.reconciliation_)
    assert loaded.fit_summary_ == model.fit_summary_
    with pytest.raises(NotFittedError):
        clone(model)["Glass"]
    with pytest.raises(KeyError, match="Did you mean 'Glass'"):
        model["Glas"]


def test_perils_may_be_numbers_and_share_one_estimator(make, book, tmp_path):
    X, claims = book
    model = make()
    model.set_params(perils=dict.fromkeys(np.arange(2), model.perils["Glass"]))
    model.set_params(**{"1__frequency__n_estimators": 0})
    model.fit(X, claims=claims.assign(Peril=1.0 * (claims["Peril"] == "Glass")))
    model.save(tmp_path / "model")
    loaded = cg.load(tmp_path / "model")
    assert [loaded[k].n_trees_["frequency__mean"] for k in (0, 1)] == [4, 0]


@pytest.mark.slow
def test_a_peril_with_a_limit_on_its_claims_is_checked_as_it_was_seen(make, book):
    X, claims = book
    claims = claims.groupby([*claims.columns[:4]], as_index=False)["Amount"].sum()
    capped = claims["Amount"].mask(claims["Peril"] == "Glass", claims["Amount"].clip(upper=400))
    model = make().set_params(Glass__severity__censoring=400.0).fit(X, claims=claims)
    seen = model.observe(X, model.claim_totals(X, None, claims), None)
    assert seen.rows.y.sum() == pytest.approx(capped.sum())
    assert_allclose(seen.distribution.mean(), model.predict(X, limit={"Glass": 400}))
    at_limit = seen.distribution.all_at_limit(seen.rows.y)
    assert_array_equal(at_limit, np.isin(seen.rows.y, [400, 800, 1200]))
    assert at_limit.any()
    with pytest.raises(ValueError, match="each peril's deductible and limit"):
        model.observe(X, seen.rows.y, None)


def test_a_warning_is_given_once(model, make, book):
    X, claims = book
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(X[:3].assign(Region="Mars", VehPower=np.nan))
        make().fit(X[X["PolicyID"] > 100], claims=claims)
    starts = [str(each.message)[:18] for each in caught]
    assert starts == ["Column 'Region' ha", "For 'Glass': Colum", f"Of {len(claims)} rows of cla"]


def test_mistakes_name_their_peril(make, book):
    X, claims = book
    for model, table, message in [
        (make(), claims.replace("Glass", "Glazing"), "perils without a model.*'Glazing'"),
        (make(), claims.replace("Glass", None), "peril of a claim is missing"),
        (make(), claims.query("Peril == 'Damage'"), "'Glass' has no claim"),
        (make(), claims.assign(PolicyID=-claims["PolicyID"]), "lie outside X"),
        (make(peril=None), claims, "peril="),
        (make(), None, "Give a table of claims"),
        (make().set_params(Glass__key="Other"), claims, r"Perils\(..., key=\)"),
        (make().set_params(Glass__frequency__weight="VehAge"), claims, "give all the same"),
        (make().set_params(Glass__cap=-1), claims, "In the peril 'Glass': cap must"),
        (cg.Perils({"total": make().perils["Glass"]}), claims, "Rename it"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, claims=table)
    with pytest.raises(TypeError, match="must be a FrequencySeverity"):
        cg.Perils({"Glass": cg.CGBMRegressor()}).fit(X, claims=claims)


def test_a_peril_does_not_take_the_others_claims_if_their_column_has_another_name(model, book):
    X, claims = book
    own = claims[claims["Peril"] == "Glass"].drop(columns="Peril")
    assert model["Glass"].score(X, claims=own) == model["Glass"].score(X, claims=claims)
    assert model.score(X, claims=claims.set_index("Peril")) == model.score(X, claims=claims)
    with pytest.raises(ValueError, match="'Cause' holds 'Glass' among others"):
        model["Glass"].score(X, claims=claims.rename(columns={"Peril": "Cause"}))


def test_claims_without_the_cover_are_left_out_of_that_peril_alone(make, book, totals, tmp_path):
    (X, _), claims = totals, book[1].sample(frac=1, random_state=0)
    lacking = X["PolicyID"].isin(X["PolicyID"].unique()[::10])
    X = X.assign(Cover=X["Exposure"].mask(lacking, 0))
    model = make().set_params(Glass__frequency__exposure="Cover")
    with pytest.warns(UserWarning, match="left out: without cover"):
        model.fit(X, claims=claims)
    paid = X["Damage sum"] + X["Glass sum"].mask(lacking, 0)
    assert model.predict(X).sum() == pytest.approx(paid.sum())
    model.save(tmp_path / "model")
    line = cg.load(tmp_path / "model").reconciliation_.loc["Glass", "without cover"]
    assert_allclose(line[["claims", "amount"]], X.loc[lacking, ["Glass size", "Glass sum"]].sum())
    assert_allclose(model.reconcile(X, claims=claims, by="policy")["amount"], paid)
    lost = claims[model.reconcile(X, claims=claims, by="claim") == "without cover"]
    assert set(lost["Peril"]) == {"Glass"}
    assert lost["Amount"].sum() == pytest.approx(line["amount"])
    glass = model["Glass"]
    assert glass.score(X, claims=claims) == glass.score(X, claims=claims.drop(lost.index))

    for fit in (model.fit, lambda X, claims: cg.pricing.recalibrate(model, X, claims=claims)):
        with pytest.raises(ValueError, match=r"'Glass'.* too many to leave out"):
            fit(X.assign(Cover=X["Exposure"] - X["Cover"]), claims=claims)
        with pytest.raises(ValueError, match="exposure to every peril is zero"):
            fit(X.assign(Exposure=X["Cover"]), claims=claims)


@pytest.mark.parametrize("weighted", [False, True])
def test_rows_that_all_lack_one_cover_are_checked_on_the_other_perils(make, totals, weighted):
    X, y = totals
    has_cover = (X["PolicyID"] % 2 == 0) | (X["Glass size"] > 0)
    X = X.assign(Cover=X["Exposure"] * has_cover)
    model = make().set_params(Glass__frequency__exposure="Cover").fit(X, y)
    rows, weight = (X, 1.0 - has_cover) if weighted else (X[~has_cover], None)
    alone = {"model": model["Damage"], "X": rows, "y": rows[list(y["Damage"])]}
    both, checks = {"model": model, "X": rows, "y": y}, cg.diagnostics
    for check in (checks.lift, checks.findings):
        pd.testing.assert_frame_equal(*(check(**k, sample_weight=weight) for k in (both, alone)))
    weights = {"sample_weight": weight, "sample_weight_new": weight}
    ours, theirs = (checks.drift(**k, X_new=rows, y_new=k["y"], **weights) for k in (both, alone))
    assert_allclose(ours.loc[theirs.index, "ratio"], theirs["ratio"])

    with pytest.raises(ValueError, match=r"'Glass'.*exposure 'Cover' is zero"):
        checks.lift(model, X.assign(Cover=0.0), y)
    empty = X[X["Damage size"] + X["Glass size"] == 0].assign(Exposure=0.0, Cover=0.0)
    for estimator, response in (model, y), (model["Damage"], empty[list(y["Damage"])]):
        with pytest.raises(ValueError, match="no row with both a weight and an exposure"):
            checks.lift(estimator, empty, response)

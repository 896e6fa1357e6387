import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES

CONSTANT = {"n_estimators": 0}


def test_the_parts_are_the_two_plain_fits_and_their_product_balances(priced, quick, X, Y):
    counts = quick().fit(X, Y["ClaimNb"])
    amounts = quick("gamma", exposure="ClaimNb", features=FEATURES)
    amounts.fit(X.join(Y), Y["ClaimTotal"])
    mean, dispersion = amounts.predict_params(X).to_numpy().T * [[priced.balance_factor_], [1]]
    number = counts.predict_dist(X)
    assert_allclose(priced.severity_.predict(X), mean)
    assert_allclose(priced.predict(X), number.mean() * mean)
    variance = mean**2 * (number.mean() * dispersion + number.var())
    assert_allclose(priced.predict_dist(X).var(), variance)
    assert_allclose(priced.predict_dist(X).cdf(0), number.cdf(0))
    assert priced.predict(X).sum() == pytest.approx(Y["ClaimTotal"].sum(), 1e-12)
    assert priced.balance_factor_ != pytest.approx(1, 1e-4)
    assert priced.balance_ratio_ == pytest.approx(1, 1e-12)
    assert priced.portfolio(X, parameter_risk=False).var() == pytest.approx(variance.sum())


def test_the_score_is_that_of_the_count_and_the_total(priced, X, Y):
    n, total, at = Y["ClaimNb"], Y["ClaimTotal"], priced.predict_params(X)
    mean, size = at["frequency__mean"], at["frequency__size"]
    rows = stats.nbinom.logpmf(n, size * X["Exposure"], size / (size + mean))
    scale = at["severity__mean"] * at["severity__dispersion"]
    rows += np.where(n > 0, stats.gamma.logpdf(total, n / at["severity__dispersion"], 0, scale), 0)
    weight = 1 + np.arange(len(X)) % 3
    assert priced.score(X, Y, weight) == pytest.approx(np.average(rows, weights=weight))
    assert priced.score(X[n == 0], Y[n == 0]) == pytest.approx(rows[n == 0].mean())


def test_no_role_or_response_becomes_a_feature(quick, X, Y):
    model = cg.FrequencySeverity(quick(), quick("gamma", exposure="ClaimNb")).fit(X.join(Y), Y)
    assert model.importance().index.tolist() == FEATURES
    assert model.predict(X).sum() == pytest.approx(Y["ClaimTotal"].sum())
    assert model.frequency.features is None


def test_weights_hold_for_both_parts_and_for_the_balance(pair, X, Y):
    weight = 1 + np.arange(len(X)) % 3
    model = pair().fit(X, Y, 1e9 * weight)
    assert weight @ model.predict(X) == pytest.approx(weight @ Y["ClaimTotal"])
    by_column = pair().set_params(frequency__weight="w").fit(X.assign(w=weight), Y)
    assert_allclose(by_column.predict(X), model.predict(X), 1e-6)


def test_a_cap_tames_one_enormous_claim_and_spreads_its_cost(pair, priced, X, Y):
    Y.loc[Y.index[Y["ClaimNb"] == 1][0], "ClaimTotal"] = 1e9
    model = pair(cap=20_000).fit(X, Y)
    capped = np.minimum(Y["ClaimTotal"], 20_000 * Y["ClaimNb"]).sum()
    assert model.large_loss_load_ == pytest.approx(Y["ClaimTotal"].sum() / capped - 1, 0.01)
    assert model.predict(X).sum() == pytest.approx(Y["ClaimTotal"].sum())
    assert np.log(model.predict(X) / priced.predict(X)).std() < 0.1
    unbalanced = pair(cap=20_000, balance=False).fit(X, Y)
    assert_allclose(unbalanced.predict(X) * model.balance_factor_, model.predict(X))


class TestSingleClaims:
    def test_every_form_of_the_table_gives_the_same_model(self, pair, X, y, claims):
        expected = pair("lognormal").fit(X, y, claims=claims).predict(X)
        rows, keyed = X.loc[claims.index], X.assign(Policy=X.index + 100)
        by_key = pd.DataFrame({"Policy": claims.index + 100, "Amount": claims.to_numpy()})
        stranger = pd.DataFrame({"Policy": [1], "Amount": [5.0]})
        for table, given, arguments in [
            (X, (rows, claims), {}),
            (X, rows[FEATURES].assign(Amount=claims), {}),
            (X, [rows.reset_index(drop=True), claims.to_numpy()], {}),
            (keyed, pd.concat([by_key, stranger]), {}),
            (keyed, by_key.to_dict("list"), {}),
            (keyed, by_key.set_index("Policy")["Amount"], {}),
            (keyed.set_index("Policy"), by_key, {}),
            (keyed, pl.from_pandas(by_key.assign(Year=2020)), {"amount": "Amount"}),
        ]:
            model = pair("lognormal", **arguments).fit(table, y.to_numpy(), claims=given)
            assert_allclose(model.predict(X), expected)

    @pytest.mark.filterwarnings("ignore:Column .Policy. has another whole number")
    def test_a_key_that_passes_for_a_feature_is_warned_of(self, pair, X, y, claims):
        keyed = X.assign(Policy=X.index)
        table = keyed.loc[claims.index, ["Policy", "Region"]].assign(Amount=claims)
        with (
            pytest.warns(UserWarning, match="'Policy' looks like a policy number"),
            pytest.warns(UserWarning, match="learns from 'Region', .*and not from 'Area'"),
        ):
            pair().fit(keyed, y, claims=table)
        model = pair(key="Policy").fit(keyed, y, claims=table)
        assert_allclose(model.predict(X), pair().fit(X, y, claims=claims).predict(X))

    def test_claims_with_features_follow_their_policies_into_folds(self, pair, X, y, claims):
        X, weight = X.assign(Policy=X.index), 1 + np.arange(2000) % 3
        table, fold = X.loc[claims.index].assign(Amount=claims), (X[:2000], y[:2000], weight)
        model = pair(amounts={"features": FEATURES}).set_params(frequency__features=FEATURES)
        expected = model.fit(*fold, claims=claims).predict(X)
        for linked in (table.drop(columns="Policy"), table.reset_index(drop=True)):
            assert_allclose(model.fit(*fold, claims=linked).predict(X), expected)

    def test_a_search_on_counts_alone_scores_them_and_says_so(self, pair, X, y, claims):
        search = GridSearchCV(pair(), {"frequency__n_estimators": [0, 12]}, cv=2)
        with pytest.warns(UserWarning, match="number of claims alone"):
            score = search.fit(X, y, claims=claims).score(X, y)
        assert search.best_params_ == {"frequency__n_estimators": 12}
        assert score == pytest.approx(search.best_estimator_.frequency_.score(X, y))

    @pytest.mark.parametrize("family", ["gamma", "burr", "spliced", "beta_prime"])
    @pytest.mark.filterwarnings("ignore:The family .* poorly")
    def test_any_family_balances_and_is_saved(self, pair, X, y, claims, family, tmp_path):
        model = pair(family, amounts=CONSTANT).fit(X, y, claims=claims)
        assert model.predict(X).sum() == pytest.approx(claims.sum())
        model.save(tmp_path / "model")
        assert_array_equal(cg.load(tmp_path / "model").predict(X), model.predict(X))

    def test_totals_of_one_claim_score_as_single_claims_do(self, pair, X, y, claims):
        model = pair("lognormal").fit(X, y, claims=claims)
        few = y <= 1
        totals = pd.concat([y[few], claims[few[claims.index].to_numpy()]], axis=1).fillna(0)
        expected = model.score(X[few], y[few], claims=claims)
        assert model.score(X[few], totals.loc[X.index[few]]) == pytest.approx(expected)

    @pytest.mark.filterwarnings(
        "ignore:y is .* of the total", "ignore:The fitted .* no finite mean"
    )
    def test_too_heavy_a_tail_is_balanced_without_scaling_ordinary_claims(self, pair, X, y, claims):
        heavy = pair("generalized_pareto", amounts=CONSTANT, balance=False)
        fitted = heavy.fit(X, y, claims=claims**4).predict_params(X)
        assert np.isinf(heavy.predict(X)).all()
        assert np.isfinite(heavy.predict(X, limit=1e15)).all()
        with pytest.warns(UserWarning, match="'shape' was multiplied"):
            heavy.set_params(balance=True).fit(X, y, claims=claims**4)
        assert heavy.predict(X).sum() == pytest.approx((claims**4).sum())
        assert_allclose(heavy.predict_params(X)["severity__scale"], fitted["severity__scale"])

    @pytest.mark.filterwarnings("ignore:The fitted .* no finite mean")
    def test_a_fixed_tail_stays_as_it_is(self, pair, X, y, claims):
        def fit(shape):
            fixed = CONSTANT | {"per_parameter": {"shape": {"fixed": shape}}}
            return pair("generalized_pareto", amounts=fixed).fit(X, y, claims=claims)

        with pytest.warns(UserWarning, match="their total was multiplied by"):
            assert fit(0.95).predict(X).sum() == pytest.approx(claims.sum())
        with pytest.warns(UserWarning, match="mean is infinite"):
            assert np.isinf(fit(1.2).predict(X)).all()

    def test_a_deductible_hides_claims_and_thins_them_once(self):
        rng, n = np.random.default_rng(0), 30_000
        X = pd.DataFrame({"x": rng.random(n), "Deductible": rng.choice([np.nan, 500, 1500], n)})
        owner = np.repeat(X.index, rng.poisson(0.5, n))
        loss = pd.Series(rng.lognormal(7, 1, len(owner)), owner)
        seen = loss[loss >= X["Deductible"].fillna(0)[owner]].clip(upper=8000)
        model = cg.FrequencySeverity(
            cg.CGBMRegressor("poisson", **CONSTANT),
            cg.CGBMRegressor("lognormal", truncation="Deductible", censoring=8000.0, **CONSTANT),
        ).fit(X, np.bincount(seen.index, minlength=n), claims=seen)
        assert_allclose(model.predict_params(X[["x"]][:1]), [[0.5, np.exp(7), 1]], 0.04)
        assert model.balance_factor_ == 1
        assert model.balance_ratio_ == pytest.approx(1, 0.01)
        paid = (seen - X["Deductible"].fillna(0)[seen.index]).sum()
        premium = model.predict(X, deductible="Deductible", limit=8000)
        assert premium.sum() == pytest.approx(paid, 0.01)
        with pytest.raises(ValueError, match="No offset in 'hurdle_poisson'"):
            clone(model).set_params(frequency__distribution="hurdle_poisson").fit(
                X, np.bincount(seen.index, minlength=n), claims=seen
            )

    def test_claims_that_do_not_match_the_counts_are_refused(self, pair, X, y, claims):
        with pytest.raises(ValueError, match="number of rows in claims in 1 row"):
            pair().fit(X, y, claims=claims[1:])
        with pytest.raises(ValueError, match=r"y counts .* but claims has"):
            pair().fit(X, y, claims=(X.loc[claims.index][1:], claims[1:]))
        with pytest.raises(ValueError, match="amount="):
            pair().fit(X, y, claims=claims.to_frame().assign(Year=2020))
        with pytest.raises(TypeError, match="whose each amount is"):
            pair().fit(X, y, claims=claims.to_numpy())
        unlinked = X.loc[claims.index].reset_index(drop=True)
        with pytest.raises(ValueError, match="do not say whose they are"):
            pair().fit(X, y, X["Exposure"], claims=(unlinked, claims.to_numpy()))


def test_limit_factors_and_deductible_credits_match_scipy(pair, X, y, claims):
    model = pair("lognormal", amounts=CONSTANT).fit(X, y, claims=claims)
    median, sigma = model.severity_.predict_params(X[:1]).iloc[0]
    law = stats.lognorm(sigma, scale=median)
    amounts = [500, 2000, 10_000]
    limited = np.array([law.expect(ub=top) + top * law.sf(top) for top in amounts])
    factors = model.increased_limit_factors(X, amounts, basic=2000)
    assert_allclose(factors["factor"], limited / limited[1])
    assert_allclose(factors["premium"], y.sum() * limited)
    credits = model.deductible_credits(X, amounts)
    assert_allclose(credits["credit"], limited / law.mean())
    assert_allclose(credits["claims_removed"], law.cdf(amounts))


def test_segments_are_columns_or_labels(priced, X):
    X = X[:40]
    for by in ("VehGas", ["VehGas", "Area"], X["DrivAge"] > 40):
        total = priced.portfolio(X, by, limit=3000)
        means = X.assign(mean=priced.predict(X, limit=3000)).groupby(by, observed=True)["mean"]
        assert total.segments.tolist() == means.sum().index.tolist()
        assert_allclose(total.mean(), means.sum())


def test_a_list_of_labels_beside_an_array_is_no_list_of_columns(pair, X, Y):
    numbers = X[["Exposure", "DrivAge"]].to_numpy()
    model = pair().set_params(frequency__exposure=0).fit(numbers, Y)
    by = [0, 1, 1, 0, 1]
    assert_allclose(
        model.portfolio(numbers[:5], by).mean(), np.bincount(by, model.predict(numbers[:5]))
    )


class TestExplanations:
    @pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
    def test_contributions_add_up_to_the_log_premium(self, pair, X, Y):
        model = pair(amounts={"features": ["VehPower", "VehBrand"]}).fit(X, Y)
        table, explanation = model.contributions(X[:50]), model.explain(X[:50])
        assert_allclose(np.exp(table.sum(axis=1)) * X["Exposure"][:50], model.predict(X[:50]))
        assert_allclose(explanation.values, table[explanation.feature_names])
        assert_allclose(explanation.base_values, table["base"])
        for label in ("VehBrand", "DrivAge"):
            assert explanation[:, label].display_data.tolist() == X[label][:50].tolist()
        own = model.contributions(X[:50], "severity__dispersion").sum(axis=1)
        assert_allclose(np.exp(own), model.predict_params(X[:50])["severity__dispersion"])
        assert model.importance().loc["DrivAge", "severity__mean"] == 0

    @pytest.mark.parametrize("feature", ["DrivAge", "Region"])
    def test_curves_are_predictions_at_each_value(self, priced, X, feature):
        X = X[:30].assign(Exposure=1.0)
        for of, figure in (("variance", lambda d: d.var()), (0.99, lambda d: d.ppf(0.99))):
            curves = priced.ice(X, feature, of, X[feature].unique()[:3])
            for value, curve in curves.items():
                assert_allclose(curve, figure(priced.predict_dist(X.assign(**{feature: value}))))
        value, mean = next(priced.partial_dependence(X, feature).items())
        held = priced.hold({feature: value})
        assert mean == pytest.approx(held.predict(X.drop(columns=feature)).mean())

    def test_a_misspelt_name_gets_the_nearest(self, priced, X):
        with pytest.raises(ValueError, match="Did you mean 'severity__mean'"):
            priced.contributions(X, "severity_mean")
        with pytest.raises(ValueError, match="Did you mean 'DrivAge'"):
            priced.hold({"DriveAge": 30})


class TestTables:
    def test_order_types_and_containers_do_not_matter(self, priced, pair, X, Y):
        expected = priced.predict(X)
        as_text = X.astype({"Region": str, "VehBrand": object, "VehAge": float})
        assert_array_equal(priced.predict(as_text.iloc[:, ::-1].assign(Other=1)), expected)
        assert_array_equal(priced.predict(as_text[7:8]), expected[7:8])
        model = pair().fit(pl.from_pandas(as_text), pl.from_pandas(Y))
        assert_allclose(model.predict(X), expected)

    def test_arrays_name_columns_by_position(self, pair, X, Y, tmp_path):
        numbers = X[["Exposure", "DrivAge", "BonusMalus"]]
        model = pair().set_params(frequency__exposure=0).fit(numbers.to_numpy(), Y.to_numpy())
        model.save(tmp_path / "model")
        named, loaded = pair().fit(numbers, Y), cg.load(tmp_path / "model")
        assert_allclose(loaded.predict(numbers.to_numpy()), named.predict(numbers))
        assert loaded.score(numbers.to_numpy(), Y) == pytest.approx(named.score(numbers, Y))
        assert loaded.severity_.predict(numbers.to_numpy()).shape == (len(X),)

    @pytest.mark.parametrize(
        "change", [{"Region": "Mars"}, {"Region": "west "}, {"VehAge": np.nan}]
    )
    def test_an_unknown_value_gives_one_warning(self, priced, X, change):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            priced.predict(X[:5].assign(**change))
        assert [next(iter(change)) in str(each.message) for each in caught] == [True]

    def test_a_level_without_claims_is_quiet_and_missing_for_the_severity(self, pair, X, Y):
        X["Region"] = X["Region"].astype(str).mask((Y["ClaimNb"] == 0) & (X.index < 99), "Atoll")
        model = pair().fit(X, Y)
        with pytest.warns(UserWarning, match="Atoll"):
            expected = model.frequency_.predict(X) * model.severity_.predict(X)
        assert_allclose(model.predict(X), expected)

    def test_rows_without_exposure_add_nothing(self, pair, priced, X, Y):
        more = pd.concat([X, X[:50].assign(Exposure=0.0)], ignore_index=True)
        model = pair().fit(more, pd.concat([Y, 0 * Y[:50]], ignore_index=True))
        assert_allclose(model.predict(more), [*priced.predict(X), *np.zeros(50)])

    @pytest.mark.parametrize("unit", [1e-6, 1e6])
    def test_the_unit_of_money_does_not_matter(self, pair, priced, X, Y, unit):
        assert_allclose(pair().fit(X, Y * [1, unit]).predict(X), unit * priced.predict(X), 1e-5)

    @pytest.mark.parametrize(
        ("row", "message"),
        [
            ((1, np.nan), "total amount.*NaN or infinite in 1 row, first at index 3"),
            ((-1, 5), "number of claims in y is negative"),
            ((0.5, 5), "not a whole number"),
            ((0, 5), "amount without a claim"),
        ],
    )
    def test_bad_responses_are_refused(self, pair, X, Y, row, message):
        Y = Y.astype(float)
        Y.iloc[3] = row
        with pytest.raises(ValueError, match=message):
            pair().fit(X, Y)

    def test_bad_tables_are_refused(self, pair, priced, X, Y):
        for table, response, message in [
            (X, Y["ClaimNb"], "two columns"),
            (X, Y[::-1], "another order"),
            (X, 0 * Y, "no claim"),
            (X.assign(Exposure=0), Y, "In the frequency: y is not 0 where the exposure"),
            (X.assign(Start=pd.Timestamp("2020-01-01")), Y, "'Start' holds dates"),
        ]:
            with pytest.raises(ValueError, match=message):
                pair().fit(table, response)
        with pytest.raises(ValueError, match="no column 'Region'"):
            priced.predict(X.drop(columns="Region"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"severity": "lognormal"}, "cannot be fitted to totals"),
        ({"severity": "normal"}, "can be negative"),
        ({"frequency": "tweedie"}, "family of counts"),
        ({"amounts": {"truncation": 10.0}}, "apply to single claims"),
        ({"amounts": {"exposure": "Exposure"}}, "is not the number of claims"),
        ({"amounts": {"weight": "Density"}}, "name it in the frequency"),
        ({"amounts": {"max_dept": 2}}, "In the severity: .* Did you mean 'max_depth'"),
        ({"cap": -1}, "cap must be an amount above 0"),
        ({"cap": 1e4, "amounts": {"censoring": 1e5}}, "cap cannot go with"),
    ],
)
def test_bad_arguments_are_refused(pair, X, Y, arguments, message):
    with pytest.raises(ValueError, match=message):
        pair(**arguments).fit(X, Y)


class TestLifeCycle:
    def test_clones_pickles_and_files_give_the_same_model(self, priced, X, Y, tmp_path):
        priced.save(tmp_path / "model")
        loaded = cg.load(tmp_path / "model")
        for model in (loaded, pickle.loads(pickle.dumps(priced)), clone(loaded).fit(X, Y)):
            assert_array_equal(model.predict_params(X), priced.predict_params(X))
            assert model.balance_factor_ == priced.balance_factor_
            assert model.n_trees_ == priced.n_trees_
        with pytest.raises(NotFittedError):
            clone(priced).predict(X)

    def test_a_damaged_file_is_refused(self, priced, tmp_path):
        priced.save(path := tmp_path / "model")
        path.write_bytes(path.read_bytes()[:-9])
        with pytest.raises(ValueError, match="cut short"):
            cg.load(path)

    def test_a_failed_fit_leaves_the_earlier_one(self, pair, X, Y):
        model = pair().fit(X, Y)
        expected = model.predict(X)
        with pytest.raises(ValueError, match="In the frequency"):
            model.set_params(frequency__learning_rate=-1).fit(X, Y * [1, 2])
        assert_array_equal(model.predict(X), expected)

    def test_a_search_reaches_each_parameter(self, pair, X, Y):
        grid = {"frequency__mean__n_estimators": [0, 12]}
        search = GridSearchCV(pair(), grid, cv=2).fit(X, Y)
        assert search.best_estimator_.n_trees_["frequency__mean"] == 12

    def test_threads_agree(self, priced, X):
        total = priced.portfolio(X)
        with ThreadPoolExecutor(3) as pool:
            found = list(pool.map(total.ppf, [0.995] * 3))
        assert_allclose(found, [priced.portfolio(X).ppf(0.995)] * 3, 1e-12)


@pytest.mark.real_data
def test_fremtpl2_has_the_large_claims_that_a_gamma_misses():
    policies, claims = cg.datasets.load_fremtpl2(), cg.datasets.load_fremtpl2_claims()
    counts = cg.CGBMRegressor("poisson", exposure="Exposure", features=FEATURES, **CONSTANT)
    amounts = claims.loc[claims["IDpol"].isin(policies["IDpol"]), "ClaimAmount"]
    empirical = (amounts.clip(50_000, 1e6) - 50_000).sum()
    for family, (low, high) in {"gamma": (0, 0.001), "spliced": (0.5, 2)}.items():
        severity = cg.CGBMRegressor(family, features=FEATURES, **CONSTANT)
        model = cg.FrequencySeverity(counts, severity, balance=False)
        model.fit(policies, policies["ClaimNb"], claims=claims)
        assert model.predict(policies, limit=5e6).sum() == pytest.approx(amounts.sum(), 0.1)
        assert low <= model.predict(policies, deductible=50_000, limit=1e6).sum() / empirical < high

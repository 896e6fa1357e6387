import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cgbm_lgb as cg
from cgbm_lgb import distributions as d
from cgbm_lgb.pricing import drivers, recalibrate


def test_the_principles_match_scipy():
    claim, law = d.Gamma().distribution(mean=6, dispersion=0.5), stats.gamma(2, scale=3)
    expected = {
        ("expected_value", 0.2): 1.2 * law.mean(),
        ("variance", 0.2): law.mean() + 0.2 * law.var(),
        ("standard_deviation", 0.2): law.mean() + 0.2 * law.std(),
        ("quantile", 0.9): law.ppf(0.9),
        ("tvar", 0.9): law.expect(lb=law.ppf(0.9), conditional=True),
    }
    for arguments, premium in expected.items():
        assert_allclose(claim.premium(*arguments), premium)


def test_an_infinite_variance_loads_infinitely_or_not_at_all():
    claim = d.GeneralizedPareto().distribution(scale=1, shape=0.75)
    assert claim.premium("variance", [[0], [0.1]]).tolist() == [[4], [np.inf]]


@pytest.mark.parametrize(
    ("principle", "loading", "message"),
    [
        ("varience", 0.1, "Did you mean 'variance'"),
        ("variance", -1, "0 or more"),
        ("tvar", 99, "99"),
    ],
)
def test_bad_principles_are_refused(principle, loading, message):
    with pytest.raises(ValueError, match=message):
        d.Poisson().distribution(mean=1).premium(principle, loading)


class TestDrivers:
    def test_two_features_get_their_exact_shapley_values(self, quick, X, y):
        model = quick(features=["BonusMalus", "Region"]).fit(X, y)
        row = X.nlargest(1, "BonusMalus").assign(Region="Capital")
        other = X.nsmallest(1, "BonusMalus").assign(Region="West")

        def variance(**values):
            return model.predict_dist(row.assign(**values)).var()[0]

        low = other["BonusMalus"].iloc[0]
        base = variance(BonusMalus=low, Region="West")
        region = (variance() - variance(Region="West") + variance(BonusMalus=low) - base) / 2
        found = drivers(model, row, background=other).iloc[0]
        assert_allclose(found, [variance() - base - region, region, base])

    def test_rows_add_up_to_a_loaded_premium(self, priced, X):
        def loaded(distribution):
            return distribution.premium("standard_deviation", 0.1)

        table = drivers(priced, X[:200], loaded, n_draws=4, limit=3000)
        assert_allclose(table.sum(axis=1), loaded(priced.predict_dist(X[:200], limit=3000)))
        assert table.drop(columns="base").abs().mean().idxmax() in ("BonusMalus", "DrivAge")

    def test_a_feature_of_the_spread_drives_the_variance_and_not_the_mean(self, quick):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((2000, 2))
        own = {"mean": {"features": [0]}, "sigma": {"features": [1]}}
        model = quick("normal", exposure=None, per_parameter=own)
        model.fit(X, rng.normal(X[:, 0], np.exp(X[:, 1] / 2)))
        for of, silent in (("variance", 0), ("mean", 1)):
            sizes = drivers(model, X[:50], of, n_draws=2).abs().mean()
            assert sizes[silent] == 0 < sizes[1 - silent]

    def test_a_pipeline_is_explained_by_the_features_that_reach_its_model(self, quick, X, y):
        def derive(table):
            return table.drop(columns="DrivAge").assign(Young=table["DrivAge"] < 25)

        pipeline = make_pipeline(FunctionTransformer(derive), quick()).fit(X, y)
        table = drivers(pipeline, X[:20], "mean", background=X[20:21], n_draws=2)
        assert "Young" in table
        assert_allclose(table.sum(axis=1), pipeline.predict(X[:20]))
        others = X.iloc[[20] * 20].assign(Exposure=X["Exposure"][:20].to_numpy())
        assert_allclose(table["base"], pipeline.predict(others))

    def test_bad_arguments_are_refused(self, priced, X):
        with pytest.raises(TypeError, match="not a str"):
            drivers("model.cgbm", X)
        with pytest.raises(ValueError, match="background="):
            drivers(priced, X[:1])
        with pytest.raises(ValueError, match="one number for each row"):
            drivers(priced, X[:3], lambda distribution: distribution.mean().sum())
        with pytest.raises(ValueError, match="not finite"):
            drivers(priced, X[:3], lambda distribution: distribution.ppf(1))


class TestRecalibration:
    def test_only_the_intercepts_move(self, fitted, X, y, tmp_path):
        before = fitted.predict(X)
        fresh = d.Poisson().distribution(mean=1.5 * before).sample(1, 0)[0]
        moved = recalibrate(fitted, X, fresh)
        assert_allclose(moved.predict(X), before * fresh.sum() / before.sum())
        assert moved.intercepts_["size"] > fitted.intercepts_["size"] + 1
        assert_allclose(fitted.predict(X), before, 0)
        moved.save(tmp_path / "model")
        assert cg.load(tmp_path / "model").intercepts_ == moved.intercepts_

    def test_other_families_go_to_their_maximum_likelihood(self, quick, X, y, claims):
        rows = X.loc[claims.index]
        model = quick("lognormal", exposure=None, per_parameter={"sigma": {"fixed": 0.9}})
        before = model.fit(rows, claims).predict_params(rows)
        after = recalibrate(model, rows, 3 * claims).predict_params(rows)
        assert_allclose(after / before, np.tile([3, 1], (len(rows), 1)), 1e-5)

    def test_a_product_balances_on_the_fresh_rows(self, priced, X, Y):
        rows, fresh = X[:3000], Y[:3000] * [1, 1.3]
        moved = recalibrate(priced, rows, fresh)
        assert moved.predict(rows).sum() == pytest.approx(fresh["ClaimTotal"].sum())
        assert moved.frequency_.predict(rows).sum() == pytest.approx(fresh["ClaimNb"].sum())
        assert np.ptp(moved.predict(X) / priced.predict(X)) < 1e-12
        assert moved.n_features_in_ == priced.n_features_in_

    def test_rows_without_a_claim_are_refused(self, fitted, priced, X, Y):
        with pytest.raises(ValueError, match="at least one claim"):
            recalibrate(fitted, X, 0 * Y["ClaimNb"])
        with pytest.raises(ValueError, match="no claim"):
            recalibrate(priced, X, 0 * Y)

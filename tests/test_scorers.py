import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from cgbm_lgb import distributions, scorers
from cgbm_lgb.diagnostics._evaluation.observed import AsObserved

ALL = {name: getattr(scorers, name) for name in scorers.__all__}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    n = 400
    return pd.DataFrame(
        {"x": rng.normal(size=n), "Exposure": rng.integers(1, 4, n), "w": rng.uniform(0.2, 3, n)}
    )


@pytest.mark.parametrize(
    ("family", "truth", "power"),
    [
        ("normal", {"mean": 1, "sigma": 2}, 0),
        ("negative_binomial", {"mean": 1, "size": 2}, 1),
        ("gamma", {"mean": 9, "dispersion": 2}, 2),
        ("inverse_gaussian", {"mean": 2, "dispersion": 1}, 2),
        (distributions.Tweedie(1.3), {"mean": 1, "dispersion": 3}, 1.3),
        ("zero_adjusted_gamma", {"claim_rate": 0.3, "severity": 5, "dispersion": 1}, 1.5),
    ],
)
def test_the_deviance_is_that_of_rates_weighted_by_exposure(quick, table, family, truth, power):
    exposure = table["Exposure"]
    y = distributions.get_family(family).distribution(exposure=exposure, **truth).sample(1, 0)[0]
    model = quick(family, weight="w").fit(table, y)
    expected = metrics.mean_tweedie_deviance(
        y / exposure,
        model.predict(table) / exposure,
        sample_weight=exposure * table["w"],
        power=power,
    )
    assert_allclose(scorers.neg_deviance(model, table, y), -expected)
    assert_allclose(scorers.log_likelihood(model, table, y), model.score(table, y))


def test_the_binomial_deviance_is_twice_the_log_loss(quick, table):
    y = table["w"] + table["x"] > 2
    model = quick("binomial", exposure=None).fit(table, y)
    expected = 2 * metrics.log_loss(y, model.predict(table))
    assert_allclose(scorers.neg_deviance(model, table, y), -expected)


def test_frequencies_with_weights_score_as_counts_with_exposure(quick, X, y):
    counts = quick("poisson").fit(X, y)
    exposure, features = X["Exposure"], X.drop(columns="Exposure")
    rates = quick("poisson", exposure=None).fit(features, y / exposure, exposure)
    given = features, y / exposure, exposure
    assert_allclose(scorers.neg_deviance(rates, *given), scorers.neg_deviance(counts, X, y), 1e-5)
    assert_allclose(scorers.log_likelihood(rates, *given), rates.score(*given))


@pytest.mark.parametrize("bounds", [(2.0, np.inf), (-np.inf, 5.0), (1.0, 9.0), (30.0, 31.0)])
@pytest.mark.parametrize(
    ("family", "values", "law"),
    [
        ("gamma", {"mean": 4, "dispersion": 5}, stats.gamma(0.2, scale=20)),
        ("lognormal", {"median": 3, "sigma": 1.5}, stats.lognorm(1.5, scale=3)),
        ("normal", {"mean": 4, "sigma": 5}, stats.norm(4, 5)),
        ("inverse_gaussian", {"mean": 4, "dispersion": 0.5}, stats.invgauss(2, scale=2)),
        ("generalized_pareto", {"scale": 2, "shape": 0.3}, stats.genpareto(0.3, scale=2)),
    ],
)
def test_the_loss_as_observed_against_quadrature(family, values, law, bounds):
    low, high = max(bounds[0], law.support()[0]), bounds[1]
    y = np.clip(3.0, low + 0.5, high)

    def area(function, start, stop):
        return integrate.quad(lambda x: function(x, law.sf(x) / law.sf(low)), start, stop)[0]

    crps = area(lambda x, s: (1 - s) ** 2, low, y) + area(lambda x, s: s**2, y, high)
    shift = area(lambda x, s: s, y, high) - area(lambda x, s: 1 - s, low, y)
    square = area(lambda x, s: 2 * (x - y) * s, y, high)
    square += area(lambda x, s: 2 * (y - x) * (1 - s), low, y)
    losses = distributions.get_family(family).distribution(**values)
    seen = AsObserved(losses, *np.array(bounds)[:, None])
    found = seen.crps(np.array([y])), seen.mean(), seen.var()
    assert_allclose(np.ravel(found), [crps, y + shift, square - shift**2], rtol=1e-5)


def test_scores_under_a_deductible_and_a_limit(quick, table):
    y = 2 + np.random.default_rng(1).exponential(3, len(table))
    fixed = {"mean": {"fixed": 3.0}, "dispersion": {"fixed": 1.0}}
    model = quick("gamma", exposure=None, truncation=2.0, censoring=8.0, per_parameter=fixed)
    model.fit(table, y)
    # An exponential loss forgets its deductible.
    paid = np.minimum(y, 8) - 2
    crps = paid - 6 * (1 - np.exp(-paid / 3)) + 1.5 * (1 - np.exp(-4))
    mean = np.full(len(y), 2 + 3 * (1 - np.exp(-2)))
    expected = {
        "log_likelihood": np.mean(-paid / 3 - np.log(3) * (y < 8)),
        "neg_crps": -crps.mean(),
        "neg_deviance": -metrics.mean_gamma_deviance(paid + 2, mean),
    }
    assert {name: ALL[name](model, table, y) for name in ALL} == pytest.approx(expected)


def test_two_responses_add_up(quick, table):
    y = np.random.default_rng(1).normal(size=(len(table), 2))
    model = quick("bivariate_normal", exposure=None).fit(table, y)
    expected = 2 * metrics.mean_squared_error(y, model.predict(table))
    assert_allclose(scorers.neg_deviance(model, table, y), -expected)
    assert_allclose(
        scorers.neg_crps(model, table, y), -2 * model.predict_dist(table).crps(y).mean()
    )


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_scores_with_its_sample_weight(quick, table, routing):
    if not routing and sklearn.__version__.startswith("1.6."):
        pytest.skip("scikit-learn hands a search's weights to its scorers from 1.7 on")
    X, weight = table[["x", "Exposure"]], table["w"]
    y = np.random.default_rng(2).poisson(X["Exposure"])
    by_column = [
        cross_val_score(quick(weight="w"), table, y, scoring=scorer, cv=KFold(2)).mean()
        for scorer in ALL.values()
    ]
    with sklearn.config_context(enable_metadata_routing=routing):
        model = quick().set_fit_request(sample_weight=True) if routing else quick()
        scoring = pickle.loads(pickle.dumps(ALL))
        search = GridSearchCV(model, {"max_depth": [3]}, scoring=scoring, cv=KFold(2), refit=False)
        results = search.fit(X, y, sample_weight=weight).cv_results_
    assert_allclose([results[f"mean_test_{name}"][0] for name in ALL], by_column)


def test_a_pipeline_and_rows_without_exposure(quick, X, y):
    X.loc[y.index[y == 0][:9], "Exposure"] = 0
    prepare = FunctionTransformer(lambda X: X.assign(Density=np.log(X["Density"])))
    pipeline = make_pipeline(prepare, quick()).fit(X, y)
    kept = X["Exposure"] > 0
    for scorer in ALL.values():
        assert scorer(pipeline, X, y) == scorer(pipeline[-1], prepare.transform(X)[kept], y[kept])


def test_another_kind_of_model_is_refused(X, y):
    with pytest.raises(TypeError, match="not a Ridge"):
        scorers.neg_crps(Ridge(), X, y)

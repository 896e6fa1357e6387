"""The variants of the step and of the cycle, each against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import cgbm_lgb as cg

ONE_STEP = {"n_estimators": 1, "early_stopping_rounds": None, "balance": False, "lambda_l2": 0}
ONE_STEP |= {"learning_rate": 0.5, "max_delta_step": 0}


@pytest.fixture
def groups():
    """Two groups of amounts, which one split tells apart."""
    group = np.repeat([0, 1], [300, 200])
    return group[:, None], np.random.default_rng(0).gamma(3 - group, 1 + 2 * group)


def first_steps(model, X):
    start = model.predict_params(X[[0, -1]], n_trees=dict.fromkeys(model.n_trees_, 0))
    return start.iloc[0], np.log(model.predict_params(X[[0, -1]]) / start) / 0.5


@pytest.mark.parametrize(
    ("update", "leaf"),
    [
        ("fisher", lambda ratio, shape: ratio - 1),
        ("newton", lambda ratio, shape: 1 - 1 / ratio),
        ("gradient", lambda ratio, shape: shape * (ratio - 1)),
        ("line_search", lambda ratio, shape: np.log(ratio)),
    ],
)
def test_the_leaves_of_a_gamma_mean(groups, update, leaf):
    X, y = groups
    start, steps = first_steps(cg.CGBMRegressor("gamma", update=update, **ONE_STEP).fit(X, y), X)
    ratio = np.array([y[:300].mean(), y[300:].mean()]) / y.mean()
    assert_allclose(steps["mean"], leaf(ratio, 1 / start["dispersion"]), rtol=1e-6)


def test_a_line_search_minimises_the_loss_of_the_second_parameter(groups):
    X, y = groups
    model = cg.CGBMRegressor("gamma", update="line_search", **ONE_STEP).fit(X, y)
    start, steps = first_steps(model, X)

    def loss(step, rows):
        dispersion = start["dispersion"] * np.exp(step)
        return -stats.gamma.logpdf(
            y[rows], 1 / dispersion, 0, model.predict(X[rows]) * dispersion
        ).sum()

    best = [
        optimize.minimize_scalar(loss, args=(rows,)).x for rows in (slice(300), slice(300, None))
    ]
    assert_allclose(steps["dispersion"], best, atol=1e-6)


def test_a_line_search_finds_medians_for_the_laplace(groups):
    X, y = groups[0][1:-1], 1000 * groups[1][1:-1]
    model = cg.CGBMRegressor("laplace", update="line_search", **ONE_STEP | {"learning_rate": 1})
    assert_allclose(model.fit(X, y).predict(X[[0, -1]]), [np.median(y[:299]), np.median(y[299:])])


def test_lambda_l2_shrinks_a_line_search_as_it_does_a_newton_step(groups):
    X, y = groups
    model = cg.CGBMRegressor("gamma", update="line_search", **ONE_STEP | {"lambda_l2": 100})
    whole = np.log(np.array([y[:300].mean(), y[300:].mean()]) / y.mean())
    assert_allclose(first_steps(model.fit(X, y), X)[1]["mean"], whole * [3 / 4, 2 / 3])


def test_a_line_search_is_capped_in_a_leaf_without_a_claim():
    X, y = np.repeat([[0], [1]], 100, axis=0), np.r_[[0] * 100, [0, 4] * 50]
    model = cg.CGBMRegressor("poisson", update="line_search", **ONE_STEP | {"max_delta_step": None})
    assert_allclose(first_steps(model.fit(X, y), X)[1]["mean"], [-5, np.log(2)])


@pytest.mark.parametrize("cycle", ["sequential", "simultaneous"])
def test_where_the_second_gradient_is_taken(groups, cycle):
    X, y = groups
    model = cg.CGBMRegressor("normal", cycle=cycle, **ONE_STEP).fit(X, y)
    mean = model.predict(X) if cycle == "sequential" else y.mean()
    squares = ((y - mean) / y.std()) ** 2
    expected = (np.array([squares[:300].mean(), squares[300:].mean()]) - 1) / 2
    assert_allclose(first_steps(model, X)[1]["sigma"], expected, rtol=1e-6)


def steps_in_mean_and_sigma():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=5000), rng.integers(6, size=5000)])
    truth = stats.norm(2.0 * (X[:, 0] > 0), np.where(X[:, 1] % 2, 0.7, 1.5))
    return X, truth.rvs(random_state=rng), truth


@pytest.mark.parametrize("stopping", ["individual", "shared"])
@pytest.mark.parametrize("cycle", ["sequential", "simultaneous"])
@pytest.mark.parametrize("update", ["fisher", "newton", "gradient", "line_search"])
def test_every_variant_learns_and_its_history_is_that_of_its_trees(update, cycle, stopping):
    X, y, truth = steps_in_mean_and_sigma()
    variant = {"update": update, "cycle": cycle, "stopping": stopping, "categorical_feature": [1]}
    model = cg.CGBMRegressor(max_depth=2, learning_rate=0.2, smooth=False, average=False, **variant)
    model.fit(X[:3000], y[:3000], X_val=X[3000:], y_val=y[3000:])
    assert model.score(X[3000:], y[3000:]) > truth.logpdf(y)[3000:].mean() - 0.02
    assert model.predict(X[:3000]).sum() == pytest.approx(y[:3000].sum())
    stages = (model.predict_dist(X[3000:], n_trees={"mean": k, "sigma": k}) for k in (0, 3))
    before, after = (stage.logpdf(y[3000:]).mean() for stage in stages)
    assert model.history_["validation"][:6].sum() == pytest.approx(before - after)
    if stopping == "shared":
        best = model.history_.groupby("round")["validation"].sum().cumsum().idxmin()
        assert model.n_trees_ == {"mean": best, "sigma": best}
        assert model.history_["round"].max() == best + 20


@pytest.mark.parametrize(
    "variant",
    [
        {"update": "newton", "cycle": "simultaneous"},
        {"update": "gradient", "stopping": "shared"},
        {"update": "line_search"},
    ],
    ids=str,
)
def test_the_variants_learn_from_smooth_terms_and_in_an_average_too(variant):
    X, y, truth = steps_in_mean_and_sigma()
    model = cg.CGBMRegressor(max_depth=2, learning_rate=0.4, categorical_feature=[1], **variant)
    model.set_params(early_stopping_rounds=5)
    model.fit(X[:3000], y[:3000], X_val=X[3000:], y_val=y[3000:])
    assert model.score(X[3000:], y[3000:]) > truth.logpdf(y)[3000:].mean() - 0.02
    assert model.predict(X[:3000]).sum() == pytest.approx(y[:3000].sum())


def test_newton_is_refused_where_the_hessian_is_zero(groups):
    model = cg.CGBMRegressor("laplace", update="newton", **ONE_STEP)
    with pytest.raises(ValueError, match="Hessian, which is 0 for 'location'"):
        model.fit(*groups)
    assert model.set_params(location__n_estimators=0).fit(*groups).n_trees_["scale"] == 1


def test_a_fixed_parameter_keeps_its_value(groups):
    X, y = groups
    model = cg.CGBMRegressor("gamma", per_parameter={"dispersion": {"fixed": 2.0}}).fit(X, y)
    assert model.n_trees_["dispersion"] == 0 < model.n_trees_["mean"]
    assert_allclose(model.predict_params(X)["dispersion"], 2.0)
    model = cg.CGBMRegressor("normal", per_parameter={"mean": {"fixed": 0}}, n_estimators=0)
    assert_allclose(model.fit(X, y).predict_params(X[:1]), [[0, np.sqrt(np.mean(y**2))]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"update": "linesearch"}, "update must be one of"),
        ({"cycle": "parallel"}, "cycle must be one of"),
        ({"stopping": "first"}, "stopping must be one of"),
        ({"fixed": 1}, "fixed is for one parameter"),
        ({"per_parameter": {"sigma": {"fixed": 0}}}, "'sigma' must be positive"),
        ({"update": "line_search", "monotone_constraints": [1]}, "cannot keep monotone"),
        (
            {"stopping": "shared", "per_parameter": {"mean": {"early_stopping_rounds": 3}}},
            "for all",
        ),
    ],
)
def test_bad_variants(groups, arguments, message):
    with pytest.raises(ValueError, match=message):
        cg.CGBMRegressor(**arguments).fit(*groups)

"""``train`` and ``cv``, against LightGBM's own and against the estimator."""

import inspect
import pickle
from copy import deepcopy

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import KFold

import cgbm_lgb as cg

N = 3000
QUIET = {"verbosity": -1, "force_row_wise": True}
OBJECTIVES = ["poisson", "gamma", "tweedie", "regression", "binary"]


def table(n=N, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "driver age": rng.integers(18, 90, n),
            "power": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "region": pd.Categorical(rng.choice(list("qwertyui"), n), list("zuiqwerty")),
            "code": rng.choice([0, 3, 7, 50, 11, 12], n),
            "rare": (rng.random(n) < 0.03) * rng.random(n),
        }
    )


def labels(objective, X, seed=0):
    rng = np.random.default_rng(seed)
    eta = 0.5 * (X["driver age"] < 30) + 0.3 * X["power"].fillna(1) + 0.4 * (X["code"] == 7)
    mean = np.exp(eta + 0.5 * X["region"].isin(["w", "y"]) - 0.5).to_numpy()
    return {
        "poisson": rng.poisson(mean),
        "gamma": rng.gamma(2, 500 * mean),
        "tweedie": rng.gamma(2 * rng.poisson(mean), 100),
        "regression": rng.normal(mean),
        "binary": rng.random(len(X)) < mean / (1 + mean),
    }[objective].astype(float)


X, NEW = table(), table(1000, 1)
WEIGHT, OFFSET = np.random.default_rng(2).uniform([0.1, -0.5], [3, 0.5], (N, 2)).T.copy()


def both(params, make, rounds=25, **arguments):
    """The same call to LightGBM and to us, each on Datasets of its own."""
    params = params | QUIET
    return [
        train(params, num_boost_round=rounds, **make(), **deepcopy(arguments))
        for train in (lgb.train, cg.train)
    ]


def with_validation(objective, **fields):
    def make():
        train = lgb.Dataset(X, labels(objective, X), **fields)
        valid = lgb.Dataset(NEW, labels(objective, NEW, 1), reference=train)
        return {"train_set": train, "valid_sets": [valid, train], "valid_names": ["new", "old"]}

    return make


@pytest.mark.parametrize("function", ["train", "cv"])
def test_the_signature_is_lightgbms(function):
    ours, theirs = (inspect.signature(getattr(own, function)).parameters for own in (cg, lgb))
    assert [(p.name, p.default) for p in ours.values()] == [
        (p.name, p.default) for p in theirs.values()
    ]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    "fields", [{}, {"weight": WEIGHT}, {"weight": WEIGHT * (OFFSET < 0.4), "init_score": OFFSET}]
)
def test_an_objective_gives_lightgbms_predictions(objective, fields):
    y = labels(objective, X)
    theirs, ours = both(
        {"objective": objective}, lambda: {"train_set": lgb.Dataset(X, y, **fields)}
    )
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), rtol=1e-9)
    assert_allclose(ours.predict(NEW, raw_score=True), theirs.predict(NEW, raw_score=True))
    assert_allclose(ours.predict(NEW, num_iteration=7), theirs.predict(NEW, num_iteration=7))
    assert_array_equal(ours.feature_importance(), theirs.feature_importance())
    assert_allclose(ours.feature_importance("gain"), theirs.feature_importance("gain"), rtol=1e-5)
    assert ours.best_iteration == theirs.best_iteration == 0


@pytest.mark.parametrize(
    "params",
    [
        {"app": "poisson", "eta": 0.3, "poisson_max_delta_step": 0.1, "reg_alpha": 2, "n_iter": 9},
        {"objective": "poisson", "subsample": 0.7, "subsample_freq": 2, "colsample_bynode": 0.6},
        {"objective": "poisson", "feature_fraction": 0.5, "seed": 5, "min_data_in_leaf": 200},
        {"objective": "poisson", "data_sample_strategy": "goss", "learning_rate": 0.2},
        {"objective": "poisson", "monotone_constraints": [-1, 1, 0, 0, 0], "max_bin": 15},
        {"objective": "tweedie", "tweedie_variance_power": 1.2, "boost_from_average": False},
        {"objective": "l2", "max_depth": 4, "zero_as_missing": True, "enable_bundle": True},
        {},
    ],
)
def test_settings_mean_what_they_do_in_lightgbm(params):
    y = labels("poisson", X)
    theirs, ours = both(params, lambda: {"train_set": lgb.Dataset(X, y, weight=WEIGHT)})
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), rtol=1e-9)


def numbers(frame):
    return frame.assign(region=frame["region"].cat.codes).to_numpy()


@pytest.mark.parametrize("freed", [False, True])
@pytest.mark.parametrize(
    ("form", "fields"),
    [
        (lambda frame: frame, {}),
        (lambda frame: frame, {"categorical_feature": ["region", "code"]}),
        (numbers, {"categorical_feature": [2, 3], "params": {"max_bin": 20}}),
        (numbers, {"feature_name": list("abcde"), "categorical_feature": ["c"]}),
        (lambda frame: numbers(frame)[:, :2], {"feature_name": ["a b", "c"]}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*matched by position", "ignore:Overriding the parameters")
def test_any_dataset_serves_even_after_lightgbm_has_freed_it(form, fields, freed):
    if freed and fields.get("categorical_feature") == ["region", "code"]:
        form = numbers  # With a frame, nothing tells which of the two had the categories.
        fields = {"categorical_feature": [2, 3]}
    params, y = {"objective": "gamma", **QUIET}, labels("gamma", X)
    dataset = lgb.Dataset(form(X), y, init_score=OFFSET + 6, **fields)
    valid = lgb.Dataset(form(NEW), labels("gamma", NEW), init_score=np.full(1000, 6.0))
    calls = [lgb.train, cg.train][:: 1 if freed else -1]
    first, second = (train(params, dataset, 20, valid_sets=[valid]) for train in calls)
    assert_allclose(first.predict(form(NEW)), second.predict(form(NEW)), rtol=1e-9)
    assert first.best_score["valid_0"]["gamma"] == pytest.approx(
        second.best_score["valid_0"]["gamma"]
    )
    assert_array_equal(dataset.get_init_score(), OFFSET + 6)


def test_category_columns_that_a_dataset_does_not_declare_are_numbers():
    y = labels("poisson", X)
    theirs, ours = both(
        {"objective": "poisson"},
        lambda: {"train_set": lgb.Dataset(X, y, categorical_feature=["code"])},
    )
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), rtol=1e-9)


@pytest.mark.parametrize("freed", [False, True])
def test_frames_are_read_by_name_and_by_our_rule_for_missing_values(freed):
    dataset = lgb.Dataset(X, labels("poisson", X), params=QUIET)
    model = cg.train({"objective": "poisson"}, dataset.construct() if freed else dataset, 20)
    assert_array_equal(model.predict(NEW.iloc[:, ::-1].astype({"region": str})), model.predict(NEW))
    with pytest.warns(UserWarning, match="had no missing value"):
        missing = model.predict(NEW.assign(**{"driver age": np.nan}))
    assert missing.mean() < 0.8 * model.predict(NEW.assign(**{"driver age": 0})).mean()


@pytest.mark.parametrize("objective", ["poisson", "binary"])
def test_callbacks_and_metrics_see_what_they_see_in_lightgbm(objective, capsys):
    def feval(predictions, dataset):
        return "bias", abs(np.mean(predictions - dataset.get_label())), False

    records, printed, models = [], [], []
    for train in (lgb.train, cg.train):
        records.append({})
        callbacks = [
            lgb.early_stopping(4, first_metric_only=True),
            lgb.log_evaluation(2),
            lgb.record_evaluation(records[-1]),
            lgb.reset_parameter(learning_rate=lambda k: 0.3 * 0.95**k),
        ]
        params = {"objective": objective, "metric": ["l2", "auc"], **QUIET}
        sets = with_validation(objective)()
        models.append(train(params, **sets, feval=feval, callbacks=callbacks))
        printed.append(capsys.readouterr().out)
    theirs, ours = models
    assert 1 < ours.best_iteration == theirs.best_iteration == ours.n_trees_["mean"] < 50
    assert printed[0] == printed[1] != ""
    for name in ("old", "new"):
        assert_allclose(pd.DataFrame(records[1][name]), pd.DataFrame(records[0][name]), atol=1e-12)
        assert ours.best_score[name] == pytest.approx(dict(theirs.best_score[name]), abs=1e-12)
    assert_allclose(ours.predict(NEW, num_iteration=ours.best_iteration), theirs.predict(NEW))


def test_the_dispersion_is_that_of_the_rounds_that_were_kept():
    params = {"objective": "regression", "early_stopping_round": 30, "learning_rate": 0.5}
    theirs, ours = both(params, with_validation("regression"), 100)
    residuals = labels("regression", X) - theirs.predict(X)
    assert_allclose(ours.predict_params(NEW)["sigma"], np.sqrt(np.mean(residuals**2)), rtol=1e-6)


def test_going_on_from_a_model_counts_rounds_as_lightgbm_does():
    start = lgb.train({"objective": "gamma", **QUIET}, lgb.Dataset(X, labels("gamma", X)), 5)
    params = {"objective": "gamma", "early_stopping_rounds": 3}
    theirs, ours = both(params, with_validation("gamma", free_raw_data=False), init_model=start)
    assert ours.best_iteration == theirs.best_iteration > 5
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), rtol=1e-6)


def test_an_init_score_that_lightgbm_overwrote_is_not_taken_for_an_offset():
    params, y = {"objective": "gamma", **QUIET}, labels("gamma", X)
    dataset = lgb.Dataset(X, y, free_raw_data=False)
    start = lgb.train(params, dataset, 5)
    theirs = lgb.train(params, dataset, 5, init_model=start)
    ours = cg.train(params, dataset, 5, init_model=start)
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), rtol=1e-6)


@pytest.fixture(scope="module")
def averages():
    """Average amounts over 1 to 10 claims with a dispersion of 1, and those numbers."""
    rng = np.random.default_rng(3)
    claims = rng.integers(1, 11, N).astype(float)
    return rng.gamma(claims, 1000.0) / claims, claims


@pytest.mark.parametrize("loss", ["objective", "distribution"])
def test_the_dispersion_hinges_on_what_the_weights_are(averages, loss):
    def dispersion(weight_is):
        params = {loss: "gamma", "weight_is": weight_is, "num_leaves": 2}
        model = cg.train(params, lgb.Dataset(X, averages[0], weight=averages[1]), 3)
        return model.predict_params(X)["dispersion"].mean()

    assert dispersion("exposure") == pytest.approx(1.0, rel=0.08)
    assert dispersion("sample_weight") == pytest.approx(0.18, rel=0.15)
    with pytest.raises(ValueError, match=r'"weight_is".*"exposure".*"sample_weight"'):
        dispersion(None)


def test_without_weight_is_only_results_that_need_the_dispersion_fail(averages, tmp_path):
    dataset = lgb.Dataset(X, averages[0], weight=averages[1])
    cg.train({"objective": "gamma"}, dataset, 3).save(tmp_path / "model")
    model = cg.load(tmp_path / "model")
    assert_allclose(model.to_lightgbm().predict(model.lightgbm_frame(X)), model.predict(X))
    assert_allclose(np.exp(model.contributions(X).sum(axis=1)), model.predict(X))
    assert model.partial_dependence(X, "power").between(500, 2000).all()
    assert "unknown" in model._repr_html_()
    for call in (
        model.predict_dist,
        model.predict_params,
        lambda X: model.score(X, averages[0]),
        lambda X: model.to_lightgbm("dispersion"),
        lambda X: model.ice(X, "power", "variance"),
    ):
        with pytest.raises(ValueError, match="weight_is"):
            call(X)


def test_score_reads_weights_as_the_dataset_did(averages):
    average, claims = averages
    params = {"objective": "gamma", "weight_is": "exposure"}
    model = cg.train(params, lgb.Dataset(X, average, weight=claims), 3)
    mean, dispersion = model.predict_params(X).to_numpy().T
    law = stats.gamma(claims / dispersion, scale=mean * dispersion)
    assert model.score(X, average, claims) == pytest.approx(law.logpdf(average * claims).mean())


def frequencies(X, y, **fields):
    features = X.drop(columns="Exposure")
    return lgb.Dataset(features, y / X["Exposure"], weight=X["Exposure"], **fields)


COUNTS = {"distribution": "negative_binomial", "weight_is": "exposure"}


def test_a_distribution_gives_the_estimators_model(X, y):
    X.loc[y.eq(0).idxmax(), "Exposure"] = 0.0
    own = {"size": {"max_depth": 1, "features": ["VehAge", "Region"]}}
    settings = {"per_parameter": own, "subsample": 0.8, "bagging_freq": 1}
    with pytest.warns(UserWarning, match="poisson_max_delta_step=0.1 .* no effect"):
        ours = cg.train(COUNTS | settings | {"poisson_max_delta_step": 0.1}, frequencies(X, y), 15)
    estimator = cg.CGBMRegressor(
        "negative_binomial", exposure="Exposure", n_estimators=15, early_stopping_rounds=None
    )
    estimator.set_params(**settings).fit(X, y)
    assert_allclose(ours.predict_params(X), estimator.predict_params(X), rtol=1e-12)
    assert_allclose(ours.predict(X) * X["Exposure"], estimator.predict(X))


@pytest.mark.parametrize("freed", [False, True])
def test_early_stopping_stops_each_parameter_alone(X, y, freed):
    X = X.drop(columns="Area")
    learn, valid = frequencies(X[:4000], y[:4000]), frequencies(X[4000:], y[4000:])
    if freed:
        lgb.train({"objective": "poisson", **QUIET}, learn, 1, valid_sets=[valid])
    record = {}
    callbacks = [lgb.early_stopping(10), lgb.record_evaluation(record)]
    params = COUNTS | {"metric": "l2", "balance": False}
    ours = cg.train(params, learn, 500, valid_sets=[learn, valid], callbacks=callbacks)
    estimator = cg.CGBMRegressor(
        "negative_binomial", exposure="Exposure", early_stopping_rounds=10, balance=False
    ).fit(X[:4000], y[:4000], X_val=X[4000:], y_val=y[4000:])
    assert ours.n_trees_ == estimator.n_trees_
    assert ours.best_iteration == max(ours.n_trees_.values()) > min(ours.n_trees_.values())
    assert_allclose(ours.predict_params(X), estimator.predict_params(X), rtol=1e-5)

    new, exposure = X[4000:], X["Exposure"][4000:]
    early = ours.predict_params(new, n_trees={"mean": 1, "size": 0})["mean"]
    error = np.average((y[4000:] / exposure - early) ** 2, weights=exposure)
    assert record["valid_1"]["l2"][0] == pytest.approx(error, rel=1e-6)
    final = -estimator.predict_dist(new, n_trees={}).logpdf(y[4000:]).mean()
    assert ours.best_score["valid_1"]["nll"] == pytest.approx(final, rel=1e-6)


def test_a_callback_can_stop_a_distribution_at_an_earlier_round(X, y):
    def stop(env):
        if env.iteration == 9:
            raise lgb.EarlyStopException(3, env.evaluation_result_list)

    stopped = cg.train(COUNTS, frequencies(X, y), 50, callbacks=[stop])
    assert stopped.best_iteration == 4
    assert_allclose(
        stopped.predict_params(X),
        cg.train(COUNTS, frequencies(X, y), 4).predict_params(X),
        rtol=1e-5,
    )


def test_feval_gets_the_rows_in_the_datasets_order(X, y, monkeypatch):
    monkeypatch.setattr("cgbm_lgb.locality._LEAST_ROWS", 1000)
    seen = {}

    def feval(predictions, dataset):
        seen.update(mean=predictions.copy(), label=dataset.get_label(), weight=dataset.get_weight())
        return "total", predictions.sum(), False

    dataset = frequencies(X, y)
    model = cg.train(COUNTS | {"balance": False}, dataset, 3, valid_sets=[dataset], feval=feval)
    assert_allclose(seen["mean"], model.predict(X))
    assert_allclose(seen["label"] * seen["weight"], y, rtol=1e-6)


def test_init_score_is_an_offset_that_predictions_leave_out(X, y):
    features = X.drop(columns="Exposure")
    dataset = lgb.Dataset(features, y, init_score=np.log(X["Exposure"]))
    by_offset = cg.train({"distribution": "poisson"}, dataset, 10)
    by_weight = cg.train({"distribution": "poisson"}, frequencies(X, y), 10)
    assert_allclose(by_offset.predict(X), by_weight.predict(X), rtol=1e-5)
    assert by_offset.predict(X) @ X["Exposure"] == pytest.approx(y.sum())


@pytest.mark.parametrize("objective", ["gamma", "binary"])
@pytest.mark.parametrize("how", [{}, {"folds": KFold(4), "eval_train_metric": True}])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_cv_gives_lightgbms_results(objective, how):
    params, y = {"objective": objective, **QUIET}, labels(objective, X)
    theirs, ours = (
        cv(
            params,
            lgb.Dataset(X, y, weight=WEIGHT),
            nfold=3,
            stratified=objective == "binary",
            seed=4,
            callbacks=[lgb.early_stopping(3, verbose=False)],
            return_cvbooster=True,
            **how,
        )
        for cv in (lgb.cv, cg.cv)
    )
    folds = theirs.pop("cvbooster"), ours.pop("cvbooster")
    assert list(ours) == list(theirs)
    assert_allclose(pd.DataFrame(ours), pd.DataFrame(theirs), rtol=1e-6)
    assert folds[0].best_iteration == folds[1].best_iteration > 1
    assert_allclose(folds[1].predict(NEW), folds[0].predict(NEW), rtol=1e-9)


def test_cv_of_a_distribution_ends_at_the_estimators_stopping_times(X, y):
    folds = KFold(3)
    results = cg.cv(COUNTS | {"early_stopping": 5}, frequencies(X, y), 500, folds=folds)
    estimator = cg.CGBMRegressor(
        "negative_binomial", exposure="Exposure", early_stopping_rounds=5, cv=folds
    ).fit(X, y)
    last = pd.DataFrame(results).iloc[-1]
    assert {name: last[f"rounds {name}"] for name in ("mean", "size")} == estimator.n_trees_
    assert last["valid nll-mean"] < results["valid nll-mean"][0]
    assert len(cg.cv(COUNTS, frequencies(X, y), 4, metrics="poisson")["valid poisson-stdv"]) == 4


@pytest.mark.parametrize("params", [COUNTS, {"objective": "tweedie", "weight_is": "exposure"}])
def test_the_result_saves_pickles_and_clones(X, y, params, tmp_path):
    learn, valid = frequencies(X[:4000], y[:4000]), frequencies(X[4000:], y[4000:])
    stops = {"early_stopping_round": 5, "verbose": -1, "balance": None, "max_depth": 2}
    model = cg.train(params | stops, learn, valid_sets=valid)
    model.save(tmp_path / "model")
    refitted = clone(model).fit(learn.data, learn.label, learn.weight)
    for other in (cg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (other.best_iteration, other.best_score) == (model.best_iteration, model.best_score)
        assert_array_equal(other.predict_params(X), model.predict_params(X))
    assert refitted.n_trees_ == model.n_trees_
    assert_allclose(refitted.predict(X), model.predict(X), rtol=0.02)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"objective": "poison"}, "Did you mean 'poisson'"),
        ({"objective": lambda *_: None}, "has no distribution"),
        ({"objective": "poisson", "distribution": "poisson"}, "not both"),
        ({"objective": "poisson", "loss": "gamma"}, "disagree"),
        ({"objective": "poisson", "balance": True}, "'balance' cannot apply"),
        ({"objective": "poisson", "num_leafs": 3}, "Did you mean 'num_lea"),
        ({"objective": "poisson", "boosting": "dart"}, "reweight earlier trees"),
        ({"objective": "gamma"}, "tweedie"),
        ({"objective": "binary"}, "not 0 or 1"),
        ({"objective": "poisson", "weight_is": "offset"}, "'exposure', 'sample_weight'"),
        ({"objective": "poisson", "early_stopping_round": 3}, "at least one dataset"),
        ({"distribution": "poisson", "early_stopping_round": 3}, "needs valid_sets"),
        ({"distribution": "poisson", "cv": 3}, "is for CGBMRegressor"),
        ({"distribution": "lognormal", "weight_is": "exposure"}, "takes no exposure"),
    ],
)
def test_bad_params(params, message):
    with pytest.raises(ValueError, match=message):
        cg.train(params, lgb.Dataset(X, labels("poisson", X)))


@pytest.mark.parametrize("params", [{"max_bin": 7}, {"features": ["power"]}, {"exposure": "rare"}])
def test_what_needs_the_freed_table_says_so(params):
    dataset = lgb.Dataset(X, labels("poisson", X), params=QUIET).construct()
    with pytest.raises(ValueError, match="free_raw_data=False"):
        cg.train({"distribution": "poisson"} | params, dataset)


def test_constant_features_give_the_average():
    y = labels("gamma", X)
    model = cg.train({"objective": "gamma"}, lgb.Dataset(np.ones((N, 1)), y))
    assert model.n_trees_ == {"mean": 0, "dispersion": 0}
    assert_allclose(model.predict(np.ones((1, 1))), y.mean())

"""A shared monotone constraint holds for the prediction, whatever the family."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cgbm_lgb as cg
from cgbm_lgb._fit import monotone
from cgbm_lgb.distributions import FAMILIES, LOG, POSITIVE, Family, Spliced

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.random(800), "b": RNG.random(800)})
A = X["a"].to_numpy()
GRID = pd.DataFrame({"a": np.tile(np.linspace(0, 1, 20), 5), "b": np.repeat(RNG.random(5), 20)})
# In each, a parameter other than the first pulls the mean down along a.
FALLING = {
    "weibull": RNG.weibull(0.4 + A),
    "lognormal": RNG.lognormal(0, 1.5 - A),
    "burr": RNG.pareto(2 + 6 * A),
    "inflated_beta": RNG.beta(2, 3, 800) * (RNG.random(800) > 0.1 + 0.6 * A),
}


class OwnWeibull(Family):
    links = {"size": LOG, "form": LOG}
    support = POSITIVE

    def logpdf(self, y, size, form):
        return np.log(form / y) + form * np.log(y / size) - (y / size) ** form

    def scipy(self, size, form):
        return stats.weibull_min(form, scale=size)


def fit(family, y, **settings):
    quick = {"n_estimators": 15, "early_stopping_rounds": None, "learning_rate": 0.3}
    return cg.CGBMRegressor(family, **quick, **settings).fit(X, y)


def steps(model):
    return np.diff(model.predict(GRID).reshape(5, 20), axis=1)


@pytest.mark.parametrize("name", [*FALLING, "own"])
def test_a_shared_constraint_holds_for_the_prediction(name):
    family, y = (OwnWeibull(), FALLING["weibull"]) if name == "own" else (name, FALLING[name])
    assert steps(fit(family, y, monotone_constraints={"a": 1})).min() > -1e-12
    assert steps(fit(family, y, monotone_constraints=[-1, 0])).max() < 1e-12


@pytest.mark.parametrize(
    "family",
    [kind() for name, kind in FAMILIES.items() if name not in ("spliced", "tweedie")]
    + [Spliced("lognormal", 2.0), Spliced("gamma", 2.0)],
    ids=repr,
)
def test_what_a_family_says_agrees_with_its_mean(family):
    probed = Family.mean_directions(family)
    assert all(said in (probed[name], None) for name, said in family.mean_directions().items())
    assert probed[family.parameters[0]] == 1


def test_each_parameter_gets_its_sign_and_the_fit_records_it():
    model = fit("burr", FALLING["burr"], monotone_constraints={"a": 1})
    assert model.fit_summary_["monotone_constraints"] == {
        "prediction": {"a": 1},
        "parameters": {"scale": {"a": 1}, "shape": {}, "tail": {"a": -1}},
        "kept_out": {"shape": ["a"]},
    }


def test_a_parameter_that_leaves_the_mean_alone_stays_free():
    y = np.random.default_rng(1).normal(A, 2 - 1.8 * A)
    model = fit("normal", y, monotone_constraints={"a": 1}, monotone_penalty=0.5)
    sigma = model.predict_dist(GRID).std().reshape(5, 20)
    assert (sigma[:, -1] < sigma[:, 0] / 2).all()


def test_a_parameters_own_constraints_add_to_the_shared_ones():
    own = {"mean": {"monotone_constraints": {"b": 1}}}
    model = fit("normal", X["b"] - A, monotone_constraints={"a": 1}, per_parameter=own)
    assert steps(model).min() >= 0


def test_a_constraint_on_one_parameter_says_if_the_prediction_escapes_it():
    own = {"median": {"monotone_constraints": {"a": 1}}}
    with pytest.warns(UserWarning, match="'a' does not carry over to predict.*'median', 'sigma'"):
        fit("lognormal", FALLING["lognormal"], per_parameter=own)
    model = fit(
        "lognormal", FALLING["lognormal"], per_parameter=own | {"sigma": {"features": ["b"]}}
    )
    assert steps(model).min() >= 0


def test_a_constraint_on_one_part_says_if_the_premium_escapes_it():
    y = FALLING["lognormal"]
    rising = fit("gamma", y, monotone_constraints={"a": 1}).model_
    with pytest.warns(UserWarning, match="'a' does not carry over to the premium"):
        monotone.warn_unless_shared({"frequency": rising, "severity": fit("gamma", y).model_})
    for other in (rising, fit("gamma", y, features=["b"]).model_):
        monotone.warn_unless_shared({"frequency": rising, "severity": other})


def test_the_advanced_method_is_refused():
    settings = {"monotone_constraints": [1, 0], "monotone_constraints_method": "advanced"}
    with pytest.raises(ValueError, match="against the constraint"):
        fit("normal", A, **settings)
    with pytest.raises(ValueError, match="against the constraint"):
        cg.train({"objective": "regression", **settings}, lgb.Dataset(X, A), 2)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("num_leafs", "num_leaves"), ("reg_lamda", "reg_lambda"), ("nround", "n_estimators")],
)
def test_a_misspelling_gets_the_usual_name(typed, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        fit("normal", A, **{typed: 3})

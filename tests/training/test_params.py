"""Arguments, and those that are refused."""

import inspect

import lightgbm as lgb
import pytest

import cgbm_lgb as cg

from .problems import (
    OFFSET,
    X,
    labels,
)


@pytest.mark.parametrize("function", ["train", "cv"])
def test_the_signature_is_lightgbms(function):
    ours, theirs = (inspect.signature(getattr(own, function)).parameters for own in (cg, lgb))
    assert [(p.name, p.default) for p in ours.values()] == [
        (p.name, p.default) for p in theirs.values()
    ]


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
        (
            {"distribution": "poisson", "early_stopping": 3, "early_stopping_min_delta": 0.1},
            "takes no min_delta",
        ),
        ({"distribution": "poisson", "cv": 3}, "is for CGBMRegressor"),
        ({"distribution": "lognormal", "weight_is": "exposure"}, "takes no exposure"),
    ],
)
def test_bad_params(params, message):
    with pytest.raises(ValueError, match=message):
        cg.train(params, lgb.Dataset(X, labels("poisson", X)))


def test_a_callback_cannot_take_the_live_booster_for_the_model():
    with pytest.raises(TypeError, match="lacks the intercept"):
        cg.train({}, lgb.Dataset(X, OFFSET), callbacks=[lambda env: env.model.model_to_string()])

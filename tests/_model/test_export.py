import json

from cgbm_lgb.distributions import Spliced


def test_the_recipe_has_the_constants_that_a_price_needs(quick, X, y):
    amounts = 100.0 * X["DrivAge"] + X["BonusMalus"] * (1 + y)
    model = quick(Spliced(), exposure=None, n_estimators=0).fit(X, amounts)
    constants = json.loads(model.lightgbm_recipe())["constants"]
    assert constants["threshold"] > amounts.median()
    assert Spliced(**constants) == model.family_

"""How cgbm-lgb is fitted."""

import cgbm_lgb as cg

from .adapters import RATE

#: What is set wherever rounds and depth must equal a peer's. All else is the default.
ROUNDS, DEPTH = 100, 3
FIXED = {"n_estimators": ROUNDS, "max_depth": DEPTH, "learning_rate": RATE}
FIXED |= {"early_stopping_rounds": None}


def fit(case, seed=0, **settings):
    model = cg.CGBMRegressor(
        case.family, exposure=case.exposure, random_state=seed, verbose=False, **settings
    )
    return model.fit(case.train, case.y)


def warm_up(case):
    """The first large fit may compile, which is not what is timed."""
    fit(case, n_estimators=2, early_stopping_rounds=None)

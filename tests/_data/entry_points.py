"""Every way to fit a table. A test with the fixture ``fit`` runs through all of them.

Tables as people keep them must give the clean table's result, or an error that names the cause.
"""

import io
from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd

import cgbm_lgb as cg

SETTINGS = {"max_depth": 3, "min_data_per_group": 10, "verbose": -1}
OBJECTIVE, DISTRIBUTION = {"objective": "gamma"}, {"distribution": "gamma"}


def by_estimator(X, y, weight=None, rounds=4, **settings):
    model = cg.CGBMRegressor("gamma", n_estimators=rounds, early_stopping_rounds=None)
    return model.set_params(**SETTINGS | settings).fit(X, y, weight)


def by_default(X, y, weight=None, rounds=None, learning_rate=None, **settings):
    """The default fit. It drops the settings with which a test makes a few rounds suffice."""
    return cg.CGBMRegressor("gamma", **settings).fit(X, y, weight)


def by_function(function, params, X, y, weight=None, rounds=4, **settings):
    params = params | SETTINGS | settings | {"weight_is": "sample_weight"}
    return function(params, lgb.Dataset(X, y, weight=weight), rounds)


def one_fold(params, dataset, rounds):
    """The model of a fold that trains on every row, so that it knows what the others do."""
    rows = np.arange(len(dataset.data))
    results = cg.cv(params, dataset, rounds, [(rows, rows[:50])], return_cvbooster=True)
    return results["cvbooster"].boosters[0]


def by_pair(X, y, weight=None, rounds=4, **settings):
    """The response as the amount of one claim on every policy."""
    model = cg.CGBMRegressor("gamma", n_estimators=rounds, early_stopping_rounds=None)
    counts = cg.CGBMRegressor("poisson", n_estimators=0)
    both = pd.DataFrame({"claims": 1, "total": y})
    return cg.FrequencySeverity(counts, model.set_params(**SETTINGS | settings)).fit(
        X, both, weight
    )


def amounts(model):
    return getattr(model, "severity_", model)


ENTRY_POINTS = {
    "frequency times severity": by_pair,
    "estimator": by_estimator,
    "train objective": partial(by_function, cg.train, OBJECTIVE),
    "train distribution": partial(by_function, cg.train, DISTRIBUTION),
    "cv objective": partial(by_function, one_fold, OBJECTIVE),
    "cv distribution": partial(by_function, one_fold, DISTRIBUTION),
}


N = 600
TEXT = ["Region", "Fuel"]


def csv(X):
    return pd.read_csv(io.StringIO(X.to_csv(index=False)))


def as_text(values):
    return values.astype(object).map(str)


def days(age, **options):
    return pd.to_datetime(age // 20, unit="D", **options).astype("category")


def bands(age, edges=(0, 25, 40, 99), **options):
    return pd.cut(age, list(edges), **options)

"""How each peer is fitted. An adapter runs in its peer's environment, so imports are local.

Each takes rows to learn from, a holdout to stop on (or ``None``) and ``Settings``. Whatever is
not set here is the peer's default.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

RATE = 0.1
PATIENCE = 20


@dataclass(frozen=True)
class Settings:
    depth: int
    rounds: int
    threads: int
    seed: int = 0


@dataclass(frozen=True)
class Fitted:
    predict: Callable  # From ``Rows`` to parameters per unit of exposure, as cgbm-lgb names them.
    rounds: int
    holdout_loss: float | None = None  # By the peer's own likelihood, to check ``predict`` against.


def hessboost(train, holdout, settings):
    import hessboost as hb

    family = train.family
    params = {"objective": "dist:" + family.replace("negative_", "neg"), "eta": RATE}
    params |= {"max_depth": settings.depth, "nthread": settings.threads, "seed": settings.seed}

    # Offsets on both parameters express an exposure exactly, but replace hessboost's own start.
    # A normal mean has no log link, so there the response is the average over the exposure.
    if train.exposure:
        mean = train.y.sum() / train.w.sum()
        spread = train.best_spread(mean)

    def divisor(rows):
        return rows.w if family == "normal" else 1.0

    def matrix(rows):
        margin, w = None, rows.w
        if rows.exposure and family == "normal":
            margin = np.column_stack([np.full(len(w), mean), np.log(spread / np.sqrt(w))])
        elif rows.exposure:
            margin = np.log(np.outer(w, [mean, 1 / spread if family == "gamma" else spread]))
        frame = rows.frame(with_exposure=False)
        return hb.DMatrix(frame, rows.y / divisor(rows), base_margin=margin)

    stop = holdout and {"evals": [(matrix(holdout), "holdout")], "early_stopping_rounds": PATIENCE}
    model = hb.train(params, matrix(train), settings.rounds, verbose_eval=False, **stop or {})
    rounds = model.best_iteration + 1 if holdout else settings.rounds

    def predict(rows):
        predicted = model.predict_distribution(matrix(rows), iteration_range=(0, rounds))
        first, second = predicted.params.T * divisor(rows)
        return rows.per_unit(first, 1 / second if family == "gamma" else second)

    return Fitted(predict, rounds, holdout and model.best_score + np.log(divisor(holdout)).mean())


def lightgbm(train, holdout, settings):
    import lightgbm as lgb

    objectives = {"normal": "regression", "gamma": "gamma", "negative_binomial": "poisson"}
    params = lightgbm_params(settings) | {"objective": objectives[train.family]}

    def dataset(rows):
        return lgb.Dataset(rows.frame(with_exposure=False), rows.y / rows.w, weight=rows.w)

    def mean(rows):
        return model.predict(rows.frame(with_exposure=False))

    stop = {"valid_sets": [dataset(holdout)], "callbacks": [lgb.early_stopping(PATIENCE)]}
    model = lgb.train(params, dataset(train), settings.rounds, **stop)
    # Residuals on the rows that the trees have learnt would understate the dispersion.
    spread = holdout.best_spread(mean(holdout))
    return Fitted(lambda rows: rows.parameters(mean(rows), spread), model.best_iteration)


def lightgbm_params(settings):
    params = {"max_depth": settings.depth, "num_leaves": 2**settings.depth, "learning_rate": RATE}
    return params | {"num_threads": settings.threads, "verbose": -1}


def catboost(train, holdout, settings):
    import catboost as cb

    def pool(rows):
        return cb.Pool(pd.DataFrame(rows.columns), rows.y, cat_features=list(rows.levels))

    model = cb.CatBoostRegressor(
        loss_function="RMSEWithUncertainty",
        iterations=settings.rounds,
        depth=settings.depth,
        learning_rate=RATE,
        thread_count=settings.threads,
        random_seed=settings.seed,
        allow_writing_files=False,
        verbose=False,
    )
    stop = holdout and {"eval_set": pool(holdout), "early_stopping_rounds": PATIENCE}
    model.fit(pool(train), **stop or {})

    def predict(rows):
        mean, variance = model.predict(pool(rows), thread_count=settings.threads).T
        return rows.per_unit(mean, np.sqrt(variance))

    own = holdout and model.best_score_["validation"]["RMSEWithUncertainty"]
    return Fitted(predict, model.tree_count_, own)


def xgboost_distribution(train, holdout, settings):
    from xgboost_distribution import XGBDistribution

    model = XGBDistribution(
        distribution=train.family.replace("_", "-"),
        n_estimators=settings.rounds,
        max_depth=settings.depth,
        learning_rate=RATE,
        early_stopping_rounds=holdout and PATIENCE,
        enable_categorical=True,
        n_jobs=settings.threads,
        random_state=settings.seed,
    )
    evaluation = holdout and [(holdout.frame(), holdout.y)]
    model.fit(train.frame(), train.y, eval_set=evaluation, verbose=False)

    def predict(rows):
        first, second = np.array(model.predict(rows.frame()), float)
        if rows.family == "normal":
            return rows.per_unit(first, second)
        return rows.per_unit(first * (1 - second) / second, first)  # SciPy's n and p.

    rounds = model.best_iteration + 1 if holdout else settings.rounds
    return Fitted(predict, rounds, holdout and model.best_score)


def lightgbmlss(train, holdout, settings):
    import lightgbm as lgb
    from lightgbmlss.distributions import Gamma, Gaussian, NegativeBinomial
    from lightgbmlss.model import LightGBMLSS

    # Each departure from its defaults is in its favour: without them it diverges or stalls.
    if train.family == "negative_binomial":
        distribution = NegativeBinomial.NegativeBinomial(
            response_fn_total_count="exp", initialize=True
        )
    else:
        distribution = (Gamma.Gamma if train.family == "gamma" else Gaussian.Gaussian)(
            initialize=True
        )
    model = LightGBMLSS(distribution)
    stop = holdout and {
        "valid_sets": [lgb.Dataset(holdout.frame(), holdout.y)],
        "callbacks": [lgb.early_stopping(PATIENCE)],
    }
    data = lgb.Dataset(train.frame(), train.y)
    cap = {"max_delta_step": 1} if train.family == "gamma" else {}
    model.train(lightgbm_params(settings) | cap, data, settings.rounds, **stop or {})

    def predict(rows):
        # It draws samples even when asked for parameters alone.
        first, second = model.predict(rows.frame(), n_samples=1).to_numpy(float).T
        if rows.family == "normal":
            return rows.per_unit(first, second)
        if rows.family == "gamma":
            return rows.per_unit(first / second, 1 / first)
        return rows.per_unit(first * second / (1 - second), first)  # Torch's p is SciPy's 1 - p.

    own = holdout and float(model.booster.best_score["valid_0"]["nll"])
    return Fitted(predict, model.booster.best_iteration or settings.rounds, own)


def ngboost(train, holdout, settings):
    from ngboost import NGBRegressor, distns
    from sklearn.tree import DecisionTreeRegressor

    def matrix(rows):
        return pd.get_dummies(rows.frame()).to_numpy(float)

    model = NGBRegressor(
        getattr(distns, train.family.title().replace("_", "")),
        Base=DecisionTreeRegressor(max_depth=settings.depth, random_state=settings.seed),
        n_estimators=settings.rounds,
        learning_rate=RATE,
        random_state=settings.seed,
        verbose=False,
    )
    model.fit(matrix(train), train.y, matrix(holdout), holdout.y, early_stopping_rounds=PATIENCE)
    rounds = model.best_val_loss_itr + 1

    def predict(rows):
        first, second = model.pred_dist(matrix(rows), max_iter=rounds).params.values()
        if rows.family == "gamma":
            return rows.per_unit(first / second, 1 / first)
        return rows.per_unit(first, second)

    (history,) = model.evals_result["val"].values()
    return Fitted(predict, rounds, float(history[rounds - 1]))

"""``train`` and ``cv`` with LightGBM's signatures, and the estimator that they return."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import lightgbm as lgb
import numpy as np
from sklearn.model_selection import StratifiedKFold

from cgbm_lgb._data import frames
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._fit import pipeline
from cgbm_lgb._model.model import Model, Stage
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import Family, Tweedie
from cgbm_lgb.training import _engine, _prepare
from cgbm_lgb.training._params import Request, by_main_name, family_of, read


def train(
    params: Mapping[str, Any],
    train_set: lgb.Dataset,
    num_boost_round: int = 100,
    valid_sets: Sequence[lgb.Dataset] | lgb.Dataset | None = None,
    valid_names: Sequence[str] | str | None = None,
    feval: Any = None,
    init_model: Any = None,
    keep_training_booster: bool = False,
    callbacks: Sequence[Any] | None = None,
) -> TrainedRegressor:
    """``lightgbm.train``, with a fitted estimator as its result.

    With ``"objective"`` in params, the mean is boosted exactly as LightGBM does, and a constant
    dispersion is fitted to it. With ``"distribution"`` in its place, every parameter is boosted as
    by ``CGBMRegressor``, whose other arguments params may hold too. Early stopping then gives each
    parameter its own stopping time, by the likelihood of the first validation set.

    ``"weight_is"`` says what a Dataset's weights are: ``"exposure"`` if the label is a frequency
    or an average, and else ``"sample_weight"``. Predictions leave out exposure and ``init_score``.
    ``keep_training_booster`` changes nothing, since any result can be an ``init_model``.
    """
    sets = [valid_sets] if isinstance(valid_sets, lgb.Dataset) else list(valid_sets or [])
    _check_datasets(train_set, *sets)
    names = dict(enumerate([valid_names] if isinstance(valid_names, str) else valid_names or []))
    others = [i for i, own in enumerate(sets) if own is not train_set]
    reported = [(names.get(i, "training"), 0) for i in range(len(sets)) if i not in others][-1:]
    reported += [(names.get(i, f"valid_{i}"), part) for part, i in enumerate(others, 1)]

    request = read(params, train_set, num_boost_round, callbacks)
    prepared = _prepare.prepare(request, train_set, [sets[i] for i in others], init_model)
    finished = _engine.run(request, prepared, reported, feval, folds=False)
    return TrainedRegressor._of(request, train_set, finished.models[0](), finished)


def cv(
    params: Mapping[str, Any],
    train_set: lgb.Dataset,
    num_boost_round: int = 100,
    folds: Any = None,
    nfold: int = 5,
    stratified: bool = True,
    shuffle: bool = True,
    metrics: str | Sequence[str] | None = None,
    feval: Any = None,
    init_model: Any = None,
    fpreproc: None = None,
    seed: int = 0,
    callbacks: Sequence[Any] | None = None,
    eval_train_metric: bool = False,
    return_cvbooster: bool = False,
) -> dict[str, Any]:
    """``lightgbm.cv``, on the same folds, with params as for ``train``.

    The result has each metric's mean and standard deviation by round. With ``"distribution"``,
    the first metric is ``nll``, the negative log-likelihood, and ``"rounds <parameter>"`` ends at
    that parameter's stopping time. Only labels that are whole numbers are stratified.
    """
    _check_datasets(train_set)
    if fpreproc is not None:
        raise ValueError(
            "fpreproc cannot be used, since all folds share one set of bins and levels. "
            "Use cross_val_score on a Pipeline that ends in CGBMRegressor."
        )
    if metrics is not None:
        params = by_main_name(params) | {"metric": metrics}
    request = read(params, train_set, num_boost_round, callbacks)
    prepared = _prepare.prepare(request, train_set, [], init_model)
    setup, splits = prepared.setup, _splits(train_set, folds, nfold, stratified, shuffle, seed)
    pipeline.add_folds(setup, prepared.frame, splits, _prepare.counted(request, setup.task.rows))
    reported = [("train", 0), ("valid", 1)][not eval_train_metric :]
    finished = _engine.run(request, prepared, reported, feval, folds=True)

    results: dict[str, Any] = {}
    for scores in finished.log:
        for name, metric, mean, _, spread in scores:
            results.setdefault(f"{name} {metric}-mean", []).append(mean)
            results.setdefault(f"{name} {metric}-stdv", []).append(spread)
    for name, last in () if request.objective else finished.rounds.items():
        results[f"rounds {name}"] = [min(k + 1, last) for k in range(len(finished.log))]
    if return_cvbooster:
        results["cvbooster"] = each = lgb.CVBooster()
        each.best_iteration = finished.best or -1
        unscored = finished._replace(log=[])
        fitted: Any = [
            TrainedRegressor._of(request, train_set, m(), unscored) for m in finished.models
        ]
        each.boosters = fitted
    return results


def _check_datasets(*datasets: Any) -> None:
    for own in datasets:
        if not isinstance(own, lgb.Dataset):
            raise TypeError(
                f"Give a lightgbm.Dataset, not {type(own).__name__}. CGBMRegressor takes tables."
            )


def _splits(
    dataset: lgb.Dataset, folds: Any, nfold: int, stratified: bool, shuffle: bool, seed: int
) -> list[Any]:
    """The folds that LightGBM makes."""
    label = np.nan_to_num(np.asarray(dataset.label, dtype=float))
    rows = np.arange(len(label))
    if folds is not None and not hasattr(folds, "split"):
        return list(folds)
    if folds is not None:
        sizes = np.asarray(dataset.group if dataset.group is not None else [], dtype=int)
        groups = np.repeat(np.arange(len(sizes)), sizes) if len(sizes) else None
        return list(folds.split(rows, label, groups))
    checks.whole(2, len(rows)).check("nfold", nfold)
    if stratified and _has_classes(label, nfold):
        splitter = StratifiedKFold(nfold, shuffle=shuffle, random_state=seed if shuffle else None)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            return list(splitter.split(rows, label))
    order = np.random.RandomState(seed).permutation(len(rows)) if shuffle else rows
    return [(np.delete(rows, own), own) for own in np.array_split(order, nfold)]


def _has_classes(label: Array, nfold: int) -> bool:
    whole = label.ndim == 1 and bool((label == label.round()).all())
    return whole and np.unique(label, return_counts=True)[1].max() >= nfold


class TrainedRegressor(CGBMRegressor):
    """The result of ``train``: an estimator that also answers as a Booster does.

    Its arguments are the params, with the number of rounds that were kept. ``fit`` trains on them
    again, and like ``score`` it reads ``sample_weight`` as ``weight_is`` says.

    Attributes
    ----------
    best_iteration : int
        The last round that any parameter kept, or 0 without early stopping.
    best_score : dict
        The metrics at that round, by validation set.
    """

    best_iteration: int
    best_score: dict[str, dict[str, float]]

    @classmethod
    def _of(
        cls, request: Request, dataset: lgb.Dataset, model: Model, finished: _engine.Finished
    ) -> Self:
        keywords: dict[str, Any] = request.keywords | {
            "n_estimators": max(finished.rounds.values())
        }
        kinds = {feature.label: feature.kind for feature in model.schema.features}
        if set(kinds.values()) != {"numeric"}:
            keywords["categorical_feature"] = [c for c in kinds if kinds[c] == "categorical"]
        own = {k: by_main_name(v) for k, v in keywords.get("per_parameter", {}).items()}
        for name, rounds in finished.rounds.items():
            own.get(name, {}).pop("early_stopping_rounds", None)
            if own.get(name, {}).get("n_estimators", keywords["n_estimators"]) != rounds:
                own[name] = own.get(name, {}) | {"n_estimators": rounds}
        keywords["per_parameter"] = own or None
        model = replace(
            model, roles=replace(model.roles, init_score=dataset.init_score is not None)
        )
        if isinstance(dataset.data, np.ndarray):
            model = replace(model, schema=replace(model.schema, renamed=True))
        trained = cls(**keywords)._keep(model)
        trained.best_iteration, trained.best_score = finished.best, {}
        for name, metric, value, *_ in finished.log[-1] if finished.log else ():
            trained.best_score.setdefault(name, {})[metric] = float(value)
        return trained

    def set_params(self, **params: Any) -> Self:
        """As for any estimator. The family follows a new objective or Tweedie power."""
        super().set_params(**params)
        if "distribution" not in params and {"objective", "tweedie_variance_power"} & set(params):
            settings = self._settings
            if settings.get("objective") is not None:
                self.distribution = family_of(settings["objective"], settings)
            elif isinstance(self.distribution, Tweedie):
                self.distribution = family_of("tweedie", settings)
        return self

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        init_model: Any = None,
        init_score: Any = None,
    ) -> Self:
        """``train`` again, on a Dataset of these rows and without callbacks."""
        if X_val is not None and init_score is not None:
            raise ValueError(
                "X_val has no init_score, so its metrics would be wrong. "
                "Call train, with an init_score in each of the Datasets."
            )
        unchanged = CGBMRegressor(None).get_params()  # type: ignore[arg-type]
        params = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name not in unchanged or repr(value) != repr(unchanged[name])
        }
        if "objective" in params and params["distribution"] == family_of(self.objective, params):
            del params["distribution"]
        frame, categorical = frames.as_frame(X), params.pop("categorical_feature", "auto")
        if not isinstance(categorical, str):
            # A Dataset that had freed its table knew the columns by LightGBM's names only.
            labels = {frames.lightgbm_name(label): label for label in frame}
            categorical = [own if own in frame else labels.get(own, own) for own in categorical]
        dataset = lgb.Dataset(
            frame, y, weight=sample_weight, init_score=init_score, categorical_feature=categorical
        )
        valid = None if X_val is None else lgb.Dataset(X_val, y_val, weight=sample_weight_val)
        trained = train(params, dataset, valid_sets=valid, init_model=init_model)
        self.best_iteration, self.best_score = trained.best_iteration, trained.best_score
        return self._keep(trained._model)

    def predict(
        self,
        X: Any,
        *,
        n_trees: Stage = None,
        num_iteration: int | None = None,
        raw_score: bool = False,
        pred_contrib: bool = False,
    ) -> Array:
        """The expected response. The last three arguments are those of ``Booster.predict``."""
        model = self.model_
        first = model.parameter(None)
        if num_iteration is not None and num_iteration > 0:
            if n_trees is not None:
                raise ValueError("Give n_trees or num_iteration, not both.")
            if (new := num_iteration - len(model.all_trees[first]) + len(model.trees[first])) < 0:
                raise ValueError("num_iteration lies within init_model. Predict with that model.")
            if new < max(self.n_trees_.values()):
                n_trees = {name: min(new, count) for name, count in self.n_trees_.items()}
        if pred_contrib:
            if n_trees is not None:
                raise ValueError("pred_contrib explains the whole model, not an earlier stage.")
            return self.contributions(X).to_numpy()
        # The mean of an objective needs no dispersion, which may be unknown.
        if not (raw_score or hasattr(self, "objective")):
            return super().predict(X, n_trees=n_trees)
        frame = model.frame(X)
        matrix, offsets = model.schema.encode(frame), model.roles.read_offsets(frame)
        (raw,) = model.link_scale(matrix, offsets, [first], n_trees, self._n_jobs)
        return raw if raw_score else model.family.links[first].inverse(raw)

    def feature_name(self) -> list[str]:
        """The features' names, with ``Column_0`` and so on for those of an array."""
        labels = self.model_.schema.labels
        return [label if isinstance(label, str) else f"Column_{label}" for label in labels]

    def feature_importance(self, importance_type: str = "split") -> Array:
        """The first parameter's ``importance``, in the order of ``feature_name``."""
        return self.importance(importance_type).iloc[:, 0].to_numpy()

    def num_trees(self) -> int:
        """The number of trees of all parameters, with those of any ``init_model``."""
        return sum(map(len, self.model_.all_trees.values()))

    def _to_document(self) -> dict[str, Any]:
        record = {"best_iteration": self.best_iteration, "best_score": self.best_score}
        return super()._to_document() | {"kind": "TrainedRegressor", **record}

    @classmethod
    def _from_document(cls, document: Any, own_family: Family | None) -> Self:
        trained = super()._from_document(document, own_family)
        trained.best_iteration = int(document["best_iteration"])
        trained.best_score = {
            name: {metric: float(value) for metric, value in scores.items()}
            for name, scores in document["best_score"].items()
        }
        return trained

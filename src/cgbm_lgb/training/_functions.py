"""``train`` and ``cv``, with LightGBM's signatures."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import lightgbm as lgb
import numpy as np
from sklearn.model_selection import StratifiedKFold

from cgbm_lgb._estimator.inputs import verbosity
from cgbm_lgb._fit.steps.prepare import with_folds
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.progress import fitting
from cgbm_lgb.training import _engine, _prepare
from cgbm_lgb.training._params import by_main_name, read
from cgbm_lgb.training._trained import TrainedRegressor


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

    Parameters
    ----------
    params : dict
        LightGBM's parameters, and those above.
    train_set, num_boost_round, valid_sets, valid_names, feval, callbacks
        As for ``lightgbm.train``.
    init_model : model or path
        As for ``CGBMRegressor.fit``.
    keep_training_booster : bool
        It changes nothing, since any result can be an ``init_model``.

    Returns
    -------
    TrainedRegressor

    Examples
    --------
    >>> import lightgbm as lgb
    >>> import cgbm_lgb as cg
    >>> policies = cg.datasets.simulate_motor(2000).policies
    >>> rows = lgb.Dataset(policies[["BonusMalus"]], policies["ClaimNb"])
    >>> cg.train({"objective": "poisson", "verbosity": -1}, rows, 5).num_trees()
    5
    """
    sets = [valid_sets] if isinstance(valid_sets, lgb.Dataset) else list(valid_sets or [])
    _check_datasets(train_set, *sets)
    names = dict(enumerate([valid_names] if isinstance(valid_names, str) else valid_names or []))
    others = [i for i, own in enumerate(sets) if own is not train_set]
    reported = [(names.get(i, "training"), 0) for i in range(len(sets)) if i not in others][-1:]
    reported += [(names.get(i, f"valid_{i}"), part) for part, i in enumerate(others, 1)]

    request = read(params, train_set, num_boost_round, callbacks)
    with fitting(verbosity(request.arguments)):
        prepared = _prepare.prepare(request, train_set, [sets[i] for i in others], init_model)
        finished = _engine.run(request, prepared, reported, feval, cv=False)
        return TrainedRegressor.from_training(request, train_set, finished, 0)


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
    """``lightgbm.cv``, on the same folds. Only labels that are whole numbers are stratified.

    Parameters
    ----------
    params, init_model
        As for ``train``.
    fpreproc : None
        It cannot be used, since all folds share one set of bins and levels.
    train_set, num_boost_round, folds, nfold, stratified, shuffle, seed
        As for ``lightgbm.cv``.
    metrics, feval, callbacks, eval_train_metric, return_cvbooster
        As for ``lightgbm.cv``.

    Returns
    -------
    dict
        Each metric's mean and standard deviation by round. With ``"distribution"``, the first
        metric is ``nll``, the negative log-likelihood, and ``"rounds <parameter>"`` ends at that
        parameter's stopping time.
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
    with fitting(verbosity(request.arguments)):
        prepared = _prepare.prepare(request, train_set, [], init_model)
        splits = _splits(train_set, folds, nfold, stratified, shuffle, seed)
        kept = _prepare.counted(request, prepared.inputs.rows)
        prepared = prepared._replace(data=with_folds(prepared.data, prepared.inputs, splits, kept))
        reported = [("train", 0), ("valid", 1)][not eval_train_metric :]
        finished = _engine.run(request, prepared, reported, feval, cv=True)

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
            TrainedRegressor.from_training(request, train_set, unscored, k)
            for k in range(len(splits))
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

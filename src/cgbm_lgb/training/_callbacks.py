"""Metrics after each round, and LightGBM's callbacks on them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import lightgbm as lgb
import numpy as np

from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.loop.lockstep import Callback
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import Split
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.training._params import Request, is_early

#: The rows' name, the metric's name, its value, whether more is better, and over folds its spread.
Score = tuple[Any, ...]
#: The rows to report on: their name, and their number among a fold's splits.
Reported = Sequence[tuple[str, int]]


class Callbacks(Callback):
    """Evaluates the folds after each round, and calls the user's callbacks as LightGBM would."""

    def __init__(
        self,
        request: Request,
        splits: Sequence[Sequence[Split]],
        reported: Reported,
        feval: Any,
        rounds: range,
        is_cv: bool,
    ) -> None:
        self._request, self._splits, self._reported = request, splits, reported
        self._feval, self._rounds, self._is_cv = feval, rounds, is_cv
        self._params = dict(request.keywords)
        given = enumerate(request.callbacks, -len(request.callbacks))
        self._callbacks = [
            own for _, own in sorted(given, key=lambda p: getattr(p[1], "order", p[0]))
        ]
        #: The scores of each round, and the round to keep if a callback has ended the training.
        self.log: list[list[Score]] = []
        self.best: int | None = None

    def before_boosting(self, folds: Sequence[CyclicBooster]) -> None:
        self._folds = folds
        live: list[lgb.Booster] = [own.lightgbm for fold in folds for own in fold.boosters.values()]
        self._model: Any = lgb.CVBooster()
        self._model.boosters = live
        if self._request.objective and live and not self._is_cv:
            # early_stopping asks the Booster which rows it was trained on.
            names = [name for name, part in self._reported if part == 0]
            self._model = live[0].set_train_data_name(names[0] if names else "training")
        self._metrics = [
            [
                _Metrics(self._request, self._feval, fold, own[part], part)
                for _, part in self._reported
            ]
            for fold, own in zip(folds, self._splits, strict=True)
        ]
        if self._rounds:
            self._call(0, None)

    def scores(self) -> list[Score]:
        """Every metric as the folds stand, over folds as their mean and standard deviation."""
        each = [
            [
                (name, *score)
                for (name, _), own in zip(self._reported, metrics, strict=True)
                for score in own.read()
            ]
            for metrics in self._metrics
        ]
        if not self._is_cv:
            return each[0]
        values = np.array([[score[2] for score in own] for own in each]).T
        return [
            (name, metric, float(own.mean()), higher, float(own.std()))
            for (name, metric, _, higher), own in zip(each[0], values, strict=True)
        ]

    def after_round(self, k: int, rounds: Mapping[str, int]) -> bool:
        self.log.append(self.scores())
        try:
            # The type of a score differs by release, and this is the public way to make one.
            self._call(k - 1, lgb.EarlyStopException(0, self.log[-1]).best_score)
        except lgb.EarlyStopException as stop:
            self.best = min(max(stop.best_iteration + 1 - self._rounds.start, 1), k)
            return True
        if k < max(rounds.values()):
            self._call(k, None)
        return False

    def after_boosting(self, rounds: dict[str, int]) -> None:
        for name in rounds:
            if self.best and rounds[name] > self.best:
                rounds[name] = self.best
                for fold in self._folds:
                    fold.rewind(name, self.best)
        if not self._request.objective:
            # In its own round, the last kept one still had trees that others then took back.
            self.log[max(max(rounds.values()) - 1, 0) :] = [self.scores()]

    def _call(self, done: int, scores: Any) -> None:
        first, end = self._rounds.start, self._rounds.stop
        env = lgb.callback.CallbackEnv(self._model, self._params, first + done, first, end, scores)
        for callback in self._callbacks:
            if is_early(callback) == (scores is None):
                callback(env)


class _Metrics:
    """The metrics of one fold on one of its splits."""

    def __init__(
        self, request: Request, feval: Any, fold: CyclicBooster, split: Split, part: int
    ) -> None:
        self._request, self._feval = request, feval
        self._fold, self._split, self._part = fold, split, part
        self._quietly = {"verbosity": -1, **request.threads}

    def read(self) -> list[Score]:
        if self._request.objective:
            booster = self._fold.boosters["mean"].lightgbm
            scores = booster.eval(self._split.bins.datasets["mean"], "", self._feval)
            return [tuple(score)[1:] for score in scores]
        objective = self._fold.objectives[self._part]
        loss = -float(np.average(objective.logpdf(), weights=self._split.rows.weight))
        if self._feval is None and "metric" not in self._request.native:
            return [("nll", loss, False)]
        return [("nll", loss, False), *self._of_the_mean(objective)]

    def _of_the_mean(self, objective: Objective) -> list[Score]:
        """LightGBM's metrics, from a Booster without trees that starts at our predictions."""
        mean = self._as_labels(objective.distribution().mean())
        settings = {"metric": "none", **self._request.native, "force_col_wise": True}
        booster = lgb.Booster(settings | self._quietly, self._labels.set_init_score(mean))
        return [tuple(score)[1:] for score in booster.eval_train(self._feval)]

    @cached_property
    def _labels(self) -> lgb.Dataset:
        rows = self._split.rows
        weight = rows.exposure if self._request.weight_is == "exposure" else rows.weight
        return lgb.Dataset(
            np.arange(len(rows))[:, None] % 2.0,
            self._as_labels(rows.y),
            weight=None if weight is None else weight[self._original],
            params={"min_data_in_bin": 1, "feature_pre_filter": False, **self._quietly},
        ).construct()

    @cached_property
    def _original(self) -> Any:
        order = self._split.order
        return order if isinstance(order, slice) else np.argsort(order, kind="stable")

    def _as_labels(self, totals: Array) -> Array:
        """In the unit of the Dataset's label, and in its order."""
        units = self._split.rows.units if self._request.weight_is == "exposure" else 1.0
        return (totals / units)[self._original]

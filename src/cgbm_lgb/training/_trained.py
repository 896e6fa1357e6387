"""The estimator that ``train`` returns."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import lightgbm as lgb
import numpy as np

from cgbm_lgb._data import frames
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._model.file_format import ModelFile
from cgbm_lgb._model.model import TreeCounts
from cgbm_lgb._model.model_entry import storable
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import Tweedie
from cgbm_lgb.training import _engine, _prepare
from cgbm_lgb.training._params import Request, by_main_name, family_of, read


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
    def from_training(
        cls, request: Request, dataset: lgb.Dataset, finished: _engine.Finished, fold: int
    ) -> Self:
        """The result of one fold.

        :meta private:
        """
        model = finished.model_of(fold)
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
        trained = cls(**keywords)
        trained = trained.with_model(replace(model, arguments=storable(trained.get_params(False))))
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
        valid = [] if X_val is None else [lgb.Dataset(X_val, y_val, weight=sample_weight_val)]
        request = read(params, dataset, 100, None)
        prepared = _prepare.prepare(request, dataset, valid, init_model)
        finished = _engine.run(request, prepared, [("valid_0", 1)][: len(valid)], None, cv=False)
        trained = self.from_training(request, dataset, finished, 0)
        self.best_iteration, self.best_score = trained.best_iteration, trained.best_score
        self._model = self._with_arguments(trained.model_)
        return self

    def predict(
        self,
        X: Any,
        *,
        n_trees: TreeCounts = None,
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
            if (
                new := num_iteration
                - len(model.terms.trees[first])
                + len(model.terms.boosted[first].trees)
            ) < 0:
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
        (raw,) = model.link_scale(matrix, offsets, [first], n_trees)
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
        return sum(map(len, self.model_.terms.trees.values()))

    def to_file(self) -> ModelFile:
        return ModelFile("TrainedRegressor", [self.model_], [self.best_iteration, self.best_score])

    @classmethod
    def from_file(cls, content: ModelFile) -> Self:
        trained = super().from_file(content)
        trained.best_iteration, trained.best_score = content.values
        return trained

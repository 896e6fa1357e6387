"""The mean as LightGBM boosts it, and then a constant dispersion."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.balance import Calibrated
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.loop.parameter_booster import ParameterBooster
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import Split, TrainingData
from cgbm_lgb._fit.settings import Settings
from cgbm_lgb._fit.steps.calibrate import make_model
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.terms import BoostedTrees
from cgbm_lgb._model.trees import Tree


class ObjectiveSettings(Settings):
    """LightGBM's own defaults and seeds, and trees for the mean alone."""

    def __init__(self, native: Mapping[str, Any], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._native = native
        for name in self._family.parameters[1:]:
            self._given[name] = self._given[name] | {"n_estimators": 0}

    def config(self, schema: Schema, roles: Sequence[Label]) -> FitConfig:
        config = super().config(schema, roles)
        mean = config.parameters["mean"]
        # The seed draws the rows that place the bins, and the leaf size filters the features.
        shared = {k: v for k, v in mean.trees.items() if k in ("seed", "min_data_in_leaf")}
        mean = replace(mean, binning={**mean.binning, **shared})
        return replace(config, parameters={**config.parameters, "mean": mean})

    def _allows_samples(self, schema: Schema) -> bool:
        return False

    def _defaults(self, name: str) -> dict[str, Any]:
        defaults = {"metric": "", **self._native}
        if (seed := self._shared.get("random_state")) is not None:
            defaults["seed"] = seed if isinstance(seed, Integral) else self.seed
        return defaults


class ObjectiveBooster(CyclicBooster):
    """The cycle with one parameter, whose gradient LightGBM takes from its own objective.

    Only so do its random draws, and with them row and column sampling, come out the same.
    """

    def __init__(self, data: TrainingData, config: FitConfig, splits: Sequence[Split]) -> None:
        self.config, self._data, self._rows = config, data, splits[0].rows
        mean, known = config.parameters["mean"], {}
        if "mean" in self._rows.offsets or not mean.trees.get("boost_from_average", True):
            known["mean"] = data.init_model.intercepts.get("mean", 0.0)
        start = intercepts.guess(data.family, self._rows[self._rows.informative()], known)
        self.intercepts, self.boosters = start, {}
        if dataset := splits[0].bins.datasets.get("mean"):
            if not known:
                # LightGBM averages the labels as it keeps them, in float32.
                label, weight = np.asarray(dataset.get_label(), float), dataset.get_weight()
                weights = None if weight is None else np.array(weight, float)
                start["mean"] = float(data.family.links["mean"](np.average(label, weights=weights)))
            scores = [
                (own.bins, start["mean"] + own.rows.offsets.get("mean", np.zeros(len(own.rows))))
                for own in splits
            ]
            self.boosters = {"mean": ParameterBooster("mean", mean, scores)}

    def _derivatives(self, k: int, j: str) -> None:
        return None

    def _add_tree(self, j: str) -> None:
        """LightGBM keeps the scores."""

    def model(self, rounds: int, unclear_weights: bool) -> Model:
        family, start, rows = self._data.family, dict(self.intercepts), self._rows
        trees: dict[str, list[Tree]] = {name: [] for name in family.parameters}
        if booster := self.boosters.get("mean"):
            trees["mean"] = booster.trees(rounds)
            with np.errstate(divide="ignore"):
                scores = family.links["mean"](booster.scores()[0])
            rows = replace(rows, offsets={"mean": scores - start["mean"]})
        rows = rows if (kept := rows.informative()).all() else rows[kept]
        objective, others = Objective(family, rows, start), family.parameters[1:]
        if unclear_weights:
            start |= dict.fromkeys(others, np.nan)
        else:
            start = intercepts.maximise(objective, start, others)
        terms = {j: [BoostedTrees(own, range(1, len(own) + 1))] for j, own in trees.items()}
        return make_model(
            self._data, Calibrated(objective, terms, start, {}), start, [], self._data.choices
        )

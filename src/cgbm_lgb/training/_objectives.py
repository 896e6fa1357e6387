"""The mean as LightGBM boosts it, and then a constant dispersion."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.loop.cycle import CyclicBooster, Recipe, Split
from cgbm_lgb._fit.loop.early_stopping import HISTORY
from cgbm_lgb._fit.loop.parameter_booster import ParameterBooster
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.pipeline import Setup
from cgbm_lgb._fit.settings import ParameterConfig, Settings
from cgbm_lgb._fit.steps import calibrate
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.trees import Tree


class ObjectiveSettings(Settings):
    """LightGBM's own defaults and seeds, and trees for the mean alone."""

    def __init__(self, native: Mapping[str, Any], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._native = native
        for name in self._family.parameters[1:]:
            self._given[name] = self._given[name] | {"n_estimators": 0}

    def plans(self, schema: Schema, roles: Sequence[Label]) -> dict[str, ParameterConfig]:
        plans = super().plans(schema, roles)
        mean = plans["mean"]
        # The seed draws the rows that place the bins, and the leaf size filters the features.
        shared = {k: v for k, v in mean.trees.items() if k in ("seed", "min_data_in_leaf")}
        return plans | {"mean": replace(mean, binning={**mean.binning, **shared})}

    def _defaults(self, name: str) -> dict[str, Any]:
        defaults = {"metric": "", **self._native}
        if (seed := self._shared.get("random_state")) is not None:
            defaults["seed"] = seed if isinstance(seed, Integral) else self.seed
        return defaults


class ObjectiveRun(CyclicBooster):
    """The cycle with one parameter, whose gradient LightGBM takes from its own objective.

    Only so do its random draws, and with them row and column sampling, come out the same.
    """

    def __init__(self, setup: Setup, samples: Sequence[Split]) -> None:
        task, plan = setup.task, setup.plans["mean"]
        self._setup, self._rows = setup, samples[0].rows
        guess = intercepts.guess(task.family, self._rows[self._rows.informative()], self._known())
        self.recipe = Recipe(task.family, task.settings.method, setup.plans, guess, [])
        self.learners, self.stage = {}, {}
        if dataset := samples[0].bins.datasets.get("mean"):
            if not self._known():
                # LightGBM averages the labels as it keeps them, in float32.
                label, weight = np.asarray(dataset.get_label(), float), dataset.get_weight()
                average = np.average(
                    label, weights=None if weight is None else np.array(weight, float)
                )
                guess["mean"] = float(task.family.links["mean"](average))
            starts = [
                (own.bins, guess["mean"] + own.rows.offsets.get("mean", np.zeros(len(own.rows))))
                for own in samples
            ]
            self.learners = {"mean": ParameterBooster("mean", plan, starts)}

    def _known(self) -> dict[str, float]:
        """The start, where that is not the average label."""
        from_average = self._setup.plans["mean"].trees.get("boost_from_average", True)
        if "mean" in self._rows.offsets or not from_average:
            return {"mean": self._setup.start.intercepts.get("mean", 0.0)}
        return {}

    def _direction(self, k: int, j: str) -> None:
        return None

    def _add_tree(self, j: str) -> None:
        """LightGBM keeps the scores."""

    def finish(self, rounds: int, unclear: bool) -> Model:
        family, start, rows = self.recipe.family, dict(self.recipe.guess), self._rows
        trees: dict[str, list[Tree]] = {name: [] for name in family.parameters}
        if learner := self.learners.get("mean"):
            trees["mean"] = learner.trees(rounds)
            with np.errstate(divide="ignore"):
                scores = family.links["mean"](learner.scores()[0])
            rows = replace(rows, offsets={"mean": scores - start["mean"]})
        rows = rows if (kept := rows.informative()).all() else rows[kept]
        likelihood, others = Objective(family, rows, start), family.parameters[1:]
        ratio = calibrate.balance_ratio(likelihood)
        if unclear:
            start |= dict.fromkeys(others, np.nan)
        else:
            start = intercepts.maximise(likelihood, start, others)
        schema, roles = self._setup.train.bins.schema, self._setup.task.roles
        history = pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in HISTORY.items()})
        earlier = self._setup.start.fits
        return Model(family, schema, roles, start, start, earlier, trees, history, ratio, len(rows))

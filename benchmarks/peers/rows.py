"""Rows in plain arrays, which pass between environments with different versions of pandas."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from .cases import POWER, SPREAD, losses


@dataclass(frozen=True)
class Rows:
    family: str
    columns: dict[str, np.ndarray]  # The exposure is among them, and categoricals are codes.
    levels: dict[str, int]
    exposure: str | None
    y: np.ndarray

    @classmethod
    def of(cls, case, part):
        """The ``"train"`` or the ``"test"`` rows of a case."""
        frame, y = (case.train, case.y) if part == "train" else (case.test, case.y_test)
        levels = {k: len(v.cat.categories) for k, v in frame.items() if v.dtype == "category"}
        columns = {k: (v.cat.codes if k in levels else v).to_numpy() for k, v in frame.items()}
        return cls(case.family, columns, levels, case.exposure, y)

    def take(self, rows):
        return replace(self, columns={k: v[rows] for k, v in self.columns.items()}, y=self.y[rows])

    @property
    def w(self):
        return self.columns[self.exposure].astype(float) if self.exposure else np.ones(len(self.y))

    def frame(self, with_exposure=True):
        columns = {k: v for k, v in self.columns.items() if with_exposure or k != self.exposure}
        for name, count in self.levels.items():
            columns[name] = pd.Categorical.from_codes(columns[name], range(count))
        return pd.DataFrame(columns, copy=False)

    def parameters(self, mean, spread):
        return {"mean": mean, SPREAD[self.family]: spread}

    def per_unit(self, mean, spread):
        """Parameters per unit of exposure, from those of each row's total."""
        return self.parameters(mean / self.w, spread / self.w ** POWER[self.family])

    def loss(self, parameters):
        return float(losses(self.family, parameters, self.w, self.y).mean())

    def best_spread(self, mean):
        """The constant spread of greatest likelihood, given the mean per unit."""
        best = minimize_scalar(
            lambda log: self.loss(self.parameters(mean, np.exp(log))), bounds=(-12, 12)
        )
        return np.exp(best.x)

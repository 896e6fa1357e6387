"""What a problem gives for one seed, and the one likelihood by which every model is judged."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats


def law(family, parameters, exposure=1.0):
    """SciPy's distribution of a total over ``exposure`` units, from parameters per unit."""
    mean = np.asarray(parameters["mean"], float)
    (spread,) = (np.asarray(parameters[name], float) for name in parameters if name != "mean")
    if family == "normal":
        return stats.norm(exposure * mean, np.sqrt(exposure) * spread)
    if family == "gamma":
        return stats.gamma(exposure / spread, scale=mean * spread)
    return stats.nbinom(exposure * spread, spread / (spread + mean))


def exposure_of(frame, column):
    return frame[column].to_numpy(float) if column else np.ones(len(frame))


@dataclass(frozen=True)
class Case:
    """Rows to learn from and to test on. The frames hold the features and the exposure."""

    family: str
    train: pd.DataFrame
    y: np.ndarray
    test: pd.DataFrame
    y_test: np.ndarray
    exposure: str | None = None
    truth: dict[str, np.ndarray] | None = None  # Per unit of exposure, for the test rows.

    def law(self, parameters):
        return law(self.family, parameters, exposure_of(self.test, self.exposure))

    def losses(self, parameters):
        """The negative log-likelihood of each test row, under parameters per unit of exposure."""
        predicted = self.law(parameters)
        density = predicted.logpmf if self.family == "negative_binomial" else predicted.logpdf
        return -density(self.y_test)

    def excess(self, parameters):
        """How far the mean test loss is above the true model's."""
        return float(np.mean(self.losses(parameters) - self.losses(self.truth)))

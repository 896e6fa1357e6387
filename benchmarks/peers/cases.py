"""What a problem gives for one seed, and the one likelihood by which every model is judged."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

SPREAD = {"normal": "sigma", "gamma": "dispersion", "negative_binomial": "size"}
#: The spread of a total over ``w`` units is that of one unit, times ``w`` to this power.
POWER = {"normal": 0.5, "gamma": -1.0, "negative_binomial": 1.0}
#: A larger size is no different, but its likelihood drowns in rounding.
POISSON_SIZE = 1e9


def law(family, parameters, exposure=1.0):
    """SciPy's distribution of a total over ``exposure`` units, from parameters per unit."""
    mean = np.asarray(parameters["mean"], float) * exposure
    spread = np.asarray(parameters[SPREAD[family]], float) * exposure ** POWER[family]
    if family == "normal":
        return stats.norm(mean, spread)
    if family == "gamma":
        return stats.gamma(1 / spread, scale=mean * spread)
    size = np.minimum(spread, POISSON_SIZE)
    return stats.nbinom(size, size / (size + mean))


def losses(family, parameters, exposure, y):
    """The negative log-likelihood of each row."""
    predicted = law(family, parameters, exposure)
    return -(predicted.logpmf if family == "negative_binomial" else predicted.logpdf)(y)


def paired(first, second):
    """The mean of ``first - second``, and its standard error over the test rows.

    Seeds, if any, are on the first axis. They are averaged first, since they may share test rows.
    """
    difference = np.atleast_2d(first - second).mean(axis=0)
    return difference.mean(), stats.sem(difference)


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

    def losses(self, parameters):
        """The loss of each test row, under parameters per unit of exposure."""
        return losses(self.family, parameters, exposure_of(self.test, self.exposure), self.y_test)

    def coverage(self, parameters):
        """The share of test rows inside their central 90% interval, for a continuous family."""
        predicted = law(self.family, parameters, exposure_of(self.test, self.exposure))
        return float(np.mean(abs(predicted.cdf(self.y_test) - 0.5) <= 0.45))

    def excess(self, parameters):
        """How far the mean test loss is above the true model's."""
        return float(np.mean(self.losses(parameters) - self.losses(self.truth)))

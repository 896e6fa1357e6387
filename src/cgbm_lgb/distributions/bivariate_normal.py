"""The bivariate normal family."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Family, Gradient, unit_moments
from cgbm_lgb.distributions._links import ATANH, IDENTITY, LOG
from cgbm_lgb.distributions._predicted import PredictedDistribution
from cgbm_lgb.distributions._special import HALF_LOG_2PI
from cgbm_lgb.distributions.normal import Normal


class BivariateNormal(Family):
    """The bivariate normal family, for two correlated responses.

    At exposure ``w``, the means and the covariance matrix are ``w`` times those of one unit.

    :Support: two columns of any real numbers
    :Links: ``mean_1`` and ``mean_2`` identity, ``sigma_1`` and ``sigma_2`` log, ``correlation``
        atanh
    :Exposure: y is the total of ``w`` independent units

    Examples
    --------
    >>> from cgbm_lgb.distributions import BivariateNormal
    >>> dist = BivariateNormal().distribution(
    ...     mean_1=0, mean_2=0, sigma_1=1, sigma_2=2, correlation=0.5
    ... )
    >>> dist.cov()[0].tolist()
    [[1.0, 1.0], [1.0, 4.0]]
    """

    name = "bivariate_normal"
    links = {
        "mean_1": IDENTITY,
        "mean_2": IDENTITY,
        "sigma_1": LOG,
        "sigma_2": LOG,
        "correlation": ATANH,
    }
    spreads = {"sigma_1": 1, "sigma_2": 1}
    balances = True
    response_shape = (2,)
    exposure_powers = {"mean_1": 1, "mean_2": 1, "sigma_1": 0.5, "sigma_2": 0.5}

    def distribution(
        self, *, exposure: ArrayLike | None = None, **values: ArrayLike
    ) -> "PredictedPair":
        return PredictedPair(self, values, exposure)

    def logpdf(self, y: Array, **values: Array) -> Array:
        z_1, z_2 = _standardised(y, values)
        rho = values["correlation"]
        free = 1 - rho * rho
        quadratic = (z_1 - rho * z_2) ** 2 / free + z_2 * z_2
        determinant = free * (values["sigma_1"] * values["sigma_2"]) ** 2
        return -0.5 * (quadratic + np.log(determinant)) - 2 * HALF_LOG_2PI

    def gradient(self, parameter: str, y: Array, **values: Array) -> Gradient:
        own, other = _standardised(y, values)[:: -1 if parameter.endswith("2") else 1]
        rho = values["correlation"]
        precision = 1 / (1 - rho * rho)
        residual = (own - rho * other) * precision
        if parameter == "correlation":
            return residual * (rho * own - other) - rho, 1 + rho * rho
        if parameter.startswith("sigma"):
            return 1 - own * residual, 1 + precision
        sigma = values[f"sigma_{parameter[-1]}"]
        return -residual / sigma, precision / sigma**2

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        (mean_1, var_1), (mean_2, var_2) = (unit_moments(own, exposure, weight) for own in y.T)
        products = (y[:, 0] - exposure * mean_1) * (y[:, 1] - exposure * mean_2) / exposure
        correlation = np.average(products, weights=weight) / np.sqrt(var_1 * var_2)
        values = mean_1, mean_2, np.sqrt(var_1), np.sqrt(var_2), np.round(correlation, 12)
        return dict(zip(self.links, values, strict=True))

    def mean(self, **values: Array) -> Array:
        return _paired("mean", values)


class PredictedPair(PredictedDistribution):
    """Two responses for each row, along a last axis of length 2.

    ``logpdf``, ``sample`` and ``cov`` are joint. Every other method describes each response on
    its own, and broadcasts its arguments against the shape ``(n, 2)``.
    """

    def __init__(
        self, family: Family, parameters: Mapping[str, ArrayLike], exposure: ArrayLike | None
    ) -> None:
        super().__init__(family, parameters, exposure)
        self._joint, self._evaluator = self.totals, Normal()
        self.totals = {name: _paired(name, self._joint) for name in self._evaluator.parameters}
        self._exposed = np.column_stack([self._exposed, self._exposed])

    def cov(self) -> Array:
        """The covariance matrix of each row.

        Returns
        -------
        ndarray of shape (n, 2, 2)
        """
        correlations = np.where(np.eye(2), 1.0, self._joint["correlation"][:, None, None])
        return correlations * self.std()[:, None] * self.std()[:, :, None]

    def logpdf(self, y: ArrayLike) -> Array:
        y = self._broadcast(y)
        margins = super().logpdf(y).sum(axis=-1)
        with np.errstate(invalid="ignore"):
            joint = self.family.logpdf(y, **self._joint)
        return np.where(self._exposed[:, 0] & np.isfinite(y).all(axis=-1), joint, margins)

    def sample(self, size: int = 1, random_state: Any = None) -> Array:
        z = np.random.default_rng(random_state).standard_normal((size, len(self), 2))
        rho = self._joint["correlation"]
        z[..., 1] = rho * z[..., 0] + np.sqrt(1 - rho * rho) * z[..., 1]
        return self.mean() + self.std() * z


def _paired(name: str, values: Mapping[str, Array]) -> Array:
    return np.column_stack([values[f"{name}_1"], values[f"{name}_2"]])


def _standardised(y: Array, values: Mapping[str, Array]) -> list[Array]:
    return [(y[..., i - 1] - values[f"mean_{i}"]) / values[f"sigma_{i}"] for i in (1, 2)]

"""The Poisson-inverse Gaussian family."""

from functools import cache
from typing import Any

import numpy as np
from scipy import special

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.jit import fused
from cgbm_lgb.distributions._base import Gradient
from cgbm_lgb.distributions._counts import CountFamily, guess_mean_and_size
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._numerics import slope

#: From this count on, the asymptotic form of the Bessel function is good to 1e-10.
_LARGE = 12


class PoissonInverseGaussian(CountFamily):
    """The Poisson-inverse Gaussian family, for counts with a long tail.

    The Poisson rate is multiplied by an inverse Gaussian with mean 1 and variance ``1 / size``. At
    exposure ``w``, the mean is ``w mean`` and the variance ``w mean (1 + mean / size)``, as for the
    negative binomial, whose tail is shorter.

    :Support: 0, 1, 2, ...
    :Links: ``mean`` log, ``size`` log
    :Exposure: y is the total of ``w`` independent units

    Examples
    --------
    >>> from cgbm_lgb.distributions import PoissonInverseGaussian
    >>> dist = PoissonInverseGaussian().distribution(mean=0.2, size=2)
    >>> dist.var()
    array([0.22])
    """

    name = "poisson_inverse_gaussian"
    links = {"mean": LOG, "size": LOG}
    exposure_powers = {"mean": 1, "size": 1}

    def logpdf(self, y: Array, mean: Array, size: Array) -> Array:
        root = np.sqrt(1 + 2 * mean / size)
        result = y * np.log(mean / root) - 2 * mean / (1 + root)
        several = np.flatnonzero(y > 1)
        k = y[several]
        result[several] += _bessel(k, size[several] * root[several])[0] - special.gammaln(k + 1)
        return result

    def gradient(self, parameter: str, y: Array, mean: Array, size: Array) -> Gradient:
        total = size + 2 * mean
        inverse_root, t = np.sqrt(size / total), mean / total
        several = np.flatnonzero(y > 1)
        bessel_slope = _bessel(y[several], size[several] / inverse_root[several])[1]
        if parameter == "mean":
            gradient = mean * inverse_root - y * (1 - t)
            gradient[several] -= bessel_slope * t[several]
            return gradient, _mean_information(mean, size, t)
        gradient = _size_gradient(y, mean, inverse_root, t)
        gradient[several] -= bessel_slope * (1 - t[several])
        return gradient, _size_information(mean, size, t)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        return guess_mean_and_size(y, exposure, weight)

    def var(self, mean: Array, size: Array) -> Array:
        return mean * (1 + mean / size)

    def sample(self, rng: np.random.Generator, mean: Array, size: Array) -> Array:
        return rng.poisson(mean * rng.wald(1, size)).astype(float)

    def log_pgf(self, d: Any, mean: Array, size: Array) -> Any:
        return -2 * mean * d / (1 + np.sqrt(1 + 2 * mean / size * d))


@fused
def _size_gradient(y: Array, mean: Array, inverse_root: Array, t: Array) -> Array:
    return t * (2 * mean * inverse_root / (1 + inverse_root) ** 2 - y)


# Neither information has a closed form. These are exact near the Poisson.


@fused
def _mean_information(mean: Array, size: Array, t: Array) -> Array:
    return mean * (size + t) / (size + t + mean)


@fused
def _size_information(mean: Array, size: Array, t: Array) -> Array:
    return 0.5 * mean * mean * size / ((mean + size + t) ** 2 * (size + 1 - t))


def _bessel(k: Array, z: Array) -> tuple[Array, Array]:
    """``log(K(k - 1/2, z) / K(1/2, z))`` for whole ``k >= 2``, and its derivative in ``log z``."""
    # Each step multiplies by K(j + 1/2) / K(j - 1/2), which is 1 + gap / z.
    product, gap = np.ones_like(z), np.ones_like(z)
    rows, j = np.flatnonzero(k < _LARGE), 1
    while rows.size:
        ratio = 1 + gap[rows] / z[rows]
        j += 1
        product[rows] *= ratio
        gap[rows] = 2 * j - 1 - gap[rows] / ratio
        rows = rows[k[rows] > j]
    value, derivative = np.log(product), k - gap
    if (large := np.flatnonzero(k >= _LARGE)).size:
        value[large] = _debye(k[large] - 0.5, z[large])
        derivative[large] = slope(_debye, "z", LOG, 1e-4, k[large] - 0.5, {"z": z[large]})
    return value, derivative


def _debye(order: Array, z: Array) -> Array:
    """``log(K(order, z) / K(1/2, z))`` by Debye's expansion, which holds for every ``z``."""
    radius = np.hypot(order, z)
    terms = np.polynomial.polynomial.polyval2d(-1 / order, order / radius, _debye_polynomials())
    exponent = order * np.arcsinh(order / z) - order**2 / (radius + z)
    return exponent - 0.5 * np.log(radius / z) + np.log(terms)


@cache
def _debye_polynomials() -> Array:
    t = np.polynomial.Polynomial([0, 1])
    coefficients, u = np.zeros((8, 22)), t**0
    for row in coefficients:
        row[: len(u.coef)] = u.coef
        u = t**2 * (1 - t**2) * u.deriv() / 2 + ((1 - 5 * t**2) * u).integ() / 8
    return coefficients

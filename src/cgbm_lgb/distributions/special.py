"""What is left of log-gamma, digamma and trigamma once their leading terms are taken out.

Likelihoods need these remainders. Subtracting from SciPy's functions loses every digit at a
large argument, and its trigamma costs more than growing a tree. Each function here moves its
argument up by six with the recurrence of the gamma function and sums the asymptotic series
there, which is good to about 1e-11.
"""

import numpy as np

from cgbm_lgb.arrays import Array

HALF_LOG_2PI = 0.5 * float(np.log(2 * np.pi))

# The Bernoulli numbers B(2k), with 2k.
_BERNOULLI = ((1 / 6, 2), (-1 / 30, 4), (1 / 42, 6), (-1 / 30, 8), (5 / 66, 10), (-691 / 2730, 12))
_LOG_GAMMA_SERIES = [b / (k * (k - 1)) for b, k in _BERNOULLI]
_DIGAMMA_SERIES = [b / k for b, k in _BERNOULLI]
_TRIGAMMA_SERIES = [b for b, _ in _BERNOULLI]


def _polynomial(x: Array, coefficients: list[float]) -> Array:
    """Horner's rule in place, which is twice as fast as ``np.polyval``."""
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total


def _paired_factors(x: Array) -> tuple[Array, Array, Array]:
    """``x (x + 5)``, ``(x + 1) (x + 4)`` and ``(x + 2) (x + 3)``."""
    outer = x * (x + 5)
    return outer, outer + 4, outer + 6


def stirling_error(x: Array) -> Array:
    """``log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2``."""
    u = 1 / (x + 6)
    a, b, c = _paired_factors(x)
    cube = x * x * x
    recurrence = (x + 5.5) * np.log1p(6 / x) - 6 - np.log(a * b * c / (cube * cube))
    return recurrence + u * _polynomial(u * u, _LOG_GAMMA_SERIES)


def digamma_gap(x: Array) -> Array:
    """``log x - digamma(x)``."""
    u = 1 / (x + 6)
    a, b, c = _paired_factors(x)
    recurrence = (2 * x + 5) * (1 / a + (b + c) / (b * c)) - np.log1p(6 / x)
    return recurrence + u * (0.5 + u * _polynomial(u * u, _DIGAMMA_SERIES))


def trigamma_gap(x: Array) -> Array:
    """``trigamma(x) - 1 / x``."""
    u = 1 / (x + 6)
    a, b, c = (1 / factor for factor in _paired_factors(x))
    recurrence = 2 * (a + b + c) + 25 * a * a + 9 * b * b + c * c - 6 * u / x
    square = u * u
    return recurrence + square * (0.5 + u * _polynomial(square, _TRIGAMMA_SERIES))

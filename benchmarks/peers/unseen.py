"""Problems held back from tuning. Run them to judge a change, never to choose one."""

import numpy as np
from numpy import exp, sin, tanh

from .simulation import effect, factor, numbered, simulated

UNSEEN = {}


@simulated(UNSEEN, "gamma", 3_000)
def correlated_gamma(rng, n):
    """Twelve correlated features, nearly all with a small linear effect on the mean."""
    x = 0.6 * rng.standard_normal(n) + 0.8 * rng.standard_normal((12, n))
    log_mean = 2 + np.linspace(0.25, -0.12, 12) @ x
    return numbered(x), exp(log_mean), exp(-1.2 + 0.5 * tanh(x[0] - x[5]))


@simulated(UNSEEN, "normal", 8_000)
def normal_totals(rng, n):
    """Totals over 1 to 6 units, with skewed features and a slope for each of 8 levels."""
    x, line = rng.lognormal(0, 0.8, (6, n)), factor(rng, n, 8, skew=0.6)
    mean = 1 + effect(line, 0.8, key=11) * np.log(x[0]) + 0.6 * np.minimum(x[1], 2.5)
    columns = {"line": line, "exposure": rng.integers(1, 7, n).astype(float)}
    return numbered(x) | columns, mean, (1.2 + 0.4 * abs(mean)) * x[2] ** 0.25


@simulated(UNSEEN, "negative_binomial", 20_000)
def only_factors(rng, n):
    """Categoricals alone, of 2 to 80 levels, in both parameters."""
    f = [factor(rng, n, levels, skew=0.6) for levels in (2, 3, 6, 10, 25, 80, 4, 40)]
    log_mean = 0.7 + effect(f[2], 0.3, key=12) + effect(f[5], 0.25, key=13)
    log_mean += effect(f[3], 0.4, key=14) * (f[0].codes == 1)
    log_size = 0.4 + 0.6 * (f[1].codes - 1) + effect(f[4], 0.4, key=15)
    return numbered(f), exp(log_mean), exp(log_size)


@simulated(UNSEEN, "gamma", 30_000)
def rare_segments(rng, n):
    """A flat book with small costly segments, a dispersion above 1, and missing values."""
    x = rng.uniform(0, 1, (10, n))
    missing = rng.random(n) < 0.15
    log_mean = 6 + 1.3 * (x[0] > 0.96) + 0.9 * (x[1] < 0.2) * (x[2] > 0.75)
    log_mean += np.where(missing, 0.4, 0.3 * x[3])
    log_dispersion = 0.3 + 0.8 * (x[4] > 0.9) - 0.6 * (abs(x[5] - 0.5) < 0.1)
    x[3, missing] = np.nan
    return numbered(x), exp(log_mean), exp(log_dispersion)


@simulated(UNSEEN, "normal", 120_000)
def spatial(rng, n):
    """Hills and a ring on a map, a season, and a product of three features."""
    x = rng.uniform(-2, 2, (8, n))
    radius = np.hypot(x[0], x[1])
    mean = 2 * exp(-((x[0] - 0.7) ** 2) - (x[1] + 0.5) ** 2) + 0.6 * sin(x[0] + 2 * x[1])
    mean += 0.5 * sin(np.pi * x[2]) + 0.12 * x[3] * x[4] * x[5]
    return numbered(x), mean, exp(0.6 * exp(-3 * (radius - 1.2) ** 2) + 0.15 * x[3])

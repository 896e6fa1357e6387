"""The problems on which defaults may be tuned. ``DEVELOPMENT[name](seed)`` gives a ``Case``."""

import numpy as np
from numpy import exp, sin, tanh

from .. import problems as paper
from .simulation import effect, factor, numbered, policy_years, simulated

DEVELOPMENT = {}


@simulated(DEVELOPMENT, "normal", 2_000)
def small_smooth(rng, n):
    """Smooth additive effects; 3 of 8 features are noise."""
    x = rng.standard_normal((8, n))
    mean = x[0] + sin(1.5 * x[1]) + 0.3 * x[2] ** 2
    return numbered(x), mean, exp(0.3 * x[3] + 0.3 * tanh(2 * x[4]))


@simulated(DEVELOPMENT, "normal", 10_000)
def constant_mean(rng, n):
    """Only sigma varies, by a step, a slope and 5 levels."""
    x, kind = rng.standard_normal((6, n)), factor(rng, n, 5)
    log_sigma = 0.7 * (x[0] > -0.2) + 0.25 * x[1] + effect(kind, 0.3, key=1)
    return numbered(x) | {"kind": kind}, 3.0, exp(log_sigma)


@simulated(DEVELOPMENT, "normal", 20_000)
def steps_in_noise(rng, n):
    """Steps that interact, and a constant sigma; 25 of 30 features are noise."""
    x = rng.uniform(-1, 1, (30, n))
    mean = 2 * (x[0] > 0.3) - 1.5 * (x[1] > 0) * (x[2] < 0.4) + 0.3 * np.floor(3 * x[3])
    mean += (x[0] < -0.4) * (x[2] > -0.5) * (x[4] > 0)
    return numbered(x), mean, 1.5


@simulated(DEVELOPMENT, "normal", 50_000)
def paper_normal(rng, n):
    """The paper's: smooth interactions, and a sigma that spans two orders of magnitude."""
    x = rng.standard_normal((9, n))
    return numbered(x), *paper.normal(x).values()


@simulated(DEVELOPMENT, "gamma", 5_000)
def small_severity(rng, n):
    """Weak effects of 4 and 30 levels, with claim counts as exposure."""
    x = rng.standard_normal((5, n))
    cover, region = factor(rng, n, 4, skew=1), factor(rng, n, 30, skew=0.7)
    log_mean = 7 + 0.25 * x[0] + 0.3 * (x[1] > 1) + effect(region, 0.2, key=2)
    log_dispersion = 0.25 * tanh(x[2]) + effect(cover, 0.4, key=3)
    columns = {"cover": cover, "region": region, "exposure": 1.0 + rng.poisson(0.3, n)}
    return numbered(x) | columns, exp(log_mean), exp(log_dispersion)


@simulated(DEVELOPMENT, "gamma", 15_000)
def constant_dispersion(rng, n):
    """A mean with smooth interactions, and a constant dispersion."""
    x = rng.standard_normal((8, n))
    log_mean = 1 + 0.4 * x[0] + 0.5 * tanh(x[1] * x[2]) + 0.3 * sin(2 * x[3]) * (x[4] > 0)
    return numbered(x), exp(log_mean), 0.4


@simulated(DEVELOPMENT, "gamma", 40_000)
def many_levels(rng, n):
    """200 uneven levels in the mean, 12 in the dispersion, and 50 that are noise."""
    x = rng.standard_normal((5, n))
    model, trade, agent = factor(rng, n, 200, skew=0.9), factor(rng, n, 12), factor(rng, n, 50)
    log_mean = 5 + effect(model, 0.35, key=4) + 0.3 * x[0] - 0.2 * abs(x[1])
    log_dispersion = -0.7 + effect(trade, 0.35, key=5) + 0.3 * x[0] * (x[2] > 0)
    columns = {"model": model, "trade": trade, "agent": agent}
    return numbered(x) | columns, exp(log_mean), exp(log_dispersion)


@simulated(DEVELOPMENT, "negative_binomial", 5_000)
def large_counts(rng, n):
    """Counts near 8: a smooth mean and a stepped size."""
    x = rng.standard_normal((7, n))
    log_mean = 2 + 0.4 * x[0] + 0.3 * np.cos(1.5 * x[1]) + 0.25 * x[2] * (x[3] > 0)
    return numbered(x), exp(log_mean), exp(0.6 + 1.2 * (x[4] > 0) - 0.5 * (x[0] > 0.8))


@simulated(DEVELOPMENT, "negative_binomial", 30_000)
def constant_size(rng, n):
    """Half a claim a year, with durations as exposure, 15 levels and a constant size."""
    x, trade = rng.standard_normal((6, n)), factor(rng, n, 15, skew=0.5)
    log_mean = -1 + 0.5 * tanh(x[0]) + 0.6 * (x[1] > 0.5) * (x[2] > 0) + 0.2 * x[3]
    log_mean += effect(trade, 0.3, key=6)
    return numbered(x) | {"trade": trade, "exposure": policy_years(rng, n)}, exp(log_mean), 1.5


@simulated(DEVELOPMENT, "negative_binomial", 500_000)
def motor_book(rng, n):
    """Rare claims, with durations as exposure, correlated whole-number features and 22 levels."""
    age = np.minimum(18 + rng.gamma(4, 7, n), 90).round()
    malus = 50 + (rng.exponential(60, n) * exp((18 - age) / 14)).round()
    car_age, power = rng.poisson(rng.gamma(2, 3.5, n)), rng.integers(4, 13, n)
    density = rng.lognormal(6, 1.8, n).round() + 1
    region, brand = factor(rng, n, 22, skew=0.8), factor(rng, n, 11, skew=1)
    log_mean = -2.9 + 0.9 * np.log(malus / 50) + 0.09 * np.log(density) - 0.3 * (car_age > 12)
    log_mean += exp((18 - age) / 6) * (0.5 + 0.5 * (power > 8)) + effect(region, 0.2, key=7)
    log_size = -0.8 + 0.9 * (malus < 60) - 0.5 * (car_age < 2)
    columns = {"age": age, "malus": malus, "car_age": car_age, "power": power, "density": density}
    columns |= {"region": region, "brand": brand, "exposure": policy_years(rng, n)}
    return columns, exp(log_mean), exp(log_size)


@simulated(DEVELOPMENT, "gamma", 3_000)
def correlated_gamma(rng, n):
    """Twelve correlated features, nearly all with a small linear effect on the mean."""
    x = 0.6 * rng.standard_normal(n) + 0.8 * rng.standard_normal((12, n))
    log_mean = 2 + np.linspace(0.25, -0.12, 12) @ x
    return numbered(x), exp(log_mean), exp(-1.2 + 0.5 * tanh(x[0] - x[5]))


@simulated(DEVELOPMENT, "normal", 8_000)
def normal_totals(rng, n):
    """Totals over 1 to 6 units, with skewed features and a slope for each of 8 levels."""
    x, line = rng.lognormal(0, 0.8, (6, n)), factor(rng, n, 8, skew=0.6)
    mean = 1 + effect(line, 0.8, key=11) * np.log(x[0]) + 0.6 * np.minimum(x[1], 2.5)
    columns = {"line": line, "exposure": rng.integers(1, 7, n).astype(float)}
    return numbered(x) | columns, mean, (1.2 + 0.4 * abs(mean)) * x[2] ** 0.25


@simulated(DEVELOPMENT, "negative_binomial", 20_000)
def only_factors(rng, n):
    """Categoricals alone, of 2 to 80 levels, in both parameters."""
    f = [factor(rng, n, levels, skew=0.6) for levels in (2, 3, 6, 10, 25, 80, 4, 40)]
    log_mean = 0.7 + effect(f[2], 0.3, key=12) + effect(f[5], 0.25, key=13)
    log_mean += effect(f[3], 0.4, key=14) * (f[0].codes == 1)
    log_size = 0.4 + 0.6 * (f[1].codes - 1) + effect(f[4], 0.4, key=15)
    return numbered(f), exp(log_mean), exp(log_size)


@simulated(DEVELOPMENT, "gamma", 30_000)
def rare_segments(rng, n):
    """A flat book with small costly segments, a dispersion above 1, and missing values."""
    x = rng.uniform(0, 1, (10, n))
    missing = rng.random(n) < 0.15
    log_mean = 6 + 1.3 * (x[0] > 0.96) + 0.9 * (x[1] < 0.2) * (x[2] > 0.75)
    log_mean += np.where(missing, 0.4, 0.3 * x[3])
    log_dispersion = 0.3 + 0.8 * (x[4] > 0.9) - 0.6 * (abs(x[5] - 0.5) < 0.1)
    x[3, missing] = np.nan
    return numbered(x), exp(log_mean), exp(log_dispersion)


@simulated(DEVELOPMENT, "normal", 120_000)
def spatial(rng, n):
    """Hills and a ring on a map, a season, and a product of three features."""
    x = rng.uniform(-2, 2, (8, n))
    radius = np.hypot(x[0], x[1])
    mean = 2 * exp(-((x[0] - 0.7) ** 2) - (x[1] + 0.5) ** 2) + 0.6 * sin(x[0] + 2 * x[1])
    mean += 0.5 * sin(np.pi * x[2]) + 0.12 * x[3] * x[4] * x[5]
    return numbered(x), mean, exp(0.6 * exp(-3 * (radius - 1.2) ** 2) + 0.15 * x[3])

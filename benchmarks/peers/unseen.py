"""Problems held back from tuning. Run them to judge a change, never to choose one."""

import numpy as np
from numpy import exp, sin, tanh

from .simulation import effect, factor, numbered, policy_years, simulated

UNSEEN = {}


@simulated(UNSEEN, "negative_binomial", 2_500)
def fleets(rng, n):
    """Fleets of 1 to 40 vehicle years, with 6 trades and two smooth effects."""
    x, trade = rng.standard_normal((6, n)), factor(rng, n, 6, skew=0.5)
    log_mean = -1.2 + 0.3 * x[0] - 0.2 * abs(x[1]) + effect(trade, 0.35, key=21)
    columns = {"trade": trade, "exposure": rng.uniform(1, 40, n).round(1)}
    return numbered(x) | columns, exp(log_mean), exp(-1.5 + 0.6 * x[2])


@simulated(UNSEEN, "normal", 6_000)
def friedman(rng, n):
    """Friedman's first function, scaled down, with a sigma that rests on two features together."""
    x = rng.uniform(0, 1, (10, n))
    mean = 2 * sin(np.pi * x[0] * x[1]) + 4 * (x[2] - 0.5) ** 2 + 2 * x[3] + x[4]
    return numbered(x), mean, exp(1.2 * x[5] * (x[0] > 0.4) - 0.3)


@simulated(UNSEEN, "gamma", 25_000)
def buildings(rng, n):
    """A power of the sum insured, bands of age, 60 districts, and a dispersion that falls."""
    value, age, x = rng.lognormal(12, 1, n), rng.integers(0, 120, n), rng.standard_normal((4, n))
    district, use = factor(rng, n, 60, skew=0.8), factor(rng, n, 5, skew=1)
    log_mean = 2 + 0.45 * np.log(value) + 0.15 * np.digitize(age, [10, 40, 90])
    log_mean += effect(district, 0.15, key=22) + 0.3 * (use.codes == 1) * (x[0] > 0)
    log_dispersion = 2.4 - 0.2 * np.log(value) + effect(use, 0.3, key=23)
    columns = {"value": value, "age": age, "district": district, "use": use}
    return numbered(x) | columns, exp(log_mean), exp(log_dispersion)


@simulated(UNSEEN, "normal", 30_000)
def a_tree_for_each(rng, n):
    """Both parameters are trees of depth 3, on 12 features."""
    x = rng.standard_normal((12, n))
    left, right = np.where(x[1] > 0.5, 2, 0.6 * (x[2] > -1)), -1.0 * (x[3] > 0) * (x[4] < 0.7)
    log_sigma = np.where(x[5] > 0, 0.8 * (x[0] > -0.5) * (x[6] > 0), -0.4 * (x[7] > 1))
    return numbered(x), np.where(x[0] > 0.2, left, right), 1.5 * exp(log_sigma)


@simulated(UNSEEN, "gamma", 50_000)
def only_the_dispersion(rng, n):
    """A mean with one step, and a dispersion with a wave and a product."""
    x = rng.uniform(-1.5, 1.5, (8, n))
    log_dispersion = -0.5 + 0.5 * sin(2 * x[1]) + 0.4 * x[2] * x[3]
    return numbered(x), exp(4 + 0.4 * (x[0] > 0.6)), exp(log_dispersion)


@simulated(UNSEEN, "negative_binomial", 60_000)
def visits(rng, n):
    """Two visits a year: age by sex, a chronic flag, 9 plans, and durations as exposure."""
    age, female, chronic = rng.integers(0, 95, n), rng.random(n) < 0.5, rng.random(n) < 0.15
    plan, x = factor(rng, n, 9, skew=0.7), rng.standard_normal((3, n))
    log_mean = 0.2 + ((age - 30) / 55) ** 2 + 0.5 * female * exp(-(((age - 32) / 8) ** 2))
    log_mean += 0.7 * chronic + effect(plan, 0.2, key=24) + 0.1 * x[0]
    columns = {"age": age, "female": 1.0 * female, "chronic": 1.0 * chronic, "plan": plan}
    columns["exposure"] = policy_years(rng, n)
    return numbered(x) | columns, exp(log_mean), exp(0.9 * chronic + age / 100 - 0.3)


@simulated(UNSEEN, "normal", 200_000)
def two_indices(rng, n):
    """Each parameter is a curve along a sum of features, which no single split follows."""
    x = rng.standard_normal((10, n))
    mean = 1.5 * tanh(0.7 * x[0] + 0.5 * x[1] - 0.5 * x[2]) + 0.3 * x[3]
    return numbered(x), mean, exp(0.35 * abs(0.7 * x[4] + 0.7 * x[0]))

"""Simulations with a known truth: the paper's four, and two of our own in the same spirit."""

import numpy as np

import cgbm_lgb as cg


def normal(x):
    mean = 1.5 * x[1] + 2 * x[3] - 0.65 * x[2] ** 2
    mean += 0.5 * abs(x[3]) * np.sin(0.5 * x[2]) + 0.45 * x[4] * x[5] ** 2
    log_sigma = 1 + 0.02 * x[2] + 0.5 * x[1] * (x[1] < 2) + 1.8 * (x[5] > 0)
    return {"mean": mean, "sigma": np.exp(log_sigma)}


def gamma(x):
    log_mean = -1 + 0.5 * x[1] - 0.25 * x[2] ** 2 + 0.125 * x[5] ** 2 * x[6]
    log_mean += 0.125 * abs(x[3]) * np.sin(2 * x[3]) * x[4] * x[5]
    return {"mean": np.exp(log_mean), "dispersion": np.exp(2 + 0.3 * x[2] + 0.02 * abs(x[1]))}


def inverse_gaussian(x):
    log_mean = 0.003 * x[1] * x[2] * x[3] + 0.3 * abs(x[4])
    log_precision = 1 + 0.3 * (x[1] > 0) + 0.5 * x[2] * (x[5] > 0)
    return {"mean": np.exp(log_mean), "dispersion": np.exp(-log_precision)}


def negative_binomial(x):
    log_mean = -1 + 0.004 * np.minimum(2, x[4]) ** 2
    log_mean += 2.2 * np.minimum(0.5, x[1]) + np.sin(0.3 * x[2])
    log_size = -2 + 0.3 * (x[1] > 0) + 0.2 * abs(x[2]) * (x[5] > 0) + 0.2 * x[3]
    return {"mean": np.exp(log_mean), "size": np.exp(log_size)}


def beta_prime(x):
    log_mean = 0.4 * x[1] + 0.2 * np.sin(2 * x[2]) + 0.15 * x[3] * (x[4] > 0)
    log_precision = 1.5 + 0.5 * np.tanh(x[2]) + 0.6 * (x[5] > 0) - 0.2 * abs(x[6])
    return {"mean": np.exp(log_mean), "precision": np.exp(log_precision)}


def bivariate_normal(x):
    return {
        "mean_1": x[1] + 2 * (x[2] > 0),
        "mean_2": np.sin(1.5 * x[3]) + 0.4 * x[1] * (x[4] > 0),
        "sigma_1": np.exp(0.3 * x[5]),
        "sigma_2": np.exp(0.6 * (x[1] > 0.5) - 0.2 * abs(x[6])),
        "correlation": np.tanh(0.2 + 0.4 * x[7]),
    }


PROBLEMS = [normal, gamma, inverse_gaussian, negative_binomial, beta_prime, bivariate_normal]


def draw(problem, n_rows, seed):
    """Nine standard normal features, a response, and the distribution that it came from."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 9))
    truth = cg.distributions.get_family(problem.__name__).distribution(**problem(X.T))
    return X, truth.sample(1, rng)[0], truth

"""A simulated motor portfolio, whose true parameters are known."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._utils import checks
from cgbm_lgb.distributions import Gamma, NegativeBinomial

# Each level with its share of the policies.
_BRANDS = {"B1": 0.25, "B2": 0.25, "B3": 0.15, "B4": 0.1, "B5": 0.1, "B6": 0.15}
_REGIONS = {"Capital": 0.2, "Centre": 0.2, "East": 0.15, "North": 0.15, "South": 0.2, "West": 0.1}


class SimulatedPortfolio(NamedTuple):
    """Simulated policies, and their true parameters, kept apart so that they cannot leak."""

    #: With the columns of the cleaned freMTPL2. One policy in five is for testing.
    policies: pd.DataFrame
    #: The negative binomial ``mean`` and ``size`` of each policy, per year.
    counts: pd.DataFrame
    #: The gamma ``mean`` and ``dispersion`` of each policy, per claim.
    amounts: pd.DataFrame


def simulate_motor(n_policies: int = 100_000, random_state: Any = 0) -> SimulatedPortfolio:
    """Simulate a motor portfolio with negative binomial counts and gamma amounts.

    All four parameters depend on the features, each in its own way. The claim frequency is about
    0.2 a year, higher than in most real portfolios, so that a small sample shows the effects.

    Parameters
    ----------
    n_policies : int, default 100_000
        The number of policies.
    random_state : int or numpy.random.Generator, default 0
        A seed or a generator.

    Returns
    -------
    SimulatedPortfolio
        The policies, and their true parameters.

    Examples
    --------
    >>> from cgbm_lgb.datasets import simulate_motor
    >>> portfolio = simulate_motor(100)
    >>> len(portfolio.policies), list(portfolio.counts)
    (100, ['mean', 'size'])
    """
    checks.whole(1).check("n_policies", n_policies)
    rng = np.random.default_rng(random_state)
    policies = _draw_features(rng, n_policies)
    counts, amounts = _true_parameters(policies)
    claims = NegativeBinomial().distribution(exposure=policies["Exposure"], **counts)
    number = claims.sample(1, rng)[0]
    policies["ClaimTotal"] = Gamma().distribution(exposure=number, **amounts).sample(1, rng)[0]
    policies["ClaimNb"] = number.astype("int64")
    policies["LearnTest"] = pd.Categorical(np.where(policies["IDpol"] % 5 == 0, "T", "L"))
    return SimulatedPortfolio(policies, counts, amounts)


def _draw_features(rng: np.random.Generator, n: int) -> pd.DataFrame:
    def levels(shares: dict[str, float]) -> pd.Categorical:
        codes = rng.choice(len(shares), n, p=list(shares.values()))
        return pd.Categorical.from_codes(codes, list(shares))

    age = np.floor(18 + 72 * rng.beta(1.6, 2.6, n))
    density = np.ceil(rng.lognormal(6.0, 1.8, n)).clip(1, 27_000)
    malus = rng.exponential(25.0, n) * (rng.random(n) < 0.3)
    numbers = {
        "VehPower": 4 + rng.binomial(11, 0.25, n),
        "VehAge": np.floor(rng.gamma(1.8, 4.0, n)),
        "DrivAge": age,
        "BonusMalus": (100 * 0.95 ** (age - 18)).clip(50) + malus.clip(0, 130),
    }
    return pd.DataFrame(
        {
            "IDpol": np.arange(1, n + 1),
            "Exposure": rng.uniform(0.05, 1.5, n).clip(0, 1).round(2),
            "Area": pd.Categorical.from_codes(
                np.digitize(density, [50, 100, 500, 2000, 10_000]), list("ABCDEF")
            ),
            **{name: values.astype("int64") for name, values in numbers.items()},
            "VehBrand": levels(_BRANDS),
            "VehGas": levels({"Diesel": 0.5, "Regular": 0.5}),
            "Density": density.astype("int64"),
            "Region": levels(_REGIONS),
        }
    )


def _true_parameters(policies: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    youth = np.exp(-(policies["DrivAge"] - 18) / 8)
    malus = np.log(policies["BonusMalus"] / 50)
    urban = np.log(policies["Density"]) - 6
    power = policies["VehPower"] - 7
    luxury = policies["VehBrand"].isin(["B4", "B6"])
    capital, south = policies["Region"] == "Capital", policies["Region"] == "South"
    counts = {
        "mean": -2.0 + 1.1 * malus + 0.08 * urban + youth * (0.5 + 0.1 * power) + 0.2 * capital,
        "size": 0.7 - 1.6 * (policies["VehAge"] >= 8) - 0.9 * south,
    }
    amounts = {
        "mean": 7.5 + 0.07 * power - 0.03 * policies["VehAge"] + 0.3 * luxury + 0.3 * youth,
        "dispersion": -0.8 + 1.3 * youth - 0.15 * urban + 0.5 * (policies["VehGas"] == "Diesel"),
    }
    return np.exp(pd.DataFrame(counts)), np.exp(pd.DataFrame(amounts))

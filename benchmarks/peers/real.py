"""Real data, from the R package CASdatasets. ``real_problems(folder)[name](seed)`` is a ``Case``.

A split is the same for every seed, which moves only the models' own holdouts and folds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cgbm_lgb.datasets import FEATURES, load_fremtpl2

from .cases import Case


def split(family, features, y, learn, exposure=None):
    y, learn = y.to_numpy(float), np.asarray(learn)
    train, test = (features[rows].reset_index(drop=True) for rows in (learn, ~learn))
    return Case(family, train, y[learn], test, y[~learn], exposure)


def fremtpl2_counts(folder):
    """Claim counts of French motor policies, with durations as exposure."""
    data = load_fremtpl2(folder)
    features, learn = data[[*FEATURES, "Exposure"]], data["LearnTest"] == "L"
    return split("negative_binomial", features, data["ClaimNb"], learn, "Exposure")


def fremtpl2_amounts(folder):
    """Their heavy-tailed total amounts, with claim counts as exposure."""
    data = load_fremtpl2(folder).query("ClaimNb > 0")
    features, learn = data[[*FEATURES, "ClaimNb"]], data["LearnTest"] == "L"
    return split("gamma", features, data["ClaimTotal"], learn, "ClaimNb")


def australian_injuries(folder):
    """Settled bodily injury claims; a random fifth is for testing."""
    data = pd.read_parquet(Path(folder, "ausautoBI8999.parquet"))
    features = data.drop(columns=["AggClaim", "AccDate", "ReportDate", "FinDate"])  # Months stay.
    return split("gamma", features, data["AggClaim"], four_in_five(len(data)))


def french_premiums(folder):
    """Total motor premiums, without their parts; a random fifth of the policies is for testing."""
    data = pd.read_parquet(Path(folder, "fremotor1prem0304a.parquet"))
    features = data.drop(columns=["IDpol", *data.filter(like="Prem")])
    policy, policies = pd.factorize(data["IDpol"])  # A policy's two years stay on one side.
    return split("gamma", features, data["PremTot"], four_in_five(len(policies))[policy])


def four_in_five(n):
    return np.random.default_rng(0).permutation(n) % 5 > 0


@dataclass(frozen=True)
class Recorded:
    recipe: Callable
    folder: str
    seeds: range = range(3)

    def __call__(self, seed):
        return self.recipe(self.folder)


def real_problems(folder):
    problems = [Recorded(fremtpl2_counts, folder, range(1))]
    problems += [
        Recorded(recipe, folder)
        for recipe in (fremtpl2_amounts, australian_injuries, french_premiums)
    ]
    return {problem.recipe.__name__: problem for problem in problems}
